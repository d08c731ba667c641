"""A linear model's inputs, checked for one solve."""

from typing import Any

import attrs

from compositecd.arrays import Array


@attrs.frozen(eq=False)
class Data:
    X: Any
    y: Array
    weights: Array
    """They sum to 1."""
    offset: Array
    """Empty if there is none."""
    uniform: bool
    intercept: bool
    standardize: bool
    names: list[Any] | None
