"""Logistic regression, with C chosen by cross-validation."""

import functools
import numbers
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from compositecd.arrays import Array, count, numeric, vector
from compositecd.estimators.inputs import Sample, paired
from compositecd.estimators.least_squares import elastic_net
from compositecd.estimators.logistic import LogisticClassifier, inverse, l1_share, logistic_loss
from compositecd.estimators.tuned import Tuned, weigh_classes
from compositecd.path import Path
from compositecd.smooth.model import LinearModel


class LogisticRegressionCV(Tuned, LogisticClassifier):
    """`LogisticRegression` at the C, and of several the ratio, with the best held-out score.

    `cv`, `select` and `n_jobs` are as in `ElasticNetCV`, but numbered folds are stratified. The
    fitted attributes have the shapes of scikit-learn's `use_legacy_attributes=False`.

    Args:
        Cs: The values, or how many to put on a log scale from 1e-4 to 1e4.
        l1_ratios: A list of ratios.
        penalty: "l1" and "l2" override `l1_ratios`.
        scoring: A scorer or its name; accuracy by default. `score` also uses it.

    Attributes:
        C_: The value chosen from `Cs_`, with `l1_ratio_` from `l1_ratios_`.
        scores_: By fold, ratio and C.
        coefs_paths_: By fold, ratio, C, row of `coef_` and column. An intercept comes last.
        cv_result_: The `CrossValidation` of the chosen ratio, in strengths 1/(C·Σ weight).
    """

    def __init__(
        self, *, Cs: Any = 10, l1_ratios: Any = (0.0,), penalty: str = "elasticnet", cv: Any = None,
        scoring: Any = None, select: str = "best", fit_intercept: bool = True,
        class_weight: Any = None, tol: float = 1e-6, max_iter: int | None = None,
        random_state: Any = None, n_jobs: int | None = None, verbose: int = 0,
    ) -> None:  # fmt: skip
        self.Cs, self.l1_ratios, self.penalty = Cs, l1_ratios, penalty
        self.cv, self.scoring, self.select = cv, scoring, select
        self.fit_intercept, self.class_weight = fit_intercept, class_weight
        self.tol, self.max_iter, self.random_state = tol, max_iter, random_state
        self.n_jobs, self.verbose = n_jobs, verbose

    def _fit(self, sample: Sample) -> None:
        Cs = np.atleast_1d(numeric("Cs", self.Cs)).astype(float)
        if isinstance(self.Cs, numbers.Integral):
            Cs = np.logspace(-4, 4, count("Cs", self.Cs))
        ratios = vector("l1_ratios", np.atleast_1d(l1_share(self.penalty, self.l1_ratios)))
        if not (len(Cs) and len(ratios)):
            raise ValueError("Cs and l1_ratios cannot be empty")
        inverses = np.array([inverse("each of Cs", C) for C in Cs])
        g = self._model(sample, sample.y, logistic_loss(len(self.classes_)))
        validation = self._validation(g, sample, self.scoring or "accuracy", self._adapt)
        shape = (len(validation.folds), len(ratios), len(Cs))
        rows, columns = (*g.shape, 1)[1], g.shape[0] + g.intercept
        coefs = np.empty((*shape, rows, columns))
        tried = [
            validation.along(
                elastic_net(1.0, ratio), inverses,
                keep=functools.partial(_keep, coefs[:, j]), **self._options(),
            )
            for j, ratio in enumerate(ratios)
        ]  # fmt: skip
        which, index = self._choose(validation, tried, lambda k, s: elastic_net(s, ratios[k]))
        self.Cs_, self.l1_ratios_, self.coefs_paths_ = Cs, np.array(ratios), coefs
        self.C_, self.l1_ratio_ = float(Cs[index]), float(ratios[which])
        self.scores_ = np.stack([each.scores for each in tried], axis=1)

    def _adapt(self, g: LinearModel) -> tuple[LinearModel, float]:
        """C weighs a sum, so the same C is another strength on other rows."""
        g = weigh_classes(self.class_weight, self.classes_, g)
        return g, 1.0 / (len(g.y) if g.weights is None else g.weights.sum())

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        X, given = paired(X, y=y, **weights)
        return float(get_scorer(self.scoring or "accuracy")(self, X, given.pop("y"), **given))


def _keep(out: Array, fold: int, found: Path) -> None:
    x = found.x.reshape(*found.x.shape[:2], -1)
    out[fold, ..., : x.shape[1]] = x.transpose(0, 2, 1)
    out[fold, ..., x.shape[1] :] = found.intercept.reshape(len(x), -1, 1)
