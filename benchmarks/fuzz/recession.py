"""Decides whether a convex f has a minimiser, by a theorem of the alternative."""

import numpy as np
from scipy.optimize import linprog, nnls

from benchmarks.fuzz.exact import EPS


def _scaled(rows):
    """Typical entries set the columns' scales, so that a huge cell shrinks only its own row."""
    sizes = np.sort(np.abs(rows), axis=0)
    typical = sizes[len(rows) - 1 - (sizes > 0).sum(axis=0) * 3 // 4, np.arange(rows.shape[1])]
    rows = rows / np.where(typical > 0, typical, 1.0)
    return rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-300)


def _overlap(gaining, level, sides):
    """Whether no d with gaining·d ≥ 0, level·d = 0 and sides·d ≥ 0 has some gaining·d > 0."""
    gaining = gaining[gaining.any(axis=1)]
    if not len(gaining):
        return True
    rows = _scaled(np.vstack([gaining, level, -level]))
    rows = rows / np.maximum(np.linalg.norm(rows, axis=0), 1e-300)
    data, walls = len(rows), np.diag(sides)[sides != 0]
    basis, values, axes = np.linalg.svd(np.pad(rows, [(0, len(sides)), (0, 0)]), False)
    cut = EPS * max(rows.shape[1], min(data, 200)) * values[0]
    if ((values > 8 * EPS * values[0]) & (values < 2 * cut)).any():
        return None
    on = values > cut
    blur = EPS * values[0] / values[on][-1]
    # In these axes the data's columns are orthonormal, so collinearity hides no direction.
    axes = axes / np.maximum(values, values[on][-1])[:, None]
    turned = walls @ axes.T
    turned /= np.linalg.norm(turned, axis=1, keepdims=True)
    basis, rows = np.vstack([basis[:data] * on, turned]), np.vstack([rows, walls])
    # Either positive multiples of the rows cancel, or what is left of them is such a d.
    pull = basis[: len(gaining)].sum(axis=0)
    try:
        extra = nnls(basis.T, -pull, maxiter=30 * len(rows))[0]
    except RuntimeError:
        return None
    left = pull + extra @ basis
    if np.linalg.norm(left) < 1e-6:
        return True if blur * np.linalg.norm(extra + 1) < 0.1 else None
    d = left @ axes
    d[np.abs(d) < 1e-12 * np.abs(d).max()] = 0
    gains, sizes = rows @ d, np.abs(rows) @ np.abs(d)
    slack = np.minimum(1e-12 * sizes, 1e-7 * gains.max())
    return False if (gains >= -slack).all() and (gains > 1e-9 * sizes)[:data].any() else None


def _bounded(f):
    """Whether a quadratic's linear term loses to the penalty wherever Q is flat."""
    on = (f.l2 == 0) & ~np.isfinite(f.upper - f.lower)
    if f.problem.bounded or not on.any():
        return True
    sizes = np.linalg.norm(f.root, axis=0)
    if len(f.groups):
        flat = on & (sizes == 0) & np.isinf(f.lower) & np.isinf(f.upper)
        if (f.norms(f.linear * flat) > f.problem.strength * (1 + 1e-9)).any():
            return False
        if (f.norms(f.linear) < f.problem.strength).all():
            return True
        on &= ~flat
    sizes = np.where(sizes > 0, sizes, 1.0)[on]
    root, linear, l1 = f.root[:, on] / sizes, f.linear[on] / sizes, f.l1[on] / sizes
    if not on.any() or np.linalg.matrix_rank(root) == on.sum():
        return True
    if len(f.groups):
        return None
    reach = np.concatenate([np.isinf(f.upper[on]), np.isinf(f.lower[on])])
    costs = np.concatenate([l1 + linear, l1 - linear])
    found = linprog(
        costs / np.abs(costs).max(),
        A_eq=np.hstack([root, -root]),
        b_eq=np.zeros(len(root)),
        bounds=np.column_stack([0 * reach, reach]),
    )
    if not found.success or -1e-5 < found.fun < -1e-14:
        return None
    return bool(found.fun > -1e-5)


def has_minimiser(f):
    """True or False, or None if f is not convex or float64 cannot tell."""
    if f.problem.penalty == "mcp":
        return None
    if not len(f.A):
        return _bounded(f)
    on = (f.l1 == 0) & (f.l2 == 0) & ~f.groups.any(axis=0) & ~np.isfinite(f.upper - f.lower)
    if not on.any():
        return True
    gaining, level = f.loss.cone(f.A[:, on])
    sides = 1.0 * np.isfinite(f.lower[on]) - np.isfinite(f.upper[on])
    return _overlap(gaining, np.vstack([level, f.root[:, on]]), sides)
