"""Symmetric matrices, dense and sparse: the Q of a quadratic."""

from typing import Any, ClassVar

import numpy as np

from compositecd import jit
from compositecd.arrays import Array, read_only
from compositecd.matrices.ingest import is_sparse, require_finite_entries


@jit.record
class Symmetric(jit.Record):
    size: int

    dense: ClassVar[bool]

    def entry(self, i: int, j: int) -> float:
        raise NotImplementedError

    def add_row(self, i: int, amount: float, v: Array) -> None:
        """v += amount·Q[i]."""
        raise NotImplementedError

    def neighbours(self, i: int) -> Array:
        """Where row i is stored, or nothing if it is dense."""
        return np.empty(0, np.uint32)

    def operator(self) -> Any:
        """Q as a NumPy or SciPy array."""
        raise NotImplementedError

    def array(self) -> Array:
        return self.operator() if self.dense else self.operator().toarray()  # type: ignore[no-any-return]

    def select(self, coordinates: Array) -> Symmetric:
        return _wrap(self.operator()[np.ix_(coordinates, coordinates)])

    def add_block(self, coordinates: Array, first: int, out: Array) -> None:
        """Add these rows and columns to `out`, all but the corner before `first`."""
        size, block = len(coordinates), self.select(coordinates).array()
        out[first:size, :size] += block[first:]
        out[:first, first:size] += block[:first, first:]

    def entries(self) -> float:
        return float(self.operator().size)

    def diagonal(self) -> Array:
        return np.array(self.operator().diagonal())

    def absolute_sums(self) -> Array:
        return np.asarray(abs(self.operator()).sum(axis=1))

    def times(self, v: Array) -> Array:
        return np.asarray(self.operator() @ v)


@jit.record
class DenseSymmetric(Symmetric):
    data: Array
    """Q is its top left corner, so that it can grow in place."""

    dense = True

    def entry(self, i: int, j: int) -> float:
        return self.data[i, j]  # type: ignore[no-any-return]

    def add_row(self, i: int, amount: float, v: Array) -> None:
        row = self.data[i]
        for j in range(self.size):
            v[j] += amount * row[j]

    @jit.kernel
    def add_block(self, coordinates: Array, first: int, out: Array) -> None:
        for a in range(len(coordinates)):
            row, target = self.data[coordinates[a]], out[a]
            for b in range(first if a < first else 0, len(coordinates)):
                target[b] += row[np.uint64(coordinates[b])]

    def select(self, coordinates: Array) -> Symmetric:
        if len(coordinates) == self.size and (coordinates == np.arange(self.size)).all():
            return self
        block = np.zeros((len(coordinates),) * 2)
        self.add_block(coordinates, 0, block)
        return _wrap(block)

    def operator(self) -> Any:
        return self.data[: self.size, : self.size]


@jit.record
class SparseSymmetric(Symmetric):
    data: Array
    indices: Array
    starts: Array
    source: Any

    dense = False

    def entry(self, i: int, j: int) -> float:
        for k in range(self.starts[i], self.starts[i + 1]):
            if self.indices[k] == j:
                return self.data[k]  # type: ignore[no-any-return]
        return 0.0

    def add_row(self, i: int, amount: float, v: Array) -> None:
        for k in range(self.starts[i], self.starts[i + 1]):
            v[self.indices[k]] += amount * self.data[k]

    def neighbours(self, i: int) -> Array:
        return self.indices[self.starts[i] : self.starts[i + 1]]

    def operator(self) -> Any:
        return self.source


def symmetric(Q: Any) -> Symmetric:
    """The symmetric part of a user's Q."""
    require_finite_entries("Q", Q)
    if is_sparse(Q):
        import scipy.sparse

        Q = scipy.sparse.csr_array(Q, dtype=float, copy=True)
        Q.check_format()
        Q.sum_duplicates()
        return _wrap(0.5 * (Q + Q.T))
    Q = np.asarray(Q.T if Q.flags.f_contiguous else Q, dtype=float)
    step = 256
    for low in range(0, len(Q), step):
        if not np.array_equal(Q[low : low + step, low:], Q[low:, low : low + step].T):
            return _wrap(0.5 * (Q + Q.T))
    return _wrap(Q)


def _wrap(Q: Any) -> Symmetric:
    if not is_sparse(Q):
        return DenseSymmetric(len(Q), read_only(np.ascontiguousarray(Q)))
    Q = Q.tocsr()
    return SparseSymmetric(
        Q.shape[0], Q.data, Q.indices.astype(np.uint32), Q.indptr.astype(np.uint64), Q
    )
