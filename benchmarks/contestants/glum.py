"""glum."""

from glum import GeneralizedLinearRegressor, TweedieDistribution

from benchmarks.contestants.base import Contestant, estimator_solution
from benchmarks.problem import TWEEDIE_POWER

_FAMILIES = {
    "squared": "normal",
    "logistic": "binomial",
    "poisson": "poisson",
    "tweedie": TweedieDistribution(TWEEDIE_POWER),
}
_MOST_COLUMNS = 10_000  # It holds a dense Hessian over all columns.


class Adapter(Contestant):
    distribution = "glum"

    def settings(self):
        return ["irls-cd"] if self.problem.X.shape[1] <= _MOST_COLUMNS else []

    def fit(self, X, setting, tol):
        problem = self.problem
        return GeneralizedLinearRegressor(
            family=_FAMILIES[self.model.loss],
            alpha=list(problem.strengths) if problem.is_path else problem.strengths[0],
            alpha_search=problem.is_path,
            l1_ratio=self.model.l1_ratio,
            solver=setting,
            gradient_tol=tol,
            max_iter=1000,
        ).fit(X, problem.y, offset=problem.offset)

    def solution(self, estimator):
        if self.problem.is_path:
            return estimator.coef_path_, estimator.intercept_path_
        return estimator_solution(estimator)
