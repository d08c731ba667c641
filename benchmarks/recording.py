"""What recording adds to a comparison: `python -m benchmarks.recording [section ...]`.

The baseline makes the same runs, to the same number of updates, and looks at none of them. Both
are given f*, so that the solve for it does not dilute the difference.
"""

import functools
import tracemalloc

import compositecd as cd
from benchmarks.sections import header, least_times, main, row
from compositecd.engine.problem import Problem
from compositecd.lab.lineup import SELECTORS
from compositecd.solve import solving, workers_for

REFERENCE = {"selectors": SELECTORS, "updates": cd.Repeat(cd.Gradient(backtrack=True))}
SWEEPS = {"selectors": [cd.Cyclic(), cd.Random()], "seeds": 2}
CASES = {
    "wine": (cd.problems.wine, REFERENCE),
    "wine-l1": (cd.problems.wine_l1, {}),
    "lasso": (cd.problems.lasso, {}),
    "nnls": (cd.problems.nnls, {}),
    "quadratic": (cd.problems.quadratic, {}),
    "graph": (cd.problems.graph, {}),
    "lasso, 2,000 × 5,000": (lambda: cd.problems.lasso(2000, 5000), SWEEPS | {"max_epochs": 20}),
    "graph, 100,000 nodes": (lambda: cd.problems.graph(100_000), SWEEPS | {"max_epochs": 50}),
}


def unrecorded(f, report):
    with solving(f):
        problem = Problem.of(f, workers_for(None))
        for trace in report.traces:
            run = report.methods[trace.method].begin(problem, problem.point(None), trace.seed or 0)
            while not run.advance(int(trace.updates[-1])):
                pass


def overhead():
    header("Milliseconds", "`compare`", "Unrecorded")
    for name, (build, options) in CASES.items():
        f = build()
        report = cd.compare(f, **options)
        recorded = functools.partial(cd.compare, f, optimum=report.optima["f"].value, **options)
        times = least_times(recorded, functools.partial(unrecorded, f, report), rounds=2)
        row(f"{name} ({len(report.traces)} runs)", *1e3 * times)


def memory():
    print("\n| Updates | Checkpoints | Peak memory (kB) |\n| --- | --- | --- |")
    f = cd.problems.quadratic(20, condition=1e14)
    options = {"selectors": cd.Cyclic(), "accuracies": 1e-14}
    options["optimum"] = cd.compare(f, max_updates=10, **options).optima["f"].value
    for updates in (10**4, 10**6, 10**8):
        tracemalloc.start()
        (trace,) = cd.compare(f, max_updates=updates, **options).traces
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {trace.updates[-1]:,} | {len(trace.fun)} | {peak / 1e3:.0f} |")


if __name__ == "__main__":
    main(__doc__, overhead, memory)
