"""The oracle for a user's subclass of `Smooth`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, count, read_only
from compositecd.smooth.oracle import Measurement, Oracle, Start


class OpaqueOracle(Oracle):
    """For a g known only through code that the user wrote."""

    def __init__(self, smooth: Any) -> None:
        self.smooth = smooth
        self.shape = (count(f"{type(smooth).__name__}'s size", getattr(smooth, "size", None)),)
        self.convex, self.floor = smooth.convex, float(smooth.lower_bound)
        self.lower: Array = np.full(self.size, -math.inf)
        self.upper: Array = np.full(self.size, math.inf)
        self._least_energy = math.nan

    def confine(self, bounds: Callable[[], Array]) -> None:
        self.lower, self.upper = bounds()

    def measured(self, point: Array, value: float, gradient: Array, squares: Array) -> Measurement:
        height = value - self.floor if self.floor > -math.inf else abs(value)
        # A constant added to g must not loosen the test, nor a minimum of 0 at 0 make it endless.
        extent = 0.5 * float(squares @ (point * point))
        energy = max(min(height, extent), 1e-6 * height)
        if math.isnan(self._least_energy):
            self._least_energy = 1e-18 * energy
        return Measurement(point, value, gradient, squares, 1.0, max(energy, self._least_energy))

    def audit(self, at: Measurement, value: Callable[[Array], float], method: str) -> None:
        """Raise if the gradient disagrees with differences of g along a scattered direction."""
        signs = np.where(np.random.default_rng(0).random(self.size) < 0.5, -1.0, 1.0)
        reach = np.sqrt(max(at.energy, 1e-6 * abs(at.value)) / np.maximum(at.squares, 1e-300))
        reach = np.minimum(np.where(at.squares > 0, reach, 1.0), np.abs(at.point) + 1.0)
        room = np.where(signs > 0, self.upper - at.point, at.point - self.lower)
        signs = np.where(room < 1e-2 * reach, -signs, signs)
        direction = np.clip(at.point + 1e-2 * signs * reach, self.lower, self.upper) - at.point
        claimed = float(at.gradient @ direction)
        typical = float(np.linalg.norm(at.gradient * direction))
        for share in (1e-2, 1e-4, 1e-6):
            near, far = (value(at.point + k * share * direction) - at.value for k in (1, 2))
            found = (4 * near - far) / (2 * share)
            slack = 1e-3 * typical + (abs(far - 2 * near) + 1e-13 * abs(at.value)) / share
            if not abs(found - claimed) > slack:
                return
        raise ValueError(
            f"{type(self.smooth).__name__}'s {method} is not the derivative of its value: along "
            f"one direction it gives a slope of {claimed:.6g}, but values give {found:.6g}; "
            "compositecd.testing.check_smooth finds the coordinate"
        )


class CustomOracle(OpaqueOracle):
    def __init__(self, smooth: Any, *, bounded: bool) -> None:
        super().__init__(smooth)
        self.quadratic = smooth.quadratic
        self.bounded = bounded
        self.direct = bounded and smooth.compiled
        self.max_curvature = 1.0 if bounded else math.inf
        self._audits = 0

    def _cache(self, point: Array) -> Any:
        cache = self.smooth.start(read_only(point.copy()))
        if cache is None:
            raise TypeError(f"{type(self.smooth).__name__}.start must return a copy with caches")
        return cache

    def value(self, point: Array) -> float:
        return _value(self._cache(point), read_only(point))

    def measure(self, point: Array) -> Measurement:
        cache, x = self._cache(point), point.copy()
        gradient, squares = np.empty(self.size), np.empty(self.size)
        _gradient(cache, read_only(x), gradient)
        value = _value(cache, read_only(x))
        if self.bounded:
            _constants(cache, squares)
            if not (np.isfinite(squares) & (squares >= 0)).all():
                raise ValueError(
                    f"{type(cache).__name__}.lipschitz must be finite and not negative"
                )
        else:
            _curvatures(cache, x, read_only(x), gradient, self.upper, squares)
        measurement = self.measured(point, value, gradient, squares)
        if self._audits < 2 and math.isfinite(value):  # A start such as 0 can hide a mistake.
            self._audits += 1
            self.audit(measurement, self.value, "partial")
        return measurement

    def start(self, point: Array) -> Start:
        return Start(self._cache(point), point.copy(), self.measure(point).squares, self.bounded)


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


@jit.kernel
def _curvatures(
    cache: Any, writable: Array, x: Array, gradient: Array, upper: Array, out: Array
) -> None:
    for i in range(len(out)):
        curvature = cache.curvature(x, i, i)
        if curvature != curvature:
            old = x[i]
            delta = 1e-6 * abs(old) if abs(old) > 1e-6 else 1e-8
            delta = delta if old + delta <= upper[i] else -delta
            writable[i] = old + delta
            cache.moved(x, i, delta)
            curvature = (cache.partial(x, i) - gradient[i]) / delta
            writable[i] = old
            cache.moved(x, i, -delta)
        out[i] = abs(curvature) if abs(curvature) < math.inf else 0.0
