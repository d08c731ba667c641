"""A matrix that is only ever read a range of rows at a time, with the vectors that go with it."""

import functools
import math
import mmap
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, unwrapped
from compositecd.matrices import tiles
from compositecd.matrices.ingest import exact_float
from compositecd.workers import Workers, memory, together

LARGEST_COPY = 2**25
"""The most entries of a memory-mapped X that are treated as an array in memory."""
FEW_ROWS = 2**18
"""Up to here, the in-memory oracle's vectors are small, and it can read contiguous columns."""
_FEW_COLUMNS = 2**11  # Up to here, a streamed solve can always hold the Hessian that it needs.
_ROW_BYTES = 128  # What an in-memory solve keeps for each row.
_TURN = 2**28  # Entries that a thread reads before all wait, to keep together and answer Ctrl-C.


@attrs.frozen(eq=False)
class Chunk:
    start: int
    """The number of its first row."""
    X: Any
    """An array or a well-formed CSC matrix. A job that does not read X may get None."""
    vectors: dict[str, Array]

    def take(self, rows: slice) -> Chunk:
        whole = self.X is None or rows.stop - rows.start == self.X.shape[0]
        vectors = {name: vector[rows] for name, vector in self.vectors.items()}
        return Chunk(self.start + rows.start, self.X if whole else self.X[rows], vectors)


class Job[T]:
    """One pass over all rows. It keeps nothing, so a lost chunk's share can simply be redone."""

    __slots__ = ()

    @property
    def reads(self) -> bool:
        """Whether it reads X, and not only the vectors."""
        return True

    def shares(self, chunk: Chunk) -> Iterable[T]:
        """The results for successive parts of a chunk."""
        raise NotImplementedError

    def merge(self, left: T, right: T) -> T:
        """The result for two sets of rows. Neither argument may be changed."""
        raise NotImplementedError

    def total(self, results: Iterable[T]) -> T:
        return functools.reduce(self.merge, results)


class Chunks:
    rows: int
    columns: int
    lanes: int
    """How many chunks are read at once."""
    latency: float = 0.0
    """What any pass costs beside its reading, in matrix entries."""
    round_trips: int = 0

    def run[T](self, job: Job[T]) -> T:
        raise NotImplementedError

    def subtract(self, amounts: Array) -> None:
        """From now on, take these from the columns of sparse chunks."""
        raise NotImplementedError


class MappedChunks(Chunks):
    """A file's rows, shared among threads that each read theirs in order."""

    def __init__(self, X: Array, vectors: dict[str, Array], workers: Workers) -> None:
        self.whole = Chunk(0, X, vectors)
        self.rows, self.columns = X.shape
        self.lanes = workers.count

    def run[T](self, job: Job[T]) -> T:
        totals: dict[int, T] = {}

        def read(lane: int, low: int) -> None:
            for share in job.shares(self.whole.take(slice(low, min(low + height, self.rows)))):
                totals[lane] = job.merge(totals[lane], share) if lane in totals else share

        # Short runs of contiguous columns would each go through all of the file's pages.
        least = 256 if tiles.by_rows(self.whole.X) else tiles.TALLEST
        height = min(max(_TURN // (self.columns + 40), least), math.ceil(self.rows / self.lanes))
        lows = range(0, self.rows, height)
        for first in range(0, len(lows), self.lanes):
            turn = enumerate(lows[first : first + self.lanes])
            together([functools.partial(read, lane, low) for lane, low in turn])
        return job.total(totals[lane] for lane in sorted(totals))


def is_large_map(X: Any) -> bool:
    """Whether X views a file, and is too large to copy. `np.asarray` hides a `memmap`'s class."""
    if not isinstance(X, np.ndarray) or X.ndim != 2:
        return False
    if X.size <= LARGEST_COPY and len(X) <= tiles.LONGEST:
        return False
    while isinstance(X, np.ndarray | memoryview):
        X = X.obj if isinstance(X, memoryview) else X.base
    return isinstance(X, mmap.mmap)


def fits_in_memory(X: Any) -> bool:
    """Whether a map leaves room for a copy of itself, and for a solve's vectors."""
    if not isinstance(X, np.ndarray):
        return False
    row = X.shape[1] * np.dtype(exact_float(X)).itemsize + _ROW_BYTES
    return bool(len(X) * row <= memory() // 2)


def is_dask(X: Any) -> bool:
    """An xarray has Dask's methods, whatever it holds."""
    X = unwrapped(X)
    return hasattr(X, "__dask_graph__") and hasattr(X, "ndim")


def is_resident(X: Any) -> bool:
    """Whether the in-memory oracle can take a large map, for what streaming cannot do."""
    return tiles.has_columns(X) or fits_in_memory(X)


def is_streamed(X: Any) -> bool:
    """Whether X is read in chunks. A tall map is, even if it fits, as that takes no more memory."""
    if not is_large_map(X):
        return is_dask(X)
    if len(X) <= FEW_ROWS:
        return not is_resident(X)
    return not (X.shape[1] > _FEW_COLUMNS and fits_in_memory(X))
