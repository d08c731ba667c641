"""Hints to the processor."""

from typing import Any


class Prefetch:
    """`prefetch(vector, position)` starts to load that entry's cache line, and does not wait.

    The position need not be in bounds. Interpreted, it does nothing.
    """

    def __call__(self, vector: Any, position: Any) -> None:
        pass


prefetch = Prefetch()
