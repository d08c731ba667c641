"""The base classes for penalties, and how penalties combine."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, brief
from compositecd.blocks import Partition, indices, partition
from compositecd.domain import guard_methods
from compositecd.penalties import numeric
from compositecd.penalties.audit import audited, audited_group
from compositecd.penalties.terms import Expansion


class Penalty(jit.Part):
    """hᵢ, a function of one coordinate. Subclass it with `@attrs.frozen` and write `value`.

    `i` is the coordinate's position in x, or in the indices given to `on`.
    """

    __slots__ = ()

    convex: ClassVar[bool] = True
    """False for a nonconvex penalty, which must write `prox`. A spot check also looks for this."""
    proportional: ClassVar[bool] = False
    """Whether a multiple of it is itself at that multiple of `strength`, which speeds up paths."""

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

    def on(self, indices: Any) -> "Penalty":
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
            return other if isinstance(self, NoPenalty) else Sum(self, other)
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

    def value(self, x: float, i: int) -> float:
        return self.left.value(x, i) + self.right.value(x, i)

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        return self.left.expand(shape) + self.right.expand(shape)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@attrs.frozen(eq=False, repr=False)
class On(Penalty):
    penalty: Penalty
    indices: Any

    def expand(self, shape: tuple[int, ...]) -> Expansion:
        rows = indices("the argument of .on()", self.indices, shape[0])
        if len(rows) == 0:
            return Expansion(math.prod(shape))
        inner = self.penalty.expand((len(rows), *shape[1:]))
        return inner.placed(_entries(rows, math.prod(shape[1:])), math.prod(shape))

    def __repr__(self) -> str:
        inner = f"({self.penalty!r})" if isinstance(self.penalty, Sum) else repr(self.penalty)
        return f"{inner}.on({brief(self.indices)})"


def _entries(rows: Array, width: int) -> Array:
    """The flat positions of these rows of a matrix."""
    return np.ravel(rows[:, None] * width + np.arange(width))
