"""Evidence from values alone that f has no minimiser."""

from collections.abc import Callable

import numpy as np

from compositecd.arrays import Array

_DOUBLINGS = 140
_PLUNGE = 1e40  # A fall of so many times g's first scale has no bottom.
_TAIL = 1e-100  # A function that does reach zero gets there from well above this.


def runs_off(
    value: Callable[[Array], float], point: Array, origin: Array, scale: float, rising: Array,
    falling: Array,
) -> str | None:  # fmt: skip
    """Follow the solve's own direction, from `origin` through `point`, for as long as f falls.

    `scale` is the size of g at the origin, and the last two are as `Oracle.recession` takes them.
    """
    ray = point - origin
    rates = np.where(ray > 0, rising, falling)
    free = rates < 1e50
    if not ray[free].any():
        return None
    ray, growth = np.where(free, ray, 0.0), float(np.abs(ray[free]) @ rates[free])
    lowest, length = value(point), 1.0 / 64
    for _ in range(_DOUBLINGS):
        if lowest < -_PLUNGE * scale < 0:
            return "it falls without limit"
        there = value(point + length * ray) + length * growth
        if not there < lowest:
            return None
        if 0 < there < _TAIL * scale:
            break
        lowest, length = there, 2 * length
    return "it keeps falling as x runs off to infinity"
