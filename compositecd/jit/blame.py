"""Which of a user's parts an error may come from.

Compiled code leaves no traceback, and a wrong return value fails outside the method that gave it.
"""

from typing import Any

import attrs

from compositecd.jit.parts import Part
from compositecd.jit.source import is_builtin

_NOTE = "Your parts in this call:"


def plug_ins(holder: Any) -> str:
    """The classes of the users' parts in an attrs value or tuple, at any depth: "A, B and C"."""
    names: dict[str, None] = {}
    seen, waiting = set(), [holder]
    for value in waiting:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, Part) and not is_builtin(value):
            names[type(value).__name__] = None
        if isinstance(value, tuple):
            waiting += value
        elif attrs.has(cls := type(value)):
            waiting += [getattr(value, field.name, None) for field in attrs.fields(cls)]
    return " and ".join(", ".join(names).rsplit(", ", 1))


def name_plug_ins(error: Exception, holder: Any, advice: str = "") -> None:
    """Add a note that names them, unless a narrower call has done so."""
    if not any(note.startswith(_NOTE) for note in getattr(error, "__notes__", ())):
        if names := plug_ins(holder):
            error.add_note(f"{_NOTE} {names}.{advice}")
