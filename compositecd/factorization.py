"""Solving with a Hessian K that may be singular, or too ill-conditioned for a Cholesky factor.

A pivoted Cholesky factor serves the columns that are clearly independent. The rest are made
K-orthogonal to those by products with K, which lose only the digits of K's square root, and are
factorised in their turn. That is repeated Cholesky QR (Fukaya et al., 2020) on only the columns
that need it. What then has no more curvature than rounding explains is the null space.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd.arrays import Array

Product = Callable[[Array], Array]

DENSE_LIMIT = 4000
"""The most coordinates whose Hessian is ever held as a dense matrix."""
_CLEAR, _CLEAR_IF_ROUGH = 1e-8, 1e-4  # Pivots of K, scaled to a unit diagonal.
_KEPT = 1e-2  # A column that keeps less of its curvature is made orthogonal once more.
_ROUNDS = 12
_SHIFT = 1e-13  # A sparse factor is that of K less this, which proves that K is at least this.
_ALWAYS_DENSE = 400  # Coordinates.
_CHEAP = 1e3  # Operations of a sparse factor for each stored entry.
_MOST_OPERATIONS, _MOST_ENTRIES = 2e11, 2e7  # Of a sparse factor, and of the null space's basis.


class Solver:
    """Of K d = r, in the least-squares sense."""

    scale: Array
    """The square root of K's diagonal, or 1 where that is 0."""
    null: Array
    """Columns that span the null space. Each is 1 at its entry of `dependent`."""
    dependent: Array
    valleys: Array
    """K-orthonormal columns that span the other directions of little curvature, flattest last."""
    converged: bool = True

    def solve(self, r: Array) -> Array:
        raise NotImplementedError

    def across(self, r: Array) -> Array:
        """The part of `solve` that is not along any valley."""
        return self.solve(r)

    def norm(self, r: Array) -> float:
        """√(rᵀK⁺r)."""
        raise NotImplementedError


class Factorization(Solver):
    """`clear` solves with K's rows and columns `basis`, after they are scaled.

    Their least eigenvalue is at least `largest`⁻².
    """

    def __init__(
        self, gram: Any, scale: Array, basis: Array, clear: Product, largest: float
    ) -> None:
        self.scale, self._basis, self._clear, self.largest = scale, basis, clear, largest
        self.valleys = np.empty((len(scale), 0))
        self.dependent = np.setdiff1d(np.arange(len(scale)), basis, assume_unique=True)
        self.null = np.zeros((len(scale), len(self.dependent)))
        if len(self.dependent):
            beside = gram[:, self.dependent]
            self.null -= self.solve(beside if isinstance(beside, np.ndarray) else beside.toarray())
            self.null[self.dependent, np.arange(len(self.dependent))] = 1.0

    def across(self, r: Array) -> Array:
        scale, d = self.scale[self._basis], np.zeros(r.shape)
        if len(scale):
            d[self._basis] = (self._clear((r[self._basis].T / scale).T).T / scale).T
        return d

    def solve(self, r: Array) -> Array:
        return self.across(r) + self.valleys @ (self.valleys.T @ r)  # type: ignore[no-any-return]

    def norm(self, r: Array) -> float:
        return math.sqrt(abs(r @ self.across(r)) + float(np.square(r @ self.valleys).sum()))

    def norm_within(self, errors: Array) -> float:
        """A bound on `norm` of any vector whose entries are no larger than these."""
        clear = self.largest * np.linalg.norm((errors / self.scale)[self._basis])
        return float(clear + np.linalg.norm(errors @ np.abs(self.valleys)))

    def resolve(self, times: Product, noise: Array) -> None:
        """Take out of the null space each direction v whose curvature exceeds Σ noise·v²."""
        for _ in range(_ROUNDS):
            if not len(self.dependent):
                return
            products = times(self.null)
            before, floor = (self.null * products).sum(axis=0), noise @ self.null**2
            V = self.null = self.null - self.solve(products)
            if not (before > floor).any():
                return
            level = np.sqrt(np.maximum(_KEPT * np.abs(before), floor) + 1e-300)
            schur = V.T @ products / level / level[:, None]
            order, inverse, beside = pivoted_cholesky(0.5 * (schur + schur.T), 1.0)
            new, rest = np.split(order, [len(inverse)])
            extra = V[:, new] / level[new] @ inverse
            self.null = V[:, rest] - extra @ beside * level[rest]
            self.dependent, self.valleys = self.dependent[rest], np.hstack([self.valleys, extra])


class ConjugateGradients(Solver):
    """For a K that is too large to factorise. It ends early at negative curvature."""

    def __init__(
        self, times: Product, diagonal: Array, slack: Array, *, rough: bool, most: float = math.inf
    ) -> None:
        self._most = int(min(most, 2 * len(diagonal) + 100))
        self.times, self.scale = times, np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        self.null, self.dependent = np.empty((len(diagonal), 0)), np.arange(0)
        self.valleys = self.null
        self._floor, self._share = np.linalg.norm(slack / self.scale), 1e-3 if rough else 1e-8
        self._latest: tuple[Array, Array] | None = None

    def solve(self, r: Array) -> Array:
        if self._latest is not None and np.array_equal(self._latest[0], r):
            return self._latest[1]
        d, left = np.zeros(len(r)), r / self.scale
        direction, size = left, float(left @ left)
        goal = max(self._share**2 * size, self._floor**2)
        for _ in range(self._most):
            if not size > goal:
                break
            product = self.times((direction / self.scale)[:, None])[:, 0] / self.scale
            curvature = float(direction @ product)
            if not curvature > 1e-16 * float(direction @ direction):
                d = d if d.any() else direction
                break
            d, left = d + size / curvature * direction, left - size / curvature * product
            size, before = float(left @ left), size
            direction = left + size / before * direction
        self.converged, self._latest = size <= goal, (r, d / self.scale)
        return self._latest[1]

    def norm(self, r: Array) -> float:
        return math.sqrt(abs(r @ self.solve(r)))


def factorised(gram: Any, *, rough: bool = False, cheaply: bool = False) -> Factorization | None:
    """The clearly independent part of a dense or sparse K, or None if that would cost too much."""
    size, diagonal = gram.shape[0], gram.diagonal()
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    least = _CLEAR_IF_ROUGH if rough else _CLEAR
    if not isinstance(gram, np.ndarray):
        most = size**3 / 300
        if size > DENSE_LIMIT:
            most = _CHEAP * gram.nnz if cheaply else _MOST_OPERATIONS
        if size > _ALWAYS_DENSE and sparse_cost(gram) <= most:
            if (found := _sparse(gram, scale, least)) is not None:
                return found
        if size > DENSE_LIMIT:
            return None
        gram = gram.toarray()
    order, inverse, _ = pivoted_cholesky(gram / scale / scale[:, None], least)
    basis, largest = order[: len(inverse)], float(np.linalg.norm(inverse))
    return Factorization(gram, scale, basis, lambda r: inverse @ (inverse.T @ r), largest)


def pivoted_cholesky(matrix: Array, least: float) -> tuple[Array, Array, Array]:
    """An order, R⁻¹ for the pivots above `least`, and the rest of their rows. Destroys `matrix`."""
    from scipy.linalg import lapack

    if not matrix.diagonal().max(initial=0.0) > least:  # LAPACK never tests the first pivot.
        return np.arange(len(matrix)), np.empty((0, 0)), np.empty((0, len(matrix)))
    upper, order, rank, _ = lapack.dpstrf(matrix.T, tol=least, overwrite_a=True)
    beside = upper[:rank, rank:].copy()
    return order - 1, np.triu(lapack.dtrtri(upper[:rank, :rank], overwrite_c=True)[0]), beside


def sparse_cost(matrix: Any) -> float:
    """The operations of a factor that fills in the envelope of a banded order: a high estimate."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    matrix, size = matrix.tocsr(), matrix.shape[0]
    place, used = np.empty(size, int), np.flatnonzero(np.diff(matrix.indptr))
    place[reverse_cuthill_mckee(matrix, symmetric_mode=True)] = np.arange(size)
    if not len(used):
        return 0.0
    widths = place[used] - np.minimum.reduceat(place[matrix.indices], matrix.indptr[used])
    return float(np.square(widths + 1.0).sum())


def _sparse(gram: Any, scale: Array, least: float) -> Factorization | None:
    """SuperLU on the diagonal is Cholesky's method. Columns with small pivots are left out."""
    import scipy.sparse
    from scipy.sparse.linalg import splu

    size, unit = len(scale), scipy.sparse.csc_array(gram, copy=True)
    unit.data /= scale[unit.indices] * np.repeat(scale, np.diff(unit.indptr))
    basis = np.flatnonzero(unit.diagonal() > 0)
    unit = unit - _SHIFT * scipy.sparse.eye_array(size, format="csc")
    for _ in range(_ROUNDS):
        if not len(basis) or (size - len(basis)) * size > _MOST_ENTRIES:
            break
        own = unit if len(basis) == size else unit[:, basis][basis]
        try:
            factor = splu(own, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        except RuntimeError:  # A pivot is exactly zero.
            break
        clear = factor.U.diagonal()[factor.perm_c] > least
        if clear.all():
            return Factorization(gram, scale, basis, factor.solve, _SHIFT**-0.5)
        basis = basis[clear]
    return None
