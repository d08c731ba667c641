"""Coordinate descent itself: choose i, update xᵢ, and repeat (Wright, 2015)."""

import functools
from typing import Any

import attrs

from compositecd import jit
from compositecd.accelerations.base import Acceleration
from compositecd.arrays import Array, at_least
from compositecd.engine.problem import Problem
from compositecd.engine.run import Run
from compositecd.methods.base import Method, Place, code, require_place
from compositecd.methods.descent.epochs import Epochs
from compositecd.methods.descent.sweeps import Sweeps
from compositecd.methods.descent.threads import Asynchronous, Synchronous
from compositecd.methods.driver import Beginning, Context, Rounds, Solver, point_of
from compositecd.methods.subproblems import Subproblem, Sweepable, Whole
from compositecd.methods.working_set import on_everything
from compositecd.objective import Objective
from compositecd.penalties.terms import Expansion
from compositecd.selectors.base import Selector
from compositecd.selectors.blocks import Blocks
from compositecd.selectors.shares import shared
from compositecd.selectors.sweeps import Cyclic
from compositecd.updates.base import UpdateRule
from compositecd.updates.gradient import Proximal

MOST_THREADS = 64  # Each has its own copy of x and of the caches.


def _frozen(acceleration: Any) -> Any:
    return (tuple(acceleration) or None) if isinstance(acceleration, list | tuple) else acceleration


@attrs.frozen(repr=False)
class Descent(Method):
    """The coordinate loop, with nothing added. It is the innermost method.

    Args:
        selector: Chooses each coordinate or block. `Cyclic`, unless an acceleration needs another.
        update: Moves it. `Proximal` by default.
        acceleration: One, or a list.
        threads: How many threads share the updates, if it is the outermost method.
        asynchronous: Lets those threads update without waiting for one another.
    """

    selector: Selector = attrs.field(default=None)
    update: UpdateRule = attrs.field(default=None)
    acceleration: Any = attrs.field(default=None, converter=_frozen)
    threads: int = attrs.field(default=1, kw_only=True, validator=at_least(1))
    asynchronous: bool = attrs.field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        _require("selector", self.selector, Selector, "Cyclic", "select")
        _require("update", self.update, UpdateRule, "Proximal", "apply")
        for each in self.accelerations:
            _require("acceleration", each, Acceleration, "Anderson", "extrapolate", "wrap")
        if self.threads > MOST_THREADS:
            raise ValueError(f"threads must be at most {MOST_THREADS} with a named method")
        if self.selector is None:
            wanted = (each.defaults() for each in self.accelerations)
            object.__setattr__(self, "selector", next(filter(None, wanted), Cyclic()))
        if self.update is None:
            object.__setattr__(self, "update", Proximal())

    @functools.cached_property
    def accelerations(self) -> tuple[Acceleration, ...]:
        given = self.acceleration if isinstance(self.acceleration, tuple) else (self.acceleration,)
        return tuple(each for each in given if each is not None)

    @property
    def newton_steps(self) -> bool:
        return any(each.newton_steps for each in self.accelerations)

    def check(self, f: Objective, place: Place) -> None:
        self._rule(f.expand())
        place = max(place, Place.WHOLE) if self.newton_steps else place
        if self.threads > 1 or self.asynchronous:
            require_place(self, place, Place.SOLVE, "leave out its threads")
        if not self.selector.nests:
            remedy = f"{code(self.selector)} names coordinates, which would be renumbered there"
            require_place(self, place, Place.SOLVE, remedy)
        for each in self.accelerations:
            if not each.nests:
                remedy = f"{type(each).__name__} needs all of f; use Anderson"
                require_place(self, place, Place.SOLVE, remedy)
        if place < Place.MODEL:
            f.smooth.require_steps()

    def _rule(self, penalty: Expansion | None = None) -> UpdateRule:
        """The rule to run. Raises ValueError for a combination that cannot work."""
        rule = self.update
        for each in self.accelerations:
            if not each.nests and len(self.accelerations) > 1:
                raise ValueError(f"{code(each)} must be the only acceleration")
            if self.threads > 1:
                raise ValueError(
                    f"{each!r} moves all coordinates at once, so threads cannot share "
                    "them out; leave out threads or the acceleration"
                )
            rule = each.wrap(self.selector, rule)
        if penalty is not None and (reason := rule.refusal(penalty)) is not None:
            raise ValueError(f"{code(self)} cannot minimise this objective: {reason}")
        return rule

    @functools.cached_property
    def _names(self) -> tuple[str, str]:
        return _name(self.selector), _name(self.update)

    def start(self, problem: Subproblem) -> Method:
        if isinstance(problem, Whole):
            return on_everything(self, problem)
        assert isinstance(problem, Sweepable)
        if self.newton_steps and not problem.quadratic:
            raise ValueError("SubspaceNewton needs a quadratic g: put its Descent in ProxNewton")
        return Sweeps(self._rule(), self._units, self._names, newton_steps=self.newton_steps)

    def _units(self, penalty: Any, selector: Selector | None = None) -> Selector:
        """A prox cannot split a group, so each is one coordinate."""
        selector = selector or self.selector
        return Blocks(penalty.units, selector) if penalty.grouped else selector

    def _solver(self, problem: Problem, start: Beginning, context: Context) -> Solver:
        if self.newton_steps:
            return Rounds(self, problem, start, context)
        begin = self.begin if self.threads == 1 else self._begin_threads
        return Epochs(begin, problem, point_of(problem, start), context)

    def begin(self, problem: Problem, point: Array, seed: Any) -> Run:
        """The loop on all of f, on one thread."""
        rule = self._rule(problem.expansion)
        return Run(problem, point, self._units(problem.penalty), rule, seed, self._names)

    def _begin_threads(self, problem: Problem, point: Array, seed: Any) -> Synchronous:
        def start(rule: UpdateRule, seed: int, lane: int) -> Run:
            selector = self._units(problem.penalty, shared(self.selector, lane, self.threads))
            return Run(problem, point, selector, rule, seed, self._names)

        manner = Asynchronous if self.asynchronous else Synchronous
        return manner(start, self._rule(problem.expansion), self.threads, seed)


def _name(part: Any) -> str:
    """The class's name, with those of any parts inside it, as in Repeat(Mine)."""
    fields = attrs.astuple(part, recurse=False) if attrs.has(type(part)) else ()
    inner = ", ".join(_name(each) for each in fields if isinstance(each, Selector | UpdateRule))
    return type(part).__name__ + (f"({inner})" if inner else "")


def _require(name: str, part: Any, base: type, example: str, *methods: str) -> None:
    if part is None:
        return
    if isinstance(part, type) and issubclass(part, base):
        raise TypeError(f"{name} must be an instance, not a class: write {part.__name__}()")
    if not isinstance(part, base):
        raise TypeError(
            f"{name} must be a cd.{base.__name__} instance, such as cd.{example}(), not {part!r}"
        )
    missing = all(getattr(type(part), name) is getattr(base, name) for name in methods)
    if missing and not jit.is_builtin(part):
        raise TypeError(f"{type(part).__name__} must define {methods[0]}")
    cls = type(part)
    if attrs.has(cls) and getattr(cls, "start", None) is getattr(base, "start", 0):
        for field in attrs.fields(cls):
            if field.metadata.get("scratch") and getattr(part, field.name) is None:
                raise TypeError(
                    f"{type(part).__name__}.{field.name} is a scratch field: define start(state) "
                    f"to return attrs.evolve(self, {field.name}=np.zeros(state.n))"
                )
