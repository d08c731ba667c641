"""Whether a quadratic is convex and bounded below."""

import math
from collections.abc import Callable, Iterator

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices.symmetric import Symmetric
from compositecd.smooth.taylor.base import rcond

_FACTOR_LIMIT = 3000  # Larger matrices get a Lanczos search for negative curvature, not a proof.
_LANCZOS_STEPS, _PANEL, _ROUNDS = 120, 256, 4
_ZERO = 1e-11  # An eigenvalue this small may be rounding error, once Q has a unit diagonal.


@attrs.frozen(eq=False)
class Spectrum:
    floor: float = -math.inf
    """A lower bound on the quadratic."""
    moduli: Array | None = None
    """A diagonal that Q is at least."""
    downhill: Array | None = None
    """A direction of negative curvature."""
    null_part: Callable[[Array], Array] | None = None
    """Projects a vector on the null space."""
    squares: Array | None = None
    """The diagonal, in whose metric it does so."""
    finished: bool = True
    """False if time ran out before anything was known."""

    def rays(self, point: Array, linear: Array) -> Iterator[Array]:
        """Directions along which the quadratic may fall without limit."""
        point = point / (np.abs(point).max() or 1.0)  # It may be too far out to square.
        yield point
        yield np.where(np.abs(point) > 1e-8, point, 0.0)
        yield np.ones(len(point))
        yield -np.ones(len(point))
        if self.downhill is not None:
            yield self.downhill
            yield -self.downhill
        if self.null_part is not None and self.squares is not None:
            yield self.null_part(-linear / self.squares)
            yield self.null_part(point)


def analyse(matrix: Symmetric, linear: Array, deadline: float) -> Spectrum:
    """`deadline` is a time on `jit.clock`."""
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
        try:
            return _factorise(matrix.array(), linear * scale, scale, deadline)
        except TimeoutError:
            return Spectrum(finished=False)
    return Spectrum() if dominant else _lanczos(matrix, scale)


def _factorise(Q: Array, linear: Array, scale: Array, deadline: float) -> Spectrum:
    """`linear` is for Q with a unit diagonal, which `scale` gives it."""
    from scipy.linalg import cho_solve

    zero = _ZERO * math.sqrt(len(Q))
    factor, reached = _cholesky(Q, scale, -zero, deadline)

    def solve(v: Array) -> Array:
        return cho_solve((factor[:reached, :reached].T, False), v, check_finite=False)  # type: ignore[no-any-return]

    if reached == len(Q):
        return Spectrum(-0.5 * float(linear @ solve(linear)), 0.5 * zero / scale**2)
    factor, reached = _cholesky(Q, scale, zero, deadline)
    if reached < len(Q):  # That pivot's Schur complement is negative.
        downhill = 1.0 * (np.arange(len(Q)) == reached)
        downhill[:reached] = -solve(Q[reached, :reached] * scale[:reached] * scale[reached])
        return Spectrum(downhill=scale * downhill)
    # Each round of iterated Tikhonov regularisation leaves less of c outside the null space.
    left, depth = linear, 0.0
    for _ in range(_ROUNDS):
        left = zero * solve(left)
        depth += float(linear @ left) / zero
    if np.linalg.norm(left) <= 1e-9 * np.linalg.norm(linear):
        return Spectrum(-(depth + abs(float(linear @ left)) / rcond(len(Q))))  # Twice as deep.

    def null_part(v: Array) -> Array:
        v = v / scale
        for _ in range(_ROUNDS):
            v = zero * solve(v)
        return v * scale

    return Spectrum(null_part=null_part, squares=scale**-2)


def _cholesky(Q: Array, scale: Array, shift: float, deadline: float) -> tuple[Array, int]:
    """The lower factor of the scaled Q plus shift·I, and how many of its pivots are positive.

    It goes by panels, between which Ctrl-C and the deadline are answered.
    """
    from scipy.linalg import lapack

    factor = np.zeros(Q.shape)
    for low in range(0, len(Q), _PANEL):
        if low and jit.clock() > deadline:
            raise TimeoutError
        own = slice(low, low + _PANEL)
        panel = Q[low:, own] * scale[low:, None] * scale[own]
        panel -= factor[low:, :low] @ factor[own, :low].T
        width = panel.shape[1]
        corner, failed = lapack.dpotrf(panel[:width] + shift * np.eye(width), lower=True)
        factor[own, own] = corner
        if failed:
            return factor, low + failed - 1
        if len(panel) > width:
            factor[low + width :, own] = lapack.dtrtrs(corner, panel[width:].T, lower=True)[0].T
    return factor, len(Q)


def _lanczos(matrix: Symmetric, scale: Array) -> Spectrum:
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
    values, vectors = np.linalg.eigh(np.diag(alphas) + np.diag(betas[:-1], -1))
    if values[0] > -1e-9:
        return Spectrum()
    # Running the recurrence again is cheaper than keeping its vectors.
    ritz = sum(weight * v for weight, (v, _, _) in zip(vectors[:, 0], recurrence(), strict=True))
    return Spectrum(downhill=scale * ritz)
