"""What the coordinate loop asks of g."""

import math
from typing import Any, ClassVar

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, read_only


class Cache(jit.Part):
    """g, with whatever it keeps up to date about the current point x."""

    __slots__ = ()

    quadratic: ClassVar[bool] = False
    """Whether the Hessian is the same everywhere."""
    blends: ClassVar[bool] = False
    """Whether `blended` is right even though g is not quadratic."""

    def value(self, x: Array) -> float:
        """g(x)."""
        raise NotImplementedError

    def partial(self, x: Array, i: int) -> float:
        """∂g/∂xᵢ at x."""
        raise NotImplementedError

    def moved(self, x: Array, i: int, delta: float) -> None:
        """Update any caches: x[i] has just grown by `delta`."""

    def change(self, x: Array, i: int, delta: float) -> float:
        """g(x + delta·eᵢ) − g(x), for line searches. By default it costs two calls of `value`."""
        trial = np.copy(x)
        before = self.value(trial)
        trial[i] += delta
        self.moved(trial, i, delta)
        after = self.value(trial)
        self.moved(x, i, -delta)
        return after - before

    def curvature(self, x: Array, i: int, j: int) -> float:
        """∂²g/∂xᵢ∂xⱼ at x. NaN, the default, asks for a difference of partials."""
        return math.nan

    def coupling(self, i: int, j: int) -> float:
        """Entry (i, j) of a matrix that bounds the Hessian everywhere, or NaN.

        It lengthens block steps, which otherwise use the sum of their coordinates' constants.
        """
        return math.nan

    def blended(self, x: Array, other: Any, far: Array, t: float, i: int) -> float:
        """∂g/∂xᵢ at (1 − t)·x + t·far, where `other` is this cache at `far`. Nesterov asks."""
        return (1.0 - t) * self.partial(x, i) + t * other.partial(far, i)  # type: ignore[no-any-return]

    def for_scans(self, x: Array, earlier: Any) -> Cache:
        """This cache, or one that suits reading every partial after each move. Plain Python.

        `earlier` is what it last returned in this run, or None.
        """
        return self

    # Threads add up their work through a cache's image: a vector that is affine in x and that
    # determines the cache. Without one, each thread repeats the others' moves.

    def image_size(self) -> int:
        return 0

    def write_image(self, out: Array) -> None:
        """Fill in the image."""

    def read_image(self, image: Array, moved: Array, deltas: Array) -> None:
        """Take on the image of x after coordinates `moved` have grown by `deltas`."""

    def neighbours(self, i: int) -> Array:
        """The coordinates whose partials depend on xᵢ. Empty, the default, means all of them."""
        return np.empty(0, np.uint32)


@jit.record
class Subset(jit.Record, Cache):
    """Another cache on some of its coordinates, with the others where they are."""

    cache: Cache
    whole: Array
    seen: Array
    """`whole`, read-only."""
    coordinates: Array

    @classmethod
    def of(cls, cache: Cache, whole: Array, coordinates: Array) -> Subset:
        return (_QuadraticSubset if cache.quadratic else Subset)(
            cache, whole, read_only(whole), coordinates
        )

    def value(self, x: Array) -> float:
        return self.cache.value(self.seen)

    def partial(self, x: Array, i: int) -> float:
        return self.cache.partial(self.seen, int(self.coordinates[i]))

    def moved(self, x: Array, i: int, delta: float) -> None:
        self.whole[self.coordinates[i]] = x[i]
        self.cache.moved(self.seen, int(self.coordinates[i]), delta)

    def change(self, x: Array, i: int, delta: float) -> float:
        return self.cache.change(self.seen, int(self.coordinates[i]), delta)

    def curvature(self, x: Array, i: int, j: int) -> float:
        return self.cache.curvature(self.seen, int(self.coordinates[i]), int(self.coordinates[j]))

    def coupling(self, i: int, j: int) -> float:
        return self.cache.coupling(int(self.coordinates[i]), int(self.coordinates[j]))


class _QuadraticSubset(Subset):
    quadratic = True
