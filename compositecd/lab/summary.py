"""One method's cost to one accuracy, over its runs."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from compositecd.lab.report import Report


class Summary(NamedTuple):
    """An unfinished run counts as infinitely costly. Leaving it out would flatter its method."""

    runs: int
    reached: int
    median: float
    lower: float
    upper: float
    """`lower` and `upper` are the costs of the runs at or just outside the quartiles."""
    at_least: float
    """The median, had each unfinished run got there just after it ended."""


def summarise(report: Report, problem: str, method: str, accuracy: float, measure: str) -> Summary:
    """The method must have a run."""
    costs = report.cost(method, accuracy, measure, problem)
    spent = [run.spent(measure)[-1] for run in report.runs(method, problem)]
    ordered, quarter = np.sort(costs).tolist(), (len(costs) - 1) // 4
    return Summary(
        len(costs), int(np.isfinite(costs).sum()), float(np.median(costs)), ordered[quarter],
        ordered[-1 - quarter], float(np.median(np.minimum(costs, spent))),
    )  # fmt: skip


def entrants(report: Report, problem: str) -> list[str]:
    """The methods with a run on the problem: all, unless the comparison was interrupted."""
    ran = {trace.method for trace in report.traces if trace.problem == problem}
    return [method for method in report.methods if method in ran]
