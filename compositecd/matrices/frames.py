"""pandas and Polars frames and xarray's labels, recognised without importing any of them."""

import decimal
import numbers
from typing import Any, NoReturn

import numpy as np

from compositecd.arrays import is_xarray

_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)


def column_names(X: Any) -> list[Any] | None:
    """Those of a frame, lazy or not, or the labels of an xarray's second dimension."""
    if is_xarray(X):
        names = X.indexes.get(X.dims[-1]) if X.ndim == 2 else None
    else:
        names = getattr(X, "columns", None) if is_frame(X) or hasattr(X, "__dask_graph__") else None
    if names is None:
        return None
    return list(names if isinstance(names, list) else np.asarray(names, object).tolist())


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns") and hasattr(X, "to_numpy")


def _is_pandas(value: Any) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "to_numpy")


def _index(value: Any) -> Any:
    if is_xarray(value):
        return value.indexes.get(value.dims[0]) if value.ndim else None
    return value.index if _is_pandas(value) else None


def require_aligned(**arguments: Any) -> None:
    """Refuse pandas or xarray arguments whose indexes differ: rows are matched by position."""
    indexed = [(name, i) for name, value in arguments.items() if (i := _index(value)) is not None]
    for name, index in indexed[1:]:
        first, expected = indexed[0]
        if len(index) == len(expected) and not index.equals(expected):
            labels = "index" if _is_pandas(arguments[first]) else arguments[first].dims[0]
            raise ValueError(
                f"{name}'s index differs from {first}'s: pass {name}.loc[{first}.{labels}] to "
                f"match rows by label, or {name}.to_numpy() to match them by position"
            )


def frame_values(name: str, frame: Any) -> Any:
    """The frame as an array, shared with it where its columns lie together. Missing is NaN.

    A frame of sparse columns gives a sparse matrix.
    """
    return (_pandas_values if _is_pandas(frame) else _polars_values)(name, frame)


def _refuse(name: str, column: Any, what: Any) -> NoReturn:
    raise ValueError(
        f"{name}'s column {column!r} holds {what} values, not numbers: encode or drop it"
    )


def _polars_values(name: str, frame: Any) -> Any:
    dtypes = frame.dtypes
    kinds = {type(kind).__name__: kind for kind in dtypes}
    for label, kind in kinds.items():
        if not (kind.is_numeric() or label in ("Boolean", "Null")):
            _refuse(name, frame.columns[dtypes.index(kind)], label)
    floats = set(kinds) in ({"Float32"}, {"Float64"})
    return (frame if floats else frame.cast(float)).to_numpy()


def _pandas_values(name: str, frame: Any) -> Any:
    dtypes = frame.dtypes.tolist()
    kinds = list(dict.fromkeys(dtypes))
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds):
        return frame.to_numpy(np.float32 if kinds == [np.float32] else float)
    if all(_is_sparse_around_zero(kind) for kind in kinds):
        return frame.sparse.to_coo().tocsc()
    values = np.empty(frame.shape, order="F")
    for j, (label, column) in enumerate(frame.items()):
        kind = dtypes[j]
        if str(kind) == "category":
            _refuse(name, label, "categorical")
        if kind.kind == "O":  # Text, but also decimals, and numbers in a column of objects.
            for entry in column.dropna():
                if not isinstance(entry, _NUMBERS):
                    _refuse(name, label, "text" if isinstance(entry, str) else type(entry).__name__)
            column = column.astype(object)
        elif kind.kind not in "biuf":
            _refuse(name, label, "text" if kind.kind in "SU" else kind)
        values[:, j] = column.to_numpy(float, na_value=np.nan)
    return values


def _is_sparse_around_zero(kind: Any) -> bool:
    fill = getattr(kind, "fill_value", None)
    return isinstance(fill, _NUMBERS) and fill == 0 and kind.kind in "biuf"
