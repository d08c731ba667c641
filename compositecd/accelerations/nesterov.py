"""Accelerated proximal random coordinate descent, with restarts.

This is APPROX (Fercoq and Richtárik, 2015). The state holds its sequence z, and a twin holds a
point w such that every other sequence is a blend (1 − t)·z + t·w. A step changes one coordinate
of each, so it never touches a whole vector.
"""

import math
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.accelerations.base import Acceleration
from compositecd.arrays import Array, Index, Values, within
from compositecd.blocks import combine, take
from compositecd.selectors.base import Selector
from compositecd.selectors.random import Random
from compositecd.updates.base import UpdateRule
from compositecd.updates.gradient import Gradient, Proximal

if TYPE_CHECKING:
    from compositecd.engine.state import State
    from compositecd.penalties.terms import Expansion

_FIRST_PERIOD = 8.0  # In epochs. A restart costs about one.
_GROWTH = 1.5
# The best period shrinks the squared distance between restarts by a factor between these.
_SLOW, _FAST = 0.1, 0.005


@attrs.frozen
class Nesterov(Acceleration):
    """Momentum for uniformly random proximal steps on a convex f. f may rise on an update.

    The momentum restarts every `restart` epochs. By default that period adapts: it grows while
    the distance between restarts shrinks slowly.
    """

    nests = False

    restart: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(within(0, strict=True))
    )

    def defaults(self) -> Selector:
        return Random()

    def wrap(self, selector: Selector, update: UpdateRule) -> UpdateRule:
        if not selector.uniform:
            raise ValueError(
                f"Nesterov needs independent uniform draws, which {selector!r} does not give; "
                "use Random() or Blocks(..., order=Random()), or Anderson for a fixed sweep"
            )
        if update not in (Proximal(), Gradient()):
            raise ValueError(
                f"Nesterov sets its own steps from the Lipschitz constants, so it cannot wrap "
                f"{update!r}; use Proximal(), or Anderson for other rules"
            )
        return _Accelerated(update, self.restart)


@attrs.frozen
class _Accelerated(UpdateRule):
    rule: UpdateRule
    restart: float | None

    def refusal(self, penalty: Expansion) -> str | None:
        if not penalty.convex:
            return "Nesterov needs a convex penalty; use Anderson"
        return self.rule.refusal(penalty)

    def start(self, state: State) -> UpdateRule:
        if not state.guaranteed:
            need = "a bound on g's curvature: a loss's max_curvature, or a Smooth's lipschitz"
        elif not (state.smooth.quadratic or state.smooth.blends):
            need = "a g that is quadratic, or a linear model with a loss for each row"
        elif not state.oracle.convex:
            need = "a g that is known to be convex"
        else:
            return _Momentum(
                state.twin(), state.x.copy(), np.empty((2, state.n)), self.restart is None,
                self.restart or _FIRST_PERIOD, 1.0 / state.epoch,
            )  # fmt: skip
        raise ValueError(f"Nesterov needs {need}; use Anderson, which works with any g")


@jit.record
class _Momentum(jit.Record, UpdateRule):
    far: Any
    """The state at w."""
    anchor: Array
    """x at the last restart."""
    scratch: Array
    adapts: bool
    period: float
    theta: float
    share: float = 0.0
    """The t that gives x."""
    age: int = 0
    distance: float = math.inf
    """The squared distance between the last two restarts."""

    def apply(self, state: State, i: Index) -> None:
        theta = self.theta
        pace = state.epoch * theta
        self.share = pace * pace
        old, step = take(state.x, i), 1.0 / (pace * state.lipschitz(i))
        new = state.prox(combine(old, -step, self._partial(state, i)), step, i)
        state.set(i, new)
        lead = 1.0 - (1.0 - pace) / self.share
        self.far.set(i, combine(take(self.far.x, i), lead, combine(new, -1.0, old)))
        self.theta = 0.5 * theta * (math.sqrt(theta * theta + 4.0) - theta)
        self.age += 1
        if self.age >= self.period * state.epoch:
            self._restart(state)

    def _partial(self, state: State, i: Index) -> Values:
        if isinstance(i, np.ndarray):
            partials = np.empty(len(i))
            for k in range(len(i)):
                partials[k] = self._partial(state, i[k])
            return partials
        state.work += 1
        return state.smooth.blended(state.x, self.far.smooth, self.far.x, self.share, i)

    def _restart(self, state: State) -> None:
        x, sparse = self.scratch[0], self.scratch[1]
        for i in range(state.n):
            x[i] = state.x[i] + self.share * (self.far.x[i] - state.x[i])
        state.penalty.project(x)
        for i in range(state.n):  # x is an average of past z, so only z has exact zeros.
            sparse[i] = x[i] if state.x[i] != 0.0 else 0.0
            state.set(i, x[i])
        state.jump(sparse)
        distance = 0.0
        for i in range(state.n):
            self.far.set(i, state.x[i])
            distance += state.constants[i] * (state.x[i] - self.anchor[i]) ** 2
            self.anchor[i] = state.x[i]
        if self.adapts and distance > _SLOW * self.distance:
            self.period *= _GROWTH
        elif self.adapts and distance < _FAST * self.distance:
            self.period = max(self.period / _GROWTH, _FIRST_PERIOD)
        self.theta, self.share, self.age, self.distance = 1.0 / state.epoch, 0.0, 0, distance

    def answer(self, state: State) -> Array:
        x: Array = state.x + self.share * (self.far.x - state.x)
        state.penalty.project(x)
        return x
