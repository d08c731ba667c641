"""The spot check that each solve gives a user's loss."""

import math

import attrs

from compositecd import jit
from compositecd.arrays import Array
from compositecd.smooth.losses.base import Loss, difference_step


@attrs.frozen
class Findings:
    convex: bool
    curvature: float
    """The largest seen, or infinity if it seems to have no bound."""


def audit(loss: Loss, y: Array) -> Findings:
    """Probe the loss near 0 and near a few targets. Raises if its derivatives are wrong."""
    name = type(loss).__name__
    if type(loss).value is Loss.value:
        raise TypeError(f"{name} must define value(z, y)")
    if jit.is_builtin(loss):
        return Findings(loss.convex, loss.max_curvature())
    convex, near, far = loss.convex, 0.0, 0.0
    for target in {float(y.min()), float(y.max()), float(y[len(y) // 2])}:
        wrong, least, most, outer = _probe(loss, target)
        if not math.isnan(wrong):
            raise ValueError(
                f"{name}.derivative({wrong:.6g}, {target:.6g}) returns "
                f"{loss.derivative(wrong, target):.6g}, but the slope of {name}.value there is "
                f"{Loss.derivative(loss, wrong, target):.6g}; "
                "compositecd.testing.check_loss tests it further"
            )
        convex = convex and least >= -1e-5 * most
        near, far = max(near, most, -least), max(far, outer)
        if loss.quadratic and least < (1 - 1e-4) * near:
            raise ValueError(f"{name} says that it is quadratic, but its curvature varies")
    seen = near if far <= 1.01 * near and near > 0 else math.inf
    return Findings(convex, loss.max_curvature() if loss.max_curvature() < math.inf else seen)


@jit.kernel
def _probe(loss: Loss, y: float) -> tuple[float, float, float, float]:
    """A z with a wrong derivative (or NaN), and secant curvatures: least, most, most far out."""
    least, most, outer = math.inf, 0.0, 0.0
    for centre in (0.0, y):
        for k in range(26):
            distance = 0.0137 * 2.3 ** (k // 2) * (1 - 2 * (k % 2))
            z = centre + distance
            slope = loss.derivative(z, y)
            if k < 16 and _disagrees(loss, z, y, slope):
                return z, least, most, outer
            width = 0.25 * abs(distance)
            rise = loss.derivative(z + width, y) - slope
            curvature = rise / width if abs(rise) > 1e-7 * abs(slope) else 0.0
            if abs(curvature) < math.inf:
                least = min(least, curvature)
                most = max(most, curvature) if k < 20 else most
                outer = max(outer, curvature) if k >= 20 else outer
    return math.nan, least, most, outer


def _disagrees(loss: Loss, z: float, y: float, slope: float) -> bool:
    step = difference_step(z, y)
    here = loss.value(z, y)
    left = (here - loss.value(z - step, y)) / (z - (z - step))
    right = (loss.value(z + step, y) - here) / ((z + step) - z)
    slack = 1e-4 * abs(left) + abs(right - left) + 1e-14 * (abs(here) + abs(z) + 1.0) / step
    return abs(slope - 0.5 * (left + right)) > slack or (slope != slope and slack < math.inf)
