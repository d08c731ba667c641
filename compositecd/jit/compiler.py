"""Teaches Numba about parts, and compiles a kernel with all that it calls as one module."""

import inspect
import linecache
import re
from types import NoneType
from typing import Any

import numba
from llvmlite import ir as llvm
from numba.core import cgutils, compiler, cpu, errors, targetconfig, types, typing
from numba.core.datamodel import models, register_default
from numba.core.imputils import lower_constant, lower_getattr_generic, lower_setattr_generic
from numba.core.pythonapi import NativeValue, unbox
from numba.core.registry import cpu_target
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.core.typing.typeof import typeof_impl

from compositecd.jit import interrupts, memory
from compositecd.jit.fortran import Fortran
from compositecd.jit.hints import Borrow, Prefetch
from compositecd.jit.parts import Layout
from compositecd.jit.pipeline import Fragment, Pipeline, Program
from compositecd.jit.signals import Signals
from compositecd.jit.source import Routine, Unreadable, is_builtin

_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean}
_layouts: dict[str, Layout] = {}
_fragments: dict[tuple[Any, ...], Any] = {}


class CannotCompile(BaseException):
    """Not an Exception, so that it passes through Numba without gathering a typing dump."""

    def __init__(self, routine: Routine, error: Exception) -> None:
        code = routine.function.__code__
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        place = re.search(rf'File "[^"]*{re.escape(code.co_filename[-8:])}", line (\d+)', text)
        line = int(place[1]) if place else code.co_firstlineno
        reasons = [each for each in text.splitlines() if each and not each.startswith("Failed in")]
        source = linecache.getline(code.co_filename, line).strip()
        self.culprit, self.builtin = routine, is_builtin(routine.function)
        super().__init__(
            f"Numba cannot compile {code.co_filename}, line {line}: `{source}` "
            f"({''.join(reasons[:1])[:120].strip()})"
        )

    def warning(self, suspects: str) -> str:
        """`suspects` names any users' parts that may have made built-in code fail."""
        name = suspects or self.culprit.function.__code__.co_qualname
        remedy = (
            "Check that each method returns the type that its base class documents"
            if suspects
            else "Rewrite that line with numbers, arrays, math and NumPy"
        )
        return (
            f"{name} runs as plain Python, which is much slower, because {self}. {remedy}, "
            "or set `compiled = False` on the class to silence this."
        )


class PartType(types.Type):
    def __init__(self, name: str) -> None:
        super().__init__(name)

    @property
    def layout(self) -> Layout:
        return _layouts[self.name]


class RoutineType(types.Callable, types.Opaque):
    """A helper function or, given the part that it is bound to, a method."""

    def __init__(self, routine: Routine, this: PartType | None = None) -> None:
        self.routine = routine
        self.this = this
        types.Type.__init__(self, f"{routine.function.__qualname__}[{this}]")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        python = inspect.signature(self.routine.function)
        if self.this is not None:
            python = python.replace(parameters=list(python.parameters.values())[1:])
        try:
            bound = python.bind(*args, **dict(kws))
        except TypeError as error:
            raise errors.TypingError(f"{self.routine.function.__name__}(): {error}") from None
        args = tuple(
            types.unliteral(bound.arguments.get(name) or numba.typeof(parameter.default))
            for name, parameter in python.parameters.items()
        )
        args = _declared_arguments(context, self.routine, args)
        this = () if self.this is None else (self.this,)
        try:
            result = _fragment(self.routine, (*this, *args)).signature.return_type
        except CannotCompile as failure:
            if is_builtin(context.callstack[0].func_id.func) or not failure.builtin:
                raise
            # The fault is in the user's call, and Numba will add its line to this.
            raise errors.TypingError(
                f"{self.routine.function.__name__} cannot take ({', '.join(map(_shown, args))})"
            ) from failure
        return typing.signature(result, *args, recvr=self.this).replace(pysig=python)

    def get_call_signatures(self) -> tuple[list[Any], bool]:
        return [], True

    def get_impl_key(self, sig: Any) -> Any:
        return _key(self.routine, sig.as_function().args)


def _declared_arguments(context: Any, routine: Routine, args: tuple[Any, ...]) -> tuple[Any, ...]:
    """The types that a Numba decorator would convert these to."""
    function: Any = routine.function
    if function.declared is None:
        return args
    if function.declared.scalar and any(isinstance(each, types.Array) for each in args):
        raise errors.TypingError(f"{function.__name__} is vectorised: call it on each entry")
    if not function.declared.signatures:
        return args
    chosen = context.resolve_overload(function, function.declared.signatures, args, {})
    if chosen is None:
        raise errors.TypingError(f"no signature of {function.__name__} takes {args}")
    return tuple(chosen.args)


def _shown(kind: Any) -> str:
    return str(kind).rpartition("_")[0] if isinstance(kind, PartType) else str(kind)


class FortranType(RoutineType):
    def __init__(self, external: Fortran) -> None:
        self.external = external
        types.Type.__init__(self, external.symbol)

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        if not is_builtin(context.callstack[0].func_id.func):
            raise errors.TypingError(f"{self} is unchecked")
        signature = typing.signature(types.none, *map(types.unliteral, args))
        cpu_target.target_context.insert_func_defn([(self._lower, self, signature.args)])
        return signature

    def get_impl_key(self, sig: Any) -> Any:
        return self

    def _lower(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                real = types.float32 if self.external.single else types.float64
                target = real if isinstance(kind, types.Float) else types.int32
                pointer = cgutils.alloca_once_value(
                    builder, context.cast(builder, value, kind, target)
                )
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        prototype = llvm.FunctionType(llvm.VoidType(), [cgutils.voidptr_t] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, prototype, self.external.symbol)
        builder.call(function, pointers)
        return context.get_dummy_value()


class SignalsType(FortranType):
    def __init__(self) -> None:
        types.Type.__init__(self, "check_signals")

    def _lower(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return interrupts.lower_check(context, builder)


class PrefetchType(FortranType):
    def __init__(self) -> None:
        types.Type.__init__(self, "prefetch")

    def _lower(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        word = llvm.IntType(32)
        prototype = llvm.FunctionType(llvm.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # Read, keep near, data.
        return context.get_dummy_value()


class BorrowType(FortranType):
    def __init__(self) -> None:
        types.Type.__init__(self, "borrow")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return super().get_call_type(context, args, kws).replace(return_type=args[0])

    def _lower(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        position = context.data_model_manager[signature.args[0]].get_field_position("meminfo")
        return builder.insert_value(values[0], cgutils.voidptr_t(None), position)


def numba_type(kind: Any) -> Any:
    """The Numba type for a kind of field or argument, as `parts` describes it."""
    if isinstance(kind, Layout):
        _layouts[kind.name] = kind
        return PartType(kind.name)
    if isinstance(kind, Routine):
        return RoutineType(kind)
    if isinstance(kind, str):
        return types.unicode_type
    if kind is NoneType:
        return types.none
    if isinstance(kind, tuple):
        dtype, ndim, writeable = kind
        return types.Array(numba.from_dtype(dtype), ndim, "C", readonly=not writeable)
    return _SCALARS[kind]


def compile_kernel(routine: Routine, arguments: tuple[Any, ...]) -> Any:
    setting = numba.config.BOUNDSCHECK
    numba.config.BOUNDSCHECK = setting or None  # 0 would override our flag. We hold Numba's lock.
    try:
        with interrupts.interruptible():
            return _compile(routine, arguments, not is_builtin(routine.function), entry=True)
    finally:
        numba.config.BOUNDSCHECK = setting


def _key(routine: Routine, arguments: tuple[Any, ...]) -> tuple[Routine, tuple[Any, ...], bool]:
    """What to compile for a call from the function in hand, and whether to check its indices.

    Built-in code trusts its arguments, so it is checked wherever a user's code leads to it. That
    ends at the public methods of a class with `checks_arguments`.
    """
    if not is_builtin(routine.function):
        return routine, arguments, True
    checked = targetconfig.ConfigStack().top().boundscheck
    if checked and arguments and isinstance(arguments[0], PartType):
        owner, name = arguments[0].layout.members, routine.function.__name__
        public = owner.methods.get(name) is routine and not name.startswith("_")
        checked = not (public and owner.constants.get("checks_arguments"))
    return routine, arguments, checked


def _fragment(routine: Routine, arguments: tuple[Any, ...]) -> Any:
    key = _key(routine, arguments)
    if key not in _fragments:
        result = _fragments[key] = _compile(*key, entry=False)
        cpu_target.target_context.insert_user_function(key, result.fndesc, [result.library])
    return _fragments[key]


def _compile(routine: Routine, arguments: tuple[Any, ...], checked: bool, *, entry: bool) -> Any:
    function: Any = routine.function
    returned, variables = None, {}
    if declared := function.declared:
        returned = {each.args: each.return_type for each in declared.signatures}.get(arguments)
        variables = declared.locals
    flags = compiler.Flags()
    flags.nrt = True
    flags.error_model = "numpy"
    flags.no_cfunc_wrapper = True
    flags.no_compile = flags.no_cpython_wrapper = not entry
    flags.release_gil = entry
    flags.boundscheck = checked
    flags.forceinline = hasattr(function, "inline") and not entry
    if hasattr(function, "reassociate"):
        flags.fastmath = cpu.FastMathOptions({"reassoc", "contract", "nsz"})
    context = cpu_target.target_context
    library = (Program if entry else Fragment)(context.codegen(), function.__qualname__)
    library.enable_object_caching()
    try:
        return compiler.compile_extra(
            cpu_target.typing_context, context, function, arguments, returned, flags, variables,
            library=library, pipeline_class=Pipeline,
        )  # fmt: skip
    except Exception as error:
        raise CannotCompile(routine, error) from error


for _type in (PartType, RoutineType, FortranType, SignalsType, PrefetchType, BorrowType):
    register_default(_type)(models.OpaqueModel)
for _type in (RoutineType, FortranType, SignalsType, PrefetchType, BorrowType):
    lower_constant(_type)(lambda context, builder, kind, value: context.get_dummy_value())
typeof_impl.register(Routine)(lambda value, context: RoutineType(value))
typeof_impl.register(Fortran)(lambda value, context: FortranType(value))
typeof_impl.register(Signals)(lambda value, context: SignalsType())
typeof_impl.register(Prefetch)(lambda value, context: PrefetchType())
typeof_impl.register(Borrow)(lambda value, context: BorrowType())


@typeof_impl.register(Unreadable)
def _refuse(value: Unreadable, context: Any) -> None:
    raise ValueError(f"compiled code cannot read this {value.kind}")


@unbox(PartType)
def _unbox_address(kind: PartType, value: Any, context: Any) -> Any:
    return NativeValue(context.pyapi.long_as_voidptr(value))


@infer_getattr
class _PartAttribute(AttributeTemplate):
    key = PartType

    def generic_resolve(self, part: PartType, name: str) -> Any:
        layout = part.layout
        if name in layout.kinds:
            return numba_type(layout.kinds[name])
        if name in layout.members.methods:
            return RoutineType(layout.members.methods[name], part)
        if name in layout.members.properties:
            return _fragment(layout.members.properties[name], (part,)).signature.return_type
        if name in layout.members.constants:
            return numba.typeof(layout.members.constants[name])
        return None


@lower_getattr_generic(PartType)
def _read(context: Any, builder: Any, part: PartType, pointer: Any, name: str) -> Any:
    layout = part.layout
    if name in layout.members.methods:
        return pointer
    if name in layout.members.properties:
        getter = _fragment(layout.members.properties[name], (part,))
        context.add_linking_libs([getter.library])
        return context.call_internal(builder, getter.fndesc, getter.signature, [pointer])
    if name not in layout.kinds:
        constant = layout.members.constants[name]
        return context.get_constant(numba.typeof(constant), constant)
    kind = layout.kinds[name]
    if kind is NoneType:
        return context.get_dummy_value()
    if isinstance(kind, Routine | str):
        return context.get_constant_generic(builder, numba_type(kind), kind)
    position = list(layout.kinds).index(name)
    changes = layout.mutable and kind in _SCALARS
    return memory.load(context, builder, pointer, position, numba_type(kind), changes=changes)


@lower_setattr_generic(PartType)
def _assign(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    layout = signature.args[0].layout
    kind = layout.kinds.get(name)
    if not layout.mutable or kind not in _SCALARS:
        raise errors.UnsupportedError("parts are frozen: keep changing values in an array")
    word = types.float64 if kind is float else types.int64
    value = context.cast(builder, values[1], signature.args[1], word)
    memory.store(builder, values[0], list(layout.kinds).index(name), value)
