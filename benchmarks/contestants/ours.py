"""compositecd, through its public API and with its defaults. Building the objective is timed."""

import numpy as np

import compositecd as cd
from benchmarks.contestants.base import Contestant, decades, estimator_solution
from benchmarks.problem import GROUP_SIZE, L1_RATIO, MCP_GAMMA, TWEEDIE_POWER

_LOSSES = {
    "squared": lambda: cd.Squared(),
    "logistic": lambda: cd.Logistic(),
    "poisson": lambda: cd.Poisson(),
    "tweedie": lambda: cd.Tweedie(TWEEDIE_POWER),
    "multinomial": lambda: cd.Multinomial(),
    "cox": lambda: cd.Cox(ties="efron"),
}
_PENALTIES = {
    "l1": lambda strength: cd.L1(strength),
    "enet": lambda strength: cd.ElasticNet(strength, L1_RATIO),
    "group": lambda strength: cd.GroupL2(strength, GROUP_SIZE),
    "rows": lambda strength: cd.GroupL2(strength, 1),
    "mcp": lambda strength: cd.MCP(strength, MCP_GAMMA),
    "nonnegative": lambda strength: cd.NonNegative(),
}


def fit(problem, X=None, tol=None):
    """Solve the problem as a user would, and return the result, path or estimator."""
    X = problem.given() if X is None else X
    model, strength = problem.model, float(problem.strengths[0])
    options = {} if tol is None else {"tol": tol}
    if model.loss == "hinge":
        from compositecd.estimators import LinearSVC

        C = problem.inverse_strength(strength)
        return LinearSVC(C=C, loss="hinge", fit_intercept=True, **options).fit(X, problem.y)
    y = problem.y.astype(int) if model.loss == "multinomial" else problem.y
    loss = _LOSSES[model.loss]()
    g = cd.LinearModel(X, y, loss, offset=problem.offset, intercept=model.intercept)
    f = g + _PENALTIES[model.penalty](strength)
    if problem.is_path:
        return cd.path(f, strengths=problem.strengths, **options)
    return cd.solve(f, **options)


class Adapter(Contestant):
    tolerances = decades(1, 10)

    @classmethod
    def version(cls):
        return getattr(cd, "__version__", "unknown")

    def convert(self, X):
        # The dual of the SVM has a coordinate for each row.
        if self.model.loss == "hinge":
            return X.tocsr() if self.problem.is_sparse else np.ascontiguousarray(X)
        return super().convert(X)

    def fit(self, X, setting, tol):
        return fit(self.problem, X, tol)

    def solution(self, fitted):
        if self.model.loss == "hinge":
            return estimator_solution(fitted)
        if self.problem.is_path:
            return fitted.x, fitted.intercept
        return [fitted.x], [fitted.intercept if self.model.intercept else 0.0]
