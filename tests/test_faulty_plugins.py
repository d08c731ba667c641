"""Through each front end, a plug-in's fault ends in a message that names it."""

import math
import warnings

import attrs
import numpy as np
import pytest

import compositecd as cd
from compositecd.estimators import CompositeRegressor
from tests.methods import Descending, quadratic
from tests.parts import regression

X, Y = regression(12, 5)
G, _ = quadratic(6, 100)
ODD = np.sort(Y)[-2]  # A target that the spot check of a loss does not try.


@attrs.frozen
class MyLoss(cd.Loss):
    """Squared error, but for one row's predictions beyond `limit`."""

    limit: float
    raises: bool = False

    def value(self, z, y):
        if y != ODD or z < self.limit:
            return 0.5 * (z - y) ** 2
        if self.raises:
            raise RuntimeError
        return math.nan

    def derivative(self, z, y):
        return z - y if y != ODD or z < self.limit else math.nan


@attrs.frozen
class MyPenalty(cd.Penalty):
    strength: float
    weights: np.ndarray

    def value(self, x, i):
        return self.strength * x * x / 2

    def prox(self, v, step, i):
        return v / (1 + step * self.strength * self.weights[i])


@attrs.frozen
class MySelector(cd.Selector):
    first: int

    def select(self, state):
        return self.first + state.iteration % 2


@attrs.frozen
class MyRule(cd.UpdateRule):
    offset: int = 0
    value: float = 1.0

    def apply(self, state, i):
        state.set(i + self.offset, self.value)


class Forgetful(cd.Loss):
    def value(self, z, y):
        abs(z - y)


def objective(loss, penalty):
    return cd.LinearModel(X, Y, loss) + penalty


def race(loss, penalty, selector=None, update=None):
    methods = [(selector or cd.Cyclic(), update or cd.Proximal())]
    return str(cd.compare(objective(loss, penalty), methods=methods, optimum=0))


FRONT_ENDS = {
    "solve": lambda loss, penalty, **method: cd.solve(objective(loss, penalty), **method),
    "path": lambda loss, penalty, **method: cd.path(objective(loss, penalty), [0.1], **method),
    "compare": race,
    "estimator": lambda **parts: CompositeRegressor(fit_intercept=False, **parts).fit(X, Y),
}
FAULTS = {
    "an index out of range": {"selector": MySelector(4)},
    "a starved coordinate": {"selector": MySelector(0)},
    "a move out of range": {"update": MyRule(offset=1)},
    "a move to NaN": {"update": MyRule(value=math.nan)},
    "a rule that climbs": {"update": Descending(2.5)},
    "a loss that is NaN at the start": {"loss": MyLoss(-1.0)},
    "a loss that becomes NaN": {"loss": MyLoss(0.2)},
    "a loss that raises": {"loss": MyLoss(0.2, raises=True)},
    "a loss that returns nothing": {"loss": Forgetful()},
    "a prox that is NaN": {"penalty": MyPenalty(0.1, np.array([1, np.nan, 1, np.nan, 1]))},
    "a prox that reads too far": {"penalty": MyPenalty(0.1, np.ones(1))},
}


def complaint(call):
    """Any error with its notes, warnings of a failure to converge, and any text returned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", cd.ConvergenceWarning)
        try:
            outcome = call()
        except Exception as error:
            outcome = " ".join([str(error), *getattr(error, "__notes__", ())])
    return " ".join(
        [outcome if isinstance(outcome, str) else "", *(str(w.message) for w in caught)]
    )


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_faulty_part_is_named(fault, front_end):
    (culprit,) = FAULTS[fault].values()
    parts = {"loss": cd.Squared(), "penalty": cd.L1(0.1)} | FAULTS[fault]
    with cd.interpreted():
        said = complaint(lambda: FRONT_ENDS[front_end](**parts))
    assert type(culprit).__name__ in said


def test_compiled_code_checks_a_plug_ins_own_indices_and_names_it():
    with pytest.raises(IndexError, match=r"MyPenalty\. Solve inside"):
        cd.solve(G + MyPenalty(0.1, np.ones(1)))


@attrs.frozen
class Prying(cd.UpdateRule):
    question: int
    index: int

    def apply(self, state, i):
        j = self.index
        if self.question == 0:
            state.smooth_change(j, 1.0)
        elif self.question == 1:
            state.linear_change(j, 1.0, 1.0)
        elif self.question == 2:
            state.change(j, 1.0)
        elif self.question == 3:
            state.project(1.0, j)
        elif self.question == 4:
            state.subgradient(j)
        elif self.question == 5:
            state.lipschitz(j)
        else:
            state.bend(j)


@pytest.mark.parametrize("index", [-1, 10**12])
@pytest.mark.parametrize("question", range(7))
def test_the_state_checks_every_index_that_it_is_given(question, index):
    with pytest.raises(IndexError, match=f"^Prying: index {index} is outside"):
        cd.solve(G, update=Prying(question, index))


@attrs.frozen
class Splitting(cd.UpdateRule):
    def apply(self, state, i):
        state.set(i[:1], state.prox(state.x[i[:1]], 1.0, i[:1]))


def test_the_prox_refuses_part_of_a_group(interpreted):
    with pytest.raises(ValueError, match=r"(?s)whole groups.*while Splitting ran"):
        cd.solve(G + cd.GroupL2(0.01, 3), update=Splitting())


def test_a_built_in_rule_checks_the_index_that_a_plug_in_gives_it(interpreted):
    class Delegating(cd.UpdateRule):
        def apply(self, state, i):
            cd.Repeat(cd.Proximal()).apply(state, 10**12)

    with pytest.raises(IndexError, match=r"^Delegating: index 1000000000000"):
        cd.solve(G, update=Delegating())


def test_a_wrong_call_of_the_state_is_blamed_on_the_users_line():
    class Halfway(cd.UpdateRule):
        def apply(self, state, i):
            state.set(i / 2, 1.0)

    with pytest.raises(cd.CompilationWarning, match=r"`state.set\(i / 2, 1.0\)` \(set cannot take"):
        cd.solve(G, update=Halfway())


def test_a_wrong_return_value_is_blamed_on_the_users_class():
    with pytest.raises(cd.CompilationWarning, match=r"^Forgetful runs.*each method returns"):
        cd.solve(objective(Forgetful(), cd.L1(0.1)))
