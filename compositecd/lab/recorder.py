"""Runs one method, and records it off the clock.

Checkpoints depend on the iterates and never on the time, so that all but the seconds repeat.
Their spacing grows with the run, so their number grows only as the logarithm of its length.
"""

import math
from collections.abc import Callable
from time import perf_counter

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.engine.loop import FOREVER
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.run import Run
from compositecd.lab.optimum import Optimum, value_at
from compositecd.lab.trace import Ending, Trace
from compositecd.strategies.named import Method

_PATIENCE = 50  # Epochs without progress, and as long again as before, until a run has stalled.
_FINEST = 0.1  # The shortest gap between checkpoints, as a share of the longest.


@attrs.frozen
class Budget:
    """For each run."""

    epochs: float = math.inf
    updates: int = FOREVER
    work: int = FOREVER
    seconds: float = math.inf


@attrs.frozen(eq=False)
class Course:
    """What all runs on one objective share."""

    name: str
    problem: Problem
    start: Array
    optimum: Optimum
    finest: float
    """The accuracy at which a run ends."""
    resolution: float
    """The longest gap between checkpoints, as a share of the updates so far."""


class Recorder:
    def __init__(
        self, course: Course, method: Method, seed: int, budget: Budget,
        notify: Callable[[], None],
    ) -> None:  # fmt: skip
        self.course, self.method, self.seed, self.budget = course, method, seed, budget
        self.notify = notify
        self.rows: list[tuple[int, int, float, float]] = [(0, 0, 0.0, course.optimum.first)]
        self.point, self.fun = course.start, course.optimum.first
        """The last point that was checked without the run's caches, and f there."""
        self.seconds = 0.0
        self.drew = True
        """Whether the run may have taken a number from its generator."""

    def record(self, name: str) -> Trace:
        """Run to the end. Whatever goes wrong in the method is part of its trace."""
        failure = None
        try:
            began = perf_counter()
            run = self.method.start(self.course.problem, self.course.start, self.seed)
            self.seconds = perf_counter() - began
            try:
                ending, message = self._follow(run)
            finally:
                rng = run.state.rng
                self.drew = not np.array_equal(rng.counter, rng.seeded(self.seed).counter)
        except Stop as stop:
            ending, message = Ending.DIVERGED, stop.reason
        except Exception as error:
            ending, message, failure = Ending.FAILED, f"{type(error).__name__}: {error}", error
        updates, work, seconds, fun = map(np.array, zip(*self.rows, strict=True))
        return Trace(
            self.course.name, name, self.seed, updates, work, seconds, fun, ending, message, failure
        )

    def _follow(self, run: Run) -> tuple[Ending, str]:
        course, budget, rows = self.course, self.budget, self.rows
        optimum, resolution = course.optimum, course.resolution
        state, overhead = run.state, _overhead(run)
        limit = math.ceil(min(budget.updates, budget.epochs * run.epoch))
        goal = optimum.value + optimum.error(course.finest) if optimum.known else -math.inf
        ceiling = optimum.first + 1e12 * (abs(optimum.first) + abs(optimum.value) + 1e-300)
        base, floor = optimum.value, optimum.rounding
        fun = lowest = optimum.first
        updates = work = progressed = renewed = 0
        height, gap = math.log(abs(fun - base) + floor), 1
        ending = None
        while ending is None:
            if fun <= goal and (fun := self._confirm(run)) <= goal:
                return Ending.REACHED, ""
            if not fun < ceiling:
                return Ending.DIVERGED, f"f rose from {optimum.first:.6g} to {fun:.6g}"
            if updates >= limit or work >= budget.work:
                ending = Ending.OUT_OF_BUDGET
            elif self.seconds >= budget.seconds:
                ending = Ending.OUT_OF_TIME
            elif updates > 2 * progressed + _PATIENCE * run.epoch:
                ending = Ending.STALLED
            else:
                self._advance(run, min(updates + gap, limit), overhead)
                updates, work, fun = state.iteration, state.work, run.value()
                rows.append((updates, work, self.seconds, fun))
                if fun < lowest - floor:
                    lowest, progressed = fun, updates
                # Aim for log(f − f*) to fall by twice the resolution before the next checkpoint.
                before, height = height, math.log(abs(fun - base) + floor)
                wanted = gap * 2 * resolution / (abs(before - height) + 1e-9)
                longest = resolution * updates
                gap = int(max(1.0, _FINEST * longest, min(longest, wanted)))
                if not state.guaranteed and updates >= max(1.25 * renewed, renewed + run.epoch):
                    run.rebuild()  # Renews the estimated constants, as a solve's checks do.
                    renewed = updates
        return Ending.REACHED if self._confirm(run) <= goal else ending, ""

    def _advance(self, run: Run, updates: int, overhead: float) -> None:
        work, seconds = self.budget.work, self.budget.seconds
        arrived = False
        while not arrived and self.seconds < seconds:
            began = perf_counter()
            arrived = run.advance(updates, work)
            elapsed = perf_counter() - began
            self.seconds += max(elapsed - overhead, 0.0)
            if elapsed > 1e-3:
                self.notify()

    def _confirm(self, run: Run) -> float:
        """Replace the last value, which came from the run's caches, with one that does not."""
        self.point = run.point()
        self.fun = value_at(self.course.problem, self.point)
        *cost, cached = self.rows[-1]
        self.rows[-1] = (*cost, self.fun)  # type: ignore[assignment]
        if self.fun > cached + 0.01 * self.course.optimum.error(self.course.finest):
            run.rebuild()
        return self.fun


def _overhead(run: Run) -> float:
    """The time to enter and leave the loop, which a run with no checkpoints would not spend."""
    times = []
    for _ in range(3):
        began = perf_counter()
        run.advance(0)
        times.append(perf_counter() - began)
    return min(times)
