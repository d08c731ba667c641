"""Whether f has a minimiser, where g can fall for ever towards a finite limit.

An admitted Newton step gives a dual point at which each term with any curvature keeps a slope. No
direction of recession can move such a term, so only the Hessian's null space is left to search.
"""

import math

import numpy as np

from compositecd.arrays import Array
from compositecd.engine.active_set import ActiveSet
from compositecd.engine.correction import Correction, NewtonSystem
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.smooth.taylor import recession

_FEW, _SMALL = 200, 1e5  # Coordinates, and entries of the data, for a linear programme on them all.
_UNSEEN = 1e-5  # The share of a probe that conjugate gradients may leave, if nothing is null.


def has_minimiser(problem: Problem, newton: Correction, *, thorough: bool = False) -> bool:
    """Whether that is shown. Raises Stop if a direction of recession is found.

    Without an admitted step, a `thorough` search tries all directions, if the data are small.
    """
    taylor = newton.system.taylor
    rates = problem.growth_rates(newton.certificate) if problem.oracle.recedes else None
    if rates is None or not taylor.can_fall():
        return True

    def refuse(reason: str | None) -> None:
        if reason is not None:
            raise Stop(Status.NO_MINIMISER, reason)

    if not (newton.admitted and newton.decrement < math.inf):
        step = newton.system.active.spread(newton.step, len(taylor.point))
        refuse(recession.from_point(taylor, problem.oracle.intercepts, *rates))
        refuse(recession.explain(taylor, [step], *rates))
        some = np.flatnonzero(np.minimum(*rates) <= 0)
        entries = problem.oracle.restriction().gradient_cost if thorough else 0.0
        if 0 < len(some) <= _FEW and 0 < entries < _SMALL:
            axes, blur = np.eye(len(some)), np.ones(len(some))
            found = recession.among(taylor, some, axes, blur, *rates)
            refuse(recession.explain(taylor, found, *rates))
        return False
    system = _unheld(problem, newton.system, np.minimum(*rates) <= 0)
    solver, some = system.solver, system.active.some
    null, blur = solver.null if system.direct else _probed(system), 1.0 / solver.scale
    if solver.valleys.size:  # There, the other terms' rounding can hide one that runs off.
        flat = np.hstack([null, solver.valleys])
        refuse(recession.explain(taylor, recession.among(taylor, some, flat, blur, *rates), *rates))
    suspects = recession.among(taylor, some, null, blur, *rates) if null.size else []
    if suspects:
        refuse(recession.explain(taylor, suspects, *rates))
        refuse(recession.from_point(taylor, problem.oracle.intercepts, *rates))
    return not suspects


def _unheld(problem: Problem, system: NewtonSystem, unheld: Array) -> NewtonSystem:
    """The system on the coordinates that can run off, or one with the same null space."""
    taylor, own, solver = system.taylor, system.active, system.solver
    # A term that has underflowed leaves a coordinate at a bound no slope to enter with.
    errors = taylor.errors + 1e-300
    more = ActiveSet.at(problem.penalty, taylor.point, taylor.gradient, errors, taylor.diagonal)
    more = more[unheld[more.some] & ~np.isin(more.some, own.some)]
    regular = system.direct and not solver.null.size + solver.valleys.size
    if not len(more) and (regular or unheld[own.some].all()):
        return system
    return NewtonSystem(taylor, own[unheld[own.some]].joined(more))


def _probed(system: NewtonSystem) -> Array:
    """The null parts of x and of a random direction, without a factorisation."""
    scale, x = system.solver.scale, system.taylor.point[system.active.some]
    probes = np.column_stack([np.random.default_rng(0).standard_normal(len(x)) / scale, x])
    left = probes - np.column_stack([system.solver.solve(r) for r in system.times(probes).T])
    sizes = [np.abs(each.T * scale).max(axis=1) for each in (left, probes)]
    return left[:, sizes[0] > _UNSEEN * sizes[1]]  # type: ignore[no-any-return]
