"""Rows' weights stand for repeated and dropped rows, and penalties' run from 0 to infinity."""

import numpy as np
import pytest

import compositecd as cd
from compositecd import estimators
from tests.routes import (
    ALL_LOSSES,
    EACH_METHOD,
    EACH_STORE,
    LOGISTIC,
    SQUARED,
    check_everywhere,
    ordinary,
)


def repeated(case):
    rows = np.repeat(np.arange(len(case.y)), case.weights)
    offset = None if case.offset is None else case.offset[rows]
    return case.but(X=case.X[rows], y=case.y[rows], weights=None, offset=offset)


def weighted(loss, rows=60, columns=8, pattern=(0, 1, 2, 3), **options):
    """Its last two columns are constant on the rows that count."""
    weights = np.resize(pattern, rows)
    case = ordinary(loss, rows, columns, weights=weights, **options)
    case.X[:, -2:] = np.where(weights[:, None] > 0, [0.1, 0.0], [0.0, 5.0])
    return case


@ALL_LOSSES
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_whole_weights_are_repeated_rows(loss, standardize, intercept):
    offset = np.cos(np.arange(60))
    case = weighted(loss, standardize=standardize, intercept=intercept, offset=offset)
    check_everywhere(case, like=repeated(case))


@ALL_LOSSES
@EACH_STORE
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    ("shape", "pattern"), [((60, 8), (0, 1, 2, 3)), ((60, 40), (0, 1)), ((30, 40), (1, 3))], ids=str
)
def test_path_grids_are_those_of_the_repeated_rows(loss, store, standardize, shape, pattern):
    case = weighted(loss, *shape, pattern, standardize=standardize, l1_ratio=0.9)
    ours, plain = (cd.path(each.objective(store), 5) for each in (case, repeated(case)))
    assert ours.strengths == pytest.approx(plain.strengths, rel=1e-6)
    assert ours.fun == pytest.approx(plain.fun, rel=1e-5)


@ALL_LOSSES
@pytest.mark.parametrize("filler", [-9999.0, 1e37])
def test_a_dropped_row_may_hold_a_filler(loss, filler):
    case = weighted(loss, standardize=True)
    case.X[::4] = filler
    case.y[::4] = 1 if loss == LOGISTIC else abs(filler)
    check_everywhere(case, like=repeated(case))


@pytest.mark.parametrize("unit", [1e-310, 1e307])
def test_only_the_ratios_of_weights_matter(unit):
    case = weighted(SQUARED)
    check_everywhere(case.but(weights=unit * case.weights), like=case)


@EACH_STORE
@pytest.mark.parametrize(
    ("model", "loss"),
    [
        (estimators.Lasso(0.02), SQUARED),
        (estimators.LogisticRegression(), LOGISTIC),
        (estimators.LogisticRegression(class_weight="balanced"), LOGISTIC),
    ],
)
def test_an_estimators_sample_weights_are_repeated_rows(store, model, loss):
    case = weighted(loss)
    expected = model.fit(store(repeated(case).X), repeated(case).y).coef_
    assert model.fit(store(case.X), case.y, case.weights).coef_ == pytest.approx(expected, abs=1e-7)


@ALL_LOSSES
@pytest.mark.parametrize(
    ("strength", "shares"),
    [
        (0.02, [0, np.inf, 1e300, 1e-300, 1, 1, 1, 1]),
        (0.02, [np.inf] * 8),
        (0.02, [0] * 8),
        (0.0, [np.inf, *[1] * 7]),
    ],
    ids=["mixed", "all held", "all free", "held at strength 0"],
)
def test_penalty_weights_from_zero_to_infinity(loss, strength, shares):
    check_everywhere(ordinary(loss, strength=strength, l1_ratio=0.5, shares=shares))


@EACH_STORE
@EACH_METHOD
@pytest.mark.parametrize(("entry", "weight"), [(0, 0), (0, 1), (0.3, 1), (0.3, np.inf)])
def test_a_group_of_empty_or_constant_columns_stays_exactly_zero(store, method, weight, entry):
    case = ordinary(SQUARED, strength=0.0)
    X = np.column_stack([case.X, np.full((60, 4), entry)])
    g = cd.LinearModel(store(X), case.y, intercept=True)
    f = g + cd.GroupL2(0.1, 4, [0, np.inf, weight])
    result = cd.solve(f, **method)
    case.but(X=X[:, :4]).check(result.fun, result.x[:4], result.intercept)
    assert not result.x[4:].any()
    assert not cd.path(f, 3, **method).x[:, 4:].any()
