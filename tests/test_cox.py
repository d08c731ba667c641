"""Cox's model, against the partial likelihood written out term by term."""

import attrs
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special

import compositecd as cd
from compositecd.smooth.joint import contrasts
from compositecd.workers import Workers
from tests.reference import minimum


def model(ties="efron", rows=30, columns=4, *, density=1.0, extras=False, seed=0, **options):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((rows, columns)) + 0.5) * (rng.random((rows, columns)) < density)
    time = np.ceil(4 * rng.exponential(np.exp(X[:, 1] - X[:, 0])) ** 0.5)
    y, strata = np.column_stack([time, rng.random(rows) < 0.7]), None
    if extras:
        strata = rng.choice(["north", "south"], rows)
        options["weights"] = rng.uniform(0.2, 3, rows) * (np.arange(rows) > 1)
        options["offset"] = 0.3 * rng.standard_normal(rows)
    X = X if density == 1 else sparse.csc_array(X)
    return cd.LinearModel(X, y, cd.Cox(ties, strata), **options)


def likelihood(g, x, log_sum_exp=special.logsumexp):
    """g(x), for numbers or for a CVXPY variable."""
    (time, status), rows = g.y.T, len(g.y)
    weights = np.ones(rows) if g.weights is None else g.weights / g.weights[g.weights > 0].mean()
    strata = np.zeros(rows) if g.loss.strata is None else g.loss.strata
    z = g.X @ x + (0 if g.offset is None else g.offset)
    died, total = (status == 1) & (weights > 0), -(weights * status) @ z
    for stratum, when in sorted(set(zip(strata[died], time[died], strict=True))):
        risk = np.flatnonzero((strata == stratum) & (time >= when) & (weights > 0))
        tied = died[risk] & (time[risk] == when)
        for q in range(tied.sum()):
            kept = 1 - tied * (q / tied.sum() if g.loss.ties == "efron" else 0)
            total += weights[risk][tied].mean() * log_sum_exp(
                z[risk] + np.log(weights[risk] * kept)
            )
    return total / np.count_nonzero(weights)


def least(g, penalty):
    x = cp.Variable(g.size)
    return minimum(likelihood(g, x, cp.log_sum_exp) + penalty(x))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize(("density", "extras"), [(1.0, False), (1.0, True), (0.6, True)])
def test_the_lasso_is_cvxpys(ties, density, extras):
    g = model(ties, density=density, extras=extras)
    result, best = cd.solve(g + cd.L1(0.04)), least(g, lambda x: 0.04 * cp.norm1(x))
    assert result.fun == pytest.approx(best, rel=1.1e-6)
    assert result.fun - result.gap <= best + 1e-8
    assert result.intercept == 0.0


def test_coefficients_without_a_penalty():
    g = model(rows=60, extras=True)
    peer = optimize.minimize(lambda x: likelihood(g, x), np.zeros(4), tol=1e-7)
    np.testing.assert_allclose(cd.solve(g).x, peer.x, atol=1e-5)


def test_wide_data_along_a_path():
    g = model(columns=80, standardize=True)
    path, spread = cd.path(g + cd.L1(1.0), 6, min_ratio=0.1), g.X.std(axis=0)
    assert not path.x[0].any()
    best = least(g, lambda x: path.strengths[-1] * spread @ cp.abs(x))
    assert path.fun[-1] == pytest.approx(best, rel=1.1e-6)


@pytest.mark.parametrize(
    "method", [{}, {"selector": cd.Greedy()}, {"update": cd.Newton()}], ids=str
)
def test_groups_and_named_methods(method):
    g = model(rows=16, density=0.7, extras=True)
    best = least(g, lambda x: 0.05 * (cp.norm(x[:2]) + cp.norm(x[2:])))
    with cd.interpreted():
        assert cd.solve(g + cd.GroupL2(0.05, 2), **method).fun == pytest.approx(best, rel=1.1e-6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_each_model_has_the_true_hessian(ties):
    g, x = model(ties, columns=5, density=0.7, extras=True), np.linspace(-1, 1, 5)
    steps = 1e-4 * np.eye(5)
    true = [
        [sum(s * t * likelihood(g, x + s * a + t * b) for s in (1, -1) for t in (1, -1)) / 4e-8
         for a in steps] for b in steps
    ]  # fmt: skip
    with cd.interpreted():
        restriction, grown = g.oracle(Workers()).restriction(), np.zeros((5, 5))
        restriction.select(np.arange(5))
        at = restriction.measure(x)
        restriction.reweigh(at, 0.0)
        for first, last in ((0, 3), (3, 5)):
            restriction.select(np.arange(last))
            restriction.add_hessian(first, grown, 0)
        cache = restriction.model(at).cache
        couplings = [[cache.coupling(i, j) for j in range(5)] for i in range(5)]
    np.testing.assert_allclose(grown, true, atol=1e-6)
    np.testing.assert_allclose(couplings, true, atol=1e-6)


def test_a_sparse_working_set_too_large_to_copy(monkeypatch):
    monkeypatch.setattr(contrasts, "_MOST_CONTRASTS", 0)
    g = model(rows=40, columns=30, density=0.3, extras=True)
    with cd.interpreted():
        result = cd.solve(g + cd.L1(0.03))
    assert result.fun == pytest.approx(least(g, lambda x: 0.03 * cp.norm1(x)), rel=1.1e-6)


def test_tall_data_on_threads():
    g = model(rows=30000, columns=50, extras=True)
    g = attrs.evolve(g, X=np.asfortranarray(g.X), y=np.minimum(g.y, 3))
    g = attrs.evolve(g, loss=attrs.evolve(g.loss, ties="breslow"))
    x = cd.solve(g + cd.L2(0.01), tol=1e-13, threads=2).x
    (time, status), weights = g.y.T, g.weights / g.weights.sum()
    hazard, gradient = weights * np.exp(g.X @ x + g.offset), 0.01 * x - (weights * status) @ g.X
    for stratum in (0, 1):
        for when in (1, 2, 3):
            risk = hazard * (g.loss.strata == stratum) * (time >= when)
            events = weights @ (status * (g.loss.strata == stratum) * (time == when))
            gradient += events * risk @ g.X / risk.sum()
    assert abs(gradient).max() < 1e-6


def test_hazards_beyond_the_range_of_floats():
    g = model(extras=True)
    for x in (np.array([900.0, -700, 0, 0]), np.array([-900.0, 700, 0, 0])):
        assert g(x) == pytest.approx(likelihood(g, x), rel=1e-12)


def test_the_floor_is_approached_by_a_perfect_ranking():
    g = model(extras=True)
    ranking = attrs.evolve(g, X=(0.5 * g.y[:, 1] - g.y[:, 0])[:, None], offset=None)
    assert likelihood(ranking, [100.0]) == pytest.approx(g.oracle(Workers()).floor, rel=1e-10)


def test_a_monotone_likelihood_has_no_minimiser():
    g = model(rows=80)
    spared = (g.y[:, 1] == 0) & (np.arange(80) % 2 == 0)
    for column in (spared, spared + g.X[:, 0], -g.y[:, 0]):
        with pytest.warns(cd.ConvergenceWarning, match="no minimiser"):
            result = cd.solve(attrs.evolve(g, X=np.column_stack([g.X, column])))
        assert result.status is cd.Status.NO_MINIMISER


def test_columns_that_the_baseline_hazard_absorbs():
    g = model(extras=True)
    padded = attrs.evolve(g, X=np.column_stack([g.X + 1e6, g.loss.strata, np.ones(30)]))
    np.testing.assert_allclose(cd.solve(padded).x, [*cd.solve(g).x, 0, 0], atol=1e-4)


def test_survival_data_as_users_hold_it():
    g = model()
    time, status = g.y.T
    expected = cd.solve(g).x
    for y in (
        g.y[:, ::-1],
        g.y.tolist(),
        (time, status == 1),
        pd.DataFrame({"days": pd.to_timedelta(time, "D"), "died": status == 1}),
        np.rec.fromarrays([status == 1, time], names="event,time"),
    ):
        np.testing.assert_array_equal(cd.solve(attrs.evolve(g, y=y)).x, expected)


@pytest.mark.parametrize(
    ("y", "loss", "options", "words"),
    [
        ([1, 2, 3], {}, {}, "two columns"),
        (np.ones((3, 3)), {}, {}, "start times"),
        ([[5, 1], [6, 2], [7, 2]], {}, {}, "row 1's is 2"),
        ([[5, 0], [6, 0], [7, 0]], {}, {}, "no events"),
        ([[5, 1], [6, 0], [7, 0]], {}, {"weights": [0, 1, 1]}, "no events"),
        ([[5, 1], [np.nan, 0], [7, 0]], {}, {}, "time contains NaN"),
        (np.ones((3, 2)), {}, {"intercept": True}, "intercept"),
        (np.ones((3, 2)), {"ties": "exact"}, {}, "ties"),
        (np.ones((3, 2)), {"strata": [1, 2]}, {}, "strata has 2"),
        (np.ones((3, 2)), {"strata": [1, 2, np.nan]}, {}, "missing label"),
    ],
)
def test_bad_input_is_named(y, loss, options, words):
    with pytest.raises(ValueError, match=words):
        cd.solve(cd.LinearModel(np.eye(3), y, cd.Cox(**loss), **options))
