"""Maps that fit in memory, xarray, a path's start, and consoles with few characters."""

import ast
import io
import mmap
import sys
from pathlib import Path

import attrs
import dask.array as da
import joblib
import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import xarray as xr
from scipy.special import expit

import compositecd as cd
from compositecd import estimators
from compositecd.cli import main
from compositecd.matrices import chunks
from compositecd.methods import working_set
from compositecd.methods.prox_newton import method as newton

rng = np.random.default_rng(0)
X = np.rint(3 * rng.normal(size=(60, 8)))
Y = X[:, 0] - X[:, 1] + rng.normal(size=60)
RIDGE = np.linalg.solve(X.T @ X + 60 * np.eye(8), X.T @ Y)


@pytest.fixture(params=["short", "tall"])
def large(request, tmp_path, monkeypatch, interpreted):
    """X in a file, in a type and order that need converting, and past the size that is copied."""
    monkeypatch.setattr(chunks, "LARGEST_COPY", 0)
    monkeypatch.setattr(chunks, "FEW_ROWS", 0 if request.param == "tall" else 100)
    np.save(tmp_path / "X.npy", X.astype(np.int8))
    return np.load(tmp_path / "X.npy", mmap_mode="r")


def test_a_map_that_fits_takes_any_method(large):
    f = cd.LinearModel(large, Y) + cd.L2(1.0)
    np.testing.assert_allclose(cd.solve(f, selector=cd.Random(), tol=1e-12).x, RIDGE, atol=1e-5)
    report = cd.compare(f, selectors=cd.Cyclic(), accuracies=1e-3)
    assert np.isfinite(report.cost(next(iter(report.methods)), 1e-3)).all()


def test_a_map_that_fits_takes_any_working_set(large, monkeypatch):
    for module in (newton, working_set):
        monkeypatch.setattr(module, "DENSE_LIMIT", 4)
    found = cd.solve(cd.LinearModel(large, Y, cd.Huber(1e3)) + cd.L2(1.0), tol=1e-12)
    np.testing.assert_allclose(found.x, RIDGE, atol=1e-5)


def test_a_map_that_fits_keeps_its_intercept_and_units(large, monkeypatch):
    for module in (newton, working_set):
        monkeypatch.setattr(module, "DENSE_LIMIT", 4)
    g = cd.LinearModel(large, Y + 7, cd.Huber(1e3), intercept=True, standardize=True)
    centred = X - X.mean(axis=0)
    x = np.linalg.solve(centred.T @ centred + 60 * np.diag(X.var(axis=0)), centred.T @ Y)
    for method in ({}, {"selector": cd.Cyclic()}):
        found = cd.solve(g + cd.L2(1.0), tol=1e-12, **method)
        np.testing.assert_allclose(found.x, x, atol=1e-5)
        assert found.intercept == pytest.approx(7 + np.mean(Y - X @ x), abs=1e-5)


def test_a_map_that_fits_takes_any_model(large):
    @attrs.frozen
    class Centred(cd.Squared):
        def targets(self, y, rows):
            return y - y.mean()

    centred = np.linalg.solve(X.T @ X + 60 * np.eye(8), X.T @ (Y - Y.mean()))
    ridge = cd.Function(lambda x: 0.5 * x @ x, 8, gradient=lambda x: x)
    for f, expected in (
        (cd.LinearModel(large, np.outer(Y, [1, 2])) + cd.L2(1.0), np.outer(RIDGE, [1, 2])),
        (cd.LinearModel(large, Y) + ridge, RIDGE),
        (cd.LinearModel(large, Y, Centred()) + cd.L2(1.0), centred),
    ):
        np.testing.assert_allclose(cd.solve(f, tol=1e-10).x, expected, atol=1e-4)


def test_a_splitter_sees_a_map_that_fits(large):
    class BySign:
        def split(self, X, y=None, groups=None):
            yield np.flatnonzero(X[:, 0] > 0), np.flatnonzero(X[:, 0] <= 0)

    tried = cd.cross_validate(cd.LinearModel(large, Y) + cd.L1(1.0), [100.0], cv=BySign())
    assert tried.mean[0] == pytest.approx(0.5 * np.mean(Y[X[:, 0] <= 0] ** 2))


def test_the_map_that_joblib_makes_of_a_wide_x_fits_a_ridge(tmp_path):
    """This is what `OneVsRestClassifier(n_jobs=2)` hands to each of its workers."""
    wide = np.random.default_rng(1).random((8000, 4500), np.float32) - np.float32(0.5)
    joblib.dump(wide, tmp_path / "X")
    mapped, y = joblib.load(tmp_path / "X", mmap_mode="r"), wide[:, 0] > 0
    assert isinstance(mapped.base, mmap.mmap)
    x = (
        estimators.LogisticRegression(C=1e-3, fit_intercept=False, tol=1e-10)
        .fit(mapped, y)
        .coef_[0]
    )
    pull = (y - expit(wide @ x.astype(np.float32))).astype(np.float32)
    np.testing.assert_allclose(x, 1e-3 * (pull @ wide), atol=1e-4)


@pytest.mark.parametrize("lazy", [False, True], ids=["numpy", "dask"])
def test_xarray(lazy, interpreted):
    rows, names = 10 * np.arange(60), list("abcdefgh")
    inside = da.from_array if lazy else np.asarray
    table = xr.DataArray(inside(X), {"row": rows, "column": names})
    y = xr.DataArray(inside(Y), {"row": rows})
    g = cd.LinearModel(table, y, weights=xr.ones_like(y))
    found = cd.solve(g + cd.L2(1.0), tol=1e-12)
    np.testing.assert_allclose(found.x, RIDGE, atol=1e-5)
    assert found.names == names and (found.round_trips > 0) == lazy == ("Dask" in repr(g))
    assert cd.cross_validate(g + cd.L2(1.0), [1.0], cv=2).best.names == names
    model = estimators.ElasticNet(1.0, l1_ratio=0.0, fit_intercept=False).fit(table, y)
    np.testing.assert_allclose(model.predict(table), X @ RIDGE, atol=1e-5)
    with pytest.raises(ValueError, match=r"pass y\.loc\[X\.row\]"):
        cd.LinearModel(table, y[::-1])


def test_separable_labels_with_a_quadratic_ridge(interpreted):
    table = np.random.default_rng(0).normal(size=(50, 3))
    g = cd.LinearModel(table, table[:, 0] > 0, cd.Logistic())
    found = cd.solve(g + 1e-3 * cd.Quadratic(np.eye(3)), tol=1e-10)
    pull = table.T @ ((table[:, 0] > 0) - expit(table @ found.x)) / 50
    np.testing.assert_allclose(1e-3 * found.x, pull, atol=1e-6)


def test_a_singular_q_needs_no_eigendecomposition(monkeypatch, interpreted):
    """For a large Q that is one call of many seconds, which nothing can interrupt."""
    for module in (np.linalg, scipy.linalg):
        for name in ("eigh", "eigvalsh", "svd", "pinv"):
            monkeypatch.setattr(module, name, None)
    wide, x = X[:5], np.ones(8)
    Q = wide.T @ wide
    assert cd.solve(cd.Quadratic(Q, -Q @ x)).fun == pytest.approx(-0.5 * x @ Q @ x)


def barrier(x):
    return (x - np.log(x)).sum() if (x > 0).all() else np.inf


@pytest.mark.parametrize("method", [{}, {"selector": cd.Cyclic()}], ids=["automatic", "named"])
def test_a_path_starts_inside_the_domain(method, interpreted):
    f, start = cd.Function(barrier, 2, gradient=lambda x: 1 - 1 / x) + cd.L1(1.0), np.ones(2)
    for x0 in (start, cd.solve(f, x0=start)):
        found = cd.path(f, [0.25, 3.0, 1.0], x0=x0, **method)
        np.testing.assert_allclose(found.x.T, [[0.8, 0.25, 0.5]] * 2, rtol=1e-4)
    assert start.tolist() == [1, 1]
    for strengths, x0, words in (([1.0], None, "pass an x0"), (5, start, "pass the strengths")):
        with pytest.raises(ValueError, match=words):
            cd.path(f, strengths, x0=x0, **method)


def test_the_top_of_a_grid_does_not_depend_on_the_start(interpreted):
    g = cd.Function(lambda x: barrier(x[:1]) + 0.5 * (x[1] - x[0]) ** 2, 2)
    found = cd.path(g + cd.L1(1.0).on([1]), 3, x0=[5.0, 30.0])
    top = scipy.optimize.brentq(lambda x: 1 - 1 / x + x, 0.1, 1)
    assert found.strengths[0] == pytest.approx(top, rel=1e-5) and abs(found.x[0, 1]) < 1e-6
    tried = cd.cross_validate(cd.LinearModel(X, Y) + cd.L1(1.0), 2, cv=2, x0=RIDGE)
    assert tried.strengths[0] == pytest.approx(np.abs(X.T @ Y).max() / 60)


def test_what_we_print_suits_any_console(interpreted, monkeypatch):
    table = xr.DataArray(X, {"row": range(60), "column": [letter * 50 for letter in "abcdefgh"]})
    f = cd.LinearModel(table, Y) + cd.L1(0.1, np.ones(8))
    shown = [cd.solve(f), cd.path(f, 3), cd.cross_validate(f, 3, cv=2)]
    shown += [each.summary() for each in shown]
    shown += [f, cd.compare(f, selectors=cd.Cyclic(), accuracies=1e-3)]
    assert [line for each in shown for line in str(each).splitlines() if not line.isascii()] == []
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    with pytest.raises(SystemExit, match="0"):
        main(["compare", "--help"])


def test_every_message_suits_a_redirected_windows_console():
    strange = []
    for file in Path(cd.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(file.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in set(nodes) - docstrings:
            if isinstance(node, ast.Constant) and isinstance(text := node.value, str):
                strange += [text] * (text.encode("cp1252", "replace").decode("cp1252") != text)
    assert strange == []
