"""Several terms as one part, which is all that compiled code takes."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import Partition
from compositecd.penalties import numeric


def one_scalar_term(scalars: Sequence[tuple[Any, Array | None]], size: int) -> tuple[Any, bool]:
    """The sum of an `Expansion`'s scalar terms, or None, and whether its prox is exact."""
    combined, exact = None, True
    covered = np.zeros(size if len(scalars) > 1 else 0, bool)
    for term, position in scalars:
        exact = exact and term.exact
        here = True if position is None or not len(covered) else position >= 0
        shape = _Placed if term.convex else _PlacedNonconvex
        placed = term if position is None else shape(term, position)
        if combined is None:
            combined = placed
        elif (covered & here).any():
            if not (combined.convex and term.convex):
                raise ValueError(
                    "a nonconvex penalty can share its coordinates only with L1, L2, "
                    "ElasticNet and bounds; write the sum as one Penalty with its own prox"
                )
            combined, exact = _Overlap(combined, placed), False
        else:
            pair = _Apart if combined.convex and term.convex else _ApartNonconvex
            combined = pair(combined, placed, covered.copy())
        covered |= here
    return combined, exact


def one_group_term(groups: Sequence[tuple[Any, Partition]]) -> tuple[Any, Partition]:
    """The sum of an `Expansion`'s group terms, and all their groups in turn."""
    (penalty, blocks), *others = groups
    for other, more in others:
        penalty = _GroupPair(penalty, other, blocks.n)
        starts = np.append(blocks.starts, blocks.starts[-1] + more.starts[1:])
        blocks = Partition(np.append(blocks.members, more.members), starts)
    return penalty, blocks


@attrs.frozen(eq=False)
class _Placed(jit.Part):
    term: Any
    position: Array

    convex = True

    def value(self, x: float, i: int) -> Any:
        return self.term.value(x, self.position[i]) if self.position[i] >= 0 else 0.0

    def prox(self, v: float, step: float, i: int) -> Any:
        return self.term.prox(v, step, self.position[i]) if self.position[i] >= 0 else v

    def slopes(self, x: float, i: int) -> Any:
        if self.position[i] < 0:
            return 0.0, 0.0
        left, right = self.term.slopes(x, self.position[i])
        return float(left), float(right)


class _PlacedNonconvex(_Placed):
    convex = False


@attrs.frozen(eq=False)
class _Apart(jit.Part):
    left: Any
    right: Any
    is_left: Array

    convex = True

    def value(self, x: float, i: int) -> Any:
        return self.left.value(x, i) if self.is_left[i] else self.right.value(x, i)

    def prox(self, v: float, step: float, i: int) -> Any:
        return self.left.prox(v, step, i) if self.is_left[i] else self.right.prox(v, step, i)

    def slopes(self, x: float, i: int) -> Any:
        return self.left.slopes(x, i) if self.is_left[i] else self.right.slopes(x, i)


class _ApartNonconvex(_Apart):
    convex = False


@attrs.frozen(eq=False)
class _Overlap(jit.Part):
    left: Any
    right: Any

    convex = True

    def value(self, x: float, i: int) -> Any:
        return self.left.value(x, i) + self.right.value(x, i)

    def prox(self, v: float, step: float, i: int) -> float:
        return numeric.prox(self, v, step, i)

    def slopes(self, x: float, i: int) -> Any:
        a, b = self.left.slopes(x, i), self.right.slopes(x, i)
        return float(a[0] + b[0]), float(a[1] + b[1])


@attrs.frozen(eq=False)
class _GroupPair(jit.Part):
    left: Any
    right: Any
    count: int

    def value(self, x: Array, i: int) -> Any:
        return self.left.value(x, i) if i < self.count else self.right.value(x, i - self.count)

    def prox(self, v: Array, step: float, i: int) -> Any:
        if i < self.count:
            return self.left.prox(v, step, i)
        return self.right.prox(v, step, i - self.count)

    def derivatives(self, x: Array, i: int, gradient: Array, hessian: Array) -> Any:
        if i < self.count:
            return self.left.derivatives(x, i, gradient, hessian)
        return self.right.derivatives(x, i - self.count, gradient, hessian)
