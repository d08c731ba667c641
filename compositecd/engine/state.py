"""Everything that changes during a run, and all that selectors and update rules may ask."""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, Index, Values, read_only
from compositecd.blocks import take
from compositecd.eigen import spectral_radius
from compositecd.engine.random import Generator
from compositecd.penalties.separable import NO_STEP
from compositecd.smooth.cache import Cache
from compositecd.smooth.oracle import Start

TRAIL = 256
LEAST_CONSTANT = 1e-250  # For a coordinate that g ignores, any positive constant is a bound.
_EIGEN_LIMIT = 128


class NotFinite(ArithmeticError):
    """`State.set` was given NaN or infinity."""


@jit.record
class State(jit.Record):
    """In each method, `i` is one coordinate or an integer array: a block."""

    n: int
    """The number of coordinates: those of x, then any intercepts."""
    x: Array
    """The current point. It is read-only: change it with `set`."""
    rng: Generator
    smooth: Cache
    penalty: Any
    guaranteed: bool
    """Whether `lipschitz` is a true bound, and not an estimate."""
    constants: Values
    writable: Array
    block_keys: Array
    block_constants: Array
    trail: Array
    """The coordinate of change number k is trail[k % TRAIL], until it is overwritten."""
    changes: int = 0
    iteration: int = 0
    """The number of selections so far."""
    work: int = 0
    """The number of partials, second partials and trial values read so far."""
    noise: float = 0.0
    """Changes in f smaller than this are rounding error."""
    culprit: int = 0
    """Which part is running: 0 for the selector, 1 for the update rule."""
    epoch: int = 0
    """The number of selections in an epoch. It is set before the update rule starts."""
    oracle: Any = None
    """What builds the caches, in a run of a named method."""
    twins: set[State] = attrs.field(factory=set)

    @classmethod
    def of(cls, start: Start, penalty: Any, rng: Generator, oracle: Any = None) -> State:
        size = len(start.x)
        return cls(
            size, read_only(start.x), rng, start.cache, penalty, start.guaranteed,
            start.constants, start.x, np.zeros(size, int), np.empty(size), np.empty(TRAIL, int),
            oracle=oracle,
        )  # fmt: skip

    def twin(self) -> State:
        """A second state at x, with its own caches. It runs as plain Python."""
        twin = State.of(self._afresh(), self.penalty, self.rng, self.oracle)
        twin.writable[:] = self.x
        self.twins.add(twin)
        return twin

    def _afresh(self) -> Start:
        return self.oracle.start(self.oracle.leave(self.x))  # type: ignore[no-any-return]

    def rebuild(self) -> None:
        """Build the caches afresh, which clears their rounding errors and renews estimates."""
        start = self._afresh()
        self.smooth, self.constants = start.cache, start.constants
        self.changes += TRAIL + 1  # Whatever follows the trail must start again.
        if not self.guaranteed:
            self.block_keys[:] = 0
        for twin in self.twins:
            twin.rebuild()

    def check(self, i: Index) -> None:
        if isinstance(i, np.ndarray):
            if len(i) == 0:
                raise IndexError("a block has no coordinates")
            for each in i:
                self.check(each)
        elif not 0 <= i < self.n:
            raise IndexError("coordinate", i, "is outside 0 to", self.n - 1)

    @jit.kernel
    def partial(self, i: Index) -> Values:
        """∂g/∂xᵢ."""
        self.check(i)
        if isinstance(i, np.ndarray):
            partials = np.empty(len(i))
            for k in range(len(i)):
                partials[k] = self.partial(i[k])
            return partials
        self.work += 1
        return self.smooth.partial(self.x, i)

    @jit.kernel
    def lipschitz(self, i: Index) -> float:
        """A positive bound on g's curvature along i, or an estimate if not `guaranteed`."""
        self.check(i)
        if isinstance(i, np.ndarray):
            key = len(i)
            for each in i:
                key = (key * 1_000_003 + int(each)) % 4_611_686_018_427
            if self.block_keys[i[0]] != key + 1:
                total = 0.0
                for low in range(0, len(i), _EIGEN_LIMIT):
                    total += self._block_constant(i[low : low + _EIGEN_LIMIT])
                self.block_keys[i[0]], self.block_constants[i[0]] = key + 1, total
            return self.block_constants[i[0]]  # type: ignore[no-any-return]
        return max(self.constants[i], LEAST_CONSTANT)

    def _block_constant(self, block: Array) -> float:
        bound = np.empty((len(block), len(block)))
        trace, known = 0.0, len(block) > 1
        for k in range(len(block)):
            trace += self.lipschitz(block[k])
            for m in range(k + 1 if known else 0):
                bound[k, m] = self.smooth.coupling(block[k], block[m])
                known = known and math.isfinite(bound[k, m])
        radius = spectral_radius(bound) if known else math.nan
        return radius if radius > LEAST_CONSTANT else trace

    @jit.kernel
    def prox(self, v: Values, step: float, i: Index) -> Values:
        """The x that minimises hᵢ(x) + ‖x − v‖²/(2·step)."""
        self._check_values(i, v)
        return self.penalty.prox(v, step, i)

    def project(self, v: Values, i: Index) -> Values:
        """The point nearest to v where hᵢ is finite."""
        return self.prox(v, NO_STEP, i)

    @jit.kernel
    def set(self, i: Index, value: Values) -> None:
        """Move xᵢ to `value`, keeping every cache true."""
        self._check_values(i, value)
        if isinstance(i, np.ndarray):
            for k in range(len(i)):
                self.set(i[k], value[k])
        elif value != self.x[i]:
            delta = value - self.x[i]
            if not abs(delta) < math.inf:
                raise NotFinite
            self.writable[i] = value
            self.trail[self.changes & (TRAIL - 1)] = i
            self.changes += 1
            self.smooth.moved(self.x, i, delta)

    def _check_values(self, i: Index, values: Values) -> None:
        self.check(i)
        if isinstance(i, np.ndarray):
            if len(values) != len(i):
                raise ValueError("a block needs one value for each of its coordinates")

    @jit.kernel
    def subgradient(self, i: Index) -> Values:
        """The least subgradient of f along i. It is zero where no move along i helps."""
        partial = self.partial(i)
        step = 1.0 / self.lipschitz(i) if self.penalty.grouped else 0.0
        return self.penalty.subgradient(take(self.x, i), partial, step, i)

    @jit.kernel
    def change(self, i: Index, value: Values) -> float:
        """How much f would rise if xᵢ were `value`. x stays where it is."""
        self._check_values(i, value)
        old = take(self.x, i)
        total: float = self.penalty.value(value, i) - self.penalty.value(old, i)
        if isinstance(i, np.ndarray):
            for k in range(len(i)):
                total += self.smooth_change(i[k], value[k])
                if not total < math.inf:
                    break
                if k < len(i) - 1:
                    self.set(i[k], value[k])
            self.set(i, old)
            return total
        return total + self.smooth_change(i, value)

    def smooth_change(self, i: int, value: float) -> float:
        """How much g alone would rise, for one coordinate."""
        if value == self.x[i]:
            return 0.0
        self.work += 1
        return self.smooth.change(self.x, i, value - self.x[i])

    @jit.kernel
    def curvature(self, i: Index) -> Values:
        """∂²g/∂xᵢ² at x; for a block, its Hessian matrix."""
        self.check(i)
        if isinstance(i, np.ndarray):
            hessian = np.empty((len(i), len(i)))
            for k in range(len(i)):
                for m in range(k + 1):
                    hessian[k, m] = hessian[m, k] = self._second_partial(i[k], i[m])
            return hessian
        return self._second_partial(i, i)

    def _second_partial(self, i: int, j: int) -> float:
        self.work += 1
        second = self.smooth.curvature(self.x, i, j)
        if second != second:
            old, before = self.x[i], self.partial(j)
            reach = math.sqrt(self.noise / self.lipschitz(i)) if self.constants[i] > 0.0 else 0.0
            delta = max(1e-6 * abs(old), 10.0 * reach) or 1e-8
            if not self.penalty.allows(old + delta, i):
                delta = -delta
            if not self.penalty.allows(old + delta, i):
                return 0.0
            self.set(i, old + delta)
            second = (self.partial(j) - before) / delta
            self.set(i, old)
        return second

    @jit.kernel
    def value(self) -> float:
        """f(x), from the caches."""
        return self.smooth.value(self.x) + self.penalty.total(self.x)  # type: ignore[no-any-return]

    # A selector inside `Blocks` gets a view with these two in place of the state.

    @property
    def whole(self) -> State:
        return self

    def members(self, i: Index) -> Index:
        return i
