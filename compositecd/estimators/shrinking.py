"""A start for the dual of a large, wide SVM: shuffled sweeps that leave out settled rows."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.loop import FOREVER, iterate
from compositecd.engine.problem import Problem
from compositecd.engine.random import Generator
from compositecd.engine.state import State
from compositecd.updates.base import UpdateRule

_MOST_SWEEPS = 100
_RECHECK = 300.0  # All rows are visited again each time that the gap has shrunk so many times.
_SEEN = 0.05  # The intercept's curvature as steps see it, as a share of the other features'.
_RELAXATION = 1.3
_LAST_STEPS = 200  # True ones, which bring the intercept to its anchor.


@jit.record
class _Sweep(jit.Record, UpdateRule):
    """Both the selector and the update rule, for a `HingeDual` with no flipped row.

    All rows share the intercept's feature, which can be most of their curvature and so shorten
    every step. As in the method of multipliers, steps see only a share of its moves from an
    anchor, which follows it after each sweep.
    """

    order: Array
    """Its first `active` entries are the rows to sweep."""
    y: Array
    costs: Array
    squared: bool
    """Whether the hinge is."""
    active: int
    hidden: float
    """The share of the intercept's moves that steps do not see."""
    anchor: float = 0.0
    margin: float = math.inf
    """A row is left out once its partial holds it at a bound by more than this."""
    position: int = 0
    kept: int = 0
    gap: float = 0.0
    """The duality gap, from each partial as the sweep met it."""
    square: float = 0.0
    moves: int = 0

    def _drift(self, state: Any) -> float:
        return state.smooth.examples.bias * state.smooth.w[-1] - self.anchor  # type: ignore[no-any-return]

    def begin_sweep(self, state: State, full: bool) -> int:
        return self.active

    def select(self, state: Any) -> int:
        state.smooth.examples.prefetch(self.order[min(self.position + 2, self.active - 1)])
        return self.order[self.position]  # type: ignore[no-any-return]

    def apply(self, state: Any, i: int) -> None:
        old, constant = state.x[i], state.lipschitz(i)
        partial = state.partial(i) - self.y[i] * self.hidden * self._drift(state)
        seen = max(constant - self.hidden * state.smooth.examples.bias**2, 1e-9 * constant)
        step = _RELAXATION / seen if self.hidden > 0.0 else 1.0 / seen
        state.set(i, state.prox(old - step * partial, step, i))
        moved = state.x[i] != old
        loss = self.costs[i] * max(-partial, 0.0)
        if self.squared:
            loss = state.penalty.value(old, i) - loss * partial
        self.gap += old * partial + loss
        self.square, self.moves = self.square + moved * partial * partial, self.moves + moved
        self.order[self.position], self.order[self.kept] = self.order[self.kept], i
        self.kept += moved or abs(partial) < self.margin
        self.position += 1

    @jit.kernel
    def run(self, state: State) -> None:
        state.rng.shuffle(self.order[: self.active])
        self.position = self.kept = self.moves = 0
        self.gap = self.square = 0.0
        iterate(state, self, self, state.iteration + self.active, FOREVER)
        self.active, self.margin = self.kept, 2.0 * math.sqrt(self.square / max(self.moves, 1))
        self.anchor += (1.0 - self.hidden) * self._drift(state)


def swept_start(
    problem: Problem, y: Array, costs: Array, tol: float, seed: Any, most: float, *, squared: bool
) -> tuple[Array, int]:
    """α, and the number of updates that it took, which is at most `most`."""
    start, rng = problem.oracle.start(np.zeros(len(y))), Generator.seeded(seed)
    state: Any = State.of(start, problem.penalty, rng)
    shared = state.smooth.examples.bias**2
    others = float(start.constants.mean()) - shared
    hidden = max(1.0 - _SEEN * others / shared, 0.0) if shared else 0.0
    sweep, checked = _Sweep(np.arange(len(y)), y, costs, squared, len(y), hidden), math.inf
    for _ in range(_MOST_SWEEPS):
        if state.iteration + sweep.active > most:
            return state.writable, state.iteration
        whole = sweep.active == len(y)
        sweep.run(state)
        gap = sweep.gap / max(abs(state.smooth.height), 1e-300)
        checked = gap if whole else checked
        if gap <= tol:
            break
        if gap * _RECHECK < checked:
            sweep.active = len(y)
    sweep.hidden, sweep.active = 0.0, int(min(sweep.active, _LAST_STEPS, most - state.iteration))
    sweep.run(state)
    return state.writable, state.iteration
