"""The base class for update rules."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index

if TYPE_CHECKING:
    from compositecd.engine.state import State
    from compositecd.penalties.terms import Expansion


class UpdateRule(jit.Part):
    """Moves the selected coordinate or block. Subclass it with `@attrs.frozen`; write `apply`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def monotone(self) -> bool:
            """Set to True if f never rises on an update. A solve then stops if it does."""

    else:
        monotone = False

    def apply(self, state: State, i: Index) -> None:
        """Change xᵢ with `state.set`."""
        raise NotImplementedError("an update rule must define apply(state, i)")

    def between_sweeps(self, state: State) -> None:
        """Runs before each sweep, compiled."""

    def start(self, state: State) -> UpdateRule:
        """The rule to run: this one, or a copy with arrays for what it must remember.

        It runs as plain Python, once for each solve unless it is nested and not `resizable`.
        """
        return self

    def answer(self, state: State) -> Array:
        """The point to report, if it is not `state.x`. It runs as plain Python."""
        return state.x

    def refusal(self, penalty: Expansion) -> str | None:
        """Why this rule cannot handle the penalty, and what to do instead."""
        return None

    @property
    def resizable(self) -> bool:
        """Whether, once started, it suits any state of up to `state.capacity` coordinates.

        Otherwise it is started again for each new working set or state.
        """
        return type(self).start is UpdateRule.start


class Wrapper(UpdateRule):
    """Runs another rule, and promises and refuses what that one does."""

    __slots__ = ()

    rule: UpdateRule

    @property
    def monotone(self) -> bool:
        return self.rule.monotone

    def refusal(self, penalty: Expansion) -> str | None:
        return self.rule.refusal(penalty)

    def between_sweeps(self, state: State) -> None:
        self.rule.between_sweeps(state)


def started_rule(rule: UpdateRule, state: State) -> UpdateRule:
    running = rule.start(state)
    if not isinstance(running, UpdateRule):
        raise TypeError(f"{type(rule).__name__}.start must return the rule to run, such as a copy")
    return running if jit.is_builtin(running) else _Insulated(running)


@attrs.frozen(eq=False)
class _Insulated(Wrapper):
    """A user's rule. It gets its own copy of a block, as the solver trusts the selector's."""

    rule: UpdateRule

    def apply(self, state: State, i: Index) -> None:
        if isinstance(i, np.ndarray):
            self.rule.apply(state, i.copy())
        else:
            self.rule.apply(state, int(i))

    def answer(self, state: State) -> Array:
        return self.rule.answer(state)
