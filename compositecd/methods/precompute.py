"""The covariance updates of Friedman, Hastie and Tibshirani (2010)."""

import attrs

from compositecd.engine.certificate import Certificate
from compositecd.engine.problem import Problem
from compositecd.methods.base import Method, Place, is_method, require_place
from compositecd.methods.driver import Beginning, Context, Solver, attempt, point_of, solver_for
from compositecd.objective import Objective


@attrs.frozen(repr=False)
class Precompute(Method):
    """Runs `inner` on XᵀX and Xᵀy in place of least squares on X, where forming them pays.

    If rounding in XᵀX leaves the answer in doubt, `inner` goes on with X itself.
    """

    inner: Method = attrs.field(validator=is_method)

    def check(self, f: Objective, place: Place) -> None:
        require_place(self, place, Place.SOLVE)
        self.inner.check(f, Place.SOLVE)

    def _solver(self, problem: Problem, start: Beginning, context: Context) -> Solver:
        summary = problem.summarised(1)
        if summary is None:
            return solver_for(self.inner, problem, start, context)
        return _Precomputed(self.inner, problem, summary, start, context)


class _Precomputed:
    def __init__(
        self, inner: Method, source: Problem, summary: Problem, start: Beginning, context: Context
    ) -> None:
        self.inner, self.source, self.context, self.problem = inner, source, context, summary
        context.monitor.count_epochs(source.penalty.count)
        start = None if start is None else point_of(source, start)[: summary.oracle.size]
        self.solver = solver_for(inner, summary, start, attrs.evolve(context, reference=None))

    def run(self) -> Certificate:
        summary, tol, found = self.problem, self.context.monitor.tol, attempt(self.solver)
        if summary.proves(found, tol) and summary.trusts(found, tol):
            return found
        if found.gap is None and self.context.reference is None:
            return found  # No gradient will prove it, and the caller has a better way.
        point = summary.oracle.expanded(found.measurement.point)
        self.solver = solver_for(self.inner, self.source, point, self.context)
        self.problem = self.source
        return self.solver.run()

    def best(self) -> Certificate:
        found, tol = self.solver.best(), self.context.monitor.tol
        self.problem = self.solver.problem
        if self.problem.trusts(found, tol):
            return found
        point, self.problem = self.problem.oracle.expanded(found.measurement.point), self.source
        return self.source.check(point, tol)
