"""Units, shifts and overflow change neither the answer nor its accuracy."""

import numpy as np
import pytest

import compositecd as cd
from compositecd.engine.result import held_warnings
from tests.routes import (
    ALL_LOSSES,
    AUTOMATIC,
    EACH_METHOD,
    EACH_STORE,
    LOGISTIC,
    POISSON,
    ROUTES,
    SQUARED,
    check_everywhere,
    ordinary,
)

EVERY_OTHER = np.arange(8) % 2


@ALL_LOSSES
@pytest.mark.parametrize("unit", [1e-90, 1e-12, 1e12, 1e90])
def test_the_units_of_x(loss, unit):
    case = ordinary(loss)
    check_everywhere(case.but(X=unit * case.X, strength=unit * case.strength))


@pytest.mark.parametrize("loss", [SQUARED, POISSON], ids=repr)
@pytest.mark.parametrize("unit", [1e-90, 1e-10, 1e10, 1e90])
def test_the_units_of_y(loss, unit):
    case = ordinary(loss)
    check_everywhere(case.but(y=unit * case.y, strength=unit * case.strength))


@EACH_METHOD
def test_coefficients_too_large_to_square_are_right_or_not_a_success(method):
    case = ordinary(SQUARED)
    with held_warnings():
        result = cd.solve(case.but(X=1e-90 * case.X, y=1e90 * case.y).objective(), **method)
    if result.success:
        case.check(result.fun / 1e180)
    else:
        assert "rescale" in result.message


@ALL_LOSSES
@pytest.mark.parametrize("standardize", [False, True])
def test_columns_of_wildly_different_scale(loss, standardize):
    case = ordinary(loss, standardize=standardize)
    check_everywhere(case.but(X=case.X * np.logspace(-8, 8, 8)))


@ALL_LOSSES
@pytest.mark.parametrize("standardize", [False, True])
def test_columns_far_from_zero(loss, standardize):
    case = ordinary(loss, standardize=standardize)
    check_everywhere(case.but(X=case.X + 1.7e9 * EVERY_OTHER), ROUTES if standardize else AUTOMATIC)


@EACH_STORE
def test_plain_steps_along_columns_far_from_zero_do_not_claim_success(store):
    case = ordinary(SQUARED)
    f = case.but(X=case.X + 1.7e9 * EVERY_OTHER).objective(store)
    with pytest.warns(cd.ConvergenceWarning):
        cd.solve(f, selector=cd.Cyclic(), max_epochs=1000)


def test_y_far_from_zero():
    case = ordinary(SQUARED)
    check_everywhere(case.but(y=case.y + 1e9))


@pytest.mark.parametrize(
    ("loss", "offset"), [(LOGISTIC, 800.0), (LOGISTIC, -800.0), (POISSON, -800.0)], ids=repr
)
def test_offsets_beyond_the_range_of_exp(loss, offset):
    check_everywhere(ordinary(loss, offset=np.full(60, offset)))


def test_margins_of_both_signs_beyond_the_range_of_exp():
    check_everywhere(ordinary(LOGISTIC, offset=800.0 * (np.arange(60) % 5 - 2)))


def test_margins_whose_derivative_underflows_when_squared():
    g = cd.LinearModel([[1.0]], [1], LOGISTIC)
    for margin in np.arange(370, 375, 0.25):
        assert g([margin]) == pytest.approx(np.exp(-margin), rel=1e-12, abs=0)


@ALL_LOSSES
def test_an_outlying_row(loss):
    case = ordinary(loss)
    case.X[0] *= 1e4
    check_everywhere(case, AUTOMATIC)


@pytest.mark.parametrize("loss", [SQUARED, LOGISTIC], ids=repr)
@pytest.mark.parametrize("order", "CF")
def test_single_precision_with_millions_of_rows(loss, order):
    small = ordinary(loss, 50, 3)
    case = small.but(X=(small.X + np.array([1000, 0, 5])).astype(np.float32))
    X = np.asarray(np.tile(case.X, (40_000, 1)), order=order)
    y = np.tile(case.y, 40_000)
    result = cd.solve(case.but(X=X, y=y).objective())
    case.check(result.fun, result.x, result.intercept)


@EACH_STORE
@EACH_METHOD
@pytest.mark.parametrize("unit", [1e-40, 1e40, np.logspace(-9, 9, 8)], ids=["tiny", "huge", "wild"])
def test_the_units_of_a_quadratic(store, method, unit):
    X, units = ordinary(SQUARED).X, unit * np.ones(8)
    Q, c = X.T @ X, np.cos(np.arange(8))
    result = cd.solve(cd.Quadratic(store(Q * np.outer(units, units)), c * units), **method)
    assert result.fun == pytest.approx(-0.5 * c @ np.linalg.solve(Q, c), rel=1e-6)
