"""Parts are frozen, so `penalty__strength=...` replaces the part with a changed copy."""

from collections.abc import Iterator
from typing import Any

import attrs


def part_params(name: str, part: Any) -> Iterator[tuple[str, Any]]:
    for field in _fields(part):
        value = getattr(part, field.name)
        yield f"{name}__{field.alias}", value
        yield from part_params(f"{name}__{field.alias}", value)


def changed(name: str, part: Any, changes: dict[str, Any]) -> Any:
    """The part with these fields changed, all at once. A key may lead on through `__`."""
    fields = {field.alias: field.name for field in _fields(part)}
    own, inner = split(changes)
    for key in [*own, *inner]:
        if key not in fields:
            raise ValueError(
                f"Invalid parameter {name}__{key}: {name} is {part!r}, whose parameters are "
                f"{list(fields)}"
            )
    for key, deeper in inner.items():
        own[key] = changed(f"{name}__{key}", own.get(key, getattr(part, fields[key])), deeper)
    return attrs.evolve(part, **own)


def split(params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """The plain keys, and the rest grouped by their first step."""
    own: dict[str, Any] = {}
    inner: dict[str, dict[str, Any]] = {}
    for key, value in params.items():
        head, _, rest = key.partition("__")
        if rest:
            inner.setdefault(head, {})[rest] = value
        else:
            own[head] = value
    return own, inner


def _fields(part: Any) -> list[Any]:
    kind = type(part)
    return [field for field in attrs.fields(kind) if field.init] if attrs.has(kind) else []
