"""A report laid out for a terminal and for a notebook."""

import collections
import math
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from compositecd.lab.lineup import shared
from compositecd.lab.summary import Summary, entrants, summarise
from compositecd.lab.trace import MEASURES, Ending, Trace

if TYPE_CHECKING:
    from compositecd.lab.report import Report

Grid = list[list[str]]
"""A header and its rows."""

_WIDTH = 100
_COUNTS = (("G", 1e9), ("M", 1e6), ("k", 1e3))
_TIMES = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))


def text(report: Report, measures: Sequence[str]) -> str:
    blocks = []
    for title, grids, notes in _sections(report, measures):
        blocks.append(_wrapped(title))
        *costs, endings = grids
        first = max(len(row[0]) for row in endings + [grid[0] for grid in costs])
        columns = zip(*(row[1:] for grid in costs for row in grid), strict=True)
        widths = [first, *(max(map(len, column)) for column in columns)]
        blocks += [_aligned(grid, widths) for grid in costs]
        columns = zip(*(row[1:] for row in endings), strict=True)
        blocks.append(_aligned(endings, [first, *(max(map(len, column)) for column in columns)]))
        blocks += ["\n".join(map(_wrapped, notes))] if notes else []
    return "\n\n".join([*blocks, "\n".join(map(_wrapped, _key(report)))])


def _wrapped(line: str) -> str:
    return textwrap.fill(line, _WIDTH, subsequent_indent="  ")


def _aligned(grid: Grid, widths: list[int]) -> str:
    rows = [grid[0], ["-" * width for width in widths], *grid[1:]]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def html(report: Report) -> str:
    def prose(tag: str, line: str, style: str = "") -> str:
        # Notebooks read $…$ as mathematics, except under these classes.
        return f'<{tag} class="tex2jax_ignore mathjax_ignore"{style}>{escape(line)}</{tag}>'

    def row(tag: str, cells: list[str]) -> str:
        left = ' style="text-align: left"'
        return f"<tr>{''.join(prose(tag, cell, left) for cell in cells)}</tr>"

    def table(grids: list[Grid]) -> str:
        rows = (row("td" if k else "th", cells) for grid in grids for k, cells in enumerate(grid))
        return f"<table>{''.join(rows)}</table>"

    blocks = []
    for title, grids, notes in _sections(report, MEASURES):
        blocks += [prose("p", title, ' style="font-weight: bold"'), table(grids[:-1])]
        blocks += [table(grids[-1:]), *(prose("p", note) for note in notes)]
    return "\n".join(["<div>", *blocks, prose("small", " ".join(_key(report))), "</div>"])


def _sections(
    report: Report, measures: Sequence[str]
) -> Iterator[tuple[str, list[Grid], list[str]]]:
    """For each problem: its title, a grid a measure and one of endings, and what went wrong."""
    for problem, optimum in report.optima.items():
        methods = entrants(report, problem)
        grids = []
        for measure in measures:
            grid = [[measure.capitalize(), *(f"to {power(each)}" for each in report.accuracies)]]
            for method in methods:
                cells = [_cell(report, problem, method, a, measure) for a in report.accuracies]
                grid.append([_line(method), *cells])
            grids.append(grid)
        endings, notes = [["At the end", "f - f*", "Runs"]], []
        for method in methods:
            runs = report.runs(method, problem)
            error = np.median(np.nan_to_num([run.fun[-1] for run in runs], nan=math.inf))
            endings.append([_line(method), f"{max(error - optimum.value, 0):.1e}", _endings(runs)])
            broken = next((run for run in runs if run.message), None)
            if broken is not None:
                notes.append(_line(f"{method} {broken.ending}: {broken.message}"))
        yield _line(f"{problem}: {optimum}"), [*grids, endings], notes


def _key(report: Report) -> list[str]:
    common = shared(report.methods.values())
    return [
        *([f"Every method uses {_line(common)}."] if common else []),
        "Each cell is the cost to bring f - f* down to that share of its first value: the median "
        "(quartiles) over seeds. [k/n]: only k of n runs got there. >: a lower bound.",
    ]


def _cell(report: Report, problem: str, method: str, accuracy: float, measure: str) -> str:
    cost: Summary = summarise(report, problem, method, accuracy, measure)
    endings = {run.ending for run in report.runs(method, problem)}
    if cost.reached == 0 and endings <= {Ending.FAILED, Ending.DIVERGED, Ending.STALLED}:
        return " or ".join(sorted(map(str, endings)))
    mark = f" [{cost.reached}/{cost.runs}]" if cost.reached < cost.runs else ""
    if cost.median == math.inf:
        return f">{rounded(cost.at_least, measure)}{mark}"
    spread = f" ({rounded(cost.lower, measure)}-{rounded(cost.upper, measure)})"
    return rounded(cost.median, measure) + (spread if cost.runs > 1 else "") + mark


def rounded(value: float, measure: str) -> str:
    """Three significant digits, in a unit that suits them."""
    if value == math.inf:
        return "?"
    short = float(f"{value:.3g}")
    for suffix, unit in _TIMES if measure == "seconds" else _COUNTS:
        if short >= unit:
            return f"{short / unit:g}{suffix}"
    return f"{short:g}"


def power(accuracy: float) -> str:
    return np.format_float_scientific(accuracy, trim="-", exp_digits=1)


def _endings(runs: list[Trace]) -> str:
    counts = collections.Counter(run.ending for run in runs)
    listed = ", ".join(f"{count} {ending}" for ending, count in counts.most_common())
    return listed + (" (no random draws)" if runs[0].seed is None else "")


def _line(words: str) -> str:
    """Text on one line, with nothing that a terminal would act on."""
    return "".join(each if each.isprintable() else " " for each in words)
