"""The process in which one contestant runs: `python -m benchmarks.worker NAME`.

It answers one line of JSON for each line that it reads. A fit that passes its time limit is
usually inside compiled code, where only death stops it, so a supervisor that has done the imports
forks the serving process and replaces it when it dies.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import sys
import time
import traceback
import warnings
from pathlib import Path

from benchmarks.contestants import MODULES
from benchmarks.contestants.base import thread_pools
from benchmarks.objectives import objective_values
from benchmarks.problem import Problem

MOST_REPEATS = 50
FIRST_REPEAT_FOR = 0.15  # Seconds: a short first fit on a problem is repeated, as a warm-up.


@contextlib.contextmanager
def _time_limit(seconds):
    signal.setitimer(signal.ITIMER_REAL, seconds, 1.0)  # Again, if the first is swallowed.
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Server:
    """Keeps the latest problem loaded and runs fits on it."""

    def __init__(self, adapter_class):
        self.adapter_class = adapter_class
        self.folder = None
        self.interrupted = False
        if adapter_class.interruptible:
            signal.signal(signal.SIGALRM, self._interrupt)

    def _interrupt(self, *_):
        self.interrupted = True  # Compiled code may turn the exception into another.
        raise TimeoutError

    def answer(self, command, folder, **arguments):
        self.interrupted = False
        try:
            if folder != self.folder:
                self.adapter, self.X = self.adapter_class(Problem.load(Path(folder))), None
                self.folder, self.compiled, self.warm = folder, set(), False
            return getattr(self, command)(**arguments)
        except Exception as error:
            if self.interrupted:
                return {"timed_out": True}
            traceback.print_exc()
            return {"error": f"{type(error).__name__}: {error}"}

    def describe(self):
        adapter = self.adapter
        return {
            "settings": adapter.settings(),
            "tolerances": adapter.tolerances,
            "threaded": adapter.threaded,
            "converts_input": adapter.converts_input,
        }

    def _wants_another(self, times, repeat_for):
        if len(times) == 1 and not self.warm:
            repeat_for = max(repeat_for, FIRST_REPEAT_FOR)
        return not times or (sum(times) < repeat_for and len(times) < MOST_REPEATS)

    def fit(self, setting, convert, tol, threads, limit, repeat_for):
        """Return the least time over `repeat_for` seconds of fits, and the objective values."""
        adapter, problem = self.adapter, self.adapter.problem
        if self.X is None:
            self.X = problem.given() if problem.layout else adapter.convert(problem.X)
        if setting not in self.compiled:
            adapter.compile(setting)
            self.compiled.add(setting)
        if threads:
            adapter.use_threads(threads)
        times = []
        while self._wants_another(times, repeat_for):
            with _time_limit(limit + adapter.grace):
                start = time.perf_counter()
                X = adapter.convert(self.X) if convert else self.X
                conversion = time.perf_counter() - start
                seconds, fitted = adapter.timed_fit(X, setting, tol)
            times.append(conversion + seconds)
        self.warm = True
        # More BLAS threads would still be spinning during the next fit.
        with thread_pools().limit(limits=1, user_api="blas"):
            values = objective_values(problem, *adapter.solution(fitted))
        return {"seconds": min(times), "values": values.tolist()}


def main(name):
    # Solvers print; keep that away from the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def send(answer):
        print(json.dumps(answer), file=answers)

    try:
        adapter_class = importlib.import_module(f"benchmarks.contestants.{MODULES[name]}").Adapter
        news = {"version": adapter_class.version()}
    except Exception as error:
        send({"error": f"{type(error).__name__}: {error}"})
        return
    warnings.simplefilter("ignore")  # Loose tolerances are tried on purpose.
    gc.freeze()  # Otherwise a collection would scan every imported module in mid-fit.
    while (child := os.fork()) != 0:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code == 0:
            return
        news = {"timed_out": True} if code == -signal.SIGALRM else {"error": f"exit code {code}"}
    server = Server(adapter_class)
    send(news)  # Only now: an answer gets the group stopped, which must not happen in mid-fork.
    for line in sys.stdin:
        send(server.answer(**json.loads(line)))
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
