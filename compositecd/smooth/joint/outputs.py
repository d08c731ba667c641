"""A linear model with several outputs. Coordinate j·K + k is column j's effect on output k."""

import functools
import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices import outputs
from compositecd.matrices.base import Columns
from compositecd.matrices.design import Design
from compositecd.smooth.joint.base import JointOracle, JointRestriction
from compositecd.smooth.joint.caches import OutputsCache, Pairs, coupled_squares
from compositecd.smooth.linear.data import Data
from compositecd.smooth.oracle import Measurement, Restriction, Start
from compositecd.workers import Workers

_NOTHING = np.empty(0)
_CALL_COST = 3e5  # What one Gram matrix costs in Python, in matrix entries.
_SAMPLED_ROWS, _LEAST_SAMPLE = 24, 3000  # For each coordinate, and in all.
_MOST_COPIED = 2**22  # Entries of a row-major X that are turned into columns for a Hessian.


class OutputsOracle(JointOracle):
    """`rows` holds z, `pull` and `offset` with a row for each output, and scores into `tally`."""

    rows: Any
    tally: Array
    loss_cost: float
    bounded = True
    """Whether `max_curvature` is a true bound."""

    def __init__(self, data: Data, workers: Workers) -> None:
        super().__init__(data, workers, np.zeros(len(data.weights)), centred=data.intercept)
        self.offset = data.offset.reshape(-1, self.count)

    def summary(self) -> tuple[float, float, float]:
        """From `tally`: g, the squared derivative and the imbalance, as `measured` takes them."""
        raise NotImplementedError

    def totals(self) -> Array:
        """From `tally`: the sums of `pull`."""
        raise NotImplementedError

    def curvatures(self, least: float) -> tuple[Array, Array | None]:
        """c and s, where a row's Hessian in z is diag(c) − c sᵀ. No s stands for zeros."""
        raise NotImplementedError

    def pass_cost(self, design: Design, columns: int, coordinates: int) -> float:
        entries = design.matrix.entries(design.columns.index[:columns])
        passes = 1 + self.width / 4 if design.matrix.dense else 1.5 * coordinates / max(columns, 1)
        return entries * passes + self.loss_cost

    def evaluate(self, pairs: Pairs, x: Array, squares: Array, work: float) -> Measurement:
        """Measure at x, which has an entry for each pair. Empty `squares` asks for no gradient."""
        design, lanes = pairs.design, self.workers.lanes(work)
        spread = np.zeros((self.width, pairs.columns))
        spread[pairs.output, pairs.column] = x
        fused = bool(len(squares)) and design.matrix.dense
        tallies = np.zeros((lanes, *self.tally.shape))
        products = np.zeros((lanes, self.width * fused, pairs.columns))

        def task(lane: int, low: int, high: int) -> None:
            outputs.evaluate(design, spread, self.rows, tallies[lane], products[lane], low, high)

        self.workers.split(task, self.count, work)
        self.tally = tallies.sum(axis=0)
        if fused:
            gradient = products.sum(axis=0)[pairs.output, pairs.column]
        else:
            gradient = np.empty(len(squares))
            if len(squares):
                arguments = design, pairs.column, pairs.output, self.rows.pull, self.totals()
                self.workers.split(
                    lambda _, first, last: outputs.correlate_pairs(
                        *arguments, first, last, gradient
                    ),
                    len(x),
                    work - self.loss_cost,
                )
        return self.measured(x, gradient, squares, *self.summary())

    def pairs(self, coordinates: Array) -> Pairs:
        """These coordinates, on a design that no working set's copies affect."""
        used, column = np.unique(coordinates // self.width, return_inverse=True)
        design = outputs.subset(self.table.design, used)
        return Pairs(design, len(used), column, coordinates % self.width)

    def predict(self, point: Array) -> Measurement:
        support = np.flatnonzero(point)
        pairs = self.pairs(support)
        work = self.pass_cost(pairs.design, pairs.columns, len(support))
        return self.evaluate(pairs, point[support], _NOTHING, work)

    @functools.cached_property
    def _loop(self) -> tuple[Pairs, Array]:
        design, means = self.loop_design()
        return Pairs(design, len(means), *np.divmod(np.arange(self.size), self.width)), means

    def _shifted(self, point: Array, sign: float) -> Array:
        x = point.copy()
        if self.intercepts:
            x[-self.width :] += sign * self._loop[1] @ point.reshape(-1, self.width)
        return x

    def start(self, point: Array) -> Start:
        (pairs, means), at = self._loop, self.predict(point)
        x = self._shifted(point, -1.0)
        if self.quadratic:
            cache = coupled_squares(pairs, *self.curvatures(0.0), self.rows.pull, at.value)
            return Start(cache, x, cache.squares.copy(), guaranteed=True)
        level = self.max_curvature if self.max_curvature < math.inf else at.curvature
        constants = level * np.repeat(self.table.squares + means**2, self.width)
        return Start(OutputsCache.at(pairs, self.rows.copy(), level), x, constants, self.bounded)

    def leave(self, x: Array) -> Array:
        return self._shifted(x, 1.0)

    def restriction(self) -> Restriction:
        return OutputsRestriction(self)


class OutputsRestriction(JointRestriction):
    """Its Hessian is a sum of Gram matrices: one for each output, or for each pair of classes.

    Each is semidefinite by itself, so nothing cancels when a class is nearly certain.
    """

    oracle: OutputsOracle

    def __init__(self, oracle: OutputsOracle) -> None:
        super().__init__(oracle)
        self.design: Any = None
        self.used: Array = np.arange(0)
        """The columns of the working set."""

    def select(self, coordinates: Array) -> None:
        super().select(coordinates)
        oracle = self.oracle
        wanted, output = np.divmod(coordinates, oracle.width)
        used = np.unique(wanted)
        kept = np.isin(self.used, used)
        self.keep_columns(kept)
        self.used = np.concatenate([self.used[kept], used[~np.isin(used, self.used)]])
        order = np.argsort(self.used)
        self.design = oracle.table.select(self.used, self.design)
        column = order[np.searchsorted(self.used, wanted, sorter=order)]
        self.use(Pairs(self.design, len(used), column, output), coordinates)

    def keep_columns(self, kept: Array) -> None:
        """Only these of the columns stay, in their order, and any new ones follow them."""

    def use(self, pairs: Pairs, coordinates: Array) -> None:
        """Take these pairs, which stand for `coordinates`, as the working set."""
        oracle, size = self.oracle, len(coordinates)
        self.pairs, self.coordinates, self.squares = pairs, coordinates, oracle.squares[coordinates]
        self.position = np.full((oracle.width, pairs.columns), -1)
        self.position[pairs.output, pairs.column] = np.arange(size)
        self.pass_cost = oracle.pass_cost(pairs.design, pairs.columns, size)
        matrix, index = pairs.design.matrix, pairs.design.columns.index[: pairs.columns]
        self.gram_cost = float(matrix.gram_cost(index))
        self.column_cost = matrix.entries(index) / max(pairs.columns, 1)
        if matrix.dense and not self.constant:
            self.stride = max(oracle.count // max(_SAMPLED_ROWS * size, _LEAST_SAMPLE), 1)

    def sweep_cost(self) -> float:
        return (3.5 if self.oracle.rows.coupled else 2.0) * self.column_cost * len(self.coordinates)

    def measure(self, x: Array) -> Measurement:
        return self.oracle.evaluate(self.pairs, x, self.squares, self.pass_cost)

    def hessian_cost(self) -> float:
        width, size, columns = self.oracle.width, len(self.coordinates), self.pairs.columns
        share, terms = size / max(width * columns, 1), width
        if self.oracle.rows.coupled:
            share, terms = share * (2 - share), width * (width - 1) // 2
        return terms * (self.gram_cost * share**1.7 + 16 * (share * columns) ** 2 + _CALL_COST)  # type: ignore[no-any-return]

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        self.visit(measurement)
        self.c, self.s = self.oracle.curvatures(damping * measurement.curvature)

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        oracle, whole, room = self.oracle, self.pairs.design, self.pairs.columns
        single, stride = self.single(whole, roughness), self.sampling(first, roughness)
        if stride == 1 and len(self.used) and room * oracle.count <= _MOST_COPIED:
            whole = oracle.table.stepwise(whole, self.used)
        part = Design(whole.matrix, Columns(np.empty(room, int), *np.empty((3, room))), -1)
        places, levels = np.empty((2, room), int), np.zeros(oracle.width)
        for k, c in enumerate(self.c):
            for other in [k] if self.s is None else range(k):
                old, count = _join(whole, self.position, k, other, first, part, places)
                weights = c if self.s is None else c * self.s[other]
                total = float(weights.sum())
                levels[[k, other]] += total
                if old < count and total > 0.0:
                    gram = np.zeros((count, count))
                    part.add_gram(
                        weights / total, total, old, count, gram, oracle.workers, single=single,
                        stride=stride,
                    )  # fmt: skip
                    _scatter(gram, places, first, out)
        if stride == 1:
            return int(single)
        return self.mended(first, out, levels[self.pairs.output] * self.squares)

    def model(self, measurement: Measurement) -> Start:
        self.visit(measurement)
        oracle, pairs = self.oracle, self.pairs
        design = oracle.table.stepwise(pairs.design, self.used)
        pairs = Pairs(design, pairs.columns, pairs.column, pairs.output)
        cache = coupled_squares(pairs, self.c, self.s, oracle.rows.pull, 0.0)
        return Start(cache, measurement.point.copy(), cache.squares, guaranteed=True)


@jit.kernel
def _join(
    whole: Design, position: Array, k: int, other: int, first: int, part: Design, places: Array
) -> tuple[int, int]:
    """Put the columns of two outputs in `part`, and their coordinates (or −1) in `places`.

    Those with no coordinate from `first` on come first. Returns their number, and the total.
    """
    old = count = 0
    part.ones = -1
    for new in range(2):
        old = count
        for j in range(position.shape[1]):
            a, b = position[k, j], position[other, j] if other != k else -1
            if max(a, b) >= 0 and (max(a, b) >= first) == (new == 1):
                places[0, count], places[1, count] = a, b
                part.columns.index[count] = whole.columns.index[j]
                part.columns.centre[count] = whole.columns.centre[j]
                part.columns.scale[count] = whole.columns.scale[j]
                part.columns.length[count] = whole.columns.length[j]
                if j == whole.ones:
                    part.ones = count
                count += 1
    return old, count


@jit.kernel
def _scatter(gram: Array, places: Array, first: int, out: Array) -> None:
    """Add the Gram matrix within each of two outputs, and subtract it between them."""
    for side in range(2):
        for a in range(len(gram)):
            i = places[side, a]
            for other in range(2 if i >= 0 else 0):
                sign, least = 1.0 if side == other else -1.0, 0 if i >= first else first
                row, entries, targets = out[i], gram[a], places[other]
                for b in range(len(gram)):
                    if targets[b] >= least:
                        row[np.uint64(targets[b])] += sign * entries[b]
