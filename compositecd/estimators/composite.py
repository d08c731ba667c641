"""Estimators that take any loss, penalty and method."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from compositecd.arrays import Array
from compositecd.engine.result import Result
from compositecd.estimators import links, nested, offsets
from compositecd.estimators.base import Classifier, LinearEstimator, Regressor
from compositecd.estimators.inputs import Sample, paired
from compositecd.estimators.logistic import logistic_loss
from compositecd.matrices.frames import require_aligned
from compositecd.penalties.base import NoPenalty, Penalty
from compositecd.penalties.elastic import L1
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.losses.regression import Squared
from compositecd.smooth.model import LinearModel

_METHOD = ("method", "selector", "update", "acceleration")
_PARTS = ("loss", "penalty", *_METHOD)


class Composite(LinearEstimator):
    """Makes the fields of its parts into nested parameters."""

    loss: Any
    penalty: Any
    method: Any = None  # For models that were stored before it existed.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep=deep)
        for name in _PARTS if deep else ():
            params.update(nested.part_params(name, self._part(name)))
        return params

    def set_params(self, **params: Any) -> Self:
        ours = {key for key in params if "__" in key and key.partition("__")[0] in _PARTS}
        super().set_params(**{key: value for key, value in params.items() if key not in ours})
        for name, changes in nested.split({key: params[key] for key in ours})[1].items():
            setattr(self, name, nested.changed(name, self._part(name), changes))
        return self

    def _part(self, name: str) -> Any:
        part = getattr(self, name)
        return L1(0.01) if name == "penalty" and isinstance(part, str) and part == "lasso" else part

    def _penalty(self) -> Penalty:
        penalty = self._part("penalty")
        if penalty is not None and not isinstance(penalty, Penalty):
            raise TypeError(f"penalty must be an instance such as cd.L1(0.1), not {penalty!r}")
        return NoPenalty() if penalty is None else penalty

    def _options(self) -> dict[str, Any]:
        return super()._options() | {name: getattr(self, name) for name in _METHOD}


class CompositeRegression(Composite, Regressor):
    # The defaults serve models that were stored before these existed.
    offset_column: Any = None
    _offset_position: int | None = None
    _needs_offset = False

    def _sample(
        self, X: Any, y: Any, sample_weight: Any, offset: Any = None, groups: Any = None
    ) -> Sample:
        if offset is not None:
            if self.offset_column is not None:
                raise ValueError(offsets.BOTH)
            offsets.require_scored()
        sample = super()._sample(X, y, sample_weight, offset, groups)
        self._needs_offset, self._offset_position = offset is not None, None
        if self.offset_column is None:
            return sample
        self._offset_position = offsets.position(self.offset_column, sample.X)
        return offsets.taken_out(sample, self._offset_position)

    def _coefficients(self) -> Array:
        coef, at = super()._coefficients(), self._offset_position
        return coef if at is None else np.insert(coef, at, 1.0, axis=0)

    def _loss(self) -> Any:
        return Squared() if self.loss is None else self.loss

    def _targets(self, y: Any) -> Array:
        return np.asarray(y) if np.asarray(y).dtype.names else super()._targets(y)

    def predict(self, X: Any, offset: Any = None) -> Array:
        """Predictions on the scale of y: the loss's `mean` of X·coef + intercept + offset.

        A model that was fitted with `offset=` needs one here. 0 gives the rate.
        """
        if offset is None:
            if self._needs_offset:
                raise ValueError(offsets.MISSING)
            return np.asarray(self._loss().mean(self._linear(X)))
        if self._offset_position is not None:
            raise ValueError(offsets.BOTH)
        require_aligned(X=X, offset=offset)
        X, given = paired(X, offset=offset)
        return np.asarray(self._loss().mean(offsets.added(self._linear(X), given["offset"])))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """R² of the predictions, with the `offset` of `predict`."""
        require_aligned(X=X, offset=offset)
        X, given = paired(X, y=y, sample_weight=sample_weight, offset=offset)
        predictions = self.predict(X, given["offset"])
        return float(r2_score(given["y"], predictions, sample_weight=given["sample_weight"]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = not _accepts(self._loss(), -1.0)
        return tags


def _accepts(loss: Any, y: float) -> bool:
    try:
        return not isinstance(loss, Loss) or len(loss.targets(np.array([y]), 1)) == 1
    except ValueError:
        return False


class CompositeClassification(Composite, Classifier):
    def _loss(self, classes: int = 2) -> Any:
        return logistic_loss(classes) if self.loss is None else self.loss

    def _models(self, sample: Sample) -> list[LinearModel]:
        loss = self._loss(len(self.classes_))
        targets = [sample.y] if links.is_multinomial(loss) else self._signs(sample)
        return [self._model(sample, y, loss) for y in targets]

    def _store(self, results: Sequence[Result]) -> None:
        super()._store(results)
        if len(self.coef_) == 2:  # A multinomial model of two classes.
            self.coef_, self.intercept_ = np.diff(self.coef_, axis=0), np.diff(self.intercept_)

    @available_if(lambda self: links.gives_probabilities(self._loss()))
    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. It needs a loss that writes `mean`."""
        z = self.decision_function(X)
        return links.probabilities(self._loss(len(self.classes_)), z)


class CompositeRegressor(CompositeRegression):
    """Minimises the weighted mean of any loss plus any penalty, as `solve` does.

    The parts' fields are nested parameters, such as `penalty__strength` and `loss__delta`. The
    parameters that are not listed are those of `ElasticNet`.

    Args:
        loss: By default `Squared()`.
        penalty: Any penalty, or None. The default, "lasso", stands for `L1(0.01)`.
        selector: As for `solve`.
        update: As for `solve`.
        acceleration: As for `solve`.
        method: As for `solve`.
        standardize: As for `LinearModel`.
        offset_column: The name or position of the column of X that holds each row's offset.
            `coef_` and the penalty cover only the other columns.
    """

    def __init__(
        self, loss: Any = None, penalty: Any = "lasso", *, selector: Any = None, update: Any = None,
        acceleration: Any = None, method: Any = None, fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6, max_iter: int | None = None, warm_start: bool = False,
        random_state: Any = None, n_jobs: int | None = None, offset_column: str | int | None = None,
    ) -> None:  # fmt: skip
        self.loss, self.penalty, self.offset_column = loss, penalty, offset_column
        self.selector, self.update, self.acceleration = selector, update, acceleration
        self.method = method
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.warm_start = tol, max_iter, warm_start
        self.random_state, self.n_jobs = random_state, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to the rows of X. An offset is added to each row's linear prediction."""
        return self._fitted(X, y, sample_weight, offset=offset)

    def _fit(self, sample: Sample) -> None:
        self._store(self._solve([self._model(sample, sample.y, self._loss())], self._penalty()))


class CompositeClassifier(CompositeClassification):
    """`CompositeRegressor` for any labels. It also takes `class_weight`.

    The loss gets y as ±1, and with more than two classes is fitted to each against the rest. The
    default is `Logistic()` for two classes and `Multinomial()` for more.
    """

    def __init__(
        self, loss: Any = None, penalty: Any = "lasso", *, selector: Any = None, update: Any = None,
        acceleration: Any = None, method: Any = None, fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None, tol: float = 1e-6, max_iter: int | None = None,
        warm_start: bool = False, random_state: Any = None, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self.loss, self.penalty, self.class_weight = loss, penalty, class_weight
        self.selector, self.update, self.acceleration = selector, update, acceleration
        self.method = method
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.warm_start = tol, max_iter, warm_start
        self.random_state, self.n_jobs = random_state, n_jobs

    def _fit(self, sample: Sample) -> None:
        self._store(self._solve(self._models(self._weighted(sample)), self._penalty()))
