"""`Function`: any callable, with every method and penalty."""

import itertools
import math

import attrs
import numpy as np
import pytest
from scipy import optimize, special

import compositecd as cd
from compositecd.testing import check_smooth
from tests.parts import regression

pytestmark = pytest.mark.usefixtures("interpreted")

A, B = regression()
C = np.array([0.3, 1.1, 0.7])


def value(x):
    return np.mean((A @ x - B) ** 2) / 2


def gradient(x):
    return A.T @ (A @ x - B) / len(B)


@attrs.frozen
class OverRelaxed(cd.UpdateRule):
    def apply(self, state, i):
        step = 1.3 / state.lipschitz(i)
        state.set(i, state.prox(state.x[i] - step * state.partial(i), step, i))


FORMS = {
    "gradient": cd.Function(value, 6, gradient=gradient),
    "partial": cd.Function(value, 6, partial=lambda x, i: gradient(x)[i]),
    "value": cd.Function(value, 6),
}
PENALTIES = [cd.L2(0.1), cd.L1(0.05) + cd.Box(-1, 1), cd.GroupL2(0.1, 2), cd.MCP(0.1)]
SELECTORS = [
    cd.Cyclic(), cd.Shuffled(), cd.Random("lipschitz"), cd.Greedy(), cd.Blocks(4), cd.TopK(2),
    cd.Adaptive(),
]  # fmt: skip
RULES = [cd.Proximal(), cd.Newton(), cd.Exact(), cd.Repeat(cd.Proximal()), OverRelaxed()]


def best(h):
    return cd.solve(cd.LinearModel(A, B) + h, tol=1e-12).fun


@pytest.mark.parametrize(("k", "method"), list(enumerate(itertools.product(SELECTORS, RULES))))
def test_every_selector_and_rule(k, method):
    g, h = list(FORMS.values())[k % 3], PENALTIES[k % 4]
    result = cd.solve(g + h, selector=method[0], update=method[1], tol=1e-5)
    assert result.fun == pytest.approx(best(h), rel=1e-6)


@pytest.mark.parametrize("form", FORMS)
def test_the_automatic_method_with_every_penalty_and_along_a_path(form):
    for h in PENALTIES:
        assert cd.solve(FORMS[form] + h).fun == pytest.approx(best(h), rel=1e-8)
    found, expected = (cd.path(g + cd.L1(1), 5) for g in (FORMS[form], cd.LinearModel(A, B)))
    np.testing.assert_allclose(found.fun, expected.fun, rtol=1e-6)


def test_estimated_constants_suit_a_rule_that_trusts_them():
    X, y = regression(120, 40)
    g = cd.Function(
        lambda x: np.mean((X @ x - y) ** 2) / 2, 40, gradient=lambda x: X.T @ (X @ x - y) / 120
    )
    expected = cd.solve(cd.LinearModel(X, y) + cd.L1(0.1)).fun
    result = cd.solve(g + cd.L1(0.1), update=OverRelaxed(), tol=1e-5)
    assert result.fun == pytest.approx(expected, rel=1e-6)


def test_declaring_convexity_gives_a_sound_gap():
    f = cd.Function(value, 6, gradient=gradient, convex=True, lower_bound=0) + cd.L1(0.05)
    for epochs in (1, 3, 6):
        early = cd.solve(f, max_epochs=epochs, tol=0)
        assert 0 < early.fun - best(cd.L1(0.05)) <= early.gap
    assert cd.solve(f).gap <= 1e-6 * best(cd.L1(0.05))


@pytest.mark.parametrize(("size", "upper"), [(2, 2.0), (10, 2.0), (10, 0.8)])
def test_rosenbrock_takes_about_as_few_gradients_as_lbfgsb(size, upper):
    calls, start = [], np.tile([-1.2, 0.5], size // 2)
    g = cd.Function(
        optimize.rosen, size, gradient=lambda x: calls.append(0) or optimize.rosen_der(x)
    )
    result = cd.solve(g + cd.Box(-2, upper), x0=start)
    peer = optimize.minimize(
        optimize.rosen, start, jac=optimize.rosen_der, bounds=[(-2, upper)] * size,
        options={"ftol": 1e-15, "gtol": 1e-10},
    )  # fmt: skip
    assert result.fun <= peer.fun + 1e-10
    assert len(calls) < 2 * peer.njev


@pytest.mark.parametrize("numeric", [False, True])
@pytest.mark.parametrize(
    ("units", "factor", "shift"),
    [
        (1e8, 1, 0),
        (1e-8, 1, 0),
        (1, 1e12, 0),
        (1, 1e-12, 0),
        (1, 1, 1e3),
        (np.logspace(-6, 6, 6), 1, 0),
    ],
)
def test_units_do_not_change_the_accuracy(numeric, units, factor, shift):
    g = cd.Function(
        lambda x: factor * value(units * x) + shift, 6,
        gradient=None if numeric else lambda x: factor * units * gradient(units * x),
    )  # fmt: skip
    np.testing.assert_allclose(units * cd.solve(g).x, np.linalg.lstsq(A, B)[0], atol=3e-5)


def entropy(x):
    return special.xlogy(x, x).sum() - C @ x


DOMAINS = {
    "NaN outside": (cd.Function(entropy, 3), np.full(3, 9.0), np.exp(C - 1)),
    "start on a bound": (cd.Function(entropy, 3) + cd.NonNegative(), None, np.exp(C - 1)),
    "infinite slope there": (
        cd.Function(entropy, 3, gradient=lambda x: np.log(x) + 1 - C) + cd.NonNegative(),
        None,
        np.exp(C - 1),
    ),
    "barrier": (
        cd.Function(lambda x: 1e3 * C @ x - np.log(x).sum(), 3, gradient=lambda x: 1e3 * C - 1 / x),
        np.ones(3),
        1e-3 / C,
    ),
    "math.log": (cd.Function(lambda x: 50 * x[0] - math.log(x[0]), 1), [1.0], [0.02]),
    "math.exp": (cd.Function(lambda x: math.exp(x[0]) - 1e4 * x[0], 1), None, [math.log(1e4)]),
}


@pytest.mark.parametrize("name", DOMAINS)
@pytest.mark.parametrize("selector", [None, cd.Cyclic()], ids=repr)
def test_leaving_the_domain_shortens_the_step(name, selector):
    f, start, expected = DOMAINS[name]
    np.testing.assert_allclose(cd.solve(f, x0=start, selector=selector).x, expected, rtol=1e-5)


@pytest.mark.parametrize("slopes", [None, gradient])
@pytest.mark.parametrize("update", [None, cd.Proximal(), cd.Newton()], ids=repr)
def test_it_is_only_called_inside_the_bounds_and_may_change_its_argument(slopes, update):
    def rude(x):
        assert (np.abs(x - 0.5) <= 0.5).all()
        found, x[:] = value(x), 7.0
        return found

    result = cd.solve(cd.Function(rude, 6, gradient=slopes) + cd.Box(0, 1), update=update)
    assert result.fun == pytest.approx(best(cd.Box(0, 1)))


@pytest.mark.parametrize(
    "f",
    [
        cd.Function(lambda x: C @ x, 3),
        cd.Function(lambda x: C @ x, 3) + cd.L1(1.0),
        cd.Function(lambda x: np.exp(-x).sum(), 3, gradient=lambda x: -np.exp(-x)),
        cd.Function(lambda x: -np.log1p(x).sum(), 3),
        cd.Function(lambda x: np.logaddexp(0, -np.sign(A[:, 0]) * (A @ x)).mean(), 6),
        cd.Function(lambda x: x.sum() - x @ x, 3) + cd.Quadratic(np.eye(3)),
    ],
    ids=["line", "line, L1", "exp", "log", "separable", "sum"],
)
def test_no_minimiser_is_never_a_success(f):
    with pytest.warns(cd.ConvergenceWarning, match="no minimiser"):
        assert cd.solve(f).status is cd.Status.NO_MINIMISER


@pytest.mark.parametrize(
    ("f", "least"),
    [
        (cd.Function(lambda x: x @ x, 3), 0),
        (cd.Function(lambda x: np.sum((x - 1) ** 4), 3, gradient=lambda x: 4 * (x - 1) ** 3), 0),
        (cd.Function(lambda x: np.sum(np.maximum(9 - x, 0) ** 2), 3), 0),
        (cd.Function(lambda x: 3, 3) + cd.L1(1.0), 3),
        (cd.Function(lambda x: C @ x, 3) + cd.Box(-1e3, 1), -2100),
        (cd.Function(lambda x: -x @ x, 3, gradient=lambda x: -2 * x) + cd.Box(-2, 2), -12),
        (cd.Function(lambda x: np.float32(1 + (x - 1) @ (x - 1)), 3), 1),
        (cd.Function(lambda x: np.float32(1 + x @ x), 3, gradient=lambda x: 2 * x), 1),
    ],
)
def test_flat_straight_concave_and_single_precision_functions(f, least):
    assert cd.solve(f, x0=C, tol=1e-4).fun == pytest.approx(least, rel=1e-6, abs=1e-12)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: -gradient(x),
        lambda x: 2 * gradient(x),
        lambda x: gradient(x) + 0.1 * x,
        lambda x: gradient(x) * (np.arange(6) != 4),
    ],
    ids=["sign", "factor", "hidden at 0", "one entry"],
)
def test_a_wrong_gradient_is_named_by_solve_and_by_the_check(wrong):
    with pytest.raises(ValueError, match="not the derivative of its value"):
        cd.solve(cd.Function(value, 6, gradient=wrong))
    with pytest.raises(AssertionError, match=r"gradient gives .* for coordinate"):
        check_smooth(cd.Function(value, 6, gradient=wrong))


def test_the_check_finds_one_wrong_coordinate_among_many():
    g = cd.Function(lambda x: np.cosh(x).sum(), 5000, gradient=np.sinh, convex=True)
    check_smooth(g)
    wrong = attrs.evolve(g, gradient=lambda x: np.sinh(x) * (np.arange(5000) != 3210))
    with pytest.raises(AssertionError, match="coordinate 3210"):
        check_smooth(wrong)


def test_the_check_passes_correct_functions_and_refuses_false_claims():
    check_smooth(FORMS["partial"])
    check_smooth(DOMAINS["barrier"][0])
    check_smooth(cd.Function(optimize.rosen, 4, gradient=optimize.rosen_der), np.ones(4))
    with pytest.raises(AssertionError, match="convex"):
        check_smooth(cd.Function(lambda x: -x @ x, 3, convex=True))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cd.Function(3, 2), "'value' must be callable"),
        (lambda: cd.Function(value, 0), "size must be at least 1"),
        (lambda: cd.Function(value, 6, lower_bound=math.nan), "lower_bound must be finite"),
        (lambda: cd.Function(value, 6, convex=True, lower_bound=1.0), "lower_bound is 1"),
        (lambda: cd.Function(lambda x: x, 6), "one number"),
        (lambda: cd.Function(lambda x: None, 6), "returned None"),
        (lambda: cd.Function(value, 6, gradient=lambda x: x[1:]), "5 entries, not 6"),
        (lambda: cd.Function(lambda x: math.nan, 6), "not finite at the start"),
        (lambda: value, "wrap a plain function"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cd.solve(build())
