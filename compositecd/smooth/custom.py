"""The oracle for a user's subclass of `Smooth`."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, count, read_only
from compositecd.smooth.opaque import OpaqueOracle, OpaqueRestriction
from compositecd.smooth.oracle import Measurement, Restriction, Start

_PARTIAL_COST = 10.0  # A guess, in matrix entries.


class CustomOracle(OpaqueOracle):
    def __init__(self, smooth: Any, *, bounded: bool) -> None:
        size = count(f"{type(smooth).__name__}'s size", getattr(smooth, "size", None))
        super().__init__(smooth, size)
        self.quadratic = smooth.quadratic
        self.bounded = bounded
        self.direct = bounded and smooth.compiled
        self.max_curvature = 1.0 if bounded else math.inf
        self._constants: Array | None = None
        self._audits = 0

    def cache(self, point: Array) -> Any:
        cache = self.smooth.start(read_only(point.copy()))
        if not isinstance(cache, jit.Part):
            raise TypeError(f"{type(self.smooth).__name__}.start must return a copy with caches")
        return cache

    def value(self, point: Array) -> float:
        value = _value(self.cache(point), read_only(point))
        return math.inf if math.isnan(value) else value

    def measure(self, point: Array) -> Measurement:
        cache, x, gradient = self.cache(point), point.copy(), np.zeros(len(point))
        value = _value(cache, read_only(x))
        if not math.isfinite(value):
            return self.measured(point, value, gradient, gradient)
        _gradient(cache, read_only(x), gradient)
        if self.bounded:
            squares = self._lipschitz(cache)
        else:
            squares = np.empty(len(point))
            _curvatures(cache, x, read_only(x), gradient, self.upper, squares)
        value = value if np.isfinite(gradient).all() else math.inf
        measurement = self.measured(point, value, gradient, squares)
        if self._audits < 2 and math.isfinite(value):  # A start such as 0 can hide a mistake.
            self._audits += 1
            self.audit(measurement, "partial")
            self._audit_moved(point, squares)
        return measurement

    def _lipschitz(self, cache: Any) -> Array:
        if self._constants is None:
            constants = self._constants = np.empty(self.size)
            _constants(cache, constants)
            if not (np.isfinite(constants) & (constants >= 0)).all():
                name = type(cache).__name__
                raise ValueError(f"{name}.lipschitz must be finite and not negative")
        return self._constants

    def _audit_moved(self, point: Array, squares: Array) -> None:
        """Raise if caches that have followed a move disagree with ones built after it."""
        target = self.nudged(point, 1e-3 * (1.0 + np.abs(point)) * self.scatter())
        if not math.isfinite(self.value(target)):
            return
        before, kept, fresh = np.empty((3, len(point)))
        cache, x = self.cache(point), point.copy()
        _gradient(cache, read_only(x), before)
        _walk(cache, x, read_only(x), target)
        _gradient(cache, read_only(x), kept)
        _gradient(self.cache(target), read_only(target), fresh)
        slack = 1e-3 * np.abs(fresh - before).max() + 1e-6 * np.abs(fresh).max()
        for i in np.flatnonzero(np.abs(kept - fresh) > slack)[:1]:
            raise ValueError(
                f"{type(cache).__name__}.moved does not keep its caches true: after a move, "
                f"partial(x, {i}) is {kept[i]:.6g}, but with caches built afresh by start it is "
                f"{fresh[i]:.6g}; compositecd.testing.check_smooth tests it further"
            )
        jit.spot_check(cache, "partial", lambda: self._samples(cache, x))

    def _samples(self, cache: Any, x: Array) -> list[tuple[Array, int]]:
        """Move x and its cache well away from any zeros, and give arguments for a few partials."""
        target = self.nudged(x, 0.3 * (1.0 + np.abs(x)) * np.cos(np.arange(len(x))))
        if math.isfinite(self.value(target)):
            _walk(cache, x, read_only(x), target)
        return [(read_only(x), i) for i in {0, 1 % len(x), len(x) // 2, len(x) - 1}]

    def confirm(self, measurement: Measurement) -> Measurement:
        if math.isfinite(measurement.value):
            self.audit(measurement, "partial")
        return measurement

    def start(self, point: Array) -> Start:
        cache = self.cache(point)
        squares = self._lipschitz(cache) if self.bounded else self.measure(point).squares
        return Start(cache, point.copy(), squares.copy(), self.bounded)

    def restriction(self) -> Restriction:
        return _CustomRestriction(self)


class _CustomRestriction(OpaqueRestriction):
    """Beside a part that has a Hessian, a convex one supplies its own by differences."""

    oracle: CustomOracle

    def __init__(self, oracle: CustomOracle) -> None:
        super().__init__(oracle)
        self.joins_hessian = oracle.convex and oracle.smooth.compiled
        self.constant = oracle.quadratic

    def hessian_cost(self) -> float:
        return _PARTIAL_COST * len(self.coordinates) ** 2

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        self._at = self.spread(measurement.point)

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        oracle, x = self.oracle, self._at.copy()
        _add_hessian(oracle.cache(x), x, read_only(x), oracle.upper, self.coordinates, first, out)
        return 1


@jit.kernel
def _value(cache: Any, x: Array) -> float:
    return float(cache.value(x))


@jit.kernel
def _gradient(cache: Any, x: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = cache.partial(x, i)


@jit.kernel
def _constants(cache: Any, out: Array) -> None:
    for i in range(len(out)):
        out[i] = cache.lipschitz(i)


def _move(cache: Any, writable: Array, x: Array, i: int, value: float) -> None:
    delta = value - x[i]
    writable[i] = value
    cache.moved(x, i, delta)


@jit.kernel
def _walk(cache: Any, writable: Array, x: Array, target: Array) -> None:
    for i in range(len(x)):
        _move(cache, writable, x, i, target[i])


def _beside(x: float, upper: float) -> float:
    """A point near x, for a difference of partials."""
    delta = max(1e-6 * abs(x), 1e-8)
    return x + delta if x + delta <= upper else x - delta


@jit.kernel
def _curvatures(
    cache: Any, writable: Array, x: Array, gradient: Array, upper: Array, out: Array
) -> None:
    for i in range(len(out)):
        curvature = cache.curvature(x, i, i)
        if curvature != curvature:
            old = x[i]
            _move(cache, writable, x, i, _beside(old, upper[i]))
            curvature = (cache.partial(x, i) - gradient[i]) / (x[i] - old)
            _move(cache, writable, x, i, old)
        out[i] = abs(curvature) if abs(curvature) < math.inf else 0.0


@jit.kernel
def _add_hessian(
    cache: Any, writable: Array, x: Array, upper: Array, some: Array, first: int, out: Array
) -> None:
    before = np.empty(len(some))
    for b in range(len(some)):
        before[b] = cache.partial(x, int(some[b]))
    for a in range(first, len(some)):
        i, old = int(some[a]), x[some[a]]
        _move(cache, writable, x, i, _beside(old, upper[i]))
        for b in range(a + 1):
            entry = (cache.partial(x, int(some[b])) - before[b]) / (x[i] - old)
            if abs(entry) < math.inf:
                out[a, b] += entry
                out[b, a] += entry if b < a else 0.0
        _move(cache, writable, x, i, old)
