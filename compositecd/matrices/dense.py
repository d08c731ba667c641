"""Dense matrices in either order and either precision, read in place and summed in float64."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, read_only
from compositecd.matrices.base import Columns, Matrix
from compositecd.workers import Workers

_SSYRK, _DSYRK = jit.Fortran("ssyrk"), jit.Fortran("dsyrk")
_SGEMM, _DGEMM = jit.Fortran("sgemm"), jit.Fortran("dgemm")
_UPPER, _PLAIN, _TRANSPOSED = ord("U"), ord("N"), ord("T")
_CHUNK = 2**18  # Entries converted at a time for a matrix product.


@jit.record
class Dense(Matrix):
    data: Array
    """C-contiguous: X itself if `by_rows`, else its transpose."""

    def gram(
        self, columns: Columns, c: Array, first: int, last: int, low: int, high: int,
        product: Array, tile: Array,
    ) -> None:  # fmt: skip
        height = len(tile) // last
        for start in range(low, high, height):
            rows = min(height, high - start)
            self.pack(columns, c[start : start + rows], start, last, tile)
            if self.by_rows:
                left, right, lead, new = _PLAIN, _TRANSPOSED, last, tile[first:]
            else:
                left, right, lead, new = _TRANSPOSED, _PLAIN, rows, tile[first * rows :]
            size, width = last - first, product.shape[1]
            beside, corner = product[first], product[first, first:]
            if tile.itemsize == 4:
                _SSYRK(_UPPER, left, size, rows, 1.0, new, lead, 1.0, corner, width)
                _SGEMM(
                    left, right, first, size, rows, 1.0, tile, lead, new, lead, 1.0, beside, width
                )
            else:
                _DSYRK(_UPPER, left, size, rows, 1.0, new, lead, 1.0, corner, width)
                _DGEMM(
                    left, right, first, size, rows, 1.0, tile, lead, new, lead, 1.0, beside, width
                )

    def array(self) -> Array:
        return self.data if self.by_rows else self.data.T

    def pack(self, columns: Columns, c: Array, start: int, count: int, tile: Array) -> None:
        """Copy len(c) rows of `count` columns to `tile`, at unit length and times √c."""
        raise NotImplementedError

    def correlate_many(
        self, columns: Columns, vs: Array, start: int, stop: int, out: Array
    ) -> None:
        X, size = self.array(), self.columns
        centre, scale = columns.centre[:size], columns.scale[:size]
        far = bool((np.abs(centre * scale) > 8 * columns.length[:size]).any())
        step = max(stop - start, 1)
        if far or X.dtype != float:
            step = max(16, _CHUNK // self.data.shape[1])
        totals = vs.sum(axis=1)[:, None]
        for low in range(start, stop, step):
            span = slice(low, min(low + step, stop))
            rows, some = (span, slice(size)) if self.by_rows else (slice(None), span)
            if far:  # Centring after the product would cancel digits.
                product = vs[:, rows] @ (X[rows, some] - centre[some])
            else:
                product = vs[:, rows] @ X[rows, some].astype(float, copy=False)
                if low == 0 or not self.by_rows:
                    product -= totals * centre[some]
            product *= scale[some]
            out[:, some] += product


@jit.record
class ColumnMajor(Dense):
    @jit.kernel
    @jit.reassociate
    def moments(
        self, weights: Array, probe: Array, anchor: int, start: int, stop: int, sums: Array
    ) -> bool:
        for j in range(start, stop):
            column = self.data[j]
            shift = np.float64(column[anchor])
            linear = square = probed = 0.0
            for r in range(len(column)):
                d = _less(column[r], shift)
                linear += weights[r] * d
                square += weights[r] * d * d
                probed += probe[r] * d
            sums[0, j], sums[1, j], sums[2, j], sums[3, j] = linear, square, probed, shift
        return True

    def multiply(self, columns: Columns, x: Array, low: int, high: int, z: Array) -> None:
        out = z[low:high]
        for j in range(len(x)):
            if x[j] != 0.0 and columns.index[j] >= 0:
                column = self.data[columns.index[j], low:high]
                _add_centred(column, columns.centre[j], x[j] * columns.scale[j], out)

    def correlate(
        self, columns: Columns, v: Array, first: int, last: int, low: int, high: int, out: Array
    ) -> None:
        part = v[low:high]
        for j in range(first, last, 4):  # Four at once share their loads and their latencies.
            some = (j, min(j + 1, last - 1), min(j + 2, last - 1), min(j + 3, last - 1))
            sums = self._dots(columns, some, low, part)
            for k in range(j, some[3] + 1):
                out[k] += columns.scale[k] * sums[k - j] if columns.index[k] >= 0 else 0.0

    @jit.reassociate
    def _dots(self, columns: Columns, some: Any, low: int, v: Array) -> tuple[float, ...]:
        (a, p), (b, q) = self._from(columns, some[0], low), self._from(columns, some[1], low)
        (c, r), (d, s) = self._from(columns, some[2], low), self._from(columns, some[3], low)
        first = second = third = fourth = 0.0
        for k in range(len(v)):
            first += _less(a[k], p) * v[k]
            second += _less(b[k], q) * v[k]
            third += _less(c[k], r) * v[k]
            fourth += _less(d[k], s) * v[k]
        return first, second, third, fourth

    def _from(self, columns: Columns, j: int, low: int) -> tuple[Array, float]:
        """Coordinate j's column from row `low` on, and its centre. The ones get any column."""
        return self.data[max(columns.index[j], 0), low:], columns.centre[j]

    def pack(self, columns: Columns, c: Array, start: int, count: int, tile: Array) -> None:
        rows = len(c)
        roots = tile[(count - 1) * rows :]  # The last column overwrites them as it reads them.
        for r in range(rows):
            roots[r] = math.sqrt(c[r])
        for j in range(count):
            out = tile[j * rows :]
            column = self.data[max(columns.index[j], 0), start:]
            centre, scale = columns.centre[j], columns.scale[j] / columns.length[j]
            ones = 1.0 if columns.index[j] < 0 else 0.0
            scale *= 1.0 - ones
            for r in range(rows):
                out[r] = ((column[r] - centre) * scale + ones) * roots[r]

    def dot(self, column: int, centre: float, v: Array, total: float) -> float:
        return _dot_centred(self.data[column], centre, v)

    def add(self, column: int, centre: float, amount: float, c: Array, v: Array) -> float:
        entries = self.data[column]
        if len(c) == 0:
            _add_centred(entries, centre, amount, v)
        else:
            for r in range(len(entries)):
                v[r] += amount * c[r] * (entries[r] - centre)
        return 0.0

    @jit.reassociate
    def weigh(self, column: int, centre: float, c: Array, total: float) -> tuple[float, float]:
        entries = self.data[column]
        mass = square = 0.0
        for r in range(len(entries)):
            d = _less(entries[r], centre)
            mass += c[r] * d
            square += c[r] * d * d
        return mass, square

    def clear(self, column: int, v: Array) -> None:
        v[:] = 0.0

    def load(self, column: int, centre: float, rows: Array, values: Array) -> int:
        for r in range(self.data.shape[1]):
            rows[r] = r
            values[r] = self.data[column, r] - centre
        return self.rows


@jit.record
class RowMajor(Dense):
    """Its passes read whole rows, which costs little more than picking entries out of them."""

    by_rows = True

    def entries(self, index: Array) -> float:
        return float(self.rows * self.columns)

    @jit.kernel
    def moments(
        self, weights: Array, probe: Array, anchor: int, start: int, stop: int, sums: Array
    ) -> bool:
        linear, square, probed, shift = sums[0], sums[1], sums[2], sums[3]
        for j in range(self.columns):
            shift[j] = self.data[anchor, j]
        for r in range(start, stop):
            row, weight, amount = self.data[r], weights[r], probe[r]
            for j in range(len(row)):
                d = row[j] - shift[j]
                linear[j] += weight * d
                square[j] += weight * d * d
                probed[j] += amount * d
        return True

    def multiply(self, columns: Columns, x: Array, low: int, high: int, z: Array) -> None:
        spread = np.zeros(2 * self.columns)
        amounts, centres = spread[: self.columns], spread[self.columns :]
        for j in range(len(x)):
            if columns.index[j] >= 0:
                amounts[columns.index[j]] = x[j] * columns.scale[j]
                centres[columns.index[j]] = columns.centre[j]
        for r in range(low, high):
            z[r] += _dot_shifted(self.data[r], centres, amounts)

    def correlate(
        self, columns: Columns, v: Array, first: int, last: int, low: int, high: int, out: Array
    ) -> None:
        spread = np.zeros(2 * self.columns)
        sums, centres = spread[: self.columns], spread[self.columns :]
        for j in range(first, last):
            if columns.index[j] >= 0:
                centres[columns.index[j]] = columns.centre[j]
        for r in range(low, high - 1, 2):
            a, b, va, vb = self.data[r], self.data[r + 1], v[r], v[r + 1]
            for j in range(len(a)):
                sums[j] += va * (a[j] - centres[j]) + vb * (b[j] - centres[j])
        if (high - low) % 2:
            for j in range(self.columns):
                sums[j] += v[high - 1] * (self.data[high - 1, j] - centres[j])
        for j in range(first, last):
            if columns.index[j] >= 0:
                out[j] += columns.scale[j] * sums[columns.index[j]]

    def pack(self, columns: Columns, c: Array, start: int, count: int, tile: Array) -> None:
        scales = np.zeros(count)
        ones = -1
        for j in range(count):
            scales[j] = columns.scale[j] / columns.length[j]
            ones = j if columns.index[j] < 0 else ones
        for r in range(len(c)):
            row, out, root = self.data[start + r], tile[r * count :], math.sqrt(c[r])
            for j in range(count):
                out[j] = (row[max(columns.index[j], 0)] - columns.centre[j]) * scales[j] * root
            if ones >= 0:
                out[ones] = root

    @jit.kernel
    def gather(self, index: Array, low: int, high: int, out: Array) -> None:
        """Copy these columns into the rows of `out`."""
        for start in range(low, high, 16):
            for j in range(len(index)):
                for r in range(start, min(start + 16, high)):
                    out[j, r] = self.data[r, index[j]]

    def by_columns(self) -> Matrix:
        copy, index = np.empty(self.data.shape[::-1], self.data.dtype), np.arange(self.columns)
        Workers().split(lambda _, a, b: self.gather(index, a, b, copy), self.rows, 12.0 * copy.size)
        return ColumnMajor(self.rows, self.columns, read_only(copy))


def _less(entry: float, centre: float) -> float:
    """A subtraction that its callers' reordered sums cannot pull apart."""
    return entry - centre


@jit.reassociate
def _dot_centred(column: Array, centre: float, v: Array) -> float:
    total = 0.0
    for r in range(len(column)):
        total += _less(column[r], centre) * v[r]
    return total


@jit.reassociate
def _dot_shifted(row: Array, centres: Array, v: Array) -> float:
    total = 0.0
    for j in range(len(row)):
        total += _less(row[j], centres[j]) * v[j]
    return total


def _add_centred(column: Array, centre: float, amount: float, v: Array) -> None:
    for r in range(len(column)):
        v[r] += amount * (column[r] - centre)
