"""Proximal Newton steps on a working set: a model of g, minimised with h, and a line search."""

import math
from typing import Any

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Monitor
from compositecd.engine.problem import Problem
from compositecd.engine.random import Generator
from compositecd.engine.state import NotFinite
from compositecd.smooth.oracle import Measurement, Restriction
from compositecd.strategies.models import (
    GRAM_LIMIT,
    GramModel,
    Model,
    RowsModel,
    factor_price,
    gram_sweep_cost,
)
from compositecd.strategies.sweeps import Accuracy

_LEAST_DAMPING, _MOST_DAMPING = 1e-6, 1e8
_OVERHEAD = 2e5  # What a step costs in Python, in matrix entries.
_PATIENCE = 12  # Steps without progress before the solve has stalled.


class Newton:
    def __init__(
        self, problem: Problem, restriction: Restriction, penalty: Any, monitor: Monitor, seed: Any
    ) -> None:
        self.problem, self.restriction, self.penalty, self.monitor = (
            problem,
            restriction,
            penalty,
            monitor,
        )
        parts = restriction, penalty, monitor, Generator.seeded(seed)
        self.gram, self.rows = GramModel(*parts), RowsModel(*parts)
        self.model: Model = self.gram
        self.damping = _LEAST_DAMPING
        self.settled = True
        """Whether the last step gained less than `tol`, which a small residual cannot show."""
        self.latest: Measurement | None = None
        self._regret = 0.0

    def keep(self, positions: Array) -> None:
        self.gram.keep(positions)

    def _choose(self) -> float:
        """Pick the cheaper model, and return the work past which the other would have been."""
        restriction, size = self.restriction, len(self.restriction.coordinates)
        self.model = self.rows
        if size > GRAM_LIMIT or not restriction.has_hessian:
            return math.inf
        sweeps = self.rows.sweeps
        solving = gram_sweep_cost(size) * min(sweeps, 4 * factor_price(size))
        building = self.gram.build_cost()
        if (
            restriction.has_cache
            and sweeps * self.rows.sweep_cost() + _OVERHEAD + self._regret < solving + building
        ):
            self._regret += 0.5 * max(sweeps * self.rows.sweep_cost() - solving, 0.0)
            return 2 * (building + 4 * factor_price(size) * gram_sweep_cost(size))
        self.model = self.gram
        return math.inf

    def minimise(self, at: Measurement, shrink: float, spare: float = 0.0) -> Certificate:
        """Step until the tolerance is met, or the error has shrunk and `spare` work is spent."""
        monitor, tol = self.monitor, self.monitor.tol
        now = self.problem.certify(at, self.penalty)
        closest = distance = now.distance(tol)
        goal, steps, idle, slow = max(shrink * distance, _MARGIN), 0, 0, 0
        self.latest = at
        while distance > (goal if spare <= 0 else _MARGIN) or not self.done(now, distance):
            monitor.poll()
            then = self._step(now, distance, goal, spare)
            steps, idle = steps + 1, idle + 1
            spare -= self.model.work + self.restriction.pass_cost + _OVERHEAD
            if then is not None:
                before, distance, gain = distance, then.distance(tol), now.fun - then.fun
                self.model.learn(now.measurement, then.measurement, distance / goal)
                self.settled = (
                    gain <= tol * then.scale + then.rounding or then.residual**2 <= 1e-12 * tol
                )
                if distance < 0.9 * closest or gain > 1e-9 * then.scale + then.rounding:
                    closest, idle = min(distance, closest), 0
                slow = slow + 1 if distance > 0.7 * before else 0
                now, self.latest = then, then.measurement
                self._report(now)
            else:
                self.settled = True
            if idle >= _PATIENCE or (idle and distance <= 1):
                break
            if slow >= 4 or idle >= 2:
                slow = 0
                self.model.distrust(self.damping)
            if steps >= _LONGEST:
                break
        return now

    def done(self, certificate: Certificate, distance: float) -> bool:
        return distance > 1 or certificate.gap is not None or self.settled

    def _report(self, now: Certificate) -> None:
        monitor = self.monitor
        if self.penalty.factor == 1.0:
            monitor.record(now.fun + self.offset)
            if monitor.callback is not None:
                point = self.restriction.spread(now.measurement.point)
                monitor.notify(*self.problem.decode(point), now.fun + self.offset)

    offset = 0.0

    def _step(
        self, now: Certificate, distance: float, goal: float, spare: float
    ) -> Certificate | None:
        at, restriction = now.measurement, self.restriction
        limit, distance = self._choose(), max(distance, 1.0)
        tight = min(max(_SAFE * _MARGIN / distance, 1e-7), 0.3)
        loose = min(
            max(_SAFE * goal / distance, _QFORCE if restriction.constant else _FORCE, tight), 0.3
        )
        try:
            target = self.model.step(
                at,
                Accuracy(
                    loose, tight, _SPARE * (restriction.pass_cost + _OVERHEAD) + max(spare, 0)
                ),
                limit,
            )
        except NotFinite:
            target = None
        share = 1.0
        for _ in range(0 if target is None else 40 if self.problem.penalty_convex else 1):
            assert target is not None
            point = target
            if share < 1.0:
                point = at.point + share * (target - at.point)
                self.penalty.project(point)
            then = self.problem.certify(restriction.measure(point), self.penalty)
            rise = then.fun - now.fun
            if rise <= now.rounding:
                if share < 0.3:
                    self._damp(30.0)
                elif share == 1.0 and self.damping > _LEAST_DAMPING and self.problem.penalty_convex:
                    self._damp(0.1)
                return then
            share *= 0.1 if rise > now.scale else 0.4
            if share < 1e-30 or (share < 1e-3 and rise < 1e3 * now.rounding):
                break
        self._damp(30.0 if self.problem.penalty_convex else max(3.0, 0.1 / self.damping))
        return None

    def _damp(self, factor: float) -> None:
        self.damping = min(max(self.damping * factor, _LEAST_DAMPING), _MOST_DAMPING)
        self.gram.distrust(self.damping)
        self.rows.distrust(self.damping)


_MARGIN, _SAFE, _QFORCE, _FORCE, _SPARE, _LONGEST = 0.7, 0.3, 1e-4, 0.1, 0.5, 15
