"""Continuation (Hale, Yin and Zhang, 2008): minimise g + t·h as t falls to 1."""

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.methods.base import Goal, Method, Place, is_method, require_place
from compositecd.methods.subproblems import Subproblem, Whole
from compositecd.methods.working_set import ROUGHLY, violators
from compositecd.objective import Objective

_STRIDE, _LEAST_STRIDE = 0.2, 0.7  # As ratios of strengths.


@attrs.frozen(repr=False)
class Continuation(Method):
    """Gives `inner` a stronger penalty at first, which keeps the support small.

    That is faster on wide data, and tends to lead a nonconvex h to a lower minimum.
    """

    _reads_only = True

    inner: Method = attrs.field(validator=is_method)

    def check(self, f: Objective, place: Place) -> None:
        require_place(self, place, Place.WHOLE)
        self.inner.check(f, Place.WHOLE)

    def advance(self, problem: Subproblem, x: Array, goal: Goal) -> Array:
        assert isinstance(problem, Whole)
        problem.measure(x)
        problem.factor = _next_factor(problem)
        return problem.advanced(self.inner, x, Goal(ROUGHLY) if problem.factor > 1 else goal)


def _next_factor(whole: Whole) -> float:
    now = whole.now
    if not whole.penalty_convex:
        factor = _LEAST_STRIDE * (whole.factor if whole.rounds else _holding(whole))
        return factor if factor > 1.1 else 1.0
    if now.gap is None or not 0 < now.share < 1:
        return 1.0
    factor = _STRIDE / now.share  # x would be optimal for about h/share.
    factor = min(factor, _LEAST_STRIDE * whole.factor) if whole.rounds else factor
    return factor if factor > 1.3 else 1.0


def _holding(whole: Whole) -> float:
    """About the least multiple of h that lets no penalised unit move, or 1 for a warm start."""
    problem, at, none = whole.problem, whole.now.measurement, np.zeros(whole.penalty.count, bool)
    free, _, support = violators(problem, at, 1e-12, none)
    factor = 1.0
    while support <= problem.oracle.intercepts and factor < 1e3:
        if len(violators(problem, at, 1 / factor, none)[0]) <= len(free):
            break
        factor /= _LEAST_STRIDE
    return factor
