"""Some columns of X as the solver sees them: centred, scaled, and with a column of ones."""

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices.base import Columns, Matrix
from compositecd.matrices.sparse import summed
from compositecd.workers import Workers

_TILE_ENTRIES = 2**17


@jit.record
class Design(jit.Record):
    matrix: Matrix
    columns: Columns
    ones: int
    """The coordinate whose column is all ones, or −1."""
    raw: bool = False
    """Whether the columns are X's own and in order, so that `dot` need not look them up."""

    def tile_rows(self, count: int) -> int:
        """How many rows of `count` columns stay in cache between two passes over them."""
        if self.matrix.dense:
            return max(512, 2**17 // (self.matrix.columns if self.matrix.by_rows else count + 1))
        return max(32768, 256 * count)

    @jit.kernel
    def predict(self, x: Array, offset: Array, low: int, high: int, z: Array) -> None:
        """z = X x + offset, where an empty offset stands for zeros."""
        constant = x[self.ones] if self.ones >= 0 else 0.0
        out = z[low:high]
        for r in range(len(out)):
            out[r] = constant + offset[low + r] if len(offset) else constant
        self.matrix.multiply(self.columns, x, low, high, z)

    @jit.kernel
    def correlate(self, v: Array, first: int, last: int, low: int, high: int, out: Array) -> None:
        """out[first:last] += Xᵀv, over these rows."""
        self.matrix.correlate(self.columns, v, first, last, low, high, out)
        if first <= self.ones < last:
            out[self.ones] += summed(v[low:high])

    @jit.inline
    def dot(self, j: int, v: Array, total: float) -> float:
        """Column j times v, whose sum is `total`."""
        if j == self.ones:
            return total
        columns, index, centre, scale = self.columns, j, 0.0, 1.0
        if not self.raw:
            index, centre, scale = columns.index[j], columns.centre[j], columns.scale[j]
        return scale * self.matrix.dot(index, centre, v, total)

    def add(self, j: int, amount: float, c: Array, v: Array) -> float:
        """v += amount·c·(column j), as `Matrix.add`."""
        if j == self.ones:
            return amount
        columns = self.columns
        return self.matrix.add(columns.index[j], columns.centre[j], amount * columns.scale[j], c, v)

    @jit.kernel
    def weigh(self, c: Array, first: int, last: int, mass: Array, squares: Array) -> None:
        """Fill in Xᵀc and the diagonal of Xᵀ diag(c) X."""
        total = summed(c)
        for j in range(first, last):
            mass[j] = squares[j] = total
            if j != self.ones:
                scale = self.columns.scale[j]
                a, b = self.matrix.weigh(self.columns.index[j], self.columns.centre[j], c, total)
                mass[j], squares[j] = scale * a, scale * scale * b

    def clear(self, j: int, v: Array) -> None:
        """Zero each entry of v that `add` would touch."""
        if j != self.ones:
            self.matrix.clear(self.columns.index[j], v)

    def load(self, j: int, rows: Array, values: Array) -> int:
        """List column j's entries, as `Matrix.load`."""
        if j == self.ones:
            for r in range(self.matrix.rows):
                rows[r], values[r] = r, 1.0
            return self.matrix.rows
        count = self.matrix.load(self.columns.index[j], self.columns.centre[j], rows, values)
        for k in range(count):
            values[k] *= self.columns.scale[j]
        return count

    def correlate_all(self, vs: Array, workers: Workers) -> Array:
        """vs X, for a design that has all of X's columns in order."""
        matrix, size = self.matrix, len(self.columns.index)
        work = matrix.entries(self.columns.index) * (1 + len(vs) / 4)
        out = np.zeros((workers.lanes(work) if matrix.by_rows else 1, len(vs), size))

        def task(lane: int, start: int, stop: int) -> None:
            target = out[lane if matrix.by_rows else 0]
            if len(vs) > 2:
                matrix.correlate_many(self.columns, vs, start, stop, target)
                return
            span = (
                (0, matrix.columns, start, stop) if matrix.by_rows else (start, stop, 0, len(vs[0]))
            )
            for v, row in zip(vs, target, strict=True):
                self.correlate(v, *span, row)

        workers.split(task, matrix.rows if matrix.by_rows else matrix.columns, work)
        products: Array = out[0] if len(out) == 1 else out.sum(axis=0)
        if self.ones >= 0:
            products[:, self.ones] = vs.sum(axis=1)
        return products

    def add_gram(
        self, c: Array, scale: float, first: int, last: int, out: Array, workers: Workers,
        *, single: bool = False, stride: int = 1,
    ) -> None:  # fmt: skip
        """Add rows and columns `first` to `last` of scale·Xᵀ diag(c) X to `out`.

        The sum of c should be near 1, so that `single` precision neither overflows nor
        underflows. With a `stride`, it is estimated from one in so many runs of rows.
        """
        matrix, rows = self.matrix, len(c)
        dtype = np.float32 if single and matrix.dense else np.float64
        work = matrix.gram_cost(self.columns.index[:last]) * (1 - (first / last) ** 2) / stride
        room = matrix.dense * last * min(rows, max(256, _TILE_ENTRIES // last))
        lanes = [
            (np.empty((last, last), dtype), np.empty(room, dtype))
            for _ in range(workers.lanes(work))
        ]
        for product, _ in lanes:
            product[first:] = 0.0

        def task(lane: int, low: int, high: int) -> float:
            return self._gram(c, first, last, low, high, stride, *lanes[lane])

        seen = sum(workers.split(task, rows, work))
        product = lanes[0][0]
        for other, _ in lanes[1:]:
            product[first:] += other[first:]
        _unpack(product, self.columns.length, scale * rows / seen, first, out)

    @jit.kernel
    def _gram(
        self, c: Array, first: int, last: int, low: int, high: int, stride: int,
        product: Array, tile: Array,
    ) -> int:  # fmt: skip
        run = self.matrix.rows if stride == 1 else 128 if self.matrix.dense else 1024
        seen = 0
        for begin in range(low - low % (run * stride), high, run * stride):
            start, stop = max(begin, low), min(begin + run, high)
            if start >= stop:
                continue
            self.matrix.gram(self.columns, c, first, last, start, stop, product, tile)
            seen += stop - start
        return seen


@jit.kernel
def _unpack(product: Array, length: Array, scale: float, first: int, out: Array) -> None:
    size = len(product)
    for top in range(first, size, 16):  # In strips, so that the mirrored writes share cache lines.
        bottom = min(top + 16, size)
        for j in range(top, bottom):
            for m in range(j + 1):
                out[j, m] += product[j, m] * (scale * length[j]) * length[m]
        for m in range(bottom):
            for j in range(max(top, m + 1), bottom):
                out[m, j] = out[j, m]
