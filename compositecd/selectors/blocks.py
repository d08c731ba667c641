"""Selection of whole blocks, in an order that any other selector chooses."""

import numbers
import reprlib
from collections.abc import Sized
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, brief, count
from compositecd.blocks import Partition, norm, partition, take
from compositecd.selectors.base import Selector, started_selector
from compositecd.selectors.sweeps import Cyclic

if TYPE_CHECKING:
    from compositecd.engine.state import State


def _short(blocks: Any) -> str:
    return brief(blocks) if hasattr(blocks, "shape") else reprlib.repr(blocks)


@attrs.frozen(eq=False)
class Blocks(Selector):
    """Fixed blocks: a size, a label for each coordinate, or lists of indices.

    Any coordinate left out, such as the intercept, is a block of its own. With `shuffle`, the
    blocks keep their sizes and get random members. `order` sees each block as one coordinate,
    whose `partial` and `subgradient` are norms.
    """

    blocks: Any = attrs.field(repr=_short)
    order: Selector = attrs.field(factory=Cyclic, validator=attrs.validators.instance_of(Selector))
    shuffle: bool = False

    def __attrs_post_init__(self) -> None:
        if isinstance(self.blocks, numbers.Number):
            count("Blocks' size", self.blocks)
        elif not isinstance(self.blocks, Partition | Sized):
            raise TypeError(f"Blocks takes a size, labels or lists of indices, not {self.blocks!r}")

    @property
    def deterministic(self) -> bool:
        return self.order.deterministic

    @property
    def uniform(self) -> bool:
        return self.order.uniform

    @property
    def scans(self) -> bool:
        return self.order.scans

    @property
    def nests(self) -> bool:
        return isinstance(self.blocks, numbers.Number) and self.order.nests

    def start(self, state: State) -> Selector:
        blocks = self.blocks if isinstance(self.blocks, Partition) else self._partition(state)
        if self.shuffle:
            state.rng.shuffle(blocks.members)
        view: Any = BlockView(state, blocks)
        return OnView(view, started_selector(self.order, view))

    def _partition(self, state: State) -> Partition:
        blocks, size, penalty = self.blocks, state.n, state.whole.penalty
        if isinstance(blocks, Sized) and all(np.ndim(each) == 0 for each in self.blocks):
            while size > len(blocks) and penalty.is_intercept(state.members(size - 1)):
                size -= 1  # Intercepts need no label.
        return partition("Blocks' partition", blocks, size).completed(state.n)


@jit.record
class OnView(jit.Record, Selector):
    """Runs `order` on a view, and returns the coordinates that its choice stands for."""

    seen: Any
    order: Selector

    def epoch(self, state: State) -> int:
        return self.order.epoch(self.seen)

    def begin_sweep(self, state: State, full: bool) -> int:
        return self.order.begin_sweep(self.seen, full)

    def select(self, state: State) -> Array:
        chosen = self.order.select(self.seen)
        self.seen.check(chosen)
        return self.seen.blocks.union(chosen)  # type: ignore[no-any-return]


@jit.record
class BlockView(jit.Record):
    """A state whose coordinates are the blocks of another."""

    inner: Any
    blocks: Any

    @property
    def n(self) -> int:
        return self.blocks.n  # type: ignore[no-any-return]

    @property
    def capacity(self) -> int:
        return self.n

    @property
    def iteration(self) -> Any:
        return self.inner.iteration

    @property
    def rng(self) -> Any:
        return self.inner.rng

    @property
    def whole(self) -> Any:
        return self.inner.whole

    def check(self, b: Index) -> None:
        if isinstance(b, np.ndarray):
            for each in b:
                self.check(each)
        elif not 0 <= b < self.n:
            self.whole.reject(b, self.n)

    def members(self, b: Index) -> Any:
        self.check(b)
        return self.inner.members(self.blocks.union(b))

    def rests(self, b: Index) -> Any:
        return self.whole.rests(self.members(b))

    def partial(self, b: Index) -> float:
        return norm(self.whole.partial(self.members(b)))

    def subgradient(self, b: Index) -> float:
        return norm(self.whole.subgradient(self.members(b)))

    def lipschitz(self, b: Index) -> Any:
        return self.whole.lipschitz(self.members(b))

    def estimate(self, b: Index) -> Any:
        return self.whole.estimate(self.members(b))

    def curvature(self, b: Index) -> Any:
        return self.whole.bend(self.members(b))

    @property
    def x(self) -> Array:
        """Each block's norm. It is computed on each use."""
        x = np.empty(self.n)
        for b in range(self.n):
            x[b] = self._size(b)
        return x

    def _size(self, b: int) -> Any:
        return norm(take(self.whole.x, self.members(b)))
