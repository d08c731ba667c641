"""`compare`: what it runs, what it measures, and what it says about f*."""

import itertools
import math
import pickle
import types

import attrs
import cvxpy as cp
import numpy as np
import pytest

import compositecd as cd
from compositecd.lab import recorder
from compositecd.lab.lineup import lineup
from tests.reference import linear_minimum

SMALL = cd.problems.quadratic(6, condition=30)
Q, C = SMALL.smooth.Q, SMALL.smooth.c
BEST = -0.5 * C @ np.linalg.solve(Q, C)


def compare(f=SMALL, **options):
    with cd.interpreted():
        return cd.compare(f, **{"selectors": cd.Cyclic(), "seeds": 3} | options)


def only(report):
    (trace,) = report.traces
    return trace


def descend(choose, updates):
    """f − f* after each update of exact coordinate descent on SMALL."""
    x, errors = np.zeros(6), [-BEST]
    for k in range(updates):
        i = choose(k, Q @ x + C)
        x[i] -= (Q[i] @ x + C[i]) / Q[i, i]
        errors.append(0.5 * x @ Q @ x + C @ x - BEST)
    return np.array(errors)


@attrs.frozen
class Scaled(cd.UpdateRule):
    omega: float = 1.0

    def apply(self, state, i):
        step = self.omega / state.lipschitz(i)
        state.set(i, state.prox(state.x[i] - step * state.partial(i), step, i))


@attrs.frozen
class Scripted(cd.Selector):
    choose: object

    def select(self, state):
        return self.choose(state)


def test_the_designs_call_runs_compiled_and_finds_cvxpys_optimum():
    f = cd.problems.wine_l1()
    report = cd.compare(
        f, selectors=[cd.Greedy(), cd.Random(), cd.Cyclic(), cd.Blocks(4)], seeds=10
    )
    optimum = report.optima["f"]
    assert str(optimum.source) == "certified" and not optimum.no_minimiser
    assert optimum.value == pytest.approx(linear_minimum(f.smooth, lambda x: 0.01 * cp.norm1(x)))
    runs = {name: len(report.runs(name)) for name in report.methods}
    assert runs == {"Greedy": 1, "Random": 10, "Cyclic": 1, "Blocks(4)": 1}
    assert {str(trace.ending) for trace in report.traces} == {"reached"}
    assert report.cost("Greedy", 1e-6)[0] < report.cost("Random", 1e-6).min()
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


@pytest.mark.parametrize(("resolution", "slack"), [(0.25, 0.05), (0.001, 0)])
def test_costs_match_an_independent_descent(resolution, slack):
    report = compare(selectors=[cd.Cyclic(), cd.Greedy()], resolution=resolution)
    assert report.optima["f"].value == pytest.approx(BEST, rel=1e-13)
    rules = {"Cyclic": (lambda k, g: k % 6, 1), "Greedy": (lambda k, g: np.abs(g).argmax(), 7)}
    for name, (choose, reads) in rules.items():
        errors = descend(choose, 2000)
        (trace,) = report.runs(name)
        np.testing.assert_allclose(trace.fun - BEST, errors[trace.updates], atol=1e-13)
        for accuracy in report.accuracies:
            needed = np.argmax(errors <= accuracy * errors[0])
            assert report.cost(name, accuracy)[0] == pytest.approx(needed, rel=slack)
            assert report.cost(name, accuracy, "work") == reads * report.cost(name, accuracy)


@pytest.mark.parametrize(
    "parts",
    [
        {"selector": cd.Shuffled(), "update": cd.Newton()},
        {"selector": cd.Random(), "update": cd.Subgradient()},
        {"selector": cd.Cyclic(), "acceleration": cd.Anderson(3)},
        {"acceleration": cd.Nesterov()},
    ],
)
@pytest.mark.parametrize("penalty", [cd.L1(0.02), cd.GroupL2(0.02, 2)])
def test_a_run_is_the_one_that_solve_makes(parts, penalty):
    f = attrs.evolve(cd.problems.lasso(12, 6).smooth, intercept=True) + penalty
    options = {"x0": np.ones(6), "max_updates": 25}
    report = compare(f, selectors=None, methods=[tuple(parts.values())], seeds=[7], **options)
    with cd.interpreted():
        result = cd.solve(f, tol=0, seed=7, **parts, **options)
    assert only(report).fun[-1] == pytest.approx(result.fun, rel=1e-9)


def test_all_but_the_seconds_repeat():
    first, second = (compare(selectors=cd.Random()).traces for _ in range(2))
    assert [trace.seed for trace in first] == [0, 1, 2]
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one.fun, other.fun)
        np.testing.assert_array_equal(one.work, other.work)
    assert first[0].fun[-1] != first[1].fun[-1]


def test_only_a_method_that_draws_nothing_runs_once():
    outside = np.random.default_rng(0)
    selectors = {
        "fixed": Scripted(lambda s: s.iteration % s.n),
        "late": Scripted(lambda s: s.iteration % s.n if s.iteration < 50 else s.rng.integers(s.n)),
        "at the start": cd.Blocks(2, shuffle=True),
        "its own": Scripted(lambda s: int(outside.integers(s.n))),
    }
    report = compare(selectors=selectors, max_updates=60)
    seeds = {name: [run.seed for run in report.runs(name)] for name in selectors}
    assert seeds == dict.fromkeys(selectors, [0, 1, 2]) | {"fixed": [None]}  # noqa: RUF024


def test_the_clock_counts_updates_and_neither_compiling_nor_recording(monkeypatch):
    clock, first = types.SimpleNamespace(now=0.0), iter([1000.0])
    value, advance = recorder.Run.value, recorder.Run.advance

    def after(seconds, function):
        def slowed(*arguments):
            clock.now += seconds()
            return function(*arguments)

        return slowed

    monkeypatch.setattr(recorder, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(recorder.Run, "value", after(lambda: 100.0, value))
    monkeypatch.setattr(recorder.Run, "advance", after(lambda: 0.25, advance))
    selector = Scripted(after(lambda: next(first, 1.0), lambda s: s.iteration % s.n))
    trace = only(compare(selectors=selector, max_time=40))
    np.testing.assert_array_equal(trace.seconds[1:], 0.25 + trace.updates[1:])  # One start-up.
    assert str(trace.ending) == "out of time" and 40 <= trace.seconds[-1] <= 51


@pytest.mark.parametrize(
    ("budget", "updates"),
    [
        ({"max_updates": 9}, 9),
        ({"max_epochs": 2}, 12),
        ({"max_work": 70}, 10),
        ({"max_work": 0}, 0),
    ],
)
def test_budgets(budget, updates):
    report = compare(selectors=cd.Greedy(), **budget)
    assert (only(report).updates[-1], str(only(report).ending)) == (updates, "out of budget")
    assert report.cost("Greedy + Proximal", 1e-9)[0] == math.inf


def test_checkpoints_are_few_however_long_the_run():
    f = cd.problems.quadratic(20, condition=1e14)
    trace = only(cd.compare(f, selectors=cd.Cyclic(), optimum=-100, max_updates=5_000_000))
    assert trace.updates[-1] == 5_000_000 and len(trace.fun) < 100


def test_a_method_that_goes_wrong_is_a_row():
    methods = {
        "raises": Scripted(lambda s: 1 // (20 - s.iteration) * 0),
        "out of range": Scripted(lambda s: s.n),
        "refused": (cd.Random(), cd.Anderson()),
        "explodes": Scaled(5.0),
        "not a number": Scaled(math.nan),
        "starves": Scripted(lambda s: 0),
        "fine": cd.Cyclic(),
    }
    report = compare(selectors=None, methods=methods)
    endings = [str(report.runs(name)[0].ending) for name in methods]
    assert endings == [*["failed"] * 3, *["diverged"] * 2, "stalled", "reached"]
    assert isinstance(report.runs("raises")[0].error, ZeroDivisionError)
    assert report.runs("raises")[0].updates[-1] > 0
    assert "refused failed: ValueError: Anderson needs the same sweep" in str(report)
    assert report.optima["f"].value == pytest.approx(BEST, rel=1e-13)
    figure = report.figure(band="std")
    assert all(np.isfinite(ax.get_ylim()).all() for ax in figure.axes)


def test_a_row_names_a_users_loss_that_may_be_at_fault():
    class Holed(cd.Squared):
        def value(self, z, y):
            return math.nan if z * y > 0.6 else 0.5 * (z - y) ** 2

    with cd.interpreted():
        g = cd.LinearModel([[1.0], [1.0]], [1.0, 2.0], Holed())
        (trace,) = cd.compare(g, selectors=cd.Cyclic(), optimum=0.0).traces
    assert "from Holed can cause this" in trace.message


def test_ctrl_c_keeps_the_finished_runs():
    def interrupt(state):
        raise KeyboardInterrupt

    with pytest.raises(cd.Interrupted) as caught:
        compare([SMALL, SMALL], selectors={"done": cd.Cyclic(), "cut": Scripted(interrupt)})
    report = caught.value.result
    assert only(report).method == "done" and list(report.optima) == ["f1"]
    assert "cut" not in str(report) and len(report.plot().get_lines()) == 1


def test_a_nonconvex_optimum_is_only_the_best_seen():
    report = compare(SMALL + cd.L0(0.02), selectors=[cd.Random(), cd.Greedy("decrease")])
    optimum = report.optima["f"]
    assert "best seen" in str(report) and "best" in report.plot().get_ylabel()
    assert optimum.value <= min(trace.fun.min() for trace in report.traces)


def test_an_unbounded_objective_has_no_minimiser():
    report = compare(cd.Quadratic(np.array([[1.0, 2], [2, 1]]), [1.0, 0]), max_epochs=2000)
    optimum = report.optima["f"]
    assert optimum.no_minimiser and not optimum.known and math.isfinite(optimum.value)
    assert str(only(report).ending) == "diverged"


def test_partly_separable_data_do_not_get_an_infimum_of_zero():
    X = np.array([[1.0, 0], [1, 0], [1, 0], [0, 1]])
    optimum = compare(cd.LinearModel(X, [1, 1, 0, 1], cd.Logistic()), max_epochs=5).optima["f"]
    assert optimum.no_minimiser and not optimum.known
    assert optimum.value == pytest.approx((2 * np.log(1.5) + np.log(3)) / 4, rel=1e-3)


def test_a_given_optimum_is_used_until_a_run_beats_it():
    assert str(compare(optimum=BEST).optima["f"].source) == "given"
    wrong = compare(optimum={"f": BEST / 2}).optima["f"]
    assert not wrong.known and wrong.value < BEST / 2 and "went below" in wrong.note


def test_a_start_at_the_optimum_costs_nothing():
    report = compare(SMALL + cd.L1(100.0))
    assert report.cost("Cyclic + Proximal", 1e-9, "seconds")[0] == 0
    assert len(report.figure().axes) == 3 and report.profile().get_lines()[0].get_ydata()[0] == 1


def test_accuracy_is_free_of_units():
    costs = [compare(f).cost("Cyclic + Proximal", 1e-6) for f in (SMALL, 2.0**40 * SMALL.smooth)]
    assert costs[0] == costs[1]


def test_a_faulty_cache_cannot_fake_an_accuracy():
    @attrs.frozen
    class Hopeful(cd.Smooth):
        moves: np.ndarray = cd.scratch()
        size, convex, lower_bound = 2, True, 0.0

        def start(self, x):
            return attrs.evolve(self, moves=np.zeros(1))

        def moved(self, x, i, delta):
            self.moves[0] += 1

        def value(self, x):
            return (x[0] - 1) ** 2 + (x[1] - 1) ** 2 - self.moves[0]

        def partial(self, x, i):
            return 2 * (x[i] - 1)

        def lipschitz(self, i):
            return 2.0

    report = compare(Hopeful(), updates=Scaled(0.1), optimum=0, max_updates=8)
    assert str(only(report).ending) == "out of budget" and "unreliable" in str(report)
    assert report.optima["f"].value == 0


def test_names():
    def names(selectors=None, updates=None, accelerations=None, methods=None):
        return list(lineup(selectors, updates, accelerations, methods))

    assert names() == ["Greedy", "Random", "Cyclic", "Blocks(4)"]
    assert names([cd.Greedy("step"), cd.Blocks(2, cd.Random())], cd.Newton()) == [
        "Greedy(rule='step')",
        "Blocks(2, order=Random)",
    ]
    assert names({"a": cd.Cyclic(), "b": cd.Shuffled()}, [Scaled(), Scaled(1.5)]) == [
        " + ".join(pair) for pair in itertools.product("ab", ["Scaled", "Scaled(omega=1.5)"])
    ]
    assert names(accelerations=[None, cd.Nesterov()]) == ["Cyclic + Proximal", "Random + Nesterov"]
    assert names([cd.Cyclic(), cd.Cyclic()]) == ["Cyclic", "Cyclic #2"]
    assert names(methods={"mine": [cd.Exact(), cd.Greedy()]}) == ["mine"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"f": []}, "f is empty"),
        ({"f": np.sum}, "f must be a smooth part"),
        ({"selectors": []}, "selectors is empty"),
        ({"selectors": ["greedy"]}, "selector must be a cd.Selector instance"),
        ({"selectors": cd.Greedy}, "write Greedy"),
        ({"updates": [cd.Cyclic()]}, "update must be a cd.UpdateRule"),
        ({"methods": [(cd.Cyclic(), cd.Random())]}, "at most one selector"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"seeds": [-1]}, "seeds must be at least 0"),
        ({"accuracies": [1e-3, 0]}, "accuracies must be strictly between"),
        ({"accuracies": []}, "accuracies is empty"),
        ({"max_work": -1}, "max_work"),
        ({"max_time": math.nan}, "max_time"),
        ({"resolution": 0}, "resolution"),
        ({"x0": np.ones(5)}, "x0 has shape"),
        ({"x0": {"g": np.ones(6)}}, "x0 names 'g'"),
        ({"optimum": 1.0}, "already 0 at the start"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare(**options)
