"""A user's compiled code gives what the same code gives as Python, or does not run compiled."""

import concurrent.futures
import contextvars
import ctypes
import ctypes.util
import dataclasses
import functools
import math
import os
import subprocess
import sys
import time
from decimal import Decimal
from fractions import Fraction

import attrs
import numba
import numpy as np
import pytest
from numba.extending import overload

import compositecd as cd
from compositecd import jit
from compositecd.jit import cache, pipeline
from compositecd.testing import check_loss, check_penalty, check_smooth

BIG = 10**19
G = cd.Quadratic(np.eye(3), -np.ones(3))  # With weight·|x|, the minimiser is 1 − weight.


def compiled(function, *arguments):
    jit.notice_edits()
    return jit.kernel(function)(*arguments)


def weight(i):
    return 2**-i


def widened(i, x):
    return (
        2**-i * x,
        weight(i) * x,
        10 ** (1 - i) * x,
        pow(2, -i) * x,
        (i + 7) ** 30 * x,
        -BIG * x,
        math.floor(1e30 * x) * x,
        abs(1e30 * x - round(1e30 * x)),
        float(int(1e30 * x) % 2),
    )


def whole(i, k):
    return 3**k % 7, (2**i, i**2)[i // 4], 1 << k, -(i * k) >> 70, k // i - k % i, int(k / i)


def test_an_integer_that_becomes_a_float_has_pythons_value():
    assert compiled(widened, 3, 0.7) == pytest.approx(widened(3, 0.7), rel=1e-15)


def test_other_integers_stay_exact():
    found = compiled(whole, 3, 39)
    assert found == whole(3, 39)
    assert {type(each) for each in found} == {int}


def outgrowing(case, k):
    if case == 0:
        return k * k
    if case == 1:
        return 2**62 + k * 2**30
    if case == 2:
        return -(2**62) - k * 2**30 - k
    if case == 3:
        return k**2 % 7
    if case == 4:
        return k << 31
    if case == 5:
        return int(k * 1e10)
    if case == 6:
        return 2 ** (1 - k) % 7
    return k // (k - k)


@pytest.mark.parametrize(
    ("case", "error"), [*enumerate([OverflowError] * 6 + [ValueError, ZeroDivisionError])]
)
def test_an_integer_that_cannot_be_held_raises(case, error):
    with pytest.raises(error):
        compiled(outgrowing, case, 2**32)


def test_an_unsigned_hash_still_wraps():
    def scramble(k):
        return np.uint64(k) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)

    assert compiled(scramble, 12345) == (12345 * 0x9E3779B97F4A7C15 % 2**64) >> 40


@attrs.frozen
class Halving(cd.Penalty):
    def value(self, x, i):
        return 2**-i * abs(x)

    def prox(self, v, step, i):
        return math.copysign(max(abs(v) - step * 2**-i, 0.0), v)


def test_a_penalty_with_a_negative_power_solves_the_problem_that_was_written():
    assert cd.solve(G + Halving(), selector=cd.Cyclic()).x == pytest.approx([0, 0.5, 0.75])


@attrs.frozen
class HalvingGroups(cd.GroupPenalty):
    groups: int

    def value(self, x, i):
        return 2**-i * np.abs(x).sum()

    def prox(self, v, step, i):
        return np.sign(v) * np.maximum(np.abs(v) - step * 2**-i, 0.0)


@pytest.mark.parametrize("method", [{}, {"selector": cd.Greedy()}, {"selector": cd.Blocks(2)}])
@pytest.mark.parametrize("h", [Halving(), Halving().on([0, 1, 2]), HalvingGroups(1)], ids=repr)
def test_an_uncompiled_penalty_gets_pythons_integers(h, method, interpreted):
    assert cd.solve(G + h, **method).x == pytest.approx([0, 0.5, 0.75], abs=1e-5)


@pytest.mark.parametrize("update", [cd.Proximal(), cd.Newton()])
def test_an_uncompiled_smooth_part_gets_pythons_integers(update, interpreted):
    class Halves(cd.Smooth):
        size = 3

        def value(self, x):
            return sum((x[i] - 2**-i) ** 2 for i in range(3)) / 2

        def partial(self, x, i):
            return x[i] - 2**-i

    found = cd.solve(Halves(), selector=cd.Blocks(2), update=update)
    assert found.x == pytest.approx([1, 0.5, 0.25], abs=1e-5)


def scale_of(part):
    return 1.0 * part.s


@dataclasses.dataclass(frozen=True)
class Scaled(cd.Penalty):
    s: float = 1.0

    def value(self, x, i):
        return float(self.s) * abs(x)


@attrs.frozen
class Holder(cd.Penalty):
    s: object


@pytest.mark.filterwarnings("ignore::compositecd.CompilationWarning")
@pytest.mark.parametrize("s", [Decimal("0.1"), Fraction(1, 10), np.longdouble("0.1")])
def test_a_field_that_cannot_compile_is_not_replaced_by_its_default(s):
    assert (G + Scaled(s))([1.0, 0.0, 0.0]) == pytest.approx(-0.4)


def test_an_instances_own_attribute_hides_the_classs():
    @attrs.define(slots=False)
    class Derived(cd.Penalty):
        width: float
        s = 1.0

        def __attrs_post_init__(self):
            self.s = 1 / self.width

    assert compiled(scale_of, Derived(4.0)) == 0.25


@pytest.mark.filterwarnings("ignore::compositecd.CompilationWarning")
def test_a_field_keeps_its_value_and_its_arithmetic():
    def total(part):
        return np.sum(part.s)

    assert compiled(scale_of, Holder(BIG)) == compiled(scale_of, Holder(np.uint64(BIG))) == 1e19
    assert compiled(total, Holder(np.ma.array([1.0, 2.0], mask=[False, True]))) == 1


@numba.njit("f8(f8, f8)")
def typed_power(a, b):
    return a**b


@numba.njit("i8(f8)")
def truncated(a):
    return a


@numba.njit(locals={"k": numba.int64})
def with_locals(a):
    k = a
    return k


@numba.vectorize(["f8(f8, f8)"])
def vector_power(a, b):
    return a**b


def test_a_helpers_numba_declarations_hold():
    def call(i, x):
        return typed_power(2, -i), truncated(x), with_locals(x), vector_power(2, -i)

    assert compiled(call, 3, 2.5) == (0.125, 2, 2, 0.125)


def test_a_decorator_round_a_numba_helper_is_not_skipped():
    @functools.wraps(typed_power)
    def doubled(a, b=3.0):
        return 2 * typed_power(a, b)

    assert compiled(lambda a: doubled(a), 2.0) == 16


def test_an_in_place_operation_reads_its_input_before_it_writes():
    def shift(a):
        a[1:] += a[:-1]

    compiled(shift, a := np.ones(4))
    assert list(a) == [1, 2, 2, 2]


LIBM = "import ctypes, ctypes.util\nlibm = ctypes.CDLL(ctypes.util.find_library('m'))\n"
POINTER = "h = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(('{}', libm))"
JITCLASS = """
@numba.experimental.jitclass([])
class C:
    def __init__(self): pass
    def get(self): return {}
"""
# What a function returns, and the definitions under which that is 1 and then 2.
EDITS = {
    "slice": ("np.ones(5)[K].sum()", "K = slice(0, 1)", "K = slice(0, 2)"),
    "cfunc": ("h(x)", *(f"h = numba.cfunc('f8(f8)')(lambda x: {k})" for k in (1.0, 2.0))),
    "ctypes": ("h(x)", LIBM + POINTER.format("floor"), POINTER.format("ceil")),
    "jitclass": ("C().get()", JITCLASS.format(1.0), JITCLASS.format(2.0)),
    "signature": (
        "2 * h(x) - 1",
        *(f"h = numba.njit('{kind}(f8)')(lambda x: x)" for kind in ("i8", "f8")),
    ),
    "list's truth": ("2.0 if K else 1.0", "K = []", "K = [0]"),
    "dtype": ("np.ones(1, K).itemsize / 4", "K = np.dtype('f4')", "K = np.dtype('f8')"),
    "record": (
        "K[0]['a']",
        *(f"K = np.array([(1, 2)], [({a!r}, 'f8'), ({b!r}, 'f8')])" for a, b in ("ab", "ba")),
    ),
}


@pytest.mark.filterwarnings("ignore::compositecd.CompilationWarning")
@pytest.mark.parametrize("name", EDITS)
def test_an_edit_to_any_kind_of_global_takes_effect(name):
    if name == "ctypes" and not ctypes.util.find_library("m"):
        pytest.skip("needs the C maths library")
    expression, *definitions = EDITS[name]
    notebook = {"__name__": "__main__", "numba": numba, "np": np}
    exec(f"import numba.experimental\ndef f(x): return {expression}", notebook)
    for expected, definition in enumerate(definitions, 1):
        exec(definition, notebook)
        assert compiled(notebook["f"], 1.5) == pytest.approx(expected)


def test_code_that_holds_an_address_is_not_written_to_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSITECD_CACHE_DIR", str(tmp_path))
    triple = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda x: 3 * x)
    assert compiled(lambda x: triple(x), 2.0) == 6
    assert not list(tmp_path.iterdir())


def test_saving_a_kernel_leaves_its_module_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSITECD_CACHE_DIR", str(tmp_path))
    assert compiled(lambda x: 5 * x, 2.0) == 10
    assert __name__ == __spec__.name


def test_an_overload_of_a_librarys_function_is_not_trusted():
    overload(math.ulp)(lambda x: lambda x: 1.0)
    with pytest.warns(cd.CompilationWarning, match="ulp comes from an overload"):
        assert compiled(lambda x: math.ulp(x), 1.0) == 2**-52


@pytest.mark.parametrize("setting", ["OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK"])
def test_numbas_settings_are_part_of_the_key(setting, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSITECD_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "_loaded", {})
    compiled(weight, 1)
    old = getattr(numba.config, setting)
    monkeypatch.setattr(numba.config, setting, type(old)(1) if setting == "OPT" else int(not old))
    compiled(weight, 1)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "expression",
    ["(p.s * 2)[1]", "len(p.s + p.s)", "(2 * p.s[1:])[0]", "1 if p.s[:1] else 2", "p.s == p.s"],
)
def test_a_tuple_field_does_not_get_an_arrays_arithmetic(expression):
    function, part = eval(f"lambda p: {expression}", {"__name__": "__main__"}), Holder((0, 3))
    with pytest.warns(cd.CompilationWarning, match="s is a list or tuple"):
        assert compiled(function, part) == function(part)


def test_other_uses_of_a_tuple_field_compile():
    def read(part, x):
        low, high = part.s
        return 2 * part.s[1] + len(part.s), (x * part.s)[1], (np.asarray(part.s) * 2)[1], high - low

    assert compiled(read, Holder((1, 3)), np.ones(2)) == (8, 3, 6, 2)


def twice(scales):
    return scales * 2  # Compiled, a helper gets an array, which this scales and does not repeat.


@attrs.frozen
class ListLoss(cd.Loss):
    scales: list

    def value(self, z, y):
        return twice(self.scales)[0] * (z - y) ** 2


@attrs.frozen
class ListPenalty(cd.Penalty):
    scales: list

    def value(self, x, i):
        return twice(self.scales)[0] * abs(x)


@attrs.frozen
class ListSmooth(cd.Smooth):
    scales: list
    size = 2

    def value(self, x):
        return twice(self.scales)[0] * (x[0] ** 2 + x[1] ** 2) / 2 - x[0]

    def partial(self, x, i):
        return twice(self.scales)[0] * x[i] - (i == 0)


NETS = {
    "loss": (ListLoss, check_loss, lambda part: cd.LinearModel(np.eye(2), [1.0, 2.0], part)),
    "penalty": (ListPenalty, check_penalty, lambda part: G + part),
    "smooth": (ListSmooth, check_smooth, lambda part: part),
}


@pytest.mark.parametrize("kind", NETS)
def test_a_difference_that_remains_is_caught_by_a_solve_and_by_the_checks(kind):
    cls, check, objective = NETS[kind]
    message = rf"{cls.__name__}\.\w+\(.*\) returns .* compiled, but .* as plain Python"
    with pytest.raises(ValueError, match=message):
        cd.solve(objective(cls([1.0])))
    with pytest.raises(AssertionError, match=message):
        check(cls([1.0]))


def test_the_spot_check_runs_python_once_and_a_zero_strength_does_not_count(monkeypatch):
    G + ListPenalty([0.0])
    with pytest.raises(ValueError, match="as plain Python"):
        G + ListPenalty([1.0])
    G + Halving()
    monkeypatch.delattr(jit.agreement, "_compare")
    assert (G + Halving())([0.0, 2.0, 0.0]) == 1


def test_numba_calls_the_private_methods_that_are_overridden(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSITECD_CACHE_DIR", str(tmp_path))
    hooks, called = set(), set()
    for cls in (pipeline._Library, pipeline.Fragment, pipeline.Program):
        for name, method in [*vars(cls).items()]:
            if name.startswith("_") and callable(method):

                def spy(*arguments, method=method):
                    called.add(method)
                    return method(*arguments)

                hooks.add(method)
                monkeypatch.setattr(cls, name, spy)

    def helper(x):
        return x + 41.0

    assert compiled(lambda x: helper(x), 1.0) == 42
    assert called == hooks and len(hooks) == 4


@pytest.mark.parametrize("setting", ["", "00", "false", "2"])
def test_the_switch_that_disables_compiling_is_read_as_numba_reads_it(setting):
    script = (
        "from compositecd import jit; import numba; "
        "assert jit.is_native(jit.Part()) != bool(numba.config.DISABLE_JIT)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": setting}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_numbas_own_setting_also_disables_compiling(monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert compiled(lambda k: k**k, 20) == 20**20


@pytest.mark.parametrize("method", [{}, {"selector": cd.Cyclic()}])
def test_compiling_is_not_charged_to_max_time(method, monkeypatch):
    """Here each kernel is loaded afresh, and the clock says that this takes an hour."""
    hours, now, load = [], time.perf_counter, cache.entry_point

    def slowly(*arguments):
        hours.append(1)
        return load(*arguments)

    class Fresh(Halving):
        pass

    Fresh.__name__ = f"Fresh{len(method)}"
    f = G + Fresh()
    monkeypatch.setattr(time, "perf_counter", lambda: now() + 3600 * len(hours))
    monkeypatch.setattr(cache, "entry_point", slowly)
    result = cd.solve(f, max_time=1000, **method)
    assert result.success and hours
    assert result.history.seconds[-1] < 1000


def test_the_clock_stops_for_a_solves_own_workers_and_not_for_other_threads(monkeypatch):
    now = [0.0]

    def an_hour(*arguments):
        now[0] += 3600

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(cache, "entry_point", an_hour)
    solve = contextvars.Context()
    solve.run(jit.clock)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(solve.copy().run, compiled, weight, 1).result()
        assert (now[0], solve.run(jit.clock)) == (3600, 0)
        pool.submit(contextvars.Context().run, compiled, weight, 1).result()
        assert (now[0], solve.run(jit.clock)) == (7200, 3600)
