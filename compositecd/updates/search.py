"""The test that every line search shares."""

import math
from typing import TYPE_CHECKING

from compositecd.arrays import Index, Values
from compositecd.blocks import combine, inner

if TYPE_CHECKING:
    from compositecd.engine.state import State

ACCEPTED = 1.99
_STRETCH = 1e30
_IGNORED = 1e-240  # A constant under this belongs to coordinates that g ignores.


def longest_step(constant: float) -> float:
    """A limit that keeps steps finite, in whatever units the curvature `constant` has."""
    return _STRETCH / constant if constant > _IGNORED else _STRETCH


def attempt(
    state: State, i: Index, old: Values, new: Values, partial: Values, bent: float
) -> float:
    """Move to `new`, the minimiser of a model whose curvature along the move δ is δᵀHδ = `bent`.

    Returns the true curvature over the model's. The move is made only if that is at most
    `ACCEPTED`, which means that f falls.
    """
    if not bent < math.inf:
        return math.inf
    change = state.change(i, new)
    if not change <= state.noise:
        return max(2.0 * (1.0 + change / bent), 2.0) if change < math.inf else math.inf
    if bent > state.noise:
        ratio = 2.0 * (1.0 + change / bent)
        if not state.penalty_convex and change < 0.0:  # A jump of h's prox may gain very little.
            ratio = min(2.0 * (change - state.linear_change(i, new, partial)) / bent, ACCEPTED)
        if ratio <= ACCEPTED:
            state.set(i, new)
        return ratio
    # Values cannot resolve so small a change, but partials can.
    state.set(i, new)
    ratio = inner(combine(state.partial(i), -1.0, partial), combine(new, -1.0, old)) / bent
    if not ratio <= ACCEPTED:
        state.set(i, old)
    return ratio if ratio == ratio else math.inf
