"""The SVM's loss with its kink rounded off, as a function of w."""

from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, brief
from compositecd.matrices.examples import Examples
from compositecd.smooth.base import Prepared
from compositecd.smooth.oracle import Measurement, Oracle, Restriction
from compositecd.workers import Workers

_LEAST_CURVED = 3e-4  # A rare feature may have no curved row, and so no curvature.


def shares(slack: Array, width: float) -> Array:
    """The smoothed loss's slope in the slack 1 − y·z: each α over its ceiling."""
    return np.clip(slack / width + 0.5, 0.0, 1.0)


@attrs.frozen(eq=False)
class SmoothedHinge(Prepared):
    """Σ ceiling·hinge(1 − y·z) over `rows`, quadratic within `width`/2 of the kink. Add `L2(1)`.

    It also has the linear term `constant` − `pull`·w, which stands for rows beyond the kink.
    """

    examples: Examples = attrs.field(repr=False)
    rows: Array = attrs.field(repr=brief)
    y: Array = attrs.field(repr=brief)
    ceiling: Array = attrs.field(repr=brief)
    width: float
    pull: Array = attrs.field(repr=brief)
    constant: float

    @property
    def size(self) -> int:
        return self.examples.width

    def oracle(self, workers: Workers) -> Oracle:
        return _SmoothedOracle(self, workers)


@attrs.define(eq=False)
class _Measured(Measurement):
    curved: Any = None
    """The positions of the rows in the quadratic part."""


class _SmoothedOracle(Oracle):
    convex = True

    def __init__(self, g: SmoothedHinge, workers: Workers) -> None:
        self.g, self.workers, self.shape = g, workers, (g.size,)
        self.squares = np.zeros(g.size)
        g.examples.add_squares(g.rows, g.ceiling / g.width, self.squares)
        self.curved = len(g.rows)
        self._amounts, self._gradient = np.zeros(len(g.rows)), -g.pull

    def measure(self, point: Array) -> Measurement:
        g, curved = self.g, np.empty(len(self.g.rows), int)
        amounts = g.examples.times(g.rows, point, self.workers)
        value, self.curved = _score(amounts, g.y, g.ceiling, g.width, curved)
        # Few rows change their slope between two points. Rounding builds up, which a start allows.
        change = g.examples.combination(g.rows, amounts - self._amounts, self.workers)
        self._amounts, self._gradient = amounts, self._gradient + change
        value += g.constant - float(g.pull @ point)
        energy, curved = abs(value), curved[: self.curved]
        return _Measured(point, value, self._gradient, self.squares, 1.0, energy, curved=curved)

    def restriction(self) -> Restriction:
        return _Whole(self)


@jit.kernel
def _score(z: Array, y: Array, ceiling: Array, width: float, curved: Array) -> tuple[float, int]:
    """Turn z into the derivative in z, and list the curved rows. Returns g and their count."""
    value, count = 0.0, 0
    for i in range(len(z)):
        past = (1.0 - y[i] * z[i]) / width + 0.5
        share = min(max(past, 0.0), 1.0)
        value += ceiling[i] * share * (past - 0.5 * share)
        z[i], curved[count] = -y[i] * ceiling[i] * share, i
        count += share == past
    return width * value, count


class _Whole(Restriction):
    """A ridge leaves nothing at zero, so the working set is always all of w, in order."""

    oracle: _SmoothedOracle
    has_hessian = True

    def __init__(self, oracle: _SmoothedOracle) -> None:
        super().__init__(oracle)
        self.pass_cost = 1.5 * oracle.g.examples.cost * len(oracle.g.rows)

    def measure(self, x: Array) -> Measurement:
        return self.oracle.measure(x)

    def narrowed(self, whole: Measurement, error: float = 0.0) -> Measurement:
        return whole

    def snapshot(self, measurement: Measurement) -> Any:
        return measurement

    def hessian_cost(self) -> float:
        return self.oracle.g.examples.scatter_cost(self.oracle.curved)

    def reweigh(self, measurement: Measurement, damping: float) -> None:
        assert isinstance(measurement, _Measured)
        self.curved, self.damping = measurement.curved, damping

    def add_hessian(self, first: int, out: Array, roughness: int) -> int:
        g, curved = self.oracle.g, self.curved
        hessian = g.examples.scatter(g.rows[curved], g.ceiling[curved] / g.width)
        diagonal, squares = hessian.reshape(-1)[:: g.size + 1], self.oracle.squares
        diagonal[:] = np.maximum(diagonal + self.damping * squares, _LEAST_CURVED * squares)
        out[: g.size, : g.size] += hessian
        return 0
