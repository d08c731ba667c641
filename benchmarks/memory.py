"""The peak memory that compositecd needs beyond a large dense X, in either order. Linux only."""

import argparse
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.cases import PATH, Case

FITS = [("lasso", 0.01), ("logistic", 0.01), ("lasso", PATH)]
TALL_COLUMNS = 500
WIDE_ROWS = 1000


def _resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[1])


def peak_extra_bytes(function):
    """Return how far the resident memory rises while the function runs."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _resident_bytes("VmRSS")
    function()
    return _resident_bytes("VmHWM") - before


def _problem(case, order):
    problem = case.problem()
    return replace(problem, X=np.asarray(problem.X, order=order))


def _measure(case, order):
    from benchmarks.contestants.ours import fit

    # A smaller fit first, so that the compiler's memory is not charged to the solve.
    fit(_problem(replace(case, size=tuple(side // 5 for side in case.size)), order))
    problem = _problem(case, order)
    return peak_extra_bytes(lambda: fit(problem)), problem.X.nbytes


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.0, help="the size of X")
    parser.add_argument("--only", default="", metavar="PATTERN", help="a regex for case names")
    options = parser.parse_args()
    entries = int(options.gigabytes * 1e9 / 8)
    sizes = {
        "tall": (entries // TALL_COLUMNS, TALL_COLUMNS),
        "wide": (WIDE_ROWS, entries // WIDE_ROWS),
    }
    cases = [Case(model, *shape, level) for shape in sizes.items() for model, level in FITS]
    print("| Case | Order | Peak extra MB | Share of X |\n| --- | --- | ---: | ---: |")
    # A new process for each, because an allocator keeps what an earlier solve has freed.
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for case in (case for case in cases if re.search(options.only, case.name)):
            for order in "FC":
                extra, size = pool.submit(_measure, case, order).result()
                print(f"| {case.name} | {order} | {extra / 1e6:.0f} | {extra / size:.1%} |")


if __name__ == "__main__":
    main()
