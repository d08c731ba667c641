"""scikit-learn's scorers along a path, each of whose points poses as a fitted estimator."""

from typing import Any

import attrs
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from compositecd.arrays import Array
from compositecd.crossval.subsets import Subsets, pick
from compositecd.estimators import links
from compositecd.path import Path
from compositecd.smooth.joint.base import label_codes
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.model import LinearModel


class _Point(BaseEstimator):
    """It adds the held-out rows' offset itself, since scorers pass only X."""

    loss: Loss
    x: Array
    intercept_: Any
    offset: Array | None

    @property
    def coef_(self) -> Array:
        return self.x.T

    def linear(self, X: Any) -> Array:
        z: Array = np.asarray(X @ self.x) + self.intercept_
        return z if self.offset is None else z + self.offset.reshape(len(z), *[-1] * (z.ndim - 1))


class _Regression(RegressorMixin, _Point):
    def predict(self, X: Any) -> Array:
        return self.loss.mean(self.linear(X))


class _Classification(ClassifierMixin, _Point):
    classes_: Array

    def decision_function(self, X: Any) -> Array:
        return links.decisions(self.linear(X))

    def predict(self, X: Any) -> Array:
        return links.labels(self.classes_, self.decision_function(X))

    @available_if(lambda self: links.gives_probabilities(self.loss))
    def predict_proba(self, X: Any) -> Array:
        return links.probabilities(self.loss, self.decision_function(X))


@attrs.frozen(eq=False)
class PathScorer:
    name: str
    scorer: Any
    classes: Array | None
    """The labels that the scorer sees, or None for regression."""

    def __call__(self, subsets: Subsets, rows: Array, found: Path) -> Array:
        g, y = subsets.whole, subsets.targets[rows]
        point: Any = _Regression() if self.classes is None else _Classification()
        if self.classes is not None:
            point.classes_ = self.classes
            y = self.classes[(y if subsets.has_classes else np.ravel(y > 0)).astype(int)]
        point.loss, point.offset = g.loss, pick(g.offset, rows)
        X, scores = subsets.entries(rows), []
        weights = {} if g.weights is None else {"sample_weight": g.weights[rows]}
        for point.x, point.intercept_ in zip(found.x, found.intercept, strict=True):
            scores.append(self.scorer(point, X, y, **weights))
        return np.array(scores, float)


def path_scorer(scoring: Any, classes: Array | None) -> PathScorer:
    if not (isinstance(scoring, str) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer or its name, not {scoring!r}")
    if getattr(scoring, "__module__", "").startswith("sklearn.metrics") and hasattr(
        scoring, "__name__"
    ):
        raise TypeError(f"scoring is a metric: pass make_scorer({scoring.__name__}), or its name")
    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")
    return PathScorer(name.strip("<>").replace("lambda", "score"), get_scorer(scoring), classes)


def scorer_for(scoring: Any, g: LinearModel) -> PathScorer:
    """The model counts as a classifier if y holds labels and its loss rewards a margin."""
    if not links.classifies(g.loss):
        return path_scorer(scoring, None)
    y = np.asarray(g.y)
    if links.is_multinomial(g.loss):
        one_hot = y.ndim == 2 and y.shape[1] > 1
        return path_scorer(scoring, np.arange(y.shape[1]) if one_hot else label_codes("y", y)[0])
    classes = np.unique(y)
    binary = len(g.shape) == 1 and classes.tolist() in ([0, 1], [-1, 1])
    return path_scorer(scoring, classes if binary else None)
