"""Dask inputs as one task graph, in which whatever they share is evaluated once.

A loader or a shuffle may order its rows differently each time it runs. So the pieces of X and of
the vectors that belong together are cut from one result, by one task, and are kept or lost as one.
"""

import collections
import functools
import graphlib
import math
import uuid
from collections.abc import Iterable
from typing import Any

import numpy as np

from compositecd.arrays import unwrapped
from compositecd.extras import require
from compositecd.matrices.frames import frame_values

Graph = dict[Any, Any]


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex}"


def as_array(name: str, value: Any, *, alone: bool = False, numbers: bool = True) -> Any:
    """A Dask array, frame or xarray as a Dask array. Unless `numbers`, a frame may hold labels.

    Only a frame that is `alone` may be optimised: that gives it its own copy of its source.
    """
    if not hasattr(value, "to_dask_array"):
        return unwrapped(value)
    if numbers:
        sample = value._meta_nonempty if value.ndim == 2 else value._meta_nonempty.to_frame()
        frame_values(name, sample)  # Refuses columns that are not numbers.
        kinds = set(sample.dtypes)
        plain = len(kinds) == 1 and isinstance(kinds.pop(), np.dtype)
        value = value if plain else value.astype(float)
    value = value.optimize() if alone else value
    graph, keys, meta = dict(value.__dask_graph__()), value.__dask_keys__(), np.asarray(value._meta)
    label, rest = unique(name), meta.shape[1:]
    graph |= {(label, k, *[0] * len(rest)): (np.asarray, key) for k, key in enumerate(keys)}
    chunks = ((math.nan,) * len(keys), *((width,) for width in rest))
    return require("dask.array", "dask").Array(graph, label, chunks, meta=meta)


def merged(arrays: list[Any]) -> Graph:
    """The arrays' tasks, optimised together, which never repeats a task that two of them need."""
    graph = require("dask.highlevelgraph", "dask").HighLevelGraph.merge(*(a.dask for a in arrays))
    optimised = arrays[0].__dask_optimize__(graph, [each.__dask_keys__() for each in arrays])
    future = require("distributed", "dask").Future  # Optimising drops these from the graph.
    layers = [layer for layer in graph.layers.values() if layer.is_materialized()]
    futures = {key: v for layer in layers for key, v in layer.items() if isinstance(v, future)}
    return dict(optimised) | futures


def needed(graph: Graph, keys: Iterable[Any]) -> Graph:
    """The tasks that lead to these keys."""
    found, waiting = {}, list(keys)
    inputs = require("dask.core", "dask").get_dependencies
    while waiting:
        if (key := waiting.pop()) in graph and key not in found:
            found[key] = graph[key]
            waiting += inputs(graph, key)
    return found


def require_one_shuffle(name: str, of_x: Graph, own: Graph) -> None:
    """Refuse a vector if it and X each have a shuffle on disk, which orders rows by chance."""
    private = of_x.keys() - own.keys(), own.keys() - of_x.keys()
    if all(any("zpartd" in str(key) for key in keys) for keys in private):  # Dask's name for it.
        raise ValueError(
            f"X and {name} each run their own copy of a merge or shuffle, so their rows may not "
            "match: pass the frame's columns themselves, without to_dask_array() or .values"
        )


def fused(graph: Graph, ends: list[Any], shared: set[Any]) -> Graph:
    """Make one task of each end and all that lies only between it and the `shared` tasks.

    Or else a cluster could keep X's piece of a shared result, lose y's, and evaluate it again.
    """
    core, graph = require("dask.core", "dask"), needed(graph, ends)
    inputs = {key: core.get_dependencies(graph, key) - {key} for key in graph}
    users = core.reverse_dict(inputs)
    order = [key for key in graphlib.TopologicalSorter(inputs).static_order() if key in graph]
    owner = {end: end for end in ends}
    for key in reversed(order):
        owners = {owner.get(user) for user in users[key]}
        # Only the scheduler can run a shuffle's barrier, or supply a future from outside the graph.
        movable = not getattr(graph[key], "block_fusion", False) and inputs[key] <= graph.keys()
        if len(owners) == 1 and None not in owners and key not in shared and movable:
            owner[key] = owners.pop()
    inside: dict[Any, Graph] = collections.defaultdict(dict)
    for key in filter(owner.__contains__, order):
        if any(each in shared or each in inside[owner[key]] for each in inputs[key]):
            inside[owner[key]][key] = graph.pop(key)
    for end, tasks in inside.items():
        if tasks:
            given = list({each for key in tasks for each in inputs[key]} - tasks.keys())
            graph[end] = (functools.partial(_evaluate, tasks, end, given), given)
    return graph


def _evaluate(tasks: Graph, end: Any, given: list[Any], values: list[Any]) -> Any:
    known = dict(zip(given, values, strict=True))
    return require("dask.core", "dask").get(tasks, [end], known)[0]
