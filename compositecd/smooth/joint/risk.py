"""The partial likelihood, by running sums over the rows from the latest time to the earliest.

Rows join the risk set in batches: tied events together, and likewise the censored rows between
them. Hazards are relative to the largest z so far, so that no risk set overflows or vanishes.
"""

import math

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, summing_error
from compositecd.matrices import compensated
from compositecd.matrices.design import Design
from compositecd.matrices.outputs import gather
from compositecd.smooth.taylor.base import Recession
from compositecd.smooth.taylor.datafits import Datafit

_DECAY, _BEFORE, _JOINING, _OWN, _STEP, _LATER = range(6)
_GAP, _NEW, _MERGE, _BLEND = range(4)


@jit.record
class RiskSets(jit.Record):
    order: Array
    """The rows, which all have weight. Batch b is order[starts[b]:starts[b + 1]]."""
    starts: Array
    opens: Array
    """Whether a batch is the first of its stratum."""
    events: Array
    """The weight of a batch's events."""
    weights: Array
    """In `order`, with mean 1."""
    efron: bool
    z: Array
    pull: Array
    """The derivative in z."""
    hazards: Array
    """weight·exp(z), in `order`."""
    sums: Array
    """By batch: the factor that rescaled earlier hazards, their sum, the batch's own, and the
    cumulative hazard that its events add for its own rows, add for others, and that others add."""

    @classmethod
    def of(
        cls, y: Array, weights: Array, strata: Array | None, rows: Array, *, efron: bool
    ) -> RiskSets:
        order = rows[np.argsort(-y[0][rows])]
        if strata is None:
            strata = np.zeros(len(weights), int)
        else:
            order = order[np.argsort(strata[order], kind="stable")]
        starts = np.empty(len(order) + 1, int)
        starts = starts[: _batch(y[0], y[1], strata, order, starts) + 1]
        heads, own = order[starts[:-1]], weights[order] / weights[order].mean()
        return cls(
            order.astype(np.uint64), starts, np.diff(strata[heads], prepend=-1) != 0,
            np.add.reduceat(own, starts[:-1]) * y[1][heads], own, efron, np.zeros(len(weights)),
            np.zeros(len(weights)), np.empty(len(order)), np.empty((len(heads), 6)),
        )  # fmt: skip

    def copy(self) -> RiskSets:
        fixed = self.order, self.starts, self.opens, self.events, self.weights, self.efron
        changing = self.z, self.pull, self.hazards, self.sums
        return RiskSets(*fixed, *(each.copy() for each in changing))

    @jit.inline
    def _span(self, b: int) -> range:
        return range(np.uint64(self.starts[b]), np.uint64(self.starts[b + 1]))

    def _terms(self, b: int) -> int:
        """How many risk sets a batch has. Set q leaves out q/terms of the batch's hazard."""
        return self.starts[b + 1] - self.starts[b] if self.efron else 1

    @jit.kernel
    def floor(self) -> float:
        """The infimum of the loss, where each batch of events outweighs all later rows."""
        total = 0.0
        for b in range(len(self.events)):
            if self.events[b] > 0.0:
                terms = self._terms(b)
                logs = math.lgamma(terms + 1.0) / terms if terms > 1 else 0.0
                total += self.events[b] * (math.log(self.events[b] / terms) + logs)
        return total / len(self.order)

    def _weigh(self) -> float:
        """Set `hazards` and the decays. Returns the events' weighted distances below the top z."""
        z, order, weights, hazards = self.z, self.order, self.weights, self.hazards
        total = top = 0.0
        for b in range(len(self.events)):
            old = top = -math.inf if self.opens[b] else top
            for i in self._span(b):
                hazards[i] = z[order[i]]
                top = max(top, hazards[i])
            self.sums[b, _DECAY], below = 1.0, 0.0
            if top != old:
                self.sums[b, _DECAY] = math.exp(old - top)
            for i in self._span(b):
                hazards[i] -= top
                below -= weights[i] * hazards[i]
            total += below if self.events[b] > 0.0 else 0.0
        for i in range(len(hazards)):  # Apart from the batches, so that it vectorises.
            hazards[i] = weights[i] * math.exp(hazards[i])
        return total

    @jit.kernel
    def score(self) -> tuple[float, float]:
        """Set `pull` from z. Returns the loss and the weighted squared derivative."""
        order, weights, hazards = self.order, self.weights, self.hazards
        value, before = self._weigh(), 0.0
        for b in range(len(self.events)):
            sums = self.sums[b]
            before *= sums[_DECAY]
            joining = own = step = 0.0
            for i in self._span(b):
                joining += hazards[i]
            if self.events[b] > 0.0:
                terms = self._terms(b)
                fraction, logs, product = 1.0 / terms, 0.0, 1.0
                each = self.events[b] * fraction
                for q in range(terms):
                    part = (terms - q) * fraction
                    risk = before + part * joining
                    own, step = own + part * (each / risk), step + each / risk
                    product *= risk
                    if not 1e-100 < product < 1e100:
                        logs, product = logs + math.log(product), 1.0
                value += each * (logs + math.log(product))
            sums[_BEFORE], sums[_JOINING], sums[_OWN], sums[_STEP] = before, joining, own, step
            before += joining
        later = square = 0.0
        share = 1.0 / len(order)
        for b in range(len(self.events) - 1, -1, -1):
            sums, died = self.sums[b], 1.0 if self.events[b] > 0.0 else 0.0
            sums[_LATER] = later
            for i in self._span(b):
                pull = hazards[i] * (later + sums[_OWN]) - died * weights[i]
                self.pull[order[i]] = share * pull
                square += pull * pull / weights[i]
            later = (later + sums[_STEP]) * sums[_DECAY]
        return share * value, share * square

    @jit.kernel
    def expected(self, out: Array) -> None:
        """Each row's share of the expected events: a diagonal bound on the Hessian in z."""
        for b in range(len(self.events)):
            rate = (self.sums[b, _LATER] + self.sums[b, _OWN]) / len(self.order)
            for i in self._span(b):
                out[self.order[i]] = self.hazards[i] * rate

    @jit.kernel
    def factorise(self, steps: Array, c: Array) -> None:
        """Write the Hessian in z as Lᵀ diag(c) L, with L as the `steps` of `contrasts`.

        It is a sum of covariances over risk sets. As in Welford's method, each is a sum of
        squared differences of running means, so nothing cancels. L has one more row than `order`.
        """
        merge = c[0] = 0.0
        for b in range(len(self.events)):
            sums, low = self.sums[b], self.starts[b]
            before, joining, later = sums[_BEFORE], sums[_JOINING], sums[_LATER]
            steps[low, _GAP], steps[low, _NEW] = 1.0, 0.0  # This row merges the previous batch.
            steps[low, _MERGE], steps[low, _BLEND] = merge, 1.0
            total = self.hazards[low]
            for i in range(low + 1, self.starts[b + 1]):
                blend = self.hazards[i] / (total + self.hazards[i] + 1e-300)
                steps[i, _GAP], steps[i, _NEW], steps[i, _MERGE] = 0.0, 1.0, 0.0
                steps[i, _BLEND], c[i] = blend, total * blend * (later + sums[_OWN])
                total += self.hazards[i]
            merge = joining / (before + joining)
            between = before * merge * later
            terms = self._terms(b) if self.events[b] > 0.0 else 0
            for q in range(terms):
                part = joining * (terms - q) / terms
                between += self.events[b] / terms * before * part / (before + part) ** 2
            c[self.starts[b + 1]] = between
        for i in range(len(c)):
            c[i] /= len(self.order)

    @jit.kernel
    def contrasts(self, design: Design, steps: Array, first: int, last: int, out: Array) -> None:
        """out[j] = L times column j. Two columns go together, as each step waits for the last."""
        zeros = np.zeros(len(self.z))
        for j in range(first, last, 2):
            k = min(j + 1, last - 1)
            one, two = out[j], out[k]
            gather(design, j, self.order, zeros, one)
            gather(design, k, self.order, zeros, two)
            mean = batch = other_mean = other_batch = 0.0
            for i in range(len(self.order)):
                step, left, right = steps[i], one[i], two[i]
                one[i], mean, batch = _advance(step, left, mean, batch)
                two[i], other_mean, other_batch = _advance(step, right, other_mean, other_batch)
            one[-1], two[-1] = batch - mean, other_batch - other_mean

    @jit.kernel
    def hessian_times(self, steps: Array, c: Array, dz: Array) -> None:
        """Replace each row of dz by Lᵀ diag(c) L times it."""
        order, u = self.order, np.empty(len(self.order))
        for v in dz:
            mean = batch = 0.0
            for i in range(len(order)):
                u[i], mean, batch = _advance(steps[i], v[order[i]], mean, batch)
            batch = c[-1] * (batch - mean)
            mean, v[:] = -batch, 0.0
            for i in range(len(order) - 1, -1, -1):
                step, own = steps[i], c[i] * u[i]
                v[order[i]] = step[_NEW] * own + step[_BLEND] * batch
                batch = (1.0 - step[_BLEND]) * batch + step[_MERGE] * mean
                batch += (step[_GAP] - step[_NEW]) * own
                mean = (1.0 - step[_MERGE]) * mean - step[_GAP] * own


def _advance(step: Array, entry: float, mean: float, batch: float) -> tuple[float, float, float]:
    """A contrast, and the new means of the risk set and of the batch that is joining it."""
    contrast = step[_GAP] * (batch - mean) + step[_NEW] * (entry - batch)
    # Written so that a huge entry with no weight leaves no trace in the means.
    mean = (1.0 - step[_MERGE]) * mean + step[_MERGE] * batch
    return contrast, mean, (1.0 - step[_BLEND]) * batch + step[_BLEND] * entry


@jit.kernel
def _batch(time: Array, status: Array, strata: Array, order: Array, starts: Array) -> int:
    """Put the censored first among rows that share a time, and count the batches."""
    count = low = 0
    while low < len(order):
        high, when, where = low, time[order[low]], strata[order[low]]
        while high < len(order) and time[order[high]] == when and strata[order[high]] == where:
            if status[order[high]] == 0.0:
                order[low], order[high] = order[high], order[low]
                if low == 0 or status[order[low - 1]] != 0.0 or strata[order[low - 1]] != where:
                    starts[count] = low
                    count += 1
                low += 1
            high += 1
        if low < high:
            starts[count] = low
            count, low = count + 1, high
    starts[count] = len(order)
    return count


class CoxDatafit(Datafit):
    def __init__(self, risk: RiskSets, high: Array, low: Array) -> None:
        self.risk, order, count = risk, risk.order.astype(int), len(risk.order)
        risk.z[:] = (high - np.quantile(high[order], 0.5, method="lower")) + low
        self.value, diagonal = risk.score()[0], np.zeros(len(high))
        risk.expected(diagonal)
        # For a lone event that outweighs its risk set, hazard/total − 1 would be all rounding.
        lone = np.flatnonzero((np.diff(risk.starts) == 1) & (risk.events > 0))
        sums, first = risk.sums[lone].T, risk.starts[lone]
        later = risk.hazards[first] * sums[_LATER] / count
        others = risk.events[lone] * sums[_BEFORE] / (sums[_BEFORE] + sums[_JOINING]) / count
        risk.pull[order[first]] = later - others
        diagonal[order[first]] = later + others * sums[_JOINING] / (sums[_BEFORE] + sums[_JOINING])
        self.derivative, self.diagonal = risk.pull[None], diagonal[None]
        strata = np.repeat(np.cumsum(risk.opens) - 1, np.diff(risk.starts))
        sizes = np.abs(risk.pull[order])
        shares = sizes / np.maximum(np.bincount(strata, sizes), 1e-300)[strata]
        self.remainder = np.zeros((1, len(high)))
        self.remainder[0, order] = -shares * compensated.totals(risk.pull[order], strata)[strata]
        size = abs(self.value) + float(risk.events.sum()) / count + float(diagonal @ np.abs(risk.z))
        self.error = summing_error(count) * size
        self._steps, self._c = np.empty((count, 4)), np.empty(count + 1)
        risk.factorise(self._steps, self._c)

    def times(self, dz: Array) -> Array:
        products = np.array(dz[0].T, order="C")
        self.risk.hessian_times(self._steps, self._c, products)
        return products.T[None]

    def squares(self) -> None:
        return None

    def admits(self, dz: Array) -> bool:
        # Each risk set is a softmax, whose new probabilities then stay positive.
        moved = dz[self.diagonal > 0]
        return not len(moved) or bool(np.ptp(moved) < 0.5)

    def orders(self) -> tuple[Array, Array]:
        """Each row is under the next event in `order`, and level with any that it is tied with."""
        risk, order = self.risk, self.risk.order.astype(int)
        sizes, events = np.diff(risk.starts), np.flatnonzero(risk.events)
        batch, strata = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(risk.opens)
        heads = np.zeros(len(order), bool)
        heads[risk.starts[events]] = True
        after = events.searchsorted(batch + heads)
        above = events[np.minimum(after, len(events) - 1)]
        rows = np.flatnonzero((after < len(events)) & (strata[above] == strata[batch]))
        upper, lower = order[risk.starts[above[rows]]], order[rows]
        tied = above[rows] == batch[rows]
        return np.append(upper, lower[tied]), np.append(lower, upper[tied])

    @staticmethod
    def explain(found: Recession, direction: Array) -> str:
        return (
            "some combination of the columns is never lower at an event than for the others at "
            "risk, so the loss keeps falling as its coefficients grow"
        )
