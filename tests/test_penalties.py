"""The penalties, built in and written by users, against CVXPY and brute force."""

import math
import pickle

import attrs
import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import compositecd as cd
from compositecd.testing import check_penalty
from tests.parts import by_value, part, regression
from tests.reference import minimum

pytestmark = pytest.mark.usefixtures("interpreted")

INF = math.inf
A, B = regression(30, 8)
A = A * (np.random.default_rng(0).random(A.shape) < 0.7)
WEIGHTS = np.array([0, 1, INF, 2, 0.5, 1, 0, 3])
FINITE = np.where(WEIGHTS < INF, WEIGHTS, 0)
LISTS = [[0, 5], [7, 1, 3], [2, 6]]
LABELS = list("abcbdacb")
LOWER = np.array([-INF, -1, 0, 0.2, -INF, -0.1, 0.05, 0])
UPPER = np.array([1.5, INF, 0, 0.2, INF, 0.1, 3, INF])


def norms(x, groups, weights=(1, 1, 1, 1)):
    return sum(weight * cp.norm(x[group]) for weight, group in zip(weights, groups, strict=False))


@attrs.frozen
class OneSided(cd.Penalty):
    strength: float

    def value(self, x, i):
        return self.strength * max(x, 0.0)

    def prox(self, v, step, i):
        return v - min(max(v, 0.0), step * self.strength)


@attrs.frozen
class Largest(cd.GroupPenalty):
    """strength·max|x| on each group."""

    strength: float
    groups: object

    def value(self, x, i):
        return self.strength * np.abs(x).max()

    def prox(self, v, step, i):
        sizes = np.sort(np.abs(v))[::-1]
        cap = ((np.cumsum(sizes) - step * self.strength) / np.arange(1, len(v) + 1)).max()
        return np.sign(v) * np.minimum(np.abs(v), max(cap, 0.0))


# Each is a penalty, and a function from x to its CVXPY term and then any constraints.
CONVEX = {
    "L1": (cd.L1(0.1, WEIGHTS), lambda x: (0.1 * FINITE @ cp.abs(x), x[2] == 0)),
    "L2": (cd.L2(0.3, WEIGHTS), lambda x: (0.15 * FINITE @ x**2, x[2] == 0)),
    "elastic net": (
        cd.ElasticNet(0.2, 0.25, WEIGHTS),
        lambda x: (FINITE @ (0.05 * cp.abs(x) + 0.075 * x**2), x[2] == 0),
    ),
    "box": (
        cd.Box(LOWER, UPPER),
        lambda x: (0, x >= LOWER.clip(-99, 99), x <= UPPER.clip(-99, 99)),
    ),
    "L1, positive": (cd.L1(0.1) + cd.NonNegative(), lambda x: (0.1 * cp.norm1(x), x >= 0)),
    "on": (
        cd.L1(0.2).on([0, 1, -1]) + cd.L2(1.0).on(slice(1, 4)) + cd.Box(0.1, 1).on(WEIGHTS == 1),
        lambda x: (
            0.2 * cp.norm1(x[[0, 1, 7]]) + cp.sum_squares(x[1:4]) / 2,
            x[[1, 5]] >= 0.1,
            x[[1, 5]] <= 1,
        ),
    ),
    "user's, with the rest": (
        OneSided(0.3) + cd.ElasticNet(0.1) + cd.Box(-1, 1),
        lambda x: (cp.sum(0.3 * cp.pos(x) + 0.05 * cp.abs(x) + 0.025 * x**2), cp.abs(x) <= 1),
    ),
    "two users', overlapping": (
        OneSided(0.3).on([0, 1, 2]) + by_value(lambda x: 0.2 * abs(x - 0.5)).on([2, 3]),
        lambda x: (0.3 * cp.sum(cp.pos(x[:3])) + 0.2 * cp.norm1(x[2:4] - 0.5),),
    ),
    "group size": (cd.GroupL2(0.3, 3), lambda x: (0.3 * norms(x, [[0, 1, 2], [3, 4, 5], [6, 7]]),)),
    "group labels": (cd.GroupL2(0.3, LABELS), lambda x: (0.3 * norms(x, [*LISTS, [4]]),)),
    "group weights": (
        cd.GroupL2(0.3, LISTS, [0, 2, INF]),
        lambda x: (0.6 * cp.norm(x[LISTS[1]]), x[LISTS[2]] == 0),
    ),
    "sparse group": (
        cd.SparseGroup(0.2, LABELS, 0.25, [1, 2, 0, 3]),
        lambda x: (0.05 * cp.norm1(x) + 0.15 * norms(x, [*LISTS, [4]], [1, 2, 0, 3]),),
    ),
    "group, ridge": (
        cd.GroupL2(0.3, LISTS) + cd.L2(0.2),
        lambda x: (0.3 * norms(x, LISTS) + 0.1 * cp.sum_squares(x),),
    ),
    "group, box": (
        cd.GroupL2(0.2, LISTS) + cd.Box(-0.5, 1),
        lambda x: (0.2 * norms(x, LISTS), x >= -0.5, x <= 1),
    ),
    "two groups, on": (
        cd.GroupL2(0.3, 2).on([6, 0, 1, 4]) + Largest(0.2, 3).on([2, 3, 7]),
        lambda x: (0.3 * norms(x, [[6, 0], [1, 4]]) + 0.2 * cp.norm_inf(x[[2, 3, 7]]),),
    ),
    "user's group": (
        Largest(0.3, LISTS),
        lambda x: (0.3 * sum(cp.norm_inf(x[group]) for group in LISTS),),
    ),
}


def least(terms, intercept=0):
    x = cp.Variable(8)
    penalty, *constraints = terms(x)
    return minimum(cp.sum_squares(A @ x + intercept - B) / 60 + penalty, *constraints)


@pytest.mark.parametrize("name", CONVEX)
def test_matches_cvxpy_on_dense_and_sparse_data(name):
    h, terms = CONVEX[name]
    best = least(terms, cp.Variable())
    for X, method in ((A, {}), (sparse.csc_array(A), {}), (A, {"selector": cd.Greedy()})):
        f = cd.LinearModel(X, B, intercept=True) + h
        result = cd.solve(f, **method)
        assert result.fun == pytest.approx(best, rel=1e-6)
        assert result.gap is None or result.fun - best <= result.gap + 1e-8
        assert f(result.x, result.intercept) == pytest.approx(result.fun)
    check_penalty(h, 8)


def _folded(size, level):
    return {
        cd.MCP: np.where(size < 3 * level, level * size - size**2 / 6, 1.5 * level**2),
        cd.SCAD: np.select(
            [size <= level, size <= 3.7 * level],
            [level * size, (7.4 * level * size - size**2 - level**2) / 5.4],
            4.7 * level**2 / 2,
        ),
        cd.LogSum: level * np.log(1 + size),
        cd.L0: level * (size > 0),
        cd.L1: level * size,
        cd.L2: level * size**2 / 2,
        cd.ElasticNet: level * (size / 2 + size**2 / 4),
    }


SCALARS = [cd.MCP, cd.SCAD, cd.LogSum, cd.L0, cd.L1, cd.L2, cd.ElasticNet]
numbers = st.floats(-6, 6)


@pytest.mark.parametrize("kind", SCALARS)
@given(
    v=numbers, step=st.floats(0.01, 30), level=st.floats(0, 3), ends=st.tuples(numbers, numbers),
    l1=st.sampled_from([0, 0.3]), l2=st.sampled_from([0, 0.5]),
)  # fmt: skip
def test_prox_beats_a_grid_alone_and_with_bounds(kind, v, step, level, ends, l1, l2):
    def cost(x, l1, l2):
        more = l1 * np.abs(x) + l2 * x**2 / 2
        return _folded(np.abs(x), level)[kind] + more + (x - v) ** 2 / (2 * step)

    h, grid = kind(level), np.append(np.linspace(-6, 6, 4001), 0)
    assert h.value(v, 0) == pytest.approx(cost(v, 0, 0))
    assert cost(h.prox(v, step, 0), 0, 0) <= cost(grid, 0, 0).min() + 1e-12
    low, high = sorted(ends)
    x = (h + cd.L1(l1) + cd.L2(l2) + cd.Box(low, high)).expand((1,)).bind(None).prox(v, step, 0)
    assert low <= x <= high
    assert cost(x, l1, l2) <= cost(grid.clip(low, high), l1, l2).min() + 1e-12


@pytest.mark.parametrize("kind", SCALARS[:4])
def test_a_nonconvex_answer_is_stationary_and_respects_weights_and_bounds(kind):
    h = kind(0.15, weights=WEIGHTS)
    check_penalty(h, 8)
    f = cd.LinearModel(A, B) + h + cd.Box(-1, 1.8)
    result = cd.solve(f, tol=1e-9)
    assert result.gap is None
    assert "nonconvex" in result.message
    assert result.x[2] == 0
    for i in (0, 1, 3, 4, 5, 6, 7):
        grid = np.append(np.linspace(-1, 1.8, 2001), [0, result.x[i]])
        residuals = (A @ result.x - B)[:, None] + np.outer(A[:, i], grid - result.x[i])
        along = (residuals**2).mean(0) / 2 + _folded(np.abs(grid), 0.15 * WEIGHTS[i])[kind]
        assert along[-1] <= along.min() + 1e-10


BY_VALUE = {
    "L1": (lambda x: 0.2 * abs(x), lambda x: (0.2 * cp.norm1(x),), [0]),
    "constant": (lambda x: 0.2 * abs(x) + 100, lambda x: (0.2 * cp.norm1(x) + 800,), [0]),
    "target": (lambda x: 0.6 * abs(x - 0.3), lambda x: (0.6 * cp.norm1(x - 0.3),), [0.3]),
    "dead zone": (
        lambda x: 0.4 * max(abs(x) - 0.1, 0),
        lambda x: (0.4 * cp.sum(cp.pos(cp.abs(x) - 0.1)),),
        [0.1],
    ),
    "bounds": (
        lambda x: 0 if -0.7 <= x <= 0.3 else INF,
        lambda x: (0, x >= -0.7, x <= 0.3),
        [-0.7, 0.3],
    ),
    "away from 0": (
        lambda x: 0.1 * x if 0.25 <= x <= 0.5 else INF,
        lambda x: (0.1 * cp.sum(x), x >= 0.25, x <= 0.5),
        [0.25, 0.5],
    ),
    "barrier": (lambda x: -0.1 * math.log(x), lambda x: (-0.1 * cp.sum(cp.log(x)),), []),
    "exp": (lambda x: 0.3 * math.exp(x), lambda x: (0.3 * cp.sum(cp.exp(x)),), []),
    "power": (lambda x: abs(x) ** 1.5, lambda x: (cp.sum(cp.abs(x) ** 1.5),), []),
}


@pytest.mark.parametrize("name", BY_VALUE)
def test_a_value_alone_gives_the_optimum_with_exact_kinks_and_bounds(name):
    function, terms, corners = BY_VALUE[name]
    best = least(terms)
    for method in ({}, {"selector": cd.Greedy()}):
        result = cd.solve(cd.LinearModel(A, B) + by_value(function), **method)
        assert result.fun == pytest.approx(best, rel=1e-8)
        for corner in corners:
            assert set(result.x[np.abs(result.x - corner) < 1e-4]) == {corner}
    check_penalty(by_value(function))


@given(
    v=numbers, step=st.floats(1e-3, 1e3), kink=st.sampled_from([0, 0.3, -2, math.pi]),
    ridge=st.sampled_from([0, 0.7]), unit=st.sampled_from([1e-9, 1, 1e9]),
)  # fmt: skip
def test_a_numerical_prox_equals_the_formula_in_any_units(v, step, kink, ridge, unit):
    h = by_value(lambda x: unit * abs(x - unit * kink) + ridge * x * x / 2)
    centre, cut = v / (1 + step * ridge) - kink, step / (1 + step * ridge)
    expected = kink + np.sign(centre) * max(abs(centre) - cut, 0)
    assert h.prox(unit * v, step, 0) / unit == pytest.approx(expected, rel=1e-7, abs=1e-7)


def test_a_coordinate_that_g_ignores_goes_to_the_penalty_s_own_minimum():
    g = cd.LinearModel(np.c_[A, np.zeros(30)], B)
    assert cd.solve(g + by_value(lambda x: abs(x - 0.3))).x[-1] == 0.3


def test_a_path_varies_a_user_s_strength():
    g = cd.LinearModel(A, B)
    body = {"value": lambda self, x, i: self.strength * abs(x)}
    mine = attrs.make_class("Mine", ["strength"], (cd.Penalty,), class_body=body, frozen=True)
    found, expected = cd.path(g + mine(1.0), 6), cd.path(g + cd.L1(1.0), 6)
    np.testing.assert_allclose(found.strengths, expected.strengths, rtol=1e-6)
    np.testing.assert_allclose(found.fun, expected.fun, rtol=1e-6)
    np.testing.assert_array_equal(found.x[1:] == 0, expected.x[1:] == 0)


@pytest.mark.parametrize(
    "prox",
    [
        lambda v, step, i: v - min(max(v, -1), 1),
        lambda v, step, i: max(v - step, 0),
        lambda v, step, i: v - min(max(v, -0.9 * step), 0.9 * step),
        lambda v, step, i: v * (abs(v) > step),
    ],
    ids=["no step", "one side", "factor", "hard"],
)
def test_a_wrong_prox_is_named_by_the_sum_and_by_the_check(prox):
    wrong = part(cd.Penalty, value=lambda x, i: abs(x), prox=prox)
    with pytest.raises(ValueError, match=r"Mine\.prox\("):
        cd.LinearModel(A, B) + wrong
    with pytest.raises(AssertionError, match=r"Mine\.prox\(.*but at"):
        check_penalty(wrong)


def test_a_prox_that_is_wrong_on_one_coordinate_is_named():
    def prox(v, step, i):
        return 0.0 if i == 1 else v - min(max(v, -step), step)

    with pytest.raises(ValueError, match=r"Mine\.prox\(.*, 1\) returns 0"):
        cd.LinearModel(A, B) + part(cd.Penalty, value=lambda x, i: abs(x), prox=prox)


def test_a_wrong_group_prox_is_named():
    @attrs.frozen
    class Wrong(Largest):
        def prox(self, v, step, i):
            return cd.GroupL2(self.strength).prox(v, step, i)

    with pytest.raises(ValueError, match=r"Wrong\.prox\("):
        cd.LinearModel(A, B) + Wrong(1.0, 4)
    with pytest.raises(AssertionError, match=r"Wrong\.prox\("):
        check_penalty(Wrong(1.0, 4), 8)


def test_an_undeclared_nonconvex_penalty_gets_no_gap():
    mine = part(cd.Penalty, value=cd.MCP(0.2).value, prox=cd.MCP(0.2).prox)
    assert cd.solve(cd.LinearModel(A, B) + mine).gap is None
    with pytest.raises(AssertionError, match="not convex"):
        check_penalty(mine)
    with pytest.raises(TypeError, match="not convex, so it must define prox"):
        cd.LinearModel(A, B) + by_value(lambda x: math.sqrt(abs(x)))


def test_objectives_pickle_and_print():
    h = cd.L1(0.1, WEIGHTS) + cd.Box(0, 1).on([1, 2]) + OneSided(0.2)
    f = cd.LinearModel(A, B, cd.Huber(2.0)) + h
    again = pickle.loads(pickle.dumps(f))
    assert again.penalty.left.left == cd.L1(0.1, WEIGHTS)
    assert cd.solve(again).fun == cd.solve(f).fun
    assert "X=<30 x 8 ndarray>" in repr(f)
    assert repr(f).endswith("Box(lower=0.0, upper=1.0).on([1, 2]) + OneSided(strength=0.2)")
    assert len(repr(cd.GroupL2(1.0, list(range(5000))).on(list(range(5000))))) < 200


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cd.L1(-1), "strength must be at least 0"),
        (lambda: cd.L2(math.nan), "strength must be finite"),
        (lambda: cd.MCP(INF), "strength must be finite"),
        (lambda: cd.L1("1"), "strength must be a number"),
        (lambda: cd.ElasticNet(1, 1.5), "l1_ratio must be between 0 and 1"),
        (lambda: cd.SCAD(1, 1), "gamma must be above 1"),
        (lambda: cd.LogSum(1, 0), "epsilon must be above 0"),
        (lambda: cd.L1(1, -np.ones(8)), "no negative"),
        (lambda: cd.L1(1, np.full(8, math.nan)), "weights contains NaN"),
        (lambda: cd.L1(1, np.ones(7)), r"weights has shape \(7,\)"),
        (lambda: cd.L0(1, np.ones(9)), r"weights has shape \(9,\)"),
        (lambda: cd.Box(1, 0), "bounds cross"),
        (lambda: cd.Box(0, 1) + cd.Box(2, 3), "bounds cross"),
        (lambda: cd.Box(math.nan), "lower contains NaN"),
        (lambda: cd.Box(np.zeros(3)), r"lower has shape \(3,\)"),
        (lambda: cd.L1(1).on([8]), "does not fit 8 coordinates"),
        (lambda: cd.L1(1).on([1, 1]), "more than once"),
        (lambda: cd.L1(1).on([0.5]), "integers, a mask or a slice"),
        (lambda: cd.GroupL2(1), "needs groups"),
        (lambda: cd.GroupL2(1, 0), "groups must be at least 1"),
        (lambda: cd.GroupL2(1, [0, 0, 1]), "3 labels"),
        (lambda: cd.GroupL2(1, [[0, 1], [1, 2]]), "more than once"),
        (lambda: cd.GroupL2(1, 4, [1, 2, 3]), "there are 2 groups"),
        (lambda: cd.GroupL2(1, 4) + cd.GroupL2(1, 2), "share a coordinate"),
        (lambda: cd.MCP(1) + cd.SCAD(1), "nonconvex"),
        (lambda: cd.MCP(1) + cd.GroupL2(1, 2), "convex"),
        (lambda: part(cd.Penalty), "must define value"),
        (lambda: by_value(lambda x: INF), "infinite wherever"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cd.solve(cd.LinearModel(A, B) + build())
