"""The proof that a point is nearly optimal.

For a convex g with lower bound `floor`, and any s in [0, 1],

    g(u) ≥ g(x) + s·∇g(x)ᵀ(u − x) − (1 − s)·(g(x) − floor),

with (1 − s)² in place of (1 − s) if g is quadratic. Adding h and minimising over u bounds f*
from below, one unit at a time. Each of those minima is a prox with a very long step, and s is
the largest scale that keeps them all finite. This is the usual duality gap, obtained without
asking any part for its conjugate.
"""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array, Index, Values
from compositecd.blocks import combine, inner, norm, peek, stride
from compositecd.engine.state import LEAST_CONSTANT
from compositecd.smooth.oracle import Measurement

_LONG = 1e13  # The long step, in units of the distance over which the slope is worth all of f.


@attrs.define(eq=False)
class Certificate:
    measurement: Measurement
    fun: float
    gap: float | None
    """A bound on fun − f*, or None if there is no dual point to give one."""
    residual: float
    """The largest proximal-gradient step, free of units, from 0 to 1."""
    scale: float
    """What `tol` multiplies: |fun|, or the height of fun above g's lower bound if that is less."""
    rounding: float
    worst: int
    """The unit with the largest step."""
    share: float = 0.0
    """The scale s. With a norm for h, x would be optimal for about h/s."""

    def distance(self, tol: float) -> float:
        """How many times too inaccurate the point is; at most 1 means that it is certified."""
        if self.gap is None:
            return self.residual / max(tol, 1e-300)
        return self.gap / (tol * self.scale + self.rounding + 1e-300)

    def remaining(self, tol: float) -> float:
        """About how many times the residual must shrink. A gap alone levels off far away."""
        distance = self.distance(tol)
        return distance / self.share if distance > 1 and self.share > 1e-12 else distance


def constant(squares: Values, i: Index) -> float:
    """The sum of `squares` over a unit."""
    if isinstance(i, np.ndarray):
        total = 0.0
        for each in i:
            total += squares[each]
        return total
    return squares[i]  # type: ignore[no-any-return]


@jit.inline
def rests(
    penalty: Any, x: Array, gradient: Array, squares: Array, curvature: float, pull: float, u: int
) -> bool:
    """True only for a unit at zero, where h is zero and holds it against `pull`·`gradient`."""
    if penalty.surely_rests(u, x, gradient, pull):
        return True
    if penalty.grouped:  # Asking its prox would cost as much as the answer saves.
        return False
    bend = max(curvature * squares[u], LEAST_CONSTANT)
    return x[u] == 0.0 and penalty.holds(pull * gradient[u], 1.0 / bend, u)  # type: ignore[no-any-return]


@jit.kernel
def examine(
    penalty: Any, x: Array, gradient: Array, squares: Array, curvature: float, energy: float,
    height: float, imbalance: float, gap_below: float, live: Array,
) -> tuple[float, float, float, float, float, int]:  # fmt: skip
    """Return h(x), h's part of the gap, s, the residual, the rounding error and the worst unit.

    `height` is a scale for f, or negative to ask for no gap. `live` is scratch.
    """
    x, gradient, squares = jit.borrow(x), jit.borrow(gradient), jit.borrow(squares)
    count = worst = 0
    total = extent = offset = 0.0
    for u in range(penalty.count):
        if rests(penalty, x, gradient, squares, curvature, 1.0, u):
            continue
        i = penalty.unit(u)
        here, bend = peek(x, i), max(curvature * constant(squares, i), LEAST_CONSTANT)
        if penalty.is_intercept(i):
            offset += bend * inner(here, here)
        else:
            total += penalty.value(here, i)
            extent += bend * inner(here, here)
            live[count] = u
            count += 1
    # Each partial is known only to within noise·√bend, because x and z are rounded.
    noise = 8.0 * EPSILON * math.sqrt(extent + offset + 2.0 * energy)
    rounding = noise * math.sqrt(2.0 * energy) + 1e-20 * extent + noise * noise
    floored = max(energy, 1e-8 * extent, 1e-300)
    per_step, per_gain = 1.0 / math.sqrt(2.0 * floored), 1.0 / floored
    residual = (imbalance * math.sqrt(2.0 * energy) - noise) * per_step
    for k in range(count):
        i = penalty.unit(live[k])
        here, bend = peek(x, i), max(curvature * constant(squares, i), LEAST_CONSTANT)
        slope, level = peek(gradient, i), penalty.value(here, i)
        there = penalty.prox(combine(here, -1.0 / bend, slope), 1.0 / bend, i)
        square, along = stride(here, there, slope)
        gain = level - penalty.value(there, i) - along - 8.0 * EPSILON * abs(level)
        step = max(math.sqrt(bend * square) - noise, 0.0)
        # A move that a bound or a kink cuts short can gain much more than its length suggests.
        size = max(step * per_step, (gain - rounding) * per_gain)
        if not size <= residual:
            residual, worst = size if size < 1.0 else 1.0, live[k]
        if level != 0.0:
            rounding += 2.0 * min(noise * math.sqrt(bend) * norm(here), abs(level))
    share, gap = 1.0 if height >= 0.0 and residual < gap_below else 0.0, 0.0
    height = max(height + abs(total), 1e-300)
    for _ in range(60):
        if not share > 0.0:
            break
        tried, gap, kept = share, 0.0, 0
        for k in range(count):
            i = penalty.unit(live[k])
            if share < 1.0 and rests(penalty, x, gradient, squares, curvature, share, live[k]):
                continue  # It also rests at any smaller share.
            live[kept], kept, slope = live[k], kept + 1, peek(gradient, i)
            unsure = noise * math.sqrt(curvature * constant(squares, i))
            sure = 1.0 - unsure / norm(slope) if norm(slope) > unsure else 0.0
            fall, limit = _fall(penalty, peek(x, i), slope, share * sure, height, i)
            gap, share = gap + fall, share * limit
        count = kept
        if share == tried:
            return total, gap, share, max(residual, 0.0), rounding, worst
    return total, math.inf, 0.0, max(residual, 0.0), rounding, worst


def _fall(
    penalty: Any, x: Values, slope: Values, share: float, height: float, i: Index
) -> tuple[float, float]:
    """How far h(u) + share·slope·u falls from x, and a factor for `share` if it runs off."""
    level, size = penalty.value(x, i), share * norm(slope)
    reach = height / size if size > 1e-100 * height else math.inf
    step = min(max(_LONG * reach / size, 1e-300), 1e250) if size > 0.0 else 1e250
    there = penalty.prox(combine(x, -step * share, slope), step, i)
    square, along = stride(x, there, slope)
    climb, pull = penalty.value(there, i) - level, -share * along
    if not math.sqrt(square) <= reach + 2.0 * norm(x):
        return 0.0, min(climb / pull, 1.0) * (1.0 - 4.0 * EPSILON) if climb > 0.0 else 0.0
    return (max(pull - climb, 0.0), 1.0) if abs(pull - climb) < math.inf else (0.0, 0.0)
