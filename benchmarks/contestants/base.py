"""What an adapter provides, and the pieces that several adapters share."""

import functools
import importlib.metadata
import time

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

MANY = 1_000_000  # An iteration budget that leaves the tolerance to stop the solver.
WALK_STEPS = 10


def decades(loosest, tightest):
    """Return the tolerances from 10**-loosest down to 10**-tightest."""
    return [float(f"1e{-k}") for k in range(loosest, tightest + 1)]


@functools.cache
def thread_pools():
    return ThreadpoolController()


def column_major(X):
    """Return X as a writable float64 Fortran or CSC matrix, copying only if it is not one."""
    if sparse.issparse(X):
        return X.tocsc().astype(float, copy=False)
    return np.require(X, float, ["F", "W", "E"])


class Contestant:
    """A solver, set up for one problem. Only `fit` is on the clock."""

    distribution: str  # The package whose version is recorded.
    tolerances = decades(1, 14)  # Loosest first.
    threaded = True
    # Whether to stop an overlong fit by an exception. Killing the process is more prompt, but
    # loses what it has compiled.
    interruptible = False
    grace = 0.08  # Seconds past its time limit for a fit, which may be a cold one, to finish.
    converts_input = True  # Whether `fit` itself accepts any layout.

    def __init__(self, problem):
        self.problem = problem
        self.model = problem.model

    @classmethod
    def version(cls):
        return importlib.metadata.version(cls.distribution)

    def settings(self):
        """Return the names of the configurations worth trying; none if the problem is too big."""
        return ["default"]

    def convert(self, X):
        """Return X in the layout that this solver prefers."""
        return column_major(X)

    def compile(self, setting):
        """Compile what `fit` needs, so that no time limit falls on a compiler."""

    def use_threads(self, threads):
        thread_pools().limit(limits=threads)

    def fit(self, X, setting, tol):
        """Solve at every strength, and return whatever `solution` needs."""
        raise NotImplementedError

    def solution(self, fitted):
        """Return the coefficients and the intercepts, one entry for each strength."""
        return fitted

    def timed_fit(self, X, setting, tol):
        start = time.perf_counter()
        fitted = self.fit(X, setting, tol)
        return time.perf_counter() - start, fitted


def routes(problem):
    """Return the ways in which a path solver can reach the problem's strengths."""
    return ["direct"] if problem.is_path else ["walk", "direct"]


def route_strengths(problem, route):
    if route == "walk":
        return np.geomspace(problem.largest, problem.strengths[0], WALK_STEPS)
    return problem.strengths


def centred_path(path, X, y):
    """Fit an intercept with `path(X, y, **options)`, a least-squares path function without one.

    This is what the cross-validating estimators of scikit-learn and celer do.
    """
    means, y = np.asarray(X.mean(axis=0)).ravel(), y.astype(X.dtype, copy=False)
    if sparse.issparse(X):
        coefs = path(X, y - y.mean(), X_offset=means, X_scale=np.ones_like(means))
    else:
        coefs = path(X - means, y - y.mean())
    return coefs.T, y.mean() - means @ coefs


def estimator_solution(estimator):
    return [np.ravel(estimator.coef_)], np.ravel(estimator.intercept_)
