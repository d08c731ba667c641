"""The base of the passes that edit a user's function once its types are known."""

import collections
from types import FunctionType
from typing import Any, NoReturn

from numba.core import errors, ir, ir_utils, types
from numba.core.compiler_machinery import FunctionPass
from numba.core.typed_passes import NopythonTypeInference

from compositecd.jit.source import routine


class Rewrite(FunctionPass):
    """Calls `visit` on each statement, and infers the types again if it added any."""

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def visit(self, code: Code, statement: Any) -> None:
        raise NotImplementedError

    def run_pass(self, state: Any) -> bool:
        code = Code(state)
        for block in state.func_ir.blocks.values():
            body: list[Any] = []
            for statement in block.body:
                code.scope, code.place, code.body = block.scope, statement.loc, body
                self.visit(code, statement)
                body.append(statement)
            block.body = body
        if code.added:
            state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
            state.return_type = code.declared_return
            NopythonTypeInference().run_pass(state)
        return code.added


class Code:
    """A typed function in SSA form, and the place in it before which statements are added."""

    scope: Any
    place: Any
    body: list[Any]

    def __init__(self, state: Any) -> None:
        self.state, self.added = state, False
        self.uses = collections.defaultdict(list)
        """By a variable's name, the statements that read it."""
        for block in state.func_ir.blocks.values():
            for statement in block.body:
                for each in statement.list_vars():
                    if not (isinstance(statement, ir.Assign) and each is statement.target):
                        self.uses[each.name].append(statement)
        declared = state.func_id.func.declared
        self.declared_return = state.return_type if declared and declared.signatures else None

    def type(self, variable: Any) -> Any:
        kind = self.state.typemap[variable.name]
        return types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)

    def definition(self, variable: Any) -> Any:
        return ir_utils.guard(ir_utils.get_definition, self.state.func_ir, variable)

    def callee(self, expression: Any) -> Any:
        """The library function that this calls, or None."""
        if getattr(expression, "op", None) == "call":
            if isinstance(kind := self.type(expression.func), types.Function):
                return kind.typing_key
        return None

    def add(self, value: Any) -> Any:
        variable = self.scope.redefine("$added", self.place)
        self.body.append(ir.Assign(value, variable, self.place))
        self.added = True
        return variable

    def constant(self, value: Any) -> Any:
        return self.add(ir.Const(value, self.place))

    def call(self, function: Any, *arguments: Any) -> Any:
        """Add a call of a Python function or an intrinsic, and return its result."""
        callee = routine(function) if isinstance(function, FunctionType) else function
        named = self.add(ir.Global("added", callee, self.place))
        return self.add(ir.Expr.call(named, list(arguments), (), self.place))

    def refuse(self, reason: str) -> NoReturn:
        raise errors.TypingError(reason, loc=self.place)
