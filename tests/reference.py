"""Independent answers: objectives written again for CVXPY, and data to try them on."""

import cvxpy as cp
import numpy as np
from scipy import sparse

import compositecd as cd

LOSSES = {
    cd.Squared: lambda z, y: cp.square(z - y) / 2,
    cd.Logistic: lambda z, y: cp.logistic(cp.multiply(np.where(y > 0, -1, 1), z)),
    cd.Poisson: lambda z, y: cp.exp(z) - cp.multiply(y, z),
}


def minimum(expression, *constraints):
    problem = cp.Problem(cp.Minimize(expression), constraints)
    try:
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    except cp.SolverError:  # Its interior point method gives up on some exponential cones.
        problem.solve(cp.SCS, eps=1e-10)
    return problem.value


def linear_minimum(g, penalty, constraints=lambda x: []):
    """The least value of a `LinearModel` plus `penalty`, a function of a CVXPY variable."""
    X = g.X.toarray() if sparse.issparse(g.X) else np.asarray(g.X, float)
    weights = np.ones(len(X)) if g.weights is None else np.asarray(g.weights, float)
    weights = weights / weights.sum()
    spread = np.sqrt(weights @ (X - weights @ X) ** 2) if g.standardize else np.ones(X.shape[1])
    x = cp.Variable(X.shape[1])
    z = X @ x + (cp.Variable() if g.intercept else 0) + (0 if g.offset is None else g.offset)
    loss = weights @ LOSSES[type(g.loss)](z, np.asarray(g.y, float))
    return minimum(loss + penalty(cp.multiply(spread, x)), *constraints(x))


def dataset(loss, rows=40, columns=12, *, density=1.0, seed=0):
    """Correlated columns, CSC below a density of 1, and a noisy response that suits the loss."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns)) + 0.7 * rng.standard_normal((rows, 1)) + 0.3
    if density < 1:
        X = sparse.csc_array(X * (rng.random(X.shape) < density))
    z = X @ (rng.standard_normal(columns) * (np.arange(columns) < 5))
    z = z / (z.std() or 1.0)
    if isinstance(loss, cd.Logistic):
        return X, (2 * z > rng.logistic(size=rows)).astype(float)
    if isinstance(loss, cd.Poisson):
        return X, rng.poisson(np.exp(0.5 * z + 0.5)).astype(float)
    return X, z + 1 + 0.5 * rng.standard_normal(rows)
