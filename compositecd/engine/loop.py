"""The one coordinate loop."""

from typing import Any

from compositecd import jit
from compositecd.engine.state import State

FOREVER = 2**62


@jit.kernel
def iterate(state: State, selector: Any, update: Any, selections: int, work: int) -> None:
    """Select and update until `state.iteration` or `state.work` reaches its limit, or a tick."""
    while state.iteration < selections and state.work < work and state.ticks == 0:
        if state.iteration >= state.sweep_end:
            begin_sweep(state, selector, update, False)
        state.culprit = 0
        i = selector.select(state)
        state.check(i)
        state.culprit = 1
        update.apply(state, i)
        state.iteration += 1


def begin_sweep(state: State, selector: Any, update: Any, full: bool) -> None:
    state.culprit = 0
    state.sweep_end = state.iteration + max(selector.begin_sweep(state, full), 1)
    state.culprit = 1
    update.between_sweeps(state)
