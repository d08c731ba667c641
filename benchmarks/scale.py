"""L1 logistic regression past memory and on a two-worker cluster. Linux only.

`cluster` races dask-glm and the in-memory solve, then kills a worker. `memmap` writes a large
file to the temporary folder, solves from it, and deletes it.
"""

import argparse
import contextlib
import logging
import os
import re
import signal
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import compositecd as cd
from benchmarks.generate import dense_design
from benchmarks.sections import least_times

COLUMNS, CHUNK = 100, 100_000
ACCURACY = 1e-6
_rng = np.random.default_rng(0)
MIXING = np.linalg.cholesky(np.corrcoef(dense_design(2000, COLUMNS, _rng).T)).T
TRUTH = _rng.standard_normal(COLUMNS) * (_rng.random(COLUMNS) < 0.2)
TRUTH *= 3 / np.linalg.norm(MIXING @ TRUTH)


def piece(k):
    """The k-th chunk of rows, with correlated columns."""
    rng = np.random.default_rng(k + 1)
    X = rng.standard_normal((CHUNK, COLUMNS)) @ MIXING
    return X, (X @ TRUTH > rng.logistic(size=CHUNK)).astype(float)


def strength():
    """A hundredth of the least strength that gives all zeros."""
    X, y = piece(0)
    return 0.01 * np.abs((y - 0.5) @ X).max() / CHUNK


def fit(X, y, penalty, *, intercept=False, **options):
    g = cd.LinearModel(X, y, cd.Logistic(), intercept=intercept)
    return cd.solve(g + cd.L1(penalty), **options)


def least_time(function, rounds=3):
    """The least time of some warm calls, and the result."""
    result = function()
    return least_times(function, rounds=rounds)[0], result


def values(X, y, penalty, points):
    """f at each point, in plain NumPy."""
    points, total = np.array(points), 0.0
    for low in range(0, len(y), CHUNK):
        margins = points @ X[low : low + CHUNK].T * (2 * y[low : low + CHUNK] - 1)
        total += np.logaddexp(0, -margins).sum(axis=1)
    return total / len(y) + penalty * np.abs(points).sum(axis=1)


def peer_trace(solver, options, X, y, penalty, seconds):
    """dask-glm's iterates until the cut-off, with the time at which each was proposed."""
    import dask
    from dask_glm import algorithms, regularizers

    class CutOff(Exception):
        pass

    def note(x):
        trace.append((time.perf_counter() - began, x))
        if trace[-1][0] > seconds:
            raise CutOff
        return x

    class Traced(regularizers.L1):
        def proximal_operator(self, beta, t):
            return note(super().proximal_operator(beta, t))

    trace, began = [], time.perf_counter()
    with contextlib.suppress(CutOff):
        getattr(algorithms, solver)(
            X, y, regularizer=Traced(), lamduh=penalty * len(y), max_iter=10**6, normalize=False,
            **options,
        )  # fmt: skip
    times, points = zip(*trace, strict=True)
    return times, dask.compute(*points)


PEERS = {  # Its other solvers ignore or refuse an L1 penalty.
    "proximal_grad": ("proximal_grad", {"tol": 0}),
    # The best of six settings. The default rho of 1 does not suit a sum over so many rows.
    "admm": ("admm", {"rho": 0.03 * CHUNK, "over_relax": 1.7, "abstol": 0, "reltol": 0}),
}


def on_cluster(client, rows):
    import dask
    import dask.array as da
    from distributed import wait

    pieces = [dask.delayed(piece, nout=2)(k) for k in range(rows // CHUNK)]
    X = da.concatenate([da.from_delayed(X, (CHUNK, COLUMNS), float) for X, _ in pieces])
    y = da.concatenate([da.from_delayed(y, (CHUNK,), float) for _, y in pieces])
    X, y = client.persist([X, y])
    wait([X, y])
    return X, y


def cluster(options):
    from distributed import Client, LocalCluster

    rows, penalty = options.rows, strength()
    X, y = np.empty((rows, COLUMNS)), np.empty(rows)
    for k in range(rows // CHUNK):
        X[k * CHUNK : (k + 1) * CHUNK], y[k * CHUNK : (k + 1) * CHUNK] = piece(k)
    (best,) = values(X, y, penalty, [fit(X, y, penalty, tol=1e-11).x])

    def errors(points):
        return values(X, y, penalty, points) / best - 1

    def row(name, seconds, error, note=""):
        print(f"| {name} | {seconds} | {max(error, 0):.0e} | {note} |", flush=True)

    print(f"| {rows:,} × {COLUMNS} | Seconds | (f − f*)/f* | |\n| --- | ---: | ---: | --- |")
    resident, result = least_time(lambda: fit(X, y, penalty, threads=2))
    row("in memory, two threads", f"{resident:.2f}", *errors([result.x]))
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as workers,
        Client(workers) as client,
    ):  # fmt: skip
        data = on_cluster(client, rows)
        ours, result = least_time(lambda: fit(*data, penalty))
        note = f"{ours / resident:.2f}× the time in memory; {result.round_trips} round trips"
        row("two workers", f"{ours:.2f}", *errors([result.x]), note)
        tenth = on_cluster(client, max(rows // 10, CHUNK))
        small, _ = least_time(lambda: fit(*tenth, penalty))
        print(f"| {len(tenth[1]):,} rows | {small:.2f} | | all rows take {ours / small:.1f}× |")
        for name in options.peers:  # Each is stopped for free at its first accurate iterate.
            times, points = peer_trace(*PEERS[name], *data, penalty, options.cut_off * ours)
            found = errors(points)
            met = np.flatnonzero(found <= ACCURACY)
            seconds, sign = (times[met[0]], "") if len(met) else (times[-1], "> ")
            error = found[met[0]] if len(met) else found.min()
            note = f"{sign}{seconds / ours:.1f}× our time"
            row(f"dask-glm {name}", f"{sign}{seconds:.2f}", error, note)
        victim = min(client.run(os.getpid).values())
        killer = threading.Timer(ours / 2, os.kill, (victim, signal.SIGKILL))
        began = time.perf_counter()
        killer.start()
        result = fit(*data, penalty)
        seconds = time.perf_counter() - began
        killer.join()
        row("one worker killed halfway", f"{seconds:.2f}", *errors([result.x]), result.message)


def allocated():
    """This process's resident memory, less the pages of mapped files."""
    return 1024 * int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def with_peak(function):
    """The result, and the most memory that the whole process had allocated meanwhile."""
    peaks, done = [allocated()], threading.Event()

    def watch():
        while not done.wait(0.005):
            peaks.append(allocated())

    threading.Thread(target=watch, daemon=True).start()
    try:
        return function(), max(peaks)
    finally:
        done.set()


def memmap(options):
    count, penalty = round(options.gigabytes * 1e9 / (8 * COLUMNS * CHUNK)), strength()
    print("| Memory-mapped X | Seconds | Peak allocated MB | |\n| --- | ---: | ---: | --- |")
    for order in options.orders:
        with tempfile.TemporaryDirectory() as folder:
            X = np.memmap(
                Path(folder, "X"), float, "w+", shape=(count * CHUNK, COLUMNS), order=order
            )
            y = np.memmap(Path(folder, "y"), float, "w+", shape=count * CHUNK)
            for k in range(count):
                X[k * CHUNK : (k + 1) * CHUNK], y[k * CHUNK : (k + 1) * CHUNK] = piece(k)
            X.flush()
            times = []
            for rows in (len(y) // 10, len(y)):

                def solve(X=X[:rows], y=y[:rows]):
                    return least_time(lambda: fit(X, y, penalty, intercept=True), 1)

                (seconds, result), peak = with_peak(solve)
                times.append(seconds)
                growth = f"; {seconds / times[0]:.1f}× the time of a tenth" * (len(times) > 1)
                name = f"{X[:rows].nbytes / 1e9:.1f} GB, order {order}"
                print(f"| {name} | {seconds:.2f} | {peak / 1e6:.0f} | {result.status}{growth} |")
            del X, y, solve


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("part", nargs="?", choices=["cluster", "memmap"], default="cluster")
    parser.add_argument("--rows", type=int, default=2_000_000, help=f"a multiple of {CHUNK}")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--cut-off", type=float, default=6, help="for a peer, in our times")
    parser.add_argument("--gigabytes", type=float, default=8, help="the size of the file")
    parser.add_argument("--orders", choices=["C", "F", "CF"], default="C", help="of the file")
    options = parser.parse_args()
    {"cluster": cluster, "memmap": memmap}[options.part](options)


if __name__ == "__main__":
    main()
