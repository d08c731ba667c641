"""How f fell during one solve."""

from typing import TYPE_CHECKING, Any

from compositecd.plots.axes import axes

if TYPE_CHECKING:
    from compositecd.engine.result import History


def plot_history(history: History, ax: Any) -> Any:
    ax = axes(ax)
    least = history.fun.min()
    above = history.fun > least
    marker = "o" if len(history) <= 50 else None
    if above.sum() > 1:
        ax.semilogy(history.nit[above], history.fun[above] - least, marker=marker, markersize=4)
        ax.set_ylabel(f"f above its least value, {least:.8g}")
    else:
        ax.plot(history.nit, history.fun, marker="o", markersize=4)
        ax.set_ylabel("f")
    ax.set_xlabel("selections")
    ax.grid(alpha=0.3)
    return ax
