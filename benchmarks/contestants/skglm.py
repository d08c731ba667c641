"""skglm, through its solvers, which skip the checks of its estimators."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from skglm import datafits, penalties, solvers
from skglm.utils.data import grp_converter

from benchmarks.contestants.base import MANY, Contestant
from benchmarks.problem import GROUP_SIZE, L1_RATIO, MCP_GAMMA


class Adapter(Contestant):
    distribution = "skglm"
    interruptible = True
    converts_input = False

    def settings(self):
        if self.problem.offset is not None:
            return []
        if self.model.penalty == "group":
            return ["GroupBCD"]
        by_loss = {"logistic": ["ProxNewton", "AndersonCD"], "poisson": ["ProxNewton"]}
        return by_loss.get(self.model.loss, ["AndersonCD"])

    def compile(self, setting):
        X = np.asfortranarray(np.random.default_rng(0).standard_normal((40, 2 * GROUP_SIZE)))
        y = (X[:, 0] + X[:, 1] > 0).astype(float)
        X = sparse.csc_matrix(X) if self.problem.is_sparse else X
        miniature = replace(self.problem, X=X, y=y, strengths=np.array([0.05, 0.02]))
        Adapter(miniature).fit(X, setting, 1e-6)

    def _parts(self, strength):
        if self.model.penalty == "group":
            indices, starts = grp_converter(GROUP_SIZE, self.problem.X.shape[1])
            weights = np.ones(len(starts) - 1)
            penalty = penalties.WeightedGroupL2(strength, weights, starts, indices)
            return datafits.QuadraticGroup(starts, indices), penalty
        datafit = {
            "squared": datafits.Quadratic,
            "logistic": datafits.Logistic,
            "poisson": datafits.Poisson,
        }[self.model.loss]()
        if self.model.penalty == "mcp":
            return datafit, penalties.MCPenalty(strength, MCP_GAMMA)
        if self.model.penalty == "enet":
            return datafit, penalties.L1_plus_L2(strength, L1_RATIO)
        return datafit, penalties.L1(strength)

    def fit(self, X, setting, tol):
        n, p = X.shape
        y = 2 * self.problem.y - 1 if self.model.loss == "logistic" else self.problem.y
        solver = getattr(solvers, setting)(tol=tol, max_iter=MANY, fit_intercept=True)
        datafit, penalty = self._parts(self.problem.strengths[0])
        w, Xw, path = np.zeros(p + 1), np.zeros(n), []
        for strength in self.problem.strengths:
            penalty.alpha = strength
            # The solver updates Xw in place, which warm-starts the next strength.
            w = solver.solve(X, y, datafit, penalty, w, Xw)[0]
            path.append(w.copy())
        return path

    def solution(self, path):
        path = np.array(path)
        return path[:, :-1], path[:, -1]
