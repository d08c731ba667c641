"""Ridge on a wide dense X, whose answer is a combination of the rows.

Rotating x leaves a ridge unchanged, so any square root of X Xᵀ can stand for X.
"""

from typing import Any

import attrs
import numpy as np
from scipy.linalg import lapack, solve_triangular

from compositecd.engine.result import Result, held_warnings
from compositecd.matrices.frames import frame_values, is_frame
from compositecd.matrices.ingest import is_plain
from compositecd.penalties.base import Penalty
from compositecd.penalties.bound import L2 as RIDGE
from compositecd.penalties.elastic import L2
from compositecd.smooth.model import LinearModel
from compositecd.solve import solve
from compositecd.workers import serial_blas

_MOST_ROWS, _WIDE = 2000, 2  # X needs at most so many rows, and so many columns for each.
_CHUNK = 2**18  # Entries centred at a time.


def row_space_start(g: LinearModel, h: Penalty, options: dict[str, Any]) -> Result | None:
    """The answer as that smaller problem gives it, or None if there is no such shortcut."""
    rows, columns = g.X.shape
    if rows > min(_MOST_ROWS, columns / _WIDE) or g.standardize:
        return None
    terms = (g + h).expand()
    ridge = float(terms.table[0, RIDGE])
    if not (terms.differentiable and len(terms.table) == 1 and ridge > 0):
        return None
    X = frame_values("X", g.X) if is_frame(g.X) else g.X
    if not is_plain(X):
        return None
    step = max(_CHUNK // rows, rows)
    blocks = [slice(low, low + step) for low in range(0, columns, step)]
    with serial_blas(), np.errstate(all="ignore"), held_warnings():
        centre = X.mean(axis=0, dtype=float) if g.intercept else np.zeros(columns)
        centred = (X[:, block] - centre[block] for block in blocks)
        products = sum(part @ part.T for part in centred)
        if not 1e-100 < np.trace(products) < 1e100:
            return None
        factor, pivots, rank, _ = lapack.dpstrf(products, lower=True)
        root, order = np.tril(factor[:, :rank]), pivots - 1
        small = attrs.evolve(g, X=root[np.argsort(order)]) + L2(ridge)
        found = solve(small, **options | {"tol": 0.5 * options["tol"]})
        amounts = np.zeros((rows, *found.x.shape[1:]))
        amounts[order[:rank]] = solve_triangular(root[:rank], found.x, trans="T", lower=True)
        x = np.concatenate([(X[:, block] - centre[block]).T @ amounts for block in blocks])
    return attrs.evolve(found, x=x, intercept=found.intercept - centre @ x)
