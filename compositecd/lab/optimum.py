"""f*, and how it is known."""

import enum
import math

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status, held_warnings
from compositecd.objective import Objective
from compositecd.solve import solve

_NO_MINIMISER = "f has no minimiser"
_TOL = 1e-13
_SPARE = 0.01  # The error allowed in f*, as a share of the finest error to be measured.


class Source(enum.Enum):
    CERTIFIED = "certified"
    INFIMUM = "the infimum"
    GIVEN = "given"
    BEST_SEEN = "best seen, not certified"

    def __str__(self) -> str:
        return self.value


@attrs.frozen
class Optimum:
    value: float
    """f*."""
    first: float
    """f at the start of every run."""
    source: Source
    note: str = ""
    """The evidence, or why there is none."""
    no_minimiser: bool = False
    """Whether f has been shown to have none."""

    @property
    def known(self) -> bool:
        """Whether no run can do better, so that a run may end on coming near."""
        return self.source is not Source.BEST_SEEN

    @property
    def rounding(self) -> float:
        """Differences of f near f* that are smaller than this mean nothing."""
        return 64 * EPSILON * abs(self.value) + 1e-300

    def error(self, accuracy: float) -> float:
        """The f − f* that an accuracy stands for."""
        return max(accuracy * (self.first - self.value), self.rounding)

    def __str__(self) -> str:
        return f"f* = {self.value:.12g} ({self.source})" + (f"; {self.note}" if self.note else "")


def find(f: Objective, problem: Problem, first: float, finest: float, seconds: float) -> Optimum:
    """f* from the automatic method, good enough to measure the `finest` accuracy against."""
    with held_warnings():
        result = solve(f, tol=_TOL, max_time=seconds, progress=False)
    value = min(result.fun, first)
    if result.status is Status.NO_MINIMISER:
        point = problem.point(result.x, result.intercept)
        note = _no_minimiser(problem, point) or _NO_MINIMISER
        if _falls_to_floor(problem, point, first):
            return Optimum(problem.floor, first, Source.INFIMUM, note, no_minimiser=True)
        return Optimum(value, first, Source.BEST_SEEN, note, no_minimiser=True)
    if not problem.convex:
        return Optimum(value, first, Source.BEST_SEEN, "f is not known to be convex")
    if result.gap is None:
        tol = _SPARE * finest * (first - value) / (abs(value) or 1.0)
        if not result.success and tol > _TOL:  # Less than the finest `tol` may be enough.
            with held_warnings():
                result = solve(f, tol=min(tol, 1e-6), x0=result, max_time=seconds, progress=False)
        value, close = min(result.fun, value), False
        evidence = "a Newton step's estimate" if result.success else "no bound"
    else:
        evidence = f"duality gap {result.gap:.1g}"
        close = result.gap <= _SPARE * finest * (first - value)
    if result.success or close:
        return Optimum(value, first, Source.CERTIFIED, evidence)
    note = f"the solve for it ended {result.status}, with {evidence}"
    return Optimum(value, first, Source.BEST_SEEN, note)


def revised(optimum: Optimum, lowest: float, finest: float) -> Optimum:
    """The optimum, given the least f that any run has seen."""
    if optimum.known and lowest < optimum.value - optimum.error(max(finest, 1e-9)):
        note = f"a run went below {optimum.value:.12g} ({optimum.source})"
        return Optimum(lowest, optimum.first, Source.BEST_SEEN, note)
    if optimum.source in (Source.CERTIFIED, Source.BEST_SEEN):
        return attrs.evolve(optimum, value=min(optimum.value, lowest))
    return optimum


def explained(optimum: Optimum, problem: Problem, point: Array) -> Optimum:
    """The optimum, with any proof from the runs' best point that f has no minimiser."""
    if optimum.source is Source.CERTIFIED or optimum.no_minimiser:
        return optimum
    note = _no_minimiser(problem, point)
    return attrs.evolve(optimum, note=note, no_minimiser=True) if note else optimum


def _no_minimiser(problem: Problem, point: Array) -> str:
    reason = problem.recession(problem.check(point, _TOL))
    return "" if reason is None else f"{_NO_MINIMISER}: {reason}"


def _falls_to_floor(problem: Problem, point: Array, first: float) -> bool:
    """Whether f meets its lower bound along the ray through the point, to rounding level."""
    if not (problem.floor > -math.inf and problem.expansion.nonnegative):
        return False
    level = problem.floor + EPSILON * (first - problem.floor)
    return any(problem.value(factor * point) <= level for factor in np.geomspace(1, 1e9, 10))
