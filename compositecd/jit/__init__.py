"""Runs attrs parts as native code. Nothing outside this package touches Numba."""

from compositecd.jit.blame import name_plug_ins, plug_ins
from compositecd.jit.fortran import Fortran
from compositecd.jit.hints import borrow, prefetch
from compositecd.jit.kernel import CompilationWarning, interpreted, is_native, kernel
from compositecd.jit.parts import Part, Record, record
from compositecd.jit.signals import abandoned, check_signals
from compositecd.jit.source import inline, is_builtin, notice_edits, reassociate

__all__ = [
    "CompilationWarning",
    "Fortran",
    "Part",
    "Record",
    "abandoned",
    "borrow",
    "check_signals",
    "inline",
    "interpreted",
    "is_builtin",
    "is_native",
    "kernel",
    "name_plug_ins",
    "notice_edits",
    "plug_ins",
    "prefetch",
    "reassociate",
    "record",
]
