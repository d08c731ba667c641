"""Proximal Newton steps (Lee, Sun and Saunders, 2014), as in glmnet and newGLMNET.

Each minimises ∇gᵀd + ½dᵀHd + h(x + d), roughly, and then makes a line search along d.
"""

import contextlib
import math

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.state import NotFinite
from compositecd.factorization import DENSE_LIMIT
from compositecd.methods.base import Goal, Method, Place, is_method, require_place
from compositecd.methods.prox_newton.gram import CHEAP, GramModel
from compositecd.methods.prox_newton.models import FIRST_DAMPING, Model, RowsModel
from compositecd.methods.prox_newton.secant import SecantModel
from compositecd.methods.subproblems import OVERHEAD, Restricted, Subproblem, Whole
from compositecd.methods.working_set import on_everything
from compositecd.objective import Objective
from compositecd.smooth.oracle import Measurement

_LEAST_DAMPING, _MOST_DAMPING = 1e-14, 1e8
_OVERSHOT = 0.03  # The least damping after a step that was far too long.
_PATIENCE = 8  # Steps without progress before giving up on this working set.
_LONGEST = 20  # Steps between two checks of all coordinates.
_LEAST_GAIN = 10.0  # How many times a step that is taken anyway should shrink the residual.
# How far to minimise a model, as a share of its first residual. Where g is not quadratic, the
# model's own error makes more than `_FORCING` pointless unless it is cheap.
_LOOSEST, _FORCING, _QUADRATIC_FORCING, _TIGHTEST = 0.3, 0.15, 1e-4, 1e-7
_SPARE = 0.5  # Cheap means this share of the cost of another step.
_REGRET = 0.25  # The share of what a Hessian would have saved that counts towards building one.
_SLIGHT = 2 * OVERHEAD  # A step on a path that costs less is not worth judging by itself.
_SECANT_PRICE = 30.0  # Quasi-Newton steps come first if a Newton step costs so many of them,
_SECANT_STEPS = 400  # but only so many.


@attrs.frozen(repr=False)
class ProxNewton(Method):
    """Gives `inner` a quadratic model of g, and searches along its answer on f itself.

    H is stored where that is cheaper, and otherwise applied through the columns of X. A g with no
    Hessian gets a limited-memory BFGS model.
    """

    inner: Method = attrs.field(validator=is_method)

    def check(self, f: Objective, place: Place) -> None:
        require_place(self, place, Place.WORKING_SET, "its model is quadratic already")
        self.inner.check(f, Place.MODEL)

    def start(self, problem: Subproblem) -> Method:
        if isinstance(problem, Whole):
            return on_everything(self, problem)
        assert isinstance(problem, Restricted)
        return _Steps(self.inner, problem)


class _Steps(Method):
    _reads_only = True

    def __init__(self, inner: Method, own: Restricted) -> None:
        self.own, self.problem, self.restriction = own, own.problem, own.restriction
        restriction, self.penalty, self.monitor = own.restriction, own.penalty, own.monitor
        self.gram, self.rows = GramModel(own, inner), RowsModel(own, inner)
        self.secant = SecantModel(own, inner)
        self._prunings = len(own.prunings)
        self.model: Model = self.secant if restriction.opaque else self.gram
        self.damping = FIRST_DAMPING
        self._needed = math.inf
        """How many times the last `_minimise` had to shrink its residual."""
        self._regret = 0.0

    def _choose(self, at: Measurement) -> float:
        """Pick the cheaper model, and return the work past which the other would have been."""
        restriction, gram, size = self.restriction, self.gram, len(at.point)
        if size <= DENSE_LIMIT and restriction.has_hessian and restriction.hessian_cost() < CHEAP:
            self.model = gram
            return math.inf
        if self._secant_pays(size):
            self.model = self.secant
            return math.inf
        if size > DENSE_LIMIT or not restriction.has_hessian:
            self.model, gram.filled = self.secant if restriction.opaque else self.rows, 0
            return math.inf
        self.model = gram
        if gram.filled == size or not restriction.has_cache:
            return math.inf
        support, sweeps = max(int(np.count_nonzero(at.point)), size // 3), self.rows.sweeps
        crawling = 3 * gram.cholesky_price(support)
        with_gram = gram.cost(support) * min(sweeps, crawling)
        with_rows = sweeps * self.rows.cost(support) + restriction.pass_cost + OVERHEAD
        building = gram.build_cost()
        if with_rows + self._regret > with_gram + building:
            self._regret *= 0.5
            return math.inf
        self._regret += _REGRET * max(with_rows - with_gram, 0.0)
        self.model = self.rows
        gram.filled *= restriction.constant  # The rows are about to get other weights.
        return building + crawling * gram.cost(support)

    def _secant_pays(self, size: int) -> bool:
        """With a ridge, each step moves every coordinate, and whole passes are the cheapest way."""
        gram, terms = self.gram, self.problem.expansion
        if gram.filled or self.secant.steps >= _SECANT_STEPS:
            return False
        if not (terms.differentiable and terms.coercive and self.problem.convex):
            return False
        if size > DENSE_LIMIT:  # With nothing to fall back on, a quick refusal is better.
            return self.restriction.has_cache
        newton = gram.build_cost() + gram.cholesky_price(size) * gram.cost(size)
        return newton > _SECANT_PRICE * (self.restriction.pass_cost + OVERHEAD)

    def advance(self, problem: Subproblem, x: Array, goal: Goal) -> Array:
        own = self.own
        for kept in own.prunings[self._prunings :]:
            self.gram.keep(kept)
            self.secant.keep(kept)
        at, self._prunings = own.measure(x), len(own.prunings)
        own.at = self._repeat(at, goal) if self._repeats(goal) else self._minimise(at, goal)
        return own.at.point if x is at.point else own.at.point.copy()

    def _minimise(self, at: Measurement, wish: Goal) -> Measurement:
        """A path gets at least one step at each strength, so that it has no flat treads."""
        shrink, spare, guess, margin = wish.shrink, wish.spare, wish.guess, self.own.margin(wish)
        monitor, tol = self.monitor, self.monitor.tol
        self._gap_below = 3 * tol if shrink else 10 * math.sqrt(tol) or 2.0
        now = self._judge(at)
        goal, closest = shrink * now.residual, now.residual
        idle = slow = 0
        forced = wish.retries or (guess is not None and now.residual > 0)
        remaining = max(now.remaining(tol) / margin, _LEAST_GAIN * forced)
        self._needed = remaining
        for _ in range(_LONGEST):
            if remaining <= 1 or (now.residual < goal and spare <= 0):
                break
            monitor.poll()
            wanted = min(remaining, now.residual / goal) if goal else remaining
            then = self._step(now, wanted, remaining, spare, guess)
            work = self.model.work + self.restriction.pass_cost + OVERHEAD
            self.own.whole.spent += work * (self.model is not self.secant)
            idle, spare, guess = idle + 1, spare - work, None
            if then is None:
                now = self._judge(self.own.evaluate(now.measurement.point))
            else:
                remaining, gain = then.remaining(tol) / margin, now.fun - then.fun
                self.model.learn(now.measurement, then.measurement, remaining)
                if then.residual < 0.9 * closest or gain > 1e-9 * then.scale + then.rounding:
                    closest, idle = min(then.residual, closest), 0
                slow = slow + 1 if then.residual > 0.7 * now.residual else 0
                self.own.report(now := then)
            if idle >= _PATIENCE or (idle and now.distance(tol) <= 1):
                break
            if slow >= 4 or idle >= 2:
                slow = 0
                self.model.distrust()
        return now.measurement

    def _repeats(self, goal: Goal) -> bool:
        """Whether the model is exact, and its step costs so little that judging it would show."""
        gram = self.gram
        return (
            goal.follows and gram.exact(self.own.size) and gram.work < _SLIGHT and self.problem.dual
        )

    def _repeat(self, at: Measurement, goal: Goal) -> Measurement:
        """One step, as far as the last `_minimise` had to go. Nothing is checked."""
        self.monitor.poll()
        share = max(0.1 / max(self._needed, 3.0), _TIGHTEST)
        with contextlib.suppress(NotFinite):
            point = self.gram.step(at, Goal(share, limit=10 * _SLIGHT, guess=goal.guess))
            return self.own.evaluate(point)
        return at

    def _judge(self, at: Measurement) -> Certificate:
        return self.problem.certify(at, self.penalty, self._gap_below)

    def _step(
        self, now: Certificate, wanted: float, remaining: float, spare: float, guess: Array | None
    ) -> Certificate | None:
        """Try to shrink the residual by the factor `wanted`, or by `remaining` if that is cheap."""
        at, restriction = now.measurement, self.restriction
        limit = self._choose(at)
        least = _QUADRATIC_FORCING if restriction.constant else _FORCING
        loose = min(max(0.7 / max(wanted, 1.0), least), _LOOSEST)
        tight = max(_LOOSEST / max(min(remaining, 5 * wanted), 1.0), _TIGHTEST)
        if not restriction.constant:  # The model's own error is about the residual.
            tight = max(tight, 0.2 * now.residual)
        spare = _SPARE * (restriction.pass_cost + OVERHEAD) + max(spare, 0.0)
        try:
            target = self.model.step(at, Goal(loose, min(tight, loose), spare, limit, guess))
        except NotFinite:
            self._damp(30.0)
            return None
        point, share, convex = target, 1.0, self.problem.penalty_convex
        while True:
            then = self._judge(self.own.evaluate(point))
            rise = then.fun - now.fun
            # Partials still show progress where a loss's own rounding hides it.
            closer = then.residual < 0.5 * now.residual
            falls = rise <= (1e3 if closer else 1.0) * now.rounding
            if falls and (closer or share < 1.0 or not (convex and _bounces(now, then))):
                if share < 0.3:
                    self._damp(max(30.0, _OVERSHOT / max(self.damping, FIRST_DAMPING)))
                elif share == 1.0 and self.damping > _LEAST_DAMPING:
                    self._damp(0.1 if convex else 0.5)
                return then
            share *= 0.1 if rise > now.scale else 0.4
            # Between two points a nonconvex h may be high, so only a steeper model helps.
            if share < (1e-30 if convex else 0.1) or (share < 1e-3 and rise < 1e3 * now.rounding):
                self._damp(30.0 if convex else max(4.0, 1e-3 / max(self.damping, FIRST_DAMPING)))
                return None
            point = at.point + share * (target - at.point)
            self.penalty.project(point)

    def _damp(self, factor: float) -> None:
        damping = self.damping if factor < 1 else max(self.damping, FIRST_DAMPING)
        self.damping = min(max(damping * factor, _LEAST_DAMPING), _MOST_DAMPING)
        self.gram.damp(self.damping)
        self.rows.damp(self.damping)


def _bounces(now: Certificate, then: Certificate) -> bool:
    """Whether a step has crossed a valley to about the same height, which can go on for ever."""
    start, end = now.measurement, then.measurement
    gain, climb = now.fun - then.fun, end.value - start.value
    promised = gain + climb - float(start.gradient @ (end.point - start.point))
    return gain + now.rounding < 1e-3 * promised
