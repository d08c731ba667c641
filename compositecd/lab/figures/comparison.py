"""A whole comparison in one figure, with one legend."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from compositecd.extras import require
from compositecd.lab.figures.series import legend, look

if TYPE_CHECKING:
    from compositecd.lab.report import Report


def draw(report: Report, measures: Sequence[str], band: str) -> Any:
    problems = list(report.optima)
    rows, columns = len(problems) + (len(problems) > 1), len(measures)
    if rows == columns == 1:
        return report.plot(measure=measures[0], band=band).figure
    per_row = max(1, min(len(report.methods), 45 * columns // (8 + max(map(len, report.methods)))))
    height = 3.1 * rows + 0.4 + 0.22 * -(-len(report.methods) // per_row)
    figure, axes = require("matplotlib.pyplot", "plot").subplots(
        rows, columns, figsize=(4.0 * columns, height), layout="constrained", squeeze=False,
        sharey="row",
    )  # fmt: skip
    caption = ""
    for row, problem in zip(axes, [*problems, None], strict=False):
        for column, (ax, measure) in enumerate(zip(row, measures, strict=True)):
            report.plot(ax, measure=measure, problem=problem, band=band)
            caption = caption or ax.get_legend().get_title().get_text()
            ax.get_legend().remove()
            if column > 0:
                ax.set_ylabel("")
            if column != (columns - 1) // 2:
                ax.set_title("")
    line = require("matplotlib.lines", "plot").Line2D
    methods = list(report.methods)
    lines = [line([], [], label=method, **look(methods, method)) for method in methods]
    legend(figure, lines, loc="outside lower center", ncols=per_row, title=caption or None)
    return figure
