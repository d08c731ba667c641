"""A Hessian from differences of gradients, for a g that is known only through a user's code."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd.arrays import EPSILON, Array
from compositecd.smooth.taylor.base import Taylor

_MOST = 100  # Coordinates, each of which costs a gradient.
_RISE = 1e-8  # Of g along a difference, as a share of its energy.
_ATTEMPTS = 6


class Differences(Taylor):
    """`gradient` gives None outside g's domain, and is never called outside `bounds`."""

    exact = False

    def __init__(
        self, at: Any, gradient: Callable[[Array], Array | None], bounds: tuple[Array, Array],
        precision: float,
    ) -> None:  # fmt: skip
        self.point, self.value, self.gradient = at.point, at.value, at.gradient
        self.diagonal, self._gradient, self._bounds = at.curvature * at.squares, gradient, bounds
        self._rise = max(at.energy, 1e-300) * max(_RISE, 1e4 * precision)
        roots, spread = np.sqrt(self.diagonal), math.sqrt(2 * at.energy)
        blur = 4 * EPSILON * float(roots @ np.abs(at.point))
        self.error = 64 * EPSILON * abs(at.value) + blur * (spread + blur)
        self.errors = self.slack = precision * spread * roots
        self.precision = precision
        self.noise = precision**2 * self.diagonal

    def gram(self, some: Array) -> Any:
        if len(some) > _MOST:
            return None
        columns = self.times(some, np.eye(len(some)), some)
        return 0.5 * (columns + columns.T)

    def times(self, some: Array, V: Array, rows: Array) -> Array:
        products = np.zeros((len(rows), V.shape[1]))
        for k in np.flatnonzero(V.any(axis=0)):
            direction = np.zeros(len(self.point))
            direction[some] = V[:, k]
            products[:, k] = self._along(direction)[rows]
        return products

    def _along(self, direction: Array) -> Array:
        """The step is lengthened in a flat valley, until its curvature shows above rounding."""
        room = (np.abs(self.point).max() or 1.0) / np.abs(direction).max()
        curvature = float(self.diagonal @ direction**2)
        length = min(math.sqrt(self._rise / curvature) if curvature else math.inf, 1e-3 * room)
        length, found = max(length, 1e-9 * room), np.zeros(len(direction))
        for _ in range(_ATTEMPTS):
            if (change := self._change(direction, length)) is None:
                if found.any():
                    break
                length *= 0.01
                continue
            found, rise = change / length, abs(length * float(change @ direction))
            if rise > 1e-3 * self._rise or length >= 0.1 * room:
                break
            length = min(length * math.sqrt(self._rise / max(rise, 1e-8 * self._rise)), 0.1 * room)
        return found

    def _change(self, direction: Array, length: float) -> Array | None:
        """Entries that would leave their bounds go the other way, in a difference of their own."""
        (lower, upper), move = self._bounds, length * direction
        inside = (lower <= self.point + move) & (self.point + move <= upper)
        total = np.zeros(len(move))
        for sign, part in ((1.0, move * inside), (-1.0, -move * ~inside)):
            if part.any():
                trial = self.point + part
                if (trial < lower).any() or (trial > upper).any():
                    return None
                if (gradient := self._gradient(trial)) is None:
                    return None
                total += sign * (gradient - self.gradient)
        return total
