"""The base classes for penalties, and how penalties combine."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, brief
from compositecd.blocks import Partition, indices, partition
from compositecd.domain import guard_methods
from compositecd.penalties import numeric
from compositecd.penalties.audit import audited, audited_group
from compositecd.penalties.terms import Expansion, Piece

_AS_WRITTEN = 16  # A deeper sum is regrouped, so that no walk through it recurses far.


class Penalty(jit.Part):
    """hᵢ, a function of one coordinate. Subclass it with `@attrs.frozen` and write `value`.

    `i` is the coordinate's position in x, or in the indices given to `on`.
    """

    __slots__ = ()

    convex: ClassVar[bool] = True
    """False for a nonconvex penalty, which must write `prox`. A spot check also looks for this."""
    proportional: ClassVar[bool] = False
    """Whether a multiple of it is itself at that multiple of `strength`, which speeds up paths."""
    nonnegative: ClassVar[bool] = False
    """Whether it is 0 at 0 and never less, which spares a search for ways out to infinity."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        guard_methods(cls)

    def value(self, x: float, i: int) -> float:
        """hᵢ(x), or infinity where x is not allowed."""
        raise NotImplementedError("a penalty must define value(x, i)")

    def prox(self, v: float, step: float, i: int) -> float:
        """The x that minimises hᵢ(x) + (x − v)²/(2·step). By default, found from `value`."""
        return numeric.prox(self, v, step, i)

    def slopes(self, x: float, i: int) -> tuple[float, float]:
        """The left and right derivatives of hᵢ at x. By default, found from `value`."""
        return numeric.slopes(self, x, i)

    def on(self, indices: Any) -> Penalty:
        """This penalty on some coordinates only: integers, a mask or a slice."""
        return On(self, indices)

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        """This penalty in the solver's normal form, for an x of this shape."""
        if type(self).value is Penalty.value:
            raise TypeError(f"{type(self).__name__} must define value(x, i)")
        size = math.prod(shape)
        term = self if jit.is_builtin(self) else audited(self, size)
        return Expansion(size, scalars=((term, None),))

    @property
    def exact(self) -> bool:
        """Whether `prox` is written out, and so accurate enough to prove a duality gap."""
        return type(self).prox is not Penalty.prox

    def __add__(self, other: Any) -> Any:
        if isinstance(other, NoPenalty):
            return self
        if isinstance(other, Penalty):
            if isinstance(self, NoPenalty):
                return other
            shallow = max(depth_of(self), depth_of(other)) < _AS_WRITTEN
            return Sum(self, other) if shallow else _balanced(self, other)
        return NotImplemented

    def __mul__(self, factor: Any) -> NoReturn:
        raise TypeError("a penalty cannot be multiplied: put the factor in it, as in cd.L1(0.1)")

    __rmul__ = __mul__

    if not TYPE_CHECKING:

        def __radd__(self, other):
            return self if isinstance(other, int) and other == 0 else NotImplemented  # For sum().


class GroupPenalty(Penalty):
    """A function of each group of coordinates. Give it a `groups` field, `value` and `prox`.

    Their first argument is an array of one group's entries, and `i` is the group's number.
    `groups` is a size, a label for each coordinate, or lists of indices. For a model with
    several outputs they refer to rows of x, and None makes each row a group.
    """

    __slots__ = ()

    groups: Any

    def value(self, x: Any, i: int) -> float:
        """The penalty of group i, whose entries are x."""
        raise NotImplementedError("a group penalty must define value(x, i)")

    def prox(self, v: Any, step: float, i: int) -> Any:
        """The x that minimises value(x, i) + ‖x − v‖²/(2·step)."""
        raise NotImplementedError("a group penalty must define prox(v, step, i)")

    def derivatives(self, x: Array, i: int, gradient: Array, hessian: Array) -> bool:
        """Fill in both for x's nonzero entries, and say whether an entry has a kink at zero.

        By default they are found from `value`.
        """
        return numeric.derivatives(self, x, i, gradient, hessian)

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        name = type(self).__name__
        for method in ("value", "prox"):
            if getattr(type(self), method) is getattr(GroupPenalty, method):
                raise TypeError(f"{name} is a group penalty, and must define {method}")
        if self.groups is None and len(shape) == 1:
            raise ValueError(f"{name} needs groups: a size, labels or lists of indices")
        rows = partition(f"{name}'s groups", 1 if self.groups is None else self.groups, shape[0])
        width = math.prod(shape[1:])
        blocks = Partition(_entries(rows.members, width), rows.starts * width)
        term = self if jit.is_builtin(self) else audited_group(self, blocks)
        return Expansion(math.prod(shape), groups=((term, blocks),))


@attrs.frozen
class NoPenalty(Penalty):
    """h = 0."""

    def value(self, x: float, i: int) -> float:
        return 0.0

    def prox(self, v: float, step: float, i: int) -> float:
        return v

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        return Expansion(math.prod(shape))


@attrs.frozen(repr=False)
class Sum(Penalty):
    left: Penalty
    right: Penalty
    depth: int = attrs.field(init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "depth", 1 + max(depth_of(self.left), depth_of(self.right)))

    def __getstate__(self) -> dict[str, Penalty]:
        return {"left": self.left, "right": self.right}

    def __setstate__(self, state: dict[str, Penalty]) -> None:
        Sum.__init__(self, **state)

    def value(self, x: float, i: int) -> float:
        return self.left.value(x, i) + self.right.value(x, i)

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        return Expansion.of(math.prod(shape), list(pieces(self, shape)))

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@attrs.frozen(eq=False, repr=False)
class On(Penalty):
    penalty: Penalty
    indices: Any

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        return Expansion.of(math.prod(shape), list(pieces(self, shape)))

    def __repr__(self) -> str:
        inner = f"({self.penalty!r})" if isinstance(self.penalty, Sum) else repr(self.penalty)
        return f"{inner}.on({brief(self.indices)})"


def depth_of(penalty: Penalty) -> int:
    return penalty.depth if type(penalty) is Sum else 0


def _balanced(left: Any, right: Any) -> Sum:
    """left + right with their terms in order, joined as AVL trees are."""
    lean = depth_of(left) - depth_of(right)
    if lean > 1:
        left, right = left.left, _balanced(left.right, right)
    elif lean < -1:
        left, right = _balanced(left, right.left), right.right
    lean = depth_of(left) - depth_of(right)
    if abs(lean) < 2:
        return Sum(left, right)
    a, b, c = (left.left, left.right, right) if lean > 0 else (left, right.left, right.right)
    if depth_of(b) > max(depth_of(a), depth_of(c)):
        return Sum(Sum(a, b.left), Sum(b.right, c))
    return Sum(a, Sum(b, c)) if lean > 0 else Sum(Sum(a, b), c)


def pieces(penalty: Penalty, shape: tuple[int, ...]) -> Iterator[Piece]:
    """Each term of a sum, expanded on its own coordinates. The cost does not depend on the rest."""
    waiting = [penalty]
    while waiting:
        term = waiting.pop()
        if isinstance(term, Sum):
            waiting += term.right, term.left
        elif not isinstance(term, On):
            yield term.expand(shape), None
        elif len(rows := indices("the argument of .on()", term.indices, shape[0])):
            yield term.penalty.expand((len(rows), *shape[1:])), _entries(rows, math.prod(shape[1:]))


def _entries(rows: Array, width: int) -> Array:
    """The flat positions of these rows of a matrix."""
    return rows if width == 1 else np.ravel(rows[:, None] * width + np.arange(width))
