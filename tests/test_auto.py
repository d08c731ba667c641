"""The automatic method against CVXPY, on each shape that takes a different route."""

import cvxpy as cp
import numpy as np
import pytest

import compositecd as cd
from compositecd.methods.subspace.cholesky import Factor
from tests.reference import dataset, linear_minimum

LOSSES = [cd.Squared(), cd.Logistic(), cd.Poisson()]
SHAPES = {"tall": (200, 12, 1.0), "wide": (30, 200, 1.0), "sparse": (150, 300, 0.03)}


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("strength", [0.03, 0.001])
def test_reaches_the_optimum_within_its_gap(loss, shape, strength):
    rows, columns, density = SHAPES[shape]
    g = cd.LinearModel(*dataset(loss, rows, columns, density=density), loss, intercept=True)
    f = g + cd.ElasticNet(strength, 0.9)
    best = linear_minimum(g, lambda x: strength * (0.9 * cp.norm1(x) + 0.05 * cp.sum_squares(x)))
    result = cd.solve(f)
    assert result.success
    assert -1e-8 <= result.fun - best <= result.gap + 1e-8
    assert result.gap <= 1e-6 * abs(result.fun)
    assert f(result.x, result.intercept) == pytest.approx(result.fun, rel=1e-12)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("density", [1.0, 0.4])
def test_weights_offsets_bounds_and_standardising(loss, standardize, intercept, density):
    rng = np.random.default_rng(1)
    g = cd.LinearModel(
        *dataset(loss, 60, 30, density=density),
        loss,
        weights=rng.integers(0, 4, 60),
        offset=0.3 * rng.standard_normal(60),
        intercept=intercept,
        standardize=standardize,
    )
    best = linear_minimum(g, lambda x: 0.02 * cp.norm1(x), lambda x: [x >= -0.1, x <= 0.3])
    result = cd.solve(g + cd.L1(0.02) + cd.Box(-0.1, 0.3), tol=1e-9)
    assert result.fun == pytest.approx(best, abs=1e-7)
    assert result.x.min() >= -0.1
    assert result.x.max() <= 0.3


def test_the_factor_follows_a_changing_face():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((90, 60))
    hessian, factor, free = A.T @ A, Factor.of(60), np.arange(40)
    reused = 0
    for _ in range(20):
        outside = np.setdiff1d(np.arange(60), free)
        free = np.append(np.delete(free, rng.integers(20, len(free), 2)), outside[:2])[:50]
        factor.reserve(len(free))
        assert factor.follow(hessian, free, np.full(len(free), 0.5))
        upper = np.triu(factor.upper[: len(free), : len(free)])
        expected = hessian[np.ix_(free, free)] + 0.5 * np.eye(len(free))
        np.testing.assert_allclose(upper.T @ upper, expected, atol=1e-7)
        reused += len(free) - factor.made
    assert reused > 20 * 20


def test_a_loose_path_still_moves_at_every_strength():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((80, 30))
    f = cd.LinearModel(X, X[:, 0] + rng.standard_normal(80), intercept=True) + cd.L1(1.0)
    assert np.abs(np.diff(cd.path(f, 40, tol=0.5).x, axis=0)).max(axis=1).min() > 0


def test_a_nonconvex_solve_finds_the_true_support_among_correlated_columns():
    rng = np.random.default_rng(2)
    X = rng.standard_normal((100, 400)) + rng.standard_normal((100, 1))
    y = X[:, :8] @ np.tile([2.0, -1.5], 4) + 0.1 * rng.standard_normal(100)
    with cd.interpreted():
        result = cd.solve(cd.LinearModel(X, y) + cd.MCP(0.1, 3.0), tol=1e-9)
    np.testing.assert_allclose(result.x[:8], np.linalg.lstsq(X[:, :8], y)[0], atol=1e-6)
    assert not result.x[8:].any()
