"""A selector and an update rule, run exactly as named."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.run import Run
from compositecd.penalties.terms import Expansion
from compositecd.selectors.base import Selector
from compositecd.selectors.blocks import Blocks
from compositecd.selectors.shares import shared
from compositecd.selectors.sweeps import Cyclic
from compositecd.strategies.threads import Asynchronous, Synchronous
from compositecd.updates.base import Acceleration, UpdateRule
from compositecd.updates.gradient import Proximal

DEFAULT_EPOCHS = 100_000
MOST_THREADS = 64  # Each has its own copy of x and of the caches.
_HISTORY_SHARE = 0.1  # The selections between two records, as a share of all so far.
_POSTPONEMENT = 16  # How many times the work may multiply without a check.
_PATIENCE = 50  # Epochs without any progress before a run has stalled.

Running = Run | Synchronous


@attrs.frozen
class Method:
    selector: Selector
    update: UpdateRule
    acceleration: Acceleration | None = None
    threads: int = 1
    asynchronous: bool = False

    @classmethod
    def of(cls, selector: Any, update: Any, acceleration: Any) -> "Method":
        """Check what a user has named, and fill in the rest."""
        _require("selector", selector, Selector, "Cyclic", "select")
        _require("update", update, UpdateRule, "Proximal", "apply")
        _require("acceleration", acceleration, Acceleration, "Anderson", "wrap")
        if selector is None:
            selector = (acceleration and acceleration.defaults()) or Cyclic()
        return cls(selector, Proximal() if update is None else update, acceleration)

    def on(self, threads: int, asynchronous: bool) -> "Method":
        if threads > MOST_THREADS:
            raise ValueError(f"threads must be at most {MOST_THREADS} with a named method")
        return attrs.evolve(self, threads=threads, asynchronous=asynchronous)

    @property
    def name(self) -> str:
        parts = (self.selector, self.update, self.acceleration)
        name = " + ".join(repr(part) for part in parts if part is not None)
        manner = "asynchronous " if self.asynchronous else ""
        return name if self.threads == 1 else f"{name} on {self.threads} {manner}threads"

    def rule(self, penalty: Expansion) -> UpdateRule:
        """The rule to run. Raises ValueError for a combination that cannot work."""
        rule = self.update
        if self.acceleration is not None and self.threads > 1:
            raise ValueError(
                f"{self.acceleration!r} moves all coordinates at once, so threads cannot share "
                "them out; leave out threads or the acceleration"
            )
        if self.acceleration is not None:
            rule = self.acceleration.wrap(self.selector, rule)
        reason = rule.refusal(penalty)
        if reason is not None:
            raise ValueError(f"{self.name} cannot minimise this objective: {reason}")
        return rule

    def start(self, problem: Problem, point: Array, seed: Any) -> Run:
        return self._start(problem, point, self.selector, self.rule(problem.expansion), seed)

    def start_threads(self, problem: Problem, point: Array, seed: Any) -> Synchronous:
        def start(rule: UpdateRule, seed: int, lane: int) -> Run:
            selector = shared(self.selector, lane, self.threads)
            return self._start(problem, point, selector, rule, seed)

        manner = Asynchronous if self.asynchronous else Synchronous
        return manner(start, self.rule(problem.expansion), self.threads, seed)

    def _start(
        self, problem: Problem, point: Array, selector: Selector, rule: UpdateRule, seed: Any
    ) -> Run:
        if problem.penalty.grouped:  # A prox cannot split a group, so each is one coordinate.
            selector = Blocks(problem.penalty.units, selector)  # type: ignore[union-attr]
        return Run(problem, point, selector, rule, seed, (_name(self.selector), _name(self.update)))


def _name(part: Any) -> str:
    """The class's name, with those of any parts inside it, as in Repeat(Mine)."""
    fields = attrs.astuple(part, recurse=False) if attrs.has(type(part)) else ()
    inner = ", ".join(_name(each) for each in fields if isinstance(each, Selector | UpdateRule))
    return type(part).__name__ + (f"({inner})" if inner else "")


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
        self.running: Running | None = None
        at = self.first.measurement  # f can start at 0, so what one step could gain also counts.
        gains = np.divide(at.gradient**2, at.squares, np.zeros(len(at.point)), where=at.squares > 0)
        self._scale = self.first.scale + self.first.rounding + gains.max() / (at.curvature or 1.0)
        self._closest = math.inf
        self._progressed = 0
        self._mark = 0, self.first.fun

    def run(self) -> Certificate:
        monitor, certificate = self.monitor, self.first
        monitor.record(certificate.fun, certificate.distance(monitor.tol))
        if monitor.tol > 0 and certificate.distance(monitor.tol) <= 1:
            return certificate
        start = self.method.start if self.method.threads == 1 else self.method.start_threads
        run = self.running = start(self.problem, self.first.measurement.point, self.seed)
        monitor.restart_clock()
        monitor.count_epochs(run.epoch, DEFAULT_EPOCHS)
        run.deadline = monitor.began + monitor.max_time
        growth, distance = 1.0, certificate.distance(monitor.tol or 1.0)
        while True:
            nit, before = run.iteration, distance
            self._approach(run, growth)
            certificate = self.problem.check(run.point(), monitor.tol)
            distance = certificate.distance(monitor.tol or 1.0)
            monitor.record(certificate.fun, distance)
            if monitor.tol > 0 and distance <= 1:
                return certificate
            self._watch(run, certificate)
            if not (distance < 0.9 * before and run.guaranteed):
                run.rebuild()
            if monitor.tol > 0:
                growth = _growth(run, run.iteration - nit, before, distance)

    def _approach(self, run: Running, growth: float) -> None:
        """Add `growth` times the work so far. Go on while f falls too fast for a check to pass."""
        monitor, size = self.monitor, self.problem.oracle.size
        latest = _POSTPONEMENT * max(run.work, 8 * size)
        while True:
            # A rule that reads no partials does no counted work, so selections also bring a check.
            selections = _epoch_after(run, growth * run.iteration)
            work = run.work + max(size, int(growth * run.work))
            while run.iteration < selections and run.work < work:
                (nit, before), fun = self._mark, self._advance(run, selections, work)
            fall = (before - fun) / max((run.iteration - nit) / run.epoch, 1.0)
            falling = fall > max(monitor.tol, 1e-13) * abs(fun)
            if not (falling and run.guaranteed and run.work < latest):
                return
            growth = _HISTORY_SHARE

    def _advance(self, run: Running, selections: int, work: int) -> float:
        """Run to either total or to the next record of the history, and return f there."""
        monitor, arrived = self.monitor, False
        mark = _epoch_after(run, 0 if monitor.callback else _HISTORY_SHARE * run.iteration)
        while not arrived:
            monitor.poll()
            try:
                arrived = run.advance(min(selections, mark, monitor.max_updates), work)
            finally:
                monitor.nit = run.iteration
        fun = run.value()
        self._mark = monitor.nit, fun
        monitor.record(fun)
        if monitor.callback and monitor.nit == mark:
            monitor.notify(*self.problem.decode(run.point()), fun)
        return fun

    def _watch(self, run: Running, now: Certificate) -> None:
        """Raise Stop if going on is pointless."""
        monitor, lowest, (selector, rule) = self.monitor, self.lowest, run.names
        slack = 16 * max(now.rounding, lowest.rounding)
        if now.fun > self.first.fun + 1e12 * self._scale or now.fun == math.inf:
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


def _epoch_after(run: Running, selections: float) -> int:
    """The last end of an epoch within so many more selections, or else the next end."""
    epochs = max(int((run.iteration + selections) / run.epoch), run.iteration // run.epoch + 1)
    return epochs * run.epoch


def _growth(run: Running, gap: int, before: float, distance: float) -> float:
    """The work until the next check, as a share of all so far: what the present rate needs."""
    most = 1.0 if run.iteration < 16 * run.epoch else 0.5
    if not 1.0 < distance < before < math.inf:
        return most
    needed = gap * math.log(distance) / max(math.log(before / distance), 1e-9)
    return min(max(needed / run.iteration, 0.1), most)
