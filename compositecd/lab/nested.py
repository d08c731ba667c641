"""Records a method that nests, at each point that its solve would add to the history."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from compositecd.engine.monitor import Bar, Monitor, Stop
from compositecd.engine.result import Status
from compositecd.lab.recorder import Recorder
from compositecd.lab.trace import Ending
from compositecd.methods.auto import context_for
from compositecd.methods.base import Place
from compositecd.methods.driver import conclude, solver_for

_ENDINGS = {Status.DIVERGED: Ending.DIVERGED, Status.OUT_OF_BUDGET: Ending.OUT_OF_BUDGET}


@attrs.define(eq=False)
class _Watched(Monitor):
    watch: Callable[[Monitor, float], None] = attrs.field(kw_only=True)

    def record(self, fun: float, distance: float = math.inf) -> None:
        self.watch(self, fun)


class NestedRecorder(Recorder):
    """Its own tests of all coordinates are part of such a method, and so are on the clock."""

    def run(self) -> Ending:
        course, budget, optimum = self.course, self.budget, self.course.optimum
        problem, error = course.problem, optimum.error(course.finest)
        self.goal = optimum.value + error if optimum.known else -math.inf
        tol = min(max(0.1 * error / (abs(optimum.value) or 1.0), 1e-14), 1e-3)
        monitor = _Watched(
            tol, Bar(False, ""), budget.epochs, budget.updates, budget.seconds, watch=self._note
        )
        self.method.check(course.objective, Place.OUTERMOST)
        self.drew = False  # Only another seed's run can show that.
        method, context = self.method.resolved(problem), context_for(monitor, self.seed)
        outcome = conclude(solver_for(method, problem, course.start, context), monitor)
        self.point = outcome.point
        self.fun = problem.value(self.point)
        if len(self.rows) > 1:
            self.rows[-1] = *self.rows[-1][:3], self.fun
        if self.fun <= self.goal:
            return Ending.REACHED
        if outcome.status is Status.DIVERGED:
            self.message = outcome.message
        if monitor.work >= budget.work:
            return Ending.OUT_OF_BUDGET
        if outcome.status is Status.OUT_OF_BUDGET and monitor.nit < monitor.max_updates:
            return Ending.OUT_OF_TIME
        return _ENDINGS.get(outcome.status, Ending.STALLED)

    def _note(self, monitor: Monitor, fun: float) -> None:
        if monitor.nit and np.isfinite(fun):
            self.rows.append((monitor.nit, monitor.work, monitor.seconds, fun))
        self.notify()
        if fun <= self.goal or monitor.work >= self.budget.work:
            raise Stop(Status.STOPPED, "the comparison has seen enough")
