"""Solving for a falling sequence of strengths, each from the answer before."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.penalties.strength import Family
from compositecd.penalties.terms import Expansion
from compositecd.smooth.oracle import Measurement
from compositecd.strategies.auto import Automatic
from compositecd.strategies.base import Outcome, conclude
from compositecd.strategies.fastest import Fastest, models_pay, strategy_for
from compositecd.strategies.method import Method
from compositecd.strategies.sweeps import NO_GUESS
from compositecd.strategies.threshold import threshold

_PULL = 1.05  # How much a forecast of the gradient is inflated.
_ATTEMPTS = 3  # In a batch, before a strength is solved on its own.
_REMEMBERED = 4  # Answers kept for forecasts.


class Continuation:
    """Solves a batch of strengths on one working set, then checks them all in one pass."""

    def __init__(
        self, source: Problem, family: Family, method: Method | None,
        monitor: Monitor, seed: Any, count: int, start: Array | None = None,
    ) -> None:  # fmt: skip
        self.source, self.family, self.method = source, family, method
        self.monitor, self.seed, self.start = monitor, seed, start
        self.problem = (source.summarised(count) if method is None else None) or source
        self.whole = self.problem.measure(start)
        """The latest answer, measured on all coordinates."""
        self._bound: dict[float, tuple[Expansion, Any]] = {}

    def use(self, strength: float) -> None:
        """Give the problem this strength."""
        factor = strength if self.family.proportional and 1e-150 < strength < 1e150 else 1.0
        if strength / factor not in self._bound:
            expansion = self.family.at(strength / factor).expand(self.source.oracle.shape)
            self._bound[strength / factor] = expansion, expansion.bind(self.problem.oracle.scale)
        self.problem.use(*self._bound[strength / factor], factor)

    def largest(self) -> tuple[float, bool]:
        """The top of a grid, as `threshold` gives it, with the free coordinates at their best."""
        tried = 0.0
        for _ in range(30):
            strength, exact = threshold(self.problem, self.use, self.whole)
            self._bound.clear()
            if 0 < tried and (strength <= tried or not exact):
                break
            tried = 2 * strength or 1.0
            self.use(tried)
            monitor = Monitor(1e-11, self.monitor.bar, max_time=self.monitor.max_time)
            point = self.whole.point
            strategy = (
                Automatic(self.problem, self.whole, monitor, self.seed)
                if models_pay(self.problem)
                else Fastest(self.problem, point, monitor, self.seed)
            )
            self.whole = conclude(strategy, monitor).certificate.measurement
        else:
            if self.start is not None:  # g keeps x off zero, which is outside its domain.
                raise ValueError("no strength holds x at zero, so pass the strengths to try")
        return strength, exact

    def outcomes(self, strengths: Array) -> Iterator[tuple[int, Outcome]]:
        """Each strength's position and outcome, nearly in order."""
        if self.method is None and models_pay(self.problem):
            yield from self._batched(strengths.tolist())
            return
        point = self.problem.point(None) if self.method and self.start is None else self.whole.point
        for k, strength in enumerate(strengths.tolist()):
            self.use(strength)
            self._bound.pop(strength, None)
            outcome = self._alone(point)
            point = outcome.point
            yield k, outcome

    def _alone(self, point: Array, unproved: Outcome | None = None) -> Outcome:
        """Solve on the data itself, with the penalty that is in use."""
        source, monitor = self.source, self.monitor
        monitor.begin_again(unproved.nit if unproved else 0)
        source.use(self.problem.expansion, self.problem.terms, self.problem.factor)
        if unproved is None or (
            self.problem is not source and unproved.certificate.gap is not None
        ):
            strategy = strategy_for(self.method, source, point, monitor, self.seed, summarise=False)
            return conclude(strategy, monitor)
        refining = Fastest(source, point, monitor, self.seed, refine=True)
        return attrs.evolve(conclude(refining, monitor), method=unproved.method)

    def _batched(self, strengths: list[float]) -> Iterator[tuple[int, Outcome]]:
        problem, monitor = self.problem, self.monitor
        self.use(strengths[0])
        auto = Automatic(problem, self.whole, monitor, self.seed)
        monitor.count_epochs(problem.penalty.count)
        known: list[tuple[float, Measurement]] = []
        waiting = [_Stage(0, strengths[0], self.whole, attempts=_ATTEMPTS)]
        following, size = 1, 2
        while waiting or following < len(strengths):
            if waiting and waiting[0].attempts >= _ATTEMPTS:
                batch, waiting = waiting[:1], waiting[1:]
                outcomes: list[Outcome | None] = [self._single(auto, batch[0])]
            else:
                new = range(following, min(len(strengths), following + max(size - len(waiting), 0)))
                batch, waiting = waiting + [_Stage(k, strengths[k], None) for k in new], []
                following += len(new)
                outcomes = self._together(auto, batch, known)
                passed = len(batch) - outcomes.count(None)
                size = (
                    min(2 * size, auto.restriction.batch)
                    if 2 * passed > len(batch)
                    else max(size // 2, 1)
                )
            for stage, outcome in zip(batch, outcomes, strict=True):
                if outcome is None:
                    waiting.append(stage)
                    continue
                if outcome.status is Status.STALLED or not problem.trusts(
                    outcome.certificate, monitor.tol
                ):
                    self.use(stage.strength)
                    outcome = self._alone(outcome.point, outcome)
                self._bound.pop(stage.strength, None)
                yield stage.position, outcome
            known += [(stage.strength, stage.start) for stage in batch if stage.start is not None]
            known = sorted(dict(known).items(), key=lambda each: -each[0])[-_REMEMBERED:]

    def _single(self, auto: Automatic, stage: _Stage) -> Outcome:
        assert stage.start is not None
        self.use(stage.strength)
        self.monitor.begin_again(stage.nit)
        auto.whole = self.problem.certify(stage.start)
        outcome = conclude(auto, self.monitor)
        stage.start = outcome.certificate.measurement
        return outcome

    def _together(
        self, auto: Automatic, batch: list[_Stage], known: list[tuple[float, Measurement]]
    ) -> list[Outcome | None]:
        problem, monitor, restriction = self.problem, self.monitor, auto.restriction
        self.use(batch[-1].strength)
        outlook = _outlook(batch, known)
        auto.renew(outlook, _PULL)
        snapshots, at = [], None
        trail = [(strength, whole.point[restriction.coordinates]) for strength, whole in known[-2:]]
        for stage in batch:
            self.use(stage.strength)
            auto.working.penalty.aim(problem.terms, problem.factor)
            monitor.begin_again(stage.nit)
            follows = stage.start is None and at is not None
            if stage.start is not None or at is None:
                at = restriction.narrowed(stage.start or known[-1][1], 1e-12)
            guess = NO_GUESS if stage.start else _guess(trail, stage.strength)
            stage.attempts += 1
            try:
                if follows and auto.newton.repeats(at):
                    monitor.poll()
                    at = auto.newton.repeat(at, guess)
                else:
                    at = auto.newton.minimise(at, 0.0, stage.attempts - 1, 0.0, guess).measurement
            except Stop:
                at, stage.attempts = auto.newton.latest or at, _ATTEMPTS
            stage.nit = monitor.nit
            trail = [*trail[-1:], (stage.strength, at.point)]
            snapshots.append(restriction.snapshot(at))
        auto.newton.latest = None
        outcomes: list[Outcome | None] = []
        for stage, whole in zip(batch, restriction.survey(snapshots), strict=True):
            self.use(stage.strength)
            certificate = problem.confirmed(problem.certify(whole), monitor.tol)
            stage.start, monitor.nit = whole, stage.nit
            met = certificate.distance(monitor.tol) <= 1
            outcomes.append(Outcome.of(auto, certificate, monitor, None) if met else None)
        return outcomes


@attrs.define(eq=False)
class _Stage:
    position: int
    strength: float
    start: Measurement | None
    """Its own last attempt, measured on all coordinates."""
    attempts: int = 0
    nit: int = 0


def _guess(trail: list[tuple[float, Array]], strength: float) -> Array:
    """The last two answers continued in a straight line, as far as zero."""
    (far, before), (near, latest) = trail[0], trail[-1]
    if not far > near > strength:
        return NO_GUESS
    return _continued(
        before, latest, min((near - strength) / (far - near), 2.0), np.empty(len(latest))
    )


@jit.kernel
def _continued(before: Array, latest: Array, share: float, out: Array) -> Array:
    for i in range(len(out)):
        ahead = latest[i] + share * (latest[i] - before[i])
        out[i] = ahead if ahead * latest[i] > 0.0 else 0.0
    return out


def _outlook(batch: list[_Stage], known: list[tuple[float, Measurement]]) -> Measurement:
    """Where the batch may be nonzero, and the steepest gradient that it may end with."""
    end, (far, before), (near, latest) = batch[-1].strength, known[0], known[-1]
    gradient, point = latest.gradient, latest.point
    if far > near > end:
        gradient = gradient + (gradient - before.gradient) * min((near - end) / (far - near), 4.0)
    for stage in batch:
        if stage.start is not None:
            own = stage.start.gradient * (end / stage.strength if stage.strength else 1.0)
            gradient = np.where(np.abs(own) > np.abs(gradient), own, gradient)
            point = np.where(point == 0, stage.start.point, point)
    return Measurement(
        point, latest.value, gradient, latest.squares, latest.curvature, latest.energy
    )
