"""Selectors that visit every coordinate once an epoch."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.selectors.base import Irregular, Selector, scratch

if TYPE_CHECKING:
    from compositecd.engine.state import State


@attrs.frozen
class Cyclic(Selector):
    """0, 1, …, n − 1, and round again."""

    def select(self, state: State) -> int:
        return state.iteration % state.n


@attrs.frozen
class Shuffled(Irregular):
    """Each epoch is a new random permutation."""

    order: Array = scratch()

    @property
    def resizable(self) -> bool:
        return type(self).start is Shuffled.start

    def start(self, state: State) -> Selector:
        return attrs.evolve(self, order=np.arange(state.capacity))

    def select(self, state: State) -> int:
        position = state.iteration % state.n
        if position == 0:
            for k in range(state.n):
                self.order[k] = k
            state.rng.shuffle(self.order[: state.n])
        return self.order[position]  # type: ignore[no-any-return]
