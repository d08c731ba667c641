"""The held-out score against the strength."""

from typing import TYPE_CHECKING, Any

import numpy as np

from compositecd.plots.axes import axes, literal, nonzero_axis, strength_axis

if TYPE_CHECKING:
    from compositecd.crossval.result import CrossValidation


def plot_validation(cv: CrossValidation, ax: Any) -> Any:
    ax, order = axes(ax), np.argsort(cv.strengths)
    strengths, mean, error = cv.strengths[order], cv.mean[order], cv.standard_error[order]
    strength_axis(ax, strengths)
    band = ax.fill_between(strengths, mean - error, mean + error, color="C0", alpha=0.2, lw=0)
    (line,) = ax.plot(strengths, mean, color="C0", marker="o" if len(order) < 30 else None, ms=3)
    handles, labels = [(band, line)], [f"mean of {len(cv.scores)} folds ± 1 standard error"]
    for name, k, colour in (("best", cv.best_index, "C3"), ("one_se", cv.one_se_index, "C2")):
        handles.append(ax.axvline(cv.strengths[k], color=colour, linestyle="--", linewidth=1))
        ax.plot(cv.strengths[k], cv.mean[k], "o", color=colour, clip_on=False)
        labels.append(f"{name}: {cv.strengths[k]:.3g}, {np.count_nonzero(cv.path.x[k])} nonzero")
    ax.legend(handles, labels, framealpha=0.9, edgecolor="none", fontsize="small")
    nonzero_axis(ax, cv.strengths, cv.path.x)
    ax.set_ylabel(literal(cv.scoring))
    return ax
