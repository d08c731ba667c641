"""Second-order models of g on a working set, each minimised with h by the engine."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.monitor import Monitor
from compositecd.engine.random import Generator
from compositecd.engine.state import State
from compositecd.matrices.symmetric import DenseSymmetric
from compositecd.smooth.oracle import Measurement, Restriction, Start
from compositecd.smooth.quadratic import QuadraticCache
from compositecd.strategies.face import Face
from compositecd.strategies.sweeps import Accuracy, Sweeper

GRAM_LIMIT = 4000
"""The most coordinates whose Hessian is ever held as a matrix."""
_VISIT = 40.0  # The cost of an update, beside its entries.


class Model:
    """Costs are in matrix entries read."""

    name: str
    work: float = 0.0
    """What the last `step` cost."""
    sweeps: float = 10.0

    def __init__(
        self, restriction: Restriction, penalty: Any, monitor: Monitor, rng: Generator
    ) -> None:
        self.restriction, self.penalty, self.monitor, self.rng = restriction, penalty, monitor, rng

    def keep(self, positions: Array) -> None:
        """The working set has shrunk to these of its coordinates. It may also grow, unannounced."""

    def step(self, at: Measurement, accuracy: Accuracy, limit: float) -> Array:
        """Roughly the minimiser of the model at this point plus h, for at most `limit` work."""
        raise NotImplementedError

    def learn(self, at: Measurement, then: Measurement, remaining: float) -> None:
        """Note a step that was taken. The error has yet to shrink by the factor `remaining`."""

    def distrust(self, damping: float) -> None:
        """Steps have been poor: take curvature afresh and more carefully, with this damping."""


class RowsModel(Model):
    """Keeps residuals, so that an update costs one column and no Hessian is formed."""

    name = "residual updates"
    damping = 1e-6

    def distrust(self, damping: float) -> None:
        self.damping = damping

    def sweep_cost(self) -> float:
        return self.restriction.pass_cost + _VISIT * len(self.restriction.coordinates)

    def step(self, at: Measurement, accuracy: Accuracy, limit: float) -> Array:
        self.restriction.reweigh(at, self.damping)
        state = State.of(self.restriction.model(at), self.penalty, self.rng)
        state.noise = 1e-15 * at.energy
        sweeper, face = Sweeper.of(state.n, shuffle=_SHUFFLE), Face.of(state.n)
        cost = self.sweep_cost()

        def finish() -> float:
            face.find(state, np.sort(sweeper.order[: sweeper.active]))
            shrink = 0.5 * accuracy.loose * math.sqrt(sweeper.first / sweeper.moved)
            products = face.conjugate_step(state, int(max(10, min(200, 5e8 / cost))), shrink)
            return 2.0 + abs(products) if products > 0 else math.inf

        self.sweeps = sweeper.minimise(
            state,
            accuracy,
            self.monitor,
            cost,
            limit,
            _CG_PRICE,
            None if self.penalty.grouped else finish,
        )
        self.work = self.sweeps * cost
        return state.writable


_SHUFFLE, _CG_PRICE = True, 15.0


class GramModel(Model):
    """Keeps the Hessian as a matrix, grown by new columns, until it is too stale to pay."""

    name = "Gram updates"

    def __init__(
        self, restriction: Restriction, penalty: Any, monitor: Monitor, rng: Generator
    ) -> None:
        super().__init__(restriction, penalty, monitor, rng)
        self.hessian = np.empty((0, 0))
        self.size = 0
        """How many rows of `hessian` are filled in."""
        self.damping, self.roughness, self.made = 1e-6, 1, 0
        self.refreshes = self.age = 0

    def build_cost(self) -> float:
        return self.restriction.hessian_cost() * (
            1 - (self.size / len(self.restriction.coordinates)) ** 2
        )

    def keep(self, positions: Array) -> None:
        self.size = _compact(self.hessian, positions, self.size) if self.size else 0

    def distrust(self, damping: float) -> None:
        if self.made or damping != self.damping:
            self.roughness = (
                min(self.roughness, max(self.made - 1, 0))
                if damping <= self.damping
                else self.roughness
            )
            self.damping, self.size = damping, 0

    def _reserve(self, size: int) -> None:
        capacity = (
            min(3 * size // 2 + 32, max(size, min(GRAM_LIMIT, self.restriction.oracle.size))) + 7
        ) // 8 * 8 | 8
        hessian = np.empty((capacity, capacity))
        hessian[: self.size, : self.size] = self.hessian[: self.size, : self.size]
        self.hessian, self.factor = hessian, np.empty((capacity, capacity))
        self.cache = QuadraticCache(DenseSymmetric(0, hessian), np.empty(capacity), 0.0)
        start = Start(self.cache, np.empty(capacity), np.empty(capacity), guaranteed=True)
        self.state = State.of(start, self.penalty, self.rng)
        self.sweeper, self.face = Sweeper.of(capacity, shuffle=_GSHUFFLE), Face.of(capacity)

    def _fill(self, at: Measurement) -> None:
        first, size = self.size, len(at.point)
        if size > len(self.hessian):
            self._reserve(size)
        if first == 0:
            self.restriction.reweigh(at, self.damping)
            self.made = self.age = 0
            self.refreshes += 1
        self.hessian[first:size, :size] = 0.0
        self.hessian[:first, first:size] = 0.0
        made = self.restriction.add_hessian(first, self.hessian, self.roughness)
        if made:  # Rounding must not make a singular matrix indefinite.
            self.hessian.reshape(-1)[:: len(self.hessian) + 1][first:size] *= 1.0 + 2e-6
        self.size, self.made = size, max(made, self.made)
        self.state.block_keys[:] = 0

    def step(self, at: Measurement, accuracy: Accuracy, limit: float) -> Array:
        size = len(at.point)
        if self.size < size:
            self._fill(at)
        _load(self.state, self.hessian, at.point, at.gradient, 1e-15 * at.energy)
        cost = gram_sweep_cost(size)
        finish = None if self.penalty.grouped else self._finish
        self.sweeps = self.sweeper.minimise(
            self.state, accuracy, self.monitor, cost, limit, factor_price(size), finish
        )
        self.work = self.sweeps * cost
        return self.state.writable[:size].copy()

    def _finish(self) -> float:
        state, moving = self.state, self.sweeper.order[: self.sweeper.active]
        if len(moving) > 64:  # The last coordinates are the cheapest to fix.
            moving = moving[np.argsort(-(state.x[moving] ** 2) * state.constants[moving])]
        count = self.face.find(state, moving)
        fixed = (
            self.face.factorised_step(state, self.hessian, self.factor, _FIXED + count // 8)
            if count
            else -1
        )
        return factor_price(count) + 0.5 * fixed if fixed >= 0 else math.inf

    def learn(self, at: Measurement, then: Measurement, remaining: float) -> None:
        self.age += 1
        if self.restriction.constant:
            return
        error = _surprise(self.state, at.point, at.gradient, then.point, then.gradient)
        # Each step shrinks the error by about the Hessian's own relative error.
        wanted = math.log(max(remaining, 3.0))
        stale = wanted / -math.log(min(max(error, 1e-9), 0.9))
        fresh = (
            1.0 + wanted / -math.log(min(max(error * error, 1e-9), 0.1)) if remaining > 1 else 1.0
        )
        if (
            error > _ERR
            and (stale - 0.5 * fresh) * (self.restriction.pass_cost + self.work + 2e5)
            > self.restriction.hessian_cost()
        ):
            self.size = 0


_GSHUFFLE, _FIXED, _ERR = False, 20, 0.02


def gram_sweep_cost(size: int) -> float:
    return size * (_VISIT + 0.5 * size)


def factor_price(size: int) -> float:
    """The cost of a Cholesky step, in sweeps."""
    return 10.0 + size / 40 + 6e4 / gram_sweep_cost(size)


@jit.kernel
def _load(state: State, hessian: Array, x: Array, gradient: Array, noise: float) -> None:
    cache: Any = state.smooth
    state.n = cache.matrix.size = len(x)
    cache.level, state.noise = 0.0, noise
    for i in range(len(x)):
        state.writable[i], cache.gradient[i], state.constants[i] = (
            x[i],
            gradient[i],
            abs(hessian[i, i]),
        )


@jit.kernel
def _compact(hessian: Array, positions: Array, size: int) -> int:
    """Move these rows and columns, where filled in, to the corner. Returns their number."""
    count = 0
    while count < len(positions) and positions[count] < size:
        count += 1
    for a in range(count):
        row, out = hessian[positions[a]], hessian[a]
        for b in range(count):
            out[b] = row[np.uint64(positions[b])]
    return count


@jit.kernel
def _surprise(state: State, x: Array, gradient: Array, moved: Array, found: Array) -> float:
    """How far the change in the gradient was from the model's forecast, as a share of it."""
    cache: Any = state.smooth
    error = size = 1e-300
    for i in range(state.n):
        if moved[i] != state.x[i]:
            return 1.0
        if moved[i] != x[i]:
            error += (found[i] - cache.gradient[i]) ** 2 / state.lipschitz(i)
            size += (gradient[i] - cache.gradient[i]) ** 2 / state.lipschitz(i)
    return math.sqrt(error / size)
