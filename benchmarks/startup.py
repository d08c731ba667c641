"""Fixed costs on the wine data (130 x 13): a fit in a new process, and a repeated tiny solve."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine

from benchmarks.processes import ROOT

STRENGTH = 0.01

# Each fit is a pair of source texts: the imports, and the statement that solves.
_OURS = "import compositecd as cd"
_SKLEARN = "from sklearn.linear_model import Lasso, LogisticRegression"
_OUR_FIT = "cd.solve(cd.LinearModel(X, y, cd.{}(), intercept=True) + cd.L1(strength))"
OUR_LOGISTIC = (_OURS, _OUR_FIT.format("Logistic"))
SKGLM_LOGISTIC = (
    "from skglm import SparseLogisticRegression",
    "SparseLogisticRegression(strength).fit(X, y)",
)
# LIBLINEAR penalises the intercept, but it is scikit-learn's quickest way to a similar answer.
_SKLEARN_FIT = "LogisticRegression(C=1 / (len(y) * strength), l1_ratio=1, solver={!r}).fit(X, y)"
REPEATED = {
    "logistic, compositecd": OUR_LOGISTIC,
    "logistic, scikit-learn (liblinear)": (_SKLEARN, _SKLEARN_FIT.format("liblinear")),
    "logistic, scikit-learn (saga)": (_SKLEARN, _SKLEARN_FIT.format("saga")),
    "lasso, compositecd": (_OURS, _OUR_FIT.format("Squared")),
    "lasso, scikit-learn": (_SKLEARN, "Lasso(strength).fit(X, y)"),
}


def _save_wine(file):
    """Save the first two cultivars, so that no contestant pays for importing scikit-learn."""
    X, cultivar = load_wine(return_X_y=True)
    X, y = X[cultivar < 2], cultivar[cultivar < 2]
    np.savez(file, X=(X - X.mean(axis=0)) / X.std(axis=0), y=y.astype(float))


def _run(folder, imports, statement, compile_cache):
    """Return the seconds that a new process takes, and what it printed."""
    load = f"import numpy as np; X, y = np.load({str(folder / 'wine.npz')!r}).values()"
    source = "\n".join([load, f"strength = {STRENGTH}", imports, statement])
    environment = os.environ | {"COMPOSITECD_CACHE_DIR": str(folder / compile_cache)}
    start = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", source], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(process.stderr.strip().rpartition("\n")[2])
    return time.perf_counter() - start, process.stdout


def _new_process(folder, fit, compile_caches):
    return f"{min(_run(folder, *fit, cache)[0] for cache in compile_caches):.2f} s"


def _repeated(folder, fit):
    imports, statement = fit
    timed = f"print(min(timeit.repeat(lambda: {statement}, number=20, repeat=25)) / 20)"
    _, printed = _run(folder, f"{imports}; import timeit", timed, "cache0")
    return f"{1e3 * float(printed):.3f} ms"


def _report(label, measure, *arguments):
    try:
        result = measure(*arguments)
    except RuntimeError as error:
        result = f"missing ({error})"
    print(f"| {label} | {result} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="processes for each least time")
    repeats = parser.parse_args().repeats
    empty, warm = [f"cache{i}" for i in range(repeats)], ["cache0"] * repeats
    print("| Fit, at default tolerances | Least time |\n| --- | ---: |")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _save_wine(folder / "wine.npz")
        for label, fit, caches in [
            ("skglm", SKGLM_LOGISTIC, warm),
            ("compositecd, empty compile cache", OUR_LOGISTIC, empty),
            ("compositecd, warm compile cache", OUR_LOGISTIC, warm),
        ]:
            _report(f"New process: logistic, {label}", _new_process, folder, fit, caches)
        for label, fit in REPEATED.items():
            _report(f"Repeated: {label}", _repeated, folder, fit)


if __name__ == "__main__":
    main()
