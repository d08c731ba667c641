"""A linear model's loss as a function of all of z, to second order.

Arrays have a row for each output and a column for each row of X. A third axis holds directions.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array
from compositecd.matrices.compensated import HIGH, LOW, SIZE
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.losses.search import recession_signs
from compositecd.smooth.taylor.base import ROUNDING, Recession

SEPARABLE = "the classes are linearly separable, so the loss falls forever as x grows"
_ONE_CLASS = (
    "y has only one class (or only zeros), so the loss falls forever as the intercept grows"
)
_GRAIN = 64 * EPSILON  # How finely x can place a z, as a share of its terms' sizes.
NOTHING = -1
"""In `Datafit.orders`, it stands for a z that never changes."""


class Datafit:
    """F at z, with Hessian W."""

    value: float
    error: float
    """A bound on that of `value`, and on how far under it the tangent passes."""
    derivative: Array
    remainder: Array | None = None
    """To add to it, if F's slopes must sum to zero and rounding has spoilt that."""
    diagonal: Array
    """W's."""

    def times(self, dz: Array) -> Array:
        """W dz."""
        return self.diagonal[:, :, None] * dz

    def squares(self) -> Iterator[tuple[int, int, Array]] | None:
        """W as a sum of c·(dz[k] − dz[other])², by row: yields k, other and c, if it can."""
        return ((k, NOTHING, c) for k, c in enumerate(self.diagonal))

    def admits(self, dz: Array) -> bool:
        """Whether F(z + u) ≥ F − 3·dzᵀW dz + (∇F + W dz)ᵀu for all u."""
        raise NotImplementedError

    def can_fall(self) -> bool:
        """Whether some term has no minimiser."""
        return True

    def orders(self) -> tuple[Array, Array]:
        """Flat positions in z. F never rises along dz if and only if dz[first] ≥ dz[second]."""
        raise NotImplementedError

    @staticmethod
    def explain(found: Recession, direction: Array) -> str:
        """For a direction of recession, with a row for each column and then the intercepts."""
        raise NotImplementedError


class RowLosses(Datafit):
    """Σ weight·loss(z, y), where z is a compensated product."""

    def __init__(self, loss: Loss, y: Array, weights: Array, z: Array, curved: bool) -> None:
        self.loss, self.y, self.weights, self.z, low = loss, y.reshape(-1), weights, z[HIGH], z[LOW]
        values, slopes, self.curvatures = self._at(self.z)
        values = weights * (values + low * (slopes + 0.5 * low * self.curvatures))
        self.value, self.error = float(values.sum()), ROUNDING * float(np.abs(values).sum())
        self.slopes, self.sides = slopes + low * self.curvatures, np.zeros(low.shape)
        if not loss.quadratic:
            self._mind_edges(_GRAIN * z[SIZE], low, curved)
        self.derivative, self.diagonal = weights * self.slopes, weights * self.curvatures

    def _mind_edges(self, grain: Array, low: Array, curved: bool) -> None:
        """Rows within rounding of where their curvature ends take their slope from its flat side.

        No step could be sure to keep them on one side, and any tangent is a lower bound. If they
        are `curved`, they keep the other side's curvature, and `sides` says which that is.
        """
        (_, below, under), (_, above, over) = self._at(self.z - grain), self._at(self.z + grain)
        most, least = np.maximum(under, over), np.minimum(under, over)
        self.error += float((self.weights * most * low * low).sum())
        if (edge := least < np.maximum(most, self.curvatures) / 8).any():
            slopes = np.where(under < over, below, above)
            self.error += float((self.weights * np.abs(slopes - self.slopes) * grain)[edge].sum())
            self.slopes[edge], self.curvatures[edge] = (
                slopes[edge],
                (most if curved else least)[edge],
            )
            if curved:
                self.sides[edge] = np.sign(over - under)[edge]
                self.z = self.z + self.sides * grain
                self.error += 2 * float((self.weights * most * grain * grain)[edge].sum())

    def _at(self, z: Array) -> Array:
        out = np.empty((3, z.size))
        _derivatives(self.loss, self.y, z.flatten(), out)
        return np.where(self.weights > 0, out.reshape(3, *z.shape), 0.0)

    def admits(self, dz: Array) -> bool:
        # A row's new derivative must be met within 3·dz, which convexity turns into the bound.
        if self.loss.quadratic:
            return True
        z, slopes, curvatures = self.z, self.slopes, self.curvatures
        far = z + 3.0 * dz + np.sign(dz) * np.spacing(np.abs(z))
        _, far_slopes, far_curvatures = self._at(far)
        blur = 1e-7 * (np.abs(slopes) + curvatures * (1.0 + np.abs(z)))
        reached = np.sign(dz) * (far_slopes - slopes) + blur >= 1.5 * curvatures * np.abs(dz)
        reached &= (far_curvatures >= curvatures / 8) & (self.sides * dz >= 0)
        return bool((reached | (curvatures == 0)).all())

    @functools.cached_property
    def _falls(self) -> tuple[Array, Array]:
        """The rows that count, and the sign of z in which each one's loss falls for ever, or 0."""
        counted = np.flatnonzero(np.broadcast_to(self.weights > 0, self.z.shape))
        targets, inverse = np.unique(self.y[counted], return_inverse=True)
        signs = np.empty(len(targets))
        recession_signs(self.loss, targets, signs)
        return counted, signs[inverse]

    def can_fall(self) -> bool:
        return bool(self._falls[1].any())

    def orders(self) -> tuple[Array, Array]:
        counted, signs = self._falls
        up, down = counted[signs >= 0], counted[signs <= 0]
        nothing = np.full(len(counted), NOTHING)
        return np.append(up, nothing[: len(down)]), np.append(nothing[: len(up)], down)

    @staticmethod
    def explain(found: Recession, direction: Array) -> str:
        outputs = np.flatnonzero(direction.any(axis=0))
        reason = (
            f"{found.falling} rows can be separated from the rest, so the loss keeps falling as "
            "some coefficients grow without limit"
        )
        if not direction[:-1].any():
            reason = _ONE_CLASS
        elif not found.flat:
            reason = SEPARABLE
        return f"in column {outputs[0]} of y, {reason}" if direction.shape[1] > 1 else reason


@jit.kernel
def _derivatives(loss: Any, y: Array, z: Array, out: Array) -> None:
    for r in range(len(z)):
        curvature = loss.curvature(z[r], y[r])
        out[0, r], out[1, r] = loss.value(z[r], y[r]), loss.derivative(z[r], y[r])
        out[2, r] = curvature if 0.0 < curvature < np.inf else 0.0
