"""An estimator never drops an offset, and never reads a masked entry."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.optimize
import sklearn
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import compositecd as cd
from compositecd import estimators
from compositecd.estimators import CompositeRegressor, CompositeRegressorCV

pytestmark = pytest.mark.usefixtures("interpreted")

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 2))
OFFSET = 2.0 - 0.7 * X[:, 0] + 0.3 * rng.normal(size=120)  # Without it, the slope looks like 0.
Y = rng.poisson(np.exp(0.7 * X[:, 0] + OFFSET))
DESIGN = np.column_stack([X, np.ones(120)])
BEST = scipy.optimize.root(lambda b: (np.exp(DESIGN @ b + OFFSET) - Y) @ DESIGN, [0.7, 0, 0]).x
RATE = np.exp(DESIGN @ BEST)
FRAME = pd.DataFrame({"a": X[:, 0], "exposure": OFFSET, "b": X[:, 1]})
GRID = {"penalty__strength": [100.0, 0.001]}

TABLES = {
    "first": (lambda: np.column_stack([OFFSET, X]), 0),
    "middle": (lambda: FRAME.to_numpy(), 1),
    "last": (lambda: np.column_stack([X, OFFSET]), -1),
    "lists": (lambda: FRAME.to_numpy().tolist(), np.int64(1)),
    "pandas": (lambda: FRAME, "exposure"),
    "pandas, by position": (lambda: FRAME.set_axis([1, 2, 0], axis=1), 1),
    "polars": (lambda: pl.DataFrame(dict(FRAME.items())), "exposure"),
    "coo": (lambda: sparse.coo_array(FRAME.to_numpy()), 1),
    "csr matrix": (lambda: sparse.csr_matrix(FRAME.to_numpy()), -2),
    "dask": (lambda: da.from_array(FRAME.to_numpy(), (50, 2)), 1),
}


def poisson(**params):
    return CompositeRegressor(cd.Poisson(), **{"penalty": None} | params)


@pytest.mark.parametrize("kind", TABLES)
def test_an_offset_column_gives_the_maximum_likelihood(kind):
    make, column = TABLES[kind]
    model = poisson(offset_column=column).fit(make(), Y)
    np.testing.assert_allclose([*model.coef_, model.intercept_], BEST, atol=1e-6)
    np.testing.assert_allclose(model.predict(make()), RATE * np.exp(OFFSET), rtol=1e-5)
    assert model.n_features_in_ == 3


def test_an_offset_column_travels_through_searches_and_pipelines():
    model = poisson(penalty=cd.L1(1.0), offset_column="exposure")
    assert GridSearchCV(model, GRID, cv=2).fit(FRAME, Y).best_estimator_.coef_[0] > 0.6
    tuned = CompositeRegressorCV(
        cd.Poisson(), strengths=GRID["penalty__strength"], scoring="r2", cv=2, offset_column=0
    )
    first = make_column_transformer(("passthrough", ["exposure"]), remainder="passthrough")
    pipeline = make_pipeline(first, tuned).fit(FRAME, Y)
    assert tuned.coef_[0] == pytest.approx(BEST[0], abs=0.01)
    assert pipeline.score(FRAME, Y) == pytest.approx(r2_score(Y, RATE * np.exp(OFFSET)), abs=1e-3)


@pytest.mark.parametrize(
    "model", [poisson(), CompositeRegressorCV(cd.Poisson(), strengths=[0.0], cv=2)], ids=["", "cv"]
)
def test_a_model_fitted_with_an_offset_needs_one(model):
    model.fit(X, Y, offset=OFFSET)
    for call in (lambda: model.predict(X), lambda: model.score(X, Y)):
        with pytest.raises(ValueError, match=r"fitted with offset=.*offset_column="):
            call()
    np.testing.assert_allclose(model.predict(X, offset=0), RATE, rtol=1e-5)
    expected = r2_score(Y, RATE * np.exp(OFFSET))
    assert model.score(X, Y, offset=OFFSET[:, None]) == pytest.approx(expected, rel=1e-5)
    assert model.fit(X, Y).predict(X).mean() == pytest.approx(Y.mean())


def test_a_search_scores_with_the_offset_or_not_at_all():
    model = poisson(penalty=cd.L1(1.0))
    with pytest.raises(ValueError, match="fitted with offset="):
        cross_val_score(model, X, Y, cv=2, params={"offset": OFFSET}, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(offset=True).set_score_request(offset=True)
        assert GridSearchCV(model, GRID, cv=2).fit(X, Y, offset=OFFSET).best_index_ == 1


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
def test_a_search_that_would_score_without_the_offset_picks_nothing(scoring):
    search = GridSearchCV(poisson(penalty=cd.L1(1.0)), GRID, cv=2, scoring=scoring)
    with pytest.raises(ValueError, match=r"(?s)fits failed.*name it with offset_column="):
        search.fit(X, Y, offset=OFFSET)
    with pytest.raises(ValueError, match="offset_column="):
        piped = {"compositeregressor__offset": OFFSET}
        cross_val_score(make_pipeline(poisson()), X, Y, cv=2, scoring=scoring, params=piped)


def test_a_scorer_may_find_the_offset_itself():
    def scoring(model, table, y):
        return model.score(table, y, offset=OFFSET[table.index])

    search = GridSearchCV(poisson(penalty=cd.L1(1.0)), GRID, cv=2, scoring=scoring)
    assert search.fit(FRAME[["a", "b"]], Y, offset=OFFSET).best_index_ == 1


def test_several_targets_share_an_offset():
    y = X @ [[1.0, 2.0], [3.0, 4.0]] + OFFSET[:, None]
    by_column = CompositeRegressor(penalty=None, offset_column=1).fit(FRAME, y)
    by_argument = CompositeRegressor(penalty=None).fit(X, y, offset=OFFSET)
    np.testing.assert_allclose([by_column.predict(FRAME), by_argument.predict(X, OFFSET)], [y, y])


@pytest.mark.parametrize(
    "column, table, words",
    [
        ("exposure", X, "X has no names"),
        ("time", FRAME, "must name one column"),
        (3, FRAME, "X has 3 columns"),
        (1.0, FRAME, "a name or a position"),
        (0, X[:, :1], "a column beside"),
        (1, FRAME.assign(exposure=-np.inf), "infinity.*exposure"),
        (1, FRAME.assign(exposure="long").astype({"exposure": object}), "'exposure' holds text"),
    ],
)
def test_a_bad_offset_column_is_named(column, table, words):
    with pytest.raises((TypeError, ValueError), match=words):
        poisson(offset_column=column).fit(table, Y)


def test_an_offset_comes_from_one_place():
    model = poisson(offset_column=1).fit(FRAME, Y)
    for call in (lambda: model.fit(FRAME, Y, offset=OFFSET), lambda: model.predict(FRAME, 0)):
        with pytest.raises(ValueError, match="takes no offset="):
            call()


def masked(array):
    array = np.ma.array(array, mask=False)
    array[3] = np.ma.masked
    return array


@pytest.mark.parametrize("name", estimators.__all__)
def test_masked_entries_are_refused(name):
    model, whole, y = getattr(estimators, name)(), np.rint(3 * X).astype(int), Y % 2
    with pytest.raises(ValueError, match="y has masked entries"):
        model.fit(X, masked(y))
    with pytest.raises(ValueError, match="X has masked entries"):
        model.fit(masked(whole), y)


def test_masks_are_seen_wherever_they_hide():
    whole = np.rint(3 * X).astype(int)
    model = estimators.Lasso(0.1).fit(np.ma.array(whole, mask=False), np.ma.array(Y))
    survival = np.array([(True, t) for t in Y + 1.0], [("event", bool), ("time", float)])
    for call in (
        lambda: model.predict(masked(whole)),
        lambda: model.score(whole, masked(Y)),
        lambda: model.fit(da.from_array(X), da.from_array(masked(Y))),
        lambda: estimators.LassoCV().fit(X, Y, groups=masked(Y)),
        lambda: CompositeRegressor(cd.Cox(), fit_intercept=False).fit(X, masked(survival)),
    ):
        with pytest.raises(ValueError, match="has masked entries"):
            call()
