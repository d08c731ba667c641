"""An objective, prepared for one solve."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array
from compositecd.engine.certificate import UNDERFLOW, Certificate, examine, extent
from compositecd.objective import Objective
from compositecd.penalties.bound import LOWER
from compositecd.penalties.separable import Separable
from compositecd.penalties.terms import Expansion, view
from compositecd.smooth.oracle import Measurement, Oracle
from compositecd.smooth.taylor.base import cancelled
from compositecd.workers import Workers

_LIMIT = 256 * EPSILON  # Of float64, as a share of the sizes of g and h.
_WELL_CURVED = 1e-2  # With a smaller sum of moduli, unpenalised coefficients are worth refining.
_CLOSE = 1e-4  # Likewise if the residuals are less than this share of the terms, in squares.
_PROOF = 4  # Solves that a summary saves if the proof would need a Gram matrix anyway.
_EXACT, _GRAIN = 1e-18, 1e-26  # An exact fit, as a share of g at zero and of extent².


class Problem:
    """g's oracle, with a penalty that can be swapped for another of the same kind."""

    def __init__(self, oracle: Oracle, expansion: Expansion) -> None:
        self.oracle = oracle
        self.floor, self.smooth_convex = oracle.floor, oracle.convex
        self._balanced: Array = np.arange(0)
        self._adopt(expansion, expansion.bind(oracle.scale))
        self.penalty, self.factor = view(self.terms, oracle.size), 1.0
        if not self._coercive and len(free := expansion.free) and oracle.balance(free):
            self._mark_balanced(free)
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
        if len(self._balanced) and not np.isin(self._balanced, expansion.free).all():
            self._mark_balanced(np.arange(0))
            self.oracle.balance(self._balanced)
        self.penalty_convex = expansion.convex
        self.convex = self.smooth_convex and self.penalty_convex
        self.dual = self.convex and terms.exact
        self._coercive = self.floor > -math.inf and expansion.coercive

    def _mark_balanced(self, coordinates: Array) -> None:
        assert isinstance(self.penalty, Separable)
        if not len(self.penalty.balanced):
            self.penalty.balanced = np.zeros(self.oracle.size, bool)
        self.penalty.balanced[self._balanced] = False  # In place, since views share it.
        self.penalty.balanced[coordinates], self._balanced = True, coordinates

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

    def answer(self, certificate: Certificate) -> tuple[Array, Any]:
        """The x and the intercept that a certificate is about."""
        x, intercept = self.decode(certificate.measurement.point)
        if certificate.intercept is None or not self.oracle.intercepts:
            return x, intercept
        return x, self.oracle.reported(certificate.intercept)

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
        unheld = not (self.expansion.coercive or self.expansion.parts)
        summary = self.oracle.compressed(max(solves, _PROOF) if unheld else solves)
        return None if summary is None else Problem(summary, self.expansion)

    def trusts(self, certificate: Certificate, tol: float) -> bool:
        error = min(0.1 * tol, 1e-8) * certificate.scale  # However loose tol is, `fun` is not.
        return self.oracle.trusts(certificate.extent, error)

    def require_finite(self, start: Certificate) -> Certificate:
        if start.fun == math.inf:
            raise ValueError("f or its gradient is not finite at the start: pass an x0 where it is")
        return start

    def check(self, point: Array, tol: float) -> Certificate:
        return self.confirmed(self.certify(self.oracle.measure(point)), tol)

    def confirmed(self, certificate: Certificate, tol: float) -> Certificate:
        """A certificate that seems accurate, made again with what is too costly for each step."""
        if certificate.distance(tol) > 1:
            return certificate
        better = self.oracle.confirm(at := certificate.measurement)
        certificate = certificate if better is at else self.certify(better)
        if (
            self.dual
            and not _within(certificate, tol)
            and (moduli := self.oracle.moduli) is not None
        ):
            own = better.squares[: len(moduli)]
            modulus = np.divide(moduli, own, np.full(len(own), math.inf), where=own > 0).min()
            # Normal equations lose digits of x that a close fit or a flat valley would show.
            close = better.energy < _CLOSE * float(better.squares @ better.point**2)
            flat = modulus * max(len(own), 10) <= _WELL_CURVED
            worth_refining = len(self.expansion.free) and (close or flat)
            if 0.0 < modulus < math.inf and not worth_refining:
                curved = self.certify(better, modulus=float(modulus))
                return curved if _within(curved, tol) else certificate
        return certificate

    def proves(self, certificate: Certificate, tol: float) -> bool:
        """Whether a certificate of all coordinates makes a solve a success."""
        if certificate.corrected:
            return certificate.distance(tol) <= 1
        if self.convex:
            return _within(certificate, tol) and not self.may_recede(certificate)
        return (
            certificate.residual <= tol
            and certificate.rounding <= certificate.allowed(tol)
            and self.oracle.evenly_scaled(certificate.measurement.point)
            and not self.may_recede(certificate)
        )

    def least_gap(self, value: float, h: float, reach: float) -> float:
        """The gap that is enough whatever `tol` is: float64's limit, or that of an exact fit.

        `reach` is x's `extent`. A small x lowers the second limit, but no x raises it.
        """
        least = _LIMIT * (abs(value) + abs(h) + (abs(self.floor) if self.floor > -math.inf else 0))
        if _GRAIN * reach * reach > least:
            baseline = self.oracle.baseline
            least = max(least, min(_EXACT * baseline, _GRAIN * (reach * reach + baseline)))
        return least

    def curvature(self, at: Measurement) -> float:
        """What multiplies `squares` to give the step at which stationarity is judged."""
        if self.penalty_convex:
            return at.curvature
        bound = self.oracle.max_curvature  # A longer step could promise a jump that does not pay.
        return bound if bound < math.inf else 4.0 * at.curvature

    def certify(
        self, at: Measurement, penalty: Any = None, gap_below: float = 2.0, modulus: float = 0.0
    ) -> Certificate:
        """Judge a measurement, or only steer by it if given a working set's view of the penalty.

        The gap is sought only if the residual is under `gap_below`. `modulus` is as in `examine`.
        """
        oracle, value, floor = self.oracle, at.value, self.floor
        if not abs(value) < math.inf:
            return Certificate(at, math.inf)
        height = max(value - floor, 0.0)
        size = abs(value) + (abs(floor) if height < math.inf else 0.0)
        precision = 0.0 if penalty else oracle.precision + at.blur
        spread = math.sqrt(2.0 * at.energy)  # The length of the derivative in z.
        if precision and oracle.cancels:
            spread += extent(at.point, at.squares, at.curvature)
        free = self._balanced
        if unbalanced := len(free) and not at.blur:  # Then their own partials judge them.
            self._mark_balanced(free[:0])
        h, gap, share, residual, rounding, reach, worst = examine(
            penalty or self.penalty, at.point, at.gradient, at.squares, self.curvature(at),
            at.energy, min(height, size) if self.dual else -1.0, at.imbalance, gap_below,
            precision * spread * math.sqrt(at.curvature), modulus, self._live,
        )  # fmt: skip
        if unbalanced:
            self._mark_balanced(free)
        fun = value + h
        if not abs(fun) < math.inf:
            return Certificate(at, math.inf, worst=worst)
        short = 1.0 - share * (1.0 - at.imbalance)
        if short > 0.0:
            gap += (short * short if oracle.quadratic else short) * height
        if precision:  # The errors in `fun`, in z, and in the x that `decode` gives.
            whole = reach + oracle.fixed_extent
            blur = 2 * (precision + oracle.decoding_error) * whole
            terms = size + (cancelled(at.curvature, value, floor) if oracle.recedes else 0.0)
            gap += precision * (terms + abs(h) + whole * spread) + blur * blur + UNDERFLOW
            gap += 0.0 if oracle.scale is None else oracle.moment_error * abs(h)
        least = self.least_gap(value, h, reach)
        scale = min(abs(fun), height + abs(h))
        # With no share of the gradient, the gap says nothing of where to go.
        known = gap < math.inf and (share > 0.0 or gap <= max(least, 1e-9 * scale))
        return Certificate(
            at, fun, gap if known else None, residual, scale, least,
            rounding + 8 * EPSILON * (size + abs(h)), worst, share, oracle.precision + 4 * at.blur,
            reach,
        )  # fmt: skip

    def recession(self, certificate: Certificate) -> str | None:
        """Why f has no minimiser, if that can be shown from this point."""
        if certificate.corrected and self.oracle.recedes:
            return None
        rates = self.growth_rates(certificate)
        if rates is None:
            return None
        return self.oracle.recession(
            certificate.measurement.point, *rates, self.penalty.growth_along
        )

    def may_recede(self, certificate: Certificate) -> bool:
        """Whether f may be bounded below and yet have no minimiser, which no gap would show."""
        return self.oracle.recedes and self.growth_rates(certificate) is not None

    def growth_rates(self, certificate: Certificate) -> tuple[Array, Array] | None:
        """h's rates of growth as each coordinate goes to ±infinity, or None if h holds x."""
        at, oracle = certificate.measurement, self.oracle
        underflowed = oracle.recedes and oracle.intercepts and at.value == self.floor
        balanced, bounded = at.imbalance < 0.5 and not underflowed, self.floor > -math.inf
        # Along a path, a gap and an earlier h that grew spare the look at each new one.
        coercive = self._coercive or (self._grew and _within(certificate, 0.01))
        if (coercive and balanced) or not np.isfinite(at.point).all():
            return None
        rising, falling = np.ones((2, oracle.size))
        if bounded and not self.penalty_convex:
            # A bounded h lets anything grow in the end, so ask only about the ray through x.
            self.penalty.levels_off(at.point, rising)
            held = balanced and (rising[at.point != 0] > 0).any()
            outward = np.arange(oracle.size) >= oracle.size - oracle.intercepts
            falling = np.where((at.point < 0) | outward, rising, math.inf)
            return None if held else (np.where((at.point > 0) | outward, rising, math.inf), falling)
        self.penalty.growth(oracle.size, 1.0, rising)
        self.penalty.growth(oracle.size, -1.0, falling)
        if (
            bounded
            and balanced
            and np.count_nonzero(np.minimum(rising, falling) <= 0)
            <= oracle.intercepts + len(self._balanced) * bool(at.blur)
        ):
            self._coercive = self._grew = True
            return None
        return rising, falling


def _within(certificate: Certificate, tol: float) -> bool:
    return certificate.gap is not None and certificate.gap <= certificate.allowed(tol)
