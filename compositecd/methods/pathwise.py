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
from compositecd.methods.auto import Auto, context_for
from compositecd.methods.base import NO_GUESS, Goal, Method
from compositecd.methods.continuation import Continuation
from compositecd.methods.descent.method import Descent
from compositecd.methods.driver import Context, Outcome, Rounds, conclude, solver_for
from compositecd.methods.lambda_max import lambda_max
from compositecd.methods.precompute import Precompute
from compositecd.methods.refinement.method import Refined, Refinement
from compositecd.methods.working_set import Restricting
from compositecd.penalties.strength import Family
from compositecd.penalties.terms import Expansion
from compositecd.smooth.oracle import Measurement

_PULL = 1.05  # How much a forecast of the gradient is inflated.
_ATTEMPTS = 3  # In a batch, before a strength is solved on its own.
_REMEMBERED = 4  # Answers kept for forecasts.


def _layers(method: Method) -> tuple[bool, bool, Any]:
    """Whether it refines, and precomputes, which a path does in its own way; and the rest."""
    core: Any = method
    if refines := isinstance(core, Refinement):
        core = core.inner
    if precomputes := isinstance(core, Precompute):
        core = core.inner
    return refines, precomputes, core


class Pathwise:
    """If it can, it solves a batch of strengths on one working set, with one KKT check for all."""

    def __init__(
        self, source: Problem, family: Family, method: Method, monitor: Monitor, seed: Any,
        count: int, start: Array | None = None,
    ) -> None:  # fmt: skip
        self.source, self.family, self.method = source, family, method
        self.monitor, self.seed, self.start = monitor, seed, start
        precomputes = _layers(method.resolved(source))[1]
        self.problem = (source.summarised(count) if precomputes else None) or source
        self.whole = self.problem.measure(start)
        """The latest answer, measured on all coordinates."""
        self._strength = -1.0
        self._bound: dict[float, tuple[Expansion, Any]] = {}

    def use(self, strength: float) -> None:
        """Give the problem this strength."""
        if strength == self._strength:
            return
        self._strength = strength
        factor = strength if self.family.proportional and 1e-150 < strength < 1e150 else 1.0
        if strength / factor not in self._bound:
            expansion = self.family.at(strength / factor).expand(self.source.oracle.shape)
            self._bound[strength / factor] = expansion, expansion.bind(self.problem.oracle.scale)
        self.problem.use(*self._bound[strength / factor], factor)

    def largest(self) -> tuple[float, bool]:
        """The top of a grid, as `lambda_max` gives it, with the free coordinates at their best."""
        tried = 0.0
        for _ in range(30):
            strength, exact = lambda_max(self.problem, self.use, self.whole)
            self._bound.clear()
            if 0 < tried and (strength <= tried or not exact):
                break
            tried = 2 * strength or 1.0
            self.use(tried)
            monitor = Monitor(1e-11, self.monitor.bar, max_time=self.monitor.max_time)
            recipe = Auto().resolved(self.problem)
            core = _layers(recipe)[2]
            recipe = recipe if core is None or isinstance(core, Descent) else core
            context = Context(monitor, self.seed, None, provisional=True)
            solver = solver_for(recipe, self.problem, self.whole, context)
            self.whole = conclude(solver, monitor).certificate.measurement
        else:
            if self.start is not None:  # g keeps x off zero, which is outside its domain.
                raise ValueError("no strength holds x at zero, so pass the strengths to try")
        return strength, exact

    def outcomes(self, strengths: Array) -> Iterator[tuple[int, Outcome]]:
        """Each strength's position and outcome, nearly in order."""
        self.use(float(strengths[0]))
        self._use_on_source()
        self.method = self.method.resolved(self.source)
        self._refines, _, self._core = _layers(self.method)
        if self._core is not None and not isinstance(self._core, Descent):
            context = Context(self.monitor, self.seed, None, provisional=self._refines)
            rounds = Rounds(self._core, self.problem, self.whole, context)
            running = rounds.running
            running = running.inner if isinstance(running, Continuation) else running
            if isinstance(running, Restricting):
                yield from self._batched(strengths.tolist(), rounds, running)
                return
        point = self.problem.oracle.expanded(self.whole.point)
        if self.start is None and self.method is self._core:
            point = self.problem.point(None)  # As `solve` would start it.
        for k, strength in enumerate(strengths.tolist()):
            self.use(strength)
            self._bound.pop(strength, None)
            outcome = self._alone(point)
            point = outcome.point
            yield k, outcome

    def _use_on_source(self) -> None:
        self.source.use(self.problem.expansion, self.problem.terms, self.problem.factor)

    def _alone(self, point: Array, unproved: Outcome | None = None) -> Outcome:
        """Solve on the data itself, with the penalty that is in use."""
        source, monitor, context = self.source, self.monitor, context_for(self.monitor, self.seed)
        monitor.begin_again(unproved.nit if unproved else 0)
        self._use_on_source()
        if not self._refines:
            return conclude(solver_for(self._core, source, point, context), monitor)
        begin = unproved is None or (
            self.problem is not source and unproved.certificate.gap is not None
        )
        return conclude(Refined(self._core, source, point, context, begin=begin), monitor)

    def _batched(
        self, strengths: list[float], rounds: Rounds, working: Restricting
    ) -> Iterator[tuple[int, Outcome]]:
        problem, monitor = self.problem, self.monitor
        known: list[tuple[float, Measurement]] = []
        waiting = [_Stage(0, strengths[0], self.whole, attempts=_ATTEMPTS)]
        following, size = 1, 2
        while waiting or following < len(strengths):
            if waiting and waiting[0].attempts >= _ATTEMPTS:
                batch, waiting = waiting[:1], waiting[1:]
                outcomes: list[Outcome | None] = [self._single(rounds, batch[0])]
            else:
                new = range(following, min(len(strengths), following + max(size - len(waiting), 0)))
                batch, waiting = waiting + [_Stage(k, strengths[k], None) for k in new], []
                following += len(new)
                outcomes = self._together(rounds, working, batch, known)
                passed = len(batch) - outcomes.count(None)
                size = (
                    min(2 * size, working.restriction.batch)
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

    def _single(self, rounds: Rounds, stage: _Stage) -> Outcome:
        assert stage.start is not None
        self.use(stage.strength)
        self.monitor.begin_again(stage.nit)
        rounds.restart(stage.start)
        outcome = conclude(rounds, self.monitor)
        stage.start = outcome.certificate.measurement
        return outcome

    def _together(
        self,
        rounds: Rounds,
        working: Restricting,
        batch: list[_Stage],
        known: list[tuple[float, Measurement]],
    ) -> list[Outcome | None]:
        problem, monitor, restriction = self.problem, self.monitor, working.restriction
        own, whole = working.subproblem, working.whole
        self.use(batch[-1].strength)
        forecast = _strong_rule(batch, known)
        working.renew(forecast, _PULL)
        snapshots, at = [], None
        trail = [(strength, end.point[own.coordinates]) for strength, end in known[-2:]]
        for stage in batch:
            self.use(stage.strength)
            own.penalty.aim(problem.terms, problem.factor)
            monitor.begin_again(stage.nit)
            follows = stage.start is None and at is not None
            if stage.start is not None or at is None:
                at = restriction.narrowed(stage.start or known[-1][1], 1e-12)
            guess = NO_GUESS if stage.start else _guess(trail, stage.strength)
            goal = Goal(guess=guess, retries=stage.attempts, follows=follows)
            own.at, whole.latest, stage.attempts = at, None, stage.attempts + 1
            try:
                at = own.measure(own.advanced(working.inner, at.point, goal))
            except Stop:
                stage.attempts = _ATTEMPTS
                at = at if whole.latest is None else own.measure(whole.latest[1])
            stage.nit = monitor.nit
            trail = [*trail[-1:], (stage.strength, at.point)]
            snapshots.append(restriction.snapshot(at))
        outcomes: list[Outcome | None] = []
        for stage, end in zip(batch, working.full_gradients(snapshots), strict=True):
            self.use(stage.strength)
            certificate = problem.confirmed(problem.certify(end), monitor.tol)
            stage.start, monitor.nit = end, stage.nit
            met = certificate.distance(monitor.tol) <= 1
            outcomes.append(Outcome.of(rounds, certificate, monitor, None) if met else None)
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
    guess = np.empty(len(latest))
    _continue(before, latest, min((near - strength) / (far - near), 2.0), guess)
    return guess


@jit.kernel
def _continue(before: Array, latest: Array, share: float, out: Array) -> None:
    for i in range(len(out)):
        ahead = latest[i] + share * (latest[i] - before[i])
        out[i] = ahead if ahead * latest[i] > 0.0 else 0.0


def _strong_rule(batch: list[_Stage], known: list[tuple[float, Measurement]]) -> Measurement:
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
