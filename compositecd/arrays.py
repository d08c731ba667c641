"""Array types, and the checks that turn users' arguments into them."""

import math
import numbers
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Index = Any
"""One coordinate (an int) or a block of them (an integer array)."""
type Values = Any
"""A float for one coordinate, or an array for a block."""

EPSILON = float(np.finfo(float).eps)
_LINE = 64  # Bytes.


def unmasked(name: str, value: Any) -> Any:
    """`value`, unless it hides entries that any conversion would bring back."""
    if isinstance(value, np.ma.MaskedArray):
        if np.frombuffer(np.ma.getmask(value).tobytes(), bool).any():  # A record has several flags.
            raise ValueError(f"{name} has masked entries: fill them or drop them")
    return value


def is_xarray(value: Any) -> bool:
    return hasattr(type(value), "dims") and hasattr(type(value), "data")


def unwrapped(value: Any) -> Any:
    """The NumPy or Dask array inside an xarray, or else `value`."""
    return value.data if is_xarray(value) else value


def numeric(name: str, value: Any) -> Array:
    """`value` as an array of real numbers, not copied if it already is one."""
    unmasked(name, value)
    if value is None:
        raise ValueError(f"{name} must be an array of numbers, not None")
    if hasattr(type(value), "collect"):
        raise ValueError(f"{name} is a lazy frame: pass {name}.collect()")
    if hasattr(value, "toarray"):
        raise ValueError(f"{name} cannot be sparse: pass {name}.toarray()")
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and hasattr(value, "isna"):  # pandas' NA is not a float.
            array = np.where(value.isna(), np.nan, array)
        if array.dtype.kind == "O" and not any(isinstance(each, str) for each in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    require_real(name, array.dtype)
    return array


def positional(name: str, value: Any, names: Sequence[Any] | None = None) -> Any:
    """An argument with an entry for each coordinate, unless pandas labels it in another order."""
    if hasattr(value, "iloc") and list(value.index) not in ([*range(len(value))], names):
        raise ValueError(
            f"{name} has pandas labels, but is matched to the columns by position: pass "
            ".loc[X.columns].to_numpy() of it"
        )
    return value


def require_real(name: str, dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biuf":
        text = f"text: encode it, as in {name} == 'yes'"
        what = text if dtype.kind in "OSU" else f"{dtype.name} values"
        raise ValueError(f"{name} must hold real numbers, not {what}")


def require_finite(name: str, array: Array, *, infinite: bool = False) -> None:
    good = ~np.isnan(array) if infinite else np.isfinite(array)
    if not good.all():
        where = tuple(int(each) for each in np.argwhere(~good)[0])
        what = "NaN" if np.isnan(array[where]) else "infinity"
        raise ValueError(f"{name} contains {what}" + (f" at {list(where)}" if where else ""))


def vector(name: str, value: Any, length: int | None = None, of: str = "") -> Array:
    """A finite float64 vector. A single column counts as one."""
    array = numeric(name, value)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if length is not None and len(array) != length:
        raise ValueError(f"{name} has {len(array)} entries, but there are {length} {of}")
    require_finite(name, array)
    return read_only(np.ascontiguousarray(array, dtype=float))


def row_weights(name: str, value: Any, rows: int) -> Array:
    """A weight for each row, none negative."""
    weights = vector(name, value, rows, "rows in X")
    if weights.min() < 0:
        raise ValueError(f"{name} cannot be negative, but row {weights.argmin()}'s is")
    return weights


def summing_error(*counts: int) -> float:
    """The error of nested sums of so many terms, over their sizes (Higham and Mary, 2019)."""
    return EPSILON * (8.0 + sum(map(math.sqrt, counts)))


def aligned(*shape: int) -> Array:
    """An empty array that starts a cache line, so that wide loads do not straddle two."""
    room = np.empty(math.prod(shape) + _LINE // 8)
    return room[-room.ctypes.data % _LINE // 8 :][: math.prod(shape)].reshape(shape)


def read_only(array: Array) -> Array:
    """A view that cannot be written to, so that neither we nor a plug-in can change the array."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


def number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """A finite float in [low, high], or in (low, high) if `strict`."""
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    result = float(value)
    if not math.isfinite(result):
        raise ValueError(f"{name} must be finite, not {result}")
    if not (low < result < high if strict else low <= result <= high):
        limit = f"{'above' if strict else 'at least'} {low:g}"
        if high < math.inf:
            limit = f"{'strictly ' if strict else ''}between {low:g} and {high:g}"
        sign = " (it is negative)" if result < 0 <= low else ""
        raise ValueError(f"{name} must be {limit}, not {result:g}{sign}")
    return result


def count(name: str, value: Any, low: int = 1) -> int:
    """A whole number that is at least `low`."""
    if isinstance(value, bool) or number(name, value, low) != int(value):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def within(low: float = -math.inf, high: float = math.inf, *, strict: bool = False) -> Any:
    """An attrs validator for a float field, as `number` checks it."""

    def validate(part: Any, field: Any, value: Any) -> None:
        number(f"{type(part).__name__}'s {field.name}", value, low, high, strict=strict)

    return validate


def at_least(low: int) -> Any:
    """An attrs validator for an int field."""

    def validate(part: Any, field: Any, value: Any) -> None:
        if not isinstance(value, numbers.Integral):
            raise TypeError(f"{type(part).__name__}'s {field.name} must be an integer")
        count(f"{type(part).__name__}'s {field.name}", value, low)

    return validate


def identical(a: Any, b: Array) -> bool:
    """Whether they hold the same bits. It is several times quicker than `np.array_equal`."""
    return a is b or (isinstance(a, np.ndarray) and a.tobytes() == b.tobytes())


def brief(value: Any) -> str:
    """An attrs field repr that gives a large array's shape instead of its entries."""
    if isinstance(value, list | tuple):
        return reprlib.repr(value)
    shape = getattr(value, "shape", ())
    if hasattr(unwrapped(value), "__dask_graph__"):  # Its shape may be unknown, or itself lazy.
        return f"<Dask {type(value).__name__}>"
    if math.prod(shape) <= 8:
        value = unwrapped(value)
        return repr(value.tolist() if isinstance(value, np.ndarray) else value)
    return f"<{' x '.join(map(str, shape))} {type(value).__name__}>"
