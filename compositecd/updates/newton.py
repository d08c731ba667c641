"""Second-order steps on one coordinate or block."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd.arrays import Index, Values
from compositecd.blocks import combine, inner, take
from compositecd.updates.base import UpdateRule
from compositecd.updates.block_model import minimise_block, product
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
            model[k, k] = max(hessian[k, k], 1e-30 * constant) + damping * constant
            typical = max(typical, hessian[k, k] / constant, 1e-12)
        new = minimise_block(state, i, old, partial, model)
        move = combine(new, -1.0, old)
        return new, abs(inner(move, product(model, move))), typical
    constant = state.estimate(i)
    typical = hessian / constant if hessian > 1e-30 * constant else 1e-6
    bend = (typical + damping) * constant
    new = state.prox(old - partial / bend, 1.0 / bend, i)
    return new, bend * (new - old) ** 2, typical
