"""The passes of a solve. Each makes its row-sized vectors afresh, a tile at a time."""

import functools
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array, read_only
from compositecd.matrices import ingest, tiles
from compositecd.matrices.chunks import Chunk, Job
from compositecd.matrices.design import Design
from compositecd.smooth.linear.data import targets_of
from compositecd.smooth.linear.rows import Rows, Sums
from compositecd.smooth.linear.streamed.inputs import short_spans
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.taylor.datafits import RowLosses
from compositecd.smooth.taylor.linear import Block, Query
from compositecd.workers import Workers

_RUN = 64  # Rows that a sample takes together.


@attrs.frozen(eq=False)
class Scoring:
    """What turns a chunk's vectors into `Rows` whose weights sum to 1 over all chunks."""

    loss: Loss
    heaviest: float
    total: float

    def rows(self, chunk: Chunk) -> Rows:
        vectors, count = chunk.vectors, len(chunk.vectors["y"])
        if "weights" in vectors:
            weights = np.divide(vectors["weights"], self.heaviest, dtype=float) / self.total
        else:
            weights = np.full(count, 1.0 / self.total)
        y = targets_of(self.loss, vectors["y"], count)
        offset = np.ascontiguousarray(vectors.get("offset", ()), dtype=float)
        y, weights, offset = map(read_only, (y, weights, offset))
        return Rows(self.loss, y, weights, offset, np.empty(count), np.empty(count))


@attrs.frozen(eq=False)
class Point:
    """The nonzero coordinates of a point."""

    columns: Array
    """As `tiles.designs` takes them, without the column of ones."""
    x: Array
    constant: float

    @classmethod
    def of(cls, columns: Array, x: Array) -> Point:
        real = columns[0] >= 0
        used = np.flatnonzero(real & (x != 0))
        used = used[columns[0, used].argsort()]
        return cls(columns[:, used], x[used], float(x[~real].sum()))

    def predict(self, X: Any, offset: Array, z: Array) -> None:
        z[:] = offset + self.constant if len(offset) else self.constant
        for run, design in tiles.designs(X, self.columns) if len(self.x) else ():
            design.predict(self.x[run].copy(), read_only(z.copy()), 0, len(z), z)

    def score(self, X: Any, rows: Rows) -> Sums:
        """Set z and `pull`."""
        self.predict(X, rows.offset, rows.z)
        fixed = Rows(rows.loss, rows.y, rows.weights, read_only(rows.z.copy()), rows.z, rows.pull)
        return fixed.score_constant(0.0, 0, len(rows.z))

    def parts(self, chunk: Chunk) -> Iterator[Chunk]:
        return parts(chunk, len(self.x)) if len(self.x) else short_spans(chunk)


def parts(chunk: Chunk, count: int, least: int = 1) -> Iterator[Chunk]:
    return map(chunk.take, tiles.spans(chunk.X, count, least))


class Added(Job[Array]):
    __slots__ = ()

    def merge(self, left: Array, right: Array) -> Array:
        return left + right


@attrs.frozen(eq=False)
class Ask(Job[Any]):
    """A `Query`, put to each block of rows at the point x."""

    scoring: Scoring
    x: Array
    curved: bool
    query: Query

    def shares(self, chunk: Chunk) -> Iterator[Any]:
        count, columns = chunk.X.shape
        height = min(max(tiles.ENTRIES // columns, 256), tiles.TALLEST)
        height = height if isinstance(chunk.X, np.ndarray) else count
        for low in range(0, count, height):
            part = chunk.take(slice(low, min(low + height, count)))
            rows = self.scoring.rows(part)
            datafit = functools.partial(
                RowLosses, rows.loss, rows.y, rows.weights, curved=self.curved
            )
            matrix = ingest.as_matrix(part.X)
            yield self.query.ask(Block(matrix, self.x, rows.offset, datafit, Workers()))

    def merge(self, left: Any, right: Any) -> Any:
        return self.query.merge(left, right)


@attrs.frozen(eq=False)
class Sample(Job[tuple[float, Array]]):
    """The derivative in the intercept, and y, weight and z for one in `stride` rows."""

    scoring: Scoring
    point: Point
    stride: int

    @property
    def reads(self) -> bool:
        return len(self.point.x) > 0

    def shares(self, chunk: Chunk) -> Iterator[tuple[float, Array]]:
        for part in self.point.parts(chunk):
            rows = self.scoring.rows(part)
            if self.scoring.loss.quadratic:
                yield self.point.score(part.X, rows)[1], np.empty((3, 0))
                continue
            self.point.predict(part.X, rows.offset, rows.z)
            regular = np.arange(-part.start % self.stride, len(rows.z), self.stride)
            # The extremes stand for themselves, so that a rare class is never missed.
            taken = np.append(regular, [rows.y.argmin(), rows.y.argmax()] * (self.stride > 1))
            sample = np.array([each[taken.astype(int)] for each in (rows.y, rows.weights, rows.z)])
            sample[1, : len(regular)] *= self.stride
            yield 0.0, sample

    def merge(self, left: tuple[float, Array], right: tuple[float, Array]) -> tuple[float, Array]:
        return left[0] + right[0], np.hstack([left[1], right[1]])


@attrs.frozen(eq=False)
class Measure(Added):
    """A row for each point: its `Sums`, Xᵀpull, and then Xᵀ|pull| if `sizes`."""

    scoring: Scoring
    columns: Array
    points: Array
    sizes: bool

    def shares(self, chunk: Chunk) -> Iterator[Array]:
        count = self.columns.shape[1]
        for part in parts(chunk, count):
            rows, X = self.scoring.rows(part), part.X
            sums = np.zeros((len(self.points), 4))
            products = np.zeros((len(self.points), 1 + self.sizes, count))
            pulls: list[tuple[Array, Array]] = []
            for run, design in tiles.designs(X, self.columns):
                if run == slice(0, count):
                    scratch = np.empty(len(rows.z) * self.sizes)
                    for k, x in enumerate(self.points):
                        sums[k] = _measure(rows, design, x.copy(), scratch, products[k])
                    continue
                for k, x in enumerate(self.points):  # Too wide to hold, so z comes first.
                    if run.start == 0:
                        sums[k] = Point.of(self.columns, x).score(X, rows)
                        pulls.append((rows.pull.copy(), np.abs(rows.pull)))
                    for v, out in zip(pulls[k], products[k, :, run], strict=False):
                        design.correlate(v, 0, len(out), 0, len(v), out)
            yield np.hstack([sums, products.reshape(len(sums), -1)])


@jit.kernel
def _measure(rows: Rows, design: Design, x: Array, sizes: Array, out: Array) -> Sums:
    """Both products are taken while the rows are still in cache."""
    value = total = size = square = 0.0
    height = design.tile_rows(len(x))
    for low in range(0, len(rows.z), height):
        high = min(low + height, len(rows.z))
        a, b, c, d = rows.evaluate(design, x, out[0], low, high)
        value, total, size, square = value + a, total + b, size + c, square + d
        if len(sizes):
            for r in range(low, high):
                sizes[r] = abs(rows.pull[r])
            design.correlate(sizes, 0, len(x), low, high, out[1])
    return value, total, size, square


@attrs.frozen(eq=False)
class Hessian(Added):
    """The Hessian's rows from `first` on, with curvature at `point` and at least `least`.

    One more row holds the sum of the curvatures.
    """

    scoring: Scoring
    columns: Array
    point: Point
    least: float
    first: int
    single: bool
    stride: int = 1
    """Of dense rows, one in so many runs stands for the rest."""

    def curvatures(self, X: Any, rows: Rows) -> Array:
        c = np.empty(len(rows.z))
        self.point.predict(X, rows.offset, rows.z)
        rows.weigh(self.least, c, 0, len(c))
        return c

    def shares(self, chunk: Chunk) -> Iterator[Array]:
        size = self.columns.shape[1]
        out = np.zeros((size + 1, size))
        for part in parts(chunk, size, max(size, 2)):
            stride = self.stride if isinstance(part.X, np.ndarray) else 1
            job, part = self._thinned(part) if stride > 1 else (self, part)
            if not part.X.shape[0]:
                continue
            c = job.curvatures(part.X, self.scoring.rows(part))
            level = float(c.sum())
            for _, design in tiles.designs(part.X, job.columns, whole=True) if level else ():
                design.add_gram(
                    c / level, level * stride, self.first, size, out, Workers(), single=self.single
                )
            out[-1] += level * stride
        yield out[self.first :]

    def _thinned(self, chunk: Chunk) -> tuple[Hessian, Chunk]:
        """A copy of the sampled rows, of only the columns in use, and this job for that copy."""
        X, job = chunk.X, self
        period = _RUN * self.stride
        taken = np.arange(-(chunk.start % period), len(X), period)[:, None] + np.arange(_RUN)
        taken = taken[(taken >= 0) & (taken < len(X))]
        used = np.setdiff1d(np.append(self.columns[0], self.point.columns[0]), -1).astype(int)
        if 0 < len(used) < X.shape[1] / 4:
            X = X[np.ix_(taken, used)]
            point = attrs.evolve(self.point, columns=_within(self.point.columns, used))
            job = attrs.evolve(self, columns=_within(self.columns, used), point=point)
        else:
            X = X[taken] if len(used) else X[taken, :1]
        return job, Chunk(chunk.start, X, {name: v[taken] for name, v in chunk.vectors.items()})


def _within(columns: Array, used: Array) -> Array:
    index = np.where(columns[0] < 0, -1, used.searchsorted(columns[0]))
    return np.vstack([index, columns[1:]])
