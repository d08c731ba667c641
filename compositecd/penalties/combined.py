"""Several terms as one part, which is all that compiled code takes."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import Partition
from compositecd.penalties import numeric

Located = tuple[Any, Array]
"""A term, and the coordinates that it sees as i = 0, 1, …"""


def by_class[T](terms: list[tuple[Any, T]]) -> tuple[tuple[Any, T], ...]:
    """Terms of one class together, since pairs of like terms share their compiled code."""
    classes: dict[type, int] = {}
    return tuple(sorted(terms, key=lambda each: classes.setdefault(type(each[0]), len(classes))))


def one_scalar_term(scalars: Sequence[tuple[Any, Array | None]], size: int) -> tuple[Any, bool]:
    """The sum of an `Expansion`'s scalar terms, or None, and whether its prox is exact."""
    if not scalars:
        return None, True
    if len(scalars) == 1 and scalars[0][1] is None:
        return scalars[0][0], scalars[0][0].exact
    everywhere = np.arange(size)
    terms = [(term, everywhere if where is None else where) for term, where in scalars]
    crowded = np.bincount(np.concatenate([where for _, where in terms]), minlength=size) > 1
    alone: list[Located] = []
    layers: dict[int, list[Located]] = {}  # The terms of one layer share no coordinate.
    height = np.zeros(size, int)
    for term, where in terms:
        if not crowded[where].any():
            alone.append((term, where))
        elif term.convex:
            layer = int(height[where].max())
            layers.setdefault(layer, []).append((term, where))
            height[where] = layer + 1
        else:
            raise ValueError(
                "a nonconvex penalty can share its coordinates only with L1, L2, "
                "ElasticNet and bounds; write the sum as one Penalty with its own prox"
            )
    if layers:  # It is listed first, so that the others take over their own coordinates.
        overlap = _tree(_Overlap, [_placed(layer, size) for layer in layers.values()])
        alone.insert(0, (overlap, everywhere))
    return _placed(alone, size), not layers and all(term.exact for term, _ in terms)


def one_group_term(groups: Sequence[tuple[Any, Partition]]) -> tuple[Any, Partition]:
    """The sum of an `Expansion`'s group terms, and all their groups in turn."""
    if len(groups) == 1:
        return groups[0]
    members = np.concatenate([blocks.members for _, blocks in groups])
    starts = np.concatenate([[0], *(np.diff(blocks.starts) for _, blocks in groups)]).cumsum()
    return _in_turn([(term, blocks.n) for term, blocks in groups]), Partition(members, starts)


def _placed(terms: list[Located], size: int) -> Any:
    position, count = np.full(size, -1), 0
    for _, where in terms:
        position[where] = np.arange(count, count + len(where))
        count += len(where)
    kind = _Placed if all(term.convex for term, _ in terms) else _PlacedNonconvex
    return kind(_in_turn([(term, len(where)) for term, where in terms]), position)


def _in_turn(terms: list[tuple[Any, int]]) -> Any:
    """One term whose i runs through the first term's count of values, then the second's."""
    return _tree(lambda a, b: (_Pair(a[0], b[0], a[1]), a[1] + b[1]), terms)[0]


def _tree(join: Callable[[Any, Any], Any], items: list[Any]) -> Any:
    """Neighbours joined in rounds: n like items make O(log n) types to compile, and calls deep."""
    while len(items) > 1:
        items = [*map(join, items[::2], items[1::2], strict=False), *items[len(items) // 2 * 2 :]]
    return items[0]


@attrs.frozen(eq=False)
class _Placed(jit.Part):
    term: Any
    position: Array

    convex = True

    def value(self, x: float, i: int) -> Any:
        return self.term.value(x, int(self.position[i])) if self.position[i] >= 0 else 0.0

    def prox(self, v: float, step: float, i: int) -> Any:
        return self.term.prox(v, step, int(self.position[i])) if self.position[i] >= 0 else v

    def slopes(self, x: float, i: int) -> Any:
        if self.position[i] < 0:
            return 0.0, 0.0
        left, right = self.term.slopes(x, int(self.position[i]))
        return float(left), float(right)


class _PlacedNonconvex(_Placed):
    convex = False


@attrs.frozen(eq=False)
class _Overlap(jit.Part):
    left: Any
    right: Any

    convex = True

    def value(self, x: float, i: int) -> Any:
        return self.left.value(x, i) + self.right.value(x, i)

    def prox(self, v: float, step: float, i: int) -> float:
        return numeric.prox(self, v, step, i)

    def slopes(self, x: float, i: int) -> Any:
        a, b = self.left.slopes(x, i), self.right.slopes(x, i)
        return float(a[0] + b[0]), float(a[1] + b[1])


@attrs.frozen(eq=False)
class _Pair(jit.Part):
    """Two scalar terms or two group terms. The left one has the first `count` values of i."""

    left: Any
    right: Any
    count: int

    def value(self, x: Any, i: int) -> Any:
        return self.left.value(x, i) if i < self.count else self.right.value(x, i - self.count)

    def prox(self, v: Any, step: float, i: int) -> Any:
        if i < self.count:
            return self.left.prox(v, step, i)
        return self.right.prox(v, step, i - self.count)

    def slopes(self, x: float, i: int) -> Any:
        if i < self.count:
            a = self.left.slopes(x, i)
            return float(a[0]), float(a[1])
        b = self.right.slopes(x, i - self.count)
        return float(b[0]), float(b[1])

    def derivatives(self, x: Array, i: int, gradient: Array, hessian: Array) -> Any:
        if i < self.count:
            return self.left.derivatives(x, i, gradient, hessian)
        return self.right.derivatives(x, i - self.count, gradient, hessian)
