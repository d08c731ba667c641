"""The base class for losses."""

import math
from typing import Any, ClassVar

from compositecd import jit
from compositecd.arrays import Array, vector
from compositecd.domain import guard_methods


class Loss(jit.Part):
    """A loss for one row, with prediction z and target y. Subclass it with `@attrs.frozen`.

    Only `value` is required. The rest have numerical defaults, and make solves faster or more
    accurate when written out.
    """

    __slots__ = ()

    convex: ClassVar[bool] = True
    """False if the loss is not convex in z. A spot check also looks for this."""
    quadratic: ClassVar[bool] = False
    """True if `curvature` is one constant for all z and y."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        guard_methods(cls, "derivative", "curvature")

    def value(self, z: float, y: float) -> float:
        """The loss of one row. It must be differentiable in z."""
        raise NotImplementedError("a loss must define value(z, y)")

    def derivative(self, z: float, y: float) -> float:
        """∂value/∂z."""
        return slope_of(self, z, y)

    def curvature(self, z: float, y: float) -> float:
        """∂²value/∂z²."""
        step, here, curvature = 10.0 * difference_step(z, y), self.derivative(z, y), 0.0
        for _ in range(6):  # A step over which the derivative changes much may be far too long.
            rise, longer = self.derivative(z + step, y) - here, curvature
            curvature = rise / ((z + step) - z)
            if not abs(rise) > 0.1 * abs(here) or abs(curvature - longer) < 0.1 * abs(curvature):
                break
            step = max(0.003 * step, 1e-12 * abs(z))
        return curvature

    def minimum(self, y: float) -> float:
        """A lower bound on value(·, y), best its infimum. NaN asks for a numerical search."""
        return math.nan

    def max_curvature(self) -> float:
        """A bound on |curvature|. Without one, steps are found by backtracking."""
        return math.inf

    def mean(self, z: Array) -> Array:
        """Predictions on the scale of y."""
        return z

    def targets(self, y: Any, rows: int) -> Array:
        """Check y, and return it as `value` takes it."""
        return vector("y", y, rows, "rows in X")


def difference_step(z: float, y: float) -> float:
    """A step for differences in z, whether the loss varies with z itself or with z − y."""
    return 6e-6 * max(1.0, min(abs(z), abs(z - y))) + 1e-12 * abs(z)


def slope_of(loss: Loss, z: float, y: float) -> float:
    """The derivative from values, with a step that shrinks until they look like a parabola's."""
    step, here = 30.0 * difference_step(z, y), loss.value(z, y)
    if abs(z - y) > 1e3 and abs(loss.value(z + step, y) - here) < 1e-7 * abs(here):
        step = 2e-4 * abs(z - y)
    slope, steepest = math.nan, math.inf
    for _ in range(12):
        step = (z + step) - z
        up, down = loss.value(z + step, y) - here, loss.value(z - step, y) - here
        far_up, far_down = loss.value(z + 2 * step, y) - here, loss.value(z - 2 * step, y) - here
        size = abs(up) + abs(down)
        # Only rounding error makes a slope grow as the step shrinks.
        if math.inf > size > 2.0 * steepest * step:
            break
        error = abs(up - 0.375 * far_up + 0.125 * far_down)
        error += abs(down - 0.375 * far_down + 0.125 * far_up)
        if error < math.inf:
            slope, steepest = (8.0 * (up - down) - far_up + far_down) / (12.0 * step), size / step
        slack = 1e-6 * size + 1e-4 * abs(up + down) + 1e-14 * abs(here)
        if error <= slack < math.inf or step < 1e-11 * abs(z):
            break
        step *= 0.03
    return slope


def require(loss: Loss, holds: Array, y: Array, what: str) -> Array:
    """y, if `holds` is true for each row."""
    if not holds.all():
        row = int(holds.argmin())
        raise ValueError(f"{type(loss).__name__} needs y {what}, but y[{row}] is {y[row]}")
    return y
