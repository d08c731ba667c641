"""Losses of the residual z − y."""

import attrs

from compositecd.arrays import within
from compositecd.smooth.losses.base import Loss


@attrs.frozen
class Squared(Loss):
    """½(z − y)²."""

    quadratic = True

    def value(self, z: float, y: float) -> float:
        return 0.5 * (z - y) * (z - y)

    def derivative(self, z: float, y: float) -> float:
        return z - y

    def curvature(self, z: float, y: float) -> float:
        return 1.0

    def minimum(self, y: float) -> float:
        return 0.0

    def max_curvature(self) -> float:
        return 1.0


@attrs.frozen
class Huber(Loss):
    """½(z − y)² up to |z − y| = delta, and linear beyond."""

    delta: float = attrs.field(default=1.0, validator=within(0, strict=True))

    def value(self, z: float, y: float) -> float:
        slope = self.derivative(z, y)
        return slope * (z - y - 0.5 * slope)

    def derivative(self, z: float, y: float) -> float:
        return min(max(z - y, -self.delta), self.delta)

    def curvature(self, z: float, y: float) -> float:
        return 1.0 if abs(z - y) <= self.delta else 0.0

    def minimum(self, y: float) -> float:
        return 0.0

    def max_curvature(self) -> float:
        return 1.0


@attrs.frozen
class Expectile(Loss):
    """(z − y)², times tau where y is above z and 1 − tau elsewhere. At 0.5 it is `Squared`."""

    tau: float = attrs.field(default=0.5, validator=within(0, 1, strict=True))

    def value(self, z: float, y: float) -> float:
        return 0.5 * (z - y) * self.derivative(z, y)

    def derivative(self, z: float, y: float) -> float:
        return self.curvature(z, y) * (z - y)

    def curvature(self, z: float, y: float) -> float:
        return 2.0 * (self.tau if y > z else 1.0 - self.tau)

    def minimum(self, y: float) -> float:
        return 0.0

    def max_curvature(self) -> float:
        return 2.0 * max(self.tau, 1.0 - self.tau)
