"""What the figures of results, paths and cross-validation share."""

from typing import Any

import numpy as np

from compositecd.arrays import Array
from compositecd.extras import require

FAINT = "0.75"


def axes(ax: Any, size: tuple[float, float] = (7.0, 4.2)) -> Any:
    """The given Axes, or those of a new figure."""
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def strength_axis(ax: Any, strengths: Array) -> None:
    """A log scale that falls to the right, as a path runs. It has room for a strength of zero."""
    positive = strengths[strengths > 0]
    if len(positive) == len(strengths):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min(), linscale=0.3)
    if np.ptp(strengths) > 0:
        ax.set_xlim(strengths.max(), strengths.min())
    ax.set_xlabel("strength")


def nonzero_axis(ax: Any, strengths: Array, x: Array) -> None:
    """Count the nonzero coefficients along the top."""
    order = np.argsort(strengths)
    marked = order[np.unique(np.linspace(0, len(order) - 1, 8).round().astype(int))]
    top = ax.secondary_xaxis("top")
    top.set_xticks(strengths[marked], [str(np.count_nonzero(x[k])) for k in marked])
    top.tick_params(which="minor", top=False)
    top.set_xlabel("nonzero coefficients")
