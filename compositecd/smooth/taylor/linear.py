"""F(X x + intercept + offset), on X's own entries.

Each quantity is a sum over blocks of rows, so the same code serves a streamed X.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import EPSILON, Array, summing_error
from compositecd.factorization import DENSE_LIMIT
from compositecd.matrices import compensated
from compositecd.matrices.base import Matrix
from compositecd.matrices.compensated import HIGH, SIZE, SQUARE
from compositecd.smooth.taylor.base import (
    ROUNDING,
    Recession,
    Taylor,
    cancelled,
    rcond,
)
from compositecd.smooth.taylor.datafits import Datafit
from compositecd.workers import Workers

_TILE, _BATCH = 2**18, 2**22  # Entries of X that are copied at a time, and of several dz.
_MOST_PRODUCTS = 2e8  # In a sparse Gram matrix that is too large to be made dense.
_FEW = 16  # What a row costs to read, in dense entries, if it has five.
_LEVEL = 1e-12  # A margin within this share of its terms' sizes is zero.
_MOVED = 1e-9  # Likewise, for a direction that is only known roughly.


class Block:
    """Some rows at the point x, which has a row for each column of X and then the intercepts."""

    def __init__(
        self, matrix: Matrix, x: Array, offset: Array, datafit: Callable[[Array], Datafit],
        workers: Workers,
    ) -> None:  # fmt: skip
        self.matrix, self.workers, self.width = matrix, workers, x.shape[1]
        self._picked: tuple[Array, Any] | None = None
        z = self._predict(x)
        if offset.size:
            z = compensated.added(z, compensated.exactly(offset.reshape(z.shape[1:])))
        self.sizes, self.datafit = z[SIZE], datafit(z)

    @functools.cached_property
    def X(self) -> Any:
        return self.matrix.array()

    def _predict(self, x: Array) -> Array:
        z = np.stack([compensated.product(self.matrix, v, self.workers) for v in x[:-1].T], axis=1)
        return compensated.added(z, compensated.exactly(x[-1, :, None] + np.zeros(z.shape[1:])))

    def measure(self) -> tuple[Array, Array]:
        """The value, its error, the numbers of rows and entries; and the gradient as a product."""
        fit, columns = self.datafit, []
        for v, c in zip(fit.derivative, fit.diagonal, strict=True):
            own = compensated.product(self.matrix, v, self.workers, transposed=True, c=c)
            columns.append(np.column_stack([own, compensated.total(v, c)]))
        blur = (self.matrix.columns * EPSILON) ** 2 * float(abs(fit.derivative * self.sizes).sum())
        entries = self.matrix.entries(np.arange(self.matrix.columns))
        sums = np.array([fit.value, fit.error + blur, self.matrix.rows, entries])
        gradient = np.stack(columns, axis=2)
        if fit.remainder is not None:
            more = self._backward(np.arange(gradient[0].size), fit.remainder[:, :, None])
            gradient = compensated.added(
                gradient, compensated.exactly(more.reshape(-1, self.width))
            )
        return sums, gradient

    def _tiles(self, columns: Array) -> Iterator[tuple[slice, Any]]:
        """These columns of X, in float64, some rows at a time."""
        X, whole = self.X, len(columns) == self.matrix.columns
        if whole and X.dtype == float:
            yield slice(None), X
            return
        if not self.matrix.dense:
            if self._picked is None or not np.array_equal(self._picked[0], columns):
                self._picked = columns, X[:, columns]
            yield slice(None), self._picked[1]
            return
        height = max(_TILE // max(len(columns), 1), 256)
        for rows in (slice(low, low + height) for low in range(0, len(X), height)):
            yield rows, X[rows][:, columns].astype(float, copy=False)

    def _used(self, some: Array) -> tuple[Array, tuple[Array, Array]]:
        """X's columns among these coordinates, and where each is in a matrix like x of those."""
        column, output = np.divmod(some, self.width)
        used = column[(np.diff(column, prepend=-1) > 0) & (column < self.matrix.columns)]
        return used, (used.searchsorted(column), output)

    def _forward(self, some: Array, V: Array, *, sizes: bool = False) -> Array:
        used, places = self._used(some)
        x = np.zeros((len(used) + 1, self.width, V.shape[1]))
        x[places] = V
        flat, dz = x.reshape(len(x), -1), np.empty((self.matrix.rows, x[0].size))
        for rows, tile in self._tiles(used):
            dz[rows] = (abs(tile) if sizes else tile) @ flat[:-1] + flat[-1]
        return dz.reshape(-1, *x.shape[1:]).transpose(1, 0, 2)

    def _backward(self, some: Array, u: Array) -> Array:
        used, places = self._used(some)
        flat = u.transpose(1, 0, 2).reshape(self.matrix.rows, -1)
        total = sum(tile.T @ flat[rows] for rows, tile in self._tiles(used))
        return np.vstack([total, flat.sum(axis=0)]).reshape(-1, self.width, u.shape[2])[places]

    def _batches(self, V: Array) -> list[Array]:
        step = max(_BATCH // self.sizes.size, 1)
        return [V[:, low : low + step] for low in range(0, V.shape[1], step)]

    def times(self, some: Array, V: Array, rows: Array) -> Array:
        products = (self.datafit.times(self._forward(some, part)) for part in self._batches(V))
        return np.hstack([self._backward(rows, u) for u in products])

    def gram(self, some: Array) -> Any:
        squares, size = self.datafit.squares(), len(some)
        if size > DENSE_LIMIT:
            if squares is None or self.matrix.dense or self.width > 1:
                return None
            counts = np.bincount(self.X[:, self._used(some)[0]].indices)
            if counts @ counts > _MOST_PRODUCTS:
                return None
        if squares is None:
            return self.times(some, np.eye(size), some)
        if self.width == 1:
            return self._gram(self._used(some)[0], self.datafit.diagonal[0])[:size, :size]
        total = np.zeros((size, size))
        for k, other, c in squares:
            own = np.flatnonzero(np.isin(some % self.width, (k, other)))
            used, (column, output) = self._used(some[own])
            gram, signs = self._gram(used, c), np.where(output == k, 1.0, -1.0)
            gram = gram if self.matrix.dense else gram.toarray()
            total[np.ix_(own, own)] += gram[np.ix_(column, column)] * signs * signs[:, None]
        return total

    def _gram(self, used: Array, c: Array) -> Any:
        """Of these columns and then the ones."""
        roots, count = np.sqrt(c)[:, None], self.matrix.rows
        if not self.matrix.dense:
            import scipy.sparse

            weighted = scipy.sparse.hstack([self.X[:, used].multiply(roots), roots], "csc")
            return weighted.T @ weighted
        height, columns = max(_TILE // (len(used) + 1), 256), self.matrix.columns
        order: Any = "C" if self.matrix.by_rows else "F"

        def task(_: int, low: int, high: int) -> Array:
            total = np.zeros((len(used) + 1,) * 2)
            for rows in (slice(a, min(a + height, high)) for a in range(low, high, height)):
                tile = np.empty((len(roots[rows]), len(total)), order=order)
                part = self.X[rows] if len(used) == columns else self.X[rows][:, used]
                np.multiply(part, roots[rows], out=tile[:, :-1])
                tile[:, -1:] = roots[rows]
                total += tile.T @ tile
            return total

        return sum(self.workers.split(task, count, count * len(used) * (6 + len(used) / 25)))

    def admits(self, some: Array, step: Array) -> bool:
        return self.datafit.admits(self._forward(some, step[:, None])[:, :, 0])

    def can_fall(self) -> bool:
        return self.datafit.can_fall()

    def _differences(self, dz: Array, sizes: Array) -> tuple[Array, Array]:
        """Each margin, and the size of its terms."""
        first, second = self._orders
        flat = (each.reshape(self.sizes.size, -1) for each in (dz, sizes))
        dz, sizes = (np.vstack([each, np.zeros(each.shape[1])]) for each in flat)
        return dz[first] - dz[second], sizes[first] + sizes[second]

    @functools.cached_property
    def _orders(self) -> tuple[Array, Array]:
        return self.datafit.orders()

    def recession(self, x: Array) -> Recession:
        dz = self._predict(x)
        margins, sizes = self._differences(dz[HIGH], dz[SIZE])
        shares = margins / np.where(sizes > 0, sizes, 1.0)
        extremes = -float(shares.min(initial=0.0)), float(shares.max(initial=0.0))
        falling = int((shares > max(_LEVEL, 1e3 * extremes[0])).sum())
        rising = int((~(shares >= -_LEVEL)).sum())
        return Recession(rising, falling, len(shares) - falling - rising, *extremes)

    def margins(self, some: Array, V: Array, blur: Array) -> Array:
        found, reach = [], self._forward(some, blur[:, None], sizes=True)
        for part in self._batches(V):
            margins, sizes = self._differences(self._forward(some, part), reach)
            level = _MOVED * sizes * np.abs(part / blur[:, None]).max(axis=0)
            found.append(np.where(np.abs(margins) > level, margins, 0.0))
        moved = functools.reduce(operator.or_, (each.any(axis=1) for each in found))
        return np.hstack([each[moved] for each in found])


@attrs.frozen(eq=False)
class Query:
    """One of a `Block`'s methods, and how two blocks' answers combine."""

    ask: Callable[[Block], Any]
    merge: Callable[[Any, Any], Any] = operator.add


def _both(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return left[0] + right[0], compensated.added(left[1], right[1])


def _stacked(left: Array, right: Array) -> Array:
    return np.vstack([left, right])


def _grams(left: Any, right: Any) -> Any:
    return None if left is None or right is None else left + right


class LinearTaylor(Taylor):
    """`blocks(x)` gives a way to put a `Query` to all rows at x."""

    def __init__(
        self, oracle: Any, point: Array, blocks: Callable[[Array], Callable[[Query], Any]],
        kind: type[Datafit],
    ) -> None:  # fmt: skip
        self.point, self.quadratic, self.exact = point, oracle.quadratic, oracle.convex
        self.shape, self.kind = (oracle.shape[0] + 1, math.prod(oracle.shape[1:])), kind
        self.scale = np.ones(len(point))
        if oracle.scale is not None:
            self.scale[: len(oracle.scale)] = oracle.scale
        self._run = blocks(self._matrix(point))
        (value, self.error, rows, entries), sums = self._run(Query(Block.measure, _both))
        self.fills_in = entries > _FEW * rows
        if not self.quadratic:
            self.error += ROUNDING * cancelled(float(sums[SQUARE, -1].sum()), value, oracle.floor)
        sums = sums.reshape(4, -1)[:, : len(point)] / self.scale
        if not (math.isfinite(value) and np.isfinite(sums).all()):
            return
        self.value, self.gradient, self.diagonal = value, sums[HIGH], sums[SQUARE] / self.scale
        self.errors = 2 * EPSILON * np.abs(self.gradient) + (rows * EPSILON) ** 2 * sums[SIZE]
        height = max(value - oracle.floor, 0.0) if oracle.floor > -math.inf else abs(value)
        self.precision = summing_error(int(rows), len(point))
        least = rcond(int(rows), len(point))
        self.noise = least**2 * self.diagonal
        self.slack = least * (sums[SIZE] + np.sqrt(2 * height * self.diagonal))

    def _matrix(self, point: Array) -> Array:
        x = np.zeros(self.shape)
        x.reshape(-1)[: len(point)] = point / self.scale
        return x

    def _ask(self, method: str, *arguments: Any, merge: Any = operator.add) -> Any:
        return self._run(Query(operator.methodcaller(method, *arguments), merge))

    def gram(self, some: Array) -> Any:
        gram, factors = self._ask("gram", some, merge=_grams), 1.0 / self.scale[some]
        if gram is None or (factors == 1).all():
            return gram
        if isinstance(gram, np.ndarray):
            return gram * factors * factors[:, None]
        return gram.multiply(factors).multiply(factors[:, None]).tocsr()

    def times(self, some: Array, V: Array, rows: Array) -> Array:
        product: Array = self._ask("times", some, V / self.scale[some, None], rows)
        return product / self.scale[rows, None]

    def admits(self, some: Array, step: Array) -> bool:
        arguments = some, step / self.scale[some]
        return self.quadratic or bool(self._ask("admits", *arguments, merge=operator.and_))

    def can_fall(self) -> bool:
        return not self.quadratic and bool(self._ask("can_fall", merge=operator.or_))

    def recession(self, direction: Array) -> Recession:
        return self._ask("recession", self._matrix(direction))  # type: ignore[no-any-return]

    def margins(self, some: Array, V: Array, blur: Array) -> Array:
        scale = self.scale[some]
        return self._ask("margins", some, V / scale[:, None], blur / scale, merge=_stacked)  # type: ignore[no-any-return]

    def explain(self, direction: Array, found: Recession) -> str:
        return self.kind.explain(found, self._matrix(direction))
