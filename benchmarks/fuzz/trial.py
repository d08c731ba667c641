"""Solves one problem and judges what the solver claims."""

import warnings

import numpy as np

import compositecd as cd
from benchmarks.fuzz.judge import Judge

TOL = 1e-6
FAULTS = ("false success", "false status", "wrong value", "crash", "hang")


def verdict(problem, seconds=30):
    """One of `FAULTS`, or else the status; and a note."""
    budget = {"max_epochs": 300} if problem.method else {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", cd.ConvergenceWarning)
            result = cd.solve(problem.objective(), max_time=seconds, **problem.method, **budget)
    except Exception as error:
        return "crash", repr(error)
    if result.history.seconds[-1] >= seconds:
        return "hang", result.message
    with np.errstate(all="ignore"):
        judge = Judge(problem, result.x, result.intercept)
        if not abs(judge.fun - result.fun) <= 1e-9 * abs(judge.fun) + judge.rounding:
            return "wrong value", f"{result.fun!r} is reported, but f is {judge.fun!r}"
        if result.success:
            # Without a gap, the promise is about each coordinate, and local for MCP.
            gain = judge.coordinate_gain(1e-3 if problem.penalty == "mcp" else 1.0)
            gain = max(gain, judge.gain()) if result.gap is not None else gain
            allowed = (
                TOL * abs(judge.fun)
                if result.gap is None
                else min(TOL * abs(judge.fun), result.gap)
            )
            if gain > allowed + judge.rounding:
                return (
                    "false success",
                    f"f = {judge.fun:.6g} can fall by {gain:.2g}. {result.message}",
                )
    if result.status is cd.Status.DIVERGED or (
        result.status is cd.Status.NO_MINIMISER and problem.well_posed
    ):
        return "false status", result.message
    return str(result.status), result.message
