"""Which strategy runs when no method is named."""

from typing import Any

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.strategies.auto import Automatic
from compositecd.strategies.base import Strategy
from compositecd.strategies.method import Method
from compositecd.strategies.named import Named
from compositecd.updates.anderson import Anderson


def strategy_for(
    method: Method | None, problem: Problem, point: Array | None, monitor: Monitor, seed: Any,
    *, summarise: bool = True,
) -> Strategy:  # fmt: skip
    """`point` is the start, or None for the default."""
    if method is None:
        return Fastest(problem, point, monitor, seed, summarise=summarise)
    return Named(method, problem, problem.point(None) if point is None else point, monitor, seed)


def models_pay(problem: Problem) -> bool:
    """Whether steps on models of g beat coordinate steps on g itself."""
    restriction = problem.oracle.restriction()
    return not problem.oracle.direct and (restriction.has_hessian or restriction.opaque)


class Fastest:
    """Tries a summary of the data first where one pays, and the data itself if that is unsure."""

    def __init__(
        self,
        problem: Problem,
        point: Array | None,
        monitor: Monitor,
        seed: Any,
        *,
        summarise: bool = True,
    ) -> None:
        self.source, self.monitor, self.seed = problem, monitor, seed
        monitor.count_epochs(problem.penalty.count)
        summary = problem.summarised(1) if summarise else None
        self.strategy = self._on(summary or problem, point)

    def _on(self, problem: Problem, point: Array | None) -> Strategy:
        self.problem = problem
        if models_pay(problem):
            return Automatic(problem, problem.measure(point), self.monitor, self.seed)
        return strategy_for(
            Method.of(None, None, Anderson()), problem, point, self.monitor, self.seed
        )

    @property
    def name(self) -> str:
        name = self.strategy.name
        return name if name.startswith("auto") else f"auto: {name}"

    def run(self) -> Certificate:
        if self.problem is not self.source:
            try:
                found = self.strategy.run()
                if self.problem.trusts(found, self.monitor.tol):
                    return found
            except Stop as stop:
                if stop.status is not Status.STALLED:
                    raise
                found = self.strategy.best()
            self.strategy = self._on(
                self.source, self.problem.oracle.expanded(found.measurement.point)
            )
        return self.strategy.run()

    def best(self) -> Certificate:
        found = self.strategy.best()
        if self.problem.trusts(found, self.monitor.tol):
            return found
        point, self.problem = self.problem.oracle.expanded(found.measurement.point), self.source
        return self.source.check(point, self.monitor.tol)
