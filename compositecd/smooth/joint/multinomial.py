"""Multinomial logistic regression."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, numeric
from compositecd.smooth.joint import divergence
from compositecd.smooth.joint.base import JointLoss, label_codes
from compositecd.smooth.joint.outputs import OutputsOracle, OutputsRestriction
from compositecd.smooth.linear.data import Data
from compositecd.smooth.oracle import Oracle
from compositecd.workers import Workers

_MOST_CLASSES = 2000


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
        return odds / odds.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]

    def oracle(self, data: Data, workers: Workers) -> Oracle:
        return _MultinomialOracle(data, workers)


def _from_indicators(y: Array) -> Array:
    ones = y == 1
    if not ((ones | (y == 0)).all() and (ones.sum(axis=1) == 1).all()):
        raise ValueError("a two-dimensional y for Multinomial needs one 1 in each row, and zeros")
    if not ones.any(axis=0).all():
        raise ValueError(f"no row of y is in the class of its column {ones.any(axis=0).argmin()}")
    return ones.argmax(axis=1)  # type: ignore[no-any-return]


@jit.record
class _Softmax(jit.Record):
    y: Array
    weights: Array
    offset: Array
    z: Array
    pull: Array
    chance: Array
    """The probabilities at z."""

    coupled = True

    def copy(self) -> "_Softmax":
        own = self.z.copy(), self.pull.copy(), self.chance.copy()
        return _Softmax(self.y, self.weights, self.offset, *own)

    def _rescore(self, r: int) -> float:
        """Set a row's probabilities and `pull` from z, and return its weighted loss."""
        z, chance, own, weight = self.z, self.chance, self.y[r], self.weights[r]
        top, rest = z[0, r], 0.0
        for k in range(1, len(z)):
            top = max(top, z[k, r])
        for k in range(len(z)):
            chance[k, r] = math.exp(z[k, r] - top) if weight > 0.0 else 1.0
            rest += chance[k, r] if k != own else 0.0
        total = rest + chance[own, r]
        for k in range(len(z)):
            chance[k, r] *= 1.0 / total
            self.pull[k, r] = weight * chance[k, r]
        self.pull[own, r] = -weight * rest / total  # Unlike p − 1, this is exact when it is tiny.
        loss = math.log1p(rest) if rest < 1e-3 else top - z[own, r] + math.log(total)
        return weight * loss if weight > 0.0 else 0.0

    def score(self, tally: Array, low: int, high: int) -> None:
        """Add to each class's row of `tally`: its sums of `pull`, loss and squared derivative."""
        for r in range(low, high):
            sums = tally[self.y[r]]
            sums[-2] += self._rescore(r)
            square = 0.0
            for k in range(len(self.z)):
                sums[k] += self.pull[k, r]
                square += self.pull[k, r] * self.pull[k, r]
            sums[-1] += square / self.weights[r] if self.weights[r] > 0.0 else 0.0

    def value(self) -> float:
        total = 0.0
        for r in range(len(self.y)):
            total += self._rescore(r)
        return total

    def nudge(self, k: int, r: int, delta: float) -> None:
        self.z[k, r] += delta
        self._rescore(r)

    def pull_towards(self, far: Array, t: float, k: int, r: int) -> float:
        """`pull` at (1 − t)·z + t·far."""
        own, odds = self.z[k, r] + t * (far[k, r] - self.z[k, r]), 0.0
        for other in range(len(far)):
            odds += np.exp(self.z[other, r] + t * (far[other, r] - self.z[other, r]) - own)
        return self.weights[r] * (1.0 / odds - (k == self.y[r]))  # type: ignore[no-any-return]

    def rise(self, k: int, r: int, delta: float) -> float:
        if abs(delta) > 1.0:  # A probability that has rounded to 0 or 1 may come to matter.
            before, old = self._rescore(r), self.z[k, r]
            self.z[k, r] += delta
            after = self._rescore(r)
            self.z[k, r] = old
            self._rescore(r)
            return after - before
        weight = self.weights[r]
        step = -delta if k == self.y[r] else delta
        return weight * math.log1p(abs(self.pull[k, r]) / weight * math.expm1(step))  # type: ignore[no-any-return]

    def bend(self, k: int, other: int, r: int) -> float:
        if k == other == self.y[r]:
            return -self.pull[k, r] * self.chance[k, r]  # type: ignore[no-any-return]
        return self.weights[r] * self.chance[k, r] * ((k == other) - self.chance[other, r])  # type: ignore[no-any-return]

    def bound(self, k: int, other: int) -> float:
        """Böhning's bound on the Hessian, in units of ¼."""
        return 2.0 * ((k == other) - 1.0 / len(self.z))


class _MultinomialOracle(OutputsOracle):
    rows: _Softmax
    convex, floor, max_curvature = True, 0.0, 0.25

    def __init__(self, data: Data, workers: Workers) -> None:
        super().__init__(data, workers)
        shape = (self.width, self.count)
        self.rows = _Softmax(data.y, data.weights, self.offset, *np.empty((3, *shape)))
        self.tally = np.zeros((self.width, self.width + 2))
        self.loss_cost = 40.0 * math.prod(shape)
        self.shares = np.bincount(data.y, data.weights, self.width)
        self._keep = np.ones(self.width)

    def summary(self) -> tuple[float, float, float]:
        if self.intercepts:
            _balance(self.tally, self._keep)
        value, square = self.tally[:, -2:].sum(axis=0).tolist()
        return value, square * min(1.0, 2.0 / self.width), 1.0 - float(self._keep.min())

    def totals(self) -> Array:
        return self.tally[:, :-2].sum(axis=0)  # type: ignore[no-any-return]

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
        return x, intercept - intercept.mean() if self.intercepts else intercept

    def curvatures(self, least: float) -> tuple[Array, Array]:
        chance = self.rows.chance + least
        return chance * self.data.weights, chance * (1.0 / (1.0 + self.width * least))

    def _hessian(self, point: Array, coordinates: Array) -> Array:
        self.predict(point)
        restriction, hessian = OutputsRestriction(self), np.zeros((len(coordinates),) * 2)
        restriction.use(self.pairs(coordinates), coordinates)
        restriction.c, restriction.s = self.curvatures(0.0)
        restriction.add_hessian(0, hessian, 0)
        return hessian

    def escape(self, point: Array, rising: Array, falling: Array) -> str | None:
        if self.intercepts and not self.shares.all():
            return (
                f"class number {self.shares.argmin()} has no weight, so the loss falls forever "
                "with its intercept"
            )
        counted = np.flatnonzero(self.data.weights)
        for ray in divergence.rays(self._hessian, point, rising, falling):
            self.predict(ray)
            z = (self.rows.z - self.offset if len(self.offset) else self.rows.z)[:, counted]
            margins = z[self.data.y[counted], np.arange(len(counted))] - z
            if divergence.falls(margins, float(np.abs(margins).max())):
                if np.count_nonzero(margins > 1e-7 * margins.max()) == margins[1:].size:
                    return (
                        "the classes are linearly separable, so the loss falls forever as x grows"
                    )
                return (
                    "some classes or rows can be separated from the rest, so the loss keeps "
                    "falling as some coefficients grow without limit"
                )
        return None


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
