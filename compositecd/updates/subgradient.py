"""Subgradient steps, which need no prox and do not descend."""

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, within
from compositecd.blocks import combine, first, take
from compositecd.updates.base import UpdateRule
from compositecd.updates.search import longest_step

if TYPE_CHECKING:
    from compositecd.engine.state import State
    from compositecd.penalties.terms import Expansion


@attrs.frozen
class Subgradient(UpdateRule):
    """xᵢ ← xᵢ − (step/√k)·s on a coordinate's k-th visit, projected onto any bounds.

    s is the least subgradient, and `step` is 1/Lᵢ unless given. f may rise, so the answer is
    the best point seen. Its error falls only as 1/√k: use a loose `tol` or a budget.
    """

    step: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(within(0, strict=True))
    )

    def start(self, state: State) -> UpdateRule:
        n = state.n
        return _Tracking(
            self.step or 0.0, np.zeros(n), state.x.copy(), np.zeros(n, bool), np.empty(n, int)
        )

    def refusal(self, penalty: Expansion) -> str | None:
        return None if penalty.convex else "it needs a convex penalty; use Proximal"


@jit.record
class _Tracking(jit.Record, UpdateRule):
    step: float
    visits: Array
    best: Array
    differs: Array
    pending: Array
    """The first `count` entries list where x differs from `best`, so that saving it is cheap."""
    count: int = 0
    excess: float = 0.0
    """f(x) − f(best)."""

    def apply(self, state: State, i: Index) -> None:
        slope = state.subgradient(i)
        self.visits[first(i)] += 1.0
        constant = state.estimate(i)
        step = self.step or min(1.0 / constant, longest_step(constant))
        if self.step == 0.0 and state.constants[first(i)] == 0.0:
            new = state.prox(combine(take(state.x, i), -step, state.partial(i)), step, i)
        else:
            step /= math.sqrt(self.visits[first(i)])
            new = state.project(combine(take(state.x, i), -step, slope), i)
        change = state.change(i, new)
        if not change < math.inf:  # Outside g's domain.
            return
        state.set(i, new)
        self._note(i)
        self.excess += change
        if self.excess <= 0.0:
            for j in self.pending[: self.count]:
                self.best[j], self.differs[j] = state.x[j], False
            self.count, self.excess = 0, 0.0

    def _note(self, i: Index) -> None:
        if isinstance(i, np.ndarray):
            for each in i:
                self._note(each)
        elif not self.differs[i]:
            self.differs[i], self.pending[self.count] = True, i
            self.count += 1

    def answer(self, state: State) -> Array:
        return self.best
