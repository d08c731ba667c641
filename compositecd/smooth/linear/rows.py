"""The loss over all rows: the passes that depend on it."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices.design import Design
from compositecd.smooth.losses.base import Loss

Sums = tuple[float, float, float, float]
"""The weighted loss; the sums of `pull` and of its size; and the weighted squared derivative."""


@jit.record
class Rows(jit.Record):
    loss: Loss
    y: Array
    weights: Array
    offset: Array
    z: Array
    pull: Array
    """weight·derivative at z."""

    def copy(self, loss: Any) -> Rows:
        return Rows(loss, self.y, self.weights, self.offset, self.z.copy(), self.pull.copy())

    @jit.kernel
    def evaluate(self, design: Design, x: Array, gradient: Array, low: int, high: int) -> Sums:
        """Set z and `pull` from x, and add these rows' share to a gradient, which may be empty."""
        value = total = size = square = 0.0
        height = design.tile_rows(len(x))
        for start in range(low, high, height):
            stop = min(start + height, high)
            design.predict(x, self.offset, start, stop, self.z)
            a, b, c, d = self.score(start, stop)
            value, total, size, square = value + a, total + b, size + c, square + d
            design.correlate(self.pull, 0, len(gradient), start, stop, gradient)
        return value, total, size, square

    @jit.reassociate
    def score(self, low: int, high: int) -> Sums:
        """Set `pull` from z."""
        z, y, weights, pull = self.z[low:high], self.y[low:], self.weights[low:], self.pull[low:]
        value = total = size = square = 0.0
        for r in range(len(z)):
            counts = weights[r] > 0.0  # A row that is left out may overflow.
            loss, slope = self.loss.value(z[r], y[r]), self.loss.derivative(z[r], y[r])
            loss, slope = loss if counts else 0.0, slope if counts else 0.0
            pull[r] = weighted = weights[r] * slope
            value += weights[r] * loss
            total += weighted
            size += abs(weighted)
            square += weighted * slope
        return value, total, size, square

    @jit.kernel
    def score_constant(self, constant: float, low: int, high: int) -> Sums:
        z = self.z[low:high]
        for r in range(len(z)):
            z[r] = constant + self.offset[low + r] if len(self.offset) else constant
        return self.score(low, high)

    @jit.kernel
    @jit.reassociate
    def weigh(self, least: float, out: Array, low: int, high: int) -> float:
        """Fill in weight·curvature at z, with curvature at least `least`, and return the sum."""
        z, y, weights, part = self.z[low:high], self.y[low:], self.weights[low:], out[low:]
        total = 0.0
        for r in range(len(z)):
            curvature = self.loss.curvature(z[r], y[r])
            part[r] = weights[r] * (curvature if least < curvature < math.inf else least)
            total += part[r]
        return total

    @jit.kernel
    def floor(self, low: int, high: int) -> float:
        """The weighted sum of the rows' least losses."""
        seen = np.empty(128)  # Labels and counts repeat, so remember some answers.
        seen[:] = math.nan
        total = 0.0
        for r in range(low, high):
            y = self.y[r]
            slot = 2 * (int(min(max(y, -1e9), 1e9)) & 63)
            if seen[slot] != y:
                seen[slot], seen[slot + 1] = y, self.loss.minimum(y)
            if self.weights[r] > 0.0:
                total += self.weights[r] * seen[slot + 1]
        return total


@jit.kernel
def balance(pull: Array, total: float, size: float, out: Array) -> None:
    """Shrink the entries of the heavier sign, so that they sum to zero."""
    keep = 1.0 - imbalance(total, size)
    for r in range(len(pull)):
        out[r] = pull[r] * keep if pull[r] * total > 0.0 else pull[r]


def imbalance(total: float, size: float) -> float:
    return min(2.0 * abs(total) / (size + abs(total)), 1.0) if size > 0.0 else 0.0
