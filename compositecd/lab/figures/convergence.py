"""f − f* against a cost, with a band over the seeds."""

from typing import TYPE_CHECKING, Any

import numpy as np

from compositecd.arrays import Array
from compositecd.lab.figures.series import AXIS, canvas, legend, look
from compositecd.lab.optimum import Source
from compositecd.lab.summary import entrants
from compositecd.lab.trace import Ending, Trace, known_measure

if TYPE_CHECKING:
    from compositecd.lab.report import Report

BANDS = {
    "quartiles": "median and quartiles",
    "range": "median and range",
    "std": "mean ± standard deviation",
}
_POINTS = 400
_BROKEN = (Ending.FAILED, Ending.DIVERGED)


def draw(report: Report, ax: Any, measure: str, problem: str, band: str, logx: bool | None) -> Any:
    known_measure(measure)
    if band not in BANDS:
        raise ValueError(f"band must be one of {', '.join(BANDS)}, not {band!r}")
    ax, optimum = canvas(ax), report.optima[problem]
    groups = {method: report.runs(method, problem) for method in entrants(report, problem)}
    # Runs end at the finest accuracy, which would flatten a mean just above it.
    bottom = optimum.error(report.accuracies[-1]) * (4 if band == "std" else 1)
    first = max(optimum.first - optimum.value, bottom)
    lines, ends, lowest, highest = [], [], first, first
    for method, runs in groups.items():
        costs = _grid(runs, measure)
        errors = report.errors(method, costs, measure, problem)
        for row, run in zip(errors, runs, strict=True):  # A run that is over stays where it is.
            row[costs > run.spent(measure)[-1]] = max(run.fun[-1] - optimum.value, optimum.rounding)
        centre, low, high = spread(np.nan_to_num(errors, nan=1e150, posinf=1e150), band)
        broken = {run.ending for run in runs}.intersection(_BROKEN)
        name = method + "".join(f" ({ending})" for ending in _BROKEN if ending in broken)
        style = look(list(report.methods), method)
        lines += ax.plot(costs, centre, label=name, **style)
        if len(runs) > 1:
            ax.fill_between(costs, low, high, color=style["color"], alpha=0.2, linewidth=0)
        if len(costs) > 1 and not broken:
            ends.append(costs[np.argmax(high <= bottom) or -1])
        lowest, highest = min(lowest, low.min()), max(highest, high.max())
    ax.set_yscale("log")
    ax.set_ylim(max(bottom, lowest / 2), 2 * min(highest, 100 * first))
    if ends:
        _frame(ax, groups, measure, ends, max(ends) > 30 * min(ends) if logx is None else logx)
    best = optimum.source is Source.BEST_SEEN
    ax.set_ylabel("$f - f_\\mathrm{best\\ seen}$" if best else "$f - f^*$")
    ax.set_xlabel(AXIS[measure])
    remark = " (no minimiser)" if best else f" (no minimiser; f* = {optimum.value:g})"
    title = problem + (remark if optimum.no_minimiser else "")
    ax.set_title("" if title == "f" else title, parse_math=False)
    seeds = max(map(len, groups.values()), default=0)
    legend(ax, lines, title=f"{BANDS[band]} of {seeds} seeds" if seeds > 1 else None)
    return ax


def spread(errors: Array, band: str) -> tuple[Array, Array, Array]:
    """The centre and edges of a band over the rows. All are positive if the errors are."""
    if band == "std":
        mean, deviation = errors.mean(axis=0), errors.std(axis=0, ddof=min(1, len(errors) - 1))
        # Errors are skewed, so mean − deviation is often below every run, or even negative.
        return mean, np.maximum(mean - deviation, errors.min(axis=0)), mean + deviation
    shares = (0.5, 0.25, 0.75) if band == "quartiles" else (0.5, 0.0, 1.0)
    centre, low, high = np.exp(np.quantile(np.log(errors), shares, axis=0))
    return centre, low, high


def _grid(runs: list[Trace], measure: str) -> Array:
    """The costs to draw. They stop where a run was cut short, as nothing is known beyond."""
    over = (Ending.REACHED, Ending.STALLED)
    cut = [run.spent(measure)[-1] for run in runs if run.ending not in over]
    costs = np.unique(np.concatenate([run.spent(measure) for run in runs]))
    costs = costs[costs <= min(cut, default=np.inf)]
    return np.unique(np.quantile(costs, np.linspace(0, 1, _POINTS), method="nearest"))


def _frame(
    ax: Any, groups: dict[str, list[Trace]], measure: str, ends: list[float], logx: bool
) -> None:
    if max(ends) == 0:
        return
    if not logx:
        ax.set_xlim(0, 1.02 * max(ends))
        ax.locator_params(axis="x", nbins=6)
        ax.ticklabel_format(axis="x", scilimits=(-3, 5), useMathText=True)
        return
    spent = np.concatenate([run.spent(measure) for runs in groups.values() for run in runs])
    ax.set_xscale("log", nonpositive="mask")
    ax.set_xlim(max(spent[spent > 0].min(), min(ends) / 300), 1.2 * max(ends))
