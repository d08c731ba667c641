"""Columns that people really have. Each function returns X and a signal that X can fit."""

import numpy as np


def standard(X):
    centred = X - X.mean(axis=0)
    return centred / np.where(centred.std(axis=0) > 1e-9, centred.std(axis=0), 1.0)


def _with_signal(X, rng):
    return X, standard(X @ (rng.standard_normal(X.shape[1]) * (rng.random(X.shape[1]) < 0.7)))


def normal(n, rng):
    X = rng.standard_normal((n, rng.choice([1, 2, 4, 8])))
    return _with_signal(X + rng.choice([0, 0, 2]) * rng.standard_normal((n, 1)), rng)


def unscaled(n, rng):
    X, z = normal(n, rng)
    p = X.shape[1]
    return (X + rng.choice([0, 4]) * rng.random(p)) * 10 ** rng.uniform(-2, 3, p), z


def twins(n, rng):
    """The signal is partly in the small difference between two columns."""
    X, z = normal(n, rng)
    apart = rng.standard_normal(n)
    return np.column_stack([X, X[:, 0] + 10 ** rng.uniform(-9, -2) * apart]), z + apart


def polynomial(n, rng):
    first, span, most = [(1990, 35, 4), (1900, 120, 5), (18, 70, 7), (0, 1, 10)][rng.integers(4)]
    t = first + span * rng.random(n)
    t = np.floor(t) if span > 1 and rng.random() < 0.7 else t
    degree = rng.integers(2, most + 1)
    shape = np.polynomial.chebyshev.chebvander(2 * (t - first) / span - 1, degree)
    return t[:, None] ** np.arange(1, degree + 1), _with_signal(shape, rng)[1]


def timestamps(n, rng):
    start = 1.7e9 + rng.choice([600, 86_400, 3e7]) * rng.random(n)
    length = rng.choice([5, 300]) * rng.exponential(size=n)
    columns, effects = [start], [start]
    if rng.random() < 0.5:
        columns, effects = [start, start + length], [start, length]
    X = np.column_stack(columns) * rng.choice([1, 1, 1000])
    X = np.round(X) if rng.random() < 0.5 else X
    others = rng.standard_normal((n, rng.choice([0, 0, 3])))
    signal = _with_signal(standard(np.column_stack([*effects, others])), rng)[1]
    return np.column_stack([X, others]), signal


def shifted(n, rng):
    X, z = normal(n, rng)
    return X + (rng.random(X.shape[1]) < 0.6) * 10 ** rng.uniform(0, 8, X.shape[1]), z


def dummies(n, rng):
    """Each factor has a column for every level."""
    factors = [np.eye(k)[rng.integers(k, size=n)] for k in rng.integers(2, 5, rng.integers(1, 3))]
    return _with_signal(np.column_stack([*factors, rng.standard_normal((n, rng.integers(3)))]), rng)
