"""The proof that a point is nearly optimal.

For a convex g with lower bound `floor`, and any s in [0, 1],

    g(u) ≥ g(x) + s·∇g(x)ᵀ(u − x) − (1 − s)·(g(x) − floor),

with (1 − s)² in place of (1 − s) if g is quadratic. Adding h and minimising over u bounds f*
from below, one unit at a time. Each of those minima is a prox with a very long step, and s is
the largest scale that keeps them all finite. This is the usual duality gap, obtained without
asking any part for its conjugate.

A computed partial is known only to within its rounding error, so each unit takes the worse end of
that interval. Where h does not hold a unit, no s > 0 is finite: `correction` serves those.
"""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array, Index, Values
from compositecd.blocks import LEAST_CONSTANT, bounded, combine, inner, norm, peek, stride, times
from compositecd.smooth.oracle import Measurement

UNDERFLOW = 1e-305  # What a value may have lost to it, so no gap is less.
_LONG = 1e13  # The long step, in units of the distance over which the slope is worth all of f.


@attrs.define(eq=False)
class Certificate:
    measurement: Measurement
    fun: float
    gap: float | None = None
    """A bound on fun − f* and on f(x) − f*, rounding included; or None without a dual point."""
    residual: float = 1.0
    """The largest proximal-gradient step, free of units, from 0 to 1."""
    scale: float = 1.0
    """What `tol` multiplies: |fun|, or the height of fun above g's lower bound if that is less."""
    least: float = 0.0
    """The gap that is enough whatever `tol` is: see `Problem.least_gap`."""
    rounding: float = 0.0
    """Changes in `fun` under this may be rounding error. It steers methods, and proves nothing."""
    worst: int = 0
    """The unit with the largest step."""
    share: float = 0.0
    """The scale s. With a norm for h, x would be optimal for about h/s."""
    resolution: float = 0.0
    """The residual at which a plain gradient has no more to show."""
    extent: float = 0.0
    """That of x."""
    estimate: float | None = None
    """Of fun − f*, from a Newton step, where there is no gap."""
    corrected: bool = False
    """Whether it rests on a Newton step, which has also shown that f has a minimiser."""
    intercept: Array | None = None
    """The uncentred intercepts, if the measurement's point cannot hold all their digits."""

    def allowed(self, tol: float) -> float:
        return max(tol * self.scale, self.least, 1e-300)

    def distance(self, tol: float) -> float:
        """How many times too inaccurate the point is. At 1, it is for `Problem.proves` to judge."""
        error = self.estimate if self.gap is None else self.gap
        if error is None:
            return self.residual / max(tol, self.resolution, 1e-300)
        distance = error / self.allowed(tol)
        return min(distance, self.residual / self.resolution) if self.resolution else distance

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
    penalty: Any, x: Array, gradient: Array, squares: Array, curvature: float, pull: float,
    noise: float, u: int,
) -> bool:  # fmt: skip
    """True only for a unit at zero, where h is zero and holds it against `pull`·`gradient`.

    It must also hold if that is off by noise·√squares.
    """
    if penalty.surely_rests(u, x, gradient, pull, squares, noise):
        return True
    if penalty.grouped:  # Asking its prox would cost as much as the answer saves.
        return False
    if x[u] != 0.0:
        return False
    step, slope = 1.0 / max(curvature * squares[u], LEAST_CONSTANT), pull * gradient[u]
    if noise == 0.0:
        return penalty.holds(slope, step, u)  # type: ignore[no-any-return]
    error = noise * math.sqrt(squares[u])
    return penalty.holds(slope + error, step, u) and penalty.holds(slope - error, step, u)  # type: ignore[no-any-return]


@jit.kernel
def examine(
    penalty: Any, x: Array, gradient: Array, squares: Array, curvature: float, energy: float,
    height: float, imbalance: float, gap_below: float, noise: float, modulus: float, live: Array,
) -> tuple[float, float, float, float, float, float, int]:  # fmt: skip
    """Return h(x), h's part of the gap, s, the residual, `rounding`, `extent` and the worst unit.

    `height` is a scale for f, or negative to ask for no gap. Partial i errs by at most
    noise·√squares[i]. If `modulus` is not 0, g less ½·modulus·Σ squares·x² is convex.
    `live` is scratch.
    """
    x, gradient, squares = jit.borrow(x), jit.borrow(gradient), jit.borrow(squares)
    count = worst = 0
    total = spread = offset = size = 0.0
    for u in range(penalty.count):
        if rests(penalty, x, gradient, squares, curvature, 1.0, noise, u):
            continue
        i = penalty.unit(u)
        here, bend = peek(x, i), max(curvature * constant(squares, i), LEAST_CONSTANT)
        size += math.sqrt(bend) * norm(here)
        if penalty.is_intercept(i):
            offset += bend * inner(here, here)
        else:
            total += penalty.value(here, i)
            spread += bend * inner(here, here)
            live[count] = u
            count += 1
    # No step can move a partial by less than grain·√bend, because x and z are rounded.
    grain = 8.0 * EPSILON * math.sqrt(spread + offset + 2.0 * energy)
    rounding = grain * math.sqrt(2.0 * energy) + 1e-20 * spread + grain * grain
    floored = max(energy, 1e-8 * spread, 1e-300)
    per_step, per_gain = 1.0 / math.sqrt(2.0 * floored), 1.0 / floored
    residual = (imbalance * math.sqrt(2.0 * energy) - grain) * per_step
    for k in range(count):
        i = penalty.unit(live[k])
        here, slope = peek(x, i), peek(gradient, i)
        bend, level = bounded(curvature * constant(squares, i), here, slope), penalty.value(here, i)
        there = penalty.prox(combine(here, -1.0 / bend, slope), 1.0 / bend, i)
        square, along = stride(here, there, slope)
        gain = level - penalty.value(there, i) - along - 8.0 * EPSILON * abs(level)
        step = max(math.sqrt(bend * square) - grain, 0.0)
        # A move that a bound or a kink cuts short can gain much more than its length suggests.
        length = max(step * per_step, (gain - rounding) * per_gain)
        if not length <= residual:
            residual, worst = length if length < 1.0 else 1.0, live[k]
        if level != 0.0:
            rounding += 2.0 * min(grain * math.sqrt(bend) * norm(here), abs(level))
    share, tried, gap = 1.0, 2.0, math.inf
    wanted, height = height >= 0.0 and residual < gap_below, max(height + abs(total), 1e-300)
    for _ in range(60 if wanted else 0):
        tried, gap, kept = share, 0.0, 0
        for k in range(count):
            u = live[k]
            if share < 1.0 and rests(
                penalty, x, gradient, squares, curvature, share, share * noise, u
            ):
                continue  # It also rests at any smaller share.
            i = penalty.unit(u)
            live[kept], kept = u, kept + 1
            here, slope, fall = peek(x, i), peek(gradient, i), 0.0
            error = noise * math.sqrt(constant(squares, i))
            for side in range(2 if error > 0.0 else 1):
                end = _displaced(slope, error if side == 0 else -error)
                own, limit = _fall(
                    penalty, here, end, share, modulus * _least(squares, i), height, i
                )
                fall, share = max(fall, own), share * limit
            gap += fall
        count = kept
        if share == tried:
            break
    if share != tried:
        gap, share = math.inf, 0.0
    return total, gap, share, max(residual, 0.0), rounding, size, worst


@jit.kernel
def extent(x: Array, squares: Array, curvature: float) -> float:
    """Σ|xᵢ|·√curvatureᵢ: how large the terms of g's predictions are, in the units of √g."""
    total = 0.0
    for i in range(len(x)):
        total += abs(x[i]) * math.sqrt(curvature * squares[i])
    return total


def _least(squares: Values, i: Index) -> float:
    if isinstance(i, np.ndarray):
        least = math.inf
        for each in i:
            least = min(least, squares[each])
        return least
    return squares[i]  # type: ignore[no-any-return]


def _displaced(slope: Values, error: float) -> Values:
    """The slope, made longer by `error`."""
    if isinstance(slope, np.ndarray):
        length = norm(slope)
        if length > 0.0:
            return times(slope, 1.0 + error / length)
        return np.full(len(slope), error / math.sqrt(len(slope)))
    return slope + math.copysign(1.0, slope) * error


def _farthest(x: Values, there: Values) -> float:
    """A distance that, unlike a sum of squares, neither overflows nor vanishes."""
    if isinstance(x, np.ndarray):
        most = 0.0
        for k in range(len(x)):
            most = most if abs(there[k] - x[k]) <= most else abs(there[k] - x[k])
        return most
    return abs(there - x)  # type: ignore[no-any-return]


def _fall(
    penalty: Any, x: Values, slope: Values, share: float, modulus: float, height: float, i: Index
) -> tuple[float, float]:
    """How far h(u) + share·slope·u + ½·modulus·‖u − x‖² falls from x.

    Also returns a factor for `share`, which is under 1 if u runs off.
    """
    level, size = penalty.value(x, i), share * norm(slope)
    reach = height / size + 2.0 * norm(x) if size > 1e-100 * height else math.inf
    near = reach
    if isinstance(x, np.ndarray):  # A block's prox squares its entries, which must not vanish.
        near = 2.0 * math.sqrt(len(x)) * norm(x)
        near, reach = near if near > 1e-140 else math.inf, max(reach, near, 1e-140)
    step = min(max(_LONG * reach / size, 1e-300), 1e250) if size > 0.0 else 1e250
    curved = share * modulus * step > 1.0
    step = 1.0 / (share * modulus) if curved else step
    # A long step rounds a block out of v, so it is taken only if a shorter one moves that far.
    short = max(step * near / reach, 1e-300) if near < reach < math.inf and not curved else step
    there = penalty.prox(combine(x, -short * share, slope), short, i)
    if short < step and not _farthest(x, there) <= near:
        there = penalty.prox(combine(x, -step * share, slope), step, i)
    square, along = stride(x, there, slope)
    climb, pull = penalty.value(there, i) - level, -share * along
    if curved:
        climb += 0.5 * square / step
    elif not _farthest(x, there) <= reach:
        return 0.0, min(climb / pull, 1.0) * (1.0 - 4.0 * EPSILON) if climb > 0.0 else 0.0
    if abs(pull - climb) < math.inf:
        return max(pull - climb, 0.0), 1.0
    return (0.0, 0.0) if share > 0.0 else (math.inf, 1.0)
