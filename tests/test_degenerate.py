"""Degenerate data give the optimum, or are said to have none."""

import numpy as np
import pytest

import compositecd as cd
from tests.routes import (
    ALL_LOSSES,
    AUTOMATIC,
    EACH_METHOD,
    EACH_STORE,
    LOGISTIC,
    POISSON,
    SQUARED,
    STORES,
    by_estimator,
    by_name,
    by_path,
    by_solve,
    check_everywhere,
    ordinary,
)

NOISE = np.random.default_rng(5).standard_normal(60)


def joined(case, *columns):
    return case.but(X=np.column_stack([case.X, *columns]))


def redundant(case):
    return joined(case, np.zeros(60), np.full(60, 0.1), case.X[:, 0], -case.X[:, 1])


def separable():
    case = ordinary(LOGISTIC, strength=0.0)
    return case.but(y=1.0 * (case.X.sum(axis=1) > 1))


SOLVABLE = {
    "zero, constant and duplicate columns": redundant,
    "the same, standardised": lambda case: redundant(case).but(standardize=True),
    "the same, at strength 0": lambda case: redundant(case).but(strength=0.0),
    "the same, with no intercept": lambda case: redundant(case).but(intercept=False),
    "nearly collinear columns": lambda case: joined(case, case.X[:, 0] + 1e-7 * NOISE),
    "only zeros in X": lambda case: case.but(X=0 * case.X, standardize=True),
    "only constants in X": lambda case: case.but(X=0 * case.X + 0.7),
    "one column": lambda case: case.but(X=case.X[:, :1]),
    "one row": lambda case: case.but(X=case.X[:1], y=np.ones(1), intercept=case.loss != LOGISTIC),
    "zero y": lambda case: case.but(y=0 * case.y, intercept=False),
    "strength 0": lambda case: case.but(strength=0.0),
    "an enormous strength": lambda case: case.but(strength=1e200),
    "pure ridge": lambda case: case.but(l1_ratio=0.0),
}


@ALL_LOSSES
@pytest.mark.parametrize("name", SOLVABLE)
def test_reaches_the_optimum(loss, name):
    check_everywhere(SOLVABLE[name](ordinary(loss)))


@pytest.mark.parametrize("loss", [SQUARED, POISSON], ids=repr)
@pytest.mark.parametrize("strength", [0.0, 0.02])
def test_constant_y(loss, strength):
    check_everywhere(ordinary(loss, strength=strength).but(y=np.full(60, 0.3)))


@pytest.mark.parametrize("loss", [LOGISTIC, POISSON], ids=repr)
def test_one_positive_in_a_hundred(loss):
    check_everywhere(ordinary(loss, 400, strength=1e-3).but(y=1.0 * (np.arange(400) < 4)))


@ALL_LOSSES
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_many_more_columns_than_rows_at_a_tiny_strength(loss, l1_ratio):
    check_everywhere(ordinary(loss, 15, 300, strength=1e-6, l1_ratio=l1_ratio), AUTOMATIC)


@ALL_LOSSES
def test_nearly_collinear_columns_without_a_penalty(loss):
    case = ordinary(loss, strength=0.0)
    close, apart = joined(case, case.X[:, 0] + 1e-5 * NOISE), joined(case, NOISE)
    for route in AUTOMATIC:
        for store in STORES.values():
            apart.check(route(close, store)[0])  # Their columns span the same space.


def test_a_path_on_classes_that_free_columns_separate():
    with pytest.warns(cd.ConvergenceWarning, match="5 of 5 strengths .* no minimiser"):
        cd.path(separable().but(shares=np.zeros(8)).objective(), 5)


def test_separable_classes_at_a_tiny_strength():
    check_everywhere(separable().but(strength=1e-6), AUTOMATIC)


@EACH_STORE
def test_classes_that_barely_overlap_have_a_minimiser(store):
    column = np.r_[np.linspace(-1, -0.1, 20), 1e-5, -1e-5, np.linspace(0.1, 1, 20)]
    case = ordinary(LOGISTIC, strength=0.0).but(X=column[:, None], y=1.0 * (np.arange(42) > 20))
    case.check(*by_solve(case, store))


def _without_minimiser():
    labels, counts = ordinary(LOGISTIC), ordinary(POISSON)
    last_free = [*[1] * 8, 0]
    some_positives = labels.y * (np.arange(60) < 9)
    return {
        "all negative": (labels.but(y=np.zeros(60)), "one class"),
        "all positive": (labels.but(y=np.ones(60)), "one class"),
        "one class has no weight": (labels.but(weights=labels.y), "one class"),
        "no counts": (counts.but(y=np.zeros(60)), "only zeros"),
        "separable": (separable(), "separable"),
        "in wild units": (separable().but(X=labels.X * np.logspace(-8, 8, 8)), "separable"),
        "by free columns": (separable().but(strength=1.0, shares=np.zeros(8)), "separable"),
        "partly separable": (joined(labels, some_positives).but(shares=last_free), "separated"),
        "separable zeros": (joined(counts, counts.y == 0).but(shares=last_free), "separated"),
    }


WITHOUT_MINIMISER = _without_minimiser()


@EACH_STORE
@pytest.mark.parametrize("name", WITHOUT_MINIMISER)
def test_no_minimiser_is_reported(store, name):
    case, reason = WITHOUT_MINIMISER[name]
    for route in (by_solve, by_name, by_path, by_estimator):
        with pytest.raises(cd.ConvergenceWarning, match=f"no minimiser: .*{reason}"):
            route(case, store)
    report = cd.compare(case.objective(store), selectors=cd.Cyclic(), max_epochs=20)
    assert report.optima["f"].no_minimiser


ZERO, SADDLE, CROSS = np.zeros((2, 2)), np.diag([1.0, -1.0]), np.array([[1.0, 2.0], [2.0, 1.0]])


@EACH_STORE
@EACH_METHOD
@pytest.mark.parametrize(
    ("Q", "c", "h", "least"),
    [
        (ZERO, [0, 0], cd.L1(0), 0.0),
        (ZERO, [1, -2], cd.L1(2), 0.0),
        (ZERO, [1, -2], cd.L2(1), -2.5),
        (ZERO, [1, -2], cd.Box(-1, 1), -3.0),
        (ZERO, [1, -2], cd.L1(1.9), None),
        (ZERO, [1, -2], cd.NonNegative(), None),
        (SADDLE, [0, 0], cd.L1(0), None),
        (SADDLE, [0, 0.1], cd.Box(-1, 1), -0.6),
        (CROSS, [0, 0], cd.L1(1), None),
        (CROSS, [1, 0], cd.L2(0.5), None),
        (np.ones((2, 2)), [1e30, 0], cd.L1(1e29), None),
        (CROSS, [1, 1], cd.L2(2), -0.2),
        (CROSS, [-1, -0.5], cd.NonNegative(), -0.5),
    ],
)
def test_a_linear_or_indefinite_quadratic(store, method, Q, c, h, least):
    f = cd.Quadratic(store(Q), c) + h
    if least is None:
        with pytest.warns(cd.ConvergenceWarning, match="no minimiser"):
            result = cd.solve(f, **method)
        assert np.isfinite(result.x).all()
    else:
        assert cd.solve(f, **method).fun == pytest.approx(least)
