"""One selector and one update rule, running on one problem."""

import math
from typing import Any

import numpy as np

from compositecd.arrays import Array, count
from compositecd.engine.loop import FOREVER, iterate
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.random import Generator
from compositecd.engine.result import Status
from compositecd.engine.state import Halted, NotFinite, OutOfRange, State
from compositecd.engine.ticker import TICKER
from compositecd.selectors.base import started_selector
from compositecd.updates.base import started_rule


def started(state: State, selector: Any, update: Any, name: str) -> tuple[Any, Any]:
    """The selector, which has this name, and the rule to run on a state."""
    selector = started_selector(selector, state)
    state.epoch = count(f"{name}'s epoch", selector.epoch(state))
    return selector, started_rule(update, state)


def explain(error: Exception, state: State, names: tuple[str, str]) -> None:
    """Have an error from the loop name the selector or the rule."""
    who = names[state.culprit]
    if isinstance(error, OutOfRange):
        error.args = (f"{who}: index {state.stray} is outside 0 to {state.stray_limit}",)
    elif type(error) is TypeError and state.culprit == 0:
        error.args = (f"{who}: {error}",)
    error.add_note(f"This arose while {who} ran, at selection {state.iteration}.")


class Run:
    """Advances in slices of bounded time, whose lengths never affect the iterates."""

    def __init__(
        self, problem: Problem, point: Array, selector: Any, update: Any, seed: Any,
        names: tuple[str, str],
    ) -> None:  # fmt: skip
        self.problem, self.names = problem, names
        start = problem.oracle.start(point)
        state = self.state = State.of(start, problem.penalty, Generator.seeded(seed))
        state.belong(problem.oracle, problem.penalty_convex, bool(selector.scans))
        self.selector, self.update = started(state, selector, update, names[0])
        self.epoch = state.epoch
        self.monotone, self.guaranteed = bool(update.monotone), start.guaranteed
        self.deadline = math.inf
        """The `jit.clock` time after which even a single long update is abandoned."""
        self.renewal = FOREVER if start.guaranteed else self.epoch
        """The selection before which estimated constants are next renewed."""
        self.advance(0)  # Compile now, so that no timing includes it.

    @property
    def iteration(self) -> int:
        return self.state.iteration

    @property
    def work(self) -> int:
        return self.state.work

    def advance(self, selections: int, work: int = FOREVER) -> bool:
        """Run one slice towards these totals, and return whether either is reached."""
        state = self.state
        if state.iteration >= self.renewal:
            self.renewal = max(state.iteration * 3 // 2, state.iteration + self.epoch)
            state.rebuild()
        try:
            state.ticks = state.attended = 0
            TICKER.watch(state, self.deadline)
            iterate(state, self.selector, self.update, min(selections, self.renewal), work)
        except Halted:
            return False
        except NotFinite:
            raise Stop(
                Status.DIVERGED,
                f"{self.names[1]} produced NaN or infinity at selection {state.iteration}; "
                "shorten its step, or check the parts that you wrote",
            ) from None
        except Exception as error:
            explain(error, state, self.names)
            raise
        finally:
            TICKER.release(state)
        return bool(state.iteration >= selections or state.work >= work)

    def point(self) -> Array:
        """The update rule's answer so far, as the oracle's point."""
        answer = np.array(self.update.answer(self.state), dtype=float)
        if answer.shape != self.state.x.shape:
            raise ValueError(
                f"{self.names[1]}.answer must have the shape of state.x, {self.state.x.shape}, "
                f"not {answer.shape}"
            )
        return self.problem.oracle.leave(answer)

    def value(self) -> float:
        """f at `point`, from the caches if they describe it."""
        if self.update.answer(self.state) is self.state.x:
            return self.state.value()
        point = self.point()
        return self.problem.value(point)

    def rebuild(self) -> None:
        """Build the caches afresh, which clears their rounding errors and renews estimates."""
        self.state.rebuild()
