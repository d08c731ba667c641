"""The speed of named methods: `python -m benchmarks.methods [section ...]`."""

import functools
import warnings

import numpy as np
from scipy import sparse

import compositecd as cd
from benchmarks.plugins import MyBoundedLogistic, MyCyclic, MyL1, MyProximal
from benchmarks.sections import header, least_times, main, row


def regression(rows, columns, density=1.0):
    """X in column order, y, and the least strength that holds the lasso at zero."""
    rng = np.random.default_rng(0)
    if density < 1:
        starts = np.append(0, rng.binomial(rows, density, columns).cumsum()).astype(np.int32)
        places = rng.integers(rows, size=starts[-1], dtype=np.int32)
        X = sparse.csc_array((rng.standard_normal(len(places)), places, starts), (rows, columns))
        X.sum_duplicates()
    else:
        X = np.asfortranarray(rng.standard_normal((rows, columns)) + rng.standard_normal((rows, 1)))
    z = X @ (rng.standard_normal(columns) * (rng.random(columns) < 0.1))
    y = z / z.std() + 0.5 * rng.standard_normal(rows)
    return X, y, np.abs(X.T @ y).max() / rows


def sweeps(X, y, epochs, loss, penalty, selector, update):
    f = cd.LinearModel(X, y, loss) + penalty
    return cd.solve(f, selector=selector, update=update, tol=0, max_epochs=epochs, threads=1).x


def copies():
    """Users' copies of parts against the built-ins. Short columns leave no place to hide."""
    header("Milliseconds", "Users' copies", "Built-ins")
    for name, shape, logistic, epochs in [
        ("Lasso, sparse 2,000 × 5,000", (2000, 5000, 0.005), False, 500),
        ("Logistic, dense 200 × 1,000", (200, 1000), True, 200),
    ]:
        X, y, largest = regression(*shape)
        losses = (MyBoundedLogistic(), cd.Logistic()) if logistic else (cd.Squared(),) * 2
        run = functools.partial(sweeps, X, np.sign(y) if logistic else y, epochs)
        mine = functools.partial(run, losses[0], MyL1(0.02 * largest), MyCyclic(), MyProximal())
        ours = functools.partial(run, losses[1], cd.L1(0.02 * largest), cd.Cyclic(), cd.Proximal())
        assert np.allclose(mine(), ours())
        row(f"{name}, {epochs} epochs", *1e3 * least_times(mine, ours, rounds=15))


def epochs():
    """Whole calls of 100 epochs on one thread, with all set-up and checks."""
    from sklearn.linear_model import lasso_path
    from threadpoolctl import threadpool_limits

    header("Milliseconds an epoch", "`Cyclic` + `Proximal`", "scikit-learn")
    for name, shape in [
        ("Dense 500 × 5,000", (500, 5000)),
        ("Dense 5,000 × 500", (5000, 500)),
        ("Sparse 10,000 × 50,000", (10_000, 50_000, 0.002)),
    ]:
        X, y, largest = regression(*shape)
        strength = 0.01 * largest

        parts = cd.Squared(), cd.L1(strength), cd.Cyclic(), cd.Proximal()
        ours = functools.partial(sweeps, X, y, 100, *parts)

        def theirs(X=X, y=y, strength=strength):
            options = {"precompute": False, "copy_X": False, "do_screening": False}
            _, x, _, done = lasso_path(
                X, y, alphas=[strength], tol=0, max_iter=100, return_n_iter=True, **options
            )
            assert done == [100]
            return x[:, 0]

        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            assert np.allclose(ours(), theirs())
            row(name, *10 * least_times(ours, theirs, rounds=7))


def update_costs(*solvers):
    """Each is (run, few, many). The difference of two runs leaves out the set-up."""
    calls = [lambda run=run, n=n: run(n) for run, *counts in solvers for n in counts]
    times = least_times(*calls).reshape(-1, 2)
    return [1e6 * (b - a) / (s[2] - s[1]) for (a, b), s in zip(times, solvers, strict=True)]


def greedy_run(f):
    return lambda n: cd.solve(f, selector=cd.Greedy(), tol=0, max_updates=n, threads=1).x


def greedy():
    from skglm.penalties import L1
    from skglm.solvers import GramCD

    header("Microseconds an update", "`Greedy`", "skglm")
    for size, few, many in [(200, 20, 400), (1000, 5, 50)]:
        X, y, largest = regression(size + size // 5, size)
        strength = 0.001 * largest
        ours = greedy_run(cd.Quadratic(X.T @ X / len(X), -X.T @ y / len(X)) + cd.L1(strength))

        def theirs(updates, X=X, y=y, size=size, strength=strength):
            solver = GramCD(max_iter=updates // size, tol=0, greedy_cd=True, fit_intercept=False)
            return solver.solve(X, y, None, L1(strength))[0]

        assert np.allclose(ours(size), theirs(size))
        costs = update_costs(*((run, few * size, many * size) for run in (ours, theirs)))
        row(f"Dense, {size:,} coordinates", *costs)


def banded():
    def run(size):
        bands = [-1.0, -1.0, 4.001, -1.0, -1.0]
        Q = sparse.diags_array(bands, offsets=range(-2, 3), shape=(size, size), format="csr")
        return greedy_run(cd.Quadratic(Q, np.random.default_rng(0).standard_normal(size)))

    header("Microseconds an update", "500,000 coordinates", "5,000")
    row("Five bands", *update_costs(*((run(n), 500_000, 1_500_000) for n in (500_000, 5000))))


def acceleration():
    header("Thousands of updates", "Accelerated", "Plain")
    f = cd.problems.quadratic(200, condition=1e4)
    for selector, method in [(cd.Random(), cd.Nesterov()), (cd.Cyclic(), cd.Anderson())]:
        results = [cd.solve(f, selector=selector, acceleration=each) for each in (method, None)]
        assert all(result.success for result in results)
        what = f"`{type(selector).__name__}` + `{type(method).__name__}`"
        row(what, *(result.nit / 1000 for result in results))


def race_threads(name, f):
    def run(threads, asynchronous=False):
        assert cd.solve(f, selector=cd.Cyclic(), threads=threads, asynchronous=asynchronous).success

    one, two, free = least_times(lambda: run(1), lambda: run(2), lambda: run(2, True))
    row(name, one, two)
    row("The same, asynchronous", one, free)


def threads():
    """Whole solves to the default certificate."""
    header("Seconds", "One thread", "Two")
    X, y, largest = regression(20_000, 300_000, 0.005)
    race_threads("Lasso, 20,000 × 300,000", cd.LinearModel(X, y) + cd.L1(0.2 * largest))
    g = cd.LinearModel(X, y > 0, cd.Logistic())
    race_threads("Logistic, 20,000 × 300,000", g + cd.L1(0.1 * largest))
    X, y, largest = regression(60_000, 150_000, 0.002)
    race_threads("Lasso, 60,000 × 150,000", cd.LinearModel(X, y) + cd.L1(0.05 * largest))


if __name__ == "__main__":
    main(__doc__, copies, epochs, greedy, banded, acceleration, threads)
