"""A linear model on a working set: its passes, its Hessian and their costs."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from compositecd.arrays import Array
from compositecd.smooth.linear.caches import SquaresCache
from compositecd.smooth.linear.resident import ResidentRestriction
from compositecd.smooth.oracle import Measurement, Start

if TYPE_CHECKING:
    from compositecd.smooth.linear.oracle import LinearOracle

_SAMPLED_ROWS, _LEAST_SAMPLE = 24, 3000  # For each coordinate, and in all.
_CHEAPEST_SAMPLE = 0.3  # In passes. A smaller sample would save little.
_SERIAL = 2.5  # A sweep's cost over that of a pass, for each thread that the pass would use.


class LinearRestriction(ResidentRestriction):
    oracle: LinearOracle

    def __init__(self, oracle: LinearOracle) -> None:
        super().__init__(oracle)
        whole = oracle.table.design
        self.constant, self.rank = oracle.quadratic, oracle.count
        self.gradient_cost = whole.matrix.entries(whole.columns.index)
        self.batch = min(
            2**23 // max(oracle.count, oracle.size) + 1, 16 if whole.matrix.dense else 8
        )
        self.design: Any = None
        self.c = np.empty(oracle.count)
        self.level = 0.0
        """The curvature of row r is level·c[r], and c sums to 1."""

    def select(self, coordinates: Array) -> None:
        super().select(coordinates)
        oracle = self.oracle
        self.design = oracle.table.select(coordinates, self.design)
        self.index = self.design.columns.index[: len(coordinates)]
        self.squares = oracle.table.squares[coordinates]
        self._entries = self.design.matrix.entries(self.index)
        self._gram_cost = self.design.matrix.gram_cost(self.index)
        self.pass_cost = 1.5 * self._entries + oracle.loss_cost
        stride = oracle.count // max(_SAMPLED_ROWS * len(coordinates), _LEAST_SAMPLE)
        stride = min(stride, int(self._gram_cost / (_CHEAPEST_SAMPLE * self.pass_cost)))
        # An exact Hessian is worth more if it lasts, or if a sample would miss rare entries.
        least = (4 if self.constant else 2) * (1 if self.design.matrix.dense else 2)
        self.stride = stride | 1 if stride >= least else 1

    def sweep_cost(self) -> float:
        return _SERIAL * float(self._entries) * self.oracle.workers.lanes(self._entries)

    def measure(self, x: Array) -> Measurement:
        return self.oracle.evaluate(self.design, x, self.squares, self.pass_cost)

    def hessian_cost(self) -> float:
        return float(self._gram_cost)

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        oracle = self.oracle
        if self.constant:
            self.c[:], self.level = oracle.rows.weights, oracle.max_curvature * max(1.0, damping)
            return
        self.visit(measurement)
        least = damping * measurement.curvature
        self.level = oracle.split(functools.partial(oracle.rows.weigh, least, self.c))
        self.c *= 1.0 / self.level

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        size, workers = len(self.coordinates), self.oracle.workers
        single, stride = self.single(self.design, roughness), self.sampling(first, roughness)
        self.design.add_gram(
            self.c, self.level, first, size, out, workers, single=single, stride=stride
        )
        if stride == 1:
            return int(single)
        # The sample can miss a rare column.
        diagonal = out.reshape(-1)[:: len(out) + 1][first:size]
        np.maximum(diagonal, 0.3 * self.level * self.squares[first:], out=diagonal)
        return 2

    def model(self, measurement: Measurement) -> Start:
        self.visit(measurement)
        oracle, size = self.oracle, len(self.coordinates)
        design = oracle.table.stepwise(self.design, self.coordinates)
        mass, squares = np.empty(size), np.empty(size)
        oracle.workers.split(
            lambda _, first, last: design.weigh(self.c, first, last, mass, squares),
            size,
            self.pass_cost,
        )
        mass *= self.level
        squares *= self.level
        plain = self.constant and oracle.data.uniform
        c, each = (np.empty(0), self.level / oracle.count) if plain else (self.c, self.level)
        cache = SquaresCache(
            design, c, each, mass, squares, self.level, oracle.rows.pull.copy(), oracle.sums[1],
            0.0, np.zeros(oracle.count),
        )  # fmt: skip
        return Start(cache, measurement.point.copy(), squares, guaranteed=True)
