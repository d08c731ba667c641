"""Losses for two classes, labelled {0, 1} or {−1, 1}."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.smooth.losses.base import Loss, require


class _Binary(Loss):
    __slots__ = ()

    def targets(self, y: Any, rows: int) -> Array:
        y = super().targets(y, rows)
        other = -1.0 if y.min() == -1.0 else 0.0
        return require(self, (y == 1.0) | (y == other), y, "labelled {0, 1} or {-1, 1}")

    def minimum(self, y: float) -> float:
        return 0.0


def _sign(y: float) -> float:
    return 1.0 if y > 0.0 else -1.0


@attrs.frozen
class Logistic(_Binary):
    """log(1 + exp(−y·z)), for y as ±1."""

    def value(self, z: float, y: float) -> float:
        return max(-_sign(y) * z, 0.0) + math.log1p(math.exp(-abs(z)))

    def derivative(self, z: float, y: float) -> float:
        small, sign = math.exp(-abs(z)), _sign(y)
        return -sign * (small if sign * z > 0.0 else 1.0) / (1.0 + small)

    def curvature(self, z: float, y: float) -> float:
        small = math.exp(-abs(z))
        return small / ((1.0 + small) * (1.0 + small))

    def max_curvature(self) -> float:
        return 0.25

    def mean(self, z: Array) -> Array:
        return np.exp(-np.logaddexp(0.0, -z))


@attrs.frozen
class SquaredHinge(_Binary):
    """max(0, 1 − y·z)², for y as ±1."""

    def value(self, z: float, y: float) -> float:
        return max(1.0 - _sign(y) * z, 0.0) ** 2

    def derivative(self, z: float, y: float) -> float:
        return -2.0 * _sign(y) * max(1.0 - _sign(y) * z, 0.0)

    def curvature(self, z: float, y: float) -> float:
        return 2.0 if _sign(y) * z < 1.0 else 0.0

    def max_curvature(self) -> float:
        return 2.0
