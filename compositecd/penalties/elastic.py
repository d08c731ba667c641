"""L1, ridge and bounds: the penalties that the normal form holds as plain numbers."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, within
from compositecd.penalties.base import Penalty
from compositecd.penalties.bound import LOWER, UPPER, shrink
from compositecd.penalties.terms import Expansion
from compositecd.penalties.weights import (
    array_field,
    holding,
    owned,
    per_coordinate,
    scaled,
    weight,
    weights_field,
)


class _Tabulated(Penalty):
    __slots__ = ()

    proportional = nonnegative = True

    def table(self, shape: tuple[int, ...]) -> Array:
        raise NotImplementedError

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        cls = type(self)
        if cls.value.__module__ != __name__ or cls.prox.__module__ != __name__:
            return super().expand(shape)  # A subclass has changed what the table describes.
        return Expansion(math.prod(shape), self.table(shape))


class _Elastic(_Tabulated):
    __slots__ = ()

    weights: Any

    def levels(self) -> tuple[float, float]:
        """The multiples of |x| and of ½x²."""
        raise NotImplementedError

    def value(self, x: float, i: int) -> float:
        l1, l2 = self.levels()
        return scaled(weight(self.weights, i), l1 * abs(x) + 0.5 * l2 * x * x)

    def prox(self, v: float, step: float, i: int) -> float:
        l1, l2 = self.levels()
        step *= weight(self.weights, i)
        return shrink(v, step * l1) / (1.0 + step * l2) if step < math.inf else 0.0

    def table(self, shape: tuple[int, ...]) -> Array:
        if self.weights is None:
            return np.array([[*self.levels(), -math.inf, math.inf]])
        table, weights = holding(self, shape)
        table[:, :LOWER] = np.outer(weights, self.levels())
        return table


@attrs.frozen
class L1(_Elastic):
    """strength·weightᵢ·|x|: the lasso. A weight of 0 frees a coordinate; infinity zeroes it."""

    strength: float = attrs.field(validator=within(0))
    weights: Any = weights_field()

    def levels(self) -> tuple[float, float]:
        return self.strength, 0.0


@attrs.frozen
class L2(_Elastic):
    """½·strength·weightᵢ·x²: ridge."""

    strength: float = attrs.field(validator=within(0))
    weights: Any = weights_field()

    def levels(self) -> tuple[float, float]:
        return 0.0, self.strength


@attrs.frozen
class ElasticNet(_Elastic):
    """strength·weightᵢ·(l1_ratio·|x| + ½·(1 − l1_ratio)·x²)."""

    strength: float = attrs.field(validator=within(0))
    l1_ratio: float = attrs.field(default=0.5, validator=within(0, 1))
    weights: Any = weights_field()

    def levels(self) -> tuple[float, float]:
        return self.strength * self.l1_ratio, self.strength * (1.0 - self.l1_ratio)


def _bound(name: str, absent: float) -> Any:
    def convert(value: Any) -> Array:
        bound = owned(name, absent if value is None else value)
        if (bound == -absent).any():
            raise ValueError(f"{name} cannot be {-absent}")
        return bound

    return array_field(absent, convert)


@attrs.frozen
class Box(_Tabulated):
    """lower ≤ x ≤ upper. Each is a number or an array; None or an infinity is no bound."""

    lower: Any = _bound("Box's lower", -math.inf)
    upper: Any = _bound("Box's upper", math.inf)

    def __attrs_post_init__(self) -> None:
        if self.lower.ndim and self.upper.ndim and self.lower.shape != self.upper.shape:
            raise ValueError(
                f"Box's lower has shape {self.lower.shape}, but upper has {self.upper.shape}"
            )
        for i in np.flatnonzero(self.lower > self.upper)[:1]:
            raise ValueError(f"Box's bounds cross: lower is above upper at coordinate {i}")

    def value(self, x: float, i: int) -> float:
        return 0.0 if self.prox(x, 1.0, i) == x else math.inf

    def prox(self, v: float, step: float, i: int) -> float:
        lower = self.lower.flat[i if self.lower.ndim else 0]
        return float(min(max(v, lower), self.upper.flat[i if self.upper.ndim else 0]))

    def table(self, shape: tuple[int, ...]) -> Array:
        lower = per_coordinate("Box's lower", self.lower, shape)
        upper = per_coordinate("Box's upper", self.upper, shape)
        table = np.zeros((max(len(lower), len(upper)), 4))
        table[:, LOWER], table[:, UPPER] = lower, upper
        return table


@attrs.frozen
class NonNegative(_Tabulated):
    """x ≥ 0."""

    def value(self, x: float, i: int) -> float:
        return 0.0 if x >= 0.0 else math.inf

    def prox(self, v: float, step: float, i: int) -> float:
        return max(v, 0.0)

    def table(self, shape: tuple[int, ...]) -> Array:
        return np.array([[0.0, 0.0, 0.0, math.inf]])
