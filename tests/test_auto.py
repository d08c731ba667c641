"""The automatic method against CVXPY, on each shape that takes a different route."""

import cvxpy as cp
import numpy as np
import pytest

import compositecd as cd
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
