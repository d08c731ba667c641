"""The minimiser of h(x) + partialᵀδ + ½δᵀHδ on one block, for δ = x − old.

Accelerated proximal gradient (Beck and Teboulle, 2009), with restarts, finds which coordinates
rest on a kink or a bound. Newton steps on the others then make the answer exact, however
ill-conditioned H is.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array, Values
from compositecd.blocks import combine, inner, norm, times
from compositecd.eigen import spectral_radius

if TYPE_CHECKING:
    from compositecd.engine.state import State

_DPOSV = jit.Fortran("dposv")
_UPPER = ord("U")
_RIDGE = 1e-13  # Lets a singular H be factorised. The next step corrects the error that it makes.


def minimise_block(state: State, block: Array, old: Array, partial: Array, model: Array) -> Values:
    size = len(block)
    weights, scaled = np.empty(size), np.empty((size, size))
    for k in range(size):  # A group's prox needs one step for all its coordinates.
        weights[k] = 1.0 if state.penalty.grouped else math.sqrt(model[k, k])
        for m in range(k + 1):
            scaled[k, m] = model[k, m] / weights[k] / weights[m]
    radius = spectral_radius(scaled)
    period = 8 + size  # So many gradient steps cost about as much as a few factorisations.
    x, ahead, mark, momentum, first = old, old, old, 0.0, 0.0
    for count in range(1, 2000 + 20 * period):
        state.attend()
        new = _gradient(old, partial, model, ahead)
        if state.penalty.grouped:
            new = state.prox(combine(ahead, -1.0 / radius, new), 1.0 / radius, block)
        else:
            for k in range(size):
                step = 1.0 / (radius * model[k, k])
                new[k] = state.prox(ahead[k] - step * new[k], step, block[k])
        length = along = extent = 0.0
        for k in range(size):
            length += (weights[k] * (new[k] - ahead[k])) ** 2
            along += weights[k] ** 2 * (new[k] - ahead[k]) * (new[k] - x[k])
            extent += (weights[k] * new[k]) ** 2
        first = max(first, length)
        if not 1e-31 * (first + extent) < length < 1e200:
            return new
        momentum = momentum + 1.0 if along > 0.0 else 0.0
        if count % period == 0:
            if _newton_steps(state, block, old, partial, model, new):
                momentum = 0.0
            # A prox that is found numerically never settles to rounding level.
            if norm(combine(new, -1.0, mark)) <= 1e-9 * norm(combine(new, -1.0, old)):
                return new
            mark = new
        ahead = combine(new, 1.0, times(combine(new, -1.0, x), momentum / (momentum + 3.0)))
        x = new
    return x


def _newton_steps(
    state: State, block: Array, old: Array, partial: Array, model: Array, x: Array
) -> bool:
    """Move x, in place, until a step meets no kink or bound. Returns whether it moved."""
    moved = False
    for _ in range(len(x) + 1):
        state.attend()
        gradient, limits = _gradient(old, partial, model, x), np.empty((2, len(x)))
        step = _direction(state, block, gradient, model, x, limits)
        room, turns = 1.0, _turns(state, block, x, step)
        for k in range(len(x)):
            if step[k] != 0.0:
                room = min(room, turns[k], (limits[1 if step[k] > 0.0 else 0, k] - x[k]) / step[k])
        share, level = 1.0, state.penalty.value(x, block)
        for _ in range(30):
            new = combine(x, share, step)
            for k in range(len(x)):
                new[k] = min(max(new[k] if share < turns[k] else 0.0, limits[0, k]), limits[1, k])
            move = combine(new, -1.0, x)
            if not 0.0 < norm(move) < math.inf:
                return moved
            rise = inner(move, combine(gradient, 0.5, product(model, move)))
            if rise + (state.penalty.value(new, block) - level) <= 4.0 * EPSILON * abs(level):
                break
            # Aim just past the first limit, so as to land exactly on it.
            share = room * (1.0 + 1e-12) if share == 1.0 and room < 0.999 else 0.5 * share
        else:
            return moved
        for k in range(len(x)):
            x[k] = new[k]
        moved = True
        if room == 1.0 and share == 1.0:
            break
    return moved


def _direction(
    state: State, block: Array, gradient: Array, model: Array, x: Array, limits: Array
) -> Values:
    """The Newton step where h is smooth, or zeros. `limits` gets the ends of that region."""
    size = len(x)
    step, hessian, kinked = times(x, 0.0), np.zeros((size, size)), np.zeros(size, np.bool_)
    if state.penalty.grouped:
        _differentiate_groups(state, block, x, step, hessian, kinked)
        scalar = state.penalty.scalar
    else:
        scalar = state.penalty
    for k in range(size):
        partial = gradient[k] + step[k]
        slope, bend, low, high = scalar.piece(x[k], partial, 1.0 / model[k, k], block[k])
        low = max(low, 0.0) if kinked[k] and x[k] >= 0.0 else low
        high = min(high, 0.0) if kinked[k] and x[k] <= 0.0 else high
        free = bend < math.inf and low < high
        limits[0, k], limits[1, k] = (low, high) if free else (x[k], x[k])
        for m in range(k + 1):
            both = free and limits[0, m] < limits[1, m]
            hessian[k, m] = hessian[k, m] + model[k, m] if both else 0.0
        hessian[k, k] = (hessian[k, k] + bend) * (1.0 + _RIDGE) if free else 1.0
        step[k] = -partial - slope if free else 0.0
    failed = np.empty(1, np.int32)
    _DPOSV(_UPPER, size, 1, hessian, size, step, size, failed)
    return step if failed[0] == 0 else times(x, 0.0)


def _differentiate_groups(
    state: State, block: Array, x: Array, slopes: Array, hessian: Array, kinked: Array
) -> None:
    """Fill in the group terms' derivatives, and which entries must not cross zero."""
    start = 0
    while start < len(x):
        group, size = state.penalty._whole_group(block, start)
        end, bends, sharp = start + size, np.zeros((size, size)), True
        if group >= 0:
            if norm(x[start:end]) > 0.0:
                unit = block[start:end]
                sharp = state.penalty.derivatives(x[start:end], unit, slopes[start:end], bends)
            for k in range(size):
                kinked[start + k] = sharp or x[start + k] == 0.0
                for m in range(size):
                    hessian[start + k, start + m] = bends[k, m]
        start = end


def _turns(state: State, block: Array, x: Array, step: Array) -> Array:
    """For each entry, the share of `step` at which its group would turn round: past its kink."""
    turns, start = np.full(len(x), math.inf), 0
    if state.penalty.grouped:
        while start < len(x):
            group, size = state.penalty._whole_group(block, start)
            here = x[start : start + size]
            along = inner(here, step[start : start + size])
            for k in range(size if group >= 0 and along < 0.0 else 0):
                turns[start + k] = -inner(here, here) / along
            start += size
    return turns


def _gradient(old: Array, partial: Array, model: Array, x: Array) -> Values:
    return combine(partial, 1.0, product(model, combine(x, -1.0, old)))


def product(matrix: Array, v: Array) -> Array:
    result = np.empty(len(v))
    for k in range(len(v)):
        result[k] = inner(matrix[k], v)
    return result
