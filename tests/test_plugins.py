"""Users' objectives in compiled code: never stale, never compiled twice, and one clear warning."""

import importlib
import math
import os
import subprocess
import sys
import warnings

import attrs
import numpy as np
import pytest
from scipy import special

import compositecd as cd
from compositecd.jit import cache
from tests.parts import Chain, ConvexChain, regression

HEADER = "import collections, attrs, numba, numpy as np, compositecd as cd\n"
PART = """
@attrs.frozen
class Mine(cd.Smooth):
    size = 1
    K = 1.0
    def value(self, x): return {}
    def partial(self, x, i): return 0.0
"""
CLOSURE = """
def make(k):
    def change(new):
        nonlocal k
        k = new
    return lambda: k, change
h, change = make(1.0)
"""
# What the class can read, what it evaluates, and an edit that takes that from 1 to 2.
EDITS = {
    "global": ("K = 1.0", "K", "K = 2.0"),
    "array entry": ("K = np.ones(3000)", "K[1500]", "K[1500] = 2"),
    "helper": ("def h(): return 1.0", "h()", "def h(): return 2.0"),
    "helper's helper": ("K = 1\ndef k(): return K\ndef h(): return k()", "h()", "K = 2"),
    "closure": (CLOSURE, "h()", "change(2.0)"),
    "default": ("K = np.ones(3000)\ndef h(k=K): return k[1500]", "h()", "K[1500] = 2"),
    "named tuple": (
        "K = collections.namedtuple('T', 'a')(np.ones(3000))",
        "K.a[1500]",
        "K.a[1500] = 2",
    ),
    "njit": ("h = numba.njit(lambda: 1.0)", "h()", "h = numba.njit(lambda: 2.0)"),
    "vectorize": (
        "h = numba.vectorize(lambda x: x)",
        "h(1.0)",
        "h = numba.vectorize(lambda x: 2 * x)",
    ),
    "class constant": ("", "self.K", "Mine.K = 2.0"),
    "patched method": ("", "1.0", "Mine.value = lambda self, x: 2.0"),
    "redefined class": ("", "1.0", PART.format("2.0")),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_in_a_notebook_never_runs_stale_code(name):
    before, expression, edit = EDITS[name]
    notebook = {"__name__": "__main__"}
    exec(HEADER + before + PART.format(expression), notebook)
    assert notebook["Mine"]()([0.0]) == 1
    exec(edit, notebook)
    assert notebook["Mine"]()([0.0]) == 2


def test_an_edited_file_is_noticed_after_a_reload_and_in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    helper = tmp_path / "edited_helper.py"
    helper.write_text("def h(): return 1.0")
    (tmp_path / "edited_part.py").write_text(
        HEADER + "import edited_helper" + PART.format("edited_helper.h()")
    )
    g = importlib.import_module("edited_part").Mine()
    assert g([0.0]) == 1
    helper.write_text("def h(): return 2.0")
    importlib.reload(sys.modules["edited_helper"])
    assert g([0.0]) == 2
    helper.write_text("def h(): return 3.0")
    command = [sys.executable, "-c", "import edited_part; print(edited_part.Mine()([0.0]))"]
    paths = os.pathsep.join([str(tmp_path), os.path.dirname(cd.__path__[0])])
    assert float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths})) == 3


def test_the_spot_check_sees_a_mended_helper():
    @attrs.frozen
    class Mine(cd.Penalty):
        def value(self, x, i):
            return abs(x)

        def prox(self, v, step, i):
            return v - min(max(v, -factor * step), factor * step)

    g, factor = cd.Quadratic(np.eye(2)), 2.0
    with pytest.raises(ValueError, match="prox"):
        g + Mine()
    factor = 1.0
    assert (g + Mine())([1, -1]) == 3


@attrs.frozen
class LogCosh(cd.Loss):
    width: float

    def value(self, z, y):
        return math.log(math.cosh((z - y) / self.width))


@attrs.frozen
class DeadZone(cd.Penalty):
    strength: float

    def value(self, x, i):
        return self.strength * max(abs(x) - 0.1, 0.0)


def both_ways(f):
    with cd.interpreted():
        expected = cd.solve(f)
    result = cd.solve(f)
    assert result.fun == pytest.approx(expected.fun, rel=1e-6)
    return result


def test_values_alone_compile_and_new_parameters_do_not_compile_again(monkeypatch):
    def objective(width, strength):
        return cd.LinearModel(*regression(), LogCosh(width)) + DeadZone(strength)

    both_ways(objective(1.0, 0.1))
    both_ways(objective(3.0, 0.01))
    monkeypatch.delattr(cache, "compile_kernel")
    monkeypatch.delattr(cache, "_load")
    assert both_ways(objective(2, np.float32(0.05))).success


@pytest.mark.parametrize("kind", [Chain, ConvexChain])
def test_a_compiled_smooth_beside_a_model_matches_plain_python(kind):
    both_ways(cd.LinearModel(*regression()) + kind(6, 0.5) + cd.L1(0.05))


def test_a_part_that_cannot_compile_warns_once_and_names_its_line():
    @attrs.frozen
    class Erf(cd.Loss):
        def value(self, z, y):
            r = z - y
            return r * special.erf(r) + math.exp(-r * r) / math.sqrt(math.pi)

    f = cd.LinearModel(*regression(), Erf())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert both_ways(f).success
        assert cd.solve(f).success
    (warning,) = caught
    assert warning.category is cd.CompilationWarning
    line = Erf.value.__wrapped__.__code__.co_firstlineno + 2
    assert f"test_plugins.py, line {line}: `return r * special.erf(r)" in str(warning.message)
    assert len(str(warning.message)) < 600
