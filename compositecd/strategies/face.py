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
_RIDGE = 1e-11  # Lets a singular face be factorised. The step then runs to the nearest kink.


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
        """Head for the face's minimiser, fixing up to `most` coordinates that meet a kink.

        Returns how many did, or −1 if there is no better point to be had this way.
        """
        count, free, work = self.count, self.free, self.work
        u, step, target = work[_SLOPE], work[_STEP], work[_TARGET]
        for a in range(count):
            row, out = hessian[free[a]], factor[a]
            for b in range(a, count):
                out[b] = row[np.uint64(free[b])]
            out[a] = out[a] * (1.0 + _RIDGE) + work[_BEND, a]
        _DPOTRF(_LOWER, count, factor, factor.shape[1], self.failed)
        if self.failed[0] != 0:
            return -1
        for a in range(count):  # With the Hessian RᵀR, u becomes R⁻ᵀ·slope.
            u[a] /= factor[a, a]
            _subtract(factor[a, a + 1 : count], u[a], u[a + 1 : count])
        fixed = 0
        while True:
            share, blocked = 1.0, -1
            for a in range(count - 1, -1, -1):
                step[a] = (
                    -(u[a] + _dot(factor[a, a + 1 : count], step[a + 1 : count])) / factor[a, a]
                )
                room = work[_HIGH if step[a] > 0.0 else _LOW, a] - target[free[a]]
                if step[a] != 0.0 and room / step[a] < share:
                    share, blocked = room / step[a], a
            for a in range(count):
                target[free[a]] = min(
                    max(target[free[a]] + share * step[a], work[_LOW, a]), work[_HIGH, a]
                )
                u[a] *= 1.0 - share
            if blocked >= 0:
                target[free[blocked]] = work[_HIGH if step[blocked] > 0.0 else _LOW, blocked]
                fixed += 1
            if blocked < 0 or fixed >= most:
                return fixed if jump(state, work[_OLD], target) else -1
            _remove(factor, u, blocked, count)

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
        length = math.sqrt(row[0] * row[0] + spare[0] * spare[0])
        cosine, sine = row[0] / length, spare[0] / length
        for b in range(len(row)):
            row[b], spare[b] = cosine * row[b] + sine * spare[b], cosine * spare[b] - sine * row[b]
        u[a], u[gone] = cosine * u[a] + sine * u[gone], cosine * u[gone] - sine * u[a]
        spare[0] = 0.0
    u[gone] = 0.0
