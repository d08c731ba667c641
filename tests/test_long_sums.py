"""f = g + Σhᵢ, written with one term for each coordinate."""

import copy
import functools
import operator
import pickle
import tracemalloc

import attrs
import numpy as np
import pytest
from scipy import sparse

import compositecd as cd
from compositecd.estimators import CompositeRegressor


@attrs.frozen
class Towards(cd.Penalty):
    """½(x − centre − i)²."""

    centre: float

    def value(self, x, i):
        return 0.5 * (x - self.centre - i) ** 2

    def prox(self, v, step, i):
        return (v + step * (self.centre + i)) / (1.0 + step)


def denoising(size):
    """½‖x − y‖² less a constant, whose minimiser with any h is h's prox at y. And y, and levels."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=size)
    return cd.Quadratic(sparse.eye_array(size, format="csc"), -y), y, rng.random(size)


def soft(y, level):
    return np.sign(y) * np.maximum(np.abs(y) - level, 0)


def test_a_hundred_thousand_terms_are_each_expanded_a_few_times(monkeypatch):
    f, y, levels = denoising(100_000)
    table, calls = cd.L1.table, []
    monkeypatch.setattr(cd.L1, "table", lambda *given: calls.append(None) or table(*given))
    for j, level in enumerate(levels.tolist()):
        f = f + cd.L1(level).on([j])
        assert len(calls) <= j + 100
    np.testing.assert_allclose(cd.solve(f, tol=1e-12).x, soft(y, levels), atol=1e-6)
    assert len(calls) < 4 * len(y)


@pytest.mark.parametrize("where", [[999_999], -1, slice(5, 7), np.array([3, 1], np.uint8)], ids=str)
def test_adding_a_term_allocates_nothing_as_long_as_x(where):
    f = cd.Function(np.sum, 10**6) + sum(cd.L1(1.0).on([j]) for j in range(20))
    tracemalloc.start()
    try:
        f + cd.MCP(1.0).on(where)
        assert tracemalloc.get_traced_memory()[1] < 10**5
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("side", ["right", "left", "either"])
def test_a_long_sum_is_still_a_value(side):
    terms = [cd.L1(float(j)) for j in range(3000)]
    if side == "right":
        h = sum(terms)
    elif side == "left":
        h = functools.reduce(lambda h, term: term + h, terms[::-1])
    else:
        h = terms[1499] + terms[1500]
        for k in range(1, 1500):
            h = terms[1499 - k] + h + terms[1500 + k]
    assert repr(h) == " + ".join(map(repr, terms))
    assert h.value(-2.0, 0) == 3000 * 2999
    for again in (pickle.loads(pickle.dumps(h)), copy.deepcopy(h)):
        assert again == h and hash(again) == hash(h) and (again + terms[1]).value(1.0, 0) == 4498501
    params = CompositeRegressor(penalty=h).get_params()
    assert [params[name] for name in params if name.endswith("__strength")] == list(range(3000))


def test_a_path_varies_a_long_sum():
    g, y, levels = denoising(1500)
    h = sum(cd.L1(level).on([j]) for j, level in enumerate(levels))
    found = cd.path(g + h, [levels[0], 0.5 * levels[0]], vary=h, tol=1e-12)
    np.testing.assert_allclose(found.x, [soft(y, levels), soft(y, 0.5 * levels)], atol=1e-6)


def test_many_terms_of_a_users_class_compile():
    g, y, centres = denoising(1500)
    h = sum(Towards(centres[j]).on([j + 1, j]) for j in range(0, 1500, 2))
    found = cd.solve(g + h, selector=cd.Cyclic(), tol=1e-12)
    np.testing.assert_allclose(found.x, (y + centres[::2].repeat(2) + [1, 0] * 750) / 2, atol=1e-6)
    assert found.gap is not None


def test_many_terms_of_several_kinds(interpreted):
    g, y, levels = denoising(90)
    kinds = [cd.L0, Towards, lambda level: cd.Box(-level, level)]
    h = sum(kinds[j % 3](levels[j]).on(j) for j in range(90))
    h += sum(Towards(k).on([1, 4]) for k in range(20))
    expected = np.choose(
        np.arange(90) % 3, [y * (y**2 > 2 * levels), (y + levels) / 2, np.clip(y, -levels, levels)]
    )
    expected[[1, 4]] = ((y + levels)[[1, 4]] + [190, 210]) / 22
    np.testing.assert_allclose(cd.solve(g + h, selector=cd.Cyclic()).x, expected, atol=1e-5)


def test_many_groups(interpreted):
    g, y, levels = denoising(120)
    kinds = [cd.GroupL2, functools.partial(cd.SparseGroup, l1_ratio=0.0)]
    h = sum(kinds[k % 2](levels[k], 2).on([k, k + 60]) for k in range(60))
    pairs = y.reshape(2, 60)
    expected = pairs * np.maximum(1 - levels[:60] / np.hypot(*pairs), 0)
    np.testing.assert_allclose(cd.solve(g + h, tol=1e-12).x, expected.ravel(), atol=1e-6)


def test_faults_in_a_long_sum_are_named():
    f = functools.reduce(operator.add, (cd.Box(0, 1).on(j) for j in range(50)), denoising(50)[0])
    for where, words in (([50], "does not fit 50"), ([3, -47], "coordinate 3 more than once")):
        with pytest.raises(ValueError, match=words):
            f + cd.L1(1.0).on(where)
    with pytest.raises(ValueError, match="bounds cross at coordinate 7"):
        cd.solve(f + cd.Box(2, 3).on(7))
