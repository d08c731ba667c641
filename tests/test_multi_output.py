"""Multinomial and multi-task models, against CVXPY and scikit-learn."""

import attrs
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import linear_model
from sklearn.datasets import load_iris, load_wine

import compositecd as cd
from compositecd.engine.problem import Problem
from compositecd.workers import Workers
from tests.reference import LOSSES, minimum

PENALTIES = {
    "entries": (cd.L1(0.03), lambda x: 0.03 * cp.sum(cp.abs(x))),
    "rows": (cd.GroupL2(0.05), lambda x: 0.05 * cp.sum(cp.norm(x, axis=1))),
    "pairs": (
        cd.GroupL2(0.05, 2),
        lambda x: 0.05 * sum(cp.norm(x[j : j + 2], "fro") for j in range(0, x.shape[0], 2)),
    ),
    "ridge": (cd.L2(0.1), lambda x: 0.05 * cp.sum_squares(x)),
}
KINDS = [cd.Multinomial(), cd.Squared(), cd.Logistic()]


def model(loss, rows=24, columns=4, *, density=1.0, extras=False, seed=0, **options):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((rows, columns)) + 0.5) * (rng.random((rows, columns)) < density)
    z = X[:, :3] @ rng.standard_normal((3, 3)) + rng.gumbel(size=(rows, 3))
    y = {cd.Multinomial: z.argmax(axis=1), cd.Logistic: z > np.median(z)}.get(type(loss), z)
    if extras:
        options["weights"] = rng.random(rows) * (np.arange(rows) > 1)
        options["offset"] = 0.3 * rng.standard_normal((rows, 3))
    return cd.LinearModel(X if density == 1 else sparse.csc_array(X), y, loss, **options)


def least(g, penalty):
    X = g.X.toarray() if sparse.issparse(g.X) else g.X
    weights = np.ones(len(X)) if g.weights is None else g.weights
    weights = weights / weights.sum()
    spread = np.sqrt(weights @ (X - weights @ X) ** 2) if g.standardize else np.ones(X.shape[1])
    x = cp.Variable(g.shape)
    z = X @ x + (0 if g.offset is None else g.offset)
    if g.intercept:
        z = z + np.ones((len(X), 1)) @ cp.Variable((1, g.shape[1]))
    if isinstance(g.loss, cd.Multinomial):
        losses = cp.log_sum_exp(z, axis=1) - cp.sum(cp.multiply(np.eye(3)[g.y], z), axis=1)
    else:
        losses = cp.sum(LOSSES[type(g.loss)](z, g.y.astype(float)), axis=1)
    return minimum(weights @ losses + penalty(np.diag(spread) @ x))


def check(g, name, **options):
    penalty, expression = PENALTIES[name]
    result, best = cd.solve(g + penalty, **options), least(g, expression)
    assert result.x.shape == g.shape
    assert result.intercept.shape == g.shape[1:]
    assert result.fun == pytest.approx(best, rel=1.1e-6)
    assert result.fun - result.gap <= best + 1e-8
    assert (g + penalty)(result.x, result.intercept) == pytest.approx(result.fun, rel=1e-12)


@pytest.mark.parametrize("loss", KINDS, ids=repr)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("entries", {}),
        ("entries", {"density": 0.6, "intercept": True, "standardize": True, "extras": True}),
        ("rows", {"intercept": True, "extras": True}),
        ("pairs", {"density": 0.6, "standardize": True}),
        ("ridge", {"density": 0.6, "intercept": True}),
    ],
)
def test_the_minimum_is_cvxpys(loss, name, options):
    with cd.interpreted():
        check(model(loss, **options), name)


@pytest.mark.parametrize("loss", KINDS[:2], ids=repr)
@pytest.mark.parametrize(("name", "density"), [("entries", 1.0), ("entries", 0.2), ("rows", 1.0)])
def test_wide_data_compiled(loss, name, density):
    check(model(loss, 30, 150, density=density, intercept=True), name)


@pytest.mark.parametrize("loss", KINDS, ids=repr)
@pytest.mark.parametrize(
    ("name", "density", "method"),
    [
        ("entries", 0.6, {"selector": cd.Shuffled(), "update": cd.Newton()}),
        ("rows", 1.0, {"acceleration": cd.Anderson()}),
        ("ridge", 0.6, {"acceleration": cd.Nesterov()}),
    ],
)
def test_named_methods(loss, name, density, method):
    with cd.interpreted():
        check(model(loss, 14, 3, density=density, extras=True, intercept=True), name, **method)


@pytest.mark.parametrize("loss", KINDS, ids=repr)
@pytest.mark.parametrize("density", [1.0, 0.5])
def test_each_model_has_the_true_hessian(loss, density):
    g = model(loss, density=density, extras=True, intercept=True, standardize=True)
    coordinates = np.array([12, 13, 14, 4, 0, 2, 10, 9, 11])
    x, size = np.linspace(-0.5, 0.7, 9), 9
    with cd.interpreted():
        restriction = g.oracle(Workers()).restriction()
        restriction.select(coordinates)
        slopes = [
            [restriction.measure(x + h * e).gradient for e in np.eye(size)] for h in (1e-5, -1e-5)
        ]
        true = (np.array(slopes[0]) - slopes[1]) / 2e-5
        at, grown = restriction.measure(x), np.zeros((size, size))
        restriction.reweigh(at, 0.0)
        for first, last in ((0, 5), (5, size)):
            restriction.select(coordinates[:last])
            restriction.add_hessian(first, grown, 0)
        cache, step = restriction.model(at).cache, np.cos(np.arange(size))
        couplings = [[cache.coupling(i, j) for j in range(size)] for i in range(size)]
        for i in range(size):
            cache.moved(x, i, step[i])
        partials = [cache.partial(x, i) for i in range(size)]
    np.testing.assert_allclose(grown, true, atol=1e-8)
    np.testing.assert_allclose(couplings, true, atol=1e-8)
    np.testing.assert_allclose(partials, at.gradient + true @ step, atol=1e-7)
    assert cache.value(x) == pytest.approx(step @ (at.gradient + 0.5 * true @ step))


@pytest.mark.parametrize("loss", KINDS, ids=repr)
def test_the_gap_is_a_bound_even_with_poor_intercepts(loss):
    g, rng = model(loss, extras=True, intercept=True), np.random.default_rng(1)
    best = least(g, PENALTIES["entries"][1])
    with cd.interpreted():
        found, problem = cd.solve(g + cd.L1(0.03)), Problem.of(g + cd.L1(0.03), Workers())
        for size in (1e-3, 1e-2, 0.1, 1.0):
            point = problem.point(found.x, found.intercept + size * rng.standard_normal(3))
            certificate = problem.check(point, 1e-6)
            assert certificate.fun - certificate.gap <= best + 1e-8


def test_the_three_wine_cultivars():
    X, y = load_wine(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    g = cd.LinearModel(X, y, cd.Multinomial(), intercept=True)
    result = cd.solve(g + cd.L2(1 / len(y)), tol=1e-12)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(result.x, peer.coef_.T, atol=1e-5)
    np.testing.assert_allclose(result.intercept, peer.intercept_, atol=1e-5)
    chances = g.loss.mean(X @ result.x + result.intercept)
    np.testing.assert_allclose(chances, peer.predict_proba(X), atol=1e-5)


def test_a_path_is_scikit_learns():
    g = model(cd.Squared(), 40, 60, intercept=True)
    path = cd.path(g + cd.GroupL2(1.0), 8, min_ratio=0.05, tol=1e-12)
    assert path.x.shape == (8, 60, 3)
    assert not path.x[0].any()
    for strength, result in zip(path.strengths, path, strict=True):
        peer = linear_model.MultiTaskLasso(strength, tol=1e-12, max_iter=10**5).fit(g.X, g.y)
        np.testing.assert_allclose(result.x, peer.coef_.T, atol=1e-5)
        np.testing.assert_allclose(result.intercept, peer.intercept_, atol=1e-5)


def test_a_multinomial_path_starts_at_the_largest_useful_strength():
    g = model(cd.Multinomial(), 40, 30, intercept=True)
    path, marks = cd.path(g + cd.L1(1.0), 6, min_ratio=0.1), np.eye(3)[g.y]
    assert path.strengths[0] == pytest.approx(abs(g.X.T @ (marks - marks.mean(0))).max() / 40)
    best = least(g, lambda x: path.strengths[-1] * cp.sum(cp.abs(x)))
    assert path.fun[-1] == pytest.approx(best, rel=1.1e-6)


def test_large_row_major_data_on_threads():
    g = model(cd.Multinomial(), 12000, 40, intercept=True)
    result = cd.solve(g + cd.L1(0.004), tol=1e-10, threads=2)
    pull = special.softmax(g.X @ result.x + result.intercept, axis=1) - np.eye(3)[g.y]
    gradient, used = g.X.T @ pull / 12000, result.x != 0
    np.testing.assert_allclose(gradient[used], -0.004 * np.sign(result.x[used]), atol=1e-7)
    assert abs(gradient).max() < 0.004 + 1e-7
    assert abs(pull.mean(axis=0)).max() < 1e-7


@pytest.mark.parametrize(
    ("load", "words"), [(load_wine, "linearly separable"), (load_iris, "from the rest")]
)
def test_separable_classes_have_no_minimiser(load, words):
    g = cd.LinearModel(*load(return_X_y=True), cd.Multinomial(), intercept=True)
    with pytest.warns(cd.ConvergenceWarning, match=words):
        assert cd.solve(g).status is cd.Status.NO_MINIMISER


def test_overlapping_classes_need_no_penalty():
    g = model(cd.Multinomial(), 200, intercept=True)
    assert cd.solve(g).fun == pytest.approx(least(g, lambda x: 0), rel=1e-7)


def test_an_intercept_that_runs_off_has_no_minimiser():
    g, tasks = model(cd.Multinomial(), intercept=True), model(cd.Logistic(), intercept=True)
    tasks.y[:, 1] = True
    for bad, words in ((attrs.evolve(g, weights=g.y != 1), "no weight"), (tasks, "column 1 of y")):
        with cd.interpreted(), pytest.warns(cd.ConvergenceWarning, match=words):
            assert cd.solve(bad + cd.L1(0.1)).status is cd.Status.NO_MINIMISER


def test_a_constant_task_and_a_constant_column():
    g = model(cd.Squared(), intercept=True)
    g.y[:, 1], g.X[:, 3] = 0.1, 7.0
    result = cd.solve(g + cd.L1(0.03))
    assert result.fun == pytest.approx(least(g, PENALTIES["entries"][1]), rel=1.1e-6)
    assert not result.x[:, 1].any()
    assert not result.x[3].any()


def test_labels_as_users_hold_them():
    g = model(cd.Multinomial(), intercept=True)
    names, expected = np.array(["ash", "elm", "oak"])[g.y], cd.solve(g + cd.L1(0.03)).x
    for y in (names, list(names), pd.Series(names, dtype="category"), 10.0 * g.y[:, None] - 5,
              np.eye(3)[g.y], pd.get_dummies(names)):  # fmt: skip
        np.testing.assert_array_equal(cd.solve(attrs.evolve(g, y=y) + cd.L1(0.03)).x, expected)


@pytest.mark.parametrize("loss", KINDS[:2], ids=repr)
def test_restarts_and_sums(loss):
    g = model(loss, intercept=True)
    first = cd.solve(g + cd.L1(0.03))
    assert cd.solve(g + cd.L1(0.03), x0=first).nit == 0
    with cd.interpreted():
        summed = cd.solve(g + cd.Quadratic(0.1 * np.eye(12)), x0=first.x)
    assert summed.fun == pytest.approx(least(g, PENALTIES["ridge"][1]), rel=1.1e-6)


@pytest.mark.parametrize(
    ("y", "loss", "options", "words"),
    [
        ([1, 1, 1], cd.Multinomial(), {}, "2 to 2000 classes"),
        ([0.5, 1, 2], cd.Multinomial(), {}, "fractions"),
        ([0, np.nan, 2], cd.Multinomial(), {}, "missing label"),
        (["a", None, "b"], cd.Multinomial(), {}, "missing label"),
        ([0, 1], cd.Multinomial(), {}, "2 labels"),
        (np.ones((3, 2)), cd.Multinomial(), {}, "one 1 in each row"),
        ([0, 1, 2], cd.Multinomial(), {"offset": np.ones(3)}, "offset has shape"),
        (np.ones((2, 3)), cd.Squared(), {}, "3 rows"),
        (np.full((3, 2), np.nan), cd.Squared(), {}, r"NaN at \[0, 0\]"),
        (-np.ones((3, 2)), cd.Poisson(), {}, "not negative"),
    ],
)
def test_bad_input_is_named(y, loss, options, words):
    with pytest.raises(ValueError, match=words):
        cd.LinearModel(np.eye(3), y, loss, **options)
