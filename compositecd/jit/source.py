"""Snapshots of Python functions, named by a digest of everything that they can read.

Compiled code treats globals, closures and helpers as constants. Keying it by this digest is
what keeps an edit to any of them from running stale code.
"""

import enum
import hashlib
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import attrs
import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

_LIBRARIES = {"numpy", "scipy", "numba", "pandas", "attr", "attrs", *sys.stdlib_module_names}
_PACKAGE = __name__.partition(".")[0]


@attrs.frozen(eq=False)
class Routine:
    """A copy of a function whose globals never change. Equal digests share one instance."""

    digest: str
    function: FunctionType


@attrs.frozen(eq=False)
class Members:
    """What compiled code can reach through a class."""

    digest: str
    methods: dict[str, Routine]
    properties: dict[str, Routine]
    constants: dict[str, Any]


_routines: dict[str, Routine] = {}
_builtin_snapshots: dict[Any, Any] = {}
_user_snapshots: dict[Any, Any] = {}


def reassociate(function: F) -> F:
    """Let the compiler reorder this function's sums, which it needs to vectorise them."""
    function.reassociate = True  # type: ignore[attr-defined]
    return function


def inline(function: F) -> F:
    """Copy this function into each compiled caller, however many there are."""
    function.inline = True  # type: ignore[attr-defined]
    return function


def is_builtin(owner: Any) -> bool:
    """Whether a class, function or instance comes from this package."""
    return str(getattr(owner, "__module__", "")).partition(".")[0] == _PACKAGE


def notice_edits() -> None:
    """Read users' classes afresh when they are next used. Each solve starts with this."""
    _user_snapshots.clear()


def digest(*pieces: object) -> str:
    return hashlib.blake2b(repr(pieces).encode(), digest_size=12).hexdigest()


def routine(function: Any, callers: tuple[Any, ...] = ()) -> Routine:
    """Snapshot `function`, or the Python function inside a kernel or a Numba dispatcher."""
    function = getattr(function, "py_func", function)
    snapshots = _builtin_snapshots if is_builtin(function) else _user_snapshots
    found: Routine | None = snapshots.get(function)
    if found is None:
        found = snapshots[function] = _snapshot(function, (*callers, function))
    return found


def members(cls: type) -> Members:
    found: Members | None = _builtin_snapshots.get(cls) or _user_snapshots.get(cls)
    if found is not None:
        return found
    snapshots = _builtin_snapshots if is_builtin(cls) else _user_snapshots
    visible = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
    methods, properties, constants = {}, {}, {}
    for name, value in visible.items():
        if name.startswith(("__", "_abc")):
            continue
        if isinstance(value, FunctionType):
            methods[name] = routine(value)
        elif isinstance(value, property):
            properties[name] = routine(value.fget)
        elif isinstance(value, bool | int | float | np.number):
            constants[name] = value
    code = {name: found.digest for name, found in (methods | properties).items()}
    snapshots[cls] = found = Members(digest(code, constants), methods, properties, constants)
    return found


def _snapshot(function: FunctionType, callers: tuple[Any, ...]) -> Routine:
    code = function.__code__
    codes = list(_nested(code))
    names = sorted({name for each in codes for name in each.co_names})
    scope = function.__globals__
    outer = {name: _freeze(scope[name], names, callers) for name in names if name in scope}
    cells = [_freeze(cell.cell_contents, names, callers) for cell in function.__closure__ or ()]
    described, defaults = _freeze(function.__defaults__ or (), names, callers)
    key = digest(
        function.__module__,
        function.__qualname__,
        [_instructions(each) for each in codes],
        {name: text for name, (text, _) in outer.items()},
        [text for text, _ in cells],
        described,
        hasattr(function, "reassociate"),
        hasattr(function, "inline"),
    )
    if key not in _routines:
        copy = FunctionType(
            code,
            {"__name__": function.__module__, "__builtins__": __builtins__}
            | {name: value for name, (_, value) in outer.items()},
            closure=tuple(CellType(value) for _, value in cells),
            argdefs=defaults,
        )
        copy.__qualname__ = f"{function.__name__}_{key}"  # Native symbols are named after this.
        vars(copy).update(vars(function))
        _routines.setdefault(key, Routine(key, copy))
    return _routines[key]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> tuple[object, ...]:
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    return code.co_code, code.co_names, code.co_varnames, code.co_argcount, constants


def _freeze(value: Any, names: list[str], callers: tuple[Any, ...]) -> tuple[object, Any]:
    """Return a description of `value` for the digest, and what compiled code sees instead."""
    if isinstance(value, ModuleType):
        if value.__name__.partition(".")[0] in _LIBRARIES or value in callers:
            return value.__name__, value
        used = {
            name: _freeze(vars(value)[name], names, (*callers, value))
            for name in names
            if name in vars(value)
        }
        module = ModuleType(value.__name__)
        vars(module).update({name: frozen for name, (_, frozen) in used.items()})
        return {name: text for name, (text, _) in used.items()}, module
    if isinstance(value, np.ndarray):
        content = hashlib.blake2b(value.tobytes()).hexdigest()
        return (value.dtype.str, value.shape, content), value.copy()
    if isinstance(value, tuple):
        items = [_freeze(item, names, callers) for item in value]
        texts = [*getattr(value, "_fields", ()), *(text for text, _ in items)]
        return texts, getattr(value, "_make", tuple)(frozen for _, frozen in items)
    if type(value).__name__ == "DUFunc":  # From numba.vectorize.
        return routine(value._dispatcher, callers).digest, value
    if isinstance(value, bool | int | float | complex | str | np.generic | enum.Enum):
        return repr(value), value
    if isinstance(value, enum.EnumType):
        return repr(list(value.__members__.items())), value
    function = getattr(value, "py_func", value) if callable(value) else None
    home = str(getattr(function, "__module__", "")).partition(".")[0]
    if isinstance(function, FunctionType) and home not in _LIBRARIES and function not in callers:
        helper = routine(function, callers)
        return helper.digest, helper
    named = function if hasattr(function, "__name__") else type(value)
    return (home, getattr(named, "__name__", "")), value
