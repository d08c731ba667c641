"""Named test problems. The same arguments always build the same objective."""

from collections.abc import Callable

import numpy as np

from compositecd.arrays import Array, count, number
from compositecd.datasets import load_wine
from compositecd.objective import Objective
from compositecd.penalties.elastic import L1, NonNegative
from compositecd.smooth.losses.classification import Logistic
from compositecd.smooth.model import LinearModel
from compositecd.smooth.quadratic import Quadratic


def wine() -> Objective:
    """The mean logistic loss of cultivar 2 against 1: 130 × 13, standardised, no intercept.

    The classes are linearly separable, so the infimum is 0 and there is no minimiser.
    """
    X, cultivar, _ = load_wine()
    X, y = X[cultivar < 3], cultivar[cultivar < 3] - 1
    return Objective(LinearModel((X - X.mean(axis=0)) / X.std(axis=0), y, Logistic()))


def wine_l1(strength: float = 0.01) -> Objective:
    """`wine` plus an L1 penalty, which gives it a minimiser."""
    return wine() + L1(strength)


def lasso(
    rows: int = 500, columns: int = 1000, *, fraction: float = 0.05, seed: int = 0
) -> Objective:
    """A lasso on correlated columns, at a `fraction` of the strength that gives all zeros."""
    X, y = _regression(rows, columns, seed, signed=True)
    strength = number("fraction", fraction, 0, strict=True) * np.abs(X.T @ y).max() / rows
    return LinearModel(X, y) + L1(strength)


def nnls(rows: int = 600, columns: int = 400, *, seed: int = 0) -> Objective:
    """Non-negative least squares on correlated columns."""
    return LinearModel(*_regression(rows, columns, seed, signed=False)) + NonNegative()


def quadratic(size: int = 200, *, condition: float = 1e4, seed: int = 0) -> Objective:
    """A dense quadratic with random eigenvectors, and eigenvalues log-spaced up to 1.

    The largest is `condition` times the smallest.
    """
    size, rng = count("size", size), np.random.default_rng(seed)
    values = np.geomspace(1.0, 1.0 / number("condition", condition, 1), size)
    vectors = np.linalg.qr(rng.standard_normal((size, size)))[0]
    Q = (vectors * values) @ vectors.T
    Q = (Q + Q.T) / 2
    return Objective(Quadratic(Q, -Q @ rng.standard_normal(size)))


def graph(nodes: int = 2000, *, labelled: float = 0.05, seed: int = 0) -> Objective:
    """Label propagation: ½Σ(xᵢ − xⱼ)² over edges + ½Σ(xᵢ − yᵢ)² over labelled nodes − a constant.

    The graph is a ring, with a chord from each node to one near it. A share `labelled` of the
    nodes have y = ±1. Q is sparse, with about five entries a row.
    """
    from scipy import sparse

    nodes, rng = count("nodes", nodes, 3), np.random.default_rng(seed)
    size = max(1, round(number("labelled", labelled, 0, 1) * nodes))
    tails = np.tile(np.arange(nodes), 2)
    heads = (tails + np.append(np.ones(nodes, int), rng.integers(2, 50, nodes))) % nodes
    edges = sparse.coo_array((np.ones(2 * nodes), (tails, heads)), shape=(nodes, nodes))
    edges = edges + edges.T
    y = np.zeros(nodes)
    y[rng.choice(nodes, size, replace=False)] = rng.choice([-1.0, 1.0], size)
    Q = sparse.diags_array(edges.sum(axis=0) + np.abs(y)) - edges
    return Objective(Quadratic(Q.tocsc(), -y))


def _regression(rows: int, columns: int, seed: int, *, signed: bool) -> tuple[Array, Array]:
    """Columns with correlation 0.3 and lengths that span a factor of 10; one in 20 matters."""
    rows, columns = count("rows", rows), count("columns", columns)
    rng = np.random.default_rng(seed)
    X = np.sqrt(0.7) * rng.standard_normal((columns, rows)).T
    X += np.sqrt(0.3) * rng.standard_normal((rows, 1))
    x = rng.standard_normal(columns) * (rng.permutation(columns) % 20 == 0)
    y = X @ (x if signed else np.abs(x)) + rng.standard_normal(rows)
    return X * 10 ** rng.uniform(-0.5, 0.5, columns), y


NAMED: dict[str, Callable[[], Objective]] = {
    "wine": wine,
    "wine-l1": wine_l1,
    "lasso": lasso,
    "quadratic": quadratic,
    "graph": graph,
    "nnls": nnls,
}
"""The problems that the command knows."""
