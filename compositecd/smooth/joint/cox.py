"""Cox's proportional hazards model."""

import functools
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, brief
from compositecd.matrices.compensated import HIGH, LOW
from compositecd.matrices.design import Design
from compositecd.matrices.outputs import subset
from compositecd.smooth.cache import Cache
from compositecd.smooth.joint.base import JointLoss, JointOracle, label_codes
from compositecd.smooth.joint.contrasts import CoxRestriction
from compositecd.smooth.joint.risk import CoxDatafit, RiskSets
from compositecd.smooth.joint.survival import times_and_statuses
from compositecd.smooth.linear.data import Data
from compositecd.smooth.oracle import Measurement, Oracle, Restriction, Start
from compositecd.smooth.taylor.datafits import Datafit
from compositecd.workers import Workers

_NOTHING = np.empty(0)
_LOSS_COST = 50.0  # Of one row, in matrix entries.
_RUN = 32  # Neighbouring rows in a sample, which share cache lines.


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
        return CoxOracle(data, self, workers)


class CoxOracle(JointOracle):
    """The loss ignores a shift in z, so the columns are centred though there is no intercept."""

    convex, datafit_kind = True, CoxDatafit

    def __init__(self, data: Data, loss: Cox, workers: Workers) -> None:
        self.event_count = int(np.count_nonzero(data.y[1] * data.weights))
        if not self.event_count:
            raise ValueError("y has no events in the rows that have weight")
        self._sets = functools.partial(
            RiskSets.of, data.y, data.weights, loss.strata, efron=loss.ties == "efron"
        )
        self._counted = np.flatnonzero(data.weights > 0)
        self.risk = risk = self._sets(self._counted)
        self.floor = risk.floor()
        self.event_rate = float(risk.events.sum()) / len(risk.order)
        if len(data.offset):
            risk.z[:] = data.offset
        scores = risk.score()
        super().__init__(data, workers, risk.pull, centred=True)
        self.loss_cost = _LOSS_COST * self.count
        gradient = self.table.probed[: self.size] * (self.squares > 0)
        self._origin = self.measured(np.zeros(self.size), gradient, self.squares, *scores)

    def origin(self) -> Measurement:
        return self._origin

    def sample(self, stride: int) -> RiskSets:
        """New risk sets, of one run of rows in so many."""
        if stride == 1:
            return self.risk.copy()
        return self._sets(self._counted[np.arange(len(self._counted)) // _RUN % stride == 0])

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
        return CoxRestriction(self)

    def datafit(self, z: Array, barrier: float) -> Datafit:
        return CoxDatafit(self.risk.copy(), z[HIGH, 0], z[LOW, 0])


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
