"""Negative log-likelihoods with mean exp(z), without the terms that do not depend on z."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, within
from compositecd.smooth.losses.base import Loss, require


class _LogLink(Loss):
    __slots__ = ()

    def minimum(self, y: float) -> float:
        return self.value(math.log(y), y) if y > 0.0 else 0.0

    def mean(self, z: Array) -> Array:
        return np.exp(z)

    def targets(self, y: Any, rows: int) -> Array:
        y = super().targets(y, rows)
        return require(self, y >= 0.0, y, "that is not negative")


@attrs.frozen
class Poisson(_LogLink):
    """exp(z) − y·z."""

    def value(self, z: float, y: float) -> float:
        return np.exp(z) - y * z  # type: ignore[no-any-return]

    def derivative(self, z: float, y: float) -> float:
        return np.exp(z) - y  # type: ignore[no-any-return]

    def curvature(self, z: float, y: float) -> float:
        return np.exp(z)  # type: ignore[no-any-return]


@attrs.frozen
class Gamma(_LogLink):
    """y·exp(−z) + z, for positive y."""

    def value(self, z: float, y: float) -> float:
        return self.curvature(z, y) + z

    def derivative(self, z: float, y: float) -> float:
        return 1.0 - self.curvature(z, y)

    def curvature(self, z: float, y: float) -> float:
        return y * np.exp(-z)  # type: ignore[no-any-return]

    def targets(self, y: Any, rows: int) -> Array:
        y = super().targets(y, rows)
        return require(self, y > 0.0, y, "that is positive")


@attrs.frozen
class Tweedie(_LogLink):
    """y·exp((1 − p)z)/(p − 1) + exp((2 − p)z)/(2 − p), for a power p strictly between 1 and 2.

    Targets may be zero. `Poisson` and `Gamma` are the powers 1 and 2.
    """

    power: float = attrs.field(default=1.5, validator=within(1, 2, strict=True))

    def _terms(self, z: float, y: float) -> tuple[float, float]:
        # A target of zero must not meet an infinite factor.
        return y * np.exp((1.0 - self.power) * z * (y > 0.0)), np.exp((2.0 - self.power) * z)

    def value(self, z: float, y: float) -> float:
        falling, rising = self._terms(z, y)
        return falling / (self.power - 1.0) + rising / (2.0 - self.power)

    def derivative(self, z: float, y: float) -> float:
        falling, rising = self._terms(z, y)
        return rising - falling

    def curvature(self, z: float, y: float) -> float:
        falling, rising = self._terms(z, y)
        return (self.power - 1.0) * falling + (2.0 - self.power) * rising


@attrs.frozen
class NegativeBinomial(_LogLink):
    """(y + 1/alpha)·log(1 + alpha·exp(z)) − y·z: counts with variance mean + alpha·mean²."""

    alpha: float = attrs.field(default=1.0, validator=within(0, strict=True))

    def value(self, z: float, y: float) -> float:
        odds = z + math.log(self.alpha)
        tail = math.log1p(math.exp(-abs(odds)))  # Arranged so that large counts cancel no digits.
        return y * (tail + max(-z, math.log(self.alpha))) + (tail + max(odds, 0.0)) / self.alpha

    def _share(self, z: float) -> float:
        return 1.0 / (1.0 + np.exp(-z) / self.alpha)  # type: ignore[no-any-return]

    def derivative(self, z: float, y: float) -> float:
        return self._share(z) / self.alpha - y / (1.0 + self.alpha * np.exp(z))  # type: ignore[no-any-return]

    def curvature(self, z: float, y: float) -> float:
        return (y + 1.0 / self.alpha) * self._share(z) / (1.0 + self.alpha * np.exp(z))  # type: ignore[no-any-return]
