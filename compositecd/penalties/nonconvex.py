"""Penalties that shrink large coefficients less than L1 does. Each prox is the global minimiser.

A weight multiplies the strength of its coordinate.
"""

import math
from typing import Any

import attrs

from compositecd.arrays import within
from compositecd.penalties.base import Penalty
from compositecd.penalties.terms import Expansion
from compositecd.penalties.weights import holding, weight, weights_field


class _Folded(Penalty):
    """An even function that is concave for x ≥ 0, written in terms of the size |x|."""

    __slots__ = ()

    convex, nonnegative = False, True
    strength: float
    weights: Any

    def cost(self, size: float, level: float) -> float:
        raise NotImplementedError

    def slope(self, size: float, level: float) -> float:
        raise NotImplementedError

    def candidates(self, size: float, step: float, level: float) -> tuple[float, float, float]:
        """Sizes among which, or zero, the prox lies."""
        raise NotImplementedError

    def value(self, x: float, i: int) -> float:
        return 0.0 if x == 0.0 else self.cost(abs(x), self.strength * weight(self.weights, i))

    def slopes(self, x: float, i: int) -> tuple[float, float]:
        slope = self.slope(abs(x), self.strength * weight(self.weights, i))
        return slope if x > 0.0 else -slope, -slope if x < 0.0 else slope

    def prox(self, v: float, step: float, i: int) -> float:
        level, size = self.strength * weight(self.weights, i), abs(v)
        best, least = 0.0, 0.0
        for x in self.candidates(size, step, level):
            if x > 0.0:
                # The difference from the best so far, which keeps its digits when both are near v.
                cost = step * self.cost(x, level)
                if cost - least + (x - best) * (0.5 * (x + best) - size) < 0.0:
                    best, least = x, cost
        return math.copysign(best, v) + 0.0

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        if self.weights is None:
            return super().expand(shape)
        table, weights = holding(self, shape)
        finite = attrs.evolve(self, weights=weights)  # type: ignore[misc]
        return Expansion(math.prod(shape), table, scalars=((finite, None),))


@attrs.frozen
class MCP(_Folded):
    """The minimax concave penalty: λ|x| − x²/(2·gamma) up to |x| = gamma·λ, then constant."""

    strength: float = attrs.field(validator=within(0))
    gamma: float = attrs.field(default=3.0, validator=within(0, strict=True))
    weights: Any = weights_field()

    def cost(self, size: float, level: float) -> float:
        size = min(size, self.gamma * level)
        return size * (level - 0.5 * size / self.gamma)

    def slope(self, size: float, level: float) -> float:
        return max(level - size / self.gamma, 0.0)

    def candidates(self, size: float, step: float, level: float) -> tuple[float, float, float]:
        inner = (size - step * level) / (1.0 - step / self.gamma) if step < self.gamma else 0.0
        return min(inner, size), size if size >= self.gamma * level else 0.0, 0.0


@attrs.frozen
class SCAD(_Folded):
    """λ|x| up to |x| = λ, then a parabola that levels off at |x| = gamma·λ, then constant."""

    strength: float = attrs.field(validator=within(0))
    gamma: float = attrs.field(default=3.7, validator=within(1, strict=True))
    weights: Any = weights_field()

    def cost(self, size: float, level: float) -> float:
        size = min(size, self.gamma * level)
        return level * size - 0.5 * max(size - level, 0.0) ** 2 / (self.gamma - 1.0)

    def slope(self, size: float, level: float) -> float:
        return min(level, max(self.gamma * level - size, 0.0) / (self.gamma - 1.0))

    def candidates(self, size: float, step: float, level: float) -> tuple[float, float, float]:
        room = self.gamma - 1.0
        bent = (room * size - step * self.gamma * level) / (room - step) if step < room else 0.0
        bent = bent if level <= bent <= self.gamma * level else 0.0
        return min(size - step * level, level), bent, size if size >= self.gamma * level else 0.0


@attrs.frozen
class LogSum(_Folded):
    """λ·log(1 + |x|/epsilon)."""

    strength: float = attrs.field(validator=within(0))
    epsilon: float = attrs.field(default=1.0, validator=within(0, strict=True))
    weights: Any = weights_field()

    def cost(self, size: float, level: float) -> float:
        return level * math.log1p(size / self.epsilon)

    def slope(self, size: float, level: float) -> float:
        return level / (self.epsilon + size)

    def candidates(self, size: float, step: float, level: float) -> tuple[float, float, float]:
        reach = size + self.epsilon
        square = reach * reach - 4.0 * step * level
        if square < 0.0:
            return 0.0, 0.0, 0.0
        return size - 2.0 * step * level / (reach + math.sqrt(square)), 0.0, 0.0


@attrs.frozen
class L0(_Folded):
    """λ for each nonzero coordinate."""

    strength: float = attrs.field(validator=within(0))
    weights: Any = weights_field()

    def cost(self, size: float, level: float) -> float:
        return level

    def slope(self, size: float, level: float) -> float:
        return math.inf if size == 0.0 and level > 0.0 else 0.0

    def candidates(self, size: float, step: float, level: float) -> tuple[float, float, float]:
        return size, 0.0, 0.0
