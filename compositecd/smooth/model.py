"""The linear model as users write it."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import brief, flag
from compositecd.matrices.chunks import is_resident, is_streamed
from compositecd.matrices.frames import require_aligned
from compositecd.matrices.ingest import is_plain
from compositecd.smooth.base import Prepared
from compositecd.smooth.joint.tasks import TasksOracle
from compositecd.smooth.linear.data import Data, joins
from compositecd.smooth.linear.oracle import LinearOracle
from compositecd.smooth.linear.streamed.inputs import Inputs, NeedsAllRows
from compositecd.smooth.linear.streamed.oracle import NO_COLUMNS, StreamedOracle
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.losses.regression import Squared
from compositecd.smooth.oracle import Oracle
from compositecd.workers import Workers


@attrs.frozen(eq=False)
class LinearModel(Prepared):
    """The weighted mean of loss(z, y) over the rows, where z = X x + intercept + offset.

    With K columns in y, x has shape (p, K) and each row's loss is summed over them. `Multinomial`
    also gives x a column for each class.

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
            object.__setattr__(self, name, flag(name, getattr(self, name)))
        require_aligned(X=self.X, y=self.y, weights=self.weights, offset=self.offset)
        inputs = self._streamed()
        shape = self.data(check=True).shape if inputs is None else (inputs.X.shape[1],)
        object.__setattr__(self, "_shape", shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def data(self, *, check: bool = False) -> Data:
        return Data.of(
            self.X, self.y, self.loss, weights=self.weights, offset=self.offset,
            intercept=self.intercept, standardize=self.standardize, check=check,
        )  # fmt: skip

    def _streamed(self) -> Inputs | None:
        """The arrays, if X is to be read in chunks."""
        if not is_streamed(self.X):
            return None
        if not joins(self.loss) and (np.ndim(self.y) != 2 or np.shape(self.y)[1] == 1):
            return Inputs.of(self.X, y=self.y, weights=self.weights, offset=self.offset)
        if not (is_plain(self.X) or is_resident(self.X)):
            raise ValueError(
                "a loss that joins outputs or rows, or a y with several columns, cannot read X in "
                "chunks: pass an array in memory, or a contiguous float32 or float64 memmap"
            )
        return None

    def require_steps(self) -> None:
        if is_streamed(self.X) and not is_resident(self.X):
            raise ValueError(NO_COLUMNS)

    def oracle(self, workers: Workers) -> Oracle:
        if (inputs := self._streamed()) is None:
            return self._resident(workers)
        resident = (lambda: self._resident(workers)) if is_resident(self.X) else None
        try:
            return StreamedOracle(
                inputs, self.loss, workers, intercept=self.intercept,
                standardize=self.standardize, resident=resident,
            )  # fmt: skip
        except NeedsAllRows:
            if resident is None:
                raise
            return resident()

    def _resident(self, workers: Workers) -> Oracle:
        data = self.data()
        if data.shape != self.shape:  # Penalties and starts were checked against the old one.
            raise ValueError(
                f"X or y has changed, so that x has shape {data.shape} and no longer "
                f"{self.shape}: make a new LinearModel"
            )
        if joins(self.loss):
            return self.loss.oracle(data, workers)  # type: ignore[attr-defined,no-any-return]
        return (TasksOracle if data.outputs else LinearOracle)(data, self.loss, workers)
