"""The net under the compiler: a user's method, compiled, against the same method in Python."""

import copy
import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from compositecd.jit.kernel import interpreted, is_native, kernel
from compositecd.jit.parts import Layout, Part, mirror_of
from compositecd.jit.source import is_builtin, source_of

Cases = Iterable[tuple[Any, ...]]

_agreed: set[tuple[Layout, str]] = set()


def native_method(part: Part, method: str) -> Callable[..., Any] | None:
    """A method that a user wrote, compiled on its own, or None if there is no such thing."""
    function: Any = getattr(type(part), method, None)
    source = source_of(function)
    if source is None or is_builtin(source[0]) or not is_native(part):
        return None
    return functools.partial(kernel(function), part)


def disagreement(part: Part, method: str, cases: Cases) -> str | None:
    """A message for the first of these arguments on which they differ, or None."""
    return _compare(part, method, cases)[0]


def spot_check(part: Part, method: str, cases: Callable[[], Cases]) -> None:
    """Raise ValueError for a `disagreement`. Code that has passed is not tried again."""
    if is_native(part) and (key := (mirror_of(part).layout, method)) not in _agreed:
        message, telling = _compare(part, method, cases())
        if message:
            raise ValueError(message)
        if telling:
            _agreed.add(key)


def _compare(part: Part, method: str, cases: Cases) -> tuple[str | None, bool]:
    """The message, and whether the test told anything: a strength of 0 would hide a fault."""
    native, rows = native_method(part, method), []
    if native is None:
        return None, True
    with np.errstate(all="ignore"):
        for case in cases:
            compiled = np.array(native(*map(_fresh, case)), float)
            try:
                with interpreted():
                    plain = np.array(getattr(part, method)(*map(_fresh, case)))
            except ArithmeticError:
                continue
            # Where Python overflows or leaves a domain, compiled code may find the right limit.
            if plain.dtype.kind in "biuf" and np.isfinite(plain).all():
                rows.append((case, compiled, plain))
    scale = max((float(np.abs(plain).max(initial=0)) for _, _, plain in rows), default=0.0)
    for case, compiled, plain in rows:
        # NumPy computes in single precision with a float32 field, and Numba in double.
        slack = 1e-4 * np.abs(plain) + 1e-6 * scale + 1e-13
        if compiled.shape != plain.shape or not (np.abs(compiled - plain) <= slack).all():
            shown = ", ".join(np.array2string(np.asarray(each), threshold=12) for each in case)
            return (
                f"{type(part).__name__}.{method}({shown}) returns {compiled} compiled, but {plain} "
                "as plain Python; write it with floats and arrays of floats, or set "
                "`compiled = False` on the class"
            ), True
    return None, scale > 0.0


def _fresh(argument: Any) -> Any:
    """A method may write to an array that it is given, unless that is read-only."""
    writeable = isinstance(argument, np.ndarray) and argument.flags.writeable
    return copy.copy(argument) if writeable else argument
