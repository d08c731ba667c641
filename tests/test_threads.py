"""Named methods on several threads."""

import functools

import cvxpy as cp
import numpy as np
import pytest

import compositecd as cd
from compositecd.methods.descent import threads
from tests.methods import Backwards, quadratic
from tests.reference import dataset, linear_minimum


@pytest.fixture(autouse=True)
def _several_rounds_an_epoch(monkeypatch):
    for name in ("_ROUND", "_TRADE"):
        monkeypatch.setattr(threads, name, (40.0, 0.0))


@functools.cache
def model(loss, density=0.5, rows=20, columns=6, weighted=False):
    weights = np.arange(rows) % 3 if weighted else None
    data = dataset(loss, rows, columns, density=density)
    g = cd.LinearModel(*data, loss, weights=weights, intercept=True, standardize=weighted)
    return g + cd.L1(0.05), linear_minimum(g, lambda x: 0.05 * cp.norm1(x))


@pytest.mark.parametrize(
    "selector",
    [
        cd.Cyclic(),
        cd.Shuffled(),
        cd.Random(np.arange(7) + 5),
        cd.Greedy(),
        cd.TopK(2),
        cd.Adaptive(),
        cd.Blocks(2, cd.Random(), shuffle=True),
        cd.Blocks(7),
        Backwards(),
    ],
    ids=repr,
)
def test_every_selector_can_be_shared(interpreted, selector):
    f, best = model(cd.Squared())
    result = cd.solve(f, selector=selector, threads=3, tol=1e-4)
    assert -1e-8 <= result.fun - best <= result.gap + 1e-8


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("density", [1.0, 0.5])
@pytest.mark.parametrize("loss", [cd.Squared(), cd.Poisson()], ids=repr)
def test_merged_caches_stay_true_and_f_falls(interpreted, loss, density, asynchronous):
    (f, best), seen = model(loss, density, weighted=True), []
    result = cd.solve(
        f, update=cd.Newton(), threads=2, asynchronous=asynchronous, tol=1e-4, callback=seen.append
    )
    assert -1e-8 <= result.fun - best <= result.gap + 1e-8
    assert [each.fun for each in seen] == pytest.approx([f(p.x, p.intercept) for p in seen])
    assert (np.diff([each.fun for each in seen]) <= 1e-12).all()


def test_sums_and_groups(interpreted):
    g = model(cd.Logistic())[0].smooth + quadratic(6, 5)[0]
    f = g + cd.GroupL2(0.1, 2)
    result = cd.solve(f, selector=cd.Cyclic(), threads=2)
    assert result.fun == pytest.approx(cd.solve(f).fun, rel=2e-6)
    with pytest.raises(ValueError, match="leave out asynchronous"):
        cd.solve(f, selector=cd.Cyclic(), threads=2, asynchronous=True)
    with pytest.raises(ValueError, match=r"Subgradient.*threads cannot merge"):
        cd.solve(f, update=cd.Subgradient(), threads=2)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_coordinates_so_alike_that_adding_all_moves_would_diverge(asynchronous):
    Q, c = 0.9 + 0.1 * np.eye(8), np.linspace(1, 2, 8)
    options = {"selector": cd.Cyclic(), "threads": 8, "asynchronous": asynchronous, "tol": 1e-10}
    result = cd.solve(cd.Quadratic(Q, c), **options)
    assert result.x == pytest.approx(-np.linalg.solve(Q, c), abs=1e-3)


def test_asynchronous_threads_that_climb_go_back(interpreted):
    Q, c = 0.9 + 0.1 * np.eye(4), np.linspace(1, 2, 4)
    result = cd.solve(cd.Quadratic(Q, c), selector=cd.Cyclic(), threads=4, asynchronous=True)
    assert result.fun == pytest.approx(-0.5 * c @ np.linalg.solve(Q, c), rel=1e-6)
    assert (np.diff(result.history.fun) <= 0).all()


@pytest.mark.parametrize("selector", [cd.Cyclic(), cd.Greedy()], ids=repr)
def test_asynchronous_threads_know_f_where_they_meet(interpreted, selector):
    for f in (cd.Quadratic(np.eye(6) + 0.05, np.arange(6)) + cd.L1(0.5), model(cd.Squared())[0]):
        seen = []
        cd.solve(f, selector=selector, threads=2, asynchronous=True, callback=seen.append)
        assert [each.fun for each in seen] == pytest.approx([f(p.x, p.intercept) for p in seen])


def test_compiled_threads_repeat_exactly_and_both_manners_are_certified():
    f, best = model(cd.Squared(), 0.05, 200, 300)
    first, second, free = (
        cd.solve(f, selector=cd.Random(), threads=2, asynchronous=flag) for flag in (0, 0, 1)
    )
    assert list(first.x) == list(second.x)
    assert first.method == "Descent(Random(), Proximal(), threads=2)"
    for result in (first, free):
        assert -1e-8 <= result.fun - best <= result.gap + 1e-8


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("updates", [1, 10, 23])
def test_budgets_are_exact(interpreted, updates, asynchronous):
    options = {"threads": 3, "asynchronous": asynchronous, "tol": 0, "max_updates": updates}
    assert cd.solve(model(cd.Squared())[0], selector=cd.Cyclic(), **options).nit == updates


def test_a_path_on_threads(interpreted):
    f = model(cd.Squared())[0]
    shared = cd.path(f, [0.2, 0.05], selector=cd.Cyclic(), threads=2)
    assert shared.fun == pytest.approx(cd.path(f, [0.2, 0.05]).fun, rel=2e-6)
