"""The coordinates of a linear model, whatever its loss."""

import math
from typing import Any

import numpy as np

from compositecd.arrays import Array
from compositecd.matrices.base import Columns
from compositecd.matrices.design import Design
from compositecd.matrices.table import Table
from compositecd.smooth.linear.data import Data
from compositecd.smooth.oracle import Oracle


class TableOracle(Oracle):
    """Points have centred columns, so their intercept is the prediction at the mean row."""

    def attach(self, data: Data, table: Table) -> None:
        self.data, self.table = data, table
        self.shape, self.width = data.shape, math.prod(data.outputs)
        self.intercepts, self.names = data.intercept * self.width, data.names
        if data.standardize:
            self.scale = np.repeat(1.0 / table.design.columns.scale[: self.shape[0]], self.width)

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
