"""A selector and an update rule, run exactly as named."""

import math
from typing import Any

import attrs

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.loop import FOREVER
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.run import Run
from compositecd.penalties.terms import Expansion
from compositecd.selectors.base import Selector
from compositecd.selectors.blocks import Blocks
from compositecd.selectors.sweeps import Cyclic
from compositecd.updates.base import Acceleration, UpdateRule
from compositecd.updates.gradient import Proximal

DEFAULT_EPOCHS = 100_000
_CHECK_SHARE = 0.25  # The work between two checks, as a share of all work so far.
_PATIENCE = 50  # Epochs without any progress before a run has stalled.


@attrs.frozen
class Method:
    selector: Selector
    update: UpdateRule
    acceleration: Acceleration | None = None

    @classmethod
    def of(cls, selector: Any, update: Any, acceleration: Any) -> "Method":
        """Check what a user has named, and fill in the rest."""
        _require("selector", selector, Selector, "Cyclic", "select")
        _require("update", update, UpdateRule, "Proximal", "apply")
        _require("acceleration", acceleration, Acceleration, "Anderson", "wrap")
        if selector is None:
            selector = (acceleration and acceleration.defaults()) or Cyclic()
        return cls(selector, Proximal() if update is None else update, acceleration)

    @property
    def name(self) -> str:
        parts = (self.selector, self.update, self.acceleration)
        return " + ".join(repr(part) for part in parts if part is not None)

    def rule(self, penalty: Expansion) -> UpdateRule:
        """The rule to run. Raises ValueError for a combination that cannot work."""
        rule = self.update
        if self.acceleration is not None:
            rule = self.acceleration.wrap(self.selector, rule)
        reason = rule.refusal(penalty)
        if reason is not None:
            raise ValueError(f"{self.name} cannot minimise this objective: {reason}")
        return rule

    def start(self, problem: Problem, point: Array, seed: Any) -> Run:
        selector = self.selector
        if problem.penalty.grouped:  # A prox cannot split a group, so each is one coordinate.
            selector = Blocks(problem.penalty.units, selector)  # type: ignore[union-attr]
        names = type(self.selector).__name__, type(self.update).__name__
        return Run(problem, point, selector, self.rule(problem.expansion), seed, names)


def _require(name: str, part: Any, base: type, example: str, method: str) -> None:
    if part is None:
        return
    if not isinstance(part, base):
        raise TypeError(
            f"{name} must be a cd.{base.__name__} instance, such as cd.{example}(), not {part!r}"
        )
    if getattr(type(part), method) is getattr(base, method) and not jit.is_builtin(part):
        raise TypeError(f"{type(part).__name__} must define {method}")


class Named:
    """Runs a method, with checks spaced so that they cost a small share of the time."""

    def __init__(
        self, method: Method, problem: Problem, point: Array, monitor: Monitor, seed: Any
    ) -> None:
        self.method, self.problem, self.monitor, self.seed = method, problem, monitor, seed
        self.name = method.name
        self.first = self.lowest = problem.require_finite(problem.check(point, monitor.tol))
        self.running: Run | None = None
        self._closest = math.inf
        self._progressed = 0

    def run(self) -> Certificate:
        monitor, certificate = self.monitor, self.first
        monitor.record(certificate.fun, certificate.distance(monitor.tol))
        if monitor.tol > 0 and certificate.distance(monitor.tol) <= 1:
            return certificate
        run = self.running = self.method.start(
            self.problem, self.first.measurement.point, self.seed
        )
        monitor.restart_clock()
        monitor.count_epochs(run.epoch, DEFAULT_EPOCHS)
        while True:
            work = run.state.work
            # A rule that reads no partials does no counted work, so selections also bring a check.
            selections = monitor.nit + max(run.epoch, int(_CHECK_SHARE * monitor.nit))
            self._advance(run, selections, work + max(run.state.n, int(_CHECK_SHARE * work)))
            certificate = self.problem.check(run.point(), monitor.tol)
            distance = certificate.distance(monitor.tol)
            monitor.record(certificate.fun, distance)
            if monitor.tol > 0 and distance <= 1:
                return certificate
            self._watch(run, certificate)
            run.rebuild()

    def _advance(self, run: Run, selections: int, work: int) -> None:
        monitor = self.monitor
        while monitor.nit < selections and run.state.work < work:
            monitor.poll()
            epoch_end = (monitor.nit // run.epoch + 1) * run.epoch if monitor.callback else FOREVER
            try:
                run.advance(min(selections, epoch_end, monitor.max_updates), work)
            finally:
                monitor.nit = run.state.iteration
            if monitor.nit == epoch_end:
                fun = run.value()
                monitor.record(fun)
                monitor.notify(*self.problem.decode(run.point()), fun)

    def _watch(self, run: Run, now: Certificate) -> None:
        """Raise Stop if going on is pointless."""
        monitor, lowest, (selector, rule) = self.monitor, self.lowest, run.names
        slack = 16 * max(now.rounding, lowest.rounding)
        if not now.fun < self.first.fun + 1e12 * (self.first.scale + slack):
            reason = f"{rule} took f from {self.first.fun:.6g} to {now.fun:.6g}; shorten its step"
            raise Stop(Status.DIVERGED, reason)
        if run.monotone and now.fun > lowest.fun + slack + 1e-9 * abs(lowest.fun):
            raise Stop(
                Status.DIVERGED,
                f"{rule} says that it is monotone, but f rose from {lowest.fun:.10g} to "
                f"{now.fun:.10g}; check its step, and any Lipschitz constants that you gave",
            )
        distance = now.distance(1.0)
        if now.fun < lowest.fun - slack or distance < 0.99 * self._closest:
            self._progressed, self._closest = monitor.nit, min(distance, self._closest)
        if now.fun <= lowest.fun + slack:
            self.lowest = now
        if monitor.tol == 0:
            return
        if not self.first.scale * monitor.tol < now.scale < self.first.scale / monitor.tol:
            if self.problem.escape(now) is not None:
                raise Stop(Status.NO_MINIMISER, "")
        if monitor.nit > 2 * self._progressed + _PATIENCE * run.epoch:
            if now is not self.lowest:
                raise Stop(
                    Status.DIVERGED, f"{rule} keeps f above its best value; shorten its step"
                )
            unit = "block" if self.problem.penalty.grouped else "coordinate"
            raise Stop(
                Status.STALLED,
                f"f has stopped falling, though {unit} {now.worst} is not optimal; check that "
                f"{selector} selects it and that {rule} moves it, or loosen tol",
            )

    def best(self) -> Certificate:
        if self.running is None:
            return self.lowest
        now = self.problem.check(self.running.point(), self.monitor.tol)
        return now if now.fun <= self.lowest.fun + 16 * self.lowest.rounding else self.lowest
