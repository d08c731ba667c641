"""Repeating a rule on one coordinate."""

import math
from typing import TYPE_CHECKING

import attrs

from compositecd.arrays import EPSILON, Array, Index, at_least, within
from compositecd.blocks import combine, norm, take
from compositecd.updates.base import UpdateRule, Wrapper, started_rule

if TYPE_CHECKING:
    from compositecd.engine.state import State


@attrs.frozen
class Repeat(Wrapper):
    """Applies `rule` until its step is `tol` times its longest, and at most `max_steps` times."""

    rule: UpdateRule = attrs.field(validator=attrs.validators.instance_of(UpdateRule))
    tol: float = attrs.field(default=1e-8, validator=within(0, 1))
    max_steps: int = attrs.field(default=1000, validator=at_least(1))

    def start(self, state: State) -> UpdateRule:
        return attrs.evolve(self, rule=started_rule(self.rule, state))

    def apply(self, state: State, i: Index) -> None:
        state.check(i)
        longest, previous = 0.0, math.inf
        for _ in range(self.max_steps):
            old = take(state.x, i)
            self.rule.apply(state, i)
            step = norm(combine(take(state.x, i), -1.0, old))
            longest = max(longest, step)
            if step <= self.tol * longest + 4.0 * EPSILON * norm(old):
                break
            if previous <= step <= 1e-12 * norm(old):  # Rounding in the partial now drives it.
                break
            previous = step
            state.attend()

    def answer(self, state: State) -> Array:
        return self.rule.answer(state)
