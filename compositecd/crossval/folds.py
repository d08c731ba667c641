"""Which rows train and which are held out."""

import heapq
import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from compositecd.arrays import Array, count

_MOST_CLASSES = 100


class Fold(NamedTuple):
    train: Array
    test: Array


def make_folds(cv: Any, X: Any, y: Array, groups: Any, seed: Any) -> list[Fold]:
    """`cv` is a number of folds, a splitter, or pairs of training and held-out rows."""
    rows, groups = len(y), _labels(groups, len(y))
    if isinstance(cv, numbers.Real):
        wanted, rng = count("cv", cv, 2), np.random.default_rng(seed)
        labels = _deal_rows(y, wanted, rng) if groups is None else _deal_groups(groups, wanted, rng)
        return [
            Fold(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(wanted)
        ]
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise TypeError(f"cv must be a number, a splitter or (train, test) pairs, not {cv!r}")
    if hasattr(cv, "split"):
        cv = cv.split(X, y, groups)
    folds = [_checked(k, pair, rows) for k, pair in enumerate(cv)]
    if not folds:
        raise ValueError("cv gave no folds: a generator can be used only once")
    return folds


def counted_folds(cv: Any, y: Array, groups: Any, weights: Array | None, seed: Any) -> list[Fold]:
    """Folds of the rows that have weight, so that a weight of zero equals a dropped row."""
    if weights is None or weights.all():
        return make_folds(cv, np.empty((len(y), 0)), y, groups, seed)
    rows, groups = np.flatnonzero(weights), _labels(groups, len(y))
    folds = counted_folds(cv, y[rows], None if groups is None else groups[rows], None, seed)
    return [Fold(rows[train], rows[test]) for train, test in folds]


def partitions(folds: list[Fold], rows: int) -> bool:
    """Whether each row is held out once, and trains all the other folds once."""
    if (np.bincount(np.concatenate([fold.test for fold in folds]), minlength=rows) != 1).any():
        return False
    return all(len(train) + len(test) == rows and np.diff(train).all() for train, test in folds)


def _labels(groups: Any, rows: int) -> Any:
    if groups is not None and (groups := np.asarray(groups)).shape != (rows,):
        raise ValueError(f"groups has shape {groups.shape}, but X has {rows} rows")
    return groups


def _deal_rows(y: Array, folds: int, rng: np.random.Generator) -> Array:
    """Shuffled folds, which share out each class, or the events of a survival y, evenly."""
    if folds > len(y):
        raise ValueError(f"cv asks for {folds} folds, but X has only {len(y)} rows")
    order = rng.permutation(len(y))
    kind = y.reshape(len(y), -1)[order, -1]
    if len(set(kind[: 10 * _MOST_CLASSES].tolist())) <= min(_MOST_CLASSES, len(y) // 2):
        order = order[np.argsort(kind, kind="stable")]
    labels = np.empty(len(y), int)
    labels[order] = np.arange(len(y)) % folds
    return labels


def _deal_groups(groups: Array, folds: int, rng: np.random.Generator) -> Array:
    """Whole groups, largest first, each to the fold that has the fewest rows."""
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if folds > len(sizes):
        raise ValueError(f"cv asks for {folds} folds, but there are only {len(sizes)} groups")
    order = rng.permutation(len(sizes))
    loads, labels = [(0, k) for k in range(folds)], np.empty(len(sizes), int)
    for group in order[np.argsort(-sizes[order], kind="stable")].tolist():
        load, labels[group] = lightest = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), lightest[1]))
    return np.asarray(labels[member])


def _checked(k: int, pair: Any, rows: int) -> Fold:
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise TypeError("each fold of cv must be a pair: its training and its held-out rows")
    train = _rows(f"fold {k}'s training rows", pair[0], rows)
    test = _rows(f"fold {k}'s held-out rows", pair[1], rows)
    trains = np.zeros(rows, bool)
    trains[train] = True
    for row in test[trains[test]][:1]:
        raise ValueError(f"fold {k} both trains on row {row} and holds it out")
    return Fold(train, test)


def _rows(name: str, part: Any, rows: int) -> Array:
    index = np.asarray(part)
    if index.dtype == bool and index.shape == (rows,):
        index = np.flatnonzero(index)
    if not index.size:
        raise ValueError(f"{name} are empty")
    if index.ndim != 1 or index.dtype.kind not in "iu" or index.min() < 0 or index.max() >= rows:
        raise ValueError(f"{name} must be a mask, or positions from 0 to {rows - 1}")
    return np.sort(index).astype(np.intp, copy=False)
