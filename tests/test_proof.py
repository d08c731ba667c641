"""Success is a proof, on data that defeat a plain gradient. References are exact or independent."""

import math
from fractions import Fraction

import attrs
import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from scipy import linalg, optimize, sparse
from scipy.sparse.linalg import spsolve
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer

import compositecd as cd
from compositecd.engine.result import held_warnings
from compositecd.estimators import LinearSVC, LogisticRegression
from tests.reference import minimum

RNG = np.random.default_rng(0)
X = RNG.standard_normal((60, 8))
SIGNAL = X @ np.full(8, 0.5)
LABELS = 1.0 * (SIGNAL + RNG.logistic(size=60) > 0)
LABELS[0] = 1.0
STORES = {
    "dense": np.asarray,
    "sparse": sparse.csc_array,
    "streamed": lambda A: da.from_array(A, (17, -1)),
}
EACH_STORE = pytest.mark.parametrize("store", STORES.values(), ids=STORES)


def with_cell(value):
    spoilt = X.copy()
    spoilt[0, 0] = value
    return spoilt


def assert_proves(result, best, tol=1e-6, known_to=0.0):
    """`best` is f*, to within `known_to` of itself."""
    assert result.success
    assert result.fun - best <= result.gap + known_to * abs(best)
    assert result.gap <= tol * abs(result.fun)
    assert result.fun >= best - (tol + known_to) * abs(best)


# One huge cell


@pytest.mark.parametrize("cell", [1e7, 1e10, 1e20, 9.97e36])
@pytest.mark.parametrize("ridge", [1 / 60, 0.0])
@EACH_STORE
def test_a_harmless_huge_cell_leaves_the_fit_to_the_other_rows(store, ridge, cell):
    C = 1 / (60 * ridge) if ridge else 1e300
    peer = linear_model.LogisticRegression(C=C, solver="newton-cg", tol=1e-13).fit(
        X[1:], LABELS[1:]
    )
    w, z = peer.coef_[0], peer.decision_function(X[1:])
    best = np.logaddexp(0, (1 - 2 * LABELS[1:]) * z).sum() / 60 + 0.5 * ridge * w @ w
    g = cd.LinearModel(store(with_cell(cell)), LABELS, cd.Logistic(), intercept=True)
    result = cd.solve(g + cd.L2(ridge))
    assert_proves(result, best, known_to=1e-12)
    assert result.intercept == pytest.approx(peer.intercept_[0], abs=1e-2)


def survival():
    y = np.column_stack([RNG.exponential(np.exp(-SIGNAL)), np.ones(60)])
    y[0, 0] = 0.0  # The first event, which a huge hazard explains.
    return y


HARMLESS = {
    "squared hinge": (cd.SquaredHinge(), LABELS, 1),
    "Poisson": (cd.Poisson(), np.append(0, RNG.poisson(np.exp(SIGNAL / 2))[1:]), -1),
    "Cox": (cd.Cox(), survival(), 1),
    "multinomial": (cd.Multinomial(), LABELS.astype(int), 1),
}


@pytest.mark.parametrize("name", HARMLESS)
@pytest.mark.parametrize("penalty", [None, cd.L1(0.01), cd.GroupL2(0.01, 2)], ids=repr)
def test_a_huge_cell_in_other_models(interpreted, name, penalty):
    loss, y, sign = HARMLESS[name]
    options = {"intercept": name != "Cox"}
    whole = cd.LinearModel(with_cell(sign * 1e10), y, loss, **options)
    rest = 59 / 60 * cd.LinearModel(X[1:], y[1:], loss, **options)
    whole, rest = (g if penalty is None else g + penalty for g in (whole, rest))
    assert_proves(cd.solve(whole), cd.solve(rest, tol=1e-12).fun, known_to=1e-11)


@pytest.mark.parametrize("loss", [cd.Logistic(), cd.SquaredHinge()], ids=repr)
@pytest.mark.parametrize("cell", [-1e10, -1e20])
def test_a_harmful_huge_cell_holds_its_coefficient_at_zero(loss, cell):
    rest = 59 / 60 * cd.LinearModel(X[1:, 1:], LABELS[1:], loss, intercept=True)
    result = cd.solve(cd.LinearModel(with_cell(cell), LABELS, loss, intercept=True))
    assert result.success
    assert result.fun == pytest.approx(cd.solve(rest).fun, rel=2e-6)


def test_a_huge_cell_through_each_front_end():
    spoilt = with_cell(1e10)
    f = cd.LinearModel(spoilt, LABELS, cd.Logistic(), intercept=True) + cd.L2(1 / 60)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12).fit(X[1:], LABELS[1:])
    fits = cd.path(f, [1.0, 1 / 60])
    for x in (fits.x[1], LogisticRegression().fit(spoilt, LABELS).coef_[0]):
        assert x == pytest.approx(peer.coef_[0], abs=5e-3)
    with held_warnings():
        named = cd.solve(f, update=cd.Newton(), max_epochs=2000)
    assert not named.success or named.fun == pytest.approx(fits.fun[1], rel=2e-6)


def test_a_huge_cell_under_a_nonconvex_penalty():
    g, h = cd.LinearModel(with_cell(1e10), LABELS, cd.Logistic(), intercept=True), cd.MCP(1e-3)
    assert cd.solve(g + h).x[0] > 0.1


@pytest.mark.parametrize("cell", [1e20, 1e30])
def test_a_huge_cell_that_ties_two_classes(interpreted, cell):
    """Row 0 costs nothing once its class has the largest coefficient in the cell's column."""
    y = np.digitize(X[:, 0] + np.random.default_rng(1).logistic(size=60), [-1, 1])
    y[0] = 1
    W, b = cp.Variable((8, 3)), cp.Variable((1, 3))
    z = X[1:] @ W + np.ones((59, 1)) @ b
    losses = cp.sum(cp.log_sum_exp(z, axis=1)) - cp.sum(cp.multiply(z, np.eye(3)[y[1:]]))
    problem = cp.Problem(cp.Minimize(losses / 60 + 0.005 * cp.sum_squares(W)), [W[0] <= W[0, 1]])
    best = problem.solve(cp.CLARABEL)
    g = cd.LinearModel(with_cell(cell), y, cd.Multinomial(), intercept=True)
    assert_proves(cd.solve(g + cd.L2(0.01)), best, known_to=1e-7)


def test_the_cell_that_float64_cannot_bear_is_named():
    # The optimum needs two coefficients, which are near 1, to cancel to about 1e-30.
    spoilt = with_cell(1e30)
    spoilt[0, 1] = -0.7e30
    with pytest.warns(cd.ConvergenceWarning, match=r"e\+(29|30) at row 0, in the column of x"):
        result = cd.solve(cd.LinearModel(spoilt, SIGNAL, intercept=True) + cd.L2(0.01))
    assert result.status is cd.Status.STALLED


# Nearly collinear columns


def exact_least_squares(A, y, ridge=0):
    """A function that gives f(x) − f* and f*, in rational arithmetic."""
    A, y = (np.vectorize(Fraction)(each) for each in (A, y))
    rows, size = A.shape
    system = np.column_stack([A.T @ A + rows * Fraction(ridge) * np.eye(size, dtype=int), A.T @ y])
    for k in range(size):
        system[k] /= system[k, k]
        for other in set(range(size)) - {k}:
            system[other] -= system[other, k] * system[k]

    def f(x):
        return ((A @ x - y) @ (A @ x - y) / rows + Fraction(ridge) * (x @ x)) / 2

    best = f(system[:, -1])
    return lambda x: (float(f(np.vectorize(Fraction)(x)) - best), float(best))


YEARS, TIMES = np.arange(1990.0, 2025), 1.7e9 + np.linspace(0, 600, 35)
WAVE = np.sin(YEARS / 5) + 0.1 * RNG.standard_normal(35)
COLLINEAR = {
    "cubic": (YEARS[:, None] ** np.arange(4), False),
    "quartic": (YEARS[:, None] ** np.arange(1, 5), True),
    "times": (np.column_stack([np.ones(35), TIMES]), False),
    "twins": (np.column_stack([X[:35, 0], X[:35, 0] + 1e-9 * WAVE + 1e-9 * X[:35, 1]]), True),
}


@pytest.mark.parametrize("tol", [1e-2, 1e-6, 1e-11])
@pytest.mark.parametrize("name", COLLINEAR)
@EACH_STORE
def test_nearly_collinear_columns_are_solved_and_the_gap_is_a_bound(store, name, tol):
    A, intercept = COLLINEAR[name]
    excess = exact_least_squares(np.column_stack([A, np.ones(35)]) if intercept else A, WAVE)
    result = cd.solve(cd.LinearModel(store(A), WAVE, intercept=intercept), tol=tol)
    above, best = excess(np.append(result.x, [result.intercept] * intercept))
    assert above <= result.gap
    assert_proves(result, best, tol, 1e-16)


@pytest.mark.parametrize("name", COLLINEAR)
def test_a_named_method_claims_no_success_in_a_flat_valley(name):
    A, intercept = COLLINEAR[name]
    f = cd.LinearModel(A, WAVE, intercept=intercept)
    with held_warnings():
        named = cd.solve(f, selector=cd.Cyclic(), tol=1e-3, max_epochs=3000)
    assert not named.success or named.fun <= (1 + 1e-3) * cd.solve(f).fun


@pytest.mark.parametrize("convex", [True, False])
def test_a_function_sees_a_flat_valley_and_says_that_it_estimates(convex):
    A = YEARS[:, None] ** np.arange(4)
    g = cd.Function(
        lambda x: np.mean((A @ x - WAVE) ** 2) / 2, 4,
        gradient=lambda x: A.T @ (A @ x - WAVE) / 35, convex=convex,
    )  # fmt: skip
    result = cd.solve(g)
    above, best = exact_least_squares(A, WAVE)(result.x)
    assert above <= 1e-6 * best
    assert result.gap is None and "an estimate" in result.message


@pytest.mark.parametrize("intercept", [False, True])
def test_a_flat_valley_leaves_the_coefficients_right_too(intercept):
    """A sixth difference is orthogonal to every quintic, so all the coefficients are 1."""
    powers = np.arange(21.0)[:, None] ** np.arange(6)
    y = powers.sum(axis=1) + 1e3 * np.convolve(np.arange(15) % 4, [1, -6, 15, -20, 15, -6, 1])
    result = cd.solve(cd.LinearModel(powers[:, intercept:], y, intercept=intercept))
    np.testing.assert_allclose([*result.x, result.intercept if intercept else 1], 1, rtol=1e-9)


def test_a_close_fit_has_the_digits_of_lstsq():
    load = 150_000.0 * np.arange(1, 21)
    powers, x = load[:, None] ** np.arange(3), np.array([2.0**-11, 2.0**-20, -(2.0**-48)])
    y = powers @ x + 2.0**-14 * np.convolve(np.arange(17) % 3, [1, -3, 3, -1])
    np.testing.assert_allclose(cd.solve(cd.LinearModel(powers, y)).x, x, rtol=1e-12)


def test_the_rounding_of_sparse_variances_is_in_the_gap():
    A = np.column_stack([X[:, 0] + 95, X[:, 1]])
    y = SIGNAL + A[:, 0]
    f = cd.LinearModel(sparse.csc_array(A), y, standardize=True) + cd.L2(1.0)
    result = cd.solve(f, tol=1e-9)
    x = result.x.astype(np.longdouble)
    value = np.mean((A @ x - y) ** 2) / 2 + A.astype(np.longdouble).var(axis=0) @ x**2 / 2
    assert result.success and abs(result.fun - value) <= result.gap


def test_rank_is_decided_where_lstsq_decides_it():
    A = np.column_stack([X, X[:, :3] @ [0.1, 0.7, -0.3], np.ones(60), X[:, 0] > 0, X[:, 0] <= 0])
    y = SIGNAL + RNG.standard_normal(60)
    best = np.mean((A @ np.linalg.lstsq(A, y)[0] - y) ** 2) / 2
    result = cd.solve(cd.LinearModel(A, y, intercept=True))
    assert_proves(result, best, known_to=1e-14)
    assert np.abs(result.x).max() < 100


def test_large_columns_do_not_swallow_tol():
    start, length = 1.7e9 + RNG.uniform(0, 1e5, 100), 5 + RNG.standard_normal(100)
    A, y = np.column_stack([start, start + length]), 0.3 * length + 0.1 * RNG.standard_normal(100)
    result = cd.solve(cd.LinearModel(A, y) + cd.L2(1.0))
    above, best = exact_least_squares(A, y, 1)(result.x)
    assert above <= result.gap
    assert_proves(result, best, known_to=1e-16)


def test_a_large_y_does_not_swallow_tol():
    start = 1.7e9 + RNG.uniform(0, 1e5, 100)
    A, y = np.column_stack([start, np.ones(100)]), start + 5 + RNG.standard_normal(100)
    result = cd.solve(cd.LinearModel(A, y))
    assert_proves(result, exact_least_squares(A, y)(result.x)[1], known_to=1e-16)


def test_the_columns_that_float64_cannot_tell_apart_are_named():
    A = np.column_stack([X[:, 0], X[:, 1], X[:, 0] + 1e-12 * X[:, 2]])
    with pytest.warns(cd.ConvergenceWarning, match=r"columns of x\[0\], x\[2\] are too nearly"):
        result = cd.solve(cd.LinearModel(A, X[:, 2] + 1e-3 * X[:, 3]))
    assert not result.success and "wrote" not in result.message


def test_a_group_with_one_huge_column_gets_a_true_gap():
    y, spoilt = SIGNAL + RNG.standard_normal(60), X.copy()
    spoilt[0, 0] = 1e20
    # That cell lets its column fit its row for nothing, and do nothing else.
    rest = cd.LinearModel(np.column_stack([np.zeros(59), X[1:, 1:]]), y[1:], intercept=True)
    best = cd.solve(59 / 60 * rest + cd.GroupL2(0.05, 4), tol=1e-12).fun
    result = cd.solve(cd.LinearModel(spoilt, y, intercept=True) + cd.GroupL2(0.05, 4))
    assert_proves(result, best, known_to=1e-11)


# Coordinates that h does not hold


@pytest.mark.parametrize("method", [{}, {"selector": cd.Cyclic()}], ids=["auto", "named"])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_non_negative_and_partly_penalised_fits_have_a_gap(method, tol):
    A, y = X + 2 * X[:, :1], SIGNAL - X[:, 1] + X[:, 7] ** 2
    result = cd.solve(cd.LinearModel(A, y) + cd.NonNegative(), tol=tol, **method)
    assert_proves(result, optimize.nnls(A, y)[1] ** 2 / 120, tol, 1e-14)
    x, weights = cp.Variable(8), np.arange(8) % 3
    best = minimum(cp.sum_squares(A @ x - y) / 120 + 0.1 * weights @ cp.abs(x))
    result = cd.solve(cd.LinearModel(A, y) + cd.L1(0.1, weights), tol=tol, **method)
    assert_proves(result, best, tol, 1e-8)


def test_a_gap_at_any_budget_is_a_bound():
    f = cd.LinearModel(COLLINEAR["cubic"][0], WAVE)
    excess = exact_least_squares(COLLINEAR["cubic"][0], WAVE)
    for penalty in (cd.L2(1e-40), cd.Box(-1e12, 1e12)):
        for budget in (3, 30, 3000):
            with held_warnings():
                result = cd.solve(f + penalty, max_updates=budget)
            assert result.gap is None or excess(result.x)[0] <= result.gap + 1e-15


# Groups on which g is flat


@attrs.frozen
class CappedNorm(cd.GroupPenalty):
    """‖x‖ + ½‖x‖², plus 1 unless x is zero."""

    groups: int
    convex = False

    def value(self, x, i):
        length = math.sqrt((x * x).sum())
        return length + 0.5 * length**2 + (length > 0)

    def prox(self, v, step, i):
        length = math.sqrt((v * v).sum())
        kept = max(length - step, 0.0) / (1 + step)
        worth = step * (kept + 0.5 * kept**2 + 1) + 0.5 * kept**2 - kept * length < 0
        return v * (kept / length if worth else 0.0)


FLAT = {
    "ridge": (cd.GroupL2(1, 2) + cd.L2(1.0), -8),
    "box": (cd.GroupL2(1, 2) + cd.Box(-1, 1), math.sqrt(2) - 7),
}


@pytest.mark.parametrize("method", [{}, {"selector": cd.Cyclic()}], ids=["auto", "named"])
@pytest.mark.parametrize("name", FLAT)
def test_a_group_on_which_g_is_flat(interpreted, name, method):
    penalty, best = FLAT[name]
    result = cd.solve(cd.Quadratic(np.zeros((2, 2)), [3.0, 4.0]) + penalty, **method)
    assert result.success and result.fun == pytest.approx(best)


@pytest.mark.parametrize("method", [{}, {"selector": cd.Cyclic()}], ids=["auto", "named"])
def test_a_flat_block_under_a_nonconvex_group_penalty(interpreted, method):
    g = cd.Quadratic(linalg.block_diag(np.zeros((2, 2)), np.eye(2)), [3.0, 4.0, 0.0, 0.0])
    result = cd.solve(g + CappedNorm(2), **method)
    assert result.success and result.fun == pytest.approx(-7)


# The SVM


@pytest.mark.parametrize("C", [1e3, 1e5])
def test_the_hinge_svm_on_unscaled_columns(C):
    A, y = load_breast_cancer(return_X_y=True)
    rows = (2 * y - 1)[:, None] * np.column_stack([A, np.ones(len(A))])
    fit, lengths, u = LinearSVC(C, loss="hinge").fit(A, y), rows.std(axis=0) + 1e-3, cp.Variable(31)
    w = np.append(fit.coef_, fit.intercept_)
    value = C * np.maximum(1 - rows @ w, 0).sum() + w @ w / 2
    best = C * minimum(cp.sum(cp.pos(1 - rows / lengths @ u)) + cp.sum_squares(u / lengths) / C / 2)
    assert value <= best + fit.dual_gap_[0] + 1e-8 * best
    assert fit.dual_gap_[0] <= 1e-6 * value


# No minimiser


def test_powells_cycling_function_is_no_success():
    def powell(x):
        return -x[0] * x[1] - x[1] * x[2] - x[0] * x[2] + (np.maximum(abs(x) - 1, 0) ** 2).sum()

    for method in ({}, {"selector": cd.Cyclic(), "max_epochs": 300}):
        with pytest.warns(cd.ConvergenceWarning):
            result = cd.solve(cd.Function(powell, 3), x0=[-1.1, 1.05, -1.025], tol=1e-4, **method)
        assert not result.success


@pytest.mark.parametrize("tol", [1e-1, 1e-4, 1e-10])
@EACH_STORE
def test_a_separation_of_a_few_rows_is_found_at_any_tol(store, tol):
    rare = (LABELS == 1) & (np.arange(60) < 8)
    A = np.column_stack([X, X[:, 0] + rare])  # No one column shows it.
    with pytest.warns(cd.ConvergenceWarning, match=f"no minimiser: {rare.sum()} rows"):
        cd.solve(cd.LinearModel(store(A), LABELS, cd.Logistic(), intercept=True), tol=tol)


def test_a_separation_is_found_among_thousands_of_columns():
    levels = np.arange(4 * 4500) // 4
    y = 1.0 * (np.arange(len(levels)) % 4 == 0)
    g = cd.LinearModel(sparse.eye_array(4500, format="csr")[levels], y, cd.Logistic())
    assert_proves(cd.solve(g), math.log(4) - 0.75 * math.log(3), known_to=1e-14)
    y[0] = 0.0
    with pytest.warns(cd.ConvergenceWarning, match="no minimiser: 4 rows"):
        cd.solve(g, tol=1e-2)


def test_classes_that_barely_overlap_have_a_minimiser():
    x = np.array([-2, -1, 1e-11, -1e-11, 1, 2])
    result = cd.solve(cd.LinearModel(x[:, None], [0, 0, 0, 1, 1, 1], cd.Logistic()))
    assert_proves(result, math.log(2) / 3, known_to=1e-9)


def test_a_loss_that_has_underflowed_still_has_no_minimiser(interpreted):
    g = cd.LinearModel(np.zeros((3, 2)), np.zeros(3), cd.Poisson(), intercept=True)
    with pytest.warns(cd.ConvergenceWarning, match="no minimiser"):
        cd.solve(g + cd.L1(1.0), acceleration=cd.Anderson())


# Stiff and long


def test_a_stiff_term_beside_a_wide_lasso():
    A = RNG.standard_normal((100, 200))
    y, x, b = A[:, :10].sum(axis=1) + RNG.standard_normal(100), cp.Variable(200), cp.Variable()
    g = cd.LinearModel(A, y, intercept=True) + 1e6 * cd.Quadratic(np.ones((200, 200)))
    best = minimum(cp.sum_squares(A @ x + b - y) / 200 + 0.05 * cp.norm1(x) + 5e5 * cp.sum(x) ** 2)
    assert_proves(cd.solve(g + cd.L1(0.05)), best, known_to=1e-7)


def chain(n):
    return sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csc")


def test_a_long_chain_takes_one_factorisation():
    Q, c = chain(10_000), np.full(10_000, -1e-4)
    result = cd.solve(cd.Quadratic(Q, c))
    assert_proves(result, 0.5 * c @ spsolve(Q, -c), known_to=1e-9)
    assert result.nit <= 2


def test_a_singular_chain_is_solved_or_has_no_minimiser():
    Q, c = chain(3000).tolil(), np.cos(np.arange(3000.0))
    Q[0, 0] = Q[-1, -1] = 1.0
    best = -0.5 * (np.cumsum(c - c.mean()) ** 2).sum()
    assert_proves(cd.solve(cd.Quadratic(Q, c - c.mean())), best, known_to=1e-10)
    with pytest.warns(cd.ConvergenceWarning, match="no minimiser: Q is singular"):
        cd.solve(cd.Quadratic(Q, c + 1))
