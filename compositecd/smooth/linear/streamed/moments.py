"""The first pass over X: its columns' statistics, and the gradient at x = 0."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, read_only
from compositecd.matrices import tiles
from compositecd.matrices.chunks import Chunk, Job
from compositecd.matrices.table import Table
from compositecd.smooth.linear.streamed.inputs import renumbered
from compositecd.smooth.linear.streamed.passes import Scoring, parts
from compositecd.smooth.losses.search import Searched
from compositecd.workers import Workers


@attrs.frozen(eq=False)
class Moments:
    """Of some rows. Everything is taken about their own means, so no digits cancel."""

    weight: float
    means: Array
    scatter: Array
    """The weighted sums of squares."""
    products: Array
    """Xᵀpull and, for an intercept, Xᵀ|pull|."""
    sums: Array
    floor: float
    dense: float
    """The number of entries in dense chunks."""
    by_rows: float
    """How many of those lie row by row."""
    sparse: float
    """The number of entries that sparse chunks store."""

    def about(self, centre: Array | float) -> Array:
        """`products`, for columns with another centre."""
        return self.products + np.outer(self.sums[1:3], self.means - centre)


@attrs.frozen(eq=False)
class Describe(Job[Moments]):
    scoring: Scoring
    constant: float
    intercept: bool
    convex: bool
    names: list[Any] | None

    def shares(self, chunk: Chunk) -> Iterator[Moments]:
        return map(self._describe, parts(chunk, chunk.X.shape[1]))

    def _describe(self, part: Chunk) -> Moments:
        X, rows = part.X, self.scoring.rows(part)
        count, width = X.shape
        sums = np.array(rows.score_constant(self.constant, 0, count))
        pull = rows.pull if np.isfinite(sums[3]) else np.zeros(count)
        weight = float(rows.weights.sum())
        shares = read_only(rows.weights / weight if weight else np.full(count, 1.0 / count))
        means, variances, *products = np.zeros((4, width))
        for run, array, _ in tiles.panels(X, np.arange(width)):
            names: Any = (self.names or range(width))[run]
            with renumbered(part.start.__add__):
                table = Table(
                    array, shares, pull, Workers(), intercept=True, standardize=False, names=names
                )
            means[run], variances[run] = table.means, table.squares[:-1]
            products[0][run] = table.probed[:-1]
            if self.intercept:
                table.design.correlate(np.abs(pull), 0, len(names), 0, count, products[1][run])
        floor = -np.inf
        if self.convex:
            known = not np.isnan(rows.loss.minimum(float(rows.y[0])))
            floor = (rows if known else rows.copy(Searched(rows.loss))).floor(0, count)
        dense = X.size if isinstance(X, np.ndarray) else 0
        return Moments(
            weight, means, weight * variances, np.array(products), sums, floor, dense,
            dense * tiles.by_rows(X), X.size - dense,
        )  # fmt: skip

    def merge(self, left: Moments, right: Moments) -> Moments:
        if left.weight < right.weight:  # Rows of no weight then leave the means exactly alone.
            left, right = right, left
        weight, apart = left.weight + right.weight, right.means - left.means
        share = right.weight / (weight or 1.0)
        means = left.means + share * apart
        return Moments(
            weight, means, left.scatter + right.scatter + left.weight * share * apart**2,
            left.about(means) + right.about(means), left.sums + right.sums,
            left.floor + right.floor, left.dense + right.dense, left.by_rows + right.by_rows,
            left.sparse + right.sparse,
        )  # fmt: skip
