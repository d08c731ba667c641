"""Native loads and stores of a mirror's words."""

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, types

_WORD = llvm.IntType(64)
# NumPy's C ABI lays an array object out as: object header, data, ndim, shape pointer.
_DATA = object.__basicsize__ // 8
_SHAPE = _DATA + 2


def load(
    context: Any, builder: Any, mirror: Any, position: int, kind: Any, *, changes: bool
) -> Any:
    if isinstance(kind, types.Array):
        return _array(context, builder, _word(builder, mirror, position, cgutils.voidptr_t), kind)
    if kind == types.boolean:
        return builder.icmp_signed("!=", _word(builder, mirror, position, _WORD, changes), _WORD(0))
    return _word(builder, mirror, position, context.get_value_type(kind), changes)


def store(builder: Any, mirror: Any, position: int, value: Any) -> None:
    builder.store(value, _pointer(builder, mirror, position, value.type))


def _pointer(builder: Any, base: Any, position: int, kind: Any) -> Any:
    words = builder.bitcast(base, _WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [_WORD(position)], inbounds=True), kind.as_pointer())


def _word(builder: Any, base: Any, position: int, kind: Any, changes: bool = False) -> Any:
    value = builder.load(_pointer(builder, base, position, kind))
    if not changes:  # This lets LLVM lift the load out of loops, and so vectorise them.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _array(context: Any, builder: Any, array_object: Any, kind: Any) -> Any:
    """A borrowed view, with no reference count to keep: the mirror owns the array."""
    element = context.get_data_type(kind.dtype)
    extents = _word(builder, array_object, _SHAPE, cgutils.voidptr_t)
    shape = [_word(builder, extents, axis, _WORD) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(element))]
    for extent in reversed(shape):
        strides.insert(0, builder.mul(strides[0], extent))
    count = _WORD(1)
    for extent in shape:
        count = builder.mul(count, extent)
    array = context.get_value_type(kind)(None)
    model = context.data_model_manager[kind]
    fields = {
        "nitems": count,
        "itemsize": strides[-1],
        "data": _word(builder, array_object, _DATA, element.as_pointer()),
        "shape": cgutils.pack_array(builder, shape, _WORD),
        "strides": cgutils.pack_array(builder, strides[1:], _WORD),
    }
    for name, value in fields.items():
        array = builder.insert_value(array, value, model.get_field_position(name))
    return array
