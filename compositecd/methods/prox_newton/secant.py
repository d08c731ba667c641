"""A quasi-Newton model, for a g that gives gradients but no Hessian."""

import math

import numpy as np

from compositecd.arrays import Array, identical
from compositecd.engine.state import State
from compositecd.methods.base import Goal, Method
from compositecd.methods.prox_newton.models import Model
from compositecd.methods.prox_newton.pairs import LowRankCache, Pairs
from compositecd.methods.subproblems import Restricted
from compositecd.smooth.oracle import Measurement, Start

_ENTRIES = 30_000  # In the steps that are remembered, within the next two limits on their number.
_SHALLOWEST, _DEEPEST = 8, 100
_UNROLLED = 12  # The pairs that sweeps use. Writing them out costs the square of this.
_MOST_SWEEPS, _SHRINK = 40, 0.03
_FIRST_PROBE = 32  # Steps before curvatures are probed, and again at each fourfold count.
_LOPSIDED = 2.5  # The spread of log curvatures past which probes beat what has been learnt.


class SecantModel(Model):
    """Limited-memory BFGS."""

    def __init__(self, outer: Restricted, inner: Method) -> None:
        super().__init__(outer, inner)
        self.pairs: Pairs | None = None
        self.boost = 1.0
        """What steps are multiplied by. It grows while g shows no curvature."""
        self.steps, self._due, self._peak = 0, _FIRST_PROBE, 0.0
        self._pending = False
        """Whether the last step has yet to be taken."""

    def keep(self, positions: Array) -> None:
        self.pairs = None

    def step(self, at: Measurement, goal: Goal) -> Array:
        limit = _MOST_SWEEPS * len(at.point) * (40.0 + 4 * _UNROLLED)
        return super().step(at, Goal(_SHRINK, limit=limit))

    def build(self) -> None:
        at, size, pairs = self.at, self.size, self.pairs
        if pairs is None or len(pairs.diagonal) != size:
            depth = min(max(_ENTRIES // size, _SHALLOWEST), _DEEPEST)
            pairs = self.pairs = Pairs.of(depth, self._first_diagonal(at))
            self.boost = 1.0
        elif self._pending:
            self._retreat(pairs, at)
        elif self.steps >= self._due:
            self._due = max(4 * self.steps, _FIRST_PROBE)
            self._rescale(pairs, self._probe(at))
        self._pending, self.steps = True, self.steps + 1
        self.work = 8.0 * size * min(pairs.total, len(pairs.s))
        self._rank = 2 * min(pairs.total, len(pairs.s), _UNROLLED)
        self.sweep_cost = size * (40.0 + 2 * self._rank)

    def direct_step(self, x: Array) -> Array | None:
        at, target = self.at, np.empty(self.size)
        assert self.pairs is not None
        if self.penalty_convex and not self.penalty.grouped and identical(x, at.point):
            if self.pairs.subspace_step(self.penalty, at.point, at.gradient, self.boost, target):
                return target
        return None

    def newton_price(self) -> float:
        return math.inf

    def learn(self, at: Measurement, then: Measurement, remaining: float) -> None:
        assert self.pairs is not None
        bent = self.pairs.add(at.point, at.gradient, then.point, then.gradient)
        self._pending, self.boost = False, 1.0 if bent else min(4.0 * self.boost, 1e100)
        if self._peak < math.inf and 0.0 < bent < 1e-6 * self._peak:
            self._peak = math.inf  # The end is near, so the residual needs the right units.
            if self.steps <= _FIRST_PROBE and not self._advise(self.pairs):
                self._due = 0
        self._peak = max(self._peak, bent)

    def _advise(self, pairs: Pairs) -> bool:
        oracle = self.restriction.oracle
        if oracle.knows_squares:
            return True
        return oracle.advise(self.restriction.spread(pairs.diagonal))

    def _first_diagonal(self, at: Measurement) -> Array:
        """Known curvatures, raised if the first step would promise more than g has to give."""
        diagonal = _positive(at.curvature * at.squares)
        if self.restriction.oracle.knows_squares:
            return diagonal
        slope = float(at.gradient @ (at.gradient / diagonal))
        level = max(math.sqrt(slope), 0.5 * slope / abs(at.value) if at.value else 0.0)
        return diagonal * (level if 0 < level < math.inf else 1.0)

    def _probe(self, at: Measurement) -> Array:
        restriction = self.restriction
        whole = restriction.oracle.confirm(
            restriction.full_gradients([restriction.snapshot(at)])[0]
        )
        return _positive(whole.curvature * whole.squares[restriction.coordinates])

    def _rescale(self, pairs: Pairs, probed: Array) -> None:
        """Probes are noisy, so adopt them only where the coordinates' units are far apart."""
        ratios = np.log(probed / pairs.diagonal)
        if ratios.std() > _LOPSIDED:
            pairs.diagonal[:] = probed

    def _retreat(self, pairs: Pairs, at: Measurement) -> None:
        """The last step did not lower f."""
        if pairs.total:
            pairs.total, self.boost = 0, 1.0
            pairs.diagonal[:] = self._probe(at)
        else:
            self.boost = 0.25 * min(self.boost, 1.0)

    def state_at_start(self) -> State:
        at, size, rank, pairs = self.at, self.size, self._rank, self.pairs
        assert pairs is not None
        factors, constants = np.empty((rank, size)), np.empty(size)
        pairs.unroll(factors, constants)
        constants /= self.boost
        cache = LowRankCache(
            at.point, at.gradient, pairs.diagonal, factors, constants, np.zeros(rank),
            1.0 / self.boost,
        )  # fmt: skip
        return self._state(Start(cache, at.point.copy(), constants, True), at)


def _positive(curvatures: Array) -> Array:
    """With a small one for each coordinate along which g is straight."""
    curved = curvatures > 0
    if curved.all():
        return curvatures
    return np.where(curved, curvatures, curvatures[curved].min() if curved.any() else 1.0)
