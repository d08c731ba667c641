"""Penalised least squares, with scikit-learn's parameters."""

from typing import Any

import numpy as np
import scipy.sparse

from compositecd.arrays import flag, number
from compositecd.estimators.base import Regressor
from compositecd.estimators.inputs import Sample
from compositecd.penalties import elastic
from compositecd.penalties.base import Penalty
from compositecd.penalties.groups import GroupL2
from compositecd.smooth.losses.regression import Squared


def elastic_net(alpha: Any, l1_ratio: Any, positive: Any = False) -> Penalty:
    penalty = elastic.ElasticNet(number("alpha", alpha, 0), number("l1_ratio", l1_ratio, 0, 1))
    return penalty + elastic.NonNegative() if flag("positive", positive) else penalty


class ElasticNet(Regressor):
    """Minimises ‖y − Xw − b‖²/2n + alpha·(l1_ratio·‖w‖₁ + ½(1 − l1_ratio)·‖w‖²).

    Each column of a two-dimensional y is fitted on its own.

    Args:
        alpha: The penalty's strength.
        l1_ratio: 1 for the lasso, and 0 for ridge.
        fit_intercept: Whether to fit b, which is not penalised.
        positive: Whether to keep w at or above zero.
        tol: The relative error in the objective that the duality gap must prove.
        max_iter: A budget in epochs, or None for no limit.
        warm_start: Whether to start from the last `coef_`.
        random_state: Seeds the order of the updates. None is the same as 0.
        n_jobs: The number of threads; by default, up to 8 cores.
    """

    def __init__(
        self, alpha: float = 1.0, *, l1_ratio: float = 0.5, fit_intercept: bool = True,
        positive: bool = False, tol: float = 1e-6, max_iter: int | None = None,
        warm_start: bool = False, random_state: Any = None, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self.alpha, self.l1_ratio, self.fit_intercept = alpha, l1_ratio, fit_intercept
        self.positive, self.tol, self.max_iter = positive, tol, max_iter
        self.warm_start, self.random_state, self.n_jobs = warm_start, random_state, n_jobs

    def _fit(self, sample: Sample) -> None:
        penalty = elastic_net(self.alpha, self.l1_ratio, self.positive)
        targets = [sample.y] if sample.y.ndim == 1 else sample.y.T
        self._store(self._solve((self._model(sample, y, Squared()) for y in targets), penalty))

    @property
    def sparse_coef_(self) -> Any:
        return scipy.sparse.csr_array(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Minimises ‖y − Xw − b‖²/2n + alpha·‖w‖₁. The parameters are those of `ElasticNet`."""

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, positive: bool = False,
        tol: float = 1e-6, max_iter: int | None = None, warm_start: bool = False,
        random_state: Any = None, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            alpha, l1_ratio=1.0, fit_intercept=fit_intercept, positive=positive, tol=tol,
            max_iter=max_iter, warm_start=warm_start, random_state=random_state, n_jobs=n_jobs,
        )  # fmt: skip


class GroupLasso(Regressor):
    """Minimises ‖y − Xw − b‖²/2n + alpha·Σ weight·‖w[group]‖.

    With a two-dimensional y, a group holds its columns' coefficients for every target, so
    `groups=1` is scikit-learn's `MultiTaskLasso`. The other parameters are those of `ElasticNet`.

    Args:
        groups: A size, a label for each column, or lists of columns' positions.
        alpha: The penalty's strength.
        weights: One for each group; 1 by default.
    """

    def __init__(
        self, groups: Any = 1, alpha: float = 1.0, *, weights: Any = None,
        fit_intercept: bool = True, tol: float = 1e-6, max_iter: int | None = None,
        warm_start: bool = False, random_state: Any = None, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self.groups, self.alpha, self.weights = groups, alpha, weights
        self.fit_intercept, self.tol, self.max_iter = fit_intercept, tol, max_iter
        self.warm_start, self.random_state, self.n_jobs = warm_start, random_state, n_jobs

    def _fit(self, sample: Sample) -> None:
        penalty = GroupL2(number("alpha", self.alpha, 0), self.groups, self.weights)
        self._store(self._solve([self._model(sample, sample.y, Squared())], penalty))
