"""Penalties that keep or drop whole groups."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import brief, within
from compositecd.blocks import norm
from compositecd.penalties.base import GroupPenalty
from compositecd.penalties.bound import shrink
from compositecd.penalties.terms import Expansion
from compositecd.penalties.weights import scaled, weight, weights_field


class _Euclidean(GroupPenalty):
    __slots__ = ()

    proportional = nonnegative = True
    weights: Any

    def levels(self) -> tuple[float, float]:
        """The multiples of ‖x‖₁ and of weight·‖x‖₂."""
        raise NotImplementedError

    def value(self, x: Any, i: int) -> float:
        l1, l2 = self.levels()
        total = scaled(self._level(l2, i), norm(x))
        for entry in x:
            total += l1 * abs(entry)
        return total

    def prox(self, v: Any, step: float, i: int) -> Any:
        l1, l2 = self.levels()
        x = np.empty(len(v))
        for k in range(len(v)):
            x[k] = shrink(v[k], step * l1)
        length, cut = norm(x), step * self._level(l2, i)
        for k in range(len(v)):
            x[k] = x[k] * (1.0 - cut / length) if length > cut else 0.0
        return x

    def derivatives(self, x: Any, i: int, gradient: Any, hessian: Any) -> bool:
        l1, l2 = self.levels()
        length = norm(x)
        bend = self._level(l2, i) / length
        for a in range(len(x)):
            gradient[a] = bend * x[a] + math.copysign(l1, x[a])
            for b in range(len(x)):
                hessian[a, b] = bend * ((a == b) - (x[a] / length) * (x[b] / length))
        return l1 > 0.0

    def radii(self, count: int) -> Any:
        """For each group, a length of partials against which it surely stays at zero."""
        l1, l2 = self.levels()
        return np.full(count, l1) + (l2 if self.weights is None or l2 == 0 else l2 * self.weights)

    def _level(self, l2: float, i: int) -> float:
        share = weight(self.weights, i)
        return l2 * share if share < math.inf else share

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        expansion = super().expand(shape)
        count = expansion.groups[0][1].n
        if self.weights is not None and self.weights.shape != (count,):
            raise ValueError(
                f"{type(self).__name__}'s weights has shape {self.weights.shape}, "
                f"but there are {count} groups"
            )
        return expansion


@attrs.frozen(eq=False)
class GroupL2(_Euclidean):
    """strength·weight·‖x‖₂ on each group: the group lasso. Weights are 1 unless given."""

    strength: float = attrs.field(validator=within(0))
    groups: Any = attrs.field(default=None, repr=brief)
    weights: Any = weights_field()

    def levels(self) -> tuple[float, float]:
        return 0.0, self.strength


@attrs.frozen(eq=False)
class SparseGroup(_Euclidean):
    """strength·(l1_ratio·‖x‖₁ + (1 − l1_ratio)·weight·‖x‖₂) on each group."""

    strength: float = attrs.field(validator=within(0))
    groups: Any = attrs.field(default=None, repr=brief)
    l1_ratio: float = attrs.field(default=0.5, validator=within(0, 1))
    weights: Any = weights_field()

    def levels(self) -> tuple[float, float]:
        return self.strength * self.l1_ratio, self.strength * (1.0 - self.l1_ratio)
