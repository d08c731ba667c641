"""Second-order steps on one coordinate or block."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd.arrays import Array, Index, Values
from compositecd.blocks import combine, inner, take, times
from compositecd.eigen import spectral_radius
from compositecd.updates.base import UpdateRule
from compositecd.updates.repeat import Repeat
from compositecd.updates.search import ACCEPTED, attempt

if TYPE_CHECKING:
    from compositecd.engine.state import State


@attrs.frozen
class Newton(UpdateRule):
    """Minimises hᵢ plus g's second-order model, with more curvature added until f falls."""

    monotone = True

    def apply(self, state: State, i: Index) -> None:
        partial, hessian, old = state.partial(i), state.curvature(i), take(state.x, i)
        damping = 0.0
        for _ in range(80):
            new, bent, typical = _minimise(state, i, old, partial, hessian, damping)
            if bent == 0.0:
                return
            ratio = attempt(state, i, old, new, partial, bent)
            if ratio <= ACCEPTED:
                return
            damping += (typical + damping) * min(ratio - 1.0, 9.0)


@attrs.frozen
class Exact(UpdateRule):
    """The minimiser of f over the coordinate or block, by `Newton` steps to rounding level.

    If f is not convex along it, this is a local minimiser.
    """

    monotone = True

    def start(self, state: State) -> UpdateRule:
        return Repeat(Newton(), tol=1e-10, max_steps=100)


def _minimise(
    state: State, i: Index, old: Values, partial: Values, hessian: Values, damping: float
) -> tuple[Values, float, float]:
    """The model's minimiser, δᵀHδ for the move to it, and the Hessian's size beside Lᵢ.

    The model's Hessian has `damping`·Lᵢ added to its diagonal.
    """
    if isinstance(i, np.ndarray):
        model, typical = np.copy(hessian), 0.0
        for k in range(len(i)):
            constant = state.estimate(i[k])
            model[k, k] = max(hessian[k, k], 1e-30 * constant) * (1.0 + 1e-12) + damping * constant
            typical = max(typical, hessian[k, k] / constant, 1e-12)
        new = _accelerated(state, i, old, partial, model)
        move = combine(new, -1.0, old)
        return new, abs(inner(move, _product(model, move))), typical
    constant = state.estimate(i)
    typical = hessian / constant if hessian > 1e-30 * constant else 1e-6
    bend = (typical + damping) * constant
    new = state.prox(old - partial / bend, 1.0 / bend, i)
    return new, bend * (new - old) ** 2, typical


def _accelerated(state: State, block: Array, old: Array, partial: Array, model: Array) -> Values:
    """Minimise a block's model by proximal gradient with momentum and restarts."""
    size = len(block)
    weights, scaled = np.empty(size), np.empty((size, size))
    for k in range(size):  # A group's prox needs one step for all its coordinates.
        weights[k] = 1.0 if state.penalty.grouped else math.sqrt(model[k, k])
        for m in range(k + 1):
            scaled[k, m] = model[k, m] / weights[k] / weights[m]
    radius = spectral_radius(scaled)
    x, ahead, momentum, first = old, old, 0.0, 0.0
    for _ in range(2000):
        state.attend()
        new = combine(partial, 1.0, _product(model, combine(ahead, -1.0, old)))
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
        if not 1e-16 * first + 1e-31 * extent < length < 1e200:
            return new
        momentum = momentum + 1.0 if along > 0.0 else 0.0
        ahead = combine(new, 1.0, times(combine(new, -1.0, x), momentum / (momentum + 3.0)))
        x = new
    return x


def _product(matrix: Array, v: Array) -> Array:
    result = np.empty(len(v))
    for k in range(len(v)):
        result[k] = inner(matrix[k], v)
    return result
