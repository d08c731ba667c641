"""A start for the dual of a tall SVM, from its primal with the hinge rounded off."""

import math

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.result import held_warnings
from compositecd.matrices.examples import Examples
from compositecd.penalties.elastic import L2
from compositecd.smooth.hinge.smoothed import SmoothedHinge, shares
from compositecd.solve import solve
from compositecd.workers import Workers

_FIRST_WIDTH, _NARROWING, _LAST_WIDTH = 2.5, 0.2, 1e-4
_SAMPLE = 20  # Rows for each column at the first width.
_GROWTH = 4  # Each later width takes so many times as many.
_REACH = 0.8  # Rows further from the margin, in widths, are taken to stay on their side.
_CROSSED = 0.002  # If more than this share do not, the problem is solved again.
_RETRIES = 6
_CURVED = 3  # Rows for each column that the dual is left to sort out.
_STUCK = 0.9  # If this share of them stay curved, they lie on the margin itself.
_TOL = 3e-2  # Times the width squared.


def smoothed_start(examples: Examples, y: Array, ceiling: Array, workers: Workers) -> Array:
    """α near the optimum, from ever sharper smoothed problems on the rows near the margin.

    With many more rows than columns, coordinate steps on the dual mostly undo one another.
    """
    w, width, reach, curved = np.zeros(examples.width), _FIRST_WIDTH, math.inf, math.inf
    stride = max(len(y) // (_SAMPLE * len(w)), 1)
    rows, slack = np.arange(0, len(y), stride), np.ones(len(y))
    while True:
        side = np.empty(len(rows), np.int8)
        _sides(slack, reach, side)
        start, own = w, stride * ceiling[rows]
        for _ in range(_RETRIES):
            near, beyond = np.flatnonzero(side == 0), np.flatnonzero(side > 0)
            pull = examples.combination(rows[beyond], own[beyond] * y[rows[beyond]], workers)
            g = SmoothedHinge(
                examples, rows[near], y[rows[near]], own[near], width, pull, own[beyond].sum()
            )
            with held_warnings():
                tol = _TOL * min(width, 1.0) ** 2
                w = solve(g + L2(1.0), x0=start, tol=tol, threads=workers.count, progress=False).x
            slack = 1.0 - y[rows] * examples.times(rows, w, workers)
            if _free_crossed(slack, 0.5 * width, side) <= _CROSSED * len(near):
                break
        reach = _REACH * width
        if stride > 1:  # The margins also have the sample's error.
            reach, stride = reach + 2.0 * math.sqrt(len(w) / len(rows)), max(stride // _GROWTH, 1)
            rows = np.arange(0, len(y), stride)
            slack = 1.0 - y[rows] * examples.times(rows, w, workers)
        else:
            before, curved = curved, int(np.count_nonzero(abs(slack) < 0.5 * width))
            if not _CURVED * len(w) < curved < _STUCK * before or width < _LAST_WIDTH:
                return ceiling * shares(slack, width)
        width *= _NARROWING


@jit.kernel
def _sides(slack: Array, reach: float, side: Array) -> None:
    """1 for a row that is taken to stay past its margin, −1 for one within it, and else 0."""
    for r in range(len(side)):
        side[r] = int(slack[r] >= reach) - int(slack[r] <= -reach)


@jit.kernel
def _free_crossed(slack: Array, edge: float, side: Array) -> int:
    """Set to 0 the side of each row that has left it, and count them."""
    count = 0
    for r in range(len(side)):
        crossed = (side[r] != 0) & (side[r] * slack[r] < edge)
        side[r], count = 0 if crossed else side[r], count + crossed
    return count
