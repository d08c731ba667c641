"""What it costs to write a part yourself: `python -m benchmarks.custom [section ...]`."""

import functools
import math

import numpy as np
from scipy import optimize, sparse
from threadpoolctl import threadpool_limits

import compositecd as cd
from benchmarks.plugins import (
    Berhu,
    BerhuByValue,
    L1ByValue,
    MyBackwards,
    MyGroupL2,
    MyL1,
    MyLogistic,
    MyProximal,
)
from benchmarks.sections import header, least_times, main, row, summarise


def race(name, first, second):
    return row(name, *1e3 * least_times(first, second))


def correlated(rng, rows, columns):
    return rng.standard_normal((rows, columns)) + 0.7 * rng.standard_normal((rows, 1))


def least_squares(rng, rows, columns, decades=0):
    units = 10 ** rng.uniform(-decades, decades, columns)
    A = correlated(rng, rows, columns)
    b = A @ rng.uniform(-0.5, 1, columns) + rng.standard_normal(rows)
    A = A * units
    return lambda x: 0.5 * np.sum((A @ x - b) ** 2), lambda x: A.T @ (A @ x - b), np.zeros(columns)


def logistic(rng, A):
    y = np.sign(A @ rng.standard_normal(A.shape[1]) + rng.standard_normal(A.shape[0]))
    return (
        lambda x: np.logaddexp(0, -y * (A @ x)).sum() + 0.5 * x @ x,
        lambda x: A.T @ (-y / (1 + np.exp(y * (A @ x)))) + x,
        np.zeros(A.shape[1]),
    )


def quadratic(Q, c):
    return lambda x: 0.5 * x @ (Q @ x) - c @ x, lambda x: Q @ x - c, np.zeros(len(c))


def denoising(rng, size):
    signal = np.repeat(rng.standard_normal(size // 50), 50) + 0.3 * rng.standard_normal(size)

    def gradient(x):
        jumps = np.diff(x)
        return x - signal - np.diff(jumps / np.sqrt(jumps**2 + 0.04), prepend=0, append=0)

    def value(x):
        return 0.5 * np.sum((x - signal) ** 2) + np.sqrt(np.diff(x) ** 2 + 0.04).sum()

    return value, gradient, np.zeros(size)


def factorisation(rng, rows, columns, rank):
    M = rng.random((rows, rank)) @ rng.random((rank, columns)) + 0.1 * rng.random((rows, columns))

    def factors(x):
        W, H = x[: rows * rank].reshape(rows, rank), x[rows * rank :].reshape(rank, columns)
        return W, H, W @ H - M

    def gradient(x):
        W, H, error = factors(x)
        return np.concatenate([(error @ H.T).ravel(), (W.T @ error).ravel()])

    start = rng.random((rows + columns) * rank)
    return lambda x: 0.5 * np.sum(factors(x)[2] ** 2), gradient, start


def boxed_functions(rng):
    """A name, then value, gradient and start, then the bounds."""
    for size in (2, 10, 100):
        start = np.tile([-1.2, 1.0], size // 2)
        yield "Rosenbrock", (optimize.rosen, optimize.rosen_der, start), (-2, 2)
    yield "least squares", least_squares(rng, 30, 5), (0, np.inf)
    yield "least squares", least_squares(rng, 200, 50), (0, np.inf)
    yield "least squares, units over 1e4", least_squares(rng, 200, 50, 2), (0, np.inf)
    yield "least squares", least_squares(rng, 1000, 500), (0, np.inf)
    yield "logistic", logistic(rng, correlated(rng, 500, 20)), (-1, 1)
    words = sparse.random_array((10_000, 20_000), density=1e-3, rng=rng, format="csr")
    yield "sparse logistic", logistic(rng, words), (-0.5, 0.5)
    basis = np.linalg.qr(rng.standard_normal((100, 100)))[0]
    Q = basis * np.geomspace(1, 1e5, 100) @ basis.T
    yield "quadratic, condition 1e5", quadratic(Q, Q @ rng.standard_normal(100)), (-1.5, 1.5)
    yield "matrix factorisation", factorisation(rng, 60, 40, 4), (0, np.inf)
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(100, 100))
    membrane = sparse.csr_array(sparse.kronsum(line, line))
    yield "obstacle", quadratic(membrane, np.full(10_000, 8e-4)), (0, 0.4)
    yield "denoising", denoising(rng, 100_000), (-1, 1)


def race_function(name, value, gradient, start, bounds):
    """We run at the default tolerance. L-BFGS-B stops at its first iterate that is as good."""

    def ours():
        return cd.solve(
            cd.Function(value, len(start), gradient=gradient) + cd.Box(*bounds), x0=start
        )

    def peer(iterations, callback=None):
        options = {"ftol": 0, "gtol": 0, "maxiter": iterations, "maxfun": math.inf}
        return optimize.minimize(
            value, start, jac=gradient, bounds=optimize.Bounds(*bounds), method="L-BFGS-B",
            options=options, callback=callback,
        )  # fmt: skip

    result = ours()
    assert result.success, result.message

    def stop_when_as_good(intermediate_result):
        if intermediate_result.fun <= result.fun + 1e-13 * abs(result.fun):
            raise StopIteration

    found = peer(5000, stop_when_as_good)
    short = " (peer fell short)" if found.fun > result.fun + 1e-9 * max(abs(result.fun), 1) else ""
    return race(f"{name}, {len(start):,}{short}", ours, lambda: peer(found.nit))


def functions():
    header("Milliseconds, by function and size", "`Function` + `Box`", "L-BFGS-B")
    with threadpool_limits(1):  # Threads slow L-BFGS-B's small BLAS calls.
        cases = boxed_functions(np.random.default_rng(1))
        summarise([race_function(name, *parts, bounds) for name, parts, bounds in cases])


def datasets(rng):
    for name, X in (
        ("wide", correlated(rng, 200, 5000)),
        ("tall", correlated(rng, 10_000, 100)),
        ("sparse", sparse.random_array((4000, 10_000), density=3e-3, rng=rng, format="csc")),
    ):
        z = X @ (rng.standard_normal(X.shape[1]) * (rng.random(X.shape[1]) < 30 / X.shape[1]))
        yield name, X, z / z.std() + 0.5 * rng.standard_normal(len(z))


def race_objectives(name, first, second):
    """Each is a function from a strength to an objective."""
    grid = cd.path(second(1.0), 1).strengths[0] * np.geomspace(1, 0.02, 50)
    calls = {
        "solve": lambda f: cd.solve(f(grid[-1])),
        "path": lambda f: cd.path(f(1.0), grid),
    }
    for label, call in calls.items():
        a, b = call(first), call(second)
        assert a.success
        assert b.success
        np.testing.assert_allclose(a.fun, b.fun, rtol=2e-6)
        yield race(f"{name}, {label}", lambda c=call: c(first), lambda c=call: c(second))


def model(X, y, loss, penalty):
    g = cd.LinearModel(X, y, loss, intercept=True)
    return lambda strength: g + penalty(strength)


def values():
    header("Milliseconds", "By its value alone", "With its prox")
    ratios = []
    for name, X, y in datasets(np.random.default_rng(2)):
        for kind, *pair in (("L1", L1ByValue, MyL1), ("Berhu", BerhuByValue, Berhu)):
            both = [model(X, 3 * y, cd.Squared(), penalty) for penalty in pair]
            ratios += race_objectives(f"{kind}, {name}", *both)
    summarise(ratios)


def logistic_l1():
    header("Milliseconds", "A user's loss and penalty", "Built-ins")
    ratios = []
    for name, X, y in datasets(np.random.default_rng(2)):
        mine = model(X, np.sign(y), MyLogistic(), MyL1)
        ratios += race_objectives(name, mine, model(X, np.sign(y), cd.Logistic(), cd.L1))
    summarise(ratios)


def groups():
    header("Milliseconds", "A user's group lasso", "`GroupL2`")
    ratios = []
    for name, X, y in datasets(np.random.default_rng(2)):
        penalties = (functools.partial(kind, groups=5) for kind in (MyGroupL2, cd.GroupL2))
        ratios += race_objectives(name, *(model(X, y, cd.Squared(), h) for h in penalties))
    summarise(ratios)


def nested():
    header("Milliseconds", "A user's selector and rule", "`solve(f)`")
    mine = cd.WorkingSet(cd.ProxNewton(cd.Descent(MyBackwards(), MyProximal())))
    rng, ratios = np.random.default_rng(3), []
    for rows, columns in [(200, 5000), (500, 20_000), (1000, 10_000)]:
        X = np.asfortranarray(correlated(rng, rows, columns))
        y = X[:, :: columns // 20].sum(axis=1) > rng.logistic(size=rows)
        f = model(X, y, cd.Logistic(), cd.L1)
        largest = cd.path(f(1.0), 1).strengths[0]
        for share in (0.1, 0.01):
            calls = [
                functools.partial(cd.solve, f(share * largest), method=m) for m in (mine, None)
            ]
            np.testing.assert_allclose(calls[0]().fun, calls[1]().fun, rtol=2e-6)
            ratios.append(race(f"{rows:,} × {columns:,}, strength {share}", *calls))
    summarise(ratios)


if __name__ == "__main__":
    main(__doc__, logistic_l1, groups, nested, values, functions)
