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
    """Probe the loss near 0 and near a few targets. Raises if a method is wrong."""
    name = type(loss).__name__
    if type(loss).value is Loss.value:
        raise TypeError(f"{name} must define value(z, y)")
    if jit.is_builtin(loss):
        return Findings(loss.convex, loss.max_curvature())
    written = type(loss).derivative is not Loss.derivative
    convex, near, far = loss.convex, 0.0, 0.0
    targets = {float(y.min()), float(y.max()), float(y[len(y) // 2])}
    jit.spot_check(loss, "value", lambda: [(z, y) for y in targets for z in (y + 0.88, -0.38, 2.0)])
    for target in targets:
        wrong, least, most, outer, lowest = _probe(loss, target, written)
        if not math.isnan(wrong):
            raise ValueError(
                f"{name}.derivative({wrong:.6g}, {target:.6g}) returns "
                f"{loss.derivative(wrong, target):.6g}, but the slope of {name}.value there is "
                f"{Loss.derivative(loss, wrong, target):.6g}; "
                "compositecd.testing.check_loss tests it further"
            )
        if loss.minimum(target) > lowest + 1e-9 * abs(lowest) + 1e-14:
            raise ValueError(
                f"{name}.minimum({target:.6g}) returns {loss.minimum(target):.6g}, but "
                f"{name}.value reaches {lowest:.6g}"
            )
        convex = convex and least >= -1e-5 * most
        near, far = max(near, most, -least), max(far, outer)
        if loss.quadratic and least < (1 - 1e-3) * near:
            raise ValueError(f"{name} says that it is quadratic, but its curvature varies")
    if near > 1.01 * loss.max_curvature():
        raise ValueError(
            f"{name}.max_curvature() returns {loss.max_curvature():.6g}, but its curvature "
            f"reaches {near:.6g}"
        )
    if loss.quadratic:  # Its Hessian is built from this, so a mere bound will not do.
        return Findings(convex, (loss.derivative(1024.0, 0.0) - loss.derivative(0.0, 0.0)) / 1024)
    seen = near if far <= 1.01 * near and near > 0 else math.inf
    return Findings(convex, loss.max_curvature() if loss.max_curvature() < math.inf else seen)


@jit.kernel
def _probe(loss: Loss, y: float, written: bool) -> tuple[float, float, float, float, float]:
    """Return a z at which a `written` derivative is wrong, or NaN, and what was seen on the way.

    That is three secant curvatures (the least, the most, the most far out) and the least value.
    """
    least, most, outer, lowest = math.inf, 0.0, 0.0, math.inf
    for centre in (y, 0.0):
        for k in range(26):
            distance = 0.0137 * 2.3 ** (k // 2) * (1 - 2 * (k % 2))
            z = centre + distance
            slope = loss.derivative(z, y)
            if written and k < 16 and _disagrees(loss, z, y, slope):
                return z, least, most, outer, lowest
            value = loss.value(z, y)
            lowest = value if value < lowest else lowest
            if not abs(value) < math.inf:  # Outside the domain a derivative means nothing.
                continue
            width = (z + 0.25 * abs(distance)) - z
            rise = loss.derivative(z + width, y) - slope
            curvature = rise / width if abs(rise) > 1e-7 * abs(slope) else 0.0
            if not (width > 0.0 and max(abs(rise), most * width) > 1e-7 * abs(slope)):
                continue  # Rounding hides the curvature here.
            if abs(curvature) < math.inf and loss.value(z + width, y) < math.inf:
                least = min(least, curvature)
                most = max(most, curvature) if k < 20 else most
                outer = max(outer, curvature) if k >= 20 else outer
    return math.nan, least, most, outer, lowest


def _disagrees(loss: Loss, z: float, y: float, slope: float) -> bool:
    step = difference_step(z, y)
    here = loss.value(z, y)
    left = (here - loss.value(z - step, y)) / (z - (z - step))
    right = (loss.value(z + step, y) - here) / ((z + step) - z)
    slack = 1e-4 * abs(left) + abs(right - left) + 1e-14 * (abs(here) + abs(z) + 1.0) / step
    return abs(slope - 0.5 * (left + right)) > slack or (slope != slope and slack < math.inf)
