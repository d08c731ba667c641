"""Second-order models of g on a working set, each minimised with h by the engine."""

import math
from typing import Any

import numpy as np

from compositecd.arrays import Array
from compositecd.engine.monitor import Monitor
from compositecd.engine.random import Generator
from compositecd.engine.state import State
from compositecd.smooth.oracle import Measurement, Restriction
from compositecd.strategies.face import Face
from compositecd.strategies.sweeps import Accuracy, Sweeper

GRAM_LIMIT = 4000
"""The most coordinates whose Hessian is ever held as a matrix."""
VISIT = 60.0
"""The cost of an update, beside its entries."""
OVERHEAD = 2e5
"""What a step costs in Python."""
FIRST_DAMPING = 1e-6
_CG_PRICE = 15.0  # The usual cost of conjugate gradients, in sweeps.
_COLUMN_VISIT = 200.0  # As `VISIT`, for a column of X.


class Model:
    """Costs are in matrix entries read."""

    name: str
    work: float = 0.0
    """What the last `step` cost."""
    sweeps: float = 5.0
    damping = FIRST_DAMPING

    def __init__(
        self, restriction: Restriction, penalty: Any, monitor: Monitor, rng: Generator
    ) -> None:
        self.restriction, self.penalty, self.monitor, self.rng = restriction, penalty, monitor, rng
        self.bends = np.zeros(restriction.oracle.size if penalty.grouped else 0)
        """For a `Sweeper`. Clear it when the model's Hessian changes."""

    def keep(self, positions: Array) -> None:
        """The working set has shrunk to these of its coordinates. It may also grow, unannounced."""

    def step(self, at: Measurement, accuracy: Accuracy, limit: float) -> Array:
        """Roughly the minimiser of the model at this point plus h, for at most `limit` work."""
        raise NotImplementedError

    def learn(self, at: Measurement, then: Measurement, remaining: float) -> None:
        """Note a step that was taken. The error has yet to shrink by the factor `remaining`."""

    def distrust(self) -> None:
        """Steps have been poor: take curvature afresh, and more carefully."""

    def damp(self, damping: float) -> None:
        """Take curvature to be at least this share of the typical one."""
        self.damping = damping


class RowsModel(Model):
    """Keeps residuals, so that an update costs one column and no Hessian is formed."""

    name = "residual updates"

    def sweep_cost(self, support: int) -> float:
        size = len(self.restriction.coordinates)
        share = 0.3 + 0.7 * support / size
        return share * (self.restriction.sweep_cost() + _COLUMN_VISIT * size)

    def step(self, at: Measurement, accuracy: Accuracy, limit: float) -> Array:
        self.restriction.reweigh(at, self.damping)
        state = State.of(self.restriction.model(at), self.penalty, self.rng)
        state.noise = 1e-15 * at.energy
        if not self.restriction.constant:
            self.bends[:] = 0.0
        sweeper = Sweeper.of(state.n, shuffle=not self.restriction.keeps_gradient, bends=self.bends)
        face = Face.of(state.n)
        cost = self.sweep_cost(int(np.count_nonzero(at.point)))

        def finish() -> float:
            face.find(state, sweeper.order[:0], np.sort(sweeper.order[: sweeper.active]))
            shrink = 0.7 * accuracy.loose * math.sqrt(sweeper.first / sweeper.longest)
            products = face.conjugate_step(state, int(max(10, min(200, 5e8 / cost))), shrink)
            return 2.0 + products if products > 0 else -1.0

        self.sweeps = sweeper.minimise(
            state, at.gradient, accuracy, self.monitor, cost, limit, _CG_PRICE,
            None if self.penalty.grouped else finish,
        )  # fmt: skip
        self.work = self.sweeps * cost
        return state.writable
