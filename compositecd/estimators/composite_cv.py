"""Any loss and penalty, with the strength chosen by cross-validation."""

from typing import Any, Self

from compositecd.arrays import flag
from compositecd.crossval.validation import Adapt, unchanged
from compositecd.estimators import links, nested
from compositecd.estimators.composite import Composite, CompositeClassification, CompositeRegression
from compositecd.estimators.inputs import Sample
from compositecd.estimators.tuned import Tuned, weigh_classes
from compositecd.penalties.base import Penalty
from compositecd.penalties.strength import family
from compositecd.smooth.model import LinearModel


class _CompositeCV(Tuned, Composite):
    strengths: Any
    min_ratio: float | None
    scoring: Any
    shared_grid: bool
    vary: Any

    def _tune(self, g: LinearModel, sample: Sample, adapt: Adapt = unchanged) -> None:
        penalty = self._penalty()
        vary = self._varied(penalty)
        validation = self._validation(g, sample, self.scoring, adapt)
        tried = validation.along(
            penalty, self.strengths, min_ratio=self.min_ratio, vary=vary,
            shared_grid=flag("shared_grid", self.shared_grid), **self._options(),
        )  # fmt: skip
        _, index = self._choose(validation, [tried], lambda _, s: family(penalty, vary).at(s))
        self.strengths_, self.strength_ = tried.strengths, float(tried.strengths[index])

    def _varied(self, penalty: Penalty) -> Any:
        """`vary` names terms, since a clone's penalty holds none of the original's objects."""
        if self.vary is None:
            return None
        params = {"penalty": penalty, **dict(nested.part_params("penalty", penalty))}
        names = [self.vary] if isinstance(self.vary, str) else self.vary
        known = [name for name in params if f"{name}__strength" in params]
        if not (isinstance(names, list | tuple) and all(name in params for name in names)):
            raise ValueError(f"vary must be one of {known} or a list of them, not {self.vary!r}")
        return [params[name] for name in names]


class CompositeRegressorCV(_CompositeCV, CompositeRegression):
    """`CompositeRegressor` at the strength that does best on held-out rows.

    `strengths`, `min_ratio`, `scoring` and `shared_grid` are as in `cross_validate`, and `cv`,
    `select` and `n_jobs` as in `ElasticNetCV`.

    Args:
        vary: If several terms have a strength, the name of the one to change, such as
            "penalty__left", or a list of names.

    Attributes:
        strength_: The value chosen from `strengths_`.
        cv_result_: The `CrossValidation`.
    """

    def __init__(
        self, loss: Any = None, penalty: Any = "lasso", *, strengths: Any = 100,
        min_ratio: float | None = None, vary: Any = None, cv: Any = None, scoring: Any = None,
        select: str = "best", shared_grid: bool = False, selector: Any = None, update: Any = None,
        acceleration: Any = None, method: Any = None, fit_intercept: bool = True,
        standardize: bool = False,
        tol: float = 1e-6, max_iter: int | None = None, random_state: Any = None,
        n_jobs: int | None = None, verbose: int = 0, offset_column: str | int | None = None,
    ) -> None:  # fmt: skip
        self.loss, self.penalty, self.strengths = loss, penalty, strengths
        self.min_ratio, self.vary, self.shared_grid = min_ratio, vary, shared_grid
        self.cv, self.scoring, self.select = cv, scoring, select
        self.selector, self.update, self.acceleration = selector, update, acceleration
        self.method = method
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state
        self.n_jobs, self.verbose, self.offset_column = n_jobs, verbose, offset_column

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None
    ) -> Self:
        """Choose a strength and fit to all the rows. No fold splits one of the `groups`."""
        return self._fitted(X, y, sample_weight, offset=offset, groups=groups)

    def _fit(self, sample: Sample) -> None:
        self._tune(self._model(sample, sample.y, self._loss()), sample)


class CompositeClassifierCV(_CompositeCV, CompositeClassification):
    """`CompositeRegressorCV` for any labels. More than two classes need a multinomial loss."""

    def __init__(
        self, loss: Any = None, penalty: Any = "lasso", *, strengths: Any = 100,
        min_ratio: float | None = None, vary: Any = None, cv: Any = None, scoring: Any = None,
        select: str = "best", shared_grid: bool = False, selector: Any = None, update: Any = None,
        acceleration: Any = None, method: Any = None, fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: Any = None, tol: float = 1e-6, max_iter: int | None = None,
        random_state: Any = None, n_jobs: int | None = None, verbose: int = 0,
    ) -> None:  # fmt: skip
        self.loss, self.penalty, self.strengths = loss, penalty, strengths
        self.min_ratio, self.vary, self.shared_grid = min_ratio, vary, shared_grid
        self.cv, self.scoring, self.select = cv, scoring, select
        self.selector, self.update, self.acceleration = selector, update, acceleration
        self.method = method
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.class_weight, self.tol, self.max_iter = class_weight, tol, max_iter
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _fit(self, sample: Sample) -> None:
        g, *others = self._models(sample)
        if others:
            raise ValueError(
                "Only binary classification is supported with this loss: use cd.Multinomial(), "
                "or wrap the estimator in OneVsRestClassifier"
            )
        self._tune(g, sample, lambda g: (weigh_classes(self.class_weight, self.classes_, g), 1.0))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = links.is_multinomial(self._loss(3))
        return tags
