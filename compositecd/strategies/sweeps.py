"""Minimising a quadratic model plus h with the engine: sweeps, extrapolation and a finish."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index
from compositecd.blocks import combine, inner, take
from compositecd.engine.loop import FOREVER, iterate
from compositecd.engine.monitor import Monitor
from compositecd.engine.state import State
from compositecd.updates.anderson import Extrapolator
from compositecd.updates.gradient import proximal_step

_DEPTH = 5
_SLICE = 3e8  # The work of one call, in matrix entries.
_MOST_SWEEPS = 500


@attrs.define
class Accuracy:
    """How much to shrink a sweep's step: by `loose` at least, and by `tight` if work is spare."""

    loose: float
    tight: float
    spare: float


@jit.record
class Sweeper(jit.Record):
    """Both the selector and the update rule. Units that rest are skipped until the rest settle."""

    order: Array
    """Its first `active` entries are the units that moved in the last sweep."""
    extrapolator: Extrapolator
    shuffle: bool
    active: int
    position: int
    kept: int
    moved: float
    """Σ Lᵢ·δᵢ² over the last sweep."""
    extent: float
    """Likewise Σ Lᵢ·xᵢ²."""
    first: float
    sweeps: int

    @classmethod
    def of(cls, capacity: int, *, shuffle: bool) -> "Sweeper":
        extrapolator = Extrapolator.of(_DEPTH, capacity)
        return cls(np.empty(capacity, int), extrapolator, shuffle, 0, 0, 0, 0.0, 0.0, 0.0, 0)

    def select(self, state: State) -> Any:
        return state.penalty.unit(self.order[self.position])

    def apply(self, state: State, i: Index) -> None:
        old, constant = take(state.x, i), state.lipschitz(i)
        proximal_step(state, i, 1.0 / constant)
        move = combine(take(state.x, i), -1.0, old)
        if inner(move, move) > 0.0:
            self.moved += constant * inner(move, move)
            self.extent += constant * inner(old, old)
            self.order[self.kept] = self.order[self.position]
            self.kept += 1
        self.position += 1

    @jit.kernel
    def run(
        self, state: State, most: int, loose: float, tight: float, spare: int, price: float
    ) -> int:
        """Sweep until done (0), until a finish at `price` sweeps would pay (1), or `most`."""
        whole = True
        before = 0.0
        self.extrapolator.count = 0
        for sweep in range(most):
            if whole:
                self.active = state.penalty.count
                for u in range(self.active):
                    self.order[u] = u
            if self.shuffle and (whole or self.extrapolator.count == 0):
                state.rng.shuffle(self.order[: self.active])
            self.position = self.kept = 0
            self.moved = self.extent = 0.0
            iterate(state, self, self, state.iteration + self.active, FOREVER)
            self.active = self.kept
            self.sweeps += 1
            if self.sweeps == 1:
                self.first = self.moved
            share = tight if self.sweeps < spare else loose
            goal = share * share * self.first + 1e-31 * self.extent
            if whole and not self.moved > goal:
                return 0
            if sweep >= 2 and self.moved > goal and price < math.inf:
                rate = min(self.moved / before, 0.999)
                if math.log(goal / self.moved) < price * math.log(rate) and sweep >= _WAIT * price:
                    return 1
            before = self.moved
            self.extrapolator.observe(state)
            whole = self.extrapolator.count == 1 or not self.moved > goal
        return 2

    def minimise(
        self, state: State, accuracy: Accuracy, monitor: Monitor, cost: float, limit: float,
        price: float, finish: Callable[[], float] | None,
    ) -> float:  # fmt: skip
        """Return the work done, in sweeps. Each costs `cost`, and `limit` bounds their total.

        `finish` is a step for when sweeps crawl, which costs about `price` of them. It returns
        what it did cost, or infinity if it cannot help.
        """
        self.sweeps = 0
        extra, most = 0.0, int(min(_MOST_SWEEPS, max(limit / cost, 3)))
        while True:
            state.iteration = 0
            some = max(
                1,
                min(
                    most - self.sweeps,
                    int(_SLICE / cost),
                    (monitor.max_updates - monitor.nit) // state.n,
                ),
            )
            outcome = self.run(
                state, some, accuracy.loose, accuracy.tight, int(min(accuracy.spare / cost, most)),
                math.inf if finish is None else price,
            )  # fmt: skip
            monitor.nit += state.iteration
            if outcome == 0 or self.sweeps + extra >= most or monitor.spent():
                return self.sweeps + extra
            if outcome == 1 and finish is not None:
                paid = finish()
                finish, extra = (finish, extra + paid) if paid < math.inf else (None, extra)


_WAIT = 0.2
