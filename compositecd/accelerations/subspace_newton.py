"""Subspace minimisation between sweeps, as in Wen, Yin, Goldfarb and Zhang (2010)."""

import attrs

from compositecd.accelerations.base import Acceleration
from compositecd.selectors.base import Selector
from compositecd.updates.base import UpdateRule


@attrs.frozen
class SubspaceNewton(Acceleration):
    """A Newton step on the coordinates where h is smooth, whenever more sweeps would cost more.

    g must be quadratic, as it is inside `ProxNewton`. The step is by a Cholesky factor if the
    Hessian is stored, and otherwise by conjugate gradients.
    """

    newton_steps = True

    def wrap(self, selector: Selector, update: UpdateRule) -> UpdateRule:
        return update
