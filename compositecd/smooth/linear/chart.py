"""The coordinates of a linear model, whatever its loss."""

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
        self.shape = (data.X.shape[1],)
        self.intercepts, self.names = int(data.intercept), data.names
        if data.standardize:
            self.scale = 1.0 / table.design.columns.scale[: self.shape[0]]

    def encode(self, x: Any, intercept: Any, name: str) -> Array:
        point = super().encode(x, intercept, name)
        if self.intercepts:
            point[-1] += self.table.means @ super().decode(point)[0]
        return point

    def decode(self, point: Array) -> tuple[Array, Any]:
        x = super().decode(point)[0]
        return x, float(point[-1] - self.table.means @ x) if self.intercepts else 0.0

    def loop_design(self) -> tuple[Design, Array]:
        """The columns that a named method steps along, and their means.

        Unless standardising, they are X's own. Standardising centres those whose mean exceeds
        their spread: these are mostly nonzero, so a step still costs about their entries.
        """
        table, whole = self.table, self.table.design
        columns = whole.columns
        centre = np.zeros(self.size)
        if self.intercepts:
            far = self.data.standardize & (np.abs(table.means) > table.spread[:-1])
            centre[:-1] = np.where(far, columns.centre[:-1], -table.removed)
        own = Columns(columns.index, centre, columns.scale, columns.length)
        design = Design(whole.matrix.by_columns(), own, whole.ones)
        return design, (columns.centre - centre) * columns.scale
