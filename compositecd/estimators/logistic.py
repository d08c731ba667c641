"""Logistic regression, with scikit-learn's parameters."""

import math
from typing import Any

import numpy as np
import scipy.special

from compositecd.arrays import Array, number
from compositecd.estimators import links
from compositecd.estimators.base import Classifier
from compositecd.estimators.inputs import Sample
from compositecd.estimators.least_squares import elastic_net
from compositecd.smooth.joint.multinomial import Multinomial
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.losses.classification import Logistic

_RATIOS = {"l1": 1.0, "l2": 0.0}


def logistic_loss(classes: int) -> Loss:
    return Logistic() if classes == 2 else Multinomial()


def l1_share(penalty: Any, l1_ratio: Any) -> Any:
    """The `l1_ratio` that scikit-learn's older parameter `penalty` leaves."""
    if penalty not in ("elasticnet", *_RATIOS):
        raise ValueError(f"penalty must be 'elasticnet', 'l1' or 'l2', not {penalty!r}")
    return _RATIOS.get(penalty, l1_ratio)


def inverse(name: str, C: Any) -> float:
    return 0.0 if C == math.inf else 1.0 / number(name, C, 0, strict=True)


class LogisticClassifier(Classifier):
    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        z = self.decision_function(X)
        return links.probabilities(logistic_loss(len(self.classes_)), z)

    def predict_log_proba(self, X: Any) -> Array:
        z = self.decision_function(X).astype(float, copy=False)
        if z.ndim == 1:
            return np.asarray(scipy.special.log_expit(np.column_stack([-z, z])))
        return np.asarray(scipy.special.log_softmax(z, axis=1))


class LogisticRegression(LogisticClassifier):
    """Minimises C·Σ weight·loss + l1_ratio·‖w‖₁ + ½(1 − l1_ratio)·‖w‖².

    The loss is logistic for two classes, and multinomial for more. The parameters that are not
    listed are those of `ElasticNet`.

    Args:
        penalty: "l1" and "l2" override `l1_ratio`, and None overrides `C`.
        C: The weight of the summed loss. Infinity means no penalty.
        l1_ratio: 0 for ridge, and 1 for the lasso.
        class_weight: A dict of factors for the rows' weights, or "balanced".
        verbose: Whether to show a progress bar.
    """

    def __init__(
        self, penalty: str | None = "elasticnet", *, C: float = 1.0, l1_ratio: float = 0.0,
        fit_intercept: bool = True, class_weight: Any = None, tol: float = 1e-6,
        max_iter: int | None = None, warm_start: bool = False, random_state: Any = None,
        n_jobs: int | None = None, verbose: int = 0,
    ) -> None:  # fmt: skip
        self.penalty, self.C, self.l1_ratio = penalty, C, l1_ratio
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.tol, self.max_iter, self.warm_start = tol, max_iter, warm_start
        self.random_state, self.n_jobs, self.verbose = random_state, n_jobs, verbose

    def _fit(self, sample: Sample) -> None:
        sample = self._weighted(sample)
        penalty = elastic_net(0.0, 0.0)
        if self.penalty is not None:
            strength = inverse("C", self.C) / sample.total_weight
            penalty = elastic_net(strength, l1_share(self.penalty, self.l1_ratio))
        g = self._model(sample, sample.y, logistic_loss(len(self.classes_)))
        self._store(self._solve([g], penalty))
