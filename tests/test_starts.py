"""Where a solve starts changes only how long it takes."""

import cvxpy as cp
import numpy as np
import pytest

import compositecd as cd
from tests.reference import linear_minimum
from tests.routes import ALL_LOSSES, EACH_METHOD, EACH_STORE, LOGISTIC, SQUARED, ordinary


@ALL_LOSSES
@EACH_STORE
@EACH_METHOD
@pytest.mark.parametrize("standardize", [False, True])
def test_an_infeasible_start_is_moved_inside(loss, store, method, standardize):
    g = ordinary(loss, standardize=standardize).objective(store).smooth
    best = linear_minimum(g, lambda x: 0.02 * cp.norm1(x), lambda x: [x >= 0.1, x <= 0.3])
    f, outside = g + cd.L1(0.02) + cd.Box(0.1, 0.3), 1e6 * (-1.0) ** np.arange(8)
    for x0 in (None, outside):
        result = cd.solve(f, x0=x0, **method)
        assert result.fun == pytest.approx(best, rel=2e-6)
        assert 0.1 <= result.x.min() <= result.x.max() <= 0.3
        assert np.isfinite(result.history.fun).all()
    report = cd.compare(f, x0=outside, selectors=cd.Cyclic(), max_epochs=5)
    assert report.optima["f"].value == pytest.approx(best, rel=1e-7)
    assert report.traces[0].fun[0] < np.inf


@EACH_METHOD
def test_a_start_on_a_coordinate_that_is_held_at_zero(method):
    case = ordinary(SQUARED, shares=[np.inf, *[1] * 7])
    result = cd.solve(case.objective(), x0=np.ones(8), **method)
    case.check(result.fun, result.x, result.intercept)


@ALL_LOSSES
@EACH_STORE
@EACH_METHOD
@pytest.mark.parametrize("size", [30.0, 1e3])
def test_a_distant_start_reaches_the_optimum(loss, store, method, size):
    case = ordinary(loss)
    result = cd.solve(case.objective(store), x0=size * np.cos(np.arange(8)), **method)
    case.check(result.fun, result.x, result.intercept)


@EACH_METHOD
def test_a_start_too_large_to_square_is_never_a_success(method):
    x0 = 1e200 * np.cos(np.arange(8))
    with pytest.raises(ValueError, match="not finite at the start"):
        cd.solve(ordinary(SQUARED).objective(), x0=x0, **method)
    with pytest.warns(cd.ConvergenceWarning, match="x is too large"):
        cd.solve(ordinary(LOGISTIC).objective(), x0=x0, **method)


@ALL_LOSSES
@EACH_STORE
@EACH_METHOD
@pytest.mark.parametrize("shape", [(60, 8), (25, 40)], ids=str)
@pytest.mark.parametrize("standardize", [False, True])
def test_a_restart_at_the_solution_needs_no_updates(loss, store, method, shape, standardize):
    case = ordinary(loss, *shape, standardize=standardize)
    lasso = case.objective(store)
    for f in (lasso, lasso + cd.Box(-0.1, 0.3), lasso.smooth + cd.L2(0.1)):
        first = cd.solve(f, **method)
        precise = cd.solve(f, tol=1e-13)
        for x0, x in ((first, first.x), (precise.x, precise.x)):
            again = cd.solve(f, x0=x0, **method)
            assert again.nit == 0
            assert again.x == pytest.approx(x, rel=1e-14)
