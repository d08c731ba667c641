"""Active-set Newton steps. They need not be reliable, as any lower point is evidence."""

import numpy as np
from scipy.linalg import lapack

from benchmarks.fuzz.exact import EPS, LONG_EPS


def _solve(root, gradient):
    """The Newton step for columns of unit length."""
    factor, step, failed = lapack.dposv(root.T @ root, -gradient)
    if not failed and factor.diagonal().min() > 1e-4:
        return step
    _, values, axes = np.linalg.svd(root, full_matrices=len(root) < len(gradient))
    values = np.append(values, np.zeros(len(gradient) - len(values)))
    # On a flat direction the step is long only if there is a real slope, as from a penalty.
    bends = np.where(values > 2 * EPS * max(root.shape) * values[0], values**2, 1e-12)
    return -(axes @ gradient / bends) @ axes


def minimise_model(v, gradient, root, l1, lower, upper, rounds=20):
    """Towards the least of gradient·s + ½‖root·s‖² + l1·|v + s| in the box. Returns v + s."""
    sizes = np.sqrt(np.einsum("ij,ij->j", root, root))
    sizes = np.where(sizes > 1e-150, sizes, 1e-9 * (sizes.max() or 1.0))
    scaled, point, moved = root / sizes, v.copy(), np.zeros(len(v))
    free = ((v != 0) | (l1 == 0)) & (lower < v) & (v < upper)
    signs, slopes, entering = np.sign(v), gradient, None
    for _ in range(rounds):
        step = np.zeros(len(v))
        if free.any():
            pull = ((slopes + l1 * signs) / sizes)[free].astype(float)
            step[free] = _solve(scaled[:, free], pull) / sizes[free]
        low = np.where((l1 > 0) & (signs > 0), np.maximum(lower, 0), lower)
        high = np.where((l1 > 0) & (signs < 0), np.minimum(upper, 0), upper)
        walls = np.where(step > 0, high, low)
        room = np.where(step != 0, (walls - point) / step, np.inf)
        first = room.argmin()
        share = min(room[first], 1.0)
        point, moved = np.clip(point + share * step, low, high), moved + share * step
        if share == 1 and free.all():
            break
        slopes = gradient + (root @ moved) @ root
        if share < 1:
            point[first], free[first] = walls[first], False
            if first == entering and share == 0:
                break
            continue
        up = np.where(point < upper, -slopes - l1 * np.where(point < 0, -1, 1), 0)
        down = np.where(point > lower, slopes - l1 * np.where(point > 0, -1, 1), 0)
        wish = np.where(free, 0, np.maximum(up, down)) / sizes
        entering = wish.argmax()
        if not wish[entering] > 0:
            break
        free[entering] = True
        signs[entering] = np.sign(point[entering]) or np.sign(up[entering] - down[entering])
    return point


def _wake(f, v, gradient, root):
    """Moves a group that should not be zero off its kink."""
    pull = -(gradient + f.l2 * v).astype(float) / np.where(f.spread > 0, f.spread, 1)
    pull[((pull > 0) & (v >= f.upper)) | ((pull < 0) & (v <= f.lower))] = 0
    lengths = np.sqrt((f.groups > 0) @ pull**2) * (f.norms(v) == 0)
    if lengths.max() <= f.problem.strength:
        return v
    along = np.where(f.groups[lengths.argmax()] > 0, pull / f.spread, 0) / lengths.max()
    bend = np.sum((root @ along) ** 2) + f.l2 @ along**2
    length = (lengths.max() - f.problem.strength) / bend if bend else 1e6
    return np.clip(v + length * along, f.lower, f.upper)


def _targets(f, v):
    """Points to move towards."""
    gradient, root = f.model(v)
    if not (np.isfinite(root).all() and np.isfinite(gradient.astype(float)).all()):
        return []
    slopes, roots, lower, upper = gradient + f.l2 * v, [root], f.lower, f.upper
    if f.l2.any():
        roots.append(np.diag(np.sqrt(f.l2)))
    if not len(f.groups):
        return [minimise_model(v, slopes, np.vstack(roots), f.l1, lower, upper)]
    norms, strength = f.norms(v), f.problem.strength
    groups, asleep = f.groups[norms > 0], f.groups[norms == 0].any(axis=0)
    norms = norms[norms > 0, None]
    units = groups * v / norms
    across = (np.eye(len(v)) - units.T @ units) * (groups * np.sqrt(strength / norms)).sum(axis=0)
    slopes = slopes + strength * units.sum(axis=0) * f.spread
    lower, upper = np.where(asleep, 0, lower), np.where(asleep, 0, upper)
    target = minimise_model(v, slopes, np.vstack([*roots, across]), f.l1, lower, upper)
    # The model of a norm fails once its group passes through zero.
    shrinking = -(units * f.spread) @ (target - v) / norms[:, 0]
    if len(groups) and shrinking.max() > 1:
        target = np.where(groups[shrinking.argmax()], 0, v + (target - v) / shrinking.max())
    return [target, _wake(f, v, gradient, root)]


def _search(f, v, value, target, enough):
    """The best of some points on the line from v through the target, and f there."""
    if (target == v).all():
        return value, v
    least, best = f.value(target), target
    if abs(least - value) <= enough:
        return least, best
    factor = 4.0 if least < value else 0.2
    for power in range(1, 50):
        trial = np.clip(v + factor**power * (target - v), f.lower, f.upper)
        found = f.value(trial)
        if found >= least and least < value:
            break
        least, best = found, trial
        if abs(least - value) <= enough:
            break
    return least, best


def descend(f, v, enough, steps=25):
    """Goes on until a step gains less than `enough`, or little beside those before it."""
    start = value = f.value(v)
    for _ in range(steps):
        enough = max(enough, 8 * LONG_EPS * abs(value))
        before, origin = value, v
        for target in _targets(f, origin):
            found, point = _search(f, origin, before, target, enough)
            if found < value:
                value, v = found, point
        same_face = ((origin == 0) == (v == 0)).all()
        if not before - value > same_face * max(enough, 1e-7 * min(start - value, abs(value))):
            break
    return v
