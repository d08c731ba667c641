"""A dual point for a few unpenalised columns, at the cost of reading only those.

Their partials must be zero. So, as `rows.balance` does for the intercept, each row's derivative θ
shrinks by its own share: θ′ = (θ − |θ|·A d)/(1 + η), where d solves Aᵀ|θ|A d = Aᵀθ and η is the
largest entry of |A d|. Any such shrinking is feasible, whatever the loss.
"""

import math

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import dot
from compositecd.matrices.design import Design

_MOST_COLUMNS, _MOST_ENTRIES = 16, 2**25
_WORST_CONDITION = 1e4  # Of their Gram matrix.
_DPOSV = jit.Fortran("dposv")
_LOWER = ord("L")


@jit.record
class Balancer(jit.Record):
    columns: Array
    """A's, as rows of unit length."""
    largest: Array
    """The largest size in each."""
    moves: Array
    """A d, for the latest θ."""

    @classmethod
    def of(cls, design: Design, weights: Array, coordinates: Array) -> Balancer | None:
        """None if the columns are too many, or too nearly dependent."""
        count, rows = len(coordinates), design.matrix.rows
        if count > _MOST_COLUMNS or count * rows > _MOST_ENTRIES:
            return None
        columns = np.empty((count, rows))
        for j, column in zip(coordinates, columns, strict=True):
            unit = np.zeros(len(design.columns.index))
            unit[j] = 1.0 / design.columns.length[j]
            design.predict(unit, weights[:0], 0, rows, column)
        columns *= weights > 0
        if not np.linalg.eigvalsh(columns * weights @ columns.T)[0] * _WORST_CONDITION > 1:
            return None
        return cls(columns, np.abs(columns).max(axis=1), np.zeros(rows))

    @jit.kernel
    def fit(self, pull: Array) -> tuple[float, float]:
        """Returns η, and how many times a relative error in Aᵀθ may be magnified in it."""
        count, moves = len(self.columns), self.moves
        gram, solved, failed = (
            np.zeros((count, count)),
            np.zeros((count + 1, count)),
            np.zeros(1, np.int32),
        )
        for a in range(count):
            solved[a, a], solved[count, a] = 1.0, dot(self.columns[a], pull)
            for r in range(len(pull)):
                moves[r] = abs(pull[r]) * self.columns[a, r]
            for b in range(a, count):
                gram[a, b] = dot(self.columns[b], moves)
        sizes, total = np.empty(count), 0.0
        for r in range(len(pull)):
            total, moves[r] = total + abs(pull[r]), 0.0
        for a in range(count):
            sizes[a] = math.sqrt(gram[a, a] * total)
        _DPOSV(_LOWER, count, count + 1, gram, count, solved, count, failed)
        if failed[0] != 0:
            return 1.0, 0.0
        magnified = most = 0.0
        for a in range(count):
            for r in range(len(pull)):
                moves[r] += solved[count, a] * self.columns[a, r]
            for b in range(count):
                magnified += self.largest[a] * abs(solved[a, b]) * sizes[b]
        for move in moves:
            most = max(most, abs(move))
        return most if magnified < math.inf else 1.0, magnified
