"""Arithmetic that serves a coordinate and a block alike, and partitions into blocks."""

import math
import numbers
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, Values, count, positional

LEAST_CONSTANT = 1e-250  # For a coordinate that g ignores, any positive constant is a bound.


def inner(a: Values, b: Values) -> float:
    """The product of two floats, or the inner product of two arrays."""
    if isinstance(a, np.ndarray):
        total = 0.0
        for k in range(len(a)):
            total += a[k] * b[k]
        return total
    return a * b  # type: ignore[no-any-return]


@jit.reassociate
def dot(a: Array, b: Array) -> float:
    """`inner` for long arrays, summed in whichever order is fastest."""
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def norm(a: Values) -> float:
    if isinstance(a, np.ndarray):
        return math.sqrt(inner(a, a))
    return abs(a)  # type: ignore[no-any-return]


def finite(values: Values) -> bool:
    if isinstance(values, np.ndarray):
        result = True
        for each in values:
            result &= abs(each) < math.inf
        return result
    return abs(values) < math.inf  # type: ignore[no-any-return]


def bounded(curvature: float, x: Values, slope: Values) -> float:
    """The curvature to step by. Where g is linear, a block moves no further than 1 + ‖x‖.

    A scalar's prox takes any step exactly, but a block's works with squares, or by iterating.
    """
    if isinstance(x, np.ndarray):
        if curvature < 1e10 * LEAST_CONSTANT:
            curvature = norm(slope) / (1.0 + norm(x))
    return max(curvature, LEAST_CONSTANT)


def combine(a: Values, weight: float, b: Values) -> Values:
    """a + weight·b. A plain loop compiles far faster than an array expression."""
    if isinstance(a, np.ndarray):
        result = np.empty(len(a))
        for k in range(len(a)):
            result[k] = a[k] + weight * b[k]
        return result
    return a + weight * b


def times(a: Values, factor: float) -> Values:
    if isinstance(a, np.ndarray):
        result = np.empty(len(a))
        for k in range(len(a)):
            result[k] = factor * a[k]
        return result
    return factor * a


def take(array: Array, i: Index) -> Values:
    """array[i], as a copy."""
    if isinstance(i, np.ndarray):
        result = np.empty(len(i))
        for k in range(len(i)):
            result[k] = array[i[k]]
        return result
    return array[i]


def peek(array: Array, i: Index) -> Values:
    """array[i], only to be read at once. A run of neighbours is not copied, which saves most."""
    if isinstance(i, np.ndarray):
        for k in range(len(i)):
            if i[k] != i[0] + k:
                return take(array, i)
        return array[i[0] : i[0] + len(i)]
    return array[i]


def stride(start: Values, end: Values, slope: Values) -> tuple[float, float]:
    """The squared length of end − start, and its inner product with `slope`."""
    if isinstance(start, np.ndarray):
        square = along = 0.0
        for k in range(len(start)):
            move = end[k] - start[k]
            square, along = square + move * move, along + move * slope[k]
        return square, along
    return (end - start) * (end - start), (end - start) * slope


def put(array: Array, i: Index, values: Values) -> None:
    """array[i] = values."""
    if isinstance(i, np.ndarray):
        for k in range(len(i)):
            array[i[k]] = values[k]
    else:
        array[i] = values


def digest(block: Array) -> int:
    """Tells blocks apart, for what is remembered about them."""
    key = len(block)
    for each in block:
        key = (key * 1_000_003 + int(each)) % 4_611_686_018_427
    return key


def first(i: Index) -> int:
    """A coordinate, or the first of a block: a place to keep a number for either."""
    if isinstance(i, np.ndarray):
        return i[0]  # type: ignore[no-any-return]
    return i  # type: ignore[no-any-return]


@jit.record
class Partition(jit.Record):
    """Disjoint blocks: block b is `members[starts[b]:starts[b + 1]]`."""

    members: Array
    starts: Array

    @property
    def n(self) -> int:
        return len(self.starts) - 1

    def block(self, b: int) -> Array:
        return self.members[self.starts[b] : self.starts[b + 1]]

    def union(self, b: Index) -> Array:
        """The members of one block, or of several in turn."""
        if isinstance(b, np.ndarray):
            size = 0
            for each in b:
                size += self.starts[each + 1] - self.starts[each]
            result = np.empty(size, np.int64)
            size = 0
            for each in b:
                for member in self.block(each):
                    result[size] = member
                    size += 1
            return result
        return self.block(b)

    def completed(self, size: int) -> Partition:
        """These blocks, then each remaining coordinate below `size` as a block of its own."""
        remaining = np.ones(size, bool)
        remaining[self.members] = False
        singles = np.flatnonzero(remaining)
        ends = self.starts[-1] + 1 + np.arange(len(singles))
        return Partition(
            np.concatenate([self.members, singles]), np.concatenate([self.starts, ends])
        )


def partition(name: str, blocks: Any, size: int) -> Partition:
    """Read a block size, a label for each coordinate (in sorted order), or lists of indices."""
    if isinstance(blocks, numbers.Number):
        starts = np.append(np.arange(0, size, count(name, blocks)), size)
        return Partition(np.arange(size), starts)
    items = list(blocks)
    if all(np.ndim(item) == 0 for item in items):
        positional(name, blocks)
        if len(items) != size:
            raise ValueError(f"{name} has {len(items)} labels, but there are {size} coordinates")
        if any(item is None or item != item for item in items):
            raise ValueError(f"{name} has a missing label")
        labels = np.unique(items, return_inverse=True)[1]
        members, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    else:
        lists = [indices(name, item, size) for item in items]
        members, sizes = np.concatenate(lists), np.array([len(each) for each in lists])
        if sizes.min() == 0:
            raise ValueError(f"{name} has an empty block")
        _require_distinct(name, members)
    return Partition(members, np.append(0, np.cumsum(sizes)))


def indices(name: str, selection: Any, size: int) -> Array:
    """Distinct coordinates, from a slice, a mask or integers (negative ones count from the end)."""
    if isinstance(selection, slice):
        return np.arange(*selection.indices(size))
    chosen = np.array(selection, ndmin=1)
    if chosen.size == 0:
        return np.arange(0)
    if chosen.dtype.kind not in "biu" or chosen.ndim != 1:
        raise ValueError(
            f"{name} must be integers, a mask or a slice; for names, use X.columns.isin(names)"
        )
    if chosen.dtype == bool:
        positional(name, selection)
        if len(chosen) != size:
            raise ValueError(f"{name} does not fit {size} coordinates: the mask has {len(chosen)}")
        return np.flatnonzero(chosen)
    ordered = np.sort(chosen)
    for end in (int(ordered[0]), int(ordered[-1])):
        if not -size <= end < size:
            raise ValueError(f"{name} does not fit {size} coordinates: {end} is out of bounds")
    chosen = chosen.astype(np.int64) % size
    if len(chosen) > 1:
        _require_distinct(name, chosen)
    return chosen


def _require_distinct(name: str, chosen: Array) -> None:
    ordered = np.sort(chosen)  # Unlike a count of each, its time does not grow with x's size.
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        raise ValueError(f"{name} lists coordinate {repeated[0]} more than once")
