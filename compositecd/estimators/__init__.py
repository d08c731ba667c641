"""scikit-learn estimators: thin layers over `solve` and `path`."""

from compositecd import pickles
from compositecd.extras import require

require("sklearn", "sklearn")

# ruff: noqa: E402
from compositecd.estimators.composite import CompositeClassifier, CompositeRegressor
from compositecd.estimators.composite_cv import CompositeClassifierCV, CompositeRegressorCV
from compositecd.estimators.least_squares import ElasticNet, GroupLasso, Lasso
from compositecd.estimators.least_squares_cv import ElasticNetCV, LassoCV
from compositecd.estimators.logistic import LogisticRegression
from compositecd.estimators.logistic_cv import LogisticRegressionCV
from compositecd.estimators.svm import LinearSVC

__all__ = [
    "CompositeClassifier",
    "CompositeClassifierCV",
    "CompositeRegressor",
    "CompositeRegressorCV",
    "ElasticNet",
    "ElasticNetCV",
    "GroupLasso",
    "Lasso",
    "LassoCV",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
]

pickles.publish(__name__)
