"""The oracle for a linear model that is read in chunks. Nothing here has a number for each row."""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, read_only, summing_error
from compositecd.matrices.chunks import Chunks
from compositecd.matrices.symmetric import DenseSymmetric
from compositecd.smooth.linear import summary
from compositecd.smooth.linear.oracle import measured
from compositecd.smooth.linear.rows import imbalance
from compositecd.smooth.linear.streamed.costs import Costs
from compositecd.smooth.linear.streamed.inputs import Inputs, inspect
from compositecd.smooth.linear.streamed.moments import Describe
from compositecd.smooth.linear.streamed.passes import Ask, Hessian, Measure, Point, Sample, Scoring
from compositecd.smooth.losses import search
from compositecd.smooth.losses.audit import audit
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.oracle import Measurement, Oracle, Restriction, Start
from compositecd.smooth.taylor.base import Taylor
from compositecd.smooth.taylor.datafits import RowLosses
from compositecd.smooth.taylor.linear import LinearTaylor, Query
from compositecd.workers import Workers

NO_COLUMNS = (
    "X is streamed in chunks of rows, so each step along one column would read it all: name no "
    "selector, update or acceleration, put them inside cd.ProxNewton, or load X into memory"
)
_SAMPLE = 4096  # Rows that suffice for a first intercept.
_FAR = 1e4  # A sparse column whose mean² exceeds this many variances is centred in a copy.
_LARGEST_SUMMARY = 3000


@attrs.frozen(eq=False)
class _Known:
    """A measurement of all coordinates, and the gradient before it was balanced."""

    whole: Measurement
    gradient: Array


class StreamedOracle(Oracle):
    """`resident`, if given, makes the oracle that reads single columns of the same X in place."""

    def __init__(
        self, inputs: Inputs, loss: Loss, workers: Workers, *, intercept: bool, standardize: bool,
        resident: Callable[[], Oracle] | None,
    ) -> None:  # fmt: skip
        self.chunks = chunks = inputs.chunks(workers)
        self.shape, self.intercepts, self.names = (chunks.columns,), int(intercept), inputs.names
        found = inspect(chunks, loss)
        findings = audit(loss, found.extremes[:, 2])
        self.convex, self.quadratic = findings.convex, loss.quadratic
        self.caveat = "" if self.convex else f"{type(loss).__name__} is not convex"
        self.max_curvature = findings.curvature
        self.scoring = Scoring(loss, found.heaviest, found.total)
        self.resident = resident and functools.cache(resident)
        self.columns = np.ones((4, self.size))
        """The fields of a `Columns`, for all coordinates."""
        self.columns[0] = np.append(np.arange(chunks.columns), [-1] * intercept)
        self.columns[1] = 0.0
        point = self.settle(np.zeros(self.size))
        first = Describe(self.scoring, float(point.sum()), intercept, self.convex, self.names)
        moments = chunks.run(first)
        self.floor = float(moments.floor) if math.isfinite(moments.floor) else -math.inf
        self.costs = Costs(chunks, moments)
        self.means, variances = moments.means * intercept, moments.scatter / moments.weight
        squares = variances + (moments.means - self.means) ** 2
        if not squares.max() < 1e200:
            raise ValueError("X has a column whose scale is outside 1e-100 to 1e100: rescale it")
        spread = np.sqrt(variances)
        units = np.where(standardize & (spread > 0), spread, 1.0)
        self.scale = units if standardize else None
        self.squares = np.append(squares / units**2, [1.0] * intercept)
        _, centre, scale, length = self.columns[:, : chunks.columns]
        # A scale of 0 keeps rounding from making a constant column look infinitely steep.
        centre[:], scale[:] = self.means, (squares > 0) / units
        length[:] = np.where(squares > 0, np.sqrt(squares) / units, 1.0)
        far = (squares > 0) & (self.means**2 > _FAR * squares)
        self._raw: Callable[[], Chunks] = lambda: chunks
        eccentricity = 1.0 + float(
            (np.abs(self.means) / np.where(spread > 0, spread, np.inf)).max()
        )
        self.precision = summing_error(chunks.rows, chunks.columns)
        self.precision *= min(eccentricity, 101.0) if moments.sparse else 1.0
        self.moment_error = self.precision * (min(eccentricity, 101.0) if moments.sparse else 1.0)
        self.decoding_error = summing_error() * eccentricity
        self.recedes = self.convex and not self.quadratic
        if moments.sparse and far.any():
            self._raw = functools.cache(lambda: inputs.chunks(workers))
            chunks.subtract(far * self.means)
            centre[far] = 0.0
        products = moments.about(self.means) * scale
        if intercept:
            products = np.column_stack([products, moments.sums[1:3]])
        self._origin = self._known(point, np.append(moments.sums, products))
        self.recent = [self._origin]
        """Asking again for one of these costs no pass."""

    def round_trips(self) -> int:
        return self.chunks.round_trips

    def encode(self, x: Any, intercept: Any, name: str) -> Array:
        point = super().encode(x, intercept, name)
        point[self.shape[0] :] += self.means @ super().decode(point)[0]
        return point

    def decode(self, point: Array) -> tuple[Array, Any]:
        x = super().decode(point)[0]
        return x, float(point[self.shape[0] :].sum() - self.means @ x)

    def measurement(self, point: Array, found: Array, squares: Array) -> Measurement:
        """From a row of `Measure`'s result."""
        sums: Any = found[:4].tolist()
        return measured(self, sums, point, found[4 : 4 + len(point)].copy(), squares)

    def _known(self, point: Array, found: Array) -> _Known:
        raw = self.measurement(point, found, self.squares)
        gradient = raw.gradient
        if self.intercepts and raw.value < math.inf:
            # `balance`, after the fact: the entries of one sign are (pull ± |pull|)/2.
            heavier = 0.5 * (gradient + np.sign(found[1]) * found[4 + self.size :])
            gradient = gradient - imbalance(found[1], found[2]) * heavier
        return _Known(attrs.evolve(raw, gradient=gradient), raw.gradient)

    def recall(self, point: Array) -> _Known | None:
        return next((k for k in self.recent if np.array_equal(k.whole.point, point)), None)

    def full_gradients(self, points: list[Array]) -> list[_Known]:
        """At most one pass, for all the points."""
        known = [self.recall(point) for point in points]
        new = np.array([point for point, k in zip(points, known, strict=True) if k is None])
        if len(new):
            job = Measure(self.scoring, self.columns, new, bool(self.intercepts))
            made = iter(map(self._known, new, self.chunks.run(job), strict=True))
            known = [each or next(made) for each in known]
        results = [each for each in known if each is not None]
        older = [each for each in self.recent if each not in results]
        self.recent = (results + older)[: 2 * self.costs.batch]
        return results

    def origin(self) -> Measurement:
        return self._origin.whole

    def measure(self, point: Array) -> Measurement:
        return self.full_gradients([point])[0].whole

    def settle(self, point: Array) -> Array:
        if not self.intercepts:
            return point
        loss, point = self.scoring.loss, np.append(point[:-1], 0.0)
        job = Sample(self.scoring, Point.of(self.columns, point), self.chunks.rows // _SAMPLE | 1)
        slope, sample = self.chunks.run(job)
        if self.quadratic:
            constant = -slope / loss.curvature(0.0, 0.0)
        else:
            y, weights, z = read_only(np.ascontiguousarray(sample))
            constant = search.best_constant(loss, y, weights, z, 1)
        point[-1] = constant if math.isfinite(constant) else 0.0
        return point

    def start(self, point: Array) -> Start:
        if self.resident is None:
            raise ValueError(NO_COLUMNS)
        return self.resident().start(point)

    def leave(self, x: Array) -> Array:
        assert self.resident is not None
        return self.resident().leave(x)

    def restriction(self) -> Restriction:
        return _StreamedRestriction(self)

    @property
    def has_summary(self) -> bool:  # type: ignore[override]
        return self.quadratic

    def compressed(self, solves: int) -> Oracle | None:
        size, costs = self.size, self.costs
        if not self.quadratic or size > min(_LARGEST_SUMMARY, self.chunks.rows // 2):
            return None
        if costs.gram(size) > 5 * solves * costs.read(size):
            return None
        zero = Point.of(self.columns, np.zeros(size))
        gram = self.chunks.run(Hessian(self.scoring, self.columns, zero, 0.0, 0, False))[:-1]
        matrix = DenseSymmetric(self.shape[0], read_only(np.ascontiguousarray(gram)))
        return summary.Summary(self, self.origin(), matrix)

    def taylor(self, point: Array, barrier: float = 0.0) -> Taylor:
        def blocks(x: Array) -> Callable[[Query], Any]:
            return lambda query: self._raw().run(Ask(self.scoring, x, barrier > 0, query))

        return LinearTaylor(self, point, blocks, RowLosses)


class _StreamedRestriction(Restriction):
    oracle: StreamedOracle
    has_hessian = True

    def __init__(self, oracle: StreamedOracle) -> None:
        super().__init__(oracle)
        self.costs = costs = oracle.costs
        self.constant, self.rank, self.batch = oracle.quadratic, oracle.chunks.rows, costs.batch
        whole = costs.read(oracle.size)
        # A working set costs extra passes, which a cheap Hessian of all columns is not worth.
        cheap = oracle.size <= 256 and costs.gram(oracle.size) < 2 * whole
        self.gradient_cost = 0.0 if cheap else whole

    def select(self, coordinates: Array) -> None:
        super().select(coordinates)
        self.columns = self.oracle.columns[:, coordinates]
        self.squares = self.oracle.squares[coordinates]
        self.pass_cost = self.costs.read(len(coordinates))
        self.thinning = self.costs.thinning(len(coordinates))
        # Methods take the stride for the saving, but a sample saves no latency.
        self.stride = round(self.hessian_cost() / self.costs.gram(len(coordinates), self.thinning))
        self.reads_all = self.costs.read(self.oracle.size) < 1.3 * self.pass_cost
        """Whether each pass may as well cover all columns."""

    def measure(self, x: Array) -> Measurement:
        oracle, point = self.oracle, self.spread(x)
        if self.reads_all or not len(x) or oracle.recall(point):
            known = oracle.full_gradients([point])[0]
            gradient = known.gradient[self.coordinates]
            return attrs.evolve(known.whole, point=x, gradient=gradient, squares=self.squares)
        found = oracle.chunks.run(Measure(oracle.scoring, self.columns, x[None], False))
        return oracle.measurement(x, found[0], self.squares)

    def snapshot(self, measurement: Measurement) -> Any:
        point = self.spread(measurement.point)
        return self.oracle.recall(point) or point

    def full_gradients(self, snapshots: list[Any]) -> list[Measurement]:
        made = iter(self.oracle.full_gradients([s for s in snapshots if not isinstance(s, _Known)]))
        return [(s if isinstance(s, _Known) else next(made)).whole for s in snapshots]

    def hessian_cost(self) -> float:
        return self.costs.gram(len(self.coordinates))

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        self.at = Point.of(self.columns, measurement.point * (not self.constant))
        self.least = damping * measurement.curvature

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        size, single = len(self.coordinates), self.costs.dense and roughness > 0
        if first == 0:  # New columns must come from the same rows as the old ones.
            self.sampled = self.thinning if roughness > 1 and self.stride > 1 else 1
        job = Hessian(
            self.oracle.scoring, self.columns, self.at, self.least, first, single, self.sampled
        )
        found = self.oracle.chunks.run(job)
        rows, level = found[:-1], found[-1, 0]
        if self.sampled > 1:  # The sample can miss a rare column.
            least = 0.3 * level * self.squares[first:]
            np.fill_diagonal(rows[:, first:], np.maximum(rows.diagonal(first), least))
        out[first:size, :size] += rows
        out[:first, first:size] += rows[:, :first].T
        return 2 if self.sampled > 1 else int(single)

    def model(self, measurement: Measurement) -> Start:
        if self.oracle.resident is not None:
            own = self.oracle.resident().restriction()
            own.select(self.coordinates)
            at = own.measure(measurement.point)
            own.reweigh(at, self.least / at.curvature if at.curvature else 0.0)
            return own.model(at)
        raise ValueError(
            f"the working set has grown to {len(self.coordinates)} coordinates, too many for the "
            "Hessian that a streamed X needs: use a stronger sparse penalty or fewer columns, or "
            "load X into memory"
        )
