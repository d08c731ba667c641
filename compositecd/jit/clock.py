"""A clock that stands still while kernels are compiled or loaded, for budgets and timings."""

import contextlib
import contextvars
import time
from collections.abc import Callable, Iterator

import attrs


@attrs.define(eq=False)
class _Clock:
    """One thread's. The workers that it starts share it through copies of its context."""

    lost: float = 0.0
    compilers: int = 0
    stopped: float = 0.0

    def __call__(self) -> float:
        return self.stopped if self.compilers else time.perf_counter() - self.lost


_clocks: contextvars.ContextVar[_Clock] = contextvars.ContextVar("clock")


def _clock() -> _Clock:
    if (found := _clocks.get(None)) is None:
        _clocks.set(found := _Clock())
    return found


def own_clock() -> Callable[[], float]:
    """This thread's `clock`, for another thread to read."""
    return _clock()


def clock() -> float:
    """`time.perf_counter`, less the seconds that this thread and its workers spent compiling."""
    return _clock()()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    mine = _clock()
    mine.stopped = mine()
    mine.compilers += 1
    try:
        yield
    finally:
        mine.lost = time.perf_counter() - mine.stopped
        mine.compilers -= 1
