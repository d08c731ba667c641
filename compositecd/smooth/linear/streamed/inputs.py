"""Checks a streamed model's inputs without ever holding a whole vector."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array, numeric, row_weights, vector
from compositecd.matrices import cluster
from compositecd.matrices.chunks import Chunk, Chunks, Job, MappedChunks, is_dask
from compositecd.matrices.frames import column_names
from compositecd.matrices.graphs import as_array
from compositecd.smooth.linear.data import in_range
from compositecd.smooth.losses.base import Loss
from compositecd.workers import Workers

_ROWS = 2**17
_ROW_NUMBER = re.compile(r"(?<=\[)\d+(?=\])|(?<=row )\d+")


class NeedsAllRows(ValueError):
    """The model cannot be streamed, though it could be solved in memory."""


@attrs.frozen(eq=False)
class Inputs:
    """A model's arrays, with only their shapes and types checked."""

    X: Any
    vectors: dict[str, Any]
    names: list[Any] | None

    @classmethod
    def of(cls, X: Any, **vectors: Any) -> Inputs:
        alone = not any(map(is_dask, vectors.values()))
        names, X = column_names(X), as_array("X", X, alone=alone)
        cluster.require_table(X)
        given = {name: v for name, v in vectors.items() if v is not None or name == "y"}
        return cls(X, {name: _lazy_vector(name, v, X) for name, v in given.items()}, names)

    def chunks(self, workers: Workers) -> Chunks:
        kind = cluster.DaskChunks if is_dask(self.X) else MappedChunks
        return kind(self.X, self.vectors, workers)


def _lazy_vector(name: str, value: Any, X: Any) -> Any:
    array = as_array(name, value) if is_dask(value) and is_dask(X) else numeric(name, value)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {array.shape}")
    if abs(array.shape[0] - X.shape[0]) > 0:  # Either may be unknown.
        raise ValueError(f"{name} has {len(array)} entries, but there are {len(X)} rows in X")
    return array


@contextlib.contextmanager
def renumbered(row: Callable[[int], int]) -> Iterator[None]:
    """Make a check on some rows name the row of the whole input."""
    try:
        yield
    except ValueError as error:
        message = _ROW_NUMBER.sub(lambda k: str(row(int(k[0]))), str(error), count=1)
        raise ValueError(message) from None


def short_spans(chunk: Chunk) -> Iterator[Chunk]:
    """A chunk's vectors, in parts of bounded length."""
    rows, bare = len(chunk.vectors["y"]), attrs.evolve(chunk, X=None)
    return (bare.take(slice(low, min(low + _ROWS, rows))) for low in range(0, rows, _ROWS))


@attrs.frozen(eq=False)
class Findings:
    heaviest: float
    total: float
    """The sum of the weights, over the heaviest."""
    extremes: Array
    """Each part's least and greatest y. Its columns are the row, y, and the target made of it."""


@attrs.frozen(eq=False)
class Inspect(Job[Findings]):
    loss: Loss

    reads = False

    def shares(self, chunk: Chunk) -> Iterator[Findings]:
        for part in short_spans(chunk):
            y = part.vectors["y"]
            with renumbered(part.start.__add__):
                targets = self.loss.targets(y, len(y))
                vector("offset", part.vectors.get("offset", ()))
                given = part.vectors.get("weights", np.ones(len(y)))
                weights = row_weights("weights", given, len(y))
            heaviest, rows = float(weights.max()), np.array([y.argmin(), y.argmax()])
            extremes = np.column_stack([part.start + rows, y[rows], targets[rows]])
            yield Findings(heaviest, float((weights / (heaviest or 1.0)).sum()), extremes)

    def merge(self, left: Findings, right: Findings) -> Findings:
        heaviest = max(left.heaviest, right.heaviest)
        total = sum(each.total * (each.heaviest / (heaviest or 1.0)) for each in (left, right))
        return Findings(heaviest, total, np.concatenate([left.extremes, right.extremes]))


def inspect(chunks: Chunks, loss: Loss) -> Findings:
    """Check the vectors, part by part and then what only the parts together can show."""
    findings = chunks.run(Inspect(loss))
    rows, y, targets = findings.extremes[findings.extremes[:, 0].argsort()].T
    with renumbered(lambda k: int(rows[min(k, len(rows) - 1)])):
        together = in_range(loss.targets(y, len(y)))
    if not np.allclose(together, targets, rtol=1e-6, atol=0):
        raise NeedsAllRows(
            f"{type(loss).__name__}.targets gives a row a value that depends on the other rows, "
            "but a streamed X is read in chunks: transform y beforehand"
        )
    if findings.heaviest == 0:
        raise ValueError("weights are all zero")
    return findings
