"""What every way of storing X provides."""

from typing import Any, ClassVar

from compositecd import jit
from compositecd.arrays import Array


@jit.record
class Columns(jit.Record):
    """Coordinate j stands for (X[:, index[j]] − centre[j])·scale[j], or ones if index[j] < 0."""

    index: Array
    centre: Array
    scale: Array
    length: Array
    """Each such column's weighted root mean square, or 1 where that is 0."""


@jit.record
class Matrix(jit.Record):
    """A matrix, for one solve. Its passes cover rows `low` to `high`, so threads can share them.

    Passes skip the column of ones, which `Design` adds.
    """

    rows: int
    columns: int

    by_rows: ClassVar[bool] = False
    """Whether rows are contiguous, which makes single columns slow."""
    dense: ClassVar[bool] = True

    def entries(self, index: Array) -> float:
        """The cost of one pass over these columns, in dense entries."""
        return float(self.rows * len(index))

    def gram_cost(self, index: Array) -> float:
        """The cost of their Gram matrix in single precision, in the same unit."""
        return self.rows * len(index) * (3 + len(index) / 50)

    def moments(
        self, weights: Array, probe: Array, anchor: int, start: int, stop: int, sums: Array
    ) -> bool:
        """Add Σw·d, Σw·d² and Σprobe·d to sums[0:3], for d = a column less sums[3].

        Sets sums[3] from row `anchor`, which keeps the variance of a column far from zero
        exact. Covers rows `start` to `stop` if `by_rows`, else those columns. Returns whether
        the storage is well formed.
        """
        raise NotImplementedError

    def multiply(self, columns: Columns, x: Array, low: int, high: int, z: Array) -> None:
        """z += X x."""
        raise NotImplementedError

    def correlate(
        self, columns: Columns, v: Array, first: int, last: int, low: int, high: int, out: Array
    ) -> None:
        """out[first:last] += Xᵀv."""
        raise NotImplementedError

    def correlate_many(
        self, columns: Columns, vs: Array, start: int, stop: int, out: Array
    ) -> None:
        """out += vs X, for all of X's columns in order. The range is as in `moments`."""
        raise NotImplementedError

    def gram(
        self, columns: Columns, c: Array, first: int, last: int, low: int, high: int,
        product: Array, tile: Array,
    ) -> None:  # fmt: skip
        """Add rows `first` to `last` of Xᵀ diag(c) X, the column of ones included.

        `product` gets the lower triangle, for columns of unit length. `tile` is scratch.
        """
        raise NotImplementedError

    def dot(self, column: int, centre: float, v: Array, total: float) -> float:
        """(X[:, column] − centre)·v, where `total` is the sum of v."""
        raise NotImplementedError

    def add(self, column: int, centre: float, amount: float, c: Array, v: Array) -> float:
        """v += amount·c·(X[:, column] − centre), where an empty c stands for ones.

        Returns the multiple of c that is left for the caller to add.
        """
        raise NotImplementedError

    def weigh(self, column: int, centre: float, c: Array, total: float) -> tuple[float, float]:
        """Σc·d and Σc·d² for d = X[:, column] − centre, where `total` is the sum of c."""
        raise NotImplementedError

    def clear(self, column: int, v: Array) -> None:
        """Zero each entry of v that `add` would touch."""
        raise NotImplementedError

    def load(self, column: int, centre: float, rows: Array, values: Array) -> int:
        """List the entries of X[:, column] − centre that may be nonzero, and count them."""
        raise NotImplementedError

    def array(self) -> Any:
        """X as a NumPy array or a SciPy CSC array, on the same memory."""
        raise NotImplementedError

    def by_columns(self) -> Matrix:
        """This matrix, or a copy of it in which single columns are fast."""
        return self
