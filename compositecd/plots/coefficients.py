"""A result's largest coefficients, as bars."""

from typing import TYPE_CHECKING, Any

import numpy as np

from compositecd.arrays import count
from compositecd.engine.tables import label, ranked
from compositecd.plots.axes import axes, literal

if TYPE_CHECKING:
    from compositecd.engine.result import Result


def plot_coefficients(result: Result, ax: Any, top: int) -> Any:
    used = ranked(result.x)
    shown = used[: count("top", top)]
    values = result.x.reshape(len(result.x), -1)[shown]
    outputs = values.shape[1]
    ax = axes(ax, (7.0, 1.6 + max(len(shown), 3) * min(0.14 + 0.08 * outputs, 0.5)))
    height = 0.75 / outputs
    for k in range(outputs):
        places = np.arange(len(shown)) + (k - (outputs - 1) / 2) * height
        colours = f"C{k}" if outputs > 1 else ["C0" if v > 0 else "C1" for v in values[:, 0]]
        ax.barh(places, values[:, k], height, color=colours, label=str(k))
    if outputs > 1 and len(shown):
        for row in range(0, len(shown), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        ax.legend(title="output", frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set_yticks(range(len(shown)), [literal(label(result.names, j)) for j in shown])
    ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    ax.axvline(0.0, color="0.2", linewidth=0.8)
    ax.set_xlabel("coefficient")
    title = f"{len(used)} of {len(result.x)} {'rows' if outputs > 1 else 'coefficients'} nonzero"
    title += f": the {len(shown)} largest" if len(shown) < len(used) else ""
    ax.set_title(title if result.success else f"{title} ({result.status})", loc="left")
    return ax
