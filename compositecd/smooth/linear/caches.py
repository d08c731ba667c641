"""A linear model inside the coordinate loop. A step costs the entries of one column."""

from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, aligned
from compositecd.matrices.design import Design
from compositecd.matrices.sparse import summed
from compositecd.matrices.symmetric import Symmetric
from compositecd.smooth.cache import Cache
from compositecd.smooth.linear.rows import Rows
from compositecd.smooth.quadratic import QuadraticCache

_KEPT_ENTRIES = 2**25


@jit.record
class SquaresCache(jit.Record, Cache):
    """A weighted sum of squares, with Hessian Xᵀ diag(level·c) X. An empty c stands for ones.

    Its derivative in z is `pull` + shift·level·c. Sparse centring and the intercept only move
    `shift`.
    """

    design: Design
    c: Array
    level: float
    mass: Array
    """Xᵀ(level·c)."""
    squares: Array
    total_mass: float
    pull: Array
    total: float
    """The sum of `pull`."""
    height: float
    """g(x), kept up to date."""
    scratch: Array
    shift: float = 0.0
    read: int = -1
    last_partial: float = 0.0

    quadratic = True

    def __attrs_post_init__(self) -> None:
        given, self.pull = self.pull, aligned(len(self.pull))
        self.pull[:] = given

    def value(self, x: Array) -> float:
        return self.height

    @jit.inline
    def partial(self, x: Array, i: int) -> float:
        if i != self.read:
            self.last_partial, self.read = self.design.dot(i, self.pull, self.total), i
            if self.shift != 0.0:
                self.last_partial += self.shift * self.mass[i]
        return self.last_partial

    def change(self, x: Array, i: int, delta: float) -> float:
        return delta * (self.partial(x, i) + 0.5 * delta * self.squares[i])  # type: ignore[no-any-return]

    def moved(self, x: Array, i: int, delta: float) -> None:
        self.height += self.change(x, i, delta)
        left = self.design.add(i, delta * self.level, self.c, self.pull) / self.level
        self.shift += left
        self.total += delta * self.mass[i] - left * self.total_mass
        self.read = -1

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self.coupling(i, j)

    def coupling(self, i: int, j: int) -> float:
        if i == j:
            return self.squares[i]  # type: ignore[no-any-return]
        left = self.design.add(i, self.level, self.c, self.scratch) / self.level
        entry = self._against_scratch(i, left, j)
        self.design.clear(i, self.scratch)
        return entry

    def hessian_row(self, i: int, out: Array) -> None:
        left = self.design.add(i, self.level, self.c, self.scratch) / self.level
        for j in range(len(out)):
            out[j] = self._against_scratch(i, left, j)
        self.design.clear(i, self.scratch)

    def _against_scratch(self, i: int, left: float, j: int) -> float:
        entry = self.design.dot(j, self.scratch, self.mass[i] - left * self.total_mass)
        return entry + left * self.mass[j]  # type: ignore[no-any-return]

    def for_scans(self, x: Array, earlier: Any) -> Cache:
        gradient = np.empty(len(x))
        self._gradient(x, gradient)
        matrix = _LazyHessian.of(self, len(x)) if earlier is None else earlier.matrix
        return QuadraticCache(matrix, gradient, self.height)

    @jit.kernel
    def _gradient(self, x: Array, out: Array) -> None:
        for i in range(len(out)):
            out[i] = self.partial(x, i)

    def image_size(self) -> int:
        return len(self.pull)

    def write_image(self, out: Array) -> None:
        """The derivative in z."""
        pull, c, shift = self.pull, self.c, self.shift * self.level
        for r in range(len(out)):
            out[r] = pull[r] + (shift * c[r] if len(c) else shift)

    @jit.reassociate
    def read_image(self, image: Array, moved: Array, deltas: Array) -> None:
        pull, c, shift = self.pull, self.c, self.shift * self.level
        rise = total = 0.0
        for r in range(len(image)):
            weight = c[r] if len(c) else 1.0
            square = _square_change(pull[r] + shift * weight, image[r])
            rise += (square / weight if weight > 0.0 else 0.0) if len(c) else square
            pull[r] = image[r]
            total += image[r]
        self.height += 0.5 * rise / self.level
        self.total, self.shift, self.read = total, 0.0, -1


def _square_change(old: float, new: float) -> float:
    """new² − old², out of reach of its caller's reordered sums."""
    return (new - old) * (new + old)


@jit.record
class _LazyHessian(Symmetric):
    """The Hessian of a sum of squares. A row is computed when first used, and kept if it fits."""

    source: SquaresCache
    slots: Array
    rows: Array
    """The last is for any row that is not kept."""
    filled: int = 0

    dense = True

    @classmethod
    def of(cls, source: SquaresCache, size: int) -> _LazyHessian:
        room = min(size, _KEPT_ENTRIES // size)  # Pages that are never written take no memory.
        return cls(size, source, np.full(size, -1), np.empty((room + 1, size)))

    def entry(self, i: int, j: int) -> float:
        if i != j and self.slots[i] >= 0:
            return self.rows[self.slots[i], j]  # type: ignore[no-any-return]
        return self.source.coupling(i, j)

    def add_row(self, i: int, amount: float, v: Array) -> None:
        row = self.rows[self.filled if self.slots[i] < 0 else self.slots[i]]
        if self.slots[i] < 0:
            self.source.hessian_row(i, row)
            if self.filled < len(self.rows) - 1:
                self.slots[i] = self.filled
                self.filled += 1
        for j in range(len(row)):
            v[j] += amount * row[j]


def _weighted(weight: float, amount: float) -> float:
    """A row that is left out may overflow."""
    return weight * (amount if weight > 0.0 else 0.0)


@jit.record
class LossCache(jit.Record, Cache):
    """Any loss: keeps z and the derivative at z."""

    design: Design
    rows: Rows
    max_curvature: float
    total: float
    """The sum of `rows.pull`."""
    touched: Array
    entries: Array
    scratch: Array

    blends = True

    @classmethod
    def at(cls, design: Design, rows: Rows, max_curvature: float) -> LossCache:
        """From rows that have just been evaluated."""
        size = len(rows.z)
        buffers = np.empty(size, np.uint32), np.empty(size), np.zeros(size)
        return cls(design, rows, max_curvature, float(rows.pull.sum()), *buffers)

    # So that loops over all rows vectorise, a row with no weight is computed and then dropped.

    @jit.reassociate
    def value(self, x: Array) -> float:
        rows, total = self.rows, 0.0
        for r in range(len(rows.z)):
            total += _weighted(rows.weights[r], rows.loss.value(rows.z[r], rows.y[r]))
        return total

    def partial(self, x: Array, i: int) -> float:
        if i == self.design.ones:
            return summed(self.rows.pull)
        return self.design.dot(i, self.rows.pull, self.total)

    @jit.reassociate
    def blended(self, x: Array, other: Any, far: Array, t: float, i: int) -> float:
        count, total = self.design.load(i, self.touched, self.entries), 0.0
        if count == len(self.entries):
            for r in range(count):
                total += self.entries[r] * self._pull_between(other, t, r)
        else:
            for k in range(count):
                total += self.entries[k] * self._pull_between(other, t, self.touched[k])
        return total

    @jit.inline
    def _pull_between(self, other: Any, t: float, r: int) -> float:
        rows = self.rows
        z = rows.z[r] + t * (other.rows.z[r] - rows.z[r])
        return _weighted(rows.weights[r], rows.loss.derivative(z, rows.y[r]))

    def moved(self, x: Array, i: int, delta: float) -> None:
        count, pull = self.design.load(i, self.touched, self.entries), self.rows.pull
        if count == len(self.entries):
            for r in range(count):
                self._shift(r, delta * self.entries[r])
            self.total = summed(pull)
        else:
            total = 0.0
            for k in range(count):
                total += self._shift(self.touched[k], delta * self.entries[k])
            self.total += total

    @jit.inline
    def _shift(self, r: int, amount: float) -> float:
        """Add to one row's z, and return the change in its `pull`."""
        rows = self.rows
        z, before = rows.z[r] + amount, rows.pull[r]
        pull = _weighted(rows.weights[r], rows.loss.derivative(z, rows.y[r]))
        rows.z[r], rows.pull[r] = z, pull
        return pull - before  # type: ignore[no-any-return]

    @jit.reassociate
    def change(self, x: Array, i: int, delta: float) -> float:
        count, total = self.design.load(i, self.touched, self.entries), 0.0
        if count == len(self.entries):
            for r in range(count):
                total += self._rise(r, delta * self.entries[r])
        else:
            for k in range(count):
                total += self._rise(self.touched[k], delta * self.entries[k])
        return total

    @jit.inline
    def _rise(self, r: int, amount: float) -> float:
        rows = self.rows
        z, y = rows.z[r], rows.y[r]
        return _weighted(rows.weights[r], rows.loss.value(z + amount, y) - rows.loss.value(z, y))

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self._product(i, j, True)

    def coupling(self, i: int, j: int) -> float:
        return self.max_curvature * self._product(i, j, False)

    def image_size(self) -> int:
        return len(self.rows.z)

    def write_image(self, out: Array) -> None:
        for r in range(len(out)):
            out[r] = self.rows.z[r]

    def read_image(self, image: Array, moved: Array, deltas: Array) -> None:
        for r in range(len(image)):
            self.rows.z[r] = image[r]
        self.total = self.rows.score(0, len(image))[1]

    def _product(self, i: int, j: int, local: bool) -> float:
        count, total = self.design.load(i, self.touched, self.entries), 0.0
        if count == len(self.entries):
            for r in range(count):
                self.entries[r] *= self._bend(r, local)
            return self.design.dot(j, self.entries, summed(self.entries))
        for k in range(count):
            r = self.touched[k]
            self.scratch[r] = self.entries[k] * self._bend(r, local)
            total += self.scratch[r]
        product = self.design.dot(j, self.scratch, total)
        for k in range(count):
            self.scratch[self.touched[k]] = 0.0
        return product

    @jit.inline
    def _bend(self, r: int, local: bool) -> float:
        rows = self.rows
        curvature = rows.loss.curvature(rows.z[r], rows.y[r]) if local else 1.0
        return _weighted(rows.weights[r], curvature)
