"""Rounding a Newton step's end to the floats that are nearest in the Hessian's norm.

Near an exact fit on collinear columns, rounding each coefficient by itself can cost more than `tol`
allows. Nearby floats form a lattice, so this reduces its basis (Lenstra, Lenstra and Lovász, 1982)
and takes the nearest plane at each level (Babai, 1986).
"""

import numpy as np

from compositecd.arrays import Array

MOST_COORDINATES = 16
_MOST_EXCHANGES = 1000


def nearest_floats(x: Array, step: Array, hessian: Array) -> Array:
    end, scale = x + step, np.sqrt(hessian.diagonal() + 1e-300)
    grains = np.spacing(np.abs(end))
    grains = np.maximum(grains, 1e-8 * (grains * scale).max() / scale)
    values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
    root = np.sqrt(np.maximum(values, 1e-14))[:, None] * vectors.T * (grains * scale)
    triangle, moves = _reduced(root / np.abs(root).max())
    wanted = np.linalg.lstsq(moves, (step - (end - x)) / grains)[0]
    chosen = wanted.copy()
    for j in reversed(range(len(x))):
        chosen[j] = np.rint(wanted[j] + triangle[j] @ (wanted - chosen) / triangle[j, j])
    return end + moves @ chosen * grains  # type: ignore[no-any-return]


def _reduced(basis: Array) -> tuple[Array, Array]:
    """The triangular factor of a reduced basis, and the integer matrix that gives that basis."""
    R, moves, k = np.linalg.qr(basis, "r"), np.eye(len(basis)), 1
    for _ in range(_MOST_EXCHANGES):
        if k == len(R):
            break
        for j in reversed(range(k)):
            multiple = np.rint(R[j, k] / R[j, j])
            R[:, k] -= multiple * R[:, j]
            moves[:, k] -= multiple * moves[:, j]
        if R[k, k] ** 2 + R[k - 1, k] ** 2 < 0.75 * R[k - 1, k - 1] ** 2:
            for each in (R, moves):
                each[:, [k - 1, k]] = each[:, [k, k - 1]]
            R, k = np.linalg.qr(R, "r"), max(k - 1, 1)
        else:
            k += 1
    return R, moves
