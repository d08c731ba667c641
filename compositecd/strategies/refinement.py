"""Iterative refinement: Newton steps on the active set, from compensated gradients.

It finishes what coordinate steps cannot prove or cannot reach: coordinates that h does not hold,
flat valleys, outlying cells and stiff terms. The active set changes as in Lawson and Hanson's
method for non-negative least squares (1974).
"""

import math
from collections.abc import Callable, Iterator

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array
from compositecd.engine.active_set import ActiveSet
from compositecd.engine.certificate import Certificate
from compositecd.engine.correction import Correction, NewtonSystem, correct
from compositecd.engine.monitor import Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.verdict import TOO_LARGE, cause
from compositecd.smooth.taylor import recession
from compositecd.smooth.taylor.base import Taylor

_PATIENCE = 6  # Steps that gain nothing.
_SATURATING = (
    60  # Likewise, while they still flatten some term of g: f is then too fine to show it.
)
_MOST_STEPS, _MOST_GROUP_STEPS = 2000, 100
_MOST_DROPS = 1e9  # The operations to spend on factorising again within one step.
_SHORTEST, _LONGEST = 1e-110, 1e40  # Multiples of a step.


@attrs.frozen(eq=False)
class _Trial:
    taylor: Taylor
    fun: float


class Refinement:
    name = "Newton refinement"

    def __init__(self, problem: Problem, point: Array, monitor: Monitor) -> None:
        self.problem, self.monitor = problem, monitor
        if not problem.oracle.knows_squares:
            problem.oracle.confirm(problem.oracle.measure(point))
        self.now = self._at(problem.oracle.uncentred(point))
        self.found: Certificate | None = None
        self._start = point

    def _at(self, x: Array, curved: bool = False) -> _Trial:
        taylor = self.problem.oracle.taylor(x, curved)
        fun = taylor.value + self.problem.penalty.total(x)
        return _Trial(taylor, fun if abs(fun) < math.inf else math.inf)

    def best(self) -> Certificate:
        return self.found or self.problem.check(self._start, self.monitor.tol)

    def run(self) -> Certificate:
        problem, monitor, tol = self.problem, self.monitor, self.monitor.tol
        if self.now.fun == math.inf:
            raise Stop(Status.DIVERGED, TOO_LARGE)
        idle, closest = 0, math.inf
        for _ in range(_MOST_GROUP_STEPS if problem.penalty.grouped else _MOST_STEPS):
            newton = correct(problem, self.now.taylor, tol)
            if idle and problem.oracle.recedes and not self.now.taylor.can_fall():
                # A row with an outlying cell can be held just where its loss turns flat.
                held = self._at(self.now.taylor.point, curved=True)
                if self._is_accurate(other := correct(problem, held.taylor, tol), tol) or idle % 2:
                    self.now, newton = held, other
            found = self.found = newton.certificate
            monitor.record(found.fun, found.distance(tol))
            settled = self._is_accurate(newton, tol) and self._has_minimiser(newton)
            if settled and (found.gap is not None or self._confirms_estimate(newton)):
                return attrs.evolve(found, corrected=True)
            if not newton.admitted:
                self._refuse([self._spread(newton.system.active, newton.step)])
            monitor.poll()
            before, self.now = self.now, self._step(newton)
            monitor.nit += 1
            if monitor.callback is not None:
                point = problem.oracle.centred(self.now.taylor.point)
                monitor.notify(*problem.decode(point), self.now.fun)
            gain = before.fun - self.now.fun
            progressed = gain > 1e-3 * found.allowed(tol) or newton.decrement < 0.5 * closest
            idle, closest = 0 if progressed else idle + 1, min(closest, newton.decrement)
            if (self.now is before and idle > 2) or idle > (
                _PATIENCE if newton.admitted and newton.decrement < math.inf else _SATURATING
            ):
                break
            if not (before.taylor.exact and problem.convex) and not progressed and newton.admitted:
                break
        return self._stalled(newton, gain, settled)

    def _is_accurate(self, newton: Correction, tol: float) -> bool:
        found = newton.certificate
        known = found.gap is not None or found.estimate is not None
        return known and found.distance(tol) <= 1 and (self.problem.convex or found.residual <= tol)

    def _confirms_estimate(self, newton: Correction) -> bool:
        """Whether no gap is to be had, and a line search gains no more than the model says."""
        taylor, active = self.now.taylor, newton.system.active
        if taylor.exact:
            return not (self.problem.dual and newton.system.direct)
        allowed = newton.certificate.allowed(self.monitor.tol)
        if newton.step.any():
            if (
                self.now.fun - self._search(active, newton.step, None, self._negligible()).fun
                > allowed
            ):
                return False
        return self.now.fun - self._extrapolated().fun <= allowed and self._resolves(allowed)

    def _extrapolated(self) -> _Trial:
        """The best multiple of x, along which f may still fall where its gradient is all noise."""
        best, point = self.now, self.now.taylor.point
        for power in range(-6, 60 * point.any()):
            farther = point * (1.0 + 2.0**power)
            self.problem.penalty.project(farther)
            if not (trial := self._at(farther)).fun < best.fun:
                break
            best = trial
        return best

    def _resolves(self, allowed: float) -> bool:
        """Whether f's own rounding, as a few last digits of x show it, is under this."""
        now = self.now
        nudges = 4 * EPSILON * np.cos(np.outer([1.0, 2.0], np.arange(len(now.taylor.point))))
        points = now.taylor.point * (1.0 + nudges)
        for point in points:
            self.problem.penalty.project(point)
        noise = max(abs(self._at(point).fun - now.fun) for point in points)
        return noise <= max(allowed, 1e-3 * abs(now.fun))

    def _stalled(self, newton: Correction, gain: float, settled: bool) -> Certificate:
        """Where the model is itself an estimate, the search that failed along it is the better."""
        problem, found, tol = self.problem, newton.certificate, self.monitor.tol
        if settled and self.now.taylor.exact:
            return attrs.evolve(found, corrected=True)
        if problem.expansion.parts and (rates := problem.escape_rates(found)) is not None:
            # A user's h may have kinks that its derivatives do not show.
            other = correct(problem, self.now.taylor, tol, np.minimum(*rates) <= 0)
            if self._is_accurate(other, tol) and self._has_minimiser(other):
                return attrs.evolve(other.certificate, corrected=True)
        rough = not (self.now.taylor.exact and problem.dual) and newton.admitted
        stationary = found.residual <= tol or not problem.penalty_convex
        if rough and stationary and gain <= (allowed := found.allowed(tol)):
            if self._resolves(allowed) and self._has_minimiser(newton):
                return attrs.evolve(found, estimate=max(gain, 0.0), corrected=True)
        solver, flattest = newton.system.solver, None
        if solver.valleys.size:
            flattest = self._spread(newton.system.active, solver.valleys[:, -1] * solver.scale)
        raise Stop(Status.STALLED, cause(problem, found, flattest))

    def _spread(self, active: ActiveSet, values: Array) -> Array:
        whole = np.zeros(self.problem.oracle.size)
        whole[active.some] = values
        return whole

    def _refuse(self, directions: list[Array]) -> None:
        """Raise Stop if one of these is a direction of recession."""
        assert self.found is not None
        rates = self.problem.escape_rates(self.found) if self.problem.oracle.recedes else None
        if rates is not None and (taylor := self.now.taylor).can_fall():
            reason = recession.from_point(taylor, self.problem.oracle.intercepts, *rates)
            if reason := reason or recession.explain(taylor, directions, *rates):
                raise Stop(Status.NO_MINIMISER, reason)

    def _has_minimiser(self, newton: Correction) -> bool:
        """After an admitted step, only a null direction can be one of recession."""
        problem, system, taylor = self.problem, newton.system, self.now.taylor
        rates = problem.escape_rates(newton.certificate) if problem.oracle.recedes else None
        if rates is None or not taylor.can_fall():
            return True
        if not newton.admitted:
            return False
        unheld = np.minimum(*rates) <= 0
        # A term that has underflowed leaves a coordinate at a bound no slope to enter with.
        active = ActiveSet.at(
            problem.penalty, taylor.point, taylor.gradient, taylor.errors + 1e-300, taylor.diagonal
        )
        active = system.active.joined(active[~np.isin(active.some, system.active.some)])
        if len(active) > len(system.active) or not unheld[active.some].all():
            if system.direct and not system.solver.null.size + system.solver.valleys.size:
                if len(active) == len(system.active):
                    return True
            system = NewtonSystem(taylor, active[unheld[active.some]])
        solver, some = system.solver, system.active.some
        null, blur = solver.null, 1.0 / solver.scale
        if solver.valleys.size:  # There, the other terms' rounding can hide one that runs off.
            flat = np.hstack([null, solver.valleys])
            self._refuse(list(recession.in_null_space(taylor, some, flat, blur, *rates)))
        if not system.direct:
            probe = np.random.default_rng(0).standard_normal(len(some)) / solver.scale
            null = np.column_stack([probe, taylor.point[some]])
            rest = null - np.column_stack([solver.solve(r) for r in system.times(null).T])
            null = rest[:, (np.abs(rest.T / blur).max(1) > 1e-5 * np.abs(null.T / blur).max(1))]
        if not null.size:
            return True
        directions = list(recession.in_null_space(taylor, some, null, blur, *rates))
        if directions:
            self._refuse(directions)
        return not directions

    def _step(self, newton: Correction) -> _Trial:
        """The first of these steps that lowers f; or else one that rounding may have hidden."""
        now, hidden = self.now, None
        for trial in self._steps(newton):
            if trial.fun < now.fun - 2 * now.taylor.error:
                return trial
            if hidden is None and not np.array_equal(trial.taylor.point, now.taylor.point):
                hidden = trial
                if not newton.admitted or newton.decrement <= 100 * self._noise():
                    break
        return hidden or now

    def _noise(self) -> float:
        """f may seem to rise by this much when it does not."""
        return 4 * self.now.taylor.error + 1e-14 * abs(self.now.fun)

    def _negligible(self) -> float:
        return 1e-3 * self.monitor.tol * abs(self.now.fun) + self._noise()

    def _steps(self, newton: Correction) -> Iterator[_Trial]:
        active, now = newton.system.active, self.now
        x = now.taylor.point[active.some]
        if newton.decrement < math.inf and active.reach(x, newton.step).min(initial=1.0) < 1.0:
            trial = self._placed(active, active.moved(x, newton.step, 1.0))
            if trial.fun < now.fun - 0.1 * newton.decrement:
                yield trial  # It has passed many kinks at once.
        if not now.taylor.exact and (trial := self._extrapolated()) is not now:
            yield trial
        end, ray = self._minimise_model(newton.system, newton.step)
        trial = now
        if (end != x).any():
            # So near the end, slopes are mostly rounding too, and only a whole step can be trusted.
            if newton.decrement < 1e-3 * self._noise() and now.taylor.exact:
                for share in (1.0,) if newton.admitted else (4.0, 1.0)[self.monitor.nit % 2 :]:
                    trial = self._placed(
                        active, end if share == 1.0 else active.moved(x, end - x, share)
                    )
                    if trial.fun <= now.fun + self._noise():
                        yield trial
            whole = newton.admitted and now.taylor.exact
            trial = self._search(active, end - x, end, math.inf if whole else self._negligible())
            if 100 * max(now.fun - trial.fun, self._noise()) < newton.decrement:
                # Some term blocks the step. Go to where the next model will see its curvature.
                trial = self._search(active, end - x, end, 0.0)
        if active.blocks is not None and not now.fun - trial.fun > 0.1 * newton.decrement:
            # Near zero, a norm is far from its second-order model.
            system = NewtonSystem(now.taylor, active.majorised(), newton.system.gram)
            end, _ = self._minimise_model(system, -system.solver.solve(system.slopes))
            other = self._search(system.active, end - x, end, self._negligible())
            trial = other if other.fun < trial.fun - self._noise() else trial
        if ray is None:
            yield trial
        else:  # It must go on until it meets some curvature, however little that gains.
            slope, height = abs(float(newton.system.slopes @ ray)), newton.certificate.scale
            other = self._search(active, ray * ((height or slope) / slope), None, 0.0)
            yield (
                other if other.fun - trial.fun < self._negligible() and other is not now else trial
            )
            if (reason := self.problem.escape(newton.certificate)) is not None:
                raise Stop(Status.NO_MINIMISER, reason)
        yield self._proximal_step()
        yield self._extrapolated()

    def _placed(self, active: ActiveSet, values: Array) -> _Trial:
        point = self.now.taylor.point.copy()
        point[active.some] = values
        if np.isfinite(point).all():
            self.problem.penalty.project(point)
        return self._at(point) if np.isfinite(point).all() else _Trial(self.now.taylor, math.inf)

    def _minimise_model(self, system: NewtonSystem, step: Array) -> tuple[Array, Array | None]:
        """Fix each coordinate that meets a kink, and go on with the rest.

        Returns where that ends, and any null direction along which the model falls for ever.
        """
        x, slopes = self.now.taylor.point[system.active.some], system.slopes.copy()
        free, ray = np.arange(len(x)), None
        for _ in range(int(min(_MOST_DROPS / (len(x) + 100) ** 3, 2 * len(x))) + 3):
            self.monitor.poll()
            active, own = system.active, slopes[free]
            left = own + system.times(step[:, None])[:, 0] if system.solver.null.size else own
            fixed, ray = np.zeros(len(free), bool), None
            if (falls := system.falls(left)).any():
                x[free], fixed, direction = _follow_null(system, x[free], falls)
                if direction is not None:
                    ray = np.zeros(len(x))
                    ray[free] = direction
            if not fixed.any():
                reach = active.reach(x[free], step)
                share = min(reach.min(initial=1.0), 1.0)
                x[free], fixed = active.moved(x[free], step, share), reach <= share
                slopes[free] -= share * (own - left if system.solver.null.size else own)
                if share == 1.0:
                    break
            if fixed.all():
                break
            free, system = free[~fixed], system.within(~fixed)
            step = -system.solver.solve(slopes[free])
        return x, ray

    def _search(self, active: ActiveSet, move: Array, end: Array | None, enough: float) -> _Trial:
        """A line search, which lands on `end` with a whole step. See `_line_search` for `enough`."""
        now, noise = self.now, self._noise()
        x, curvature = now.taylor.point[active.some], float(move @ active.times(move))
        whole_move = self._spread(active, move)
        farthest = max(active.reach(x, move).min(initial=_LONGEST), float(end is not None))

        def attempt(share: float) -> tuple[_Trial, float]:
            self.monitor.poll()
            whole = share == 1.0 and end is not None
            trial = self._placed(active, end if whole else active.moved(x, move, share))
            if not trial.fun <= now.fun + noise:
                return now, math.inf
            climb = float(active.slopes @ move) + share * curvature
            if active.blocks is not None:  # Far from x, a group is not like its model.
                back = 1e-4 * share
                h = self.problem.penalty.total(trial.taylor.point)
                rise = h - self.problem.penalty.total(trial.taylor.point - back * whole_move)
                climb = (
                    rise / back
                    if 1e3 * EPSILON * abs(h) < abs(rise - back * climb) < math.inf
                    else climb
                )
            return trial, float(trial.taylor.gradient[active.some] @ move) + climb

        first = float((now.taylor.gradient[active.some] + active.slopes) @ move)
        return _line_search(attempt, now, first, farthest, enough)

    def _proximal_step(self) -> _Trial:
        """It finds the kinks and jumps of h that its second-order model does not know."""
        now, penalty = self.now, self.problem.penalty
        for shrink in 0.1 ** np.arange(4.0):
            point = now.taylor.point.copy()
            penalty.descend(
                point, shrink * 1.0, now.taylor.gradient.copy(), now.taylor.diagonal.copy()
            )
            if np.array_equal(point, now.taylor.point) or not np.isfinite(point).all():
                break
            if (trial := self._at(point)).fun < now.fun:
                return trial
        return now


def _line_search(
    attempt: Callable[[float], tuple[_Trial, float]], start: _Trial, first: float, farthest: float,
    enough: float,
) -> _Trial:  # fmt: skip
    """Brackets a zero of the slope, which still shows progress where values are too fine.

    It ends once no more than `enough` is left to gain. With infinity, any fall will do.
    """
    best, low, low_slope, high, high_slope = start, 0.0, first, math.inf, math.inf
    share = min(1.0, farthest)
    for count in range(200):
        trial, slope = attempt(share)
        if slope < math.inf:
            best = trial if trial.fun <= best.fun or slope <= 0.0 else best
            if (enough == math.inf and slope <= 0.9 * abs(first)) or abs(slope) <= 1e-3 * abs(
                first
            ):
                return trial
        if slope < 0.0:
            low, low_slope = share, slope
        else:
            high, high_slope = share, slope
        if low > 0.0 and high < math.inf:
            if low_slope >= 1e-3 * first or (low - high) * low_slope <= enough:
                break
        if high == math.inf:
            share = min(4.0 * share, farthest)
        elif low == 0.0 and (high_slope == math.inf or count > 2):
            share *= 0.1
        else:
            secant = low_slope / (low_slope - high_slope) if high_slope > low_slope else 0.5
            share = low + (high - low) * (secant if count % 2 == 0 and 0 < secant < 1 else 0.5)
        if not (low < share < high and share > _SHORTEST):
            break
        if low == 0.0 and count > 3 and enough and -share * first < 1e-6 * EPSILON * abs(start.fun):
            break
    return best


def _follow_null(system: NewtonSystem, x: Array, falls: Array) -> tuple[Array, Array, Array | None]:
    """Go down the null space from kink to kink, as the simplex method would.

    Returns the end, the coordinates that it has fixed, and a direction that meets no kink.
    """
    active, scale, fixed = system.active, system.solver.scale, np.zeros(len(x), bool)
    lengths = np.linalg.norm(system.solver.null.T * scale, axis=1)
    null, falls = system.solver.null / lengths, falls / lengths
    least = 1e-8 * np.linalg.norm(falls)
    while np.linalg.norm(falls) > least:
        ray = -(null @ falls)
        ray[np.abs(ray) * scale < 1e-10 * np.abs(ray * scale).max()] = 0.0
        reach = np.where(fixed, math.inf, active.reach(x, ray))
        if not reach[j := reach.argmin()] < math.inf:
            return x, fixed, ray if ray.any() and not fixed.any() else None
        x = active.moved(x, ray, reach[j])
        if active.blocks is not None and active.radial[j]:
            return x, reach <= reach[j], None
        row = null[j] / np.linalg.norm(null[j])
        null, falls = null - np.outer(null @ row, row), falls - (falls @ row) * row
        null[j], fixed[j] = 0.0, True
    return x, fixed, None
