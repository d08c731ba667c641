"""Which strategy runs when no method is named."""

import math
from typing import Any

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.verdict import TOO_LARGE
from compositecd.strategies.auto import Automatic
from compositecd.strategies.base import Strategy
from compositecd.strategies.method import Method
from compositecd.strategies.named import Named
from compositecd.strategies.refinement import Refinement
from compositecd.updates.anderson import Anderson

_FURTHER = 1e-4  # Times `tol`.


def strategy_for(
    method: Method | None, problem: Problem, point: Array | None, monitor: Monitor, seed: Any,
    *, summarise: bool = True,
) -> Strategy:  # fmt: skip
    """`point` is the start, or None for the default."""
    if method is None:
        return Fastest(problem, point, monitor, seed, summarise=summarise)

    def reference(start: Array, own: Monitor) -> Strategy:
        return Fastest(problem, start, own, seed, summarise=False)

    point = problem.point(None) if point is None else point
    return Named(method, problem, point, monitor, seed, reference)


def models_pay(problem: Problem) -> bool:
    """Whether steps on models of g beat coordinate steps on g itself."""
    restriction = problem.oracle.restriction()
    return not problem.oracle.direct and (restriction.has_hessian or restriction.opaque)


class Fastest:
    """Tries a summary of the data where one pays, then the data, and refines what is unproved."""

    def __init__(
        self,
        problem: Problem,
        point: Array | None,
        monitor: Monitor,
        seed: Any,
        *,
        summarise: bool = True,
        refine: bool = False,
    ) -> None:
        """`refine` says that coordinate steps have already done what they can."""
        self.source, self.monitor, self.seed = problem, monitor, seed
        monitor.count_epochs(problem.penalty.count)
        self._first = ""
        if refine or (problem.expansion.differentiable and problem.oracle.factorises_cheaply()):
            start = problem.point(None) if point is None else point
            self.problem = problem
            self.strategy: Strategy = Refinement(problem, start, monitor)
        else:
            summary = problem.summarised(1) if summarise else None
            self.strategy = self._on(summary or problem, point)

    def _on(self, problem: Problem, point: Array | None) -> Strategy:
        self.problem = problem
        if models_pay(problem):
            return Automatic(problem, problem.measure(point), self.monitor, self.seed)
        point = problem.point(None) if point is None else point
        method = Method.of(None, None, Anderson())
        return Named(method, problem, point, self.monitor, self.seed, None)

    @property
    def name(self) -> str:
        name = self._first + self.strategy.name
        return name if name.startswith("auto") else f"auto: {name}"

    def run(self) -> Certificate:
        try:
            return self._refined()
        except Stop as stop:
            if stop.status is not Status.STALLED or not self.source.expansion.parts:
                raise
        # Newton steps cannot follow every kink of a user's h, so coordinate steps go further.
        point, tol = self.strategy.best().measurement.point, self.monitor.tol
        self._first = ""
        self.strategy, self.monitor.tol = self._on(self.source, point), _FURTHER * tol
        if isinstance(self.strategy, Automatic):
            self.strategy.patient = True
        try:
            self._attempt()
        finally:
            self.monitor.tol = tol
        return self._refined()

    def _attempt(self) -> Certificate:
        try:
            return self.strategy.run()
        except Stop as stop:
            if stop.status is not Status.STALLED:
                raise
            return self.strategy.best()

    def _refined(self) -> Certificate:
        source, tol = self.source, self.monitor.tol
        while not isinstance(self.strategy, Refinement):
            found = self._attempt()
            if self.problem.proves(found, tol) and self.problem.trusts(found, tol):
                return found
            if self.problem is source and found.rounding == math.inf:
                raise Stop(Status.DIVERGED, TOO_LARGE)
            point = self.problem.oracle.expanded(found.measurement.point)
            if self.problem is source or found.gap is None:
                self._first = f"{self.strategy.name} + "
                self.strategy, self.problem = Refinement(source, point, self.monitor), source
            else:
                self.strategy = self._on(source, point)
        return self.strategy.run()

    def best(self) -> Certificate:
        found = self.strategy.best()
        if self.problem.trusts(found, self.monitor.tol):
            return found
        point, self.problem = self.problem.oracle.expanded(found.measurement.point), self.source
        return self.source.check(point, self.monitor.tol)
