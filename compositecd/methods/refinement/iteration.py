"""Iterative refinement: Newton steps on the active set, from compensated gradients.

It finishes what coordinate steps cannot prove or cannot reach: coordinates that h does not hold,
flat valleys, outlying cells and stiff terms.
"""

import functools
import math
from collections.abc import Iterator

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.correction import Correction, NewtonSystem, correct, transferred
from compositecd.engine.existence import has_minimiser
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.verdict import TOO_LARGE, cause
from compositecd.methods.refinement.active_steps import minimise_model
from compositecd.methods.refinement.lattice import MOST_COORDINATES, nearest_floats
from compositecd.methods.refinement.line_search import ANY_FALL, Iterate

_PATIENCE = 6  # Steps that gain nothing.
_SATURATING = 60  # Likewise, while some curvature still changes, which f is too fine to show.
_SHARPENINGS, _SHARP = 4, 2e-16  # Steps after the proof, and the share of x that is worth one.
_BARRIER = 1e-3  # As a share of the allowed gap.
_MOST_STEPS = 2000
_MOST_BLOCKED = 100  # Steps that gain under a hundredth of what their model promised.
_MOST_UNDECIDED = 80  # Accurate points that do not show if f has a minimiser.
_UNDECIDED = (
    "some rows are so nearly separable that float64 cannot tell if f has a minimiser; add L2"
)


class NewtonIteration:
    def __init__(self, problem: Problem, point: Array, monitor: Monitor) -> None:
        self.problem, self.monitor, self._start = problem, monitor, point
        if not problem.oracle.knows_squares:
            problem.oracle.confirm(problem.oracle.measure(point))
        self.now = Iterate.at(problem, monitor, problem.oracle.uncentred(point))
        self._found: Certificate | None = None

    def best(self) -> Certificate:
        return self._found or self.problem.check(self._start, self.monitor.tol)

    def run(self) -> Certificate:
        problem, monitor = self.problem, self.monitor
        if self.now.fun == math.inf:
            raise Stop(Status.DIVERGED, TOO_LARGE)
        idle, blocked, undecided, closest = 0, 0, 0, math.inf
        lowest = self.now.fun
        for _ in range(_MOST_STEPS):
            newton = self._correction(idle)
            found = newton.certificate
            self._keep(found)
            monitor.record(found.fun, found.distance(monitor.tol))
            accurate = self._is_accurate(newton)
            undecided += accurate
            exists = (accurate or not newton.admitted) and has_minimiser(
                problem, newton, thorough=accurate and undecided == 1
            )
            if accurate and exists and (found.gap is not None or self._confirms_estimate(newton)):
                return attrs.evolve(self._sharpened(newton), corrected=True)
            before, self.now = self.now, self._step(newton, nearer=newton.decrement < closest)
            monitor.nit += 1
            if monitor.callback is not None:
                point = problem.oracle.centred(self.now.taylor.point)
                monitor.notify(*problem.decode(point), self.now.fun)
            gain, allowed = before.fun - self.now.fun, found.allowed(monitor.tol)
            progressed = lowest - self.now.fun > 1e-3 * allowed or newton.decrement < 0.5 * closest
            idle, closest = 0 if progressed else idle + 1, min(closest, newton.decrement)
            lowest = min(lowest, self.now.fun)
            endless = newton.decrement == math.inf  # The model falls along a null direction.
            blocked += gain < allowed if endless else 100 * max(gain, allowed) < newton.decrement
            hopeless = blocked > _MOST_BLOCKED or undecided > _MOST_UNDECIDED
            if hopeless or idle > self._patience(newton, self.now is before):
                break
        return self._last_resort(newton, gain)

    def _sharpened(self, newton: Correction) -> Certificate:
        """In a flat valley of a quadratic, f is right long before x is. The factor mends x too."""
        found, system, step, tol = newton.certificate, newton.system, newton.step, self.monitor.tol
        now, active, scale = self.now, system.active, system.solver.scale
        if not (now.taylor.quadratic and system.direct and active.blocks is None and found.gap):
            return found
        best, start, longest = found, now.taylor.point[active.some], math.inf
        for _ in range(_SHARPENINGS):
            x, length = now.taylor.point[active.some], float(np.linalg.norm(step * scale))
            if not _SHARP * np.linalg.norm(x * scale) < length < 0.5 * longest:
                break
            now, longest = now.placed(active, active.moved(x, step, 1.0)), length
            if not now.fun <= found.fun + self.now.noise:
                break
            own = transferred(self.problem, now.taylor, found, tol)
            best = own if own.distance(tol) <= 1 else best
            slopes = active.slopes + active.times(now.taylor.point[active.some] - start)
            step = -system.solver.solve(now.taylor.gradient[active.some] + slopes)
        return best

    def _keep(self, found: Certificate) -> None:
        """Of points that are equally low, the one with the least gap is the best."""
        old = self._found
        level = old is not None and old.fun <= found.fun + self.now.noise
        if not (old and level and old.gap is not None and old.gap < (found.gap or math.inf)):
            self._found = found

    def _correction(self, idle: int) -> Correction:
        problem, now, tol = self.problem, self.now, self.monitor.tol
        newton = correct(problem, now.taylor, tol)
        if not (idle and problem.oracle.recedes) or now.barrier:
            return newton
        # A row with an outlying cell can be held just where its loss turns flat.
        held = Iterate.at(problem, self.monitor, now.taylor.point, _BARRIER * tol * abs(now.fun))
        if not now.taylor.can_fall():
            if self._is_accurate(other := correct(problem, held.taylor, tol)) or idle % 2:
                self.now, newton = attrs.evolve(held, barrier=0.0), other
        elif held.taylor.error > now.taylor.error and self._has_outlier:
            self.now, newton = held, correct(problem, held.taylor, tol)
        return newton

    @functools.cached_property
    def _has_outlier(self) -> bool:
        return self.problem.oracle.outlier() is not None

    def _patience(self, newton: Correction, stuck: bool) -> int:
        if newton.admitted and not (self.now.taylor.exact and self.problem.convex):
            return 0
        if stuck:
            return 2
        fine = not newton.admitted and newton.decrement < self.now.negligible
        return _SATURATING if fine or newton.decrement == math.inf else _PATIENCE

    def _is_accurate(self, newton: Correction) -> bool:
        found, tol = newton.certificate, self.monitor.tol
        known = found.gap is not None or found.estimate is not None
        return known and found.distance(tol) <= 1 and (self.problem.convex or found.residual <= tol)

    def _confirms_estimate(self, newton: Correction) -> bool:
        """Whether no gap is to be had, and searches gain no more than the model says."""
        now, allowed = self.now, newton.certificate.allowed(self.monitor.tol)
        if now.taylor.exact:
            return not (self.problem.dual and newton.system.direct)
        if newton.system.solver.valleys.size:  # Differences overstate a valley's curvature.
            return False
        along = now.search(newton.system.active, newton.step, now.negligible)
        return now.fun - min(along.fun, now.extrapolated().fun) <= allowed and now.is_resolved(
            allowed
        )

    def _last_resort(self, newton: Correction, gain: float) -> Certificate:
        """What can still be shown once steps gain nothing. Otherwise raises Stop."""
        problem, now, tol = self.problem, self.now, self.monitor.tol
        found, taylor, solver = newton.certificate, newton.system.taylor, newton.system.solver
        if taylor.exact and self._is_accurate(newton):
            if not has_minimiser(problem, newton):
                raise Stop(Status.STALLED, _UNDECIDED)
            return attrs.evolve(found, corrected=True)
        if problem.expansion.parts:  # A user's h may have kinks that its derivatives do not show.
            rates = problem.growth_rates(found) or np.ones((2, problem.oracle.size))
            other = correct(problem, taylor, tol, np.minimum(*rates) <= 0)
            if self._is_accurate(other) and has_minimiser(problem, other):
                return attrs.evolve(other.certificate, corrected=True)
        # Where the model is itself a guess, the search that failed along it is the better estimate.
        guessed = not taylor.exact or not (problem.dual or (problem.convex and solver.valleys.size))
        stationary = found.residual <= tol or not problem.penalty_convex
        # A flat direction that still slopes can give ever more, in steps that are each negligible.
        level = taylor.exact or not problem.convex or newton.decrement < math.inf
        allowed = found.allowed(tol)
        stationary = stationary or self._is_accurate(newton)
        if guessed and stationary and level and newton.admitted and gain <= allowed:
            if now.is_resolved(allowed) and has_minimiser(problem, newton):
                return attrs.evolve(found, estimate=max(gain, 0.0), corrected=True)
        flattest = None
        if solver.valleys.size:
            scaled = solver.valleys[:, -1] * solver.scale
            flattest = newton.system.active.spread(scaled, problem.oracle.size)
        raise Stop(Status.STALLED, cause(problem, found, flattest))

    def _step(self, newton: Correction, *, nearer: bool) -> Iterate:
        """The first trial that lowers f; or else the first whose gain rounding may have hidden."""
        now, hidden = self.now, None
        for trial in self._trials(newton, nearer):
            if trial.fun < now.fun - 2 * now.taylor.error:
                return trial
            if hidden is None and not np.array_equal(trial.taylor.point, now.taylor.point):
                hidden = trial
                if not newton.admitted or newton.decrement <= 100 * now.noise:
                    break
        return hidden or now

    def _trials(self, newton: Correction, nearer: bool) -> Iterator[Iterate]:
        now, system, active = self.now, newton.system, newton.system.active
        x = now.taylor.point[active.some]
        if newton.decrement < math.inf and active.reach(x, newton.step).min(initial=1.0) < 1.0:
            trial = now.placed(active, active.moved(x, newton.step, 1.0))
            if trial.fun < now.fun - 0.1 * newton.decrement:
                yield trial  # It has passed many kinks at once.
        if not now.taylor.exact:
            yield now.extrapolated()
        grain = EPSILON * float(np.abs(x) @ system.solver.scale)
        coarse = now.negligible < newton.decrement < grain * grain < math.inf
        if coarse and newton.admitted and now.taylor.exact and len(x) <= MOST_COORDINATES:
            trial = now.placed(active, nearest_floats(x, newton.step, system.times(np.eye(len(x)))))
            if trial.fun < now.fun:
                yield trial
        if now.barrier and not newton.admitted and self.monitor.nit % 2:
            # Until its margins have opened, a step along the valleys is all rounding.
            yield now.search(active, -system.solver.across(system.slopes), 0.0)
        end, ray = minimise_model(system, newton.step, self.monitor.poll)
        if newton.decrement < 1e-3 * now.noise and now.taylor.exact:
            # So near the end, slopes are mostly rounding too, and steps are taken on trust.
            hurry = nearer and not newton.admitted and self.monitor.nit % 2
            trial = now.placed(active, active.moved(x, end - x, 4.0) if hurry else end)
            if trial.fun <= now.fun + now.noise:
                yield trial
        trial = self._towards(newton, end)
        if ray is None or not (slope := abs(float(system.slopes @ ray))):
            yield trial
        else:  # It must go on until it meets some curvature, however little that gains.
            other = now.search(active, ray * ((newton.certificate.scale or slope) / slope), 0.0)
            yield other if other is not now and other.fun - trial.fun < now.negligible else trial
            if (reason := self.problem.recession(newton.certificate)) is not None:
                raise Stop(Status.NO_MINIMISER, reason)
        yield now.proximal_step()
        yield now.extrapolated()

    def _towards(self, newton: Correction, end: Array) -> Iterate:
        now, active = self.now, newton.system.active
        x, trusted = now.taylor.point[active.some], newton.admitted and now.taylor.exact
        trial = now.search(active, end - x, ANY_FALL if trusted else now.negligible, end)
        if 100 * max(now.fun - trial.fun, now.noise) < newton.decrement < math.inf:
            # Some term blocks the step. Go to where the next model will see its curvature.
            trial = now.search(active, end - x, 0.0, end)
        if active.blocks is None or now.fun - trial.fun > 0.1 * newton.decrement:
            return trial
        # Near zero, a norm is far from its second-order model.
        system = NewtonSystem(now.taylor, active.majorised(), newton.system.gram)
        end, _ = minimise_model(system, -system.solver.solve(system.slopes), self.monitor.poll)
        other = now.search(system.active, end - x, now.negligible, end)
        return other if other.fun < trial.fun - now.noise else trial
