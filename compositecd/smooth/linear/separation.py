"""Finds directions along which some rows' losses fall forever while no row's rises."""

import numpy as np

from compositecd.arrays import Array
from compositecd.matrices.table import Table
from compositecd.smooth.linear.rows import Rows
from compositecd.smooth.losses.search import escapes

LARGEST = 2000  # Free coordinates, past which only a separation of all rows is looked for.
ONE_CLASS = "y has only one class (or only zeros), so the loss falls forever as the intercept grows"
SEPARABLE = "the classes are linearly separable, so the loss falls forever as x grows"


def explain(table: Table, rows: Rows, point: Array, up: Array, down: Array) -> str | None:
    """`rows` describes `point`. `up` and `down` mark where h lets a coordinate grow for free."""
    counted = rows.weights > 0
    free = np.flatnonzero(up | down)
    slopes = np.abs(rows.pull[counted] / rows.weights[counted])
    design = table.select(free)

    def predictions(ray: Array) -> Array:
        z = np.empty(len(counted))
        allowed = np.where(np.where(ray > 0, up[free], down[free]), ray, 0.0)
        design.predict(allowed, np.empty(0), 0, len(z), z)
        return z[counted]

    pulls = rows.pull[counted]
    one_way = design.ones >= 0 and ((pulls <= 0).all() or (pulls >= 0).all())
    if one_way and abs(sides(rows, counted)[counted].mean()) == 1:
        return ONE_CLASS
    z = predictions(point[free])
    if (z * pulls <= 0).all() and (z * sides(rows, counted)[counted] > 0).all():
        return SEPARABLE
    # Rows that a diverging direction has fitted have all but stopped pulling.
    fitted = slopes < fitted_below(slopes.max())
    if not fitted.any() or len(free) > LARGEST:
        return None
    which = counted.copy()
    which[counted] = fitted
    side = sides(rows, which)[counted]
    if not side.any():
        return None
    others = np.zeros(len(counted))
    others[counted] = (side == 0) / len(side)
    gram = np.zeros((len(free), len(free)))
    design.add_gram(others, 1.0, 0, len(free), gram, table.workers)
    z = predictions(null_part(gram, design.columns.length[: len(free)], point[free]))
    size = np.abs(z).max()
    if size > 1e-3 and (np.where(side == 0, -np.abs(z), z * side) > -1e-7 * size).all():
        return partly(int((z * side > 1e-7 * size).sum()))
    return None


def sides(rows: Rows, which: Array) -> Array:
    """For the rows in this mask, the sign of z in which the loss falls forever. Otherwise 0."""
    targets, inverse = np.unique(rows.y[which], return_inverse=True)
    found, result = np.empty(len(targets)), np.zeros(len(which))
    escapes(rows.loss, targets, found)
    result[which] = found[inverse]
    return result


def fitted_below(steepest: float) -> float:
    """The slope under which a row counts as fitted. If all are tiny, the rest are fit exactly."""
    return 1e-3 * steepest if steepest > 1e-4 else 1e-4


def null_part(gram: Array, length: Array, x: Array) -> Array:
    """The part of x that the rows in `gram` do not see, for columns of these lengths."""
    values, vectors = np.linalg.eigh(gram / length / length[:, None])
    null = vectors[:, values < 1e-13 * max(values[-1], 1.0)]
    return null @ (null.T @ (x * length)) / length  # type: ignore[no-any-return]


def partly(count: int) -> str:
    return (
        f"{count} rows can be separated from the rest, so the loss keeps falling as some "
        "coefficients grow without limit"
    )
