"""`compare`: many methods, on the same objectives, from the same start."""

import contextlib
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from compositecd.arrays import count, number, vector
from compositecd.engine.loop import FOREVER
from compositecd.engine.monitor import Bar
from compositecd.engine.problem import Problem
from compositecd.engine.result import Interrupted, Result
from compositecd.lab.heats import Heats
from compositecd.lab.lineup import entries, lineup, numbered
from compositecd.lab.optimum import Optimum, Source, explained, find
from compositecd.lab.recorder import Budget, Course
from compositecd.lab.report import Report
from compositecd.lab.trace import Trace
from compositecd.methods.descent.method import Descent
from compositecd.methods.driver import DEFAULT_EPOCHS
from compositecd.objective import Objective
from compositecd.smooth.base import as_objective
from compositecd.solve import solving, workers_for

ACCURACIES = (1e-3, 1e-6, 1e-9)
DEFAULT_BUDGET = Budget(epochs=DEFAULT_EPOCHS, seconds=5.0)
_OPTIMUM_SECONDS = 60.0


def compare(
    f: Any,
    *,
    selectors: Any = None,
    updates: Any = None,
    accelerations: Any = None,
    methods: Any = None,
    seeds: int | Iterable[int] = 10,
    accuracies: Any = ACCURACIES,
    x0: Any = None,
    optimum: Any = None,
    max_epochs: float | None = None,
    max_updates: int | None = None,
    max_work: int | None = None,
    max_time: float | None = None,
    resolution: float = 0.25,
    progress: bool | None = None,
) -> Report:
    """Run selectors × updates × accelerations × seeds, and measure f − f* against their cost.

    `f`, `selectors`, `updates` and `accelerations` each take one thing, a list, or a dict whose
    keys are the names to report. Each method runs exactly as `solve` would run it, until it
    reaches the finest accuracy or its budget. A method that fails is a row of the report.

    Args:
        f: The objective or objectives.
        selectors: With no method named at all, `Greedy`, `Random`, `Cyclic` and `Blocks(4)`.
        updates: `Proximal` by default.
        accelerations: None among them stands for the plain method.
        methods: Further methods, each a `Method` or a tuple of parts, in a list or a dict.
        seeds: How many, or which. A method that draws no random number runs once.
        accuracies: Values of `(f − f*)/(f(x0) − f*)` whose cost to report.
        x0: The start, as for `solve`; or a dict of starts by objective.
        optimum: f*, if it is known; or a dict by objective. Otherwise a solve finds it.
        max_epochs: A budget for each run. With no budget, a run gets 100,000 epochs or 5 seconds.
        max_updates: A budget in selections.
        max_work: A budget in partials, second partials and trial values read.
        max_time: A budget in seconds.
        resolution: The longest gap between checkpoints, as a share of the updates so far.
        progress: Whether to show a bar. By default, only on a terminal and after two seconds.

    Raises:
        Interrupted: On Ctrl-C. Its `result` is the report of the runs that had ended.
    """
    objectives = _objectives(f)
    contestants = lineup(selectors, updates, accelerations, methods)
    if any(isinstance(method, Descent) for method in contestants.values()):
        for objective in objectives.values():
            objective.smooth.require_steps()
    seeds, accuracies = _seeds(seeds), _accuracies(accuracies)
    budget = _budget(max_epochs, max_updates, max_work, max_time)
    resolution = number("resolution", resolution, 0.001, 1)
    starts, given = _each("x0", x0, objectives), _each("optimum", optimum, objectives)
    given = {name: number("optimum", value) for name, value in given.items() if value is not None}
    optima: dict[str, Optimum] = {}
    traces: list[Trace] = []

    def report() -> Report:
        return Report(optima, contestants, tuple(traces), accuracies)

    def race(name: str, objective: Objective, bar: Bar) -> None:
        course = _course(
            name, objective, starts.get(name), given.get(name), accuracies[-1], resolution, budget
        )
        heats, done = Heats(course, contestants, seeds, budget), len(optima)

        def notify(share: float, method: str) -> None:
            bar.show((done + share) / len(objectives), lambda: f"{name}: {method}")

        try:
            for trace in heats.run(notify):
                traces.append(trace)
        finally:
            optima[name] = heats.optimum()
        optima[name] = explained(optima[name], course.problem, heats.point)

    with contextlib.closing(Bar(progress, "compare")) as bar:
        try:
            for name, objective in objectives.items():
                with solving(objective):
                    race(name, objective, bar)
        except KeyboardInterrupt:
            raise Interrupted(report()) from None
    return report()


def _course(
    name: str, f: Objective, x0: Any, given: float | None, finest: float, resolution: float,
    budget: Budget,
) -> Course:  # fmt: skip
    problem = Problem.of(f, workers_for(None))
    start = problem.point(x0.x, x0.intercept) if isinstance(x0, Result) else problem.point(x0)
    first = problem.value(start)
    if not math.isfinite(first):
        raise ValueError(f"{name} is not finite at the start: pass an x0 where it is")
    if given is None:
        seconds = 0.0 if budget.seconds == math.inf else budget.seconds
        optimum = find(f, problem, first, finest, max(seconds, _OPTIMUM_SECONDS))
    elif given > first:
        raise ValueError(f"optimum is {given:g}, but {name} is already {first:g} at the start")
    else:
        optimum = Optimum(given, first, Source.GIVEN)
    return Course(name, f, problem, start, optimum, finest, resolution)


def _objectives(f: Any) -> dict[str, Objective]:
    pairs = entries("f", f)
    objectives = numbered(
        (name or (f"f{k}" if len(pairs) > 1 else "f"), as_objective(each))
        for k, (name, each) in enumerate(pairs, 1)
    )
    return objectives


def _each(argument: str, value: Any, objectives: dict[str, Objective]) -> dict[str, Any]:
    if not isinstance(value, dict):
        return dict.fromkeys(objectives, value)
    for name in value.keys() - objectives.keys():
        raise ValueError(f"{argument} names {name!r}, but the objectives are {list(objectives)}")
    return value


def _seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, numbers.Number) or not isinstance(seeds, Iterable):
        return list(range(count("seeds", seeds)))
    chosen = [count("each of seeds", seed, 0) for seed in seeds]
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"seeds must be a count, or a list of different seeds, not {chosen}")
    return chosen


def _accuracies(accuracies: Any) -> tuple[float, ...]:
    values = np.unique(vector("accuracies", np.atleast_1d(accuracies)))[::-1]
    if not len(values):
        raise ValueError("accuracies is empty")
    return tuple(number("accuracies", value, 0, 1, strict=True) for value in values)


def _budget(epochs: Any, updates: Any, work: Any, seconds: Any) -> Budget:
    if epochs is None and updates is None and work is None and seconds is None:
        return DEFAULT_BUDGET
    return Budget(
        math.inf if epochs is None else number("max_epochs", epochs, 0),
        FOREVER if updates is None else min(count("max_updates", updates, 0), FOREVER),
        FOREVER if work is None else min(count("max_work", work, 0), FOREVER),
        math.inf if seconds is None else number("max_time", seconds, 0),
    )
