"""Passes over a design for several outputs at once. Arrays have one row for each output."""

from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices.base import Columns
from compositecd.matrices.design import Design

_DGEMM = jit.Fortran("dgemm")
_PLAIN, _TRANSPOSED = ord("N"), ord("T")
_TILE = 2**15  # Entries.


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
    z, (outputs, count) = rows.z, x.shape
    if design.matrix.dense:
        matrix: Any = design.matrix
        height, length = min(max(_TILE // (count + 1), 32), 512), design.columns.length
        tile, ones = np.empty(count * height + 1), np.ones(height)
        scaled, product = np.empty((outputs, count + 1)), np.zeros((outputs, count + 1))
        for k in range(outputs):
            for j in range(count):
                scaled[k, j] = x[k, j] * length[j]
        forward, back = (_TRANSPOSED, _PLAIN) if matrix.by_rows else (_PLAIN, _TRANSPOSED)
        for start in range(low, high, height):
            size = min(height, high - start)
            lead = count + (count == 0) if matrix.by_rows else size
            if count:
                matrix.pack(design.columns, ones[:size], start, count, tile)
            _DGEMM(
                forward, _PLAIN, size, outputs, count, 1.0, tile, lead, scaled, count + 1, 0.0,
                z[0, start:], matrix.rows,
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
    else:
        for k in range(outputs):
            design.predict(x[k], x[k, :0], low, high, z[k])
        _finish(rows, tally, low, high)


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
