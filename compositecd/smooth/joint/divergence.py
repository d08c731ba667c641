"""Finds where x is running off: the directions in which a likelihood has lost its curvature."""

from collections.abc import Callable, Iterator

import numpy as np

from compositecd.arrays import Array

_LARGEST = 2000  # Free coordinates, past which only the point itself is tried.


def rays(
    hessian: Callable[[Array, Array], Array], point: Array, rising: Array, falling: Array
) -> Iterator[Array]:
    """Directions that h leaves free and along which g may fall forever. The caller checks them.

    `hessian(point, coordinates)` is that of g. Going further along a true one makes its
    curvature vanish, which sharpens the estimate of it.
    """
    free = np.flatnonzero((rising <= 0) | (falling <= 0))

    def allowed(ray: Array) -> Array:
        return np.where(np.where(ray > 0, rising, falling) <= 0, ray, 0.0)

    yield allowed(point)
    if len(free) > _LARGEST or not point[free].any():
        return
    first = hessian(np.zeros_like(point), free)
    lengths = np.sqrt(first.diagonal())
    lengths[lengths == 0] = 1.0
    values, vectors = np.linalg.eigh(first / lengths / lengths[:, None])
    seen = values > 1e-11 * max(values[-1], 1.0)
    basis = vectors[:, seen] / np.sqrt(values[seen]) / lengths[:, None]  # `first` is I in it.

    def flat(at: Array, levels: tuple[float, ...]) -> list[Array]:
        """For each level, the part of `at` whose curvature has shrunk below it."""
        shrunk, turn = np.linalg.eigh(basis.T @ hessian(at, free) @ basis)
        parts = turn.T @ (basis.T @ (first @ at[free]))
        found = np.zeros((len(levels), len(at)))
        found[:, free] = [basis @ (turn @ (parts * (shrunk < level))) for level in levels]
        return list(found)

    near, far = flat(point, (1e-4, 2e-2))
    for ray in [near] if np.array_equal(near, far) else [near, far]:
        at = point
        for level in (1e-5, 1e-9, 1e-11):
            if ray.any():
                at = at + 2.0 * ray
                (ray,) = flat(at, (level,))
        if ray.any():
            yield allowed(ray)


def falls(margins: Array, size: float) -> bool:
    """Whether no margin shrinks along a ray and some grow. `size` is the largest change in z."""
    return bool(size > 1e-3 and margins.min() > -1e-7 * size and margins.max() > 1e-4 * size)
