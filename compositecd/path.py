"""`path`: one objective at many strengths."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from compositecd.accelerations.base import Acceleration
from compositecd.arrays import Array, count, number, vector
from compositecd.engine import tables
from compositecd.engine.monitor import Bar
from compositecd.engine.problem import Problem
from compositecd.engine.result import History, Interrupted, Result, Status, warn_unconverged
from compositecd.methods.auto import Auto
from compositecd.methods.base import Method
from compositecd.methods.driver import Outcome
from compositecd.methods.pathwise import Pathwise
from compositecd.objective import Objective
from compositecd.penalties.base import Penalty
from compositecd.penalties.strength import family
from compositecd.selectors.base import Selector
from compositecd.smooth.base import as_objective
from compositecd.solve import (
    WITHOUT_TOLERANCE,
    budgeted,
    named_method,
    solving,
    suspects,
    workers_for,
)
from compositecd.updates.base import UpdateRule


@attrs.frozen(eq=False, repr=False)
class Path:
    """The fields of `Result`, with one row or entry for each strength. `path[k]` is a `Result`."""

    strengths: Array
    x: Array
    intercept: Array
    fun: Array
    gap: Array
    """NaN where there is no dual."""
    optimality: Array
    status: list[Status]
    message: list[str]
    nit: Array
    method: str
    names: Sequence[Any] | None = None
    round_trips: int = 0
    """To a Dask scheduler, for the whole path."""

    @property
    def success(self) -> np.bool_:
        """Whether every strength converged."""
        return np.all([status is Status.CONVERGED for status in self.status])

    def __len__(self) -> int:
        return len(self.strengths)

    def __getitem__(self, k: int) -> Result:
        nit, fun, intercept = int(self.nit[k]), float(self.fun[k]), self.intercept[k]
        return Result(
            self.x[k], intercept if intercept.ndim else float(intercept), fun,
            None if np.isnan(self.gap[k]) else float(self.gap[k]), float(self.optimality[k]),
            self.status[k], self.message[k], nit,
            History(np.array([nit]), np.array([fun]), np.array([np.nan])), self.method, self.names,
        )  # fmt: skip

    def __iter__(self) -> Iterator[Result]:
        return (self[k] for k in range(len(self)))

    def summary(self, rows: int = 10) -> tables.Summary:
        """So many strengths, evenly spaced, with the columns that have entered since the last."""
        return tables.path_summary(self, count("rows", rows))

    def plot(self, ax: Any = None, *, top: int = 10) -> Any:
        """Draw the coefficients against strength, naming the `top` largest. Returns the Axes."""
        from compositecd.plots.path import plot_path

        return plot_path(self, ax, top)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        if not len(self):
            return "Path of no strengths"
        nonzero = np.count_nonzero(self.x.reshape(len(self), -1), axis=1)
        tally = ", ".join(f"{self.status.count(s)} {s}" for s in Status if s in self.status)
        return (
            f"Path of {len(self)} strengths from {self.strengths[0]:.4g} to "
            f"{self.strengths[-1]:.4g}: {tally}; {nonzero[0]} to {nonzero[-1]} of "
            f"{self.x[0].size} coefficients nonzero"
        )


def path(
    f: Objective,
    strengths: Any = 100,
    *,
    min_ratio: float | None = None,
    vary: Penalty | Sequence[Penalty] | None = None,
    method: Method | None = None,
    selector: Selector | None = None,
    update: UpdateRule | None = None,
    acceleration: Acceleration | list[Acceleration] | None = None,
    x0: Any = None,
    tol: float = 1e-6,
    max_epochs: float | None = None,
    max_updates: int | None = None,
    max_time: float | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    asynchronous: bool = False,
    progress: bool | None = None,
) -> Path:
    """Minimise f at each value of its penalty's `strength` field, with warm starts.

    The other options are those of `solve`. Budgets apply to each strength.

    Args:
        f: An objective whose penalty has a `strength`.
        strengths: The values, in any order. An integer asks for so many on a log scale, from
            the smallest strength that holds every penalised coordinate at zero.
        min_ratio: The last strength of that grid over the first: by default 0.01 with more
            coordinates than rows, else 0.001. Ridge holds nothing at zero, so its grid starts
            where a step shrinks a thousandfold, and spans 1e-6.
        vary: If several penalties have a strength, the one to change. Those in a list change
            in proportion to the first.
        x0: The start for the largest strength, as for `solve`.

    Raises:
        Interrupted: On Ctrl-C. Its `result` is the path of the strengths that were finished.
    """
    objective = as_objective(f)
    penalties = family(objective.penalty, vary)
    method = named_method(
        objective, method, (selector, update, acceleration), threads, asynchronous
    )
    monitor = budgeted(tol, max_epochs, max_updates, max_time, Bar(False, ""))
    grid = _strengths(strengths, min_ratio)
    size = len(grid) if isinstance(grid, np.ndarray) else grid
    with solving(objective), contextlib.closing(Bar(progress, "path")) as bar:
        problem = Problem.of(objective, workers_for(threads))
        walk = Pathwise(problem, penalties, method, monitor, seed, size, _start(problem, x0))
        if not isinstance(grid, np.ndarray):
            grid = _grid(walk, size, min_ratio)
        order = np.argsort(-grid, kind="stable")
        rows = _Rows(grid, problem)
        try:
            for done, (k, outcome) in enumerate(walk.outcomes(grid[order]), 1):
                rows.add(order[k], outcome)
                bar.show(done / size)
        except KeyboardInterrupt:
            raise Interrupted(rows.path(walk.method)) from None
    result = rows.path(walk.method)
    quiet = (Status.CONVERGED, *WITHOUT_TOLERANCE) if tol == 0 else (Status.CONVERGED,)
    if failed := [k for k in order if result.status[k] not in quiet]:
        warn_unconverged(
            f"{len(failed)} of {size} strengths did not converge; see the path's `status`. "
            f"At strength {grid[failed[0]]:.4g}: {result.message[failed[0]]}"
            + suspects(objective, result.status[failed[0]])
        )
    return result


def automatic_grid(f: Objective, size: int, min_ratio: float | None, vary: Any, x0: Any) -> Array:
    """The strengths that `path` would choose, without the solves."""
    _strengths(size, min_ratio)
    penalties = family(f.penalty, vary)
    monitor = budgeted(1e-6, None, None, None, Bar(False, ""))
    with solving(f):
        problem = Problem.of(f, workers_for(None))
        walk = Pathwise(problem, penalties, Auto(), monitor, 0, 0, _start(problem, x0))
        return _grid(walk, size, min_ratio)


def _start(problem: Problem, x0: Any) -> Array | None:
    if isinstance(x0, Result):
        return problem.point(x0.x, x0.intercept)
    return None if x0 is None else problem.point(x0)


def _strengths(strengths: Any, min_ratio: float | None) -> Array | int:
    if isinstance(strengths, int | np.integer):
        if min_ratio is not None:
            number("min_ratio", min_ratio, 0, 1, strict=True)
        return count("strengths", strengths)
    if min_ratio is not None:
        raise ValueError("min_ratio shapes an automatic grid, so it cannot go with given strengths")
    grid = vector("strengths", np.atleast_1d(strengths)).copy()
    if not len(grid):
        raise ValueError("strengths is empty")
    number("each of strengths", grid.min(), 0)
    return grid


def _grid(walk: Pathwise, size: int, ratio: float | None) -> Array:
    largest, exact = walk.largest()
    oracle = walk.source.oracle
    if ratio is None:
        wide = oracle.shape[0] > np.round(oracle.restriction().rank * oracle.repetition())
        ratio = 1e-6 if not exact else 1e-2 if wide else 1e-3
    return (largest or 1.0) * np.geomspace(1.0, ratio, size)


class _Rows:
    """Gathers outcomes, keeping no more of each than the path needs."""

    def __init__(self, strengths: Array, problem: Problem) -> None:
        self.strengths, self.oracle = strengths, problem.oracle
        self.x = np.empty((len(strengths), *self.oracle.shape))
        self.rest: dict[int, tuple[Any, ...]] = {}

    def add(self, k: int, outcome: Outcome) -> None:
        found = outcome.certificate
        self.x[k], intercept = outcome.problem.answer(found)
        gap = np.nan if found.gap is None else found.gap
        verdict = outcome.status, outcome.message
        self.rest[k] = intercept, found.fun, gap, found.residual, outcome.nit, *verdict

    def path(self, method: Method) -> Path:
        done = sorted(self.rest)
        columns = [[self.rest[k][column] for k in done] for column in range(7)]
        intercept, fun, gap, optimality, nit = map(np.array, columns[:5])
        x = self.x if len(done) == len(self.x) else self.x[done]
        return Path(
            self.strengths[done], x, intercept, fun, gap, optimality, columns[5], columns[6], nit,
            method._code, self.oracle.names, self.oracle.round_trips(),
        )  # fmt: skip
