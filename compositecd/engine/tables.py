"""Short reports that read well both in a terminal and in a notebook."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np

from compositecd.arrays import Array

_LONGEST_LABEL = 40
_MOST_OUTPUTS = 8


class Summary(str):
    """Text that shows without quotes at a prompt, and as a table in a notebook."""

    html: str

    @classmethod
    def of(
        cls, lines: Sequence[str], header: Sequence[Any], rows: Sequence[Sequence[Any]],
        footer: str = "", *, words: Sequence[int] = (0,),
    ) -> Summary:  # fmt: skip
        """The columns in `words` are aligned left, and the rest right."""
        cells = [[str(cell) for cell in row] for row in ([header, *rows] if rows else [])]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = [
            "  ".join(f"{c:{'<' if j in words else '>'}{widths[j]}}" for j, c in enumerate(row))
            for row in cells
        ]
        summary = cls("\n".join([*lines, "", *map(str.rstrip, table), footer]).rstrip())
        markup = "".join(_row(row, "td" if k else "th", words) for k, row in enumerate(cells))
        # The classes keep MathJax from reading a `$` in a name as mathematics.
        summary.html = (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p>{'<br>'.join(map(html.escape, lines))}</p><table>{markup}</table>"
            f"<p>{html.escape(footer)}</p></div>"
        )
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def _row(cells: Sequence[str], tag: str, words: Sequence[int]) -> str:
    markup = "".join(
        f'<{tag} style="text-align:{"left" if j in words else "right"}">{html.escape(cell)}</{tag}>'
        for j, cell in enumerate(cells)
    )
    return f"<tr>{markup}</tr>"


def label(names: Sequence[Any] | None, j: int) -> str:
    """Column j's name on one short line, with no control characters."""
    name = f"x[{j}]" if names is None else str(names[j])
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 3] + "..."


def ranked(x: Array) -> Array:
    """The rows of x that are not zero, largest first."""
    sizes = np.abs(x).reshape(len(x), -1).max(axis=1)
    used = np.flatnonzero(sizes)
    return used[np.argsort(-sizes[used], kind="stable")]


def result_summary(result: Any, top: int) -> Summary:
    x, used = result.x.reshape(len(result.x), -1), ranked(result.x)
    outputs = min(x.shape[1], _MOST_OUTPUTS)
    lines = [
        result.message[:1].upper() + result.message[1:],
        f"f = {result.fun:.10g} after {result.nit:,} selections; {result.method}",
        f"{np.count_nonzero(x):,} of {x.size:,} coefficients nonzero",
    ]
    entries = [(label(result.names, j), x[j]) for j in used[:top]]
    if np.any(result.intercept):
        entries.insert(0, ("(intercept)", np.atleast_1d(result.intercept)))
    rows = [[name, *(f"{v:.5g}" for v in values[:outputs])] for name, values in entries]
    header = ["coefficient"] if result.x.ndim == 1 else [f"output {k}" for k in range(outputs)]
    left = {"smaller": len(used) - top, "more outputs": x.shape[1] - outputs}
    footer = " ".join(f"and {number:,} {what}" for what, number in left.items() if number > 0)
    return Summary.of(lines, ["", *header], rows, footer)


def path_summary(path: Any, size: int) -> Summary:
    rows, seen = [], np.zeros(path.x.shape[1], bool)
    order = np.argsort(-path.strengths, kind="stable")
    for k in order[np.linspace(0, len(path) - 1, min(size, len(path))).round().astype(int)]:
        new = [j for j in ranked(path.x[k]) if not seen[j]]
        seen[new] = True
        names = ", ".join(label(path.names, j) for j in new[:3])
        names += f" and {len(new) - 3:,} more" if len(new) > 3 else ""
        numbers = f"{path.strengths[k]:.4g}", np.count_nonzero(path.x[k]), f"{path.fun[k]:.6g}"
        rows.append([*numbers, path.status[k], names])
    header = ["strength", "nonzero", "f", "status", "entered"]
    return Summary.of([repr(path)], header, rows, words=(3, 4))
