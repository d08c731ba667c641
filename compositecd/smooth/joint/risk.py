"""The partial likelihood, by running sums over the rows from the latest time to the earliest.

Rows join the risk set in batches: tied events together, and likewise the censored rows between
them. Hazards are relative to the largest z so far, so that no risk set overflows or vanishes.
"""

import math

import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.matrices.design import Design
from compositecd.matrices.outputs import gather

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
    ) -> "RiskSets":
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

    def copy(self) -> "RiskSets":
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
    def margins(self, out: Array) -> None:
        """For each event, how far its z is above the others at risk: the least, and the most."""
        top, bottom = -math.inf, math.inf
        for b in range(len(self.events)):
            if self.opens[b]:
                top, bottom = -math.inf, math.inf
            for i in self._span(b):
                top, bottom = max(top, self.z[self.order[i]]), min(bottom, self.z[self.order[i]])
            for i in range(self.starts[b], self.starts[b + 1] if self.events[b] > 0.0 else 0):
                out[i, 0], out[i, 1] = self.z[self.order[i]] - top, self.z[self.order[i]] - bottom


def _advance(step: Array, entry: float, mean: float, batch: float) -> tuple[float, float, float]:
    """A contrast, and the new means of the risk set and of the batch that is joining it."""
    gap, new = batch - mean, entry - batch
    contrast = step[_GAP] * gap + step[_NEW] * new
    return contrast, mean + step[_MERGE] * gap, batch + step[_BLEND] * new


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
