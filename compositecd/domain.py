"""Where `math` raises, compiled code gives infinity or NaN. These make plain Python agree."""

import functools
import math
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from compositecd import jit

_DOMAIN_MESSAGES = ("math domain error", "expected a positive input", "expected a nonnegative")


def leaves_domain(error: Exception) -> bool:
    """Whether an error only says that a point is outside a formula's domain."""
    if isinstance(error, OverflowError | ZeroDivisionError | np.linalg.LinAlgError):
        return True
    return isinstance(error, ValueError) and str(error).startswith(_DOMAIN_MESSAGES)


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
