"""A Newton step on the groups that are away from zero, where h is smooth but curved."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import norm, take
from compositecd.engine.state import State
from compositecd.methods.subspace.cholesky import RIDGES, Factor
from compositecd.methods.subspace.scalars import ActiveSteps

_DPOSV = jit.Fortran("dposv")
_LOWER = ord("L")
_STEP, _LOW, _HIGH, _OLD, _TARGET = range(5)


@jit.kernel
def group_step(
    steps: ActiveSteps, state: State, moving: Array, hessian: Array, factor: Factor
) -> bool:
    """Step on the nonzero entries of the units that are `moving`. Returns whether f fell."""
    work, free = steps.work, steps.free
    old, target, upper = work[_OLD], work[_TARGET], factor.upper
    for ridge in RIDGES:
        count = _assemble(steps, state, moving, hessian, upper, ridge)
        _DPOSV(_LOWER, count, 1, upper, upper.shape[1], work[_STEP], count + 1, factor.failed)
        if factor.failed[0] == 0:
            break
    share = 1.0 if factor.failed[0] == 0 and count > 0 else 0.0
    while share > 1e-4:
        for j in range(state.n):
            old[j] = target[j] = state.x[j]
        for a in range(count):
            target[free[a]] = min(
                max(old[free[a]] + share * work[_STEP, a], work[_LOW, a]), work[_HIGH, a]
            )
        for u in moving:
            _stop_at_zero(state.penalty, state.penalty.unit(u), old, target)
        if state.jump(target):
            return True
        share *= 0.25
    return False


def _assemble(
    steps: ActiveSteps, state: State, moving: Array, hessian: Array, factor: Array, ridge: float
) -> int:
    """List the free coordinates, and fill in f's Hessian and downhill slope on them."""
    work, free, penalty, count = steps.work, steps.free, state.penalty, 0
    for u in moving:
        unit = penalty.unit(u)
        x, size = take(state.x, unit), len(unit)
        if norm(x) == 0.0:
            continue
        slopes, bends, places = np.zeros(size), np.zeros((size, size)), np.empty(size, np.int64)
        kinked = penalty.derivatives(x, unit, slopes, bends)
        for k in range(size):
            j, places[k] = unit[k], -1
            partial = state.partial(j) + slopes[k]
            slope, bend, low, high = penalty.scalar.piece(
                x[k], partial, 1.0 / state.lipschitz(j), j
            )
            if x[k] == 0.0 or not bend < math.inf:
                continue
            free[count], places[k], work[_STEP, count] = j, count, -partial - slope
            work[_LOW, count] = max(low, 0.0) if kinked and x[k] > 0.0 else low
            work[_HIGH, count] = min(high, 0.0) if kinked and x[k] < 0.0 else high
            for a in range(count + 1):
                factor[a, count] = hessian[j, free[a]]
            for m in range(k + 1):
                if places[m] >= 0:
                    factor[places[m], count] += bends[m, k]
            factor[count, count] = (factor[count, count] + bend) * (1.0 + ridge) + 1e-250
            count += 1
    return count


def _stop_at_zero(penalty: Any, unit: Array, old: Array, target: Array) -> None:
    """A group that would turn right round has run past its kink."""
    along = 0.0
    for j in unit:
        along += old[j] * target[j]
    if along < 0.0 and len(unit) > 1:
        for j in unit:
            target[j] = 0.0
