"""Whole fits on threads. Compiled code releases the GIL, and the threads share X."""

import concurrent.futures
import contextvars
import threading
from collections.abc import Callable, Sequence

from compositecd import jit
from compositecd.engine.monitor import Bar


def run_all[T](jobs: Sequence[Callable[[], T]], lanes: int, bar: Bar) -> list[T]:
    """The jobs' results, in order. An error or Ctrl-C stops those that are running."""
    if lanes == 1:
        results: list[T] = []
        for job in jobs:
            bar.show(len(results) / len(jobs))
            results.append(job())
        return results
    stop = threading.Event()

    def run(job: Callable[[], T]) -> T:
        jit.abandoned.set(stop)
        return job()

    pool = concurrent.futures.ThreadPoolExecutor(lanes, "compositecd-fold")
    try:
        futures = [pool.submit(contextvars.copy_context().run, run, job) for job in jobs]
        for done, future in enumerate(concurrent.futures.as_completed(futures), 1):
            future.result()
            bar.show(done / len(jobs))
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
