"""Proximal Newton steps on a working set: a model of g, minimised with h, and a line search."""

import contextlib
import math
from typing import Any

import numpy as np

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Monitor
from compositecd.engine.problem import Problem
from compositecd.engine.random import Generator
from compositecd.engine.state import NotFinite
from compositecd.smooth.oracle import Measurement, Restriction
from compositecd.strategies.gram import CHEAP, GramModel
from compositecd.strategies.models import FIRST_DAMPING, GRAM_LIMIT, OVERHEAD, Model, RowsModel
from compositecd.strategies.secant import SecantModel
from compositecd.strategies.sweeps import NO_GUESS, Accuracy

_LEAST_DAMPING, _MOST_DAMPING = 1e-14, 1e8
_OVERSHOT = 0.03  # The least damping after a step that was far too long.
_PATIENCE = 8  # Steps without progress before giving up on this working set.
_LONGEST = 20  # Steps between two checks of all coordinates.
_MARGIN = 0.9  # The share of `tol` to reach on a working set.
_LEAST_GAIN = 10.0  # How many times a step that is taken anyway should shrink the residual.
# How far to minimise a model, as a share of its first residual. Where g is not quadratic, the
# model's own error makes more than `_FORCING` pointless unless it is cheap.
_LOOSEST, _FORCING, _QUADRATIC_FORCING, _TIGHTEST = 0.3, 0.15, 1e-4, 1e-7
_SPARE = 0.5  # Cheap means this share of the cost of another step.
_REGRET = 0.25  # The share of what a Hessian would have saved that counts towards building one.
_SLIGHT = 2 * OVERHEAD  # A step on a path that costs less is not worth judging by itself.
_SECANT_PRICE = 30.0  # Quasi-Newton steps come first if a Newton step costs so many of them,
_SECANT_STEPS = 400  # but only so many.


class Newton:
    def __init__(
        self, problem: Problem, restriction: Restriction, penalty: Any, monitor: Monitor, seed: Any
    ) -> None:
        self.problem, self.restriction = problem, restriction
        self.penalty, self.monitor = penalty, monitor
        parts = restriction, penalty, monitor, Generator.seeded(seed)
        self.gram, self.rows = GramModel(*parts), RowsModel(*parts)
        self.secant = SecantModel(*parts, convex=problem.penalty_convex)
        self.model: Model = self.secant if restriction.opaque else self.gram
        self.damping = FIRST_DAMPING
        self.spent = 0.0
        """The work of all steps on a model with a Hessian."""
        self.latest: Measurement | None = None
        """Where `minimise` has stepped to, if it has."""
        self._needed = math.inf
        """How many times the last `minimise` had to shrink its residual."""
        self.offset = 0.0
        """h on the coordinates outside the working set, for reports."""
        self._regret = 0.0

    def keep(self, positions: Array) -> None:
        self.gram.keep(positions)
        self.secant.keep(positions)

    def _choose(self, at: Measurement) -> float:
        """Pick the cheaper model, and return the work past which the other would have been."""
        restriction, gram, size = self.restriction, self.gram, len(at.point)
        if size <= GRAM_LIMIT and restriction.has_hessian and restriction.hessian_cost() < CHEAP:
            self.model = gram
            return math.inf
        if self._secant_pays(size):
            self.model = self.secant
            return math.inf
        if size > GRAM_LIMIT or not restriction.has_hessian:
            self.model, gram.size = self.secant if restriction.opaque else self.rows, 0
            return math.inf
        self.model = gram
        if gram.size == size or not restriction.has_cache:
            return math.inf
        support, sweeps = max(int(np.count_nonzero(at.point)), size // 3), self.rows.sweeps
        crawling = 3 * gram.finish_price(support)
        with_gram = gram.sweep_cost(support) * min(sweeps, crawling)
        with_rows = sweeps * self.rows.sweep_cost(support) + restriction.pass_cost + OVERHEAD
        building = gram.build_cost()
        if with_rows + self._regret > with_gram + building:
            self._regret *= 0.5
            return math.inf
        self._regret += _REGRET * max(with_rows - with_gram, 0.0)
        self.model = self.rows
        gram.size *= restriction.constant  # The rows are about to get other weights.
        return building + crawling * gram.sweep_cost(support)

    def _secant_pays(self, size: int) -> bool:
        """With a ridge, each step moves every coordinate, and whole passes are the cheapest way."""
        gram, terms = self.gram, self.problem.expansion
        if gram.size or self.secant.steps >= _SECANT_STEPS:
            return False
        if not (terms.differentiable and terms.coercive and self.problem.convex):
            return False
        if size > GRAM_LIMIT:  # With nothing to fall back on, a quick refusal is better.
            return self.restriction.has_cache
        newton = gram.build_cost() + gram.finish_price(size) * gram.sweep_cost(size)
        return newton > _SECANT_PRICE * (self.restriction.pass_cost + OVERHEAD)

    def minimise(
        self,
        at: Measurement,
        shrink: float,
        retries: int,
        spare: float = 0.0,
        guess: Array | None = None,
    ) -> Certificate:
        """Step until `tol` is met, or the residual has shrunk and `spare` work is spent.

        The check of all coordinates has its own dual point, so each retry aims further. A path
        passes a `guess`, perhaps empty, and gets at least one step, so that it has no flat treads.
        """
        margin = _MARGIN * 0.3 ** min(retries, 6)
        monitor, tol = self.monitor, self.monitor.tol
        self._gap_below = 3 * tol if shrink else 10 * math.sqrt(tol) or 2.0
        now = self._judge(at)
        goal, closest = shrink * now.residual, now.residual
        idle = slow = 0
        self.latest = None
        forced = retries or (guess is not None and now.residual > 0)
        remaining = max(now.remaining(tol) / margin, _LEAST_GAIN * forced)
        guess, self._needed = NO_GUESS if guess is None else guess, remaining
        for _ in range(_LONGEST):
            if remaining <= 1 or (now.residual < goal and spare <= 0):
                break
            monitor.poll()
            wanted = min(remaining, now.residual / goal) if goal else remaining
            then = self._step(now, wanted, remaining, spare, guess)
            work = self.model.work + self.restriction.pass_cost + OVERHEAD
            spare, self.spent = spare - work, self.spent + work * (self.model is not self.secant)
            idle, guess = idle + 1, NO_GUESS
            if then is None:
                now = self._judge(self.restriction.measure(now.measurement.point))
            else:
                remaining, gain = then.remaining(tol) / margin, now.fun - then.fun
                self.model.learn(now.measurement, then.measurement, remaining)
                if then.residual < 0.9 * closest or gain > 1e-9 * then.scale + then.rounding:
                    closest, idle = min(then.residual, closest), 0
                slow = slow + 1 if then.residual > 0.7 * now.residual else 0
                now, self.latest = then, then.measurement
                self._report(now)
            if idle >= _PATIENCE or (idle and now.distance(tol) <= 1):
                break
            if slow >= 4 or idle >= 2:
                slow = 0
                self.model.distrust()
        return now

    def repeats(self, at: Measurement) -> bool:
        """Whether the model is exact, and its step costs so little that judging it would show."""
        gram = self.gram
        return gram.exact(len(at.point)) and gram.work < _SLIGHT and self.problem.dual

    def repeat(self, at: Measurement, guess: Array) -> Measurement:
        """One step, for a problem like the last that `minimise` had. Nothing is checked."""
        share = max(0.1 / max(self._needed, 3.0), _TIGHTEST)
        with contextlib.suppress(NotFinite):
            point = self.gram.step(at, Accuracy(share, share, 0.0, guess), 10 * _SLIGHT)
            return self.restriction.measure(point)
        return at

    def _judge(self, at: Measurement) -> Certificate:
        return self.problem.certify(at, self.penalty, self._gap_below)

    def _report(self, now: Certificate) -> None:
        monitor = self.monitor
        if self.penalty.factor == self.problem.factor:
            monitor.record(now.fun + self.offset)
            if monitor.callback is not None:
                point = self.restriction.spread(now.measurement.point)
                monitor.notify(*self.problem.decode(point), now.fun + self.offset)

    def _step(
        self, now: Certificate, wanted: float, remaining: float, spare: float, guess: Array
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
        accuracy = Accuracy(loose, min(tight, loose), spare, guess)
        try:
            target = self.model.step(at, accuracy, limit)
        except NotFinite:
            self._damp(30.0)
            return None
        point, share, convex = target, 1.0, self.problem.penalty_convex
        while True:
            then = self._judge(restriction.measure(point))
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
