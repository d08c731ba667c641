"""The spot check that each solve gives a user's penalty."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import Partition, combine, inner, times
from compositecd.penalties.claims import claims, with_strength

_DEEP = 1.7e-6 * 6.0 ** np.arange(1, 15)  # The lengths of v to try, in a few places.
_BROAD = np.array([0.7, -4e3])  # And in many.
_MOST_PLACES = 1024
_MOST_SIZES = 8


@attrs.frozen(eq=False)
class _Nonconvex(jit.Part):
    """A penalty that does not say that it is nonconvex, but is."""

    term: Any

    convex = False
    exact = True

    def value(self, x: Any, i: int) -> Any:
        return self.term.value(x, i)

    def prox(self, v: Any, step: float, i: int) -> Any:
        return self.term.prox(v, step, i)

    def slopes(self, x: float, i: int) -> Any:
        return self.term.slopes(x, i)

    def derivatives(self, x: Array, i: int, gradient: Array, hessian: Array) -> Any:
        return self.term.derivatives(x, i, gradient, hessian)


def audited(penalty: Any, size: int) -> Any:
    """The penalty, marked if it is nonconvex. Raises if its prox is wrong."""
    rays = [(1.0, 0), (-1.0, 0), (1.0, size - 1), (-1.0, size // 2)]
    return _audit(penalty, rays, [(1.0, np.arange(size))])


def audited_group(penalty: Any, blocks: Partition) -> Any:
    def direction(size: int) -> Any:
        return np.cos(np.arange(1.0, size + 1))

    sizes = np.diff(blocks.starts)
    rays = [(direction(sizes[i]), i) for i in (0, blocks.n - 1)]
    alike = [(direction(k), np.flatnonzero(sizes == k)) for k in np.unique(sizes)[:_MOST_SIZES]]
    if claims(penalty, "radii"):
        radii = np.asarray(penalty.radii(blocks.n), float)
        if radii.shape != (blocks.n,):
            raise ValueError(f"{type(penalty).__name__}.radii must give one for each group")
        for ray, i in rays:
            v = ray * (0.999 * min(max(radii[i], 0.0), 1e50) / np.linalg.norm(ray))
            _require(penalty, "radii", not np.any(penalty.prox(v, 1.0, i)))
    return _audit(penalty, rays, alike)


def _audit(penalty: Any, rays: list[tuple[Any, int]], sweeps: list[tuple[Any, Array]]) -> Any:
    """Each ray is a direction and one i to probe in depth. A sweep tries its own at many."""
    jit.spot_check(penalty, "value", lambda: _samples(sweeps))
    _audit_claims(penalty, sweeps)
    compiled = penalty.compiled
    most = _MOST_PLACES if compiled else _MOST_PLACES // 64
    probes = [(ray, np.array([i]), _DEEP if compiled else _DEEP[1::2]) for ray, i in rays]
    probes += [(ray, at[:: math.ceil(len(at) / most)].copy(), _BROAD) for ray, at in sweeps]
    convex = penalty.convex
    with np.errstate(all="ignore"):
        for direction, places, lengths in probes:
            bent, i, length, step = _inspect(penalty, direction, places, lengths, penalty.exact)
            convex = convex and not bent
            if step:
                raise ValueError(_complaint(penalty, length * direction, step, i))
    if not (convex or penalty.exact):
        raise TypeError(f"{type(penalty).__name__} is not convex, so it must define prox")
    return penalty if convex or not penalty.convex else _Nonconvex(penalty)


def _audit_claims(penalty: Any, sweeps: list[tuple[Any, Array]]) -> None:
    if claims(penalty, "nonnegative"):
        held = (penalty.value(x, i) >= penalty.value(0 * x, i) == 0 for x, i in _samples(sweeps))
        _require(penalty, "nonnegative", all(held))
    if claims(penalty, "proportional") and hasattr(penalty, "strength"):
        stronger = with_strength(penalty, 3 * penalty.strength)
        pairs = ((stronger.value(x, i), 3 * penalty.value(x, i)) for x, i in _samples(sweeps))
        _require(penalty, "proportional", all(math.isclose(*pair) for pair in pairs))


def _require(penalty: Any, claim: str, holds: bool) -> None:
    if not holds:
        name = type(penalty).__name__
        raise ValueError(f"{name} declares `{claim}`, but its value or prox disagrees: remove that")


def _samples(sweeps: list[tuple[Any, Array]]) -> Iterator[tuple[Any, int]]:
    for direction, places in sweeps:
        for i in {*places[:3].tolist(), int(places[len(places) // 2]), int(places[-1])}:
            yield from ((length * direction, i) for length in (0.7, -2.9))


def _complaint(penalty: Any, v: Any, step: float, i: int) -> str:
    name, x = type(penalty).__name__, penalty.prox(copy.copy(v), step, i)
    call = f"{name}.prox({v}, {step:g}, {i}) returns {x}"
    if penalty.value(x, i) == math.inf:
        return (
            f"{call}, where {name}.value is infinite; if that is rounding error, give value's "
            "test a little slack"
        )
    return (
        f"{call}, which does not minimise {name}.value(x, {i}) + (x - v)²/(2·step); "
        "compositecd.testing.check_penalty tests it further"
    )


@jit.kernel
def _inspect(
    penalty: Any, direction: Any, places: Array, lengths: Array, has_prox: bool
) -> tuple[bool, int, float, float]:
    """Whether it is concave along the ray, and the i, length and step (or 0) of a bad prox."""
    bent = False
    for place in places:
        i = int(place)
        for k in range(len(lengths)):
            length, step = float(lengths[k]), 0.37 * 5.0 ** (k % 3 - 1)
            v = times(direction, length)
            low, high = penalty.value(times(v, 0.0), i), penalty.value(times(v, 2.0), i)
            slack = 1e-9 * (abs(low) + abs(high)) + 1e-14
            bent = bent or penalty.value(v, i) > 0.5 * (low + high) + slack
            if has_prox:
                if not _minimises(penalty, penalty.prox(times(v, 1.0), step, i), v, step, i):
                    return bent, i, length, step
    return bent, 0, 0.0, 0.0


def _minimises(penalty: Any, x: Array, v: Array, step: float, i: int) -> bool:
    if isinstance(v, np.ndarray):
        if len(x) != len(v):
            raise ValueError("a group penalty's prox must return as many entries as v has")
    away = combine(v, -1.0, x)
    here = step * penalty.value(x, i)
    if not here < math.inf:
        return False
    slack = 1e-9 * (abs(here) + inner(away, away)) + 1e-14 * step
    for share in (1e-2, -1e-2):
        for move in (times(away, share), times(x, share), times(v, share)):
            gain = here - step * penalty.value(combine(x, 1.0, move), i) + inner(move, away)
            if gain - 0.5 * inner(move, move) > slack:
                return False
    return True
