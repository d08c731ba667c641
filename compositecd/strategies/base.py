"""What the front ends ask of a strategy."""

from typing import Protocol

import attrs

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import History, Result, Status
from compositecd.engine.verdict import judge


class Strategy(Protocol):
    problem: Problem
    """The problem that its certificates describe."""

    @property
    def name(self) -> str: ...

    def run(self) -> Certificate:
        """Return a certificate that meets the tolerance, or raise `Stop`."""

    def best(self) -> Certificate:
        """The best point so far, judged on all coordinates. `run` may have stopped anywhere."""


@attrs.define(eq=False)
class Outcome:
    """A strategy's last certificate, judged."""

    problem: Problem
    certificate: Certificate
    status: Status
    message: str
    nit: int
    method: str

    @classmethod
    def of(
        cls, strategy: Strategy, certificate: Certificate, monitor: Monitor, stop: Stop | None
    ) -> Outcome:
        verdict = judge(strategy.problem, certificate, monitor.tol, stop)
        return cls(strategy.problem, certificate, *verdict, monitor.nit, strategy.name)

    @property
    def point(self) -> Array:
        """The point, in the coordinates of the data and not of a summary."""
        return self.problem.oracle.expanded(self.certificate.measurement.point)

    def result(self, history: History) -> Result:
        certificate, oracle = self.certificate, self.problem.oracle
        return Result(
            *self.problem.answer(certificate), certificate.fun, certificate.gap,
            certificate.residual, self.status, self.message, self.nit, history, self.method,
            oracle.names, oracle.round_trips(),
        )  # fmt: skip


def conclude(strategy: Strategy, monitor: Monitor) -> Outcome:
    """Run a strategy until it succeeds or stops."""
    try:
        return Outcome.of(strategy, strategy.run(), monitor, None)
    except Stop as stop:
        return Outcome.of(strategy, strategy.best(), monitor, stop)
