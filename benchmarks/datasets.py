"""Real data sets from .npz files, with the usual preprocessing.

A dense file holds `X` and `y`; a sparse one holds CSC `data`, `indices`, `indptr`, `shape` and
`y`. An `exposure` becomes a log offset, and a `status` makes `y` a survival time.
"""

import numpy as np
from scipy import sparse

from benchmarks.generate import tfidf


def describe(file):
    """Return the family of shapes that the file belongs to, its size, and its natural model."""
    with np.load(file) as arrays:
        is_sparse, y = "indptr" in arrays, arrays["y"]
        n, p = map(int, arrays["shape"] if is_sparse else arrays["X"].shape)
        if "status" in arrays:
            model = "cox"
        elif "exposure" in arrays:
            model = "poisson"
        else:
            model = "logistic" if len(np.unique(y)) == 2 else "lasso"
    if is_sparse:
        shape = "text" if p > n else "tall_sparse"
    else:
        shape = "wide" if p > 2 * n else "tall" if n > 2 * p else "square"
    return shape, (n, p), model


def _design(arrays):
    if "indptr" in arrays:
        parts = (arrays["data"].astype(float), arrays["indices"], arrays["indptr"])
        X = sparse.csc_matrix(parts, shape=tuple(arrays["shape"]))
        return tfidf(X) if X.shape[1] > X.shape[0] else X
    X = np.asfortranarray(arrays["X"], dtype=float)
    X = np.asfortranarray(X[:, np.ptp(X, axis=0) > 0])
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    return X


def load(file, model):
    """Return X, y and the offset. Dense columns are standardised; wide sparse X gets TF-IDF."""
    with np.load(file) as arrays:
        y = arrays["y"].astype(float)
        if model.loss == "cox":
            # glmnet refuses a time of zero, and only the order of the times matters.
            y = np.column_stack([y - y.min() + 1, arrays["status"]])
        elif model.loss in ("logistic", "hinge"):
            y = (y > (y.min() + y.max()) / 2).astype(float)
        offset = np.log(arrays["exposure"]) if "exposure" in arrays else None
        return _design(arrays), y, offset
