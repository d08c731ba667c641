"""The smooth part of the hinge SVM's dual, which has a coordinate for each row of X."""

from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array, brief, summing_error
from compositecd.factorization import DENSE_LIMIT
from compositecd.matrices import compensated
from compositecd.matrices.compensated import HIGH, LOW, SIZE
from compositecd.matrices.examples import Examples
from compositecd.smooth.base import Prepared
from compositecd.smooth.cache import Cache
from compositecd.smooth.oracle import Measurement, Oracle, Restriction, Start
from compositecd.smooth.taylor.base import ROUNDING, Taylor, rcond
from compositecd.workers import Workers

_NOTHING = np.empty(0)


@attrs.frozen(eq=False)
class HingeDual(Prepared):
    """½‖w‖² − Σαᵢ, where w = Σαᵢ·yᵢ·(row i) and y is ±1. Add `Box(0, ceiling)`.

    For the rows that are `flipped`, xᵢ is ceiling − αᵢ; for the others it is αᵢ. Flipping the
    rows that violate their margins makes x sparse, which is what a working set needs.

    The duality gap of this problem is that of the SVM, so it also certifies w.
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

    def oracle(self, workers: Workers) -> DualOracle:
        return DualOracle(self, workers)


class DualOracle(Oracle):
    convex = quadratic = cancels = True
    max_curvature = 1.0

    def __init__(self, dual: HingeDual, workers: Workers) -> None:
        self.examples, self.workers, self.shape = dual.examples, workers, (dual.size,)
        self.rows, self.slopes = np.arange(dual.size), np.where(dual.flipped, 1.0, -1.0)
        self.signs = -self.slopes * dual.y
        base = np.where(dual.flipped, dual.ceiling, 0.0)
        self.constant, self.floor = -float(base.sum()), -float(np.mean(dual.ceiling)) * dual.size
        self.base = self.examples.combination(self.rows, base * dual.y, workers)
        """w at x = 0."""
        self.flipped_sum = base * dual.y
        self.precision = summing_error(dual.size, self.examples.width)

    def taylor(self, point: Array, barrier: float = 0.0) -> DualTaylor:
        return DualTaylor(self, point)

    def evaluate(self, rows: Array, signs: Array, slopes: Array, x: Array) -> _Measured:
        w = self.base + self.examples.combination(rows, signs * x, self.workers)
        gradient = self.examples.times(rows, w, self.workers)
        gradient *= signs
        gradient += slopes
        square, linear = 0.5 * float(w @ w), self.constant + float(slopes @ x)
        squares = self.examples.squares if rows is self.rows else self.examples.squares[rows]
        return _Measured(x, square + linear, gradient, squares, 1.0, square - linear, w=w)

    def measure(self, point: Array) -> _Measured:
        return self.evaluate(self.rows, self.signs, self.slopes, point)

    def start(self, point: Array) -> Start:
        return self.begin(self.rows, self.signs, self.slopes, self.measure(point))

    def begin(self, rows: Array, signs: Array, slopes: Array, at: _Measured) -> Start:
        scratch = np.zeros(len(at.w))
        cache = _DualCache(self.examples, rows, signs, slopes, at.w.copy(), scratch, at.value)
        return Start(cache, at.point.copy(), at.squares.copy(), guaranteed=True)

    def restriction(self) -> Restriction:
        return _DualRestriction(self)


class DualTaylor(Taylor):
    quadratic = True

    def __init__(self, oracle: DualOracle, point: Array) -> None:
        self.oracle, self.point = oracle, point
        examples, workers, signs = oracle.examples, oracle.workers, oracle.signs
        parts = (
            examples.exact_combination(v, workers) for v in (oracle.flipped_sum, signs * point)
        )
        self.w = compensated.added(*parts)[HIGH]
        z = examples.exact_times(self.w, workers)
        z[: LOW + 1] *= signs
        sums = compensated.added(z, compensated.exactly(oracle.slopes))
        square, alphas = 0.5 * float(self.w @ self.w), oracle.slopes * point
        self.value = square + (oracle.constant + float(alphas.sum()))
        self.error = ROUNDING * (square + abs(oracle.constant) + float(np.abs(alphas).sum()))
        self.gradient, self.diagonal = sums[HIGH], examples.squares
        self.errors = (
            2 * EPSILON * np.abs(self.gradient) + (len(self.w) * EPSILON) ** 2 * sums[SIZE]
        )
        self.precision = oracle.precision
        least = rcond(len(point), len(self.w))
        self.noise = least**2 * self.diagonal
        self.slack = least * (1.0 + np.sqrt(2 * square * self.diagonal))

    def gram(self, some: Array) -> Any:
        if len(some) > DENSE_LIMIT:
            return None
        gram = np.zeros((len(some), len(some)))
        self.oracle.examples.add_gram(some, self.oracle.signs[some], 0, gram)
        return gram

    def times(self, some: Array, V: Array, rows: Array) -> Array:
        examples, signs = self.oracle.examples, self.oracle.signs
        X, V = examples.matrix.array(), signs[some, None] * V
        w = X[:, some] @ V
        product = (X if len(rows) == len(signs) else X[:, rows]).T @ w
        return signs[rows, None] * (product + examples.bias**2 * V.sum(axis=0))  # type: ignore[no-any-return]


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
        self.examples.clear(self.rows[i], self.scratch)
        return entry


class _DualRestriction(Restriction):
    oracle: DualOracle
    has_hessian = has_cache = constant = True

    def __init__(self, oracle: DualOracle) -> None:
        super().__init__(oracle)
        self.rank = oracle.examples.width
        self.gradient_cost = oracle.examples.cost * oracle.size

    def select(self, coordinates: Array) -> None:
        super().select(coordinates)
        oracle = self.oracle
        self.fields = coordinates, oracle.signs[coordinates], oracle.slopes[coordinates]
        self.pass_cost = 1.5 * oracle.examples.cost * len(coordinates)

    def measure(self, x: Array) -> Measurement:
        return self.oracle.evaluate(*self.fields, x)

    def narrowed(self, whole: Measurement, error: float = 0.0) -> Measurement:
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
