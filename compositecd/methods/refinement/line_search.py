"""Searches from one point, on accurate values and slopes of f."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array
from compositecd.engine.active_set import ActiveSet
from compositecd.engine.monitor import Monitor
from compositecd.engine.problem import Problem
from compositecd.smooth.taylor.base import Taylor

ANY_FALL = math.inf
"""For `Iterate.search`: the first step that lowers f will do."""
_SHORTEST, _LONGEST = 1e-110, 1e40  # Multiples of a step.
_MOST_TRIALS = 200
_LEVEL = 1e-3  # The share of its first slope at which a search has found its minimum.


@attrs.frozen(eq=False)
class Iterate:
    """f at an uncentred point. Each search returns another, or this one if none is as low."""

    problem: Problem
    monitor: Monitor
    taylor: Taylor
    fun: float
    barrier: float
    """As `Oracle.taylor` takes it, for each trial from here."""

    @classmethod
    def at(cls, problem: Problem, monitor: Monitor, x: Array, barrier: float = 0.0) -> Iterate:
        taylor = problem.oracle.taylor(x, barrier)
        fun = taylor.value + problem.penalty.total(x)
        return cls(problem, monitor, taylor, fun if abs(fun) < math.inf else math.inf, barrier)

    @property
    def noise(self) -> float:
        """f may seem to rise by this much when it does not."""
        return 4 * self.taylor.error + 1e-14 * abs(self.fun)

    @property
    def negligible(self) -> float:
        """A gain that no search need wait for."""
        return 1e-3 * self.monitor.tol * abs(self.fun) + self.noise

    def moved_to(self, x: Array) -> Iterate:
        """f at the feasible point nearest to x, which is overwritten."""
        self.monitor.poll()
        if not np.isfinite(x).all():
            return attrs.evolve(self, fun=math.inf)
        self.problem.penalty.project(x)
        return self.at(self.problem, self.monitor, x, self.barrier)

    def placed(self, active: ActiveSet, values: Array) -> Iterate:
        x = self.taylor.point.copy()
        x[active.some] = values
        return self.moved_to(x)

    def search(
        self, active: ActiveSet, move: Array, enough: float, end: Array | None = None
    ) -> Iterate:
        """Along `move`, until only `enough` is left to gain. A whole step lands on `end`."""
        if not move.any():
            return self
        x, penalty = self.taylor.point[active.some], self.problem.penalty
        curvature, slope = float(move @ active.times(move)), float(active.slopes @ move)

        def attempt(share: float) -> tuple[Iterate, float]:
            whole = share == 1.0 and end is not None
            trial = self.placed(active, end if whole else active.moved(x, move, share))  # type: ignore[arg-type]
            if not trial.fun <= self.fun + self.noise:
                return self, math.inf
            climb, there = slope + share * curvature, trial.taylor.point
            if active.blocks is not None:  # Far from x, a group is not like its model.
                back, h = 1e-4 * share, penalty.total(there)
                rise = h - penalty.total(there - active.spread(back * move, len(there)))
                if 1e3 * EPSILON * abs(h) < abs(rise - back * climb) < math.inf:
                    climb = rise / back
            return trial, float(trial.taylor.gradient[active.some] @ move) + climb

        first = float(self.taylor.gradient[active.some] @ move) + slope
        farthest = max(active.reach(x, move).min(initial=_LONGEST), float(end is not None))
        return self._bracket(attempt, first, farthest, enough)

    def _bracket(
        self, attempt: Callable[[float], tuple[Iterate, float]], first: float, farthest: float,
        enough: float,
    ) -> Iterate:  # fmt: skip
        """Seeks a zero of the slope, which still shows progress where values are too fine."""
        best, low, low_slope, high, high_slope = self, 0.0, first, math.inf, math.inf
        share, hopeless = min(1.0, farthest), 1e-6 * EPSILON * abs(self.fun) * bool(enough)
        for count in range(_MOST_TRIALS):
            trial, slope = attempt(share)
            if abs(slope) <= _LEVEL * abs(first) or (enough == ANY_FALL and slope < -0.9 * first):
                return trial
            if slope <= 0.0 or trial.fun < best.fun:
                best = trial
            if slope < 0.0:
                low, low_slope = share, slope
            else:
                high, high_slope = share, slope
            if high == math.inf:
                share = min(4.0 * share, farthest)
            elif low == 0.0 and (high_slope == math.inf or count > 2):
                share *= 0.1
                if count > 3 and -share * first < hopeless:
                    break
            elif low > 0.0 and (low - high) * low_slope <= enough:
                break
            else:
                secant = low_slope / (low_slope - high_slope) if high_slope > low_slope else 0.5
                share = low + (high - low) * secant
                if count % 2 or not low < share < high:
                    share = low + 0.5 * (high - low)
            if not (low < share < high and share > _SHORTEST):
                break
        return best

    def proximal_step(self) -> Iterate:
        """It finds the kinks and jumps of h that its second-order model does not know."""
        taylor = self.taylor
        for share in (1.0, 0.1, 0.01, 0.001):
            x = taylor.point.copy()
            self.problem.penalty.descend(x, share, taylor.gradient.copy(), taylor.diagonal.copy())
            if np.array_equal(x, taylor.point):
                break
            if (trial := self.moved_to(x)).fun < self.fun:
                return trial
        return self

    def extrapolated(self) -> Iterate:
        """The best multiple of x, along which f may still fall where its gradient shows nothing."""
        best, x = self, self.taylor.point
        for power in range(-6, 60) if x.any() else ():
            if not (trial := self.moved_to(x * (1.0 + 2.0**power))).fun < best.fun:
                break
            best = trial
        return best

    def is_resolved(self, allowed: float) -> bool:
        """Whether f has digits to spare, as a change in the last digits of x shows."""
        x = self.taylor.point
        nudges = 4 * EPSILON * np.cos(np.outer([1.0, 2.0], np.arange(len(x))))
        noise = max(abs(self.moved_to(x * (1.0 + each)).fun - self.fun) for each in nudges)
        return noise <= max(allowed, 0.0 if self.problem.convex else 1e-3 * abs(self.fun))
