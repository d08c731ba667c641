"""A linear model's inputs, checked for one solve."""

from typing import Any

import attrs

from compositecd.arrays import Array


@attrs.frozen(eq=False)
class Data:
    X: Any
    y: Array
    """As the loss takes it. A multi-task y has a row for each task."""
    weights: Array
    """They sum to 1."""
    offset: Array
    """Empty if there is none. With several outputs, theirs follow one another."""
    uniform: bool
    intercept: bool
    standardize: bool
    names: list[Any] | None
    outputs: tuple[int, ...] = ()
    """The shape of one row's prediction."""
