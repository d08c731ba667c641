"""What the checks of objectives share: a user's methods as a solve runs them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from compositecd import jit


def require_agreement(part: jit.Part, method: str, cases: Iterable[tuple[Any, ...]]) -> None:
    jit.notice_edits()
    if message := jit.disagreement(part, method, cases):
        raise AssertionError(message)


def as_solved(part: jit.Part, method: str) -> Callable[..., Any]:
    """The method, compiled if a solve would compile it. An exception in it fails the check."""
    jit.notice_edits()
    function = jit.native_method(part, method) or getattr(part, method)

    def call(*arguments: Any) -> Any:
        shown = ", ".join(np.array2string(np.asarray(each), threshold=12) for each in arguments)
        try:
            return function(*arguments)
        except Exception as error:
            raise AssertionError(
                f"{type(part).__name__}.{method}({shown}) raises {type(error).__name__}: {error}; "
                "a solve does use such arguments"
            ) from error

    return call
