"""½xᵀQx + cᵀx, whose Taylor expansion is itself."""

import math
from typing import Any

import numpy as np

from compositecd.arrays import EPSILON, Array, summing_error
from compositecd.factorization import DENSE_LIMIT
from compositecd.matrices import compensated
from compositecd.matrices.base import Matrix
from compositecd.matrices.compensated import HIGH, SIZE
from compositecd.smooth.taylor.base import ROUNDING, Recession, Taylor, rcond
from compositecd.workers import Workers

_FLAT = 1e-9  # Of c. A far x must not raise the slope that counts as flat past this.


class QuadraticTaylor(Taylor):
    quadratic = True

    def __init__(self, Q: Any, matrix: Matrix, linear: Array, point: Array) -> None:
        """`matrix` is Q again, for compensated products."""
        self.Q, self.linear, self.point = Q, linear, point
        exact = compensated.exactly(linear)
        slopes = compensated.added(compensated.product(matrix, point, Workers()), exact)
        terms = 0.5 * point * compensated.added(slopes, exact)[HIGH]
        if not math.isfinite(size := float(np.abs(terms).sum())):
            return
        self.value, self.error = float(terms.sum()), ROUNDING * size
        self.gradient, self.diagonal = slopes[HIGH], np.abs(Q.diagonal())
        self.errors = EPSILON * np.abs(self.gradient) + (len(point) * EPSILON) ** 2 * slopes[SIZE]
        # Q's entries are themselves rounded, so it resolves only what their square roots do.
        terms_a_row = Q.size // len(point)
        resolution = rcond(terms_a_row)
        self.precision = summing_error(terms_a_row)
        self.noise, roots = resolution * self.diagonal, np.sqrt(self.diagonal)
        steepest = np.divide(np.abs(linear), roots, np.zeros(len(point)), where=roots > 0).max()
        self.slack = np.minimum(resolution * slopes[SIZE], _FLAT * steepest * roots)

    def _block(self, rows: Array, some: Array) -> Any:
        whole = len(rows) == len(some) == len(self.point)
        if whole or isinstance(self.Q, np.ndarray):
            return self.Q if whole else self.Q[np.ix_(rows, some)]
        return self.Q[rows][:, some]

    def gram(self, some: Array) -> Any:
        too_large = isinstance(self.Q, np.ndarray) and len(some) > DENSE_LIMIT
        return None if too_large else self._block(some, some)

    def times(self, some: Array, V: Array, rows: Array) -> Array:
        if 4 * len(some) < len(self.point):
            return self._block(rows, some) @ V  # type: ignore[no-any-return]
        spread = np.zeros((len(self.point), V.shape[1]))
        spread[some] = V
        return (self.Q @ spread)[rows]  # type: ignore[no-any-return]

    def recession(self, direction: Array) -> Recession:
        if float(direction @ (self.Q @ direction)) > self.noise @ direction**2:
            return Recession(rising=1)
        slope, size = float(self.linear @ direction), float(np.abs(self.linear * direction).sum())
        return Recession(
            int(slope > _FLAT * size),
            int(slope < -_FLAT * size),
            margin=float(slope < -_FLAT * size),
        )
