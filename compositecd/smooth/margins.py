"""The smooth part of the hinge SVM's dual, which has a coordinate for each row of X."""

from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, brief
from compositecd.matrices import ingest
from compositecd.matrices.base import Matrix
from compositecd.smooth.base import Prepared
from compositecd.smooth.cache import Cache
from compositecd.smooth.oracle import Measurement, Oracle, Restriction, Start
from compositecd.workers import Workers

_NOTHING = np.empty(0)


@jit.record
class Examples(jit.Record):
    """The rows of X, each with one more feature whose value is `bias`."""

    matrix: Matrix
    """X transposed."""
    bias: float
    squares: Array
    """The rows' squared lengths."""
    cost: float
    """Of reading one row, in matrix entries."""

    @classmethod
    def of(cls, X: Any, bias: float, names: list[Any] | None = None) -> "Examples":
        matrix = ingest.as_matrix(X.T).by_columns()
        if not matrix.dense and not X.has_canonical_format:
            matrix = ingest.repaired(X.T)
        cost = matrix.entries(np.arange(matrix.columns)) / matrix.columns
        examples = cls(matrix, bias, np.empty(matrix.columns), cost + 10.0)
        examples.measure_rows(np.ones(matrix.rows))
        if not examples.squares.max() < 1e200:
            ingest.require_finite_entries("X", X, names)
            raise ValueError("X has a row whose length is over 1e100: rescale it")
        return examples

    @jit.kernel
    def measure_rows(self, ones: Array) -> None:
        for r in range(len(self.squares)):
            self.squares[r] = self.matrix.weigh(r, 0.0, ones, 0.0)[1] + self.bias**2

    def dot(self, r: int, w: Array) -> float:
        return self.matrix.dot(r, 0.0, w, 0.0) + self.bias * w[-1]  # type: ignore[no-any-return]

    def add(self, r: int, amount: float, w: Array) -> None:
        self.matrix.add(r, 0.0, amount, w[:0], w)
        w[-1] += amount * self.bias

    @jit.kernel
    def combine(self, rows: Array, amounts: Array, first: int, last: int, w: Array) -> None:
        """w += Σ amounts[i]·(row rows[i])."""
        for i in range(first, last):
            if amounts[i] != 0.0:
                self.add(rows[i], amounts[i], w)

    @jit.kernel
    def products(self, rows: Array, w: Array, first: int, last: int, out: Array) -> None:
        for i in range(first, last):
            out[i] = self.dot(rows[i], w)

    @jit.kernel
    def add_gram(self, rows: Array, signs: Array, first: int, out: Array) -> None:
        """Add the signed rows' inner products, for those from `first` on."""
        w = np.zeros(self.matrix.rows + 1)
        for i in range(first, len(rows)):
            self.add(rows[i], signs[i], w)
            for j in range(i + 1):
                entry = signs[j] * self.dot(rows[j], w)
                out[i, j] += entry
                out[j, i] += entry if j < i else 0.0
            self.matrix.clear(rows[i], w)
            w[-1] = 0.0


@attrs.frozen(eq=False)
class HingeDual(Prepared):
    """½‖w‖² − Σαᵢ, where w = Σαᵢ·yᵢ·(row i) and y is ±1. Add `Box(0, ceiling)`.

    For the rows that are `flipped`, xᵢ is ceiling − αᵢ; for the others it is αᵢ. Flipping the
    rows that violate their margins makes x sparse, which is what a working set needs.
    """

    examples: Examples = attrs.field(repr=False)
    y: Array = attrs.field(repr=brief)
    ceiling: Any = attrs.field(repr=brief)
    flipped: Array = attrs.field(repr=brief)

    @property
    def size(self) -> int:
        return len(self.y)

    def reflect(self, x: Array) -> Array:
        """From x to α, or back."""
        return np.where(self.flipped, self.ceiling - x, x)

    def oracle(self, workers: Workers) -> "DualOracle":
        return DualOracle(self, workers)


class DualOracle(Oracle):
    convex = quadratic = True
    max_curvature = 1.0

    def __init__(self, dual: HingeDual, workers: Workers) -> None:
        self.examples, self.workers, self.shape = dual.examples, workers, (dual.size,)
        self.rows, self.slopes = np.arange(dual.size), np.where(dual.flipped, 1.0, -1.0)
        self.signs = -self.slopes * dual.y
        base = dual.flipped * dual.ceiling
        self.constant, self.base = -float(base.sum()), np.zeros(self.examples.matrix.rows + 1)
        self.base = self.coefficients(self.rows, base * dual.y)

    def coefficients(self, rows: Array, amounts: Array) -> Array:
        """w: that of x = 0, plus these multiples of these rows."""
        work = self.examples.cost * np.count_nonzero(amounts)
        parts = np.zeros((self.workers.lanes(work), len(self.base)))
        self.workers.split(
            lambda lane, a, b: self.examples.combine(rows, amounts, a, b, parts[lane]),
            len(rows),
            work,
        )
        return self.base + parts.sum(axis=0)  # type: ignore[no-any-return]

    def evaluate(self, rows: Array, signs: Array, slopes: Array, x: Array) -> "_Measured":
        w, gradient = self.coefficients(rows, signs * x), np.empty(len(rows))
        self.workers.split(
            lambda _, a, b: self.examples.products(rows, w, a, b, gradient),
            len(rows),
            self.examples.cost * len(rows),
        )
        gradient *= signs
        gradient += slopes
        square, linear = 0.5 * float(w @ w), self.constant + float(slopes @ x)
        squares = self.examples.squares if rows is self.rows else self.examples.squares[rows]
        return _Measured(x, square + linear, gradient, squares, 1.0, square - linear, 0.0, w)

    def measure(self, point: Array) -> "_Measured":
        return self.evaluate(self.rows, self.signs, self.slopes, point)

    def start(self, point: Array) -> Start:
        return self.begin(self.rows, self.signs, self.slopes, self.measure(point))

    def begin(self, rows: Array, signs: Array, slopes: Array, at: "_Measured") -> Start:
        scratch = np.zeros(len(at.w))
        cache = _DualCache(self.examples, rows, signs, slopes, at.w.copy(), scratch, at.value)
        return Start(cache, at.point.copy(), at.squares.copy(), guaranteed=True)

    def restriction(self) -> Restriction:
        return _DualRestriction(self)


@attrs.define(eq=False)
class _Measured(Measurement):
    w: Array = _NOTHING


@jit.record
class _DualCache(jit.Record, Cache):
    """Keeps w, so that a step costs the entries of one row."""

    examples: Examples
    rows: Array
    signs: Array
    slopes: Array
    w: Array
    scratch: Array
    height: float
    read: int = -1
    last_partial: float = 0.0

    quadratic = True

    def value(self, x: Array) -> float:
        return self.height

    def partial(self, x: Array, i: int) -> float:
        if i != self.read:
            product = self.examples.dot(self.rows[i], self.w)
            self.read, self.last_partial = i, self.signs[i] * product + self.slopes[i]
        return self.last_partial

    def change(self, x: Array, i: int, delta: float) -> float:
        return delta * (self.partial(x, i) + 0.5 * delta * self.examples.squares[self.rows[i]])  # type: ignore[no-any-return]

    def moved(self, x: Array, i: int, delta: float) -> None:
        self.height += self.change(x, i, delta)
        self.examples.add(self.rows[i], delta * self.signs[i], self.w)
        self.read = -1

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self.coupling(i, j)

    def coupling(self, i: int, j: int) -> float:
        self.examples.add(self.rows[i], self.signs[i] * self.signs[j], self.scratch)
        entry = self.examples.dot(self.rows[j], self.scratch)
        self.examples.matrix.clear(self.rows[i], self.scratch)
        self.scratch[-1] = 0.0
        return entry


class _DualRestriction(Restriction):
    oracle: DualOracle
    has_hessian = has_cache = constant = True

    def __init__(self, oracle: DualOracle) -> None:
        super().__init__(oracle)
        self.survey_cost = oracle.examples.cost * oracle.size

    def select(self, coordinates: Array) -> None:
        super().select(coordinates)
        oracle = self.oracle
        self.fields = coordinates, oracle.signs[coordinates], oracle.slopes[coordinates]
        self.pass_cost = 1.5 * oracle.examples.cost * len(coordinates)

    def measure(self, x: Array) -> Measurement:
        return self.oracle.evaluate(*self.fields, x)

    def narrowed(self, whole: Measurement) -> Measurement:
        some = self.coordinates
        fields = {name: getattr(whole, name)[some] for name in ("point", "gradient", "squares")}
        return attrs.evolve(whole, **fields)

    def snapshot(self, measurement: Measurement) -> Any:
        return self.oracle.measure(self.spread(measurement.point))

    def hessian_cost(self) -> float:
        return 0.5 * self.pass_cost * len(self.coordinates)

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        self.oracle.examples.add_gram(*self.fields[:2], first, out)
        return 0

    def model(self, measurement: Measurement) -> Start:
        assert isinstance(measurement, _Measured)
        return self.oracle.begin(*self.fields, measurement)
