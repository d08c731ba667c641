"""Tall least squares, where rows matter only through their means and covariances.

One pass over X finds those of each held-out block. A fold's are pooled from the other blocks, and
2(p + 1) made-up rows with the same moments then stand for its rows.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array
from compositecd.crossval.subsets import Subsets
from compositecd.matrices.table import Table
from compositecd.path import Path
from compositecd.smooth.losses.regression import Squared
from compositecd.smooth.model import LinearModel
from compositecd.workers import Workers

_ROWS_A_COLUMN = 16


def moments_pay(subsets: Subsets, blocks: int) -> bool:
    g = subsets.whole
    if not (type(g.loss) is Squared and len(g.shape) == 1 and subsets.in_memory):
        return False
    return bool(g.X.size >= max(_ROWS_A_COLUMN, 2 * blocks) * (g.size + 1) ** 2)


@attrs.frozen(eq=False)
class Moments:
    """Weighted, of X's columns and then of y less the offset."""

    weight: float
    mean: Array
    covariance: Array

    @classmethod
    def of(cls, subsets: Subsets, rows: Array, workers: Workers) -> Moments:
        data, size = subsets.copied(rows).data(), subsets.whole.size
        y = data.y - data.offset if len(data.offset) else data.y
        level = y[0] + data.weights @ (y - y[0])
        pull = data.weights * (y - level)
        table = Table(data.X, data.weights, pull, workers, intercept=True, standardize=False)
        covariance = np.zeros((size + 1, size + 1))
        table.design.add_gram(data.weights.copy(), 1.0, 0, size + 1, covariance, workers)
        covariance[-1] = covariance[:, -1] = np.append(table.probed[:size], pull @ (y - level))
        return cls(subsets.weight(rows), np.append(table.means, level), covariance)

    @classmethod
    def pooled(cls, blocks: Sequence[Moments]) -> Moments:
        weights = np.array([block.weight for block in blocks])
        shares = weights / weights.sum()
        # Measured from the first block, a constant column's deviations are exactly zero.
        apart = np.array([block.mean - blocks[0].mean for block in blocks])
        shift = shares @ apart
        covariance = ((apart - shift).T * shares) @ (apart - shift)
        for share, block in zip(shares, blocks, strict=True):
            covariance += share * block.covariance
        return cls(float(weights.sum()), blocks[0].mean + shift, covariance)

    @property
    def spread(self) -> Array:
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0.0))

    def model(self, like: LinearModel) -> LinearModel:
        """A model with few rows, equal to that of the real rows at every x and intercept."""
        from scipy.linalg.lapack import dpstrf

        spread, size = self.spread, len(self.mean)
        unit = np.where(spread > 0, spread, np.inf)
        factor, pivots, rank, _ = dpstrf(self.covariance / unit / unit[:, None], tol=16 * EPSILON)
        root = np.zeros((size, size))
        root[pivots - 1, :rank] = np.triu(factor[:rank]).T
        root *= np.sqrt(size) * spread[:, None]
        columns = self.mean[:, None] + np.hstack([root, -root])
        return attrs.evolve(like, X=columns[:-1].T, y=columns[-1], weights=None, offset=None)

    def vouch(self, found: Path, intercept: bool, tol: float) -> bool:
        """Whether rounding in the moments is far below what the path's certificates claim."""
        spread, level = self.spread, np.abs(self.mean)
        size = np.sqrt(spread * (spread + level)) if intercept else spread + level
        extent = np.abs(found.x) @ size[:-1] + size[-1]
        return bool((64 * EPSILON * extent**2 <= 0.1 * tol * found.fun).all())
