"""One binary SVM: `solve` on its dual plus a box, from a start that suits X's shape."""

import contextlib
import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, summing_error
from compositecd.engine.correction import correct
from compositecd.engine.monitor import Bar, Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Result, Status, held_warnings, warn_unconverged
from compositecd.estimators.fitting import polished
from compositecd.estimators.shrinking import swept_start
from compositecd.estimators.smoothing import smoothed_start
from compositecd.matrices.examples import Examples
from compositecd.methods.refinement.iteration import NewtonIteration
from compositecd.objective import Objective
from compositecd.penalties.base import Penalty
from compositecd.penalties.elastic import L2, Box
from compositecd.smooth.hinge.dual import HingeDual
from compositecd.solve import solve, solving, workers_for
from compositecd.workers import Workers

_WIDEST, _TALL = 1000, 4  # A tall X has at most so many columns, and so many rows for each.
_FEW = 1000  # Rows, up to which the automatic method needs no start.
_SOFT = 2.0  # Up to this cost·‖row‖², a step or two take an α to its bound, so sweeps settle fast.
_STALLED = "Stalled: float64 cannot resolve the margins; scale the columns, or lower C"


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
    with held_warnings():
        if (dual := polished(f, (rows, examples.width), start, options)) is None:
            options = options | {"max_epochs": None}
            options["max_updates"] = None if epochs is None else most - spent
            dual = solve(f, x0=start, **options)
    with solving(f):
        primal = _Primal(examples, y, costs, squared, workers)
        result, x = primal.certified(f, dual, options["tol"])
    if not result.success:
        warn_unconverged(result.message)
    return attrs.evolve(result, nit=result.nit + spent), g.reflect(x)


@attrs.frozen(eq=False)
class _Primal:
    """Any w and any α bound the optimum from its two sides. Only their gap makes a success."""

    examples: Examples
    y: Array
    costs: Array
    squared: bool
    workers: Workers

    def value(self, w: Array) -> tuple[float, float]:
        """The objective, and a bound on its error."""
        examples, precision = self.examples, summing_error(len(w))
        misses = 1.0 - self.y * examples.times(np.arange(len(self.y)), w, self.workers)
        blur = precision * (1.0 + np.sqrt(examples.squares * (w @ w)))
        value, most = (
            float(self.costs @ np.maximum(each, 0.0) ** (1 + self.squared) + 0.5 * w @ w)
            for each in (misses, misses + blur)
        )
        return value, most - value + summing_error(len(self.y)) * most

    def certified(self, f: Objective, dual: Result, tol: float) -> tuple[Result, Array]:
        """The result for w, and the dual's x."""
        g: Any = f.smooth
        x, alpha, examples = dual.x, g.reflect(dual.x), self.examples
        w = examples.combination(np.arange(len(x)), alpha * self.y, self.workers)
        precision, (fun, error) = summing_error(len(x)), self.value(w)
        blur = precision * float(alpha @ np.sqrt(examples.squares))
        lower = (
            -dual.fun - precision * float(alpha.sum()) - blur * (float(np.linalg.norm(w)) + blur)
        )
        allowed = max(tol, 4 * (precision + summing_error(len(w))))
        status, reason = dual.status, dual.message.rpartition(" (")[0]
        if fun + error - lower > allowed * fun and status in (Status.CONVERGED, Status.STALLED):
            x, lower, better = self._refined(f, x, tol)
            w = min(w, *better, key=lambda each: sum(self.value(each)))
            fun, error = self.value(w)
            status, reason = Status.STALLED, _STALLED
        gap = max(fun + error - float(lower), 0.0)
        met, evidence = gap <= allowed * fun, f"{allowed * fun:.2g}, for tol = {tol:.2g}"
        message = (
            f"Converged: duality gap {gap:.2g} <= {evidence}."
            if met
            else f"{reason} (duality gap {gap:.2g} > {evidence})."
        )
        status = Status.CONVERGED if met else status
        return attrs.evolve(dual, x=w, fun=fun, gap=gap, status=status, message=message), x

    def _refined(self, f: Objective, x: Array, tol: float) -> tuple[Array, float, list[Array]]:
        """A better x, the bound that it gives, and some w to try.

        With long rows and a large C, the last digit of an α moves the margins by more than the
        primal can bear. So the last Newton step is added to w, where it is not rounded away.
        """
        problem = Problem.of(f, self.workers)
        refinement = NewtonIteration(problem, x, Monitor(1e-3 * tol, Bar(False, "")))
        with contextlib.suppress(Stop):
            refinement.run()
        taylor: Any = refinement.now.taylor
        newton = correct(problem, taylor, tol)
        rows = newton.system.active.some
        amounts = taylor.oracle.signs[rows] * newton.step
        w = taylor.w + self.examples.combination(rows, amounts, self.workers)
        lower = -refinement.now.fun - 2 * taylor.error
        return taylor.point, lower, [w * (1.0 + clearance) for clearance in (0.0, 1e-12, 0.1 * tol)]


def _dual_penalty(cost: Any, squared: bool) -> tuple[Any, Penalty]:
    """The ceiling on α, and h. Squaring the hinge turns the ceiling into a ridge."""
    if not squared:
        return cost, Box(0.0, cost)
    if np.ndim(cost) == 0:
        return math.inf, Box(0.0, math.inf) + L2(0.5 / cost)
    ceiling = np.where(cost > 0, math.inf, 0.0)
    return ceiling, Box(0.0, ceiling) + L2(0.5, 1.0 / np.where(cost > 0, cost, 1.0))
