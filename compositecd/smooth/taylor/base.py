"""What a Newton step and its proof ask of g.

Points here are uncentred: their intercepts are the user's own, since centring by a column's mean
loses the digits of all but its largest cells. `some` lists coordinates, in increasing order, and
each column of V is a direction on them.
"""

import math
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array

ROUNDING = 16 * EPSILON
"""The relative error of a few operations and a pairwise sum."""
_CLEAR = 1e-7


def rcond(*shape: int) -> float:
    """The relative singular value under which columns are dependent: `lstsq`'s, up to 1e-12."""
    return min(max(*shape, 16) * EPSILON, 1e-12)


def cancelled(curvature: float, value: float, floor: float) -> float:
    """The size of terms that may cancel in a loss whose least value is not 0, as in eᶻ − yz."""
    return min(curvature, 1e3 * (abs(value) + abs(floor))) if floor else 0.0


@attrs.frozen
class Recession:
    """How g's terms behave far along a direction."""

    rising: int = 0
    falling: int = 0
    flat: int = 0
    doubt: float = 0.0
    """The most that a term taken for flat rises, as a share of the sizes of its own terms."""
    margin: float = 0.0
    """Likewise, the most that a term falls."""

    def __add__(self, other: Recession) -> Recession:
        return Recession(
            self.rising + other.rising, self.falling + other.falling, self.flat + other.flat,
            max(self.doubt, other.doubt), max(self.margin, other.margin),
        )  # fmt: skip

    def __bool__(self) -> bool:
        """Whether it is a direction of recession."""
        return bool(self.falling and not self.rising and self.doubt <= _CLEAR * self.margin)


class Taylor:
    """The value, gradient and Hessian H of g, with bounds on their errors."""

    point: Array
    value: float = math.inf
    """If it is infinite, nothing else is known."""
    error: float
    gradient: Array
    errors: Array
    diagonal: Array
    """H's, to within a factor of two."""
    noise: Array
    """A direction v is null if vᵀHv is at most Σ noise·v², which rounding the data can explain."""
    slack: Array
    """Likewise, g is flat along a null v if its slope is at most Σ slack·|v|."""
    precision: float
    """The error of `times`, as a share of the sizes of its terms."""
    exact: bool = True
    """False if H or the errors are estimates."""
    quadratic: bool = False
    fills_in: bool = False
    """Whether `gram` costs many products with H."""

    def gram(self, some: Array) -> Any:
        """H on these coordinates, dense or sparse; or None if it is too large."""
        raise NotImplementedError

    def times(self, some: Array, V: Array, rows: Array) -> Array:
        """H[rows, some] V, taken so that it keeps its digits where V is nearly null."""
        raise NotImplementedError

    def admits(self, some: Array, step: Array) -> bool:
        """Whether g(u) ≥ g − 3·stepᵀH step + (∇g + H step)ᵀ(u − point) for all u.

        That holds if each term of a convex g keeps enough of its curvature along the step.
        """
        return True

    def can_fall(self) -> bool:
        """Whether some term of g falls for ever towards a finite limit."""
        return False

    def recession(self, direction: Array) -> Recession:
        """Checked on every term, to within the rounding of that term's own data."""
        return Recession(rising=int(direction.any()))

    def margins(self, some: Array, V: Array, blur: Array) -> Array:
        """Rows that must not be negative along a direction of recession, and are not zero.

        Each column of V is known to within its largest entry over `blur`, times `blur`.
        """
        return np.empty((0, V.shape[1]))

    def explain(self, direction: Array, found: Recession) -> str:
        """Why f falls for ever along a direction of recession."""
        return "it keeps falling as x runs off to infinity"


class TaylorSum(Taylor):
    """Σ weight·term. Each term sees the first so many coordinates, times its own factors."""

    def __init__(self, point: Array, terms: list[tuple[float, Taylor, Array]]) -> None:
        self.point, self.terms = point, terms
        self.value = sum(weight * term.value for weight, term, _ in terms)
        if not self.value < math.inf:
            return
        self.error = sum(w * (term.error + EPSILON * abs(term.value)) for w, term, _ in terms)
        self.precision = max(term.precision for _, term, _ in terms)
        self.exact = all(term.exact for _, term, _ in terms)
        self.quadratic = all(term.quadratic for _, term, _ in terms)
        self.fills_in = any(term.fills_in for _, term, _ in terms)
        totals = np.zeros((5, len(point)))
        for weight, term, factors in terms:
            errors = term.errors + 2 * EPSILON * np.abs(term.gradient)
            totals[:3, : len(factors)] += weight * factors * [term.gradient, errors, term.slack]
            totals[3:, : len(factors)] += weight * factors**2 * [term.diagonal, term.noise]
        self.gradient, self.errors, self.slack, self.diagonal, self.noise = totals

    def _each(self, some: Array) -> list[tuple[float, Taylor, Array, Array]]:
        """Each term that sees any of these coordinates, with those that it sees."""
        seen = [(*term, some[some < len(term[2])]) for term in self.terms]
        return [term for term in seen if len(term[3])]

    def gram(self, some: Array) -> Any:
        import scipy.sparse

        total: Any = 0
        for weight, term, factors, own in self._each(some):
            if (part := term.gram(own)) is None:
                return None
            place = scipy.sparse.diags_array(factors[own], shape=(len(own), len(some))).tocsr()
            total = total + weight * (place.T @ part @ place)
        return total

    def times(self, some: Array, V: Array, rows: Array) -> Array:
        total = np.zeros((len(rows), V.shape[1]))
        for weight, term, factors, own in self._each(some):
            seen = rows[rows < len(factors)]
            part = term.times(own, factors[own, None] * V[: len(own)], seen)
            total[: len(seen)] += weight * factors[seen, None] * part
        return total

    def admits(self, some: Array, step: Array) -> bool:
        each = self._each(some)
        return all(term.admits(own, by[own] * step[: len(own)]) for _, term, by, own in each)

    def can_fall(self) -> bool:
        return any(term.can_fall() for _, term, _ in self.terms)

    def recession(self, direction: Array) -> Recession:
        found = (term.recession(by * direction[: len(by)]) for _, term, by in self.terms)
        return sum(found, Recession())

    def margins(self, some: Array, V: Array, blur: Array) -> Array:
        return np.vstack([
            term.margins(own, by[own, None] * V[: len(own)], by[own] * blur[: len(own)])
            for _, term, by, own in self._each(some)
        ])  # fmt: skip

    def explain(self, direction: Array, found: Recession) -> str:
        return self.terms[0][1].explain(direction, found)
