"""One binary hinge SVM, as a few calls of `solve`."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, number
from compositecd.engine.problem import Problem
from compositecd.engine.result import Result, held_warnings
from compositecd.estimators.shrinking import swept_start
from compositecd.matrices.examples import Examples
from compositecd.penalties.elastic import L2, Box
from compositecd.smooth.hinge.dual import HingeDual
from compositecd.smooth.hinge.smoothed import SmoothedHinge, shares
from compositecd.solve import solve, solving, workers_for
from compositecd.workers import Workers

_WIDEST, _TALL = 1000, 4  # A smoothed start needs at most so many columns, and rows for each.
_FIRST_WIDTH, _NARROWING, _LAST_WIDTH = 2.5, 0.2, 1e-4
_SAMPLE = 20  # Rows for each column at the first width. Each later one takes four times as many.
_CURVED = 4  # Rows for each column that the dual is left to sort out.
_TOL = 3e-2  # Times the width squared.
_RETRIES = 6
_FEW = 1000  # Rows, up to which the automatic method needs no start.


def solve_hinge(
    examples: Examples, y: Array, ceiling: Any, options: dict[str, Any]
) -> tuple[Result, Array]:
    """Minimise Σ ceiling·hinge(y·z) + ½‖w‖². Returns a result whose x is w, and α."""
    workers, ceilings = workers_for(options["threads"]), np.ones(len(y)) * ceiling
    g, box = HingeDual(examples, y, ceiling, np.zeros(len(y), bool)), Box(0.0, ceiling)
    start, spent, epochs = np.zeros(len(y)), 0, options["max_epochs"]
    most = math.inf if epochs is None else epochs * len(y)
    if examples.width <= min(_WIDEST, len(y) / _TALL):
        start = _smoothed_start(examples, y, ceilings, workers)
    elif len(y) > _FEW:
        with solving(g + box):
            problem, tol = Problem.of(g + box, workers), number("tol", options["tol"], 0)
            start, spent = swept_start(problem, y, ceilings, tol, options["seed"], most)
    g = attrs.evolve(g, flipped=2.0 * start > ceiling)
    budget: dict[str, Any] = {"max_epochs": None}
    budget["max_updates"] = None if epochs is None else most - spent
    dual = solve(g + box, x0=g.reflect(start), **options | budget)
    alpha = g.reflect(dual.x)
    w = examples.combination(np.arange(len(y)), alpha * y, workers)
    return attrs.evolve(dual, x=w, fun=(dual.gap or 0.0) - dual.fun, nit=dual.nit + spent), alpha


def _smoothed_start(examples: Examples, y: Array, ceiling: Array, workers: Workers) -> Array:
    """α near the optimum, from ever sharper smoothed problems on the rows near the margin.

    With many more rows than columns, coordinate steps on the dual mostly undo one another.
    """
    w, width, reach = np.zeros(examples.width), _FIRST_WIDTH, math.inf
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
            if _free_crossed(slack, 0.5 * width, side) <= len(near) // 500:
                break
        reach = 0.8 * width
        if stride > 1:  # The margins also have the sample's error.
            reach, stride = reach + 2.0 * math.sqrt(len(w) / len(rows)), max(stride // 4, 1)
            rows = np.arange(0, len(y), stride)
            slack = 1.0 - y[rows] * examples.times(rows, w, workers)
        elif np.count_nonzero(abs(slack) < 0.5 * width) <= _CURVED * len(w) or width < _LAST_WIDTH:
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
