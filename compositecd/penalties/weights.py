"""Array parameters of penalties, such as weights from 0 (free) to infinity (held at zero)."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, brief, numeric, positional, read_only, require_finite
from compositecd.penalties.bound import LOWER, UPPER


def owned(name: str, value: Any) -> Array:
    """A private copy of a parameter, so that a penalty is a frozen value. It may be infinite."""
    array = np.array(numeric(name, positional(name, value)), float, order="C")
    require_finite(name, array, infinite=True)
    return read_only(array)


def array_field(default: Any, converter: Callable[[Any], Any]) -> Any:
    same = attrs.cmp_using(np.array_equal, require_same_type=False)
    return attrs.field(default=default, converter=converter, repr=brief, eq=same, hash=False)


def _weights(value: Any) -> Array | None:
    if value is None:
        return None
    weights = owned("the penalty's weights", value)
    if weights.ndim == 0 or (weights < 0).any():
        raise ValueError("the penalty's weights must be an array with no negative entries")
    return weights


def weights_field() -> Any:
    return array_field(None, _weights)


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


def per_coordinate(name: str, values: Array, shape: tuple[int, ...]) -> Array:
    """A parameter as one entry, or one for each entry of x. A vector gives one for each row."""
    if values.ndim == 0:
        return values.reshape(1)
    if values.shape == shape or values.shape == (math.prod(shape),):
        return values.ravel()
    if values.shape in (shape[:1], (shape[0], 1)):
        return np.repeat(values, math.prod(shape[1:]))
    raise ValueError(f"{name} has shape {values.shape}, but applies to an x of shape {shape}")


def holding(penalty: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Split off infinite weights: a table whose bounds hold those at zero, and finite weights."""
    weights = per_coordinate(f"{type(penalty).__name__}'s weights", penalty.weights, shape)
    held = np.isinf(weights)
    table = np.zeros((len(weights), 4))
    table[:, LOWER], table[:, UPPER] = np.where(held, 0.0, -math.inf), np.where(held, 0.0, math.inf)
    return table, np.where(held, 0.0, weights)
