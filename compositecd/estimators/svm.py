"""The linear support vector machine."""

import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import scipy.sparse

from compositecd.arrays import Array, flag, number
from compositecd.engine.result import Result
from compositecd.estimators.base import Classifier
from compositecd.estimators.fitting import fitted
from compositecd.estimators.hinge import is_tall, solve_dual
from compositecd.estimators.inputs import Sample
from compositecd.matrices.chunks import is_dask
from compositecd.matrices.examples import Examples
from compositecd.matrices.frames import column_names
from compositecd.matrices.ingest import as_table, is_sparse, require_finite_entries
from compositecd.penalties.elastic import L1, L2
from compositecd.smooth.losses.classification import SquaredHinge
from compositecd.smooth.model import LinearModel

_MODELS = [("hinge", "l2"), ("squared_hinge", "l2"), ("squared_hinge", "l1")]


class LinearSVC(Classifier):
    """Minimises C·Σ weight·loss(y·z) + ½‖w‖², for each class against the rest if there are several.

    As in scikit-learn, the intercept is the coefficient of one more feature, and is penalised.

    Args:
        C: The weight of the summed loss.
        loss: "hinge" or "squared_hinge". The first is solved through its dual, as is the second
            with "l2" unless X is tall.
        penalty: "l2", or "l1" for ‖w‖₁ with the squared hinge.
        fit_intercept: Whether to add that feature.
        intercept_scaling: Its value. A larger one penalises the intercept less.
        class_weight: A dict of factors for C, or "balanced". With several classes, a class's
            factor applies in its own problem only, as in scikit-learn.
        tol: The relative error in the objective that the duality gap must prove.
        max_iter: A budget in epochs, or None for no limit.
        random_state: Seeds the order of the updates.
        n_jobs: The number of threads.
        verbose: Whether to show a progress bar.

    Attributes:
        dual_gap_: For each row of `coef_`, a bound on the error in the objective.
        dual_coef_: With the hinge, the dual variables α, from 0 to C·weight: one row for each
            row of `coef_`, and one column for each row of X.
    """

    def __init__(
        self, C: float = 1.0, *, loss: str = "hinge", penalty: str = "l2",
        fit_intercept: bool = True, intercept_scaling: float = 1.0, class_weight: Any = None,
        tol: float = 1e-6, max_iter: int | None = None, random_state: Any = None,
        n_jobs: int | None = None, verbose: int = 0,
    ) -> None:  # fmt: skip
        self.C, self.loss, self.penalty = C, loss, penalty
        self.fit_intercept, self.intercept_scaling = fit_intercept, intercept_scaling
        self.class_weight, self.tol, self.max_iter = class_weight, tol, max_iter
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _fit(self, sample: Sample) -> None:
        if (self.loss, self.penalty) not in _MODELS:
            raise ValueError(
                "loss and penalty must be 'hinge' and 'l2', or 'squared_hinge' and 'l2' or 'l1', "
                f"not {self.loss!r} and {self.penalty!r}"
            )
        bias = 0.0
        if flag("fit_intercept", self.fit_intercept):
            bias = number("intercept_scaling", self.intercept_scaling, 0, strict=True)
        if is_dask(sample.X):
            raise TypeError("LinearSVC needs X in memory, not a Dask array")
        X, names = as_table("X", sample.X), column_names(sample.X)
        (rows, columns), problems = X.shape, self._problems(sample)
        dual = self.loss == "hinge" or not (self.penalty == "l1" or is_tall(rows, columns + 1))
        self.__dict__.pop("dual_coef_", None)
        results = (self._dual if dual else self._primal)(X, names, bias, problems)
        self._store(
            [attrs.evolve(r, x=r.x[:-1], intercept=bias * r.x[-1], names=names) for r in results]
        )
        epoch = rows if dual else columns + 1
        self.n_iter_ = max(1, *(math.ceil(r.nit / epoch) for r in results))

    def _problems(self, sample: Sample) -> Iterator[tuple[Array, Any]]:
        """Each binary problem's y, and what multiplies its rows' losses."""
        C = number("C", self.C, 0, strict=True)
        plain, weighted = (
            1.0 if weights is None else weights
            for weights in (sample.weights, self._weighted(sample).weights)
        )
        for y in self._signs(sample):
            own = len(self.classes_) > 2 and self.class_weight is not None
            yield y, C * (np.where(y > 0, weighted, plain) if own else weighted)

    def _primal(self, X: Any, names: Any, bias: float, problems: Any) -> list[Result]:
        require_finite_entries("X", X, names)
        column = np.full((X.shape[0], 1), bias, X.dtype if X.dtype == np.float32 else float)
        X = scipy.sparse.hstack([X, column], "csc") if is_sparse(X) else np.hstack([X, column])
        results, penalty = [], L1 if self.penalty == "l1" else L2
        for y, cost in problems:
            total = float(np.mean(cost)) * len(y)
            g = LinearModel(X, y, SquaredHinge(), weights=cost if np.ndim(cost) else None)
            result = fitted(g, penalty(1.0 / total), None, self._options())
            gap = None if result.gap is None else total * result.gap
            results.append(attrs.evolve(result, fun=total * result.fun, gap=gap))
        return results

    def _dual(self, X: Any, names: Any, bias: float, problems: Any) -> list[Result]:
        examples, options = Examples.of(X, bias, names), self._options()
        squared = self.loss == "squared_hinge"
        fits = [solve_dual(examples, y, cost, options, squared=squared) for y, cost in problems]
        if not squared:
            self.dual_coef_ = np.array([alpha for _, alpha in fits])
        return [result for result, _ in fits]
