"""The base class for accelerations."""

from typing import TYPE_CHECKING, ClassVar

import attrs

from compositecd import jit
from compositecd.arrays import Index
from compositecd.selectors.base import Selector
from compositecd.updates.base import UpdateRule, Wrapper, started_rule

if TYPE_CHECKING:
    from compositecd.engine.state import State


class Acceleration(jit.Part):
    """Saves sweeps. Subclass it with `@attrs.frozen`; write `extrapolate`, or else `wrap`."""

    __slots__ = ()

    nests: ClassVar[bool] = True
    """Whether it works on a working set or a model too."""
    newton_steps: ClassVar[bool] = False
    """Whether `Descent` is to take Newton steps on the active set when sweeps crawl."""

    def extrapolate(self, state: State) -> None:
        """Runs before each sweep, compiled, and may call `state.jump`.

        `state.iteration` is 0 when earlier sweeps have nothing more to tell.
        """
        raise NotImplementedError("an acceleration must define extrapolate(state)")

    def start(self, state: State) -> Acceleration:
        """The acceleration to run: this one, or a copy with arrays for what it must remember."""
        return self

    def defaults(self) -> Selector | None:
        """The selector to use if none is named."""
        return None

    def wrap(self, selector: Selector, update: UpdateRule) -> UpdateRule:
        """The rule to run in place of `update`. Raises ValueError if the three cannot work."""
        return _Extrapolated(update, self)

    @property
    def resizable(self) -> bool:
        """Whether, once started, it suits any state of up to `state.capacity` coordinates.

        Otherwise it is started again for each new working set or state.
        """
        return type(self).start is Acceleration.start


@attrs.frozen
class _Extrapolated(Wrapper):
    rule: UpdateRule
    acceleration: Acceleration

    @property
    def resizable(self) -> bool:
        return self.rule.resizable and self.acceleration.resizable

    def start(self, state: State) -> UpdateRule:
        rule, name = started_rule(self.rule, state), type(self.acceleration).__name__
        if rule.answer(state) is not state.x:
            raise ValueError(f"{name} cannot extrapolate {self.rule!r}; use Proximal")
        if not isinstance(running := self.acceleration.start(state), Acceleration):
            raise TypeError(f"{name}.start must return the acceleration to run, such as a copy")
        return _Extrapolated(rule, running)

    def between_sweeps(self, state: State) -> None:
        self.rule.between_sweeps(state)
        self.acceleration.extrapolate(state)

    def apply(self, state: State, i: Index) -> None:
        self.rule.apply(state, i)
