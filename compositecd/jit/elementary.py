"""exp, log and log1p without calls or branches, so that loops over a loss vectorise.

They take the place of the C library's in all compiled code, and are within an ulp or so of it.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any

from llvmlite import binding
from llvmlite import ir as llvm

_REAL, _WORD = llvm.DoubleType(), llvm.IntType(64)
_NAMES = {
    "exp": "exp",
    "llvm.exp.f64": "exp",
    "log": "log",
    "llvm.log.f64": "log",
    "log1p": "log1p",
}
# ln 2 in two parts, of which the first times any exponent is exact.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest integer in the low bits.


def substitute(module: Any) -> None:
    for function in list(module.functions):
        name = function.name
        if name in _NAMES and function.is_declaration:
            function.name = f"compositecd.{name}"
            definition = binding.parse_assembly(_definition(name))
            definition.triple, definition.data_layout = module.triple, module.data_layout
            module.link_in(definition)


@functools.cache
def _definition(name: str) -> str:
    module = llvm.Module()
    function = llvm.Function(module, llvm.FunctionType(_REAL, [_REAL]), f"compositecd.{name}")
    function.linkage = "linkonce_odr"
    function.attributes.add("alwaysinline")
    b = _Builder(function.append_basic_block())
    b.ret(getattr(b, _NAMES[name])(function.args[0]))
    return str(module)


class _Builder(llvm.IRBuilder):
    def times_plus(self, a: Any, b: Any, c: Any) -> Any:
        return self.fadd(self.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    def polynomial(self, x: Any, coefficients: Iterable[float]) -> Any:
        """Lowest power first. Even and odd powers are summed apart, to halve the latency."""
        square, terms = self.fmul(x, x), [_REAL(each) for each in coefficients]
        even, odd = (
            functools.reduce(lambda total, c: self.times_plus(total, square, c), some[::-1])
            for some in (terms[::2], terms[1::2])
        )
        return self.times_plus(odd, x, even)

    def where(self, x: Any, test: str, limit: float, then: Any, otherwise: Any) -> Any:
        return self.select(self.fcmp_ordered(test, x, _REAL(limit)), then, otherwise)

    def power_of_two(self, exponent: Any) -> Any:
        return self.bitcast(self.shl(self.add(exponent, _WORD(1023)), _WORD(52)), _REAL)

    def exp(self, x: Any) -> Any:
        x = self.where(x, "<", -746.0, _REAL(-746.0), self.where(x, ">", 710.0, _REAL(710.0), x))
        shifted = self.times_plus(x, _REAL(1 / math.log(2)), _REAL(_ROUNDER))
        k = self.fsub(shifted, _REAL(_ROUNDER))
        r = self.times_plus(k, _REAL(-_LN2_LOW), self.times_plus(k, _REAL(-_LN2_HIGH), x))
        tail = self.polynomial(r, (1 / math.factorial(n) for n in range(2, 14)))
        near_one = self.fadd(self.times_plus(tail, self.fmul(r, r), r), _REAL(1.0))
        whole = self.sub(self.bitcast(shifted, _WORD), self.bitcast(_REAL(_ROUNDER), _WORD))
        half = self.ashr(whole, _WORD(1))  # Two factors reach subnormal numbers and infinity.
        partial = self.fmul(near_one, self.power_of_two(half))
        return self.fmul(partial, self.power_of_two(self.sub(whole, half)))

    def log(self, x: Any, correction: Any = None) -> Any:
        scaled = self.where(x, "<", 2.0**-1000, self.fmul(x, _REAL(2.0**100)), x)
        bits = self.bitcast(scaled, _WORD)
        exponent = self.ashr(self.sub(bits, self.bitcast(_REAL(0.5**0.5), _WORD)), _WORD(52))
        f = self.fsub(
            self.bitcast(self.sub(bits, self.shl(exponent, _WORD(52))), _REAL), _REAL(1.0)
        )
        k = self.sitofp(self.trunc(exponent, llvm.IntType(32)), _REAL)
        k = self.fsub(k, self.where(x, "<", 2.0**-1000, _REAL(100.0), _REAL(0.0)))
        # log(1 + f) = 2·atanh(s) = f − s·(f − s²·(2/3 + 2s²/5 + …)), for s = f/(2 + f).
        s = self.fdiv(f, self.fadd(f, _REAL(2.0)))
        square = self.fmul(s, s)
        series = self.polynomial(square, (2 / n for n in range(3, 23, 2)))
        small = self.times_plus(k, _REAL(_LN2_LOW), correction or _REAL(0.0))
        small = self.times_plus(s, self.times_plus(square, series, self.fneg(f)), small)
        result = self.times_plus(k, _REAL(_LN2_HIGH), self.fadd(f, small))
        edge = self.where(x, "==", 0.0, _REAL(-math.inf), _REAL(math.nan))
        return self.where(x, ">", 0.0, self.where(x, "<", math.inf, result, x), edge)

    def log1p(self, x: Any) -> Any:
        rounded = self.fadd(x, _REAL(1.0))
        return self.log(rounded, self.fdiv(self.fsub(x, self.fsub(rounded, _REAL(1.0))), rounded))
