"""Race five-fold cross-validation of 100 strengths: `python -m benchmarks.cross_validation`.

As in the other races, each peer has its quickest setting, at the loosest tolerance that puts its
path within 1e-6 of the optimum, and the better of one thread and all. The first run finds the
settings, which is slow, and keeps them in benchmarks/.cache. compositecd has its defaults.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cache import FOLDER
from benchmarks.calibration import CUT_OFF
from benchmarks.cases import PATH, Case
from benchmarks.contestants import OURS
from benchmarks.contestants.ours import fit
from benchmarks.objectives import objective_values
from benchmarks.processes import ROOT
from compositecd.workers import available

LASSO_CV = "scikit-learn"
CASES = [
    Case("lasso", "wide", (100, 5000), PATH),
    Case("lasso", "tall", (30000, 100), PATH),
    Case("lasso", "square", (400, 300), PATH),
    Case("lasso", "text", (600, 4000), PATH),
    Case("lasso", "tall_sparse", (20000, 100), PATH),
    Case("logistic", "wide", (150, 4000), PATH),
    Case("logistic", "tall", (5000, 60), PATH),
]
PEERS = {"lasso": [LASSO_CV, "celer", "adelie", "glmnet"], "logistic": ["adelie", "glmnet"]}


def ask(name, folder, *arguments, limit):
    """A contestant's answer, or None if it fails or runs out of time."""
    python = os.environ.get("ADELIE_PYTHON", "python") if name == "adelie" else sys.executable
    command = [python, "-m", "benchmarks.cross_validators", name, folder, *map(str, arguments)]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
    ) as process:
        try:
            output, errors = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, errors = b"", f"took over {limit} s".encode()
    if process.returncode:
        print(f"{name}: {errors.decode().strip().splitlines()[-1]}", file=sys.stderr)
        return None
    return json.loads(output.splitlines()[-1])


def calibrated(case, problem, folder, limit):
    """By peer: its setting, its tolerance and the seconds that one path took, if it finished."""
    file = FOLDER / f"cv-{case.name}.json"
    if not file.exists():
        exact = fit(problem, tol=1e-10)
        np.save(Path(folder) / "least", objective_values(problem, exact.x, exact.intercept))
        found = {name: ask(name, folder, "calibrate", limit=limit) for name in PEERS[case.model]}
        FOLDER.mkdir(exist_ok=True)
        file.write_text(json.dumps(found))
    return {name: each for name, each in json.loads(file.read_text()).items() if each}


def race(peers, folder, limit):
    """By contestant: its seconds and its choice. Peers whose paths are far slower do not run."""
    paths = {name: each["seconds"] for name, each in peers.items() if name != LASSO_CV}
    slowest = CUT_OFF * min(paths.values(), default=0.0)
    answers = {OURS: ask(OURS, folder, "default", 1e-6, available(), limit=limit)}
    for name, each in peers.items():
        if paths.get(name, 0.0) <= slowest:
            threads = sorted({1, available()})
            answers[name] = ask(name, folder, each["setting"], each["tol"], *threads, limit=limit)
    return {name: answer for name, answer in answers.items() if answer}


def row(case, answers):
    times = {name: 1e3 * answer["seconds"] for name, answer in answers.items()}
    ours, theirs = times.pop(OURS), times.pop(LASSO_CV, np.nan)
    other = min(times, key=times.get, default="")
    best, chosen = times.get(other, np.nan), sorted({each["best"] for each in answers.values()})
    return (
        f"| {case.name} | {ours:.0f} | {theirs:.0f} | {theirs / ours:.1f}× | {other} | {best:.0f} "
        f"| {best / ours:.1f}× | {chosen} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--calibrate", action="store_true", help="only find the peers' settings")
    parser.add_argument("--limit", type=float, default=120, help="seconds for one peer's process")
    options = parser.parse_args()
    print("| Case | Our ms | LassoCV ms | Ratio | Fastest other | Its ms | Ratio | Chosen |")
    print("| --- | ---: | ---: | ---: | --- | ---: | ---: | --- |")
    for case in (case for case in CASES if re.search(options.only, case.name)):
        with tempfile.TemporaryDirectory() as folder:
            problem = case.problem()
            (Path(folder) / "problem").mkdir()
            problem.save(Path(folder) / "problem")
            peers = calibrated(case, problem, folder, options.limit)
            if not options.calibrate:
                print(row(case, race(peers, folder, options.limit)), flush=True)


if __name__ == "__main__":
    main()
