"""scikit-learn's own checks, with no expected failures."""

import pytest
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from compositecd import estimators

# Short grids keep hundreds of fits quick.
ESTIMATORS = [
    estimators.Lasso(),
    estimators.ElasticNet(),
    estimators.GroupLasso(),
    estimators.LogisticRegression(),
    estimators.CompositeRegressor(),
    estimators.CompositeClassifier(),
    estimators.LassoCV(alphas=5, cv=3),
    estimators.ElasticNetCV(alphas=5, cv=3),
    estimators.LogisticRegressionCV(Cs=[0.1, 10.0], cv=3),
    estimators.CompositeRegressorCV(strengths=5, cv=3),
    estimators.CompositeClassifierCV(strengths=3, min_ratio=0.05, cv=3),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_scikit_learns_checks_pass(estimator):
    outcomes = check_estimator(estimator, on_fail=None, on_skip=None)
    failures = {o["check_name"]: o["exception"] for o in outcomes if o["status"] == "failed"}
    assert not failures
    assert sum(outcome["status"] == "passed" for outcome in outcomes) > 45
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
