"""A solve holds BLAS to one thread, and then leaves it as it was."""

import concurrent.futures
import importlib
import threading

import numpy as np
import pytest
import threadpoolctl

import compositecd as cd
from compositecd.workers import _SerialBlas

F = cd.LinearModel(np.eye(3) + 1, [1, 0, 1], cd.Logistic()) + cd.L2(0.1)


def threads():
    """Those of the process-wide pools. Other packages bring a BLAS with no threads at all."""
    pools = threadpoolctl.ThreadpoolController().select(threading_layer="pthreads")
    return {each["num_threads"] for each in pools.info()}


def solve(callback=None):
    with cd.interpreted():
        assert cd.solve(F, callback=callback).success


@pytest.fixture(autouse=True)
def three_threads():
    """Set by a thread that then ends, so that none is left in control of OpenBLAS."""

    def limit(count):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(threadpoolctl.threadpool_limits, count, "blas").result()

    importlib.import_module("scipy.linalg")  # It brings a BLAS of its own.
    if not threads():
        pytest.skip("this BLAS has no process-wide pool")
    before = max(threads())
    limit(3)
    assert threads() == {3}, "an earlier solve has kept control of OpenBLAS"
    yield
    limit(before)


def limited_elsewhere():
    def limited():
        with threadpoolctl.threadpool_limits(2):
            return threads()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(limited).result()


def test_another_thread_can_set_a_limit_after_a_solve():
    seen = []
    solve(lambda _: seen.append(threads()))
    assert (seen[0], threads(), limited_elsewhere()) == ({1}, {3}, {2})


def test_the_last_of_two_overlapping_solves_restores_the_threads():
    second_in, first_out, seen, futures = threading.Event(), threading.Event(), [], []

    def second(_):
        second_in.set()
        first_out.wait()
        seen.append(threads())

    def first(_):
        futures.append(None if futures else pool.submit(solve, second))
        second_in.wait()

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        solve(first)
        first_out.set()
        futures[0].result()
        assert (seen[0], threads(), limited_elsewhere()) == ({1}, {3}, {2})


def test_a_solve_inside_a_users_limit_keeps_it():
    with threadpoolctl.threadpool_limits(2):
        solve()
        assert threads() == {2}
    assert (threads(), limited_elsewhere()) == ({3}, {2})


def test_each_thread_restores_its_own_limit():
    """As MKL and OpenMP keep them."""

    class Library(threading.local):
        count = 4

        def get_num_threads(self):
            return self.count

        def set_num_threads(self, count):
            self.count = count

    serial, library = _SerialBlas(), Library()
    serial.controller.lib_controllers[:] = [library]
    other = serial()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:

        def counts():
            return library.count, pool.submit(library.get_num_threads).result()

        with serial():
            pool.submit(other.__enter__).result()
            assert counts() == (1, 1)
        assert counts() == (4, 1)
        pool.submit(other.__exit__, None, None, None).result()
        assert counts() == (4, 4)
