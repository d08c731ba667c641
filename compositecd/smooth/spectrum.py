"""Whether a quadratic is convex and bounded below."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.factorization import factorised
from compositecd.matrices.symmetric import Symmetric
from compositecd.smooth.taylor.base import rcond

_FACTOR_LIMIT = 3000  # Larger matrices get a Lanczos search for negative curvature, not a proof.
_LANCZOS_STEPS = 120
_ZERO = 1e-11  # An eigenvalue this small may be rounding error, once Q has a unit diagonal.


@attrs.frozen(eq=False)
class Spectrum:
    floor: float = -math.inf
    """A lower bound on the quadratic."""
    moduli: Array | None = None
    """A diagonal that Q is at least."""
    downhill: Array | None = None
    """A direction of negative curvature."""
    null: Array | None = None
    """Columns that span the null space."""
    dependent: Array | None = None
    """The rows of `null` that hold an identity matrix."""

    def rays(self, point: Array, linear: Array) -> Iterator[Array]:
        """Directions along which the quadratic may fall without limit."""
        point = point / (np.abs(point).max() or 1.0)  # It may be too far out to square.
        yield point
        yield np.ones(len(point))
        yield -np.ones(len(point))
        if self.downhill is not None:
            yield self.downhill
            yield -self.downhill
        if self.null is not None:
            yield self.null @ (self.null.T @ -linear)
            yield self.null @ point[self.dependent]


def analyse(matrix: Symmetric, linear: Array) -> Spectrum:
    diagonal = matrix.diagonal()
    if diagonal.min() < 0:
        return Spectrum(downhill=1.0 * (np.arange(matrix.size) == diagonal.argmin()))
    margin = 2 * diagonal - matrix.absolute_sums()
    dominant = bool((margin >= -1e-14 * diagonal).all())  # Then Q ⪰ diag(margin).
    moduli, pulled = margin - 1e-12 * diagonal, linear != 0
    if dominant and (margin > 1e-8 * diagonal)[pulled].all():
        floor = -0.5 * float((linear[pulled] ** 2 / moduli[pulled]).sum())
        return Spectrum(floor, moduli if moduli.min() > 0 else None)
    scale = 1.0 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    if matrix.size <= (_FACTOR_LIMIT if matrix.dense else _FACTOR_LIMIT // 6):
        return _factorise(matrix.array() * scale * scale[:, None], linear * scale, scale)
    return Spectrum() if dominant else _lanczos(matrix, scale)


def _factorise(unit: Array, linear: Array, scale: Array) -> Spectrum:
    import scipy.linalg

    zero = _ZERO * math.sqrt(len(unit))
    factor, failed = _cholesky(unit, -zero)
    if not failed:
        half = scipy.linalg.solve_triangular(factor, linear, lower=True, check_finite=False)
        return Spectrum(-0.5 * float(half @ half), 0.5 * zero / scale**2)
    factor, failed = _cholesky(unit, zero)
    if failed:  # That pivot's Schur complement is negative.
        last, downhill = failed - 1, np.zeros(len(unit))
        downhill[:last] = -scipy.linalg.cho_solve((factor[:last, :last], True), unit[last, :last])
        downhill[last] = 1.0
        return Spectrum(downhill=scale * downhill)
    solver = factorised(unit)
    assert solver is not None
    solver.resolve(unit.__matmul__, rcond(len(unit)) * unit.diagonal())
    null = solver.null
    if (np.abs(linear @ null) <= 1e-9 * np.abs(linear).max() * np.abs(null).sum(axis=0)).all():
        return Spectrum(-(solver.norm(linear) ** 2))  # Twice the depth allows for any rounding.
    return Spectrum(
        null=scale[:, None] * null / scale[solver.dependent], dependent=solver.dependent
    )


def _cholesky(unit: Array, shift: float) -> tuple[Array, int]:
    """The lower factor of unit + shift·I, and the number of the pivot that failed, or 0."""
    from scipy.linalg.lapack import dpotrf

    shifted = unit.copy()
    shifted.flat[:: len(unit) + 1] += shift
    return dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)  # type: ignore[no-any-return]


def _lanczos(matrix: Symmetric, scale: Array) -> Spectrum:
    import scipy.linalg

    def recurrence() -> Iterator[tuple[Array, float, float]]:
        v = np.random.default_rng(0).standard_normal(matrix.size)
        v, previous, beta = v / np.linalg.norm(v), 0.0 * v, 0.0
        for _ in range(_LANCZOS_STEPS):
            w = scale * matrix.times(scale * v) - beta * previous
            alpha = float(w @ v)
            w -= alpha * v
            beta = float(np.linalg.norm(w))
            yield v, alpha, beta
            if beta < 1e-10:
                return
            previous, v = v, w / beta

    alphas, betas = np.array([(alpha, beta) for _, alpha, beta in recurrence()]).T
    values, vectors = scipy.linalg.eigh_tridiagonal(alphas, betas[:-1])
    if values[0] > -1e-9:
        return Spectrum()
    # Running the recurrence again is cheaper than keeping its vectors.
    ritz = sum(weight * v for weight, (v, _, _) in zip(vectors[:, 0], recurrence(), strict=True))
    return Spectrum(downhill=scale * ritz)
