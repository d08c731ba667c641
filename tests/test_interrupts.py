"""Ctrl-C in each phase of each front end, and in code that would never end."""

import contextlib
import functools
import itertools
import signal
import sys
import threading

import attrs
import pytest
from numba.core import codegen

import compositecd as cd
from compositecd import jit
from compositecd.engine.monitor import Monitor
from compositecd.estimators import Lasso
from compositecd.jit import compiler
from compositecd.lab.recorder import Recorder
from tests.methods import quadratic
from tests.reference import dataset

G, _ = quadratic(6, 100)
X, Y = dataset(cd.Logistic(), 30, 60)
F = cd.LinearModel(X, Y, cd.Logistic(), intercept=True) + cd.L1(0.02)

needs_timer = pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")


@contextlib.contextmanager
def ctrl_c_after(seconds):
    """The seconds are this process's own, so a busy machine makes no difference."""
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.fixture
def ctrl_c():
    """Sends Ctrl-C, which a test run in the background would otherwise ignore."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield functools.partial(signal.raise_signal, signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def interruptions(owner, method, ctrl_c, call):
    """What `call` raises when Ctrl-C comes at the first use of a method, at the second, ..."""
    original = getattr(owner, method)
    for moment in itertools.count():
        uses = itertools.count()

        def use(*arguments, uses=uses, moment=moment):
            if next(uses) == moment:
                ctrl_c()
            return original(*arguments)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, method, use)
            try:
                call()
            except KeyboardInterrupt as stop:
                yield stop
            else:
                assert 0 < next(uses) == moment
                return


def test_a_solve_keeps_its_best_point(ctrl_c):
    stops = interruptions(Monitor, "poll", ctrl_c, lambda: cd.solve(F))
    results = [stop.result for stop in stops]
    values = [each.fun for each in results]
    assert values == pytest.approx([F(each.x, each.intercept) for each in results])
    assert values == sorted(values, reverse=True)
    assert values[-1] == pytest.approx(cd.solve(F).fun, rel=1e-3)
    assert results[0].status is cd.Status.STOPPED


def test_a_path_keeps_the_strengths_that_are_done(ctrl_c):
    whole = cd.path(F, 4)
    parts = [stop.result for stop in interruptions(Monitor, "poll", ctrl_c, lambda: cd.path(F, 4))]
    assert len(parts[0]) < len(parts[-1]) < 4
    for part in parts:
        assert dict(zip(part.strengths, part.fun, strict=True)).items() <= (
            dict(zip(whole.strengths, whole.fun, strict=True)).items()
        )


def test_a_comparison_keeps_the_runs_that_are_done(ctrl_c):
    def race():
        cd.compare(G, selectors=cd.Random(), seeds=3, max_updates=5)

    done = [len(stop.result.traces) for stop in interruptions(Recorder, "record", ctrl_c, race)]
    assert set(done) == {0, 1, 2}


def test_an_estimator_is_left_unfitted(ctrl_c):
    model = Lasso(0.02)
    for stop in interruptions(Monitor, "poll", ctrl_c, lambda: model.fit(X, Y)):
        assert stop.result.x.shape == (60,)
        assert not hasattr(model, "coef_")


@attrs.frozen
class Halving(cd.UpdateRule):
    """Only these tests compile it."""

    def apply(self, state, i):
        state.set(i, state.x[i] - 0.5 * state.partial(i) / state.lipschitz(i))


def test_ctrl_c_in_a_destructor_of_the_compiler_is_not_lost(ctrl_c, monkeypatch, tmp_path):
    start = cd.solve(G, selector=cd.Cyclic(), tol=0, max_updates=3)
    monkeypatch.setenv("COMPOSITECD_CACHE_DIR", str(tmp_path))
    fragment, calls = compiler._fragment, itertools.count()

    class Litter:
        def __del__(self):
            ctrl_c()

    def littering(*arguments):
        if next(calls) == 2:
            Litter()
        return fragment(*arguments)

    monkeypatch.setattr(compiler, "_fragment", littering)
    with pytest.raises(cd.Interrupted) as caught:
        cd.solve(G, update=Halving(), x0=start)
    assert list(caught.value.result.x) == list(start.x)
    assert not list(tmp_path.iterdir())
    assert cd.solve(G, update=Halving()).success


def test_ctrl_c_does_not_wait_for_llvm(ctrl_c, monkeypatch, tmp_path):
    monkeypatch.setenv("COMPOSITECD_CACHE_DIR", str(tmp_path))
    answered, finished = threading.Event(), threading.Event()

    def optimise(library):
        ctrl_c()
        answered.wait(60)
        finished.set()

    double = jit.kernel(lambda x: 2 * x)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(codegen.CPUCodeLibrary, "_optimize_final_module", optimise)
        double(1.0)
    assert not finished.is_set()
    answered.set()
    assert double(1.0) == 2


@attrs.frozen
class Slowing(cd.UpdateRule):
    """Cheap at first. Later each update takes about a millisecond, and all of them hours."""

    def apply(self, state, i):
        for _ in range(1 if state.iteration < 3_000_000 else 200_000):
            state.set(i, state.x[i] - state.partial(i) / state.lipschitz(i))


@attrs.frozen
class Insatiable(cd.UpdateRule):
    def apply(self, state, i):
        while abs(state.partial(i)) >= 0:
            state.set(i, state.x[i] - state.partial(i) / state.lipschitz(i))


REPEATING = {"update": cd.Repeat(cd.Gradient(1e-12), tol=0, max_steps=10**15)}
ENDLESS = [REPEATING, REPEATING | {"threads": 2}, {"update": Insatiable()}]


@needs_timer
@pytest.mark.parametrize("options", [*ENDLESS, {"update": Slowing()}])
def test_ctrl_c_ends_even_an_endless_update_and_keeps_the_point(options):
    cd.solve(G, **options, tol=0, max_updates=0)
    with ctrl_c_after(0.3), pytest.raises(cd.Interrupted) as caught:
        cd.solve(G, **options, tol=0, max_epochs=1e12)
    result = caught.value.result
    assert result.fun == pytest.approx(G(result.x))
    assert result.fun < 0


@pytest.mark.parametrize("options", ENDLESS)
def test_max_time_ends_an_endless_update(options):
    with pytest.warns(cd.ConvergenceWarning, match="raise max_time"):
        result = cd.solve(G, **options, max_time=0.1)
    assert result.status is cd.Status.OUT_OF_BUDGET
    assert result.fun == pytest.approx(G(result.x))


@attrs.frozen
class Spinning(cd.Smooth):
    size = 1

    def value(self, x):
        level = x[0]
        while level > 0:
            level = 0.5 * level + 1
        return level

    def partial(self, x, i):
        return 1.0


@needs_timer
def test_ctrl_c_ends_an_endless_loop_in_an_objective():
    assert Spinning()([-1.0]) == -1
    with ctrl_c_after(0.1), pytest.raises(KeyboardInterrupt):
        Spinning()([1.0])


def test_a_thread_that_is_abandoned_leaves_an_endless_loop():
    Spinning()([-1.0])
    event = threading.Event()
    event.set()
    token = jit.abandoned.set(event)
    try:
        with pytest.raises(KeyboardInterrupt):
            Spinning()([1.0])
    finally:
        jit.abandoned.reset(token)
