"""Products with a matrix, as accurate as if they were taken in twice the precision.

This is Dot2 of Ogita, Rump and Oishi (2005): each product and each sum is split into its rounded
value and its exact error, and the errors are added up apart. A sum of n terms then errs by at most
ε·|sum| + (nε)²·Σ|terms|.
"""

from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Values, read_only
from compositecd.matrices.base import Matrix
from compositecd.matrices.dense import ColumnMajor
from compositecd.workers import Workers

HIGH, LOW, SIZE, SQUARE = range(4)
"""The rows of a product: it is HIGH + LOW; SIZE sums its terms' sizes, and SQUARE sums c·entry²."""
_SPLITTER = 2.0**27 + 1.0
_LANES = 64  # Separate sums, so that a dot product vectorises without being reordered.
_COST = 5.0  # Of one entry, in plain ones.


def product(
    matrix: Matrix, v: Array, workers: Workers, *, transposed: bool = False, c: Array | None = None
) -> Array:
    """X v, or Xᵀv. `c` has an entry for each of v's."""
    lines: Any = matrix
    if matrix.by_rows:
        lines, transposed = ColumnMajor(matrix.columns, matrix.rows, lines.data), not transposed
    v, c = np.array(v, float), np.zeros(len(v)) if c is None else np.array(c, float)
    work = _COST * lines.data.size
    if transposed:
        out = np.zeros((4, lines.columns))
        workers.split(lambda _, a, b: _correlate(lines, v, c, a, b, out), lines.columns, work)
        return added(out)
    used = np.flatnonzero((v != 0) | (c != 0))
    work *= len(used) / len(v)
    parts = np.zeros((workers.lanes(work), 4, lines.rows))
    workers.split(lambda k, a, b: _combine(lines, used[a:b], v, c, parts[k]), len(used), work)
    return added(*parts)


def total(v: Array, c: Array) -> Array:
    """As `product` gives it for a column of ones."""
    ones = ColumnMajor(len(v), 1, read_only(np.ones((1, len(v)))))
    return product(ones, v, Workers(), transposed=True, c=c)


def totals(values: Array, groups: Array) -> Array:
    """The sum of each group's values, however much they cancel."""
    shift = 4.0 * np.bincount(groups, np.abs(values))[groups]
    high = (values + shift) - shift  # Multiples of one power of two, which add up exactly.
    return np.bincount(groups, high) + np.bincount(groups, values - high)


def exactly(values: Array) -> Array:
    """Plain numbers, in the form of a product."""
    return np.array([values, np.zeros(values.shape), np.abs(values), np.zeros(values.shape)])


def added(*products: Array) -> Array:
    """Their sum, with HIGH its nearest float."""
    total = products[0].copy()
    for other in products[1:]:
        total[HIGH], lost = _two_sum(total[HIGH], other[HIGH])
        total[LOW:] += other[LOW:]
        total[LOW] += lost
    total[HIGH], total[LOW] = _two_sum(total[HIGH], total[LOW])
    return total


def _two_sum(a: Values, b: Values) -> tuple[Values, Values]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@jit.inline
def _halves(a: float) -> tuple[float, float]:
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


@jit.inline
def _add(sums: tuple[Array, ...], k: int, entry: Any, v: float, c: float) -> None:
    a = np.float64(entry)
    term, (a1, a2), (v1, v2) = a * v, _halves(a), _halves(v)
    sums[HIGH][k], lost = _two_sum(sums[HIGH][k], term)
    sums[LOW][k] += lost + (a2 * v2 - (((term - a1 * v1) - a2 * v1) - a1 * v2))
    sums[SIZE][k] += abs(term)
    sums[SQUARE][k] += c * a * a


@jit.kernel
def _combine(matrix: Any, used: Array, v: Array, c: Array, out: Array) -> None:
    sums = out[HIGH], out[LOW], out[SIZE], out[SQUARE]
    for j in used:
        amount, weight = v[j], c[j]
        if matrix.dense:
            column = matrix.data[j]
            for r in range(len(column)):
                _add(sums, r, column[r], amount, weight)
        else:
            for k in range(matrix.starts[j], matrix.starts[j + 1]):
                _add(sums, matrix.indices[k], matrix.data[k], amount, weight)


@jit.kernel
def _correlate(matrix: Any, v: Array, c: Array, first: int, last: int, out: Array) -> None:
    sums = out[HIGH], out[LOW], out[SIZE], out[SQUARE]
    high, low, size, square = np.empty(_LANES), np.empty(_LANES), np.empty(_LANES), np.empty(_LANES)
    width = min(_LANES, 8 * (matrix.rows // 128 + 1))
    for j in range(first, last):
        if matrix.dense:
            for k in range(width):
                high[k] = low[k] = size[k] = square[k] = 0.0
            for start in range(0, matrix.rows, width):
                part, own, weights = matrix.data[j, start : start + width], v[start:], c[start:]
                for k in range(len(part)):
                    _add((high, low, size, square), k, part[k], own[k], weights[k])
            for k in range(width):
                out[HIGH, j], lost = _two_sum(out[HIGH, j], high[k])
                out[LOW, j] += lost + low[k]
                out[SIZE, j] += size[k]
                out[SQUARE, j] += square[k]
        else:
            for k in range(matrix.starts[j], matrix.starts[j + 1]):
                _add(sums, j, matrix.data[k], v[matrix.indices[k]], c[matrix.indices[k]])
