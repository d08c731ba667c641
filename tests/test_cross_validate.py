import threading

import attrs
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics, model_selection

import compositecd as cd
from compositecd.crossval import subsets, validation
from compositecd.crossval.folds import make_folds
from compositecd.crossval.parallel import run_all
from compositecd.engine.monitor import Bar
from tests.reference import dataset

GRID = np.geomspace(0.2, 0.005, 6)
LOSSES = {
    cd.Squared: lambda z, y: (z - y) ** 2 / 2,
    cd.Logistic: lambda z, y: np.logaddexp(0, z) - y * z,
    cd.Poisson: lambda z, y: np.exp(z) - y * z,
}


def splits(rows, folds=3):
    return list(model_selection.KFold(folds, shuffle=True, random_state=0).split(np.empty(rows)))


def by_hand(g, folds, strengths):
    """Each fold as a user would do it: slice, solve, and take the mean loss in NumPy."""
    weights = np.ones(len(g.y)) if g.weights is None else g.weights
    offset = np.zeros(len(g.y)) if g.offset is None else g.offset
    scores = np.empty((len(folds), len(strengths)))
    for k, (train, test) in enumerate(folds):
        own = attrs.evolve(
            g, X=g.X[train], y=g.y[train], weights=weights[train], offset=offset[train]
        )
        for j, strength in enumerate(strengths):
            fit = cd.solve(own + cd.L1(strength), tol=1e-10)
            z = g.X[test] @ fit.x + fit.intercept + offset[test]
            scores[k, j] = np.average(LOSSES[type(g.loss)](z, g.y[test]), weights=weights[test])
    return scores


def recorder():
    seen = []
    return seen, lambda estimator, X, y: seen.append(estimator.coef_.copy()) or 0.0


@pytest.mark.parametrize("copies", [True, False])
@pytest.mark.parametrize(
    ("loss", "rows", "density", "intercept"),
    [
        (cd.Squared(), 40, 1.0, True),
        (cd.Squared(), 600, 1.0, True),  # Tall enough for pooled moments.
        (cd.Squared(), 600, 1.0, False),
        (cd.Squared(), 900, 0.4, True),
        (cd.Logistic(), 90, 1.0, True),
        (cd.Poisson(), 90, 1.0, True),
    ],
)
def test_scores_are_those_of_separate_fits(loss, rows, density, intercept, copies, monkeypatch):
    if not copies:
        monkeypatch.setattr(subsets, "_MOST_COPIED", 0)
    X, y = dataset(loss, rows, 8, density=density)
    rng = np.random.default_rng(0)
    g = cd.LinearModel(
        X, y, loss, weights=rng.integers(0, 4, rows), offset=0.2 * rng.standard_normal(rows),
        intercept=intercept, standardize=True,
    )  # fmt: skip
    found = cd.cross_validate(g + cd.L1(1.0), GRID, cv=splits(rows), tol=1e-9)
    np.testing.assert_allclose(found.scores, by_hand(g, splits(rows), GRID), rtol=2e-4)
    best = cd.solve(g + cd.L1(found.best_strength), tol=1e-10)
    assert found.success
    assert found.best.fun == pytest.approx(best.fun, rel=1e-8)
    assert (g + cd.L1(found.best_strength))(found.best.x, found.best.intercept) == pytest.approx(
        best.fun, rel=1e-8
    )


@pytest.mark.parametrize("trouble", ["exact fit", "far column", "constant and repeated columns"])
def test_pooled_moments_keep_the_certificate_true(trouble):
    X, y = dataset(cd.Squared(), 800, 5)
    if trouble == "exact fit":
        y = X @ np.arange(5.0)
    elif trouble == "far column":
        X[:, 0] += 1e11
    else:
        X[:, 1], X[:, 2] = 0.1, X[:, 3]
    g = cd.LinearModel(X, y, intercept=True, standardize=True)
    found = cd.cross_validate(g + cd.L1(1.0), [1e-2, 1e-7], cv=3)
    direct = cd.path(g + cd.L1(1.0), [1e-2, 1e-7])
    np.testing.assert_allclose(found.path.fun, direct.fun, rtol=2e-6)


@pytest.mark.parametrize("rows", [45, 900])
def test_held_out_rows_do_not_reach_a_folds_fit(rows):
    X, y = dataset(cd.Squared(), rows, 6)
    folds, fits = splits(rows), []
    for factor in (1.0, 50.0):
        X[folds[0][1]] *= factor
        y[folds[0][1]] *= factor
        seen, scorer = recorder()
        f = cd.LinearModel(X, y, intercept=True, standardize=True) + cd.L1(1.0)
        found = cd.cross_validate(f, 7, cv=folds, scoring=scorer, threads=1)
        fits.append((np.array(seen[:7]), found.fold_strengths[0], found.strengths))
    np.testing.assert_array_equal(fits[0][0], fits[1][0])
    np.testing.assert_array_equal(fits[0][1], fits[1][1])
    assert fits[1][2][0] > 2 * fits[0][2][0]
    assert not fits[0][0][0].any() and fits[0][0][1].any()


def test_grids_have_one_span_even_if_only_the_folds_are_wide():
    X, y = dataset(cd.Squared(), 24, 20)
    f = cd.LinearModel(X, y, intercept=True) + cd.L1(1.0)
    own, shared = (cd.cross_validate(f, 5, cv=3, shared_grid=each) for each in (False, True))
    np.testing.assert_allclose(own.strengths, cd.path(f, 5).strengths)
    np.testing.assert_allclose(own.fold_strengths[:, -1] / own.fold_strengths[:, 0], 1e-3)
    np.testing.assert_array_equal(shared.fold_strengths, np.tile(shared.strengths, (3, 1)))


def test_the_two_choices():
    X, y = dataset(cd.Squared())
    found = cd.cross_validate(cd.LinearModel(X, y) + cd.L1(1.0), [0.01, 1.0, 0.1, 0.3], cv=2)
    scores = np.array([[2.0, 9.0, 1.0, 2.5], [3.0, 9.0, 3.0, 3.3]])
    found = attrs.evolve(found, scores=scores, fold_weights=np.ones(2))
    np.testing.assert_allclose(found.standard_error, scores.std(axis=0, ddof=1) / np.sqrt(2))
    for each in found, attrs.evolve(found, scores=-scores, greater_is_better=True):
        assert (each.best_strength, each.one_se_strength) == (0.1, 0.3)
        np.testing.assert_array_equal(each.one_se.x, found.path.x[3])


def test_default_folds_share_out_classes_and_keep_groups_whole():
    y, groups = np.repeat([0, 1], [95, 5]), np.arange(100) // 7
    assert [y[test].sum() for _, test in make_folds(5, None, y, None, 0)] == [1] * 5
    folds = make_folds(4, None, y, groups, 0)
    assert all(not set(groups[train]) & set(groups[test]) for train, test in folds)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    assert np.ptp([len(test) for _, test in folds]) <= 7


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.TimeSeriesSplit(3),
        model_selection.ShuffleSplit(2, random_state=0),
        [(np.r_[0:300, 0:100], np.arange(500) >= 300)],  # Repeated rows, and a mask.
    ],
)
def test_folds_that_are_not_a_partition(cv):
    X, y = dataset(cd.Squared(), 500, 5)
    g = cd.LinearModel(X, y, intercept=True)
    found = cd.cross_validate(g + cd.L1(1.0), GRID, cv=cv, tol=1e-9)
    folds = list(cv.split(X)) if hasattr(cv, "split") else cv
    np.testing.assert_allclose(found.scores, by_hand(g, folds, GRID), rtol=1e-4)


def test_scorers_see_labels_probabilities_offsets_and_weights():
    X, y = dataset(cd.Logistic(), 90, 6)
    offset, weights = np.linspace(-1, 1, 90), np.arange(90) % 3 + 1.0
    g = cd.LinearModel(X, 2 * y - 1, cd.Logistic(), offset=offset, weights=weights, intercept=True)
    plain, scored, area = (
        cd.cross_validate(g + cd.L1(1.0), GRID, cv=splits(90), scoring=scoring)
        for scoring in (None, "neg_log_loss", "roc_auc")
    )
    np.testing.assert_allclose(-scored.scores, plain.scores, rtol=1e-9)
    assert scored.best_index == plain.best_index
    train, test = splits(90)[0]
    own = attrs.evolve(g, X=X[train], y=y[train], offset=offset[train], weights=weights[train])
    z = X[test] @ cd.solve(own + cd.L1(GRID[3])).x + offset[test]
    expected = metrics.roc_auc_score(y[test], z, sample_weight=weights[test])
    assert area.scores[0, 3] == pytest.approx(expected)


def test_a_regression_on_zeros_and_ones_is_scored_as_a_regression():
    X, y = dataset(cd.Logistic(), 60, 6)
    f = cd.LinearModel(X, y, intercept=True) + cd.L1(1.0)
    scored = cd.cross_validate(f, GRID, scoring="neg_mean_squared_error")
    np.testing.assert_allclose(scored.scores, -2 * cd.cross_validate(f, GRID).scores)


def test_several_outputs():
    X, z = dataset(cd.Squared(), 90, 6)
    labels = np.array(["low", "mid", "high"])[np.digitize(z, np.quantile(z, [0.3, 0.7]))]
    f = cd.LinearModel(X, labels, cd.Multinomial(), intercept=True) + cd.L1(1.0)
    scored = cd.cross_validate(f, GRID, cv=3, scoring="neg_log_loss")
    np.testing.assert_allclose(-scored.scores, cd.cross_validate(f, GRID, cv=3).scores, rtol=1e-9)
    tasks = [z, X[:, 0] - z]
    joint, *apart = (
        cd.cross_validate(cd.LinearModel(X, y) + cd.L1(1.0), GRID, cv=splits(90), tol=1e-10).scores
        for y in (np.column_stack(tasks), *tasks)
    )
    np.testing.assert_allclose(joint, sum(apart), rtol=1e-4)


def test_cox_is_scored_by_what_held_out_rows_add_to_the_partial_likelihood():
    X, z = dataset(cd.Squared(), 60, 4)
    rng = np.random.default_rng(0)
    time, event = rng.exponential(np.exp(-z)), rng.random(60) < 0.7

    def loss(x, rows):
        risk, t = np.exp(X[rows] @ x), time[rows]
        return np.log((t >= t[:, None]) @ risk / risk)[event[rows]].sum()

    f = cd.LinearModel(X, np.column_stack([time, event]), cd.Cox()) + cd.L1(1.0)
    found = cd.cross_validate(f, [0.05], cv=splits(60), tol=1e-10)
    train, test = splits(60)[0]
    own = cd.LinearModel(X[train], np.column_stack([time, event])[train], cd.Cox())
    x = cd.solve(own + cd.L1(0.05), tol=1e-10).x
    added = [loss(point, slice(None)) - loss(point, train) for point in (x, 0 * x)]
    assert found.scores[0, 0] == pytest.approx((added[0] - added[1]) / len(test), rel=1e-4)


def test_threads_and_containers_do_not_change_the_scores(monkeypatch):
    monkeypatch.setattr(validation, "_WORTH_THREADS", 0)
    X, y = dataset(cd.Squared(), 60, 30)
    frame = pd.DataFrame(X).add_prefix("c")
    serial, *others = (
        cd.cross_validate(cd.LinearModel(table, y) + cd.L1(1.0), GRID, threads=threads, tol=1e-10)
        for table, threads in ((X, 1), (X, 4), (sparse.csr_array(X), 2), (frame, 2))
    )
    np.testing.assert_array_equal(others[0].scores, serial.scores)
    for other in others:
        np.testing.assert_allclose(other.scores, serial.scores, rtol=1e-4)
    assert others[-1].best.names == list(frame.columns)


def test_an_error_in_one_fold_stops_the_others():
    X, y = dataset(cd.Squared())
    running, ended = threading.Event(), []

    def endless():
        f = cd.LinearModel(X, y) + cd.L1(0.1)
        try:
            cd.solve(f, selector=cd.Cyclic(), tol=0, max_time=60, callback=lambda _: running.set())
        except KeyboardInterrupt:
            ended.append(True)

    def failing():
        running.wait()
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        run_all([endless, failing], 2, Bar(False, ""))
    assert ended


def test_unfinished_fits_give_one_warning():
    X, y = dataset(cd.Squared())
    with pytest.warns(cd.ConvergenceWarning, match="4 of 4 paths") as caught:
        found = cd.cross_validate(cd.LinearModel(X, y) + cd.L1(1.0), GRID, cv=3, max_updates=1)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert not found.success


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": 41}, "only 40 rows"),
        ({"cv": "loo"}, "cv must be a number"),
        ({"cv": iter([])}, "no folds"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "both trains on row 2"),
        ({"cv": [([0, 1], [40])]}, "positions from 0 to 39"),
        ({"cv": [([0, 1], [])]}, "held-out rows are empty"),
        ({"groups": np.zeros(40)}, "only 1 groups"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"scoring": metrics.r2_score}, "make_scorer"),
        ({"scoring": lambda *_: np.nan}, "score is NaN"),
        ({"tolerance": 1e-3}, "tolerance"),
    ],
)
def test_bad_options_are_named(options, message):
    X, y = dataset(cd.Squared())
    with pytest.raises((TypeError, ValueError), match=message):
        cd.cross_validate(cd.LinearModel(X, y) + cd.L1(1.0), 3, **options)


def test_only_a_linear_model_has_rows():
    with pytest.raises(TypeError, match="one LinearModel"):
        cd.cross_validate(cd.Quadratic(np.eye(2), np.ones(2)) + cd.L1(1.0))
