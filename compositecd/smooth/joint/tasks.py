"""Multi-task models: one column of y for each output, and a scalar loss summed over them."""

import math

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, read_only
from compositecd.smooth.joint.caches import SharedGram
from compositecd.smooth.joint.outputs import OutputsOracle, OutputsRestriction
from compositecd.smooth.linear.data import Data
from compositecd.smooth.linear.rows import Rows, balance
from compositecd.smooth.losses import search
from compositecd.smooth.losses.audit import audit
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.oracle import Measurement, Restriction, Start
from compositecd.workers import Workers

_LARGEST_GRAM = 4000  # Columns.
_LARGEST_HESSIAN = 400  # Coordinates, past which the shared Gram matrix is much the cheaper.


@jit.record
class _TaskRows(jit.Record):
    flat: Rows
    """The tasks, one after another."""
    weights: Array
    offset: Array
    z: Array
    pull: Array

    coupled = False

    @classmethod
    def of(cls, flat: Rows, weights: Array, offset: Array) -> _TaskRows:
        shape = (-1, len(weights))
        return cls(flat, weights, offset, flat.z.reshape(shape), flat.pull.reshape(shape))

    def copy(self) -> _TaskRows:
        return self.of(self.flat.copy(self.flat.loss), self.weights, self.offset)

    def score(self, tally: Array, low: int, high: int) -> None:
        """Set `pull` from z, and add each task's `Sums` to its row of `tally`."""
        for k in range(len(tally)):
            skip = k * len(self.weights)
            sums = self.flat.score(skip + low, skip + high)
            for m in range(4):
                tally[k, m] += sums[m]

    def value(self) -> float:
        return self.flat.score(0, len(self.flat.z))[0]

    def _target(self, k: int, r: int) -> float:
        return self.flat.y[k * len(self.weights) + r]  # type: ignore[no-any-return]

    def nudge(self, k: int, r: int, delta: float) -> None:
        self.z[k, r] += delta
        slope = self.flat.loss.derivative(self.z[k, r], self._target(k, r))
        self.pull[k, r] = self.weights[r] * slope

    def pull_towards(self, far: Array, t: float, k: int, r: int) -> float:
        """`pull` at (1 − t)·z + t·far."""
        z = self.z[k, r] + t * (far[k, r] - self.z[k, r])
        return self.weights[r] * self.flat.loss.derivative(z, self._target(k, r))  # type: ignore[no-any-return]

    def rise(self, k: int, r: int, delta: float) -> float:
        loss, z, y = self.flat.loss, self.z[k, r], self._target(k, r)
        return self.weights[r] * (loss.value(z + delta, y) - loss.value(z, y))  # type: ignore[no-any-return]

    def bend(self, k: int, other: int, r: int) -> float:
        if k != other:
            return 0.0
        return self.weights[r] * self.flat.loss.curvature(self.z[k, r], self._target(k, r))  # type: ignore[no-any-return]

    def bound(self, k: int, other: int) -> float:
        return 1.0 if k == other else 0.0


class TasksOracle(OutputsOracle):
    rows: _TaskRows

    def __init__(self, data: Data, loss: Loss, workers: Workers) -> None:
        y = data.y.reshape(-1)
        findings = audit(loss, y)
        self.loss, self.convex, self.quadratic = loss, findings.convex, loss.quadratic
        self.caveat = "" if self.convex else f"{type(loss).__name__} is not convex"
        self.max_curvature, self.bounded = findings.curvature, loss.max_curvature() < math.inf
        super().__init__(data, workers)
        self.loss_cost = len(y) * (6.0 if self.quadratic else 40.0)
        weights = read_only(np.tile(data.weights, self.width))
        flat = Rows(loss, y, weights, data.offset, np.empty(len(y)), np.empty(len(y)))
        self.rows = _TaskRows.of(flat, data.weights, self.offset)
        self.tally = np.zeros((self.width, 4))
        self.floors = np.full(self.width, -math.inf)
        if self.convex:
            if math.isnan(loss.minimum(float(y[0]))):
                flat = flat.copy(search.Searched(loss))
            starts = range(0, len(y), self.count)
            floors = np.array([flat.floor(start, start + self.count) for start in starts])
            self.floors = floors if np.isfinite(floors).all() else self.floors
        self.floor = float(self.floors.sum())

    def summary(self) -> tuple[float, float, float]:
        values, totals, sizes, squares = self.tally.T
        imbalance = 0.0
        if self.intercepts:
            each = np.minimum(2 * np.abs(totals) / (sizes + np.abs(totals) + 1e-300), 1.0)
            each[(sizes == 0) & self.recedes] = 1.0  # Its loss may have underflowed.
            imbalance = float(each.max())
            heights = np.maximum(values - self.floors, 0.0)
            # A task counts by its loss, so that one that is fitted to rounding counts for
            # nothing. Other losses may instead be fitted only as an intercept runs off.
            if 0.0 < heights.sum() < math.inf and (self.quadratic or not self._runs_off(each)):
                power = 2 if self.quadratic else 1
                imbalance = float(heights @ each**power / heights.sum()) ** (1 / power)
        return float(values.sum()), float(squares.sum()), imbalance

    def _runs_off(self, imbalances: Array) -> bool:
        return any(
            math.isnan(self._best_intercept(k)) for k in np.flatnonzero(imbalances == 1).tolist()
        )

    def _best_intercept(self, k: int) -> float:
        """What to add to task k's latest z, or NaN if its loss only falls."""
        y, z = self.data.y[k], read_only(self.rows.z[k])
        return search.best_constant(self.loss, y, self.data.weights, z, 1)

    def totals(self) -> Array:
        return self.tally[:, 1].copy()

    def dual(self) -> Array:
        dual = np.empty_like(self.rows.pull)
        for pull, (_, total, size, _), out in zip(self.rows.pull, self.tally, dual, strict=True):
            balance(pull, total if self.intercepts else 0.0, size, out)
        return dual

    def settle(self, point: Array) -> Array:
        if self.intercepts:
            point = np.append(point[: -self.width], np.zeros(self.width))
            self.predict(point)
            best = (
                -self.totals() / self.max_curvature
                if self.quadratic
                else np.array([self._best_intercept(k) for k in range(self.width)])
            )
            point[-self.width :] = np.where(np.isfinite(best), best, 0.0)
        return point

    def curvatures(self, least: float) -> tuple[Array, None]:
        c = np.empty(self.rows.z.size)
        self.rows.flat.weigh(least, c, 0, len(c))
        return c.reshape(self.width, -1), None

    def restriction(self) -> Restriction:
        return _SquaresRestriction(self) if self.quadratic else super().restriction()


class _SquaresRestriction(OutputsRestriction):
    """With a quadratic loss, all tasks share one Gram matrix, which only ever grows."""

    def __init__(self, oracle: OutputsOracle) -> None:
        super().__init__(oracle)
        self._gram = np.empty((0, 0))
        self.level = 1.0
        """The damping, as a multiple of the true curvature."""

    def keep_columns(self, kept: Array) -> None:
        if not (kept := kept[: len(self._gram)]).all():
            self._gram = self._gram[np.ix_(kept, kept)]

    @property
    def _gram_pays(self) -> bool:
        """Whether a row of the Gram matrix is quicker to add than a column is to read twice."""
        return bool(self.pairs.columns <= min(_LARGEST_GRAM, 4 * self.column_cost))

    def sweep_cost(self) -> float:
        shared = 0.5 * self.pairs.columns * len(self.coordinates)
        return shared if self._gram_pays else super().sweep_cost()

    def gram(self) -> Array:
        known, size = len(self._gram), self.pairs.columns
        if known < size:
            gram, oracle = np.zeros((size, size)), self.oracle
            gram[:known, :known] = self._gram
            weights = oracle.data.weights.copy()
            self.design.add_gram(weights, oracle.max_curvature, known, size, gram, oracle.workers)
            self._gram = gram
        return self._gram

    def hessian_cost(self) -> float:
        size = len(self.coordinates)
        return 8.0 * size**2 if size <= _LARGEST_HESSIAN else math.inf

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        self.level = max(1.0, damping)

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        column, output, size = self.pairs.column, self.pairs.output, len(self.coordinates)
        new = self.gram()[np.ix_(column[first:], column)] * (output[first:, None] == output)
        out[first:size, :size] += self.level * new
        out[:first, first:size] += self.level * new[:, :first].T
        return 0

    def model(self, measurement: Measurement) -> Start:
        if not self._gram_pays:
            super().reweigh(measurement, self.level)
            return super().model(measurement)
        pairs, gram = self.pairs, self.gram() if self.level == 1.0 else self.level * self.gram()
        gradient = np.zeros((self.oracle.width, pairs.columns))
        gradient[pairs.output, pairs.column] = measurement.gradient
        cache = SharedGram(gram, pairs.column, pairs.output, gradient, 0.0)
        return Start(cache, measurement.point.copy(), gram.diagonal()[pairs.column], True)
