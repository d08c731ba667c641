"""adelie, with its early exit from the path off."""

import adelie as ad
import numpy as np

from benchmarks.contestants.base import (
    MANY,
    Contestant,
    decades,
    route_strengths,
    routes,
    thread_pools,
)
from benchmarks.problem import GROUP_SIZE


class Adapter(Contestant):
    distribution = "adelie"
    tolerances = decades(1, 18)  # It bounds a squared step.

    def settings(self):
        return ["bvls"] if self.model.penalty == "nonnegative" else routes(self.problem)

    def use_threads(self, threads):
        self.threads = threads
        # NumPy's threads would only spin against adelie's own.
        thread_pools().limit(limits={"blas": 1, "openmp": threads})

    def _glm(self, dtype):
        y = self.problem.y.astype(dtype, copy=False)
        if self.model.loss == "cox":
            stop, status = np.ascontiguousarray(y.T)
            return ad.glm.cox(np.zeros_like(stop), stop, status, tie_method="efron")
        if self.model.loss == "multinomial":
            return ad.glm.multinomial(np.equal.outer(y, np.unique(y)).astype(dtype))
        families = {"squared": "gaussian", "logistic": "binomial", "poisson": "poisson"}
        return getattr(ad.glm, families[self.model.loss])(y)

    def fit(self, X, setting, tol):
        p, dtype = X.shape[1], X.dtype
        wrap = ad.matrix.sparse if self.problem.is_sparse else ad.matrix.dense
        X = wrap(X, n_threads=self.threads)
        options = {"tol": tol, "max_iters": 100 * MANY, "n_threads": self.threads}
        if setting == "bvls":
            return ad.solver.bvls(X, self.problem.y, np.zeros(p), np.full(p, np.inf), **options)
        groups = np.arange(0, p, GROUP_SIZE if self.model.penalty == "group" else 1)
        return ad.grpnet(
            X,
            self._glm(dtype),
            groups=groups,
            penalty=np.ones(len(groups), dtype),
            alpha=self.model.l1_ratio,
            offsets=self.problem.offset,
            lmda_path=route_strengths(self.problem, setting),
            intercept=self.model.intercept,
            irls_tol=tol,
            early_exit=False,
            progress_bar=False,
            **options,
        )

    def solution(self, state):
        if self.model.penalty == "nonnegative":
            return [np.array(state.beta)], [0.0]
        if len(state.lmdas) == 0 or not np.isclose(state.lmdas[-1], self.problem.strengths[-1]):
            raise RuntimeError("stopped before the last strength")
        wanted = len(self.problem.strengths)
        coefs, intercepts = state.betas[-wanted:].toarray(), np.array(state.intercepts)[-wanted:]
        if self.model.loss == "multinomial":
            coefs = coefs.reshape(wanted, self.problem.X.shape[1], -1)
        return coefs, intercepts
