"""The base class for selectors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs

from compositecd import jit
from compositecd.arrays import Index

if TYPE_CHECKING:
    from compositecd.engine.state import State


class Selector(jit.Part):
    """Chooses the next coordinate or block. Subclass it with `@attrs.frozen`; write `select`."""

    __slots__ = ()

    def select(self, state: State) -> Index:
        """An integer in [0, state.n), or always an array of them."""
        raise NotImplementedError("a selector must define select(state)")

    def start(self, state: State) -> Selector:
        """The selector to run: this one, or a copy with arrays for what it must remember.

        It runs once for each solve, as plain Python.
        """
        return self

    def epoch(self, state: State) -> int:
        """How many selections make an epoch."""
        return state.n

    @property
    def deterministic(self) -> bool:
        """Whether each epoch visits the same coordinates in the same order."""
        return True

    @property
    def uniform(self) -> bool:
        """Whether it draws independently and evenly from `epoch` disjoint choices."""
        return False


def scratch() -> Any:
    """A field for a part's working array, which its `start` fills in with `attrs.evolve`."""
    return attrs.field(default=None, repr=False, eq=False, kw_only=True)


class Irregular(Selector):
    __slots__ = ()

    @property
    def deterministic(self) -> bool:
        return False
