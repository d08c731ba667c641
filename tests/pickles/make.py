"""Stores one of every public kind of object: `python tests/pickles/make.py`.

Each file beside this one was written by the release that it is named for, and is never remade.
"""

import pickle
from pathlib import Path

import numpy as np
import scipy.sparse

import compositecd as cd
from compositecd import estimators as es

X = np.cos(np.arange(48.0) ** 2).reshape(12, 4)
Y = X @ [2.0, -1.0, 0.0, 0.5] + 0.3 * np.sin(np.arange(12.0))
LABELS = np.arange(12) % 3
W = np.array([1.0, 2.0, 0.5, 1.0])
G = cd.LinearModel(X, Y, intercept=True)
F = G + cd.L1(0.1)


def objectives():
    ridge, counts = cd.L2(0.1), LABELS + 1
    penalties = [
        cd.L1(0.1, W), cd.L2(0.1), cd.ElasticNet(0.1, 0.3), cd.Box(-0.5, W), cd.NonNegative(),
        cd.MCP(0.1, 4.0), cd.SCAD(0.1), cd.LogSum(0.1), cd.L0(0.01), cd.GroupL2(0.1, 2),
        cd.SparseGroup(0.1, [[0, 3], [1, 2]]),
        cd.L1(0.1).on([0, 1]) + (ridge + cd.Box(0, 1).on(slice(2))),
    ]  # fmt: skip
    models = [
        *(cd.LinearModel(X, Y, loss) for loss in (cd.Huber(0.5), cd.Expectile(0.7))),
        *(cd.LinearModel(X, Y > 0, loss) for loss in (cd.Logistic(), cd.SquaredHinge())),
        *(cd.LinearModel(X, counts, loss) for loss in (cd.Poisson(), cd.Gamma(), cd.Tweedie(1.3))),
        cd.LinearModel(X, counts, cd.NegativeBinomial(0.5), weights=counts, offset=0.1 * Y),
        cd.LinearModel(scipy.sparse.csc_array(X), Y, intercept=True, standardize=True),
        cd.LinearModel(X, LABELS, cd.Multinomial()),
        cd.LinearModel(X, np.column_stack([np.exp(Y), LABELS > 0]), cd.Cox("breslow", Y > 0)),
        2 * cd.Quadratic(X.T @ X, W) + G,
        cd.Function(W.dot, 4),
    ]
    return [cd.Objective(G), *(G + h for h in penalties), *(g + ridge for g in models)]


def methods():
    selectors = [
        cd.Cyclic(), cd.Shuffled(), cd.Random(W), cd.Adaptive(), cd.Greedy(), cd.TopK(2),
        cd.Blocks(2, cd.Shuffled()),
    ]  # fmt: skip
    updates = [
        cd.Proximal(), cd.Gradient(0.5), cd.Subgradient(), cd.Newton(), cd.Exact(),
        cd.Repeat(cd.Proximal()),
    ]  # fmt: skip
    return [
        *({"selector": each} for each in selectors),
        *({"update": each} for each in updates),
        *({"acceleration": each} for each in (cd.Anderson(3), cd.Nesterov())),
    ]


def outcomes():
    seen = []
    result = cd.solve(F, callback=seen.append)
    report = cd.compare(F, selectors=[cd.Cyclic(), cd.Random()], seeds=2, accuracies=1e-3)
    return {
        "result": result,
        "summary": result.summary(),
        "progress": seen[-1],
        "path": cd.path(F, [0.3, 0.1]),
        "cross-validation": cd.cross_validate(F, [0.3, 0.1], cv=2),
        "report": report,
        "interrupted": cd.Interrupted(result),
        "warnings": [cd.ConvergenceWarning("a"), cd.CompilationWarning("b")],
        "functions": [cd.solve, cd.path, cd.compare, cd.cross_validate, cd.scratch, cd.interpreted],
        "bases": [
            cd.Loss, cd.Penalty, cd.GroupPenalty, cd.Smooth, cd.Selector, cd.UpdateRule,
            cd.Acceleration, cd.State,
        ],
    }  # fmt: skip


def estimators():
    """Each with its y and its predictions."""
    h = cd.L1(0.1) + cd.NonNegative().on([0])
    regressors = [
        es.Lasso(0.1), es.ElasticNet(0.1), es.GroupLasso(2, 0.1), es.LassoCV(alphas=2, cv=2),
        es.ElasticNetCV(alphas=2, cv=2), es.CompositeRegressor(cd.Huber(), h, selector=cd.Cyclic()),
        es.CompositeRegressorCV(strengths=2, min_ratio=0.1, cv=2),
    ]  # fmt: skip
    classifiers = [
        es.LogisticRegression(), es.LogisticRegressionCV(Cs=[0.1, 1], cv=2), es.LinearSVC(),
        es.CompositeClassifier(penalty=h), es.CompositeClassifierCV(strengths=[0.1, 0.05], cv=2),
    ]  # fmt: skip
    pairs = [(each, Y) for each in regressors] + [(each, Y > 0) for each in classifiers]
    return [(each.fit(X, y), y, each.predict(X)) for each, y in pairs]


if __name__ == "__main__":
    with cd.interpreted():
        stored = outcomes() | {
            "objectives": [(f, cd.solve(f, tol=1e-9)) for f in objectives()],
            "methods": methods(),
            "estimators": estimators(),
        }
    stored["printed"] = str(stored["report"])
    Path(__file__).with_name(f"{cd.__version__}.pickle").write_bytes(pickle.dumps(stored, 4))
