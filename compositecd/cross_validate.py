"""`cross_validate`: choose a strength by how well its fit does on held-out rows."""

import numbers
from typing import Any

import attrs

from compositecd.crossval.folds import counted_folds, make_folds
from compositecd.crossval.result import CrossValidation
from compositecd.crossval.subsets import Subsets
from compositecd.crossval.validation import Validation
from compositecd.matrices.chunks import is_dask
from compositecd.matrices.cluster import gathered
from compositecd.matrices.frames import require_aligned
from compositecd.objective import Objective
from compositecd.penalties.base import Penalty
from compositecd.penalties.strength import family
from compositecd.smooth.base import as_objective
from compositecd.smooth.model import LinearModel
from compositecd.solve import workers_for


def cross_validate(
    f: Objective,
    strengths: Any = 100,
    *,
    cv: Any = 5,
    groups: Any = None,
    scoring: Any = None,
    min_ratio: float | None = None,
    shared_grid: bool = False,
    vary: Penalty | list[Penalty] | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> CrossValidation:
    """Fit a path to each fold's training rows and to all rows, and score it on the held-out rows.

    A fold centres, standardises and finds its grid from its own training rows.

    Args:
        f: A `LinearModel` plus a penalty that has a `strength`.
        strengths: The values, which every fold then uses, or how many to put on a log scale.
        cv: A number of shuffled folds, a scikit-learn splitter, or (train, test) pairs of rows.
        groups: A label for each row. With a number of folds, no group is split between them.
        scoring: By default f's own loss, as a weighted mean. Otherwise a scikit-learn scorer,
            its name, or a function of (estimator, X, y) that is higher for a better fit.
        min_ratio: As for `path`.
        shared_grid: Give every fold the automatic grid of all the rows, as scikit-learn and
            glmnet do. By default, column k is the same fraction of each fold's largest strength.
        vary: As for `path`.
        seed: Seeds the folds and the solver.
        threads: How many folds run at once; by default, up to 8 cores.
        progress: Whether to show a bar. By default, only on a terminal and after two seconds.
        **options: The method, tolerance and budgets of `path`.
    """
    objective = as_objective(f)
    g = objective.smooth
    if not isinstance(g, LinearModel):
        raise TypeError(
            f"cross_validate holds out rows, so f must be one LinearModel plus penalties, not {g!r}"
        )
    family(objective.penalty, vary)
    require_aligned(X=g.X, y=g.y, groups=groups)
    if is_dask(g.X):
        X, vectors = gathered(g.X, y=g.y, weights=g.weights, offset=g.offset, groups=groups)
        groups = vectors.pop("groups")
        g = attrs.evolve(g, X=X, **vectors)
    scorer = None
    if scoring is not None:
        from compositecd.estimators.scoring import scorer_for

        scorer = scorer_for(scoring, g)
    lanes = workers_for(threads).count
    subsets = Subsets(g, lanes)
    if isinstance(cv, numbers.Real):
        folds = counted_folds(cv, subsets.targets, groups, subsets.whole.weights, seed)
    else:
        folds = make_folds(cv, subsets.table, subsets.targets, groups, seed)
    return Validation(subsets, folds, scorer, lanes, progress).along(
        objective.penalty, strengths, min_ratio=min_ratio, shared_grid=shared_grid, vary=vary,
        seed=seed, **options,
    )  # fmt: skip
