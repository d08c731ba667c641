"""pandas and Polars frames, recognised without importing either."""

from typing import Any

import numpy as np

from compositecd.arrays import Array


def column_names(X: Any) -> list[Any] | None:
    return list(X.columns) if is_frame(X) else None


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "to_numpy")


def frame_values(name: str, frame: Any) -> Array:
    """The frame as an array, shared with it where its columns lie together."""
    kinds = list(frame.dtypes)
    for kind in set(kinds):
        if not (
            kind.is_numeric() or str(kind) == "Boolean"
            if hasattr(kind, "is_numeric")
            else kind.kind in "biuf"
        ):
            column = list(frame.columns)[kinds.index(kind)]
            raise ValueError(
                f"{name}'s column {column!r} holds {kind} values, not numbers: encode or drop it"
            )
    if hasattr(frame, "iloc"):
        single = set(kinds) == {np.dtype(np.float32)}
        if all(isinstance(kind, np.dtype) for kind in set(kinds)):
            return np.asarray(frame.to_numpy(np.float32 if single else float))
        return np.asarray(frame.to_numpy(float, na_value=np.nan))
    values = frame.to_numpy()
    return np.asarray(frame.cast(float).to_numpy() if values.dtype == object else values)
