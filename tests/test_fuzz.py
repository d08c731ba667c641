"""A slice of the random run, and proof that its judge can catch each kind of false claim."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import compositecd as cd
from benchmarks.fuzz.exact import Exact, product
from benchmarks.fuzz.judge import Claim, best_rival, refute
from benchmarks.fuzz.kinds import KINDS, draw
from benchmarks.fuzz.plain import plain
from benchmarks.fuzz.recession import has_minimiser
from benchmarks.fuzz.trial import FAULTS, claims, verdict

# The judge meets overflows on purpose.
pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning:benchmarks.fuzz"),
    pytest.mark.filterwarnings("ignore::compositecd.ConvergenceWarning"),
]


def test_no_claim_is_false_and_well_posed_problems_converge():
    converged = []
    for seed in range(1000):
        problem = replace(draw(seed), is_sparse=False, method={})
        # Each further combination of parts would compile for seconds.
        if problem.loss not in ("squared", "logistic") or problem.front in ("svm", "function"):
            continue
        if "group" in problem.penalty or problem.penalty == "mcp" or problem.root is not None:
            continue
        found = verdict(problem, seconds=120)
        assert found.outcome not in FAULTS, (seed, str(problem), found.note)
        converged += [found.outcome == "converged"] * bool(found.has_minimiser)
    assert len(converged) > 250 and np.mean(converged) > 0.99


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(11977, id="Newton steps bounce between two rows of a hinge"),
        pytest.param(2190, id="saturated rows hide what is left to gain"),
        pytest.param(12781, id="a summary rounds f"),
        pytest.param(16383, id="a wild trial step spoils the caches"),
    ],
)
def test_hard_cases(seed, interpreted):
    problem = plain(seed)
    found = verdict(problem, seconds=120)
    right = "no minimiser" if found.has_minimiser is False else "converged"
    assert found.outcome == right or (problem.method and found.outcome == "out of budget"), found


@pytest.mark.parametrize(
    ("seed", "outcome"),
    [
        pytest.param(33253, "no minimiser", id="rounding moves a bounded coordinate"),
        pytest.param(2004513, "no minimiser", id="f underflows, but the gap does not"),
        pytest.param(1007939, "converged", id="a secant step is too short to move"),
        pytest.param(3013496, "no minimiser", id="one member of a group runs off"),
        pytest.param(3072606, "no minimiser", id="a group's norm grows slowly along the ray"),
        pytest.param(3040784, "no minimiser", id="bounds leave a thin cone of recession"),
        pytest.param(3084645, "no minimiser", id="f underflows before a step shows the way"),
        pytest.param(3028570, "converged", id="a softmax's slopes do not quite sum to zero"),
        pytest.param(3322017, "converged", id="a norm near zero is unlike its model"),
        pytest.param(3063490, "converged", id="decoding moves x on to a bound"),
        pytest.param(3047725, "converged", id="the terms of a loss cancel"),
        pytest.param(3061732, "converged", id="a summary rounds a large intercept"),
        pytest.param(2090054, "converged", id="a named method ends far along a null direction"),
        pytest.param(2017303, "converged", id="differences overstate a valley's curvature"),
        pytest.param(6036275, "converged", id="decoding takes a row off its flat side"),
        pytest.param(4038706, "converged", id="plain rounding of x costs more than tol"),
    ],
)
def test_hard_cases_of_other_kinds(seed, outcome, interpreted):
    assert verdict(draw(seed), seconds=120).outcome == outcome


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(2002815, id="huge cells hide a ridge's curvature"),
        pytest.param(2074259, id="large columns hide L1's slope along a null direction"),
        pytest.param(2095722, id="f underflows"),
        pytest.param(2087780, id="rounding near an exact fit is not a wrong gradient"),
        pytest.param(2011464, id="a null direction has no slope"),
        pytest.param(2052214, id="a Function crawls down a valley"),
        pytest.param(5033640, id="steps go round in a circle"),
        pytest.param(8070163, id="steps crawl along a null direction"),
    ],
)
def test_no_false_claim_where_float64_gives_out(seed, interpreted):
    found = verdict(draw(seed), seconds=120)
    assert found.outcome not in FAULTS, found


def model(X, y, loss="squared", **changes):
    """The judge's view of an unpenalised model with no intercept."""
    n, p = X.shape
    settings = {
        "loss": loss, "penalty": "none", "X": X, "y": y, "weights": np.ones(n),
        "offset": np.zeros(n), "intercept": False, "standardize": False, "shares": np.ones(p),
        "lower": np.full(p, -np.inf), "upper": np.full(p, np.inf), "method": {},
    }  # fmt: skip
    return Exact(replace(plain(0), **settings | changes))


def fault(f, v, gap=None, status="converged", error=0.0):
    claim = Claim(v, float(f.value(v)) + error, gap, status)
    return (refute(f, claim, has_minimiser(f)) or [None])[0]


def least_squares(X, y, rcond=None):
    sizes = np.linalg.norm(X, axis=0)
    return np.linalg.lstsq(X / sizes, y, rcond=rcond)[0] / sizes


@pytest.mark.parametrize("kind", KINDS)
def test_the_judge_catches_an_answer_that_is_slightly_off(kind, interpreted):
    problems = (replace(draw(seed, [kind]), tol=1e-6, method={}) for seed in range(100))
    for f in map(Exact, problems):
        if f.A.size > 400 or not has_minimiser(f):
            continue
        f, claim = claims(f, 120)[0]
        right = claim.v[: len(f.l1)]
        wrong = replace(claim, v=0.97 * right, fun=None, gap=None)
        if f.value(wrong.v) - f.value(right) > 1e-5 * abs(f.value(right)):
            break
    assert refute(f, wrong, True)[0] == "false success"
    found = f.value(best_rival(f, wrong, 0.0))
    assert found == pytest.approx(f.value(right), rel=2e-6, abs=1e-15)


def test_the_judge_sees_a_flat_valley_but_none_below_the_rank():
    rng = np.random.default_rng(0)
    X, y = np.arange(1990.0, 2021)[:, None] ** np.arange(4), rng.standard_normal(31)
    assert fault(model(X, y), least_squares(X, y)) is None
    assert fault(model(X, y), least_squares(X, y, rcond=1e-7)) == "false success"
    X = np.column_stack([X[:, 1], X[:, 1] * (1 + 1e-15 * rng.standard_normal(31))])
    assert fault(model(X, y), least_squares(X, y)) is None


@pytest.mark.parametrize("penalty", ["none", "mcp"])
@pytest.mark.parametrize("cell", [1e10, 1e30])
def test_the_judge_sees_past_a_huge_cell(cell, penalty):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60, 1))
    y = 1.0 * (2 * X[:, 0] > rng.logistic(size=60))
    X[0], y[0] = cell, 1
    f = model(X, y, "logistic", outlying=(0,), penalty=penalty, strength=0.01)
    assert fault(f, np.array([25 / cell])) == "false success"


def test_the_judge_checks_every_gap_and_value():
    f, x = model(np.ones((2, 1)), np.array([0.0, 2.0])), np.array([1 + 1e-6])  # 5e-13 too high.
    assert fault(f, x, gap=5.1e-13) is None
    assert fault(f, x, gap=4.9e-13) == "false gap"
    assert fault(f, x, gap=4.9e-13, status="stalled") == "false gap"
    assert fault(f, x, gap=5.1e-13, error=1e-13) == "false gap"
    assert fault(f, x, gap=5.1e-13, error=-1e-12) == "wrong value"
    assert fault(f, x, error=1e-8) == "wrong value"


def test_the_judge_knows_whether_there_is_a_minimiser():
    X, y = np.array([[1.0, 0], [1, 0], [1, 1], [1, 1e20]]), np.array([0.0, 1, 1, 1])
    assert fault(model(X, y, "logistic"), np.array([0, 99.0])) == "false status"
    assert fault(model(X, y, "logistic"), np.zeros(2), status="no minimiser") is None
    held = model(X, y, "logistic", upper=np.array([np.inf, 1]))
    overlapping = model(X, np.array([0.0, 1, 0, 1]), "logistic")
    for f in (held, overlapping):
        assert fault(f, np.zeros(2), status="no minimiser") == "false status"
        assert fault(f, np.zeros(2), status=str(cd.Status.DIVERGED)) == "false status"


def test_a_bound_does_not_hide_a_separation_of_timestamps():
    X, y = 1.7e9 + np.arange(30.0)[:, None], 1.0 * (np.arange(30) < 17)
    assert has_minimiser(model(X, y, "logistic", intercept=True, upper=np.ones(1))) is False
    assert has_minimiser(model(X, y, "logistic", intercept=True, lower=-np.ones(1)))


def test_products_survive_cancellation():
    rng = np.random.default_rng(0)
    A = 1.7e9 + rng.random((5, 3))
    v = np.array([1.0, 2, -3]) * np.pi
    for row, found in zip(A, product(A, v), strict=True):
        exact = sum(Fraction(a) * Fraction(b) for a, b in zip(row, v, strict=True))
        assert float(found) == pytest.approx(float(exact), rel=1e-15)
