"""Second-order models of Cox's loss on a working set."""

from typing import TYPE_CHECKING, Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, read_only
from compositecd.matrices.base import Columns
from compositecd.matrices.dense import ColumnMajor
from compositecd.matrices.design import Design
from compositecd.smooth.cache import Cache
from compositecd.smooth.joint.base import JointRestriction
from compositecd.smooth.joint.risk import RiskSets
from compositecd.smooth.linear.caches import SquaresCache
from compositecd.smooth.oracle import Measurement, Start
from compositecd.workers import Workers

if TYPE_CHECKING:
    from compositecd.smooth.joint.cox import CoxOracle

_CONTRAST_COST = 8.0  # Of one entry, in matrix entries.
_MOST_CONTRASTS = 2**26  # Entries, past which a sparse X is not worth a dense copy.
# The events that a sample needs: for each coordinate, for each stratum, and in all.
_SAMPLED_EVENTS, _STRATUM_EVENTS, _LEAST_SAMPLE = 32, 20, 2000


class CoxRestriction(JointRestriction):
    """Its Hessian is that of weighted least squares on the columns' contrasts, which are dense.

    A large sparse working set gets a diagonal bound on the Hessian in z instead.
    """

    oracle: CoxOracle

    def __init__(self, oracle: CoxOracle) -> None:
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
        self.pass_cost = 1.5 * design.matrix.entries(self.index) + oracle.loss_cost
        strata = int(oracle.risk.opens.sum())
        enough = max(_SAMPLED_EVENTS * size, _STRATUM_EVENTS * strata, _LEAST_SAMPLE)
        stride = oracle.event_count // enough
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
        stride, size = self.sampling(first, roughness), len(self.coordinates)
        design, c = self._least_squares(stride)
        single, total = self.single(design, roughness), float(c.sum()) or 1.0
        design.add_gram(c / total, total, first, size, out, self.oracle.workers, single=single)
        new, typical = np.arange(first, size), self.level * self.squares
        out[new, new] += self.damping * typical[first:]
        return int(single) if stride == 1 else self.mended(first, out, typical)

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
        self.z = np.empty(0)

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
            (size - first) * _CONTRAST_COST * len(self.c),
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
