"""Selection frequencies learnt from progress (after Glasmachers and Dogan, 2013)."""

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, within
from compositecd.blocks import combine, inner, put, take
from compositecd.selectors.base import Irregular, Selector

if TYPE_CHECKING:
    from compositecd.engine.state import State


@attrs.frozen
class Adaptive(Irregular):
    """Visits a coordinate more often while its steps gain more than the average one does.

    A gain is Lᵢ times the squared step, which costs no partials. `rate` is how fast preferences
    change. They stay within a factor `spread` of even, so no coordinate starves.
    """

    rate: float = attrs.field(default=0.2, validator=within(0, strict=True))
    spread: float = attrs.field(default=20.0, validator=within(1))

    def start(self, state: State) -> Selector:
        n, before = state.n, state.whole.x.copy()
        return _Schedule(
            self.rate, self.spread, np.ones(n), np.zeros(n), np.empty(2 * n + 1, int), before
        )


@jit.record
class _Schedule(jit.Record, Irregular):
    rate: float
    spread: float
    preference: Array
    credit: Array
    """Visits owed, carried from round to round."""
    queue: Array
    before: Array
    waiting: int = 0
    average: float = 0.0

    def select(self, state: State) -> int:
        if state.iteration > 0:
            self._learn(state, self.queue[self.waiting])
        while self.waiting == 0:
            self._plan(state)
        self.waiting -= 1
        return self.queue[self.waiting]  # type: ignore[no-any-return]

    def _learn(self, state: State, last: int) -> None:
        members = state.members(last)
        now = take(state.whole.x, members)
        move = combine(now, -1.0, take(self.before, members))
        put(self.before, members, now)
        gain = state.estimate(last) * inner(move, move)
        if state.iteration > state.n and self.average > 0.0:
            growth = math.exp(self.rate * min(gain / self.average - 1.0, 50.0))
            preference = self.preference[last] * growth
            self.preference[last] = min(max(preference, 1.0 / self.spread), self.spread)
        self.average += (gain - self.average) / min(state.iteration, state.n)

    def _plan(self, state: State) -> None:
        total = 0.0
        for preference in self.preference:
            total += preference
        for i in range(state.n):
            self.credit[i] += state.n * self.preference[i] / total
            while self.credit[i] >= 1.0 and self.waiting < len(self.queue):
                self.credit[i] -= 1.0
                self.queue[self.waiting] = i
                self.waiting += 1
        state.rng.shuffle(self.queue[: self.waiting])
