"""The linear model as users write it."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, brief, read_only, vector
from compositecd.matrices.frames import column_names
from compositecd.matrices.ingest import as_table
from compositecd.smooth.base import Prepared
from compositecd.smooth.linear.data import Data
from compositecd.smooth.linear.oracle import LinearOracle
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.losses.regression import Squared
from compositecd.smooth.oracle import Oracle
from compositecd.workers import Workers


@attrs.frozen(eq=False)
class LinearModel(Prepared):
    """The weighted mean of loss(z, y) over the rows, where z = X x + intercept + offset.

    The intercept is never penalised. With `standardize`, penalties act on each coefficient
    times its column's weighted standard deviation; x and its bounds stay in X's own units.
    The arrays are kept by reference, never changed, and read afresh by each solve.
    """

    X: Any = attrs.field(repr=brief)
    y: Any = attrs.field(repr=brief)
    loss: Loss = attrs.field(factory=Squared)
    weights: Any = attrs.field(default=None, kw_only=True, repr=brief)
    offset: Any = attrs.field(default=None, kw_only=True, repr=brief)
    intercept: bool = attrs.field(default=False, kw_only=True)
    standardize: bool = attrs.field(default=False, kw_only=True)
    _shape: tuple[int, ...] = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.loss, Loss):
            raise TypeError(f"loss must be an instance such as cd.Logistic(), not {self.loss!r}")
        for name in ("intercept", "standardize"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
        object.__setattr__(self, "_shape", (self.data(check=True).X.shape[1],))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def data(self, *, check: bool = False) -> Data:
        X = as_table("X", self.X, check=check)
        rows = X.shape[0]
        offset = np.empty(0) if self.offset is None else self.offset
        return Data(
            X,
            self.loss.targets(self.y, rows),
            self._shares(rows),
            vector("offset", offset, 0 if self.offset is None else rows, "rows in X"),
            uniform=self.weights is None,
            intercept=bool(self.intercept),
            standardize=bool(self.standardize),
            names=column_names(self.X),
        )

    def _shares(self, rows: int) -> Array:
        if self.weights is None:
            return read_only(np.full(rows, 1.0 / rows))
        weights = vector("weights", self.weights, rows, "rows in X")
        if weights.min() < 0:
            raise ValueError(f"weights cannot be negative, but row {weights.argmin()}'s is")
        if weights.max() == 0:
            raise ValueError("weights are all zero")
        weights = weights / weights.max()
        return read_only(weights / weights.sum())

    def oracle(self, workers: Workers) -> Oracle:
        return LinearOracle(self.data(), self.loss, workers)
