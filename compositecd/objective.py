"""f = g + Σhᵢ."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.penalties.base import NoPenalty, Penalty, depth_of, pieces
from compositecd.penalties.terms import Expansion, view
from compositecd.workers import Workers

if TYPE_CHECKING:
    from compositecd.smooth.base import Smooth

_SHORT_SUM = 8  # Past this depth, checking the whole sum at each `+` would take quadratic time.


@attrs.frozen
class Objective:
    """A smooth part plus a separable penalty. Write it as `g + h`."""

    smooth: Smooth
    penalty: Penalty = attrs.field(
        factory=NoPenalty, validator=attrs.validators.instance_of(Penalty)
    )

    def __attrs_post_init__(self) -> None:
        jit.notice_edits()
        self.expand()  # A penalty that does not fit is an error where the sum is written.

    @property
    def size(self) -> int:
        """The number of entries in x."""
        return self.smooth.size

    def expand(self) -> Expansion:
        return self.penalty.expand(self.smooth.shape)

    def __call__(self, x: Any, intercept: Any = None) -> float:
        """f at x, or infinity outside the penalty's bounds."""
        jit.notice_edits()
        with np.errstate(all="ignore"):  # An oracle first looks at x = 0, where g may be infinite.
            oracle = self.smooth.oracle(Workers())
            point = oracle.encode(x, intercept, "x")
            penalty = view(self.expand().bind(oracle.scale), oracle.size)
            return oracle.value(point) + penalty.total(point)

    def __add__(self, other: Objective | Penalty) -> Objective:
        if isinstance(other, Objective):
            return Objective(self.smooth + other.smooth, self.penalty + other.penalty)
        if not isinstance(other, Penalty):
            return NotImplemented
        if depth_of(self.penalty) < _SHORT_SUM:
            return Objective(self.smooth, self.penalty + other)
        list(pieces(other, self.smooth.shape))  # A clash with earlier terms is left to the solve.
        total = object.__new__(Objective)
        object.__setattr__(total, "smooth", self.smooth)
        object.__setattr__(total, "penalty", self.penalty + other)
        return total

    __radd__ = __add__

    def __repr__(self) -> str:
        if isinstance(self.penalty, NoPenalty):
            return repr(self.smooth)
        return f"{self.smooth!r} + {self.penalty!r}"
