"""X, y, weights and offset come from one evaluation of a Dask source that they share."""

import dask
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import compositecd as cd
from compositecd import estimators
from compositecd.matrices import cluster
from compositecd.workers import Workers
from tests.lazy import TABLE, TRUTH, merged, unordered

pytestmark = pytest.mark.usefixtures("interpreted")


def columns(Z):
    return Z[:, :2], *Z.T[2:]


def of_frame(frame):
    return frame[["a", "b"]], frame.y, frame.shifted, frame.w, frame.o


def rechunked():
    X, *vectors = columns(unordered())
    return X.rechunk((150, 1)), *(each.rechunk(37 * k) for k, each in enumerate(vectors, 1))


def sparse_chunks():
    X, *vectors = columns(unordered())
    return X.map_blocks(sparse.csr_array), *vectors


def filtered():
    Z = unordered()
    Z = Z[Z[:, 0] > -1]
    return Z[:, :2], *(Z[:, j] for j in range(2, 6))


SOURCES = {
    "array": lambda: columns(unordered()),
    "rechunked": rechunked,
    "sparse": sparse_chunks,
    "unknown sizes": filtered,
    "merge": lambda: of_frame(merged()),
    "optimised merge": lambda: of_frame(merged().optimize()),
}


@pytest.mark.parametrize("share", [0.25, 0.0], ids=["held", "lazy"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_model_finds_the_exact_fit(source, share, monkeypatch):
    monkeypatch.setattr(cluster, "HELD_SHARE", share)
    X, _, y, weights, offset = SOURCES[source]()
    found = cd.solve(cd.LinearModel(X, y, weights=weights, offset=offset))
    np.testing.assert_allclose(found.x, TRUTH, rtol=1e-6)


@pytest.mark.parametrize("share", [0.25, 0.0], ids=["held", "lazy"])
def test_centring_a_far_sparse_column_keeps_the_pairs(share, monkeypatch):
    monkeypatch.setattr(cluster, "HELD_SHARE", share)
    X, y, *_ = columns(unordered())
    g = cd.LinearModel((X + 1e4).map_blocks(sparse.csr_array), y, intercept=True)
    np.testing.assert_allclose(cd.solve(g).x, TRUTH, rtol=1e-6)


def test_arrays_that_each_repeat_a_shuffle_are_refused():
    frame = merged()
    X, y = frame[["a", "b"]].to_dask_array(), frame.y.to_dask_array()
    with pytest.raises(ValueError, match="X and y each run their own copy of a merge"):
        cd.solve(cd.LinearModel(X, y))


def test_a_held_source_is_loaded_once():
    loads = []
    Z = da.from_delayed(dask.delayed(lambda: loads.append(1) or TABLE)(), TABLE.shape, float)
    cd.solve(cd.LinearModel(Z[:, :2], Z[:, 2], weights=Z[:, 4]))
    assert len(loads) == 1


def test_no_piece_of_a_source_can_outlive_the_others(monkeypatch):
    """Between a loader and a pass, there is one task that a worker could lose."""
    monkeypatch.setattr(cluster, "HELD_SHARE", 0.0)
    Z = unordered()
    chunks = cd.LinearModel(np.tanh(Z[:, :2]), Z[:, 2] > 0).oracle(Workers()).chunks
    results = dask.get(chunks.graph, list(chunks.graph))
    assert {each.shape for each in results if hasattr(each, "shape")} == {(100, 6)}


@pytest.mark.parametrize("source", SOURCES)
def test_an_estimator_fits_predicts_and_scores(source):
    X, y, shifted, weights, offset = SOURCES[source]()
    model = estimators.CompositeRegressor(penalty=None).fit(X, shifted, weights, offset)
    np.testing.assert_allclose(model.coef_, TRUTH, rtol=1e-6)
    assert model.score(X, shifted, weights, offset) == pytest.approx(1)
    np.testing.assert_allclose(np.sort(model.predict(X, 0)), np.sort(y.compute()), atol=1e-6)


@pytest.mark.filterwarnings("error::UserWarning")
def test_estimators_take_a_frames_names_labels_and_offset_column():
    frame = merged()
    X, labels = frame[["a", "b"]], (frame.y > 0).map({True: "up", False: "down"}, meta=("y", str))
    model = estimators.LogisticRegression().fit(X, labels)
    assert list(model.feature_names_in_) == model.result_.names == ["a", "b"]
    assert list(model.classes_) == ["down", "up"] and model.score(X, labels) > 0.97
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="contains NaN"):
        model.predict(X.where(X > -2))
    model = estimators.CompositeRegressor(penalty=None, offset_column="o")
    model.fit(frame[["a", "o", "b"]], frame.shifted, frame.w)
    assert dict(zip(model.result_.names, model.coef_.round(6), strict=True)) == {"a": 3, "b": -2}


@pytest.mark.parametrize("source", ["array", "merge"])
def test_cross_validation_scores_an_exact_fit(source):
    X, y, *_ = SOURCES[source]()
    tried = cd.cross_validate(cd.LinearModel(X, y) + cd.L1(1.0), [1.0, 0.0], cv=2, groups=y > 0)
    assert tried.mean[1] < 1e-10 < tried.mean[0]
    model = estimators.LassoCV(alphas=[1.0, 1e-7], cv=2).fit(X, y)
    np.testing.assert_allclose(model.coef_, TRUTH, rtol=1e-5)


def test_a_y_in_memory_is_never_paired_with_rows_in_a_new_order(monkeypatch):
    monkeypatch.setattr(cluster, "HELD_SHARE", 0.0)
    with pytest.raises(ValueError, match="its rows came in another order"):
        estimators.Lasso(0.0).fit(*columns(unordered())[:2])
    steady = da.from_array(TABLE, (90, -1)) + 0.0
    model = estimators.Lasso(0.0).fit(steady[:, :2], steady[:, 2:4].rechunk((70, 1)))
    np.testing.assert_allclose(model.coef_[0], TRUTH, rtol=1e-6)
