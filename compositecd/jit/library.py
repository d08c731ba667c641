"""What a user's compiled code may call.

Numba's versions of NumPy's functions run without bounds checks, and many trust their arguments.
Only those known to stay inside their arrays are compiled. A method that uses another runs as
Python, where NumPy checks.
"""

import math
import operator
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.compiler_machinery import register_pass

from compositecd.jit.rewriting import Code, Rewrite

_CHECKED = """
    T dtype flat imag itemsize nbytes ndim real shape size strides
    arange array asarray astype copy empty empty_like eye fill full full_like identity item
    linspace logspace ones ones_like zeros zeros_like
    all amax amin any argmax argmin count_nonzero cumprod cumsum max mean median min nanmax
    nanmean nanmin nansum percentile prod ptp quantile std sum trace var
    argpartition argsort argwhere bincount diff flatnonzero flip nonzero partition roll
    searchsorted sort unique
    append atleast_1d column_stack concatenate diag flatten hstack ravel repeat reshape stack tril
    triu view vstack
    allclose array_equal convolve dot finfo iinfo interp isclose isscalar ndenumerate ndindex sinc
    vdot where
"""
_MOST_ARGUMENTS = dict.fromkeys(_CHECKED.split(), math.inf)
"""By name, for a function or an array's attribute. The array itself counts as an argument."""
_MOST_ARGUMENTS |= dict.fromkeys(("average", "nan_to_num", "transpose"), 1)
_MOST_ARGUMENTS |= dict.fromkeys(("around", "outer", "round", "take"), 2) | {"clip": 3}
_SAME_FOR_A_LIST = (operator.is_, operator.is_not, operator.contains)


@register_pass(mutates_CFG=False, analysis_only=False)
class RefuseUnchecked(Rewrite):
    _name = "compositecd_refuse_unchecked"

    def visit(self, code: Code, statement: Any) -> None:
        if isinstance(statement, ir.SetAttr):
            code.refuse("parts and the state are read-only: keep changing values in an array")
        if not isinstance(statement, ir.Assign):
            return
        value, kind = statement.value, code.type(statement.target)
        if isinstance(kind, types.Dispatcher):  # Numba compiles it apart, with none of our checks.
            code.refuse("an inner function can only be called; define it outside the method")
        operation = getattr(value, "op", None)
        if operation == "getattr":
            owner = code.type(value.value)
            if isinstance(owner, types.Array) and value.attr not in _MOST_ARGUMENTS:
                code.refuse(f"Numba does not check the bounds of an array's {value.attr}")
            found = code.state.typingctx.find_matching_getattr_template(owner, value.attr)
            if found and _is_foreign(found["template"]):
                code.refuse(f"{value.attr} comes from an overload, whose code cannot be tracked")
            if _is_listed(code, value):
                _check_list(code, statement.target, value.attr)
        elif operation == "call":
            _check_call(code, value)


def _is_listed(code: Code, value: Any) -> bool:
    """Whether it reads a field that holds a list or a tuple."""
    if getattr(value, "op", None) != "getattr":
        return False
    return value.attr in getattr(getattr(code.type(value.value), "layout", None), "listed", ())


def _check_list(code: Code, start: Any, field: str) -> None:
    """It compiles as an array, so refuse what means something else for one: `* 2`, `==`, `if`."""
    reached = [start]
    for variable in reached:
        for use in code.uses[variable.name]:
            value: Any = use.value if isinstance(use, ir.Assign) else None
            operation = getattr(value, "op", None)
            if isinstance(value, ir.Var) or operation in ("phi", "getitem", "static_getitem"):
                if isinstance(code.type(use.target), types.Array) and use.target not in reached:
                    if operation in (None, "phi") or value.value == variable:
                        reached.append(use.target)
            elif operation in ("binop", "inplace_binop", "unary") or code.callee(value) is bool:
                others = [each for each in value.list_vars() if each not in reached]
                if (operation == "call" or value.fn not in _SAME_FOR_A_LIST) and not any(
                    isinstance(code.type(each), types.Array)
                    and not _is_listed(code, code.definition(each))
                    for each in others
                ):
                    code.refuse(f"{field} is a list or tuple, and this needs an array")


def _check_call(code: Code, call: Any) -> None:
    kind, function = code.type(call.func), code.callee(call)
    arguments = code.state.calltypes[call].args
    count = len(call.args) + len(call.kws)
    if isinstance(kind, types.ExternalFunctionPointer):
        if not all(isinstance(each, types.Number) for each in (*arguments, kind.sig.return_type)):
            code.refuse("a C function may take and return only numbers")
    elif isinstance(kind, types.BoundFunction) and isinstance(kind.this, types.Array):
        _check_numpy(code, call, getattr(code.definition(call.func), "attr", ""), count + 1)
    elif function is not None:
        name = getattr(function, "__name__", "")
        if any(_is_foreign(t) and arguments in t._compiled_overloads for t in kind.templates):
            code.refuse(f"{name} comes from an overload, whose code cannot be tracked")
        home = str(getattr(function, "__module__", ""))
        if function in (getattr, hasattr) or (isinstance(function, np.ufunc) and call.vararg):
            code.refuse(f"{name} cannot be checked")
        if home.startswith("numpy") and not isinstance(function, np.ufunc):
            if not home.startswith(("numpy.linalg", "numpy.random")):
                _check_numpy(code, call, name, count)


def _check_numpy(code: Code, call: Any, name: str, count: int) -> None:
    if call.vararg or "out" in dict(call.kws) or count > _MOST_ARGUMENTS.get(name, -1):
        code.refuse(f"Numba does not check the bounds of this call of {name}")


def _is_foreign(template: Any) -> bool:
    overload = getattr(template, "_overload_func", None)
    return overload is not None and not str(overload.__module__).startswith("numba.")
