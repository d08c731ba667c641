"""Working sets, as in Blitz (Johnson and Guestrin, 2015) and skglm (Bertrand et al., 2022).

Each round minimises f over the support and the units that most violate the KKT conditions, and
then takes the full gradient, which is the KKT check of all the others.
"""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import bounded, inner, norm, peek, times
from compositecd.engine.certificate import constant, rests
from compositecd.engine.loop import FOREVER
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.factorization import DENSE_LIMIT
from compositecd.methods.base import Goal, Method, Place, is_method, require_place
from compositecd.methods.subproblems import OVERHEAD, Restricted, Subproblem, Whole
from compositecd.objective import Objective
from compositecd.smooth.oracle import Measurement

# How far a round shrinks the residual if the next is sure, or likely, to change the subproblem.
ROUGHLY, _LIKELY = 0.1, 0.01
_MANY = 0.1  # A round that adds this share of the working set is likely not the last.
_SPARE = 0.3  # A round may go on for this share of the cost of a KKT check.
_PULL = 1.1  # A unit joins if this multiple of its partial would move it.
_NEARLY_ALL = 0.7  # If this share of the outside units would join, and all fit, then all do.
_KEEP = 1.1  # A resting unit stays if this times the pull would move it.
_PRUNE = 0.8  # Units are dropped only if that leaves less than this share.
_LONGEST = 250  # Rounds on one working set before the solve has stalled.
_SUSPICIOUS = 2  # Likewise, before looking for a direction of recession.
_CRAWL, _REFINEMENT = 8, 15 * OVERHEAD  # Steps of `Refinement`, and what one costs in Python.


@attrs.frozen(repr=False)
class WorkingSet(Method):
    """Gives `inner` a few coordinates or groups at a time, with all others at zero."""

    inner: Method = attrs.field(validator=is_method)

    def check(self, f: Objective, place: Place) -> None:
        require_place(self, place, Place.WHOLE, "put it outside, or use Shrinking as the selector")
        self.inner.check(f, Place.WORKING_SET)

    def start(self, problem: Subproblem) -> Method:
        assert isinstance(problem, Whole)
        return Restricting(self.inner, problem, everything=problem.problem.expansion.differentiable)


def on_everything(method: Method, problem: Whole) -> Method:
    """Start a method that needs a working set, on one that holds all coordinates."""
    return Restricting(method, problem, everything=True)


class Restricting(Method):
    """A `WorkingSet` at work."""

    _reads_only = True

    def __init__(self, inner: Method, whole: Whole, *, everything: bool) -> None:
        self.whole, self.problem, self.everything = whole, whole.problem, everything
        self.subproblem = Restricted(whole)
        self.restriction, self.inner = self.subproblem.restriction, self.subproblem.started(inner)
        self._member = np.zeros(whole.penalty.count, bool)
        self._width = whole.size / whole.penalty.count
        self._retries = 0

    def advance(self, problem: Subproblem, x: Array, goal: Goal) -> Array:
        whole, own, restriction = self.whole, self.subproblem, self.restriction
        at, now = whole.measure(x), whole.now
        self._retries *= whole.rounds > 0
        self._watch()
        added, crowded = self.renew(at, _PULL / whole.factor)
        self._retries = 0 if added else self._retries + 1
        own.penalty.aim(self.problem.terms, whole.factor * self.problem.factor)
        if not self.problem.expansion.nonnegative:  # A user's h may not vanish at zero.
            own.offset = now.fun - at.value - own.penalty.total(at.point[own.coordinates])
        many = added > _MANY * len(own.units) and len(own.units) < len(self._member)
        shrink = max(ROUGHLY if crowded else _LIKELY if many else 0.0, goal.shrink)
        own.at = restriction.narrowed(at, 0.1 * now.residual)
        goal = Goal(shrink, spare=_SPARE * restriction.gradient_cost, retries=self._retries)
        snapshot = restriction.snapshot(own.measure(own.advanced(self.inner, own.at.point, goal)))
        end = whole.accept(self.full_gradients([snapshot])[0]).measurement.point
        return end if x is at.point else end.copy()

    def full_gradients(self, snapshots: list[Any]) -> list[Measurement]:
        self.whole.monitor.work += len(snapshots) * (self.whole.size - self.subproblem.size)
        return self.restriction.full_gradients(snapshots)

    def _watch(self) -> None:
        """Raise Stop if more rounds are pointless."""
        whole, problem, retries = self.whole, self.problem, self._retries
        endless = retries > _LONGEST and (whole.provisional or whole.monitor.max_updates == FOREVER)
        spare = whole.spent / _CRAWL - _REFINEMENT if whole.provisional and problem.convex else 0.0
        if endless or (spare > 0 and spare > self.restriction.newton_cost()):
            raise Stop(Status.STALLED, "no step lowers f any further")
        suspicious = retries >= _SUSPICIOUS and retries.bit_count() == 1
        if (problem.oracle.caveat or suspicious) and (reason := problem.recession(whole.now)):
            raise Stop(Status.NO_MINIMISER, reason)

    def renew(self, at: Measurement, pull: float) -> tuple[int, bool]:
        """Drop resting units and add the worst violators, as `violators` finds them.

        Returns the number added, and whether any was left out.
        """
        own, count = self.subproblem, len(self._member)
        if self.everything and len(own.units) == count:
            return 0, False
        most = self._most(at)
        if self.everything:
            own.select(own.units, np.flatnonzero(~self._member), None)
            self._member[:] = True
            return count, False
        found, scores, support = violators(self.problem, at, pull, self._member)
        room = int(min(self._room(support), max(most - support, 1)))
        room += int(np.count_nonzero(scores == math.inf))
        outside = count - len(own.units)
        if outside <= room and len(found) > _NEARLY_ALL * outside:
            found = np.flatnonzero(~self._member)
        crowded = len(found) > room
        if crowded:
            found = found[scores.argpartition(-room)[-room:]]
            found.sort()
        units, kept = own.units, None
        full = len(units) + len(found) > most
        if full or len(units) > 1.25 * support + 16:
            stays = np.empty(len(units), bool)
            penalty, curvature = self.problem.penalty, self.problem.curvature(at)
            keep = 0.0 if full else _KEEP * pull
            _stays(penalty, units, at.point, at.gradient, at.squares, curvature, keep, stays)
            if full or np.count_nonzero(stays) < _PRUNE * len(units):
                kept = own.penalty.coordinates(np.flatnonzero(stays))
                self._member[units] = stays
                units = units[stays]
        if len(found) or kept is not None:
            self._member[found] = True
            own.select(units, found, kept)
        return len(found), crowded

    def _most(self, at: Measurement) -> float:
        """How many units fit, if g can be modelled only by a Hessian of limited size."""
        restriction, most = self.restriction, float(DENSE_LIMIT / self._width)
        if restriction.has_cache or not restriction.has_hessian or len(self._member) <= most:
            return math.inf
        each = (violators(self.problem, at, pull, self._member)[0] for pull in (1e-9, -1e-9))
        if min(map(len, each)) > most:
            self.everything = True  # h holds too few at zero, so reach the refusal at once.
        return most

    def _room(self, support: int) -> int:
        """How many units a round may add. Many rows make rounds dear, and so allow more."""
        size, rank, width = self.whole.size, self.restriction.rank, self._width
        least = min(4.5 * math.sqrt(size / width), 0.5 * rank) / math.sqrt(width)
        return int(max(0.8 * support, least, 0.02 * min(rank, 1e6) / width, 8))


def violators(
    problem: Problem, at: Measurement, pull: float, member: Array
) -> tuple[Array, Array, int]:
    """Non-members that `pull` times the gradient would move, their scores, and the support's size.

    A unit that is away from zero, and an intercept, scores infinity.
    """
    found, scores = np.empty(len(member), int), np.empty(len(member))
    count, support = _rank(
        problem.penalty, at.point, at.gradient, at.squares, problem.curvature(at), pull, member,
        found, scores,
    )  # fmt: skip
    return found[:count], scores[:count], support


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
