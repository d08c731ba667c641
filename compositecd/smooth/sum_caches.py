"""A weighted sum of smooth parts inside the coordinate loop. Each term keeps its own cache."""

from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, read_only
from compositecd.smooth.cache import Cache
from compositecd.smooth.oracle import Start


def joined(weights: list[float], starts: list[Start], skip: int, unscale: Array) -> Start:
    """One start for the sum. The followers' coordinates are the leader's from `skip` on."""
    lead, count = starts[0], len(unscale)
    cache: Cache = _follow(lead, weights[0], 0, np.ones(len(lead.x)))
    constants = weights[0] * lead.constants[: len(lead.x)]
    for weight, start in zip(weights[1:], starts[1:], strict=True):
        pair = _QuadraticPair if cache.quadratic and start.cache.quadratic else _Pair
        cache = pair(cache, _follow(start, weight, skip, unscale))
        constants[skip : skip + count] += weight * unscale**2 * start.constants[:count]
    return Start(cache, lead.x.copy(), constants, all(start.guaranteed for start in starts))


def _follow(start: Start, weight: float, skip: int, unscale: Array) -> Cache:
    cls = _QuadraticFollower if start.cache.quadratic else _Follower
    return cls(start.cache, weight, skip, unscale, start.x, read_only(start.x))


@jit.record
class _Follower(jit.Record, Cache):
    """weight·g on its own copy of some coordinates, in its own units."""

    cache: Cache
    weight: float
    skip: int
    unscale: Array
    writable: Array
    x: Array

    def _own(self, i: int) -> int:
        return i - self.skip if self.skip <= i < self.skip + len(self.unscale) else -1

    def value(self, x: Array) -> float:
        return self.weight * self.cache.value(self.x)

    def partial(self, x: Array, i: int) -> float:
        k = self._own(i)
        return self.weight * self.unscale[k] * self.cache.partial(self.x, k) if k >= 0 else 0.0

    @property
    def blends(self) -> bool:  # type: ignore[override]
        return self.cache.quadratic or self.cache.blends

    def blended(self, x: Array, other: Any, far: Array, t: float, i: int) -> float:
        k = self._own(i)
        scale = self.weight * self.unscale[k] if k >= 0 else 0.0
        return scale * self.cache.blended(self.x, other.cache, other.x, t, k) if scale else 0.0

    def moved(self, x: Array, i: int, delta: float) -> None:
        k = self._own(i)
        if k >= 0:
            self.writable[k] = x[i] * self.unscale[k]
            self.cache.moved(self.x, k, delta * self.unscale[k])

    def change(self, x: Array, i: int, delta: float) -> float:
        k = self._own(i)
        if k < 0:
            return 0.0
        return self.weight * self.cache.change(self.x, k, delta * self.unscale[k])

    def curvature(self, x: Array, i: int, j: int) -> float:
        k, m = self._own(i), self._own(j)
        scale = self.weight * self.unscale[k] * self.unscale[m] if min(k, m) >= 0 else 0.0
        return scale * self.cache.curvature(self.x, k, m) if scale else 0.0

    def coupling(self, i: int, j: int) -> float:
        k, m = self._own(i), self._own(j)
        scale = self.weight * self.unscale[k] * self.unscale[m] if min(k, m) >= 0 else 0.0
        return scale * self.cache.coupling(k, m) if scale else 0.0


class _QuadraticFollower(_Follower):
    quadratic = True


@jit.record
class _Pair(jit.Record, Cache):
    left: Cache
    right: Cache

    def value(self, x: Array) -> float:
        return self.left.value(x) + self.right.value(x)

    def partial(self, x: Array, i: int) -> float:
        return self.left.partial(x, i) + self.right.partial(x, i)

    @property
    def blends(self) -> bool:  # type: ignore[override]
        return self.left.blends and self.right.blends

    def blended(self, x: Array, other: Any, far: Array, t: float, i: int) -> float:
        left = self.left.blended(x, other.left, far, t, i)
        return left + self.right.blended(x, other.right, far, t, i)

    def moved(self, x: Array, i: int, delta: float) -> None:
        self.left.moved(x, i, delta)
        self.right.moved(x, i, delta)

    def change(self, x: Array, i: int, delta: float) -> float:
        return self.left.change(x, i, delta) + self.right.change(x, i, delta)

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self.left.curvature(x, i, j) + self.right.curvature(x, i, j)

    def coupling(self, i: int, j: int) -> float:
        return self.left.coupling(i, j) + self.right.coupling(i, j)


class _QuadraticPair(_Pair):
    quadratic = True
