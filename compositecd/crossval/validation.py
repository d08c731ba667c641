"""A model's folds, on which any number of penalties can be tried."""

import contextlib
import functools
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.crossval.folds import Fold, partitions
from compositecd.crossval.moments import Moments, moments_pay
from compositecd.crossval.parallel import run_all
from compositecd.crossval.result import CrossValidation
from compositecd.crossval.scoring import Scorer, held_out_loss, mean_losses
from compositecd.crossval.subsets import Subsets
from compositecd.engine.monitor import Bar
from compositecd.engine.result import held_warnings, warn_unconverged
from compositecd.path import Path, automatic_grid, path
from compositecd.penalties.base import Penalty
from compositecd.smooth.model import LinearModel
from compositecd.workers import Workers, serial_blas

_WORTH_THREADS = 250_000  # Entries of X. Smaller fits are mostly Python, and queue for the GIL.

Adapt = Callable[[LinearModel], tuple[LinearModel, float]]
"""From the model of some rows, the model to fit to them and a multiplier for given strengths."""


def unchanged(g: LinearModel) -> tuple[LinearModel, float]:
    return g, 1.0


@attrs.frozen(eq=False)
class _Plan:
    """How to fit a path to any rows."""

    penalty: Penalty
    strengths: Any
    min_ratio: float | None
    adapt: Adapt
    options: dict[str, Any]

    def fit(self, g: LinearModel) -> tuple[Path, list[str]]:
        g, multiplier = self.adapt(g)
        grid = self.strengths if multiplier == 1.0 else multiplier * self.strengths
        with held_warnings() as messages:
            return path(g + self.penalty, grid, min_ratio=self.min_ratio, **self.options), messages


@attrs.frozen(eq=False)
class _Tried:
    strengths: Array
    scores: Array
    success: bool
    messages: list[str]


class Validation:
    def __init__(
        self, subsets: Subsets, folds: list[Fold], scorer: Scorer | None, threads: int,
        progress: bool | None, adapt: Adapt = unchanged,
    ) -> None:  # fmt: skip
        self.subsets, self.folds, self.scorer, self.adapt = subsets, folds, scorer, adapt
        self.progress = progress
        for k, fold in enumerate(folds):
            for name, rows in zip(("training", "held-out"), fold, strict=True):
                if not subsets.weight(rows) > 0:
                    raise ValueError(f"fold {k}'s {name} rows all have a weight of zero")
        self.blocks: list[Moments] = []
        self._share_threads(subsets.whole.X.size if subsets.in_memory else 0, threads)
        pools = adapt is unchanged and moments_pay(subsets, len(folds))
        if pools and partitions(folds, subsets.rows):
            workers = Workers(self.threads)
            jobs = [functools.partial(Moments.of, subsets, fold.test, workers) for fold in folds]
            self.blocks = self._run(jobs)
            self._share_threads(2 * self.blocks[0].covariance.size, threads)

    def _share_threads(self, entries: int, threads: int) -> None:
        """Set how many fits to so many entries run at once, and the threads that each gets."""
        self.lanes = min(threads, len(self.folds) + 1) if entries >= _WORTH_THREADS else 1
        self.threads = threads // self.lanes

    def along(
        self, penalty: Penalty, strengths: Any, *, min_ratio: float | None = None,
        shared_grid: bool = False, keep: Callable[[int, Path], None] | None = None, **options: Any,
    ) -> CrossValidation:  # fmt: skip
        """Score the path of this penalty. `keep` gets each fold's number and path."""
        options |= {"threads": self.threads, "progress": False}
        plan = _Plan(penalty, strengths, min_ratio, self.adapt, options)
        if isinstance(strengths, numbers.Integral) and (shared_grid or min_ratio is None):
            plan = self._with_grid(plan, shared_grid)
        jobs: list[Callable[[], Any]] = [functools.partial(self._fit, plan, None)]
        jobs += [functools.partial(self._try, plan, k, keep) for k in range(len(self.folds))]
        (whole, messages, _), *tried = self._run(jobs)
        failures = [f"On all the rows, {message}" for message in messages]
        failures += [
            f"In fold {k}, {text}" for k, each in enumerate(tried) for text in each.messages
        ]
        if failures:
            message = f"{len(failures)} of {len(jobs)} paths fell short. {failures[0]}"
            warn_unconverged(message, depth=2)
        return CrossValidation(
            attrs.evolve(whole, names=self.subsets.names),
            np.array([each.scores for each in tried]),
            np.array([each.strengths for each in tried]),
            np.array([self.subsets.weight(fold.test) for fold in self.folds]),
            "held-out loss" if self.scorer is None else self.scorer.name,
            greater_is_better=self.scorer is not None,
            success=bool(whole.success) and all(each.success for each in tried),
        )

    def _run(self, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        with serial_blas(), contextlib.closing(Bar(self.progress, "cross-validation")) as bar:
            return run_all(jobs, self.lanes, bar)

    def _with_grid(self, plan: _Plan, shared: bool) -> _Plan:
        """Share the whole grid, or only its span, which depends on X's shape and not its values."""
        g = self.subsets.whole
        with serial_blas():
            g = Moments.pooled(self.blocks).model(g) if self.blocks else g
        f = self.adapt(g)[0] + plan.penalty
        vary, x0 = plan.options.get("vary"), plan.options.get("x0")
        grid = automatic_grid(f, plan.strengths, plan.min_ratio, vary, x0)
        if shared:
            return attrs.evolve(plan, strengths=grid, min_ratio=None)
        span = float(f"{grid[-1] / grid[0]:.12g}")
        return attrs.evolve(plan, min_ratio=span if span < 1 else None)

    def _fit(self, plan: _Plan, k: int | None) -> tuple[Path, list[str], bool]:
        """The path of fold k or of all the rows, its warnings, and whether moments sufficed."""
        whole = self.subsets.whole
        if self.blocks:
            pooled = Moments.pooled([block for j, block in enumerate(self.blocks) if j != k])
            found, messages = plan.fit(pooled.model(whole))
            if pooled.vouch(found, whole.intercept, plan.options.get("tol", 1e-6)):
                return found, messages, True
        return *plan.fit(whole if k is None else self.subsets.model(self.folds[k].train)), False

    def _try(self, plan: _Plan, k: int, keep: Callable[[int, Path], None] | None) -> _Tried:
        with _naming(k), np.errstate(over="ignore"):
            found, messages, summarised = self._fit(plan, k)
            if self.scorer is not None:
                scores = self.scorer(self.subsets, self.folds[k].test, found)
            elif summarised:
                scores = mean_losses(self.blocks[k].model(self.subsets.whole), found)
            else:
                scores = held_out_loss(self.subsets, self.folds[k], found)
            if np.isnan(scores).any():
                raise ValueError("the score is NaN: use larger folds, or another scoring")
        if keep is not None:
            keep(k, found)
        return _Tried(found.strengths, scores, bool(found.success), messages)


@contextlib.contextmanager
def _naming(k: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"This happened in fold {k} of the cross-validation.")
        raise
