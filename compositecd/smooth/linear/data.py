"""A linear model's inputs, checked for one solve."""

from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, numeric, read_only, require_finite, row_weights, vector
from compositecd.matrices.frames import column_names
from compositecd.matrices.ingest import as_table
from compositecd.smooth.losses.base import Loss


@attrs.frozen(eq=False)
class Data:
    X: Any
    y: Array
    """As the loss takes it. A multi-task y has a row for each task."""
    weights: Array
    """They sum to 1."""
    offset: Array
    """Empty if there is none. With several outputs, theirs follow one another."""
    given_weights: Any
    """As the user gave them, or None."""
    intercept: bool
    standardize: bool
    names: list[Any] | None
    outputs: tuple[int, ...] = ()
    """The shape of one row's prediction."""

    @classmethod
    def of(
        cls, X: Any, y: Any, loss: Loss, *, weights: Any, offset: Any, intercept: bool,
        standardize: bool, check: bool,
    ) -> Data:  # fmt: skip
        """From a user's arguments. `check` is as for `as_table`."""
        table = as_table("X", X, check=check)
        rows = table.shape[0]
        y, outputs = _targets(y, loss, rows, intercept)
        return cls(
            table, y, _shares(weights, rows), _offset(offset, loss, rows, outputs),
            weights, intercept, standardize, column_names(X), outputs,
        )  # fmt: skip

    @property
    def uniform(self) -> bool:
        return self.given_weights is None

    @property
    def observations(self) -> float:
        """How many rows the data stand for: whole weights are counts, and 0 drops a row."""
        if self.uniform:
            return len(self.weights)
        given = vector("weights", self.given_weights)
        return float(given.sum() if (given == given.round()).all() else np.count_nonzero(given))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of x."""
        return (self.X.shape[1], *self.outputs)


def joins(loss: Loss) -> bool:
    """Whether the loss joins outputs or rows, and so has its own `outputs` and `oracle`."""
    return hasattr(loss, "oracle")


def _targets(y: Any, loss: Any, rows: int, intercept: bool) -> tuple[Array, tuple[int, ...]]:
    if joins(loss):
        y = targets_of(loss, y, rows)
        return y, loss.outputs(y, intercept=intercept)
    y = numeric("y", y)
    if y.ndim != 2 or y.shape[1] < 2:
        return in_range(targets_of(loss, y, rows)), ()
    if len(y) != rows:
        raise ValueError(f"y has shape {y.shape}, but there are {rows} rows in X")
    require_finite("y", y)
    tasks = np.array([targets_of(loss, task, rows) for task in y.T])
    return read_only(in_range(tasks)), y.shape[1:]


def targets_of(loss: Loss, y: Any, rows: int) -> Array:
    """`loss.targets`, checked if a user wrote it, since compiled code trusts its length."""
    targets = loss.targets(y, rows)
    if jit.is_builtin(loss):
        return targets
    name = f"what {type(loss).__name__}.targets returns"
    if not joins(loss):
        return vector(name, targets, rows, "rows in X")
    if (length := np.shape(targets)[-1]) != rows:
        raise ValueError(f"{name} has {length} entries, but there are {rows} rows in X")
    return targets


def in_range(y: Array) -> Array:
    """y, unless its squares would overflow, or vanish and so make any x seem to fit."""
    size = max(y.max(), -y.min())
    if size > 1e100 or 0 < size < 1e-100:
        raise ValueError(f"y's largest size is {size:.3g}, outside 1e-100 to 1e100: rescale it")
    return y


def _offset(offset: Any, loss: Loss, rows: int, outputs: tuple[int, ...]) -> Array:
    if offset is None:
        return read_only(np.empty(0))
    offset = numeric("offset", offset)
    if not outputs or (offset.shape[1:] in ((), (1,)) and not joins(loss)):
        shared = vector("offset", offset, rows, "rows in X")
        return read_only(np.tile(shared, outputs)) if outputs else shared
    if offset.shape != (rows, *outputs):
        raise ValueError(f"offset has shape {offset.shape}, but z has {(rows, *outputs)}")
    require_finite("offset", offset)
    return read_only(np.ascontiguousarray(offset.T, dtype=float).ravel())


def _shares(weights: Any, rows: int) -> Array:
    if weights is None:
        return read_only(np.full(rows, 1.0 / rows))
    given = row_weights("weights", weights, rows)
    if (heaviest := given.max()) == 0:
        raise ValueError("weights are all zero")
    shares = given / heaviest  # Their own sum may overflow.
    return read_only(shares / shares.sum())
