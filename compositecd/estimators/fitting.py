"""How an estimator solves one model."""

from typing import Any

import attrs

from compositecd.engine.result import Result, held_warnings
from compositecd.estimators.row_space import row_space_start
from compositecd.objective import Objective
from compositecd.penalties.base import Penalty
from compositecd.smooth.model import LinearModel
from compositecd.solve import solve

_SMALL = 4096  # Entries of X.
_PRECISE: dict[str, Any] = {"tol": 1e-15, "max_epochs": 2000}


def fitted(g: LinearModel, h: Penalty, x0: Any, options: dict[str, Any]) -> Result:
    """`options` are those of `solve`."""
    if (result := polished(g + h, g.X.shape, x0, options)) is not None:
        return result
    start = row_space_start(g, h, options) if x0 is None and _automatic(options) else None
    if start is None:
        return solve(g + h, x0=x0, **options)
    result = solve(g + h, x0=start, **options)
    return attrs.evolve(result, nit=result.nit + start.nit)


def polished(f: Objective, shape: Any, x0: Any, options: dict[str, Any]) -> Result | None:
    """If X's `shape` is small, a fit taken to rounding level, which costs a step or two more.

    A gap of 1e-6 leaves only about three digits of the coefficients certain. scikit-learn's users
    expect the same digits whatever the order of the rows, and for a weight of 2 as for two rows.
    """
    rows, columns = shape
    if rows * columns > _SMALL or options["tol"] > 1e-6 or not _automatic(options):
        return None
    with held_warnings():
        result = solve(f, x0=x0, **options | _PRECISE)
    return result if result.success else None


def _automatic(options: dict[str, Any]) -> bool:
    """Whether the user has left the method and its budget open."""
    choices = ("method", "selector", "update", "acceleration", "max_epochs")
    return all(options.get(name) is None for name in choices)
