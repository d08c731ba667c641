"""Numba's pipeline, cut down so that many small methods compile quickly."""

import operator
from typing import Any

import numpy as np
from numba.core import compiler, ir, ir_utils, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.typed_passes import NopythonRewrites, NopythonTypeInference
from numba.extending import intrinsic

from compositecd.jit import elementary
from compositecd.jit.bounds import CheckBounds
from compositecd.jit.integers import CheckIntegers, WidenIntegers
from compositecd.jit.interrupts import GuardWhileLoops
from compositecd.jit.library import RefuseUnchecked
from compositecd.jit.signals import wait_for
from compositecd.jit.source import is_builtin


class _Library(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class Fragment(_Library):
    """A callee. It is optimised and turned into machine code only as part of a `Program`."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Program(_Library):
    """A kernel with its callees, which are private so that LLVM inlines and drops them."""

    def _optimize_final_module(self) -> None:
        elementary.substitute(self._final_module)
        for function in self._final_module.functions:
            if not function.is_declaration and function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        wait_for(super()._optimize_final_module)  # It can take LLVM over a second.


@register_pass(mutates_CFG=False, analysis_only=False)
class FoldTypeTests(FunctionPass):
    """Settle the tests that the arguments' types decide, so that only one branch is typed.

    These are `isinstance(argument, np.ndarray)`, `part.field is None` and class-level flags.
    """

    _name = "compositecd_fold_type_tests"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks.values()
        statements = [each for block in blocks for each in block.find_insts(ir.Assign)]
        for statement in statements:
            truth = self._truth(state, statement.value)
            if truth is not None:
                statement.value = ir.Const(truth, statement.loc)
            elif self._global(state, statement.target) is np.ndarray:
                statement.value = ir.Const(None, statement.loc)  # Numba cannot type this class.
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True

    def _truth(self, state: Any, value: Any) -> bool | None:
        operation = getattr(value, "op", None)
        if operation == "getattr":
            layout: Any = getattr(self._type(state, value.value), "layout", None)
            constants = getattr(getattr(layout, "members", None), "constants", {})
            flag = constants.get(value.attr)
            return bool(flag) if isinstance(flag, bool) else None
        if operation == "binop" and value.fn in (operator.is_, operator.is_not):
            tested = self._type(state, value.lhs)
            other = ir_utils.guard(ir_utils.get_definition, state.func_ir, value.rhs)
            if tested is not None and isinstance(other, ir.Const) and other.value is None:
                return bool((tested == types.none) == (value.fn is operator.is_))
        if operation == "call" and self._global(state, value.func) is isinstance:
            tested = self._type(state, value.args[0])
            if tested is not None and self._global(state, value.args[1]) is np.ndarray:
                return isinstance(tested, types.Array)  # type: ignore[no-any-return]
        return None

    def _global(self, state: Any, variable: Any) -> Any:
        source = ir_utils.guard(ir_utils.get_definition, state.func_ir, variable)
        if getattr(source, "op", None) == "getattr":
            return getattr(self._global(state, source.value), source.attr, None)
        return source.value if isinstance(source, ir.Global | ir.FreeVar) else None

    def _type(self, state: Any, variable: Any) -> Any:
        source = ir_utils.guard(ir_utils.get_definition, state.func_ir, variable)
        if isinstance(source, ir.Arg):
            return state.args[source.index]
        if getattr(source, "op", None) == "getattr":
            owner = self._type(state, source.value)
            if source.attr in getattr(getattr(owner, "layout", None), "kinds", ()):
                return state.typingctx.resolve_getattr(owner, source.attr)
        return None


def _extreme(better: Any) -> Any:
    """min or max of two numbers, as Python defines them, also for NaN."""

    @intrinsic
    def choose(typing: Any, a: Any, b: Any) -> Any:
        kind = typing.unify_types(types.unliteral(a), types.unliteral(b))

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = context.get_function(better, types.boolean(kind, kind))
            return builder.select(compare(builder, values[::-1]), values[1], values[0])

        return kind(kind, kind), lower

    return choose


_EXTREMES = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}


@register_pass(mutates_CFG=False, analysis_only=False)
class InlineExtremes(FunctionPass):
    """Numba compiles a function of its own for each kind of min and max, which is slow."""

    _name = "compositecd_inline_extremes"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                source = ir_utils.guard(ir_utils.get_definition, state.func_ir, call.func)
                if isinstance(source, ir.Global) and len(call.args) == 2 and not call.kws:
                    if source.value is min or source.value is max:
                        source.value = _EXTREMES[source.value.__name__]
        return True


class Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(FoldTypeTests, untyped_passes.IRProcessing)
        if is_builtin(self.state.func_id.func):  # Whose code is plain loops over numbers.
            passes.add_pass_after(InlineExtremes, FoldTypeTests)
            passes.passes = [each for each in passes.passes if each[0] is not NopythonRewrites]
        else:
            passes.add_pass_after(GuardWhileLoops, FoldTypeTests)
            checks = [RefuseUnchecked, CheckBounds]
            if self.state.func_id.func.declared is None:  # Else Python too gets Numba's integers.
                checks += [WidenIntegers, CheckIntegers]
            for check in reversed(checks):
                passes.add_pass_after(check, NopythonTypeInference)
        passes.finalize()
        return [passes]
