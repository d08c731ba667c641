"""ReHLine, with a column of ones for the penalised intercept."""

import numpy as np
from rehline import plqERM_Ridge

from benchmarks.contestants.base import MANY, Contestant, decades


class Adapter(Contestant):
    distribution = "rehline"
    tolerances = decades(0, 12)
    threaded = False

    def settings(self):
        return [] if self.problem.is_sparse else ["default"]

    def convert(self, X):
        return np.ascontiguousarray(np.column_stack([X, np.ones(len(X))]))

    def fit(self, X, setting, tol):
        C = self.problem.inverse_strength(self.problem.strengths[0])
        estimator = plqERM_Ridge(loss={"name": "svm"}, C=C, tol=tol, max_iter=MANY)
        estimator.fit(X, 2 * self.problem.y - 1)
        return [estimator.coef_[:-1]], [estimator.coef_[-1]]
