"""The entry from Python into compiled code."""

import contextlib
import contextvars
import functools
import gc
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from compositecd.jit.blame import name_plug_ins, plug_ins
from compositecd.jit.clock import compiling
from compositecd.jit.parts import DTYPES, Part, PythonOnly, Record, array_kind, mirror_of
from compositecd.jit.signals import holding_interrupts
from compositecd.jit.source import routine


def _disabled() -> bool:
    """NUMBA_DISABLE_JIT, as Numba reads it, without the time that importing Numba takes."""
    try:
        return bool(int(os.environ.get("NUMBA_DISABLE_JIT", "0")))
    except ValueError:
        return False


_interpreting = contextvars.ContextVar("interpreting", default=_disabled())  # noqa: B039
_SCALARS: dict[type, type] = {bool: bool, np.bool_: bool}
_SCALARS |= dict.fromkeys((float, np.float64, np.float32, np.float16), float)
_SCALARS |= dict.fromkeys((int, *(np.dtype(code).type for code in "bBhHiIlLqQ")), int)
_LAYOUT_FLAGS = 0x401  # NumPy's bits for C-contiguous and writeable.
_ADVICE = " Solve inside `with compositecd.interpreted():` for a Python traceback."
_DISPATCH = """
def dispatch({arguments}):
    entry = None
    try:
        {mirrors}
    except PythonOnly:
        pass
    else:
        key = ({key})
        if (entry := entries.get(key)) is None and key not in entries:
            entry = entries[key] = entry_for(function, ({arguments}))
    if entry is None:
        return function({arguments})
    try:
        return entry({words})
    except Exception as error:
        name_plug_ins(error, ({arguments}), advice)
        raise
"""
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


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function`, with all that it calls, when Python calls it.

    It takes parts, C-contiguous arrays and numbers by position, and releases the GIL. If it
    is given anything else, or cannot be compiled for its arguments, it runs as Python, and each
    kernel that it calls gets its own chance.
    """
    dispatchers: dict[tuple[type, ...], Callable[..., Any]] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        try:
            if _interpreting.get():
                return function(*arguments)
            classes = (*map(type, arguments),)
            try:
                dispatch = dispatchers[classes]
            except KeyError:
                dispatch = dispatchers.setdefault(classes, _dispatcher(function, classes))
            return dispatch(*arguments)
        except Exception as error:
            name_plug_ins(error, arguments, "")
            raise

    call.py_func = function  # type: ignore[attr-defined]
    return cast(F, call)


def _dispatcher(function: Callable[..., Any], classes: tuple[type, ...]) -> Callable[..., Any]:
    """For arguments of these classes. It is written out, as loops would double a call's cost."""
    names = [f"a{k}" for k in range(len(classes))]
    mirrors, key, words = [], [], []
    for name, cls in zip(names, classes, strict=True):
        if issubclass(cls, np.ndarray):
            key.append(f"{name}.dtype, {name}.ndim, {name}.flags.num & {_LAYOUT_FLAGS},")
        elif issubclass(cls, Part):
            kept = f"{name}._mirror or " * issubclass(cls, Record)
            mirrors.append(f"m{name} = {kept}mirror_of({name});")
            key.append(f"m{name}.layout,")
        words.append(f"m{name}.address," if issubclass(cls, Part) else f"{name},")
    source = _DISPATCH.format(
        arguments="".join(f"{name}," for name in names), mirrors="".join(mirrors) or "pass",
        key="".join(key), words="".join(words),
    )  # fmt: skip
    scope = {"function": function, "entries": {}, "entry_for": _entry, "advice": _ADVICE}
    scope |= {"mirror_of": mirror_of, "PythonOnly": PythonOnly, "name_plug_ins": name_plug_ins}
    exec(compile(source, "<compositecd dispatch>", "exec"), scope)
    return cast(Callable[..., Any], scope["dispatch"])


def _passes(argument: Any) -> bool:
    if isinstance(argument, np.ndarray):
        return argument.flags.c_contiguous and argument.dtype in DTYPES
    return isinstance(argument, Part) or type(argument) in _SCALARS


def _entry(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[..., Any] | None:
    if not all(map(_passes, arguments)):
        return None
    kinds = tuple(
        _SCALARS.get(type(each))
        or (array_kind(each) if isinstance(each, np.ndarray) else mirror_of(each).layout)
        for each in arguments
    )
    with compiling(), _no_collection():
        with holding_interrupts():
            from compositecd.jit import cache

        try:
            return cache.entry_point(routine(function), kinds)
        except cache.CannotCompile as failure:
            suspects = plug_ins(arguments) if failure.builtin else ""
            if (culprit := suspects or failure.culprit) not in _reported:
                _reported.add(culprit)
                warnings.warn(failure.warning(suspects), CompilationWarning, stacklevel=2)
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
