"""Solve seeded random problems, and fail on any false claim, crash or hang.

`benchmarks.fuzz.kinds.draw(seed)` rebuilds a problem, and its `objective()` is what was solved.
"""

import argparse
import collections
import contextlib
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

from benchmarks.fuzz.kinds import KINDS, draw
from benchmarks.fuzz.trial import FAULTS
from benchmarks.fuzz.worker import one_thread, run


def _options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, nargs="+", help="run these, and print every outcome")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, help="skip the seeds of other kinds")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    return parser.parse_args()


def _print_tables(tally, kinds):
    print("\n| Settings | Outcome | Problems |\n| --- | --- | ---: |")
    for (settings, outcome), count in sorted(tally.items()):
        print(f"| {settings} | {outcome} | {count} |")
    print("\n| Kind | Problems | Faults | Undecided | Well-posed | Converged | Share ", end="")
    print("| Solver, ms | Judge, ms |\n| --- |" + " ---: |" * 8)
    for kind, row in [*sorted(kinds.items()), ("all", sum(kinds.values(), collections.Counter()))]:
        cells = [row[key] for key in ("problems", "faults", "undecided", "posed", "converged")]
        cells.append(f"{row['converged'] / max(row['posed'], 1):.2%}")
        cells += [f"{1e3 * row[key] / max(row['problems'], 1):.1f}" for key in ("solve", "judge")]
        print(f"| {kind} | {' | '.join(map(str, cells))} |")
    print("\nWell-posed problems are convex, have a minimiser, and get the automatic method.")
    print("Undecided ones are not convex, or float64 cannot tell if they have a minimiser.")


def main():
    options = _options()
    seeds = options.seeds or range(options.first, options.first + options.count)
    if options.kinds:
        seeds = [seed for seed in seeds if draw(seed).kind in options.kinds]
    tally, kinds = collections.Counter(), collections.defaultdict(collections.Counter)
    one_thread()
    with contextlib.ExitStack() as stack:
        runs = map(run, seeds)
        if options.jobs > 1:
            pool = ProcessPoolExecutor(
                options.jobs, multiprocessing.get_context("spawn"), one_thread
            )
            stack.callback(pool.shutdown, cancel_futures=True)
            runs = pool.map(run, seeds, chunksize=25)
        for seed, kind, named, label, found, judging in runs:
            posed, fault = bool(found.has_minimiser) and not named, found.outcome in FAULTS
            converged = found.outcome == "converged"
            tally["named method" if named else "default", found.outcome] += 1
            kinds[kind].update(
                problems=1,
                faults=int(fault),
                undecided=int(found.has_minimiser is None),
                posed=int(posed),
                converged=int(posed and converged),
                solve=found.solving,
                judge=judging,
            )
            if fault or (posed and not converged) or options.seeds:
                outcome = found.outcome.upper() if fault else found.outcome
                print(f"{seed} [{label}] {outcome}: {' '.join(found.note.split())}", flush=True)
    _print_tables(tally, kinds)
    sys.exit(any(outcome in FAULTS for _, outcome in tally))


if __name__ == "__main__":
    main()
