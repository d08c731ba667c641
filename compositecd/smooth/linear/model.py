"""The linear model as users write it."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, brief, numeric, read_only, require_finite, vector
from compositecd.matrices import tiles
from compositecd.matrices.chunks import is_dask, is_streamed
from compositecd.matrices.frames import column_names, require_aligned
from compositecd.matrices.ingest import as_table, is_plain
from compositecd.smooth.base import Prepared
from compositecd.smooth.joint.tasks import TasksOracle
from compositecd.smooth.linear.data import Data
from compositecd.smooth.linear.oracle import LinearOracle
from compositecd.smooth.linear.streamed.inputs import Inputs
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
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
        require_aligned(X=self.X, y=self.y, weights=self.weights, offset=self.offset)
        if (inputs := self._streamed()) is not None:
            object.__setattr__(self, "_shape", (inputs.X.shape[1],))
            return
        data = self.data(check=True)
        object.__setattr__(self, "_shape", (data.X.shape[1], *data.outputs))

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def data(self, *, check: bool = False) -> Data:
        X = as_table("X", self.X, check=check)
        rows = X.shape[0]
        y, outputs = self._targets(rows)
        return Data(
            X,
            y,
            self._shares(rows),
            self._offset(rows, outputs),
            uniform=self.weights is None,
            intercept=bool(self.intercept),
            standardize=bool(self.standardize),
            names=column_names(self.X),
            outputs=outputs,
        )

    @property
    def _joint(self) -> Any:
        """The loss, if it brings its own oracle because it joins outputs or rows; else None."""
        return self.loss if hasattr(self.loss, "oracle") else None

    def _targets(self, rows: int) -> tuple[Array, tuple[int, ...]]:
        if self._joint is not None:
            y = self.loss.targets(self.y, rows)
            return y, self._joint.outputs(y, intercept=self.intercept)
        y = numeric("y", self.y)
        if y.ndim != 2 or y.shape[1] < 2:
            return self.loss.targets(y, rows), ()
        if len(y) != rows:
            raise ValueError(f"y has shape {y.shape}, but there are {rows} rows in X")
        require_finite("y", y)
        return read_only(np.array([self.loss.targets(task, rows) for task in y.T])), y.shape[1:]

    def _offset(self, rows: int, outputs: tuple[int, ...]) -> Array:
        if self.offset is None:
            return read_only(np.empty(0))
        offset = numeric("offset", self.offset)
        if not outputs or (offset.shape[1:] in ((), (1,)) and self._joint is None):
            offset = vector("offset", offset, rows, "rows in X")
            return read_only(np.tile(offset, outputs)) if outputs else offset
        if offset.shape != (rows, *outputs):
            raise ValueError(f"offset has shape {offset.shape}, but z has {(rows, *outputs)}")
        require_finite("offset", offset)
        return read_only(np.ascontiguousarray(offset.T, dtype=float).ravel())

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

    def _streamed(self) -> Inputs | None:
        """The arrays, if X is to be read in chunks."""
        if not is_streamed(self.X):
            return None
        if self._joint is None and (np.ndim(self.y) != 2 or np.shape(self.y)[1] == 1):
            return Inputs.of(self.X, y=self.y, weights=self.weights, offset=self.offset)
        if is_dask(self.X) or not is_plain(self.X):
            raise ValueError(
                "a loss that joins outputs or rows, or a y with several columns, cannot read X in "
                "chunks: pass an array in memory, or a contiguous float32 or float64 memmap"
            )
        return None

    def require_steps(self) -> None:
        if is_streamed(self.X) and not tiles.has_columns(self.X):
            raise ValueError(NO_COLUMNS)

    def oracle(self, workers: Workers) -> Oracle:
        if (inputs := self._streamed()) is None:
            return self._resident(workers)
        resident = (lambda: self._resident(workers)) if tiles.has_columns(self.X) else None
        return StreamedOracle(
            inputs, self.loss, workers, intercept=bool(self.intercept),
            standardize=bool(self.standardize), resident=resident,
        )  # fmt: skip

    def _resident(self, workers: Workers) -> Oracle:
        data = self.data()
        if self._joint is not None:
            return self._joint.oracle(data, workers)  # type: ignore[no-any-return]
        return (TasksOracle if data.outputs else LinearOracle)(data, self.loss, workers)
