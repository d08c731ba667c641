"""SciPy's non-negative least squares, an exact method without a tolerance."""

import numpy as np
from scipy.optimize import nnls

from benchmarks.contestants.base import MANY, Contestant


class Adapter(Contestant):
    distribution = "scipy"
    tolerances = (None,)

    def convert(self, X):
        return np.ascontiguousarray(X)

    def fit(self, X, setting, tol):
        return [nnls(X, self.problem.y, maxiter=MANY)[0]], [0.0]
