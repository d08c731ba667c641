"""h as the engine sees it: the normal form's value and prox, on a coordinate or a block.

`Separable` and `Grouped` view the terms through a list of coordinates, such as a working set,
times a factor. A unit is the smallest set of coordinates on which the prox can act.
"""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, Values
from compositecd.blocks import Partition, bounded, combine, finite, norm, peek, put, take, times
from compositecd.penalties.bound import GroupTerms, Terms

FAR = 1e100
"""Where `growth` is taken: from here to twice as far."""
NO_STEP = 1e-200
"""The prox with this step is the projection onto the domain of h."""


def _checked_prox(penalty: Any, v: Array, step: float, group: int) -> Any:
    """Every call of a group term's prox, which need not take NaN or infinity."""
    if not (finite(v) & (step < math.inf)):
        return times(v, math.nan)
    x = penalty.prox(v, step, group)
    if len(x) != len(v):
        raise ValueError("a group penalty's prox must return as many entries as v has")
    return x


class _View(jit.Record):
    count: int

    def is_intercept(self, i: Any) -> bool:
        raise NotImplementedError

    def unit(self, u: int) -> Index:
        raise NotImplementedError

    def surely_rests(
        self, u: int, x: Array, gradient: Array, pull: float, squares: Array, noise: float
    ) -> bool:
        """A quick test, which allocates nothing, for a unit that h holds at zero.

        It must do so against `pull`·`gradient`, even if that is off by noise·√squares.
        """
        raise NotImplementedError

    def value(self, x: Values, i: Index) -> float:
        raise NotImplementedError

    def prox(self, v: Values, step: float, i: Index) -> Values:
        raise NotImplementedError

    @jit.kernel
    def growth(self, size: int, side: float, out: Array) -> None:
        """Fill in h's slope far out on one side, along each unit's diagonal."""
        ones = np.empty(size)
        ones[:] = side
        for u in range(self.count):
            i = self.unit(u)
            near = self.value(times(take(ones, i), FAR), i)
            rise = self.value(times(take(ones, i), 2.0 * FAR), i) - near
            put(out, i, times(take(ones, i), side * (rise / FAR if rise == rise else math.inf)))

    def growth_along(self, ray: Array) -> float:
        """h's slope far out along a ray."""
        far = FAR / (np.abs(ray).max() or 1.0)
        return float((self.total(2.0 * far * ray) - self.total(far * ray)) / far)

    @jit.kernel
    def levels_off(self, x: Array, out: Array) -> None:
        """Fill in 0 where h stays as it is while x is scaled up, and infinity elsewhere."""
        for u in range(self.count):
            i = self.unit(u)
            here = take(x, i)
            flat = self.value(times(here, 1e6), i) <= self.value(here, i) and norm(here) > 0.0
            rise = 0.0 if flat or self.is_intercept(i) else math.inf
            put(out, i, times(take(out, i), rise))

    @jit.kernel
    def total(self, x: Array) -> float:
        total = 0.0
        for u in range(self.count):
            i = self.unit(u)
            total += self.value(peek(x, i), i)
        return total

    @jit.kernel
    def descend(self, x: Array, share: float, gradient: Array, constants: Array) -> None:
        """Move x, in place, by this share of each unit's proximal-gradient step."""
        for u in range(self.count):
            i = self.unit(u)
            here, slope = take(x, i), take(gradient, i)
            step = share / bounded(norm(take(constants, i)), here, slope)
            put(x, i, self.prox(combine(here, -step, slope), step, i))

    @jit.kernel
    def prox_all(self, x: Array, step: float) -> None:
        """Apply the prox to all of x, in place."""
        for u in range(self.count):
            i = self.unit(u)
            put(x, i, self.prox(take(x, i), step, i))

    @jit.kernel
    def project(self, x: Array) -> None:
        """Move x, in place, to the nearest point where h is finite."""
        for u in range(self.count):
            i = self.unit(u)
            if not self.value(peek(x, i), i) < math.inf:
                put(x, i, self.prox(take(x, i), NO_STEP, i))


@jit.record
class Separable(_View):
    terms: Terms
    index: Index
    count: int
    factor: float
    balanced: Array = attrs.field(factory=lambda: np.zeros(0, bool))
    """Marks free coordinates that count as intercepts, unless it is empty."""

    grouped = False

    def empty(self) -> Separable:
        """A view of the same terms, to `focus`."""
        return Separable(self.terms, np.arange(0), 0, 1.0, self.balanced)

    def focus(self, whole: Any, units: Array) -> Array:
        """View these units of `whole` from now on, and return their coordinates."""
        self.index, self.count = units, len(units)
        return units

    def coordinates(self, units: Array) -> Array:
        return units

    def unit(self, u: int) -> int:
        return u

    def allows(self, x: float, i: int) -> bool:
        return self.value(x, i) < math.inf

    def surely_rests(
        self, u: int, x: Array, gradient: Array, pull: float, squares: Array, noise: float
    ) -> bool:
        k, terms = np.uint64(u), self.terms
        spare = self.factor * terms.radius - abs(pull * gradient[k])
        held = (x[k] == 0.0) & (spare * abs(spare) > noise * noise * squares[k])
        return held & (self.index[k] < terms.size)  # type: ignore[no-any-return]

    def holds(self, partial: float, step: float, i: int) -> bool:
        j = int(self.index[i])  # Uncompiled, a NumPy integer would make a user's 2**-i raise.
        return self.terms.holds(partial * (1.0 / self.factor), step * self.factor, j)

    def is_intercept(self, i: int) -> bool:
        j = self.index[i]
        return j >= self.terms.size or (len(self.balanced) > 0 and self.balanced[j])

    def value(self, x: Values, i: Index) -> float:
        if isinstance(i, np.ndarray):
            total = 0.0
            for k in range(len(i)):
                total += self.value(x[k], i[k])
            return total
        return self.factor * self.terms.value(x, int(self.index[i]))

    def prox(self, v: Values, step: float, i: Index) -> Values:
        if isinstance(i, np.ndarray):
            x = np.empty(len(i))
            for k in range(len(i)):
                x[k] = self.prox(v[k], step, i[k])
            return x
        return self.terms.prox(v, step * self.factor, int(self.index[i]))

    def subgradient(self, x: Values, partial: Values, step: float, i: Index) -> Values:
        """The element of `partial` + ∂h(x) nearest to zero."""
        if isinstance(i, np.ndarray):
            result = np.empty(len(i))
            for k in range(len(i)):
                result[k] = self.subgradient(x[k], partial[k], step, i[k])
            return result
        left, right = self.slopes(x, i)
        return min(max(0.0, partial + left), partial + right)

    def slopes(self, x: float, i: int) -> tuple[float, float]:
        left, right = self.terms.slopes(x, int(self.index[i]))
        return self.factor * left, self.factor * right

    def kink(self, x: float, side: float, i: int) -> tuple[float, float]:
        """How much h's slope rises across the end x of a `piece`, and the bound on that side."""
        left, right = self.terms.slopes(x, int(self.index[i]))
        _, _, lower, upper = self.terms.row(self.index[i])
        rise = self.factor * (right - left) if right >= left else math.inf
        return rise, upper if side > 0.0 else lower

    def piece(
        self, x: float, partial: float, step: float, i: int
    ) -> tuple[float, float, float, float]:
        factor, j = self.factor, int(self.index[i])
        slope, bend, low, high = self.terms.piece(x, partial / factor, step * factor, j)
        return factor * slope, factor * bend, low, high

    def aim(self, terms: Any, factor: float = 1.0) -> None:
        if terms is not self.terms:
            self.terms = terms
        self.factor = factor


@jit.record
class Grouped(_View):
    """Its blocks must be whole units, one after another."""

    terms: GroupTerms
    scalar: Separable
    units: Partition
    count: int

    grouped = True

    @property
    def factor(self) -> float:
        return self.scalar.factor

    def empty(self) -> Grouped:
        return Grouped(self.terms, self.scalar.empty(), Partition(np.arange(0), np.arange(1)), 0)

    def focus(self, whole: Any, units: Array) -> Array:
        coordinates = self.scalar.focus(whole, whole.coordinates(units))
        ends = np.cumsum(whole.units.starts[units + 1] - whole.units.starts[units])
        self.units, self.count = (
            Partition(np.arange(len(coordinates)), np.append(0, ends)),
            len(units),
        )
        return coordinates

    @jit.kernel
    def coordinates(self, units: Array) -> Array:
        return self.units.union(units)

    def unit(self, u: int) -> Array:
        return self.units.block(u)

    def allows(self, x: float, i: int) -> bool:
        return self.scalar.allows(x, i)

    def surely_rests(
        self, u: int, x: Array, gradient: Array, pull: float, squares: Array, noise: float
    ) -> bool:
        i = self.unit(u)
        group, square, spread = self._group(i[0])[0], 0.0, 0.0
        for j in i:
            square += gradient[j] * gradient[j] if x[j] == 0.0 else math.inf
            spread += squares[j]
        steepest = abs(pull) * math.sqrt(square) + noise * math.sqrt(spread)
        return group >= 0 and steepest < self.factor * self.terms.radii[group]

    def is_group(self, i: Array) -> bool:
        return self._group(i[0])[0] >= 0

    def is_intercept(self, i: Array) -> bool:
        return self.scalar.is_intercept(i[0])

    def _group(self, i: int) -> tuple[int, int]:
        """The group that starts at coordinate i, or −1, and the size of its unit."""
        j, starts = self.scalar.index[i], self.terms.blocks.starts
        group = int(self.terms.group[j]) if j < self.terms.size else -1
        return group, starts[group + 1] - starts[group] if group >= 0 else 1

    def _whole_group(self, block: Array, k: int) -> tuple[int, int]:
        group, size = self._group(block[k])
        if k + size > len(block):
            raise ValueError("a block must hold whole groups")
        return group, size

    def value(self, x: Values, i: Index) -> float:
        group, size = self._group(i[0])
        if group >= 0 and size == len(i) and self.terms.ridge == 0.0:
            return self.factor * self.terms.penalty.value(x, group)  # type: ignore[no-any-return]
        total, k = self.scalar.value(x, i), 0
        while k < len(i):
            group, size = self._whole_group(i, k)
            if group >= 0:
                total += self.scalar.factor * self.terms.penalty.value(x[k : k + size], group)
            k += size
        return total

    def prox(self, v: Values, step: float, i: Index) -> Values:
        group, size = self._group(i[0])
        if group >= 0 and size == len(i):  # The usual case, which needs no copy.
            return self._group_prox(v, step, i, group)
        x, k = np.empty(len(i)), 0
        while k < len(i):
            group, size = self._whole_group(i, k)
            if group >= 0:
                part = self._group_prox(v[k : k + size], step, i[k : k + size], group)
                for m in range(size):
                    x[k + m] = part[m]
            else:
                x[k] = self.scalar.prox(v[k], step, i[k])
            k += size
        return x

    def derivatives(self, x: Array, i: Array, gradient: Array, hessian: Array) -> bool:
        """Those of one unit's group term, as `GroupPenalty.derivatives`, into arrays of zeros."""
        group = self._group(i[0])[0]
        if group < 0:
            return False
        kinked: bool = self.terms.penalty.derivatives(x, group, gradient, hessian)
        for a in range(len(x)):
            gradient[a] *= self.factor
            for b in range(len(x)):
                hessian[a, b] *= self.factor
        return kinked

    def _group_prox(self, v: Array, step: float, i: Array, group: int) -> Any:
        penalty, scaled = self.terms.penalty, step * self.scalar.factor
        if self.terms.ridge == 0.0:
            return _checked_prox(penalty, v, scaled, group)
        if self.terms.ridge > 0.0:
            keep = 1.0 / (1.0 + scaled * self.terms.ridge)
            return _checked_prox(penalty, times(v, keep), scaled * keep, group)
        # Dykstra's splitting. It ends at once for the usual sums, whose prox is a composition.
        dual = times(v, 0.0)
        x = self.scalar.prox(v, step, i)
        for _ in range(500):
            shifted = combine(x, 1.0, dual)
            y = _checked_prox(penalty, shifted, scaled, group)
            dual = combine(shifted, -1.0, y)
            x = self.scalar.prox(combine(v, -1.0, dual), step, i)
            if norm(combine(x, -1.0, y)) <= 1e-14 * norm(v):
                return self.scalar.prox(y, NO_STEP, i)  # y has the group's exact zeros.
        return x

    def subgradient(self, x: Values, partial: Values, step: float, i: Index) -> Values:
        """The gradient mapping, which tends to the least subgradient as the step shrinks."""
        step *= 1e-3
        return times(combine(x, -1.0, self.prox(combine(x, -step, partial), step, i)), 1.0 / step)

    def aim(self, terms: Any, factor: float = 1.0) -> None:
        if terms is not self.terms:
            self.terms = terms
        self.scalar.aim(terms.scalar, factor)
