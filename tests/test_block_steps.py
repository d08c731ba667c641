"""One block step on a quadratic lands on the minimiser, however ill-conditioned the block is."""

import warnings

import numpy as np
import pytest

import compositecd as cd

BEST = np.array([0.0, 0.0, 1.0, -0.7, 0.4, 2.0, -1.0, 0.9])
ZERO = BEST == 0
LENGTHS = np.repeat(np.linalg.norm(BEST.reshape(4, 2), axis=1), 2)
# A penalty, and a subgradient of it at BEST, from which the linear term that makes BEST optimal.
PENALTIES = {
    "none": (cd.L2(0.0), np.zeros(8)),
    "l1": (cd.L1(1e-3), 1e-3 * np.where(ZERO, 0.4, np.sign(BEST))),
    "box": (cd.Box(-1.0, 2.0), 1e-3 * np.trunc(BEST / np.where(BEST > 0, 2, 1))),
    "groups": (cd.GroupL2(1e-9, 2), 1e-9 * np.where(ZERO, 0.4, BEST / (LENGTHS + ZERO))),
}


def hessian(spectrum):
    basis = np.linalg.qr(np.random.default_rng(1).standard_normal((8, 8)))[0]
    return (basis * spectrum) @ basis.T


def one_step(f, update):
    with warnings.catch_warnings(action="ignore", category=cd.ConvergenceWarning):
        return cd.solve(f, selector=cd.Blocks(8), update=update, tol=0, max_updates=1)


@pytest.mark.parametrize("update", [cd.Newton(), cd.Exact()], ids=repr)
@pytest.mark.parametrize("name", PENALTIES)
def test_a_block_of_condition_1e10(name, update, interpreted):
    Q, (penalty, slope) = hessian(np.geomspace(1, 1e-10, 8)), PENALTIES[name]
    result = one_step(cd.Quadratic(Q, -Q @ BEST - slope) + penalty, update)
    assert result.x == pytest.approx(BEST, abs=1e-4)  # Rounding Q alone moves it by 1e-6.


def test_a_singular_block_does_not_drift_along_its_null_space(interpreted):
    Q = hessian([1, 0.1, 0.01, 1e-4, 1e-6, 0, 0, 0])
    result = one_step(cd.Quadratic(Q, -Q @ BEST), cd.Exact())
    assert result.fun == pytest.approx(-BEST @ Q @ BEST / 2, rel=1e-13)
    assert np.abs(result.x).max() < 2 * np.abs(BEST).max()


@pytest.mark.parametrize(("step", "descends"), [(1.9 / 4, True), (1.9 / 1, False)])
def test_the_safe_step_of_gradient_counts_a_ridge(step, descends, interpreted):
    f = cd.Quadratic(np.eye(1), [-1.0]) + cd.L2(3.0)
    with warnings.catch_warnings(action="ignore", category=cd.ConvergenceWarning):
        assert cd.solve(f, update=cd.Gradient(step)).success == descends
