"""Second-order models of g on a working set. Each is a subproblem for the inner method."""

import numpy as np

from compositecd.arrays import Array, identical
from compositecd.engine.monitor import Stop
from compositecd.engine.state import State
from compositecd.methods.base import Goal, Method
from compositecd.methods.subproblems import Restricted, Sweepable, walk
from compositecd.smooth.oracle import Measurement

FIRST_DAMPING = 1e-6
_COLUMN_VISIT = 200.0  # The cost of an update along a column of X, beside its entries.


class Model(Sweepable):
    work: float = 0.0
    """What the last `step` cost."""
    sweeps = 5.0
    damping = FIRST_DAMPING
    at: Measurement
    """g where the model touches it."""

    def __init__(self, outer: Restricted, inner: Method) -> None:
        self.outer, self.restriction, self.penalty = outer, outer.restriction, outer.penalty
        self.monitor, self.rng, self.penalty_convex = outer.monitor, outer.rng, outer.penalty_convex
        self._inner = inner
        self._running: Method | None = None

    def step(self, at: Measurement, goal: Goal) -> Array:
        """Roughly the minimiser of the model at this point plus h."""
        self.at, self.size, self.version = at, len(at.point), self.outer.version
        self.build()
        self._running = self._running or self.started(self._inner)
        self._loaded: State | None = None
        before, self.sweeps = self.sweeps, 0.0
        try:
            target = self.advanced(self._running, at.point, goal)
        except Stop:  # A budget has ended a user's method. Its last trial is still worth a search.
            if self._loaded is None:
                raise
            target = self.unload(self._loaded)
        finally:
            self.work += self.sweeps * self.sweep_cost
            self.sweeps = self.sweeps or before
        return target if self._running._reads_only else self._own(target)

    def build(self) -> None:
        """Make the model at `at`, and set `sweep_cost` and `work`."""
        raise NotImplementedError

    def state_at_start(self) -> State:
        raise NotImplementedError

    def load(self, x: Array, goal: Goal) -> tuple[State, Array, float]:
        if self._loaded is None and identical(x, self.at.point):
            state = self._loaded = self.state_at_start()
            return state, self.at.gradient, goal.shrink
        state, gradient = self._loaded or self.state_at_start(), np.empty(self.size)
        self._loaded = state
        walk(state, self._own(x), gradient)
        return state, gradient, goal.shrink

    def measure(self, x: Array) -> Measurement:
        at = self.at
        if identical(x, at.point):
            return at
        x, gradient = self._own(x), self.load(x, Goal())[1]
        self.sweeps += 1
        self.monitor.work += self.size
        value = at.value + 0.5 * float((at.gradient + gradient) @ (x - at.point))
        return Measurement(x, value, gradient, at.squares, at.curvature, at.energy)

    def keep(self, positions: Array) -> None:
        """The working set has shrunk to these of its coordinates. It may also grow, unannounced."""

    def learn(self, at: Measurement, then: Measurement, remaining: float) -> None:
        """Note a step that was taken. The error has yet to shrink by the factor `remaining`."""

    def distrust(self) -> None:
        """Steps have been poor: take curvature afresh, and more carefully."""

    def damp(self, damping: float) -> None:
        """Take curvature to be at least this share of the typical one."""
        self.damping = damping


class RowsModel(Model):
    """Keeps residuals, so that an update costs one column and no Hessian is formed."""

    def cost(self, support: int) -> float:
        """Of a sweep."""
        size = len(self.restriction.coordinates)
        share = 0.3 + 0.7 * support / size
        return share * (self.restriction.sweep_cost() + _COLUMN_VISIT * size)

    def build(self) -> None:
        self.restriction.reweigh(self.at, self.damping)
        self.keeps_gradient, self.work = self.restriction.keeps_gradient, 0.0
        self.sweep_cost = self.cost(int(np.count_nonzero(self.at.point)))

    def state_at_start(self) -> State:
        return self._state(self.restriction.model(self.at), self.at)
