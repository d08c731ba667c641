"""First-order steps."""

from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd.arrays import Array, Index, within
from compositecd.blocks import combine, first, inner, take
from compositecd.updates.base import UpdateRule
from compositecd.updates.search import ACCEPTED, attempt, longest_step

if TYPE_CHECKING:
    from compositecd.engine.state import State
    from compositecd.penalties.terms import Expansion


@attrs.frozen
class Proximal(UpdateRule):
    """xᵢ ← prox(xᵢ − step·∂ᵢg).

    The step is fixed if given. Otherwise it is 1/Lᵢ or, where no constant is known or with
    `backtrack`, it adapts to the curvature met and shortens until f falls.
    """

    step: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(within(0, strict=True))
    )
    backtrack: bool = attrs.field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.backtrack and self.step is not None:
            raise ValueError(f"{type(self).__name__} takes a step or backtrack=True, not both")

    @property
    def monotone(self) -> bool:
        return self.step is None

    @property
    def resizable(self) -> bool:
        return type(self).start is Proximal.start

    def start(self, state: State) -> UpdateRule:
        if self.step is not None:
            return self._fixed(self.step)
        if self.backtrack or not state.guaranteed:
            return _Backtracking(np.zeros(state.capacity))
        return Proximal()

    def _fixed(self, step: float) -> UpdateRule:
        return _FixedProximal(step)

    def apply(self, state: State, i: Index) -> None:
        proximal_step(state, i, 1.0 / state.lipschitz(i))


@attrs.frozen
class Gradient(Proximal):
    """xᵢ ← xᵢ − step·∂ᵢf, for a differentiable f. Steps are chosen as `Proximal` chooses them.

    With a ridge term, Lᵢ includes it, which makes the step 1/Lᵢ the same as a proximal one.
    """

    def _fixed(self, step: float) -> UpdateRule:
        return _FixedGradient(step)

    def refusal(self, penalty: Expansion) -> str | None:
        if penalty.differentiable:
            return None
        return "it needs a differentiable f, with no penalty but L2; use Proximal or Subgradient"


def proximal_step(state: State, i: Index, step: float) -> None:
    partial = state.partial(i)
    state.set(i, state.prox(combine(take(state.x, i), -step, partial), step, i))


@attrs.frozen
class _FixedProximal(UpdateRule):
    step: float

    def apply(self, state: State, i: Index) -> None:
        proximal_step(state, i, self.step)


@attrs.frozen
class _FixedGradient(UpdateRule):
    step: float

    def apply(self, state: State, i: Index) -> None:
        slope = state.subgradient(i)
        state.set(i, combine(take(state.x, i), -self.step, slope))


@attrs.frozen(eq=False)
class _Backtracking(UpdateRule):
    steps: Array
    """The step to try next, or 0 before the first."""

    def apply(self, state: State, i: Index) -> None:
        partial, old = state.partial(i), take(state.x, i)
        constant = state.estimate(i)
        longest = longest_step(constant)
        step = self.steps[first(i)] or min(1.0 / constant, longest)
        for _ in range(120):
            new = state.prox(combine(old, -step, partial), step, i)
            move = combine(new, -1.0, old)
            if inner(move, move) == 0.0:
                # A step that rounds to nothing must be able to grow again.
                self.steps[first(i)] = min(4.0 * step, max(step, 1.0 / constant), longest)
                return
            ratio = attempt(state, i, old, new, partial, inner(move, move) / step)
            step /= min(max(ratio, 0.25), 10.0)
            if ratio <= ACCEPTED:
                break
        self.steps[first(i)] = min(step, longest)
