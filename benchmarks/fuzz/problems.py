"""One random problem for each seed."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

import compositecd as cd

LOSSES = {
    "squared": cd.Squared,
    "logistic": cd.Logistic,
    "poisson": cd.Poisson,
    "huber": cd.Huber,
    "squared_hinge": cd.SquaredHinge,
    "expectile": lambda: cd.Expectile(0.8),
    "gamma": cd.Gamma,
    "tweedie": cd.Tweedie,
    "negative_binomial": cd.NegativeBinomial,
}
PENALTIES = ("l1", "l1", "elastic", "ridge", "none", "box", "l1_box", "weighted", "group", "mcp")
METHODS = [
    {"selector": cd.Cyclic()},
    {"selector": cd.Shuffled(), "update": cd.Newton()},
    {"selector": cd.Greedy("decrease")},
    {"acceleration": cd.Anderson()},
]
_REGRESSION = ("squared", "huber", "expectile")


@dataclass
class Draw:
    """Its penalty is Σ l1·|u| + ½·l2·u² + group norms or MCP, of u = x times `spread`."""

    loss: str
    penalty: str
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    intercept: bool
    standardize: bool
    is_sparse: bool
    strength: float
    shares: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    delta: float
    method: dict

    group_size = 3

    @property
    def spread(self):
        if not self.standardize:
            return np.ones(self.X.shape[1])
        weights = self.weights / self.weights.sum()
        shifted = self.X - self.X[weights.argmax()]
        spread = np.sqrt(weights @ (shifted - weights @ shifted) ** 2)
        return np.where(spread > 0, spread, 1.0)

    @property
    def l1(self):
        kinds = {"l1": 1, "l1_box": 1, "weighted": 1, "elastic": 0.5}
        return kinds.get(self.penalty, 0) * self.strength * self.shares

    @property
    def l2(self):
        return {"ridge": 1, "elastic": 0.5}.get(self.penalty, 0) * self.strength * self.shares

    @property
    def well_posed(self):
        """Convex, and certain to have a minimiser."""
        if self.penalty == "mcp":
            return False
        if self.loss in (*_REGRESSION, "squared_hinge", "gamma"):
            return True
        y = self.y[self.weights > 0]
        varied = y.any() and not (self.loss == "logistic" and y.all())
        held = (self.l1 + self.l2 > 0) | np.isfinite(self.upper - self.lower)
        return (held.all() or self.penalty == "group") and (varied or not self.intercept)

    def objective(self):
        loss = cd.Huber(self.delta) if self.loss == "huber" else LOSSES[self.loss]()
        g = cd.LinearModel(
            sparse.csc_array(self.X) if self.is_sparse else self.X,
            self.y,
            loss,
            weights=None if (self.weights == 1).all() else self.weights,
            offset=self.offset if self.offset.any() else None,
            intercept=self.intercept,
            standardize=self.standardize,
        )
        strength, box = self.strength, cd.Box(self.lower, self.upper)
        return {
            "l1": lambda: g + cd.L1(strength),
            "elastic": lambda: g + cd.ElasticNet(strength, 0.5),
            "ridge": lambda: g + cd.L2(strength),
            "none": lambda: g,
            "box": lambda: g + box,
            "l1_box": lambda: g + cd.L1(strength) + box,
            "weighted": lambda: g + cd.L1(strength, self.shares),
            "group": lambda: g + cd.GroupL2(strength, self.group_size),
            "mcp": lambda: g + cd.MCP(strength),
        }[self.penalty]()


def _design(rng):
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


def _response(loss, z, rng):
    if loss in _REGRESSION:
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


def draw(seed, losses=tuple(LOSSES), penalties=PENALTIES, methods=METHODS):
    rng = np.random.default_rng(seed)
    loss, penalty = str(rng.choice(losses)), str(rng.choice(penalties))
    X = _design(rng)
    n, p = X.shape
    z = X @ (rng.standard_normal(p) * (rng.random(p) < 0.4))
    y = _response(loss, z / (z.std() if z.std() > 1e-6 else 1), rng)
    unit = 10 ** rng.uniform(-8, 8) if loss in _REGRESSION and rng.random() < 0.3 else 1.0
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
    problem = Draw(
        loss, penalty, X * scales, y * unit, weights, offset, intercept, bool(rng.random() < 0.3),
        bool(rng.random() < 0.3), 1.0, shares, lower, upper, unit * rng.choice([0.1, 1.0]), method,
    )  # fmt: skip
    share = weights / weights.sum()
    columns = (problem.X - intercept * share @ problem.X) / problem.spread
    pull = problem.y - intercept * share @ problem.y
    if loss not in _REGRESSION and loss != "poisson":
        pull = pull / (np.abs(pull).max() or 1)
    largest = share @ columns**2 if penalty == "ridge" else np.abs(share * pull @ columns)
    floor = 1e-6 * np.sqrt(share @ problem.y**2) * np.abs(problem.X / problem.spread).max()
    problem.strength = (max(largest.max(), floor) or 1.0) * 10 ** rng.uniform(-4, 0.3)
    return problem
