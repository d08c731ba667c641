"""A problem's f in extended precision, on one vector v: x row by row, then the intercepts."""

import numpy as np

from benchmarks.fuzz.losses import Long, loss_of

EPS, LONG_EPS = np.finfo(float).eps, float(np.finfo(Long).eps)


def _halves(a):
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def product(A, v):
    """A·v, good to extended precision even if sixteen digits cancel."""
    terms = A * v
    (a, b), (c, d) = _halves(A), _halves(v)
    lost = ((a * c - terms) + a * d + b * c) + b * d
    grid = np.ldexp(4.0, np.frexp(np.abs(terms).sum(axis=1, keepdims=True))[1])
    coarse = (terms + grid) - grid  # These share an exponent, so they add without error.
    return coarse.sum(axis=1) + ((terms - coarse).astype(Long) + lost).sum(axis=1)


def _spread(problem):
    if not problem.standardize:
        return np.ones(problem.X.shape[1])
    weights = problem.weights / problem.weights.astype(Long).sum()
    shifted = problem.X.astype(Long) - problem.X[weights.argmax()]
    spread = np.sqrt(weights @ (shifted - weights @ shifted) ** 2).astype(float)
    return np.where(spread > 0, spread, 1.0)


class Exact:
    def __init__(self, problem, without=()):
        self.problem, outputs, p = problem, problem.outputs, problem.X.shape[1]
        kept = problem.weights > 0
        kept[list(without)] = False
        self.rows, self.loss = np.repeat(np.flatnonzero(kept), outputs), loss_of(problem, kept)
        A = problem.X[kept]
        A = np.column_stack([A, np.ones(len(A))]) if problem.intercept else A
        self.A = np.kron(A, np.eye(outputs)) if outputs > 1 else A
        self.long, self.offset = self.A.astype(Long), problem.offset[self.rows]

        def padded(values, fill):
            return np.repeat(np.append(values, [fill] * problem.intercept), outputs)

        self.spread = padded(_spread(problem), 0)
        self.l1 = padded(problem.l1, 0) * self.spread
        self.l2 = padded(problem.l2, 0) * self.spread**2
        if problem.front == "svm":
            self.l2 = np.ones(len(self.l2))
        self.lower, self.upper = padded(problem.lower, -np.inf), padded(problem.upper, np.inf)
        self.root, self.linear = np.zeros((0, len(self.l1))), np.zeros(len(self.l1))
        if problem.root is not None:
            self.root = np.pad(problem.root, [(0, 0), (0, int(problem.intercept))])
            self.linear = padded(problem.linear, 0)
        # A row for each group, which picks out its entries of u.
        self.groups = np.zeros((0, len(self.l1)))
        if "group" in problem.penalty:
            labels = padded(np.arange(p) // (problem.group_size if outputs == 1 else 1), -1)
            self.groups = (labels == np.arange(labels.max() + 1)[:, None]) * self.spread

    def norms(self, v):
        return np.sqrt(self.groups**2 @ v**2)

    def penalty(self, v):
        if not ((self.lower <= v) & (v <= self.upper)).all():
            return np.inf
        v, strength = v.astype(Long), self.problem.strength
        value = self.l1 @ np.abs(v) + self.l2 @ v**2 / 2
        if self.problem.penalty == "mcp":
            size = np.minimum(np.abs(v * self.spread), 3 * strength)
            value += size @ (strength - size / 6)
        return value + strength * self.norms(v).sum() if len(self.groups) else value

    def predictions(self, v):
        return self.long @ v + self.offset

    def smooth(self, v):
        value = self.loss.values(self.predictions(v)).sum()
        if len(self.root):
            long = v.astype(Long)
            value += ((self.root @ long) ** 2).sum() / 2 + self.linear @ long
        return value

    def value(self, v):
        """Good enough to steer a search. Evidence comes from `measure`."""
        value = self.smooth(v) + self.penalty(v)
        return value if value == value else np.inf

    def model(self, v):
        """g's gradient, and a root of its Hessian."""
        slope, root = self.loss.model(self.predictions(v), self.A)
        gradient = slope @ self.long
        if len(self.root):
            gradient += (self.root @ v.astype(Long)) @ self.root + self.linear
            root = np.vstack([root, self.root])
        return gradient, root

    def measure(self, v):
        """g, h, and a bound on the error in their sum."""
        z = product(self.A, v) + self.offset
        blur = (
            2 * LONG_EPS * (np.abs(z) + np.abs(self.offset) + 4 * EPS * np.abs(self.A) @ np.abs(v))
        )
        values, (slope, bend) = self.loss.values(z), self.loss.derivatives(z)
        g, size, h = values.sum(), np.abs(values).sum(), self.penalty(v)
        if len(self.root):
            square, line = (product(self.root, v) ** 2).sum() / 2, product(self.linear[None], v)[0]
            g, size = g + square + line, size + square + abs(line)
        if self.problem.loss in ("multinomial", "efron", "breslow"):
            size += 1  # Their logarithms have an absolute error.
        # Strengths times shares or spreads are rounded, and may fairly be rounded another way.
        defined = (16 if self.problem.standardize else 1) * EPS * h
        return g, h, 64 * LONG_EPS * size + np.abs(slope) @ blur + bend @ blur**2 + defined

    def floor(self, g, h):
        """The error in f that the solver may leave, however small tol·|f| is."""
        least = self.loss.least()
        if self.linear.any() and (self.problem.bounded or len(self.root) >= len(self.linear)):
            sizes = np.maximum(np.linalg.norm(self.root, axis=0), 1e-300)
            if self.root.any(axis=0).all() or self.problem.bounded:
                pull = np.linalg.lstsq((self.root / sizes).T, self.linear / sizes)[0]
                least -= pull @ pull / 2
        start = self.smooth(np.zeros(len(self.l1)))
        return max(256 * EPS * (abs(g) + abs(h) + abs(least)), 1e-18 * (start - least))
