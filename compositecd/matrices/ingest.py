"""From X as users hold it to a `Matrix`. The user's arrays are only ever read."""

import sys
from typing import Any, NoReturn

import numpy as np

from compositecd.arrays import Array, numeric, read_only, require_real
from compositecd.matrices.base import Matrix
from compositecd.matrices.dense import ColumnMajor, RowMajor
from compositecd.matrices.frames import column_names, frame_values, is_frame
from compositecd.matrices.sparse import Sparse

_SMALL = 2**16  # Up to here, an extra pass or a copy costs less than a few Python calls.


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def as_table(name: str, X: Any, *, check: bool = True) -> Any:
    """Check X's shape and type without copying it.

    `check` also looks at the entries of a small X. A solve's first pass checks those of any X.
    """
    names = column_names(X) if check else None
    if is_frame(X):
        X = frame_values(name, X)
    if is_sparse(X):
        require_real(name, X.dtype)
    else:
        X = numeric(name, X)
    if X.ndim != 2:
        raise ValueError(f"{name} must be two-dimensional, but has shape {X.shape}")
    if 0 in X.shape:
        raise ValueError(f"{name} is empty: its shape is {X.shape}")
    if check and is_sparse(X) and X.format == "csr":  # SciPy's conversions trust the indices.
        _require_indices_inside(name, X)
    if check and X.size <= _SMALL:
        require_finite_entries(name, X, names)
    return X


def _require_indices_inside(name: str, X: Any) -> None:
    indices = X.indices[: X.nnz]
    limit = X.shape[1 if X.format == "csr" else 0]
    unsigned = indices.view(f"u{indices.itemsize}")  # So that one pass also finds negative ones.
    if len(indices) and unsigned.max() >= limit:
        stray = indices[unsigned.argmax()]
        raise ValueError(f"{name} stores the index {stray}, which is outside its shape {X.shape}")


def require_finite_entries(name: str, X: Any, names: list[Any] | None = None) -> None:
    def refuse(value: float, row: int, column: int) -> NoReturn:
        what = "a missing value (NaN)" if np.isnan(value) else "infinity"
        label = int(column) if names is None else names[column]
        raise ValueError(f"{name} contains {what} at row {row}, column {label!r}")

    if not is_sparse(X):
        step = max(1, 2**22 // X.shape[1])
        for low in range(0, len(X), step):
            finite = np.isfinite(X[low : low + step])
            if not finite.all():
                row, column = np.argwhere(~finite)[0]
                refuse(X[low + row, column], low + row, column)
    elif X.format not in ("csc", "csr") or not np.isfinite(X.data).all():
        entries = X.tocoo()
        for k in np.flatnonzero(~np.isfinite(entries.data)):
            refuse(entries.data[k], entries.row[k], entries.col[k])


def is_plain(X: Any) -> bool:
    """Whether X is a dense array that the kernels can read as it lies."""
    if not isinstance(X, np.ndarray) or X.dtype not in (np.float32, np.float64):
        return False
    return X.flags.forc and X.flags.aligned


def exact_float(X: Array) -> type:
    """The smaller of the kernels' types that holds X's entries."""
    return np.float32 if np.can_cast(X.dtype, np.float32) else np.float64


def as_matrix(X: Any) -> Matrix:
    """Read X in place where its storage allows."""
    if is_sparse(X):
        return _sparse(X.tocsc())
    rows, columns = X.shape
    if X.size <= _SMALL or not is_plain(X):
        dtype = float if X.size <= _SMALL else exact_float(X)
        return ColumnMajor(rows, columns, read_only(np.require(X.T, dtype, ["C", "A"])))
    if X.flags.f_contiguous:
        return ColumnMajor(rows, columns, read_only(X.T))
    return RowMajor(rows, columns, read_only(X))


def repaired(X: Any) -> Matrix:
    """A sparse X whose indices are unsorted or repeated, as a well-formed copy."""
    copy = X.tocsc(copy=True)
    _require_indices_inside("X", copy)
    copy.has_canonical_format = copy.has_sorted_indices = False
    copy.sum_duplicates()
    return _sparse(copy)


def recentred(matrix: Sparse, which: Array, means: Array) -> Matrix:
    """A copy of a sparse matrix with these nearly constant columns centred, and so filled."""
    import scipy.sparse

    shape = (matrix.rows, matrix.columns)
    X = scipy.sparse.csc_array((matrix.data, matrix.indices, matrix.starts.astype(int)), shape)
    amounts = np.zeros(matrix.columns)
    amounts[which] = means
    return repaired(shifted(X, amounts))


def shifted(X: Any, amounts: Array) -> Any:
    """A sparse X less an amount for each column. Only columns with an amount are filled."""
    import scipy.sparse

    ones = scipy.sparse.csc_array(np.ones((X.shape[0], 1)))
    return X - ones @ scipy.sparse.csr_array(amounts[None])


def _sparse(X: Any) -> Matrix:
    if X.shape[0] >= 2**31:
        raise ValueError(f"a sparse X can have at most 2**31 - 1 rows, not {X.shape[0]}")
    data = np.ascontiguousarray(X.data, dtype=float)
    indices = np.ascontiguousarray(X.indices, dtype=np.int32).view(np.uint32)
    return Sparse(
        X.shape[0], X.shape[1], read_only(data), read_only(indices), X.indptr.astype(np.uint64)
    )
