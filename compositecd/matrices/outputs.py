"""Passes over a design for the losses that join outputs or rows. Each output has an array's row."""

from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices.base import Columns
from compositecd.matrices.design import Design
from compositecd.matrices.sparse import summed

_DGEMM = jit.Fortran("dgemm")
_PLAIN, _TRANSPOSED = ord("N"), ord("T")
_TILE = 2**15  # Entries.
_FAR = 8.0  # Centring a product cancels digits if a mean is more than so many spreads.


def subset(design: Design, which: Array) -> Design:
    """Some of a design's columns. It copies nothing, so it outlives any later selection."""
    columns = design.columns
    ones = np.flatnonzero(which == design.ones)
    fields = columns.index, columns.centre, columns.scale, columns.length
    return Design(
        design.matrix, Columns(*(each[which] for each in fields)), int(ones[0]) if len(ones) else -1
    )


@jit.kernel
def evaluate(
    design: Design, x: Array, rows: Any, tally: Array, gradient: Array, low: int, high: int
) -> None:
    """Set `rows.z` to x Xᵀ + `rows.offset`, and score it.

    A dense matrix also adds `rows.pull` X to `gradient`, unless that is empty, while each tile
    is in cache. A sparse one leaves that to `correlate_pairs`.
    """
    if design.matrix.dense:
        if _suits_blas(design, x.shape[1]):
            _in_place(design, x, rows, tally, gradient, low, high)
        else:
            _in_tiles(design, x, rows, tally, gradient, low, high)
    else:
        for k in range(len(x)):
            design.predict(x[k], x[k, :0], low, high, rows.z[k])
        _finish(rows, tally, low, high)


def _suits_blas(design: Design, count: int) -> bool:
    """Whether to multiply by the whole matrix as it lies, and centre afterwards."""
    matrix: Any = design.matrix
    columns = design.columns
    for j in range(count):
        if abs(columns.centre[j] * columns.scale[j]) > _FAR * columns.length[j]:
            return False
    return matrix.data.itemsize == 8 and 2 * count > matrix.columns  # type: ignore[no-any-return]


def _in_place(
    design: Design, x: Array, rows: Any, tally: Array, gradient: Array, low: int, high: int
) -> None:
    matrix: Any = design.matrix
    index, centre, scale = design.columns.index, design.columns.centre, design.columns.scale
    (outputs, count), width = x.shape, matrix.columns
    # The last column of each is for the ones, whose index is −1.
    spread, product = np.zeros((outputs, width + 1)), np.zeros((outputs, width + 1))
    for k in range(outputs):
        for j in range(count):
            spread[k, index[j]] += x[k, j] * scale[j]
            spread[k, -1] -= x[k, j] * scale[j] * centre[j]
    forward, back = (_TRANSPOSED, _PLAIN) if matrix.by_rows else (_PLAIN, _TRANSPOSED)
    height, lead = _height(width), matrix.data.shape[1]
    for start in range(low, high, height):
        size = min(height, high - start)
        tile = matrix.data[start, 0:] if matrix.by_rows else matrix.data[0, start:]
        for k in range(outputs):
            rows.z[k, start : start + size] = spread[k, -1]
        _DGEMM(
            forward, _PLAIN, size, outputs, width, 1.0, tile, lead, spread, width + 1, 1.0,
            rows.z[0, start:], matrix.rows,
        )  # fmt: skip
        _finish(rows, tally, start, start + size)
        if len(gradient):
            _DGEMM(
                back, _PLAIN, width, outputs, size, 1.0, tile, lead, rows.pull[0, start:],
                matrix.rows, 1.0, product, width + 1,
            )  # fmt: skip
    for k in range(len(gradient)):
        total = product[k, -1] = summed(rows.pull[k, low:high])
        for j in range(count):
            gradient[k, j] += scale[j] * (product[k, index[j]] - centre[j] * total)


def _in_tiles(
    design: Design, x: Array, rows: Any, tally: Array, gradient: Array, low: int, high: int
) -> None:
    """Multiply by centred copies of a few rows of the design's columns."""
    matrix: Any = design.matrix
    (outputs, count), length = x.shape, design.columns.length
    height = _height(count)
    tile, ones = np.empty(count * height + 1), np.ones(height)
    scaled, product = np.empty((outputs, count + 1)), np.zeros((outputs, count + 1))
    for k in range(outputs):
        for j in range(count):
            scaled[k, j] = x[k, j] * length[j]
    forward, back = (_TRANSPOSED, _PLAIN) if matrix.by_rows else (_PLAIN, _TRANSPOSED)
    for start in range(low, high, height):
        size = min(height, high - start)
        lead = max(count, 1) if matrix.by_rows else size
        if count:
            matrix.pack(design.columns, ones[:size], start, count, tile)
        _DGEMM(
            forward, _PLAIN, size, outputs, count, 1.0, tile, lead, scaled, count + 1, 0.0,
            rows.z[0, start:], matrix.rows,
        )  # fmt: skip
        _finish(rows, tally, start, start + size)
        if len(gradient):
            _DGEMM(
                back, _PLAIN, count, outputs, size, 1.0, tile, lead, rows.pull[0, start:],
                matrix.rows, 1.0, product, count + 1,
            )  # fmt: skip
    for k in range(len(gradient)):
        for j in range(count):
            gradient[k, j] += product[k, j] * length[j]


def _height(columns: int) -> int:
    return min(max(_TILE // (columns + 1), 32), 512) // 8 * 8


def _finish(rows: Any, tally: Array, low: int, high: int) -> None:
    for k in range(len(rows.offset)):
        z, offset = rows.z[k, low:high], rows.offset[k, low:high]
        for r in range(len(z)):
            z[r] += offset[r]
    rows.score(tally, low, high)


@jit.kernel
def correlate_pairs(
    design: Design, column: Array, output: Array, vs: Array, totals: Array, first: int, last: int,
    out: Array,
) -> None:  # fmt: skip
    """out[i] = X[:, column[i]]·vs[output[i]], where `totals` has the sums of `vs`."""
    for i in range(first, last):
        out[i] = design.dot(column[i], vs[output[i]], totals[output[i]])


def gather(design: Design, j: int, rows: Array, zeros: Array, out: Array) -> None:
    """out[i] = column j at rows[i], for a matrix by columns. `zeros` is scratch for each row."""
    matrix: Any = design.matrix
    column, centre = design.columns.index[j], design.columns.centre[j]
    if design.matrix.dense:
        entries = matrix.data[column]
    else:
        entries = zeros
        matrix.add(column, 0.0, 1.0, zeros[:0], zeros)
    scale = design.columns.scale[j]
    for i in range(len(rows)):
        out[i] = (entries[rows[i]] - centre) * scale
    if not design.matrix.dense:
        matrix.clear(column, zeros)


def coupled_dot(
    design: Design, j: int, keep: float, u: Array, a: Array, b: Array, total: float
) -> float:
    """Column j times keep·u − a·b, whose sum is `total`."""
    if j == design.ones:
        return total
    matrix: Any = design.matrix
    column, centre = design.columns.index[j], design.columns.centre[j]
    if design.matrix.dense:
        product = _dense_dot(matrix.data[column], centre, keep, u, a, b)
    else:
        product = -centre * total
        for k in range(matrix.starts[column], matrix.starts[column + 1]):
            r = matrix.indices[k]
            product += matrix.data[k] * (keep * u[r] - a[r] * b[r])
    return design.columns.scale[j] * product  # type: ignore[no-any-return]


def _centred(entry: float, centre: float) -> float:
    """Apart from the sum that uses it, which may be reordered."""
    return entry - centre


@jit.reassociate
def _dense_dot(column: Array, centre: float, keep: float, u: Array, a: Array, b: Array) -> float:
    total = 0.0
    for r in range(len(column)):
        total += _centred(column[r], centre) * (keep * u[r] - a[r] * b[r])
    return total
