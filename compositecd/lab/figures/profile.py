"""Performance profiles (Dolan and Moré, 2002)."""

from typing import TYPE_CHECKING, Any

import numpy as np

from compositecd.arrays import Array
from compositecd.lab.figures.series import canvas, legend, look
from compositecd.lab.tables import power
from compositecd.lab.trace import known_measure

if TYPE_CHECKING:
    from compositecd.lab.report import Report


def ratios(report: Report, measure: str, accuracy: float) -> Array:
    """By method and problem: the median cost over the least median, or infinity if unfinished."""
    medians = np.full((len(report.methods), len(report.optima)), np.inf)
    for row, method in enumerate(report.methods):
        for column, problem in enumerate(report.optima):
            costs = report.cost(method, accuracy, measure, problem)
            medians[row, column] = np.median(costs) if len(costs) else np.inf
    least = medians.min(axis=0)
    with np.errstate(all="ignore"):
        return np.where(medians == np.inf, np.inf, np.where(medians == least, 1, medians / least))


def draw(report: Report, ax: Any, measure: str, accuracy: float) -> Any:
    table = ratios(report, known_measure(measure), accuracy)
    ax, lines = canvas(ax), []
    end = 2 * table[np.isfinite(table)].max(initial=1.0)
    for method, row in zip(report.methods, table, strict=True):
        factors = np.unique([1.0, *row[row < end], end])
        shares = (row <= factors[:, None]).mean(axis=1)
        style = look(list(report.methods), method)
        lines += ax.step(factors, shares, where="post", label=method, alpha=0.85, **style)
    ax.set_xscale("log", base=2 if end < 100 else 10)
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.set(xlim=(end**-0.015, end), ylim=(-0.03, 1.03), ylabel="Share of problems")
    ax.set_xlabel(f"{measure.capitalize()}, relative to the best method")
    ax.set_title(f"Performance profile at {power(accuracy)}")
    legend(ax, lines)
    return ax
