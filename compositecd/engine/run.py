"""One selector and one update rule, running on one problem."""

import time
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.loop import FOREVER, iterate
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.random import Generator
from compositecd.engine.result import Status
from compositecd.engine.state import NotFinite, State

_SLICE_SECONDS = 0.05


class Run:
    """Advances in slices of bounded time, whose lengths never affect the iterates."""

    def __init__(
        self, problem: Problem, point: Array, selector: Any, update: Any, seed: Any,
        names: tuple[str, str],
    ) -> None:  # fmt: skip
        self.problem, self.names = problem, names
        oracle = problem.oracle
        self.state = State.of(oracle.start(point), problem.penalty, Generator.seeded(seed), oracle)
        self.state.noise = 1e-13 * abs(self.state.value())
        self.selector = _started(selector, self.state)
        self.epoch = self.state.epoch = self.selector.epoch(self.state)
        self.update = _started(update, self.state)
        self.monotone = bool(update.monotone)
        self.slice = 1
        self.advance(0)  # Compile now, so that no timing includes it.

    def advance(self, selections: int, work: int = FOREVER) -> bool:
        """Run one slice towards these totals, and return whether either is reached."""
        state = self.state
        stop = min(selections, state.iteration + self.slice)
        began = time.perf_counter()
        try:
            iterate(state, self.selector, self.update, stop, work)
        except NotFinite:
            raise Stop(
                Status.DIVERGED,
                f"{self.names[1]} produced NaN or infinity at selection {state.iteration}; "
                "shorten its step, or check the parts that you wrote",
            ) from None
        except Exception as error:
            raise self._explained(error) from error.__cause__
        if state.iteration == stop < selections:
            elapsed = time.perf_counter() - began
            self.slice = max(1, min(8 * self.slice, int(self.slice * _SLICE_SECONDS / elapsed)))
        return bool(state.iteration >= selections or state.work >= work)

    def _explained(self, error: Exception) -> Exception:
        who = self.names[self.state.culprit]
        if isinstance(error, IndexError) and len(error.args) > 1:
            error.args = (f"{who}: " + " ".join(map(str, error.args)),)
        error.add_note(
            f"This arose while {who} ran, at selection {self.state.iteration}. Solve inside "
            "`with compositecd.interpreted():` for a Python traceback."
        )
        return error

    def point(self) -> Array:
        """The update rule's answer so far, as the oracle's point."""
        return self.problem.oracle.leave(np.array(self.update.answer(self.state), dtype=float))

    def value(self) -> float:
        """f at `point`, from the caches if they describe it."""
        if self.update.answer(self.state) is self.state.x:
            return self.state.value()
        point = self.point()
        return float(self.problem.oracle.value(point) + self.problem.penalty.total(point))

    def rebuild(self) -> None:
        """Build the caches afresh, which clears their rounding errors and renews estimates."""
        self.state.rebuild()


def _started(part: Any, state: State) -> Any:
    started = part.start(state)
    if not isinstance(started, jit.Part):
        raise TypeError(f"{type(part).__name__}.start must return the part to run, such as a copy")
    return started
