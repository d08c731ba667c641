"""What `compare` returns."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, number
from compositecd.extras import require
from compositecd.lab import export, tables
from compositecd.lab.figures import comparison, convergence, profile
from compositecd.lab.lineup import entries
from compositecd.lab.optimum import Optimum
from compositecd.lab.trace import MEASURES, Trace, known_measure
from compositecd.methods.base import Method


@attrs.frozen(eq=False, repr=False)
class Report:
    """The runs of a comparison, and what each accuracy cost.

    A measure is "updates", "work" or "seconds". An accuracy is `(f − f*)/(f(x0) − f*)`.
    `problem` may be left out of any method if there is only one.
    """

    optima: dict[str, Optimum]
    """f* and its evidence, by problem."""
    methods: dict[str, Method]
    traces: tuple[Trace, ...]
    accuracies: tuple[float, ...]

    def resolve(self, problem: str | None) -> str:
        """The name of a problem that is in this report."""
        if problem is None and len(self.optima) == 1:
            return next(iter(self.optima))
        if problem not in self.optima:
            raise ValueError(f"problem must be one of {list(self.optima)}, not {problem!r}")
        return problem

    def runs(self, method: str, problem: str | None = None) -> list[Trace]:
        """One trace for each seed, or just one if the method drew no random number."""
        if method not in self.methods:
            names = list(self.methods)
            raise ValueError(f"method must be one of the strings {names}, not {method!r}")
        return list(self._grouped.get((self.resolve(problem), method), ()))

    @functools.cached_property
    def _grouped(self) -> dict[tuple[str, str], list[Trace]]:
        groups: dict[tuple[str, str], list[Trace]] = {}
        for trace in self.traces:
            groups.setdefault((trace.problem, trace.method), []).append(trace)
        return groups

    def cost(
        self, method: str, accuracy: float, measure: str = "updates", problem: str | None = None
    ) -> Array:
        """What each run paid to reach an accuracy, or infinity if it did not."""
        optimum = self.optima[self.resolve(problem)]
        error = optimum.error(number("accuracy", accuracy, 0, 1, strict=True))
        return np.array(
            [run.cost(measure, optimum.value, error) for run in self.runs(method, problem)]
        )

    def errors(
        self, method: str, costs: Any, measure: str = "updates", problem: str | None = None
    ) -> Array:
        """f − f* after each of `costs`, with a row for each run. It is NaN past a run's end."""
        optimum, costs = self.optima[self.resolve(problem)], np.atleast_1d(costs)
        rows = [
            run.errors(measure, optimum.value, optimum.rounding, costs)
            for run in self.runs(method, problem)
        ]
        return np.array(rows).reshape(-1, len(costs))

    def table(self, measures: str | Sequence[str] = MEASURES) -> str:
        """What `print` shows, for these measures."""
        return tables.text(self, _listed(measures))

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return tables.html(self)

    def to_frame(self, table: str = "costs") -> Any:
        """A pandas DataFrame of "costs", "summary" or "curves"."""
        header, rows = export.tabulate(self, table)
        return require("pandas", "pandas").DataFrame(list(rows), columns=header)

    def to_csv(self, path: str | os.PathLike[str], table: str = "costs") -> None:
        """Write what `to_frame` gives. It does not need pandas."""
        export.write_csv(path, *export.tabulate(self, table))

    def plot(
        self,
        ax: Any = None,
        *,
        measure: str = "updates",
        problem: str | None = None,
        band: str = "quartiles",
        logx: bool | None = None,
    ) -> Any:
        """Draw f − f* on a log axis; or, with several problems and none named, their profile.

        Args:
            ax: The Matplotlib Axes to draw on and return. By default, those of a new figure.
            measure: What the x axis counts.
            problem: Which problem.
            band: "quartiles" or "range", about the median; or "std", about the mean.
            logx: By default, the x axis is logarithmic if the runs differ widely in length.
        """
        if problem is None and len(self.optima) > 1:
            return self.profile(ax, measure=measure)
        return convergence.draw(self, ax, measure, self.resolve(problem), band, logx)

    def profile(
        self, ax: Any = None, *, measure: str = "updates", accuracy: float | None = None
    ) -> Any:
        """Draw the share of problems on which each method is within a factor of the cheapest.

        `accuracy` is by default the middle one of the report's.
        """
        middle = self.accuracies[len(self.accuracies) // 2]
        return profile.draw(self, ax, measure, middle if accuracy is None else accuracy)

    def figure(self, measures: str | Sequence[str] = MEASURES, *, band: str = "quartiles") -> Any:
        """A Figure with a column a measure, a row a problem, and their profiles if several."""
        return comparison.draw(self, _listed(measures), band)


def _listed(measures: str | Sequence[str]) -> list[str]:
    return [known_measure(measure) for _, measure in entries("measures", measures)]
