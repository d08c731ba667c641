"""Random linear models with awkward scales and ranks."""

import numpy as np

import compositecd as cd
from benchmarks.fuzz.problem import LOSSES, REGRESSION, Problem

PENALTIES = ("l1", "l1", "elastic", "ridge", "none", "box", "l1_box", "weighted", "group", "mcp")
METHODS = [
    {"selector": cd.Cyclic()},
    {"selector": cd.Shuffled(), "update": cd.Newton()},
    {"selector": cd.Greedy("decrease")},
    {"acceleration": cd.Anderson()},
]


def design(rng):
    n, p = (
        rng.choice([1, 2, 5, 20, 60, 200], p=[0.02, 0.03, 0.1, 0.3, 0.35, 0.2]),
        rng.choice([1, 2, 5, 20, 50]),
    )
    X = rng.standard_normal((n, p)) + rng.choice([0, 1, 5]) * rng.standard_normal((n, 1))
    if rng.random() < 0.15:
        rank = rng.integers(1, p + 1)
        X = X[:, :rank] @ rng.standard_normal((rank, p))
    if rng.random() < 0.3:
        X = np.where(rng.random((n, p)) < rng.choice([0.05, 0.3]), rng.choice([X, X * 0 + 1]), 0.0)
    for column in (0.0, 1.0, X[:, 0], X[:, 0] + 1e-5 * rng.standard_normal(n)):
        if rng.random() < 0.1:
            X[:, rng.integers(p)] = column
    return X


def response(loss, z, rng):
    if loss in REGRESSION:
        return (
            z
            + rng.choice([0, 1e-4, 0.3, 0.3, 3]) * rng.standard_normal(len(z))
            + rng.choice([0, 0, 1e3])
        )
    if loss in ("logistic", "squared_hinge"):
        return 1.0 * (
            rng.choice([1, 3, 30]) * z + rng.choice([0, 0, -4]) > rng.logistic(size=len(z))
        )
    mean = np.exp(np.clip(z, -3, 3) + rng.choice([-3, 0, 0, 8]))
    return rng.gamma(2, mean) if loss == "gamma" else 1.0 * rng.poisson(mean)


def plain(seed, losses=tuple(LOSSES), penalties=PENALTIES, methods=METHODS):
    rng = np.random.default_rng(seed)
    loss, penalty = str(rng.choice(losses)), str(rng.choice(penalties))
    X = design(rng)
    n, p = X.shape
    z = X @ (rng.standard_normal(p) * (rng.random(p) < 0.4))
    y = response(loss, z / (z.std() if z.std() > 1e-6 else 1), rng)
    unit = 10 ** rng.uniform(-8, 8) if loss in REGRESSION and rng.random() < 0.3 else 1.0
    intercept = bool(rng.random() < 0.7)
    if rng.random() < 0.15:
        X = X + (rng.random(p) < 0.5) * 10 ** rng.uniform(0, 6 if intercept else 2, p)
    scales = 10 ** rng.choice(
        [np.zeros(p), np.zeros(p), np.full(p, rng.uniform(-8, 8)), rng.uniform(-4, 4, p)]
    )
    weights = np.ones(n)
    if rng.random() < 0.3:
        weights = rng.choice([rng.integers(0, 4, n), 10 ** rng.uniform(-3, 3, n)])
        weights[rng.integers(n)] = 1.0
    lower, upper = np.full(p, -np.inf), np.full(p, np.inf)
    if "box" in penalty:
        lower = rng.choice([-np.inf, -0.3, 0.0, 0.0], p) * unit / scales
        upper = rng.choice([np.inf, 0.3, 1.0], p) * unit / scales
    shares = rng.choice([0, 0.1, 1, 1, 1, 1, 1, 10], p) if penalty == "weighted" else np.ones(p)
    method = methods[rng.integers(len(methods))] if methods and rng.random() < 0.2 else {}
    offset = rng.standard_normal(n) * unit * (rng.random() < 0.2)
    problem = Problem(
        loss, penalty, X * scales, y * unit, weights, offset, intercept, bool(rng.random() < 0.3),
        bool(rng.random() < 0.3), 1.0, shares, lower, upper, unit * rng.choice([0.1, 1.0]), method,
    )  # fmt: skip
    problem.strength = strength(problem, rng)
    return problem


def strength(problem, rng):
    """From far below to just above the one that holds x at zero."""
    loss, penalty, intercept = problem.loss, problem.penalty, problem.intercept
    share = problem.weights / problem.weights.sum()
    columns = (problem.X - intercept * share @ problem.X) / problem.spread
    pull = problem.y - intercept * share @ problem.y
    if loss not in REGRESSION and loss != "poisson":
        pull = pull / (np.abs(pull).max() or 1)
    largest = share @ columns**2 if penalty == "ridge" else np.abs(share * pull @ columns)
    floor = 1e-6 * np.sqrt(share @ problem.y**2) * np.abs(problem.X / problem.spread).max()
    return (max(largest.max(), floor) or 1.0) * 10 ** rng.uniform(-4, 0.3)
