"""From the last certificate to a status and its message."""

import math

import numpy as np

from compositecd.arrays import Array
from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status
from compositecd.engine.tables import label

TOO_LARGE = (
    "x is too large to be checked in floating point; rescale the data, or start nearer to zero"
)
_NAMED = 6  # Columns.


def judge(
    problem: Problem, certificate: Certificate, tol: float, stop: Stop | None
) -> tuple[Status, str]:
    """`certificate` must cover all coordinates. Only it can make a solve a success."""
    if stop is not None and stop.status is Status.NO_MINIMISER:
        reason: str | None = stop.reason
    else:
        interrupted = stop is not None and stop.status is Status.STOPPED
        reason = None if interrupted else problem.recession(certificate)
    if reason is not None:
        advice = "Check the data, or add L2 or bounds."
        return Status.NO_MINIMISER, f"f has no minimiser: {reason}. {advice}"
    met = problem.proves(certificate, tol)
    if (
        not met
        and certificate.rounding == math.inf
        and not (stop and stop.status is Status.STOPPED)
    ):
        return Status.DIVERGED, f"Diverged: {TOO_LARGE}."
    evidence = _evidence(certificate, tol, met)
    if not met:
        stop = stop or Stop(Status.STALLED, "no step lowers f any further")
        return stop.status, f"{str(stop.status).capitalize()}: {stop.reason} ({evidence})."
    if problem.convex:
        return Status.CONVERGED, f"Converged: {evidence}."
    why = problem.oracle.caveat or "g is not declared convex"
    why = why if problem.penalty_convex else "h is nonconvex"
    return Status.CONVERGED, (
        f"Converged: {evidence}. As {why}, x is a coordinate-wise stationary point, "
        "which may not be the global minimiser."
    )


def _evidence(certificate: Certificate, tol: float, met: bool) -> str:
    error = certificate.estimate if certificate.gap is None else certificate.gap
    if error is None or error == math.inf:
        residual = f"optimality residual {certificate.residual:.2g}"
        if certificate.residual <= tol and not met:
            return f"{residual}, but no bound on f - f*"
        return f"{residual} {'<=' if met else '>'} tol = {tol:.2g}"
    what = "an estimate, not a bound, puts f - f* at" if certificate.gap is None else "duality gap"
    allowed = certificate.allowed(tol)
    return (
        f"{what} {error:.2g} {'<=' if error <= allowed else '>'} {allowed:.2g}, for tol = {tol:.2g}"
    )


def cause(problem: Problem, certificate: Certificate, flattest: Array | None) -> str:
    """What keeps float64 from proving the answer. `flattest` is a valley's direction."""
    oracle = problem.oracle
    columns = oracle.shape[0]

    def name(j: int) -> str:
        return "the intercept" if j >= columns else label(oracle.names, j)

    if (cell := oracle.outlier()) is not None:
        row, column, value = cell
        return (
            f"float64 cannot resolve the other rows beside the cell of {value:.3g} at row {row}, "
            f"in the column of {name(column)}; if it is a code for a missing value, replace it"
        )
    if flattest is not None:
        sizes = np.abs(flattest).reshape(-1, math.prod(oracle.shape[1:])).max(axis=1)
        large = np.flatnonzero(sizes > 1e-2 * sizes.max())
        names = ", ".join(map(name, large[:_NAMED].tolist())) + ", ..." * (len(large) > _NAMED)
        return (
            f"the columns of {names} are too nearly collinear for float64; centre or rescale "
            "them, drop one, add L2, or loosen tol"
        )
    unit = "block" if problem.penalty.grouped else "coordinate"
    where = f"{unit} {certificate.worst}"
    return f"rounding error hides any further fall in f, most along {where}; loosen tol"
