"""LinearSVC, against CVXPY and scikit-learn."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.utils.estimator_checks import parametrize_with_checks

import compositecd as cd
from compositecd.estimators import LinearSVC
from tests.reference import dataset, minimum


def objective(X, y, w, b, ceiling, fit):
    slack, scaling = cp.pos(1 - cp.multiply(2 * y - 1, X @ w + b)), fit.intercept_scaling
    slack = slack if fit.loss == "hinge" else cp.square(slack)
    return cp.sum(cp.multiply(ceiling, slack)) + (cp.sum_squares(w) + cp.square(b / scaling)) / 2


def error(fit, X, y, ceiling):
    """The objective at the fit and its minimum."""
    b = cp.Variable() if fit.fit_intercept else 0.0
    best = minimum(objective(X, y, cp.Variable(X.shape[1]), b, ceiling, fit))
    return objective(X, y, fit.coef_[0], fit.intercept_[0], ceiling, fit).value, best


@pytest.mark.parametrize("shape", [(30, 60), (1500, 8)], ids=["wide", "tall"])
@pytest.mark.parametrize("density", [1.0, 0.3])
@pytest.mark.parametrize(
    "options",
    [{"C": 0.1}, {"C": 100.0, "intercept_scaling": 5.0}, {"fit_intercept": False}],
    ids=str,
)
def test_the_gap_certifies_the_primal(shape, density, options):
    X, y = dataset(cd.Logistic(), *shape, density=density)
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    fit = LinearSVC(**options).fit(X, y, weights)
    value, best = error(fit, X, y, fit.C * weights)
    assert value == pytest.approx(best, rel=1.1e-6)
    assert fit.result_.fun == pytest.approx(value, rel=1e-9)
    assert value - fit.dual_gap_[0] <= best * (1 + 1e-8)
    assert ((fit.dual_coef_ >= 0) & (fit.dual_coef_ <= fit.C * weights)).all()
    np.testing.assert_allclose(fit.dual_coef_ * (2 * y - 1) @ X, fit.coef_, atol=1e-8)


def test_a_loose_tolerance_and_a_spent_budget_have_true_gaps():
    X, y = dataset(cd.Logistic(), 200, 80)
    value, best = error(LinearSVC(tol=0.05).fit(X, y), X, y, 1.0)
    assert best <= value <= 1.05 * best
    with pytest.warns(cd.ConvergenceWarning, match="max_iter"):
        fit = LinearSVC(max_iter=1).fit(X, y)
    assert best < error(fit, X, y, 1.0)[0] <= best + fit.dual_gap_[0]


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "hinge", "class_weight": {0: 3.0, 1: 0.5}},
        {"loss": "squared_hinge", "class_weight": "balanced", "intercept_scaling": 2.0},
        {"loss": "squared_hinge", "penalty": "l1"},
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_parameters_mean_what_they_do_in_scikit_learn(options, classes):
    X, z = dataset(cd.Squared(), 60, 5)
    y, weights = np.digitize(z, [0.5, 1.5][: classes - 1]), np.linspace(0.5, 2, 60)
    ours = LinearSVC(0.3, tol=1e-12, **options).fit(X, y, weights)
    peer = svm.LinearSVC(C=0.3, tol=1e-9, max_iter=10**6, random_state=0, **options)
    peer.fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-4)
    np.testing.assert_allclose(ours.intercept_, peer.intercept_, atol=1e-4)


def test_empty_and_repeated_entries():
    X, y = dataset(cd.Logistic(), 40, 20, density=0.05)
    X = X.tocsr()
    halves = sparse.csr_array(
        (np.repeat(X.data / 2, 2), np.repeat(X.indices, 2), 2 * X.indptr), X.shape
    )
    value, best = error(LinearSVC(fit_intercept=False).fit(halves, y), X, y, 1.0)
    assert value == pytest.approx(best, rel=1.1e-6)
    assert len(halves.data) == 2 * len(X.data)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"C": 0}, "C must be above 0"),
        ({"loss": "log"}, "loss and penalty"),
        ({"penalty": "l1"}, "loss and penalty"),
        ({"intercept_scaling": -1}, "intercept_scaling"),
    ],
)
def test_bad_parameters_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        LinearSVC(**options).fit(np.eye(2), [0, 1])


@parametrize_with_checks([LinearSVC()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_many_short_sparse_rows(fit_intercept):
    X, y = dataset(cd.Logistic(), 1100, 400, density=0.01)
    X, y = 0.3 * X, np.where(np.arange(1100) % 3, y, 1.0)
    value, best = error(LinearSVC(fit_intercept=fit_intercept).fit(X, y), X, y, 1.0)
    assert value == pytest.approx(best, rel=1.1e-6)
    with pytest.warns(cd.ConvergenceWarning, match="max_iter"):
        assert LinearSVC(max_iter=3).fit(X, y).n_iter_ in (3, 4)  # The last sweep is finished.


def test_most_rows_lie_on_the_margin():
    rng = np.random.default_rng(0)
    levels = rng.integers(0, 3, (1500, 2))
    X = np.column_stack([np.eye(3)[levels[:, 0]], np.eye(3)[levels[:, 1]]])
    y = (rng.random(1500) < 0.3 + 0.25 * levels[:, 0]).astype(float)
    value, best = error(LinearSVC().fit(X, y), X, y, 1.0)
    assert value == pytest.approx(best, rel=1.1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("shape", "density"), [((30, 60), 1.0), ((1100, 400), 0.01)])
def test_a_wide_squared_hinge_through_its_dual(shape, density, weighted):
    X, y = dataset(cd.Logistic(), *shape, density=density)
    weights = np.arange(len(y)) % 3 if weighted else None
    fit = LinearSVC(0.5, loss="squared_hinge").fit(X, y, weights)
    value, best = error(fit, X, y, 0.5 * weights if weighted else 0.5)
    assert value == pytest.approx(best, rel=1.1e-6)
    assert fit.result_.fun == pytest.approx(value, rel=1e-9)
    assert fit.dual_gap_[0] <= 1.1e-6 * value
