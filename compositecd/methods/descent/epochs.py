"""`Descent` as the outermost method: the loop on all of f, with a test now and then."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.run import Run
from compositecd.methods.descent.threads import Synchronous
from compositecd.methods.driver import DEFAULT_EPOCHS, Context, Prover

RUNAWAY = 1e12
"""A run has diverged once f has risen by so many times its first scale."""
_HISTORY_SHARE = 0.1  # The selections between two records, as a share of all so far.
_POSTPONEMENT = 16  # How many times the work may multiply without a check.
_PATIENCE = 50  # In epochs.

Running = Run | Synchronous


def has_stalled(run: Running, progressed: int) -> bool:
    """Whether the wait since selection number `progressed` exceeds all before it, with patience."""
    return run.iteration > 2 * progressed + _PATIENCE * run.epoch


class Epochs:
    """Its tests are spaced so that they cost a small share of the time."""

    def __init__(
        self, begin: Callable[[Problem, Array, Any], Running], problem: Problem, point: Array,
        context: Context,
    ) -> None:  # fmt: skip
        self.begin, self.problem, self.seed = begin, problem, context.seed
        self.prover, monitor = Prover(problem, context), context.monitor
        self.monitor = monitor
        at = problem.oracle.origin()
        if at is None or not np.array_equal(at.point, point):
            at = problem.oracle.measure(point)
        first = problem.require_finite(problem.confirmed(problem.certify(at), monitor.tol))
        self.first = self.lowest = first
        self.running: Running | None = None
        at = first.measurement  # f can start at 0, so what one step could gain also counts.
        gains = np.divide(at.gradient**2, at.squares, np.zeros(len(at.point)), where=at.squares > 0)
        self._scale = first.scale + first.rounding + gains.max() / (at.curvature or 1.0)
        self._closest = math.inf
        self._progressed = 0
        self._mark = 0, first.fun

    def run(self) -> Certificate:
        monitor, certificate = self.monitor, self.first
        monitor.record(certificate.fun, certificate.distance(monitor.tol))
        if monitor.tol > 0 and (proof := self.prover.proof(certificate)) is not None:
            return proof
        run = self.running = self.begin(self.problem, self.first.measurement.point, self.seed)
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
            if monitor.tol > 0 and (proof := self.prover.proof(certificate)) is not None:
                return proof
            self._watch(run, certificate)
            slow = run.guaranteed and not distance < 0.9 * before  # Perhaps from rounding.
            if slow or not (run.guaranteed or isinstance(run, Run)):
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
                monitor.nit, monitor.work = run.iteration, run.work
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
        if now.fun > self.first.fun + RUNAWAY * self._scale or now.fun == math.inf:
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
            if (why := self.problem.recession(now)) is not None:
                raise Stop(Status.NO_MINIMISER, why)
        if has_stalled(run, self._progressed):
            if now is not self.lowest:
                reason = f"{rule} keeps f above its best value; shorten its step"
                raise Stop(Status.DIVERGED, reason)
            unit = "block" if self.problem.penalty.grouped else "coordinate"
            raise Stop(
                Status.STALLED,
                f"f has stopped falling, though {unit} {now.worst} is not optimal; check that "
                f"{selector} selects it and that {rule} moves it, or loosen tol. If columns are "
                "far from zero or nearly collinear, use standardize=True or name no method",
            )

    def best(self) -> Certificate:
        found, tol = self.lowest, self.monitor.tol
        if self.running is not None:
            now = self.problem.check(self.running.point(), tol)
            found = now if now.fun <= found.fun + 16 * found.rounding else found
        return self.prover.judged(found)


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
