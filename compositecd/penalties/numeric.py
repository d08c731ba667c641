"""The slopes and prox of a convex function of one variable, from its values alone."""

import math
from typing import Any

from compositecd.blocks import inner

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
    for side in (math.copysign(1.0, v - origin), -math.copysign(1.0, v - origin)):
        nudge = _NUDGE * scale if scale > 0.0 else 1e-30
        rise = penalty.value(origin + side * nudge, i) - here
        while abs(rise) < 1e-9 * abs(here) and nudge * nudge < 1e-14 * step * abs(here):
            nudge *= 100.0  # It was lost in the rounding of h's own value.
            rise = penalty.value(origin + side * nudge, i) - here
        pull = side * (v - origin) - step * rise / nudge
        if pull > 0.0:
            x = _search(penalty, v, step, i, origin, side, pull, nudge)
            return _sharpened(penalty, v, step, i, x)
    return origin


def _sharpened(penalty: Any, v: float, step: float, i: int, x: float) -> float:
    """x, or a kink beside it, which differences blur: where the tangents on its two sides meet."""
    width, kink = 2.0 * _DIFFERENCE * abs(x), x
    if not 1e-280 < width < math.inf:
        return x
    low = high = 0.0
    for attempt in range(2):
        below, above = penalty.value(kink - width, i), penalty.value(kink + width, i)
        left = (below - penalty.value(kink - 2.0 * width, i)) / width
        right = (penalty.value(kink + 2.0 * width, i) - above) / width
        if not right - left > 1e-3 * abs(right):
            if attempt == 0:
                return x
            break
        if attempt == 0:
            low, high = left, right
        shift = (below - above + (left + right) * width) / (right - left)
        kink += shift if abs(shift) <= width else 0.0
        width *= 1e-3
    if not high - low < math.inf:
        return x
    level = penalty.value(x, i)
    candidate = min(max(_rounded(kink), v - step * high), v - step * low)
    rise = penalty.value(candidate, i) - level - 1e-15 * abs(level)
    noise = 1e-15 * abs(x * (v - x))
    better = step * rise + (candidate - x) * (0.5 * (candidate + x) - v) <= noise
    return candidate if better else x


def _rounded(x: float) -> float:
    """The short decimal that x is within rounding error of, if there is one."""
    power = 9.0 - math.floor(math.log10(abs(x)))
    if power >= 0.0:
        short = math.floor(x * 10.0**power + 0.5) / 10.0**power
    else:
        short = math.floor(x / 10.0**-power + 0.5) * 10.0**-power
    return short if abs(short - x) <= 1e-13 * abs(x) else x


def _search(
    penalty: Any, v: float, step: float, i: int, origin: float, side: float, pull: float,
    nudge: float,
) -> float:  # fmt: skip
    """Find where the pull vanishes, by the Illinois method with bisection as a safeguard."""
    near, near_pull = origin, pull
    x = far = origin + side * pull * (1.0 + _NUDGE)  # Convexity puts the answer no further out.
    far_pull, kept = -math.inf, 0
    for attempt in range(200):
        # Differences shrink with the bracket, so that a bound is found exactly.
        width = max(_DIFFERENCE * abs(x - origin), nudge) + 1e-15 * abs(x)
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
        inner = max(abs(near - origin), nudge)
        if attempt % 2 and abs(far - origin) > 1e12 * inner:  # A very long step.
            x = origin + side * math.sqrt(inner) * math.sqrt(abs(far - origin))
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


def derivatives(penalty: Any, x: Any, i: int, gradient: Any, hessian: Any) -> bool:
    """As `GroupPenalty.derivatives`. No difference crosses zero, where a kink may be."""
    trial, here, length = x.copy(), penalty.value(x, i), math.sqrt(inner(x, x))
    for a in range(len(x)):
        step = min(1e-4 * length, 0.5 * abs(x[a]))
        trial[a] = x[a] - step
        below = penalty.value(trial, i)
        trial[a] = x[a] + step
        above = penalty.value(trial, i)
        gradient[a] = (above - below) / (2.0 * step) if step else 0.0
        hessian[a, a] = (above - 2.0 * here + below) / (step * step) if step else 0.0
        for b in range(a):
            other, mixed = min(1e-4 * length, 0.5 * abs(x[b])), 0.0
            for side in (1.0, -1.0):
                for way in (1.0, -1.0):
                    trial[a], trial[b] = x[a] + side * step, x[b] + way * other
                    mixed += side * way * penalty.value(trial, i)
            trial[b] = x[b]
            hessian[a, b] = hessian[b, a] = mixed / (4.0 * step * other) if step * other else 0.0
        trial[a] = x[a]
    return False
