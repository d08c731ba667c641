"""The compile cache, processes and threads."""

import concurrent.futures
import multiprocessing
import os
import subprocess
import sys
import threading
from pathlib import Path

import attrs
import joblib
import numpy as np
import pytest

import compositecd as cd
from compositecd import jit, workers
from compositecd.estimators import Lasso
from compositecd.jit import cache
from tests.methods import quadratic
from tests.reference import dataset

G, BEST = quadratic(6, 100)
X, Y = dataset(cd.Squared(), 30, 200)
LASSO = cd.LinearModel(X, Y, intercept=True) + cd.L1(0.05)
JOBS = [
    lambda seed: cd.solve(G, selector=cd.Random(), seed=seed).x,
    lambda seed: cd.solve(LASSO, seed=seed).x,
    lambda seed: cd.path(LASSO, 5, seed=seed).x,
    lambda seed: cd.compare(G, selectors=cd.Random(), seeds=[seed], max_epochs=99).traces[0].fun,
    lambda seed: Lasso(0.05, random_state=seed).fit(X, Y).coef_,
]


def triple(x):
    return 3.0 * x


@pytest.fixture
def restarted(monkeypatch):
    """Evaluates triple(2) as a new process would, with this folder for its cache."""

    def call(folder):
        monkeypatch.setenv("COMPOSITECD_CACHE_DIR", str(folder))
        monkeypatch.setattr(cache, "_loaded", {})
        return jit.kernel(triple)(2.0)

    return call


@pytest.mark.parametrize(
    "damage",
    [lambda good: b"", lambda good: good[: len(good) // 2], lambda good: good[:-9] + bytes(9)],
    ids=["empty", "truncated", "overwritten"],
)
def test_a_damaged_cache_file_is_replaced(restarted, tmp_path, monkeypatch, damage):
    restarted(tmp_path)
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert restarted(tmp_path) == 6
    monkeypatch.delattr(cache, "compile_kernel")
    assert restarted(tmp_path) == 6


def test_a_cache_that_cannot_be_written_only_costs_time(restarted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    assert restarted("file/below") == restarted("~no-such-user/cache") == 6

    def disk_full(path, content):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", disk_full)
    assert restarted(tmp_path) == 6
    assert os.listdir() == ["file"]


def test_several_processes_fill_a_cold_cache(tmp_path):
    script = "import compositecd as cd; print(cd.Quadratic([[2.0]], [1.0])([3.0]))"
    reader = f"from compositecd.jit import cache; del cache.compile_kernel; {script}"
    options = {
        "env": os.environ | {"COMPOSITECD_CACHE_DIR": str(tmp_path)},
        "stdout": subprocess.PIPE,
    }
    for codes in ([script] * 3, [reader]):
        running = [subprocess.Popen([sys.executable, "-c", code], **options) for code in codes]
        assert [float(each.communicate()[0]) for each in running] == [12] * len(codes)
    assert {each.is_file() for each in tmp_path.iterdir()} == {True}


def run_jobs():
    return [job(1).tolist() for job in JOBS]


def in_a_fork(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function).get(300)


forks = pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")


@forks
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_after_solves_on_threads_gets_the_same_answers(monkeypatch):
    monkeypatch.setattr(workers, "_WORTH_A_THREAD", 100.0)
    expected = run_jobs()
    assert in_a_fork(run_jobs) == expected


def compile_afresh():
    return jit.kernel(triple)(2.0)


@forks
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_fork_while_another_thread_compiles_can_compile():
    holding = threading.Event()

    def compile_slowly():
        with cache.global_compiler_lock:
            holding.set()
            threading.Event().wait(0.2)

    threading.Thread(target=compile_slowly).start()
    holding.wait()
    assert in_a_fork(compile_afresh) == 6


def test_joblib_workers_run_a_class_that_they_cannot_import():
    @attrs.frozen
    class Strided(cd.Selector):
        stride: int

        def select(self, state):
            return self.stride * state.iteration % state.n

    jobs = [joblib.delayed(cd.solve)(G, selector=Strided(stride)) for stride in (1, 5)]
    serial, parallel = (joblib.Parallel(count)(jobs) for count in (1, 2))
    assert [list(each.x) for each in parallel] == [list(each.x) for each in serial]
    assert parallel[1].fun == pytest.approx(BEST)


def test_seeded_solves_on_concurrent_threads_equal_serial_ones():
    cases = [(job, seed) for seed in range(6) for job in JOBS]
    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        found = list(pool.map(lambda case: case[0](case[1]), cases))
    for (job, seed), answer in zip(cases, found, strict=True):
        assert np.array_equal(answer, job(seed))
