"""Tries to refute a claim with NumPy and SciPy alone, sharing no code with the solver."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.fuzz.exact import EPS, Exact
from benchmarks.fuzz.losses import Long
from benchmarks.fuzz.newton import descend, minimise_model
from benchmarks.fuzz.problem import HUGE


@dataclass
class Claim:
    """What the solver says of the point v, which is x and then the intercepts."""

    v: np.ndarray
    fun: float | None
    gap: float | None
    status: str
    message: str = ""
    duals: np.ndarray | None = None


def _hinge(f, duals):
    """Finds the rows on the margin from the dual, then puts them there in the primal."""
    rows, cost = f.loss.sign[:, None] * f.long, f.loss.weights.astype(float)
    short, zeros = rows.astype(float), np.zeros(len(cost))
    duals = np.clip(duals, 0, cost)
    for _ in range(2):
        duals = minimise_model(duals, rows @ (duals @ rows) - 1, short.T, zeros, zeros, cost, 60)
    w, on = duals @ rows, (duals > 0) & (duals < cost)
    if on.any():
        inverse = np.linalg.pinv(short[on])
        for _ in range(3):
            w = w + inverse @ (1 - rows[on] @ w)
    return [(w * (1 + Long(nudge))).astype(float) for nudge in (0, 1e-15, 1e-14, 1e-13)]


def _coordinate_moves(f, v):
    """Short moves along single coordinates, since with MCP the promise is only local."""
    strength, u = f.problem.strength, v * f.spread
    slope, bend = f.loss.derivatives(f.predictions(v))
    tilt = np.sign(u) * np.maximum(strength - np.abs(u) / 3, 0) * f.spread
    # A huge cell's curvature would shorten the step to nothing.
    clean = ~np.isin(f.rows, f.problem.outlying)
    for kept in [clean] if clean.all() else [clean, True]:
        slopes, bends = (slope * kept) @ f.long + tilt, np.maximum((bend * kept) @ f.A**2, 1e-300)
        pulls = np.sign(slopes) * np.maximum(np.abs(slopes) - (v == 0) * strength * f.spread, 0)
        for j in np.argsort(-(pulls**2) / bends)[:3]:
            for share in (1e-3, 1e-5, 1e-7):
                trial = v.copy()
                trial[j] -= share * pulls[j] / bends[j]
                yield trial


def _easier(f, v):
    """Nearby problems, whose answers may lie past what stops Newton steps on f."""
    problem = f.problem
    if len(f.groups) and problem.root is None:  # Steps are short near a norm's kink.
        problem = replace(problem, penalty="ridge", strength=1e-3 * problem.strength)
        yield Exact(problem)
    # A huge cell either does no harm, or pins its column's coefficient near zero.
    rows = problem.outlying if problem.loss != "squared" else ()
    for count in range(len(rows) + bool(rows)):
        for pinning in itertools.combinations(rows, count):
            easier = Exact(problem, without=rows)
            pinned = (np.abs(f.A[np.isin(f.rows, pinning)]) >= HUGE).any(axis=0)
            easier.lower, easier.upper = np.where(pinned, v, f.lower), np.where(pinned, v, f.upper)
            yield easier


def best_rival(f, claim, enough):
    """The lowest point that can be found, to within about `enough`."""
    if f.problem.penalty == "mcp":
        return min(_coordinate_moves(f, claim.v), key=f.value)
    if f.problem.loss == "hinge":
        return min(_hinge(f, claim.duals), key=f.value)
    best = descend(f, claim.v, enough)
    for easier in _easier(f, best):
        start = descend(easier, best, enough, steps=6)
        if np.isfinite(f.value(start)):
            best = min(best, descend(f, start, enough, steps=20), key=f.value)
    return best


def _below_rank(f, v, rival):
    """How much of the fall from v to its rival may be owed to what `lstsq` takes for zero."""
    slope, bend = f.loss.derivatives(f.predictions(rival))
    weights = f.problem.weights[f.rows] / (f.problem.weights.sum() or 1.0)
    kept = ~(np.isin(f.rows, f.problem.outlying) & (bend < 1e-12 * weights))
    roots, on = np.sqrt(weights[kept]), f.l2 == 0
    A = roots[:, None] * f.A[kept][:, on]
    if not A.any():
        return 0.0
    sizes = np.linalg.norm(A, axis=0)
    values = np.linalg.svd(A / np.where(sizes > 0, sizes, 1.0), compute_uv=False)
    dropped = values[values < 2 * EPS * max(A.shape) * values[0]].max(initial=0.0)
    slopes = np.maximum(np.abs(slope), np.abs(f.loss.derivatives(f.predictions(v))[0]))
    pull = np.linalg.norm((slopes[kept] / roots).astype(float))
    return dropped * pull * np.linalg.norm(sizes * (rival - v)[on])


def refute(f, claim, has_minimiser):
    """A fault and its evidence, or None."""
    problem, success = f.problem, claim.status == "converged"
    if claim.status == "diverged" and not problem.method:
        return "false status", "default settings diverged"
    if claim.status == "no minimiser" and has_minimiser:
        return "false status", "there is a minimiser"
    # A `Function` has no rows to check, and claims only to be near its infimum.
    if success and has_minimiser is False and f.problem.front != "function":
        return "false status", "f falls for ever along some direction"
    if not success and claim.gap is None:
        return None
    g, h, error = f.measure(claim.v)
    value, gap = g + h, np.inf if claim.gap is None else claim.gap
    if not np.isfinite(value):
        return ("wrong value", f"f is {value}") if success or np.isfinite(gap) else None
    allowed = problem.tol * abs(value) if success else np.inf
    rival = best_rival(f, claim, 1e-4 * min(gap, allowed, abs(value)))
    # A float64 cannot be nearer to f than its last place.
    fun, last = (value, 0.0) if claim.fun is None else (claim.fun, EPS * abs(value))
    *parts, doubt = f.measure(rival)
    fall = value - sum(parts) - error - doubt
    fall = fall if fall == fall else -np.inf
    if fall > 0 and max(fall, fall + fun - value) > min(gap, allowed):
        fall -= _below_rank(f, claim.v, rival)
    evidence = f"f = {float(value):.6g} can fall by {float(fall):.2g}"
    if fall > allowed and fall > f.floor(g, h):
        return "false success", evidence
    if not gap >= max(fall, 0):
        return "false gap", f"{evidence}, but the gap is {gap:.2g}"
    off = f"fun is {float(fun - value):.2g} from f"
    if fall + (fun - value) - last > gap:
        return "false gap", f"{evidence} and {off}, but the gap is {gap:.2g}"
    miss = abs(fun - value) - error - last
    if success and not miss <= (max(1e-9 * abs(value), f.floor(g, h)) if gap == np.inf else gap):
        return "wrong value", f"{off} = {float(value):.6g}, and the gap is {claim.gap}"
    return None
