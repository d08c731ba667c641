"""What the oracles of multi-output and survival models share."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array, read_only
from compositecd.matrices.table import Table
from compositecd.smooth.linear.data import Data
from compositecd.smooth.linear.resident import ResidentOracle, ResidentRestriction, Snapshot
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.oracle import Measurement, Oracle
from compositecd.workers import Workers


class JointLoss(Loss):
    """A loss that is not a sum over entries of z, and so brings its own oracle."""

    __slots__ = ()

    def outputs(self, y: Array, *, intercept: bool) -> tuple[int, ...]:
        """The shape of one row's prediction, given what `targets` returned."""
        raise NotImplementedError

    def oracle(self, data: Data, workers: Workers) -> Oracle:
        raise NotImplementedError


def label_codes(name: str, labels: Any) -> tuple[Array, Array]:
    """The distinct labels in sorted order, and each row's position among them."""
    array = np.asarray(labels)
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim != 1:
        raise ValueError(f"{name} needs one label for each row, but has shape {array.shape}")
    try:
        distinct, codes = np.unique(array, return_inverse=True)
        missing = np.ma.is_masked(labels) or bool((distinct != distinct).any())
    except TypeError:
        missing = True
    if missing:
        raise ValueError(f"{name} has a missing label, or mixes labels that cannot be sorted")
    return distinct, read_only(codes.astype(np.int64))


class JointOracle(ResidentOracle):
    def __init__(self, data: Data, workers: Workers, probe: Array, *, centred: bool) -> None:
        """The pass that describes X also multiplies it by `probe`."""
        self.workers, self.count = workers, data.X.shape[0]
        table = Table(
            data.X, data.weights, probe, workers,
            intercept=centred, standardize=data.standardize, names=data.names,
        )  # fmt: skip
        self.attach(data, table)
        self.squares = np.repeat(table.squares, self.width)[: self.size]
        self._ignored = np.flatnonzero(self.squares == 0)

    def predict(self, point: Array) -> Measurement:
        """Go to a point, and measure all but the gradient."""
        raise NotImplementedError

    def measured(
        self, x: Array, gradient: Array, squares: Array, value: float, square: float,
        imbalance: float = 0.0,
    ) -> Measurement:  # fmt: skip
        """`square` is the weighted squared derivative in z, for a typical output."""
        if not math.isfinite(value + square):
            self.latest = Measurement(x, math.inf, gradient, squares, 1.0, 1.0)
            return self.latest
        height = value - self.floor if self.floor > -math.inf else abs(value)
        height = max(height, 4 * EPSILON * abs(value))
        curvature = self.max_curvature if self.quadratic else self.curvature(square, height)
        self.latest = Measurement(x, value, gradient, squares, curvature, height, imbalance)
        return self.latest

    def curvature(self, square: float, height: float) -> float:
        """A typical second derivative in z, given the height of g above its floor."""
        return 0.5 * square / height if square > 1e-300 and height > 0.0 else 1.0

    def value(self, point: Array) -> float:
        return self.predict(point).value

    def measure(self, point: Array) -> Measurement:
        return self.full_gradients([(point, self.predict(point), self.dual())])[0]

    def full_gradients(self, snapshots: list[Snapshot]) -> list[Measurement]:
        duals = np.concatenate([dual for _, _, dual in snapshots])
        products = self.table.design.correlate_all(duals, self.workers)
        wholes = []
        for (point, at, _), rows in zip(snapshots, np.split(products, len(snapshots)), strict=True):
            gradient = rows.T.ravel()[: self.size]
            gradient[self._ignored] = 0.0  # Rounding would make them look infinitely steep.
            wholes.append(attrs.evolve(at, point=point, gradient=gradient, squares=self.squares))
        if snapshots[-1][1] is self.latest:
            self.latest = wholes[-1]
        return wholes


class JointRestriction(ResidentRestriction):
    oracle: JointOracle

    def __init__(self, oracle: JointOracle) -> None:
        super().__init__(oracle)
        whole = oracle.table.design
        self.constant, self.rank = oracle.quadratic, oracle.count * oracle.width
        self.gradient_cost = whole.matrix.entries(whole.columns.index) * (0.75 + oracle.width / 4)
        self.batch = int(np.clip(2**22 // max(self.rank, oracle.size), 1, 8))

    def mended(self, first: int, out: Array, typical: Array) -> int:
        """Raise the diagonal where a sample missed a rare column. Returns the roughness."""
        new = np.arange(first, len(self.coordinates))
        out[new, new] = np.maximum(out[new, new], 0.1 * typical[first:])
        return 2
