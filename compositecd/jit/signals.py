"""Ctrl-C inside compiled code, inside the compiler, and on threads."""

import contextlib
import contextvars
import functools
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

abandoned: contextvars.ContextVar[threading.Event] = contextvars.ContextVar("abandoned")
"""Stands for Ctrl-C on a thread, which gets no signals."""

_held: contextvars.ContextVar[list[Callable[[], Any]]] = contextvars.ContextVar("held")


class Signals:
    """Calling it answers Ctrl-C. Compiled code takes the GIL for a moment to do so."""

    def __call__(self) -> None:
        # Python runs its signal handlers on entering any function, such as this one.
        if held := _held.get(None):
            held.pop()()
        if (event := abandoned.get(None)) is not None and event.is_set():
            raise KeyboardInterrupt


check_signals = Signals()


def wait_for(task: Callable[[], None]) -> None:
    """Run a long native call, and leave it to finish by itself after Ctrl-C."""
    if _held.get(None) is None:  # No signal can arrive here.
        return task()
    thread = threading.Thread(target=task, name="compositecd-compiler")
    thread.start()
    while thread.is_alive():
        thread.join(0.05)
        check_signals()


@contextlib.contextmanager
def holding_interrupts() -> Iterator[None]:
    """Make Ctrl-C wait for `check_signals`, or for the end of this block.

    Raised just anywhere in Numba, it could be lost in a destructor or leave a module half made.
    """
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[Callable[[], Any]] = []

    def hold(number: int, frame: Any) -> None:
        held[:] = [functools.partial(handler, number, frame)]

    signal.signal(signal.SIGINT, hold)
    token = _held.set(held)
    try:
        yield
    finally:
        _held.reset(token)
        signal.signal(signal.SIGINT, handler)
        if held:
            held.pop()()
