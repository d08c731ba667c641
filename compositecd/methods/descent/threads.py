"""A named method on several threads.

Each thread, or lane, runs the one loop on its share of the coordinates, with a private state.
"""

import contextlib
import functools
import itertools
import math
import time
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.loop import FOREVER
from compositecd.engine.monitor import Stop
from compositecd.engine.random import seeds
from compositecd.engine.run import Run
from compositecd.engine.state import State
from compositecd.engine.ticker import TICK_SECONDS
from compositecd.methods.descent.exchange import Board, Courier
from compositecd.selectors.shares import NoShare
from compositecd.updates.base import UpdateRule, Wrapper, started_rule
from compositecd.workers import together

# Exchanging more often keeps the lanes' partials fresher. A lane's work between two exchanges, in
# matrix entries, is at least the first of these, and the second for each entry of the image.
_ROUND = 8e6, 80.0
_TRADE = 2e6, 35.0  # No lane waits for a trade, so it costs less than a round's merge.
_MOST_EXCHANGES = 24  # In an epoch.


@attrs.define(eq=False)
class _Posting(Wrapper):
    """Starts `rule` in a `Courier` for each lane in turn, all on one board."""

    rule: UpdateRule
    lanes: int
    couriers: list[Courier] = attrs.field(factory=list)

    def start(self, state: State) -> UpdateRule:
        rule = started_rule(self.rule, state)
        if rule.answer(state) is not state.x:
            raise ValueError(
                f"{self.rule!r} keeps an answer apart from x, which threads cannot merge; "
                "use Proximal, or leave out threads"
            )
        if self.couriers:
            board = self.couriers[0].board
        else:
            board = Board.of(self.lanes, state.n, state.smooth.image_size())
        self.couriers.append(Courier.of(rule, board, len(self.couriers), state.n))
        return self.couriers[-1]


class Synchronous:
    """Works in rounds, a few to an epoch, and has the interface of `Run`.

    After a round, all lanes' moves are made together if f then falls at least as far as the
    best lane took it alone. Otherwise the better half of the lanes is tried, and so on down to
    that one. So f falls whenever the rule is monotone, and timing never affects the iterates.
    """

    def __init__(
        self, start: Callable[[UpdateRule, int, int], Run], rule: UpdateRule, count: int, seed: Any
    ) -> None:
        """`start(rule, seed, lane)` starts one lane."""
        posting, streams = _Posting(rule, count), seeds(seed, count + 1)
        self.lanes: list[Run] = []
        with contextlib.suppress(NoShare):
            for lane in range(count):  # They start from one seed, to agree on any random blocks.
                self.lanes.append(start(posting, int(streams[-1]), lane))
                self.lanes[lane].renewal = FOREVER  # Lanes are rebuilt together, between rounds.
                self.lanes[lane].state.rng.counter[0] = streams[lane]
        self.couriers, first = posting.couriers, self.lanes[0]
        self.problem, self.names, self.monotone = first.problem, first.names, first.monotone
        self.guaranteed = first.guaranteed
        self.epoch = sum(lane.epoch for lane in self.lanes)
        self.deadline = math.inf
        self.native = jit.is_native(first.state)
        self.rounds = self._exchanges(*_ROUND)
        self._round = 0
        self._goals: list[int] | None = None
        self._trusted = len(self.lanes)
        self._anchor()
        self._compile()

    def _exchanges(self, least: float, per_entry: float) -> int:
        """How many an epoch can afford."""
        cost = self.problem.oracle.restriction().gradient_cost / len(self.lanes)
        least = max(least, per_entry * self.lanes[0].state.smooth.image_size())
        return int(min(max(cost / least, 1), _MOST_EXCHANGES))

    def _compile(self) -> None:
        """An empty round, so that no timing includes compiling."""
        self._goals = [0] * len(self.lanes)
        self._merge(self._each(functools.partial(self._step, True)))

    @property
    def iteration(self) -> int:
        return sum(lane.iteration for lane in self.lanes)

    @property
    def work(self) -> int:
        return sum(lane.work for lane in self.lanes)

    def _each[T](self, task: Callable[[int], T]) -> list[T]:
        calls = [functools.partial(task, k) for k in range(len(self.lanes))]
        return together(calls, self._halt) if self.native else [call() for call in calls]

    def _halt(self) -> None:
        for lane in self.lanes:
            lane.state.halted = True

    def _anchor(self) -> None:
        for lane, courier in zip(self.lanes, self.couriers, strict=True):
            courier.anchor(lane.state)

    def advance(self, selections: int, work: int = FOREVER) -> bool:
        """Run one slice of a round, and return whether a round has ended at either total."""
        fresh = self._goals is None
        if fresh:
            self._goals = self._plan(selections, 1)
        reports = self._each(functools.partial(self._step, fresh))
        if None in reports:
            return False
        self._merge(reports)
        return self.iteration >= selections or self.work >= work

    def _plan(self, selections: int, rounds: int) -> list[int]:
        """Each lane's count after so many more rounds, or when the total is `selections`."""
        done = [lane.iteration for lane in self.lanes]

        def owed(more: int) -> list[int]:
            ends = ((self._round + more) * lane.epoch // self.rounds for lane in self.lanes)
            return [max(end - at, 0) for end, at in zip(ends, done, strict=True)]

        while not any(owed(1)):
            self._round += 1
        wanted = owed(rounds)
        total, allowed = sum(wanted), max(selections - sum(done), 0)
        if total > allowed:
            cuts = [allowed * sum(wanted[:k]) // total for k in range(len(wanted) + 1)]
            wanted = [high - low for low, high in itertools.pairwise(cuts)]
        return [at + more for at, more in zip(done, wanted, strict=True)]

    def _step(self, fresh: bool, k: int) -> Any:
        assert self._goals is not None
        lane, courier = self.lanes[k], self.couriers[k]
        lane.deadline = self.deadline
        if fresh:
            courier.begin(lane.state)
        return courier.publish(lane.state) if lane.advance(self._goals[k]) else None

    def _merge(self, reports: list[Any]) -> None:
        changes, climbs, sizes = zip(*reports, strict=True)
        noise = self.lanes[0].state.noise
        # Where values are all rounding, keep as many lanes as last proved safe: the boldest.
        resolved = max(map(abs, changes)) > 16 * noise
        order = sorted(range(len(reports)), key=lambda k: changes[k] if resolved else -sizes[k])
        count = len(order) if resolved else self._trusted
        while True:
            kept = np.array([k in order[:count] for k in range(len(order))])
            change = self._each(functools.partial(self._gather, kept))[0]
            change += sum(climbs[k] for k in order[:count])
            if count == 1 or change <= changes[order[0]] + noise:
                break
            count //= 2
        self._goals, self._trusted = None, count

    def _gather(self, kept: Array, k: int) -> float:
        return self.couriers[k].gather(self.lanes[k].state, kept)

    def point(self) -> Array:
        return self.lanes[0].point()

    def value(self) -> float:
        return self.lanes[0].value()

    def rebuild(self) -> None:
        for lane in self.lanes:
            lane.state.writable[:] = self.lanes[0].state.x
            lane.rebuild()
        self._anchor()


class Asynchronous(Synchronous):
    """Lanes trade their work as they go and never wait, so timing affects the iterates.

    They meet only where a total is reached. If f has risen since they last met, they go back
    there and are `Synchronous` from then on.
    """

    def _compile(self) -> None:
        first = self.lanes[0].state
        if first.smooth.image_size() == 0:
            raise ValueError(
                "asynchronous threads need g to be one LinearModel or Quadratic; "
                "leave out asynchronous=True"
            )
        super()._compile()
        self.free, self._trades = True, self._exchanges(*_TRADE)
        self._everyone = np.ones(len(self.lanes), bool)
        self._scratch = np.empty((len(self.lanes), first.smooth.image_size()))
        self._levels(self._met)

    def _anchor(self) -> None:
        super()._anchor()
        for lane, courier in zip(self.lanes, self.couriers, strict=True):
            courier.begin(lane.state)
        self.couriers[0].board.images[:] = 0.0
        first = self.couriers[0]
        self._met, self._image = self.lanes[0].state.x.copy(), first.merged.copy()
        """The point where the lanes last met, and its image."""
        self._smooth, self._level = first.reached, self.lanes[0].state.value()
        """g and f there."""

    def advance(self, selections: int, work: int = FOREVER) -> bool:
        if not self.free:
            return super().advance(selections, work)
        if self._goals is None:
            rate = max(self.work, self.lanes[0].state.n) / max(self.iteration, 1)
            more = min(selections - self.iteration, max(int((work - self.work) / rate), self.epoch))
            self._goals = self._plan(self.iteration + more, self.rounds * (more // self.epoch + 2))
        try:
            if not all(self._each(self._roam)):
                return False
        except Stop:
            self._meet(lost=True)
        else:
            self._meet(lost=False)
        return self.iteration >= selections or self.work >= work

    def _roam(self, k: int) -> bool:
        assert self._goals is not None
        lane, goal, began = self.lanes[k], self._goals[k], time.perf_counter()
        lane.deadline = self.deadline
        stride = math.ceil(lane.epoch / self._trades)
        while lane.iteration < goal and not lane.state.halted:
            if lane.advance(min(goal, (lane.iteration // stride + 1) * stride)):
                self._trade(k)
            if time.perf_counter() - began > TICK_SECONDS:
                break
        return lane.iteration >= goal

    def _trade(self, k: int) -> None:
        self.couriers[k].trade(self.lanes[k].state, self._everyone, self._scratch[k])

    def _meet(self, *, lost: bool) -> None:
        x = self._met.copy()
        for lane, courier in zip(self.lanes, self.couriers, strict=True):
            np.copyto(x, lane.state.x, where=courier.listed)
            lane.state.halted = False
        self._goals = None
        smooth, level = (math.inf, math.inf) if lost else self._levels(x)
        self.free = level <= self._level + self.lanes[0].state.noise
        if self.free:
            self._met, self._smooth, self._level = x, smooth, level
            self._image[:] = self.couriers[0].merged
        else:
            self.lanes[0].state.writable[:] = self._met
            super().rebuild()

    def _levels(self, x: Array) -> tuple[float, float]:
        """g and f where the lanes have stopped. Each has posted all its work."""
        state = self.lanes[0].state
        self._trade(0)
        smooth = self._smooth + self.couriers[0].rise(state, self._image, self._met, x)
        return smooth, smooth + state.penalty.total(x)

    def point(self) -> Array:
        return self.problem.oracle.leave(self._met) if self.free else super().point()

    def value(self) -> float:
        return self._level if self.free else super().value()

    def rebuild(self) -> None:
        if self.free:
            self.lanes[0].state.writable[:] = self._met
        super().rebuild()
