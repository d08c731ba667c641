import pickle
import tracemalloc

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import exceptions, linear_model
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import compositecd as cd
from compositecd import estimators as ours
from compositecd.estimators import fitting
from tests.reference import dataset

X, Y = dataset(cd.Squared(), 90, 8)
WEIGHTS = np.arange(90) % 4 + 0.5
LABELS = {
    2: np.where(Y > 1.4, "yes", "no"),
    3: np.array([7, -2, 3])[np.digitize(Y, np.quantile(Y, [0.2, 0.6]))],
}
EXACT = {"tol": 1e-12, "max_iter": 100_000}


def assert_same_fit(model, peer, *more, atol=1e-5):
    for name in ("coef_", "intercept_", *more):
        assert np.shape(getattr(model, name)) == np.shape(getattr(peer, name)), name
        np.testing.assert_allclose(getattr(model, name), getattr(peer, name), 1e-5, atol)


@pytest.mark.parametrize("y", [Y, np.column_stack([Y, X[:, 0] - Y])], ids=["one", "two"])
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("Lasso", {"alpha": 0.05}),
        ("Lasso", {"alpha": 0.05, "positive": True}),
        ("ElasticNet", {"alpha": 0.1, "l1_ratio": 0.3}),
        ("ElasticNet", {"alpha": 0.1, "fit_intercept": False}),
    ],
)
def test_least_squares_agrees_with_scikit_learn(name, params, y):
    model = getattr(ours, name)(**params).fit(X, y, WEIGHTS)
    peer = getattr(linear_model, name)(**params, **EXACT).fit(X, y, WEIGHTS)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-6)
    np.testing.assert_allclose(model.predict(X), peer.predict(X), atol=1e-5)


def test_group_lasso_of_single_columns_is_the_multi_task_lasso():
    y = np.column_stack([Y, X[:, 0] - Y])
    peer = linear_model.MultiTaskLasso(0.1, **EXACT).fit(X, y)
    assert_same_fit(ours.GroupLasso(1, 0.1).fit(X, y), peer)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "params",
    [
        {"C": 0.3},
        {"C": 0.3, "class_weight": "balanced", "fit_intercept": False},
        {"penalty": "elasticnet", "l1_ratio": 0.6, "C": 0.1},
    ],
)
def test_logistic_regression_agrees_with_scikit_learn(params, classes):
    y, solver = LABELS[classes], "saga" if "l1_ratio" in params else "lbfgs"
    model = ours.LogisticRegression(**params).fit(X, y, WEIGHTS)
    # The peer goes by l1_ratio alone.
    params = {name: value for name, value in params.items() if name != "penalty"}
    peer = linear_model.LogisticRegression(**params, solver=solver, random_state=0, **EXACT)
    peer.fit(X, y, WEIGHTS)
    np.testing.assert_allclose(model.coef_, peer.coef_, atol=1e-4)
    np.testing.assert_allclose(model.predict_log_proba(X), peer.predict_log_proba(X), atol=1e-3)
    np.testing.assert_array_equal(model.predict(X), peer.predict(X))


def test_penalty_overrides_l1_ratio_and_c():
    fits = [
        ours.LogisticRegression(**params).fit(X, LABELS[2])
        for params in ({"penalty": "l1"}, {"l1_ratio": 1}, {"penalty": None}, {"C": np.inf})
    ]
    assert_same_fit(fits[0], fits[1])
    assert_same_fit(fits[2], fits[3])
    assert np.abs(fits[0].coef_).sum() < np.abs(fits[2].coef_).sum()


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("LassoCV", {"alphas": 12}),
        ("LassoCV", {"alphas": [0.01, 0.3, 0.1], "cv": 4, "positive": True}),
        ("ElasticNetCV", {"alphas": 8, "l1_ratio": [0.2, 0.9], "eps": 0.01}),
    ],
)
def test_cross_validated_least_squares_agrees_with_scikit_learn(name, params):
    model = getattr(ours, name)(**params, tol=1e-11).fit(X, Y, WEIGHTS)
    peer = getattr(linear_model, name)(**params, **EXACT).fit(X, Y, WEIGHTS)
    assert_same_fit(model, peer, "alpha_", "alphas_", "mse_path_")


@pytest.mark.parametrize("classes", [2, 3])
def test_cross_validated_logistic_regression_agrees_with_scikit_learn(classes):
    params = {"Cs": [0.01, 0.1, 1, 10], "l1_ratios": (0,), "scoring": "neg_log_loss", "cv": 3}
    model = ours.LogisticRegressionCV(**params, tol=1e-11).fit(X, LABELS[classes], WEIGHTS)
    peer = linear_model.LogisticRegressionCV(**params, use_legacy_attributes=False, **EXACT)
    peer.fit(X, LABELS[classes], WEIGHTS)
    assert_same_fit(model, peer, "C_", "Cs_", "l1_ratio_", "scores_", "coefs_paths_", atol=1e-3)


def test_classes_are_balanced_within_each_fold():
    y, folds = LABELS[2], [(np.arange(20), np.arange(20, 90))]
    tuned = ours.LogisticRegressionCV(Cs=[0.5], cv=folds, class_weight="balanced", tol=1e-11)
    alone = ours.LogisticRegression(C=0.5, class_weight="balanced").fit(X[:20], y[:20])
    np.testing.assert_allclose(tuned.fit(X, y).coefs_paths_[0, 0, 0, :, :-1], alone.coef_, 1e-4)


def test_groups_and_the_one_standard_error_rule():
    groups = np.arange(90) // 10
    model = ours.LassoCV(alphas=20, cv=3, select="one_se").fit(X, Y, groups=groups)
    given = ours.LassoCV(alphas=20, cv=list(GroupKFold(3).split(X, Y, groups))).fit(X, Y)
    np.testing.assert_array_equal(model.mse_path_, given.mse_path_)
    mean, best = given.mse_path_.mean(axis=1), given.mse_path_.mean(axis=1).argmin()
    bar = mean[best] + given.mse_path_[best].std(ddof=1) / np.sqrt(3)
    assert model.alpha_ == given.alphas_[mean <= bar].max() > given.alpha_
    assert_same_fit(model, ours.Lasso(model.alpha_).fit(X, Y))


def test_general_cross_validation_agrees_with_a_grid_search():
    grid, cv = [0.2, 0.05, 0.01], StratifiedKFold(3)
    penalty = cd.L1(1.0) + cd.L2(0.1)
    params = {"penalty": penalty, "class_weight": "balanced", "standardize": True, "tol": 1e-10}
    tuned = ours.CompositeClassifierCV(
        strengths=grid, vary="penalty__left", cv=cv, scoring="neg_log_loss", **params
    )
    tuned = clone(tuned).fit(X, LABELS[3])
    search = GridSearchCV(
        ours.CompositeClassifier(**params), {"penalty__left__strength": grid}, cv=cv,
        scoring="neg_log_loss",
    ).fit(X, LABELS[3])  # fmt: skip
    np.testing.assert_allclose(tuned.cv_result_.mean, search.cv_results_["mean_test_score"], 1e-4)
    assert_same_fit(tuned, search.best_estimator_)
    assert penalty.left.strength == 1.0


def test_predictions_are_on_the_scale_of_y():
    X, y = dataset(cd.Poisson(), 90, 8)
    exposure = np.linspace(0.5, 2, 90)
    model = ours.CompositeRegressor(cd.Poisson(), cd.L2(0.1)).fit(X, y, offset=np.log(exposure))
    peer = linear_model.PoissonRegressor(alpha=0.1 / exposure.mean(), tol=1e-10, max_iter=1000)
    rate = peer.fit(X, y / exposure, exposure).predict(X)
    np.testing.assert_allclose(model.predict(X, np.log(exposure)), rate * exposure, rtol=1e-5)


def test_cox_takes_a_structured_y():
    y = np.rec.fromarrays([np.arange(90) % 4 > 0, np.exp(-Y)], names="event,time")
    model = ours.CompositeRegressorCV(cd.Cox(), strengths=[0.1, 0.01], fit_intercept=False, cv=3)
    fit = cd.solve(cd.LinearModel(X, y, cd.Cox()) + cd.L1(model.fit(X, y).strength_), tol=1e-10)
    np.testing.assert_allclose(model.coef_, fit.x, atol=1e-4)


@attrs.frozen
class Exponential(cd.Loss):
    rate: float = 1.0

    def value(self, z, y):
        return np.exp(-self.rate * y * z)

    def derivative(self, z, y):
        return -self.rate * y * self.value(z, y)


def test_a_users_loss_is_fitted_to_each_class_against_the_rest():
    model = ours.CompositeClassifier(Exponential(), cd.L2(0.1)).set_params(loss__rate=0.5)
    with cd.interpreted():
        model = pickle.loads(pickle.dumps(clone(model).fit(X[:30, :3], LABELS[3][:30])))
        g = cd.LinearModel(
            X[:30, :3], 2 * (LABELS[3][:30] == 7) - 1, Exponential(0.5), intercept=True
        )
        np.testing.assert_allclose(model.coef_[2], cd.solve(g + cd.L2(0.1)).x, atol=2e-3)
    assert not hasattr(model, "predict_proba")


def test_two_classes_have_one_row_even_with_a_multinomial_loss():
    model = ours.CompositeClassifier(cd.Multinomial(), cd.L2(0.2)).fit(X, LABELS[2])
    binary = ours.CompositeClassifier(cd.Logistic(), cd.L2(0.1)).fit(X, LABELS[2])
    assert_same_fit(model, binary)
    np.testing.assert_allclose(model.predict_proba(X), binary.predict_proba(X), atol=1e-5)


def test_a_named_method_runs_in_a_pipeline():
    model = ours.CompositeRegressor(selector=cd.Cyclic(), tol=1e-10)
    pipeline = make_pipeline(StandardScaler(), model)
    pipeline.set_params(compositeregressor__penalty__strength=0.05)
    peer = make_pipeline(StandardScaler(), linear_model.Lasso(0.05, **EXACT))
    np.testing.assert_allclose(cross_val_score(pipeline, X, Y), cross_val_score(peer, X, Y), 1e-4)
    assert "Cyclic" in pipeline.fit(X, Y)[-1].result_.method


def test_a_warm_start_begins_at_the_last_answer():
    model = ours.LogisticRegression(warm_start=True, tol=1e-5).fit(X, LABELS[3])
    first = model.result_.nit
    assert model.fit(X, LABELS[3]).result_.nit < first
    assert model.fit(X[:, :3], LABELS[2]).coef_.shape == (1, 3)


def test_running_out_of_iterations_warns_as_both_libraries_do():
    with pytest.warns(exceptions.ConvergenceWarning, match="raise max_iter") as caught:
        ours.Lasso(1e-3, max_iter=0).fit(X, Y)
    assert issubclass(caught[0].category, cd.ConvergenceWarning)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csc_array])
def test_fit_and_predict_do_not_copy_x(form):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((500, 2000))
    table, y = form(values), values[:, 0] + rng.standard_normal(500)
    ours.Lasso(0.3).fit(table, y).predict(table)
    tracemalloc.start()
    model = ours.Lasso(0.3).fit(table, y)
    model.predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * values.nbytes


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (ours.Lasso(-1), Y, "alpha must be at least 0"),
        (ours.Lasso(max_iter=1.5), Y, "max_iter"),
        (ours.Lasso(n_jobs=0), Y, "n_jobs"),
        (ours.Lasso(fit_intercept="no"), Y, "fit_intercept"),
        (ours.Lasso(), Y[:5], "y has shape"),
        (ours.ElasticNet(l1_ratio=2), Y, "l1_ratio"),
        (ours.LassoCV(select="min"), Y, "select"),
        (ours.LassoCV(alphas=[1, -1]), Y, "alphas"),
        (ours.LogisticRegression(C=0), LABELS[2], "C must be above 0"),
        (ours.LogisticRegression("l3"), LABELS[2], "penalty"),
        (ours.LogisticRegression(class_weight={"Yes": 2}), LABELS[2], "class_weight names"),
        (ours.LogisticRegression(), Y, "continuous"),
        (ours.LogisticRegression(), [*LABELS[2][1:], None], "missing label .* row 89"),
        (ours.CompositeRegressor(penalty=cd.L1), Y, "penalty must be an instance"),
        (ours.CompositeRegressor(loss="huber"), Y, "loss must be an instance"),
        (ours.CompositeClassifierCV(cd.Logistic()), LABELS[3], "Multinomial"),
        (ours.CompositeRegressorCV(vary="left"), Y, "vary must be one of"),
    ],
)
def test_bad_parameters_are_named(model, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, y)


def test_an_unknown_nested_parameter_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"penalty__alpha.*strength"):
        ours.CompositeRegressor().set_params(penalty__alpha=1)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_ridge_is_solved_among_the_rows(classes, fit_intercept, monkeypatch):
    rng = np.random.default_rng(0)
    wide, y = rng.standard_normal((30, 200)) + 2.0, np.arange(30) % classes
    wide[1] = wide[0]
    solved = []
    monkeypatch.setattr(
        fitting, "solve", lambda *a, **k: solved.append(cd.solve(*a, **k)) or solved[-1]
    )
    model = ours.LogisticRegression(fit_intercept=fit_intercept, tol=1e-10)
    peer = linear_model.LogisticRegression(fit_intercept=fit_intercept, solver="newton-cg", **EXACT)
    assert_same_fit(model.fit(wide, y, WEIGHTS[:30]), peer.fit(wide, y, WEIGHTS[:30]), atol=1e-3)
    assert [result.nit for result in solved] == [0]


@pytest.mark.parametrize(
    "model", [ours.LinearSVC(), ours.LinearSVC(loss="squared_hinge"), ours.LogisticRegression()]
)
def test_a_large_frames_missing_value_is_named(model):
    frame = pd.DataFrame(np.ones((100, 700))).add_prefix("c")
    frame.iloc[3, 5] = np.nan
    with pytest.raises(ValueError, match="row 3, column 'c5'"):
        model.fit(frame, np.arange(100) % 2)


def test_numbered_folds_leave_out_rows_without_weight():
    counted = np.arange(90) >= 30
    weighted = ours.LassoCV(alphas=5, cv=3).fit(X, Y, counted)
    assert_same_fit(weighted, ours.LassoCV(alphas=5, cv=3).fit(X[30:], Y[30:]), "mse_path_")
    found, dropped = (
        cd.cross_validate(g + cd.L1(1.0), 5, tol=1e-10).scores
        for g in (cd.LinearModel(X, Y, weights=counted), cd.LinearModel(X[30:], Y[30:]))
    )
    np.testing.assert_allclose(found, dropped, rtol=1e-4)


def test_a_fit_that_fails_leaves_the_last_one_whole():
    model = ours.LogisticRegression().fit(X, LABELS[2])
    predicted = model.predict(X)
    with pytest.raises(ValueError, match="C must be"):
        model.set_params(C=-1).fit(X[:, :3], LABELS[3])
    np.testing.assert_array_equal(model.predict(X), predicted)
