"""What passes over a streamed X take, in the time of one matrix entry read by one thread."""

import numpy as np

from compositecd.matrices.chunks import Chunks
from compositecd.matrices.tiles import SPREAD
from compositecd.smooth.linear.streamed.moments import Moments

_LOSS = 30.0  # Of one row.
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
        stored, share = self.moments, min(count / self.chunks.columns, 1.0)
        entries = (stored.dense - stored.by_rows + _SPARSE * stored.sparse) * share
        entries += stored.by_rows * min(SPREAD * share, 1.0)
        return self._time(1.5 * entries + _LOSS * self.chunks.rows, count)

    def gram(self, count: int) -> float:
        """Their Hessian, for which the predictions are made again."""
        share = count / self.chunks.columns
        dense, sparse = self.moments.dense * share, self.moments.sparse * share
        work = dense * (2 + count / 50) + sparse * (12 + 2.5 * sparse / self.chunks.rows)
        return self.read(count) + self._time(work, count * count) - self.chunks.latency

    def _time(self, work: float, returned: int) -> float:
        return work / self.chunks.lanes + _SENT * returned + self.chunks.latency
