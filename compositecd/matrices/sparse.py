"""Compressed sparse columns. Centring is implicit, so nothing is ever made dense.

Positions are unsigned, which spares each access Numba's test for a negative index.
"""

from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, aligned
from compositecd.matrices.base import Columns, Matrix

_ONE, _TWO, _THREE, _FOUR = (np.uint64(k) for k in (1, 2, 3, 4))
_ENTRY_COST = 3.0  # In dense entries.
_TILE_ROWS = 2048
_LANES = 8


@jit.record
class Sparse(Matrix):
    data: Array
    indices: Array
    starts: Array

    dense = False

    def array(self) -> Any:
        import scipy.sparse

        starts = self.starts.astype(np.int32 if self.starts[-1] < 2**31 else np.int64)
        stored = self.data, self.indices.view(np.int32), starts
        return scipy.sparse.csc_array(stored, (self.rows, self.columns))

    def entries(self, index: Array) -> float:
        return _ENTRY_COST * self._stored(index) + self.rows

    def gram_cost(self, index: Array) -> float:
        stored = self._stored(index)
        return stored * (12 + 2.5 * stored / self.rows) + 4 * len(index) ** 2

    def _stored(self, index: Array) -> float:
        if len(index) >= self.columns:  # All of them, or all but one.
            return float(self.starts[-1])
        index = index[index >= 0]
        return float((self.starts[index + 1] - self.starts[index]).sum())

    @jit.kernel
    def moments(
        self, weights: Array, probe: Array, anchor: int, start: int, stop: int, sums: Array
    ) -> bool:
        for j in range(start, stop):
            linear = square = probed = 0.0
            previous = -1
            for k in range(self.starts[j], self.starts[j + 1]):
                r, entry = self.indices[k], self.data[k]
                if r <= previous or r >= self.rows:
                    return False
                previous = np.int64(r)  # type: ignore[assignment]
                linear += weights[r] * entry
                square += weights[r] * entry * entry
                probed += probe[r] * entry
            sums[0, j], sums[1, j], sums[2, j] = linear, square, probed
        return True

    def span(self, column: int, low: int, high: int) -> tuple[np.uint64, np.uint64]:
        """The positions of a column's entries in these rows."""
        start, stop = self.starts[column], self.starts[column + 1]
        if low > 0:
            start = self._search(start, stop, low)
        if high < self.rows:
            stop = self._search(start, stop, high)
        return start, stop

    def _search(self, start: np.uint64, stop: np.uint64, row: int) -> np.uint64:
        while start < stop:
            middle = (start + stop) >> _ONE
            if self.indices[middle] < row:
                start = middle + _ONE
            else:
                stop = middle
        return start

    @jit.inline
    def _dot(self, start: np.uint64, stop: np.uint64, v: Array) -> float:
        # Four scalar sums: vector gathers take twice as long.
        data, indices = self.data, self.indices
        a = b = c = d = 0.0
        if start == stop:
            return 0.0
        while start + _FOUR < stop:
            a += data[start] * v[indices[start]]
            b += data[start + _ONE] * v[indices[start + _ONE]]
            c += data[start + _TWO] * v[indices[start + _TWO]]
            d += data[start + _THREE] * v[indices[start + _THREE]]
            start += _FOUR
        # The last one to four are masked: a loop over them would be mispredicted.
        last = stop - _ONE
        second, third = min(start + _ONE, last), min(start + _TWO, last)
        a += data[start] * v[indices[start]]
        b += data[second] * np.float64(start < second) * v[indices[second]]
        c += data[third] * np.float64(second < third) * v[indices[third]]
        d += data[last] * np.float64(third < last) * v[indices[last]]
        return float((a + b) + (c + d))

    def multiply(self, columns: Columns, x: Array, low: int, high: int, z: Array) -> None:
        shift = 0.0
        for j in range(len(x)):
            if x[j] != 0.0 and columns.index[j] >= 0:
                amount = x[j] * columns.scale[j]
                shift += amount * columns.centre[j]
                start, stop = self.span(columns.index[j], low, high)
                for k in range(start, stop):
                    z[self.indices[k]] += amount * self.data[k]
        out = z[low:high]
        for r in range(len(out)):
            out[r] -= shift

    def correlate(
        self, columns: Columns, v: Array, first: int, last: int, low: int, high: int, out: Array
    ) -> None:
        total = summed(v[low:high])
        for j in range(first, last):
            if columns.index[j] >= 0:
                start, stop = self.span(columns.index[j], low, high)
                out[j] += columns.scale[j] * (self._dot(start, stop, v) - columns.centre[j] * total)

    def correlate_many(
        self, columns: Columns, vs: Array, start: int, stop: int, out: Array
    ) -> None:
        for first in range(0, len(vs), _LANES):
            some = vs[first : first + _LANES]
            lanes = aligned(self.rows, _LANES)
            lanes[:, : len(some)], lanes[:, len(some) :] = some.T, 0.0
            self._correlate_lanes(columns, lanes, some.sum(axis=1), start, stop, out[first:])

    @jit.kernel
    def _correlate_lanes(
        self, columns: Columns, lanes: Array, totals: Array, start: int, stop: int, out: Array
    ) -> None:
        """Eight vectors share each cache line, and so cost little more than one."""
        for j in range(start, stop):
            a = b = c = d = e = f = g = h = 0.0
            for k in range(self.starts[j], self.starts[j + 1]):
                x, v = self.data[k], lanes[self.indices[k]]
                a, b, c, d = a + x * v[0], b + x * v[1], c + x * v[2], d + x * v[3]
                e, f, g, h = e + x * v[4], f + x * v[5], g + x * v[6], h + x * v[7]
            sums = (a, b, c, d, e, f, g, h)
            for lane in range(len(totals)):
                out[lane, j] += columns.scale[j] * (sums[lane] - columns.centre[j] * totals[lane])

    def gram(
        self, columns: Columns, c: Array, first: int, last: int, low: int, high: int,
        product: Array, tile: Array,
    ) -> None:  # fmt: skip
        sums = np.zeros(last)
        spans = np.zeros((last, 2), np.uint64)
        for j in range(last):
            if columns.index[j] >= 0:
                spans[j, 0], spans[j, 1] = self.span(columns.index[j], low, self.rows)
        for start in range(low, high, _TILE_ROWS):
            stop = min(start + _TILE_ROWS, high)
            self._gram_rows(columns, c, first, spans, start, stop, product, sums)
        total = summed(c[low:high])
        centres = np.zeros(last)
        for j in range(last):  # The column of ones is an empty column, centred at −1.
            scaled = columns.centre[j] * columns.scale[j] / columns.length[j]
            centres[j] = -1.0 if columns.index[j] < 0 else scaled
        for j in range(first, last):
            for m in range(j + 1):
                product[j, m] += centres[j] * (centres[m] * total - sums[m]) - centres[m] * sums[j]

    def _gram_rows(
        self, columns: Columns, c: Array, first: int, spans: Array, low: int, high: int,
        product: Array, sums: Array,
    ) -> None:  # fmt: skip
        """Transposes a few rows as it goes: each entry meets those already placed in its row.

        `spans` holds the positions that are left of each column, and moves past these rows.
        """
        ends = np.zeros(high - low + 1, np.uint64)
        for j in range(len(spans)):
            for k in range(spans[j, 0], spans[j, 1]):
                if self.indices[k] >= high:
                    break
                ends[np.uint64(self.indices[k] - low + 1)] += _ONE
        begins = np.zeros(high - low + 1, np.uint64)
        for r in range(high - low):
            begins[r + 1] = begins[r] + ends[r + 1]
            ends[r] = begins[r]
        placed, values = np.empty(begins[-1], np.uint32), np.empty(begins[-1])
        for j in range(len(spans)):
            out, scale = product[j], columns.scale[j] / columns.length[j]
            k, total = spans[j, 0], 0.0
            while k < spans[j, 1] and self.indices[k] < high:
                row = np.uint64(self.indices[k] - low)
                end, value = ends[row], self.data[k] * scale
                placed[end], values[end], ends[row] = j, value, end + _ONE
                weighted = c[self.indices[k]] * value
                total += weighted
                other = begins[row] if j >= first else end + _ONE
                while other <= end:
                    out[placed[other]] += weighted * values[other]
                    other += _ONE
                k += _ONE
            spans[j, 0] = k
            sums[j] += total

    @jit.inline
    def dot(self, column: int, centre: float, v: Array, total: float) -> float:
        j = np.uint64(column)
        return self._dot(self.starts[j], self.starts[j + _ONE], v) - centre * total

    def add(self, column: int, centre: float, amount: float, c: Array, v: Array) -> float:
        start, stop = self.starts[column], self.starts[column + 1]
        if len(c) == 0 and start < stop:
            data, indices, last = self.data, self.indices, stop - _ONE
            while start + _FOUR < stop:
                for k in (start, start + _ONE, start + _TWO, start + _THREE):
                    v[indices[k]] += amount * data[k]
                start += _FOUR
            for k in (start, start + _ONE, start + _TWO, start + _THREE):  # Masked, as in `_dot`.
                v[indices[min(k, last)]] += amount * np.float64(k < stop) * data[min(k, last)]
        else:
            for k in range(start, stop):
                v[self.indices[k]] += amount * self.data[k] * c[self.indices[k]]
        return -amount * centre

    def weigh(self, column: int, centre: float, c: Array, total: float) -> tuple[float, float]:
        mass = square = 0.0
        for k in range(self.starts[column], self.starts[column + 1]):
            weighted = c[self.indices[k]] * self.data[k]
            mass += weighted
            square += weighted * self.data[k]
        return mass - centre * total, max(square - centre * (2 * mass - centre * total), 0.0)

    def clear(self, column: int, v: Array) -> None:
        for k in range(self.starts[column], self.starts[column + 1]):
            v[self.indices[k]] = 0.0

    def load(self, column: int, centre: float, rows: Array, values: Array) -> int:
        count = 0
        if centre != 0.0:
            for count in range(self.rows):
                rows[count], values[count] = count, -centre
            self.add(column, 0.0, 1.0, values[:0], values)
            return self.rows
        for k in range(self.starts[column], self.starts[column + 1]):
            rows[count], values[count] = self.indices[k], self.data[k]
            count += 1
        return count


@jit.reassociate
def summed(v: Array) -> float:
    total = 0.0
    for r in range(len(v)):
        total += v[r]
    return total
