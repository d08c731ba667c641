"""Where a loss is least, found numerically."""

import math

import attrs

from compositecd import jit
from compositecd.arrays import Array
from compositecd.smooth.losses.base import Loss


def descend(loss: Loss, y: float) -> tuple[float, float]:
    """A lower bound on a convex loss, and the sign of z in which it falls forever, or 0."""
    if loss.derivative(y, y) == 0.0 and loss.derivative(0.5 * y, y) * y <= 0.0:
        side = math.copysign(1.0, y)
        if y == 0.0 or loss.derivative(y + side * (1.0 + abs(y)), y) != 0.0:
            return loss.value(y, y), 0.0
    near = 0.0
    slope = first = loss.derivative(near, y)
    side, far = -math.copysign(1.0, slope), 0.0
    while slope != 0.0:
        far = side * max(2.0 * abs(near), 0.5)
        there = loss.derivative(far, y)
        if there * side > 0.0:
            break
        if not (there * side < 0.0 and abs(far) < 1e100):  # It has levelled off, or never will.
            if abs(slope) < 1e-6 * abs(first):
                return loss.value(near, y) - abs(slope * near), side
            return (loss.value(far, y) if there == 0.0 else -math.inf), 0.0
        near, slope = far, there
    for _ in range(22):
        middle = 0.5 * (near + far)
        there = loss.derivative(middle, y)
        if there * side <= 0.0:
            near, slope = middle, there
        else:
            far = middle
    return loss.value(near, y) - abs(slope * (far - near)), 0.0


@attrs.frozen
class Searched(jit.Part):
    """Stands in for a loss that does not know its own minimum."""

    loss: Loss

    def minimum(self, y: float) -> float:
        return descend(self.loss, y)[0]


@jit.kernel
def recession_signs(loss: Loss, y: Array, out: Array) -> None:
    """For each target, the sign of z in which the loss falls forever, or 0."""
    for r in range(len(y)):
        out[r] = descend(loss, y[r])[1]


@jit.kernel
def best_constant(loss: Loss, y: Array, weights: Array, offset: Array, stride: int) -> float:
    """Roughly the best intercept for one in `stride` rows, or NaN if the loss only falls."""
    near, near_slope = 0.0, _slope(loss, y, weights, offset, stride, 0.0)
    far, far_slope, kept = near, near_slope, 0
    for _ in range(120):
        if far_slope * near_slope <= 0.0 and (far_slope != 0.0 or far == near):
            break
        near, near_slope = far, far_slope
        far = -math.copysign(max(8.0 * abs(near), 1.0), near_slope)
        far_slope = _slope(loss, y, weights, offset, stride, far)
        if not far_slope != 0.0:
            return math.nan
    x = near
    for _ in range(60):  # The Illinois method.
        share = near_slope / (near_slope - far_slope)
        previous, x = x, near + (far - near) * (share if 1e-3 < share < 0.999 else 0.5)
        slope = _slope(loss, y, weights, offset, stride, x)
        if slope == 0.0 or abs(x - previous) <= 1e-7 * abs(x):
            break
        if slope * near_slope > 0.0:
            near, near_slope, far_slope, kept = x, slope, far_slope * (0.5 if kept > 0 else 1.0), 1
        else:
            far, far_slope, near_slope, kept = x, slope, near_slope * (0.5 if kept < 0 else 1.0), -1
    return x


def _slope(loss: Loss, y: Array, weights: Array, offset: Array, stride: int, z: float) -> float:
    total = 0.0
    for r in range(0, len(y), stride):
        if weights[r] > 0.0:
            total += weights[r] * loss.derivative(z + offset[r] if len(offset) else z, y[r])
    return total
