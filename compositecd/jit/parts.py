"""Parts, and their mirrors in native memory.

Compiled code sees a part as a pointer to one 8-byte word a field: a number, the address of a
NumPy array object, or the address of another mirror.
"""

import ctypes
import dataclasses
import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform

import attrs
import numpy as np

from compositecd.jit.source import Members, digest, fits, is_builtin, members, routine, source_of

_OURS = __name__.partition(".")[0] + "."
_WORDS = {float: ctypes.c_double, int: ctypes.c_int64, bool: ctypes.c_int64}
_SMALL = 2**29  # Python compares such integers fastest.
DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))


class Part:
    """A value whose methods run either compiled or as plain Python."""

    __slots__ = ()

    compiled: ClassVar[bool] = True
    """Set to False to run this class's methods as plain Python, without a warning."""


class Record(Part):
    """A mutable part that lives for one solve and keeps its mirror between calls.

    Compiled code may assign its numbers. Python may assign any field, but once the record has
    been mirrored, only a value of the same kind. Users' code may assign none of a built-in
    record's fields, because unchecked code trusts them.
    """

    _mirror: Mirror | None = None

    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if not (sys._getframemodulename(1) or "").startswith(_OURS):
                if is_builtin(self):
                    raise AttributeError(
                        f"cannot assign {name}: the state is read-only, apart from state.set; "
                        "keep your own values in a cd.scratch() array"
                    )
            mirror = self._mirror
            if mirror is not None and name in mirror.layout.kinds:
                if name not in self.__dict__:
                    return setattr(mirror.words, name, value)
                mirror.replace(name, value)
            self.__dict__[name] = value


class _Word:
    """Reads a record's number from its mirror, where it has moved. A `__getattr__` is slower."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, record: Any, owner: Any = None) -> Any:
        return self if record is None else getattr(record._mirror.words, self.name)


@dataclass_transform(field_specifiers=(attrs.field,))
def record[T](cls: type[T]) -> type[T]:
    """Declare the fields of a `Record` subclass."""
    # A frozen class's __init__ fills __dict__ directly, which is several times faster than
    # going through Record.__setattr__. Keep that __init__ and undo the freezing.
    cls = attrs.frozen(cls, slots=False, eq=False, repr=False)
    del cls.__setattr__, cls.__delattr__
    return cls


class PythonOnly(Exception):
    """A part, or one inside it, has asked not to be compiled."""


@attrs.frozen(eq=False)
class Layout:
    """The native type of a part. Equal layouts share one instance."""

    name: str
    members: Members
    kinds: dict[str, Any]
    """By field: float, int, bool, an array's kind, a Layout, NoneType, or a str or Routine."""
    numbers: list[str]
    listed: tuple[str, ...]
    """The lists and tuples, which compiled code sees as arrays."""
    mutable: bool
    structure: Any


@attrs.define(eq=False)
class Mirror:
    layout: Layout
    words: Any
    address: int
    owned: dict[str, Any]
    """The arrays and mirrors that the words point to, kept alive."""

    def replace(self, name: str, value: Any) -> None:
        kind, word, self.owned[name] = _field(value, None)
        if kind != self.layout.kinds[name]:
            raise TypeError(f"{self.layout.name}.{name} changed its type during a solve")
        setattr(self.words, name, word)


_layouts: dict[Any, Layout] = {}


def array_kind(array: Any) -> tuple[Any, int, bool]:
    return array.dtype, array.ndim, array.flags.writeable


def mirror_of(part: Part) -> Mirror:
    mutable = isinstance(part, Record)
    if mutable and part._mirror is not None:  # type: ignore[attr-defined]
        return part._mirror  # type: ignore[attr-defined, no-any-return]
    if not part.compiled:
        raise PythonOnly
    cls: Any = type(part)
    declared = _declared(cls)
    if not mutable and (attributes := getattr(part, "__dict__", None)):
        declared = dict.fromkeys(attributes) | declared
    kinds: list[Any] = []
    listed: tuple[str, ...] = ()
    words, owned = [], {}
    for name, annotated in declared.items():
        value = getattr(part, name)
        kind: Any = type(value)
        # The commonest cases go first.
        if kind is float or kind is bool or (kind is int and -_SMALL < value < _SMALL):
            kinds.append(annotated or kind)
            words.append(value)
        elif kind is np.ndarray and (flags := value.flags).c_contiguous and value.dtype in DTYPES:
            kinds.append((value.dtype, value.ndim, flags.writeable))
            words.append(id(value))
            owned[name] = value
        else:
            if kind is list or kind is tuple:
                listed += (name,)
            kind, word, owned[name] = _field(value, annotated)
            kinds.append(kind)
            words.append(word)
    code = members(cls)
    key = (code.digest, cls.__name__, listed, *declared, *kinds)
    layout = _layouts.get(key) or _layouts.setdefault(
        key, _layout(cls, code, dict(zip(declared, kinds, strict=True)), listed)
    )
    if len(layout.kinds) < len(kinds):
        words = [word for word, kind in zip(words, kinds, strict=True) if kind is not None]
    structure = layout.structure(*words)
    mirror = Mirror(layout, structure, ctypes.addressof(structure), owned)
    if mutable:
        fields = vars(part)
        if fields.setdefault("_mirror", mirror) is not mirror:  # Another thread got there first.
            return mirror_of(part)
        for name in layout.numbers:
            if name not in cls.__dict__:
                setattr(cls, name, _Word(name))
            del fields[name]
    return mirror


@functools.lru_cache(maxsize=1024)
def _declared(cls: type) -> dict[str, type | None]:
    """Each field, with float where that is its annotation, so that 1 compiles as 1.0."""
    fields: list[Any] = [*attrs.fields(cls)] if attrs.has(cls) else []
    fields += dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {field.name: float if field.type in (float, "float") else None for field in fields}


def _field(value: Any, declared: type | None) -> tuple[Any, Any, Any]:
    """Return a field's kind (None if compiled code cannot read it), word and referent."""
    cls = type(value)
    if isinstance(value, Part):
        mirror = mirror_of(value)
        return mirror.layout, mirror.address, mirror
    if cls is np.ndarray:
        flags, dtype = value.flags, value.dtype
        if flags.c_contiguous and dtype in DTYPES:
            return (dtype, value.ndim, flags.writeable), id(value), value
    if cls is float or cls is bool or (cls is int and (declared or fits(value))):
        return declared or cls, value, None
    if isinstance(value, np.generic) and value.dtype.char in "?bBhHiIlLqQefdU":
        return _field(value.item(), declared)
    if cls is str:
        return value, 0, None
    if value is None:
        return cls, 0, None
    # Another subclass of ndarray, such as a masked array, has arithmetic of its own.
    if cls in (np.ndarray, np.memmap) or (cls in (list, tuple) and all(map(_is_plain, value))):
        array = np.asarray(value)
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
        if array.dtype in DTYPES:
            array.flags.writeable = False  # Writes to this copy would be lost.
            return _field(array, None)
    if source_of(value):
        return routine(value), 0, None
    return None, 0, None


def _is_plain(entry: Any) -> bool:
    return isinstance(entry, float) or (isinstance(entry, int) and fits(entry))


def _layout(cls: type, code: Members, fields: dict[str, Any], listed: tuple[str, ...]) -> Layout:
    # A field hides the class's attribute of that name, even if compiled code cannot read it.
    visible = (
        {name: member for name, member in table.items() if name not in fields}
        for table in (code.methods, code.properties, code.constants)
    )
    kinds = {name: kind for name, kind in fields.items() if kind is not None}
    words = [(name, _WORDS.get(kind, ctypes.c_int64)) for name, kind in kinds.items()]
    structure: Callable[..., Any] = type("Words", (ctypes.Structure,), {"_fields_": words})
    described = {field: describe(kind) for field, kind in fields.items()}
    name = f"{cls.__name__}_{digest(code.digest, described, listed)}"
    numbers = [field for field, kind in kinds.items() if kind in _WORDS]
    mutable = issubclass(cls, Record)
    return Layout(name, Members(code.digest, *visible), kinds, numbers, listed, mutable, structure)


def describe(kind: Any) -> str:
    """A name for a kind that is the same in every process."""
    return kind.name if isinstance(kind, Layout) else getattr(kind, "digest", None) or repr(kind)
