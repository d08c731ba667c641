"""The few units worth solving for: the support, and those closest to joining it."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import bounded, inner, norm, peek, times
from compositecd.engine.certificate import constant, rests
from compositecd.engine.problem import Problem
from compositecd.smooth.oracle import Measurement, Restriction
from compositecd.strategies.models import GRAM_LIMIT

_ALWAYS_WHOLE = 24  # Coordinates.
_NEARLY_ALL = 0.7  # If this share of the outside units would join, and all fit, then all do.
_KEEP = 1.1  # A resting unit stays if this times the pull would move it.
_PRUNE = 0.8  # Units are dropped only if that leaves less than this share.


class WorkingSet:
    """Keeps a restriction of g and a view of h on the same coordinates."""

    def __init__(self, problem: Problem, restriction: Restriction) -> None:
        self.problem, self.restriction = problem, restriction
        count = problem.penalty.count
        self.units: Array = np.arange(0)
        self.penalty: Any = problem.penalty.empty()
        pointless = restriction.survey_cost == 0 or problem.oracle.size <= _ALWAYS_WHOLE
        self.takes_all = pointless or problem.expansion.differentiable
        self.width = problem.oracle.size / count
        self._member = np.zeros(count, bool)
        self._found, self._scores = np.empty(count, int), np.empty(count)

    @property
    def complete(self) -> bool:
        return len(self.units) == len(self._member)

    def candidates(self, at: Measurement, gradient: Array, pull: float) -> tuple[Array, Array, int]:
        """Outside units that `pull`·`gradient` would move, their scores, and the support's size.

        A unit that is away from zero, and an intercept, scores infinity.
        """
        found, support = _rank(
            self.problem.penalty, at.point, gradient, at.squares, self.problem.curvature(at), pull,
            self._member, self._found, self._scores,
        )  # fmt: skip
        return self._found[:found], self._scores[:found], support

    def renew(
        self, at: Measurement, gradient: Array, pull: float
    ) -> tuple[Array | None, int, bool]:
        """Drop resting units and add the best outside ones.

        Returns the old positions of the coordinates that stay (None for all), the number of
        units added, and whether any candidate was left out.
        """
        if self.complete and self.takes_all:
            return None, 0, False
        most = self._most(at, gradient)
        if self.takes_all:
            self._change(self.units, np.arange(len(self._member)))
            return None, len(self.units), False
        found, scores, support = self.candidates(at, gradient, pull)
        room = int(min(self._room(support), max(most - support, 1)))
        room += int(np.count_nonzero(scores == math.inf))
        outside = len(self._member) - len(self.units)
        if outside <= room and len(found) > _NEARLY_ALL * outside:
            found = np.flatnonzero(~self._member)
        crowded = len(found) > room
        if crowded:
            found = found[np.sort(np.argpartition(scores, -room)[-room:])]
        units, kept = self.units, None
        full = len(units) + len(found) > most
        if full or len(units) > 1.25 * support + 16:
            stays = np.empty(len(units), bool)
            penalty, curvature = self.problem.penalty, self.problem.curvature(at)
            keep = 0.0 if full else _KEEP * pull
            _stays(penalty, units, at.point, gradient, at.squares, curvature, keep, stays)
            if full or np.count_nonzero(stays) < _PRUNE * len(units):
                kept = self.penalty.coordinates(np.flatnonzero(stays))
                self._member[units] = stays
                units = units[stays]
        if len(found) or kept is not None:
            self._change(units, found)
        return kept, len(found), crowded

    def _most(self, at: Measurement, gradient: Array) -> float:
        """How many units fit, if g can be modelled only by a Hessian of limited size."""
        restriction, most = self.restriction, GRAM_LIMIT / self.width
        if restriction.has_cache or not restriction.has_hessian or len(self._member) <= most:
            return math.inf
        if min(len(self.candidates(at, gradient, pull)[0]) for pull in (1e-9, -1e-9)) > most:
            self.takes_all = True  # h holds too few at zero, so reach the refusal at once.
        return most

    def _room(self, support: int) -> int:
        """How many units a round may add. Many rows make rounds dear, and so allow more."""
        size, rank = self.problem.oracle.size, self.restriction.rank
        least = min(4.5 * math.sqrt(size / self.width), 0.5 * rank) / math.sqrt(self.width)
        return int(max(0.8 * support, least, 0.02 * min(rank, 1e6) / self.width, 8))

    def _change(self, units: Array, added: Array) -> None:
        intercepts = self.problem.oracle.intercepts
        if intercepts and not len(units):  # They are the last units, and must come first.
            added = np.concatenate([added[-intercepts:], added[:-intercepts]])
        self._member[added] = True
        self.units = np.concatenate([units, added])
        self.restriction.select(self.penalty.focus(self.problem.penalty, self.units))


def _score(
    penalty: Any, u: int, x: Array, gradient: Array, squares: Array, curvature: float, pull: float
) -> float:
    i = penalty.unit(u)
    if norm(peek(x, i)) != 0.0 or penalty.is_intercept(i):
        return math.inf
    slope = peek(gradient, i)
    bend = bounded(curvature * constant(squares, i), peek(x, i), slope)
    there = penalty.prox(times(slope, -pull / bend), 1.0 / bend, i)
    return min(bend * inner(there, there), 1e300)


@jit.kernel
def _rank(
    penalty: Any, x: Array, gradient: Array, squares: Array, curvature: float, pull: float,
    member: Array, found: Array, scores: Array,
) -> tuple[int, int]:  # fmt: skip
    x, gradient, squares = jit.borrow(x), jit.borrow(gradient), jit.borrow(squares)
    count = support = 0
    for u in range(penalty.count):
        if rests(penalty, x, gradient, squares, curvature, pull, 0.0, u):
            continue
        score = _score(penalty, u, x, gradient, squares, curvature, pull)
        support += score == math.inf
        if score > 0.0 and not member[u]:
            found[count], scores[count] = u, score
            count += 1
    return count, support


@jit.kernel
def _stays(
    penalty: Any, units: Array, x: Array, gradient: Array, squares: Array, curvature: float,
    pull: float, out: Array,
) -> None:  # fmt: skip
    x, gradient, squares = jit.borrow(x), jit.borrow(gradient), jit.borrow(squares)
    for k in range(len(units)):
        out[k] = _score(penalty, units[k], x, gradient, squares, curvature, pull) > 0.0
