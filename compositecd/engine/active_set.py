"""The coordinates that a Newton step moves: those where h is smooth, or is about to be."""

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array
from compositecd.blocks import LEAST_CONSTANT, bounded, combine, norm, take, times
from compositecd.engine.certificate import constant

_SLOPE, _CURVATURE, _LOW, _HIGH, _RADIAL, _GROUP, _ENTERS = range(7)


@attrs.frozen(eq=False)
class ActiveSet:
    """h on the coordinates `some`, to second order."""

    some: Array
    slopes: Array
    curvatures: Array
    """Of the scalar terms, where they are convex."""
    low: Array
    high: Array
    """Each coordinate's nearest kinks or bounds."""
    radial: Array
    """A group's direction from zero, where it has its kink."""
    groups: Array
    """Each coordinate's unit."""
    enters: Array
    """Whether it is still at a kink or a bound."""
    blocks: Any
    """The group terms' Hessian as a sparse matrix, or None."""

    @classmethod
    def at(
        cls, penalty: Any, x: Array, gradient: Array, errors: Array, constants: Array
    ) -> ActiveSet:
        """A coordinate enters if any gradient within `errors` of this one would move it."""
        fields, blocks = np.zeros((7, len(x))), None
        fields[_CURVATURE] = math.inf
        if penalty.grouped:
            import scipy.sparse

            room = int(np.square(np.diff(penalty.units.starts)).sum())  # Most is never touched.
            places, entries = np.empty((2, room), int), np.empty(room)
            used = _groups(penalty, x, gradient, errors, constants, fields, places, entries)
            blocks = scipy.sparse.csr_array((entries[:used], places[:, :used]), (len(x),) * 2)
        else:
            _scalars(penalty, x, gradient, errors, constants, fields)
        whole = cls(
            np.arange(len(x)),
            *fields[:_GROUP],
            fields[_GROUP].astype(int),
            fields[_ENTERS] > 0,
            blocks,
        )  # type: ignore[call-arg]
        return whole[whole.curvatures < math.inf]

    def __len__(self) -> int:
        return len(self.some)

    def __getitem__(self, which: Array) -> ActiveSet:
        *vectors, blocks = attrs.astuple(self, recurse=False)
        blocks = blocks if blocks is None else blocks[which][:, which]
        return ActiveSet(*(each[which] for each in vectors), blocks)  # type: ignore[call-arg]

    def joined(self, other: ActiveSet) -> ActiveSet:
        """With these other coordinates too, all in order."""
        (*own, blocks), (*more, _) = (attrs.astuple(each, recurse=False) for each in (self, other))
        if blocks is not None:
            import scipy.sparse

            blocks = scipy.sparse.block_diag([blocks, other.blocks], "csr")
        both = ActiveSet(*map(np.concatenate, zip(own, more, strict=True)), blocks)  # type: ignore[call-arg]
        return both[np.argsort(both.some)]

    def spread(self, values: Array, size: int) -> Array:
        """A vector on all coordinates, which is zero off these."""
        whole = np.zeros(size)
        whole[self.some] = values
        return whole

    def times(self, V: Array) -> Array:
        """h's Hessian times a vector, or each column of a matrix."""
        product: Array = (self.curvatures * V.T).T
        return product if self.blocks is None else product + self.blocks @ V

    def models(self, x: Array, move: Array) -> bool:
        """Whether h keeps its curvature along a move, as a norm near zero does not."""
        if self.blocks is None:
            return True
        moved, out = (np.bincount(self.groups, v * v) for v in (move, x))
        return bool((4 * moved <= out)[self.groups[self.blocks.diagonal() > 0]].all())

    def majorised(self) -> ActiveSet:
        """With each group as curved along itself as across, which for a norm is an upper bound."""
        import scipy.sparse

        own = self.blocks.diagonal()
        level = np.bincount(self.groups, own) / np.maximum(np.bincount(self.groups) - 1, 1)
        blocks = scipy.sparse.diags_array(level[self.groups], format="csr")
        alone = np.bincount(self.groups)[self.groups] == 1
        return attrs.evolve(self, blocks=blocks, radial=self.radial * alone)

    def reach(self, x: Array, move: Array) -> Array:
        """For each coordinate, the multiple of `move` at which it, or its group, meets a kink."""
        room = np.where(move > 0, self.high, self.low) - x
        shares = np.divide(room, move, np.full(len(x), math.inf), where=move != 0)
        return np.maximum(np.minimum(shares, self.vanishing(x, move)), 0.0)  # type: ignore[no-any-return]

    def vanishing(self, x: Array, move: Array) -> Array:
        """Likewise, the multiple at which its group has come back to zero."""
        if self.blocks is None:
            return np.full(len(x), math.inf)
        out, rate = (np.bincount(self.groups, self.radial * v)[self.groups] for v in (x, move))
        return np.divide(out, -rate, np.full(len(x), math.inf), where=rate < 0)  # type: ignore[no-any-return]

    def moved(self, x: Array, move: Array, share: float) -> Array:
        """x + share·move, with each coordinate or group stopped exactly at its first kink."""
        ends = np.where(move > 0, self.high, self.low)
        there = np.where(self.reach(x, move) <= share, ends, x + share * move)
        there = np.where(self.vanishing(x, move) <= share, 0.0, there)
        return np.clip(there, self.low, self.high)


def _piece(
    penalty: Any, j: int, x: float, partial: float, error: float, step: float, out: Array
) -> None:
    """Describe the scalar terms beside x, on the side to which it would move."""
    slope, curvature, low, high = penalty.piece(x, partial, step, j)
    if not curvature < math.inf:
        left, right = penalty.slopes(x, j)
        up, down = -(partial + right), partial + left
        if not max(up, down) + error > 0.0:
            return
        side, slope = (1.0, right) if up > down else (-1.0, left)
        beside = x + side * max(1e-9 * abs(x), 1e-200)
        _, curvature, low, high = penalty.piece(beside, -slope, step, j)
        curvature, out[_ENTERS, j] = curvature if curvature < math.inf else 0.0, 1.0
        low, high = (x, high) if side > 0.0 else (low, x)
    out[_SLOPE, j] += slope
    out[_CURVATURE, j], out[_LOW, j], out[_HIGH, j] = max(curvature, 0.0), low, high


@jit.kernel
def _scalars(
    penalty: Any, x: Array, gradient: Array, errors: Array, constants: Array, out: Array
) -> None:
    for j in range(len(x)):
        step = 1.0 / max(constants[j], LEAST_CONSTANT) if constants[j] > 0.0 else 1.0
        _piece(penalty, j, x[j], gradient[j], errors[j], step, out)


@jit.kernel
def _groups(
    penalty: Any, x: Array, gradient: Array, errors: Array, constants: Array, out: Array,
    places: Array, entries: Array,
) -> int:  # fmt: skip
    used = 0
    for u in range(penalty.count):
        unit = penalty.unit(u)
        here, slope, size = take(x, unit), take(gradient, unit), len(unit)
        step = 1.0 / bounded(constant(constants, unit), here, slope)
        steeper = times(slope, 1.0 + norm(take(errors, unit)) / (norm(slope) + 1e-300))
        there = penalty.prox(combine(here, -step, steeper), step, unit)
        for k in range(size):  # h is taken to second order just off any kink at zero.
            there[k] = there[k] if here[k] == 0.0 else here[k]
        slopes, bends, length = np.zeros(size), np.zeros((size, size)), norm(there)
        kinked = penalty.is_group(unit) and (
            length == 0.0 or penalty.derivatives(there, unit, slopes, bends)
        )
        if not norm(slopes) + abs(bends.sum()) < math.inf:  # As at the edge of a user's constraint.
            slopes, bends, kinked = np.zeros(size), np.zeros((size, size)), False
        for k in range(size):
            j = unit[k]
            if kinked and there[k] == 0.0:
                continue
            out[_SLOPE, j], out[_GROUP, j] = slopes[k], u
            error = errors[j] + 4.0 * EPSILON * abs(slopes[k])
            _piece(penalty.scalar, j, here[k], slope[k] + slopes[k], error, step, out)
            if kinked and there[k] > 0.0:
                out[_LOW, j] = max(out[_LOW, j], 0.0)
            elif kinked:
                out[_HIGH, j] = min(out[_HIGH, j], 0.0)
            if penalty.is_group(unit):
                out[_RADIAL, j] = there[k] / length if norm(slopes) > 0.0 else 0.0
                out[_ENTERS, j] += here[k] == 0.0 and (kinked or norm(here) == 0.0)
                for m in range(size):
                    places[0, used], places[1, used], entries[used] = j, unit[m], bends[k, m]
                    used += 1
    return used
