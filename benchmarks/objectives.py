"""The judge: every objective in plain NumPy, sharing no code with any contestant.

Relative suboptimality depends on the constant in the loss. The Poisson loss exp(z) - y z, for
one, can put the optimum at zero or below. So the Poisson and Tweedie losses here are half
deviances, zero at a perfect fit as the squared and logistic losses are.
"""

import numpy as np
from scipy.special import logsumexp, xlogy

from benchmarks.problem import GROUP_SIZE, L1_RATIO, MCP_GAMMA, TWEEDIE_POWER


def _logistic(z, y):
    return np.mean(np.log1p(np.exp(-np.abs(z))) + np.maximum((1 - 2 * y) * z, 0))


def _tweedie(z, y):
    a, b = 1 - TWEEDIE_POWER, 2 - TWEEDIE_POWER
    return np.mean(np.exp(b * z) / b - y * np.exp(a * z) / a + y**b / (a * b))


def _multinomial(z, y):
    return np.mean(logsumexp(z, axis=1) - z[np.arange(len(y)), y.astype(int)])


def _risk_sets(y, hazard):
    """Return each row's index among the distinct times, and the hazard at risk at each time."""
    _, moment = np.unique(y[:, 0], return_inverse=True)
    return moment, np.cumsum(np.bincount(moment, hazard)[::-1])[::-1]


def _cox(z, y):
    """Negative log partial likelihood per row, with Efron's correction for ties."""
    z = z - z.max()
    hazard, died = np.exp(z), y[:, 1] > 0
    moment, at_risk = _risk_sets(y, hazard)
    tied_hazard = np.bincount(moment, hazard * died)
    deaths = np.sort(moment[died])
    share = (np.arange(len(deaths)) - np.searchsorted(deaths, deaths)) / np.bincount(deaths)[deaths]
    return (np.log(at_risk[deaths] - share * tied_hazard[deaths]).sum() - z[died].sum()) / len(z)


def _mcp(x, strength):
    size = np.minimum(np.abs(x), MCP_GAMMA * strength)
    return np.sum(strength * size - size**2 / (2 * MCP_GAMMA))


def _block_norms(x, penalty):
    """Return the norms of the blocks that a sparse penalty sets to zero together."""
    if penalty == "group":
        return np.linalg.norm(x.reshape(-1, GROUP_SIZE), axis=1)
    return np.linalg.norm(x, axis=1) if penalty == "rows" else np.abs(x)


LOSSES = {
    "squared": lambda z, y: np.mean((z - y) ** 2) / 2,
    "logistic": _logistic,
    "poisson": lambda z, y: np.mean(np.exp(z) - y * z - y + xlogy(y, y)),
    "tweedie": _tweedie,
    "multinomial": _multinomial,
    "cox": _cox,
    "hinge": lambda z, y: np.mean(np.maximum(1 - (2 * y - 1) * z, 0)),
}


def _penalty(name, x, intercept, strength):
    if name == "enet":
        return strength * (L1_RATIO * np.abs(x).sum() + (1 - L1_RATIO) * np.sum(x**2) / 2)
    if name == "ridge":  # The SVM penalises its intercept, as LIBLINEAR does.
        return strength * (np.sum(x**2) + intercept**2) / 2
    if name == "mcp":
        return _mcp(x, strength)
    if name == "nonnegative":
        return 0.0 if x.min() >= 0 else np.inf
    return strength * _block_norms(x, name).sum()


def objective_values(problem, coefs, intercepts):
    """Return the objective at each strength, from one row of `coefs` and one intercept each."""
    coefs, intercepts = np.asarray(coefs, float), np.asarray(intercepts, float)
    if len(coefs) != len(problem.strengths):
        raise ValueError(f"solved {len(coefs)} of {len(problem.strengths)} strengths")
    used = np.flatnonzero(coefs.any(axis=(0, *range(2, coefs.ndim))))
    columns = problem.X if len(used) > coefs.shape[1] / 2 else problem.X[:, used]
    weights = coefs if columns is problem.X else coefs[:, used]
    offset = 0.0 if problem.offset is None else problem.offset
    # One product for a whole path; a multi-output problem has a single strength.
    predictors = (columns @ weights.T).T if coefs.ndim == 2 else [columns @ w for w in weights]
    loss, penalty = LOSSES[problem.model.loss], problem.model.penalty
    values = [
        loss(z + b + offset, problem.y) + _penalty(penalty, x, b, strength)
        for z, x, b, strength in zip(predictors, coefs, intercepts, problem.strengths, strict=True)
    ]
    return np.where(np.isfinite(values), values, np.inf)


def _null_residual(loss, y, offset):
    """Return minus the loss's derivative at the best model without coefficients."""
    if loss == "multinomial":
        y = np.equal.outer(y, np.unique(y))
    elif loss == "cox":  # Breslow's residual: close enough to Efron's to set a scale.
        moment, at_risk = _risk_sets(y, np.ones(len(y)))
        return y[:, 1] - np.cumsum(np.bincount(moment, y[:, 1]) / at_risk)[moment]
    elif loss == "tweedie":
        return (y - y.mean()) * y.mean() ** (1 - TWEEDIE_POWER)
    elif offset is not None:
        return y - np.exp(offset) * y.sum() / np.exp(offset).sum()
    return y - y.mean(axis=0)


def largest_strength(model, X, y, offset):
    """Return the smallest strength at which all coefficients are zero."""
    gradient = X.T @ _null_residual(model.loss, y, offset) / len(y)
    return float(_block_norms(gradient, model.penalty).max() / model.l1_ratio)
