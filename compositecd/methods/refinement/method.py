"""Iterative refinement (Wilkinson, 1963), after any other method."""

import functools
import math

import attrs

from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.verdict import TOO_LARGE
from compositecd.methods.base import Method, Place, code, is_method, require_place
from compositecd.methods.driver import Beginning, Context, Solver, attempt, point_of, solver_for
from compositecd.methods.refinement.iteration import NewtonIteration
from compositecd.objective import Objective

_FURTHER = 1e-4  # Times `tol`.


@attrs.frozen(repr=False)
class Refinement(Method):
    """Finishes what `inner` cannot reach or prove, by Newton steps from compensated gradients.

    With no `inner`, it takes only those steps.
    """

    inner: Method | None = attrs.field(default=None, validator=attrs.validators.optional(is_method))

    @functools.cached_property
    def _code(self) -> str:
        return code(self)  # Each default solve asks, and it would take a tenth of a tiny one.

    def check(self, f: Objective, place: Place) -> None:
        require_place(self, place, Place.OUTERMOST)
        if self.inner is not None:
            self.inner.check(f, Place.SOLVE)

    def _solver(self, problem: Problem, start: Beginning, context: Context) -> Solver:
        return Refined(self.inner, problem, start, context, begin=True)


class Refined:
    def __init__(
        self, inner: Method | None, source: Problem, start: Beginning, context: Context, *,
        begin: bool,
    ) -> None:  # fmt: skip
        """Unless it is to `begin`, `inner` has already done what it can."""
        self.inner, self.source, self.monitor = inner, source, context.monitor
        self.context = Context(context.monitor, context.seed, None, provisional=True)
        if inner is not None and begin:
            self.solver = solver_for(inner, source, start, self.context)
        else:
            self.monitor.count_epochs(source.penalty.count)
            self.solver = NewtonIteration(source, point_of(source, start), self.monitor)

    @property
    def problem(self) -> Problem:
        return self.solver.problem

    def run(self) -> Certificate:
        try:
            return self._refined()
        except Stop as stop:
            if stop.status is not Status.STALLED or not (
                self.inner and self.source.expansion.parts
            ):
                raise
        # Newton steps cannot follow every kink of a user's h, so coordinate steps go further.
        point, tol = self.solver.best().measurement.point, self.monitor.tol
        patient = attrs.evolve(self.context, provisional=False)
        self.solver = solver_for(self.inner, self.source, point, patient)
        self.monitor.tol = _FURTHER * tol
        try:
            found = attempt(self.solver)
        finally:
            self.monitor.tol = tol
        return self._finished(found)

    def _refined(self) -> Certificate:
        if isinstance(self.solver, NewtonIteration):
            return self.solver.run()
        return self._finished(attempt(self.solver))

    def _finished(self, found: Certificate) -> Certificate:
        problem, tol = self.problem, self.monitor.tol
        if problem.proves(found, tol) and problem.trusts(found, tol):
            return found
        if problem is self.source and found.rounding == math.inf:
            raise Stop(Status.DIVERGED, TOO_LARGE)
        point = problem.oracle.expanded(found.measurement.point)
        self.solver = NewtonIteration(self.source, point, self.monitor)
        return self.solver.run()

    def best(self) -> Certificate:
        return self.solver.best()
