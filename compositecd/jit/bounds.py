"""The checks on a user's arrays that Numba's `boundscheck` leaves out."""

from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.compiler_machinery import register_pass

from compositecd.jit.rewriting import Code, Rewrite


def _position(flat: Any, index: int) -> Any:
    size, position = len(flat), np.int64(index)
    if not -size <= position < size:
        raise IndexError("index is out of bounds")
    return position + size if position < 0 else position


def _require_mask(array: Any, mask: Any, axis: int) -> None:
    for k in range(mask.ndim):
        if mask.shape[k] != array.shape[axis + k]:
            raise IndexError("a boolean index does not match the shape of its array")


def _extent(array: Any) -> tuple[Any, Any]:
    low = high = np.int64(array.ctypes.data)
    for k in range(array.ndim):
        reach = array.strides[k] * (array.shape[k] - 1)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high + array.itemsize


def _operand(array: Any, out: Any) -> Any:
    """An input of a ufunc that writes to `out`, copied if that could change it too early."""
    for k in range(1, array.ndim + 1):
        if k > out.ndim or (array.shape[-k] != 1 and array.shape[-k] != out.shape[-k]):
            raise ValueError("operands could not be broadcast to the shape of the output")
    low, high = _extent(array)
    first, last = _extent(out)
    same = low == first and high == last and array.strides == out.strides
    return array if same or high <= first or last <= low else array.copy()


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckBounds(Rewrite):
    _name = "compositecd_check_bounds"

    def visit(self, code: Code, statement: Any) -> None:
        value: Any = statement.value if isinstance(statement, ir.Assign) else None
        operation = getattr(value, "op", None)
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            _check_index(code, statement, statement.target)
        elif operation in ("getitem", "static_getitem"):
            _check_index(code, value, value.value)
        elif operation == "inplace_binop":
            value.rhs = _checked_operand(code, value.rhs, value.lhs)
        elif isinstance(ufunc := code.callee(value), np.ufunc):
            inputs, outputs = value.args[: ufunc.nin], value.args[ufunc.nin :]
            if outputs and ufunc.nout > 1:
                code.refuse(f"np.{ufunc.__name__} does not check its outputs")
            for out in outputs:
                value.args = [*(_checked_operand(code, each, out) for each in inputs), out]


def _checked_operand(code: Code, operand: Any, out: Any) -> Any:
    kind, written = code.type(operand), code.type(out)
    if not isinstance(written, types.Array):
        return operand
    if not written.mutable:
        code.refuse("the array is read-only")
    if isinstance(kind, types.Array) and kind.ndim > 0:
        return code.call(_operand, operand, out)
    return operand


def _check_index(code: Code, access: Any, container: Any) -> None:
    kind = code.type(container)
    static = isinstance(access, ir.StaticSetItem) or getattr(access, "op", "") == "static_getitem"
    index = access.index_var if static else access.index
    if isinstance(kind, types.NumpyFlatType):
        if isinstance(access, ir.Stmt) and not kind.array_type.mutable:
            code.refuse("the array is read-only")
        position = code.call(_position, container, index)
        # Numba has no static form for this type, so it uses the variable.
        setattr(access, "index_var" if static else "index", position)
    elif isinstance(kind, types.Array) and not static:
        if _is_mask(indices := code.type(index)):
            code.call(_require_mask, container, index, code.constant(0))
        elif isinstance(indices, types.BaseTuple) and any(map(_is_mask, indices)):
            if any(each in (types.none, types.ellipsis) for each in indices):
                code.refuse("a boolean index beside None or ... is unchecked")
            axis = 0
            for k, each in enumerate(indices):
                if _is_mask(each):
                    mask = code.add(ir.Expr.static_getitem(index, k, code.constant(k), code.place))
                    code.call(_require_mask, container, mask, code.constant(axis))
                axis += each.ndim if _is_mask(each) else 1


def _is_mask(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.dtype == types.boolean
