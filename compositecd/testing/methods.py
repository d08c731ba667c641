"""Checks for selectors and update rules."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, count, number
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.run import Run
from compositecd.engine.state import State
from compositecd.methods.descent.method import Descent
from compositecd.objective import Objective
from compositecd.selectors.base import Selector
from compositecd.selectors.blocks import Blocks
from compositecd.selectors.random import Random
from compositecd.selectors.sweeps import Cyclic
from compositecd.smooth.base import Smooth, as_objective
from compositecd.solve import solving
from compositecd.testing.method_cases import Case, standard
from compositecd.updates.base import UpdateRule
from compositecd.workers import Workers

_WATCHED_EPOCHS = 3


def check_selector(
    selector: Selector,
    *,
    objectives: Iterable[Objective | Smooth] | None = None,
    tol: float = 1e-6,
    max_epochs: int = 2000,
    compiled: bool = True,
) -> None:
    """Raise AssertionError, with the smallest failing example, unless the selector is sound.

    With `Proximal`, it must select distinct coordinates that exist, leave x alone, repeat from
    its seed, reach the minimum, and give the same iterates compiled and interpreted.

    Args:
        selector: An instance, as `solve` takes it.
        objectives: Small convex objectives with a minimiser, in place of the built-in ones.
        tol: The share of f's excess over its minimum at the start that may remain.
        max_epochs: The budget for that.
        compiled: False skips the compiled run, which takes a few seconds the first time.
    """
    _check(selector, [Descent(selector)], objectives, tol, max_epochs, compiled)


def check_update(
    update: UpdateRule,
    *,
    objectives: Iterable[Objective | Smooth] | None = None,
    blocks: bool = True,
    tol: float = 1e-6,
    max_epochs: int = 2000,
    compiled: bool = True,
) -> None:
    """Raise AssertionError, with the smallest failing example, unless the rule is sound.

    Under cyclic, random and block selection, it must move only its selection, stay within
    bounds, keep the caches true, never raise f if it is `monotone`, repeat from its seed, reach
    the minimum, and give the same iterates compiled and interpreted. Objectives that its
    `refusal` turns down are skipped.

    `blocks=False` is for a rule that takes only single coordinates. The other options are those
    of `check_selector`.
    """
    selectors = [Cyclic(), Random(), *([Blocks(2)] if blocks else [])]
    methods = [Descent(selector, update) for selector in selectors]
    _check(update, methods, objectives, tol, max_epochs, compiled, blocks=blocks)


def _check(
    part: Any, methods: list[Descent], objectives: Any, tol: float, max_epochs: int,
    compiled: bool, *, blocks: bool = True,
) -> None:  # fmt: skip
    tol, max_epochs = number("tol", tol, 0), count("max_epochs", max_epochs)
    given = (
        standard() if objectives is None else [Case(as_objective(f), repr(f)) for f in objectives]
    )
    cases = [
        case
        for case in given
        if methods[0].update.refusal(case.f.expand()) is None
        and (blocks or not case.f.expand().groups)
    ]
    if not cases:
        raise ValueError(f"objectives holds nothing that {part!r} accepts")
    with jit.interpreted():
        for case in cases:
            for method in methods:
                with _trial(part, method, case) as trial:
                    trial.watch()
                    trial.finish(tol, max_epochs)
    if compiled:
        scalar = [case for case in cases if not case.f.expand().groups] or cases
        for method in methods[::2]:  # Random selections have the same type as cyclic ones.
            with _trial(part, method, scalar[-1]) as trial:
                trial.compare_compiled()


class _Fault(Exception):
    """A property that does not hold."""


@contextlib.contextmanager
def _trial(part: Any, method: Descent, case: Case) -> Iterator[_Trial]:
    with solving(case.f):
        trial = _Trial(method, case)
        try:
            yield trial
        except Exception as error:
            ours = isinstance(error, _Fault | Stop)
            what = str(error) if ours else f"it raised {type(error).__name__}: {error}"
            if not ours and isinstance(method.selector, Blocks) and part is method.update:
                what += "\n  (pass blocks=False if it takes only single coordinates)"
            raise AssertionError(
                f"{part!r} fails: {what}\n  f = {case.text}\n  with {method!r} and seed 0, "
                f"at update {trial.updates}"
            ) from (None if ours else error)


@attrs.define(eq=False)
class _Spy(Selector):
    selector: Selector
    chosen: Any = None

    def select(self, state: State) -> Index:
        before = state.x.copy()
        selection = self.selector.select(state)
        self.chosen = np.atleast_1d(selection).copy()
        if not np.array_equal(state.x, before):
            raise _Fault(f"select changed x from {before} to {state.x}")
        if len(set(self.chosen)) < len(self.chosen):
            raise _Fault(f"the block {self.chosen} repeats a coordinate")
        return selection


class _Trial:
    """One method on one objective. Values come from x alone, never from the run's caches."""

    def __init__(self, method: Descent, case: Case) -> None:
        self.method, self.case, self.updates = method, case, 0
        self.problem = Problem.of(case.f, Workers())
        self.start = self.problem.point(None)
        self.seen = np.zeros(len(self.start), bool)

    def _begin(self) -> Run:
        return self.method.begin(self.problem, self.start, 0)

    def _advance(self, run: Run, updates: int) -> Array:
        try:
            while not run.advance(updates):
                pass
        finally:
            self.updates = min(run.iteration + 1, updates)
        return run.state.x.copy()

    def _value(self, point: Array) -> float:
        return self.problem.value(point)

    def watch(self) -> None:
        """Check each update of the first few epochs."""
        run = self.run = self._begin()
        spy = self.spy = run.selector = _Spy(run.selector)
        state, oracle = run.state, self.problem.oracle
        x, fun = state.x.copy(), self._value(self.start)
        for update in range(1, _WATCHED_EPOCHS * run.epoch + 1):
            before, level, x = x, fun, self._advance(run, update)
            fun = self._value(oracle.leave(x))
            self.seen[spy.chosen] = True
            move = f"from x = {before} to {x}, having selected {spy.chosen}"
            if np.delete(x != before, spy.chosen).any():
                raise _Fault(f"it moved a coordinate that was not selected, {move}")
            if not fun < np.inf:
                raise _Fault(f"f is not finite after the move {move}")
            if run.monotone and fun > level + 1e-12 * abs(level) + 10 * state.noise:
                raise _Fault(f"it is monotone, but f rose from {level:.12g} to {fun:.12g}, {move}")
        fresh = oracle.start(oracle.leave(x)).cache
        kept, true = (
            [cache.partial(state.x, i) for i in range(state.n)] for cache in (state.smooth, fresh)
        )
        if not np.allclose(kept, true, 1e-7, 1e-7 * (1.0 + np.abs(x).max())):
            raise _Fault("the caches no longer describe x; change x only with state.set")
        if not np.array_equal(self._advance(self._begin(), run.iteration), x):
            raise _Fault(
                "a second solve from the same seed went elsewhere; draw from state.rng, and make "
                "anything that changes in start"
            )

    def finish(self, tol: float, max_epochs: int) -> None:
        run, least = self.run, self.case.minimum
        allowed = tol * (self._value(self.start) - least) + 2e-9 * abs(least)
        while not (excess := self._value(run.point()) - least) <= allowed:
            if run.iteration >= max_epochs * run.epoch or not excess < 1e100:
                missed = np.flatnonzero(~self.seen)
                hint = f"; it never selected {missed}" if len(missed) else ""
                raise _Fault(
                    f"f is still {excess:.3g} above its minimum, at x = {run.state.x}{hint}"
                )
            for _ in range(max(run.epoch, run.iteration // 4)):
                self._advance(run, run.iteration + 1)
                self.seen[self.spy.chosen] = True
            run.rebuild()

    def compare_compiled(self) -> None:
        run = self._begin()
        native = self._advance(run, 2 * run.epoch)
        with jit.interpreted():
            plain = self._advance(self._begin(), 2 * run.epoch)
        if not np.allclose(native, plain, 1e-6, 1e-6 * np.abs(plain).max()):
            raise _Fault(f"compiled it reaches x = {native}, but interpreted {plain}")
