"""What a method is given to minimise: all of f, f on a working set, or a model of that."""

import functools
import math
import weakref
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, identical
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Monitor
from compositecd.engine.problem import Problem
from compositecd.engine.random import Generator
from compositecd.engine.state import State
from compositecd.methods.base import Goal, Method
from compositecd.methods.subspace.scalars import ActiveSteps
from compositecd.smooth.cache import Subset
from compositecd.smooth.oracle import Measurement, Start

VISIT = 60.0
"""The cost of an update, beside its entries. All costs are in matrix entries read."""
OVERHEAD = 2e5
"""What a step costs in Python."""
_CG_PRICE = 15.0  # The usual cost of conjugate gradients, in sweeps.
_MARGIN = 0.9  # The share of `tol` to reach on a working set.


class Subproblem:
    """g + h as a function of a flat x, which holds any intercepts too."""

    size: int
    """The length of x."""
    penalty: Any
    monitor: Monitor
    rng: Generator
    penalty_convex: bool
    version: int = 0
    """It grows whenever the coordinates change."""

    def value(self, x: Array) -> float:
        """f at x."""
        self.monitor.poll()
        at = self.measure(x)
        return float(at.value + self.penalty.total(at.point))

    def gradient(self, x: Array) -> Array:
        """g's gradient at x. Each call counts as an epoch towards the budget."""
        self.monitor.poll()
        self.monitor.nit += self.penalty.count
        return self._gradient(x)

    def _gradient(self, x: Array) -> Array:
        return self.measure(x).gradient.copy()

    def curvatures(self, x: Array) -> Array:
        """A typical second derivative of g along each coordinate, near x."""
        at = self.measure(x)
        return at.curvature * at.squares

    def prox(self, v: Array, step: float) -> Array:
        """The x that minimises h(x) + ‖x − v‖²/(2·step)."""
        x = self._own(v)
        self.penalty.prox_all(x, float(step))
        return x

    # The rest serves the built-in methods.

    def _own(self, x: Any) -> Array:
        own = np.array(x, float)
        if own.shape != (self.size,):
            raise ValueError(f"x has shape {own.shape}, but the subproblem needs ({self.size},)")
        return own

    def measure(self, x: Array) -> Measurement:
        """g at x. The latest point costs nothing."""
        raise NotImplementedError

    def started(self, method: Method) -> Method:
        if not isinstance(running := method.start(self), Method):
            raise TypeError(f"{type(method).__name__}.start must return the method to run")
        return running

    def advanced(self, method: Method, x: Array, goal: Goal) -> Array:
        """Run a started method, which must not change x."""
        if method._reads_only:
            return method.advance(self, x, goal)
        moved = method.advance(self, x.copy(), goal)
        if not (isinstance(moved, np.ndarray) and moved.shape == x.shape):
            raise TypeError(
                f"{type(method).__name__}.advance must return an array of x's shape, {x.shape}"
            )
        return moved


class Sweepable(Subproblem):
    """A subproblem that the coordinate loop can run on."""

    quadratic = True
    keeps_gradient = False
    """Whether reading a partial is free."""
    sweep_cost: float
    sweeps = 0.0
    """The work done on it, in sweeps."""

    def load(self, x: Array, goal: Goal) -> tuple[State, Array, float]:
        """A state at x, g's gradient there, and the share of the residual that may remain."""
        raise NotImplementedError

    def unload(self, state: State) -> Array:
        return state.writable.copy()

    def direct_step(self, x: Array) -> Array | None:
        """A Newton step on the active set that costs less than any sweep, if there is one."""
        return None

    def newton_price(self) -> float:
        """What `newton_step` costs, in sweeps."""
        return math.inf if self.penalty.grouped else _CG_PRICE

    def newton_step(self, state: State, moving: Array, shrink: float) -> float:
        """Step on the units that are `moving`. Returns its cost in sweeps, or −1 if f rose."""
        steps = ActiveSteps.of(state.n)
        steps.find(state, moving[:0], moving)
        most = int(max(10, min(200, 5e8 / self.sweep_cost)))
        products = steps.conjugate_step(state, most, shrink)
        return 2.0 + products if products > 0 else -1.0

    def _state(self, start: Start, at: Measurement) -> State:
        state = State.of(start, self.penalty, self.rng)
        state.noise, state.penalty_convex = 1e-15 * at.energy, self.penalty_convex
        return state


class Whole(Subproblem):
    """All coordinates. Whatever it measures, it certifies."""

    now: Certificate
    """The latest judgement, which is with the true h."""
    factor = 1.0
    """The multiple of h that methods see."""
    rounds = 0
    """How many times the outermost method has advanced in this solve."""
    spent = 0.0
    """The work of all steps that have used a Hessian."""
    latest: tuple[Array, Array] | None = None
    """Some coordinates and their values, if a method has stepped there since `now`."""

    def __init__(self, problem: Problem, monitor: Monitor, seed: Any, *, provisional: bool) -> None:
        """If `provisional`, Newton refinement is waiting to take over from slow progress."""
        self.problem, self.monitor, self.provisional = problem, monitor, provisional
        self.size, self.rng = problem.oracle.size, Generator.seeded(seed)
        self.penalty, self.penalty_convex = problem.penalty, problem.penalty_convex

    def accept(self, at: Measurement) -> Certificate:
        self.now, self.latest = self.problem.certify(at), None
        return self.now

    def measure(self, x: Array) -> Measurement:
        if not identical(x, self.now.measurement.point):
            self.accept(self.problem.oracle.measure(self._own(x)))
        return self.now.measurement

    def value(self, x: Array) -> float:
        self.monitor.poll()
        g = self.measure(x).value
        return g + self.factor * (self.now.fun - g) if self.now.fun < math.inf else math.inf

    def prox(self, v: Array, step: float) -> Array:
        return super().prox(v, step * self.factor)

    def _gradient(self, x: Array) -> Array:
        # That of a measurement of all coordinates is a dual point's, which is not quite g's.
        own = self._everything
        return own.restriction.spread(own.measure(self._own(x)[own.coordinates]).gradient)

    @functools.cached_property
    def _everything(self) -> Restricted:
        own = Restricted(weakref.proxy(self))  # A cycle would keep large arrays alive.
        own.select(np.arange(0), np.arange(self.penalty.count), None)
        return own


class Restricted(Sweepable):
    """f on some units, with all others at zero."""

    offset = 0.0
    """h on the other units, for reports."""

    def __init__(self, whole: Whole) -> None:
        self.whole, self.problem = whole, whole.problem
        self.monitor, self.rng, self.penalty_convex = whole.monitor, whole.rng, whole.penalty_convex
        self.restriction, self.penalty = self.problem.oracle.restriction(), whole.penalty.empty()
        self.quadratic = self.problem.oracle.quadratic
        self.keeps_gradient = self.restriction.keeps_gradient
        self.units = self.coordinates = np.arange(0)
        self.size = 0
        self.at: Measurement | None = None
        """The latest measurement."""
        self.prunings: list[Array] = []
        """Each time that units were dropped: the old positions of the coordinates left."""

    def select(self, units: Array, added: Array, kept: Array | None) -> None:
        """Keep these units, whose coordinates were at `kept` unless all stay, and add others."""
        intercepts = self.problem.oracle.intercepts
        if intercepts and not len(units):  # They are the last units, and must come first.
            added = np.concatenate([added[-intercepts:], added[:-intercepts]])
        self.units = np.concatenate([units, added])
        self.coordinates = self.penalty.focus(self.whole.penalty, self.units)
        self.restriction.select(self.coordinates)
        self.size, self.version, self.at = len(self.coordinates), self.version + 1, None
        if kept is not None:
            self.prunings.append(kept)

    def measure(self, x: Array) -> Measurement:
        if self.at is None or not identical(x, self.at.point):
            self.at = self.evaluate(self._own(x))
        return self.at

    def _gradient(self, x: Array) -> Array:
        self.whole.latest = self.coordinates, self._own(x)  # A budget may end before it returns.
        return super()._gradient(x)

    def evaluate(self, x: Array) -> Measurement:
        """Measure afresh at an x that will never be changed."""
        self.monitor.work += self.size
        return self.restriction.measure(x)

    def margin(self, goal: Goal) -> float:
        """The share of `tol` to reach. The KKT check has its own dual point, so retries go on."""
        return _MARGIN * 0.3 ** min(goal.retries, 6)

    def report(self, now: Certificate) -> None:
        """Note a step, for the history, the callback and any stop before the next KKT check."""
        monitor, point = self.monitor, now.measurement.point
        self.whole.latest = self.coordinates, point
        if self.penalty.factor == self.problem.factor:
            monitor.record(now.fun + self.offset)
            if monitor.callback is not None:
                x, intercept = self.problem.decode(self.restriction.spread(point))
                monitor.notify(x, intercept, now.fun + self.offset)

    def load(self, x: Array, goal: Goal) -> tuple[State, Array, float]:
        at, own = self.measure(x), self.coordinates
        start = self.problem.oracle.start(self.restriction.spread(at.point))
        self.sweep_cost = self.restriction.sweep_cost() + VISIT * self.size
        self._subset = Subset.of(start.cache, start.x, own)
        start = Start(self._subset, start.x[own], start.constants[own], start.guaranteed)
        remaining = self.problem.certify(at, self.penalty).remaining(self.monitor.tol)
        share = max(0.3 * self.margin(goal) / max(remaining, 1.0), goal.shrink)
        return self._state(start, at), at.gradient, max(share, 1e-7 if self.quadratic else 1e-3)

    def unload(self, state: State) -> Array:
        return self.problem.oracle.leave(self._subset.whole)[self.coordinates]


@jit.kernel
def walk(state: State, x: Array, partials: Array) -> None:
    """Move a state to x, and read all its partials."""
    for i in range(state.n):
        state.set(i, x[i])
    for i in range(state.n):
        partials[i] = state.partial(i)
