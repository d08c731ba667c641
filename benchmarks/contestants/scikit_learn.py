"""scikit-learn, with Gram mode on tall dense data."""

import numpy as np
from sklearn import linear_model, svm

from benchmarks.contestants.base import (
    MANY,
    Contestant,
    centred_path,
    decades,
    estimator_solution,
)


class Adapter(Contestant):
    distribution = "scikit-learn"
    tolerances = decades(0, 14)

    def settings(self):
        if self.model.loss == "logistic":
            return ["saga"]  # Its only L1 solver with a free intercept.
        if self.model.loss == "hinge":
            return ["dual"]
        if self.problem.is_sparse or self.problem.is_wide:
            return ["cyclic", "random"]
        return ["gram", "cyclic"]

    def convert(self, X):
        if self.model.loss == "squared":
            return super().convert(X)
        return X.tocsr() if self.problem.is_sparse else np.ascontiguousarray(X)

    def fit(self, X, setting, tol):
        options = {"tol": tol, "max_iter": MANY, "random_state": 0}
        if setting == "saga":
            return self._logistic(X, options)
        if setting == "dual":
            C = self.problem.inverse_strength(self.problem.strengths[0])
            estimator = svm.LinearSVC(C=C, loss="hinge", dual=True, **options)
            return estimator_solution(estimator.fit(X, self.problem.y))
        options |= {
            "l1_ratio": self.model.l1_ratio,
            "precompute": setting == "gram",
            "selection": "random" if setting == "random" else "cyclic",
        }
        return self._least_squares(X, options)

    def _least_squares(self, X, options):
        strengths, y = self.problem.strengths, self.problem.y
        if not self.problem.is_path:
            return estimator_solution(linear_model.ElasticNet(strengths[0], **options).fit(X, y))

        def path(X, y, **centring):
            return linear_model.enet_path(
                X, y, alphas=strengths, copy_X=False, **options, **centring
            )[1]

        return centred_path(path, X, y)

    def _logistic(self, X, options):
        estimator = linear_model.LogisticRegression(
            l1_ratio=1.0, solver="saga", warm_start=True, **options
        )
        coefs, intercepts = [], []
        for strength in self.problem.strengths:
            estimator.C = self.problem.inverse_strength(strength)
            estimator.fit(X, self.problem.y)
            coefs.append(estimator.coef_[0].copy())
            intercepts.append(estimator.intercept_[0])
        return coefs, intercepts
