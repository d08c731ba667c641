"""Penalised least squares, with the strength chosen by cross-validation."""

import numbers
from typing import Any

import numpy as np

from compositecd.arrays import count, flag, number, vector
from compositecd.estimators.base import Regressor
from compositecd.estimators.inputs import Sample
from compositecd.estimators.least_squares import elastic_net
from compositecd.estimators.tuned import Tuned
from compositecd.smooth.losses.regression import Squared


class ElasticNetCV(Tuned, Regressor):
    """`ElasticNet` at the alpha, and of several the `l1_ratio`, with the least held-out error.

    Args:
        l1_ratio: A number or a list.
        eps: The smallest alpha of an automatic grid, over the largest.
        alphas: The values, or how many to put on a log scale.
        cv: A number of folds (5 by default, not shuffled), a splitter, or (train, test) pairs.
        select: "best", or "one_se" for the largest alpha within one standard error of it.
        shared_grid: Whether folds use `alphas_` itself, as in scikit-learn. If not, an automatic
            grid is found from each fold's own rows.
        n_jobs: How many folds run at once; by default, up to 8 cores.
        verbose: Whether to show a progress bar.

    Attributes:
        alpha_: The strength chosen, with `l1_ratio_`.
        alphas_: The grid, largest first. An automatic one has a row for each of several ratios.
        mse_path_: The held-out errors by ratio (if there are several), alpha and fold.
        cv_result_: The `CrossValidation` of the chosen ratio.
    """

    _multi_output = False

    def __init__(
        self, *, l1_ratio: Any = 0.5, eps: float = 1e-3, alphas: Any = 100, cv: Any = None,
        select: str = "best", shared_grid: bool = True, fit_intercept: bool = True,
        positive: bool = False, tol: float = 1e-6, max_iter: int | None = None,
        random_state: Any = None, n_jobs: int | None = None, verbose: int = 0,
    ) -> None:  # fmt: skip
        self.l1_ratio, self.eps, self.alphas = l1_ratio, eps, alphas
        self.cv, self.select, self.shared_grid = cv, select, shared_grid
        self.fit_intercept, self.positive = fit_intercept, positive
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    def _fit(self, sample: Sample) -> None:
        ratios = vector("l1_ratio", np.atleast_1d(self.l1_ratio)).tolist()
        penalties = [elastic_net(1.0, ratio, self.positive) for ratio in ratios]
        if not ratios:
            raise ValueError("l1_ratio is empty")
        options = self._options()
        options["shared_grid"] = flag("shared_grid", self.shared_grid)
        automatic = isinstance(self.alphas, numbers.Integral)
        grid: Any
        if automatic:
            grid = count("alphas", self.alphas)
            options["min_ratio"] = number("eps", self.eps, 0, 1, strict=True)
        else:
            grid = -np.sort(-vector("alphas", self.alphas))
            number("each of alphas", grid.min(initial=0.0), 0)
        validation = self._validation(self._model(sample, sample.y, Squared()), sample)
        tried = [validation.along(penalty, grid, **options) for penalty in penalties]
        which, index = self._choose(
            validation, tried, lambda k, s: elastic_net(s, ratios[k], self.positive)
        )
        self.alpha_, self.l1_ratio_ = float(tried[which].strengths[index]), ratios[which]
        grids = np.array([each.strengths for each in tried])
        self.alphas_ = grids if automatic and len(ratios) > 1 else grids[0]
        self.mse_path_ = np.squeeze([2 * each.scores.T for each in tried])


class LassoCV(ElasticNetCV):
    """`Lasso` at the alpha with the least held-out error. See `ElasticNetCV`."""

    def __init__(
        self, *, eps: float = 1e-3, alphas: Any = 100, cv: Any = None, select: str = "best",
        shared_grid: bool = True, fit_intercept: bool = True, positive: bool = False,
        tol: float = 1e-6, max_iter: int | None = None, random_state: Any = None,
        n_jobs: int | None = None, verbose: int = 0,
    ) -> None:  # fmt: skip
        super().__init__(
            l1_ratio=1.0, eps=eps, alphas=alphas, cv=cv, select=select, shared_grid=shared_grid,
            fit_intercept=fit_intercept, positive=positive, tol=tol, max_iter=max_iter,
            random_state=random_state, n_jobs=n_jobs, verbose=verbose,
        )  # fmt: skip
