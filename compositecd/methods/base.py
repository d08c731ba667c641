"""The base class for methods, which nest."""

import enum
import functools
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, brief
from compositecd.objective import Objective

if TYPE_CHECKING:
    from compositecd.engine.problem import Problem
    from compositecd.methods.subproblems import Subproblem

NO_GUESS = np.empty(0)


@attrs.define
class Goal:
    """How far one `Method.advance` should go. It is advice, which a method may ignore."""

    shrink: float = 0.0
    """The share of its optimality residual that may remain. 0 asks for the solve's `tol`."""
    further: float = 0.0
    """A smaller share, to reach if `spare` work allows."""
    spare: float = 0.0
    """Work, in matrix entries read, that is worth doing even once `shrink` is met."""
    limit: float = math.inf
    """Work after which to return anyway."""
    guess: Array | None = None
    """On a path, where the minimiser may be. It may be empty."""
    retries: int = 0
    """How often this subproblem's answer has already proved too rough."""
    follows: bool = False
    """Whether it is the last subproblem again, but for a slightly weaker h."""


class Place(enum.IntEnum):
    """What a method is given, from the outside in."""

    OUTERMOST = enum.auto()
    SOLVE = enum.auto()  # A whole solve, which a method outside may go on with.
    WHOLE = enum.auto()  # All coordinates, a stage at a time.
    WORKING_SET = enum.auto()
    MODEL = enum.auto()


class Method:
    """Lowers f on a subproblem. Subclass it with `@attrs.frozen`; write `advance`.

    It runs as plain Python. A field that holds another method can be handed the same subproblem.
    """

    __slots__ = ()

    _reads_only: ClassVar[bool] = False
    """Whether it can be handed a measurement's own point. It may then return another's."""

    def start(self, problem: Subproblem) -> Method:
        """The method to run: this one, or a copy with what it must remember.

        It runs once for each subproblem, whose size and values may change between advances. By
        default, it starts any methods in its fields, or in lists there.
        """
        started = {
            name: [*map(problem.started, inner)]
            if isinstance(inner, list)
            else problem.started(inner)
            for name, inner in self._inner()
        }
        return attrs.evolve(self, **started) if started else self  # type: ignore[misc]

    def advance(self, problem: Subproblem, x: Array, goal: Goal) -> Array:
        """A point where f is lower than at x. It may be x itself, changed in place."""
        raise NotImplementedError(
            f"{type(self).__name__} must define advance(problem, x, goal), or be started first"
        )

    def check(self, f: Objective, place: Place) -> None:
        """Raise ValueError, with the remedy, if it cannot work there."""
        for _, inner in self._inner():
            for each in inner if isinstance(inner, list) else [inner]:
                each.check(f, max(place, Place.WHOLE))

    def resolved(self, problem: Problem) -> Method:
        """The method that this one stands for on a problem."""
        return self

    def _inner(self) -> Iterator[tuple[str, Method | list[Method]]]:
        cls: Any = type(self)
        for field in attrs.fields(cls) if attrs.has(cls) else ():
            if isinstance(value := getattr(self, field.name), Method):
                yield field.alias, value
            elif isinstance(value, list | tuple) and value and isinstance(value[0], Method):
                yield field.alias, list(value)

    @property
    def _code(self) -> str:
        return code(self)

    def __repr__(self) -> str:
        return self._code


def is_method(owner: Any, field: Any, value: Any) -> None:
    """An attrs validator."""
    require_method(f"{type(owner).__name__}'s {field.name}", value)


def require_method(name: str, value: Any) -> None:
    if isinstance(value, type) and issubclass(value, Method):
        raise TypeError(f"{name} must be an instance, not a class: write {value.__name__}(...)")
    if not isinstance(value, Method):
        advice = "; a selector or a rule goes inside cd.Descent(...)"
        raise TypeError(
            f"{name} must be a cd.Method, such as cd.Descent(), not {value!r}"
            + advice * isinstance(value, jit.Part)
        )


def require_place(method: Method, place: Place, innermost: Place, remedy: str = "") -> None:
    if place > innermost:
        outer = {Place.MODEL: "ProxNewton", Place.WORKING_SET: "WorkingSet"}.get(place)
        raise ValueError(
            f"{type(method).__name__} cannot go inside {outer or 'that method'}: "
            + (remedy or "put it outside")
        )


def code(part: Any) -> str:
    """A part as one would write it, less its defaults."""
    if isinstance(part, list | tuple) and all(isinstance(each, jit.Part | Method) for each in part):
        return f"[{', '.join(map(code, part))}]"
    if not (isinstance(part, jit.Part | Method) and attrs.has(type(part))):
        return f"{type(part).__name__}()" if isinstance(part, jit.Part | Method) else brief(part)
    cls: Any = type(part)
    arguments, positional = [], True
    for name, alias, by_position, default in _parameters(cls):
        if (text := code(getattr(part, name))) == default:
            positional = False
        else:
            positional &= by_position
            arguments.append(text if positional else f"{alias}={text}")
    return f"{type(part).__name__}({', '.join(arguments)})"


@functools.lru_cache(maxsize=256)
def _parameters(cls: Any) -> list[tuple[str, str, bool, str | None]]:
    found = []
    for field in attrs.fields(cls):
        default: Any = field.default
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            default = attrs.NOTHING if default.takes_self else default.factory()
        if field.repr and field.init:
            text = None if default is attrs.NOTHING else code(default)
            found.append((field.name, field.alias, not field.kw_only, text))
    return found
