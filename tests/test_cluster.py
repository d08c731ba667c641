"""Dask arrays on a real cluster: two worker processes on loopback."""

import _thread
import functools
import gc
import os
import pickle
import signal
import sys
import threading
import time

import attrs
import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, futures_of, wait
from scipy import sparse

import compositecd as cd
from compositecd.estimators import Lasso
from compositecd.matrices import cluster
from compositecd.workers import Workers
from tests.lazy import TRUTH, merged, unordered
from tests.reference import dataset

X, Y = dataset(cd.Logistic(), 3000, 30)
G = cd.LinearModel(X, Y, cd.Logistic(), intercept=True)
H = cd.L1(0.01)
HEIGHTS = (700, 0, 1, 299, 500, 400, 300, 200, 100, 250, 250)

NOTEBOOK = """
import attrs, numpy as np, compositecd as cd

@attrs.frozen
class PseudoHuber(cd.Loss):
    def value(self, z, y): return np.hypot(WIDTH, z - y) - WIDTH
    def derivative(self, z, y): return (z - y) / np.hypot(WIDTH, z - y)

@attrs.frozen
class OneSided(cd.Penalty):
    strength: float
    def value(self, x, i): return self.strength * max(x, 0.0)
    def prox(self, v, step, i): return v - min(max(v, 0.0), step * self.strength)
"""


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as workers,
        Client(workers) as client,
    ):  # fmt: skip
        yield client


def chunked():
    return da.from_array(X, (HEIGHTS, -1))


def optimum():
    return pytest.approx(cd.solve(G + H, tol=1e-10).fun, rel=1e-6)


@pytest.mark.parametrize("kind", ["persisted", "held", "lazy", "sparse"])
def test_solves_and_paths_give_the_optimum(client, kind, monkeypatch):
    monkeypatch.setattr(cluster, "HELD_SHARE", 0.0 if kind in ("lazy", "persisted") else 0.25)
    array = chunked().map_blocks(sparse.csr_array) if kind == "sparse" else chunked()
    array = array.persist() if kind == "persisted" else array
    f = attrs.evolve(G, X=array, y=da.from_array(Y, 777)) + H
    result = cd.solve(f)
    assert result.fun == optimum()
    assert 3 < result.round_trips < 20
    strengths = [0.1, 0.05, 0.02]
    np.testing.assert_allclose(cd.path(f, strengths).fun, cd.path(G + H, strengths).fun, rtol=2e-6)


def test_only_small_results_come_back_from_one_task_a_worker(client, monkeypatch):
    rows = 400_000
    rng = da.random.default_rng(0)
    array = rng.normal(size=(rows, 5), chunks=(rows // 8, -1))
    array, y = client.persist([array, array[:, 0] > rng.normal(size=rows, chunks=rows // 8)])
    wait([array, y])
    returned, gather = [], Client.gather

    def watched(self, *arguments, **options):
        returned.append(gather(self, *arguments, **options))
        return returned[-1]

    monkeypatch.setattr(Client, "gather", watched)
    result = cd.solve(cd.LinearModel(array, y, cd.Logistic(), intercept=True) + H)
    assert result.success
    assert len(returned) == result.round_trips
    assert max(map(len, returned)) <= 2
    assert len(pickle.dumps(returned)) < rows / 2


def test_plug_ins_from_a_notebook_reach_the_workers_and_so_do_edits(client):
    notebook = {"__name__": "__main__"}
    exec(NOTEBOOK, notebook)
    assert not hasattr(sys.modules["__main__"], "PseudoHuber")
    values = []
    for notebook["WIDTH"] in (1.0, 0.2):
        g, h = attrs.evolve(G, loss=notebook["PseudoHuber"]()), notebook["OneSided"](0.01)
        values.append(cd.solve(attrs.evolve(g, X=chunked()) + h).fun)
        assert values[-1] == pytest.approx(cd.solve(g + h).fun, rel=2e-6)
    assert values[1] > 1.5 * values[0]


def test_a_solve_leaves_nothing_on_the_workers(client):
    cd.path(attrs.evolve(G, X=chunked() + 0.0) + H, 3)
    cd.solve(attrs.evolve(G, X=chunked() + 0.0) + H)
    gc.collect()
    for _ in range(600):  # Workers hear of it a little later.
        if not client.who_has():
            break
        time.sleep(0.05)
    assert not client.who_has()


def test_solves_inside_tasks_do_not_starve_their_own_passes(client):
    def fit(f):
        return cd.solve(f).fun

    f = attrs.evolve(G, X=chunked()) + H
    tasks = [client.submit(functools.partial(fit, f), pure=False) for _ in range(2)]
    assert [task.result(timeout=600) for task in tasks] == [optimum()] * 2


def test_a_workers_error_names_the_row(client):
    bad = X.copy()
    bad[2222, 7] = np.nan
    with pytest.raises(ValueError, match=r"missing value \(NaN\) at row 2222, column 7"):
        cd.solve(attrs.evolve(G, X=da.from_array(bad, 500)))


def test_ctrl_c_in_a_pass_keeps_the_best_point_and_the_cluster(client, monkeypatch):
    get, calls = Client.get, []

    def interrupted(self, graph, keys, **options):
        calls.append(keys)
        if len(calls) == 7:
            graph, keys = {"nap": (time.sleep, 1.0)}, ["nap"]
            threading.Timer(0.1, _thread.interrupt_main).start()
        return get(self, graph, keys, **options)

    monkeypatch.setattr(Client, "get", interrupted)
    f = attrs.evolve(G, X=chunked()) + H
    with pytest.raises(cd.Interrupted) as caught:
        cd.solve(f, tol=1e-12)
    best = caught.value.result
    assert best.fun == pytest.approx((G + H)(best.x, best.intercept))
    assert best.fun < 0.99 * np.log(2)
    assert cd.solve(f, x0=best).fun == optimum()


def test_overlapping_solves_leave_dasks_settings_alone(client, monkeypatch):
    key, get = "distributed.admin.large-graph-warning-threshold", Client.get
    before, first_in, second_in = dask.config.get(key), threading.Event(), threading.Event()
    f = attrs.evolve(G, X=chunked(), loss=cd.Squared()) + H
    cd.solve(f)
    first = threading.Thread(target=cd.solve, args=(f,))

    def staggered(*arguments, **options):
        """If nothing prevents it, the first solve goes in first and comes out first."""
        if threading.current_thread() is first and not first_in.is_set():
            first_in.set()
            second_in.wait(0.5)
        elif threading.current_thread() is not first and not second_in.is_set():
            second_in.set()
            first.join(0.5)
        return get(*arguments, **options)

    monkeypatch.setattr(Client, "get", staggered)
    first.start()
    first_in.wait()
    cd.solve(f)
    first.join()
    assert dask.config.get(key) == before


@pytest.mark.parametrize("kind", ["persisted", "held", "lazy"])
def test_rows_stay_paired_through_a_shuffle_on_the_cluster(client, kind, monkeypatch):
    monkeypatch.setattr(cluster, "HELD_SHARE", 0.25 if kind == "held" else 0.0)
    frame = merged().persist() if kind == "persisted" else merged()
    X, y = frame[["a", "b"]], frame.y
    np.testing.assert_allclose(cd.solve(cd.LinearModel(X, y)).x, TRUTH, 1e-6)
    if kind != "lazy":
        assert Lasso(0.0).fit(X, y).score(X, y) == pytest.approx(1)


@pytest.mark.parametrize("persisted", [False, True])
def test_rows_stay_paired_after_a_lost_worker(client, persisted):
    client.wait_for_workers(2)
    Z = unordered().persist() if persisted else unordered()
    X = Z if persisted else Z[:, :2]
    oracle = cd.LinearModel(X, Z[:, 2]).oracle(Workers())
    holders = [held[0] for held in client.who_has().values() if held]
    victim = max(holders, key=holders.count)
    os.kill(client.run(os.getpid)[victim], signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
    assert oracle.value(np.append(TRUTH, [0.0] * (X.shape[1] - 2))) < 1e-20
    assert victim not in client.nthreads()
    client.wait_for_workers(2)


def test_a_killed_worker_costs_only_time(client):
    array = chunked().persist()
    wait(array)
    holders = [held[0] for held in client.who_has(futures_of(array)).values()]
    victim = max(holders, key=holders.count)
    processes = [client.run(os.getpid)[victim]]

    def kill(progress):
        if processes:
            os.kill(processes.pop(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)

    result = cd.solve(attrs.evolve(G, X=array) + H, tol=1e-10, callback=kill)
    assert not processes
    assert victim not in client.nthreads()
    assert result.success
    assert result.fun == optimum()
