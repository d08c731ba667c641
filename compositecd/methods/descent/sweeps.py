"""`Descent` on a subproblem: sweeps, until their steps have shrunk enough."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, Values, count
from compositecd.blocks import bounded, combine, inner, peek, stride
from compositecd.engine.loop import FOREVER, begin_sweep, iterate
from compositecd.engine.monitor import Stop
from compositecd.engine.result import Status
from compositecd.engine.run import explain, started
from compositecd.engine.state import Halted, NotFinite, State
from compositecd.engine.ticker import TICKER
from compositecd.methods.base import NO_GUESS, Goal, Method
from compositecd.methods.subproblems import Restricted, Subproblem, Sweepable
from compositecd.selectors.base import Selector
from compositecd.updates.base import UpdateRule

_MOST_SWEEPS = 500
_WAIT = 0.2  # Sweeps come first, to settle the active set, for this share of a Newton step's price.
_FAILURES = 3  # Of Newton steps, before sweeps go on alone.
_ROUGH = 0.03  # Where partials are dear, a goal looser than this is not checked on resting units.
_LEAST_CAPACITY = 1024
_DONE, _CRAWLING, _SPENT = range(3)


class Sweeps(Method):
    _reads_only = True

    def __init__(
        self, rule: UpdateRule, selector: Callable[[Any], Selector], names: tuple[str, str], *,
        newton_steps: bool,
    ) -> None:  # fmt: skip
        """`selector` gives the one for a view of h."""
        self.rule, self.selector, self.names, self.newton_steps = (
            rule,
            selector,
            names,
            newton_steps,
        )
        self._key: tuple[State, int] | None = None
        self._capacity = 0
        """How many coordinates the running parts can take without being started again."""

    def _start(self, problem: Sweepable, state: State) -> None:
        size, self._key = state.n, (state, problem.version)
        if size > self._capacity:
            selector = self.selector(problem.penalty)
            if selector.resizable and self.rule.resizable:
                self._capacity = max(4 * size, _LEAST_CAPACITY)
            room = state.capacity = max(self._capacity, size)
            selector, rule = started(state, selector, self.rule, self.names[0])
            self._loop = _Loop(selector, rule, np.empty(room), np.empty(room, int))
            self._resting = np.empty(room, bool)
            if rule.answer(state) is not state.x:
                raise ValueError(
                    f"{self.names[1]} keeps an answer apart from x, so it cannot be nested"
                )
        else:
            state.epoch = count(f"{self.names[0]}'s epoch", self._loop.selector.epoch(state))
        if state.resting is not self._resting:
            state.resting = self._resting

    def advance(self, problem: Subproblem, x: Array, goal: Goal) -> Array:
        assert isinstance(problem, Sweepable)
        if self.newton_steps and (direct := problem.direct_step(x)) is not None:
            problem.monitor.nit += problem.penalty.count
            return direct
        state, gradient, shrink = problem.load(x, goal)
        if self._key != (state, problem.version):
            self._start(problem, state)
        monitor = problem.monitor
        try:
            TICKER.watch(state, monitor.began + monitor.max_time)
            self._minimise(problem, state, gradient, shrink, goal)
        except Halted:
            monitor.nit += state.iteration
            state.halted = False
        except NotFinite:
            if not isinstance(problem, Restricted):
                raise  # A model may have no minimum, which is for its maker to mend.
            reason = f"{self.names[1]} produced NaN or infinity; shorten its step"
            raise Stop(Status.DIVERGED, reason) from None
        except Exception as error:
            explain(error, state, self.names)
            raise
        finally:
            TICKER.release(state)
        return problem.unload(state)

    def _minimise(
        self, problem: Sweepable, state: State, gradient: Array, shrink: float, goal: Goal
    ) -> None:
        loop, monitor, cost = self._loop, problem.monitor, problem.sweep_cost
        price = problem.newton_price() if self.newton_steps else math.inf
        most = int(min(_MOST_SWEEPS, max(goal.limit / cost, 3)))
        spare, extra, failures = int(min(goal.spare / cost, most)), 0.0, 0
        guess = NO_GUESS if goal.guess is None else goal.guess
        while True:
            outcome, sweeps, updates, work = loop.run(
                state, gradient, guess, most - int(extra), monitor.max_updates - monitor.nit,
                shrink, goal.further or shrink, spare - int(extra), price,
                math.inf if problem.keeps_gradient else _ROUGH,
            )  # fmt: skip
            monitor.nit += updates
            monitor.work += work
            if outcome != _CRAWLING:
                problem.sweeps += sweeps + extra
                return
            accuracy = 0.7 * shrink * math.sqrt(loop.first / loop.longest)
            paid = problem.newton_step(state, loop.moving[: loop.count], accuracy)
            extra, failures = extra + (paid if paid >= 0 else price), failures + (paid < 0)
            gradient, price = NO_GUESS, price if failures < _FAILURES else math.inf


@jit.record
class _Loop(jit.Record):
    selector: Selector
    rule: UpdateRule
    old: Array
    """x before the last sweep."""
    moving: Array
    """Its first `count` entries are the units that moved in it."""
    count: int = 0
    longest: float = 0.0
    """The largest Lᵢ·δᵢ² of the last sweep."""
    first: float = 0.0
    """What `longest` is measured against: the largest such step from the start."""
    rounding: float = 0.0
    sweeps: int = 0

    def _begin(self, state: State, gradient: Array, guess: Array) -> None:
        """The gradient shows, without any work, which units rest and how long steps are."""
        self.first, self.rounding, self.sweeps = 0.0, 0.0, 0
        for u in range(state.penalty.count):
            i = state.penalty.unit(u)
            here, slope = peek(state.writable, i), peek(gradient, i)
            constant = bounded(_largest(state.constants, i), here, slope)
            there = state.prox(combine(here, -1.0 / constant, slope), 1.0 / constant, i)
            square = stride(here, there, slope)[0]
            self.first = max(self.first, constant * square)
            self.rounding += 1e-31 * constant * inner(here, here)
            _mark(state.resting, i, square + inner(here, here) == 0.0)
        if len(guess):
            state.jump(guess)

    def _sweep(self, state: State, full: bool, updates: int) -> float:
        """Returns Σ Lᵢ·δᵢ²."""
        begin_sweep(state, self.selector, self.rule, full)
        old, total = self.old, 0.0
        for j in range(state.n):
            old[j] = state.x[j]
        end = min(state.sweep_end, updates)
        while state.iteration < end:
            iterate(state, self.selector, self.rule, end, FOREVER)
            state.attend()
            state.ticks = state.attended = 0
        self.count, self.longest = 0, 0.0
        for u in range(state.penalty.count):
            i = state.penalty.unit(u)
            square = _distance(state.x, old, i)
            if square > 0.0:
                size = max(_largest(state.constants, i), 1e-250) * square
                self.moving[self.count], self.longest = u, max(self.longest, size)
                self.count, total = self.count + 1, total + size
        return total

    @jit.kernel
    def run(
        self, state: State, gradient: Array, guess: Array, most: int, updates: int, loose: float,
        tight: float, spare: int, price: float, rough: float,
    ) -> tuple[int, int, int, int]:  # fmt: skip
        """Sweep until done, until a Newton step at `price` sweeps would pay, or `most` are made.

        With no gradient, it goes on from such a step. Returns which of the three it was, the sweeps
        so far, and its own updates and work.
        """
        full, before, outcome = len(gradient) == 0, 0.0, _SPENT
        state.iteration = state.work = 0
        if not full:
            self._begin(state, jit.borrow(gradient), jit.borrow(guess))
        for sweep in range(most - self.sweeps):
            start = state.iteration
            moved = self._sweep(state, full, updates)
            self.sweeps += 1
            if state.iteration >= updates:
                break
            share = tight if self.sweeps < spare else loose
            goal = share * share * self.first + self.rounding
            full = not self.longest > goal
            if full and (state.iteration - start >= state.epoch or share > rough):
                outcome = _DONE
                break
            needed = loose * loose * self.first + self.rounding
            worth = goal if self.sweeps + price < spare else needed  # What a Newton step is for.
            if sweep >= max(2.0, _WAIT * price) and self.longest > worth and before > 0.0:
                if math.log(worth / self.longest) < price * math.log(min(moved / before, 0.999)):
                    outcome = _CRAWLING
                    break
            before = moved
        return outcome, self.sweeps, state.iteration, state.work


def _largest(constants: Values, i: Index) -> float:
    if isinstance(i, np.ndarray):
        most = 0.0
        for each in i:
            most = max(most, constants[each])
        return most
    return constants[i]  # type: ignore[no-any-return]


def _distance(x: Array, old: Array, i: Index) -> float:
    if isinstance(i, np.ndarray):
        total = 0.0
        for each in i:
            total += (x[each] - old[each]) * (x[each] - old[each])
        return total
    return (x[i] - old[i]) * (x[i] - old[i])  # type: ignore[no-any-return]


def _mark(marks: Array, i: Index, value: bool) -> None:
    if isinstance(i, np.ndarray):
        for each in i:
            marks[each] = value
    else:
        marks[i] = value
