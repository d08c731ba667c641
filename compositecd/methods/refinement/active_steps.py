"""Minimising the second-order model as far as the active set's kinks allow.

As in Lawson and Hanson's method for non-negative least squares (1974), each coordinate that meets a
kink is fixed there, and the rest go on.
"""

import math
from collections.abc import Callable

import numpy as np

from compositecd.arrays import Array
from compositecd.engine.correction import NewtonSystem

_MOST_OPERATIONS = 1e9  # To spend on factorising again.


def minimise_model(
    system: NewtonSystem, step: Array, poll: Callable[[], None]
) -> tuple[Array, Array | None]:
    """Where the active set ends, and any null direction along which the model falls for ever."""
    x, slopes = system.taylor.point[system.active.some], system.slopes.copy()
    free, ray = np.arange(len(x)), None
    for _ in range(int(min(_MOST_OPERATIONS / (len(x) + 100) ** 3, 2 * len(x))) + 3):
        poll()
        active, fixed, ray = system.active, np.zeros(len(free), bool), None
        change = system.times(step[:, None])[:, 0] if system.solver.null.size else -slopes[free]
        if (falls := system.falls(slopes[free] + change)).any():
            x[free], fixed, direction = _follow_null(system, x[free], falls)
            if direction is not None:
                ray = np.zeros(len(x))
                ray[free] = direction
        if not fixed.any():
            reach = active.reach(x[free], step)
            share = reach.min(initial=1.0)
            x[free], fixed = active.moved(x[free], step, share), reach <= share
            slopes[free] += share * change
            if share == 1.0:
                break
        if fixed.all():
            break
        free, system = free[~fixed], system.within(~fixed)
        step = -system.solver.solve(slopes[free])
    return x, ray


def _follow_null(system: NewtonSystem, x: Array, falls: Array) -> tuple[Array, Array, Array | None]:
    """Go down the null space from kink to kink, as the simplex method would.

    Returns the end, the coordinates that it has fixed, and a direction that meets no kink.
    """
    active, scale, fixed = system.active, system.solver.scale, np.zeros(len(x), bool)
    lengths = np.linalg.norm(system.solver.null.T * scale, axis=1)
    null, falls = system.solver.null / lengths, falls / lengths
    least = 1e-8 * np.linalg.norm(falls)
    while np.linalg.norm(falls) > least:
        ray = -(null @ falls)
        ray[np.abs(ray) * scale < 1e-10 * np.abs(ray * scale).max()] = 0.0
        reach = np.where(fixed, math.inf, active.reach(x, ray))
        if not reach[j := reach.argmin()] < math.inf:
            return x, fixed, ray if ray.any() and not fixed.any() else None
        x = active.moved(x, ray, reach[j])
        if active.blocks is not None and active.radial[j]:
            return x, reach <= reach[j], None
        row = null[j] / np.linalg.norm(null[j])
        null, falls = null - np.outer(null @ row, row), falls - (falls @ row) * row
        null[j], fixed[j] = 0.0, True
    return x, fixed, None
