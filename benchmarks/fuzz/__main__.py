"""Solve seeded random problems, and fail on any false claim, crash or hang."""

import argparse
import collections
import sys

from benchmarks.fuzz.problems import draw
from benchmarks.fuzz.trial import FAULTS, verdict


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    tally, posed, converged = collections.Counter(), 0, 0
    for seed in range(options.first, options.first + options.count):
        problem = draw(seed)
        outcome, note = verdict(problem)
        tally["named method" if problem.method else "default", outcome] += 1
        expected = problem.well_posed and not problem.method
        posed, converged = posed + expected, converged + (expected and outcome == "converged")
        if outcome in FAULTS or (expected and outcome != "converged"):
            print(
                f"{seed} {problem.loss} {problem.penalty} {problem.X.shape} {outcome}: {note}",
                flush=True,
            )
    print("\n| Settings | Outcome | Problems |\n| --- | --- | ---: |")
    for (settings, outcome), count in sorted(tally.items()):
        print(f"| {settings} | {outcome} | {count} |")
    print(f"\n{converged} of {posed} well-posed convex problems converged with default settings.")
    sys.exit(any(outcome in FAULTS for _, outcome in tally))


if __name__ == "__main__":
    main()
