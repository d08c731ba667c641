"""The recipes that run when no method is named."""

import functools
from typing import Any

import attrs
import numpy as np

from compositecd.accelerations.anderson import Anderson
from compositecd.accelerations.subspace_newton import SubspaceNewton
from compositecd.arrays import Array
from compositecd.engine.monitor import Monitor
from compositecd.engine.problem import Problem
from compositecd.methods.base import Method, Place, require_place
from compositecd.methods.continuation import Continuation
from compositecd.methods.descent.method import Descent
from compositecd.methods.driver import Context, Solver, solver_for
from compositecd.methods.precompute import Precompute
from compositecd.methods.prox_newton.method import ProxNewton
from compositecd.methods.refinement.method import Refinement
from compositecd.methods.working_set import WorkingSet
from compositecd.objective import Objective
from compositecd.selectors.shrinking import Shrinking
from compositecd.selectors.sweeps import Cyclic, Shuffled
from compositecd.smooth.base import Smooth, as_objective
from compositecd.updates.gershgorin import Gershgorin
from compositecd.updates.gradient import Proximal
from compositecd.workers import Workers, available

_FEW = 24  # Coordinates, for which a working set saves nothing.
_STORED = 500  # Rows or coordinates, up to which the model mostly stores its Hessian.
_WIDE = 2.0  # Coordinates for each row, beyond which the support needs keeping small.


@attrs.frozen(repr=False)
class Auto(Method):
    """The default: a recipe of public methods, chosen by what f's parts can do."""

    def choose(self, f: Objective | Smooth) -> Method:
        """The method that `solve(f)` runs. Passing it gives the same bits."""
        with np.errstate(all="ignore"):
            return self.resolved(Problem.of(as_objective(f), Workers(available())))

    def check(self, f: Objective, place: Place) -> None:
        require_place(self, place, Place.OUTERMOST, "take a part of Auto().choose(f) instead")

    def resolved(self, problem: Problem) -> Method:
        g, h, restriction = problem.oracle, problem.expansion, problem.oracle.restriction()
        if h.differentiable and g.factorises_cheaply():
            return Refinement()
        if g.direct or not (restriction.has_hessian or restriction.opaque):
            return Refinement(Descent(acceleration=Anderson()))
        sparse = not h.differentiable and restriction.gradient_cost > 0 and g.size > _FEW
        wide = g.size > _WIDE * restriction.rank
        return _newton(
            in_order=restriction.keeps_gradient or min(g.size, restriction.rank) <= _STORED,
            groups=problem.penalty.grouped,
            sparse=sparse,
            continued=sparse and (wide or not problem.penalty_convex),
            least_squares=g.has_summary,
        )


@functools.cache
def _newton(
    *, in_order: bool, groups: bool, sparse: bool, continued: bool, least_squares: bool
) -> Method:
    # Shuffling helps sweeps along correlated columns, but not those on a stored Hessian.
    selector = Shrinking(Cyclic() if in_order else Shuffled())
    update = Gershgorin() if groups else Proximal()
    method: Method = ProxNewton(Descent(selector, update, [Anderson(5), SubspaceNewton()]))
    if sparse:
        method = WorkingSet(method)
    if continued:
        method = Continuation(method)
    if least_squares:
        method = Precompute(method)
    return Refinement(method)


def context_for(monitor: Monitor, seed: Any) -> Context:
    """For any outermost method. Where it cannot prove its answer, a recipe bounds f* for it."""

    def reference(problem: Problem, start: Array, own: Monitor) -> Solver:
        recipe: Any = Auto().resolved(problem)
        if isinstance(recipe.inner, Precompute):  # The bound must be about the data themselves.
            recipe = Refinement(recipe.inner.inner)
        return solver_for(recipe, problem, start, Context(own, seed, None))

    return Context(monitor, seed, reference)
