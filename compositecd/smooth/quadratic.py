"""½xᵀQx + cᵀx."""

import functools
import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array, brief, summing_error, vector
from compositecd.factorization import sparse_cost
from compositecd.matrices.base import Matrix
from compositecd.matrices.frames import require_aligned
from compositecd.matrices.ingest import as_matrix, as_table
from compositecd.matrices.symmetric import Symmetric, symmetric
from compositecd.penalties.separable import FAR
from compositecd.smooth.base import Prepared
from compositecd.smooth.cache import Cache
from compositecd.smooth.oracle import Growth, Measurement, Oracle, Restriction, Start
from compositecd.smooth.spectrum import Spectrum, analyse
from compositecd.smooth.taylor.base import Taylor
from compositecd.smooth.taylor.quadratic import QuadraticTaylor
from compositecd.workers import Workers

_STORED = 1000.0  # What a sparse factorisation costs for each stored entry, beside its operations.
_NARROW = 1e5  # Its operations for each stored entry, up to which it beats thousands of sweeps.


@attrs.frozen(eq=False)
class Quadratic(Prepared):
    """½xᵀQx + cᵀx, for a dense or sparse Q. Only Q's symmetric part matters; c defaults to 0."""

    Q: Any = attrs.field(repr=brief)
    c: Any = attrs.field(default=None, repr=brief)

    def __attrs_post_init__(self) -> None:
        self._matrix()
        self._linear()

    def _matrix(self) -> Any:
        Q = as_table("Q", self.Q)
        if Q.shape[0] != Q.shape[1]:
            raise ValueError(f"Q must be square, but has shape {Q.shape}")
        return Q

    def _linear(self) -> Array:
        c = np.zeros(self.size) if self.c is None else self.c
        require_aligned(Q=self.Q, c=c)
        return vector("c", c, self.size, "rows of Q")

    @property
    def size(self) -> int:
        return int(self.Q.shape[0]) if hasattr(self.Q, "shape") else len(self.Q)

    @classmethod
    def merged(cls, terms: list[tuple[float, Any]]) -> Quadratic:
        """Only the whole Q shows whether a sum is convex and bounded below."""
        Q = sum(np.float64(weight) * term._matrix() for weight, term in terms)
        return Quadratic(Q, sum(weight * term._linear() for weight, term in terms))

    def oracle(self, workers: Workers) -> Oracle:
        oracle = _AnalysedOracle(symmetric(self._matrix()), self._linear())
        oracle.deadline = workers.deadline
        return oracle


@jit.record
class QuadraticCache(jit.Record, Cache):
    """Keeps the whole gradient, so that reading a partial is free."""

    matrix: Symmetric
    gradient: Array
    level: float
    """g(x), kept up to date."""

    quadratic = True

    def value(self, x: Array) -> float:
        return self.level

    def partial(self, x: Array, i: int) -> float:
        return self.gradient[i]  # type: ignore[no-any-return]

    def moved(self, x: Array, i: int, delta: float) -> None:
        before = self.gradient[i]
        self.matrix.add_row(i, delta, self.gradient)
        self.level += 0.5 * delta * (before + self.gradient[i])

    def change(self, x: Array, i: int, delta: float) -> float:
        return delta * (self.partial(x, i) + 0.5 * delta * self.matrix.entry(i, i))

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self.matrix.entry(i, j)

    def coupling(self, i: int, j: int) -> float:
        return self.matrix.entry(i, j)

    def image_size(self) -> int:
        return len(self.gradient)

    def write_image(self, out: Array) -> None:
        for i in range(len(out)):
            out[i] = self.gradient[i]

    def read_image(self, image: Array, moved: Array, deltas: Array) -> None:
        for k in range(len(moved)):
            self.level += 0.5 * deltas[k] * (self.gradient[moved[k]] + image[moved[k]])
        for i in range(len(image)):
            self.gradient[i] = image[i]

    def neighbours(self, i: int) -> Array:
        return self.matrix.neighbours(i)


class QuadraticOracle(Oracle):
    """constant + cᵀx + ½xᵀQx."""

    quadratic = cancels = True
    max_curvature = 1.0

    def __init__(self, matrix: Symmetric, linear: Array, constant: float = 0.0) -> None:
        self.matrix, self.linear, self.constant = matrix, linear, constant
        self.shape = (matrix.size,)
        self.squares = np.abs(matrix.diagonal())
        self.entries = matrix.entries()
        self.precision = summing_error(
            matrix.size if matrix.dense else int(self.entries) // matrix.size, matrix.size
        )

    def evenly_scaled(self, point: Array) -> bool:
        return True

    def measure(self, point: Array) -> Measurement:
        gradient = np.empty(len(point))
        first, second = _evaluate(self.matrix, self.linear, point, gradient)
        value = self.constant + first + second
        return Measurement(
            point, value, gradient, self.squares, 1.0, self.energy(value, first, second)
        )

    def energy(self, value: float, first: float, second: float) -> float:
        return max(0.5 * abs(first), abs(second))

    def start(self, point: Array) -> Start:
        return _start(self.matrix, self.measure(point))

    def restriction(self) -> Restriction:
        return _QuadraticRestriction(self)


def _start(matrix: Symmetric, at: Measurement) -> Start:
    cache = QuadraticCache(matrix, at.gradient.copy(), at.value)
    return Start(cache, at.point.copy(), at.squares.copy(), guaranteed=True)


@jit.kernel
def _evaluate(matrix: Symmetric, linear: Array, x: Array, gradient: Array) -> tuple[float, float]:
    """Fill in the gradient, and return cᵀx and ½xᵀQx."""
    gradient[:] = 0.0
    for i in range(len(x)):
        if x[i] != 0.0:
            matrix.add_row(i, x[i], gradient)
    first = second = 0.0
    for i in range(len(x)):
        first += linear[i] * x[i]
        second += 0.5 * gradient[i] * x[i]
        gradient[i] += linear[i]
    return first, second


class _QuadraticRestriction(Restriction):
    oracle: QuadraticOracle
    has_hessian = has_cache = keeps_gradient = constant = True
    batch = 8

    def __init__(self, oracle: QuadraticOracle) -> None:
        super().__init__(oracle)
        self.gradient_cost = 16.0 * oracle.size
        self.has_cache = not oracle.matrix.dense or oracle.size > 2000

    def select(self, coordinates: Array) -> None:
        super().select(coordinates)
        self._matrix: Symmetric | None = None
        self.pass_cost = 0.5 * self.oracle.entries * len(coordinates) / self.oracle.size

    def narrowed(self, whole: Measurement, error: float = 0.0) -> Measurement:
        return self.part_of(whole)

    @property
    def matrix(self) -> Symmetric:
        if self._matrix is None:
            self._matrix = self.oracle.matrix.select(self.coordinates)
        return self._matrix

    def sweep_cost(self) -> float:
        return self.matrix.entries()

    def hessian_cost(self) -> float:
        return 4.0 * len(self.coordinates) ** 2

    def newton_cost(self) -> float:
        if self.matrix.dense:
            return super().newton_cost()
        return _STORED * self.matrix.entries() + sparse_cost(self.matrix.operator()) / 10

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        self.oracle.matrix.add_block(self.coordinates, first, out)
        return 0

    def model(self, measurement: Measurement) -> Start:
        return _start(self.matrix, measurement)


class _AnalysedOracle(QuadraticOracle):
    """A user's Q, which may be indefinite or singular. It is analysed only if a solve asks."""

    _spectrum: Spectrum | None = None
    deadline = math.inf

    @property
    def spectrum(self) -> Spectrum:
        if self._spectrum is None:
            self._spectrum = analyse(self.matrix, self.linear, self.deadline)
        return self._spectrum

    @property
    def convex(self) -> bool:  # type: ignore[override]
        return self.spectrum.finished and self.spectrum.downhill is None

    @property
    def floor(self) -> float:  # type: ignore[override]
        return self.spectrum.floor

    @property
    def caveat(self) -> str:  # type: ignore[override]
        return "" if self.spectrum.downhill is None else "Q is indefinite"

    @property
    def moduli(self) -> Array | None:
        return self.spectrum.moduli

    @functools.cached_property
    def _columns(self) -> Matrix:
        return as_matrix(self.matrix.operator().T)

    def taylor(self, point: Array, barrier: float = 0.0) -> Taylor:
        taylor = QuadraticTaylor(self.matrix.operator(), self._columns, self.linear, point)
        taylor.exact = self.convex
        return taylor

    def factorises_cheaply(self) -> bool:
        if self.matrix.dense or not self.convex or self.floor > -math.inf:
            return False
        return sparse_cost(self.matrix.operator()) < _NARROW * self.entries

    def recession(self, point: Array, rising: Array, falling: Array, along: Growth) -> str | None:
        if self.floor > -math.inf:
            return None
        for ray in self.spectrum.rays(point, self.linear):
            rates = np.where(ray > 0, rising, falling)
            for most in (math.inf, 1e50):  # A ridge's rate is 1.5·FAR times its strength.
                ray = np.where(rates < most, ray, 0.0)
                slope, bend = _evaluate(self.matrix, self.linear, ray, np.empty(self.size))
                noise = 64 * EPSILON * float(self.squares @ ray**2)
                if bend + np.where(ray != 0, rates, 0.0) @ ray**2 / (3 * FAR) < -1e3 * noise:
                    return "Q is indefinite, and f falls without limit along its negative curvature"
            if bend <= noise and slope + along(ray) < -1e-8 * float(
                np.abs(self.linear) @ np.abs(ray)
            ):
                return "Q is singular, and f falls without limit along a direction that Q ignores"
        return None
