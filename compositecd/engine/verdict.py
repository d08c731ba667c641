"""From the last certificate to a status and its message."""

import math

from compositecd.engine.certificate import Certificate
from compositecd.engine.monitor import Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Status


def judge(
    problem: Problem, certificate: Certificate, tol: float, stop: Stop | None
) -> tuple[Status, str]:
    """`certificate` must cover all coordinates. Only it can make a solve a success."""
    interrupted = stop is not None and stop.status is Status.STOPPED
    met = certificate.distance(tol) <= 1
    reason = None if interrupted else problem.escape(certificate)
    if reason is not None:
        advice = "Check the data, or add L2 or bounds."
        return Status.NO_MINIMISER, f"f has no minimiser: {reason}. {advice}"
    if met and certificate.rounding == math.inf:  # Any gap is within that.
        return Status.DIVERGED, (
            "Diverged: x is too large to be checked in floating point; rescale the data, or "
            "start nearer to zero."
        )
    sign = "≤" if met else ">"
    if certificate.gap is None:
        evidence = f"optimality residual {certificate.residual:.2g} {sign} tol = {tol:.2g}"
    else:
        allowed = tol * certificate.scale + certificate.rounding
        evidence = f"duality gap {certificate.gap:.2g} {sign} {allowed:.2g}, for tol = {tol:.2g}"
    if not met:
        assert stop is not None
        return stop.status, f"{str(stop.status).capitalize()}: {stop.reason} ({evidence})."
    if problem.convex:
        return Status.CONVERGED, f"Converged: {evidence}."
    why = problem.oracle.caveat or "g is not declared convex"
    why = why if problem.penalty_convex else "h is nonconvex"
    return Status.CONVERGED, (
        f"Converged: {evidence}. As {why}, x is a coordinate-wise stationary point, "
        "which may not be the global minimiser."
    )
