"""The speed of named methods: python -m benchmarks.methods [section ...]

Each time is the least of a few warm runs, in rounds that alternate between the two sides.
"""

import argparse
import math
import time
import warnings

import attrs
import numpy as np
from scipy import sparse

import compositecd as cd


def least_times(*calls, rounds=5):
    """The first round is a warm-up."""
    times = np.empty((rounds + 1, len(calls)))
    for lap, k in np.ndindex(times.shape):
        began = time.perf_counter()
        calls[k]()
        times[lap, k] = time.perf_counter() - began
    return times[1:].min(axis=0)


def row(what, ours, theirs, unit, target):
    print(f"| {what} | {ours:.4g} {unit} | {theirs:.4g} {unit} | {ours / theirs:.2f} | {target} |")


def regression(rows, columns, density=1.0):
    """X in column order, y, and the least strength that holds the lasso at zero."""
    rng = np.random.default_rng(0)
    if density < 1:
        shape = (rows, columns)
        X = sparse.random_array(
            shape, density=density, format="csc", rng=rng, data_sampler=rng.standard_normal
        )
    else:
        X = np.asfortranarray(rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1)))
    z = X @ (rng.standard_normal(columns) * (rng.random(columns) < 0.1))
    y = z / z.std() + 0.5 * rng.standard_normal(rows)
    return X, y, np.abs(X.T @ y).max() / rows


@attrs.frozen
class MyCyclic(cd.Selector):
    def select(self, state):
        return state.iteration % state.n


@attrs.frozen
class MyProximal(cd.UpdateRule):
    def apply(self, state, i):
        step = 1.0 / state.lipschitz(i)
        state.set(i, state.prox(state.x[i] - step * state.partial(i), step, i))


@attrs.frozen
class MyL1(cd.Penalty):
    strength: float

    def value(self, x, i):
        return self.strength * abs(x)

    def prox(self, v, step, i):
        return v - min(max(v, -step * self.strength), step * self.strength)


@attrs.frozen
class MyLogistic(cd.Loss):
    def value(self, z, y):
        return max(-y * z, 0.0) + math.log1p(math.exp(-abs(z)))

    def derivative(self, z, y):
        return -y / (1.0 + math.exp(y * z))

    def max_curvature(self):
        return 0.25


def copies():
    """Users' copies of parts against the built-ins. Short columns leave no place to hide."""
    for name, shape, logistic, epochs in [
        ("lasso, sparse 2,000 × 5,000", (2000, 5000, 0.005), False, 500),
        ("logistic, dense 200 × 1,000", (200, 1000), True, 200),
    ]:
        X, y, largest = regression(*shape)
        y, strength = np.sign(y) if logistic else y, 0.02 * largest

        def run(loss, penalty, selector, update, X=X, y=y, logistic=logistic, epochs=epochs):
            g = cd.LinearModel(X, y, loss if logistic else cd.Squared())
            options = {"tol": 0, "max_epochs": epochs, "threads": 1}
            return lambda: cd.solve(g + penalty, selector=selector, update=update, **options)

        mine = run(MyLogistic(), MyL1(strength), MyCyclic(), MyProximal())
        built_in = run(cd.Logistic(), cd.L1(strength), cd.Cyclic(), cd.Proximal())
        assert np.allclose(mine().x, built_in().x)
        row(f"Users' copies / built-ins: {name}", *1e3 * least_times(mine, built_in), "ms", "≤ 1.2")


def epochs():
    """Whole calls of 100 epochs on one thread, with all set-up and checks."""
    from sklearn.linear_model import lasso_path
    from threadpoolctl import threadpool_limits

    for name, shape in [
        ("dense 500 × 5,000", (500, 5000)),
        ("dense 5,000 × 500", (5000, 500)),
        ("sparse 10,000 × 50,000", (10_000, 50_000, 0.002)),
    ]:
        X, y, largest = regression(*shape)
        strength = 0.01 * largest

        def ours(X=X, y=y, strength=strength):
            f = cd.LinearModel(X, y) + cd.L1(strength)
            return cd.solve(f, selector=cd.Cyclic(), tol=0, max_epochs=100, threads=1).x

        def theirs(X=X, y=y, strength=strength):
            options = {"precompute": False, "copy_X": False, "do_screening": False}
            _, x, _, done = lasso_path(
                X, y, alphas=[strength], tol=0, max_iter=100, return_n_iter=True, **options
            )
            assert done == [100]
            return x[:, 0]

        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            assert np.allclose(ours(), theirs())
            times = least_times(ours, theirs, rounds=3)
        row(f"Cyclic epoch / scikit-learn's: {name}", *10 * times, "ms", "≤ 1")


def update_costs(*solvers):
    """Each is (run, few, many). The difference of two runs leaves out the set-up."""
    calls = [lambda run=run, n=n: run(n) for run, *counts in solvers for n in counts]
    times = least_times(*calls, rounds=3).reshape(-1, 2)
    return [1e6 * (b - a) / (s[2] - s[1]) for (a, b), s in zip(times, solvers, strict=True)]


def greedy_run(f):
    return lambda n: cd.solve(f, selector=cd.Greedy(), tol=0, max_updates=n, threads=1).x


def greedy():
    from skglm.penalties import L1
    from skglm.solvers import GramCD

    for size, few, many in [(200, 20, 400), (1000, 5, 50)]:
        X, y, largest = regression(size + size // 5, size)
        strength = 0.001 * largest
        ours = greedy_run(cd.Quadratic(X.T @ X / len(X), -X.T @ y / len(X)) + cd.L1(strength))

        def theirs(updates, X=X, y=y, size=size, strength=strength):
            solver = GramCD(max_iter=updates // size, tol=0, greedy_cd=True, fit_intercept=False)
            return solver.solve(X, y, None, L1(strength))[0]

        assert np.allclose(ours(size), theirs(size))
        costs = update_costs(*((run, few * size, many * size) for run in (ours, theirs)))
        row(f"Greedy update / skglm's GramCD: dense, {size:,} coordinates", *costs, "µs", "≤ 0.5")


def banded():
    def run(size):
        bands = [-1.0, -1.0, 4.001, -1.0, -1.0]
        Q = sparse.diags_array(bands, offsets=range(-2, 3), shape=(size, size), format="csr")
        return greedy_run(cd.Quadratic(Q, np.random.default_rng(0).standard_normal(size)))

    costs = update_costs(*((run(size), 500_000, 1_500_000) for size in (500_000, 5000)))
    row("Banded greedy update: 500,000 / 5,000 coordinates", *costs, "µs", "< 6")


def acceleration():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.standard_normal((200, 200)))[0]
    g = cd.Quadratic((basis * np.geomspace(1, 1e-4, 200)) @ basis.T, rng.standard_normal(200))
    for selector, method in [(cd.Random(), cd.Nesterov()), (cd.Cyclic(), cd.Anderson())]:
        results = [cd.solve(g, selector=selector, acceleration=each) for each in (method, None)]
        assert all(result.success for result in results)
        what = f"{type(method).__name__} / plain {type(selector).__name__}: condition number 10⁴"
        row(what, *(result.nit / 1000 for result in results), "k updates", "≤ 0.33")


def threads():
    """Whole solves to the default certificate."""
    X, y, largest = regression(60_000, 150_000, 0.002)
    for name, f in [
        ("lasso", cd.LinearModel(X, y) + cd.L1(0.05 * largest)),
        ("logistic", cd.LinearModel(X, y > 0, cd.Logistic()) + cd.L1(0.1 * largest)),
    ]:

        def run(f=f, **options):
            assert cd.solve(f, selector=cd.Cyclic(), **options).success

        one, *two = least_times(
            lambda: run(threads=1),
            lambda: run(threads=2),
            lambda: run(threads=2, asynchronous=True),
            rounds=1,
        )
        for manner, seconds in zip(("", " asynchronous"), two, strict=True):
            what = f"Two{manner} threads / one: {name}, sparse 60,000 × 150,000"
            row(what, seconds, one, "s", "≤ 0.67")


SECTIONS = {each.__name__: each for each in (copies, epochs, greedy, banded, acceleration, threads)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
    names = parser.parse_args().sections or SECTIONS
    if not set(names) <= set(SECTIONS):
        parser.error(f"sections must be among {', '.join(SECTIONS)}")
    print("| A / B | A | B | Ratio | Target |\n| --- | --- | --- | --- | --- |")
    for name in names:
        SECTIONS[name]()
