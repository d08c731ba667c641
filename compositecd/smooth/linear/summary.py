"""Tall least squares from its Gram matrix, after which no step reads the data again."""

import functools
import math
from typing import Any

import numpy as np

from compositecd.arrays import EPSILON, Array, read_only
from compositecd.factorization import factorised
from compositecd.matrices.symmetric import DenseSymmetric
from compositecd.smooth.linear.chart import TableOracle
from compositecd.smooth.oracle import Measurement, Oracle
from compositecd.smooth.quadratic import QuadraticOracle

_LARGEST = 3000
_MANY = 20  # Solves.
_PASSES_A_SOLVE = 8  # What a solve costs without the summary.


def summarise(source: TableOracle, origin: Measurement, solves: int) -> Oracle | None:
    design, size = source.table.design, source.size
    matrix, index = design.matrix, design.columns.index
    # With few rows, a single solve is quick, and its fit may be too exact for the summary.
    if size > min(_LARGEST, matrix.rows // 2 if solves < _MANY else 2 * matrix.rows):
        return None
    if matrix.gram_cost(index) > _PASSES_A_SOLVE * solves * matrix.entries(index):
        return None
    gram = np.zeros((size, size))
    design.add_gram(
        source.data.weights.copy(), source.max_curvature, 0, size, gram, source.table.workers
    )
    free = source.shape[0]
    return Summary(source, origin, DenseSymmetric(free, read_only(gram)))


class Summary(QuadraticOracle):
    """Centring has uncoupled the intercept, which stays at its best value, so it is left out."""

    def __init__(self, source: Oracle, origin: Measurement, gram: DenseSymmetric) -> None:
        super().__init__(gram, origin.gradient[: gram.size].copy(), origin.value)
        self.source, self.tail = source, origin.point[gram.size :]
        self.convex, self.floor = True, source.floor
        self.scale, self.names = source.scale, source.names
        self.precision = source.moment_error + origin.imbalance  # Balancing scaled the gradient.
        self.decoding_error = source.decoding_error
        self.fixed_extent = math.sqrt(source.max_curvature) * float(np.abs(self.tail).sum())
        # What remains of the intercept's own error, which is rounding.
        self.error = origin.imbalance * origin.energy

    @functools.cached_property
    def moduli(self) -> Array | None:
        """From the factor's inverse, less what rounding can have added to the Gram matrix."""
        varied = self.squares > 0
        factor = factorised(self.matrix.array()[np.ix_(varied, varied)])
        if factor is None or len(factor.dependent) or not varied.any():
            return None
        return (factor.largest**-2 - self.precision * self.size) * self.squares

    @functools.cached_property
    def baseline(self) -> float:
        return self.source.baseline

    def energy(self, value: float, first: float, second: float) -> float:
        return max(value - self.floor, 0.0)

    def encode(self, x: Any, intercept: Any, name: str) -> Array:
        return self.source.encode(x, intercept, name)[: self.size]

    def decode(self, point: Array) -> tuple[Array, Any]:
        return self.source.decode(self.expanded(point))

    def round_trips(self) -> int:
        return self.source.round_trips()

    def expanded(self, point: Array) -> Array:
        return np.concatenate([point, self.tail])

    def trusts(self, extent: float, error: float) -> bool:
        return 64 * EPSILON * (abs(self.constant) + extent * extent) + self.error <= error
