"""Selectors that take the most promising coordinates."""

import math
from typing import TYPE_CHECKING

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, at_least
from compositecd.selectors.base import Irregular, Selector
from compositecd.selectors.scores import Score, known_rule, score_for

if TYPE_CHECKING:
    from compositecd.engine.state import State

_NEVER = -(2**40)


@attrs.frozen
class Greedy(Irregular):
    """The coordinate with the highest score; the first of any that tie.

    `rule` is "subgradient" (the largest absolute partial, or least subgradient with a
    nonsmooth h), "lipschitz" (that over √Lᵢ), "step" (the longest proximal step), "decrease"
    (the greatest fall of the model with curvature Lᵢ) or "curvature" (likewise, with the local
    second derivative).
    """

    rule: str = attrs.field(default="subgradient", validator=known_rule)

    scans = True

    def start(self, state: State) -> Selector:
        score, n = score_for(self.rule, state), state.n
        if state is not state.whole:
            return _Scan(score)
        if n > 256 and 0 < _widest(state) < n // 32:
            leaves = 1 << (n - 1).bit_length()
            return _Tournament(score, np.full(2 * leaves, -1.0), leaves)
        if self.rule in ("subgradient", "lipschitz") and state.penalty_convex:
            scores = np.empty(n)
            sides = np.empty((3, n))
            return _SlopeScan(self.rule == "lipschitz", sides, scores, scores.view(np.int64))
        return _Scan(score)


@jit.kernel
def _widest(state: State) -> float:
    """The mean number of partials that one update changes, or 0 if it changes all."""
    total = 0
    for i in range(state.n):
        total += len(state.smooth.neighbours(i))
    return total / state.n


@attrs.frozen
class _Scan(Irregular):
    score: Score

    def select(self, state: State) -> int:
        whole, best, highest = state.whole, 0, -1.0
        for i in range(state.n):
            score = self.score.of(whole, state.members(i))
            if score > highest:
                best, highest = i, score
        return best


@jit.record
class _SlopeScan(jit.Record, Irregular):
    """`_Scan` by subgradient, in loops that vectorise: h's slopes change only where x does."""

    scaled: bool
    sides: Array
    """Three rows: h's left slopes, its right slopes, and the scores' weights."""
    scores: Array
    bits: Array
    """The scores as integers, which are in the same order and have no NaN to slow `max`."""
    seen: int = _NEVER

    def select(self, state: State) -> int:
        n, scores, bits = state.n, self.scores, self.bits
        if state.changes - self.seen > len(state.trail):
            for i in range(n):
                self._renew(state, i)
        else:
            for change in range(self.seen, state.changes):
                self._renew(state, state.trail[change % len(state.trail)])
        self.seen = state.changes
        left, right, weights = self.sides[0], self.sides[1], self.sides[2]
        for i in range(n):
            partial = state.smooth.partial(state.x, i)
            scores[i] = abs(weights[i] * min(max(0.0, partial + left[i]), partial + right[i]))
        state.work += n
        highest, best = 0, n
        for i in range(n):
            highest = max(highest, bits[i])
        for i in range(n):
            best = min(best, i if bits[i] == highest else n)
        return best

    def _renew(self, state: State, i: int) -> None:
        self.sides[0, i], self.sides[1, i] = state.penalty.slopes(state.x[i], i)
        self.sides[2, i] = 1.0 / math.sqrt(state.estimate(i)) if self.scaled else 1.0


@jit.record
class _Tournament(jit.Record, Irregular):
    """Keeps every score in a tree of maxima, and renews only those that an update has changed."""

    score: Score
    tree: Array
    leaves: int
    seen: int = _NEVER

    def select(self, state: State) -> int:
        tree = self.tree
        if state.changes - self.seen > len(state.trail):
            for i in range(state.n):
                tree[self.leaves + i] = self.score.of(state, i)
            for node in range(self.leaves - 1, 0, -1):
                tree[node] = max(tree[2 * node], tree[2 * node + 1])
        else:
            for change in range(self.seen, state.changes):
                moved = state.trail[change % len(state.trail)]
                self._renew(state, moved)
                for neighbour in state.smooth.neighbours(int(moved)):
                    if neighbour != moved:
                        self._renew(state, np.int64(neighbour))
        self.seen = state.changes
        node = 1
        while node < self.leaves:
            node = 2 * node + (tree[2 * node] < tree[2 * node + 1])
        return node - self.leaves

    def _renew(self, state: State, i: Index) -> None:
        tree, node = self.tree, self.leaves + i
        highest = self.score.of(state, i)
        while node > 0 and tree[node] != highest:
            tree[node] = highest
            highest = max(highest, tree[node ^ 1])
            node >>= 1


@attrs.frozen
class TopK(Irregular):
    """The block of the k highest scores, by one of `Greedy`'s rules."""

    k: int = attrs.field(validator=at_least(1))
    rule: str = attrs.field(default="subgradient", validator=known_rule)

    scans = True

    def start(self, state: State) -> Selector:
        size = min(self.k, state.n)
        return _Best(score_for(self.rule, state), np.empty(size, int), np.empty(size))


@attrs.frozen(eq=False)
class _Best(Irregular):
    score: Score
    chosen: Array
    heap: Array
    """The scores of `chosen`, with the lowest first."""

    def epoch(self, state: State) -> int:
        return -(-state.n // len(self.chosen))

    def select(self, state: State) -> Array:
        chosen, heap, whole = self.chosen, self.heap, state.whole
        for k in range(len(heap)):
            heap[k] = -1.0
        for i in range(state.n):
            score = self.score.of(whole, state.members(i))
            score = score if score >= 0.0 else 0.0  # Even NaN must fill a place.
            if score > heap[0]:
                node = 0
                while 2 * node + 1 < len(heap):
                    child = 2 * node + 1
                    child += child + 1 < len(heap) and heap[child + 1] < heap[child]
                    if heap[child] >= score:
                        break
                    chosen[node], heap[node], node = chosen[child], heap[child], child
                chosen[node], heap[node] = i, score
        return chosen
