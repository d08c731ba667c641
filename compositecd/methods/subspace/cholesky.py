"""A Cholesky factor that follows a changing set of coordinates."""

import math

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.blocks import dot

_DPOTRF, _DTRSM, _DSYRK = map(jit.Fortran, ("dpotrf", "dtrsm", "dsyrk"))
_LOWER, _RIGHT, _PLAIN, _TRANSPOSED = map(ord, "LRNT")
RIDGES = (1e-11, 1e-4)
"""They let a singular Hessian be factorised, or a rounded one."""
_LEAVING, _GONE = -2, -1  # Members whose rows have yet to be rotated out, and have been.
_DRIFT = 0.25  # A factor still serves after h's curvature has changed by this share.
_ROTATION = 7.0  # Rotating a row out of the last k costs this times k², in LAPACK's operations.


@jit.record
class Factor(jit.Record):
    """R, with RᵀR the Hessian on `members` plus the diagonal `bends`."""

    upper: Array
    members: Array
    bends: Array
    failed: Array
    count: int = 0
    """Set it to 0 when the Hessian changes."""
    made: int = 0
    """How many rows the last `follow` had to factorise."""

    @classmethod
    def of(cls, capacity: int) -> Factor:
        members, bends = np.empty(capacity, int), np.empty(capacity)
        return cls(np.empty((0, 0)), members, bends, np.empty(1, np.int32))

    def reserve(self, count: int) -> None:
        if count >= len(self.upper):
            kept, upper = self.count, np.empty(((count + count // 3 + 8) // 8 * 8 | 8,) * 2)
            upper[:kept, :kept] = self.upper[:kept, :kept]
            self.upper = upper

    def renumber(self, positions: Array) -> None:
        """The Hessian has shrunk to these rows, in order. Other members will be removed."""
        lookup = np.full(len(self.members) + 2, _LEAVING)
        lookup[positions], lookup[_GONE] = np.arange(len(positions)), _GONE
        self.members[: self.count] = lookup[self.members[: self.count]]

    def follow(self, hessian: Array, free: Array, bends: Array) -> bool:
        """Become the factor for `free`, in which members that stay come first and in order.

        Returns whether that succeeded. It may have to drop negative `bends`.
        """
        kept = self._shrink(free, bends)
        if kept and self._extend(hessian, free, bends, kept, RIDGES[0]):
            return True
        for ridge in RIDGES:
            if self._extend(hessian, free, bends, 0, ridge):
                self.count *= ridge == RIDGES[0]  # Only an accurate factor is worth keeping.
                return True
            for a in range(len(free)):  # A concave h lies below its tangent, which still descends.
                bends[a] = max(bends[a], 0.0)
        return False

    def _shrink(self, free: Array, bends: Array) -> int:
        """Keep as many leading members as pays, less those that have left. Returns how many."""
        members, upper = self.members, self.upper
        cut = kept = 0
        best = gone = linear = square = 0.0
        for a in range(self.count):
            if kept < len(free) and free[kept] == members[a]:
                if abs(self.bends[a] - bends[kept]) > _DRIFT * abs(bends[kept]):
                    break
                kept += 1
                rotated = a * (a * gone - linear) + square  # Σ(a − d)² over each d that leaves.
                saved = kept * kept * (kept / 3 + 4) - _ROTATION * rotated
                if saved > best:
                    best, cut = saved, a + 1
            elif members[a] != _GONE:
                members[a] = _LEAVING
                gone, linear, square = gone + 1, linear + 2 * a, square + a * a
        sources, unused, kept = np.empty(cut, np.uint32), np.zeros(cut), 0
        for a in range(cut):
            if members[a] == _LEAVING:
                self.remove(a, cut, unused)
            elif members[a] != _GONE:
                sources[kept] = a
                kept += 1
        for a in range(kept if kept < cut else 0):
            row, out = upper[sources[a]], upper[a]
            for b in range(a, kept):
                out[b] = row[sources[b]]
            self.bends[a] = self.bends[sources[a]]
        return kept

    def _extend(self, hessian: Array, free: Array, bends: Array, kept: int, ridge: float) -> bool:
        upper, count, width = self.upper, len(free), self.upper.shape[1]
        for a in range(count):
            row, out, self.members[a] = hessian[free[a]], upper[a], free[a]
            for b in range(max(a, kept), count):
                out[b] = row[np.uint64(free[b])]
            if a >= kept:
                out[a], self.bends[a] = out[a] * (1.0 + ridge) + bends[a], bends[a]
        new, beside, corner = count - kept, upper[0, kept:], upper[kept, kept:]
        if kept and new:
            _DTRSM(_RIGHT, _LOWER, _TRANSPOSED, _PLAIN, new, kept, 1.0, upper, width, beside, width)
            _DSYRK(_LOWER, _PLAIN, new, kept, -1.0, beside, width, 1.0, corner, width)
        _DPOTRF(_LOWER, new, corner, width, self.failed)
        self.count, self.made = count if self.failed[0] == 0 else 0, new
        return self.count > 0

    def remove(self, gone: int, count: int, u: Array) -> None:
        """Rotate row `gone` into the later ones, and u with them."""
        for a in range(gone + 1, count):
            if self.members[a] == _GONE:
                continue
            row, spare = self.upper[a, a:count], self.upper[gone, a:count]
            length = math.sqrt(row[0] * row[0] + spare[0] * spare[0])
            cosine, sine = row[0] / length, spare[0] / length
            for b in range(len(row)):
                row[b], spare[b] = (
                    cosine * row[b] + sine * spare[b],
                    cosine * spare[b] - sine * row[b],
                )
            u[a], u[gone] = cosine * u[a] + sine * u[gone], cosine * u[gone] - sine * u[a]
        u[gone], self.members[gone] = 0.0, _GONE

    def push(self, slopes: Array, first: int, count: int, u: Array) -> None:
        """u += R⁻ᵀ`slopes`, which are zero before `first` and are left all zero."""
        for a in range(first, count):
            if slopes[a] != 0.0 and self.members[a] != _GONE:
                amount = slopes[a] / self.upper[a, a]
                _subtract(self.upper[a, a + 1 : count], amount, slopes[a + 1 : count])
                u[a] += amount
            slopes[a] = 0.0

    def descend(self, u: Array, count: int, step: Array) -> float:
        """Fill in `step` with −R⁻¹u, and return the curvature along it."""
        bent = 0.0
        for a in range(count - 1, -1, -1):
            step[a] = 0.0
            if self.members[a] != _GONE:
                later = dot(self.upper[a, a + 1 : count], step[a + 1 : count])
                step[a] = -(u[a] + later) / self.upper[a, a]
                bent += u[a] * u[a]
        return bent


def _subtract(a: Array, amount: float, out: Array) -> None:
    for k in range(len(a)):
        out[k] -= amount * a[k]
