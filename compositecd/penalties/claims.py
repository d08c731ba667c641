"""What a penalty declares about itself, which lets the solver skip work."""

import copy
import functools
from typing import Any

import attrs


def claims(term: Any, name: str) -> bool:
    """Whether it declares this. A subclass from elsewhere that changes h must do so again."""
    return bool(getattr(term, name, False)) and _still_holds(type(term), name)  # type: ignore[arg-type]


def with_strength(term: Any, strength: float) -> Any:
    if attrs.has(type(term)):
        return attrs.evolve(term, strength=strength)
    changed = copy.copy(term)
    object.__setattr__(changed, "strength", strength)
    return changed


@functools.lru_cache(maxsize=1024)
def _still_holds(cls: type, name: str) -> bool:
    changed: set[str] = set()
    for each in cls.__mro__:
        if name in vars(each):
            return changed <= {each.__module__}
        if not vars(each).keys().isdisjoint(("value", "prox")):
            changed.add(each.__module__)
    return True  # It is an attribute of the instance.
