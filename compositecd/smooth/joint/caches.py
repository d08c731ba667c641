"""A model with several outputs inside the coordinate loop."""

from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices.design import Design
from compositecd.matrices.outputs import coupled_dot
from compositecd.smooth.cache import Cache


@jit.record
class Pairs(jit.Record):
    """Coordinate i is the effect of the design's `column[i]` on `output[i]`."""

    design: Design
    columns: int
    column: Array
    output: Array


@jit.record
class OutputsCache(jit.Record, Cache):
    """The loss itself. A step rescores the rows of one column."""

    pairs: Pairs
    rows: Any
    max_curvature: float
    touched: Array
    entries: Array
    scratch: Array

    blends = True

    @classmethod
    def at(cls, pairs: Pairs, rows: Any, max_curvature: float) -> OutputsCache:
        """From rows that have just been scored."""
        size = len(rows.weights)
        buffers = np.empty(size, np.uint32), np.empty(size), np.zeros(size)
        return cls(pairs, rows, max_curvature, *buffers)

    def _load(self, i: int) -> int:
        """List the column's entries in the rows that have weight."""
        count = 0
        for m in range(self.pairs.design.load(self.pairs.column[i], self.touched, self.entries)):
            if self.rows.weights[self.touched[m]] > 0.0:
                self.touched[count], self.entries[count] = self.touched[m], self.entries[m]
                count += 1
        return count

    def value(self, x: Array) -> float:
        return self.rows.value()  # type: ignore[no-any-return]

    def partial(self, x: Array, i: int) -> float:
        pull, total = self.rows.pull[self.pairs.output[i]], 0.0
        for m in range(self._load(i)):
            total += self.entries[m] * pull[self.touched[m]]
        return total

    def blended(self, x: Array, other: Any, far: Array, t: float, i: int) -> float:
        k, total = self.pairs.output[i], 0.0
        for m in range(self._load(i)):
            total += self.entries[m] * self.rows.pull_towards(other.rows.z, t, k, self.touched[m])
        return total

    def moved(self, x: Array, i: int, delta: float) -> None:
        for m in range(self._load(i)):
            self.rows.nudge(self.pairs.output[i], self.touched[m], delta * self.entries[m])

    def change(self, x: Array, i: int, delta: float) -> float:
        total = 0.0
        for m in range(self._load(i)):
            total += self.rows.rise(self.pairs.output[i], self.touched[m], delta * self.entries[m])
        return total

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self._product(i, j, True)

    def coupling(self, i: int, j: int) -> float:
        bound: float = self.rows.bound(self.pairs.output[i], self.pairs.output[j])
        return self.max_curvature * bound * self._product(i, j, False) if bound != 0.0 else 0.0

    def _product(self, i: int, j: int, local: bool) -> float:
        rows, k, other = self.rows, self.pairs.output[i], self.pairs.output[j]
        count, total = self._load(i), 0.0
        for m in range(count):
            r = self.touched[m]
            bend = rows.bend(k, other, r) if local else rows.weights[r]
            self.scratch[r] = bend * self.entries[m]
            total += self.scratch[r]
        product = self.pairs.design.dot(self.pairs.column[j], self.scratch, total)
        for m in range(count):
            self.scratch[self.touched[m]] = 0.0
        return product


def coupled_squares(
    pairs: Pairs, c: Array, s: Array | None, pull: Array, height: float
) -> CoupledSquares:
    (width, count), size = c.shape, len(pairs.column)
    cache = CoupledSquares(
        pairs, c, s, pull.copy(), np.zeros(count), pull.sum(axis=1), np.zeros(width),
        np.zeros((width, width)), np.zeros((size, 1 if s is None else width)), np.empty(size),
        np.zeros(count), height,
    )  # fmt: skip
    order = np.argsort(pairs.output, kind="stable")
    cache.prepare(order, np.searchsorted(pairs.output[order], np.arange(width + 1)))
    return cache


@jit.record
class CoupledSquares(jit.Record, Cache):
    """A quadratic in z, whose Hessian for each row is diag(c) − c sᵀ. No s stands for zeros.

    Its derivative in z[k] is pull[k] − c[k]·`mixed`, plus the effect of adding `shift` to z.
    Sparse centring and the intercepts only move `shift`.
    """

    pairs: Pairs
    c: Array
    s: Any
    pull: Array
    mixed: Array
    """Σₖ s[k]·(the change in z[k])."""
    totals: Array
    """The sums of that derivative, without `shift`."""
    shift: Array
    corner: Array
    """The Hessian in `shift`."""
    mass: Array
    """Each coordinate's second derivatives with `shift`: with its own alone, if there is no s."""
    squares: Array
    scratch: Array
    height: float
    """g(x), kept up to date."""
    read: int = -1
    last_partial: float = 0.0

    quadratic = True

    @jit.kernel
    def prepare(self, order: Array, starts: Array) -> None:
        """Fill in the Hessian's parts. Output k has coordinates order[starts[k]:starts[k + 1]]."""
        design, column, bends = self.pairs.design, self.pairs.column, self.scratch
        for k in range(len(self.c)):
            for m in range(self.mass.shape[1]):
                other, total = k if self.s is None else m, 0.0
                for r in range(len(bends)):
                    bends[r] = self.c[k, r]
                    if self.s is not None:
                        bends[r] *= (k == other) - self.s[other, r]
                    total += bends[r]
                self.corner[k, other] = total
                for i in order[starts[k] : starts[k + 1]]:
                    j = column[i]
                    if k == other:
                        self.mass[i, m], self.squares[i] = _weigh(design, j, bends, total)
                    else:
                        self.mass[i, m] = design.dot(j, bends, total)
        bends[:] = 0.0

    def value(self, x: Array) -> float:
        return self.height

    def partial(self, x: Array, i: int) -> float:
        if i != self.read:
            design, j, k = self.pairs.design, self.pairs.column[i], self.pairs.output[i]
            if self.s is None:
                total = design.dot(j, self.pull[k], self.totals[k])
                total += self.shift[k] * self.mass[i, 0]
            else:
                pull, c = self.pull[k], self.c[k]
                total = coupled_dot(design, j, 1.0, pull, c, self.mixed, self.totals[k])
                for other in range(len(self.shift)):
                    total += self.shift[other] * self.mass[i, other]
            self.read, self.last_partial = i, total
        return self.last_partial

    def change(self, x: Array, i: int, delta: float) -> float:
        return delta * (self.partial(x, i) + 0.5 * delta * self.squares[i])  # type: ignore[no-any-return]

    def moved(self, x: Array, i: int, delta: float) -> None:
        design, j, k = self.pairs.design, self.pairs.column[i], self.pairs.output[i]
        self.height += self.change(x, i, delta)
        left = design.add(j, delta, self.c[k], self.pull[k])
        self.shift[k] += left
        if self.s is None:
            self.totals[k] += delta * self.mass[i, 0] - left * self.corner[k, k]
        else:
            design.add(j, delta, self.s[k], self.mixed)
            for other in range(len(self.shift)):
                self.totals[other] += delta * self.mass[i, other] - left * self.corner[k, other]
        self.read = -1

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self.coupling(i, j)

    def coupling(self, i: int, j: int) -> float:
        design, column, scratch = self.pairs.design, self.pairs.column, self.scratch
        k, other = self.pairs.output[i], self.pairs.output[j]
        if i == j:
            return self.squares[i]  # type: ignore[no-any-return]
        if self.s is None:
            if k != other:
                return 0.0
        left = design.add(column[i], 1.0, self.c[k], scratch)
        if self.s is None:
            entry = design.dot(column[j], scratch, self.mass[i, 0] - left * self.corner[k, k])
            entry += left * self.mass[j, 0]
        else:
            total, keep = self.mass[i, other] - left * self.corner[k, other], 1.0 * (k == other)
            entry = coupled_dot(design, column[j], keep, scratch, self.s[other], scratch, total)
            entry += left * self.mass[j, k]
        design.clear(column[i], scratch)
        return entry  # type: ignore[no-any-return]


def _weigh(design: Design, j: int, c: Array, total: float) -> tuple[float, float]:
    """Σc·d and Σc·d² for column j, where `total` is the sum of c."""
    if j == design.ones:
        return total, total
    columns = design.columns
    mass, square = design.matrix.weigh(columns.index[j], columns.centre[j], c, total)
    return columns.scale[j] * mass, columns.scale[j] ** 2 * square


@jit.record
class SharedGram(jit.Record, Cache):
    """Least squares for several outputs, which share one Gram matrix of the columns."""

    gram: Array
    column: Array
    output: Array
    gradient: Array
    """By output and column."""
    height: float

    quadratic = True

    def value(self, x: Array) -> float:
        return self.height

    def partial(self, x: Array, i: int) -> float:
        return self.gradient[self.output[i], self.column[i]]  # type: ignore[no-any-return]

    def change(self, x: Array, i: int, delta: float) -> float:
        return delta * (self.partial(x, i) + 0.5 * delta * self.coupling(i, i))

    def moved(self, x: Array, i: int, delta: float) -> None:
        self.height += self.change(x, i, delta)
        row, gradient = self.gram[self.column[i]], self.gradient[self.output[i]]
        for j in range(len(gradient)):
            gradient[j] += delta * row[j]

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self.coupling(i, j)

    def coupling(self, i: int, j: int) -> float:
        same = self.output[i] == self.output[j]
        return self.gram[self.column[i], self.column[j]] if same else 0.0
