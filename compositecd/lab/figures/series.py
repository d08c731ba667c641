"""What the figures of a comparison share: each method's look, and the legend."""

from typing import Any

from compositecd.plots.axes import axes

# Okabe and Ito's palette, which readers with colour blindness can tell apart, less its yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")
_INSIDE = 5  # A longer legend goes beside the Axes.

AXIS = {"updates": "Updates (selections)", "work": "Work (partials read)", "seconds": "Seconds"}


def canvas(ax: Any) -> Any:
    ax = axes(ax, (6.4, 4.2))
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def look(methods: list[str], method: str) -> dict[str, Any]:
    """The same for a method in every figure of a report."""
    lap, place = divmod(methods.index(method), len(_COLOURS))
    return {"color": _COLOURS[place], "linestyle": _DASHES[lap % len(_DASHES)], "linewidth": 1.7}


def legend(owner: Any, lines: list[Any], **options: Any) -> Any:
    """On an Axes or a Figure. Labels stay text, even with a $ or a leading underscore."""
    if len(lines) > _INSIDE and "loc" not in options:
        options |= {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    box = owner.legend(lines, ["."] * len(lines), frameon=False, fontsize="small", **options)
    for line, entry in zip(lines, box.get_texts(), strict=True):
        entry.set(text=line.get_label(), parse_math=False)
    box.get_title().set_fontsize("small")
    return box
