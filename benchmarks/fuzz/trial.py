"""Solves one problem through its front end, and has each claim judged."""

import contextlib
import signal
import time
import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

import compositecd as cd
from benchmarks.fuzz.exact import Exact
from benchmarks.fuzz.judge import Claim, refute
from benchmarks.fuzz.recession import has_minimiser

FAULTS = ("false success", "false gap", "wrong value", "false status", "crash", "hang")
_COMPILING = 90  # Seconds that a call may take beyond its budget.


@dataclass
class Verdict:
    outcome: str  # One of `FAULTS`, or else the status.
    note: str
    has_minimiser: bool | None
    solving: float


def claim_of(result):
    v = np.append(result.x, result.intercept)
    return Claim(v, result.fun, result.gap, str(result.status), result.message)


def _svm(problem):
    from compositecd.estimators import LinearSVC

    model = LinearSVC(
        1 / problem.strength,
        loss=problem.loss,
        fit_intercept=problem.intercept,
        tol=problem.tol,
        n_jobs=1,
    )
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", cd.ConvergenceWarning)
        model.fit(sparse.csr_array(problem.X) if problem.is_sparse else problem.X, problem.y)
    result = model.result_[0] if isinstance(model.result_, list) else model.result_
    gap = np.array(model.dual_gap_, float).item()
    # Silence is the estimator's claim of success.
    status = "converged" if not warned else "warned" if result.success else str(result.status)
    duals = model.dual_coef_[0] if problem.loss == "hinge" else None
    v = np.append(model.coef_, model.intercept_)
    return Claim(v, None, gap if gap == gap else None, status, result.message, duals)


def _function(f):
    def quietly(method):
        return np.errstate(all="ignore")(method)

    return cd.Function(
        quietly(lambda x: float(f.measure(x)[0])),
        len(f.l1),
        gradient=quietly(lambda x: f.model(x)[0].astype(float)),
        convex=True,
        lower_bound=0.0,
    )


def claims(f, seconds):
    """Each f that was solved, with the claim made of it."""
    problem = f.problem
    if problem.front == "svm":
        return [(f, _svm(problem))]
    options = {"tol": problem.tol, "max_time": seconds, "threads": 1, "progress": False}
    if problem.front == "path":
        strengths = problem.strength * np.array([10, 1, 0.1])
        fits = cd.path(problem.objective(), strengths, **options)
        solved = [(Exact(replace(problem, strength=s)), fits[k]) for k, s in enumerate(strengths)]
    else:
        objective = problem.objective(_function(f) if problem.front == "function" else None)
        budget = {"max_epochs": 300} if problem.method else {}
        solved = [(f, cd.solve(objective, **options, **problem.method, **budget))]
    for _, result in solved:
        if result.status is cd.Status.OUT_OF_BUDGET and not problem.method:
            raise TimeoutError(result.message)
    return [(each, claim_of(result)) for each, result in solved]


@contextlib.contextmanager
def _alarm(seconds):
    """For a call that has no budget in seconds, or ignores it."""

    def ring(*_):
        raise TimeoutError(f"No answer in {seconds} seconds")

    before = signal.signal(signal.SIGALRM, ring)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


def verdict(problem, seconds=10):
    with np.errstate(all="ignore"):
        f = Exact(problem)
        posed = has_minimiser(f)
    start = time.perf_counter()
    try:
        with warnings.catch_warnings(), _alarm(seconds + _COMPILING):
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", cd.ConvergenceWarning)
            made = claims(f, seconds)
    except Exception as error:
        fault = "hang" if isinstance(error, TimeoutError) else "crash"
        return Verdict(fault, repr(error), posed, time.perf_counter() - start)
    solving = time.perf_counter() - start
    for each, claim in made:
        claim.v = claim.v[: len(f.l1)]  # A model without an intercept reports one of zero.
        with np.errstate(all="ignore"):
            if found := refute(each, claim, posed):
                return Verdict(found[0], f"{found[1]}. {claim.message}", posed, solving)
    worst = min((claim for _, claim in made), key=lambda claim: claim.status == "converged")
    return Verdict(worst.status, worst.message, posed, solving)
