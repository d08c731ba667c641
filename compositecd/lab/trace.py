"""The record of one run."""

import enum
import math

import attrs
import numpy as np

from compositecd.arrays import Array

MEASURES = ("updates", "work", "seconds")


def known_measure(measure: str) -> str:
    if measure not in MEASURES:
        raise ValueError(f"measure must be one of {', '.join(MEASURES)}, not {measure!r}")
    return measure


class Ending(enum.Enum):
    """Why a run ended. None of these says that f has a minimiser."""

    REACHED = "reached"
    OUT_OF_BUDGET = "out of budget"
    OUT_OF_TIME = "out of time"
    STALLED = "stalled"
    DIVERGED = "diverged"
    FAILED = "failed"

    def __str__(self) -> str:
        return self.value


@attrs.frozen(eq=False)
class Trace:
    """f at each checkpoint of a run, and the cost so far."""

    problem: str
    method: str
    seed: int | None
    """None for a method that drew no random number, whose one run stands for all seeds."""
    updates: Array = attrs.field(repr=False)
    work: Array = attrs.field(repr=False)
    seconds: Array = attrs.field(repr=False)
    fun: Array = attrs.field(repr=False)
    ending: Ending
    message: str = ""
    error: Exception | None = attrs.field(default=None, repr=False)
    """What a failed run raised. Raise it again to see the traceback."""

    def spent(self, measure: str) -> Array:
        """The cost at each checkpoint."""
        return getattr(self, known_measure(measure))  # type: ignore[no-any-return]

    def cost(self, measure: str, optimum: float, error: float) -> float:
        """What it cost for f − `optimum` to fall to `error`, or infinity if it never did.

        Between two checkpoints, the error is taken to fall geometrically with each update.
        """
        spent, errors = self.spent(measure), self.fun - optimum
        within = np.flatnonzero(errors <= error)
        if not len(within):
            return math.inf
        k = within[0]
        if k == 0:
            return 0.0
        before, after = errors[k - 1], max(errors[k], 1e-3 * error)
        share = (math.log(before) - math.log(error)) / (math.log(before) - math.log(after))
        steps = max(self.updates[k] - self.updates[k - 1], 1)  # A deadline can cut one short.
        share = math.ceil(share * steps) / steps if share > 0 else 1.0
        cost = float(spent[k - 1] + share * (spent[k] - spent[k - 1]))
        return cost if measure == "seconds" else float(round(cost))

    def errors(self, measure: str, optimum: float, least: float, costs: Array) -> Array:
        """f − `optimum`, but at least `least`, after each of `costs`; NaN past the end."""
        heights = np.log(np.maximum(self.fun - optimum, least))
        return np.exp(np.interp(costs, self.spent(measure), heights, right=np.nan))
