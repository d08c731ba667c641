"""The normal form's terms, bound to one solve: their value and prox on each coordinate."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import Partition

L1, L2, LOWER, UPPER = range(4)


def shrink(v: float, amount: float) -> float:
    """Soft thresholding: the prox of |x|."""
    return v - min(max(v, -amount), amount)


@jit.record
class Terms(jit.Record):
    """The scalar terms. Coordinates from `size` on are intercepts, and are free."""

    size: int
    table: Array
    extra: Any
    exact: bool
    radius: float = 0.0
    """Each coordinate stays at zero against a partial smaller than this."""

    def __attrs_post_init__(self) -> None:
        l1, _, lower, upper = self.table[0].tolist()
        if self.extra is None and len(self.table) == 1 and lower <= 0 <= upper:
            self.radius = l1

    def row(self, j: int) -> tuple[float, float, float, float]:
        if j >= self.size:
            return 0.0, 0.0, -math.inf, math.inf
        k = np.uint64(min(j, len(self.table) - 1))
        return self.table[k, L1], self.table[k, L2], self.table[k, LOWER], self.table[k, UPPER]

    def bounds(self, size: int) -> Array:
        """The lower and the upper bounds of `size` coordinates, as two rows."""
        bounds = np.tile([[-math.inf], [math.inf]], size)
        bounds[:, : self.size] = self.table[:, LOWER:].T
        return bounds

    def value(self, x: float, j: int) -> float:
        l1, l2, lower, upper = self.row(j)
        value = l1 * abs(x) + 0.5 * l2 * x * x if lower <= x <= upper else math.inf
        if self.extra is not None:
            if j < self.size:
                value += self.extra.value(x, j)
        return value

    def prox(self, v: float, step: float, j: int) -> float:
        l1, l2, lower, upper = self.row(j)
        if self.extra is not None:
            if j < self.size:
                if self.extra.convex and l1 + l2 == 0.0:
                    return min(max(self._extra_prox(v, step, j), lower), upper)
                return self._prox_with_extra(v, step, j)
        x = shrink(v, step * l1)
        if l2 != 0.0:
            x /= 1.0 + step * l2
        return min(max(x, lower), upper)

    def _extra_prox(self, v: float, step: float, j: int) -> float:
        """Every call of a scalar term's prox, which need not take NaN or infinity."""
        if not (abs(v) < math.inf) & (step < math.inf):
            return math.nan
        return float(self.extra.prox(v, step, j))

    def _prox_with_extra(self, v: float, step: float, j: int) -> float:
        l1, l2, lower, upper = self.row(j)
        centre, scaled = v, step
        if l2 != 0.0:
            centre, scaled = v / (1.0 + step * l2), step / (1.0 + step * l2)
        above = below = self._extra_prox(centre - scaled * l1, scaled, j)
        if l1 != 0.0:
            below = min(self._extra_prox(centre + scaled * l1, scaled, j), 0.0)
            above = max(above, 0.0)
        if above != above or below != below:
            return math.nan
        if self.extra.convex:
            return min(max(above if above > 0.0 else below, lower), upper)
        if l1 == 0.0 and lower <= above <= upper:
            return above
        best, least = 0.0, math.inf
        for candidate in (0.0, above, below, shrink(centre, scaled * l1), lower, upper):
            x = min(max(candidate, lower), upper)
            cost = step * self.value(x, j) + 0.5 * (x - v) ** 2
            if cost < least:
                best, least = x, cost
        return best

    def holds(self, partial: float, step: float, j: int) -> bool:
        """Whether hⱼ is least at zero, is zero there, and holds xⱼ there against `partial`."""
        if j >= self.size:
            return False
        l1, _, lower, upper = self.row(j)
        if self.extra is not None:
            if not (self.extra.value(0.0, j) == 0.0 and self._extra_prox(0.0, step, j) == 0.0):
                return False
            if l1 != 0.0 or lower >= 0.0 or upper <= 0.0:
                return self.prox(-step * partial, step, j) == 0.0 and lower <= 0.0 <= upper
            return self._extra_prox(-step * partial, step, j) == 0.0
        held_above, held_below = (-partial <= l1) | (upper == 0.0), (partial <= l1) | (lower == 0.0)
        return held_above & held_below & (lower <= 0.0) & (upper >= 0.0)

    def slopes(self, x: float, j: int) -> tuple[float, float]:
        l1, l2, lower, upper = self.row(j)
        left, right = l2 * x + (l1 if x > 0.0 else -l1), l2 * x + (-l1 if x < 0.0 else l1)
        if self.extra is not None:
            if j < self.size:
                more = self.extra.slopes(x, j)
                left, right = left + more[0], right + more[1]
        return -math.inf if x <= lower else left, math.inf if x >= upper else right

    def piece(
        self, x: float, partial: float, step: float, j: int
    ) -> tuple[float, float, float, float]:
        """hⱼ's slope and curvature at x, and the interval on which it is taken to be smooth.

        The curvature is infinite at a kink or a bound. x should be close to a fixed point of
        the proximal step with this `partial` and `step`.
        """
        l1, bend, lower, upper = self.row(j)
        slope, kinked = math.copysign(l1, x) + bend * x, l1 != 0.0
        if self.extra is not None:
            if j < self.size and x != 0.0:
                # The prox reveals both, where differences of values would be too noisy.
                v = x - step * (partial + slope)
                nudge = math.copysign(1e-3 * max(abs(v), abs(x)), x)
                near = self._extra_prox(v, step, j)
                rate = (self._extra_prox(v + nudge, step, j) - near) / nudge
                more = (1.0 / rate - 1.0) / step if rate > 1e-6 and near * x > 0.0 else math.inf
                more = more if abs(more * step) > 1e-6 else 0.0
                slope, bend = slope + (v - near) / step + more * (x - near), bend + more
            kinked = kinked or j < self.size
        if kinked:
            lower, upper = (max(lower, 0.0), upper) if x > 0.0 else (lower, min(upper, 0.0))
        return slope, bend if lower < x < upper else math.inf, lower, upper


@jit.record
class GroupTerms(jit.Record):
    scalar: Terms
    penalty: Any
    blocks: Partition
    group: Array
    """Each coordinate's group, or −1."""
    ridge: float
    """The only scalar term on grouped coordinates, or −1 if there are others."""
    radii: Array
    """Each group stays at zero against partials up to this length, which is −1 if unknown."""
    exact: bool

    @property
    def size(self) -> int:
        return self.scalar.size

    def bounds(self, size: int) -> Array:
        return self.scalar.bounds(size)
