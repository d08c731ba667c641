"""What passes over a streamed X take, in the time of one matrix entry read by one thread."""

import numpy as np

from compositecd.matrices.chunks import Chunks
from compositecd.matrices.tiles import SPREAD
from compositecd.smooth.linear.streamed.moments import Moments

_LOSS = 25.0  # Of one row.
_SAMPLED_ROWS, _LEAST_SAMPLE = 40, 2**14  # For each coordinate, and in all.
_SAMPLE_SHARE = 0.1  # What a sample may cost, in passes.
_SPARSE = 3.0  # Of one stored entry.
_SENT = 20.0  # Of one number that a task returns.


class Costs:
    def __init__(self, chunks: Chunks, moments: Moments) -> None:
        self.chunks, self.moments = chunks, moments
        self.dense = moments.dense > 0
        self.batch = int(np.clip(2**20 // chunks.columns, 1, 8))
        """How many points one pass may measure."""

    def read(self, count: int) -> float:
        """A gradient on so many columns."""
        return self._time(self._reading(count), count)

    def gram(self, count: int, stride: int = 1) -> float:
        """Their Hessian from one in `stride` rows, whose predictions are made again."""
        return self._time((self._reading(count) + self._multiplying(count)) / stride, count * count)

    def thinning(self, count: int) -> int:
        """A stride that leaves the Hessian enough rows, and any more that cost little."""
        if self.moments.sparse:
            return 1
        most = self.chunks.rows // max(_SAMPLED_ROWS * count, _LEAST_SAMPLE)
        work = (self._reading(count) + self._multiplying(count)) / self.chunks.lanes
        return min(most, int(work / (_SAMPLE_SHARE * self.read(count)))) | 1

    def _reading(self, count: int) -> float:
        stored, share = self.moments, count / self.chunks.columns
        entries = (stored.dense - stored.by_rows + _SPARSE * stored.sparse) * share
        entries += stored.by_rows * min(SPREAD * share, 1.0)
        return 1.5 * entries + _LOSS * self.chunks.rows

    def _multiplying(self, count: int) -> float:
        share = count / self.chunks.columns
        dense, sparse = self.moments.dense * share, self.moments.sparse * share
        return dense * (2 + count / 50) + sparse * (12 + 2.5 * sparse / self.chunks.rows)

    def _time(self, work: float, returned: int) -> float:
        return work / self.chunks.lanes + _SENT * returned + self.chunks.latency
