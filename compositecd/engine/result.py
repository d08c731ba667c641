"""What a solve returns."""

from __future__ import annotations

import contextlib
import contextvars
import enum
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array


class Status(enum.Enum):
    """Why a solve ended."""

    CONVERGED = "converged"
    OUT_OF_BUDGET = "out of budget"
    STALLED = "stalled"
    DIVERGED = "diverged"
    NO_MINIMISER = "no minimiser"
    STOPPED = "stopped by the user"

    def __str__(self) -> str:
        return self.value


class ConvergenceWarning(UserWarning):
    """A solve ended without a certified answer."""


_held: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("held", default=None)


def warn_unconverged(message: str) -> None:
    """Warn the caller of the front end that calls this, unless warnings are being held."""
    if (held := _held.get()) is None:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    else:
        held.append(message)


@contextlib.contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect convergence warnings. Unlike `warnings.catch_warnings`, this is safe on threads."""
    held: list[str] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a solve. `result` holds the best point reached."""

    def __init__(self, result: Any) -> None:
        super().__init__(
            "the best point so far is this exception's .result (sys.last_value.result)"
        )
        self.result = result


@attrs.frozen(eq=False)
class History:
    """f at checkpoints. A long solve thins them, so there are at most about a thousand."""

    nit: Array
    fun: Array
    seconds: Array

    def __len__(self) -> int:
        return len(self.nit)


@attrs.frozen(eq=False)
class Progress:
    """What a callback gets. Raise StopIteration in it to end the solve."""

    x: Array
    intercept: Any
    fun: float
    nit: int
    seconds: float


@attrs.frozen(eq=False, repr=False)
class Result:
    x: Array
    intercept: Any
    """A float, an array for a model with several outputs, and 0.0 for a model with none."""
    fun: float
    gap: float | None
    """A bound on fun − f*, or None without a dual."""
    optimality: float
    """The unit-free residual, from 0 to 1."""
    status: Status
    message: str
    nit: int
    """The number of selections."""
    history: History
    method: str
    names: Sequence[Any] | None = None
    """The columns' names, if X was a data frame."""
    round_trips: int = 0
    """How many graphs were sent to a Dask scheduler and waited for."""

    @property
    def success(self) -> bool:
        return self.status is Status.CONVERGED

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=13, edgeitems=3, linewidth=200):
            rows = {
                "status": self.status,
                "message": self.message,
                "fun": f"{self.fun:.10g}",
                "gap": self.gap if self.gap is None else f"{self.gap:.2g}",
                "optimality": f"{self.optimality:.2g}",
                "x": f"{self.x.ravel()}  ({np.count_nonzero(self.x)} of {self.x.size} nonzero)",
                "intercept": np.round(self.intercept, 6),
                "nit": self.nit,
                "method": self.method,
            } | ({"trips": self.round_trips} if self.round_trips else {})
            return "\n".join(f"{name:>10}: {value}" for name, value in rows.items())
