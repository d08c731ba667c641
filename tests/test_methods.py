"""Each selector, rule and acceleration does what it says, and reaches CVXPY's optimum."""

import functools
import pickle
from types import SimpleNamespace

import attrs
import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

import compositecd as cd
from compositecd.engine.loop import FOREVER, iterate
from compositecd.smooth.linear import caches
from tests.methods import MONOTONE, SELECTORS, Backwards, OverRelaxed, begin, quadratic, step
from tests.reference import dataset, linear_minimum, minimum


@functools.cache
def small(kind):
    """An objective and its least value."""
    loss, h, written = {
        "ridge": (cd.Squared(), cd.L2(0.3), lambda x: 0.15 * cp.sum_squares(x)),
        "lasso": (cd.Squared(), cd.L1(0.1), lambda x: 0.1 * cp.norm1(x)),
        "logistic": (cd.Logistic(), cd.L1(0.08), lambda x: 0.08 * cp.norm1(x)),
        "poisson": (cd.Poisson(), cd.L1(0.1), lambda x: 0.1 * cp.norm1(x)),
        "groups": (
            cd.Squared(),
            cd.GroupL2(0.1, 2),
            lambda x: 0.1 * (cp.norm(x[:2]) + cp.abs(x[2])),
        ),
    }[kind]
    g = cd.LinearModel(*dataset(loss, 12, 3, density=0.8), loss, intercept=True)
    return g + h, linear_minimum(g, written)


@pytest.mark.parametrize("rule", [*MONOTONE, cd.Repeat(cd.Gradient(0.3), 0.1)], ids=repr)
@pytest.mark.parametrize("selector", SELECTORS, ids=repr)
def test_every_pair_reaches_the_optimum(interpreted, selector, rule):
    kinds = (
        ["ridge"] if rule.refusal(small("lasso")[0].expand()) else ["lasso", "poisson", "groups"]
    )
    f, best = small(kinds[(SELECTORS.index(selector) + len(repr(rule))) % len(kinds)])
    result = cd.solve(f, selector=selector, update=rule, tol=1e-4)
    assert result.success
    assert -1e-8 <= result.fun - best <= result.gap + 1e-8


@pytest.mark.parametrize("selector", SELECTORS, ids=repr)
def test_subgradient_gets_close_and_returns_its_best(interpreted, selector):
    f, best = small("lasso")
    result = cd.solve(f, selector=selector, update=cd.Subgradient(), tol=0, max_epochs=40)
    assert result.fun - best <= 0.02 * (result.history.fun[0] - best)
    assert (np.diff(result.history.fun) <= 1e-12).all()


def selections(f, selector, count):
    run, chosen = begin(f, selector), []

    def select(state):
        chosen.append(np.copy(i := run.selector.select(state)))
        return i

    with np.errstate(all="ignore"):
        watched = SimpleNamespace(select=select, begin_sweep=run.selector.begin_sweep)
        iterate.py_func(run.state, watched, run.update, count, FOREVER)
    return chosen


def diagonal(squares, c):
    return cd.Quadratic(np.diag(np.array(squares, float)), c)


def test_shuffled_visits_all_in_a_new_order_each_epoch(interpreted):
    epochs = np.reshape(selections(quadratic(8, 5)[0], cd.Shuffled(), 16), (2, 8))
    assert (np.sort(epochs) == np.arange(8)).all()
    assert (epochs[0] != epochs[1]).any()


@pytest.mark.parametrize(
    ("weights", "shares"),
    [
        (None, [1, 1, 1, 1]),
        ("lipschitz", [1, 2, 3, 10]),
        ([8e307, 8e307, 1e307, 3e307], [8, 8, 1, 3]),
    ],
)
def test_random_draws_in_proportion(interpreted, weights, shares):
    drawn = selections(diagonal([1, 2, 3, 10], np.ones(4)), cd.Random(weights), 3000)
    assert np.bincount(drawn) / 3000 == pytest.approx(np.divide(shares, sum(shares)), abs=0.03)


@pytest.mark.parametrize(
    ("rule", "first"),
    [("subgradient", 0), ("lipschitz", 1), ("step", 2), ("decrease", 1), ("curvature", 1)],
)
def test_each_greedy_rule_picks_its_own_favourite(interpreted, rule, first):
    # Beyond the threshold of 1, the slopes are 10, 3 and 0.2, and the steps 0.1, 3 and 20.
    f = diagonal([100, 1, 0.01], [11, -4, 1.2]) + cd.L1(1.0)
    assert selections(f, cd.Greedy(rule), 1) == [first]


def test_top_k_takes_the_highest_scores(interpreted):
    c = np.random.default_rng(0).standard_normal(20)
    (block,) = selections(diagonal(np.ones(20), c), cd.TopK(6), 1)
    assert set(block) == set(np.argsort(-np.abs(c))[:6])


def test_adaptive_favours_the_coordinates_that_keep_gaining(interpreted):
    Q = np.eye(10)
    Q[0, 1] = Q[1, 0] = 0.999
    counts = np.bincount(selections(cd.Quadratic(Q, np.arange(10)), cd.Adaptive(), 600))
    assert counts[:2].min() > 4 * counts[2:].max() > 0


@pytest.mark.parametrize("blocks", [["b", "a", "b", "a"], [[1, 3], [0, 2]]])
def test_blocks_follow_the_partition_and_leave_the_intercept_apart(interpreted, blocks):
    g = cd.LinearModel(*dataset(cd.Squared(), 8, 4), intercept=True)
    assert [list(b) for b in selections(g, cd.Blocks(blocks), 3)] == [[1, 3], [0, 2], [4]]


def greedy_by_hand(Q, c, strength, updates):
    x = np.zeros(len(c))
    for _ in range(updates):
        slope = Q @ x + c
        shrunk = np.maximum(np.abs(slope) - strength, 0)
        i = np.argmax(np.where(x == 0, shrunk, np.abs(slope + strength * np.sign(x))))
        v = x[i] - slope[i] / Q[i, i]
        x[i] = np.sign(v) * max(abs(v) - strength / Q[i, i], 0)
    return x


def test_greedy_on_a_banded_quadratic_reads_only_neighbours():
    rng = np.random.default_rng(0)
    Q = sparse.diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(500, 500)).tocsr()
    c = rng.standard_normal(500)
    run = begin(cd.Quadratic(Q, c) + cd.L1(0.3), cd.Greedy())
    step(run, 400)
    run.rebuild()
    assert step(run, 400)[0] == pytest.approx(greedy_by_hand(Q, c, 0.3, 800))
    assert run.work < 2 * 500 + 5 * 800


@pytest.mark.parametrize("room", [2**25, 40])
def test_greedy_least_squares_keeps_the_gram_columns_that_fit(monkeypatch, room):
    monkeypatch.setattr(caches, "_KEPT_ENTRIES", room)
    X, y = dataset(cd.Squared(), 30, 20)
    run = begin(cd.LinearModel(X, y) + cd.L1(0.02), cd.Greedy())
    step(run, 30)
    run.rebuild()
    x = step(run, 30)[0]
    assert x == pytest.approx(greedy_by_hand(X.T @ X / 30, -X.T @ y / 30, 0.02, 60))
    assert min(np.count_nonzero(x), room // 20) <= run.state.smooth.matrix.filled <= room // 20


@pytest.mark.parametrize("rule", [cd.Proximal(), cd.Newton(), cd.Exact()], ids=repr)
@pytest.mark.parametrize("selector", [cd.Greedy(), cd.Greedy("lipschitz"), cd.TopK(1)], ids=repr)
def test_a_jump_of_l0_is_made_however_little_it_gains(interpreted, selector, rule):
    f = diagonal([1, 1, 1], [0.5, -2, -1.001]) + cd.L0(0.5)
    assert cd.solve(f, selector=selector, update=rule).x == pytest.approx([0, 2, 1.001])


@pytest.mark.parametrize(("selector", "size"), [(cd.Cyclic(), 1), (cd.Blocks(3), 3)])
def test_exact_minimises_over_its_selection(interpreted, selector, size):
    X, y = dataset(cd.Logistic(), 20, 5)
    x = cp.Variable(size)
    best = minimum(
        cp.sum(cp.logistic(cp.multiply(1 - 2 * y, X[:, :size] @ x))) / 20 + 0.01 * cp.norm1(x)
    )
    f = cd.LinearModel(X, y, cd.Logistic()) + cd.L1(0.01)
    assert f(*step(begin(f, selector, cd.Exact()))) == pytest.approx(best, abs=1e-9)


def test_gradient_and_repeat_take_the_steps_that_they_state(interpreted):
    f = diagonal([2], [-4]) + cd.L2(1.0)
    assert step(begin(f, update=cd.Gradient(0.1)), 2)[0] == pytest.approx([0.4 + 0.1 * (4 - 1.2)])
    assert step(begin(f, update=cd.Repeat(cd.Gradient(0.1), max_steps=2)))[0] == pytest.approx(
        [0.68]
    )
    assert step(begin(f, update=cd.Repeat(cd.Gradient(0.1))))[0] == pytest.approx([4 / 3])


@pytest.mark.parametrize(
    ("selector", "acceleration"), [(cd.Random(), cd.Nesterov()), (cd.Cyclic(), cd.Anderson())]
)
def test_acceleration_needs_a_third_of_the_updates(selector, acceleration):
    g, best = quadratic(60, 1e4)
    slow, fast = (cd.solve(g, selector=selector, acceleration=a) for a in (None, acceleration))
    assert fast.nit <= slow.nit / 3
    assert fast.fun == pytest.approx(best, rel=1e-6)


def test_nesterov_equals_the_full_vector_form(interpreted):
    X, y = dataset(cd.Logistic(), 10, 4, density=0.7)
    f = cd.LinearModel(X, y, cd.Logistic()) + cd.L1(0.02)
    X = X.toarray()
    x, z, theta = np.zeros(4), np.zeros(4), 1 / 4
    for i in selections(f, cd.Random(), 30):
        ahead, reach = (1 - theta) * x + theta * z, 1 / (theta * np.mean(X[:, i] ** 2))
        v = z[i] - reach * np.mean(X[:, i] * (1 / (1 + np.exp(-X @ ahead)) - y))
        old, z[i] = z[i], np.sign(v) * max(abs(v) - 0.02 * reach, 0)
        x = ahead + 4 * theta * (z[i] - old) * np.eye(4)[i]
        theta = (np.sqrt(theta**4 + 4 * theta**2) - theta**2) / 2
    assert step(begin(f, acceleration=cd.Nesterov(restart=100)), 30)[0] == pytest.approx(x)


@pytest.mark.parametrize("kind", ["ridge", "lasso", "logistic", "groups"])
@pytest.mark.parametrize(
    "method",
    [
        {"acceleration": cd.Nesterov()},
        {"acceleration": cd.Nesterov(5), "selector": cd.Blocks(2, cd.Random())},
        {"acceleration": cd.Anderson(3)},
        {"acceleration": cd.Anderson(), "selector": cd.Blocks(2), "update": cd.Newton()},
    ],
    ids=str,
)
def test_accelerated_methods_reach_the_optimum(interpreted, kind, method):
    f, best = small(kind)
    result = cd.solve(f, **method)
    assert result.fun == pytest.approx(best, rel=2e-6)
    assert list(result.x == 0) == list(cd.solve(f).x == 0)


def test_a_jump_that_climbs_is_refused_even_if_it_passes_through_huge_values(interpreted):
    state = begin(cd.LinearModel(np.ones((1, 2)), [1.0], cd.Poisson())).state
    assert not state.jump(np.array([50.0, -49.0]))  # f would go from 1 to e − 1.
    assert list(state.x) == [0, 0]


def test_nesterov_on_a_sum_stays_within_bounds(interpreted):
    X, y = dataset(cd.Logistic(), 12, 3)
    g = cd.LinearModel(X, y, cd.Logistic()) + 2 * diagonal([0.1, 0.2, 0], [0, 0.1, 0])
    seen = []
    result = cd.solve(g + cd.Box(-0.1, 0.3), acceleration=cd.Nesterov(), callback=seen.append)
    best = optimize.minimize(g, np.zeros(3), bounds=[(-0.1, 0.3)] * 3, tol=1e-13).fun
    assert result.fun == pytest.approx(best, rel=2e-6)
    assert all(-0.1 <= each.x.min() and each.x.max() <= 0.3 for each in seen)


@pytest.mark.parametrize(
    ("kind", "selector", "rule", "acceleration"),
    [
        ("poisson", cd.Adaptive(), cd.Proximal(), None),
        ("poisson", cd.TopK(2, "decrease"), cd.Exact(), None),
        ("lasso", cd.Random("lipschitz"), cd.Subgradient(), None),
        ("groups", cd.Shuffled(), cd.Proximal(), None),
        ("logistic", cd.Random(), cd.Proximal(), cd.Nesterov(2)),
    ],
    ids=repr,
)
def test_compiled_equals_interpreted(kind, selector, rule, acceleration):
    def iterate():
        return np.append(*step(begin(small(kind)[0], selector, rule, acceleration), 15))

    with cd.interpreted():
        expected = iterate()
    assert iterate() == pytest.approx(expected, rel=1e-8, abs=1e-10)


@given(
    st.integers(0, 99),
    st.integers(2, 7),
    st.sampled_from([cd.L1(0.2), cd.ElasticNet(0.3, 0.5) + cd.Box(-0.2, 0.4), cd.NonNegative()]),
    st.sampled_from([(cd.Cyclic(), None), (cd.Random(), None), (Backwards(), OverRelaxed())]),
)
def test_compiled_equals_interpreted_on_generated_objectives(seed, size, h, method):
    def iterate():
        return step(begin(quadratic(size, 100, seed)[0] + h, *method, seed=seed), 20)[0]

    with cd.interpreted():
        expected = iterate()
    assert iterate() == pytest.approx(expected, rel=1e-10, abs=1e-12)


@attrs.frozen
class PseudoHuber(cd.Loss):
    def value(self, z, y):
        return np.hypot(1.0, z - y) - 1.0

    def derivative(self, z, y):
        return (z - y) / np.hypot(1.0, z - y)


@attrs.frozen
class OneSided(cd.Penalty):
    strength: float

    def value(self, x, i):
        return self.strength * max(x, 0.0)

    def prox(self, v, step, i):
        return v - min(max(v, 0.0), step * self.strength)


def test_all_four_kinds_of_plug_in_compile_together():
    X, y = dataset(cd.Squared(), 30, 5)
    x = cp.Variable(5)
    loss = cp.sum(cp.norm(cp.vstack([np.ones(30), X @ x - y]), axis=0)) / 30 - 1
    f = cd.LinearModel(X, y, PseudoHuber()) + OneSided(0.05)
    result = cd.solve(f, selector=Backwards(), update=OverRelaxed())
    assert result.fun == pytest.approx(minimum(loss + 0.05 * cp.sum(cp.pos(x))), rel=2e-6)


@pytest.mark.parametrize("selector", [cd.Cyclic(), cd.Blocks(2)], ids=repr)
def test_a_rule_can_trust_lipschitz_where_no_bound_exists(interpreted, selector):
    X, _ = dataset(cd.Poisson(), 15, 3)
    g = cd.LinearModel(X, np.round(np.exp(X @ [2.0, -1.0, 0.5])), cd.Poisson())
    result = cd.solve(g + cd.L1(0.1), selector=selector, update=OverRelaxed(1.9), tol=1e-4)
    assert result.fun == pytest.approx(linear_minimum(g, lambda x: 0.1 * cp.norm1(x)), rel=1e-4)
    assert (np.diff(result.history.fun) <= 1e-9).all()


@pytest.mark.parametrize("rule", [cd.Proximal(), cd.Newton(), cd.Subgradient()], ids=repr)
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_steps_are_free_of_the_columns_units(interpreted, rule, unit):
    X, y = dataset(cd.Poisson(), 12, 3)
    usual, scaled = (
        step(begin(cd.LinearModel(X * u, y, cd.Poisson()) + cd.L1(0.01 * u), update=rule), 9)[0] * u
        for u in (1.0, unit)
    )
    assert usual.any()
    assert scaled == pytest.approx(usual, rel=1e-6)


@pytest.mark.parametrize("part", [*SELECTORS, *MONOTONE, cd.Nesterov(), cd.Anderson()], ids=repr)
def test_parts_pickle(part):
    assert repr(pickle.loads(pickle.dumps(part))) == repr(part)
