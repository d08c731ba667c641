"""A selector confined to one thread's share of the coordinates or blocks."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index
from compositecd.blocks import take
from compositecd.selectors.base import Selector, started_selector
from compositecd.selectors.blocks import Blocks, BlockView, OnView

if TYPE_CHECKING:
    from compositecd.engine.state import State

# Shares are dealt in runs: long, as neighbours are stored together and are often coupled, and
# many, so that the shares cost about the same.
_LONGEST_RUN, _LEAST_RUNS = 1024, 64


class NoShare(Exception):
    """There are fewer coordinates or blocks than threads, and this thread gets none."""


def shared(selector: Selector, lane: int, lanes: int) -> Selector:
    """`selector` as thread number `lane` runs it. Blocks stay whole."""
    if isinstance(selector, Blocks):
        return attrs.evolve(selector, order=shared(selector.order, lane, lanes))
    return _Confined(selector, lane, lanes)


@attrs.frozen
class _Confined(Selector):
    selector: Selector
    lane: int
    lanes: int

    @property
    def scans(self) -> bool:
        return self.selector.scans

    def start(self, state: State) -> Selector:
        run = max(1, min(_LONGEST_RUN, state.n // (_LEAST_RUNS * self.lanes)))
        own = np.flatnonzero(np.arange(state.n) // run % self.lanes == self.lane)
        if len(own) == 0:
            raise NoShare
        view: Any = ShareView(state, _Share(own))
        return OnView(view, started_selector(self.selector, view))


@jit.record
class _Share(jit.Record):
    own: Array

    @property
    def n(self) -> int:
        return len(self.own)

    def union(self, b: Index) -> Index:
        if isinstance(b, np.ndarray):
            result = np.empty(len(b), np.int64)
            for k in range(len(b)):
                result[k] = self.own[b[k]]
            return result
        return self.own[b]


class ShareView(BlockView):
    """A state that has only some of the coordinates of another."""

    def _outer(self, b: Index) -> Index:
        self.check(b)
        return self.blocks.union(b)

    def partial(self, b: Index) -> Any:
        return self.inner.partial(self._outer(b))

    def subgradient(self, b: Index) -> Any:
        return self.inner.subgradient(self._outer(b))

    def curvature(self, b: Index) -> Any:
        return self.inner.curvature(self._outer(b))

    @property
    def x(self) -> Array:
        return take(self.inner.x, self.blocks.own)  # type: ignore[no-any-return]
