"""What must hold on every update, over generated objectives, selectors and rules."""

import attrs
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import sparse

import compositecd as cd
from tests.methods import MONOTONE, SELECTORS, Descending, begin, step
from tests.reference import dataset

CONVEX = [
    cd.L2(0.1),
    cd.L1(0.05),
    cd.ElasticNet(0.1, 0.5) + cd.Box(-0.2, 0.4),
    cd.NonNegative() + cd.L2(0.01),
    cd.GroupL2(0.1, 2),
]
NONCONVEX = [cd.MCP(0.1), cd.L0(0.01)]


@pytest.fixture(autouse=True)
def _interpreted():
    with cd.interpreted(), np.errstate(all="ignore"):
        yield


@st.composite
def models(draw, losses=(cd.Squared(), cd.Logistic(), cd.Poisson()), scaled=True):  # noqa: B008
    loss, seed = draw(st.sampled_from(losses)), draw(st.integers(0, 99))
    rows, columns = draw(st.integers(6, 9)), draw(st.integers(1, 5))
    X, y = dataset(loss, rows, columns, density=draw(st.sampled_from([1.0, 0.6])), seed=seed)
    y[:2] = 0, 1
    rng = np.random.default_rng(seed)
    if scaled:
        X = X * 10.0 ** rng.integers(-2, 3, columns)
    return cd.LinearModel(
        X,
        y,
        loss,
        weights=np.append([1, 2], rng.integers(0, 3, rows - 2)) if draw(st.booleans()) else None,
        offset=0.2 * rng.standard_normal(rows) if draw(st.booleans()) else None,
        intercept=draw(st.booleans()),
        standardize=draw(st.booleans()),
    )


@st.composite
def quadratics(draw):
    rng, size = np.random.default_rng(draw(st.integers(0, 99))), draw(st.integers(1, 5))
    root = rng.standard_normal((size, size)) * (rng.random((size, size)) < 0.6)
    Q = root @ root.T + 0.1 * np.eye(size)
    return cd.Quadratic(sparse.csr_array(Q) if draw(st.booleans()) else Q, rng.normal(size=size))


smooths = st.one_of(models(), models(), quadratics())
selectors = st.sampled_from(SELECTORS)
rules = st.sampled_from([*MONOTONE, Descending()])


def assert_descends(f, selector, rule):
    run = begin(f, selector, rule)
    level = f(*step(run, 0))
    for _ in range(10):
        before, level = level, f(*step(run))
        assert level <= before + 1e-12 * abs(before) + 1e-15


@pytest.mark.parametrize("rule", MONOTONE, ids=repr)
@pytest.mark.parametrize("selector", SELECTORS, ids=repr)
def test_every_monotone_pair_descends(selector, rule):
    X, y = dataset(cd.Logistic(), 8, 3)
    g = cd.LinearModel(X * [0.1, 1.0, 10.0], y, cd.Logistic(), intercept=True)
    h = cd.L2(0.01) if rule.refusal((g + CONVEX[2]).expand()) else CONVEX[2]
    assert_descends(g + h, selector, rule)


@settings(max_examples=80)
@given(smooths, st.sampled_from(CONVEX), selectors, rules)
def test_no_update_of_a_monotone_rule_raises_f(g, h, selector, rule):
    assume(rule.refusal((g + h).expand()) is None)
    assert_descends(g + h, selector, rule)


@settings(max_examples=40)
@given(smooths, st.sampled_from(NONCONVEX), selectors, st.sampled_from(MONOTONE[1:]))
def test_nor_with_a_nonconvex_penalty(g, h, selector, rule):
    assert_descends(g + h, selector, rule)


def test_the_descent_test_catches_too_long_a_step():
    with pytest.raises(AssertionError):
        assert_descends(cd.Quadratic([[2.0]], [1.0]) + cd.L1(0.1), cd.Cyclic(), Descending(2.1))


@settings(max_examples=60)
@given(smooths, st.sampled_from(CONVEX), selectors, st.sampled_from([*MONOTONE, cd.Subgradient()]))
def test_caches_equal_a_fresh_computation(g, h, selector, rule):
    assume(rule.refusal((g + h).expand()) is None)
    run = begin(g + h, selector, rule)
    step(run, 10)
    state = run.state
    everything = np.arange(state.n)
    kept, value = state.partial(everything), state.value()
    run.rebuild()
    units = np.sqrt(state.constants + 1e-30)
    assert kept / units == pytest.approx(state.partial(everything) / units, abs=1e-9, rel=1e-9)
    assert value == pytest.approx(state.value(), rel=1e-10, abs=1e-12)


@settings(max_examples=50)
@given(models(scaled=False), st.sampled_from(CONVEX), st.sampled_from(SELECTORS[:4]), rules)
def test_dense_equals_sparse(g, h, selector, rule):
    assume(rule.refusal((g + h).expand()) is None)
    X = sparse.csc_array(g.X)
    dense, compressed = (
        np.append(*step(begin(attrs.evolve(g, X=each) + h, selector, rule), 10))
        for each in (X.toarray(), X)
    )
    assert dense == pytest.approx(compressed, rel=1e-6, abs=1e-7)


@settings(max_examples=40)
@given(smooths, st.sampled_from(CONVEX), selectors, st.integers(0, 30))
def test_the_gap_is_never_below_the_true_suboptimality(g, h, selector, updates):
    f = g + h
    early = cd.solve(f, selector=selector, tol=0, max_updates=updates)
    assume(early.gap is not None)
    later = step(begin(f, cd.Blocks(5), cd.Newton()), 12)  # Any point bounds f* from above.
    assert early.gap >= early.fun - f(*later) - 1e-12 * abs(early.fun)
