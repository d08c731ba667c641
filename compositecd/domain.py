"""Where `math` raises, compiled code gives infinity or NaN. These make plain Python agree."""

import dis
import functools
import math
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

import numpy as np

from compositecd import jit


def leaves_domain(error: Exception) -> bool:
    """Whether an error only says that a point is outside a formula's domain."""
    if isinstance(error, OverflowError | ZeroDivisionError | np.linalg.LinAlgError):
        return True
    # `math` raises a plain ValueError, whose wording varies, so see what was being called.
    trace, calls = error.__traceback__ if type(error) is ValueError else None, []
    while trace is not None:
        calls.append((trace.tb_frame, _callables(trace.tb_frame.f_code, trace.tb_lasti)))
        trace = trace.tb_next
    if not calls or calls[-1][1] is None:
        return False
    return any(_is_math(frame, path) for frame, paths in calls for path in paths or ())


@functools.lru_cache(maxsize=256)
def _callables(code: CodeType, offset: int) -> list[list[str]] | None:
    """The dotted names that the call at `offset` runs or passes on, or None if it is no call.

    It may pass one on as `sum(map(math.log, x))` does. Those that it has already run are left out.
    """
    *before, failed = (each for each in dis.get_instructions(code) if each.offset <= offset)
    if "CALL" not in failed.opname:
        return None
    inside = [each for each in before if _start(each) >= _start(failed)]
    ran = {_start(each) for each in inside if "CALL" in each.opname} - {_start(failed)}
    paths: list[list[str]] = []
    for step in inside:
        if "LOAD_" in step.opname and step.opname != "LOAD_CONST" and _start(step) not in ran:
            names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            if step.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
                paths += [[str(name)] for name in names]
            elif paths:
                paths[-1] += names
    return paths


def _start(step: dis.Instruction) -> tuple[int, int]:
    place = step.positions or dis.Positions()
    return place.lineno or 0, place.col_offset or 0


def _is_math(frame: FrameType, path: list[str]) -> bool:
    value = frame.f_locals.get(path[0], frame.f_globals.get(path[0]))
    for name in path[1:]:
        value = getattr(value, name, None)
    return getattr(value, "__self__", None) is math


def guard_methods(cls: type, *derivatives: str) -> None:
    """Outside its domain, let a user's `value` give infinity, and these other methods NaN."""
    if jit.is_builtin(cls):
        return
    for name in ("value", *derivatives):
        method = vars(cls).get(name)
        # attrs must be able to reach the cell that super() reads.
        if isinstance(method, FunctionType) and "__class__" not in method.__code__.co_freevars:
            if not hasattr(method, "py_func"):
                setattr(cls, name, _guarded(method, math.inf if name == "value" else math.nan))


def _guarded(method: Callable[..., Any], outside: float) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except Exception as error:
            if not leaves_domain(error):
                raise
            return outside

    call.py_func = method  # type: ignore[attr-defined]  # This is what gets compiled.
    return call
