"""How well each point of a path does on rows that it has not seen."""

from typing import Protocol

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.crossval.folds import Fold
from compositecd.crossval.subsets import Subsets
from compositecd.path import Path
from compositecd.smooth.linear.model import LinearModel
from compositecd.workers import Workers


class Scorer(Protocol):
    """Higher is better, as with scikit-learn's scorers."""

    @property
    def name(self) -> str: ...

    def __call__(self, subsets: Subsets, rows: Array, found: Path) -> Array: ...


def held_out_loss(subsets: Subsets, fold: Fold, found: Path) -> Array:
    if not subsets.joins_rows:
        return mean_losses(subsets.model(fold.test), found, subsets.copies)
    # A few rows have no partial likelihood of their own, so take what they add to that of the
    # training rows (Verweij and van Houwelingen, 1993). Measuring each from its value at x = 0
    # cancels a constant that depends on the weights' sum.
    zero = attrs.evolve(found, x=np.concatenate([np.zeros_like(found.x[:1]), found.x]))
    both, train = (
        subsets.weight(rows) * mean_losses(subsets.masked(rows), zero, subsets.copies)
        for rows in (np.concatenate(fold), fold.train)
    )
    added = (both - train) / subsets.weight(fold.test)
    return np.asarray(added[1:] - added[0])


def mean_losses(g: LinearModel, found: Path, narrow: bool = True) -> Array:
    """g at each point. `narrow` allows a copy of the columns that the path uses."""
    x, X = found.x, g.X
    if narrow:
        used = np.asarray(x.reshape(*x.shape[:2], -1).any(axis=(0, 2)))
        used[0] = True  # A model needs a column.
        if 2 * np.count_nonzero(used) < len(used):
            x, X = x[:, used], X[:, used]
    oracle = attrs.evolve(g, X=X, standardize=False).oracle(Workers())
    intercepts = found.intercept if g.intercept else [None] * len(x)
    points = zip(x, intercepts, strict=True)
    return np.array([oracle.value(oracle.encode(*point, "x")) for point in points])
