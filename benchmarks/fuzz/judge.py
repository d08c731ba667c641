"""Tries to beat an answer with NumPy and SciPy alone, sharing no code with the solver."""

import numpy as np
from scipy.optimize import minimize


def _loss(problem, z):
    """Each row's value, derivative and curvature."""
    y, sign = problem.y, 2 * problem.y - 1
    r = z - y
    match problem.loss:
        case "squared":
            return r * r / 2, r, np.ones_like(r)
        case "huber":
            slope = np.clip(r, -problem.delta, problem.delta)
            return slope * (r - slope / 2), slope, 1.0 * (slope == r)
        case "expectile":
            side = np.where(r < 0, 0.8, 0.2)
            return side * r * r, 2 * side * r, 2 * side
        case "logistic":
            wrong = np.exp(-np.logaddexp(0, sign * z))
            return np.logaddexp(0, -sign * z), -sign * wrong, wrong * (1 - wrong)
        case "squared_hinge":
            short = np.maximum(1 - sign * z, 0)
            return short**2, -2 * sign * short, 2.0 * (short > 0)
        case "poisson":
            return np.exp(z) - y * z, np.exp(z) - y, np.exp(z)
        case "gamma":
            return y * np.exp(-z) + z, 1 - y * np.exp(-z), y * np.exp(-z)
        case "tweedie":
            down, up = np.where(y > 0, y * np.exp(-z / 2), 0), np.exp(z / 2)
            return 2 * (down + up), up - down, (down + up) / 2
        case "negative_binomial":
            share = np.exp(-np.logaddexp(0, -z))
            return (
                y * np.logaddexp(0, -z) + np.logaddexp(0, z),
                (y + 1) * share - y,
                (y + 1) * share * (1 - share),
            )


class Judge:
    """Works with moves from the answer, along centred columns, so that shifts cost no digits."""

    def __init__(self, problem, x, intercept):
        self.problem, self.weights = problem, problem.weights / problem.weights.sum()
        self.z = (problem.X.astype(np.longdouble) @ x + intercept + problem.offset).astype(float)
        columns = problem.X
        if problem.intercept:
            columns = columns - columns[self.weights.argmax()]
            columns = np.column_stack([columns - self.weights @ columns, np.ones(len(columns))])
        self.columns = columns

        def padded(values, fill):
            return np.append(values, [fill] * problem.intercept)

        self.x, self.spread = padded(x, 0), padded(problem.spread, 0)
        self.l1, self.l2 = (
            padded(problem.l1, 0) * self.spread,
            padded(problem.l2, 0) * self.spread**2,
        )
        self.lower, self.upper = padded(problem.lower, -np.inf), padded(problem.upper, np.inf)
        self.fun = self.value(self.x)
        sizes = (
            np.abs(problem.X) @ np.abs(x) + abs(intercept) + np.abs(problem.offset) + np.abs(self.z)
        )
        value, slope, bend = self.rows(self.x)
        blur, bend = 1e-14 * sizes, bend + 2 * self.weights * (problem.loss == "squared_hinge")
        self.rounding = 1e-13 * np.abs(value).sum() + np.abs(slope) @ blur + 1e-18 * bend @ sizes**2

    def rows(self, x):
        terms = _loss(self.problem, self.z + self.columns @ (x - self.x))
        return [np.where(self.weights > 0, self.weights * each, 0) for each in terms]

    def _curved(self, x):
        """The group or MCP term, and a subgradient of it."""
        problem, u = self.problem, x * self.spread
        if problem.penalty == "group":
            groups = np.arange(len(u)) // problem.group_size
            norms = np.sqrt(np.bincount(groups, u * u))
            return problem.strength * norms.sum(), problem.strength * u / np.maximum(norms, 1e-300)[
                groups
            ] * self.spread
        if problem.penalty == "mcp":
            size = np.minimum(np.abs(u), 3 * problem.strength)
            return size @ (problem.strength - size / 6), np.sign(u) * (
                problem.strength - size / 3
            ) * self.spread
        return 0.0, 0.0

    def value(self, x):
        if not ((self.lower <= x) & (x <= self.upper)).all():
            return np.inf
        value = (
            self.rows(x)[0].sum() + self.l1 @ np.abs(x) + self.l2 @ x**2 / 2 + self._curved(x)[0]
        )
        return value if value == value else np.inf

    def _slopes(self, x):
        _, slope, bend = self.rows(x)
        return slope @ self.columns + self.l2 * x + self._curved(x)[1], bend

    def coordinate_gain(self, reach=1.0):
        """The most that f falls along one coordinate, by at most `reach` of a Newton step."""
        slopes, bend = self._slopes(self.x)
        bends = np.maximum(bend @ self.columns**2 + self.l2, 1e-300)
        free = self.x - slopes / bends
        kinks = (
            self.l1
            + (self.problem.penalty == "mcp") * (self.x == 0) * self.problem.strength * self.spread
        )
        ends = np.clip(
            np.sign(free) * np.maximum(np.abs(free) - kinks / bends, 0), self.lower, self.upper
        )
        least = self.fun
        for j in np.argsort(-bends * (ends - self.x) ** 2)[:3]:
            for share in reach * 0.1 ** np.arange(5):
                trial = self.x.copy()
                trial[j] += share * (ends[j] - self.x[j])
                least = min(least, self.value(trial))
        return self.fun - least

    def gain(self):
        """The most that f falls under L-BFGS-B, then Newton steps on the support."""
        x = min(self.x, self._quasi_newton(), key=self.value)
        for _ in range(3):
            slopes, bend = self._slopes(x)
            on = ((x != 0) | (self.l1 == 0)) & (self.lower < x) & (x < self.upper)
            hessian = (self.columns[:, on].T * bend) @ self.columns[:, on] + np.diag(self.l2[on])
            unit = 1 / np.sqrt(np.maximum(hessian.diagonal(), 1e-200))
            if not (on.any() and np.isfinite(hessian).all()):
                break
            step = np.zeros(len(x))
            pull = (slopes + self.l1 * np.sign(x))[on] * unit
            step[on] = -unit * np.linalg.lstsq(hessian * unit * unit[:, None], pull, rcond=1e-12)[0]
            trials = [
                np.clip(x + share * step, self.lower, self.upper) for share in (0, 1, 0.1, 0.01)
            ]
            x = min(trials, key=self.value)
        return self.fun - self.value(x)

    def _quasi_newton(self):
        """Each coordinate is split in two parts that cannot be negative."""
        size, height = len(self.x), abs(self.fun) or 1.0
        bends = (self._slopes(self.x)[1] + 1e-9 * self.weights) @ self.columns**2 + self.l2
        unit = np.tile(np.sqrt(height / np.where(bends > 0, bends, 1.0)), 2)

        def joined(parts):
            parts = parts * unit
            return np.clip(parts[:size] - parts[size:], self.lower, self.upper)

        def value_and_gradient(parts):
            x = joined(parts)
            slopes = self._slopes(x)[0]
            overlap = np.tile(self.l1, 2) @ (parts * unit) - self.l1 @ np.abs(x)
            gradient = np.concatenate([self.l1 + slopes, self.l1 - slopes]) * unit
            return min((self.value(x) + overlap) / height, 1e100), np.nan_to_num(gradient / height)

        start = np.maximum(np.concatenate([self.x, -self.x]), 0) / unit
        bounds = np.column_stack(
            [np.zeros(2 * size), np.concatenate([self.upper, -self.lower]) / unit]
        )
        options = {"maxiter": 30, "ftol": 1e-13, "gtol": 1e-10}
        return joined(
            minimize(
                value_and_gradient,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                options=options,
            ).x
        )
