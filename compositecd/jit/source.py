"""Snapshots of Python functions, named by a digest of everything that they can read.

Compiled code treats globals, closures and helpers as constants. Keying it by this digest is
what keeps an edit to any of them from running stale code. A value that the digest cannot fully
describe is hidden from the compiler, so a function that reads one runs as Python.
"""

import ctypes
import enum
import hashlib
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any

import attrs
import numpy as np

_LIBRARIES = ("builtins", "math", "cmath", "random", "numpy", "numpy.linalg", "numpy.random")
"""Modules whose functions Numba implements, and whose contents the toolchain's versions fix."""
_LARGE = ("numpy", "scipy", "numba", "pandas", "attr", "attrs")
_LITERALS = (bool, int, float, complex, str, bytes, NoneType, EllipsisType)
_PACKAGE = __name__.partition(".")[0]


@attrs.frozen
class Unreadable:
    """What the compiler sees in place of a value that the digest cannot describe."""

    kind: str


@attrs.frozen
class Declared:
    """What a Numba decorator says of a helper, and so what a call from Python does.

    A snapshot's function has this, or None, as its `declared`.
    """

    signatures: tuple[Any, ...]
    locals: dict[str, Any]
    scalar: bool
    """It is from `numba.vectorize`, so its source is for one entry."""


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


def reassociate[F: Callable[..., Any]](function: F) -> F:
    """Let the compiler reorder this function's sums, which it needs to vectorise them."""
    function.reassociate = True  # type: ignore[attr-defined]
    return function


def inline[F: Callable[..., Any]](function: F) -> F:
    """Copy this function into each compiled caller, however many there are."""
    function.inline = True  # type: ignore[attr-defined]
    return function


def is_builtin(owner: Any) -> bool:
    """Whether a class, function or instance comes from this package."""
    if type(owner) is FunctionType:  # functools.wraps copies `__module__`.
        return str(owner.__globals__.get("__name__")).partition(".")[0] == _PACKAGE
    return str(getattr(owner, "__module__", "")).partition(".")[0] == _PACKAGE


def fits(number: int) -> bool:
    """Whether compiled code can hold this integer."""
    return -(2**63) <= number < 2**63


def notice_edits() -> None:
    """Read users' classes afresh when they are next used. Each solve starts with this."""
    _user_snapshots.clear()


def digest(*pieces: object) -> str:
    return hashlib.blake2b(repr(pieces).encode(), digest_size=12).hexdigest()


def source_of(value: Any) -> tuple[FunctionType, Declared | None] | None:
    """The Python function that `value` is, or that a kernel or a Numba decorator holds."""
    if type(value) is FunctionType:
        inner = getattr(value, "__wrapped__", None)
        # A user's wrapper can inherit `py_func` through functools.wraps, and must not be skipped.
        if inner is not None and is_builtin(value) and getattr(value, "py_func", None) is inner:
            return source_of(inner)
        return value, None
    if not type(value).__module__.startswith("numba."):
        return None
    match type(value).__name__:
        case "CPUDispatcher" if not value.targetoptions.get("forceobj"):
            signatures = () if value._can_compile else tuple(value.nopython_signatures)
            return value.py_func, Declared(signatures, dict(value.locals), False)
        case "DUFunc":
            loops = value._dispatcher.overloads.values() if value._frozen else ()
            signatures = tuple(each.signature for each in loops)
            return value._dispatcher.py_func, Declared(signatures, {}, True)
        case "CFunc":  # Python calls the function itself.
            return source_of(value.__wrapped__)
    return None


def routine(value: Any, callers: tuple[Any, ...] = ()) -> Routine:
    """Snapshot anything that has a `source_of`."""
    source = source_of(value)
    assert source is not None
    function, declared = source
    snapshots = _builtin_snapshots if is_builtin(function) else _user_snapshots
    key = function if declared is None else value
    found: Routine | None = snapshots.get(key)
    if found is None:
        found = snapshots[key] = _snapshot(function, declared, (*callers, function))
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
        elif type(value) is property and source_of(value.fget):
            properties[name] = routine(value.fget)
        elif type(value) in (bool, float) or isinstance(value, np.number | np.bool_):
            constants[name] = value
        elif type(value) is int and fits(value):
            constants[name] = value
    code = {name: found.digest for name, found in (methods | properties).items()}
    numbers = {name: _freeze(value, [], ())[0] for name, value in constants.items()}
    found = Members(digest(code, list(properties), numbers), methods, properties, constants)
    snapshots[cls] = found
    return found


def _snapshot(
    function: FunctionType, declared: Declared | None, callers: tuple[Any, ...]
) -> Routine:
    code = function.__code__
    codes = list(_nested(code))
    names = sorted({name for each in codes for name in each.co_names})
    scope = function.__globals__
    outer = {name: _freeze(scope[name], names, callers) for name in names if name in scope}
    cells = [_freeze(cell.cell_contents, names, callers) for cell in function.__closure__ or ()]
    described, defaults = _freeze(function.__defaults__ or (), names, callers)
    hints = {name: True for name in ("reassociate", "inline") if hasattr(function, name)}
    key = digest(
        scope.get("__name__"),
        function.__qualname__,
        [_instructions(each) for each in codes],
        {name: text for name, (text, _) in outer.items()},
        [text for text, _ in cells],
        described,
        hints,
        declared,
    )
    if key not in _routines:
        copy = FunctionType(
            code,
            {"__name__": scope.get("__name__"), "__builtins__": __builtins__}
            | {name: value for name, (_, value) in outer.items()},
            closure=tuple(CellType(value) for _, value in cells),
            argdefs=defaults,
        )
        copy.__qualname__ = f"{function.__name__}_{key}"  # Native symbols are named after this.
        copy.__module__ = __name__  # Numba imports this module when it loads the code.
        vars(copy).update(hints, declared=declared)
        _routines.setdefault(key, Routine(key, copy))
    return _routines[key]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _instructions(code: CodeType) -> tuple[object, ...]:
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    names = code.co_names, code.co_varnames, code.co_freevars
    return code.co_code, code.co_exceptiontable, code.co_argcount, names, constants


def _freeze(value: Any, names: list[str], callers: tuple[Any, ...]) -> tuple[object, Any]:
    """Return a description of `value` for the digest, and what compiled code sees instead."""
    cls = type(value)
    if cls in _LITERALS:
        return repr(value), value
    if isinstance(value, ModuleType):
        return _freeze_module(value, names, callers)
    if cls in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        if not value.dtype.hasobject:
            content = hashlib.blake2b(value.tobytes()).hexdigest()
            return (cls.__name__, repr(value.dtype), value.shape, content), value.copy()
    elif cls is slice:
        texts, parts = _freeze((value.start, value.stop, value.step), names, callers)
        return ("slice", texts), slice(*parts)
    elif cls is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
        items = [_freeze(item, names, callers) for item in value]
        texts = [*getattr(value, "_fields", ()), *(text for text, _ in items)]
        return texts, getattr(value, "_make", tuple)(frozen for _, frozen in items)
    elif (text := _name(value)) is not None:
        return text, value
    elif (source := source_of(value)) and source[0] not in callers and not _installed(source[0]):
        helper = routine(value, callers)
        return helper.digest, helper
    return None, Unreadable(cls.__name__)


def _installed(function: FunctionType) -> bool:
    """Whether it is from a large library, which would take long to snapshot and never compile."""
    home = str(function.__globals__.get("__name__")).partition(".")[0]
    return home in sys.stdlib_module_names or home in _LARGE


def _freeze_module(
    module: ModuleType, names: list[str], callers: tuple[Any, ...]
) -> tuple[object, Any]:
    if module.__name__ in _LIBRARIES:
        return module.__name__, module
    if any(module is each for each in callers):
        return None, Unreadable("module")
    scope, callers = vars(module), (*callers, module)
    used = {name: _freeze(scope[name], names, callers) for name in names if name in scope}
    copy = ModuleType(module.__name__)
    vars(copy).update({name: frozen for name, (_, frozen) in used.items()})
    return {name: text for name, (text, _) in used.items()}, copy


def _name(value: Any) -> object:
    """All that compiled code can learn from a value that has no parts to freeze, or None."""
    cls = type(value)
    if isinstance(value, enum.Enum):
        return (members := _name(cls)) and (members, value.name, repr(value.value))
    if isinstance(value, enum.EnumType):
        cases: Any = value.__members__
        values = {name: each.value for name, each in cases.items()}
        plain = all(type(each) in _LITERALS for each in values.values())
        return (value.__name__, issubclass(value, int), values) if plain else None
    if isinstance(value, np.dtype) or cls.__module__ == "numba.core.types.scalars":
        return cls.__name__, repr(value)
    if isinstance(value, type) and issubclass(value, BaseException):
        return value.__module__, value.__qualname__
    if isinstance(value, type) and issubclass(value, tuple) and "_fields" in vars(value):
        return value.__name__, vars(value)["_fields"]
    if isinstance(value, ctypes._CFuncPtr) and value.errcheck is None:  # type: ignore[attr-defined]
        # Code that holds an address is never written to disk.
        return ctypes.cast(value, ctypes.c_void_p).value, repr((value.restype, value.argtypes))
    if cls.__module__.startswith(f"{_PACKAGE}.jit."):  # Fortran, and the hints.
        return cls.__name__, getattr(value, "symbol", None)
    return _library_name(value)


def _library_name(value: Any) -> tuple[str, str] | None:
    name = getattr(value, "__name__", None) if callable(value) else None
    if isinstance(name, str):
        for home in ("numba",) if name in ("prange", "literal_unroll") else _LIBRARIES:
            if home in sys.modules and vars(sys.modules[home]).get(name) is value:
                return home, name
    return None
