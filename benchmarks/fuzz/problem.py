"""A problem as plain data, and as the objective that the solver is given."""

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
REGRESSION = ("squared", "huber", "expectile")
COX = ("efron", "breslow")
HUGE = 1e4  # The least size of an outlying cell.


@dataclass
class Problem:
    """The mean loss + ½‖root·x‖² + linear·x + a penalty on u = x times `spread`.

    The penalty is Σ l1·|u| + ½·l2·u² + group norms or MCP. A bare quadratic has no rows in X.
    """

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
    kind: str = "plain"
    front: str = "solve"  # Or "path", "function" or "svm", whose C is 1 / strength.
    tol: float = 1e-6
    outputs: int = 1
    outlying: tuple = ()  # The rows that have a huge cell.
    root: np.ndarray | None = None  # Its entries are short, so that Q = rootᵀ·root is exact.
    linear: np.ndarray | None = None
    bounded: bool = False  # `linear` is in the range of Q.

    group_size = 3

    def __str__(self):
        flags = [name for name in ("intercept", "standardize", "is_sparse") if getattr(self, name)]
        flags += [type(part).__name__ for part in self.method.values()]
        words = [self.kind, self.loss, self.penalty, "×".join(map(str, self.X.shape)), *flags]
        return " ".join([*words, f"tol={self.tol:g}"])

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
        kinds = {"l1": 1, "l1_box": 1, "weighted": 1, "some_l1": 1, "elastic": 0.5}
        return kinds.get(self.penalty, 0) * self.strength * self.shares

    @property
    def l2(self):
        kinds = {"ridge": 1, "some_ridge": 1, "group_ridge": 1, "elastic": 0.5}
        return kinds.get(self.penalty, 0) * self.strength * self.shares

    def _loss(self):
        if self.loss in COX:
            return cd.Cox(self.loss)
        if self.loss == "multinomial":
            return cd.Multinomial()
        return cd.Huber(self.delta) if self.loss == "huber" else LOSSES[self.loss]()

    def smooth(self):
        form = sparse.csc_array if self.is_sparse else np.asarray
        if self.root is not None:
            quadratic = cd.Quadratic(form(self.root.T @ self.root), self.linear)
            if not len(self.X):
                return quadratic
        g = cd.LinearModel(
            form(self.X),
            self.y,
            self._loss(),
            weights=None if (self.weights == 1).all() else self.weights,
            offset=self.offset if self.offset.any() else None,
            intercept=self.intercept,
            standardize=self.standardize,
        )
        return g if self.root is None else g + quadratic

    def objective(self, g=None):
        g = self.smooth() if g is None else g
        strength, box = self.strength, cd.Box(self.lower, self.upper)

        def groups():
            return cd.GroupL2(strength, self.group_size if self.outputs == 1 else None)

        return {
            "l1": lambda: g + cd.L1(strength),
            "elastic": lambda: g + cd.ElasticNet(strength, 0.5),
            "ridge": lambda: g + cd.L2(strength),
            "none": lambda: g,
            "box": lambda: g + box,
            "nonnegative": lambda: g + cd.NonNegative(),
            "l1_box": lambda: g + cd.L1(strength) + box,
            "weighted": lambda: g + cd.L1(strength, self.shares),
            "some_l1": lambda: g + cd.L1(strength).on(self.shares > 0),
            "some_ridge": lambda: g + cd.L2(strength, self.shares),
            "group": lambda: g + groups(),
            "group_ridge": lambda: g + groups() + cd.L2(strength),
            "group_box": lambda: g + groups() + box,
            "mcp": lambda: g + cd.MCP(strength),
        }[self.penalty]()
