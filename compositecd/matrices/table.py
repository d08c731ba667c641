"""X with its column statistics: where every `Design` of a solve comes from."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, read_only
from compositecd.matrices import ingest
from compositecd.matrices.base import Columns, Matrix
from compositecd.matrices.dense import ColumnMajor
from compositecd.matrices.design import Design
from compositecd.workers import Workers

_FAR = 1e4  # A sparse column whose mean² exceeds this many variances is centred in a copy.
_GATHER_SHARE = 0.25
_GATHER_ENTRIES = 2**26


class Table:
    """Made by one pass over X, which also finds Xᵀ`probe`.

    With an intercept, `design` has every column centred and the ones last.
    """

    def __init__(
        self, X: Any, weights: Array, probe: Array, workers: Workers, *, intercept: bool,
        standardize: bool, names: list[Any] | None = None,
    ) -> None:  # fmt: skip
        self.workers = workers
        matrix = ingest.as_matrix(X)
        sums = _moments(matrix, weights, probe, workers)
        if sums is None:
            matrix = ingest.repaired(X)
            sums = _moments(matrix, weights, probe, workers)
        assert sums is not None
        self.removed: Array | float = 0.0
        """What has already been subtracted from each column of `matrix`."""
        if not matrix.dense and (intercept or standardize):
            far = np.flatnonzero(sums[0] ** 2 > _FAR * (sums[1] - sums[0] ** 2))
            if len(far):
                matrix, sums = self._recentre(matrix, far, sums, weights, probe, intercept)
        size = matrix.columns + intercept
        described = np.empty((6, size))
        self.eccentricity = _describe(sums, float(probe.sum()), intercept, standardize, described)
        """How many times a column can be longer before it is centred."""
        if math.isnan(self.eccentricity):
            ingest.require_finite_entries("X", X, names)
            raise ValueError("X has a column whose scale is outside 1e-100 to 1e100: rescale it")
        centre, scale, length, self.squares, self.probed, self.spread = described
        index = np.arange(size)
        index[matrix.columns :] = -1
        columns = Columns(index, centre, scale, length)
        self.design = Design(matrix, columns, size - 1 if intercept else -1)
        self.means: Array = (centre[: matrix.columns] + self.removed) if intercept else centre
        self.removed_eccentricity = 0.0
        """Likewise for what `removed` has taken off."""
        if np.ndim(self.removed):
            spread = np.where(self.spread > 0, self.spread, np.inf)[: matrix.columns]
            self.removed_eccentricity = float(np.abs(self.removed / spread).max())
        self._gathered = np.empty((0, matrix.rows))
        self._slots = np.empty(0, int)
        self._filled = 0
        self._stepwise: tuple[Array, Design] | None = None

    def _recentre(
        self, matrix: Any, far: Array, sums: Array, weights: Array, probe: Array, keep: bool
    ) -> tuple[Matrix, Array]:
        removed = np.zeros(matrix.columns)
        # An entry of the column, unlike its mean, leaves a constant column exactly zero.
        for j in far:
            entries = matrix.data[int(matrix.starts[j]) : int(matrix.starts[j + 1])]
            removed[j] = entries[np.abs(entries - sums[0, j]).argmin()]
        centred = ingest.recentred(matrix, far, removed[far])
        exact = _moments(centred, weights, probe, self.workers)
        assert exact is not None
        if keep:
            self.removed = removed
            return centred, exact
        exact[3] = removed
        return matrix, exact

    def select(self, coordinates: Array, into: Design | None = None) -> Design:
        """A design of these coordinates. Updates `into` in place if it can."""
        whole = self.design.columns
        matrix, index = self._gather(whole.index[coordinates])
        size = len(coordinates)
        if into is None or type(into.matrix) is not type(matrix) or len(into.columns.index) < size:
            room = 2 * size + 64
            into = Design(matrix, Columns(np.empty(room, int), *np.empty((3, room))), -1)
        elif into.matrix is not matrix:
            into.matrix = matrix
        _select(self.design, coordinates, index, into)
        return into

    def stepwise(self, design: Design, coordinates: Array) -> Design:
        """A selected design, with its columns copied out if single ones would be slow."""
        matrix: Any = design.matrix
        if not matrix.by_rows:
            return design
        if self._stepwise is None or self._stepwise[0] is not coordinates:
            columns, size = design.columns, len(coordinates)
            self._stepwise = None
            copy = np.empty((size, matrix.rows), matrix.data.dtype)
            self._copy_columns(np.maximum(columns.index[:size], 0), copy)
            index = np.where(columns.index[:size] < 0, -1, np.arange(size))
            own = Columns(index, columns.centre, columns.scale, columns.length)
            copied = ColumnMajor(matrix.rows, size, read_only(copy))
            self._stepwise = coordinates, Design(copied, own, design.ones)
        return self._stepwise[1]

    def _copy_columns(self, index: Array, out: Array) -> None:
        matrix: Any = self.design.matrix
        work = 12.0 * matrix.rows * len(index)
        self.workers.split(
            lambda _, low, high: matrix.gather(index, low, high, out), matrix.rows, work
        )

    def _gather(self, index: Array) -> tuple[Matrix, Array]:
        """Copy a few columns of a row-major matrix, so that passes over them skip the rest."""
        matrix: Any = self.design.matrix
        if not matrix.by_rows:
            return matrix, index
        limit = int(min(_GATHER_SHARE * matrix.columns, _GATHER_ENTRIES / matrix.rows))
        if len(index) >= limit:
            return matrix, index
        if len(self._slots) == 0 or self._filled + (self._slots[index] == -2).sum() > limit:
            self._slots = np.append(np.full(matrix.columns, -2), -1)
            self._filled = 0
        if len(self._gathered) == 0:  # Pages that are never written take no memory.
            self._gathered = np.empty((limit, matrix.rows), matrix.data.dtype)
            self._copy = ColumnMajor(matrix.rows, limit, read_only(self._gathered))
        missing = np.sort(index[self._slots[index] == -2])
        self._copy_columns(missing, self._gathered[self._filled :])
        self._slots[missing] = self._filled + np.arange(len(missing))
        self._filled += len(missing)
        return self._copy, self._slots[index]


def _moments(matrix: Matrix, weights: Array, probe: Array, workers: Workers) -> Array | None:
    work = float(matrix.data.size * (1 if matrix.dense else 4))  # type: ignore[attr-defined]
    sums = np.zeros((workers.lanes(work) if matrix.by_rows else 1, 4, matrix.columns))
    anchor = int(weights.argmax())

    def task(lane: int, start: int, stop: int) -> bool:
        return matrix.moments(weights, probe, anchor, start, stop, sums[lane * matrix.by_rows])

    if not all(workers.split(task, matrix.rows if matrix.by_rows else matrix.columns, work)):
        return None
    for other in sums[1:]:
        sums[0, :3] += other[:3]
    return sums[0]  # type: ignore[no-any-return]


@jit.kernel
def _describe(sums: Array, total: float, intercept: bool, standardize: bool, out: Array) -> float:
    """Fill in centre, scale, length, its square, Xᵀprobe and the standard deviation.

    Returns the table's eccentricity, or NaN if a column's size is out of range.
    """
    usable, farthest = True, 0.0
    for j in range(sums.shape[1]):
        linear, mean = sums[0, j], sums[0, j] + sums[3, j]
        variance = max(sums[1, j] - linear * linear, 0.0)
        square = variance if intercept else variance + mean * mean
        vanishes = square < 1e-200 and (square > 0.0 or (linear if intercept else mean) != 0.0)
        usable = usable and sums[1, j] < 1e200 and square < 1e200 and not vanishes
        spread = np.sqrt(variance)
        if intercept and abs(mean) > farthest * spread and spread > 0.0:
            farthest = abs(mean) / spread
        scale = 1.0 / spread if standardize and spread > 0.0 else 1.0
        out[0, j], out[1, j], out[5, j] = mean if intercept else 0.0, scale, spread
        out[3, j] = square * scale * scale
        out[2, j] = np.sqrt(out[3, j]) if square > 0.0 else 1.0
        out[4, j] = scale * (sums[2, j] + (-linear if intercept else sums[3, j]) * total)
    if intercept:
        out[0, -1], out[1, -1], out[2, -1], out[3, -1] = 0.0, 1.0, 1.0, 1.0
        out[4, -1], out[5, -1] = total, 0.0
    return 1.0 + farthest if usable else math.nan


@jit.kernel
def _select(whole: Design, coordinates: Array, index: Array, part: Design) -> None:
    part.ones = -1
    for k in range(len(coordinates)):
        j = coordinates[k]
        part.columns.index[k] = index[k]
        part.columns.centre[k] = whole.columns.centre[j]
        part.columns.scale[k] = whole.columns.scale[j]
        part.columns.length[k] = whole.columns.length[j]
        if j == whole.ones:
            part.ones = k
