"""An objective, prepared for one solve."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array
from compositecd.engine.certificate import Certificate, examine
from compositecd.objective import Objective
from compositecd.penalties.bound import LOWER
from compositecd.penalties.terms import Expansion, view
from compositecd.smooth.oracle import Measurement, Oracle
from compositecd.workers import Workers


class Problem:
    """g's oracle, with a penalty that can be swapped for another of the same kind."""

    def __init__(self, oracle: Oracle, expansion: Expansion) -> None:
        self.oracle = oracle
        self.floor, self.smooth_convex = oracle.floor, oracle.convex
        self._adopt(expansion, expansion.bind(oracle.scale))
        self.penalty, self.factor = view(self.terms, oracle.size), 1.0
        self._grew = False
        self._live = np.empty(oracle.size, int)
        oracle.confine(lambda: self.terms.bounds(oracle.size))

    @classmethod
    def of(cls, f: Objective, workers: Workers) -> Problem:
        jit.notice_edits()
        return cls(f.smooth.oracle(workers), f.expand())

    def use(self, expansion: Expansion, terms: Any, factor: float = 1.0) -> None:
        """Swap the penalty for `factor` times these terms."""
        self.factor = factor
        self.penalty.aim(terms, factor)
        if expansion is not self.expansion:
            self._adopt(expansion, terms)

    def _adopt(self, expansion: Expansion, terms: Any) -> None:
        self.expansion, self.terms = expansion, terms
        self.penalty_convex = expansion.convex
        self.convex = self.smooth_convex and self.penalty_convex
        self.dual = self.convex and terms.exact
        self._coercive = self.floor > -math.inf and expansion.coercive

    def point(self, x0: Any, intercept: Any = None) -> Array:
        """The feasible point nearest to a start, which is zero by default."""
        oracle = self.oracle
        point = np.zeros(oracle.size) if x0 is None else oracle.encode(x0, intercept, "x0")
        if x0 is not None or not self.expansion.allows_zero:
            self.penalty.project(point)
        return oracle.settle(point) if x0 is not None and intercept is None else point

    def decode(self, point: Array) -> tuple[Array, Any]:
        """A new x, exactly on any bound that the point is on, and the intercept."""
        x, intercept = self.oracle.decode(point)
        if self.oracle.scale is not None:
            for bound in self.expansion.table[:, LOWER:].T:
                np.copyto(x.reshape(-1), bound, where=point[: x.size] == bound * self.oracle.scale)
        return x, intercept

    def measure(self, point: Array | None) -> Measurement:
        """At a point, which may be the source's of a summary, or else as near zero as h allows."""
        oracle = self.oracle
        if point is not None:
            return oracle.measure(point[: oracle.size])
        point, origin = self.point(None), oracle.origin()
        return oracle.measure(oracle.settle(point)) if origin is None or point.any() else origin

    def value(self, point: Array) -> float:
        return float(self.oracle.value(point) + self.penalty.total(point))

    def summarised(self, solves: int) -> Problem | None:
        """This problem on a summary of its data, if that pays over so many solves."""
        summary = self.oracle.compressed(solves)
        return None if summary is None else Problem(summary, self.expansion)

    def trusts(self, certificate: Certificate, tol: float) -> bool:
        error = min(0.1 * tol, 1e-8) * certificate.scale  # However loose tol is, `fun` is not.
        return self.oracle.trusts(certificate.measurement, error)

    def require_finite(self, start: Certificate) -> Certificate:
        if start.fun == math.inf:
            raise ValueError("f or its gradient is not finite at the start: pass an x0 where it is")
        return start

    def check(self, point: Array, tol: float) -> Certificate:
        return self.confirmed(self.certify(self.oracle.measure(point)), tol)

    def confirmed(self, certificate: Certificate, tol: float) -> Certificate:
        """The certificate, made again with better curvatures if it would succeed on rough ones."""
        if certificate.distance(tol) > 1:
            return certificate
        better = self.oracle.confirm(certificate.measurement)
        return certificate if better is certificate.measurement else self.certify(better)

    def curvature(self, at: Measurement) -> float:
        """What multiplies `squares` to give the step at which stationarity is judged."""
        if self.penalty_convex:
            return at.curvature
        bound = self.oracle.max_curvature  # A longer step could promise a jump that does not pay.
        return bound if bound < math.inf else 4.0 * at.curvature

    def certify(self, at: Measurement, penalty: Any = None, gap_below: float = 2.0) -> Certificate:
        """Judge a measurement, on a working set if given its view of the penalty.

        The gap is sought only if the residual is under `gap_below`.
        """
        value, floor = at.value, self.floor
        if not abs(value) < math.inf:
            return Certificate(at, math.inf, None, 1.0, 1.0, 0.0, 0)
        height = max(value - floor, 0.0)
        size = abs(value) + (abs(floor) if height < math.inf else 0.0)
        h, gap, share, residual, rounding, worst = examine(
            penalty or self.penalty, at.point, at.gradient, at.squares, self.curvature(at),
            at.energy, min(height, size) if self.dual else -1.0, at.imbalance, gap_below,
            self._live,
        )  # fmt: skip
        fun = value + h
        if not abs(fun) < math.inf:
            return Certificate(at, math.inf, None, 1.0, 1.0, 0.0, worst)
        rounding += 8 * EPSILON * (size + abs(h))
        short = 1.0 - share * (1.0 - at.imbalance)
        if short > 0.0:
            gap += (short * short if self.oracle.quadratic else short) * height
        if height + abs(h) <= rounding and (self.expansion.nonnegative or residual == 0.0):
            gap = min(gap, height + abs(h))  # The dual point 0 proves an exact fit.
        scale = min(abs(fun), height + abs(h))
        return Certificate(
            at, fun, gap if gap < math.inf else None, residual, scale, rounding, worst, share
        )

    def escape(self, certificate: Certificate) -> str | None:
        """Why f has no minimiser, if that can be shown from this point."""
        at, oracle = certificate.measurement, self.oracle
        balanced, bounded = at.imbalance < 0.5, self.floor > -math.inf
        # Along a path, a gap and an earlier h that grew spare the look at each new one.
        proved = certificate.gap is not None and certificate.distance(0.01) <= 1
        coercive = self._coercive or (self._grew and proved)
        if (coercive and balanced) or not np.isfinite(at.point).all():
            return None
        rising, falling = np.ones((2, oracle.size))
        if bounded and not self.penalty_convex:
            # A bounded h lets anything grow in the end, so ask only about the ray through x.
            self.penalty.levels_off(at.point, rising)
            held = balanced and (rising[at.point != 0] > 0).any()
            return None if held else oracle.escape(at.point, rising, rising)
        self.penalty.growth(oracle.size, 1.0, rising)
        self.penalty.growth(oracle.size, -1.0, falling)
        if (
            bounded
            and balanced
            and np.count_nonzero(np.minimum(rising, falling) <= 0) <= oracle.intercepts
        ):
            self._coercive = self._grew = True
            return None
        return oracle.escape(at.point, rising, falling)
