"""One binary hinge SVM: `solve` on its dual plus a box, from a start that suits X's shape."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.engine.problem import Problem
from compositecd.engine.result import Result
from compositecd.estimators.shrinking import swept_start
from compositecd.estimators.smoothing import smoothed_start
from compositecd.matrices.examples import Examples
from compositecd.penalties.elastic import Box
from compositecd.smooth.hinge.dual import HingeDual
from compositecd.solve import solve, solving, workers_for

_WIDEST, _TALL = 1000, 4  # A smoothed start needs at most so many columns, and rows for each.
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
        start = smoothed_start(examples, y, ceilings, workers)
    elif len(y) > _FEW:
        with solving(g + box):
            problem = Problem.of(g + box, workers)
            start, spent = swept_start(problem, y, ceilings, options["tol"], options["seed"], most)
    g = attrs.evolve(g, flipped=2.0 * start > ceiling)
    budget = {"max_epochs": None, "max_updates": None if epochs is None else most - spent}
    dual = solve(g + box, x0=g.reflect(start), **options | budget)
    alpha = g.reflect(dual.x)
    w = examples.combination(np.arange(len(y)), alpha * y, workers)
    return attrs.evolve(dual, x=w, fun=(dual.gap or 0.0) - dual.fun, nit=dual.nit + spent), alpha
