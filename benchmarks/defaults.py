"""Estimators against scikit-learn's own, all at their defaults: `python -m benchmarks.defaults`.

scikit-learn's defaults often stop far from the optimum. So each row also has the relative error
in its objective, and the ratio with our `tol` at the loosest power of ten that is as accurate.
scikit-learn has the better of one thread and its default.
"""

import argparse
import re
import time
import warnings

import numpy as np
from scipy import sparse, special
from sklearn import datasets, linear_model, svm
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from benchmarks import generate
from compositecd import estimators

REPEAT_FOR, LONG_FIT = 0.15, 0.5  # Seconds. A first fit may be slowed by imports.
STRENGTH = 0.05  # For regression, as a fraction of the smallest that gives all zeros.
# A data set that scikit-learn bundles, or a design, its rows and columns, and classes or targets.
CLASSES = [
    "iris",
    "breast_cancer",
    "digits",
    ("tall", 200, 20, 2),
    ("tall", 50000, 100, 2),
    ("tall", 20000, 50, 5),
    ("square", 3000, 500, 10),
    ("wide", 300, 10000, 2),
    ("text", 10000, 30000, 2),
    ("text", 5000, 20000, 10),
    ("tall_sparse", 100000, 300, 2),
]
TARGETS = [
    "diabetes",
    ("tall", 1000, 50, 1),
    ("tall", 100000, 50, 1),
    ("tall", 5000, 200, 10),
    ("wide", 300, 10000, 1),
    ("text", 10000, 30000, 1),
]
TASKS = [("tall", 100, 20, 3), ("tall", 20000, 100, 10), ("wide", 200, 2000, 10)]
# LIBLINEAR needs many seconds for each class of a large dense X.
MARGINS = [*CLASSES[:4], ("tall", 10000, 50, 2), *CLASSES[7:9], CLASSES[-1]]


def load(source, classes):
    """X as users mostly hold it, by rows, and y."""
    if isinstance(source, str):
        return getattr(datasets, f"load_{source}")(return_X_y=True)
    shape, rows, columns, outputs = source
    rng = np.random.default_rng(rows + columns + outputs)
    X = generate.DESIGNS[shape](rows, columns, rng)
    X = X.tocsr() if sparse.issparse(X) else np.ascontiguousarray(X)
    effects = rng.standard_normal((columns, outputs))
    z = X @ (effects * (rng.random((columns, 1)) < max(0.05, 10 / columns)))
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    if classes:
        return X, np.argmax(2 * z + rng.gumbel(size=z.shape), axis=1)
    return X, np.squeeze(z + 0.5 * rng.standard_normal(z.shape))


def logistic(fit, X, y):
    z = fit.decision_function(X)
    z = np.column_stack([0 * z, z]) if z.ndim == 1 else z
    return -special.log_softmax(z, axis=1)[np.arange(len(y)), y].sum() + (fit.coef_**2).sum() / 2


def margin(fit, X, y):
    z = fit.decision_function(X).reshape(len(y), -1)
    signs = 2 * (y[:, None] == fit.classes_[-z.shape[1] :]) - 1
    losses = np.maximum(1 - signs * z, 0) ** (1 if fit.loss == "hinge" else 2)
    return losses.sum() + ((fit.coef_**2).sum() + (fit.intercept_**2).sum()) / 2


def elastic(fit, X, y):
    penalty = fit.l1_ratio * abs(fit.coef_) + (1 - fit.l1_ratio) * fit.coef_**2 / 2
    return ((fit.predict(X) - y) ** 2).sum() / (2 * len(y)) + fit.alpha * penalty.sum()


def grouped(fit, X, y):
    penalty = np.linalg.norm(fit.coef_, axis=0).sum()
    return ((fit.predict(X) - y) ** 2).sum() / (2 * len(y)) + fit.alpha * penalty


# Ours, scikit-learn's, their objective and the data.
MODELS = {
    "Lasso": (estimators.Lasso(), linear_model.Lasso(), elastic, TARGETS),
    "ElasticNet": (estimators.ElasticNet(), linear_model.ElasticNet(), elastic, TARGETS),
    "MultiTaskLasso": (estimators.GroupLasso(), linear_model.MultiTaskLasso(), grouped, TASKS),
    "LogisticRegression": (
        estimators.LogisticRegression(), linear_model.LogisticRegression(), logistic, CLASSES,
    ),
    **{
        f"LinearSVC, {loss}": (
            estimators.LinearSVC(loss=loss), svm.LinearSVC(loss=loss), margin, MARGINS,
        )
        for loss in ("hinge", "squared_hinge")
    },
}  # fmt: skip


def seconds(model, X, y):
    times = []
    while sum(times) < (LONG_FIT if len(times) == 1 else REPEAT_FOR):
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times)


def compare(ours, peer, objective, source):
    """Our seconds, the peer's, its relative error, and our seconds at that accuracy."""
    ours, peer, regression = clone(ours), clone(peer), "alpha" in peer.get_params()
    X, y = load(source, not regression)
    if regression:
        ours.alpha = peer.alpha = STRENGTH * abs(X.T @ (y - y.mean(axis=0))).max() / len(y)
    least = objective(ours.fit(X, y), X, y)
    own = seconds(ours, X, y)
    with threadpool_limits(1):  # NumPy's and SciPy's threads can slow each other tenfold.
        theirs = seconds(peer, X, y)
    reached = objective(peer, X, y)
    for ours.tol in 10.0 ** -np.arange(1, 7):
        if objective(ours.fit(X, y), X, y) <= max(reached, least * (1 + 1e-6)):
            break
    equal = min(seconds(ours, X, y), own) if ours.tol > 2e-6 else own
    return own, min(theirs, seconds(peer, X, y)), max(reached / least - 1, 0.0), equal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for 'model | data'")
    pattern = parser.parse_args().only
    warnings.filterwarnings("ignore", module="sklearn")
    print("| Model | Data | Our ms | Its ms | Ratio | Its error | Ratio at that error |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
    for model, (ours, peer, objective, sources) in MODELS.items():
        for source in sources:
            data = source if isinstance(source, str) else "{} {}×{}×{}".format(*source)
            if re.search(pattern, f"{model} | {data}"):
                own, theirs, error, equal = compare(ours, peer, objective, source)
                print(
                    f"| {model} | {data} | {1e3 * own:.1f} | {1e3 * theirs:.1f} "
                    f"| {theirs / own:.2f}× | {error:.0e} | {theirs / equal:.2f}× |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
