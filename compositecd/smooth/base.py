"""The base class for smooth parts, and how they combine."""

import math
import numbers
from typing import TYPE_CHECKING, Any, Self, overload

import attrs

from compositecd.arrays import Array, number
from compositecd.objective import Objective
from compositecd.penalties.base import Penalty
from compositecd.smooth.cache import Cache
from compositecd.smooth.custom import CustomOracle
from compositecd.smooth.oracle import Oracle
from compositecd.smooth.sums import SumOracle
from compositecd.workers import Workers


class Smooth(Cache):
    """g. Subclass it with `@attrs.frozen`, and write `size`, `value` and `partial`.

    To make `partial` cheap, build caches in `start` and keep them true in `moved`. Declare
    `convex = True`, and a `lower_bound`, to get a duality gap.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def size(self) -> int: ...
        @property
        def convex(self) -> bool: ...
        @property
        def lower_bound(self) -> float: ...

    else:
        convex = False
        lower_bound = -math.inf

    @property
    def threaded(self) -> bool:
        """Whether its passes run on the solve's threads, which BLAS's own would fight."""
        return False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of x."""
        return (self.size,)

    def start(self, x: Array) -> Self:
        """A copy with caches built for x, as arrays. It always runs as plain Python."""
        return self

    def lipschitz(self, i: int) -> float:
        """A bound on |∂²g/∂xᵢ²| everywhere. Without one, steps are found by backtracking."""
        return math.inf

    def require_steps(self) -> None:
        """Raise ValueError if g cannot be stepped along one coordinate, as named methods do."""

    def oracle(self, workers: Workers) -> Oracle:
        for method in ("value", "partial"):
            if getattr(type(self), method) is getattr(Cache, method):
                raise TypeError(f"{type(self).__name__} must define {method}; or use cd.Function")
        return CustomOracle(self, bounded=type(self).lipschitz is not Smooth.lipschitz)

    @classmethod
    def merged(cls, terms: list[tuple[float, Any]]) -> Smooth | None:
        """One part for this weighted sum of the class's instances, if there is one."""
        return None

    def __call__(self, x: Any, intercept: Any = None) -> float:
        return Objective(self)(x, intercept)

    @overload
    def __add__(self, other: Smooth) -> Smooth: ...
    @overload
    def __add__(self, other: Penalty | Objective) -> Objective: ...
    def __add__(self, other: Any) -> Any:
        if isinstance(other, Penalty):
            return Objective(self, other)
        if isinstance(other, Objective):
            return Objective(self + other.smooth, other.penalty)
        if isinstance(other, Smooth):
            return SmoothSum(_terms(self) + _terms(other))
        return self if isinstance(other, int) and other == 0 else NotImplemented  # For sum().

    __radd__ = __add__

    def __mul__(self, factor: float) -> Smooth:
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        factor = number("a smooth part's multiplier", factor, 0, strict=True)
        return SmoothSum(tuple((factor * weight, term) for weight, term in _terms(self)))

    __rmul__ = __mul__
    __array_ufunc__ = None  # So that a NumPy scalar times a part comes to __rmul__.


class Prepared(Smooth):
    """A smooth part whose oracle does all the work."""

    __slots__ = ()

    @property
    def threaded(self) -> bool:
        return True

    def value(self, x: Array) -> float:
        return self(x)


@attrs.frozen(eq=False, repr=False)
class SmoothSum(Prepared):
    terms: tuple[tuple[float, Smooth], ...]

    def __attrs_post_init__(self) -> None:
        sizes = {term.size for _, term in self.terms}
        if len(sizes) > 1:
            raise ValueError(f"smooth parts of different sizes cannot be added: {sorted(sizes)}")

    @property
    def size(self) -> int:
        return self.terms[0][1].size

    @property
    def shape(self) -> tuple[int, ...]:
        return max((term.shape for _, term in self.terms), key=len)

    def require_steps(self) -> None:
        for _, term in self.terms:
            term.require_steps()

    def oracle(self, workers: Workers) -> Oracle:
        terms = list(self.terms)
        for kind in dict.fromkeys(type(term) for _, term in terms):
            alike = [each for each in terms if type(each[1]) is kind]
            if len(alike) > 1 and (merged := kind.merged(alike)) is not None:
                terms = [(1.0, merged), *(each for each in terms if type(each[1]) is not kind)]
        return SumOracle([(weight, term.oracle(workers)) for weight, term in terms])

    def __repr__(self) -> str:
        return " + ".join(f"{w:g} * {term!r}" if w != 1 else repr(term) for w, term in self.terms)


def _terms(smooth: Smooth) -> tuple[tuple[float, Smooth], ...]:
    return smooth.terms if isinstance(smooth, SmoothSum) else ((1.0, smooth),)


def as_objective(f: object) -> Objective:
    if isinstance(f, Objective):
        return f
    if isinstance(f, Smooth):
        return Objective(f)
    raise TypeError(
        f"f must be a smooth part, or one plus penalties, not {type(f).__name__}; "
        "wrap a plain function as cd.Function(value, size)"
    )
