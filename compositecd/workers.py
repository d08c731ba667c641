"""Threads for passes over the data."""

import concurrent.futures
import contextlib
import contextvars
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import attrs

T = TypeVar("T")

# Work is counted in matrix entries read from memory, each about a quarter of a nanosecond.
_WORTH_A_THREAD = 6e5
_LONGEST_CALL = 5e8  # Python must get a turn this often, to answer Ctrl-C.


@attrs.frozen
class Workers:
    """Splits a range among threads. The split depends only on its arguments, so sums repeat."""

    count: int = 1

    def lanes(self, work: float) -> int:
        return max(1, min(self.count, int(work / _WORTH_A_THREAD)))

    def split(self, task: Callable[[int, int, int], T], total: int, work: float) -> list[T]:
        """Call `task(lane, start, stop)` over range(total). One lane's calls never overlap."""
        if work < 2 * _WORTH_A_THREAD:
            return [task(0, 0, total)]
        lanes = self.lanes(work)
        pieces = lanes * math.ceil(work / (lanes * _LONGEST_CALL))
        ends = [total * piece // pieces for piece in range(pieces + 1)]
        calls = [functools.partial(task, k % lanes, ends[k], ends[k + 1]) for k in range(pieces)]
        return [each for k in range(0, pieces, lanes) for each in together(calls[k : k + lanes])]


def available() -> int:
    """The cores that this process may use, less any limit set for it, as joblib sets one."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(limit) if limit.isdigit() else 8))


def together(calls: Sequence[Callable[[], T]], abandon: Callable[[], Any] = tuple) -> list[T]:
    """Run the calls at once, the first on this thread. None is still running on return.

    After an error or Ctrl-C, `abandon` may tell the others to hurry.
    """
    others = [_offer(call) for call in calls[1:]]
    try:
        results = [calls[0]()]
        for call, other in zip(calls[1:], others, strict=True):
            # On a busy machine, a thread can take longer to wake than its call takes to run.
            results.append(call() if other.cancel() else other.result())
        return results
    except BaseException:
        abandon()
        concurrent.futures.wait([other for other in others if not other.cancel()])
        raise


def _offer(call: Callable[[], T]) -> concurrent.futures.Future[T]:
    try:
        return _pool().submit(contextvars.copy_context().run, call)
    except RuntimeError:  # This thread has outlived the script, and so the pool.
        return concurrent.futures.Future()


@functools.cache
def _pool() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(64, "compositecd")


class _SerialBlas:
    """Holds BLAS to one thread while any solve runs: its idle threads spin, and starve ours."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.before: list[int] = []

    @functools.cached_property
    def libraries(self) -> list[Any]:
        import scipy.linalg.cython_blas  # noqa: F401  (it must be loaded to be found)
        import threadpoolctl

        return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if self.holders == 0:
                self.before = [library.get_num_threads() for library in self.libraries]
                for library in self.libraries:
                    library.set_num_threads(1)
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if self.holders == 0:
                    for library, threads in zip(self.libraries, self.before, strict=True):
                        library.set_num_threads(threads)


serial_blas = _SerialBlas()


def _after_fork() -> None:
    _pool.cache_clear()  # A child inherits no threads.
    serial_blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
