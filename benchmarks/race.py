"""Race compositecd against the fastest peer of each case. README.md gives the protocol."""

import argparse
import contextlib
import os
import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import cache, cases, report
from benchmarks.calibration import calibrate, contenders
from benchmarks.contestants import MODULES, OURS
from benchmarks.heat import Heat
from benchmarks.processes import Workers
from benchmarks.timing import time_entries, with_better_times


def _parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.race", description=__doc__)
    add = parser.add_argument
    add("--suite", choices=cases.suites(), default="main")
    add("--data", type=Path, metavar="DIR", help="add the .npz data sets in this folder")
    add("--only", default="", metavar="PATTERN", help="a regular expression for case names")
    add("--contestants", nargs="+", choices=MODULES, default=list(MODULES), metavar="NAME")
    add("--recalibrate", action="store_true", help="ignore cached calibrations")
    add("--output", type=Path, metavar="STEM", help="write STEM.md, STEM.json and STEM.png")
    add("--adelie-python", default=os.environ.get("ADELIE_PYTHON") or shutil.which("python"))
    add("--rscript", default=os.environ.get("RSCRIPT", "Rscript"))
    split = parser.add_mutually_exclusive_group().add_argument
    split("--held-out", action="store_true", help="run the cases kept aside from tuning")
    split("--all", action="store_true", help="run both the tuning and the held-out cases")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--list", action="store_true", help="print the names of the cases")
    mode("--calibrate", action="store_true", help="only calibrate the peers")
    mode("--ours-only", action="store_true", help="time compositecd against cached peer times")
    return parser.parse_args()


def _available(names, workers, options):
    return [name for name in names if name in options.contestants and not workers[name].missing]


def _calibration(case, problem, new_heat, workers, options):
    if options.ours_only:
        return cache.load_fullest(case, problem)
    peers = _available(problem.model.peers, workers, options)
    versions = {peer: workers[peer].version for peer in peers}
    calibration = None if options.recalibrate else cache.load(case, problem, versions)
    if calibration is None:
        heat = new_heat(np.full(len(problem.strengths), np.inf))
        entries = calibrate(heat, peers, problem)
        calibration = cache.Calibration(versions, heat.reference.tolist(), entries)
        cache.save(case, problem, calibration)
    return calibration


def _race(case, folder, workers, options):
    problem = case.problem()
    problem.save(folder)

    def new_heat(reference):
        return Heat(workers, folder, reference, problem.model.convex)

    calibration = _calibration(case, problem, new_heat, workers, options)
    entries = calibration.entries if calibration else []
    # Without a peer's optimum there is nothing to judge our accuracy by.
    if options.calibrate or not (rivals := contenders(entries)):
        return report.Outcome(case, entries, entries)
    heat, with_ours = new_heat(calibration.reference), bool(_available([OURS], workers, options))
    peers, ours, default = time_entries(heat, [] if options.ours_only else rivals, with_ours)
    if options.ours_only:
        return report.Outcome(case, entries, entries, ours, default)
    cache.save(case, problem, replace(calibration, entries=with_better_times(entries, peers)))
    return report.Outcome(case, peers, entries, ours, default)


def main():
    options = _parse_options()
    chosen = [
        case
        for case in cases.suites(options.data)[options.suite]
        if re.search(options.only, case.name) and (options.all or case.held_out == options.held_out)
    ]
    if options.list or not chosen:
        print("\n".join(case.name for case in chosen) or "No case matches.")
        return
    same_run = not (options.ours_only or options.calibrate)
    print(report.hardware() if same_run else report.NOT_SAME_RUN, report.HEADER, sep="\n\n")
    cache.FOLDER.mkdir(exist_ok=True)
    outcomes = []
    with (
        open(cache.FOLDER / "workers.log", "a") as log,
        contextlib.closing(Workers(options.adelie_python, options.rscript, log)) as workers,
    ):
        for case in chosen:
            with tempfile.TemporaryDirectory() as folder:
                outcomes.append(_race(case, Path(folder), workers, options))
            print(report.row(outcomes[-1]), flush=True)
    versions = {name: worker.version for name, worker in workers.items() if not worker.missing}
    missing = {name: worker.missing for name, worker in workers.items() if worker.missing}
    print("", report.summary(outcomes, missing), sep="\n")
    name = options.suite if same_run else f"{options.suite}-cached"
    stem = options.output or Path(__file__).parent / "results" / name
    report.write(stem, outcomes, versions, missing, same_run)
    print(f"\nResults are in {stem}.*, and the solvers' own output is in {log.name}.")


if __name__ == "__main__":
    main()
