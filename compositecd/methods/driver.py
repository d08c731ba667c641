"""From a method to an answer: advance it, test all coordinates, and stop on a proof."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.correction import transferred
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import History, Result, Status
from compositecd.engine.verdict import judge
from compositecd.methods.base import Goal, Method, code
from compositecd.methods.subproblems import Whole
from compositecd.smooth.oracle import Measurement

DEFAULT_EPOCHS = 100_000
_PATIENCE = 4  # Rounds without progress before the solve has stalled.
_SUSPICIOUS = 1e-3  # The residual under which to ask whether f has a minimiser.
_SPARE = 0.01  # The share of `tol` that the bound on f* may take.

type Beginning = Array | Measurement | None
"""A point, perhaps already measured, or None for the default."""


class Solver(Protocol):
    """A method at work on one problem."""

    @property
    def problem(self) -> Problem:
        """The problem that its certificates describe."""

    def run(self) -> Certificate:
        """Return a certificate that meets the tolerance, or raise `Stop`."""

    def best(self) -> Certificate:
        """The best point so far, judged on all coordinates. `run` may have stopped anywhere."""


@attrs.frozen
class Context:
    monitor: Monitor
    seed: Any
    reference: Callable[[Problem, Array, Monitor], Solver] | None
    """What bounds f* where a gradient proves nothing; or None to leave that to the caller."""
    provisional: bool = False
    """Whether Newton refinement is waiting to take over from slow progress."""


def solver_for(method: Method, problem: Problem, start: Beginning, context: Context) -> Solver:
    """A method that runs a whole solve in its own way has a `_solver` that takes the same."""
    own = getattr(method, "_solver", None)
    return Rounds(method, problem, start, context) if own is None else own(problem, start, context)


def point_of(problem: Problem, start: Beginning) -> Array:
    if isinstance(start, Measurement):
        return start.point
    return problem.point(None) if start is None else start


def attempt(solver: Solver) -> Certificate:
    """Run until it succeeds or stalls."""
    try:
        return solver.run()
    except Stop as stop:
        if stop.status is not Status.STALLED:
            raise
        return solver.best()


class Prover:
    """Where the gradient alone proves nothing, it has f* bounded once, from a copy of x."""

    def __init__(self, problem: Problem, context: Context) -> None:
        self.problem, self.monitor, self.reference = problem, context.monitor, context.reference
        self._optimum: Certificate | None = None

    def proof(self, found: Certificate) -> Certificate | None:
        problem, tol = self.problem, self.monitor.tol
        if found.distance(tol) <= 1:
            if self.reference is None or problem.proves(found, tol):
                return found
            self._bound_optimum(found)
            if problem.proves(found := self._against_optimum(found), tol):
                return found
        elif self.reference and found.residual < _SUSPICIOUS and problem.may_recede(found):
            self._bound_optimum(found)  # Coordinate steps would take for ever to run off.
        return None

    def judged(self, found: Certificate) -> Certificate:
        """With the best evidence that there is."""
        if self._optimum is None or self.problem.proves(found, self.monitor.tol):
            return found
        return self._against_optimum(found)

    def _bound_optimum(self, found: Certificate) -> None:
        if self._optimum is not None or self.reference is None:
            return
        point, monitor = found.measurement.point, self.monitor
        for tol in (_SPARE * monitor.tol, monitor.tol):
            own = Monitor(tol, monitor.bar, max_time=monitor.max_time, began=monitor.began)
            try:
                self._optimum = self.reference(self.problem, point, own).run()
                return
            except Stop as stop:
                if stop.status is not Status.STALLED or tol == monitor.tol:
                    raise

    def _against_optimum(self, found: Certificate) -> Certificate:
        problem, optimum = self.problem, self._optimum
        assert optimum is not None
        taylor = problem.oracle.taylor(problem.oracle.uncentred(found.measurement.point))
        if not taylor.value < math.inf:
            return found
        own = transferred(problem, taylor, optimum, self.monitor.tol)
        if own.gap is not None:  # The two points may lie far apart along a null direction.
            away = taylor.point - problem.oracle.uncentred(optimum.measurement.point)
            own.gap += float(taylor.slack @ np.abs(away))
        own.measurement, own.residual, own.corrected = found.measurement, found.residual, True
        return own


class Rounds:
    """The solver for any method that has an `advance`."""

    def __init__(
        self, method: Method, problem: Problem, start: Beginning, context: Context
    ) -> None:
        self.problem, self.monitor, self.context = problem, context.monitor, context
        self.method = method
        self.whole = Whole(problem, self.monitor, context.seed, provisional=context.provisional)
        self.restart(start if isinstance(start, Measurement) else problem.measure(start))
        problem.require_finite(self.whole.now)
        self.running = self.whole.started(method)
        default = DEFAULT_EPOCHS if context.reference else math.inf
        self.monitor.count_epochs(problem.penalty.count, default)

    def restart(self, at: Measurement) -> None:
        """Begin another solve, perhaps with another h."""
        whole = self.whole
        whole.rounds, whole.spent, whole.factor = 0, 0.0, 1.0
        self.lowest, self.prover = whole.accept(at), Prover(self.problem, self.context)

    def run(self) -> Certificate:
        problem, monitor, whole, tol = self.problem, self.monitor, self.whole, self.monitor.tol
        lowest, closest, idle = math.inf, math.inf, 0
        while True:
            now = whole.now = problem.confirmed(whole.now, tol)
            if now.fun == math.inf:
                raise Stop(
                    Status.DIVERGED, f"f is not finite after {code(self.method)}; shorten its steps"
                )
            distance = now.distance(tol)
            monitor.record(now.fun, distance)
            if (proof := self.prover.proof(now)) is not None:
                return proof
            if now.fun <= self.lowest.fun + 16 * now.rounding:
                self.lowest = now
            # A reference may ask for more than `distance` shows, so the residual counts too.
            distance = now.residual if distance <= 1 else distance
            progressed = (
                now.fun < lowest - now.rounding - 1e-9 * now.scale or distance < 0.9 * closest
            )
            idle = 0 if progressed or whole.factor > 1 else idle + 1
            lowest, closest = min(lowest, now.fun), min(closest, distance)
            if idle >= _PATIENCE:
                raise Stop(Status.STALLED, "no step lowers f any further")
            monitor.poll()
            notified = monitor.notified
            whole.measure(whole.advanced(self.running, now.measurement.point, Goal()))
            whole.rounds += 1
            if monitor.callback is not None and monitor.notified == notified:
                monitor.notify(*problem.decode(whole.now.measurement.point), whole.now.fun)

    def best(self) -> Certificate:
        found, whole = self.lowest, self.whole
        if whole.now.fun < found.fun:
            found = whole.now
        if whole.latest is not None:
            point = np.zeros(whole.size)
            point[whole.latest[0]] = whole.latest[1]
            now = self.problem.check(point, self.monitor.tol)
            found = now if now.fun <= found.fun else found
        return self.prover.judged(found)


@attrs.define(eq=False)
class Outcome:
    """A solver's last certificate, judged."""

    problem: Problem
    certificate: Certificate
    status: Status
    message: str
    nit: int

    @classmethod
    def of(
        cls, solver: Solver, certificate: Certificate, monitor: Monitor, stop: Stop | None
    ) -> Outcome:
        verdict = judge(solver.problem, certificate, monitor.tol, stop)
        return cls(solver.problem, certificate, *verdict, monitor.nit)

    @property
    def point(self) -> Array:
        """The point, in the coordinates of the data and not of a summary."""
        return self.problem.oracle.expanded(self.certificate.measurement.point)

    def result(self, history: History, method: str) -> Result:
        certificate, oracle = self.certificate, self.problem.oracle
        return Result(
            *self.problem.answer(certificate), certificate.fun, certificate.gap,
            certificate.residual, self.status, self.message, self.nit, history, method,
            oracle.names, oracle.round_trips(),
        )  # fmt: skip


def conclude(solver: Solver, monitor: Monitor) -> Outcome:
    """Run a solver until it succeeds or stops."""
    try:
        return Outcome.of(solver, solver.run(), monitor, None)
    except Stop as stop:
        return Outcome.of(solver, solver.best(), monitor, stop)
