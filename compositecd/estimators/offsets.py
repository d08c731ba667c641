"""A regressor's offset: a column of X, which travels with the rows, or an argument."""

import numbers
import sys
import traceback
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, numeric, require_finite, vector
from compositecd.estimators.inputs import Sample, paired
from compositecd.matrices.chunks import is_dask
from compositecd.matrices.frames import column_names, is_frame
from compositecd.matrices.ingest import as_table, is_sparse

MISSING = (
    "this model was fitted with offset=, so predict and score need one too: pass offset=0 for the "
    "rate. In a search or a pipeline, put the offset in X and name it with offset_column="
)
BOTH = "this model reads its offset from offset_column, so it takes no offset=: change that column"
UNSCORED = (
    "a model fitted with offset= needs it to be scored, and this search would not pass it on: put "
    "the offset in X and name it with offset_column=. Or leave scoring=None, enable metadata "
    "routing, and call set_fit_request(offset=True).set_score_request(offset=True)"
)


def require_scored() -> None:
    """Refuse to fit for a scikit-learn search that gives the offset to `fit` and not to its scorer.

    It turns errors in scoring into NaN and picks its first candidate, but raises if all fits fail.
    Nothing public tells of the search. If these names change, `predict` still refuses.
    """
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "_fit_and_score":
            scorer, fit, score = map(frame.f_locals.get, ("scorer", "fit_params", "score_params"))
            scorers = getattr(scorer, "_scorers", {"": scorer}).values()
            if (
                any(name.rpartition("__")[2] == "offset" for name in fit or ())
                and set(score or ()) <= {"sample_weight"}
                and any(type(each).__module__.startswith("sklearn.") for each in scorers)
            ):
                raise ValueError(UNSCORED)
            return


def position(column: Any, X: Any) -> int:
    """Where the column is in X. An integer is a position, whatever the columns are called."""
    size: int = X.shape[1]
    if size < 2:
        raise ValueError("X needs a column beside offset_column")
    if isinstance(column, str):
        if (names := column_names(X)) is None:
            raise ValueError(f"offset_column is {column!r}, but X has no names: give a position")
        if names.count(column) != 1:
            raise ValueError(f"offset_column is {column!r}, which must name one column of X")
        return names.index(column)
    if isinstance(column, bool) or not isinstance(column, numbers.Integral):
        raise TypeError(f"offset_column must be a name or a position, not {column!r}")
    if not -size <= int(column) < size:
        raise ValueError(f"offset_column is {column}, but X has {size} columns")
    return int(column) % size


def taken_out(sample: Sample, at: int) -> Sample:
    """The sample with that column as its offset. An array is not copied for one at either end."""
    X = sample.X.tocsc() if is_sparse(sample.X) else sample.X
    size, names = X.shape[1], column_names(X)
    others: Any = [j for j in range(size) if j != at]
    others = slice(1, None) if at == 0 else slice(at) if at == size - 1 else others
    cells = getattr(X, "iloc", X)
    rest, column = cells[:, others], cells[:, at : at + 1]
    if is_dask(X):
        rest, given = paired(rest, offset=column.map_blocks(_dense, meta=np.empty((0, 0))))
        rest.columns, column = names and names[:at] + names[at + 1 :], given["offset"]
    elif is_frame(X):
        column = as_table("X", column)
    return attrs.evolve(sample, X=rest, offset=vector("X's offset_column", _dense(column)))


def _dense(column: Any) -> Any:
    return column.todense() if hasattr(column, "todense") else column


def added(z: Array, offset: Any) -> Array:
    """z plus a number, an offset for each row, or one for each entry."""
    offset = numeric("offset", offset)
    require_finite("offset", offset)
    if offset.shape in ((len(z),), (len(z), 1)):
        offset = offset.reshape(len(z), *[1] * (z.ndim - 1))
    elif offset.shape not in ((), z.shape):
        raise ValueError(f"offset has shape {offset.shape}, but predictions have {z.shape}")
    return np.asarray(z + offset)
