"""`check_penalty`."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from compositecd.arrays import Array, count
from compositecd.blocks import partition
from compositecd.engine.state import LONGEST_STEP, SHORTEST_STEP
from compositecd.penalties.base import GroupPenalty, On, Penalty, Sum
from compositecd.penalties.separable import FAR, NO_STEP
from compositecd.testing.compiled import as_solved, require_agreement

_TRIALS = 150
_EXTREMES = (
    (SHORTEST_STEP, 1.0), (NO_STEP, 1.0), (1e13, 1.0), (1e13, 1e13), (1e30, 1e20), (1e100, FAR),
    (LONGEST_STEP, 1.0), (LONGEST_STEP, FAR),
)  # fmt: skip
"""Steps, with sizes of v, that projections and the duality gap use."""
_SHARES = np.geomspace(1e-5, 1.0, 11)


def check_penalty(penalty: Penalty, size: int = 1, *, scale: float = 1.0, seed: int = 0) -> None:
    """Raise AssertionError, with a counterexample, if a penalty's methods disagree with `value`.

    It checks `prox` against a search, and `slopes` and `convex`; that compiled code agrees with
    Python; and that `value` and `prox` survive the solver's extremes. Each term of a sum is
    checked.

    Args:
        penalty: A scalar or group penalty.
        size: The number of coordinates that it acts on, which groups and weights must fit.
        scale: A typical size of x. Points from a thousandth to a hundred times that are tried.
        seed: Seeds the choice of points.
    """
    if not isinstance(penalty, Penalty):
        raise TypeError(f"penalty must be an instance of a cd.Penalty subclass, not {penalty!r}")
    size, rng = count("size", size), np.random.default_rng(seed)
    if isinstance(penalty, Sum):
        for term in (penalty.left, penalty.right):
            check_penalty(term, size, scale=scale, seed=seed)
        return
    if isinstance(penalty, On):
        chosen = np.arange(size)[penalty.indices]
        check_penalty(penalty.penalty, np.size(chosen), scale=scale, seed=seed)
        return
    shapes: list[Any] = [None] * size
    if isinstance(penalty, GroupPenalty):
        groups = size if penalty.groups is None else penalty.groups
        shapes = np.diff(partition("groups", groups, size).starts).tolist()
    tried = []
    with np.errstate(all="ignore"):
        for trial in range(_TRIALS):
            i = trial % len(shapes) if len(shapes) <= _TRIALS else int(rng.integers(len(shapes)))
            length = scale * 10 ** rng.uniform(-3, 2)
            v, other = (length * rng.standard_normal(shapes[i]) for _ in range(2))
            if penalty.convex:
                _check_convex(penalty, v, other, i)
            x = _check_prox(penalty, v, 10 ** rng.uniform(-2, 2), i, rng)
            if type(penalty).slopes is not Penalty.slopes:
                _check_slopes(penalty, x, 1e-7 * (abs(x) or length), i)
            tried.append((v, i))
        require_agreement(penalty, "value", tried)
        require_agreement(penalty, "prox", [(v, 0.37, i) for v, i in tried])
        require_agreement(penalty, "slopes", tried)
        _check_extremes(penalty, tried[:12])


def _check_extremes(penalty: Penalty, points: list[tuple[Any, int]]) -> None:
    value, prox = as_solved(penalty, "value"), as_solved(penalty, "prox")
    for point, i in points:
        length = float(np.abs(point).max())
        value(2.0 * FAR / length * point, i)
        for step, size in _EXTREMES if penalty.exact else ():
            v = point if size == 1.0 else size / length * point
            x = prox(copy.copy(v), step, i)
            call = f"{type(penalty).__name__}.prox({_shown(v)}, {step!r}, {i}) returns {_shown(x)}"
            if np.isnan(x).any():
                raise AssertionError(f"{call}; a solve does use such steps")
            if step <= NO_STEP:
                stays = not value(v, i) < math.inf or np.abs(x - v).max() <= 1e-6 * length
                if not (stays and value(x, i) < math.inf):
                    raise AssertionError(
                        f"{call}, but so short a step must give the nearest point where value is "
                        "finite"
                    )


def _check_convex(penalty: Penalty, a: Any, b: Any, i: int) -> None:
    low, middle, high = (penalty.value(x, i) for x in (a, 0.5 * (a + b), b))
    if middle > 0.5 * (low + high) + 1e-9 * (abs(low) + abs(high)) + 1e-14:
        raise AssertionError(
            f"{type(penalty).__name__} is not convex: value(x, {i}) is {low:.8g} at {_shown(a)} "
            f"and {high:.8g} at {_shown(b)}, but {middle:.8g} halfway; set convex = False on the "
            "class, and write its prox"
        )


def _check_prox(penalty: Penalty, v: Any, step: float, i: int, rng: np.random.Generator) -> Any:
    def cost(x: Any) -> float:
        return penalty.value(x, i) + float(np.sum(np.square(x - v))) / (2 * step)

    x = penalty.prox(copy.copy(v), step, i)
    call = f"{type(penalty).__name__}.prox({_shown(v)}, {step!r}, {i}) returns {_shown(x)}"
    if x is None or np.shape(x) != np.shape(v):
        raise AssertionError(f"{call}, which does not have the shape of v")
    if not math.isfinite(claimed := cost(x)):
        raise AssertionError(f"{call}, where value is {penalty.value(x, i)}")
    best, least = x, claimed
    for rival in _rivals(x, v, rng):
        if (found := cost(rival)) < least:
            best, least = rival, found
    if least < claimed - 1e-8 * (abs(claimed) + abs(penalty.value(x, i))) - 1e-14:
        raise AssertionError(
            f"{call}, where value(x) + |x - v|²/(2·step) is {claimed:.10g}; "
            f"but at {_shown(best)} it is {least:.10g}"
        )
    return x


def _rivals(x: Any, v: Any, rng: np.random.Generator) -> Iterator[Any]:
    """Points along the line from 0 through v, and around x at many distances."""
    for share in np.linspace(-1.0, 2.0, 61).tolist():
        yield share * v
    length = max(np.abs(x).max(), np.abs(v).max(), np.abs(x - v).max())
    scattered: Array = length * rng.standard_normal((3, *np.shape(v)))
    for direction in (v - x, x, *scattered, *(each * (x != 0) for each in scattered[:2])):
        for share in _SHARES.tolist():
            yield x + share * direction
            yield x - share * direction


def _check_slopes(penalty: Penalty, x: float, step: float, i: int) -> None:
    here = penalty.value(x, i)
    for side, claimed in zip((-1, 1), penalty.slopes(x, i), strict=True):
        near, far = (
            side * (penalty.value(x + side * k * step, i) - here) / (k * step) for k in (1, 9)
        )
        if abs(claimed - near) > 1e-3 * abs(near) + 2 * abs(far - near) + 1e-14 * abs(here) / step:
            if math.isfinite(claimed) or abs(far - near) < 0.1 * abs(near):
                raise AssertionError(
                    f"{type(penalty).__name__}.slopes({x!r}, {i}) gives {claimed:.8g} on the "
                    f"{'left' if side < 0 else 'right'}, but the slope of value there is {near:.8g}"
                )


def _shown(x: Any) -> str:
    return repr(np.asarray(x).tolist())
