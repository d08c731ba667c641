"""The oracle for a weighted sum of smooth parts.

One term, the leader, may have an intercept or be standardised. It sets the coordinates.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd.arrays import Array
from compositecd.smooth.oracle import Growth, Measurement, Oracle, Restriction, Start
from compositecd.smooth.rays import runs_off
from compositecd.smooth.sum_caches import joined
from compositecd.smooth.taylor.base import Taylor, TaylorSum


class SumOracle(Oracle):
    def __init__(self, terms: list[tuple[float, Oracle]]) -> None:
        terms.sort(key=lambda term: (not _leads(term[1]), -len(term[1].shape)))
        if len(terms) > 1 and _leads(terms[1][1]):
            raise ValueError(
                "only one smooth part in a sum may have an intercept or be standardised; "
                "stack the models' rows, or give them a column of ones"
            )
        self.weights, self.terms = [w for w, _ in terms], [term for _, term in terms]
        leader = self.leader = self.terms[0]
        self.shape, self.intercepts, self.scale = leader.shape, leader.intercepts, leader.scale
        self.names = next((term.names for term in self.terms if term.names is not None), None)
        self.convex = all(term.convex for term in self.terms)
        self.quadratic = all(term.quadratic for term in self.terms)
        self.direct = all(term.direct for term in self.terms)
        self.knows_squares = any(term.knows_squares for term in self.terms)
        self.floor = sum(w * term.floor for w, term in terms)
        self.caveat = "; ".join(term.caveat for term in self.terms if term.caveat)
        self.precision = max(term.precision for term in self.terms)
        self.moment_error, self.decoding_error = leader.moment_error, leader.decoding_error
        self.cancels = any(term.cancels for term in self.terms)
        self.recedes = self.convex and any(term.recedes for term in self.terms)
        self._scale = math.nan
        self.free = math.prod(self.shape)
        self.unscale = np.ones(self.free) if self.scale is None else 1.0 / self.scale

    def _points(self, point: Array) -> list[Array]:
        return [point] + [point[: self.free] * self.unscale] * (len(self.terms) - 1)

    def confine(self, bounds: Callable[[], Array]) -> None:
        self.leader.confine(bounds)
        for term in self.terms[1:]:
            term.confine(lambda: bounds()[:, : self.free] * self.unscale)

    def encode(self, x: Any, intercept: Any, name: str) -> Array:
        return self.leader.encode(x, intercept, name)

    def decode(self, point: Array) -> tuple[Array, Any]:
        return self.leader.decode(point)

    def reported(self, intercepts: Array) -> Any:
        return self.leader.reported(intercepts)

    def _factors(self) -> list[Array]:
        return [np.ones(self.size)] + [self.unscale] * (len(self.terms) - 1)

    def taylor(self, point: Array, barrier: float = 0.0) -> Taylor:
        parts = [
            t.taylor(own, barrier) for t, own in zip(self.terms, self._points(point), strict=True)
        ]
        return TaylorSum(point, list(zip(self.weights, parts, self._factors(), strict=True)))

    @property
    def moduli(self) -> Array | None:
        each = zip(self.weights, self.terms, self._factors(), strict=True)
        known = [w * by[: self.free] ** 2 * t.moduli for w, t, by in each if t.moduli is not None]
        return np.sum(known, axis=0) if known else None

    def evenly_scaled(self, point: Array) -> bool:
        each = zip(self.terms, self._points(point), strict=True)
        return all(term.evenly_scaled(own) for term, own in each)

    def outlier(self) -> tuple[int, int, float] | None:
        return self.leader.outlier()

    def settle(self, point: Array) -> Array:
        return self.leader.settle(point)

    def value(self, point: Array) -> float:
        parts = zip(self.weights, self.terms, self._points(point), strict=True)
        return sum(weight * term.value(own) for weight, term, own in parts)

    def measure(self, point: Array) -> Measurement:
        parts = [t.measure(own) for t, own in zip(self.terms, self._points(point), strict=True)]
        total = _Total.of(self.weights, parts, slice(self.free), self.unscale)
        if math.isnan(self._scale):
            self._scale = abs(total.value) + float(np.abs(total.gradient) @ (1.0 + np.abs(point)))
        return total

    def confirm(self, measurement: Measurement) -> Measurement:
        assert isinstance(measurement, _Total)
        parts = [t.confirm(own) for t, own in zip(self.terms, measurement.parts, strict=True)]
        if all(new is old for new, old in zip(parts, measurement.parts, strict=True)):
            return measurement
        return _Total.of(self.weights, parts, slice(self.free), self.unscale)

    def start(self, point: Array) -> Start:
        starts = [t.start(own) for t, own in zip(self.terms, self._points(point), strict=True)]
        return joined(self.weights, starts, 0, self.unscale)

    def leave(self, x: Array) -> Array:
        return self.leader.leave(x)

    def round_trips(self) -> int:
        return sum(term.round_trips() for term in self.terms)

    def restriction(self) -> Restriction:
        return _SumRestriction(self, [term.restriction() for term in self.terms])

    def recession(self, point: Array, rising: Array, falling: Array, along: Growth) -> str | None:
        if len(self.terms) == 1:
            share = 1.0 / self.weights[0]
            return self.leader.recession(
                point, share * rising, share * falling, lambda ray: share * along(ray)
            )
        held = np.arange(self.size) < self.free  # The other terms never hold an intercept.
        up, down = np.where(held, math.inf, [rising, falling])
        reason = self.leader.recession(point, up, down, along)
        return reason or runs_off(self.value, point, 0.0 * point, self._scale, rising, falling)


def _leads(oracle: Oracle) -> bool:
    return bool(oracle.intercepts) or oracle.scale is not None


class _Total(Measurement):
    parts: list[Measurement]

    @classmethod
    def of(
        cls, weights: list[float], parts: list[Measurement], shared: slice, unscale: Array
    ) -> _Total:
        lead = parts[0]
        gradient, squares = weights[0] * lead.gradient, weights[0] * lead.curvature * lead.squares
        for weight, part in zip(weights[1:], parts[1:], strict=True):
            gradient[shared] += weight * unscale * part.gradient
            squares[shared] += weight * part.curvature * unscale**2 * part.squares
        value = sum(weight * part.value for weight, part in zip(weights, parts, strict=True))
        energy = sum(weight * part.energy for weight, part in zip(weights, parts, strict=True))
        total = cls(lead.point, value, gradient, squares, 1.0, energy, lead.imbalance)
        total.parts = parts
        return total


class _SumRestriction(Restriction):
    oracle: SumOracle

    def __init__(self, oracle: SumOracle, parts: list[Restriction]) -> None:
        super().__init__(oracle)
        self.parts = parts
        self.has_hessian = any(part.has_hessian for part in parts) and all(
            part.has_hessian or part.joins_hessian for part in parts
        )
        self.opaque = any(part.opaque for part in parts)
        self.has_cache = all(part.has_cache for part in parts)
        self.constant = all(part.constant for part in parts)
        self.batch, self.rank = parts[0].batch, sum(part.rank for part in parts)
        self.gradient_cost = sum(part.gradient_cost for part in parts)
        self.shared = slice(oracle.intercepts, None)

    def select(self, coordinates: Array) -> None:
        super().select(coordinates)
        self.unscale = self.oracle.unscale[coordinates[self.shared]]
        self.parts[0].select(coordinates)
        for part in self.parts[1:]:
            part.select(coordinates[self.shared])
        self.pass_cost = sum(part.pass_cost for part in self.parts)

    def measure(self, x: Array) -> Measurement:
        own = x[self.shared] * self.unscale
        parts = [self.parts[0].measure(x)] + [part.measure(own) for part in self.parts[1:]]
        return _Total.of(self.oracle.weights, parts, self.shared, self.unscale)

    def _with_parts(self, measurement: Measurement) -> list[tuple[Restriction, Measurement]]:
        total = measurement if isinstance(measurement, _Total) else self.measure(measurement.point)
        return list(zip(self.parts, total.parts, strict=True))  # type: ignore[attr-defined]

    def snapshot(self, measurement: Measurement) -> Any:
        return [part.snapshot(own) for part, own in self._with_parts(measurement)]

    def full_gradients(self, snapshots: list[Any]) -> list[Measurement]:
        oracle = self.oracle
        each = [
            part.full_gradients([own[k] for own in snapshots]) for k, part in enumerate(self.parts)
        ]
        return [
            _Total.of(oracle.weights, list(parts), slice(oracle.free), oracle.unscale)
            for parts in zip(*each, strict=True)
        ]

    def hessian_cost(self) -> float:
        return sum(part.hessian_cost() for part in self.parts)

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        for part, own in self._with_parts(measurement):
            part.reweigh(own, damping)

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        size, roughest = len(self.coordinates), 0
        for k, (weight, part) in enumerate(zip(self.oracle.weights, self.parts, strict=True)):
            count = len(part.coordinates)
            if count:
                own = np.zeros((count, count))
                made = part.add_hessian(max(first - size + count, 0), own, roughness)
                scale = weight * np.outer(self.unscale, self.unscale) if k else weight
                out[size - count : size, size - count : size] += scale * own
                roughest = max(roughest, made)
        return roughest

    def model(self, measurement: Measurement) -> Start:
        starts = [part.model(own) for part, own in self._with_parts(measurement)]
        return joined(self.oracle.weights, starts, self.oracle.intercepts, self.unscale)
