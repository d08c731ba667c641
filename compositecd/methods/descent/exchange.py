"""How threads that each hold a private state hand one another their moves."""

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, Values
from compositecd.blocks import take
from compositecd.engine.state import TRAIL, State
from compositecd.updates.base import UpdateRule


@jit.record
class Board(jit.Record):
    """What each lane has done this round. A lane writes only its own row of each array."""

    counts: Array
    moved: Array
    before: Array
    after: Array
    images: Array
    """The changes in the cache's image."""

    @classmethod
    def of(cls, lanes: int, size: int, image_size: int) -> Board:
        lists = np.empty((lanes, size), int), np.empty((lanes, size)), np.empty((lanes, size))
        return cls(np.zeros(lanes, int), *lists, np.zeros((lanes, image_size)))


@jit.record
class Courier(jit.Record, UpdateRule):
    """One lane's update rule, which lists the coordinates that it moves in a round."""

    rule: UpdateRule
    board: Board
    lane: int
    listed: Array
    base: Array
    """The image when the round began."""
    merged: Array
    touched: Array
    deltas: Array
    count: int = 0
    climb: float = 0.0
    """The change in h this round."""
    level: float = 0.0
    """g when the round began."""
    reached: float = 0.0
    """g after the last `gather`."""

    @classmethod
    def of(cls, rule: UpdateRule, board: Board, lane: int, size: int) -> Courier:
        images = np.empty(board.images.shape[1]), np.empty(board.images.shape[1])
        return cls(
            rule, board, lane, np.zeros(size, bool), *images, np.empty(size, int), np.empty(size)
        )

    def apply(self, state: State, i: Index) -> None:
        old, changes = take(state.x, i), state.changes
        self.rule.apply(state, i)
        if state.changes != changes:
            self.climb += state.penalty.value(take(state.x, i), i) - state.penalty.value(old, i)
            self._list(i, old)

    def between_sweeps(self, state: State) -> None:
        self.rule.between_sweeps(state)

    def _list(self, i: Index, old: Values) -> None:
        if isinstance(i, np.ndarray):
            for k in range(len(i)):
                self._list(i[k], old[k])
        elif not self.listed[i]:
            self.listed[i] = True
            self.board.moved[self.lane, self.count] = i
            self.board.before[self.lane, self.count] = old
            self.count += 1

    @jit.kernel
    def anchor(self, state: State) -> None:
        """Take the state as it is for the start of the next round."""
        state.smooth.write_image(self.merged)
        self.reached = state.smooth.value(state.x)

    @jit.kernel
    def begin(self, state: State) -> None:
        for k in range(self.count):
            self.listed[self.board.moved[self.lane, k]] = False
        state.smooth.write_image(self.base)
        self.count, self.climb, self.level = 0, 0.0, self.reached

    @jit.kernel
    def publish(self, state: State) -> tuple[float, float, float]:
        """Post this round's moves. Returns the changes in f and in h, and Σ Lᵢ·δᵢ²."""
        board, lane, size = self.board, self.lane, 0.0
        board.counts[lane] = self.count
        for k in range(self.count):
            i = board.moved[lane, k]
            board.after[lane, k] = state.x[i]
            size += state.constants[i] * (state.x[i] - board.before[lane, k]) ** 2
        image = board.images[lane]
        state.smooth.write_image(image)
        for r in range(len(image)):
            image[r] -= self.base[r]
        return state.smooth.value(state.x) - self.level + self.climb, self.climb, size

    @jit.kernel
    def gather(self, state: State, kept: Array) -> float:
        """Make the moves of the lanes that are `kept`, undo the rest, and return g's change."""
        board, count = self.board, 0
        for lane in range(len(kept)):
            values = board.after[lane] if kept[lane] else board.before[lane]
            for k in range(board.counts[lane]):
                i = board.moved[lane, k]
                if len(self.base) == 0:
                    state.set(i, values[k])
                elif values[k] != state.x[i] and count < state.n:
                    self.touched[count], self.deltas[count] = i, values[k] - state.x[i]
                    state.writable[i] = values[k]
                    count += 1
        self._merge(state, kept, count)
        self.reached = state.smooth.value(state.x)
        return self.reached - self.level

    def _merge(self, state: State, kept: Array, count: int) -> None:
        merged = self.merged
        for r in range(len(merged)):
            merged[r] = self.base[r]
        for lane in range(len(kept)):
            if kept[lane]:
                image = self.board.images[lane]
                for r in range(len(merged)):
                    merged[r] += image[r]
        state.smooth.read_image(merged, self.touched[:count], self.deltas[:count])
        state.changes += TRAIL + 1

    @jit.kernel
    def trade(self, state: State, everyone: Array, scratch: Array) -> None:
        """Without waiting: add to this lane's posted image, and take in the others' as they are.

        A half-written image is only out of date, and is made good by the next trade.
        """
        image = self.board.images[self.lane]
        state.smooth.write_image(scratch)
        for r in range(len(image)):
            image[r] += scratch[r] - self.merged[r]
        self._merge(state, everyone, 0)

    @jit.kernel
    def rise(self, state: State, image: Array, old: Array, new: Array) -> float:
        """g's change from the point `old`, which has this image, to `new`, which has `merged`."""
        count = 0
        state.smooth.read_image(image, self.touched[:0], self.deltas[:0])
        before = state.smooth.value(old)
        for i in range(state.n):
            self.touched[count], self.deltas[count] = i, new[i] - old[i]
            count += new[i] != old[i]
        state.smooth.read_image(self.merged, self.touched[:count], self.deltas[:count])
        return state.smooth.value(new) - before
