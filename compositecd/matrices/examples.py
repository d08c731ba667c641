"""X by rows, for objectives that work with a few rows at a time."""

from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices import compensated, ingest
from compositecd.matrices.base import Matrix
from compositecd.workers import Workers

_AHEAD = 128  # Entries of a row to prefetch. The processor follows a longer one by itself.
_CHUNK = 2**16  # Entries gathered at a time for a matrix product.
_MOST_WRITTEN = 2**24  # Likewise, for one that cannot be split.
_DENSER = 10.0  # A matrix product does so many entries for the cost of reading one.


@jit.record
class Examples(jit.Record):
    """The rows of X, each with one more feature whose value is `bias`."""

    matrix: Matrix
    """X transposed."""
    bias: float
    squares: Array
    """The rows' squared lengths."""
    cost: float
    """Of reading one row, in matrix entries."""

    @classmethod
    def of(cls, X: Any, bias: float, names: list[Any] | None) -> Examples:
        matrix = ingest.as_matrix(X.T).by_columns()
        if not matrix.dense and not X.has_canonical_format:
            matrix = ingest.repaired(X.T)
        cost = matrix.entries(np.arange(matrix.columns)) / matrix.columns
        examples = cls(matrix, bias, np.empty(matrix.columns), cost + 10.0)
        examples.measure_rows(np.ones(matrix.rows))
        if not examples.squares.max() < 1e200:
            ingest.require_finite_entries("X", X, names)
            raise ValueError("X has a row whose length is over 1e100: rescale it")
        return examples

    @jit.kernel
    def measure_rows(self, ones: Array) -> None:
        for r in range(len(self.squares)):
            self.squares[r] = self.matrix.weigh(r, 0.0, ones, 0.0)[1] + self.bias**2

    def dot(self, r: int, w: Array) -> float:
        return self.matrix.dot(r, 0.0, w, 0.0) + self.bias * w[-1]  # type: ignore[no-any-return]

    def prefetch(self, r: int) -> None:
        """Start to load a row. Rows that are read in a random order otherwise wait for memory."""
        matrix: Any = self.matrix
        if self.matrix.dense:
            for k in range(0, min(matrix.rows, _AHEAD), 8):
                jit.prefetch(matrix.data[r], k)
        else:
            start = np.int64(matrix.starts[r])
            for k in range(start, min(np.int64(matrix.starts[r + 1]) + 7, start + _AHEAD), 16):
                jit.prefetch(matrix.data, k)
                jit.prefetch(matrix.data, k + 8)
                jit.prefetch(matrix.indices, k)

    def add(self, r: int, amount: float, w: Array) -> None:
        self.matrix.add(r, 0.0, amount, w[:0], w)
        w[-1] += amount * self.bias

    def clear(self, r: int, w: Array) -> None:
        """Zero each entry of w that `add` would touch."""
        self.matrix.clear(r, w)
        w[-1] = 0.0

    @property
    def width(self) -> int:
        return self.matrix.rows + 1

    def combination(self, rows: Array, amounts: Array, workers: Workers) -> Array:
        """Σ amounts[i]·(row rows[i])."""
        work = self.cost * np.count_nonzero(amounts)
        parts = np.zeros((workers.lanes(work), self.width))
        workers.split(
            lambda lane, a, b: self._combine(rows, amounts, a, b, parts[lane]), len(rows), work
        )
        return parts.sum(axis=0)

    def times(self, rows: Array, w: Array, workers: Workers) -> Array:
        out, work = np.empty(len(rows)), self.cost * len(rows)
        workers.split(lambda _, a, b: self._multiply(rows, w, a, b, out), len(rows), work)
        return out

    def exact_combination(self, amounts: Array, workers: Workers) -> Array:
        """`combination` of all rows, as a compensated product."""
        last = compensated.total(amounts, np.zeros(len(amounts))) * self.bias
        return np.hstack([compensated.product(self.matrix, amounts, workers), last])

    def exact_times(self, w: Array, workers: Workers) -> Array:
        """`times` for all rows, likewise."""
        product = compensated.product(self.matrix, w[:-1], workers, transposed=True)
        constant = np.full(self.matrix.columns, self.bias * w[-1])
        return compensated.added(product, compensated.exactly(constant))

    def scatter(self, rows: Array, c: Array) -> Array:
        """Σ c[i]·(row rows[i])ᵀ(row rows[i])."""
        out = np.zeros((self.width, self.width))
        if not self.matrix.dense:
            self._scatter_sparse(rows, c, out)
            return out + out.T
        step = max(256, _CHUNK // self.width)
        for low in range(0, len(rows), step):
            tile = self._written(rows[low : low + step], np.sqrt(c[low : low + step]))
            out += tile.T @ tile
        return out

    @jit.kernel
    def add_squares(self, rows: Array, c: Array, out: Array) -> None:
        """Add the diagonal of `scatter`."""
        matrix: Any = self.matrix
        for i in range(len(rows)):
            if self.matrix.dense:
                row = matrix.data[rows[i]]
                for j in range(len(row)):
                    out[j] += c[i] * row[j] * row[j]
            else:
                for k in range(matrix.starts[rows[i]], matrix.starts[rows[i] + 1]):
                    out[matrix.indices[k]] += c[i] * matrix.data[k] * matrix.data[k]
            out[-1] += c[i] * self.bias**2

    def scatter_cost(self, count: int) -> float:
        return count * self.cost * (6 + self.width / 25 if self.matrix.dense else 3 + self.cost / 9)

    @jit.kernel
    def _scatter_sparse(self, rows: Array, c: Array, out: Array) -> None:
        """One triangle, with half of the diagonal."""
        matrix: Any = self.matrix
        for i in range(len(rows)):
            start, stop = matrix.starts[rows[i]], matrix.starts[rows[i] + 1]
            for k in range(start, stop):
                row, amount = out[matrix.indices[k]], c[i] * matrix.data[k]
                for other in range(start, k):
                    row[matrix.indices[other]] += amount * matrix.data[other]
                row[matrix.indices[k]] += 0.5 * amount * matrix.data[k]
                row[-1] += amount * self.bias
            out[-1, -1] += 0.5 * c[i] * self.bias**2

    @jit.kernel
    def _combine(self, rows: Array, amounts: Array, first: int, last: int, w: Array) -> None:
        for i in range(first, last):
            if amounts[i] != 0.0:
                self.add(rows[i], amounts[i], w)

    @jit.kernel
    def _multiply(self, rows: Array, w: Array, first: int, last: int, out: Array) -> None:
        for i in range(first, last):
            out[i] = self.dot(rows[i], w)

    def add_gram(self, rows: Array, signs: Array, first: int, out: Array) -> None:
        """Add the signed rows' inner products, for those from `first` on."""
        size = len(rows)
        if self.width > _DENSER * self.cost or size * self.width > _MOST_WRITTEN:
            self._add_dots(rows, signs, first, out)
            return
        tile = self._written(rows, signs)
        old, new = tile[:first], tile[first:]
        beside = new @ old.T
        out[first:size, :first] += beside
        out[:first, first:size] += beside.T
        out[first:size, first:size] += new @ new.T

    def _written(self, rows: Array, amounts: Array) -> Array:
        """These rows, each times its amount, as a dense matrix."""
        tile = np.zeros((len(rows), self.width))
        self._write(rows, amounts, tile)
        return tile

    @jit.kernel
    def _write(self, rows: Array, amounts: Array, tile: Array) -> None:
        for i in range(len(rows)):
            self.add(rows[i], amounts[i], tile[i])

    @jit.kernel
    def _add_dots(self, rows: Array, signs: Array, first: int, out: Array) -> None:
        w = np.zeros(self.width)
        for i in range(first, len(rows)):
            self.add(rows[i], signs[i], w)
            for j in range(i + 1):
                entry = signs[j] * self.dot(rows[j], w)
                out[i, j] += entry
                out[j, i] += entry if j < i else 0.0
            self.clear(rows[i], w)
