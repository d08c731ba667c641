"""Multinomial logistic regression."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, numeric
from compositecd.matrices.compensated import HIGH, LOW
from compositecd.smooth.joint.base import JointLoss, label_codes
from compositecd.smooth.joint.outputs import OutputsOracle
from compositecd.smooth.joint.softmax import Softmax, SoftmaxDatafit
from compositecd.smooth.linear.data import Data
from compositecd.smooth.oracle import Growth, Oracle
from compositecd.smooth.taylor.datafits import Datafit
from compositecd.workers import Workers

_MOST_CLASSES = 2000
_LOSS_COST = 16.0  # Of one class in one row, in matrix entries.


@attrs.frozen
class Multinomial(JointLoss):
    """log Σₖ exp(zₖ) − z_y, where y holds class labels or is a one-hot matrix.

    x has a column for each class, in the sorted order of the labels. The intercepts sum to zero.
    """

    def targets(self, y: Any, rows: int) -> Array:
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            y = _from_indicators(numeric("a two-dimensional y", y))
        classes, codes = label_codes("y", y)
        if len(codes) != rows:
            raise ValueError(f"y has {len(codes)} labels, but there are {rows} rows in X")
        if classes.dtype.kind == "f" and not (classes % 1 == 0).all():
            raise ValueError("Multinomial needs class labels, but y holds fractions")
        if not 2 <= len(classes) <= _MOST_CLASSES:
            raise ValueError(
                f"Multinomial needs 2 to {_MOST_CLASSES} classes, but y has {len(classes)}"
            )
        return codes

    def outputs(self, y: Array, *, intercept: bool) -> tuple[int, ...]:
        return (int(y.max()) + 1,)

    def mean(self, z: Array) -> Array:
        """The classes' probabilities."""
        odds = np.exp(z - z.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)

    def oracle(self, data: Data, workers: Workers) -> Oracle:
        return _MultinomialOracle(data, workers)


def _from_indicators(y: Array) -> Array:
    ones = y == 1
    if not ((ones | (y == 0)).all() and (ones.sum(axis=1) == 1).all()):
        raise ValueError("a two-dimensional y for Multinomial needs one 1 in each row, and zeros")
    if not ones.any(axis=0).all():
        raise ValueError(f"no row of y is in the class of its column {ones.any(axis=0).argmin()}")
    return ones.argmax(axis=1)  # type: ignore[no-any-return]


class _MultinomialOracle(OutputsOracle):
    rows: Softmax
    convex, floor, max_curvature = True, 0.0, 0.25
    datafit_kind = SoftmaxDatafit

    def __init__(self, data: Data, workers: Workers) -> None:
        super().__init__(data, workers)
        self.rows = Softmax.of(data.y, data.weights, self.offset, self.width)
        self.tally = np.zeros((self.width, self.width + 2))
        self.loss_cost = _LOSS_COST * self.width * self.count
        self.shares = np.bincount(data.y, data.weights, self.width)
        self._keep = np.ones(self.width)

    def summary(self) -> tuple[float, float, float]:
        if self.intercepts:
            _balance(self.tally, self._keep)
        value, square = self.tally[:, -2:].sum(axis=0).tolist()
        return value, square * min(1.0, 2.0 / self.width), 1.0 - float(self._keep.min())

    def totals(self) -> Array:
        return self.tally[:, :-2].sum(axis=0)

    def dual(self) -> Array:
        return self.rows.pull * self._keep[self.data.y]

    def settle(self, point: Array) -> Array:
        if not self.intercepts:
            return point
        shares = np.maximum(self.shares, 1e-12)
        point = np.append(point[: -self.width], np.log(shares))
        for _ in range(8 if len(self.offset) or point[: -self.width].any() else 0):
            self.predict(point)
            step = np.log(shares / np.maximum(self.totals() + self.shares, 1e-12))
            point[-self.width :] += np.nan_to_num(step)
            if not np.abs(step).max() > 1e-2:
                break
        return point

    def decode(self, point: Array) -> tuple[Array, Any]:
        x, intercept = super().decode(point)
        return x, self.reported(intercept) if self.intercepts else intercept

    def reported(self, intercepts: Array) -> Any:
        return intercepts - intercepts.mean()

    def curvatures(self, least: float) -> tuple[Array, Array]:
        chance = self.rows.chance + least
        return chance * self.data.weights, chance * (1.0 / (1.0 + self.width * least))

    def datafit(self, z: Array, barrier: float) -> Datafit:
        return SoftmaxDatafit(self.data.y, self.data.weights, z[HIGH], z[LOW], barrier)

    def recession(self, point: Array, rising: Array, falling: Array, along: Growth) -> str | None:
        if self.intercepts and not self.shares.all():
            return (
                f"class number {self.shares.argmin()} has no weight, so the loss falls forever "
                "with its intercept"
            )
        return super().recession(point, rising, falling, along)


@jit.kernel
def _balance(tally: Array, keep: Array) -> None:
    """Factors up to 1 for each class's rows, after which each output's `pull` sums to zero.

    The sums by class are the rates of a Markov chain, and the factors are its stationary
    distribution. The elimination of Grassmann, Taksar and Heyman finds it without subtracting.
    """
    rates, size = tally.copy(), len(keep)
    for last in range(size - 1, 0, -1):
        out = 0.0
        for k in range(last):
            out += rates[last, k]
        for j in range(last):
            rates[j, last] /= out
            for k in range(last):
                rates[j, k] += rates[j, last] * rates[last, k]
    top = total = keep[0] = 1.0
    for k in range(1, size):
        keep[k] = 0.0
        for j in range(k):
            keep[k] += keep[j] * rates[j, k]
        top, total = max(top, keep[k]), total + keep[k]
    for k in range(size):
        keep[k] = keep[k] / top if total < math.inf else 0.0
