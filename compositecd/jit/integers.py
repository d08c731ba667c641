"""Python's integers in a user's code, where Numba's wrap round and make 2**-1 zero.

One that may not fit 64 bits, or may not be whole, is computed as a float if that is all that it
becomes. Any other gives Python's value or raises. NumPy's unsigned integers wrap, as in Python.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.compiler_machinery import register_pass
from numba.extending import intrinsic

from compositecd.jit.rewriting import Code, Rewrite
from compositecd.jit.source import fits

_OVERFLOW = (
    "an integer outgrew the 64 bits that compiled code gives it; use a float, or np.uint64 to wrap"
)
_RING = (operator.add, operator.sub, operator.mul, operator.neg, operator.pos, operator.pow)
_DIVISIONS = (operator.floordiv, operator.mod, divmod)
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def _checked(instruction: str) -> Any:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pair = getattr(builder, instruction)(*values)
            with builder.if_then(builder.extract_value(pair, 1), likely=False):
                context.call_conv.return_user_exc(builder, OverflowError, (_OVERFLOW,))
            return builder.extract_value(pair, 0)

        return types.int64(types.int64, types.int64), lower

    return apply


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError("compiled code needs a float base for a negative power, as in 2.0**k")
    if not abs(float(base)) ** exponent < 2.0**63:
        raise OverflowError(_OVERFLOW)
    result, square = 1, int(base)
    while exponent > 0:
        result *= square if exponent & 1 else 1
        exponent >>= 1
        square *= square if exponent > 0 else 1
    return result


def _shift_left(number: int, places: int) -> int:
    if places < 0:
        raise ValueError("negative shift count")
    result = number << min(places, 63)
    if result >> min(places, 63) != number or (places > 63 and number != 0):
        raise OverflowError(_OVERFLOW)
    return result


def _shift_right(number: int, places: int) -> int:
    if places < 0:
        raise ValueError("negative shift count")
    return number >> min(places, 63)


def _require_divisor(number: int) -> None:
    if number == 0:
        raise ZeroDivisionError("integer division or modulo by zero")


def _require_small(number: float) -> None:
    if not abs(number) < 2.0**63:
        raise OverflowError(_OVERFLOW)


def _real_power(base: int, exponent: int) -> float:
    return math.pow(float(base), float(exponent))


def _real(rounding: Any) -> Callable[[float], Any]:
    return lambda number: rounding(np.float64(number)) + 0.0  # An integer has no negative zero.


_EXACT = {
    operator.add: _checked("sadd_with_overflow"),
    operator.sub: _checked("ssub_with_overflow"),
    operator.mul: _checked("smul_with_overflow"),
    operator.pow: _power,
    operator.lshift: _shift_left,
    operator.rshift: _shift_right,
}
_ROUNDINGS = {
    int: _real(np.trunc),
    round: _real(np.rint),
    math.trunc: _real(np.trunc),
    math.floor: _real(np.floor),
    math.ceil: _real(np.ceil),
}


def _operation(code: Code, value: Any) -> tuple[Any, list[Any]]:
    """The operator or library function that an expression applies, and its operands."""
    match getattr(value, "op", None):
        case "binop":
            return value.fn, [value.lhs, value.rhs]
        case "inplace_binop":
            return value.immutable_fn, [value.lhs, value.rhs]
        case "unary":
            return value.fn, [value.value]
        case "call":
            callee = code.callee(value)
            return operator.pow if callee is pow else callee, list(value.args)
    return None, []


def _are_signed(code: Code, operands: list[Any]) -> bool:
    kinds = [code.type(each) for each in operands]
    return len(kinds) == 2 and all(k == types.boolean or k in types.signed_domain for k in kinds)


def _rounds(code: Code, function: Any, operands: list[Any]) -> bool:
    rounding = function in _ROUNDINGS and len(operands) == 1
    return rounding and isinstance(code.type(operands[0]), types.Float)


def _is_real(kind: Any) -> bool:
    return isinstance(getattr(kind, "dtype", kind), types.Float | types.Complex)


def _only_real(code: Code, start: Any, through: tuple[Any, ...]) -> bool:
    """Whether an integer is only compared or turned into a float, after any of these operations."""
    reached = [start]
    for variable in reached:
        for use in code.uses[variable.name]:
            if isinstance(use, ir.SetItem | ir.StaticSetItem):
                index = use.index if isinstance(use, ir.SetItem) else use.index_var
                if index != variable and _is_real(code.type(use.target)):
                    continue
            if isinstance(use, ir.Return) and _is_real(code.state.return_type):
                continue
            if not isinstance(use, ir.Assign):
                return False
            function, _ = _operation(code, use.value)
            passes = function in (abs, min, max, *through) or isinstance(use.value, ir.Var)
            passes = passes or getattr(use.value, "op", None) in ("phi", "cast")
            converts = function in (float, operator.truediv, *_DIVISIONS, *vars(math).values())
            converts = converts or isinstance(function, np.ufunc)
            if function in _COMPARISONS or (
                _is_real(code.type(use.target)) and (passes or converts)
            ):
                continue
            if not passes:
                return False
            if use.target not in reached:
                reached.append(use.target)
    return True


def _is_negative(code: Code, variable: Any) -> bool:
    """Whether it is written with a minus sign."""
    source = code.definition(variable)
    if isinstance(source, ir.Const | ir.Global | ir.FreeVar):
        return bool(source.value < 0)
    return _operation(code, source)[0] is operator.neg


@register_pass(mutates_CFG=False, analysis_only=False)
class WidenIntegers(Rewrite):
    _name = "compositecd_widen_integers"

    def visit(self, code: Code, statement: Any) -> None:
        if not isinstance(statement, ir.Assign):
            return
        value, target = statement.value, statement.target
        function, operands = _operation(code, value)
        if function is operator.pow and _are_signed(code, operands):
            if _is_negative(code, operands[1]) or _only_real(code, target, _RING):
                statement.value = code.call(_real_power, *operands)
        elif _rounds(code, function, operands):
            if _only_real(code, target, _RING + _DIVISIONS[:2]):
                statement.value = code.call(_ROUNDINGS[function], *operands)
        elif isinstance(value, ir.Const | ir.Global | ir.FreeVar) and type(value.value) is int:
            if not fits(value.value):  # Numba has made it unsigned.
                if _only_real(code, target, _RING):
                    statement.value = code.constant(float(value.value))
                elif not all(_stays_unsigned(code, use) for use in code.uses[target.name]):
                    code.refuse(f"{value.value} does not fit a signed 64-bit integer")


def _stays_unsigned(code: Code, use: Any) -> bool:
    """Whether it is converted to a uint64, or combined with one."""
    return isinstance(use, ir.Assign) and (
        code.type(use.target) == types.uint64 and len(use.list_vars()) > 2
    )


@register_pass(mutates_CFG=False, analysis_only=False)
class CheckIntegers(Rewrite):
    _name = "compositecd_check_integers"

    def visit(self, code: Code, statement: Any) -> None:
        if not isinstance(statement, ir.Assign):
            return
        function, operands = _operation(code, statement.value)
        if function in _EXACT and _are_signed(code, operands):
            statement.value = code.call(_EXACT[function], *operands)
        elif function in _DIVISIONS and _are_signed(code, operands):
            code.call(_require_divisor, operands[1])
        elif _rounds(code, function, operands):
            code.call(_require_small, *operands)
