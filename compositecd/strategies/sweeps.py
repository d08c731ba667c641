"""Minimising a quadratic model plus h with the engine: sweeps, extrapolation and a finish."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index
from compositecd.blocks import bounded, combine, inner, peek, stride
from compositecd.engine.loop import FOREVER, iterate
from compositecd.engine.monitor import Monitor
from compositecd.engine.state import State
from compositecd.updates.anderson import Extrapolator
from compositecd.updates.search import jump

_DEPTH = 5
_SLICE = 1e8  # The work of one call, in matrix entries.
_MOST_SWEEPS = 500
_WAIT = 0.2  # Sweeps come first, to settle the face, for this share of a finish's price.
_FAILURES = 3  # Of the finish, before sweeps go on alone.
_ROUGH = 0.03  # Where partials are dear, a goal looser than this is not checked on resting units.
_LONGEST_STEP = 1.6  # For a group, over its Lipschitz constant.
_DONE, _CRAWLING, _PAUSED = range(3)
NO_GUESS = np.empty(0)


@attrs.define
class Accuracy:
    """How much to shrink the longest step: by `loose` at least, and `tight` if work is spare."""

    loose: float
    tight: float
    spare: float
    guess: Array = NO_GUESS
    """Where the minimiser may be."""


@jit.record
class Sweeper(jit.Record):
    """Both the selector and the update rule. Units that rest are left out of most sweeps."""

    order: Array
    """Its first `active` entries are the units that moved in the last sweep."""
    extrapolator: Extrapolator
    shuffle: bool
    """For a model whose partials are dear, as those of one that keeps residuals are."""
    bends: Array
    """By its first coordinate in the whole problem, each group's step's inverse, or 0."""
    active: int = 0
    position: int = 0
    kept: int = 0
    longest: float = 0.0
    """The largest Lᵢ·δᵢ² of the last sweep."""
    moved: float = 0.0
    """Their sum."""
    first: float = 0.0
    """What `longest` is measured against: the largest such step from the start."""
    rounding: float = 0.0
    sweeps: int = 0

    @classmethod
    def of(cls, capacity: int, *, shuffle: bool, bends: Array) -> Sweeper:
        return cls(np.empty(capacity, int), Extrapolator.of(_DEPTH, capacity), shuffle, bends)

    def select(self, state: State) -> Any:
        return state.penalty.unit(self.order[self.position])

    def apply(self, state: State, i: Index) -> None:
        here, partial = peek(state.writable, i), state.partial(i)
        constant = bounded(self._bend(state, i), here, partial)
        there = state.prox(combine(here, -1.0 / constant, partial), 1.0 / constant, i)
        size = constant * stride(here, there, partial)[0]
        state.set(i, there)
        self.moved += size
        self.longest = max(self.longest, size)
        self.order[self.kept] = self.order[self.position]
        self.kept += size > 0.0
        self.position += 1

    def _bend(self, state: State, i: Index) -> float:
        if isinstance(i, np.ndarray):
            key = state.penalty.scalar.index[i[0]]
            if self.bends[key] == 0.0:
                self.bends[key] = _block_bend(state, i)
            return self.bends[key]  # type: ignore[no-any-return]
        return state.lipschitz(i)

    def _begin(self, state: State, gradient: Array, guess: Array) -> None:
        """Make active the units that would move, which the gradient shows without any work."""
        self.active, self.first, self.rounding = 0, 0.0, 0.0
        for u in range(state.penalty.count):
            i = state.penalty.unit(u)
            here, slope = peek(state.writable, i), peek(gradient, i)
            constant = bounded(self._bend(state, i), here, slope)
            there = state.prox(combine(here, -1.0 / constant, slope), 1.0 / constant, i)
            square = stride(here, there, slope)[0]
            self.first = max(self.first, constant * square)
            self.rounding += 1e-31 * constant * inner(here, here)
            self.order[self.active] = u
            self.active += square + inner(here, here) > 0.0
        if len(guess):
            old = self.extrapolator.points[0]
            for j in range(state.n):
                old[j] = state.x[j]
            jump(state, old, guess)

    @jit.kernel
    def run(
        self, state: State, gradient: Array, guess: Array, most: int, loose: float, tight: float,
        spare: int, price: float,
    ) -> tuple[int, int, int]:  # fmt: skip
        """Sweep until done, until a finish at `price` sweeps would pay, or `most` times.

        Returns which it was, the sweeps so far and the updates made.
        """
        whole = len(gradient) == 0
        if not whole:
            self.sweeps = 0
            self._begin(state, jit.borrow(gradient), jit.borrow(guess))
        self.extrapolator.count = state.iteration = 0
        before, outcome = 0.0, _PAUSED
        for sweep in range(most):
            if whole:
                self.active = state.penalty.count
                for u in range(self.active):
                    self.order[u] = u
            if self.shuffle and (sweep == 0 or whole):
                state.rng.shuffle(self.order[: self.active])
            self.position = self.kept = 0
            self.moved = self.longest = 0.0
            iterate(state, self, self, state.iteration + self.active, FOREVER)
            self.active = self.kept
            self.sweeps += 1
            share = tight if self.sweeps < spare else loose
            goal = share * share * self.first + self.rounding
            if not self.longest > goal and (whole or (self.shuffle and share > _ROUGH)):
                outcome = _DONE
                break
            needed = loose * loose * self.first + self.rounding
            worth = goal if self.sweeps + price < spare else needed  # What a finish is for.
            if sweep >= max(2.0, _WAIT * price) and self.longest > worth:
                rate = min(self.moved / before, 0.999)
                if math.log(worth / self.longest) < price * math.log(rate):
                    outcome = _CRAWLING
                    break
            before = self.moved
            self.extrapolator.observe(state)
            whole = (self.extrapolator.count == 1 and sweep > 0) or not self.longest > goal
        return outcome, self.sweeps, state.iteration

    def minimise(
        self, state: State, gradient: Array, accuracy: Accuracy, monitor: Monitor, cost: float,
        limit: float, price: float, finish: Callable[[], float] | None,
    ) -> float:  # fmt: skip
        """Return the work done, in sweeps. Each costs `cost`, and `limit` bounds their total.

        `finish` is a step for when sweeps crawl, which costs about `price` of them. It returns
        what it did cost, or −1 if it did not help.
        """
        sweeps, extra, most = 0, 0.0, int(min(_MOST_SWEEPS, max(limit / cost, 3)))
        failures = 0
        spare, size = int(min(accuracy.spare / cost, most)), len(gradient)
        while True:
            some = min(
                most - sweeps, int(_SLICE / cost), (monitor.max_updates - monitor.nit) // size
            )
            outcome, sweeps, updates = self.run(
                state, gradient, accuracy.guess, max(some, 1), accuracy.loose, accuracy.tight,
                spare - int(extra), math.inf if finish is None else price,
            )  # fmt: skip
            monitor.nit += updates
            if outcome == _DONE or sweeps + extra >= most or monitor.spent():
                return sweeps + extra
            gradient = NO_GUESS
            if outcome == _CRAWLING and finish is not None:
                paid = finish()
                extra, failures = extra + (paid if paid >= 0 else price), failures + (paid < 0)
                finish = finish if failures < _FAILURES else None


def _block_bend(state: State, block: Array) -> float:
    """The middle of the block's spectrum, from Gershgorin's discs. Over half its top descends."""
    radii, trace, square = np.zeros(len(block)), 0.0, 0.0
    for a in range(len(block)):
        trace += state.lipschitz(block[a])
        for b in range(a):
            entry = abs(state.smooth.coupling(block[a], block[b]))
            radii[a], radii[b], square = (
                radii[a] + entry,
                radii[b] + entry,
                square + 2 * entry * entry,
            )
    top, bottom = 0.0, math.inf
    for a in range(len(block)):
        entry = state.lipschitz(block[a])
        top, bottom = max(top, entry + radii[a]), min(bottom, entry - radii[a])
        square += entry * entry
    if not square < math.inf:
        return trace
    top = min(top, math.sqrt(square)) if square > 1e-290 else top
    return max(top / _LONGEST_STEP, 0.5 * (top + bottom))
