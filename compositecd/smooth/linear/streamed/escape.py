"""The tests of `separation`, as passes over chunks."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.matrices.chunks import Chunk, Chunks, Job
from compositecd.smooth.linear import separation
from compositecd.smooth.linear.rows import Rows
from compositecd.smooth.linear.streamed.passes import Hessian, Point, Scoring, parts


def _slopes(rows: Rows) -> Array:
    """The size of each row's derivative, or NaN if the row does not count."""
    return np.abs(rows.pull) / np.where(rows.weights > 0, rows.weights, np.nan)


@attrs.frozen(eq=False)
class _Margins(Job[dict[str, float]]):
    """The greatest value of each of a few quantities, along `ray` from `point`."""

    scoring: Scoring
    point: Point
    ray: Point
    fitted: float = -1.0
    """The slope under which a row may run off, or negative to ask whether all rows do."""
    clear: float = np.inf
    """Rows that gain more than this are counted."""

    def shares(self, chunk: Chunk) -> Iterator[dict[str, float]]:
        for part in parts(chunk, max(len(self.point.x), len(self.ray.x), 1)):
            rows = self.scoring.rows(part)
            self.point.score(part.X, rows)
            z, counted, slopes = np.empty(len(rows.z)), rows.weights > 0, _slopes(rows)
            self.ray.predict(part.X, np.empty(0), z)
            pull = rows.pull
            # Sides are costly to find, so they are sought only while all rows may run off.
            hopeful = (pull <= 0).all() or (pull >= 0).all() or (z * pull <= 0).all()
            asked = slopes < self.fitted if self.fitted >= 0 else counted & hopeful
            side = separation.sides(rows, asked)
            values = {
                "slope": slopes, "-slope": -slopes, "side": side, "-side": -side, "size": abs(z),
                "loss": np.where(side == 0, abs(z), -z * side), "still": side == 0,
            }  # fmt: skip
            found = {
                k: float(v[counted].max()) if counted.any() else -np.inf for k, v in values.items()
            }
            yield found | {"count": float((z * side > self.clear).sum())}

    def merge(self, left: dict[str, float], right: dict[str, float]) -> dict[str, float]:
        return {k: max(left[k], right[k]) for k in left} | {"count": left["count"] + right["count"]}


@attrs.frozen(eq=False)
class _Others(Hessian):
    """The Gram matrix of the rows that cannot run off. `least` is the slope of a fitted row."""

    count: int = 1

    def curvatures(self, X: Any, rows: Rows) -> Array:
        self.point.score(X, rows)
        held = (rows.weights > 0) & (separation.sides(rows, _slopes(rows) < self.least) == 0)
        return held / self.count  # type: ignore[no-any-return]


def explain(
    chunks: Chunks, scoring: Scoring, columns: Array, point: Array, up: Array, down: Array
) -> str | None:
    """As `separation.explain`."""
    free = np.flatnonzero(up | down)
    at, some = Point.of(columns, point), columns[:, free]

    def margins(ray: Array, *limits: float) -> dict[str, float]:
        allowed = np.where(np.where(ray > 0, up[free], down[free]), ray, 0.0)
        return chunks.run(_Margins(scoring, at, Point.of(some, allowed), *limits))

    most = margins(point[free])
    if (some[0] < 0).any() and min(most["side"], most["-side"]) == -1:
        return separation.ONE_CLASS
    if not most["still"] and most["loss"] < 0:
        return separation.SEPARABLE
    fitted = separation.fitted_below(most["slope"])
    if not -most["-slope"] < fitted or not 0 < len(free) <= separation.LARGEST:
        return None
    gram = chunks.run(_Others(scoring, some, at, fitted, 0, False, count=chunks.rows))[:-1]
    ray = separation.null_part(gram, some[3], point[free])
    if not ray.any():
        return None
    most = margins(ray, fitted)
    if most["size"] > 1e-3 and most["loss"] < 1e-7 * most["size"]:
        return separation.partly(int(margins(ray, fitted, 1e-7 * most["size"])["count"]))
    return None
