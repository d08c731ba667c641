"""From survival data as users hold it to times and statuses."""

from typing import Any

import numpy as np

from compositecd.arrays import Array, read_only, vector
from compositecd.matrices.frames import is_frame


def times_and_statuses(y: Any, rows: int) -> Array:
    """Two rows: each time, and 1 for an event or 0 for censoring.

    The time comes first in y, unless only the first column can be the status.
    """
    first, second = _columns(y, rows)
    if first.dtype == bool != second.dtype or (_binary(first) and not _binary(second)):
        first, second = second, first
    if first.dtype.kind in "mM":
        first = (first - first.min()) / np.timedelta64(1, "s")
    time = vector("y's time", first, rows, "rows in X")
    status = vector("y's status", second, rows, "rows in X")
    if not _binary(status):
        row = int(((status != 0) & (status != 1)).argmax())
        raise ValueError(
            f"y's status must be 1 for an event and 0 for censoring, but row {row}'s is "
            f"{status[row]:g}"
        )
    if not status.any():
        raise ValueError("y has no events: every status is 0")
    return read_only(np.array([time, status]))


def _columns(y: Any, rows: int) -> list[Array]:
    if np.ma.is_masked(y):
        raise ValueError("y has masked entries: fill them or drop them")
    if is_frame(y):
        columns = [y[name] for name in y.columns]
    elif getattr(getattr(y, "dtype", None), "names", None):
        columns = [y[name] for name in y.dtype.names]
    elif isinstance(y, tuple | list) and len(y) == 2 != rows:
        columns = list(y)
    else:
        columns = list(np.asarray(y).T) if np.ndim(y) == 2 else []
    if len(columns) != 2:
        late = "; start times are not supported" if len(columns) == 3 else ""
        raise ValueError(
            f"Cox needs y with two columns, time and status, but its shape is {np.shape(y)}{late}"
        )
    return [np.asarray(column) for column in columns]


def _binary(column: Array) -> bool:
    return column.dtype.kind in "biuf" and bool(((column == 0) | (column == 1)).all())
