"""The model that holds its Hessian as a matrix."""

import math
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, aligned, read_only
from compositecd.engine.state import TRAIL, State
from compositecd.factorization import DENSE_LIMIT
from compositecd.matrices.symmetric import DenseSymmetric
from compositecd.methods.prox_newton.models import Model
from compositecd.methods.subproblems import OVERHEAD, VISIT
from compositecd.methods.subspace.cholesky import Factor
from compositecd.methods.subspace.groups import group_step
from compositecd.methods.subspace.scalars import ActiveSteps
from compositecd.smooth.oracle import Measurement, Start
from compositecd.smooth.quadratic import QuadraticCache

CHEAP = 0.2 * OVERHEAD
"""A Hessian that costs less is not worth avoiding, or correcting."""
_FRESH = 0.08  # The relative error to expect of a step with a new Hessian.
_CORRECTIONS = 24  # The most that can be undone.
_KEPT = 0.98  # The share of a Cholesky factor that the next active set is expected to keep.


class GramModel(Model):
    """The Hessian grows by new columns, learns from each step, and is renewed when that pays."""

    keeps_gradient = True
    hessian: Array = np.empty((0, 0))
    filled = 0
    """How many rows of `hessian` are filled in."""
    roughness = 2
    """How rough a Hessian to ask for, as `Restriction.add_hessian` takes it."""
    _made = 0
    _stride = 1
    _scale = 1.0
    _corrections = 0
    _stale_waste = _sample_waste = 0.0
    _travel = 0.0
    """How far x has moved since the Hessian was taken, free of units."""

    def cost(self, support: int) -> float:
        """Of a sweep."""
        size = len(self.restriction.coordinates)
        return (0.2 * size + 0.8 * support) * (VISIT + 0.5 * size)

    def cholesky_price(self, support: int, kept: float = 0.0) -> float:
        """The cost of a Cholesky step in sweeps, if so many rows of its factor are kept."""
        cost = 8e4 + 6.0 * support**2 + (support**3 - min(kept, support) ** 3) / 45
        return cost / self.cost(support)

    def build_cost(self) -> float:
        return self._whole_cost() * (1 - (self.filled / len(self.restriction.coordinates)) ** 2)

    def _whole_cost(self) -> float:
        restriction = self.restriction
        return restriction.hessian_cost() / (restriction.stride if self.roughness > 1 else 1)

    def exact(self, size: int) -> bool:
        """Whether it is g itself on so many coordinates, but for rounding."""
        return self.restriction.constant and self.filled == size and self._made < 2

    def keep(self, positions: Array) -> None:
        self._forget()
        if self.filled:
            self.filled = _compact(self.hessian, positions, self.filled)
            self.factor.renumber(positions[: self.filled])

    def distrust(self) -> None:
        if self._made:
            self.roughness = min(self.roughness, self._made - 1)
        if self._made or not self.restriction.constant:
            self.filled = 0

    def damp(self, damping: float) -> None:
        if damping > self.damping and self._made > 1:
            self.distrust()
        if (damping > self.damping or self.damping > 1e-3) and not self.restriction.constant:
            self.filled = 0
        self.damping = damping

    def _reserve(self, size: int) -> None:
        most = max(size, min(DENSE_LIMIT, self.restriction.oracle.size))
        capacity = (min(2 * size + 64, most) + 7) // 8 * 8 | 8  # Rows avoid powers of two.
        hessian = aligned(capacity, capacity)
        hessian[: self.filled, : self.filled] = self.hessian[: self.filled, : self.filled]
        self.hessian, self.factor = hessian, Factor.of(capacity)
        self._terms = np.empty((_CORRECTIONS + 1, 2, capacity))
        cache = QuadraticCache(DenseSymmetric(0, hessian), aligned(capacity), 0.0)
        self._x, self._constants = np.empty((2, capacity))
        start = Start(cache, self._x, self._constants, guaranteed=True)
        self.state, self.steps = self._state(start, self.at), ActiveSteps.of(capacity)

    def _forget(self) -> None:
        """Undo the corrections, which new columns would not be consistent with."""
        if self._corrections and self.filled:
            _uncorrect(self.hessian, self.filled, self._terms[: self._corrections])
            self.factor.count = 0
        self._corrections = 0

    def _fill(self, at: Measurement) -> None:
        restriction, size = self.restriction, len(at.point)
        if self._made > 1 and 2 * restriction.stride < self._stride:  # The sample is now small.
            self.filled = 0
        self._forget()
        if size > len(self.hessian):
            self._reserve(size)
        first, hessian = self.filled, self.hessian
        if first == 0:
            restriction.reweigh(at, self.damping)
            self._made = self.factor.count = 0
            self._stride, self._scale = restriction.stride, 1.0
            self._stale_waste = self._travel = 0.0
        hessian[first:size, :size] = 0.0
        if first:
            hessian[:first, first:size] = 0.0
        self.monitor.work += (size * (size + 1) - first * (first + 1)) // 2
        made = restriction.add_hessian(first, hessian, self.roughness)
        if made:  # Rounding must not make a singular matrix indefinite.
            hessian.reshape(-1)[:: len(hessian) + 1][first:size] *= 1.0 + 2e-6
        if self._scale != 1.0:
            hessian[first:size, :size] *= self._scale
            hessian[:first, first:size] *= self._scale
        self.filled, self._made = size, max(made, self._made)

    def build(self) -> None:
        if self.filled < self.size:
            self._fill(self.at)
        at, state, size = self.at, self.state, self.size
        if len(state.x) != size:
            state.writable, state.constants = self._x[:size], self._constants[:size]
            state.x = read_only(state.writable)
        self._support = _load(state, self.hessian, at.point, at.gradient, 1e-15 * at.energy)
        self.sweep_cost, self.work = self.cost(self._support), 0.0

    def state_at_start(self) -> State:
        return self.state

    def newton_price(self) -> float:
        return self.cholesky_price(max(self._support, self.size // 3), _KEPT * self.factor.count)

    def newton_step(self, state: State, moving: Array, shrink: float) -> float:
        factor = self.factor
        if self.penalty.grouped:
            count = int(np.count_nonzero(state.x))
            factor.reserve(count)
            better = group_step(self.steps, state, moving, self.hessian, factor)
            return self.cholesky_price(count) + 3.0 if better else -1.0
        if len(moving) > 64:  # The last coordinates are the cheapest to fix.
            moving = moving[np.argsort(-(state.x[moving] ** 2) * state.constants[moving])]
        count = self.steps.find(state, factor.members[: factor.count], moving)
        if count == 0:
            return -1.0
        factor.reserve(count)
        searches = self.steps.factorised_step(state, self.hessian, factor, 20 + count // 4)
        if searches < 0:
            factor.count = 0
            return -1.0
        return self.cholesky_price(count, count - factor.made) + 0.5 * searches

    def learn(self, at: Measurement, then: Measurement, remaining: float) -> None:
        restriction = self.restriction
        if (restriction.constant and self._made < 2) or not self.filled:
            return
        if restriction.hessian_cost() < CHEAP:
            self.filled = 0 if remaining > 3 else self.filled
            return
        terms = self._terms[min(self._corrections, _CORRECTIONS)]
        error, ratio, bent = _compare(
            self.state, at.point, at.gradient, then.point, then.gradient, terms
        )
        if not restriction.constant:
            self._travel += math.sqrt(bent / max(at.energy, 1e-300))
        # A step shrinks the residual by about the Hessian's own relative error.
        gained = -math.log(min(max(error, 1e-9), 0.9))
        step_cost = restriction.pass_cost + self.work + OVERHEAD
        lost = max(1.0 - gained / -math.log(_FRESH), 0.0) * step_cost
        ahead = 0.5 * lost * math.log(max(remaining, 1.0)) / gained
        self._stale_waste += lost
        badly_sampled = self._made > 1 and error > self._travel
        self._sample_waste += lost * badly_sampled
        if badly_sampled and self._sample_waste + ahead > restriction.hessian_cost():
            self.roughness, self.filled = 1, 0
        elif not restriction.constant and self._stale_waste + ahead > self._whole_cost():
            self.filled = 0
        elif 0.01 < ratio < 100 and 10 * error * step_cost > self._correction_cost():
            self._correct(ratio, terms)

    def _correction_cost(self) -> float:
        return 0.1 * OVERHEAD + self.filled**2 + self.factor.count**3 / 60

    def _correct(self, ratio: float, terms: Array) -> None:
        """Scale the Hessian if it is far off along the step, and make it exact there by BFGS."""
        if self._corrections == _CORRECTIONS:
            self._forget()
            return
        scale = ratio**0.7 if abs(ratio - 1) > 0.15 and not self.restriction.constant else 1.0
        if scale != 1.0:
            self._terms[: self._corrections] *= math.sqrt(scale)
            terms[1] *= math.sqrt(scale)
        _update(self.hessian, self.filled, scale, terms[0], terms[1])
        self._scale *= scale
        self._corrections, self.factor.count = self._corrections + 1, 0


@jit.kernel
def _load(state: State, hessian: Array, x: Array, gradient: Array, noise: float) -> int:
    """Start the model at x, and count x's nonzero entries."""
    cache: Any = state.smooth
    state.n = cache.matrix.size = len(x)
    cache.level, state.noise, support = 0.0, noise, 0
    state.changes += TRAIL + 1  # Whatever follows the trail must start again.
    for i in range(len(x)):
        state.writable[i], cache.gradient[i] = x[i], gradient[i]
        state.constants[i], state.block_keys[i] = abs(hessian[i, i]), 0
        support += x[i] != 0.0
    return support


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
def _compare(
    state: State, x: Array, gradient: Array, moved: Array, found: Array, terms: Array
) -> tuple[float, float, float]:
    """The model's relative error over a step, the true curvature over the model's, and the former.

    Fills in u and v of the BFGS correction uuᵀ − vvᵀ.
    """
    cache: Any = state.smooth
    error = size = 1e-300
    true = modelled = 0.0
    for i in range(state.n):
        if moved[i] != state.x[i]:  # A line search cut the step short.
            return 1.0, 0.0, 0.0
        u, v = found[i] - gradient[i], cache.gradient[i] - gradient[i]
        terms[0, i], terms[1, i] = u, v
        true, modelled = true + u * (moved[i] - x[i]), modelled + v * (moved[i] - x[i])
        if moved[i] != x[i]:
            error += (u - v) * (u - v) / state.lipschitz(i)
            size += v * v / state.lipschitz(i)
    if not (true > 1e-6 * state.noise and modelled > 1e-6 * state.noise):
        return 0.0, 0.0, 0.0
    for i in range(state.n):
        terms[0, i] /= math.sqrt(true)
        terms[1, i] /= math.sqrt(modelled)
    return math.sqrt(error / size), true / modelled, true


@jit.kernel
def _update(hessian: Array, size: int, scale: float, u: Array, v: Array) -> None:
    for a in range(size):
        row, up, down = hessian[a], u[a], v[a]
        for b in range(size):
            row[b] = scale * row[b] + (up * u[b] - down * v[b])


def _uncorrect(hessian: Array, size: int, terms: Array) -> None:
    for u, v in terms:
        _update(hessian, size, 1.0, v, u)
