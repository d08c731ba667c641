"""The smallest strength at which a penalty holds every coordinate that it acts on."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import bounded, combine, norm, put, take
from compositecd.engine.certificate import constant
from compositecd.engine.problem import Problem
from compositecd.smooth.oracle import Measurement

_HUGE = 1e120
_NEARLY = 1e-3  # What is left of a step at the top of a grid, for a penalty that never holds it.


def lambda_max(
    problem: Problem, use: Callable[[float], None], at: Measurement
) -> tuple[float, bool]:
    """The least strength whose proximal step from this point is that of an infinite strength.

    `use` gives the problem a strength. Also returns whether there is such a strength: ridge has
    none, and gets the one that leaves a thousandth of the step.
    """
    held, stepped = np.zeros(len(at.point)), np.empty(len(at.point))

    def excess(strength: float) -> float:
        use(strength)
        return _step(
            problem.penalty, at.point, at.gradient, at.squares, problem.curvature(at), held, stepped
        )

    excess(_HUGE)
    held[:] = stepped
    exact, above = excess(1e-10 * _HUGE) == 0.0, excess(0.0)
    level = 0.0 if exact else _NEARLY * above
    low, high, above = 0.0, _HUGE, above - level
    if not above > 0.0:
        return 0.0, exact
    trial = 1e-3 * above
    for attempt in range(200):
        left = excess(trial) - level
        if left > 0.0:
            # The excess is piecewise linear for a norm, so a secant lands on the answer.
            reach = (trial - low) * left / (above - left) if left < above else math.inf
            low, above, trial = trial, left, (trial + reach) * (1.0 + 1e-14)
        else:
            high, trial = trial, trial * (1.0 - 1e-12) if attempt < 12 and low > 0.0 else 0.0
        if high <= low * (1.0 + 2e-12):
            break
        if not low < trial < high or (attempt > 12 and attempt % 2):
            trial = math.sqrt(low) * math.sqrt(high) if low > 0.0 else 1e-6 * high
    return high, exact


@jit.kernel
def _step(
    penalty: Any, x: Array, gradient: Array, squares: Array, curvature: float, other: Array,
    out: Array,
) -> float:  # fmt: skip
    """Fill in the proximal step's end, and return its largest distance from `other`, as a slope."""
    x, gradient, squares = jit.borrow(x), jit.borrow(gradient), jit.borrow(squares)
    largest = 0.0
    for u in range(penalty.count):
        i = penalty.unit(u)
        here, slope = take(x, i), take(gradient, i)
        bend = bounded(curvature * constant(squares, i), here, slope)
        end = penalty.prox(combine(here, -1.0 / bend, slope), 1.0 / bend, i)
        put(out, i, end)
        largest = max(largest, bend * norm(combine(end, -1.0, take(other, i))))
    return largest
