"""The slopes and prox of a convex function of one variable, from its values alone."""

import math
from typing import Any

_DIFFERENCE = 1e-5  # Relative step of a central difference.
_NUDGE = 1e-8  # Relative step of a one-sided difference.


def slopes(penalty: Any, x: float, i: int) -> tuple[float, float]:
    step = _NUDGE * abs(x) if x != 0.0 else _NUDGE
    here = penalty.value(x, i)
    left = (here - penalty.value(x - step, i)) / step
    right = (penalty.value(x + step, i) - here) / step
    if x != 0.0 and abs(right - left) < 1e-4 * abs(right):  # No kink: a wider step is better.
        left = right = _slope(penalty, x, _DIFFERENCE * abs(x), i, left)
    return left, right


def _slope(penalty: Any, x: float, step: float, i: int, otherwise: float) -> float:
    above, below = x + step, x - step
    slope = (penalty.value(above, i) - penalty.value(below, i)) / (above - below)
    return slope if math.isfinite(slope) else otherwise


def prox(penalty: Any, v: float, step: float, i: int) -> float:
    """Start at zero, where kinks usually are, and search the downhill side."""
    origin, here = 0.0, penalty.value(0.0, i)
    if not here < math.inf:
        origin = _inside(penalty, v, i)
        here = penalty.value(origin, i)
    scale = max(abs(v), abs(origin))
    nudge = _NUDGE * (scale if scale > 0.0 else 1.0)
    for side in (math.copysign(1.0, v - origin), -math.copysign(1.0, v - origin)):
        pull = side * (v - origin) - step * (penalty.value(origin + side * nudge, i) - here) / nudge
        if pull > 0.0:
            return _search(penalty, v, step, i, origin, side, pull)
    return origin


def _search(
    penalty: Any, v: float, step: float, i: int, origin: float, side: float, pull: float
) -> float:
    """Find where the pull vanishes, by the Illinois method with bisection as a safeguard."""
    near, near_pull = origin, pull
    x = far = origin + side * pull * (1.0 + _NUDGE)  # Convexity puts the answer no further out.
    far_pull, kept = -math.inf, 0
    for attempt in range(200):
        # Differences shrink with the bracket, so that a kink away from zero is found exactly.
        width = _DIFFERENCE * abs(x - origin) + 1e-15 * abs(x)
        width = min(width, max(0.1 * abs(far - near), 4e-16 * abs(x)))
        slope = _slope(penalty, x, width, i, math.nan)
        if slope != slope:  # x is outside the domain, or at its edge.
            inside = penalty.value(x, i) < math.inf
            behind = (penalty.value(x, i) - penalty.value(x - side * width, i)) / width
            slope = side * (behind if inside else math.inf)
        pull = side * (v - x - step * slope)
        if abs(pull) <= 1e-10 * (abs(v) + abs(x)) and penalty.value(x, i) < math.inf:
            return x
        if pull > 0.0:
            if attempt == 0:  # The first slope was too steep by its own error.
                return x
            near, near_pull = x, pull
            far_pull *= 0.5 if kept > 0 else 1.0
            kept = 1
        else:
            far, far_pull = x, pull
            near_pull *= 0.5 if kept < 0 else 1.0
            kept = -1
        share = near_pull / (near_pull - far_pull)
        x = near + (far - near) * (share if 0.0 < share < 1.0 and attempt % 4 < 3 else 0.5)
        if x == near or x == far:
            x = near + 0.5 * (far - near)
            if x == near or x == far:
                break
    return near


def _inside(penalty: Any, v: float, i: int) -> float:
    """A point where the penalty is finite."""
    if penalty.value(v, i) < math.inf:
        return v
    for k in range(4000):
        x = math.pow(2.0, (k // 4) * (0.125 if k % 4 < 2 else -0.125)) * (1 - 2 * (k % 2))
        if penalty.value(x, i) < math.inf:
            return x
    raise ValueError("a penalty is infinite wherever it was tried: state its bounds with cd.Box")
