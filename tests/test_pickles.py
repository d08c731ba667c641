"""Stored objects open in later versions, wherever the files have moved."""

import inspect
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from sklearn.base import clone

import compositecd as cd
from compositecd import estimators
from tests.pickles import make

FIRST = Path(make.__file__).with_name("0.1.0.pickle")
PUBLIC = {
    (module.__name__, name): getattr(module, name)
    for module in (cd, cd.types, estimators)
    for name in module.__all__
    if callable(getattr(module, name))
}

pytestmark = pytest.mark.usefixtures("interpreted")


@pytest.fixture(params=["first format", "stored again"])
def stored(request):
    first = pickle.loads(FIRST.read_bytes())
    return first if request.param == "first format" else pickle.loads(pickle.dumps(first))


def named_in(data):
    """The module and name of each of our classes and functions that a pickle names."""
    names = set()

    class Watched(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("compositecd"):
                names.add((module, name))
            return super().find_class(module, name)

    Watched(io.BytesIO(data)).load()
    return names


def test_a_new_pickle_names_only_public_classes():
    fresh = [make.objectives(), make.methods(), make.outcomes(), make.estimators()]
    for objects in (fresh, pickle.loads(FIRST.read_bytes())):
        names = named_in(pickle.dumps(objects))
        assert len(names) > 70 and names <= PUBLIC.keys()


def test_objectives_have_their_old_values_and_minima(stored):
    for f, old in stored["objectives"]:
        assert f(old.x, old.intercept if np.any(old.intercept) else None) == pytest.approx(old.fun)
        assert cd.solve(f, x0=old).fun == pytest.approx(old.fun, rel=1e-6)


def test_methods_run(stored):
    assert repr(stored["methods"]) == repr(make.methods())
    f = cd.LinearModel(make.X, make.Y) + cd.L2(0.1)
    x = np.linalg.solve(make.X.T @ make.X + 1.2 * np.eye(4), make.X.T @ make.Y)
    for method in stored["methods"]:
        found = cd.solve(f, **method, tol=0, max_epochs=30)
        assert found.fun == pytest.approx(f(x), rel=0.1)


def test_results_paths_and_reports_answer(stored):
    result, report = stored["result"], stored["report"]
    assert result.status is cd.Status.CONVERGED and result.history.fun[-1] == result.fun
    assert result.summary().splitlines()[-4:] == stored["summary"].splitlines()[-4:]
    assert "<table>" in stored["summary"]._repr_html_()
    assert stored["interrupted"].result is result
    for same in (stored["progress"], stored["path"][1], stored["cross-validation"].best):
        assert same.fun == pytest.approx(make.F(result.x, result.intercept), rel=1e-5)
    assert re.findall(r"[\d.]+", str(report))[:20] == re.findall(r"[\d.]+", stored["printed"])[:20]
    assert len(report.runs("Random")) == 2 and np.isfinite(report.cost("Cyclic", 1e-3)).all()
    assert stored["functions"][:2] == [cd.solve, cd.path] and stored["bases"][0] is cd.Loss


def test_estimators_predict_and_fit_again(stored):
    for model, y, predictions in stored["estimators"]:
        np.testing.assert_allclose(model.predict(make.X), predictions, rtol=1e-12)
        np.testing.assert_allclose(clone(model).fit(make.X, y).coef_, model.coef_, atol=5e-3)


def test_pickles_load_after_every_class_has_moved(tmp_path):
    package = tmp_path / "compositecd"
    shutil.copytree(Path(cd.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    moves = ["penalties", "smooth", "engine.result", "estimators.logistic"]
    for file in package.rglob("*.py"):
        pattern = rf"\b(compositecd\.(?:{'|'.join(moves)}))\b"
        file.write_text(re.sub(pattern, r"\1_moved", file.read_text("utf-8")), "utf-8")
    for name in moves:
        old = package.joinpath(*name.split("."))
        old = old if old.is_dir() else old.with_suffix(".py")
        old.rename(old.with_stem(f"{old.stem}_moved"))
    (package / "engine" / "result.py").touch()  # A file may stay, and lose its classes.
    (tmp_path / "new").write_bytes(pickle.dumps(pickle.loads(FIRST.read_bytes())))
    code = (
        "import pickle, sys\n"
        "for file in sys.argv[1:]: print(pickle.load(open(file, 'rb'))['result'].status)\n"
        "assert 'compositecd.penalties_moved' in sys.modules"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, FIRST, "new"], cwd=tmp_path, capture_output=True, text=True,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
    )  # fmt: skip
    assert (done.returncode, done.stdout.split()) == (0, ["converged"] * 2), done.stderr


def test_annotations_and_source_are_still_found():
    """`typing` and `inspect` look in a class's `__module__`."""
    classes = [cd.Result, cd.Path, cd.L1, cd.Huber, cd.Blocks, cd.Random, cd.Shuffled, cd.State]
    assert all(map(typing.get_type_hints, classes))
    for (_, name), value in PUBLIC.items():
        assert re.search(rf"^(class|def) {name}\b", inspect.getsource(value), re.MULTILINE)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("dumps", [pickle.dumps, pickle._dumps, cloudpickle.dumps])
def test_every_pickler_stores_every_public_name(dumps, protocol):
    data = dumps(list(PUBLIC.values()), protocol)
    assert pickle.loads(data) == list(PUBLIC.values())
    assert protocol < 4 or named_in(data) == PUBLIC.keys()
