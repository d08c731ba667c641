"""Cuts a chunk of X into pieces that the in-memory kernels can read, with small copies at most."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from compositecd.arrays import Array
from compositecd.matrices import ingest
from compositecd.matrices.base import Columns
from compositecd.matrices.design import Design
from compositecd.matrices.ingest import is_plain

ENTRIES = 2**21
"""The size of a copied piece."""
LONGEST = 2**21
"""The most rows that are read at once, each of which needs a few numbers of scratch."""
TALLEST = 2**16
_UNCOPIED = 4  # A piece that is read in place is so much larger, to need fewer calls from Python.
SPREAD = 12
"""Picking one entry out of a row costs about as much as reading so many."""


def by_rows(X: Any) -> bool:
    return isinstance(X, np.ndarray) and abs(X.strides[0]) > abs(X.strides[1])


def has_columns(X: Any) -> bool:
    """Whether the kernels can read one column of X without touching the others."""
    return is_plain(X) and X.flags.f_contiguous


def in_place(X: Any, count: int) -> bool:
    """Whether a pass over `count` columns is best made on X as it lies."""
    if not isinstance(X, np.ndarray):
        return True
    if has_columns(X):
        return len(X) <= LONGEST
    return is_plain(X) and SPREAD * count >= X.shape[1]


def spans(X: Any, count: int, least: int = 1) -> Iterator[slice]:
    """Ranges of rows for a pass over `count` columns, of at least `least` rows if there are."""
    rows = X.shape[0]
    if by_rows(X):
        height = _UNCOPIED * ENTRIES // X.shape[1] if in_place(X, count) else ENTRIES // count
        height = min(max(height, 256), TALLEST)
    elif in_place(X, count):
        height = rows
    else:  # Long runs of each column keep reads from a file sequential.
        height = TALLEST if least == 1 else min(ENTRIES // count, TALLEST)
    height = max(height, least)
    return (slice(low, min(low + height, rows)) for low in range(0, rows, height))


def panels(X: Any, index: Array, *, whole: bool = False) -> Iterator[tuple[slice, Any, Array]]:
    """Cut these columns into runs, or keep them `whole`. An index of −1 is carried along.

    Yields each run's place in `index`, an array that holds it, and its place in that array.
    """
    if in_place(X, len(index)):
        yield slice(0, len(index)), X, index
        return
    width = len(index) if whole else max(ENTRIES // len(X), 1) + 1
    for first in range(0, len(index), width):
        some = index[first : first + width]
        real = some[some >= 0] if some.max() >= 0 else np.zeros(1, int)
        picked = X[:, real[0] : real[-1] + 1] if (np.diff(real) == 1).all() else X[:, real]
        copy = picked if is_plain(picked) else picked.astype(ingest.exact_float(X))
        places = np.where(some < 0, -1, (some >= 0).cumsum() - 1)
        yield slice(first, first + len(some)), copy, places


def designs(X: Any, columns: Array, *, whole: bool = False) -> Iterator[tuple[slice, Design]]:
    """`panels` as designs. The rows of `columns` are the fields of a `Columns`."""
    for run, array, index in panels(X, columns[0].astype(int), whole=whole):
        ones = np.flatnonzero(index < 0)
        own = Columns(index, *columns[1:, run].copy())
        yield run, Design(ingest.as_matrix(array), own, int(ones[0]) if len(ones) else -1)
