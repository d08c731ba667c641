"""Hints to the processor and the compiler."""

from typing import Any


class Prefetch:
    """`prefetch(vector, position)` starts to load that entry's cache line, and does not wait.

    The position need not be in bounds. Interpreted, it does nothing.
    """

    def __call__(self, vector: Any, position: Any) -> None:
        pass


class Borrow:
    """`borrow(array)` is a kernel's argument without its reference count, which is atomic.

    Numba counts at each call that it cannot see through. No view of the result may be returned.
    """

    def __call__[T](self, array: T) -> T:
        return array


prefetch, borrow = Prefetch(), Borrow()
