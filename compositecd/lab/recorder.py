"""Runs one method, and records it off the clock.

Checkpoints depend on the iterates and never on the time, so that all but the seconds repeat.
Their spacing grows with the run, so their number grows only as the logarithm of its length.
"""

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.loop import FOREVER
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.run import Run
from compositecd.lab.optimum import Optimum
from compositecd.lab.trace import Ending, Trace
from compositecd.methods.descent.epochs import RUNAWAY, has_stalled
from compositecd.objective import Objective
from compositecd.solve import suspects

_FINEST = 0.1  # The shortest gap between checkpoints, as a share of the usual longest.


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
    objective: Objective
    problem: Problem
    start: Array
    optimum: Optimum
    finest: float
    """The accuracy at which a run ends."""
    resolution: float
    """The longest gap between checkpoints, as a share of the updates so far."""


class Spacing:
    """Aims for log(f − f*) to fall by four times the resolution from checkpoint to checkpoint."""

    def __init__(self, optimum: Optimum, resolution: float) -> None:
        self.base, self.floor, self.resolution = optimum.value, optimum.rounding, resolution
        self.first = self.height = math.log(abs(optimum.first - self.base) + self.floor)
        self.gap = 1

    def note(self, updates: int, fun: float) -> None:
        before, self.height = self.height, math.log(abs(fun - self.base) + self.floor)
        wanted = self.gap * 4 * self.resolution / (abs(before - self.height) + 1e-9)
        usual = self.resolution * updates
        idle = abs(self.first - self.height) < 0.2
        longest = 8 * usual if idle else usual
        self.gap = int(max(1.0, _FINEST * usual, min(longest, wanted)))


class Recorder:
    def __init__(
        self, course: Course, method: Any, seed: int, budget: Budget,
        notify: Callable[[], None],
    ) -> None:  # fmt: skip
        self.course, self.method, self.seed, self.budget = course, method, seed, budget
        self.notify = notify
        self.rows: list[tuple[int, int, float, float]] = [(0, 0, 0.0, course.optimum.first)]
        self.seconds = 0.0
        self.message = ""
        self.point, self.fun = course.start, course.optimum.first
        """The last point that was checked without the run's caches, and f there."""
        self.drew = True
        """Whether the run may have taken a number from its generator."""

    def record(self, name: str) -> Trace:
        """Run to the end. Whatever goes wrong in the method is part of its trace."""
        failure = None
        try:
            ending = self.run()
        except Stop as stop:
            ending, self.message = Ending.DIVERGED, stop.reason
        except Exception as error:
            ending, failure, notes = Ending.FAILED, error, getattr(error, "__notes__", ())
            self.message = " ".join([f"{type(error).__name__}: {error}", *notes])
        if ending is Ending.DIVERGED and (hint := suspects(self.course.objective, Status.DIVERGED)):
            self.message = f"{self.message or 'f stays above its first value'}.{hint}"
        updates, work, seconds, fun = map(np.array, zip(*self.rows, strict=True))
        return Trace(
            self.course.name, name, self.seed, updates, work, seconds, fun, ending, self.message,
            failure,
        )  # fmt: skip

    def run(self) -> Ending:
        began = perf_counter()
        run = self.method.begin(self.course.problem, self.course.start, self.seed)
        self.seconds = perf_counter() - began
        try:
            return self._follow(run)
        finally:
            rng = run.state.rng
            self.drew = not np.array_equal(rng.counter, rng.seeded(self.seed).counter)

    def _follow(self, run: Run) -> Ending:
        budget, optimum = self.budget, self.course.optimum
        overhead = _overhead(run)
        spacing = Spacing(optimum, self.course.resolution)
        limit = math.ceil(min(budget.updates, budget.epochs * run.epoch))
        goal = optimum.value + optimum.error(self.course.finest) if optimum.known else -math.inf
        ceiling = optimum.first + RUNAWAY * (abs(optimum.first) + abs(optimum.value) or 1.0)
        fun = lowest = optimum.first
        updates = work = progressed = 0
        while True:
            if not -math.inf < fun < ceiling:
                return self._diverged(fun)
            if fun <= goal and (fun := self._confirm(run)) <= goal:
                return Ending.REACHED
            if updates >= limit or work >= budget.work:
                ending = Ending.OUT_OF_BUDGET
                break
            if self.seconds >= budget.seconds:
                ending = Ending.OUT_OF_TIME
                break
            if has_stalled(run, progressed):
                ending = Ending.DIVERGED if fun > optimum.first + spacing.floor else Ending.STALLED
                break
            self._advance(run, min(updates + spacing.gap, limit), overhead)
            updates, work, fun = run.iteration, run.work, run.value()
            self.rows.append((updates, work, self.seconds, fun))
            spacing.note(updates, fun)
            if fun < lowest - spacing.floor:
                lowest, progressed = fun, updates
        fun = self._confirm(run)
        if not math.isfinite(fun):
            return self._diverged(fun)
        return Ending.REACHED if fun <= goal else ending

    def _diverged(self, fun: float) -> Ending:
        self.message = f"f went from {self.course.optimum.first:.6g} to {fun:.6g}"
        return Ending.DIVERGED

    def _advance(self, run: Run, updates: int, overhead: float) -> None:
        work, seconds = self.budget.work, self.budget.seconds
        arrived = False
        while not arrived and self.seconds < seconds:
            began = perf_counter()
            run.deadline = jit.clock() + seconds - self.seconds + overhead
            arrived = run.advance(updates, work)
            elapsed = perf_counter() - began
            self.seconds += max(elapsed - overhead, 0.0)
            if elapsed > 1e-3:
                self.notify()

    def _confirm(self, run: Run) -> float:
        """Replace the last value, which came from the run's caches, with one that does not."""
        optimum, (updates, work, seconds, cached) = self.course.optimum, self.rows[-1]
        self.point = run.point()
        self.fun = self.course.problem.value(self.point)
        self.rows[-1] = updates, work, seconds, self.fun
        drift = abs(self.fun - cached)
        if drift > 0.01 * optimum.error(self.course.finest):
            run.rebuild()
        if drift > 1e-6 * (abs(optimum.first) + abs(self.fun)):
            self.message = f"g's caches put f out by {drift:.2g}, so its curve is unreliable"
        return self.fun


def _overhead(run: Run) -> float:
    """The time to enter and leave the loop, which a run with no checkpoints would not spend."""
    times = []
    for _ in range(2):
        began = perf_counter()
        run.advance(0)
        times.append(perf_counter() - began)
    return min(times)
