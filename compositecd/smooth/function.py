"""A smooth part given by plain Python callables."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, at_least, number, numeric
from compositecd.domain import leaves_domain
from compositecd.smooth.base import Smooth
from compositecd.smooth.cache import Cache
from compositecd.smooth.opaque import OpaqueOracle
from compositecd.smooth.oracle import Measurement, Oracle, Start
from compositecd.workers import Workers

_CALLABLE: Any = attrs.validators.is_callable()
_ROUNDS = 8  # Of probing, each with the last one's estimate of the units.
_PROBES = 24  # For the constants that a named method steps by.
_SHORTENINGS = 8  # Of a probe that leaves the domain.
_NUMERIC_PRECISION = 1e-10  # Of a central difference.
# The range, as a share of g, in which a second difference shows that its step suits the units.
_DOUBLE_BENDS, _SINGLE_BENDS = (1e-13, 1e-7), (2e-6, 3e-3)


@attrs.frozen(eq=False)
class Function(Smooth):
    """g(x) = value(x), for any callable. Infinity or NaN marks a point outside its domain.

    `gradient(x)` returns all partials and `partial(x, i)` one; without either, they are taken
    numerically. Declare `convex` and a `lower_bound` to get a duality gap.
    """

    value: Callable[[Array], float] = attrs.field(validator=_CALLABLE)  # type: ignore[assignment]
    size: int = attrs.field(validator=at_least(1))
    gradient: Callable[[Array], Any] | None = attrs.field(
        default=None, kw_only=True, validator=attrs.validators.optional(_CALLABLE)
    )
    partial: Callable[[Array, int], float] | None = attrs.field(  # type: ignore[assignment]
        default=None, kw_only=True, validator=attrs.validators.optional(_CALLABLE)
    )
    convex: bool = attrs.field(default=False, kw_only=True)
    lower_bound: float = attrs.field(default=-math.inf, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.lower_bound != -math.inf:
            number("Function's lower_bound", self.lower_bound)

    def oracle(self, workers: Workers) -> Oracle:
        return _FunctionOracle(self)


class _FunctionOracle(OpaqueOracle):
    """Each call gets its own copy of x, which the user's code may keep or change."""

    def __init__(self, function: Function) -> None:
        super().__init__(function, int(function.size))
        self.function = function
        self.numeric = function.gradient is None and function.partial is None
        self.knows_squares = self.numeric
        self.squares = np.ones(self.size)
        self.steps = np.zeros(self.size)
        self.precision = _NUMERIC_PRECISION if self.numeric else self.precision
        self._audited, self._started, self._bends = self.numeric, False, _DOUBLE_BENDS

    def value(self, point: Array) -> float:
        try:
            result = self.function.value(point.copy())
        except Exception as error:
            if not (self._started and leaves_domain(error)):
                raise
            return math.inf
        if result is None:
            raise ValueError("Function's value returned None: it needs a return statement")
        if not isinstance(result, float):
            result = numeric("what Function's value returns", result)
            if result.size != 1:
                raise ValueError(f"Function's value must return one number, not {result.size}")
            if result.dtype == np.float32:
                self._bends = _SINGLE_BENDS
            result = float(result.item())
        self._started = True
        return math.inf if math.isnan(result) else float(result)

    def gradient(self, point: Array, value: float) -> Array:
        size = len(point)
        if self.function.gradient is None:
            return np.array([self.partial(point, i, value) for i in range(size)])
        gradient = np.array(self.function.gradient(point.copy()), dtype=float).ravel()
        if len(gradient) != size:
            raise ValueError(f"Function's gradient returned {len(gradient)} entries, not {size}")
        if not math.isfinite(gradient.sum()):
            inside = np.ravel(self.function.gradient(self._inside(point)))
            return np.where(np.isfinite(gradient), gradient, inside)
        return gradient

    def _inside(self, point: Array) -> Array:
        """The point, just off any bound: a slope may be infinite there, as x·log(x)'s is at 0."""
        on_bound = (point == self.lower) | (point == self.upper)
        return self.nudged(point, 1e-13 * on_bound * np.maximum(np.abs(point), 1.0))

    def partial(self, point: Array, i: int, value: float) -> float:
        given = self.function.partial
        if given is not None:
            slope = float(given(point.copy(), i))
            return slope if math.isfinite(slope) else float(given(self._inside(point), i))
        least, (faintest, strongest) = 1e-9 * abs(point[i]), self._bends
        step = max(self.steps[i] or 6e-6 * (abs(point[i]) or 1.0), least)
        for _ in range(12):  # Seek a step that suits this coordinate's units.
            rise, bend = self._differences(point, i, step, value)
            slope, self.squares[i], self.steps[i] = rise / step, abs(bend) / step / step, step
            if not abs(bend) <= strongest * abs(value) and step > max(10 * least, 1e-30) and value:
                step /= 10
            elif abs(bend) < faintest * abs(value) and abs(rise) < 100 * strongest * abs(value):
                step *= 30
            else:
                break
        return slope

    def _differences(self, point: Array, i: int, step: float, value: float) -> tuple[float, float]:
        """step·g′ and step²·g″, from one side only if the other leaves the domain."""

        def rise(steps: int) -> float:
            trial = point.copy()
            trial[i] += steps * step
            inside = self.lower[i] <= trial[i] <= self.upper[i]
            return self.value(trial) - value if inside else math.inf

        if self.lower[i] == self.upper[i]:
            return 0.0, 1e-10 * value
        up, down = rise(1), rise(-1)
        if value == 0.0 and min(up, down) == 0.0 and math.isfinite(up + down):
            return 0.0, up + down  # g is flat here, and rises only somewhere within the step.
        if math.isfinite(up + down):
            return 0.5 * (up - down), up + down
        side, near = (1, up) if math.isfinite(up) else (-1, down)
        far = rise(2 * side)
        return side * (2 * near - 0.5 * far), far - 2 * near

    def measure(self, point: Array) -> Measurement:
        value = self.value(point)
        gradient = self.gradient(point, value) if math.isfinite(value) else np.zeros(len(point))
        if not math.isfinite(gradient.sum()):
            value = math.inf
        squares = self.squares.copy() if self.numeric else self.squares
        measurement = self.measured(point, value, gradient, squares)
        if not self._audited and math.isfinite(value):
            self._audited = True
            self.audit(measurement, "derivative")
        return measurement

    def advise(self, squares: Array) -> bool:
        if not self.numeric:
            self.squares = squares.copy()
        return True

    def confirm(self, measurement: Measurement) -> Measurement:
        """Estimate each coordinate's curvature in a few gradient calls, whatever its units.

        Random probes, scaled by the estimate so far, equilibrate the Hessian.
        """
        if self.numeric or not math.isfinite(measurement.value):
            return measurement
        point, value, gradient = measurement.point, measurement.value, measurement.gradient
        for _ in range(_ROUNDS):
            guess, at = self.squares, self.measured(point, value, gradient, self.squares)
            found = self.squares = self._curvatures(at, 2)
            ratios = np.abs(np.log((found + 1e-300) / (guess + 1e-300)))
            if ratios.max() < 6.0 and np.count_nonzero(ratios > 2.5) <= 0.05 * len(point):
                break
        measurement = self.measured(point, value, gradient, self.squares)
        self.audit(measurement, "derivative")
        return measurement

    def _curvatures(self, at: Measurement, probes: int) -> Array:
        """The most that each partial changes for its own move, over so many probes.

        With as many probes as coordinates, each moves one and the answer is exact.
        """
        point, size, extent = at.point, len(at.point), np.abs(at.point)
        sizes = 1e-4 * np.sqrt((at.energy or 1.0) / (at.squares + 1e-300))
        sizes = np.minimum(np.maximum(sizes, 1e-9 * extent), 1e-2 * (1.0 + extent))
        most = np.zeros(size)
        for k in range(min(probes, size)):
            move = sizes * (self.scatter() if size > probes else np.arange(size) == k)
            for _ in range(_SHORTENINGS):
                trial = self.nudged(point, move)
                rise = np.abs(self.gradient(trial, math.nan) - at.gradient)
                if math.isfinite(rise.sum()):
                    lengths = np.abs(trial - point)
                    most = np.maximum(most, rise / np.where(lengths > 0, lengths, math.inf))
                    break
                move *= -0.1
        return most

    def start(self, point: Array) -> Start:
        squares = (at := self.confirm(self.measure(point))).squares
        if not self.numeric:  # Rules step by 1/squares, so these should not fall short.
            squares = self._curvatures(at, _PROBES)
        return Start(_FunctionCache(self), point.copy(), squares.copy(), guaranteed=False)


class _FunctionCache(Cache):
    """Remembers the value and the gradient until x moves."""

    compiled = False

    def __init__(self, oracle: _FunctionOracle) -> None:
        self.oracle = oracle
        self._value: float | None = None
        self._gradient: Array | None = None
        self._trial = (-1, 0.0, 0.0)

    def value(self, x: Array) -> float:
        if self._value is None:
            self._value = self.oracle.value(x)
        return self._value

    def partial(self, x: Array, i: int) -> float:
        function = self.oracle.function
        if function.partial is not None or function.gradient is None:
            value = self.value(x) if self.oracle.numeric else math.nan
            return self.oracle.partial(x, int(i), value)
        if self._gradient is None:
            self._gradient = self.oracle.gradient(x, math.nan)
        return self._gradient[i]  # type: ignore[no-any-return]

    def moved(self, x: Array, i: int, delta: float) -> None:
        self._value = self._trial[2] if self._trial[:2] == (i, x[i]) else None
        self._gradient, self._trial = None, (-1, 0.0, 0.0)

    def change(self, x: Array, i: int, delta: float) -> float:
        trial = x.copy()
        trial[i] = min(max(x[i] + delta, self.oracle.lower[i]), self.oracle.upper[i])
        self._trial = (i, trial[i], self.oracle.value(trial))
        return self._trial[2] - self.value(x)
