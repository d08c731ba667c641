"""Runs attrs parts as native code. Nothing outside this package touches Numba."""

from compositecd.jit.agreement import disagreement, native_method, spot_check
from compositecd.jit.blame import name_plug_ins, plug_ins
from compositecd.jit.clock import clock, own_clock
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
    "clock",
    "disagreement",
    "inline",
    "interpreted",
    "is_builtin",
    "is_native",
    "kernel",
    "name_plug_ins",
    "native_method",
    "notice_edits",
    "own_clock",
    "plug_ins",
    "prefetch",
    "reassociate",
    "record",
    "spot_check",
]
