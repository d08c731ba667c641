"""Which methods a comparison runs, and what they are called."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from compositecd import jit
from compositecd.accelerations.base import Acceleration
from compositecd.arrays import brief
from compositecd.methods.base import Method
from compositecd.methods.descent.method import Descent
from compositecd.selectors.base import Selector
from compositecd.selectors.blocks import Blocks
from compositecd.selectors.greedy import Greedy
from compositecd.selectors.random import Random
from compositecd.selectors.sweeps import Cyclic
from compositecd.updates.base import UpdateRule

KINDS = (Selector, UpdateRule, Acceleration)
SELECTORS = (Greedy(), Random(), Cyclic(), Blocks(4))


def lineup(selectors: Any, updates: Any, accelerations: Any, methods: Any) -> dict[str, Method]:
    """Every combination of the first three, and then `methods`."""
    found: list[tuple[str, Method]] = []
    if selectors is None and updates is None and accelerations is None and methods is None:
        selectors = SELECTORS
    given = {"selectors": selectors, "updates": updates, "accelerations": accelerations}
    if any(value is not None for value in given.values()):
        axes = [entries(argument, value) for argument, value in given.items()]
        for combination in itertools.product(*axes):
            method = Descent(*(part for _, part in combination))
            names = [  # A part that all methods share is left out, unless the user named it.
                name or label(part)
                for (name, part), axis in zip(combination, axes, strict=True)
                if name or (part is not None and len(axis) > 1)
            ]
            if names and combination[0][1] is None and method.selector != Cyclic():
                names.insert(0, label(method.selector))  # The acceleration has chosen it.
            found.append((" + ".join(names) or describe(method), method))
    if methods is not None:
        for name, parts in entries("methods", methods):
            whole = parts if isinstance(parts, Method) else _assembled(parts)
            found.append((name or describe(whole), whole))
    return numbered(found)


def entries(argument: str, value: Any) -> list[tuple[str, Any]]:
    """One thing, a list or a dict, as (name, thing) pairs. A name is empty unless given."""
    if isinstance(value, Mapping):
        pairs = [(str(name), each) for name, each in value.items()]
    elif isinstance(value, Iterable) and not isinstance(value, str):
        pairs = [("", each) for each in value]
    else:
        pairs = [("", value)]
    if not pairs:
        raise ValueError(f"{argument} is empty")
    return pairs


def numbered(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs, with a number added to each name that repeats an earlier one."""
    named: dict[str, Any] = {}
    for name, value in pairs:
        spares = itertools.chain([name], (f"{name} #{k}" for k in itertools.count(2)))
        named[next(spare for spare in spares if spare not in named)] = value
    return named


def _assembled(parts: Any) -> Descent:
    given = [part for _, part in entries("a method", parts)]
    slots: list[Any] = [
        next((part for part in given if isinstance(part, kind)), None) for kind in KINDS
    ]
    if sum(slot is not None for slot in slots) != len(given):
        raise TypeError(
            "each of methods must be a cd.Method, or hold at most one selector, one update rule "
            f"and one acceleration, such as (cd.Cyclic(), cd.Anderson()), not {parts!r}"
        )
    return Descent(*slots)


def describe(method: Method) -> str:
    if not isinstance(method, Descent) or method.threads > 1:
        return label(method)
    return " + ".join(map(label, (method.selector, method.update, *method.accelerations)))


def shared(methods: Iterable[Method]) -> str:
    """The parts that all the methods have in common."""
    parts = (
        (m.selector, m.update, m.acceleration) if isinstance(m, Descent) else (None,) * 3
        for m in methods
    )
    columns = zip(*parts, strict=True)
    labels = [{label(part) for part in column} for column in columns]
    return " + ".join(each.pop() for each in labels if len(each) == 1 and each != {"None"})


def label(part: Any) -> str:
    """A part as one would write it, less its defaults: Greedy, or Blocks(4, order=Random)."""
    if isinstance(part, list | tuple) and part and isinstance(part[0], Acceleration):
        return " + ".join(map(label, part))
    if not isinstance(part, jit.Part | Method):
        if isinstance(part, list | tuple) and len(repr(part)) > 30:
            return f"<{len(part)} items>"
        return getattr(part, "__name__", None) or brief(part)
    cls: Any = type(part)
    arguments = []
    for field in attrs.fields(cls) if attrs.has(cls) else ():
        default, text = field.default, label(getattr(part, field.name))
        if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
            default = default.factory(part) if default.takes_self else default.factory()
        if field.repr and default is attrs.NOTHING:
            arguments.append(text)
        elif field.repr and text != label(default):
            arguments.append(f"{field.alias}={text}")
    return f"{cls.__name__}({', '.join(arguments)})" if arguments else str(cls.__name__)
