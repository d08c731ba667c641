"""The multinomial loss over all rows. Arrays have a row for each class."""

import math
from collections.abc import Iterator

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices import compensated
from compositecd.matrices.sparse import summed
from compositecd.smooth.taylor.base import ROUNDING, Recession
from compositecd.smooth.taylor.datafits import SEPARABLE, Datafit

_FAR = 20.0  # The margin from which a barrier acts.
_BLOCK = 512  # Rows, whose scores stay in cache.


@jit.record
class Softmax(jit.Record):
    y: Array
    weights: Array
    offset: Array
    z: Array
    pull: Array
    chance: Array
    """The probabilities at z."""
    losses: Array
    """By row, with its weight."""
    top: Array
    rest: Array
    """Scratch by row, like `top`."""

    coupled = True

    @classmethod
    def of(cls, y: Array, weights: Array, offset: Array, classes: int) -> Softmax:
        return cls(y, weights, offset, *np.empty((3, classes, len(y))), *np.empty((3, len(y))))

    def copy(self) -> Softmax:
        own = self.z, self.pull, self.chance, self.losses, self.top, self.rest
        return Softmax(self.y, self.weights, self.offset, *(each.copy() for each in own))

    @jit.inline
    def _rescore(self, low: int, high: int) -> None:
        """Set `chance`, `pull` and `losses` from z. The inner loops run over rows, to vectorise."""
        y, weights, z, pull, chance = self.y, self.weights, self.z, self.pull, self.chance
        losses, top, rest = self.losses, self.top, self.rest
        first, last = np.uint64(low), np.uint64(high)
        for r in range(first, last):
            top[r], rest[r] = z[0, r], 0.0
        for k in range(1, len(z)):
            for r in range(first, last):
                top[r] = max(top[r], z[k, r])
        for k in range(len(z)):
            for r in range(first, last):
                below = z[k, r] - top[r]
                chance[k, r] = odds = math.exp(below if weights[r] > 0.0 else 0.0)
                rest[r] += odds if y[r] != k else 0.0
        for r in range(first, last):
            own = np.uint64(y[r])
            losses[r], top[r] = top[r] - z[own, r], chance[own, r]
        for r in range(first, last):
            loss = weights[r] * (losses[r] + math.log1p(rest[r] + (top[r] - 1.0)))
            losses[r], top[r] = loss if weights[r] > 0.0 else 0.0, 1.0 / (rest[r] + top[r])
        for k in range(len(z)):
            for r in range(first, last):
                odds, others = chance[k, r], rest[r]
                chance[k, r] = odds * top[r]
                # Unlike p − 1, the other classes' share is exact when it is tiny.
                pull[k, r] = weights[r] * top[r] * (odds if y[r] != k else -others)

    @jit.kernel
    def rescore(self) -> None:
        self._rescore(0, len(self.y))

    def score(self, tally: Array, low: int, high: int) -> None:
        """Add to each class's row of `tally`: its sums of `pull`, loss and squared derivative."""
        pull, classes = self.pull, len(self.z)
        for start in range(low, high, _BLOCK):
            stop = min(start + _BLOCK, high)
            self._rescore(start, stop)
            for r in range(np.uint64(start), np.uint64(stop)):
                own, square = np.uint64(self.y[r]), 0.0
                for k in range(classes):
                    tally[own, k] += pull[k, r]
                    square += pull[k, r] * pull[k, r]
                tally[own, classes] += self.losses[r]
                tally[own, classes + 1] += square / self.weights[r] if square != 0.0 else 0.0

    def value(self) -> float:
        return summed(self.losses)

    def nudge(self, k: int, r: int, delta: float) -> None:
        self._place(k, r, self.z[k, r] + delta)

    def _place(self, k: int, r: int, z: float) -> None:
        self.z[k, r] = z
        self._rescore(r, r + 1)

    def pull_towards(self, far: Array, t: float, k: int, r: int) -> float:
        """`pull` at (1 − t)·z + t·far."""
        own, odds = self.z[k, r] + t * (far[k, r] - self.z[k, r]), 0.0
        for other in range(len(far)):
            odds += np.exp(self.z[other, r] + t * (far[other, r] - self.z[other, r]) - own)
        return self.weights[r] * (1.0 / odds - (k == self.y[r]))  # type: ignore[no-any-return]

    def rise(self, k: int, r: int, delta: float) -> float:
        if abs(delta) > 1.0:  # A probability that has rounded to 0 or 1 may come to matter.
            before, old = self.losses[r], self.z[k, r]
            self._place(k, r, old + delta)
            after = self.losses[r]
            self._place(k, r, old)
            return after - before  # type: ignore[no-any-return]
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


class SoftmaxDatafit(Datafit):
    """A huge cell can tie two classes more tightly than x has digits to tell them apart.

    So −barrier·log(margin) is added for each class that its row's own is far above, as in an
    interior-point method. That holds the margin where x can place it, and gives the multiplier.
    """

    def __init__(self, y: Array, weights: Array, high: Array, low: Array, barrier: float) -> None:
        self.y, self.weights, self._rows = y, weights, np.arange(len(y))
        self._top = high.argmax(axis=0), self._rows
        rows = Softmax.of(y, weights, high[:0], len(high))
        rows.z[:] = (high - high[self._top]) + (low - low[self._top])
        rows.rescore()
        self.chance, self.derivative = rows.chance * (weights > 0), rows.pull
        self.value = float(rows.losses.sum())
        self.error = ROUNDING * (self.value + float(np.abs(rows.pull * rows.z).sum()))
        others = 1.0 - self.chance
        others[self._top] = np.where(rows.z < 0, self.chance, 0.0).sum(axis=0)
        others[self._top] = np.maximum(others[self._top], 1.0 - self.chance[self._top])
        self.diagonal = weights * self.chance * others
        self._held: Array | None = None
        """The barrier's curvature in each margin."""
        if barrier:
            self._add_barrier(barrier / len(high), rows.z[y, self._rows] - rows.z)
        self.remainder = np.zeros(high.shape)
        rows_of = np.broadcast_to(self._rows, high.shape).ravel()
        self.remainder[self._top] = -compensated.totals(self.derivative.ravel(), rows_of)

    def _add_barrier(self, strength: float, margins: Array) -> None:
        own = self.y, self._rows
        self._margins = np.where((margins > _FAR) & (self.chance[own] > 0.01), margins, math.inf)
        slopes = strength * self.weights / self._margins
        self._held = slopes / self._margins
        self.derivative += slopes
        self.derivative[own] -= slopes.sum(axis=0)
        self.diagonal += self._held
        self.diagonal[own] += self._held.sum(axis=0)
        self.error += 2 * strength * float((self.weights * (self._margins < math.inf)).sum())

    def _centred(self, dz: Array) -> Array:
        """dz less its mean. Starting from the likeliest class, nothing cancels."""
        dz = dz - dz[self._top]
        return dz - (self.chance[:, :, None] * dz).sum(axis=0)  # type: ignore[no-any-return]

    def times(self, dz: Array) -> Array:
        product: Array = (self.weights * self.chance)[:, :, None] * self._centred(dz)
        if self._held is not None:
            more = self._held[:, :, None] * (dz - dz[self.y, self._rows])
            more[self.y, self._rows] = -more.sum(axis=0)
            product += more
        return product

    def squares(self) -> Iterator[tuple[int, int, Array]]:
        held, y = self._held, self.y
        for k, chance in enumerate(self.chance):
            for other in range(k):
                c = self.weights * chance * self.chance[other]
                yield (
                    k,
                    other,
                    c if held is None else c + held[k] * (y == other) + held[other] * (y == k),
                )

    def admits(self, dz: Array) -> bool:
        # The new probabilities stay positive, and their divergence is at most their χ².
        kept = (self._centred(dz[:, :, None])[:, :, 0] > -0.5)[self.chance > 0].all()
        if kept and self._held is not None:
            return bool((np.abs(dz - dz[self.y, self._rows]) < 0.5 * self._margins).all())
        return bool(kept)

    def orders(self) -> tuple[Array, Array]:
        classes, rows = np.nonzero((np.arange(len(self.chance))[:, None] != self.y) * self.weights)
        return self.y[rows] * len(self.y) + rows, classes * len(self.y) + rows

    @staticmethod
    def explain(found: Recession, direction: Array) -> str:
        return (
            SEPARABLE
            if not found.flat
            else (
                "some classes or rows can be separated from the rest, so the loss keeps falling as "
                "some coefficients grow without limit"
            )
        )
