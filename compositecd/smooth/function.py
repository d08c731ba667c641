"""A smooth part given by plain Python callables."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, at_least
from compositecd.smooth.base import Smooth
from compositecd.smooth.cache import Cache
from compositecd.smooth.custom import OpaqueOracle
from compositecd.smooth.oracle import Measurement, Oracle, Start
from compositecd.workers import Workers

_CALLABLE: Any = attrs.validators.is_callable()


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

    def oracle(self, workers: Workers) -> Oracle:
        return _FunctionOracle(self)


class _FunctionOracle(OpaqueOracle):
    """Each call gets its own copy of x, which the user's code may keep or change."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self.function = function
        self.numeric = function.gradient is None and function.partial is None
        self.squares = np.ones(self.size)
        self.steps = np.zeros(self.size)
        self._audited = self.numeric
        self._probes = np.random.default_rng(0)

    def value(self, point: Array) -> float:
        result = self.function.value(point.copy())
        if not isinstance(result, float) and (result is None or np.size(result) != 1):
            raise ValueError(f"Function's value must return one number, not {result!r:.60}")
        value = result if isinstance(result, float) else float(np.ravel(result)[0])
        return math.inf if math.isnan(value) else value

    def gradient(self, point: Array, value: float) -> Array:
        if self.function.gradient is None:
            return np.array([self.partial(point, i, value) for i in range(self.size)])
        gradient = np.array(self.function.gradient(point.copy()), dtype=float).ravel()
        if len(gradient) != self.size:
            raise ValueError(
                f"Function's gradient returned {len(gradient)} entries, not {self.size}"
            )
        return gradient

    def partial(self, point: Array, i: int, value: float) -> float:
        if self.function.partial is not None:
            return float(self.function.partial(point.copy(), i))
        least = 1e-9 * abs(point[i])
        step = max(self.steps[i] or 6e-6 * (abs(point[i]) or 1.0), least)
        for _ in range(12):  # Seek a step that suits this coordinate's units.
            rise, bend = self._differences(point, i, step, value)
            slope, self.squares[i], self.steps[i] = rise / step, abs(bend) / step**2, step
            if not abs(bend) <= 1e-7 * abs(value) and step > max(10 * least, 1e-30) and value:
                step /= 10
            elif abs(bend) < 1e-13 * abs(value) and abs(rise) < 1e-5 * abs(value):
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
        if math.isfinite(up + down):
            return 0.5 * (up - down), up + down
        side, near = (1, up) if math.isfinite(up) else (-1, down)
        far = rise(2 * side)
        return side * (2 * near - 0.5 * far), far - 2 * near

    def measure(self, point: Array) -> Measurement:
        value = self.value(point)
        if not math.isfinite(value):
            return Measurement(point, value, np.zeros(self.size), self.squares, 1.0, 1.0)
        gradient = self.gradient(point, value)
        if not np.isfinite(gradient).all():
            value = math.inf
        squares = self.squares.copy() if self.numeric else self.squares
        measurement = self.measured(point, value, gradient, squares)
        if not self._audited and math.isfinite(value):
            self._audited = True
            self.audit(measurement, self.value, "derivative")
        return measurement

    def confirm(self, measurement: Measurement) -> Measurement:
        """Estimate each coordinate's curvature in a few gradient calls, whatever its units.

        Random probes, scaled by the estimate so far, equilibrate the Hessian.
        """
        if self.numeric or not math.isfinite(measurement.value):
            return measurement
        point, gradient, squares = measurement.point, measurement.gradient, self.squares
        for attempt in range(8):
            energy = self.measured(point, measurement.value, gradient, squares).energy
            sizes = 1e-4 * np.sqrt((energy or 1.0) / np.maximum(squares, 1e-300))
            sizes = np.clip(sizes, 1e-9 * np.abs(point), 1e-2 * (1.0 + np.abs(point)))
            probe = sizes * np.sign(self._probes.random(self.size) - 0.5)
            probe[(point + probe > self.upper) | (point + probe < self.lower)] *= -1
            trial = np.clip(point + probe, self.lower, self.upper)
            found = np.abs(self.gradient(trial, math.nan) - gradient) / sizes
            found = np.where(np.isfinite(found), found, 100 * squares)
            # A probe can cancel by chance, so trust a rise more than a fall.
            settled = attempt > 0 and (found > 0.01 * squares)[found > 0].mean() > 0.97
            settled = settled and not (found > 100 * squares).any()
            squares = np.where(
                found < squares, np.sqrt(found + 1e-12 * squares) * np.sqrt(squares), found
            )
            if settled:
                break
        self.squares = squares
        measurement = self.measured(point, measurement.value, gradient, squares)
        self.audit(measurement, self.value, "derivative")
        return measurement

    def start(self, point: Array) -> Start:
        squares = self.confirm(self.measure(point)).squares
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
            return self.oracle.partial(
                x, int(i), self.value(x) if self.oracle.numeric else math.nan
            )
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
