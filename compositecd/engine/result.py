"""What a solve returns."""

import contextlib
import contextvars
import enum
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, count
from compositecd.engine import tables


class Status(enum.Enum):
    """Why a solve ended."""

    CONVERGED = "converged"
    """The answer is certified to `tol`, on all coordinates."""
    OUT_OF_BUDGET = "out of budget"
    """`max_epochs`, `max_updates` or `max_time` ran out first."""
    STALLED = "stalled"
    """f stopped falling before the answer could be certified."""
    DIVERGED = "diverged"
    """f rose, or the numbers left the range of floats."""
    NO_MINIMISER = "no minimiser"
    """f keeps falling as x runs off to infinity."""
    STOPPED = "stopped by the user"
    """By Ctrl-C, or by a callback that raised StopIteration."""

    def __str__(self) -> str:
        return self.value


class ConvergenceWarning(UserWarning):
    """A solve ended without a certified answer."""


_held: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("held", default=None)


def warn_unconverged(message: str, depth: int = 1) -> None:
    """Warn the user, who is `depth` calls above the caller, unless warnings are being held."""
    if (held := _held.get()) is None:
        warnings.warn(message, ConvergenceWarning, stacklevel=depth + 2)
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

    def plot(self, ax: Any = None) -> Any:
        """Draw f against the number of selections. Returns the Axes."""
        from compositecd.plots.history import plot_history

        return plot_history(self, ax)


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
    """The best point that a solve found, and what is proven about it."""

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
        """Whether the status is `CONVERGED`."""
        return self.status is Status.CONVERGED

    def summary(self, top: int = 10) -> tables.Summary:
        """The outcome and the `top` largest coefficients, by name."""
        return tables.result_summary(self, count("top", top, 0))

    def plot(self, ax: Any = None, *, top: int = 20) -> Any:
        """Draw the `top` largest coefficients as bars. Returns the Axes."""
        from compositecd.plots.coefficients import plot_coefficients

        return plot_coefficients(self, ax, top)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=13, edgeitems=3, linewidth=200):
            rows = {
                "status": self.status,
                "message": self.message,
                "fun": f"{self.fun:.10g}",
                "gap": self.gap if self.gap is None else f"{self.gap:.2g}",
                "optimality": f"{self.optimality:.2g}",
                "x": f"{self.x.ravel()}  ({np.count_nonzero(self.x)} of {self.x.size} nonzero)",
                "intercept": " ".join(f"{each:.6g}" for each in np.ravel(self.intercept)),
                "nit": self.nit,
                "method": self.method,
            } | ({"trips": self.round_trips} if self.round_trips else {})
            return "\n".join(f"{name:>10}: {value}" for name, value in rows.items())
