"""Small fits go on to rounding level, which costs them a step or two.

A gap of 1e-6 leaves only about three digits of the coefficients certain. scikit-learn's users
expect the same digits whatever the order of the rows, and for a weight of 2 as for a repeated row.
"""

from typing import Any

import attrs

from compositecd.engine.result import Result, held_warnings
from compositecd.objective import Objective
from compositecd.solve import solve

_SMALL = 4096  # Entries of X.
_EPOCHS = 2000


def polished(f: Objective, result: Result, options: dict[str, Any]) -> Result:
    """A better result, unless the user has chosen the method, a budget or a loose tolerance."""
    chosen = ("selector", "update", "acceleration", "max_epochs")
    rows, columns = f.smooth.X.shape  # type: ignore[attr-defined]
    if rows * columns > _SMALL or not result.success or result.optimality < 1e-12:
        return result
    if options["tol"] > 1e-6 or any(options.get(name) is not None for name in chosen):
        return result
    with held_warnings():
        better = solve(f, x0=result, tol=1e-15, max_epochs=_EPOCHS, seed=options["seed"])
    if not (better.success and better.optimality < result.optimality):
        return result
    return attrs.evolve(better, nit=result.nit + better.nit, history=result.history)
