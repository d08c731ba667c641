"""A user's mistake with an array raises as NumPy would, and touches nothing outside the array."""

import warnings

import attrs
import dask.array as da
import numba
import numpy as np
import pytest

import compositecd as cd
from compositecd import jit
from tests.methods import quadratic

G, BEST = quadratic(6, 100)

CHECKED = {
    "a.flat[k] += 1": IndexError,
    "a.flat[-k] = 0": IndexError,
    "a.flat[7] = 0": IndexError,
    "a[0] = a[::2].flat[k]": IndexError,
    "a += long": ValueError,
    "long *= a": ValueError,
    "np.add(long, 1.0, a)": ValueError,
    "a[long > 0] = 0": IndexError,
    "long[a > 0] = 0": IndexError,
    "long.reshape(1, -1)[:, a > 0] = 0": IndexError,
    "a[np.array([k])] = 0": IndexError,
}
REFUSED = {
    "fixed.flat[0] = 0": ValueError,
    "fixed += 1": ValueError,
    "np.ascontiguousarray(fixed)[0] = 0": ValueError,
    "np.fill_diagonal(fixed.reshape(2, 2), 0.0)": ValueError,
    "np.nan_to_num(fixed, False)": ValueError,
    "np.outer(long, long, a.reshape(2, 2))": ValueError,
    "np.take(a.reshape(2, 2), np.array([k]), axis=1)": IndexError,
    "np.take_along_axis(a, np.array([k]), 0)": IndexError,
    "np.average(long.reshape(3, 3), weights=a[:3])": TypeError,
    "np.divmod(long, 2.0, a, a)": ValueError,
    "list(map(lambda j: a[j], [k]))": IndexError,
}


def run(statements, case):
    """Run one on an array that lies inside another, and require that nothing changes."""
    lines = [f"    if case == {n}: {each}" for n, each in enumerate(statements)]
    scope = {"np": np, "__name__": "__main__"}
    exec("\n".join(["def f(case, k, a, long, fixed):", *lines]), scope)
    memory, long, fixed = np.ones(200), np.ones(9), np.ones(4)
    fixed.flags.writeable = False
    try:
        jit.kernel(scope["f"])(case, 6, memory[50:54], long, fixed)
    finally:
        assert {*memory, *long, *fixed} == {1}


@pytest.mark.parametrize("statement", CHECKED)
def test_compiled_code_checks(statement):
    with pytest.raises(CHECKED[statement]):
        run(CHECKED, list(CHECKED).index(statement))


@pytest.mark.parametrize("statement", REFUSED)
def test_what_cannot_be_checked_runs_as_python(statement):
    with pytest.warns(cd.CompilationWarning), pytest.raises(REFUSED[statement]):
        run([statement], 0)


@pytest.mark.parametrize(
    "expression", ["np.lib.stride_tricks.as_strided(a, (2,), (8,))[1]", "a.ctypes.data"]
)
def test_raw_memory_is_not_compiled(expression):
    function, a = eval(f"lambda a: {expression}", {"np": np, "__name__": "__main__"}), np.ones(2)
    with pytest.warns(cd.CompilationWarning, match="does not check the bounds"):
        assert jit.kernel(function)(a) == function(a)


def test_what_is_in_bounds_has_numpys_effect():
    def f(square, row):
        square.flat[-1] += 5.0
        square += row
        np.multiply(square, square[0], square)
        square[:, row > 1.0] = square[:, ::-1].flat[-2]

    found, expected, row = np.eye(3), np.eye(3), np.arange(3.0)
    jit.kernel(f)(found, row)
    f(expected, row)
    assert found.tolist() == expected.tolist()


def test_built_in_code_is_checked_where_a_user_calls_it():
    @attrs.frozen
    class Shifted(cd.Penalty):
        inner: cd.Penalty

        def value(self, x, i):
            return self.inner.value(x - 1.0, i)

    with pytest.raises(IndexError, match="Shifted"):
        G + Shifted(cd.L1(0.1, weights=[1.0, 2.0]))


def test_a_rule_cannot_reach_past_the_caches():
    class Prying(cd.UpdateRule):
        def apply(self, state, i):
            state.smooth.partial(state.x, i + 6)

    with pytest.raises(IndexError, match="Prying"):
        cd.solve(G, update=Prying(), max_epochs=1)


def test_a_rule_that_writes_to_its_block_does_not_change_the_groups(interpreted):
    class Scribbling(cd.UpdateRule):
        def apply(self, state, i):
            cd.Proximal().apply(state, i)
            i += 100

    f = G + cd.GroupL2(0.01, 3)
    assert cd.solve(f, update=Scribbling()).fun == pytest.approx(cd.solve(f).fun)


def test_an_answer_of_the_wrong_length_is_refused(interpreted):
    class Short(cd.Gradient):
        def start(self, state):
            return self

        def answer(self, state):
            return state.x[:2]

    with pytest.raises(ValueError, match=r"Short.answer must have the shape of state.x"):
        cd.solve(G, update=Short())


def test_a_short_group_prox_is_refused_before_it_is_read():
    @attrs.frozen
    class Short(cd.GroupPenalty):
        groups: int

        def value(self, x, i):
            return 0.0

        def prox(self, v, step, i):
            return v[:1]

    with pytest.raises(ValueError, match="as many entries"):
        G + Short(3)


@pytest.mark.parametrize("number", [np.float32, np.float16, np.longdouble, np.array])
def test_an_uncompiled_rule_can_set_any_kind_of_number(number):
    class Jumping(cd.UpdateRule):
        compiled = False

        def apply(self, state, i):
            state.set(np.int16(i), number(0.5 + i))

    with warnings.catch_warnings(action="ignore"):
        result = cd.solve(cd.Quadratic(np.eye(2), [-0.5, -1.5]), update=Jumping())
    assert list(result.x) == [0.5, 1.5]


def test_numbas_switch_does_not_turn_the_checks_off(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    with pytest.raises(IndexError):
        run(["a[k] = 0"], 0)
    assert numba.config.BOUNDSCHECK == 0


class Growing(cd.UpdateRule):
    def apply(self, state, i):
        state.n += 1


class GrowingFirst(cd.Cyclic):
    def start(self, state):
        state.penalty.count += 1
        return cd.Cyclic()


def test_a_plug_in_cannot_assign_the_states_fields():
    with pytest.warns(cd.CompilationWarning, match="read-only"):
        with pytest.raises(AttributeError, match="cannot assign n"):
            cd.solve(G, update=Growing(), max_updates=1)
    with pytest.raises(AttributeError, match="cannot assign count"):
        cd.solve(G, selector=GrowingFirst(), max_updates=1)


@pytest.mark.parametrize(
    ("base", "y"),
    [
        (cd.Squared, np.arange(4.0)),
        (cd.Squared, np.eye(4)),
        (cd.Multinomial, np.arange(4)),
        (cd.Cox, np.ones((4, 2))),
    ],
)
def test_targets_of_the_wrong_length_are_refused(base, y):
    class Dropping(base):
        def targets(self, y, rows):
            return base.targets(self, y[1:], rows - 1)

    with pytest.raises(ValueError, match=r"Dropping.targets returns has 3 .* 4 rows"):
        cd.LinearModel(np.eye(4), y, Dropping())


def test_a_chunks_targets_are_checked_too(interpreted):
    class Padding(cd.Squared):
        def targets(self, y, rows):
            return np.append(y, [0.0] * (rows > 4))

    y = np.arange(8.0)
    with pytest.raises(ValueError, match=r"Padding.targets returns has 9 entries"):
        cd.solve(cd.LinearModel(da.from_array(y[:, None]), y, Padding()))
