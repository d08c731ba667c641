"""Multi-task least squares against scikit-learn, at equal accuracy: python -m benchmarks.outputs"""

import time
import warnings

import numpy as np
from sklearn.linear_model import lasso_path

import compositecd as cd
from benchmarks.generate import dense_design

# Rows, columns, tasks, and strengths as fractions of the largest.
CASES = [
    (200, 5000, 20, [0.1]),
    (100, 2000, 5, [0.02]),
    (20000, 200, 10, [0.01]),
    (1000, 1000, 50, [0.1]),
    (150, 1500, 8, np.geomspace(1, 0.05, 30)),
    (5000, 100, 10, np.geomspace(1, 0.001, 30)),
]
ACCURACY = 1e-6


def ours(X, Y, strengths, tol):
    g = cd.LinearModel(X, Y)
    if len(strengths) == 1:
        return [cd.solve(g + cd.GroupL2(strengths[0]), tol=tol).x]
    return cd.path(g + cd.GroupL2(1.0), strengths, tol=tol).x


def scikit_learn(X, Y, strengths, tol):
    """`MultiTaskLasso`'s solver, without the estimator's copies."""
    return lasso_path(X, Y, alphas=strengths, tol=tol, max_iter=10**5, copy_X=False)[1].T


def values(X, Y, strengths, answers):
    return np.array(
        [
            np.sum((X @ x - Y) ** 2) / (2 * len(X)) + strength * np.linalg.norm(x, axis=1).sum()
            for strength, x in zip(strengths, answers, strict=True)
        ]
    )


def seconds(solver, problem, least):
    """The best of three runs, at the loosest power of ten that is accurate enough."""
    for tol in 10.0 ** -np.arange(2, 13):
        if (values(*problem, solver(*problem, tol)) <= least * (1 + ACCURACY)).all():
            break
    times = []
    for _ in range(3):
        began = time.perf_counter()
        solver(*problem, tol)
        times.append(time.perf_counter() - began)
    return min(times)


def main():
    warnings.simplefilter("error")
    print("| Rows × columns × tasks | Strengths | compositecd | scikit-learn | Ratio |")
    print("| --- | --- | --- | --- | --- |")
    for rows, columns, tasks, levels in CASES:
        rng = np.random.default_rng(rows)
        X, used = dense_design(rows, columns, rng), rng.choice(columns, 20, replace=False)
        Y = X[:, used] @ rng.standard_normal((20, tasks)) + 2 * rng.standard_normal((rows, tasks))
        problem = X, Y, np.multiply(levels, np.linalg.norm(X.T @ Y, axis=1).max() / rows)
        least = values(*problem, ours(*problem, 1e-10))
        own, peer = (seconds(solver, problem, least) for solver in (ours, scikit_learn))
        print(
            f"| {rows} × {columns} × {tasks} | {len(levels)} | {1e3 * own:.1f} ms "
            f"| {1e3 * peer:.1f} ms | {peer / own:.1f}× |",
            flush=True,
        )


if __name__ == "__main__":
    main()
