"""Cells far larger than the rest of their column, such as codes for a missing value."""

from typing import Any

import numpy as np

from compositecd.arrays import Array

_SAMPLE = 32  # Rows.
_OUTLYING = 1e3  # Times the typical entry.


def have_outliers(X: Any, columns: Array, lengths: Array) -> bool:
    """Whether a few cells make up a column's root mean square, which `lengths` gives."""
    if isinstance(X, np.ndarray):
        sizes = np.abs(X[:: len(X) // _SAMPLE + 1, columns], dtype=float)
        logs, counts = np.log(sizes + (sizes == 0)).sum(axis=0), np.count_nonzero(sizes, axis=0)
    else:
        some = X[:, columns]
        owner, sizes = np.repeat(np.arange(len(columns)), np.diff(some.indptr)), np.abs(some.data)
        logs = np.bincount(owner, np.log(sizes + (sizes == 0)), len(columns))
        counts = np.bincount(owner, sizes > 0, len(columns))
    return bool((counts * np.log(lengths / _OUTLYING + 1e-300) > logs).any())


def worst_outlier(X: Any, columns: Array) -> tuple[int, int, float] | None:
    """The row, column and value of the cell that is most times its column's median size."""
    most, found = _OUTLYING**2, None
    for j in columns.tolist():
        column = X[:, j] if isinstance(X, np.ndarray) else X[:, [j]].toarray()[:, 0]
        sizes = np.abs(column[column != 0], dtype=float)
        if len(sizes) and (ratio := sizes.max() / np.quantile(sizes, 0.5, method="lower")) > most:
            row = int(np.abs(column).argmax())
            most, found = ratio, (row, j, float(column[row]))
    return found
