"""`check_selector` and `check_update` pass the built-ins, and catch each kind of mistake."""

import itertools

import attrs
import numpy as np
import pytest

import compositecd as cd
from compositecd.testing import check_selector, check_update
from tests.methods import MONOTONE, SELECTORS, Backwards, Descending, OverRelaxed, quadratic


@pytest.mark.parametrize("selector", SELECTORS, ids=repr)
def test_built_in_selectors_pass(selector):
    check_selector(selector, tol=1e-3, compiled=False)


@pytest.mark.parametrize("rule", [*MONOTONE, cd.Gradient(0.3), cd.Subgradient()], ids=repr)
def test_built_in_rules_pass(rule):
    check_update(rule, tol=1e-2, compiled=False)


def test_sound_plug_ins_pass_compiled():
    objectives = [quadratic(4, 10)[0] + cd.L1(0.1)]
    check_selector(Backwards(), objectives=objectives)
    check_update(Descending(), objectives=objectives, blocks=False)


def selector(select):
    return type("Mine", (cd.Selector,), {"select": lambda self, state: select(state)})()


def rule(apply):
    return type("Mine", (cd.UpdateRule,), {"apply": lambda self, state, i: apply(state, i)})()


CALLS = itertools.count()


@pytest.mark.parametrize(
    ("select", "fault"),
    [
        (lambda state: state.iteration, "index 1 is outside 0 to 0"),
        (lambda state: 0.0, "must return an integer"),
        (lambda state: 0, r"never selected \[1\]"),
        (lambda state: np.zeros(2, int), "repeats a coordinate"),
        (lambda state: state.set(0, 1.0) or 0, "select changed x"),
        (lambda state: next(CALLS) // 2 % state.n if state.n > 1 else 0, "same seed"),
        (lambda state: 1 // 0, "ZeroDivisionError"),
    ],
)
def test_a_faulty_selector_is_caught(select, fault):
    with pytest.raises(AssertionError, match=fault):
        check_selector(selector(select), max_epochs=20, compiled=False)


@pytest.mark.parametrize(
    ("update", "fault"),
    [
        (Descending(2.2), "f rose from 0 to"),
        (OverRelaxed(2.2), "above its minimum"),
        (rule(lambda state, i: state.set(i, state.x[i] * np.nan)), "NaN"),
        (rule(lambda state, i: state.writable.fill(1.0)), "only with state.set"),
        (rule(lambda state, i: cd.Proximal().apply(state, np.arange(state.n))), "not selected"),
        (rule(lambda state, i: cd.Proximal().apply(state, i.__index__())), "Blocks"),
    ],
)
def test_a_faulty_rule_is_caught(update, fault):
    with pytest.raises(AssertionError, match=fault):
        check_update(update, max_epochs=20, compiled=False)


def test_leaving_the_bounds_is_caught():
    careless = rule(lambda state, i: state.set(i, state.x[i] - state.partial(i)))
    with pytest.raises(AssertionError, match="not finite"):
        check_update(careless, objectives=[cd.Quadratic([[1]], [1]) + cd.NonNegative()])


def test_the_counterexample_is_small_and_runs():
    with pytest.raises(AssertionError) as caught:
        check_update(Descending(2.2), compiled=False)
    assert eval(str(caught.value).splitlines()[1].removeprefix("  f = ")).size == 1


def twice(shifts):
    return shifts * 2  # Compiled, a helper gets an array, which this scales and does not repeat.


@attrs.frozen
class Shifted(cd.Selector):
    shifts: tuple = (1,)

    def select(self, state):
        return (state.iteration + twice(self.shifts)[0]) % state.n


def test_a_difference_when_compiled_is_caught():
    with pytest.raises(AssertionError, match="but interpreted"):
        check_selector(Shifted(), objectives=[quadratic(3, 10)[0] + cd.L1(0.1)])
