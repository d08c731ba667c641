"""Independent random draws."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, brief, positional, vector
from compositecd.selectors.base import Irregular, Selector
from compositecd.selectors.shares import ShareView

if TYPE_CHECKING:
    from compositecd.engine.state import State


def _weights(value: Any) -> Any:
    if value is None or isinstance(value, str):
        if value not in (None, "uniform", "lipschitz"):
            raise ValueError(f"Random's weights must be 'lipschitz' or an array, not {value!r}")
        return None if value == "uniform" else value
    name = "Random's weights"
    weights = vector(name, positional(name, value)).copy()
    if not (weights > 0).all():
        raise ValueError("Random's weights must be positive, or a coordinate is never chosen")
    return weights


@attrs.frozen(eq=False)
class Random(Irregular):
    """Uniform draws, or in proportion to `weights`: an array or "lipschitz". A draw is O(1)."""

    weights: Any = attrs.field(default=None, converter=_weights, repr=brief)

    @property
    def uniform(self) -> bool:
        return self.weights is None

    @property
    def nests(self) -> bool:
        return self.weights is None or isinstance(self.weights, str)

    def start(self, state: State) -> Selector:
        if self.weights is None:
            return self
        if isinstance(self.weights, str):
            weights = np.empty(state.n)
            _constants(state, weights)
            weights[weights < 1e-200] = weights.mean()  # g ignores these, but h may not.
        else:
            weights = _given(self.weights, state)
        weights = weights / weights.max()
        table = _Alias(weights * (state.n / weights.sum()), np.arange(state.n))
        table.build(np.empty(state.n, int))
        return table

    def select(self, state: State) -> int:
        return state.rng.integers(state.n)


def _given(weights: Array, state: Any) -> Array:
    if isinstance(state, ShareView):
        own: Array = state.blocks.own
        return _given(weights, state.inner)[own]
    if len(weights) != state.n:
        raise ValueError(
            f"Random has {len(weights)} weights, but there are {state.n} coordinates or "
            "blocks to choose from (an intercept is the last coordinate)"
        )
    return weights


@jit.kernel
def _constants(state: State, out: Array) -> None:
    for i in range(state.n):
        out[i] = state.estimate(i)


@attrs.frozen(eq=False)
class _Alias(Irregular):
    """Walker's alias method: slot i gives i with probability keep[i], and other[i] otherwise."""

    keep: Array
    other: Array

    @jit.kernel
    def build(self, light: Array) -> None:
        keep, count = self.keep, 0
        for i in range(len(keep)):
            if keep[i] < 1.0:
                light[count] = i
                count += 1
        for heavy in range(len(keep)):
            while keep[heavy] >= 1.0 and count > 0:
                self.other[light[count - 1]] = heavy
                keep[heavy] -= 1.0 - keep[light[count - 1]]
                if keep[heavy] < 1.0:
                    light[count - 1] = heavy
                else:
                    count -= 1

    def select(self, state: State) -> int:
        i = state.rng.integers(state.n)
        return i if state.rng.random() < self.keep[i] else self.other[i]
