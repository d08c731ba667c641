"""The base class for selectors."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Index

if TYPE_CHECKING:
    from compositecd.engine.state import State


class Selector(jit.Part):
    """Chooses the next coordinate or block. Subclass it with `@attrs.frozen`; write `select`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def scans(self) -> bool:
            """Set to True if it reads most partials on each selection, to have them kept."""

    else:
        scans = False

    def select(self, state: State) -> Index:
        """An integer in [0, state.n), or always an array of them."""
        raise NotImplementedError("a selector must define select(state)")

    def start(self, state: State) -> Selector:
        """The selector to run: this one, or a copy with arrays for what it must remember.

        It runs as plain Python, once for each solve unless it is nested and not `resizable`.
        """
        return self

    def epoch(self, state: State) -> int:
        """How many selections make an epoch."""
        return state.n

    def begin_sweep(self, state: State, full: bool) -> int:
        """Runs before each sweep, compiled, and returns its number of selections.

        That is an epoch, unless the selector leaves coordinates out and the sweep is not `full`.
        """
        return state.whole.epoch

    @property
    def deterministic(self) -> bool:
        """Whether each epoch visits the same coordinates in the same order."""
        return True

    @property
    def uniform(self) -> bool:
        """Whether it draws independently and evenly from `epoch` disjoint choices."""
        return False

    @property
    def nests(self) -> bool:
        """False if it holds data by coordinate, which a working set would renumber."""
        return True

    @property
    def resizable(self) -> bool:
        """Whether, once started, it suits any state of up to `state.capacity` coordinates.

        Otherwise it is started again for each new working set or state.
        """
        return type(self).start is Selector.start


def started_selector(selector: Selector, state: State) -> Selector:
    running = selector.start(state)
    if not isinstance(running, Selector):
        name = type(selector).__name__
        raise TypeError(f"{name}.start must return the selector to run, such as a copy")
    return running if jit.is_builtin(running) else _Checked(running)


@attrs.frozen(eq=False)
class _Checked(Selector):
    """A user's selector, whose selections must be of the right type before a rule gets them."""

    selector: Selector

    def epoch(self, state: State) -> int:
        return self.selector.epoch(state)

    def begin_sweep(self, state: State, full: bool) -> int:
        return int(self.selector.begin_sweep(state, full))

    def select(self, state: State) -> Index:
        return _selection(self.selector.select(state))


def _selection(chosen: Any) -> Index:
    # Each branch also compiles for what it refuses, so that no warning comes before the error.
    if isinstance(chosen, np.ndarray):
        block = np.empty(len(chosen), np.int64)
        for k in range(len(chosen)):
            block[k] = _integer(chosen[k])
        return block
    return _integer(chosen)


def _integer(chosen: Any) -> int:
    index, whole = 0, False
    if isinstance(chosen, (int, np.int64, np.int32, np.int16, np.uint64, np.uint32, np.uint16)):
        index, whole = int(chosen), not isinstance(chosen, bool)
    if not whole:
        raise TypeError("select must return an integer, or a one-dimensional array of them")
    return index


def scratch() -> Any:
    """A field for a part's working array, which its `start` fills in with `attrs.evolve`."""
    return attrs.field(default=None, repr=False, eq=False, kw_only=True, metadata={"scratch": True})


class Irregular(Selector):
    __slots__ = ()

    @property
    def deterministic(self) -> bool:
        return False
