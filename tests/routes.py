"""An elastic net sent through each front end, and judged by NumPy and CVXPY in good units."""

import functools

import attrs
import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import compositecd as cd
from compositecd import estimators
from tests.reference import LOSSES, dataset, minimum

SQUARED, LOGISTIC, POISSON = cd.Squared(), cd.Logistic(), cd.Poisson()
ALL_LOSSES = pytest.mark.parametrize("loss", [SQUARED, LOGISTIC, POISSON], ids=repr)
STORES = {"dense": np.asarray, "sparse": sparse.csc_array}
EACH_STORE = pytest.mark.parametrize("store", STORES.values(), ids=STORES)
EACH_METHOD = pytest.mark.parametrize(
    "method", [{}, {"selector": cd.Cyclic()}], ids=["auto", "named"]
)
_VALUES = {
    SQUARED: lambda z, y: (z - y) ** 2 / 2,
    LOGISTIC: lambda z, y: np.logaddexp(0, np.where(y > 0, -z, z)),
    POISSON: lambda z, y: np.exp(z) - y * z,
}


@attrs.frozen(slots=False)
class Case:
    X: np.ndarray
    y: np.ndarray
    loss: cd.Loss
    strength: float = 0.02
    l1_ratio: float = 1.0
    shares: np.ndarray = None
    weights: np.ndarray = None
    offset: np.ndarray = None
    intercept: bool = True
    standardize: bool = False

    but = attrs.evolve

    def penalty(self):
        return cd.ElasticNet(self.strength, self.l1_ratio, self.shares)

    def objective(self, store=np.asarray):
        options = {name: getattr(self, name) for name in ("weights", "offset", "intercept")}
        g = cd.LinearModel(
            store(self.X), self.y, self.loss, standardize=self.standardize, **options
        )
        return g + self.penalty()

    @functools.cached_property
    def _plain(self):
        """The rows that count, with X less one of them, and each coefficient's penalties."""
        rows, columns = self.X.shape
        weights = np.ones(rows) if self.weights is None else self.weights / np.max(self.weights)
        kept = weights > 0
        weights, X = weights[kept] / weights.sum(), self.X[kept].astype(float)
        shifted = X - X[weights.argmax()]
        mean = weights @ shifted
        spread = np.sqrt(weights @ (shifted - mean) ** 2)
        spread = np.where(self.standardize & (spread > 0), spread, 1.0)
        shares = np.ones(columns) if self.shares is None else np.asarray(self.shares, float)
        level = self.strength * np.where(np.isinf(shares), 0, shares)
        offset = np.zeros(rows) if self.offset is None else self.offset
        return (
            X, shifted - mean if self.intercept else X, self.y[kept], weights, offset[kept],
            level * self.l1_ratio * spread, level * (1 - self.l1_ratio) * spread**2,
            np.isinf(shares),
        )  # fmt: skip

    def value(self, x, intercept):
        X, _, y, weights, offset, l1, l2, held = self._plain
        z = X.astype(np.longdouble) @ x + intercept + offset
        value = weights @ _VALUES[self.loss](z, y) + l1 @ np.abs(x) + (l2 * x) @ x / 2
        return np.inf if x[held].any() else float(value)

    @functools.cached_property
    def optimum(self):
        """The least value, and the size of the errors that CVXPY may make in it."""
        _, X, y, weights, offset, l1, l2, held = self._plain
        lengths = np.sqrt(weights @ X**2)
        lengths[lengths == 0] = 1.0
        unit = size = 1.0
        shift = 0.0
        if self.loss == SQUARED:
            y, offset = y - offset, 0 * y
            y = y - self.intercept * y[weights.argmax()]
            unit = np.sqrt(weights @ y**2) or 1.0
            y, size = y / unit, unit**2
        elif self.loss == POISSON and y.any():
            size = weights @ y
            y, offset = y / size, offset - np.log(size)
            shift = -size * np.log(size)
        u = cp.Variable(len(lengths))
        z = X / lengths @ u + offset + (cp.Variable() if self.intercept else 0)
        l1, l2 = l1 * unit / lengths / size, l2 * (unit / lengths) ** 2 / size
        held = held | (l1 > 1e6) | (l2 > 1e12)
        penalty = (l1 * ~held) @ cp.abs(u) + (l2 * ~held) @ cp.square(u) / 2
        best = minimum(weights @ LOSSES[type(self.loss)](z, y) + penalty, cp.multiply(held, u) == 0)
        return best * size + shift, 1e-8 * size

    def check(self, fun, x=None, intercept=None):
        """Assert that a reported value is the least, and is the value at its point."""
        best, error = self.optimum
        assert fun == pytest.approx(best, rel=2e-6, abs=error)
        if x is not None:
            assert self.value(x, intercept) == pytest.approx(best, rel=2e-6, abs=error)


def ordinary(loss, rows=60, columns=8, **options):
    """Half of its entries are zero."""
    X, y = dataset(loss, rows, columns, density=0.5)
    return Case(X.toarray(), y, loss, **options)


def _answer(result):
    assert result.success, result.message
    return result.fun, result.x, result.intercept


def by_solve(case, store):
    return _answer(cd.solve(case.objective(store)))


def by_name(case, store):
    return _answer(cd.solve(case.objective(store), selector=cd.Cyclic(), max_epochs=20_000))


def by_path(case, store):
    return _answer(cd.path(case.objective(store), case.strength * np.array([9, 3, 1]))[2])


def by_compare(case, store):
    report = cd.compare(case.objective(store), selectors=cd.Cyclic(), max_epochs=20)
    optimum = report.optima["f"]
    assert optimum.known, optimum
    assert report.traces[0].fun.min() >= optimum.value - 1e-9 * abs(optimum.first)
    return (optimum.value,)


def by_estimator(case, store):
    model = estimators.CompositeRegressor(
        loss=case.loss, penalty=case.penalty(), fit_intercept=case.intercept,
        standardize=case.standardize,
    ).fit(store(case.X), case.y, sample_weight=case.weights, offset=case.offset)  # fmt: skip
    return model.result_.fun, model.coef_, model.intercept_


ROUTES = (by_solve, by_name, by_path, by_compare, by_estimator)
AUTOMATIC = (by_solve, by_path, by_compare, by_estimator)
"""For a case on which plain coordinate steps crawl."""


def check_everywhere(case, routes=ROUTES, like=None):
    """Each route must reach the optimum of this case, or of one that it is `like`."""
    for route in routes:
        for store in STORES.values():
            (like or case).check(*route(case, store))
