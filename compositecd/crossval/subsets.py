"""A linear model on some of its rows."""

from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, numeric, vector
from compositecd.matrices.chunks import fits_in_memory, is_dask, is_large_map
from compositecd.matrices.frames import column_names
from compositecd.matrices.ingest import is_sparse, require_finite_entries
from compositecd.smooth.joint.base import JointLoss
from compositecd.smooth.model import LinearModel

_MOST_COPIED = 2**27  # Entries, over all threads. Beyond it, folds share X and weigh rows zero.


class Subsets:
    """Converts the model's inputs once. `whole` is the model on plain arrays."""

    def __init__(self, g: LinearModel, lanes: int) -> None:
        self.in_memory = fits_in_memory(g.X) if is_large_map(g.X) else not is_dask(g.X)
        joint = isinstance(g.loss, JointLoss)
        self.joins_rows, self.has_classes = joint and len(g.shape) == 1, joint and len(g.shape) > 1
        X, self.names = g.X, column_names(g.X)
        if self.in_memory:
            X = g.data().X
            X = X.tocsc() if is_sparse(X) else X
            # Here, so that an error gives the row and the name in the user's X.
            require_finite_entries("X", X, self.names)
        y = g.loss.targets(g.y, X.shape[0]) if joint else numeric("y", g.y)
        self.rows = len(y) if not joint else X.shape[0]
        self.targets: Array = y.T if self.joins_rows else y
        """y, with a row for each row of X. Classes are numbered."""
        self.table = X if self.in_memory else np.empty((self.rows, 0))
        """What a splitter is shown."""
        self.copies = self.in_memory and X.size * lanes <= _MOST_COPIED
        self.whole = attrs.evolve(
            g,
            X=X,
            y=self.targets,
            weights=None if g.weights is None else vector("weights", g.weights),
            offset=None if g.offset is None else numeric("offset", g.offset),
        )

    def weight(self, rows: Array) -> float:
        weights = self.whole.weights
        return float(len(rows) if weights is None else weights[rows].sum())

    def model(self, rows: Array) -> LinearModel:
        """The model of these rows alone, whose x has the shape of the whole model's."""
        lacks_a_class = self.has_classes and len(set(self.targets[rows])) < self.whole.shape[1]
        plain = self.copies and not (self.joins_rows or lacks_a_class)
        return self.copied(rows) if plain else self.masked(rows)

    def copied(self, rows: Array) -> LinearModel:
        g = self.whole
        return attrs.evolve(
            g, X=self.entries(rows), y=g.y[rows], weights=pick(g.weights, rows),
            offset=pick(g.offset, rows),
        )  # fmt: skip

    def masked(self, rows: Array) -> LinearModel:
        """The whole model, with no weight on the other rows."""
        weights, times = self.whole.weights, np.bincount(rows, minlength=self.rows)
        return attrs.evolve(self.whole, weights=times * (1.0 if weights is None else weights))

    def entries(self, rows: Array) -> Any:
        """These rows of X, which are sorted, in X's own layout."""
        X = self.whole.X
        by_columns = isinstance(X, np.ndarray) and X.flags.f_contiguous
        return X.T.take(rows, axis=1).T if by_columns else X[rows]


def pick(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]
