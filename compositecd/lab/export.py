"""A report as rows, for data frames and CSV files."""

import csv
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from compositecd.lab.summary import Summary, entrants, summarise
from compositecd.lab.trace import MEASURES

if TYPE_CHECKING:
    from compositecd.lab.report import Report

Rows = Iterator[tuple[Any, ...]]


def _costs(report: Report) -> Rows:
    for run in report.traces:
        optimum = report.optima[run.problem]
        for accuracy in report.accuracies:
            error = optimum.error(accuracy)
            costs = [run.cost(measure, optimum.value, error) for measure in MEASURES]
            yield (
                run.problem, run.method, run.seed, accuracy, costs[0] < float("inf"), *costs,
                str(run.ending), run.message, optimum.value, str(optimum.source),
            )  # fmt: skip


def _summary(report: Report) -> Rows:
    for problem in report.optima:
        for method in entrants(report, problem):
            for accuracy in report.accuracies:
                for measure in MEASURES:
                    key = problem, method, accuracy, measure
                    yield *key, *summarise(report, *key)


def _curves(report: Report) -> Rows:
    for run in report.traces:
        errors = run.fun - report.optima[run.problem].value
        columns = (run.updates, run.work, run.seconds, run.fun, errors)
        for row in zip(*(column.tolist() for column in columns), strict=True):
            yield run.problem, run.method, run.seed, *row


_TABLES = {
    "costs": (
        ["seed", "accuracy", "reached", *MEASURES, "ending", "message", "optimum", "source"],
        _costs,
    ),
    "summary": (["accuracy", "measure", *Summary._fields], _summary),
    "curves": (["seed", *MEASURES, "fun", "error"], _curves),
}
TABLES = tuple(_TABLES)


def tabulate(report: Report, table: str) -> tuple[list[str], Rows]:
    if table not in _TABLES:
        raise ValueError(f"table must be one of {', '.join(TABLES)}, not {table!r}")
    header, rows = _TABLES[table]
    return ["problem", "method", *header], rows(report)


def write_csv(path: str | os.PathLike[str], header: list[str], rows: Rows) -> None:
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which keeps it text."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
