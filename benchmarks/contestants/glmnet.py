"""R's glmnet. `glmnet.R` holds the data and the clock, so that no transfer is timed."""

import os
import signal
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.contestants.base import Contestant, decades, route_strengths, routes

_FAMILIES = {"squared": "gaussian", "logistic": "binomial"}


def _rscript():
    return os.environ.get("RSCRIPT", "Rscript")


class _Session:
    """An R process that calls the functions of `glmnet.R` and answers with a vector."""

    def __init__(self):
        script = Path(__file__).with_suffix(".R")
        self.process = subprocess.Popen(
            [_rscript(), "--vanilla", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.problem = None

    def call(self, expression, *vectors):
        """Evaluate the expression, in which each `receive()` reads one of the vectors."""
        pipe = self.process.stdin
        for payload in (np.frombuffer(expression.encode(), np.uint8), *vectors):
            payload = np.asarray(payload, float).ravel(order="F")
            pipe.write(np.float64(payload.size).tobytes())
            pipe.write(payload.data)
        pipe.flush()
        size = int(np.frombuffer(self.process.stdout.read(8))[0])
        if size < 0:
            raise RuntimeError(self.process.stdout.read(-size).decode())
        return np.frombuffer(self.process.stdout.read(8 * size))

    def hold(self, problem):
        if self.problem is problem:
            return
        X, offset = problem.X, [] if problem.offset is None else problem.offset
        if problem.is_sparse:
            self.call("hold_sparse()", X.shape, X.indices, X.indptr, X.data)
        else:
            self.call("hold_dense()", X.shape, X)
        self.call("hold_response()", problem.y, offset)
        self.problem = problem


class Adapter(Contestant):
    tolerances = decades(1, 18)  # It bounds a squared step.
    threaded = False
    interruptible = True
    grace = 1.0  # About the cost of starting R again.
    converts_input = False
    _session = None

    @classmethod
    def version(cls):
        query = [_rscript(), "-e", 'cat(format(packageVersion("glmnet")))']
        return subprocess.run(query, capture_output=True, text=True, check=True).stdout

    def settings(self):
        settings = routes(self.problem)
        if self.model.loss == "squared" and not self.problem.is_wide:
            return [f"{route} covariance" for route in settings] + settings
        return settings

    def compile(self, setting):
        if Adapter._session is None:
            Adapter._session = _Session()
        self._session.hold(self.problem)

    def timed_fit(self, X, setting, tol):
        route, update, *_ = [*setting.split(), "naive"]
        family = _FAMILIES.get(self.model.loss, self.model.loss)
        rows = "grouped" if self.model.penalty == "rows" else "ungrouped"
        call = f'timed_fit("{family}", {self.model.l1_ratio}, {tol}, "{update}", "{rows}")'
        try:
            return self._session.call(call, route_strengths(self.problem, route))[0], None
        except TimeoutError:
            signal.alarm(0)
            self._session.process.kill()
            self._session.process.wait()
            Adapter._session = None
            self.compile(setting)
            raise

    def solution(self, fitted):
        wanted, p = len(self.problem.strengths), self.problem.X.shape[1]
        path = self._session.call(f"solution({wanted})").reshape(-1, wanted, p + 1)
        path = np.moveaxis(path, 0, -1) if self.model.loss == "multinomial" else path[0]
        return path[:, 1:], path[:, 0]
