"""The parts that a user has named: whether they fit together, and how to start them."""

from typing import Any

import attrs

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.problem import Problem
from compositecd.engine.run import Run
from compositecd.penalties.terms import Expansion
from compositecd.selectors.base import Selector
from compositecd.selectors.blocks import Blocks
from compositecd.selectors.shares import shared
from compositecd.selectors.sweeps import Cyclic
from compositecd.strategies.threads import Asynchronous, Synchronous
from compositecd.updates.base import Acceleration, UpdateRule
from compositecd.updates.gradient import Proximal

MOST_THREADS = 64  # Each has its own copy of x and of the caches.


@attrs.frozen
class Method:
    selector: Selector
    update: UpdateRule
    acceleration: Acceleration | None = None
    threads: int = 1
    asynchronous: bool = False

    @classmethod
    def of(cls, selector: Any, update: Any, acceleration: Any) -> Method:
        """Check what a user has named, and fill in the rest."""
        _require("selector", selector, Selector, "Cyclic", "select")
        _require("update", update, UpdateRule, "Proximal", "apply")
        _require("acceleration", acceleration, Acceleration, "Anderson", "wrap")
        if selector is None:
            selector = (acceleration and acceleration.defaults()) or Cyclic()
        return cls(selector, Proximal() if update is None else update, acceleration)

    def on(self, threads: int, asynchronous: bool) -> Method:
        if threads > MOST_THREADS:
            raise ValueError(f"threads must be at most {MOST_THREADS} with a named method")
        return attrs.evolve(self, threads=threads, asynchronous=asynchronous)

    @property
    def name(self) -> str:
        parts = (self.selector, self.update, self.acceleration)
        name = " + ".join(repr(part) for part in parts if part is not None)
        manner = "asynchronous " if self.asynchronous else ""
        return name if self.threads == 1 else f"{name} on {self.threads} {manner}threads"

    def rule(self, penalty: Expansion) -> UpdateRule:
        """The rule to run. Raises ValueError for a combination that cannot work."""
        rule = self.update
        if self.acceleration is not None and self.threads > 1:
            raise ValueError(
                f"{self.acceleration!r} moves all coordinates at once, so threads cannot share "
                "them out; leave out threads or the acceleration"
            )
        if self.acceleration is not None:
            rule = self.acceleration.wrap(self.selector, rule)
        reason = rule.refusal(penalty)
        if reason is not None:
            raise ValueError(f"{self.name} cannot minimise this objective: {reason}")
        return rule

    def start(self, problem: Problem, point: Array, seed: Any) -> Run:
        return self._start(problem, point, self.selector, self.rule(problem.expansion), seed)

    def start_threads(self, problem: Problem, point: Array, seed: Any) -> Synchronous:
        def start(rule: UpdateRule, seed: int, lane: int) -> Run:
            selector = shared(self.selector, lane, self.threads)
            return self._start(problem, point, selector, rule, seed)

        manner = Asynchronous if self.asynchronous else Synchronous
        return manner(start, self.rule(problem.expansion), self.threads, seed)

    def _start(
        self, problem: Problem, point: Array, selector: Selector, rule: UpdateRule, seed: Any
    ) -> Run:
        if problem.penalty.grouped:  # A prox cannot split a group, so each is one coordinate.
            selector = Blocks(problem.penalty.units, selector)  # type: ignore[union-attr]
        return Run(problem, point, selector, rule, seed, (_name(self.selector), _name(self.update)))


def _name(part: Any) -> str:
    """The class's name, with those of any parts inside it, as in Repeat(Mine)."""
    fields = attrs.astuple(part, recurse=False) if attrs.has(type(part)) else ()
    inner = ", ".join(_name(each) for each in fields if isinstance(each, Selector | UpdateRule))
    return type(part).__name__ + (f"({inner})" if inner else "")


def _require(name: str, part: Any, base: type, example: str, method: str) -> None:
    if part is None:
        return
    if isinstance(part, type) and issubclass(part, base):
        raise TypeError(f"{name} must be an instance, not a class: write {part.__name__}()")
    if not isinstance(part, base):
        raise TypeError(
            f"{name} must be a cd.{base.__name__} instance, such as cd.{example}(), not {part!r}"
        )
    if getattr(type(part), method) is getattr(base, method) and not jit.is_builtin(part):
        raise TypeError(f"{type(part).__name__} must define {method}")
    cls = type(part)
    if attrs.has(cls) and getattr(cls, "start", None) is getattr(base, "start", 0):
        for field in attrs.fields(cls):
            if field.metadata.get("scratch") and getattr(part, field.name) is None:
                raise TypeError(
                    f"{type(part).__name__}.{field.name} is a scratch field: define start(state) "
                    f"to return attrs.evolve(self, {field.name}=np.zeros(state.n))"
                )
