"""Anderson extrapolation of sweeps (Bertrand and Massias, 2021)."""

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd import jit
from compositecd.accelerations.base import Acceleration
from compositecd.arrays import Array, at_least
from compositecd.selectors.base import Selector
from compositecd.updates.base import UpdateRule

if TYPE_CHECKING:
    from compositecd.engine.state import State

_DPOSV = jit.Fortran("dposv")
_UPPER = ord("U")


@attrs.frozen
class Anderson(Acceleration):
    """After each `depth` sweeps, jumps to their best affine combination, if that lowers f."""

    depth: int = attrs.field(default=10, validator=at_least(2))

    def wrap(self, selector: Selector, update: UpdateRule) -> UpdateRule:
        if not selector.deterministic:
            raise ValueError(
                f"Anderson needs the same sweep each epoch, which {selector!r} does not give; "
                "use Cyclic or Blocks, or Nesterov for random selection"
            )
        return super().wrap(selector, update)

    @property
    def resizable(self) -> bool:
        return type(self).start is Anderson.start

    def start(self, state: State) -> Acceleration:
        small = np.empty((self.depth, self.depth)), np.empty(self.depth), np.empty(1, np.int32)
        return _Running(np.empty((self.depth + 2, state.capacity)), *small)


@jit.record
class _Running(jit.Record, Acceleration):
    points: Array
    """x after each recent sweep, with a spare row."""
    products: Array
    weights: Array
    failed: Array
    count: int = 0

    def extrapolate(self, state: State) -> None:
        if state.iteration == 0:
            self.count = 0
        if self.count == len(self.weights):
            self._remember(state)
            if self._combine(state):
                state.jump(self.points[self.count])
            self.count = 0
        self._remember(state)

    def _remember(self, state: State) -> None:
        for i in range(state.n):
            self.points[self.count, i] = state.x[i]
        self.count += 1

    @jit.reassociate
    def _combine(self, state: State) -> bool:
        """Put the combination whose combined step is shortest in the spare row."""
        points, depth, n = self.points, len(self.weights), state.n
        target = points[depth + 1]
        for a in range(depth):  # Turn the points into steps, all but the last.
            for i in range(n):
                points[a, i] = points[a + 1, i] - points[a, i]
            for b in range(a + 1):
                total = 0.0
                for i in range(n):
                    total += state.constants[i] * points[a, i] * points[b, i]
                self.products[a, b] = total * (1.0 + 1e-13 if a == b else 1.0)
            self.weights[a] = 1.0
        _DPOSV(_UPPER, depth, 1, self.products, depth, self.weights, depth, self.failed)
        total = back = 0.0
        for a in range(depth):
            total += self.weights[a]
        target[:n] = 0.0
        for a in range(1, depth):
            back += self.weights[a - 1] / total
            for i in range(n):
                target[i] -= back * points[a, i]
        for i in range(n):  # What a sweep has just left at zero most likely belongs there.
            target[i] = target[i] + points[depth, i] if points[depth, i] != 0.0 else 0.0
        return self.failed[0] == 0 and abs(back) < math.inf
