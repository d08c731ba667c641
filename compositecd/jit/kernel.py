"""The entry from Python into compiled code."""

import contextlib
import contextvars
import functools
import gc
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from compositecd.jit.parts import Part, PythonOnly, Record, array_kind, mirror_of
from compositecd.jit.source import routine

F = TypeVar("F", bound=Callable[..., Any])

_interpreting = contextvars.ContextVar(
    "interpreting", default=os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"
)
_SCALARS: dict[type, type] = {float: float, np.float64: float, bool: bool, np.bool_: bool}
_SCALARS |= dict.fromkeys((int, np.int64, np.int32, np.uint32), int)
_reported: set[object] = set()


class CompilationWarning(UserWarning):
    """A part could not be compiled, and runs as plain Python."""


@contextlib.contextmanager
def interpreted() -> Iterator[None]:
    """Run every solve inside this block as plain Python, for debuggers and `print`."""
    token = _interpreting.set(True)
    try:
        yield
    finally:
        _interpreting.reset(token)


def is_native(part: Part) -> bool:
    """Whether kernels will try to compile for `part`."""
    try:
        return not _interpreting.get() and bool(mirror_of(part))
    except PythonOnly:
        return False


def kernel(function: F) -> F:
    """Compile `function`, with all that it calls, when Python calls it.

    It takes parts, C-contiguous arrays and numbers by position, and releases the GIL. If it
    cannot be compiled for its arguments it runs as Python, and each kernel that it calls gets
    its own chance.
    """
    entries: dict[tuple[Any, ...], Callable[..., Any] | None] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if _interpreting.get():
            return function(*arguments)
        kinds: list[Any] = []
        words = []
        mirrors = []
        for argument in arguments:
            kind = _SCALARS.get(type(argument))
            if kind is not None:
                kinds.append(kind)
                words.append(argument)
            elif isinstance(argument, np.ndarray):
                if not argument.flags.c_contiguous:
                    return function(*arguments)
                kinds.append(array_kind(argument))
                words.append(argument)
            else:
                mirror = argument._mirror if isinstance(argument, Record) else None
                if mirror is None:
                    try:
                        mirrors.append(mirror := mirror_of(argument))
                    except PythonOnly:
                        break
                kinds.append(mirror.layout)
                words.append(mirror.address)
        else:
            key = tuple(kinds)
            try:
                entry = entries[key]
            except KeyError:
                entry = entries[key] = _entry(function, key)
            if entry is not None:
                return entry(*words)
        return function(*arguments)

    call.py_func = function  # type: ignore[attr-defined]
    return cast(F, call)


def _entry(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Callable[..., Any] | None:
    with _no_collection():
        from compositecd.jit import cache

        try:
            return cache.entry_point(routine(function), kinds)
        except cache.CannotCompile as failure:
            if failure.culprit not in _reported:
                _reported.add(failure.culprit)
                warnings.warn(str(failure), CompilationWarning, stacklevel=2)
            return None


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Numba makes so many objects that looking for cycles takes a tenth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
