"""What `fit` and `predict` are given, checked without a copy of X or a pass over it."""

import numbers
from typing import Any

import attrs
import numpy as np
from sklearn.utils import check_array, column_or_1d

from compositecd.arrays import Array, number, row_weights, unmasked, unwrapped, vector
from compositecd.extras import require
from compositecd.matrices.chunks import is_dask
from compositecd.matrices.cluster import gathered
from compositecd.matrices.frames import column_names, is_frame


@attrs.frozen(eq=False)
class Sample:
    """The training rows. A classifier's y holds each row's position in `classes_`."""

    X: Any
    y: Array
    weights: Array | None
    offset: Any = None
    groups: Any = None

    @property
    def total_weight(self) -> float:
        return float(len(self.y) if self.weights is None else self.weights.sum())


def table(estimator: Any, X: Any) -> Any:
    """X as a `LinearModel` takes it. The solve's own first pass looks at the entries."""
    X = unmasked("X", unwrapped(X))
    plain = isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind == "f"
    if (plain and not isinstance(X, np.matrix)) or is_frame(X) or is_dask(X):
        return X
    formats = ["csc", "csr", "coo"]
    return check_array(X, formats, ensure_all_finite=False, estimator=estimator, input_name="X")


def paired(X: Any, **vectors: Any) -> tuple[Any, dict[str, Any]]:
    """X with a known number of rows, and the vectors in memory in the order of those rows."""
    return gathered(unwrapped(X), **{name: unmasked(name, v) for name, v in vectors.items()})


def header(X: Any) -> Any:
    """X, or for Dask something with its columns that scikit-learn can look at."""
    if not is_dask(X):
        return X
    if (names := column_names(X)) is None:
        return np.empty((0, *X.shape[1:]))
    return require("pandas", "pandas").DataFrame(columns=names)


def sample_weights(sample_weight: Any, rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        return np.full(rows, number("sample_weight", sample_weight, 0, strict=True))
    weights = row_weights("sample_weight", sample_weight, rows)
    if not weights.any():
        raise ValueError("sample_weight is all zero: at least one weight must be positive")
    return weights


def one_column(y: Any) -> Array:
    """y as a vector, with scikit-learn's warning if it is a column."""
    y = np.asarray(y)
    return y if y.ndim == 1 and y.dtype.kind != "c" else np.asarray(column_or_1d(y, warn=True))


def encode_labels(y: Any) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them."""
    y = one_column(y)
    if y.dtype.kind == "O":
        return _encode_objects(y)
    if y.dtype.kind == "f":
        vector("y", y)
    if y.dtype.kind in "biuf":  # Two classes need no sort, which would rival the solve.
        classes = np.unique([y.min(), y.max()])
        upper = y == classes[-1]
        if (upper | (y == classes[0])).all():
            return _discrete(classes), upper.astype(np.intp) * (len(classes) - 1)
    classes = _discrete(np.unique(y))
    return classes, np.searchsorted(classes, y)


def _discrete(classes: Array) -> Array:
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise ValueError("Unknown label type: y is continuous, and a classifier needs classes")
    return classes


def _encode_objects(y: Array) -> tuple[Array, Array]:
    labels = set(y)
    if not all(isinstance(label, str) for label in labels):
        if all(isinstance(label, numbers.Real | np.bool_) for label in labels):
            return encode_labels(y.tolist())
        usual = str if any(isinstance(label, str) for label in labels) else numbers.Real
        row = next(k for k, label in enumerate(y) if not isinstance(label, usual))
        raise ValueError(f"y has a missing label or one of another type at row {row}: {y[row]!r}")
    position = {label: k for k, label in enumerate(sorted(labels))}
    return np.array(list(position), object), np.fromiter(map(position.get, y), np.intp, len(y))


def class_weighted(
    class_weight: Any, classes: Array, codes: Array, weights: Array | None
) -> Array | None:
    """The rows' weights times those of their classes."""
    if class_weight is None and weights is None:
        return None
    totals = np.bincount(codes, weights, len(classes))
    if class_weight is None:
        factors = np.ones(len(classes))
    elif isinstance(class_weight, str) and class_weight == "balanced":
        present = totals > 0
        factors = totals.sum() / present.sum() / np.where(present, totals, np.inf)
    elif isinstance(class_weight, dict):
        labels = classes.tolist()
        unknown = [key for key in class_weight if key not in labels]
        if unknown and not all(label in class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown}, but y's classes are {labels}")
        factors = np.array([number("class_weight", class_weight.get(c, 1), 0) for c in labels])
    else:
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}")
    if np.count_nonzero(totals * factors) < 2:
        raise ValueError("at least 2 classes must have some weight, but only one class has")
    if class_weight is None:
        return weights
    return np.asarray(factors[codes] if weights is None else factors[codes] * weights)
