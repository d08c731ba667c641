"""The chunks of a Dask array, read by the active client or else by the local scheduler."""

import collections
import contextlib
import functools
import itertools
import math
import pickle
import uuid
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, numeric
from compositecd.extras import require
from compositecd.matrices import ingest
from compositecd.matrices.chunks import Chunk, Chunks, Job, is_dask
from compositecd.matrices.frames import frame_values
from compositecd.workers import Workers, serial_blas

T = TypeVar("T")

HELD_SHARE = 0.25
"""The share of the workers' memory up to which a lazy X is computed once and kept."""
_BAND_BYTES = 2**28  # Past this, rows are cut shorter before their column chunks are joined.
_FAN_IN = 8
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 GB"}
# In matrix entries, at a quarter of a nanosecond each.
_ROUND_TRIP, _LOCAL_ROUND, _TASK, _RECOMPUTED = 4e7, 4e6, 2e6, 10.0


def as_array(name: str, value: Any) -> Any:
    """A Dask array or frame as a Dask array."""
    if not hasattr(value, "to_dask_array"):
        return value
    sample = value._meta_nonempty if value.ndim == 2 else value._meta_nonempty.to_frame()
    frame_values(name, sample)  # Refuses columns that are not numbers.
    kinds = set(sample.dtypes)
    plain = len(kinds) == 1 and isinstance(kinds.pop(), np.dtype)
    return (value if plain else value.astype(float)).to_dask_array()


class DaskChunks(Chunks):
    """Each pass is one graph, whose tasks are pure functions of the chunks and a small job."""

    def __init__(self, X: Any, vectors: dict[str, Any], workers: Workers) -> None:
        self.dask = require("dask", "dask")
        distributed = require("distributed", "dask")
        self.get = self.dask.base.get_scheduler(collections=[X])
        owner = getattr(self.get, "__self__", None)
        self.client = owner if isinstance(owner, distributed.Client) else None
        self.options = {} if self.client else {"num_workers": workers.count}
        memory = distributed.system.MEMORY_LIMIT
        self.lanes = self.threads = workers.count
        if self.client:
            members = self.client.scheduler_info(n_workers=-1)["workers"].values()
            self.lanes = sum(each["nthreads"] for each in members) or 1
            self.threads = math.ceil(self.lanes / (len(members) or 1))
            memory = sum(each["memory_limit"] or memory for each in members) or memory
        if X.numblocks[1] > 1 and _is_dense(X) and not math.isnan(X.shape[0]):
            if max(X.chunks[0]) * X.shape[1] * X.itemsize > _BAND_BYTES:
                X = X.rechunk(("auto", -1))
        self.columns = X.shape[1]
        self.stored = X.numblocks[1] > 1 or not _is_dense(X)
        """Whether the chunks have been through `_store`."""
        blocks, heights = self._blocks(X), X.chunks[0]
        persisted = self._is_persisted(X)
        size = X.nbytes if _is_dense(X) else math.nan
        if math.isnan(X.shape[0]) or not (persisted or size <= HELD_SHARE * memory or _is_dense(X)):
            heights, sizes = zip(*self._compute(_extent, blocks), strict=True)
            size = sum(sizes)
        self.held = persisted or size <= HELD_SHARE * memory
        self.rows = int(sum(heights))
        if self.rows == 0:
            raise ValueError(f"X is empty: its shape is {(0, self.columns)}")
        blocks = list(itertools.compress(blocks, heights))
        heights = tuple(int(height) for height in heights if height)
        self.starts = [0, *itertools.accumulate(heights)]
        self.names = list(vectors)
        aligned = [self._aligned(name, vectors[name], heights) for name in self.names]
        # Together, so that what X and y are both computed from is computed once.
        kept = self._persist([*itertools.chain(*aligned), *(blocks if self.held else [])])
        count = len(blocks)
        self.vectors = [kept[k * count : (k + 1) * count] for k in range(len(aligned))]
        self.blocks = kept[-count:] if self.held else blocks
        self.graph = self._graph(self.blocks)
        self.small_graph = self._graph(kept[: count * len(aligned)])
        self.lanes = min(self.lanes, count)
        self.latency = (_ROUND_TRIP if self.client else _LOCAL_ROUND) + _TASK * self.lanes
        if not self.held:
            self.latency += _TASK * count + _RECOMPUTED * size / 8 / self.lanes

    def _blocks(self, X: Any) -> list[Any]:
        bands = X.to_delayed()
        store = self.dask.delayed(_store)
        return [store(list(band)) if self.stored else band[0] for band in bands]

    def _is_persisted(self, X: Any) -> bool:
        from distributed import Future

        layer = X.dask.layers.get(X.name)
        if len(X.dask.layers) > 1 or layer is None or not layer.is_materialized():
            return False
        return all(isinstance(v, Future) or hasattr(v, "shape") for v in layer.values())

    def _compute(self, function: Any, blocks: list[Any]) -> Any:
        self.round_trips += 1
        tasks = map(self.dask.delayed(function), blocks)
        return self.dask.compute(*tasks, scheduler=self.get, **self.options)

    def _persist(self, blocks: list[Any]) -> list[Any]:
        # A NumPy y has to travel in the graph: scattered data would not outlive its worker.
        with self.dask.config.set(_LARGE_GRAPHS):
            return list(self.dask.persist(*blocks, scheduler=self.get, **self.options))

    def _graph(self, blocks: list[Any]) -> dict[Any, Any]:
        merged = self.dask.highlevelgraph.HighLevelGraph.merge(*(each.dask for each in blocks))
        return dict(merged)

    def _aligned(self, name: str, vector: Any, heights: tuple[int, ...]) -> list[Any]:
        """The vector's blocks, cut as X's rows are."""
        if is_dask(vector) and math.isnan(vector.shape[0]):
            self.round_trips += 1
            vector = vector.copy().compute_chunk_sizes()
        if len(vector) != self.rows:
            raise ValueError(
                f"{name} has {len(vector)} entries, but there are {self.rows} rows in X"
            )
        if is_dask(vector):
            return list(vector.rechunk((heights,)).to_delayed())
        return [
            self.dask.delayed(vector[low:high], name=f"{name}-{uuid.uuid4().hex}", traverse=False)
            for low, high in itertools.pairwise(self.starts)
        ]

    def subtract(self, amounts: Array) -> None:
        shift = self.dask.delayed(functools.partial(_subtract, amounts))
        blocks = [shift(block) for block in self.blocks]
        self.blocks = self._persist(blocks) if self.held else blocks
        self.graph, self.stored = self._graph(self.blocks), True

    def _batches(self) -> Iterator[list[int]]:
        """The chunks that each task reads: one task for each thread of each worker."""
        count = len(self.blocks)
        if not self.held:  # Only a few may be in memory at once.
            yield from ([k] for k in range(count))
            return
        homes: dict[Any, list[int]] = {None: list(range(count))}
        if self.client:
            holders = self.client.who_has([self.graph[block.key] for block in self.blocks])
            homes = collections.defaultdict(list)
            for k, block in enumerate(self.blocks):  # One that is still to be made goes alone.
                homes[min(holders.get(block.key) or [k])].append(k)
        for chunks in homes.values():
            sizes = np.diff(self.starts)[chunks]
            lanes = ((sizes.cumsum() - sizes / 2) * self.threads // sizes.sum()).tolist()
            for _, batch in itertools.groupby(zip(lanes, chunks, strict=True), lambda e: e[0]):
                yield [k for _, k in batch]

    def run(self, job: Job[T]) -> T:
        # As bytes, so that the scheduler needs none of the user's modules.
        message = require("cloudpickle", "dask").dumps(job)
        settings = self.names, self.columns, self.stored, jit.is_native(jit.Part())
        reads = job.reads or self.held  # A held chunk draws its task to its own worker.
        graph = {**self.small_graph, **(self.graph if reads else {})}
        name = f"compositecd-{uuid.uuid4().hex}"
        keys: list[tuple[str, int]] = []
        for batch in self._batches():
            starts = [self.starts[k] for k in batch]
            keys.append((name, len(keys)))
            graph[keys[-1]] = (
                functools.partial(_read, message, starts, *settings),
                [self.blocks[k].key if reads else None for k in batch],
                [[vector[k].key for vector in self.vectors] for k in batch],
            )
        while len(keys) > _FAN_IN:
            groups = [keys[k : k + _FAN_IN] for k in range(0, len(keys), _FAN_IN)]
            keys = [(f"sum{len(groups)}-{name}", k) for k in range(len(groups))]
            for key, group in zip(keys, groups, strict=True):
                graph[key] = (functools.partial(_merge, message), group)
        self.round_trips += 1
        with self.dask.config.set(_LARGE_GRAPHS if self.held else {}):  # A wide job is large.
            return job.total(self._results(graph, keys))

    def _results(self, graph: dict[Any, Any], keys: list[tuple[str, int]]) -> Any:
        if self.client is None or _in_task():
            return self.get(graph, keys, **self.options)
        # The last pass's futures go only now. A client spaces its messages 10 ms apart, so
        # releasing them any earlier would hold up this graph.
        self._futures = self.client.get(graph, keys, sync=False)
        try:
            return self.client.gather(self._futures)
        except BaseException:
            for future in self._futures:
                future.release()
            raise


def _in_task() -> bool:
    """Whether this runs on a worker, where only `get` gives up its thread while it waits."""
    try:
        require("distributed", "dask").get_worker()
    except ValueError:
        return False
    return True


def _is_dense(X: Any) -> bool:
    return type(X._meta) is np.ndarray


def _read(
    message: bytes, starts: list[int], names: list[str], columns: int, stored: bool, native: bool,
    blocks: list[Any], vectors: list[list[Any]],
) -> Any:  # fmt: skip
    job = pickle.loads(message)
    jit.notice_edits()  # A worker outlives the solve, and so the plug-ins' globals.

    def chunks() -> Iterator[Chunk]:
        for start, block, own in zip(starts, blocks, vectors, strict=True):
            X = None if not job.reads else block if stored else _store([block])
            arrays = {name: numeric(name, each) for name, each in zip(names, own, strict=True)}
            height = len(arrays[names[0]])
            if any(each.shape != (height,) for each in arrays.values()) or (
                X is not None and X.shape != (height, columns)
            ):
                raise ValueError(f"the chunks at row {start} lack the shapes that Dask was given")
            yield Chunk(start, X, arrays)

    mode = contextlib.nullcontext() if native else jit.interpreted()
    with np.errstate(all="ignore"), serial_blas(), mode:
        return job.total(share for chunk in chunks() for share in job.shares(chunk))


def _merge(message: bytes, results: list[Any]) -> Any:
    with np.errstate(all="ignore"):
        return pickle.loads(message).total(results)


def _store(band: list[Any]) -> Any:
    """The chunks of some rows, as one array or one well-formed CSC matrix."""
    band = [each.to_scipy_sparse() if hasattr(each, "to_scipy_sparse") else each for each in band]
    if not any(map(ingest.is_sparse, band)):
        arrays = [numeric("X", each) for each in band]
        return np.hstack(arrays) if len(arrays) > 1 else arrays[0]
    import scipy.sparse

    X = (scipy.sparse.hstack(band) if len(band) > 1 else band[0]).tocsc()
    # A new object, because the flags of the user's may be stale.
    X = scipy.sparse.csc_array((X.data.astype(float, copy=False), X.indices, X.indptr), X.shape)
    X.check_format()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _extent(block: Any) -> tuple[int, int]:
    X = _store([block])
    return X.shape[0], 12 * X.nnz if ingest.is_sparse(X) else X.nbytes


def _subtract(amounts: Array, block: Any) -> Any:
    X = _store([block])
    return _store([ingest.shifted(X, amounts)]) if ingest.is_sparse(X) else X - amounts
