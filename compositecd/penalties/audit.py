"""The spot check that each solve gives a user's penalty."""

import copy
import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import Partition, combine, inner, times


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
    return _audit(penalty, [(1.0, 0), (-1.0, 0), (1.0, size - 1), (-1.0, size // 2)])


def audited_group(penalty: Any, blocks: Partition) -> Any:
    sizes = [(len(blocks.block(i)), i) for i in (0, blocks.n - 1)]
    return _audit(penalty, [(np.cos(np.arange(1.0, size + 1)), i) for size, i in sizes])


def _audit(penalty: Any, rays: list[tuple[Any, int]]) -> Any:
    name = type(penalty).__name__
    convex = penalty.convex
    with np.errstate(all="ignore"):
        for direction, i in rays:
            bent, length, step = _inspect(penalty, direction, i, penalty.exact)
            convex = convex and not bent
            if step:
                v = length * direction
                x = penalty.prox(copy.copy(v), step, i)
                if penalty.value(x, i) == math.inf:
                    raise ValueError(
                        f"{name}.prox({v}, {step:g}, {i}) returns {x}, where {name}.value is "
                        "infinite; if that is rounding error, give value's test a little slack"
                    )
                raise ValueError(
                    f"{name}.prox({v}, {step:g}, {i}) returns {x}, which "
                    f"does not minimise {name}.value(x, {i}) + (x - v)²/(2·step); "
                    "compositecd.testing.check_penalty tests it further"
                )
    if not (convex or penalty.exact):
        raise TypeError(f"{name} is not convex, so it must define prox")
    return penalty if convex or not penalty.convex else _Nonconvex(penalty)


@jit.kernel
def _inspect(penalty: Any, direction: Any, i: int, has_prox: bool) -> tuple[bool, float, float]:
    """Whether it is concave along the ray, and a length and step where its prox fails, or zeros."""
    bent = False
    length = 1.7e-6
    for k in range(14 if penalty.compiled else 7):
        length *= 6.0 if penalty.compiled else 36.0
        v = times(direction, length)
        low, high = penalty.value(times(v, 0.0), i), penalty.value(times(v, 2.0), i)
        slack = 1e-9 * (abs(low) + abs(high)) + 1e-14
        bent = bent or penalty.value(v, i) > 0.5 * (low + high) + slack
        step = 0.37 * 5.0 ** (k % 3 - 1)
        if has_prox and not _minimises(penalty, penalty.prox(times(v, 1.0), step, i), v, step, i):
            return bent, length, step
    return bent, 0.0, 0.0


def _minimises(penalty: Any, x: Array, v: Array, step: float, i: int) -> bool:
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
