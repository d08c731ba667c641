"""One contestant's cross-validation, in its own process: `python -m benchmarks.cross_validators`.

Its arguments are the contestant, a saved problem, and either `calibrate` or a setting, a tolerance
and the numbers of threads to try. All contestants get the same folds and strengths, and end with a
fit to all the rows. It prints one line of JSON.
"""

import importlib
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.contestants import MODULES, OURS
from benchmarks.contestants.base import MANY, thread_pools
from benchmarks.objectives import objective_values
from benchmarks.problem import Problem

FOLDS = 5
ACCURACY = 1e-6
REPEAT_FOR, LONG_RUN = 0.4, 3.0  # Seconds.

# cv.glmnet runs folds through foreach. This backend forks, as the package doMC does.
_CV_GLMNET = """
foreach::setDoPar(function(loop, body, envir, data) parallel::mclapply(
  as.list(iterators::iter(loop)), function(i) eval(body, list2env(i, parent = envir)),
  mc.cores = {threads}
))
strengths <- receive(); labels <- receive(); start <- Sys.time()
found <- suppressWarnings(cv.glmnet(
  X, y, family = "{family}", lambda = strengths, foldid = labels, standardize = FALSE,
  type.gaussian = "{update}", parallel = {threads} > 1,
  control = list(thresh = {tol}, maxit = 1e9, fdev = 0, devmax = 1)
))
c(as.numeric(Sys.time() - start, units = "secs"), found$index[1] - 1)
"""


def fold_labels(rows):
    """The folds that adelie, which takes no others, draws from seed 0."""
    labels = np.empty(rows, int)
    order = np.random.RandomState(0).choice(rows, rows, replace=False)
    for k, part in enumerate(np.array_split(order, FOLDS)):
        labels[part] = k
    return labels


def _folds(problem):
    labels = fold_labels(len(problem.y))
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(FOLDS)]


def _position(problem, strength):
    return int(np.abs(problem.strengths - strength).argmin())


def _ours(problem, setting, tol, threads):
    import compositecd as cd
    from compositecd.estimators import LassoCV

    X, y, folds = problem.X, problem.y, _folds(problem)
    if problem.model.loss == "squared":
        model = LassoCV(alphas=problem.strengths, cv=folds, tol=tol, n_jobs=threads)
        return _position(problem, model.fit(X, y).alpha_)
    f = cd.LinearModel(X, y, cd.Logistic(), intercept=True) + cd.L1(1.0)
    return cd.cross_validate(f, problem.strengths, cv=folds, tol=tol, threads=threads).best_index


def _lasso_cv(kind, problem, threads, **options):
    model = kind(alphas=problem.strengths, cv=_folds(problem), n_jobs=threads, **options)
    with thread_pools().limit(limits=1 if threads > 1 else None):
        return _position(problem, model.fit(problem.X, problem.y).alpha_)


def _scikit_learn(problem, setting, tol, threads):
    from sklearn.linear_model import LassoCV

    options = {"tol": tol, "max_iter": MANY, "precompute": setting == "gram", "random_state": 0}
    selection = "random" if setting == "random" else "cyclic"
    return _lasso_cv(LassoCV, problem, threads, selection=selection, **options)


def _celer(problem, setting, tol, threads):
    import celer
    from sklearn.linear_model import LassoCV

    class CelerCV(LassoCV):
        """celer.LassoCV, less its constructor, which scikit-learn 1.9 rejects."""

        max_epochs, p0, prune = MANY, 10, True
        path = celer.LassoCV.path

        def _get_estimator(self):
            return celer.Lasso(max_epochs=MANY)

    return _lasso_cv(CelerCV, problem, threads, tol=tol, max_iter=1000, precompute=False)


def _adelie(problem, setting, tol, threads):
    import adelie as ad

    thread_pools().limit(limits={"blas": 1, "openmp": threads})
    X = (ad.matrix.sparse if problem.is_sparse else ad.matrix.dense)(problem.X, n_threads=threads)
    glm = (ad.glm.gaussian if problem.model.loss == "squared" else ad.glm.binomial)(problem.y)
    options = {"tol": tol, "irls_tol": tol, "max_iters": 100 * MANY, "progress_bar": False}
    options |= {"n_threads": threads, "early_exit": False}
    grid = problem.strengths
    found = ad.cv_grpnet(
        X, glm, min_ratio=grid[-1] / grid[0], lmda_path_size=len(grid), n_folds=FOLDS, seed=0,
        **options,
    )  # fmt: skip
    ad.grpnet(X, glm, lmda_path=grid[: found.best_idx + 1], **options)
    return int(found.best_idx)


def _glmnet(adapter, setting, tol, threads):
    problem = adapter.problem
    family = "gaussian" if problem.model.loss == "squared" else "binomial"
    update = "covariance" if "covariance" in setting else "naive"
    call = _CV_GLMNET.format(family=family, update=update, tol=tol, threads=threads)
    seconds, best = adapter._session.call(call, problem.strengths, fold_labels(len(problem.y)) + 1)
    return seconds, int(best)


_RUNS = {OURS: _ours, "scikit-learn": _scikit_learn, "celer": _celer, "adelie": _adelie}


def _once(name, adapter, *configuration):
    if name == "glmnet":
        return _glmnet(adapter, *configuration)
    start = time.perf_counter()
    best = _RUNS[name](adapter.problem, *configuration)
    return time.perf_counter() - start, best


def measure(name, adapter, setting, tol, thread_counts):
    """The least time of a few runs, and the position of the strength that was chosen."""
    adapter.compile(setting)
    runs = []
    for threads in thread_counts:
        # A first run that is short may be mostly imports or starting threads.
        own = [_once(name, adapter, setting, tol, threads)]
        repeats = name == OURS or own[0][0] < LONG_RUN
        while repeats and sum(seconds for seconds, _ in own[1:]) < REPEAT_FOR:
            own.append(_once(name, adapter, setting, tol, threads))
        runs += own
    return dict(zip(("seconds", "best"), min(runs), strict=True))


def calibrate(adapter, least):
    """The quickest setting, at the loosest tolerance whose path on all the rows is accurate."""
    problem, found = adapter.problem, []
    adapter.use_threads(1)
    for setting in adapter.settings():
        adapter.compile(setting)
        for tol in adapter.tolerances:
            seconds, fitted = adapter.timed_fit(adapter.convert(problem.X), setting, tol)
            if found and seconds > min(found)[0]:
                break
            if (objective_values(problem, *adapter.solution(fitted)) / least - 1 <= ACCURACY).all():
                found.append((seconds, setting, tol))
                break
    return dict(zip(("seconds", "setting", "tol"), min(found), strict=True))


def main(name, folder, setting, tol=None, *threads):
    warnings.simplefilter("ignore")
    module = importlib.import_module(f"benchmarks.contestants.{MODULES[name]}")
    adapter = module.Adapter(Problem.load(Path(folder) / "problem"))
    if setting == "calibrate":
        answer = calibrate(adapter, np.load(Path(folder) / "least.npy"))
    else:
        answer = measure(name, adapter, setting, float(tol), map(int, threads))
    print(json.dumps(answer))


if __name__ == "__main__":
    main(*sys.argv[1:])
