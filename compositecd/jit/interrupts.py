"""Where the compiler, and the code that it makes, call `check_signals`."""

from typing import Any

from llvmlite import binding
from llvmlite import ir as llvm
from numba.core import cgutils, event, ir, ir_utils, types
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.extending import intrinsic

from compositecd.jit.parts import Layout
from compositecd.jit.signals import check_signals

_SYMBOL = "compositecd_check_signals"
_LAPS = 1024  # Of a user's loop, for each check.

binding.add_symbol(_SYMBOL, id(check_signals))


class _BetweenPasses(event.Listener):
    def on_start(self, _: Any) -> None:
        check_signals()

    def on_end(self, _: Any) -> None:
        pass


def interruptible() -> Any:
    """A context in which Numba answers Ctrl-C before each of its passes."""
    return event.install_listener("numba:run_pass", _BetweenPasses())


def lower_check(context: Any, builder: Any) -> Any:
    """Emit a call of `check_signals`."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    result = python.call_function_objargs(context.get_c_value(builder, cgutils.int8_t, _SYMBOL), [])
    python.decref(result)
    python.gil_release(gil)
    with builder.if_then(cgutils.is_null(builder, result), likely=False):
        context.call_conv.return_exc(builder)
    return context.get_dummy_value()


@intrinsic
def _check_now_and_then(typing: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = llvm.IntType(64)
        counter = cgutils.alloca_once(builder, word)  # It is zeroed on entry to the function.
        laps = builder.add(builder.load(counter), word(1))
        builder.store(laps, counter)
        with builder.if_then(cgutils.is_null(builder, builder.urem(laps, word(_LAPS))), False):
            lower_check(context, builder)
        return context.get_dummy_value()

    return types.none(), lower


@register_pass(mutates_CFG=False, analysis_only=False)
class GuardWhileLoops(FunctionPass):
    """A user's `while` loop may never end, so each lap answers Ctrl-C.

    It also calls the `attend` method of any argument that has one, which is how budgets act.
    """

    _name = "compositecd_guard_while_loops"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        headers = [blocks[label] for label in compute_cfg_from_blocks(blocks).loops()]
        attending = [
            each.target
            for each in blocks[min(blocks)].find_insts(ir.Assign)
            if isinstance(each.value, ir.Arg) and _attends(state.args[each.value.index])
        ]
        for header in headers:
            if not any(header.find_exprs("iternext")):
                _call_first(header, ir.Global("check", _check_now_and_then, header.loc))
                for argument in attending:
                    _call_first(header, ir.Expr.getattr(argument, "attend", header.loc))
        state.func_ir._definitions = ir_utils.build_definitions(blocks)
        return True


def _attends(kind: Any) -> bool:
    layout = getattr(kind, "layout", None)  # An array's is a string.
    return isinstance(layout, Layout) and "attend" in layout.members.methods


def _call_first(block: Any, function: Any) -> None:
    callee, result = (block.scope.redefine("$guard", block.loc) for _ in range(2))
    block.prepend(ir.Assign(ir.Expr.call(callee, [], (), block.loc), result, block.loc))
    block.prepend(ir.Assign(function, callee, block.loc))
