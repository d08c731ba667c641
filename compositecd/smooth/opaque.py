"""What the oracles for users' own code share: scales, a spot check and a restriction."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd.arrays import Array, summing_error
from compositecd.smooth.oracle import Growth, Measurement, Oracle, Restriction
from compositecd.smooth.rays import runs_off

_UNKNOWN_TERMS = 1000  # How many a user's own sums are taken to have.


class OpaqueOracle(Oracle):
    """For a g known only through code that the user wrote."""

    def __init__(self, smooth: Any, size: int) -> None:
        self.smooth, self.shape = smooth, (size,)
        self.convex, self.floor = bool(smooth.convex), float(smooth.lower_bound)
        self.lower: Array = np.full(size, -math.inf)
        self.upper: Array = np.full(size, math.inf)
        self.probes = np.random.Generator(np.random.SFC64(0))
        self._least_energy = self._first_scale = math.nan
        self._first_height = 0.0
        self._origin: Array = np.zeros(size)
        self.precision = summing_error(size, _UNKNOWN_TERMS)

    def confine(self, bounds: Callable[[], Array]) -> None:
        self.lower, self.upper = bounds()

    def restriction(self) -> Restriction:
        return OpaqueRestriction(self)

    def measured(self, point: Array, value: float, gradient: Array, squares: Array) -> Measurement:
        if not math.isfinite(value):
            return Measurement(point, math.inf, gradient, squares, 1.0, 1.0)
        height = value - self.floor if self.floor > -math.inf else abs(value)
        # A constant added to g must not loosen the test, nor a minimum of 0 at 0 make it endless.
        extent = 0.5 * float((squares * point).dot(point))
        energy = max(min(height, extent), 1e-6 * height)
        if math.isnan(self._least_energy):
            self._least_energy, self._origin = 1e-18 * max(energy, 0.0), point.copy()
            self._first_height = height
            self._first_scale = abs(value) + float(np.abs(gradient).dot(1.0 + np.abs(point)))
        if height < -1e-12 * (abs(self.floor) + self._first_scale):
            raise ValueError(
                f"{type(self.smooth).__name__}'s lower_bound is {self.floor:.6g}, but its value "
                f"reached {value:.6g}"
            )
        return Measurement(point, value, gradient, squares, 1.0, max(energy, self._least_energy))

    @property
    def baseline(self) -> float:
        return self._first_height

    def recession(self, point: Array, rising: Array, falling: Array, along: Growth) -> str | None:
        return runs_off(self.value, point, self._origin, self._first_scale, rising, falling)

    def nudged(self, point: Array, move: Array) -> Array:
        """point + move, reflected where that would leave the bounds, and then kept inside them."""
        trial = point + move
        trial = np.where((trial > self.upper) | (trial < self.lower), point - move, trial)
        np.minimum(np.maximum(trial, self.lower), self.upper, out=trial)
        return trial

    def scatter(self) -> Array:
        """Random signs, with sizes from 0.5 to 1.5 so that their sums rarely cancel."""
        draws = 2.0 * self.probes.random(len(self.lower)) - 1.0
        return draws + np.copysign(0.5, draws)

    def audit(self, at: Measurement, method: str) -> None:
        """Raise if the gradient disagrees with differences of g along a scattered direction."""
        reach = np.sqrt((max(at.energy, 1e-6 * abs(at.value)) or 1.0) / (at.squares + 1e-300))
        reach = np.minimum(reach, np.abs(at.point) + 1.0)
        direction = self.nudged(at.point, 1e-2 * reach * self.scatter()) - at.point
        terms = at.gradient * direction
        claimed, typical = float(terms.sum()), math.sqrt(terms.dot(terms))

        def rise(share: float) -> float:
            return self.value(at.point + share * direction) - at.value

        # Near an exact fit, g's small residuals still carry the rounding of its large terms.
        terms_size = float(np.abs(at.point) @ np.sqrt(at.squares))
        size = abs(at.value) + math.sqrt(abs(at.value)) * terms_size
        found = contradiction(rise, claimed, 1e-3 * typical, size)
        if found is not None:
            raise ValueError(
                f"{type(self.smooth).__name__}'s {method} is not the derivative of its value: "
                f"along one direction it gives a slope of {claimed:.6g}, but values give "
                f"{found:.6g}; compositecd.testing.check_smooth finds the coordinate"
            )


def contradiction(
    rise: Callable[[float], float], claimed: float, slack: float, level: float
) -> float | None:
    """The slope of `rise` at 0, if steps of three lengths agree that it is not `claimed`.

    Noise, kinks and edges of the domain make them differ, and so prove nothing. `level` is the
    size of the values whose differences `rise` returns.
    """
    slopes = []
    for share in (1e-2, 1.3e-3, 1.7e-4):
        near, far = rise(share), rise(2 * share)
        slopes.append((4 * near - far) / (2 * share))
        error = abs(slopes[-1] - claimed)
        if not (near and error > slack + (abs(far - 2 * near) + 1e-14 * level) / share):
            if len(slopes) == 1 or not error > slack:
                return None
        if not abs(slopes[-1] - slopes[0]) < 0.1 * abs(slopes[0] - claimed):
            return None
    return slopes[0]


class OpaqueRestriction(Restriction):
    opaque = True

    def select(self, coordinates: Array) -> None:
        super().select(coordinates)
        size = self.oracle.size
        self.pass_cost = 20.0 * size
        self._all = len(coordinates) == size and bool((coordinates == np.arange(size)).all())

    def measure(self, x: Array) -> Measurement:
        return self.oracle.measure(x) if self._all else super().measure(x)

    def narrowed(self, whole: Measurement, error: float = 0.0) -> Measurement:
        return whole if self._all else super().narrowed(whole, error)

    def snapshot(self, measurement: Measurement) -> Any:
        return measurement if self._all else super().snapshot(measurement)
