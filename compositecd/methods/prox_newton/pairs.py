"""What a quasi-Newton model remembers: recent steps s, and the changes y in the gradient."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.smooth.cache import Cache

_FLAT = 1e-10  # A pair whose s and y make a smaller cosine than this shows no curvature.
# A step that is clipped to its active set must keep this share of its gain, and lose at most
# this share of its squared length.
_LEAST_KEPT, _MOST_LOST = 0.1, 0.3
_LEAST_INSIDE = 0.1  # A pair's curvature on the free coordinates, over that on the others.
_FREE, _BEND, _LOW, _HIGH, _SLOPE, _STEP = range(6)


@jit.record
class Pairs(jit.Record):
    """The BFGS updates of a diagonal matrix, which itself learns each coordinate's units."""

    s: Array
    y: Array
    diagonal: Array
    work: Array
    """By coordinate: 1 if it is free, h's curvature, its smooth interval, f's slope, scratch."""
    scratch: Array
    total: int = 0
    """The number of pairs so far. Pair k is in row k % len(s), until it is overwritten."""

    @classmethod
    def of(cls, depth: int, diagonal: Array) -> Pairs:
        s, y = np.empty((2, depth, len(diagonal)))
        return cls(s, y, diagonal, np.empty((6, len(diagonal))), np.empty((2, depth)))

    @jit.kernel
    @jit.reassociate
    def add(self, x: Array, gradient: Array, moved: Array, found: Array) -> float:
        """Remember a step, and return sᵀy; or return 0 if g did not curve upwards along it."""
        diagonal = self.diagonal
        sy = ss = yy = 0.0
        for i in range(len(x)):
            a, b = moved[i] - x[i], found[i] - gradient[i]
            sy += a * b
            ss += a * a * diagonal[i]
            yy += b * b / diagonal[i] if a != 0.0 else 0.0
        if not _FLAT * math.sqrt(ss) * math.sqrt(yy) < sy < math.inf:
            return 0.0
        s, y = self.s[self.total % len(self.s)], self.y[self.total % len(self.s)]
        self.total += 1
        level = yy / sy
        for i in range(len(x)):
            s[i], y[i] = moved[i] - x[i], found[i] - gradient[i]
            # The diagonal of a BFGS update, after Gilbert and Lemaréchal (1989).
            old = level * diagonal[i]
            new = old * (1.0 - diagonal[i] * s[i] * s[i] / ss) + y[i] * y[i] / sy
            diagonal[i] = min(max(new, 1e-3 * old, 1e-200), 1e200) if s[i] != 0.0 else old
        return sy

    @jit.kernel
    def subspace_step(
        self, penalty: Any, x: Array, gradient: Array, boost: float, out: Array
    ) -> bool:
        """Minimise the model, with steps `boost` times as long, on a proximal step's support.

        Returns false if so much of the step was clipped that `out` is of little use.
        """
        work = self.work
        for i in range(len(x)):
            step = boost / self.diagonal[i]
            there = out[i] = penalty.prox(x[i] - step * gradient[i], step, i)
            partial = gradient[i] + (there - x[i]) / step
            slope, bend, low, high = penalty.piece(there, partial, step, i)
            free = bend < math.inf
            work[_FREE, i], work[_BEND, i] = 1.0 if free else 0.0, max(bend, 0.0) if free else 0.0
            work[_LOW, i], work[_HIGH, i] = low, high
            work[_SLOPE, i] = gradient[i] + slope + bend * (x[i] - there) if free else 0.0
        self._solve(boost)
        whole = kept = lost = length = 0.0
        for i in range(len(x)):
            if work[_FREE, i] > 0.0:
                step = -work[_STEP, i]
                out[i] = min(max(x[i] + step, work[_LOW, i]), work[_HIGH, i])
                whole -= work[_SLOPE, i] * step
                kept -= work[_SLOPE, i] * (out[i] - x[i])
                length += self.diagonal[i] * step * step
                lost += self.diagonal[i] * (x[i] + step - out[i]) ** 2
        return kept >= _LEAST_KEPT * whole and lost <= _MOST_LOST * length < math.inf

    @jit.reassociate
    def _solve(self, boost: float) -> None:
        """The two-loop recursion, on the free coordinates and with h's curvature added to g's."""
        work = self.work
        free, bend, slope, r = work[_FREE], work[_BEND], work[_SLOPE], work[_STEP]
        inverse, alpha, depth = self.scratch[0], self.scratch[1], len(self.s)
        for i in range(len(r)):
            r[i] = slope[i]
        for k in range(min(self.total, depth)):
            s, y = self.s[(self.total - 1 - k) % depth], self.y[(self.total - 1 - k) % depth]
            inside = outside = along = 0.0
            for i in range(len(r)):
                inside += free[i] * s[i] * (y[i] + bend[i] * s[i])
                outside += (1.0 - free[i]) * abs(s[i] * y[i])
                along += s[i] * r[i]
            # A step that mostly moved other coordinates says little about these.
            inverse[k] = 1.0 / inside if inside > _LEAST_INSIDE * outside + 1e-300 else 0.0
            amount = alpha[k] = along * inverse[k]
            for i in range(len(r)):
                r[i] -= amount * free[i] * (y[i] + bend[i] * s[i])
        for i in range(len(r)):
            r[i] /= self.diagonal[i] + bend[i]
        for k in range(min(self.total, depth) - 1, -1, -1):
            s, y = self.s[(self.total - 1 - k) % depth], self.y[(self.total - 1 - k) % depth]
            along = 0.0
            for i in range(len(r)):
                along += (y[i] + bend[i] * s[i]) * r[i]
            amount = alpha[k] - along * inverse[k]
            for i in range(len(r)):
                r[i] += amount * free[i] * s[i]
        for i in range(len(r)):
            r[i] *= boost * (self.diagonal[i] + bend[i]) / (self.diagonal[i] + boost * bend[i])

    @jit.kernel
    @jit.reassociate
    def unroll(self, factors: Array, constants: Array) -> None:
        """Write out the newest pairs as `LowRankCache` takes them, and the whole diagonal."""
        count = len(factors) // 2
        for i in range(len(constants)):
            constants[i] = self.diagonal[i]
        for k in range(count):
            row = (self.total - count + k) % len(self.s)
            s, y, added, removed = self.s[row], self.y[row], factors[2 * k], factors[2 * k + 1]
            for i in range(len(s)):
                removed[i] = self.diagonal[i] * s[i]
            for m in range(2 * k):
                factor, along = factors[m], 0.0
                for i in range(len(s)):
                    along += factor[i] * s[i]
                along *= _sign(m)
                for i in range(len(s)):
                    removed[i] += along * factor[i]
            sy = bent = 0.0
            for i in range(len(s)):
                sy += s[i] * y[i]
                bent += s[i] * removed[i]
            up = 1.0 / math.sqrt(sy) if bent > 0.0 else 0.0
            # Removing a little less keeps the matrix positive definite under rounding.
            down = (1.0 - 1e-9) / math.sqrt(bent) if bent > 0.0 else 0.0
            for i in range(len(s)):
                added[i], removed[i] = up * y[i], down * removed[i]
                constants[i] += added[i] * added[i] - removed[i] * removed[i]


def _sign(row: int) -> float:
    return 1.0 - 2.0 * (row & 1)


@jit.record
class LowRankCache(jit.Record, Cache):
    """A quadratic with Hessian weight·(diagonal + Σ ±factorₖ·factorₖᵀ), signs alternating."""

    origin: Array
    gradient: Array
    """At the origin."""
    diagonal: Array
    factors: Array
    constants: Array
    """The diagonal of the whole Hessian."""
    products: Array
    """±factorₖᵀ(x − origin)."""
    weight: float

    quadratic = True

    def value(self, x: Array) -> float:
        total = 0.0
        for i in range(len(x)):
            total += 0.5 * (x[i] - self.origin[i]) * (self.gradient[i] + self.partial(x, i))
        return total

    def partial(self, x: Array, i: int) -> float:
        total = self.diagonal[i] * (x[i] - self.origin[i])
        for k in range(len(self.products)):
            total += self.factors[k, i] * self.products[k]
        return self.gradient[i] + self.weight * total  # type: ignore[no-any-return]

    def moved(self, x: Array, i: int, delta: float) -> None:
        for k in range(len(self.products)):
            self.products[k] += _sign(k) * self.factors[k, i] * delta

    def change(self, x: Array, i: int, delta: float) -> float:
        return float(delta * (self.partial(x, i) + 0.5 * delta * self.constants[i]))

    def coupling(self, i: int, j: int) -> float:
        total = self.diagonal[i] if i == j else 0.0
        for k in range(len(self.products)):
            total += _sign(k) * self.factors[k, i] * self.factors[k, j]
        return self.weight * total
