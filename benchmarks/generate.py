"""Seeded designs with correlated columns, and a response for each loss."""

import numpy as np
from scipy import sparse, special

from benchmarks.problem import GROUP_SIZE


def dense_design(n, p, rng, neighbour=0.6, factors=5, shared=0.2):
    """Return unit-variance columns: an AR(1) chain plus a few factors that all columns load on."""
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] = neighbour * columns[j - 1] + np.sqrt(1 - neighbour**2) * columns[j]
    loadings = rng.standard_normal((p, factors))
    loadings *= np.sqrt(shared) / np.linalg.norm(loadings, axis=1, keepdims=True)
    columns *= np.sqrt(1 - shared)
    columns += loadings @ rng.standard_normal((factors, n))
    return columns.T


def tfidf(counts):
    """Weight word counts by inverse document frequency and give the rows unit norm."""
    counts = sparse.csc_matrix(counts, dtype=float)
    rarity = np.log((1 + counts.shape[0]) / (1 + np.diff(counts.indptr))) + 1
    weighted = counts @ sparse.diags(rarity)
    norms = np.sqrt(np.asarray(weighted.power(2).sum(axis=1)).ravel())
    return (sparse.diags(1 / np.where(norms > 0, norms, 1)) @ weighted).tocsc().sorted_indices()


def text_design(n, p, rng, topics=20, words=100):
    """Return TF-IDF of Zipf-distributed words, half of them specific to the document's topic."""
    document = np.repeat(np.arange(n), 1 + rng.poisson(words * rng.gamma(3, 1 / 3, n)))
    frequency = 1 / (np.arange(p) + 10)
    word = rng.choice(p, len(document), p=frequency / frequency.sum())
    topic = rng.integers(topics, size=n)[document]
    topical = np.minimum(word // topics * topics + topic, p - 1)
    word = np.where(rng.random(len(word)) < 0.5, topical, word)
    return tfidf(sparse.coo_matrix((np.ones(len(word)), (document, word)), shape=(n, p)))


def one_hot_design(n, p, rng, variables=10):
    """Return the indicator columns of correlated categorical variables with unequal levels."""
    levels = p // variables
    quantile = special.ndtr(dense_design(n, variables, rng))
    level = np.minimum((levels * quantile**2).astype(int), levels - 1)
    column = (level + levels * np.arange(variables)).ravel()
    row = np.repeat(np.arange(n), variables)
    return sparse.csc_matrix((np.ones(len(row)), (row, column)), shape=(n, p))


DESIGNS = {
    "wide": dense_design,
    "tall": dense_design,
    "square": dense_design,
    "text": text_design,
    "tall_sparse": one_hot_design,
}


def _signal(X, model, rng):
    """Return a standardised linear predictor that uses few of the columns."""
    n, p = X.shape
    block = GROUP_SIZE if model.penalty == "group" else 1
    # Sparse designs list common columns first, and rare ones could carry no signal.
    candidates = (min(p, 2000) if sparse.issparse(X) else p) // block
    chosen = rng.choice(candidates, max(min(n // 10, p // 5, 200) // block, 1), replace=False)
    support = (block * chosen[:, None] + np.arange(block)).ravel()
    z = X[:, support] @ rng.standard_normal(len(support))
    return (z - z.mean()) / z.std()


def response(X, model, rng, classes=5):
    """Draw a noisy response for the model's loss, with an intercept that matters."""
    n = X.shape[0]
    if model.loss == "multinomial":
        scores = np.column_stack([2 * _signal(X, model, rng) for _ in range(classes)])
        return np.argmax(scores + rng.gumbel(size=scores.shape), axis=1).astype(float)
    z = _signal(X, model, rng)
    if model.loss == "squared":
        return z + 0.5 * rng.standard_normal(n) + (1.0 if model.intercept else 0.0)
    if model.loss == "cox":
        death, censoring = rng.exponential(np.exp(-z)), rng.exponential(2.0, n)
        days = np.ceil(365 * np.minimum(death, censoring))  # Whole days give ties.
        return np.column_stack([days, death <= censoring])
    if model.loss in ("logistic", "hinge"):
        return (3 * z + 0.5 > rng.logistic(size=n)).astype(float)
    counts = rng.poisson(np.exp(0.7 * z + 0.3)).astype(float)
    return rng.gamma(counts) if model.loss == "tweedie" else counts
