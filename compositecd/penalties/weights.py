"""Per-coordinate and per-group weights, from 0 (free) to infinity (held at zero)."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, brief, numeric, read_only, require_finite
from compositecd.penalties.separable import LOWER, UPPER

SAME_ARRAY = attrs.cmp_using(np.array_equal, require_same_type=False)


def _convert(value: Any) -> Array | None:
    if value is None:
        return None
    weights = np.array(numeric("the penalty's weights", value), dtype=float, order="C")
    require_finite("the penalty's weights", weights, infinite=True)
    if weights.ndim == 0 or (weights < 0).any():
        raise ValueError("the penalty's weights must be an array with no negative entries")
    return read_only(weights)


def weights_field() -> Any:
    return attrs.field(default=None, converter=_convert, repr=brief, eq=SAME_ARRAY, hash=False)


def weight(weights: Any, i: int) -> float:
    """Weight i, where None stands for ones."""
    if weights is None:
        return 1.0
    if i >= weights.size:
        raise IndexError("a penalty has fewer weights than coordinates")
    return weights.flat[i]  # type: ignore[no-any-return]


def scaled(weight: float, value: float) -> float:
    """weight·value, where an infinite weight costs nothing at zero."""
    return 0.0 if value == 0.0 else weight * value


def holding(weights: Array) -> tuple[Array, Array]:
    """Split off infinite weights: a table whose bounds hold those at zero, and finite weights."""
    held = np.isinf(weights)
    table = np.zeros((len(weights), 4))
    table[:, LOWER], table[:, UPPER] = np.where(held, 0.0, -math.inf), np.where(held, 0.0, math.inf)
    return table, np.where(held, 0.0, weights)
