"""Directions of recession: those along which no term of g rises, one falls, and h stays level.

`rising` and `falling` are h's rates of growth as each coordinate goes to ±infinity.
"""

from collections.abc import Iterable

import numpy as np

from compositecd.arrays import Array
from compositecd.smooth.taylor.base import Taylor

_SAMPLE = 200  # Rows for each direction, which usually rule all of them out.
_NEGLIGIBLE = (0.0, 1e-12, 1e-6, 1e-2)  # Shares of a direction's largest entry, to try without.


def explain(
    taylor: Taylor, directions: Iterable[Array], rising: Array, falling: Array
) -> str | None:
    """Why f has no minimiser, if one of these directions, or its large part, shows that."""
    units = np.where(taylor.diagonal > 0, np.sqrt(taylor.diagonal), np.nan)
    for direction in directions:
        direction = np.where(np.where(direction > 0, rising, falling) <= 0, direction, 0.0)
        sizes, tried = np.abs(direction) * units, 0
        for share in _NEGLIGIBLE:
            large = np.where(sizes < share * np.nanmax(sizes, initial=0.0), 0.0, direction)
            if tried != (tried := int(np.count_nonzero(large))) > 0:
                if found := taylor.recession(large):
                    return taylor.explain(large, found)
    return None


def from_point(taylor: Taylor, intercepts: int, rising: Array, falling: Array) -> str | None:
    """`explain` for the intercepts alone, and for the point itself."""
    if not np.isfinite(taylor.value):
        return None
    alone = np.arange(len(taylor.point)) >= len(taylor.point) - intercepts
    return explain(taylor, [-np.sign(taylor.gradient) * alone, taylor.point], rising, falling)


def among(
    taylor: Taylor, some: Array, null: Array, blur: Array, rising: Array, falling: Array
) -> list[Array]:
    """Likely directions of recession among the combinations of `null`, if there may be any.

    Those move only terms that have no curvature left, so the linear programme is small.
    """
    sizes = np.abs(null) / blur[:, None]  # Rounding must not seem to move a bounded coordinate.
    null = np.where(sizes > _NEGLIGIBLE[1] * sizes.max(axis=0), null, 0.0)
    margins = taylor.margins(some, null, blur)
    # A term that cannot fall has two margins, which cancel.
    if not (np.abs(margins.sum(axis=0)) > 1e-12 * np.abs(margins).sum(axis=0)).any():
        return []
    units = np.abs(margins).max(axis=0)
    null, margins = (each / np.where(units > 0, units, 1.0) for each in (null, margins))
    margins /= np.abs(margins).max(axis=1, keepdims=True)
    signed = np.vstack([null[falling[some] > 0], -null[rising[some] > 0]])
    signed = signed[signed.any(axis=1)]
    signed /= np.abs(signed).max(axis=1, keepdims=True)
    sample = margins[:: len(margins) // (_SAMPLE * len(units)) + 1]
    if len(sample) < len(margins) and np.linalg.matrix_rank(sample) == np.count_nonzero(units):
        if _most_separating(sample, signed) is None:
            return []
    found = _most_separating(margins, signed)
    if found is None:
        return []
    direction = np.zeros(len(taylor.point))
    direction[some] = null @ found
    return [direction]


def _most_separating(margins: Array, signed: Array) -> Array | None:
    """The c with margins·c ≥ 0 and signed·c ≥ 0 that makes most margins positive, if any does."""
    import scipy.sparse
    from scipy.optimize import linprog

    count, size = margins.shape
    rows = scipy.sparse.block_array([[-margins, scipy.sparse.eye_array(count)], [-signed, None]])
    costs, bounds = np.repeat([0.0, -1.0], [size, count]), [(None, None)] * size + [(0, 1)] * count
    found = linprog(costs, rows, np.zeros(rows.shape[0]), bounds=bounds)
    if not found.success:
        return np.zeros(size)  # Nothing is ruled out.
    return found.x[:size] if found.fun < -0.5 else None
