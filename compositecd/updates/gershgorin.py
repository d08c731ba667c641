"""Over-relaxed proximal steps on blocks, whose length needs no eigenvalue."""

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd.arrays import Array, Index
from compositecd.blocks import bounded, combine, digest, peek
from compositecd.selectors.base import scratch
from compositecd.updates.base import UpdateRule
from compositecd.updates.gradient import Proximal, proximal_step

if TYPE_CHECKING:
    from compositecd.engine.state import State

_LONGEST_STEP = 1.6  # Over the block's Lipschitz constant. Any step under 2 descends.


@attrs.frozen
class Gershgorin(UpdateRule):
    """A proximal step by the middle of a block's spectrum, as Gershgorin's discs bound it.

    It suits groups and other fixed blocks. On one coordinate, it is `Proximal`.
    """

    monotone = True
    curvatures: Array = scratch()
    """By a block's first coordinate: the inverse of its step, or 0, and a digest of its members."""

    @property
    def resizable(self) -> bool:
        return type(self).start is Gershgorin.start

    def start(self, state: State) -> UpdateRule:
        if not (state.guaranteed and state.penalty_convex):
            return Proximal().start(state)
        return attrs.evolve(self, curvatures=np.zeros((state.capacity, 2)))

    def between_sweeps(self, state: State) -> None:
        for j in range(state.n if state.iteration == 0 else 0):
            self.curvatures[j, 0] = 0.0

    def apply(self, state: State, i: Index) -> None:
        if isinstance(i, np.ndarray):
            known, key = self.curvatures, float(digest(i))
            if known[i[0], 0] == 0.0 or known[i[0], 1] != key:
                known[i[0], 0], known[i[0], 1] = _middle(state, i), key
            here, partial = peek(state.writable, i), state.partial(i)
            step = 1.0 / bounded(known[i[0], 0], here, partial)
            state.set(i, state.prox(combine(here, -step, partial), step, i))
        else:
            proximal_step(state, i, 1.0 / state.lipschitz(i))


def _middle(state: State, block: Array) -> float:
    radii, trace, square = np.zeros(len(block)), 0.0, 0.0
    for a in range(len(block)):
        trace += state.lipschitz(block[a])
        for b in range(a):
            entry = abs(state.smooth.coupling(block[a], block[b]))
            radii[a] += entry
            radii[b] += entry
            square += 2 * entry * entry
    top, bottom = 0.0, math.inf
    for a in range(len(block)):
        entry = state.lipschitz(block[a])
        top, bottom = max(top, entry + radii[a]), min(bottom, entry - radii[a])
        square += entry * entry
    if not square < math.inf:
        return trace
    top = min(top, math.sqrt(square)) if square > 1e-290 else top
    return max(top / _LONGEST_STEP, 0.5 * (top + bottom))
