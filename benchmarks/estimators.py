"""What the estimators cost: `python -m benchmarks.estimators [fit | cv] [--only PATTERN]`.

`fit` times an estimator against `solve` on the same objective. `cv` races five-fold
cross-validation of 100 strengths. As in the races, each contestant has its quickest setting, at the
loosest tolerance that puts its path within 1e-6 of the optimum, and the better of one thread and
all. The first run finds those, which is slow, and keeps them in benchmarks/.cache.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import linear_model

import compositecd as cd
from benchmarks.cache import FOLDER
from benchmarks.cases import PATH, Case
from benchmarks.contestants import OURS
from benchmarks.contestants.ours import fit
from benchmarks.objectives import objective_values
from benchmarks.processes import ROOT
from compositecd import estimators
from compositecd.workers import available

FIT_CASES = [
    Case("lasso", "wide", (500, 20000), 0.05),
    Case("lasso", "tall", (200000, 50), 0.01),
    Case("lasso", "tall", (50000, 200), 0.01, layout="dataframe"),
    Case("lasso", "wide", (500, 20000), 0.05, layout="dataframe"),
    Case("lasso", "text", (10000, 30000), 0.05, layout="csr"),
    Case("logistic", "tall", (500000, 20), 0.01, layout="c_order"),
    Case("logistic", "wide", (500, 20000), 0.05, layout="float32"),
    Case("lasso", "tall", (100, 10), 0.01),
    Case("logistic", "tall", (100, 10), 0.01),
]
CV_CASES = [
    Case("lasso", "wide", (100, 5000), PATH),
    Case("lasso", "tall", (30000, 100), PATH),
    Case("lasso", "square", (400, 300), PATH),
    Case("lasso", "text", (600, 4000), PATH),
    Case("lasso", "tall_sparse", (20000, 100), PATH),
    Case("logistic", "wide", (150, 4000), PATH),
    Case("logistic", "tall", (5000, 60), PATH),
]
PEERS = {"lasso": ["scikit-learn", "celer", "adelie", "glmnet"], "logistic": ["adelie", "glmnet"]}


def least_times(*calls, seconds=0.6):
    """Alternates the calls, so that a slow spell falls on all of them."""
    times = [[] for _ in calls]
    while len(times[0]) < 4 or sum(times[0][1:]) < seconds / len(calls):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def time_fit(case):
    problem = case.problem()
    X, y, strength = problem.given(), problem.y, problem.strengths[0]
    if case.model == "lasso":
        loss, model, peer = cd.Squared(), estimators.Lasso(strength), linear_model.Lasso(strength)
    else:
        options = {"C": problem.inverse_strength(strength), "l1_ratio": 1.0}
        loss, model = cd.Logistic(), estimators.LogisticRegression(**options)
        peer = linear_model.LogisticRegression(solver="liblinear", **options)
    calls = [
        lambda: cd.solve(cd.LinearModel(X, y, loss, intercept=True) + cd.L1(strength)),
        lambda: model.fit(X, y),
    ]
    tiny = np.prod(case.size) < 10_000
    solve, ours, *theirs = least_times(*calls, *[lambda: peer.fit(X, y)] * int(tiny))
    row = {"case": case.name, "solve ms": 1e3 * solve, "fit ms": 1e3 * ours, "ratio": ours / solve}
    return row | {"scikit-learn ms": 1e3 * theirs[0] if tiny else np.nan}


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


def configuration(case, name, folder, limit):
    file = FOLDER / f"cv-{case.name}-{name}.json"
    if name == OURS:  # Its defaults, which prove the accuracy.
        return ["default", 1e-6, available()]
    if not file.exists():
        if (found := ask(name, folder, "calibrate", limit=limit)) is None:
            return None
        tries = [[found["setting"], found["tol"], threads] for threads in {1, available()}]
        timed = [(ask(name, folder, *each, limit=limit), each) for each in tries]
        if not (timed := [(answer["seconds"], each) for answer, each in timed if answer]):
            return None
        FOLDER.mkdir(exist_ok=True)
        file.write_text(json.dumps(min(timed)[1]))
    return json.loads(file.read_text())


def race_cv(case, names, limit):
    problem, answers = case.problem(), {}
    exact = fit(problem, tol=1e-10)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "problem").mkdir()
        problem.save(Path(folder) / "problem")
        np.save(Path(folder) / "least", objective_values(problem, exact.x, exact.intercept))
        for name in [OURS, *(peer for peer in PEERS[case.model] if peer in names)]:
            chosen = configuration(case, name, folder, limit)
            if chosen and (answer := ask(name, folder, *chosen, limit=limit)):
                answers[name] = answer
    seconds = {name: answer["seconds"] for name, answer in answers.items()}
    others = [seconds[name] for name in ("celer", "adelie", "glmnet") if name in seconds]
    return {"case": case.name, **{f"{name} ms": 1e3 * each for name, each in seconds.items()}} | {
        "vs LassoCV": seconds.get("scikit-learn", np.nan) / seconds[OURS],
        "vs fastest other": min(others, default=np.nan) / seconds[OURS],
        "chosen": "/".join(sorted({str(answer["best"]) for answer in answers.values()})),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["fit", "cv"])
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--peers", nargs="*", default=PEERS["lasso"])
    parser.add_argument("--limit", type=float, default=120, help="seconds for one peer's process")
    options = parser.parse_args()
    parts = {
        "fit": (FIT_CASES, time_fit),
        "cv": (CV_CASES, lambda case: race_cv(case, options.peers, options.limit)),
    }
    for cases, measure in [parts[options.part]] if options.part else parts.values():
        rows = [measure(case) for case in cases if re.search(options.only, case.name)]
        print(pd.DataFrame(rows).round(2).to_string(index=False, na_rep=""), end="\n\n")


if __name__ == "__main__":
    main()
