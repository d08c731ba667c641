"""Shrinking (Joachims, 1999): most sweeps leave out the coordinates that rest."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, at_least
from compositecd.blocks import first
from compositecd.selectors.base import Selector, started_selector
from compositecd.selectors.sweeps import Cyclic

if TYPE_CHECKING:
    from compositecd.engine.state import State


@attrs.frozen
class Shrinking(Selector):
    """One sweep in `period` is `selector`'s. The others repeat those of its choices that moved."""

    selector: Selector = attrs.field(
        factory=Cyclic, validator=attrs.validators.instance_of(Selector)
    )
    period: int = attrs.field(default=5, validator=at_least(1))

    @property
    def scans(self) -> bool:
        return self.selector.scans

    @property
    def resizable(self) -> bool:
        return self.selector.resizable

    @property
    def nests(self) -> bool:
        return self.selector.nests

    def start(self, state: State) -> Selector:
        selector = started_selector(self.selector, state)
        order = np.empty(max(selector.epoch(state), state.capacity), int)
        return _Shrunk(selector, self.period, not self.selector.scans, order)


@jit.record
class _Shrunk(jit.Record, Selector):
    selector: Selector
    period: int
    blind: bool
    """Whether the selector's choices can be drawn before any of them is updated."""
    order: Array
    """This sweep's choices. Those that have moved are packed at its front."""
    kept: int = 0
    position: int = 0
    length: int = 0
    sweeps: int = 0
    drawn: int = 0
    """The selector's own count of iterations."""
    changes: int = 0
    """The state's, at the last choice."""
    drawing: bool = False

    def epoch(self, state: State) -> int:
        return self.selector.epoch(state)

    def _draw(self, state: State, opening: bool) -> int:
        whole = state.whole
        iteration, whole.iteration = whole.iteration, self.drawn
        if opening:
            self.selector.begin_sweep(state, True)
        chosen = self.selector.select(state)
        whole.iteration, self.drawn = iteration, self.drawn + 1
        return _single(chosen)

    def _settle(self, state: State) -> None:
        """Keep the last choice if it moved."""
        self.kept += state.whole.changes != self.changes
        self.changes = state.whole.changes

    def begin_sweep(self, state: State, full: bool) -> int:
        self._settle(state)
        count, epoch = self.kept, min(state.whole.epoch, len(self.order))
        if state.iteration == 0:
            count = self.sweeps = self.drawn = 0
            for k in range(epoch if self.blind and not full else 0):
                self.order[count] = i = self._draw(state, k == 0)
                count += not state.rests(i)
        elif full or self.sweeps % self.period == 0:
            count = 0
        self.drawing, self.kept, self.position = count == 0, 0, 0
        self.sweeps += 1
        self.length = count or epoch
        return self.length

    def select(self, state: State) -> int:
        if self.position >= self.length:  # Inside a selector that knows nothing of sweeps.
            self.begin_sweep(state, False)
        if self.position == 0:
            self.changes = state.whole.changes
        self._settle(state)
        i = self._draw(state, self.position == 0) if self.drawing else self.order[self.position]
        self.order[self.kept], self.position = i, self.position + 1
        return i


def _single(chosen: Index) -> int:
    if isinstance(chosen, np.ndarray):
        if len(chosen) >= 0:  # Always, but this way the error compiles.
            raise TypeError("it takes single coordinates: use Blocks(..., order=Shrinking())")
    return first(chosen)
