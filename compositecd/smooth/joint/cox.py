"""Cox's proportional hazards model."""

import functools
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, brief, read_only
from compositecd.matrices.base import Columns
from compositecd.matrices.dense import ColumnMajor
from compositecd.matrices.design import Design
from compositecd.matrices.outputs import subset
from compositecd.smooth.cache import Cache
from compositecd.smooth.joint import divergence
from compositecd.smooth.joint.base import JointLoss, JointOracle, JointRestriction, label_codes
from compositecd.smooth.joint.risk import RiskSets
from compositecd.smooth.joint.survival import times_and_statuses
from compositecd.smooth.linear.caches import SquaresCache
from compositecd.smooth.linear.data import Data
from compositecd.smooth.oracle import Measurement, Oracle, Restriction, Start
from compositecd.workers import Workers

_NOTHING = np.empty(0)
_LOSS_COST = 60.0  # Of one row, in matrix entries.
_CONTRAST_COST = 5.0  # Of one entry.
_MOST_CONTRASTS = 2**26  # Entries, past which a sparse X is not worth a dense copy.


def _strata(labels: Any) -> Array | None:
    return None if labels is None else label_codes("strata", labels)[1]


@attrs.frozen(eq=False)
class Cox(JointLoss):
    """The negative log partial likelihood, over the number of rows. y holds time and status.

    Args:
        ties: "efron" or "breslow": how events that share a time are treated.
        strata: A label for each row. Each stratum has its own baseline hazard.
    """

    ties: str = attrs.field(default="efron")
    strata: Any = attrs.field(default=None, converter=_strata, repr=brief)

    def __attrs_post_init__(self) -> None:
        if self.ties not in ("efron", "breslow"):
            raise ValueError(f"Cox's ties must be 'efron' or 'breslow', not {self.ties!r}")

    def targets(self, y: Any, rows: int) -> Array:
        if self.strata is not None and len(self.strata) != rows:
            raise ValueError(f"strata has {len(self.strata)} labels, but X has {rows} rows")
        return times_and_statuses(y, rows)

    def outputs(self, y: Array, *, intercept: bool) -> tuple[int, ...]:
        if intercept:
            raise ValueError("Cox cannot have an intercept, which its baseline hazard absorbs")
        return ()

    def mean(self, z: Array) -> Array:
        """The relative hazard."""
        return np.exp(z)

    def oracle(self, data: Data, workers: Workers) -> Oracle:
        return _CoxOracle(data, self, workers)


class _CoxOracle(JointOracle):
    """The loss ignores a shift in z, so the columns are centred though there is no intercept."""

    convex = True

    def __init__(self, data: Data, loss: Cox, workers: Workers) -> None:
        self.event_count = int(np.count_nonzero(data.y[1] * data.weights))
        if not self.event_count:
            raise ValueError("y has no events in the rows that have weight")
        super().__init__(data, workers, centred=True)
        self._sets = functools.partial(
            RiskSets.of, data.y, data.weights, loss.strata, efron=loss.ties == "efron"
        )
        self.risk = risk = self._sets(np.flatnonzero(data.weights > 0))
        self.floor = risk.floor()
        self.event_rate = float(risk.events.sum()) / len(risk.order)

    def sample(self, stride: int) -> RiskSets:
        """New risk sets, of one row in so many."""
        return self._sets(self.risk.order[::stride].astype(int)) if stride > 1 else self.risk.copy()

    def curvature(self, square: float, height: float) -> float:
        # The height grows with log n, unlike the curvature, and they fall together from there.
        return min(self.event_rate, 2.0 * square) or self.event_rate

    def evaluate(self, design: Design, x: Array, squares: Array) -> Measurement:
        """Measure on some columns, with a gradient of the length of `squares`."""
        risk, workers, offset = self.risk, self.workers, self.data.offset
        work = design.matrix.entries(design.columns.index[: len(x)])
        workers.split(lambda _, a, b: design.predict(x, offset, a, b, risk.z), self.count, work)
        value, square = risk.score()
        parts = np.zeros((workers.lanes(work), len(squares)))
        if len(squares):
            workers.split(
                lambda lane, a, b: design.correlate(risk.pull, 0, len(x), a, b, parts[lane]),
                self.count,
                work,
            )
        return self.measured(x, parts.sum(axis=0) * (squares > 0), squares, value, square)

    def predict(self, point: Array) -> Measurement:
        support = np.flatnonzero(point)
        return self.evaluate(subset(self.table.design, support), point[support], _NOTHING)

    def dual(self) -> Array:
        return self.risk.pull[None].copy()

    @functools.cached_property
    def _loop(self) -> Design:
        whole = self.table.design
        return Design(whole.matrix.by_columns(), whole.columns, whole.ones)

    def start(self, point: Array) -> Start:
        at = self.predict(point)
        cache = _CoxCache(self._loop, self.risk.copy(), np.empty(self.count), _NOTHING, at.value)
        return Start(cache, point.copy(), at.curvature * self.squares, guaranteed=False)

    def restriction(self) -> Restriction:
        return _CoxRestriction(self)

    def _hessian(self, point: Array, coordinates: Array) -> Array:
        restriction, hessian = _CoxRestriction(self), np.zeros((len(coordinates),) * 2)
        restriction.use(subset(self.table.design, coordinates), coordinates)
        restriction.reweigh(self.predict(point), 0.0)
        restriction.add_hessian(0, hessian, 0)
        return hessian

    def escape(self, point: Array, rising: Array, falling: Array) -> str | None:
        risk = self.risk.copy()
        for ray in divergence.rays(self._hessian, point, rising, falling):
            self.table.design.predict(np.append(ray, 0.0), _NOTHING, 0, self.count, risk.z)
            margins = np.zeros((len(risk.order), 2))
            risk.margins(margins)
            if divergence.falls(margins, float(np.abs(margins).max())):
                return (
                    "some combination of the columns is never lower at an event than for the "
                    "others at risk, so the loss keeps falling as its coefficients grow"
                )
        return None


@jit.record
class _CoxCache(jit.Record, Cache):
    """Every row's derivative depends on every z, so a step costs a pass over the rows."""

    design: Design
    risk: RiskSets
    saved: Array
    ones: Array
    """Empty, which `Design.add` takes for ones."""
    height: float
    stale: bool = False

    def value(self, x: Array) -> float:
        if self.stale:
            self.height, self.stale = self.risk.score()[0], False
        return self.height

    def partial(self, x: Array, i: int) -> float:
        self.value(x)
        return self.design.dot(i, self.risk.pull, 0.0)

    def moved(self, x: Array, i: int, delta: float) -> None:
        self.design.add(i, delta, self.ones, self.risk.z)
        self.stale = True

    def change(self, x: Array, i: int, delta: float) -> float:
        before, z = self.value(x), self.risk.z
        for r in range(len(z)):
            self.saved[r] = z[r]
        self.moved(x, i, delta)
        after = self.value(x)
        for r in range(len(z)):
            z[r] = self.saved[r]
        self.stale = True
        return after - before


class _CoxRestriction(JointRestriction):
    """Its Hessian is that of weighted least squares on the columns' contrasts, which are dense.

    A large sparse working set gets a diagonal bound on the Hessian in z instead.
    """

    oracle: _CoxOracle

    def __init__(self, oracle: _CoxOracle) -> None:
        super().__init__(oracle)
        self.design: Any = None
        self._contrasts: dict[int, _Contrasts] = {}
        """By stride."""

    def select(self, coordinates: Array) -> None:
        self.use(self.oracle.table.select(coordinates, self.design), coordinates)

    def use(self, design: Design, coordinates: Array) -> None:
        """Take this design, whose columns stand for `coordinates`, as the working set."""
        oracle, size = self.oracle, len(coordinates)
        for contrasts in self._contrasts.values():
            known = contrasts.filled
            contrasts.filled *= np.array_equal(self.coordinates[:known], coordinates[:known])
        self.design, self.coordinates = design, coordinates
        self.squares, self.index = oracle.squares[coordinates], design.columns.index[:size]
        self.exact = design.matrix.dense or oracle.count * size <= _MOST_CONTRASTS
        self.pass_cost = 1.5 * design.matrix.entries(self.index) + _LOSS_COST * oracle.count
        # A sample needs enough events for each coordinate, and enough rows in each stratum.
        stride = oracle.event_count // max(16 * size, 2000, 20 * int(oracle.risk.opens.sum()))
        self.stride = stride if stride > 1 and design.matrix.dense else 1

    def sweep_cost(self) -> float:
        size = len(self.coordinates)
        return 3.0 * self.oracle.count * size if self.exact else self.pass_cost

    def measure(self, x: Array) -> Measurement:
        return self.oracle.evaluate(self.design, x, self.squares)

    def hessian_cost(self) -> float:
        if not self.exact:
            return float(self.design.matrix.gram_cost(self.index))
        size = len(self.coordinates)
        return self.oracle.count * size * (3 + _CONTRAST_COST + size / 50)  # type: ignore[no-any-return]

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        self.visit(measurement)
        risk, self.level, self.damping = self.oracle.risk, measurement.curvature, damping
        self.z, self.bound = risk.z.copy(), np.zeros(len(risk.z))
        risk.expected(self.bound)

    def _least_squares(self, stride: int) -> tuple[Design, Array]:
        """A design and weights whose Gram matrix is the Hessian, or its bound."""
        if not self.exact:
            return self.design, self.bound
        oracle = self.oracle
        if stride not in self._contrasts:
            self._contrasts[stride] = _Contrasts(oracle.sample(stride), oracle.workers)
        design = oracle.table.stepwise(self.design, self.coordinates)
        return self._contrasts[stride].of(design, len(self.coordinates), self.z)

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        if first == 0:  # New columns must come from the same rows as the old ones.
            self._sampled = self.stride if roughness > 1 else 1
        (design, c), size = self._least_squares(self._sampled), len(self.coordinates)
        single, total = self.single(design, roughness), float(c.sum()) or 1.0
        design.add_gram(c / total, total, first, size, out, self.oracle.workers, single=single)
        new, typical = np.arange(first, size), self.level * self.squares[first:]
        out[new, new] += self.damping * typical
        if self._sampled == 1:
            return int(single)
        out[new, new] = np.maximum(out[new, new], 0.1 * typical)  # It can miss a rare column.
        return 2

    def model(self, measurement: Measurement) -> Start:
        (design, c), x = self._least_squares(1), measurement.point
        mass, squares = np.empty(len(x)), np.empty(len(x))
        design.weigh(c, 0, len(x), mass, squares)
        bend = SquaresCache(
            design, c, 1.0, mass, squares, float(c.sum()), np.zeros(len(c)), 0.0, 0.0,
            np.zeros(len(c)),
        )  # fmt: skip
        ridge = self.damping * self.level * self.squares
        cache = _Expansion(bend, x.copy(), measurement.gradient, ridge)
        return Start(cache, x.copy(), squares + ridge, guaranteed=True)


class _Contrasts:
    """The contrasts of a working set's columns at one z, kept while the set only grows."""

    def __init__(self, risk: RiskSets, workers: Workers) -> None:
        self.risk, self.workers = risk, workers
        self.steps, self.c = np.empty((len(risk.order), 4)), np.empty(len(risk.order) + 1)
        self.columns, self.filled = np.empty((0, len(self.c))), 0
        self.z = _NOTHING

    def of(self, design: Design, size: int, z: Array) -> tuple[Design, Array]:
        risk = self.risk
        if z is not self.z:
            self.z, self.filled, risk.z[:] = z, 0, z
            risk.score()
            risk.factorise(self.steps, self.c)
        first = self.filled
        if len(self.columns) < size:
            grown = np.empty((size + size // 2, len(self.c)))
            grown[:first] = self.columns[:first]
            self.columns = grown
        self.workers.split(
            lambda _, a, b: risk.contrasts(design, self.steps, first + a, first + b, self.columns),
            size - first,
            (size - first) * (_CONTRAST_COST * len(self.c) + len(z)),
        )
        self.filled = size
        matrix = ColumnMajor(len(self.c), size, read_only(self.columns))
        columns = Columns(np.arange(size), np.zeros(size), np.ones(size), design.columns.length)
        return Design(matrix, columns, -1), self.c


@jit.record
class _Expansion(jit.Record, Cache):
    """A quadratic about `centre`: this gradient, `bend`'s Hessian, and a ridge for damping."""

    bend: Cache
    centre: Array
    gradient: Array
    ridge: Array
    height: float = 0.0

    quadratic = True

    def value(self, x: Array) -> float:
        return self.height + self.bend.value(x)

    def _slope(self, i: int, at: float) -> float:
        return self.gradient[i] + self.ridge[i] * (at - self.centre[i])  # type: ignore[no-any-return]

    def partial(self, x: Array, i: int) -> float:
        return self._slope(i, x[i]) + self.bend.partial(x, i)

    def change(self, x: Array, i: int, delta: float) -> float:
        return delta * self._slope(i, x[i] + 0.5 * delta) + self.bend.change(x, i, delta)

    def moved(self, x: Array, i: int, delta: float) -> None:
        self.height += delta * self._slope(i, x[i] - 0.5 * delta)
        self.bend.moved(x, i, delta)

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self.coupling(i, j)

    def coupling(self, i: int, j: int) -> float:
        return self.bend.coupling(i, j) + (self.ridge[i] if i == j else 0.0)
