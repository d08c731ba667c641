"""Everything that changes during a run, and all that selectors and update rules may ask."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import EPSILON, Array, Index, Values, read_only
from compositecd.blocks import LEAST_CONSTANT, bounded, combine, digest, finite, inner, take, times
from compositecd.eigen import spectral_radius
from compositecd.engine.random import Generator
from compositecd.penalties.separable import NO_STEP
from compositecd.smooth.cache import Cache
from compositecd.smooth.oracle import Oracle, Start

TRAIL = 256
SHORTEST_STEP, LONGEST_STEP = 1e-300, 1e250  # That a penalty's prox is given.
_EIGEN_LIMIT = 128
_CEILING = 1e19  # In units of `State.noise`: a million times f.


class NotFinite(ArithmeticError):
    """`State.set` was given NaN or infinity."""


class OutOfRange(IndexError):
    """An index was `State.stray`, which is not from 0 to `State.stray_limit`."""


class Halted(Exception):
    """An update was abandoned, because the solve is ending."""


@jit.record
class State(jit.Record):
    """In each method, `i` is one coordinate or an integer array: a block."""

    n: int
    """The number of coordinates: those of x, then any intercepts."""
    x: Array
    """The current point. It is read-only: change it with `set`."""
    rng: Generator
    """The solve's seeded generator: `random()`, `integers(high)` and `shuffle(array)`."""
    smooth: Cache
    penalty: Any
    guaranteed: bool
    """Whether `lipschitz` holds everywhere, and not only near x."""
    constants: Values
    writable: Array
    block_keys: Array
    block_constants: Array
    trail: Array
    """The coordinate of change number k is trail[k % TRAIL], until it is overwritten."""
    resting: Array
    """Marks the coordinates that are known to rest at the start, unless it is empty."""
    capacity: int
    """The most coordinates that a `resizable` part will be given."""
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
    sweep_end: int = 0
    """The `iteration` at which the next sweep begins."""
    ticks: int = 0
    """Counted up by another thread while the loop runs. The first one ends its slice."""
    attended: int = 0
    halted: bool = False
    penalty_convex: bool = True
    stray: int = 0
    stray_limit: int = 0

    checks_arguments = True  # So its public methods stay fast when a user's code calls them.

    @classmethod
    def of(cls, start: Start, penalty: Any, rng: Generator) -> State:
        size = len(start.x)
        return (State if start.guaranteed else _Unbounded)(
            size, read_only(start.x), rng, start.cache, penalty, start.guaranteed,
            start.constants, start.x, np.zeros(size, int), np.empty(size), np.empty(TRAIL, int),
            np.empty(0, bool), size,
        )  # fmt: skip

    # The next few methods run as plain Python, and only for a named method.

    def belong(self, oracle: Oracle, penalty_convex: bool, scans: bool) -> None:
        """Learn where the caches come from, and whether the selector reads every partial."""
        self.oracle, self.penalty_convex, self._scans = oracle, penalty_convex, scans
        self._twins: list[State] = []
        if scans:
            self.smooth = self.smooth.for_scans(self.x, None)
        self._gauge()

    def twin(self) -> State:
        """A second state at x, with its own caches, which `rebuild` also rebuilds."""
        twin = State.of(self.oracle.start(self.oracle.leave(self.x)), self.penalty, self.rng)
        twin.writable[:] = self.x
        twin.belong(self.oracle, self.penalty_convex, False)
        self._twins.append(twin)
        return twin

    def rebuild(self) -> None:
        """Build the caches afresh, which clears their rounding errors and renews estimates."""
        start = self.oracle.start(self.oracle.leave(self.x))
        self.smooth = start.cache.for_scans(self.x, self.smooth) if self._scans else start.cache
        self.constants = start.constants
        self.changes += TRAIL + 1  # Whatever follows the trail must start again.
        if not self.guaranteed:
            self.block_keys[:] = 0
        self._gauge()
        for twin in self._twins:
            twin.rebuild()

    def _gauge(self) -> None:
        noise = 1e-13 * abs(self.value())
        self.noise = max(self.noise, noise if noise < math.inf else 0.0)

    def attend(self) -> None:
        """Answer Ctrl-C and `max_time`. Call it in any loop that can make one update long."""
        if self.ticks != self.attended:
            self.attended = self.ticks
            jit.check_signals()
        if self.halted:
            raise Halted

    def check(self, i: Index) -> None:
        if isinstance(i, np.ndarray):
            if len(i) == 0:
                raise IndexError("a block has no coordinates")
            for each in i:
                self.check(each)
        elif not 0 <= i < self.n:
            self.reject(i, self.n)

    def reject(self, i: int, count: int) -> None:
        # An exception with numbers in it would cost every kernel time to compile.
        self.stray, self.stray_limit = i, count - 1
        raise OutOfRange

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
        return self.smooth.partial(self.x, int(i))  # Uncompiled, a block holds NumPy integers.

    @jit.kernel
    def lipschitz(self, i: Index) -> float:
        """A positive bound L on g's curvature along i: a proximal step under 2/L lowers f."""
        constant = self.estimate(i)
        if isinstance(i, np.ndarray):
            if constant < 1e10 * LEAST_CONSTANT:
                return bounded(constant, take(self.x, i), self.partial(i))
        return constant

    @jit.kernel
    def estimate(self, i: Index) -> float:
        """`lipschitz` if that is `guaranteed`. Otherwise a typical curvature, which is cheaper."""
        self.check(i)
        if isinstance(i, np.ndarray):
            key = digest(i)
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
            self.attend()
            trace += self.estimate(block[k])
            for m in range(k + 1 if known else 0):
                bound[k, m] = self.smooth.coupling(block[k], block[m])
                known = known and math.isfinite(bound[k, m])
        radius = spectral_radius(bound) if known else math.nan
        return radius if radius > LEAST_CONSTANT else trace

    @jit.kernel
    def prox(self, v: Values, step: float, i: Index) -> Values:
        """The x that minimises hᵢ(x) + ‖x − v‖²/(2·step). It is NaN unless v is finite."""
        self._check_values(i, v)
        if not (finite(v) & (step >= 0.0)):
            return times(v, math.nan)
        return self.penalty.prox(v, min(max(step, SHORTEST_STEP), LONGEST_STEP), i)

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
            self.smooth.moved(self.x, int(i), delta)

    def jump(self, target: Array) -> bool:
        """Move all of x to `target`, made feasible, unless f would rise. Returns whether it did."""
        if len(target) < self.n:
            raise ValueError("jump needs a value for each coordinate")
        old, new = np.empty(self.n), np.empty(self.n)
        for i in range(self.n):
            old[i], new[i] = self.x[i], target[i]
            if not abs(new[i]) < math.inf:
                return False
        self.penalty.project(new)
        change = self.penalty.total(new) - self.penalty.total(old)
        peak = abs(change)
        for i in range(self.n):
            change += self.smooth_change(i, new[i])
            if not change < self.ceiling():
                break
            peak = max(peak, abs(change))
            self.set(i, new[i])
        # On the way f may be so high that the sum keeps none of its digits.
        if change + 64.0 * EPSILON * peak <= 0.01 * self.noise:
            return True
        for i in range(self.n):
            self.set(i, old[i])
        return False

    def rests(self, i: Index) -> bool:
        """Whether xᵢ was known, when `iteration` was 0, to be at zero and held there by h."""
        self.check(i)
        if isinstance(i, np.ndarray):
            for each in i:
                if not self.rests(each):
                    return False
            return True
        return len(self.resting) > 0 and bool(self.resting[i])

    def _check_values(self, i: Index, values: Values) -> None:
        self.check(i)
        if isinstance(i, np.ndarray):
            if len(values) != len(i):
                raise ValueError("a block needs one value for each of its coordinates")

    @jit.kernel
    def subgradient(self, i: Index) -> Values:
        """The least subgradient of f along i. It is zero where no move along i helps."""
        partial = self.partial(i)
        step = 1.0 / self.estimate(i) if self.penalty.grouped else 0.0
        return self.penalty.subgradient(take(self.x, i), partial, step, i)

    @jit.kernel
    def change(self, i: Index, value: Values) -> float:
        """How much f would rise if xᵢ were `value`. x stays where it is."""
        self._check_values(i, value)
        if not finite(value):
            return math.inf
        old = take(self.x, i)
        total: float = self.penalty.value(value, i) - self.penalty.value(old, i)
        if isinstance(i, np.ndarray):
            peak = 0.0  # On the way, f can be so high that the sum loses all that matters.
            for k in range(len(i)):
                total += self.smooth_change(i[k], value[k])
                if not total < self.ceiling():
                    break
                peak = max(peak, total)
                if k < len(i) - 1:
                    self.set(i[k], value[k])
            self.set(i, old)
            return total + 8 * EPSILON * peak
        return total + self.smooth_change(i, value)

    def ceiling(self) -> float:
        """A rise in g at which a trial must turn back: caches could not return from so far."""
        return math.inf if self.smooth.quadratic or self.noise == 0.0 else _CEILING * self.noise

    def linear_change(self, i: Index, value: Values, partial: Values) -> float:
        """What `change` would be if g were linear."""
        self._check_values(i, value)
        self._check_values(i, partial)
        old = take(self.x, i)
        climb: float = self.penalty.value(value, i) - self.penalty.value(old, i)
        return climb + inner(partial, combine(value, -1.0, old))

    def smooth_change(self, i: int, value: float) -> float:
        """How much g alone would rise, for one coordinate."""
        self.check(i)
        if value == self.x[i]:
            return 0.0
        self.work += 1
        return self.smooth.change(self.x, int(i), value - self.x[i])

    @jit.kernel
    def curvature(self, i: Index) -> Values:
        """∂²g/∂xᵢ² at x; for a block, its Hessian matrix."""
        self.check(i)
        if isinstance(i, np.ndarray):
            hessian = np.empty((len(i), len(i)))
            for k in range(len(i)):
                self.attend()
                for m in range(k + 1):
                    hessian[k, m] = hessian[m, k] = self._second_partial(i[k], i[m])
            return hessian
        return self._second_partial(i, i)

    def bend(self, i: Index) -> float:
        """The trace of `curvature`."""
        if isinstance(i, np.ndarray):
            trace = 0.0
            for each in i:
                trace += self.curvature(each)
            return trace
        return self.curvature(i)  # type: ignore[no-any-return]

    def _second_partial(self, i: int, j: int) -> float:
        self.work += 1
        second = self.smooth.curvature(self.x, int(i), int(j))
        if second != second:
            old, before = self.x[i], self.partial(j)
            reach = math.sqrt(self.noise / self.estimate(i)) if self.constants[i] > 0.0 else 0.0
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


class _Unbounded(State):
    """The state for a g with no known bound on its curvature."""

    @jit.kernel
    def lipschitz(self, i: Index) -> float:
        """A bound for the stretch from x that proximal steps of up to 2/L cover."""
        if not isinstance(i, np.ndarray):
            if self.penalty.grouped:  # One member of a group has no prox of its own.
                return self.estimate(i)
        here, partial = take(self.x, i), self.partial(i)
        bound = max(self.bend(i), 1e-3 * self.estimate(i))
        for _ in range(2000):
            there = self.prox(combine(here, -2.0 / bound, partial), 2.0 / bound, i)
            move = combine(there, -1.0, here)
            if inner(move, move) == 0.0:
                break
            if inner(move, move) < math.inf:
                rise = self.change(i, there) - self.linear_change(i, there, partial)
                if rise <= 0.5 * bound * inner(move, move) + self.noise:
                    break
            bound *= 2.0
        return bound
