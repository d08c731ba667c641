"""celer."""

import celer

from benchmarks.contestants.base import MANY, Contestant, centred_path, estimator_solution
from benchmarks.problem import GROUP_SIZE


class Adapter(Contestant):
    distribution = "celer"

    def fit(self, X, setting, tol):
        problem, grouped = self.problem, self.model.penalty == "group"
        options = {"tol": tol, "max_iter": 1000, "max_epochs": MANY, "prune": True}
        options |= {"groups": GROUP_SIZE} if grouped else {"l1_ratio": self.model.l1_ratio}
        if not problem.is_path:
            estimator = celer.GroupLasso if grouped else celer.ElasticNet
            return estimator_solution(
                estimator(alpha=problem.strengths[0], **options).fit(X, problem.y)
            )

        def path(X, y, **centring):
            kind = "grouplasso" if grouped else "lasso"
            return celer.celer_path(X, y, kind, alphas=problem.strengths, **options, **centring)[1]

        return centred_path(path, X, problem.y)
