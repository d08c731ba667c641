"""Paths: each strength's answer, the automatic grid, and what can be varied."""

import attrs
import cvxpy as cp
import numpy as np
import pytest

import compositecd as cd
from tests.reference import dataset, linear_minimum


@attrs.frozen
class Absolute(cd.Penalty):
    strength: float

    def value(self, x, i):
        return self.strength * abs(x)

    def prox(self, v, step, i):
        return v - min(max(v, -step * self.strength), step * self.strength)


def model(loss, rows=40, columns=60, density=1.0, **options):
    return cd.LinearModel(
        *dataset(loss, rows, columns, density=density), loss, intercept=True, **options
    )


@pytest.mark.parametrize("loss", [cd.Squared(), cd.Logistic(), cd.Poisson()], ids=repr)
@pytest.mark.parametrize("shape", [(40, 60, 1.0), (120, 10, 1.0), (80, 100, 0.1)], ids=str)
def test_each_strength_is_optimal(loss, shape):
    g = model(loss, *shape)
    path = cd.path(g + cd.L1(1.0))
    assert path.x.shape == (100, shape[1])
    assert path.intercept.shape == (100,)
    assert path.success
    for k in (7, 50, 99):
        strength = path.strengths[k]
        best = linear_minimum(g, lambda x, strength=strength: strength * cp.norm1(x))
        assert (g + cd.L1(strength))(path.x[k], path.intercept[k]) == pytest.approx(path.fun[k])
        assert -1e-7 <= path.fun[k] - best <= path.gap[k] + 1e-7


def test_the_grid_starts_at_the_lasso_formula():
    g = model(cd.Squared())
    largest = np.abs(g.X.T @ (g.y - g.y.mean())).max() / len(g.y)
    for penalty, expected in [
        (cd.L1(1), largest),
        (Absolute(1), largest),
        (cd.ElasticNet(1, 0.25), 4 * largest),
    ]:
        assert cd.path(g + penalty, 3).strengths == pytest.approx(
            expected * np.array([1, 0.1, 0.01]), rel=1e-9
        )


@pytest.mark.parametrize(
    "penalty",
    [
        lambda s: cd.L1(s, [0, 0, np.inf, 3, *[1] * 56]),
        lambda s: cd.L1(s) + cd.Box(-np.inf, 0),
        lambda s: cd.L1(s).on(slice(2, None)),
        lambda s: cd.GroupL2(s, 4).on(slice(4, None)),
        lambda s: cd.MCP(s).on(slice(2, None)),
    ],
)
def test_the_grid_starts_at_the_smallest_strength_that_zeroes_the_penalised(penalty):
    g = model(cd.Logistic(), 80, weights=np.arange(80) % 3, standardize=True)
    free = cd.solve(g + penalty(1e6)).x != 0
    path = cd.path(g + penalty(1.0), 2, min_ratio=0.999, tol=1e-10)
    assert not path.x[0, ~free].any()
    assert path.x[1, ~free].any()


def test_strengths_keep_their_order_and_may_repeat_or_be_zero():
    g = model(cd.Squared(), 50, 8)
    strengths = [0.01, 0.5, 0.0, 0.5, 0.1]
    path = cd.path(g + cd.L1(1.0), strengths, tol=1e-10)
    assert path.strengths.tolist() == strengths
    for strength, result in zip(strengths, path, strict=True):
        assert result.fun == pytest.approx(
            linear_minimum(g, lambda x, s=strength: s * cp.norm1(x)), abs=1e-8
        )


def test_a_users_penalty_and_a_named_method_give_the_same_path():
    g = model(cd.Squared(), 50, 8)
    expected = cd.path(g + cd.L1(1.0), 10, tol=1e-10).x
    assert cd.path(g + Absolute(1.0), 10, tol=1e-10).x == pytest.approx(expected, abs=1e-6)
    assert cd.path(g + cd.L1(1.0), 10, tol=1e-10, selector=cd.Cyclic()).x == pytest.approx(
        expected, abs=1e-6
    )


def test_ridge_matches_its_closed_form():
    X, y = dataset(cd.Squared(), 30, 50)
    path = cd.path(cd.LinearModel(X, y) + cd.L2(1.0), 7, tol=1e-14)
    for strength, x in zip(path.strengths, path.x, strict=True):
        expected = np.linalg.solve(X.T @ X / 30 + strength * np.eye(50), X.T @ y / 30)
        assert x == pytest.approx(expected, abs=1e-6)


def test_several_strengths_need_a_choice():
    g, lasso, ridge = model(cd.Squared(), 50, 8), cd.L1(1.0), cd.L2(0.5)
    with pytest.raises(ValueError, match="vary="):
        cd.path(g + lasso + ridge)
    for vary, square in [(lasso, 0.25), ([lasso, ridge], 0.025)]:
        best = linear_minimum(
            g, lambda x, square=square: 0.1 * cp.norm1(x) + square * cp.sum_squares(x)
        )
        assert cd.path(g + lasso + ridge, [0.1], vary=vary).fun[0] == pytest.approx(best, rel=1e-6)


def test_each_strength_has_its_own_status():
    X = np.array([[-2.0], [-1.0], [1.0], [3.0]])
    g = cd.LinearModel(X, [0, 0, 1, 1], cd.Logistic(), intercept=True)
    with pytest.warns(cd.ConvergenceWarning, match="1 of 3 strengths"):
        path = cd.path(g + cd.L1(1.0), [0.1, 0.01, 0.0])
    assert path.status == [cd.Status.CONVERGED, cd.Status.CONVERGED, cd.Status.NO_MINIMISER]
    assert not path.success


def test_a_constant_response_gives_zeros():
    X, _ = dataset(cd.Squared())
    path = cd.path(cd.LinearModel(X, np.full(len(X), 0.3), intercept=True) + cd.L1(1.0), 5)
    assert np.abs(path.x).max() < 1e-12
    assert path.intercept == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("penalty", "options", "cause"),
    [
        (cd.NonNegative(), {}, "strength"),
        (cd.L1(1), {"strengths": [0.1, -1]}, "negative"),
        (cd.L1(1), {"strengths": [np.nan]}, "NaN"),
        (cd.L1(1), {"strengths": []}, "empty"),
        (cd.L1(1), {"min_ratio": 2}, "min_ratio"),
    ],
)
def test_bad_input_names_its_cause(penalty, options, cause):
    with pytest.raises(ValueError, match=cause):
        cd.path(model(cd.Squared()) + penalty, **options)
