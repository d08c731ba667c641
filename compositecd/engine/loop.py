"""The one coordinate loop."""

from typing import Any

from compositecd import jit
from compositecd.engine.state import State

FOREVER = 2**62


@jit.kernel
def iterate(state: State, selector: Any, update: Any, selections: int, work: int) -> None:
    """Select and update until `state.iteration` or `state.work` reaches its limit, or a tick."""
    while state.iteration < selections and state.work < work and state.ticks == 0:
        state.culprit = 0
        i = selector.select(state)
        state.check(i)
        state.culprit = 1
        update.apply(state, i)
        state.iteration += 1
