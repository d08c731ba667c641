"""The clock of compiled code, which cannot read one: a thread that counts ticks on its state."""

import threading
import time
from collections.abc import Callable
from typing import Any

from compositecd import jit

TICK_SECONDS = 0.05
_IDLE_TICKS = 20  # Then the thread ends, until it is needed again.


class Ticker:
    """It has no lock, so that a fork cannot inherit one that is held."""

    def __init__(self) -> None:
        self.deadlines: dict[Any, tuple[Callable[[], float], float]] = {}
        self.thread: threading.Thread | None = None

    def watch(self, state: Any, deadline: float) -> None:
        """Count up `state.ticks`, and set `state.halted` once `jit.clock` passes `deadline`."""
        self.deadlines[state] = jit.own_clock(), deadline
        thread = self.thread
        if thread is None or not thread.is_alive():
            self.thread = thread = threading.Thread(None, self._run, "compositecd", daemon=True)
            thread.start()

    def release(self, state: Any) -> None:
        self.deadlines.pop(state, None)

    def _run(self) -> None:
        me, idle = threading.current_thread(), 0
        while self.thread is me:
            time.sleep(TICK_SECONDS)
            idle = 0 if self._tick() else idle + 1
            if idle >= _IDLE_TICKS:
                self.thread = None
                if self.deadlines:  # A state came just as this thread was leaving.
                    self.thread = me

    def _tick(self) -> bool:
        watched = self.deadlines.copy()
        for state, (clock, deadline) in watched.items():
            if clock() >= deadline:
                state.halted = True
            state.ticks += 1
        return bool(watched)


TICKER = Ticker()
