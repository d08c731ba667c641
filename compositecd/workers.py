"""Threads for passes over the data, and what the machine offers them."""

import concurrent.futures
import contextlib
import contextvars
import ctypes
import functools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

# Work is counted in matrix entries read from memory, each about a quarter of a nanosecond.
_WORTH_A_THREAD = 6e5
_LONGEST_CALL = 5e8  # Python must get a turn this often, to answer Ctrl-C.


@attrs.frozen
class Workers:
    """Splits a range among threads. The split depends only on its arguments, so sums repeat."""

    count: int = 1
    deadline: float = math.inf
    """The time on `jit.clock` after which long preparations are not worth finishing."""

    def lanes(self, work: float) -> int:
        return max(1, min(self.count, int(work / _WORTH_A_THREAD)))

    def split[T](self, task: Callable[[int, int, int], T], total: int, work: float) -> list[T]:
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
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(os.process_cpu_count() or 1, int(limit) if limit.isdigit() else 8))


@functools.cache
def memory() -> int:
    """The machine's memory in bytes, or a container's limit if that is less."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return 1024 * kilobytes.value
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):  # cgroups 2 and 1.
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit.
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits)


def together[T](calls: Sequence[Callable[[], T]], abandon: Callable[[], Any] = tuple) -> list[T]:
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


def _offer[T](call: Callable[[], T]) -> concurrent.futures.Future[T]:
    try:
        return _pool().submit(contextvars.copy_context().run, call)
    except RuntimeError:  # This thread has outlived the script, and so the pool.
        return concurrent.futures.Future()


@functools.cache
def _pool() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(64, "compositecd")


class _SerialBlas:
    """Holds BLAS to one thread while any solve runs: its idle threads spin, and starve ours.

    A pool of pthreads serves the whole process, so the last solve to end restores it. Other
    libraries keep a limit for each calling thread, and each solve restores its own.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.pools: dict[Any, int] = {}
        """The process-wide libraries that have been limited, and their threads before."""

    @functools.cached_property
    def controller(self) -> Any:
        import scipy.linalg.cython_blas  # noqa: F401  (it must be loaded to be found)
        import threadpoolctl

        return threadpoolctl.ThreadpoolController().select(user_api="blas")

    @functools.cached_property
    def _nothing(self) -> Any:
        return self.controller.select(user_api=[]).limit()

    def _set(self, threads: dict[Any, int]) -> None:
        # threadpoolctl ignores all threads but the first to set a limit on OpenBLAS, until that
        # one leaves its outermost `with` block. This one limits nothing, and only hands back.
        with self._nothing if threads else contextlib.nullcontext():
            for library, count in threads.items():
                library.set_num_threads(count)

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        own: dict[Any, int] = {}
        with self.lock:
            found = {each: each.get_num_threads() for each in self.controller.lib_controllers}
            self._set({library: 1 for library, count in found.items() if count != 1})
            for library, count in found.items():
                if count != 1 and library.get_num_threads() == 1:  # Or else it was ignored.
                    shared = getattr(library, "threading_layer", None) == "pthreads"
                    (self.pools if shared else own)[library] = count
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                if self.holders == 0:
                    own, self.pools = own | self.pools, {}
                self._set({each: n for each, n in own.items() if each.get_num_threads() == 1})


serial_blas = _SerialBlas()


def _after_fork() -> None:
    _pool.cache_clear()  # A child inherits no threads.
    serial_blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
