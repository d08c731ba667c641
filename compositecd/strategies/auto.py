"""The automatic method: Newton steps on a growing working set, checked on all coordinates."""

import math
from typing import Any

from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.smooth.oracle import Measurement
from compositecd.strategies.models import OVERHEAD
from compositecd.strategies.newton import Newton
from compositecd.strategies.working_set import WorkingSet

_PATIENCE = 4  # Rounds without progress before the solve has stalled.
_LONGEST = 250  # Likewise, rounds on one working set, however they progress.
_SUSPICIOUS = 2  # Rounds on one working set before looking for a way out to infinity.
_PULL = 1.1  # A unit joins the working set if this multiple of its partial would move it.
# How far a round shrinks the residual if the next is sure, or likely, to change the working set.
_SURE, _LIKELY = 0.1, 0.01
_MANY = 0.1  # A round that adds this share of the working set is likely not the last.
_SPARE = 0.3  # A round may go on for this share of the cost of checking all coordinates.
_WIDE = 2.0  # Coordinates for each row, beyond which a solve walks down from a stronger h.
_CRAWL, _REFINEMENT = 8, 15 * OVERHEAD  # Steps of `Refinement`, and what one costs in Python.
_STRIDE, _LEAST_STRIDE = 0.2, 0.7  # Of that walk, as ratios of strengths.


class Automatic:
    patient = False
    """Whether to go on however slow the progress."""

    def __init__(self, problem: Problem, start: Measurement, monitor: Monitor, seed: Any) -> None:
        self.problem, self.monitor = problem, monitor
        self.restriction = problem.oracle.restriction()
        self.working = WorkingSet(problem, self.restriction)
        self.newton = Newton(problem, self.restriction, self.working.penalty, monitor, seed)
        self.whole = problem.require_finite(problem.certify(start))
        """The latest judgement of all coordinates."""

    @property
    def name(self) -> str:
        steps = "a quadratic model" if self.restriction.constant else "proximal Newton"
        return f"auto: working set + {steps} + {self.newton.model.name}"

    def run(self) -> Certificate:
        problem, monitor, tol = self.problem, self.monitor, self.monitor.tol
        lowest, closest, idle, same = math.inf, math.inf, 0, 0
        restriction, factor, newton = self.restriction, math.inf, self.newton
        newton.spent = 0.0
        while True:
            whole = self.whole = problem.confirmed(self.whole, tol)
            distance = whole.distance(tol)
            monitor.record(whole.fun, distance)
            if distance <= 1:
                return whole
            progressed = (
                whole.fun < lowest - whole.rounding - 1e-9 * whole.scale or distance < 0.9 * closest
            )
            idle = 0 if progressed or 1 < factor < math.inf else idle + 1
            lowest, closest = min(lowest, whole.fun), min(closest, distance)
            if idle >= _PATIENCE or same > _LONGEST or self._crawls():
                raise Stop(Status.STALLED, "no step lowers f any further")
            suspicious = same >= _SUSPICIOUS and same.bit_count() == 1
            if (problem.oracle.caveat or suspicious) and (reason := problem.escape(whole)):
                raise Stop(Status.NO_MINIMISER, reason)
            monitor.poll()
            at = whole.measurement
            factor = self._walk(whole, factor)
            added, crowded = self.renew(at, _PULL / factor)
            same = 0 if added else same + 1
            self.working.penalty.aim(problem.terms, factor * problem.factor)
            if factor > 1 and monitor.callback is not None:
                monitor.notify(*problem.decode(at.point), whole.fun)
            elif not problem.expansion.nonnegative:  # A user's h may not vanish at zero.
                inside = self.working.penalty.total(at.point[self.restriction.coordinates])
                self.newton.offset = whole.fun - at.value - inside
            many = added > _MANY * len(self.working.units) and not self.working.complete
            shrink = _SURE if crowded or factor > 1 else _LIKELY if many else 0.0
            start = restriction.narrowed(at, 0.1 * whole.residual)
            local = self.newton.minimise(start, shrink, same, _SPARE * restriction.survey_cost)
            snapshot = restriction.snapshot(local.measurement)
            self.whole = problem.certify(restriction.survey([snapshot])[0])
            self.newton.latest = None

    def _crawls(self) -> bool:
        """Whether the work so far would have paid for several steps of `Refinement`."""
        spare = self.newton.spent / _CRAWL - _REFINEMENT
        replaceable = self.problem.convex and not self.patient
        return replaceable and spare > 0 and spare > self.restriction.newton_cost()

    def _walk(self, whole: Certificate, factor: float) -> float:
        """A multiple of h to solve for on the way, which keeps the support small.

        That is faster on wide data, and leads a nonconvex h to a better minimum.
        """
        if not (self.problem.penalty_convex or self.working.takes_all):
            factor = _LEAST_STRIDE * (
                factor if factor < math.inf else self._holding(whole.measurement)
            )
            return factor if factor > 1.1 else 1.0
        wide = self.problem.oracle.size > _WIDE * self.restriction.rank
        if not (wide and whole.gap is not None and 0 < whole.share < 1) or self.working.takes_all:
            return 1.0
        factor = min(_STRIDE / whole.share, _LEAST_STRIDE * factor)
        return factor if factor > 1.3 else 1.0

    def _holding(self, at: Measurement) -> float:
        """About the least multiple of h that lets no penalised unit move, or 1 for a warm start."""
        free, _, support = self.working.candidates(at, at.gradient, 1e-12)
        factor, count = 1.0, len(free)
        while support <= self.problem.oracle.intercepts and factor < 1e3:
            if len(self.working.candidates(at, at.gradient, 1 / factor)[0]) <= count:
                break
            factor /= _LEAST_STRIDE
        return factor

    def renew(self, at: Measurement, pull: float) -> tuple[int, bool]:
        kept, added, crowded = self.working.renew(at, at.gradient, pull)
        if kept is not None:
            self.newton.keep(kept)
        return added, crowded

    def best(self) -> Certificate:
        latest = self.newton.latest
        if latest is None or len(latest.point) != len(self.restriction.coordinates):
            return self.whole
        now = self.problem.check(self.restriction.spread(latest.point), self.monitor.tol)
        return now if now.fun <= self.whole.fun else self.whole
