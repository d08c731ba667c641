"""LIBLINEAR. Its own row format is its preferred layout, so building that is not timed."""

import ctypes

import numpy as np
from liblinear import liblinearutil
from scipy import sparse

from benchmarks.contestants.base import Contestant, decades

_LIBC = ctypes.CDLL(None)


class Adapter(Contestant):
    distribution = "liblinear-official"
    tolerances = decades(0, 12)
    threaded = False
    converts_input = False

    def convert(self, X):
        rows = sparse.csr_matrix(X, dtype=float)
        return liblinearutil.problem(2 * self.problem.y - 1, rows, bias=1)

    def compile(self, setting):
        liblinearutil.problem(np.ones(1), sparse.csr_matrix(np.ones((1, 1))))

    def fit(self, X, setting, tol):
        _LIBC.srand(1)  # It shuffles with rand(); the fit that is judged must be the one timed.
        # -R frees the intercept. The L1 solver has no warm start, so a path is separate fits.
        solver = "-s 3" if self.model.loss == "hinge" else "-s 6 -R"
        return [
            liblinearutil.train(X, f"{solver} -B 1 -q -e {tol} -c {C:.17g}")
            for C in self.problem.inverse_strength(self.problem.strengths)
        ]

    def solution(self, models):
        size = self.problem.X.shape[1] + 1
        path = np.array([np.ctypeslib.as_array(m.w, (size,)) * m.label[0] for m in models])
        return path[:, :-1], path[:, -1]
