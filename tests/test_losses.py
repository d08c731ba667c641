"""The scalar losses, built in and written by users, against CVXPY."""

import math
import pickle

import attrs
import cvxpy as cp
import numpy as np
import pytest

import compositecd as cd
from compositecd.testing import check_loss
from tests.parts import part, regression
from tests.reference import minimum

pytestmark = pytest.mark.usefixtures("interpreted")

X, REAL = regression(40)
_rng = np.random.default_rng(1)
SIGNS = np.sign(REAL + 2 * _rng.standard_normal(40))
COUNTS = _rng.poisson(np.exp(REAL / 4)).astype(float)
AMOUNTS = COUNTS * _rng.gamma(2.0, size=40)

CATALOGUE = [
    (cd.Squared(), REAL, lambda z, y: cp.square(z - y) / 2),
    (cd.Huber(0.3), REAL, lambda z, y: cp.huber(z - y, 0.3) / 2),
    (cd.Expectile(0.8), REAL, lambda z, y: 0.8 * cp.pos(y - z) ** 2 + 0.2 * cp.pos(z - y) ** 2),
    (cd.Logistic(), SIGNS, lambda z, y: cp.logistic(-cp.multiply(y, z))),
    (cd.SquaredHinge(), SIGNS, lambda z, y: cp.pos(1 - cp.multiply(y, z)) ** 2),
    (cd.Poisson(), COUNTS, lambda z, y: cp.exp(z) - cp.multiply(y, z)),
    (cd.Gamma(), AMOUNTS + 0.1, lambda z, y: cp.multiply(y, cp.exp(-z)) + z),
    (
        cd.Tweedie(1.3),
        AMOUNTS,
        lambda z, y: cp.multiply(y, cp.exp(-0.3 * z)) / 0.3 + cp.exp(0.7 * z) / 0.7,
    ),
    (
        cd.NegativeBinomial(0.5),
        COUNTS,
        lambda z, y: cp.multiply(y + 2, cp.logistic(z + math.log(0.5))) - cp.multiply(y, z),
    ),
]
each_loss = pytest.mark.parametrize(
    ("loss", "y", "formula"), CATALOGUE, ids=[repr(row[0]) for row in CATALOGUE]
)


def lasso_minimum(formula, y, strength=0.03):
    x = cp.Variable(X.shape[1])
    return minimum(cp.sum(formula(X @ x + cp.Variable(), y)) / len(y) + strength * cp.norm1(x))


def lasso(loss, y, strength=0.03):
    return cd.LinearModel(X, y, loss, intercept=True) + cd.L1(strength)


@each_loss
def test_matches_cvxpy_within_its_gap_however_much_is_written(loss, y, formula):
    best = lasso_minimum(formula, y)
    with_derivative = part(cd.Loss, value=loss.value, derivative=loss.derivative)
    for version in (loss, with_derivative, part(cd.Loss, value=loss.value)):
        result = cd.solve(lasso(version, y))
        assert -1e-8 <= result.fun - best <= result.gap + 1e-8
        assert result.gap <= 1e-6 * abs(result.fun)
        with pytest.warns(cd.ConvergenceWarning):
            early = cd.solve(lasso(version, y), selector=cd.Cyclic(), max_epochs=2)
        assert 0 < early.fun - best <= early.gap
    named = cd.solve(lasso(loss, y), selector=cd.Shuffled(), update=cd.Newton(), tol=1e-4)
    assert -1e-8 <= named.fun - best <= named.gap + 1e-8


@each_loss
def test_passes_its_check_and_survives_pickling(loss, y, formula):
    check_loss(loss)
    assert pickle.loads(pickle.dumps(loss)) == loss == eval(repr(loss), vars(cd))


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_value_alone_serves_in_any_units(unit):
    best = lasso_minimum(lambda z, y: cp.huber(z - y, 1) / 2, REAL)
    result = cd.solve(lasso(part(cd.Loss, value=cd.Huber(unit).value), unit * REAL, 0.03 * unit))
    assert result.fun / unit**2 == pytest.approx(best, rel=1e-6)


def test_a_kinked_loss_is_never_certified_wrongly():
    best = lasso_minimum(lambda z, y: cp.abs(z - y), REAL)
    with pytest.warns(cd.ConvergenceWarning):
        result = cd.solve(lasso(part(cd.Loss, value=lambda z, y: abs(z - y)), REAL), max_epochs=200)
    assert result.gap is None or result.fun - best <= result.gap


def test_a_nonconvex_loss_is_noticed_and_gets_no_gap():
    result = cd.solve(lasso(part(cd.Loss, value=lambda z, y: math.log1p((z - y) ** 2)), REAL))
    assert result.gap is None
    assert "Mine is not convex" in result.message


def test_overflow_in_math_only_shortens_the_step():
    mine = part(cd.Loss, value=lambda z, y: math.exp(z) - y * z)
    expected = cd.solve(lasso(cd.Poisson(), 1000 * COUNTS, 30.0)).fun
    assert cd.solve(lasso(mine, 1000 * COUNTS, 30.0)).fun == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("level", [0.0, 1e9])
def test_a_quadratic_loss_with_a_loose_bound_is_solved_exactly(level):
    mine = part(
        cd.Loss, value=lambda z, y: (z - y) ** 2 / 2, derivative=lambda z, y: z - y,
        max_curvature=lambda: 3.0, quadratic=True,
    )  # fmt: skip
    expected = cd.solve(lasso(cd.Squared(), REAL)).x
    np.testing.assert_allclose(cd.solve(lasso(mine, REAL + level), tol=1e-5).x, expected, atol=1e-2)


def _square(z, y):
    return (z - y) ** 2


MISTAKES = {
    "derivative": {"value": _square, "derivative": lambda z, y: z - y},
    r"derivative\(": {"value": cd.Huber(1.0).value, "derivative": cd.Huber(1.2).derivative},
    "minimum": {"value": _square, "minimum": lambda y: 0.1},
    "max_curvature": {"value": _square, "max_curvature": lambda: 1.0},
    "quadratic": {"value": cd.Huber(1.0).value, "quadratic": True},
}


@pytest.mark.parametrize("culprit", MISTAKES)
def test_mistakes_are_named_by_solve_and_by_the_check(culprit):
    wrong = part(cd.Loss, **MISTAKES[culprit])
    with pytest.raises(ValueError, match=f"Mine.*{culprit}"):
        cd.solve(lasso(wrong, REAL))
    with pytest.raises(AssertionError, match=f"Mine.*{culprit}"):
        check_loss(wrong)


def test_the_check_also_covers_curvature_and_convexity():
    with pytest.raises(AssertionError, match=r"curvature\(.* returns 1, .* is 2"):
        check_loss(part(cd.Loss, value=_square, curvature=lambda z, y: 1.0))
    with pytest.raises(AssertionError, match="not convex"):
        check_loss(part(cd.Loss, value=lambda z, y: math.log1p((z - y) ** 2)))


CORRECT = {
    "pseudo-Huber": (
        lambda z, y: np.hypot(1, z - y) - 1,
        lambda z, y: (z - y) / np.hypot(1, z - y),
    ),
    "log cosh": (lambda z, y: math.log(math.cosh(z - y)), lambda z, y: math.tanh(z - y)),
    "deviance": (
        lambda z, y: math.exp(z) - y * z + y * math.log(y) - y,
        lambda z, y: math.exp(z) - y,
    ),
    "identity link": (lambda z, y: z - y * math.log(z), lambda z, y: 1 - y / z),
    "power 1.5": (
        lambda z, y: abs(z - y) ** 1.5,
        lambda z, y: math.copysign(1.5 * abs(z - y) ** 0.5, z - y),
    ),
    "huge": (lambda z, y: 1e12 * (z - y) ** 4 + 1e15, lambda z, y: 4e12 * (z - y) ** 3),
}


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
@pytest.mark.filterwarnings("ignore:(divide by zero|invalid value):RuntimeWarning")
def test_correct_losses_raise_no_alarm(name, unit):
    loss, y = part(cd.Loss, value=CORRECT[name][0], derivative=CORRECT[name][1]), AMOUNTS + 0.1
    check_loss(loss, unit * y[:2])
    f = cd.LinearModel(np.ones((40, 1)), unit * y, loss)
    assert f([1.0]) == pytest.approx(np.mean([loss.value(1.0, each) for each in unit * y]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cd.Huber(0), "delta must be above 0"),
        (lambda: cd.Huber(math.nan), "delta must be finite"),
        (lambda: cd.Expectile(1), "tau must be strictly between"),
        (lambda: cd.Tweedie(2.5), "power must be strictly between 1 and 2"),
        (lambda: cd.NegativeBinomial(-1), "alpha must be above 0"),
        (lambda: cd.LinearModel(X, COUNTS, cd.Logistic()), "labelled"),
        (lambda: cd.LinearModel(X, np.arange(40) % 3 - 1, cd.SquaredHinge()), "labelled"),
        (lambda: cd.LinearModel(X, REAL, cd.Poisson()), "not negative"),
        (lambda: cd.LinearModel(X, COUNTS, cd.Gamma()), "positive"),
        (lambda: cd.LinearModel(X, REAL[1:]), "y has 39 entries"),
        (lambda: cd.LinearModel(X, REAL * math.nan), "y contains NaN"),
        (lambda: cd.solve(cd.LinearModel(X * math.inf, REAL)), "X contains infinity"),
        (lambda: cd.LinearModel(X[:0], REAL[:0]), "X"),
        (lambda: cd.LinearModel(X, REAL, weights=-np.ones(40)), "weights cannot be negative"),
        (lambda: cd.LinearModel(X, REAL, offset=[1.0]), "offset has 1 entries"),
        (lambda: cd.LinearModel(X, REAL, cd.Huber), "loss must be an instance"),
        (lambda: cd.solve(cd.LinearModel(X, REAL, attrs.frozen(type("L", (cd.Loss,), {}))())),
         "must define value"),
    ],
)  # fmt: skip
def test_bad_input_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
