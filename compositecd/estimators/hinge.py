"""One binary SVM: `solve` on its dual plus a box, from a start that suits X's shape."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.engine.problem import Problem
from compositecd.engine.result import Result
from compositecd.estimators.fitting import polished
from compositecd.estimators.shrinking import swept_start
from compositecd.estimators.smoothing import smoothed_start
from compositecd.matrices.examples import Examples
from compositecd.penalties.base import Penalty
from compositecd.penalties.elastic import L2, Box
from compositecd.smooth.hinge.dual import HingeDual
from compositecd.solve import solve, solving, workers_for
from compositecd.workers import serial_blas

_WIDEST, _TALL = 1000, 4  # A tall X has at most so many columns, and so many rows for each.
_FEW = 1000  # Rows, up to which the automatic method needs no start.
_SOFT = 2.0  # Up to this cost·‖row‖², a step or two take an α to its bound, so sweeps settle fast.


def is_tall(rows: int, columns: int) -> bool:
    """Whether Newton steps on the primal beat coordinate steps on the dual."""
    return columns <= min(_WIDEST, rows / _TALL)


def solve_dual(
    examples: Examples, y: Array, cost: Any, options: dict[str, Any], *, squared: bool
) -> tuple[Result, Array]:
    """Minimise Σ cost·hinge(y·z) + ½‖w‖², or with the hinge `squared`.

    Returns a result whose x is w, and α.
    """
    workers, rows, costs = workers_for(options["threads"]), len(y), np.ones(len(y)) * cost
    ceiling, h = _dual_penalty(cost, squared)
    g = HingeDual(examples, y, ceiling, np.zeros(rows, bool))
    start, spent, epochs = np.zeros(rows), 0, options["max_epochs"]
    most = math.inf if epochs is None else epochs * rows
    soft = rows > _FEW and np.mean(costs * examples.squares) <= _SOFT
    if is_tall(rows, examples.width) and not (squared or soft):
        start = smoothed_start(examples, y, costs, workers)
    elif rows > _FEW:
        with solving(g + h):
            start, spent = swept_start(
                Problem.of(g + h, workers), y, costs, options["tol"], options["seed"], most,
                squared=squared,
            )  # fmt: skip
    g = attrs.evolve(g, flipped=2.0 * start > ceiling)
    f, start = g + h, g.reflect(start)
    if (dual := polished(f, (rows, examples.width), start, options)) is None:
        options = options | {"max_epochs": None}
        options["max_updates"] = None if epochs is None else most - spent
        dual = solve(f, x0=start, **options)
    alpha, every = g.reflect(dual.x), np.arange(rows)
    with serial_blas():
        w = examples.combination(every, alpha * y, workers)
        misses = np.maximum(1.0 - y * examples.times(every, w, workers), 0.0)
        fun = float(costs @ misses ** (1 + squared) + 0.5 * w @ w)
    gap = max(fun + dual.fun, 0.0)
    return attrs.evolve(dual, x=w, fun=fun, gap=gap, nit=dual.nit + spent), alpha


def _dual_penalty(cost: Any, squared: bool) -> tuple[Any, Penalty]:
    """The ceiling on α, and h. Squaring the hinge turns the ceiling into a ridge."""
    if not squared:
        return cost, Box(0.0, cost)
    if np.ndim(cost) == 0:
        return math.inf, Box(0.0, math.inf) + L2(0.5 / cost)
    ceiling = np.where(cost > 0, math.inf, 0.0)
    return ceiling, Box(0.0, ceiling) + L2(0.5, 1.0 / np.where(cost > 0, cost, 1.0))
