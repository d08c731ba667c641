"""The coordinates of a linear model, whatever its loss."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd.arrays import Array, summing_error
from compositecd.matrices import ingest
from compositecd.matrices.base import Columns, Matrix
from compositecd.matrices.design import Design
from compositecd.matrices.outliers import have_outliers, worst_outlier
from compositecd.matrices.table import Table
from compositecd.smooth.linear.data import Data
from compositecd.smooth.oracle import Oracle
from compositecd.smooth.taylor.base import Taylor
from compositecd.smooth.taylor.datafits import Datafit, RowLosses
from compositecd.smooth.taylor.linear import Block, LinearTaylor, Query

_MOST_SUSPECTS = 200  # The widest columns are searched for an outlying cell.


class TableOracle(Oracle):
    """Points have centred columns, so their intercept is the prediction at the mean row."""

    datafit_kind: type[Datafit] = RowLosses

    def attach(self, data: Data, table: Table) -> None:
        self.data, self.table = data, table
        self.shape, self.width = data.shape, math.prod(data.outputs)
        self.intercepts, self.names = data.intercept * self.width, data.names
        if data.standardize:
            self.scale = np.repeat(1.0 / table.design.columns.scale[: self.shape[0]], self.width)
        self.recedes = self.convex and not self.quadratic
        # Sparse and batched products are centred afterwards, so far as that cancels few digits.
        cancelled = min(table.eccentricity, 9.0 if table.design.matrix.dense else 101.0)
        self.precision = cancelled * summing_error(*data.X.shape)
        self.moment_error = self.precision * (1.0 if table.design.matrix.dense else cancelled)
        if data.standardize and not (data.intercept or table.design.matrix.dense):
            # Variances still cancel, except in the columns that are far enough to be recentred.
            ratios = table.squares[(table.spread > 0) & (table.squares <= 101.0**2)]
            self.moment_error *= float(ratios.max(initial=1.0))
        self.decoding_error = summing_error() * (table.eccentricity + table.removed_eccentricity)

    def datafit(self, z: Array, barrier: float) -> Datafit:
        """The loss at z, which is a compensated product."""
        return RowLosses(self.loss, self.data.y, self.data.weights, z, barrier > 0)  # type: ignore[attr-defined]

    @functools.cached_property
    def _raw(self) -> Matrix:
        """X's own entries."""
        return (
            ingest.repaired(self.data.X) if np.any(self.table.removed) else self.table.design.matrix
        )

    def taylor(self, point: Array, barrier: float = 0.0) -> Taylor:
        def blocks(x: Array) -> Callable[[Query], Any]:
            datafit = functools.partial(self.datafit, barrier=barrier)
            block = Block(self._raw, x, self.data.offset, datafit, self.table.workers)
            return lambda query: query.ask(block)

        return LinearTaylor(self, point, blocks, self.datafit_kind)

    def evenly_scaled(self, point: Array) -> bool:
        if self.quadratic:  # Each row has the same curvature wherever x is.
            return True
        used = point.reshape(-1, self.width)[: self.shape[0]].any(axis=1)
        new = np.flatnonzero(used & self._unchecked)
        if len(new) and have_outliers(self._raw.array(), new, self.table.spread[new]):
            return False
        self._unchecked[new] = False
        return True

    @functools.cached_property
    def _unchecked(self) -> Array:
        return np.ones(self.shape[0], bool)

    def outlier(self) -> tuple[int, int, float] | None:
        X, spread = self._raw.array(), self.table.spread
        suspects = np.arange(self.shape[0])
        return worst_outlier(X, suspects[np.argsort(-spread[suspects])[:_MOST_SUSPECTS]])

    def repetition(self) -> float:
        return self.data.observations / len(self.data.weights)

    def encode(self, x: Any, intercept: Any, name: str) -> Array:
        if self.data.outputs and np.shape(intercept) not in ((), self.data.outputs):
            raise ValueError(
                f"intercept has shape {np.shape(intercept)}, but there are {self.width} outputs"
            )
        point = super().encode(x, intercept, name)
        if self.intercepts:
            point[-self.intercepts :] += self.table.means @ super().decode(point)[0]
        return point

    def decode(self, point: Array) -> tuple[Array, Any]:
        x = super().decode(point)[0]
        if self.data.outputs:
            none = np.zeros(self.width)
            return x, point[-self.width :] - self.table.means @ x if self.intercepts else none
        return x, float(point[-1] - self.table.means @ x) if self.intercepts else 0.0

    def loop_design(self) -> tuple[Design, Array]:
        """The columns that a named method steps along, and their means.

        Unless standardising, they are X's own. Standardising centres those whose mean exceeds
        their spread: these are mostly nonzero, so a step still costs about their entries.
        """
        table, whole = self.table, self.table.design
        columns = whole.columns
        centre = np.zeros(len(columns.index))
        if self.intercepts:
            far = self.data.standardize & (np.abs(table.means) > table.spread[:-1])
            centre[:-1] = np.where(far, columns.centre[:-1], -table.removed)
        raw = not (self.data.standardize or centre.any())
        own = Columns(columns.index, centre, columns.scale, columns.length)
        design = Design(whole.matrix.by_columns(), own, whole.ones, raw)
        return design, (columns.centre - centre) * columns.scale
