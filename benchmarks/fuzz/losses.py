"""The losses in extended precision, as functions of all the predictions z."""

import numpy as np

from benchmarks.fuzz.problem import COX

Long = np.longdouble


def _softplus(z):
    return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))


def _sigmoid(z):
    return 1 / (1 + np.exp(-z))


class Rows:
    """A loss for each prediction."""

    def __init__(self, name, y, weights, delta):
        self.name, self.y, self.weights, self.delta = name, y.astype(Long), weights, delta
        self.sign = 2 * self.y - 1

    def _values(self, z):
        y = self.y
        match self.name:
            case "squared":
                return (z - y) ** 2 / 2
            case "huber":
                slope = np.clip(z - y, -self.delta, self.delta)
                return slope * (z - y - slope / 2)
            case "expectile":
                return np.where(z < y, 0.8, 1 - 0.8) * (z - y) ** 2
            case "logistic":
                return _softplus(-self.sign * z)
            case "hinge":
                return np.maximum(1 - self.sign * z, 0)
            case "squared_hinge":
                return np.maximum(1 - self.sign * z, 0) ** 2
            case "poisson":
                return np.exp(z) - y * z
            case "gamma":
                return y * np.exp(-z) + z
            case "tweedie":
                return 2 * (np.where(y > 0, y * np.exp(-z / 2), 0) + np.exp(z / 2))
            case "negative_binomial":
                return y * _softplus(-z) + _softplus(z)

    def values(self, z):
        return self.weights * self._values(z)

    def _derivatives(self, z):
        y, sign = self.y, self.sign
        match self.name:
            case "squared":
                return z - y, 1.0
            case "huber":
                slope = np.clip(z - y, -self.delta, self.delta)
                return slope, 1.0 * (slope == z - y)
            case "expectile":
                side = 2 * np.where(z < y, 0.8, 1 - 0.8)
                return side * (z - y), side
            case "logistic":
                wrong = _sigmoid(-sign * z)
                return -sign * wrong, wrong * (1 - wrong)
            case "hinge":
                return -sign * (sign * z <= 1), 0.0
            case "squared_hinge":
                short = np.maximum(1 - sign * z, 0)
                return -2 * sign * short, 2.0 * (short > 0)
            case "poisson":
                mean = np.exp(z)
                return mean - y, mean
            case "gamma":
                ratio = y * np.exp(-z)
                return 1 - ratio, ratio
            case "tweedie":
                down, up = np.where(y > 0, y * np.exp(-z / 2), 0), np.exp(z / 2)
                return up - down, (down + up) / 2
            case "negative_binomial":
                share = _sigmoid(z)
                return (y + 1) * share - y, (y + 1) * share * (1 - share)

    def derivatives(self, z):
        """The slopes in z, and the diagonal of the Hessian."""
        slope, bend = self._derivatives(z)
        return self.weights * slope, self.weights * bend

    def model(self, z, A):
        """The slopes in z, and a root of the Hessian along A's columns."""
        slope, bend = self.derivatives(z)
        if self.name == "huber":  # A little curvature on the straight parts gives steps a length.
            bend = np.where(bend > 0, bend, 1e-3 * slope / (z - self.y))
        return slope, np.sqrt(bend).astype(float)[:, None] * A

    def least(self):
        if self.name not in ("poisson", "gamma", "tweedie", "negative_binomial"):
            return 0.0
        return self.values(np.log(np.maximum(self.y, 1e-300))).sum()

    def cone(self, A):
        """Rows whose product with a direction lowers the loss if positive, and rows to stay 0."""
        if self.name == "logistic":
            return self.sign.astype(float)[:, None] * A, A[:0]
        if self.name in ("poisson", "tweedie", "negative_binomial"):
            return -A[self.y == 0], A[self.y > 0]
        return A[:0], A


class Choices:
    """Σ weight·log Σ share·exp(z[rival] − z[chosen]): both the multinomial and the Cox loss."""

    def __init__(self, chosen, rivals, shares, weights):
        self.chosen, self.rivals, self.shares, self.weights = chosen, rivals, shares, weights
        self.on = shares > 0

    def _terms(self, z):
        leads = np.where(self.on, z[self.rivals] - z[self.chosen, None], -np.inf)
        top = leads.max(axis=1)
        terms = np.exp(leads - top[:, None], where=self.on, out=np.zeros_like(leads))
        return top, self.shares * terms

    def values(self, z):
        top, terms = self._terms(z)
        return self.weights * (top + np.log(terms.sum(axis=1)))

    def _odds(self, z):
        terms = self._terms(z)[1]
        odds = terms / terms.sum(axis=1, keepdims=True)
        pulls = self.weights[:, None] * odds * (self.rivals != self.chosen[:, None])
        slope = np.zeros_like(z)
        np.add.at(slope, self.rivals, pulls)
        slope[self.chosen] -= pulls.sum(axis=1)
        return slope, odds.astype(float)

    def derivatives(self, z):
        slope, odds = self._odds(z)
        bends = self.weights.astype(float)[:, None] * odds * (1 - odds)
        return slope, np.bincount(self.rivals.ravel(), bends.ravel(), len(z))

    def model(self, z, A):
        slope, odds = self._odds(z)
        likeliest = self.rivals[np.arange(len(odds)), odds.argmax(axis=1)]
        rows = A[self.rivals] - A[likeliest, None]
        rows -= odds[:, None] @ rows
        return slope, (np.sqrt(self.weights.astype(float)[:, None] * odds)[..., None] * rows)[
            self.on
        ]

    def least(self):
        return 0.0

    def cone(self, A):
        return (A[self.chosen, None] - A[self.rivals])[self.on], A[:0]


def _cox(ties, y, weights):
    time, events = y[:, 0], np.flatnonzero(y[:, 1])
    shares = (time >= time[events, None]).astype(Long)
    if ties == "efron":
        tied = (time == time[events, None]) & (y[:, 1] > 0)
        before = (tied & (np.arange(len(y)) < events[:, None])).sum(axis=1).astype(Long)
        shares -= tied * (before / tied.sum(axis=1))[:, None]
    rivals = np.broadcast_to(np.arange(len(y)), shares.shape)
    return events, rivals, shares * weights


def loss_of(problem, rows):
    """The loss of those rows, each with the weight that it has in the whole."""
    y, given, outputs = problem.y[rows], problem.weights[rows].astype(Long), problem.outputs
    total = problem.strength if problem.front == "svm" else problem.weights.astype(Long).sum()
    weights = given / total
    if problem.loss in COX:
        events, rivals, shares = _cox(problem.loss, y, given * len(problem.weights) / total)
        return Choices(events, rivals, shares, weights[events])
    if problem.loss == "multinomial":
        rivals = np.arange(len(y) * outputs).reshape(-1, outputs)
        return Choices(rivals[:, 0] + y, rivals, np.ones(rivals.shape), weights)
    return Rows(problem.loss, y.ravel(), np.repeat(weights, outputs), problem.delta)
