"""Newton steps on the active set: the coordinates at which h is smooth, once sweeps settle."""

import math

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.state import State
from compositecd.methods.subspace.cholesky import Factor

_SLOPE, _BEND, _LOW, _HIGH, _STEP, _OLD, _TARGET, _RESIDUAL, _TRIAL = range(9)
_CROSSED = 0.02  # Conjugate gradients stop once this share of the active set has crossed a kink.


@jit.record
class ActiveSteps(jit.Record):
    """Its work is counted in sweeps of the active set."""

    free: Array
    work: Array
    """By free coordinate: f's slope, h's curvature, the smooth interval, and scratch."""
    count: int

    @classmethod
    def of(cls, capacity: int) -> ActiveSteps:
        return cls(np.empty(capacity, int), np.empty((9, capacity)), 0)

    @jit.kernel
    def find(self, state: State, leading: Array, moving: Array) -> int:
        """List the free coordinates among `leading`, where not negative, and then `moving`."""
        work, self.count = self.work, 0
        for i in range(state.n):
            work[_OLD, i] = work[_TARGET, i] = state.x[i]
            work[_TRIAL, i] = 0.0
        for k in range(len(leading) + len(moving)):
            i = leading[k] if k < len(leading) else moving[k - len(leading)]
            if i < 0 or work[_TRIAL, i] > 0.0:
                continue
            partial, constant, work[_TRIAL, i] = state.partial(i), state.lipschitz(i), 1.0
            slope, bend, low, high = state.penalty.piece(state.x[i], partial, 1.0 / constant, i)
            if bend < math.inf and constant + bend > 1e-200:
                a = self.count
                self.free[a], work[_SLOPE, a], work[_BEND, a] = i, partial + slope, bend
                work[_LOW, a], work[_HIGH, a], self.count = low, high, a + 1
        return self.count

    @jit.kernel
    def factorised_step(self, state: State, hessian: Array, factor: Factor, most: int) -> int:
        """Minimise on the active set, in at most `most` line searches with one factorisation.

        Each search passes through kinks while f falls, and fixes a coordinate that it ends on.
        Returns the number of searches, or −1 if they led to no better point.
        """
        count, work = self.count, self.work
        u = work[_RESIDUAL]  # With the Hessian RᵀR, it is R⁻ᵀ times f's slope.
        if not factor.follow(hessian, self.free[:count], work[_BEND]):
            return -1
        u[:count] = 0.0
        first = searches = 0
        while first < count and searches < most:
            searches += 1
            factor.push(work[_SLOPE], first, count, u)
            share, first, blocked = self._search(state, factor.descend(u, count, work[_STEP]))
            for a in range(count):
                u[a] *= 1.0 - share
            if blocked >= 0:
                factor.remove(blocked, count, u)
                first = min(first, blocked)
        return searches if state.jump(work[_TARGET]) else -1

    def _search(self, state: State, bent: float) -> tuple[float, int, int]:
        """Move the target to f's least value along the step, whose curvature is `bent`.

        Returns the share of the step taken, the first coordinate whose slope has jumped (or
        `count`), and the one that ended on a kink (or −1).
        """
        count, free, work = self.count, self.free, self.work
        step, target, meets = work[_STEP], work[_TARGET], work[_TRIAL]
        for a in range(count):
            room = work[_HIGH if step[a] > 0.0 else _LOW, a] - target[free[a]]
            meets[a] = room / step[a] if step[a] != 0.0 else math.inf
        share, first, blocked = 1.0, count, -1
        while blocked < 0:
            nearest = 0
            for a in range(count):
                nearest = a if meets[a] < meets[nearest] else nearest
            if not meets[nearest] < share:
                break
            side = math.copysign(1.0, step[nearest])
            edge = work[_HIGH if side > 0.0 else _LOW, nearest]
            rise, end = state.penalty.kink(edge, side, free[nearest])
            share -= rise * abs(step[nearest]) / bent
            if share > meets[nearest]:
                work[_LOW, nearest], work[_HIGH, nearest] = min(edge, end), max(edge, end)
                work[_SLOPE, nearest] += side * rise
                meets[nearest] = (end - target[free[nearest]]) / step[nearest]
                first = min(first, nearest)
            else:
                share, blocked = meets[nearest], nearest
                work[_LOW, nearest] = work[_HIGH, nearest] = edge
        for a in range(count):
            target[free[a]] = min(
                max(target[free[a]] + share * step[a], work[_LOW, a]), work[_HIGH, a]
            )
        return share, first, blocked

    @jit.kernel
    def conjugate_step(self, state: State, most: int, shrink: float) -> int:
        """Conjugate gradients through the model's own cache, then a projected search.

        Returns the number of products, or −1 if they led to no better point.
        """
        count, free, work = self.count, self.free, self.work
        old, target = work[_OLD], work[_TARGET]
        residual, direction, step, known = work[_SLOPE], work[_TRIAL], work[_STEP], work[_RESIDUAL]
        start = state.smooth.value(state.x) + state.penalty.total(state.x)
        size = 0.0
        for a in range(count):
            step[a], known[a] = 0.0, state.partial(free[a])
            direction[a] = -residual[a] / (state.constants[free[a]] + work[_BEND, a])
            size -= direction[a] * residual[a]
        goal, products = shrink * shrink * size, 0
        while products < most and size > goal:
            products += 1
            for a in range(count):
                state.set(free[a], old[free[a]] + step[a] + direction[a])
            bent = 0.0
            for a in range(count):
                target[free[a]] = state.partial(free[a]) - known[a]
                bent += direction[a] * (target[free[a]] + work[_BEND, a] * direction[a])
            if not bent > 0.0:
                break
            length, before, size, crossed = size / bent, size, 0.0, 0
            for a in range(count):
                known[a] += length * target[free[a]]
                residual[a] += length * (target[free[a]] + work[_BEND, a] * direction[a])
                step[a] += length * direction[a]
                size += residual[a] * residual[a] / (state.constants[free[a]] + work[_BEND, a])
                crossed += not work[_LOW, a] <= old[free[a]] + step[a] <= work[_HIGH, a]
            if crossed > _CROSSED * count:
                break
            for a in range(count):
                scaled = residual[a] / (state.constants[free[a]] + work[_BEND, a])
                direction[a] = size / before * direction[a] - scaled
        share = 1.0
        for _ in range(5):
            products += 1
            for a in range(count):
                state.set(
                    free[a], min(max(old[free[a]] + share * step[a], work[_LOW, a]), work[_HIGH, a])
                )
            if state.smooth.value(state.x) + state.penalty.total(state.x) <= start + state.noise:
                return products
            share *= 0.4
        for a in range(count):
            state.set(free[a], old[free[a]])
        return -1
