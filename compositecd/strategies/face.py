"""Newton steps on the face where the sweeps have settled: the coordinates at which h is smooth."""

import math

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.state import State
from compositecd.updates.search import jump

_DPOTRF = jit.Fortran("dpotrf")
_LOWER = ord("L")
_SLOPE, _BEND, _LOW, _HIGH, _STEP, _OLD, _TARGET, _RESIDUAL, _TRIAL = range(9)
_RIDGES = (1e-11, 1e-4)  # They let a singular face be factorised, or a rounded one.
_FIXED = math.inf  # On the factor's diagonal.


@jit.record
class Face(jit.Record):
    """Its work is counted in sweeps of the face."""

    free: Array
    work: Array
    """By free coordinate: f's slope, h's curvature, the smooth interval, and scratch."""
    failed: Array
    count: int

    @classmethod
    def of(cls, capacity: int) -> "Face":
        return cls(np.empty(capacity, int), np.empty((9, capacity)), np.empty(1, np.int32), 0)

    @jit.kernel
    def find(self, state: State, moving: Array) -> int:
        """List the free coordinates among those `moving`, and count them."""
        work, count = self.work, 0
        for i in range(state.n):
            work[_OLD, i] = work[_TARGET, i] = state.x[i]
        for i in moving:
            partial, constant = state.partial(i), state.lipschitz(i)
            slope, bend, low, high = state.penalty.piece(state.x[i], partial, 1.0 / constant, i)
            if bend < math.inf and constant + bend > 1e-200:
                self.free[count] = i
                work[_SLOPE, count], work[_BEND, count] = partial + slope, bend
                work[_LOW, count], work[_HIGH, count] = low, high
                count += 1
        self.count = count
        return count

    @jit.kernel
    def factorised_step(self, state: State, hessian: Array, factor: Array, most: int) -> int:
        """Head for the face's minimiser, in at most `most` line searches with one factorisation.

        Each search passes through kinks while f falls, and fixes a coordinate that it ends on.
        Returns the number of searches, or −1 if they led to no better point.
        """
        count, work = self.count, self.work
        u, step, push = work[_RESIDUAL], work[_STEP], work[_SLOPE]
        if not self._factorise(hessian, factor):
            return -1
        u[:count] = 0.0
        first = searches = 0
        while first < count and searches < most:
            searches += 1
            bent = 0.0
            for a in range(first, count):  # With the Hessian RᵀR, u is R⁻ᵀ times f's slope.
                if push[a] != 0.0 and factor[a, a] < _FIXED:
                    amount = push[a] / factor[a, a]
                    _subtract(factor[a, a + 1 : count], amount, push[a + 1 : count])
                    u[a] += amount
                push[a] = 0.0
            for a in range(count - 1, -1, -1):
                step[a] = 0.0
                if factor[a, a] < _FIXED:
                    later = _dot(factor[a, a + 1 : count], step[a + 1 : count])
                    step[a] = -(u[a] + later) / factor[a, a]
                    bent += u[a] * u[a]
            share, first, blocked = self._search(state, bent)
            for a in range(count):
                u[a] *= 1.0 - share
            if blocked >= 0:
                _remove(factor, u, blocked, count)
                first = min(first, blocked)
        return searches if jump(state, work[_OLD], work[_TARGET]) else -1

    def _factorise(self, hessian: Array, factor: Array) -> bool:
        count, free = self.count, self.free
        for ridge in _RIDGES:
            for a in range(count):
                row, out = hessian[free[a]], factor[a]
                for b in range(a, count):
                    out[b] = row[np.uint64(free[b])]
                out[a] = out[a] * (1.0 + ridge) + self.work[_BEND, a]
            _DPOTRF(_LOWER, count, factor, factor.shape[1], self.failed)
            if self.failed[0] == 0:
                return True
            for a in range(count):  # A concave h lies below its tangent, which still descends.
                self.work[_BEND, a] = max(self.work[_BEND, a], 0.0)
        return False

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
                first, meets[nearest] = (
                    min(first, nearest),
                    (end - target[free[nearest]]) / step[nearest],
                )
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


_CROSSED = 0.02


@jit.reassociate
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


def _subtract(a: Array, amount: float, out: Array) -> None:
    for k in range(len(a)):
        out[k] -= amount * a[k]


def _remove(factor: Array, u: Array, gone: int, count: int) -> None:
    """Rotate row `gone` into the later ones, which leaves the factor of the Hessian without it."""
    for a in range(gone + 1, count):
        row, spare = factor[a, a:count], factor[gone, a:count]
        if row[0] == _FIXED:
            continue
        length = math.sqrt(row[0] * row[0] + spare[0] * spare[0])
        cosine, sine = row[0] / length, spare[0] / length
        for b in range(len(row)):
            row[b], spare[b] = cosine * row[b] + sine * spare[b], cosine * spare[b] - sine * row[b]
        u[a], u[gone] = cosine * u[a] + sine * u[gone], cosine * u[gone] - sine * u[a]
        spare[0] = 0.0
    u[gone], factor[gone, gone] = 0.0, _FIXED
