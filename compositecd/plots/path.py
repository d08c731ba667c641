"""Each coefficient against the strength."""

from typing import TYPE_CHECKING, Any

import numpy as np

from compositecd.arrays import Array, count
from compositecd.engine.result import Status
from compositecd.engine.tables import label, ranked
from compositecd.extras import require
from compositecd.plots.axes import FAINT, axes, literal, nonzero_axis, strength_axis

if TYPE_CHECKING:
    from compositecd.path import Path

_MOST_LINES = 2000
_LABEL_HEIGHT = 0.045  # Of the Axes.


def plot_path(path: Path, ax: Any, top: int) -> Any:
    if not len(path):
        raise ValueError("the path has no strengths to plot")
    ax, order = axes(ax, (7.5, 4.6)), np.argsort(-path.strengths)
    strengths, x = path.strengths[order], path.x.reshape(len(path), -1)
    used = ranked(x.T)[:_MOST_LINES]
    named, rest = np.split(used, [count("top", top, 0)])
    strength_axis(ax, strengths)
    curves = [np.column_stack([strengths, x[order, j]]) for j in rest]
    lines = require("matplotlib.collections", "plot").LineCollection
    ax.add_collection(lines(curves, colors=FAINT, linewidths=0.6))
    ax.axhline(0.0, color="0.2", linewidth=0.8)
    marker = "o" if len(path) < 10 else None
    drawn = [
        ax.plot(strengths, x[order, j], marker=marker, markersize=3, label=_name(path, j))[0]
        for j in named
    ]
    ax.autoscale_view(scalex=False)
    ends, (low, high) = x[order[-1], named], ax.get_ylim()
    for line, end, height in zip(drawn, ends, _apart((ends - low) / (high - low)), strict=True):
        ax.annotate(
            line.get_label(), (strengths[-1], end), (1.03, height), textcoords="axes fraction",
            color=line.get_color(), va="center", fontsize="small", annotation_clip=False,
            arrowprops={"arrowstyle": "-", "color": line.get_color(), "linewidth": 0.5,
                        "relpos": (0, 0.5), "shrinkB": 1},
        )  # fmt: skip
    failed = path.strengths[[status is not Status.CONVERGED for status in path.status]]
    if len(failed):
        marks = ax.plot(failed, np.full(len(failed), 0.02), "x", color="C3", clip_on=False,
                        transform=ax.get_xaxis_transform())  # fmt: skip
        ax.legend(marks, ["not converged"], frameon=False, loc="upper left")
    nonzero_axis(ax, path.strengths, path.x)
    ax.set_ylabel("coefficient")
    return ax


def _name(path: Path, entry: int) -> str:
    row, *output = np.unravel_index(entry, path.x.shape[1:])
    return literal(label(path.names, int(row))) + "".join(f" ({k})" for k in output)


def _apart(heights: Array) -> Array:
    """The nearest heights at which labels do not overlap."""
    from scipy.optimize import isotonic_regression

    order, step = np.argsort(heights), min(_LABEL_HEIGHT, 1 / max(len(heights), 1))
    ladder, placed = step * np.arange(len(heights)), np.empty(len(heights))
    if len(heights):
        nearest = isotonic_regression(heights[order] - ladder).x
        placed[order] = np.clip(nearest, 0.0, 1.0 - ladder[-1]) + ladder
    return placed
