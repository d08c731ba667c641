"""The oracle for a linear model with one output and a loss for each row."""

import functools
import math
from typing import Any

import numpy as np

from compositecd.arrays import EPSILON, Array, read_only
from compositecd.matrices.design import Design
from compositecd.matrices.table import Table
from compositecd.smooth.linear.balancing import Balancer
from compositecd.smooth.linear.caches import LossCache, SquaresCache
from compositecd.smooth.linear.data import Data
from compositecd.smooth.linear.resident import ResidentOracle, Snapshot
from compositecd.smooth.linear.restriction import LinearRestriction
from compositecd.smooth.linear.rows import Rows, Sums, balance, imbalance
from compositecd.smooth.linear.summary import summarise
from compositecd.smooth.losses import search
from compositecd.smooth.losses.audit import audit
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.oracle import Measurement, Oracle, Restriction, Start
from compositecd.workers import Workers

_NO_GRADIENT = np.empty(0)
_LOSS_COST = 12.0  # Of one row, in matrix entries.
_SAMPLE = 1024  # Rows that suffice for a first intercept.


class LinearOracle(ResidentOracle):
    _balancer: Balancer | None = None
    _share = 1.0

    def __init__(self, data: Data, loss: Loss, workers: Workers) -> None:
        findings = audit(loss, data.y)
        self.loss, self.workers = loss, workers
        self.convex, self.quadratic = findings.convex, loss.quadratic
        self.has_summary = self.quadratic
        self.caveat = "" if self.convex else f"{type(loss).__name__} is not convex"
        self.max_curvature = findings.curvature
        self.count = count = len(data.y)
        self.loss_cost = count * (4.0 if self.quadratic else _LOSS_COST)
        self.rows = Rows(loss, data.y, data.weights, data.offset, np.empty(count), np.empty(count))
        if self.convex:
            self.floor = self._floor()
        # The pass that describes X also finds the gradient at x = 0.
        constant = self._first_intercept() if data.intercept else 0.0
        self.sums = self.split(functools.partial(self.rows.score_constant, constant))
        probe = self.balanced(data.intercept)
        finite = math.isfinite(self.sums[3])
        table = Table(
            data.X, data.weights, probe if finite else np.zeros(count), workers,
            intercept=data.intercept, standardize=data.standardize, names=data.names,
        )  # fmt: skip
        self.attach(data, table)
        self._constant_columns = np.flatnonzero(table.squares == 0)
        point = np.zeros(self.size)
        point[self.shape[0] :] = constant
        self._origin = measured(self, self.sums, point, table.probed, table.squares)
        self.latest = self._origin

    def split(self, task: Any) -> Any:
        """Share `task(low, high)` on the rows among threads, and add up what it returns."""
        return _added(self.workers.split(lambda _, a, b: task(a, b), self.count, self.loss_cost))

    def _floor(self) -> float:
        rows = self.rows
        if math.isnan(self.loss.minimum(float(rows.y[0]))):
            rows = rows.copy(search.Searched(self.loss))
        floor: float = self.split(rows.floor)
        return floor if math.isfinite(floor) else -math.inf

    def _first_intercept(self) -> float:
        rows = self.rows
        if self.quadratic:
            slope = self.split(functools.partial(rows.score_constant, 0.0))[1]
            return float(-slope / self.loss.curvature(0.0, 0.0))
        for stride in sorted({self.count // _SAMPLE | 1, 1}, reverse=True):
            constant = search.best_constant(self.loss, rows.y, rows.weights, rows.offset, stride)
            if math.isfinite(constant):
                return constant
        return 0.0

    def origin(self) -> Measurement:
        return self._origin

    def settle(self, point: Array) -> Array:
        if self.intercepts:
            rows, point = self.rows, np.append(point[:-1], 0.0)
            self._predict(point)
            constant = search.best_constant(self.loss, rows.y, rows.weights, read_only(rows.z), 1)
            point[-1] = constant if math.isfinite(constant) else 0.0
        return point

    def balanced(self, intercept: bool, out: Array | None = None) -> Array:
        """The latest derivative in z, made a feasible dual point."""
        out = np.empty(self.count) if out is None else out
        balance(self.rows.pull, self.sums[1] if intercept else 0.0, self.sums[2], out)
        return out

    def balance(self, coordinates: Array) -> bool:
        self._balancer, self._free = None, coordinates
        if len(coordinates) and self.floor > -math.inf:
            every = np.append(coordinates, np.arange(self.shape[0], self.size))
            self._balancer = Balancer.of(self.table.design, self.data.weights, every)
        return self._balancer is not None

    def dual(self) -> Array:
        if self._balancer is None or not self._share < 1.0:
            return self.balanced(bool(self.intercepts))
        pull = self.rows.pull
        return (pull - np.abs(pull) * self._balancer.moves) / (1.0 + self._share)  # type: ignore[no-any-return]

    def evaluate(self, design: Design, x: Array, squares: Array, work: float) -> Measurement:
        """Measure on some columns, with a gradient of the length of `squares`."""
        lanes = self.workers.lanes(work)
        gradient = np.zeros(len(squares))
        if lanes == 1:
            self.sums = self.rows.evaluate(design, x, gradient, 0, self.count)
        else:
            parts = [gradient, *(np.zeros(len(squares)) for _ in range(lanes - 1))]

            def task(lane: int, low: int, high: int) -> Sums:
                return self.rows.evaluate(design, x, parts[lane], low, high)

            self.sums = _added(self.workers.split(task, self.count, work))
            gradient = np.sum(parts, axis=0)
        at = self.latest = measured(self, self.sums, x, gradient, squares)
        self._share = 1.0
        if self._balancer is not None and at.value < math.inf:
            share, magnified = self._balancer.fit(self.rows.pull)
            blur = self.precision * magnified
            if blur > 0 and (imbalance := 2.0 * (share + blur) / (1.0 + share)) < 0.5:
                self._share, at.blur, at.imbalance = share, blur, imbalance
        return at

    def _predict(self, point: Array) -> Measurement:
        design = self.table.design
        work = design.matrix.entries(design.columns.index[point != 0]) + self.loss_cost
        return self.evaluate(design, point, _NO_GRADIENT, work)

    def value(self, point: Array) -> float:
        return self._predict(point).value

    def measure(self, point: Array) -> Measurement:
        partial = self._predict(point)
        return self.full_gradients([(point, partial, self.dual())])[0]

    def full_gradients(self, snapshots: list[Snapshot]) -> list[Measurement]:
        duals = (
            snapshots[0][2][None] if len(snapshots) == 1 else np.array([s[2] for s in snapshots])
        )
        gradients = self.table.design.correlate_all(duals, self.workers)
        # Rounding would make these look infinitely steep.
        gradients[:, self._constant_columns] = 0.0
        for (_, m, _), gradient in zip(snapshots, gradients, strict=True):
            if m.blur:
                gradient[self._free] = 0.0
        measurements = [
            Measurement(
                point,
                m.value,
                gradient,
                self.table.squares,
                m.curvature,
                m.energy,
                m.imbalance,
                m.blur,
            )
            for (point, m, _), gradient in zip(snapshots, gradients, strict=True)
        ]
        if snapshots[-1][1] is self.latest:
            self.latest = measurements[-1]
        return measurements

    @functools.cached_property
    def _loop(self) -> tuple[Design, Array]:
        return self.loop_design()

    def start(self, point: Array) -> Start:
        design, means = self._loop
        at, x = self._predict(point), point.copy()
        if self.intercepts:
            x[-1] -= means @ point
        squares = self.table.squares + means**2
        guaranteed = self.loss.max_curvature() < math.inf or self.quadratic
        level = self.max_curvature if self.max_curvature < math.inf else at.curvature
        rows = self.rows.copy(self.loss)
        if not self.quadratic:
            return Start(LossCache.at(design, rows, level), x, level * squares, guaranteed)
        mass = level * means
        if self.intercepts:
            mass[-1] = level
        elif not design.matrix.dense:
            mass[:] = 0.0  # Nothing is centred, so the sum of the derivative is never read.
        c, each = (
            (np.empty(0), level / self.count) if self.data.uniform else (rows.weights.copy(), level)
        )
        cache = SquaresCache(
            design, c, each, mass, level * squares, level, rows.pull, self.sums[1], at.value,
            np.zeros(self.count),
        )  # fmt: skip
        return Start(cache, x, level * squares, guaranteed)

    def leave(self, x: Array) -> Array:
        point = x.copy()
        if self.intercepts:
            point[-1] += self._loop[1] @ x
        return point

    def restriction(self) -> Restriction:
        return LinearRestriction(self)

    def compressed(self, solves: int) -> Oracle | None:
        return summarise(self, self._origin, solves) if self.quadratic else None


def measured(
    oracle: Oracle, sums: Sums, point: Array, gradient: Array, squares: Array
) -> Measurement:
    value, total, size, square = sums
    if not math.isfinite(value + square):
        return Measurement(point, math.inf, gradient, squares, 1.0, 1.0)
    # For least squares this is the true curvature; for other losses it has the right units.
    height = value - oracle.floor if oracle.floor > -math.inf else abs(value)
    if square > 1e-300 and height > 1e4 * EPSILON * abs(value):  # Else the fit is all but exact.
        oracle.typical_curvature = 0.5 * square / height
    curvature = oracle.max_curvature if oracle.quadratic else oracle.typical_curvature
    unsettled = imbalance(total, size) if oracle.intercepts else 0.0
    return Measurement(
        point, value, gradient, squares, curvature, 0.5 * square / curvature, unsettled
    )


def _added(results: list[Any]) -> Any:
    if len(results) == 1:
        return results[0]
    return (
        tuple(map(sum, zip(*results, strict=True)))
        if isinstance(results[0], tuple)
        else sum(results)
    )
