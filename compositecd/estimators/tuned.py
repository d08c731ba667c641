"""What the estimators that cross-validate share."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, check_cv

from compositecd.arrays import count
from compositecd.crossval.folds import counted_folds, make_folds
from compositecd.crossval.result import CrossValidation
from compositecd.crossval.subsets import Subsets
from compositecd.crossval.validation import Adapt, Validation, unchanged
from compositecd.estimators.base import LinearEstimator
from compositecd.estimators.fitting import polished
from compositecd.estimators.inputs import Sample, class_weighted
from compositecd.estimators.scoring import path_scorer
from compositecd.penalties.base import Penalty
from compositecd.smooth.model import LinearModel
from compositecd.solve import workers_for


class Tuned(LinearEstimator):
    """Subclasses have the parameters `cv` and `select`."""

    cv: Any
    select: str

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose a strength and fit to all the rows. No fold splits one of the `groups`."""
        return self._fitted(X, y, sample_weight, groups=groups)

    def _validation(
        self, g: LinearModel, sample: Sample, scoring: Any = None, adapt: Adapt = unchanged
    ) -> Validation:
        if self.select not in ("best", "one_se"):
            raise ValueError(f"select must be 'best' or 'one_se', not {self.select!r}")
        classifies, cv = is_classifier(self), self.cv
        classes = self.classes_ if classifies else None
        y = sample.y if classes is None else classes[sample.y]
        threads = workers_for(self._options()["threads"]).count
        subsets = Subsets(g, threads)
        if cv is None or isinstance(cv, numbers.Real):
            cv = 5 if cv is None else count("cv", cv, 2)
            if sample.groups is not None:
                cv = (StratifiedGroupKFold if classifies else GroupKFold)(cv)
            cv = check_cv(cv, y, classifier=classifies)
            folds = counted_folds(cv, y, sample.groups, sample.weights, None)
        else:
            folds = make_folds(cv, subsets.table, y, sample.groups, None)
        scorer = None if scoring is None else path_scorer(scoring, classes)
        return Validation(subsets, folds, scorer, threads, bool(self.verbose), adapt)

    def _choose(
        self, validation: Validation, tried: Sequence[CrossValidation],
        penalty: Callable[[int, float], Penalty],
    ) -> tuple[int, int]:  # fmt: skip
        """Store the fit that `select` asks for on the best path. Returns the two positions.

        `penalty` gives a path's penalty at a strength.
        """
        # scikit-learn gives every fold the same say, whatever its size.
        tried = [attrs.evolve(each, fold_weights=np.ones(len(each.scores))) for each in tried]
        bests = [each.mean[each.best_index] for each in tried]
        which = int(np.argmax(bests) if tried[0].greater_is_better else np.argmin(bests))
        self.cv_result_ = chosen = tried[which]
        index = chosen.best_index if self.select == "best" else chosen.one_se_index
        h, found = penalty(which, float(chosen.strengths[index])), chosen.path[index]
        g = validation.adapt(validation.subsets.whole)[0]
        better = polished(g + h, g.X.shape, found, self._options())
        self._store([found if better is None else attrs.evolve(better, names=found.names)])
        return which, index


def weigh_classes(class_weight: Any, classes: Any, g: LinearModel) -> LinearModel:
    """Weigh the classes of one fold. "balanced" counts only the rows that it trains on."""
    codes = (g.y if len(g.shape) > 1 else g.y > 0).astype(int)
    weights = class_weighted(class_weight, classes, codes, g.weights)
    return g if weights is g.weights else attrs.evolve(g, weights=weights)
