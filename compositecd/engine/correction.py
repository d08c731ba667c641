"""A dual point for coordinates that h does not hold, and for gradients that rounding blurs.

Let d be the Newton step on the active set, and λ² = dᵀ(H + ∇²h)d its decrement. Then ∇g + H d is
exactly what h's slopes balance there, and where `Taylor.admits` d,

    g(u) ≥ g(x) − 3λ² + (∇g + H d)ᵀ(u − x),

with ½ in place of 3 if g is quadratic. `certificate` makes a gap of that, as it does of ∇g. The
computed d is inexact, so its own error is bounded from its residual, and added to λ.
"""

import functools
import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array
from compositecd.engine.active_set import ActiveSet
from compositecd.engine.certificate import UNDERFLOW, Certificate, examine, extent
from compositecd.engine.problem import Problem
from compositecd.factorization import (
    DENSE_LIMIT,
    ConjugateGradients,
    Factorization,
    Solver,
    factorised,
)
from compositecd.smooth.oracle import Measurement
from compositecd.smooth.taylor.base import Taylor

_ROUNDS = 6  # Of letting coordinates enter, each of which moves the others' slopes.
_QUICK = 200  # Iterations of conjugate gradients.
_ENTERING = 50  # In a round, or as many as there already are.


class NewtonSystem:
    """f to second order on an active set. `gram` is g's part, if it is already known."""

    def __init__(self, taylor: Taylor, active: ActiveSet, gram: Any = None) -> None:
        self.taylor, self.active, some = taylor, active, active.some
        self.slopes = taylor.gradient[some] + active.slopes
        self.gram = gram
        self.solver = self._solver()
        self.direct = isinstance(self.solver, Factorization)

    def _solver(self) -> Solver:
        taylor, active, some = self.taylor, self.active, self.active.some
        own = active.curvatures + (0.0 if active.blocks is None else active.blocks.diagonal())
        rough, diagonal = not taylor.exact, taylor.diagonal[some] + own
        iterative = functools.partial(
            ConjugateGradients, self.times, diagonal, taylor.slack[some], rough=rough
        )
        factor = None
        if len(some) <= DENSE_LIMIT or not taylor.fills_in:
            factor = self._factor(cheaply=True)
        if factor is None:  # A large factor pays only where iterations are slow.
            (quick := iterative(most=_QUICK)).solve(self.slopes)
            if quick.converged:
                return quick
            if (factor := self._factor(cheaply=False)) is None:
                return iterative()
        noise = taylor.noise[some] + 64 * EPSILON * (own - active.curvatures)
        factor.resolve(self.times, noise)
        return factor

    def _factor(self, *, cheaply: bool) -> Factorization | None:
        active, gram = self.active, self.gram
        if gram is None:
            gram = self.gram = self.taylor.gram(active.some) if len(active) else np.empty((0, 0))
        if gram is None:
            return None
        if isinstance(gram, np.ndarray):
            gram = gram + (0.0 if active.blocks is None else active.blocks.toarray())
            gram.flat[:: len(gram) + 1] += active.curvatures
        elif active.blocks is not None or active.curvatures.any():
            import scipy.sparse

            gram = gram + scipy.sparse.diags_array(active.curvatures)
            gram = gram if active.blocks is None else gram + active.blocks
        return factorised(gram, rough=not self.taylor.exact, cheaply=cheaply)

    def times(self, V: Array) -> Array:
        some = self.active.some
        return self.taylor.times(some, V, some) + self.active.times(V)

    def within(self, which: Array) -> NewtonSystem:
        gram = None if self.gram is None else self.gram[which][:, which]
        return NewtonSystem(self.taylor, self.active[which], gram)

    def falls(self, slopes: Array, blur: Array | float = 0.0) -> Array:
        """f's slope along each null direction, or 0 where the data's rounding explains it."""
        taylor, some, null = self.taylor, self.active.some, self.solver.null
        slack = taylor.slack[some] + taylor.errors[some] + 16 * EPSILON * np.abs(self.active.slopes)
        found = slopes @ null
        return np.where(np.abs(found) > (slack + blur) @ np.abs(null), found, 0.0)


@attrs.frozen(eq=False)
class DualPoint:
    """∇g + H·step, which is −`target` on the active set, but for what `decrement` allows for."""

    step: Array
    decrement: float
    """λ², with its error; or infinity if the model has no minimum on the active set."""
    slopes: Array
    errors: Array

    @classmethod
    def of(cls, system: NewtonSystem, target: Array) -> DualPoint:
        taylor, solver, some = system.taylor, system.solver, system.active.some
        slopes, errors, rhs = taylor.gradient.copy(), taylor.errors, taylor.gradient[some] + target
        step, length, doubt = -solver.solve(rhs), solver.norm(rhs), 0.0
        if step.any():
            slopes += taylor.times(some, step[:, None], np.arange(len(slopes)))[:, 0]
        balanced = -target - system.active.times(step)
        left, roots = slopes[some] - balanced, np.sqrt(2 * taylor.diagonal)
        if isinstance(solver, Factorization) and taylor.exact:
            doubt = 2 * (solver.norm_within(errors[some]) + solver.norm(left))
        falls = system.falls(left, taylor.precision * length * roots[some]).any()
        errors = errors + roots * (doubt + taylor.precision * float(roots[some] @ np.abs(step)))
        # Beside a huge cell, a direction can seem null and not be. Unless h is level, h answers.
        met, null = np.ones(len(some), bool), solver.null
        level = np.abs(target @ null) <= 1e-9 * np.abs(target[solver.dependent])
        level |= target[solver.dependent] == 0
        met[solver.dependent] = level & (system.active.curvatures[solver.dependent] == 0)
        slopes[some[met]], errors[some[met]] = balanced[met], 0.0
        return cls(step, math.inf if falls else (length + doubt) * (length + doubt), slopes, errors)


@attrs.frozen(eq=False)
class Correction:
    system: NewtonSystem
    step: Array
    decrement: float
    admitted: bool
    certificate: Certificate


def correct(problem: Problem, taylor: Taylor, tol: float, among: Array | None = None) -> Correction:
    """`among` masks the coordinates that may be active. The scale s must answer for the rest."""
    x = taylor.point
    certificate, error = plain(problem, taylor, tol)
    allowed, eligible = (
        certificate.allowed(tol),
        np.ones(len(x), bool) if among is None else among.copy(),
    )
    active = ActiveSet.at(problem.penalty, x, taylor.gradient, taylor.errors, taylor.diagonal)
    active = active[~active.enters & eligible[active.some]]
    for attempt in range(_ROUNDS):
        system, eligible[active.some] = NewtonSystem(taylor, active), False
        dual = DualPoint.of(system, active.slopes)
        entering = _entering(problem, taylor, eligible, len(active), dual)
        if not len(entering) or (attempt and dual.decrement > allowed):
            break
        active = active.joined(entering)
    admitted = not dual.step.any() or taylor.admits(system.active.some, dual.step)
    if admitted and not len(entering) and (system.solver.converged or not taylor.exact):
        if among is None and system.active.models(x[system.active.some], dual.step):
            certificate.estimate = _depth(taylor, dual)
        if problem.dual and taylor.exact and system.direct:
            gap = _gap(problem, taylor, dual) + error
            if gap > allowed >= _depth(taylor, dual) and active.blocks is not None:
                inside = DualPoint.of(system, _inside(active, dual))
                if taylor.admits(active.some, inside.step):
                    gap = min(gap, _gap(problem, taylor, inside) + error)
            certificate.gap = gap if gap < math.inf else None
    if problem.dual and problem.expansion.nonnegative and taylor.exact:
        # The dual point 0 proves an exact fit.
        if (whole := certificate.fun - problem.floor + error) <= allowed:
            certificate.gap = min(max(whole, error), certificate.gap or math.inf)
    return Correction(system, dual.step, dual.decrement, admitted, certificate)


def _depth(taylor: Taylor, dual: DualPoint) -> float:
    """How far under g its lower bound passes, at the point."""
    return (0.5 if taylor.quadratic else 3.0) * dual.decrement


def _inside(active: ActiveSet, dual: DualPoint) -> Array:
    """h's slopes, shortened by twice what the step adds to each group's, to stay in h's ball."""
    new, old = (
        np.bincount(active.groups, v * v) for v in (dual.slopes[active.some], active.slopes)
    )
    shares = np.divide(old, new, np.ones(len(new)), where=new > old)
    return active.slopes * shares[active.groups]


def plain(problem: Problem, taylor: Taylor, tol: float) -> tuple[Certificate, float]:
    """f and its residual from an accurate gradient, and a bound on the error in f."""
    x, value, oracle = taylor.point, taylor.value, problem.oracle
    height = max(value - problem.floor, 0.0)
    energy = max(height if height < math.inf else abs(value), 1e-300)
    curvature = 1.0 if problem.penalty_convex or taylor.quadratic else 4.0
    h, _, _, residual, rounding, _, worst = examine(
        problem.penalty, x, taylor.gradient.copy(), taylor.diagonal.copy(), curvature, energy,
        -1.0, 0.0, 0.0, 0.0, 0.0, np.empty(len(x), int),
    )  # fmt: skip
    error = taylor.error + (16 + math.sqrt(len(x))) * EPSILON * abs(h) + UNDERFLOW
    if oracle.scale is not None:  # Then a coordinate on a bound also moves when it is decoded.
        moves = np.abs(problem.decode(x)[0] - oracle.decode(x)[0]).ravel() * oracle.scale
        slopes, bound = np.abs(taylor.gradient[: len(moves)]), oracle.max_curvature
        # A row that is flat here may not be so a last digit away.
        roots = np.sqrt(taylor.diagonal[: len(moves)] + (bound if bound < math.inf else 0.0))
        error += oracle.moment_error * abs(h) + 2 * (slopes @ moves + (roots @ moves) ** 2)
    # An imbalance of 1 leaves it to the Newton step to show that the intercepts stay finite.
    at = Measurement(
        oracle.centred(x),
        value,
        taylor.gradient,
        taylor.diagonal,
        1.0,
        energy,
        1.0 * bool(oracle.intercepts),
    )
    reach = math.hypot(extent(x, taylor.diagonal.copy(), 1.0), math.sqrt(max(oracle.baseline, 0)))
    scale = min(abs(value + h), height + abs(h))
    # At g's lower bound, the scale vanishes before the error does.
    least = max(
        problem.least_gap(value, h, reach),
        min(4 * error, max(tol * abs(value + h), problem.least_gap(0.0, 0.0, math.inf))),
    )
    certificate = Certificate(at, value + h, None, residual, scale, least, rounding, worst)
    certificate.intercept = x[len(x) - oracle.intercepts :]
    return certificate, error


def transferred(problem: Problem, taylor: Taylor, known: Certificate, tol: float) -> Certificate:
    """A certificate at another point, from the lower bound on f* that a known one gives."""
    own, error = plain(problem, taylor, tol)
    if known.gap is None:
        own.estimate = max(own.fun - known.fun, 0.0) + (known.estimate or 0.0)
    else:
        own.gap = max(own.fun - known.fun + known.gap, 0.0) + error
    return own


def _entering(
    problem: Problem, taylor: Taylor, eligible: Array, count: int, dual: DualPoint
) -> ActiveSet:
    """The steepest of the eligible coordinates that a dual point's slopes may move."""
    slopes = dual.slopes
    found = ActiveSet.at(problem.penalty, taylor.point, slopes, dual.errors, taylor.diagonal)
    found = found[eligible[found.some]]
    if len(found) <= (most := max(_ENTERING, count)):
        return found
    steepness = (slopes[found.some] + found.slopes) ** 2 / (taylor.diagonal[found.some] + 1e-300)
    if found.blocks is not None:
        steepness = np.bincount(found.groups, steepness)[found.groups]
    return found[steepness >= np.sort(steepness)[-most]]


def _gap(problem: Problem, taylor: Taylor, dual: DualPoint) -> float:
    x, height = taylor.point, max(taylor.value - problem.floor, 0.0)
    _, gap, share, *_ = examine(
        problem.penalty, x, dual.slopes, dual.errors**2, 1.0, 1.0, min(height, abs(taylor.value)),
        0.0, 2.0, 1.0, 0.0, np.empty(len(x), int),
    )  # fmt: skip
    gap += _depth(taylor, dual) + ((1.0 - share) * height if share < 1.0 else 0.0)
    return gap if share > 0.0 and gap < math.inf else math.inf
