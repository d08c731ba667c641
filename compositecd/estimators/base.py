"""What the estimators share. A subclass writes `__init__` and `_fit`."""

import math
import numbers
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Self

import attrs
import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from compositecd.arrays import Array, count, flag, number, numeric, require_finite
from compositecd.engine.result import ConvergenceWarning, Result, held_warnings
from compositecd.estimators import inputs, links
from compositecd.estimators.fitting import fitted
from compositecd.estimators.inputs import Sample
from compositecd.matrices import cluster
from compositecd.matrices.chunks import is_dask
from compositecd.matrices.frames import column_names, require_aligned
from compositecd.matrices.ingest import as_table, require_finite_entries
from compositecd.penalties.base import Penalty
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.model import LinearModel
from compositecd.workers import available


class FitWarning(ConvergenceWarning, exceptions.ConvergenceWarning):
    """A fit ended without a certified answer. Either library's filter catches it."""


class LinearEstimator(BaseEstimator):
    """Subclasses have the parameters `fit_intercept`, `tol`, `max_iter` and `random_state`.

    `warm_start`, `standardize`, `n_jobs` and `verbose` act where a subclass takes them.
    """

    fit_intercept: bool
    tol: float
    max_iter: int | None
    random_state: Any
    warm_start = False
    standardize = False
    n_jobs: int | None = None
    verbose: int = 0

    coef_: Array
    intercept_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the rows of X, which is read in place and never changed."""
        return self._fitted(X, y, sample_weight)

    def _fit(self, sample: Sample) -> None:
        """Call `_solve` on each objective, and `_store` on the results."""
        raise NotImplementedError

    def _targets(self, y: Any) -> Array:
        raise NotImplementedError

    def _fitted(self, X: Any, y: Any, sample_weight: Any, **others: Any) -> Self:
        before = dict(vars(self))
        try:
            with held_warnings() as messages:
                self._fit(self._sample(X, y, sample_weight, **others))
        except BaseException:  # Or else an old `coef_` would go with new classes and columns.
            self.__dict__ = before
            raise
        for message in messages:
            advice = message.replace("max_epochs or max_updates", "max_iter")
            warnings.warn(advice, FitWarning, stacklevel=3)
        return self

    def _sample(
        self, X: Any, y: Any, sample_weight: Any, offset: Any = None, groups: Any = None
    ) -> Sample:
        given = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        require_aligned(X=X, **given)
        X, given = inputs.paired(inputs.table(self, X), **given)
        self._note_columns(X, y)
        rows, y = X.shape[0], np.asarray(given["y"])
        if y.shape[:1] != (rows,) or not rows:
            raise ValueError(f"X has shape {X.shape}, but y has shape {y.shape}")
        weights = inputs.sample_weights(given["sample_weight"], rows)
        return Sample(X, self._targets(y), weights, given["offset"], given["groups"])

    def _note_columns(self, X: Any, y: Any) -> None:
        """What `validate_data` does, which on a wide frame takes longer than a solve."""
        names = column_names(X) or []
        kinds = set(map(type, names))
        if y is None or (str in kinds and len(kinds) > 1):  # For scikit-learn's own errors.
            validate_data(self, inputs.header(X), y, skip_check_array=True)
            return
        self.n_features_in_ = X.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if str in kinds:
            self.feature_names_in_ = np.fromiter(names, object, len(names))

    def _check_columns(self, X: Any) -> None:
        names, known = column_names(X), getattr(self, "feature_names_in_", None)
        if known is None or names != np.asarray(known).tolist():  # It is slow on a wide frame.
            validate_data(self, inputs.header(X), reset=False, skip_check_array=True)

    def _model(self, sample: Sample, y: Array, loss: Loss) -> LinearModel:
        return LinearModel(
            sample.X, y, loss, weights=sample.weights, offset=sample.offset,
            intercept=flag("fit_intercept", self.fit_intercept),
            standardize=self.standardize,
        )  # fmt: skip

    def _options(self) -> dict[str, Any]:
        """The keyword arguments of `solve` and `path`."""
        seed, jobs = self.random_state, self.n_jobs
        if seed is not None and not isinstance(seed, numbers.Integral):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        if isinstance(jobs, numbers.Integral) and jobs < 0:
            jobs = max(1, available() + 1 + int(jobs))
        return {
            "tol": number("tol", self.tol, 0),
            "max_epochs": None if self.max_iter is None else count("max_iter", self.max_iter, 0),
            "seed": seed or 0,
            "threads": None if jobs is None else count("n_jobs", jobs),
            "progress": bool(self.verbose),
        }

    def _solve(self, models: Iterable[LinearModel], h: Penalty) -> list[Result]:
        """Solve for each row of `coef_`, or for all its rows at once."""
        options = self._options()
        return [fitted(g, h, self._start(g, k), options) for k, g in enumerate(models)]

    def _start(self, g: LinearModel, k: int) -> Array | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        rows = np.atleast_2d(self.coef_)
        start = rows.T if len(g.shape) == 2 else rows[min(k, len(rows) - 1)]
        return start if start.shape == g.shape else None

    def _store(self, results: Sequence[Result]) -> None:
        """Set `coef_` with one row an output, and the attributes that go with it."""
        self.coef_ = np.vstack([result.x.T for result in results])
        self.intercept_ = np.concatenate(
            [np.broadcast_to(result.intercept, result.x.shape[1:] or 1) for result in results]
        )
        self.n_iter_: Any = np.array([max(1, math.ceil(r.nit / r.x.size)) for r in results])
        self.dual_gap_: Any = np.array([math.nan if r.gap is None else r.gap for r in results])
        self.result_: Any = results[0] if len(results) == 1 else list(results)

    def _linear(self, X: Any) -> Array:
        """X·coef + intercept, as a vector if there is one output."""
        check_is_fitted(self, "coef_")
        X = inputs.table(self, X)
        self._check_columns(X)
        coef = self._coefficients()
        if is_dask(X):
            z = cluster.product(X, coef)
            require_finite("X times coef_", z)
            return np.asarray(z + self.intercept_)
        values = as_table("X", X, check=False)
        require_finite_entries("X", values, column_names(X))
        if values.dtype == np.float32:  # Or else the product would copy X to float64.
            coef = coef.astype(np.float32)
        return np.asarray(np.asarray(values @ coef) + self.intercept_)

    def _coefficients(self) -> Array:
        """With a row for each column of X."""
        return self.coef_[0] if self.coef_.shape[:-1] == (1,) else self.coef_.T

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, LinearEstimator):
    """With one target, `coef_` is a vector and `intercept_` a number."""

    _multi_output = True

    def _targets(self, y: Any) -> Array:
        several = np.ndim(y) == 2 and self._multi_output
        values = numeric("y", y if several else inputs.one_column(y))
        return values[:, 0] if values.shape[1:] == (1,) else values

    def _store(self, results: Sequence[Result]) -> None:
        super()._store(results)
        if len(results) == 1:
            self.n_iter_, self.dual_gap_ = int(self.n_iter_[0]), float(self.dual_gap_[0])
        if len(self.coef_) == 1:
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])

    def predict(self, X: Any) -> Array:
        """X·coef + intercept."""
        return self._linear(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions."""
        X, given = inputs.paired(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, **given))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._multi_output
        return tags


class Classifier(ClassifierMixin, LinearEstimator):
    """Subclasses have the parameter `class_weight`, which `_weighted` applies."""

    class_weight: Any

    def _targets(self, y: Any) -> Array:
        classes, codes = inputs.encode_labels(y)
        if len(classes) < 2:
            raise ValueError(f"y needs at least 2 classes, but has only one class: {classes[0]}")
        self.classes_ = classes
        return codes

    def _weighted(self, sample: Sample) -> Sample:
        weights = inputs.class_weighted(self.class_weight, self.classes_, sample.y, sample.weights)
        return attrs.evolve(sample, weights=weights)

    def _signs(self, sample: Sample) -> Iterable[Array]:
        """y as ±1: once for two classes, or else for each class against the rest."""
        classes = len(self.classes_)
        return (2.0 * (sample.y == k) - 1.0 for k in range(classes == 2, classes))

    def decision_function(self, X: Any) -> Array:
        """The score of `classes_[1]`, or with more classes a column for each."""
        return self._linear(X)

    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        z = self.decision_function(X)
        return links.labels(self.classes_, z)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows that are predicted right."""
        X, given = inputs.paired(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, **given))
