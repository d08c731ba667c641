"""The chunks of a Dask array, read by the active client or else by the local scheduler."""

import bisect
import collections
import contextlib
import functools
import itertools
import math
import pickle
import threading
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, numeric, unmasked
from compositecd.extras import require
from compositecd.matrices import graphs, ingest
from compositecd.matrices.chunks import Chunk, Chunks, Job, is_dask
from compositecd.matrices.frames import column_names
from compositecd.matrices.graphs import Graph, as_array, unique
from compositecd.workers import Workers, available, serial_blas

HELD_SHARE = 0.25
"""The share of the workers' memory up to which a lazy X is computed once and kept."""
_BAND_BYTES = 2**28  # Past this, rows are cut shorter before their column chunks are joined.
_FAN_IN = 8
_LARGE_GRAPHS = {"distributed.admin.large-graph-warning-threshold": "1 GB"}
_SUBMITTING = threading.Lock()
# In matrix entries, at a quarter of a nanosecond each.
_ROUND_TRIP, _LOCAL_ROUND, _TASK, _RECOMPUTED = 4e7, 4e6, 2e6, 10.0


@attrs.frozen(eq=False)
class _Bundle:
    """One chunk's vectors, and its X too if that comes from the same source."""

    X: Any
    vectors: dict[str, Array]

    def __sizeof__(self) -> int:  # A worker spills to disk by this.
        return int(require("dask.sizeof", "dask").sizeof([self.X, self.vectors]))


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
        lazy = {name: _in_bands(vector) for name, vector in vectors.items() if is_dask(vector)}
        graph = graphs.merged([X, *lazy.values()])
        blocks = [band[0] for band in X.__dask_keys__()]
        if self.stored:
            blocks = _add(graph, "store", [(_store, band) for band in X.__dask_keys__()])
        keys = {name: list(self.dask.core.flatten(v.__dask_keys__())) for name, v in lazy.items()}
        persisted = self._is_persisted(X)
        size = X.nbytes if _is_dense(X) else math.nan
        lengths = {name: vector.chunks[0] for name, vector in lazy.items()}
        asked: dict[str, Any] = {name: len for name in lazy if math.isnan(lazy[name].shape[0])}
        if math.isnan(X.shape[0]) or not (persisted or size <= HELD_SHARE * memory or _is_dense(X)):
            asked["X"] = _extent
        lengths |= self._measured(graph, asked, keys | {"X": blocks})
        heights = X.chunks[0]
        if "X" in asked:
            heights, sizes = zip(*lengths["X"], strict=True)
            size = sum(sizes)
        self.held = persisted or size <= HELD_SHARE * memory
        self.rows = int(sum(heights))
        if self.rows == 0:
            raise ValueError(f"X is empty: its shape is {(0, self.columns)}")
        self.blocks = list(itertools.compress(blocks, heights))
        self.starts = [0, *itertools.accumulate(int(height) for height in heights if height)]
        self._bundle(graph, vectors, keys, lengths)
        count = len(self.blocks)
        self.lanes = min(self.lanes, count)
        self.latency = (_ROUND_TRIP if self.client else _LOCAL_ROUND) + _TASK * self.lanes
        if not self.held:
            self.latency += _TASK * count + _RECOMPUTED * size / 8 / self.lanes

    def _is_persisted(self, X: Any) -> bool:
        from distributed import Future

        layer = X.dask.layers.get(X.name)
        if len(X.dask.layers) > 1 or layer is None or not layer.is_materialized():
            return False
        return all(isinstance(v, Future) or hasattr(v, "shape") for v in layer.values())

    def _measured(
        self, graph: Graph, functions: dict[str, Any], keys: dict[str, list[Any]]
    ) -> dict[str, Any]:
        """By name, a function of each chunk of that input, all from one evaluation."""
        if not functions:
            return {}
        self.round_trips += 1
        graph = dict(graph)
        wanted = [_add(graph, "size", [(f, key) for key in keys[n]]) for n, f in functions.items()]
        found = self.get(graphs.needed(graph, itertools.chain(*wanted)), wanted, **self.options)
        return dict(zip(functions, found, strict=True))

    def _bundle(
        self, graph: Graph, vectors: dict[str, Any], keys: dict[str, list[Any]],
        lengths: dict[str, Any],
    ) -> None:  # fmt: skip
        """Cut the vectors as X's rows are. The lazy ones have `keys` and `lengths` of chunks."""
        of_x, *others = (graphs.needed(graph, each) for each in (self.blocks, *keys.values()))
        uses = collections.Counter(itertools.chain(of_x, *others))
        shared = {key for key, count in uses.items() if count > 1}
        for name, own in zip(keys, others, strict=True):
            graphs.require_one_shuffle(name, of_x, own)
        self.joined = not shared.isdisjoint(of_x)
        """Whether X is in the bundles."""
        ends = {name: np.cumsum([0, *lengths[name]]).tolist() for name in keys}
        for name, vector in vectors.items():
            if (length := ends[name][-1] if name in keys else len(vector)) != self.rows:
                raise ValueError(
                    f"{name} has {length} entries, but there are {self.rows} rows in X"
                )
        tasks = []
        for block, (low, high) in zip(self.blocks, itertools.pairwise(self.starts), strict=True):
            ready = {name: each[low:high] for name, each in vectors.items() if name not in keys}
            cuts, pieces = {}, []
            for name, end in ends.items():
                first, last = bisect.bisect_right(end, low) - 1, bisect.bisect_left(end, high)
                cuts[name] = end[first], end[last]
                pieces.append(keys[name][first:last])
            cut = functools.partial(_cut, low, high, ready, cuts)
            tasks.append((cut, block if self.joined else None, pieces))
        self.bundles = _add(graph, "bundle", tasks)
        graph = graphs.fused(graph, self.bundles, shared) | ({} if self.joined else of_x)
        self.blocks = self.bundles if self.joined else self.blocks
        self._keep(graph)

    def _keep(self, graph: Graph) -> None:
        """Compute what stays on the workers, and leave the tasks for the rest to each pass."""
        kept = [*(() if self.joined else self.bundles), *(self.blocks if self.held else ())]
        graph = graph | self._persist(graph, kept)
        self.small_graph = graphs.needed(graph, self.bundles)
        self.graph = graphs.needed(graph, self.blocks)

    def _persist(self, graph: Graph, keys: list[Any]) -> Graph:
        if not keys:
            return {}
        graph = graphs.needed(graph, keys)
        found = self._submit(graph, keys) if self.client else self.get(graph, keys, **self.options)
        return dict(zip(keys, found, strict=True))

    def _submit(self, graph: Graph, keys: list[Any]) -> Any:
        """The keys' futures, with no warning about the graph's size.

        A NumPy y has to travel in it, since scattered data would not outlive its worker. Dask's
        settings are global, so two threads that changed one at once would not put it back.
        """
        assert self.client is not None
        with _SUBMITTING, self.dask.config.set(_LARGE_GRAPHS):
            return self.client.get(graph, keys, sync=False)

    def subtract(self, amounts: Array) -> None:
        graph, shift = self.small_graph | self.graph, functools.partial(_subtract, amounts)
        self.blocks = _add(graph, "shift", [(shift, block) for block in self.blocks])
        self.bundles, self.stored = self.blocks if self.joined else self.bundles, True
        self.graph = self._persist(graph, self.blocks) if self.held else graph
        self.small_graph = self.graph if self.joined else self.small_graph

    def gather(self, meta: Any) -> tuple[Any, dict[str, Array]]:
        """X as an array with known chunks, and the vectors in memory. See `gathered`."""
        asked = self._measured(self.small_graph, {"all": _stamped}, {"all": self.bundles})
        parts, stamps = zip(*asked["all"], strict=True)
        name, graph = unique("X"), dict(self.graph)
        keys = [(name, k, 0) for k in range(len(self.blocks))]
        for key, stamp, block in zip(keys, stamps, self.blocks, strict=True):
            graph[key] = (functools.partial(_as_stamped, stamp), block)
        graph = self._persist(graph, keys) if self.held else graph
        chunks = tuple(np.diff(self.starts).tolist()), (self.columns,)
        X = require("dask.array", "dask").Array(graph, name, chunks, meta=meta)
        return X, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _batches(self) -> Iterator[list[int]]:
        """The chunks that each task reads: one task for each thread of each worker."""
        count = len(self.blocks)
        if not self.held:  # Only a few may be in memory at once.
            yield from ([k] for k in range(count))
            return
        homes: dict[Any, list[int]] = {None: list(range(count))}
        if self.client:
            holders = self.client.who_has([self.graph[block] for block in self.blocks])
            homes = collections.defaultdict(list)
            for k, block in enumerate(self.blocks):  # One that is still to be made goes alone.
                homes[min(holders.get(block) or [k])].append(k)
        for chunks in homes.values():
            sizes = np.diff(self.starts)[chunks]
            lanes = ((sizes.cumsum() - sizes / 2) * self.threads // sizes.sum()).tolist()
            for _, batch in itertools.groupby(zip(lanes, chunks, strict=True), lambda e: e[0]):
                yield [k for _, k in batch]

    def run[T](self, job: Job[T]) -> T:
        # As bytes, so that the scheduler needs none of the user's modules.
        message = require("cloudpickle", "dask").dumps(job)
        settings = self.columns, self.stored, jit.is_native(jit.Part())
        reads = job.reads or self.held  # A held chunk draws its task to its own worker.
        graph = {**self.small_graph, **(self.graph if reads else {})}
        name = unique("compositecd")
        keys: list[tuple[str, int]] = []
        for batch in self._batches():
            starts = [self.starts[k] for k in batch]
            keys.append((name, len(keys)))
            graph[keys[-1]] = (
                functools.partial(_read, message, starts, *settings),
                [self.blocks[k] if reads else None for k in batch],
                [self.bundles[k] for k in batch],
            )
        while len(keys) > _FAN_IN:
            groups = [keys[k : k + _FAN_IN] for k in range(0, len(keys), _FAN_IN)]
            keys = [(f"sum{len(groups)}-{name}", k) for k in range(len(groups))]
            for key, group in zip(keys, groups, strict=True):
                graph[key] = (functools.partial(_merge, message), group)
        self.round_trips += 1
        return job.total(self._results(graph, keys))

    def _results(self, graph: dict[Any, Any], keys: list[tuple[str, int]]) -> Any:
        if self.client is None or _in_task():
            return self.get(graph, keys, **self.options)
        # The last pass's futures go only now. A client spaces its messages 10 ms apart, so
        # releasing them any earlier would hold up this graph.
        self._futures = self._submit(graph, keys)
        try:
            return self.client.gather(self._futures)
        except BaseException:
            for future in self._futures:
                future.release()
            raise


def gathered(X: Any, **vectors: Any) -> tuple[Any, dict[str, Any]]:
    """For code that needs whole vectors: a Dask X with known chunks, and the rest in memory.

    They come from one evaluation. A chunk of X that is later computed again, and whose vectors
    then differ, raises. A frame's names stay as the array's `columns`. Any other X passes through.
    """
    if not is_dask(X):
        return X, vectors
    lazy = {name: as_array(name, v, numbers=False) for name, v in vectors.items() if is_dask(v)}
    names, X = column_names(X), as_array("X", X, alone=not lazy)
    require_table(X)
    if not lazy and not math.isnan(X.shape[0]):
        return X, vectors
    X, found = DaskChunks(X, lazy, Workers(available())).gather(X._meta)
    X.columns = names
    return X, vectors | found


def product(X: Any, x: Array) -> Array:
    """X·x in memory, for any Dask X that a solve takes."""
    X = as_array("X", X, alone=True)
    graph, task = graphs.merged([X]), functools.partial(_product, x)
    keys = _add(graph, "product", [(task, band) for band in X.__dask_keys__()])
    return np.concatenate(require("dask.base", "dask").get_scheduler(collections=[X])(graph, keys))


def _product(x: Array, band: list[Any]) -> Any:
    return _store(band) @ x


def require_table(X: Any) -> None:
    """Check the type and shape of a map or a Dask array, without reading it."""
    numeric("X", X if isinstance(X, np.ndarray) else np.empty(0, X.dtype))
    if X.ndim != 2:
        raise ValueError(f"X must be two-dimensional, but has shape {X.shape}")
    if 0 in X.shape:
        raise ValueError(f"X is empty: its shape is {X.shape}")
    if math.isnan(X.shape[1]):
        raise ValueError("X has an unknown number of columns: call X.compute_chunk_sizes()")


def _add(graph: Graph, prefix: str, tasks: list[Any]) -> list[Any]:
    """Put the tasks in the graph, and return their new keys."""
    name = unique(prefix)
    keys = [(name, k) for k in range(len(tasks))]
    graph.update(zip(keys, tasks, strict=True))
    return keys


def _in_bands(vector: Any) -> Any:
    """With one chunk for each range of rows."""
    return vector.rechunk(dict.fromkeys(range(1, vector.ndim), -1)) if vector.ndim > 1 else vector


def _cut(
    low: int, high: int, ready: dict[str, Array], cuts: dict[str, tuple[int, int]], X: Any,
    pieces: list[list[Any]],
) -> _Bundle:  # fmt: skip
    """Rows `low` to `high`. Each lazy vector's `pieces` cover the rows that `cuts` gives for it."""
    vectors = dict(ready)
    for (name, (start, stop)), own in zip(cuts.items(), pieces, strict=True):
        own = [np.asarray(unmasked(name, piece)) for piece in own]
        if sum(map(len, own)) != stop - start:
            raise _misshapen(low)
        firsts = itertools.accumulate(map(len, own), initial=start)
        vectors[name] = np.concatenate(
            [piece[max(low - k, 0) : high - k] for piece, k in zip(own, firsts, strict=False)]
        )
    return _Bundle(X, vectors)


def _misshapen(start: int) -> ValueError:
    return ValueError(f"the chunks at row {start} lack the shapes that Dask was given")


def _stamped(bundle: _Bundle) -> tuple[dict[str, Array], str]:
    """The vectors, and a digest of their entries that is the same in every process."""
    entries = [
        (name, str(each.tolist()) if each.dtype.hasobject else each.tobytes())
        for name, each in bundle.vectors.items()
    ]
    return bundle.vectors, require("dask.base", "dask").tokenize(entries)


def _as_stamped(stamp: str, block: Any) -> Any:
    if not isinstance(block, _Bundle):
        return block
    if _stamped(block)[1] != stamp:
        raise ValueError(
            "Dask computed a chunk again, and its rows came in another order than those of the y "
            "that is held in memory: persist the array or frame that X and y are both taken from"
        )
    return block.X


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
    message: bytes, starts: list[int], columns: int, stored: bool, native: bool,
    blocks: list[Any], bundles: list[_Bundle],
) -> Any:  # fmt: skip
    job = pickle.loads(message)
    jit.notice_edits()  # A worker outlives the solve, and so the plug-ins' globals.

    def chunks() -> Iterator[Chunk]:
        for start, block, bundle in zip(starts, blocks, bundles, strict=True):
            block = bundle.X if isinstance(block, _Bundle) else block
            X = None if not job.reads else block if stored else _store([block])
            arrays = {name: numeric(name, each) for name, each in bundle.vectors.items()}
            height = len(arrays["y"])
            if any(each.shape != (height,) for each in arrays.values()) or (
                X is not None and X.shape != (height, columns)
            ):
                raise _misshapen(start)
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
    if isinstance(block, _Bundle):
        return _Bundle(_subtract(amounts, block.X), block.vectors)
    X = _store([block])
    return _store([ingest.shifted(X, amounts)]) if ingest.is_sparse(X) else X - amounts
