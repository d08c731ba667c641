"""Users' subclasses of `Smooth`, sums of smooth parts, and awkward quadratics."""

import math
import pickle

import attrs
import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import compositecd as cd
from compositecd.testing import check_smooth
from tests.parts import Chain, ConvexChain, regression
from tests.reference import dataset, minimum

pytestmark = pytest.mark.usefixtures("interpreted")

A, B = regression()


def chain(x, weight):
    return weight * cp.sum(cp.norm(cp.vstack([np.ones(x.size - 1), cp.diff(x)]), axis=0))


@pytest.mark.parametrize("kind", [Chain, ConvexChain])
@pytest.mark.parametrize(
    "method",
    [
        {},
        {"selector": cd.Greedy()},
        {"selector": cd.Blocks(3), "update": cd.Newton()},
        {"acceleration": cd.Anderson()},
    ],
    ids=repr,
)
def test_a_smooth_with_its_own_cache(kind, method):
    lower, upper, x = np.r_[3, np.full(5, -9)], np.r_[np.full(5, 9), -1], cp.Variable(6)
    best = minimum(chain(x, 2) + 0.3 * cp.norm1(x), x >= lower, x <= upper)
    result = cd.solve(kind(6, 2.0) + cd.L1(0.3) + cd.Box(lower, upper), **method)
    assert result.fun == pytest.approx(best, rel=1e-6)
    assert (result.gap is not None) == kind.convex


@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize("name", ["Quadratic", "convex Smooth", "Smooth", "Function"])
def test_a_glm_plus_another_part_keeps_its_working_set(name, density):
    X, y = dataset(cd.Logistic(), 40, 60, density=density)
    D, x = np.diff(np.eye(60), axis=0), cp.Variable(60)
    other = {
        "Quadratic": cd.Quadratic(sparse.csr_array(D.T @ D)),
        "convex Smooth": ConvexChain(60, 1.0),
        "Smooth": Chain(60, 1.0),
        "Function": cd.Function(
            lambda x: np.hypot(1, D @ x).sum(), 60,
            gradient=lambda x: D.T @ (D @ x / np.hypot(1, D @ x)),
        ),
    }[name]  # fmt: skip
    spread = sparse.csc_array(X).toarray().std(axis=0)
    best = minimum(
        2 * cp.sum(cp.logistic(cp.multiply(1 - 2 * y, X @ x + cp.Variable()))) / 40
        + (0.025 * cp.sum_squares(D @ x) if name == "Quadratic" else chain(x, 0.05))
        + 0.1 * spread @ cp.abs(x)
    )
    g = cd.LinearModel(X, y, cd.Logistic(), intercept=True, standardize=True)
    f = 2 * g + np.float64(0.05) * other + cd.L1(0.1)
    result = cd.solve(f)
    assert result.fun == pytest.approx(best, rel=1e-6)
    assert f(result.x, result.intercept) == pytest.approx(result.fun)
    has_hessian = name in ("Quadratic", "convex Smooth")
    assert (result.gap is not None) == has_hessian


@pytest.mark.parametrize(
    "method", [{}, {"selector": cd.Random()}, {"update": cd.Exact()}], ids=repr
)
def test_multiples_of_each_kind_add_up(method):
    model = cd.LinearModel(A, B)
    function = cd.Function(model, 6, gradient=lambda x: A.T @ (A @ x - B) / 30)
    quadratic = cd.Quadratic(A.T @ A / 30, -A.T @ B / 30)
    g = sum([0.1 * model, 0.2 * function, quadratic * 0.3, 2 * (0.1 * quadratic + 0.1 * model)])
    expected = cd.solve(model + cd.L1(0.1), tol=1e-12).x
    np.testing.assert_allclose(cd.solve(g + cd.L1(0.1), **method).x, expected, atol=1e-4)


def test_sums_pickle_and_print():
    g = pickle.loads(pickle.dumps(2 * Chain(2, 1.0) + cd.Quadratic(np.eye(2))))
    assert g([1.0, 1.0]) == 3
    assert repr(g).startswith("2 * Chain(size=2, weight=1.0, jumps=None) + Quadratic(")


@attrs.frozen
class Forgetful(Chain):
    def moved(self, x, i, delta):
        if i > 0:
            self.jumps[i] += delta


@attrs.frozen
class Halved(Chain):
    def partial(self, x, i):
        return Chain.partial(self, x, i) / 2


@attrs.frozen
class Optimistic(Chain):
    def lipschitz(self, i):
        return 0.1


@pytest.mark.parametrize(("kind", "culprit"), [(Forgetful, "moved"), (Halved, "partial")])
def test_mistakes_are_named_by_solve_and_by_the_check(kind, culprit):
    with pytest.raises(ValueError, match=f"{kind.__name__}.*{culprit}"):
        cd.solve(kind(6, 1.0) + cd.LinearModel(A, B))
    with pytest.raises(AssertionError, match=f"{kind.__name__}.*{culprit}"):
        check_smooth(kind(6, 1.0))


def test_the_check_passes_a_correct_cache_and_finds_a_low_constant():
    check_smooth(ConvexChain(6, 1.0) + cd.LinearModel(A, B))
    check_smooth(ConvexChain(200, 1e6), 1e3 * np.arange(200))
    with pytest.raises(AssertionError, match=r"lipschitz\(\d\) is 0.1"):
        check_smooth(Optimistic(6, 1.0))


SADDLE, ONES = np.array([[1.0, 2], [2, 1]]), np.ones((2, 2))


@pytest.mark.parametrize("store", [np.array, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(
    ("Q", "c", "h", "outcome"),
    [
        (np.diag([1.0, -1]), [0, 0], cd.L1(0), "indefinite"),
        (SADDLE, [0.1, 0], cd.L1(1), "indefinite"),
        (SADDLE, [0.1, 0], cd.Box(-1, 1), -1.1),
        (SADDLE, [-1, 0], cd.NonNegative(), -0.5),
        (ONES, [1, 1], cd.L1(0), -0.5),
        (ONES, [1, 0], cd.L1(0.6), -0.08),
        (0 * ONES, [1, 0], cd.L1(0.5), "singular"),
        (0 * ONES, [1, 0], cd.Box(-1, 1), -1),
        (np.triu(2 * ONES), [-3, -3], cd.L1(0), -3),
    ],
)
def test_awkward_quadratics(store, Q, c, h, outcome):
    for g in (
        cd.Quadratic(store(Q), c),
        cd.Quadratic(store(Q + 1), c) + 2 * cd.Quadratic(-ONES / 2),
    ):
        if isinstance(outcome, str):
            with pytest.warns(cd.ConvergenceWarning, match=f"no minimiser: Q is {outcome}"):
                cd.solve(g + h)
        else:
            assert cd.solve(g + h).fun == pytest.approx(outcome)


def test_a_direction_that_q_ignores_is_found():
    with pytest.warns(cd.ConvergenceWarning, match="no minimiser: Q is singular"):
        cd.solve(cd.Quadratic(ONES, [1, 0]) + cd.L1(0.4))


def test_a_large_sparse_matrix_is_found_indefinite():
    Q = sparse.diags_array([0.6, 1, 0.6], offsets=[-1, 0, 1], shape=(600, 600))
    with pytest.warns(cd.ConvergenceWarning, match="Q is indefinite"):
        cd.solve(cd.Quadratic(Q, np.ones(600)) + cd.L1(2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cd.Quadratic(A), "Q must be square"),
        (lambda: cd.Quadratic(ONES * math.nan), "Q contains .*NaN"),
        (lambda: cd.Quadratic(ONES, [1, 2, 3]), "c has 3 entries"),
        (lambda: cd.Quadratic(ONES, [1, math.inf]), "c contains infinity"),
        (lambda: cd.Quadratic(np.empty((0, 0))), "Q"),
        (lambda: -1 * cd.Quadratic(ONES), "multiplier must be above 0"),
        (lambda: cd.Quadratic(ONES) + Chain(3, 1.0), "different sizes"),
        (lambda: sum([cd.LinearModel(A, B, intercept=True)] * 2), "only one smooth part"),
        (lambda: attrs.make_class("G", ["size"], (cd.Smooth,))(2), "must define value"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cd.solve(build())
