"""A part gets only the arguments that its contract names, and the checks try the extreme ones."""

import math
import warnings
from math import asin

import attrs
import numpy as np
import pytest
from scipy import optimize

import compositecd as cd
from compositecd.domain import leaves_domain
from compositecd.testing import check_loss, check_penalty

pytestmark = pytest.mark.usefixtures("interpreted")

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((19, 38)), RNG.standard_normal(19)


@attrs.frozen
class Simplex(cd.GroupPenalty):
    """With the usual sort-based projection, which has no answer for NaN."""

    groups: int

    def value(self, x, i):
        return 0.0 if x.min() >= 0 and abs(x.sum() - 1) < 1e-9 else math.inf

    def prox(self, v, step, i):
        u = np.sort(v)[::-1]
        excess = np.cumsum(u) - 1
        last = np.nonzero(u * np.arange(1, len(v) + 1) > excess)[0][-1]
        return np.maximum(v - excess[last] / (last + 1), 0)


class ShiftedSimplex(Simplex):
    """The same, but exact for a v that is too large for v − 1 to differ from v."""

    def prox(self, v, step, i):
        return Simplex.prox(self, v - v.max(), step, i)


@pytest.mark.parametrize("scale", [1.0, 1e-4, 10.0])
def test_least_squares_on_a_simplex(scale):
    weight = 1e6  # A heavy row holds the sum at 1.
    A, b = np.vstack([scale * X, np.full(38, weight)]), np.append(Y, weight)
    best = optimize.lsq_linear(A, b, (0, np.inf), "bvls", tol=1e-15).x
    result = cd.solve(cd.LinearModel(scale * X, Y) + Simplex(38))
    assert result.fun == pytest.approx(np.mean((scale * X @ best - Y) ** 2) / 2)


def test_a_simplex_gets_no_nan_from_a_proof():
    f = cd.LinearModel(1e3 * X, Y) + ShiftedSimplex(38)
    with warnings.catch_warnings(action="ignore", category=cd.ConvergenceWarning):
        assert cd.solve(f, max_epochs=300).x.sum() == pytest.approx(1)


@attrs.frozen
class Strict(cd.Penalty):
    def value(self, x, i):
        assert math.isfinite(x)
        return 0.1 * abs(x)

    def prox(self, v, step, i):
        assert math.isfinite(v) and 1e-300 <= step <= 1e250
        return v - min(max(v, -0.1 * step), 0.1 * step)


@attrs.frozen
class Asking(cd.UpdateRule):
    v: float
    step: float

    def apply(self, state, i):
        assert state.change(i, math.nan) == math.inf
        state.set(i, state.prox(self.v, self.step, i))


@pytest.mark.parametrize(
    ("update", "status"),
    [
        (Asking(math.nan, 1.0), cd.Status.DIVERGED),
        (Asking(math.inf, 1.0), cd.Status.DIVERGED),
        (Asking(1.0, math.nan), cd.Status.DIVERGED),
        (Asking(1.0, -1.0), cd.Status.DIVERGED),
        (Asking(0.9, 0.0), cd.Status.CONVERGED),
        (cd.Proximal(1e200), cd.Status.DIVERGED),
    ],
)
def test_no_rule_can_hand_a_prox_what_it_need_not_take(update, status):
    with warnings.catch_warnings(action="ignore", category=cd.ConvergenceWarning):
        result = cd.solve(cd.Quadratic(np.eye(2), [-1.0, -1.0]) + Strict(), update=update)
    assert result.status is status


class Squaring(cd.Penalty):
    """x²/2, whose prox is right until a long step overflows."""

    def value(self, x, i):
        return x * x / 2

    def prox(self, v, step, i):
        return v * (1 + step) / ((1 + step) * (1 + step)) if step < 1e200 else v * math.nan


class Cancelling(cd.Penalty):
    """−log x. For a short step and a negative v, its prox rounds to the edge of the domain."""

    def value(self, x, i):
        return -math.log(x)

    def prox(self, v, step, i):
        root = math.sqrt(v * v + 4 * step)
        return (v + root) / 2 if v > 0 or step < 1e-9 else 2 * step / (root - v)


class Tabulated(cd.Loss):
    def value(self, z, y):
        return np.ones(100)[int(abs(z))] * (z - y) ** 2


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda: check_penalty(Simplex(3), 3), r"prox\(.*raises IndexError"),
        (lambda: check_penalty(Squaring()), r"1e\+250, 0\) returns nan"),
        (lambda: check_penalty(Cancelling()), "nearest point where value is finite"),
        (lambda: check_loss(Tabulated()), r"value\(.*raises IndexError"),
    ],
    ids=["far point", "long step", "short step", "far prediction"],
)
def test_the_checks_try_the_solvers_extremes(check, message):
    check_penalty(ShiftedSimplex(3), 3)
    with pytest.raises(AssertionError, match=message):
        check()


def error_of(function):
    with pytest.raises(ValueError) as caught:
        function()
    return caught.value


def refuse():
    raise ValueError("math domain error")


@attrs.frozen
class Holding:
    function: object


OUTSIDE = [
    lambda: math.log(0),
    lambda: math.log1p(-2),
    lambda: 1 + math.atanh(math.exp(1)),
    lambda: asin(2),
    lambda: math.acosh(0),
    lambda: math.gamma(0),
    lambda: math.pow(*(-1, 0.5)),
    lambda: math.floor(math.nan),
    lambda: sum(math.sqrt(each) for each in [-1]),
    lambda: sum(map(math.log, [-1])),
    lambda: np.vectorize(math.log)([-1]),
    lambda holder=Holding(math.log): holder.function(-1),
]
MISTAKES = [
    refuse,
    lambda: math.log(refuse()),
    lambda: float("one"),
    lambda: math.log(np.ones(2) + np.ones(3)),
    lambda: np.dot(np.ones(2), math.exp(1) * np.ones(3)),
    lambda: math.exp(1) + int("one"),
]


@pytest.mark.parametrize("function", OUTSIDE + MISTAKES)
def test_a_domain_error_is_known_by_where_it_comes_from(function):
    assert leaves_domain(error_of(function)) == (function in OUTSIDE)


@pytest.mark.parametrize(
    ("value", "best"),
    [
        (lambda x: 50 * x[0] - math.log1p(x[0]), 1 / 50 - 1),
        (lambda x: math.atanh(x[0]) ** 2 - 9 * math.atanh(x[0]) / 2, math.tanh(9 / 4)),
        (lambda x: 9 * (math.asin(x[0]) - 1.4) ** 2, math.sin(1.4)),
    ],
)
def test_a_step_out_of_any_math_functions_domain_is_shortened(value, best):
    assert cd.solve(cd.Function(value, 1)).x == pytest.approx([best], abs=1e-5)
