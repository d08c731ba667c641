"""How well each point of a path does on rows that it has not seen."""

from typing import Any, Protocol

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.crossval.folds import Fold
from compositecd.crossval.subsets import Subsets
from compositecd.path import Path
from compositecd.smooth.joint.base import JointLoss
from compositecd.smooth.linear.data import Data
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.model import LinearModel
from compositecd.workers import Workers

_PREDICTIONS = 2**21  # Held at once.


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


def mean_losses(g: LinearModel, found: Path, copies: bool = True) -> Array:
    """g at each point. `copies` says that X is small enough for arrays of its size."""
    x, X = found.x, g.X
    if copies:
        used = np.asarray(x.reshape(*x.shape[:2], -1).any(axis=(0, 2)))
        used[0] = True  # A model needs a column.
        if 2 * np.count_nonzero(used) < len(used):
            x, X = x[:, used], X[:, used]
        if x.ndim == 2 and not isinstance(g.loss, JointLoss):
            return _by_products(g.loss, g.data(), X, x, found.intercept)
    oracle = attrs.evolve(g, X=X, standardize=False).oracle(Workers())
    intercepts = found.intercept if g.intercept else [None] * len(x)
    points = zip(x, intercepts, strict=True)
    return np.array([oracle.value(oracle.encode(*point, "x")) for point in points])


def _by_products(loss: Loss, data: Data, X: Any, x: Array, intercepts: Array) -> Array:
    """Predict for many points in one matrix product."""
    out, step = np.empty(len(x)), max(1, _PREDICTIONS // X.shape[0])
    for low in range(0, len(x), step):
        z = np.add(x[low : low + step] @ X.T, intercepts[low : low + step, None], order="C")
        if len(data.offset):
            z += data.offset
        _weighted_losses(loss, z, data.y, data.weights, out[low : low + step])
    return out


@jit.kernel
@jit.reassociate
def _weighted_losses(loss: Loss, z: Array, y: Array, weights: Array, out: Array) -> None:
    for k in range(len(out)):
        total = 0.0
        for r in range(len(y)):
            value = loss.value(z[k, r], y[r])
            total += weights[r] * value if weights[r] > 0.0 else 0.0
        out[k] = total
