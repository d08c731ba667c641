"""The normal form of any sum of penalties:

    hᵢ(x) = l1ᵢ·|x| + ½·l2ᵢ·x² + (lowerᵢ ≤ x ≤ upperᵢ) + other scalar terms + group terms.

The first three fold exactly into any other term's prox, and compile once for all their sums.
"""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.blocks import Partition
from compositecd.penalties.bound import L1, L2, LOWER, UPPER, GroupTerms, Terms
from compositecd.penalties.claims import claims
from compositecd.penalties.combined import by_class, one_group_term, one_scalar_term
from compositecd.penalties.separable import Grouped, Separable

_NOTHING = np.array([[0.0, 0.0, -math.inf, math.inf]])


@attrs.frozen(eq=False)
class Expansion:
    size: int
    table: Array = _NOTHING
    """Rows of (l1, l2, lower, upper): one for all coordinates, or one for each."""
    scalars: tuple[tuple[Any, Array | None], ...] = ()
    """Each with the coordinates that it sees as i = 0, 1, …, or None for all."""
    groups: tuple[tuple[Any, Partition], ...] = ()

    @classmethod
    def of(cls, size: int, pieces: Sequence[Piece]) -> Expansion:
        """The sum of the pieces, in time linear in their sizes."""
        scalars, groups = [], []
        for piece, where in pieces:
            scalars += [(term, _within(where, own)) for term, own in piece.scalars]
            groups += [
                (term, Partition(_within(where, b.members), b.starts)) for term, b in piece.groups
            ]
        if len(groups) > 1:
            members = np.concatenate([blocks.members for _, blocks in groups])
            if np.bincount(members).max() > 1:
                raise ValueError("two group penalties share a coordinate, so h is not separable")
        return cls(size, _summed_table(size, pieces), by_class(scalars), by_class(groups))

    @property
    def parts(self) -> list[Any]:
        return [term for term, _ in self.scalars + self.groups]

    @property
    def convex(self) -> bool:
        return all(part.convex for part in self.parts)

    @property
    def nonnegative(self) -> bool:
        return all(claims(part, "nonnegative") for part in self.parts)

    @property
    def allows_zero(self) -> bool:
        """Whether the table alone shows that h(0) is finite."""
        table = self.table
        if len(table) == 1:
            return not self.parts and bool(table[0, LOWER] <= 0 <= table[0, UPPER])
        return not self.parts and bool(table[:, LOWER].max() <= 0 <= table[:, UPPER].min())

    @property
    def coercive(self) -> bool:
        """Whether the table alone shows that h grows without limit in every direction."""
        table = self.table
        least = table[0, L1] + table[0, L2] if len(table) == 1 else table[:, :LOWER].sum(1).min()
        return bool(least > 0) and self.nonnegative

    @property
    def free(self) -> Array:
        """The coordinates on which the table alone shows that h is zero."""
        if self.parts or self.coercive:
            return np.arange(0)
        return np.flatnonzero(np.broadcast_to((self.table == _NOTHING).all(axis=1), self.size))

    @property
    def differentiable(self) -> bool:
        if self.scalars or self.groups or self.table[0, L1]:
            return False
        kinks = [L1, LOWER, UPPER]
        return bool((self.table[:, kinks] == _NOTHING[:, kinks]).all())

    def bind(self, scale: Array | None) -> Terms | GroupTerms:
        """The terms for one solve, on coordinates that are x times `scale`.

        Bounds stay bounds on x itself.
        """
        table = self.table
        if scale is not None and np.isfinite(table[:, LOWER:]).any():
            table = np.broadcast_to(table, (self.size, 4)).copy()
            table[:, LOWER:] *= scale[:, None]
        terms = Terms(self.size, table, *one_scalar_term(self.scalars, self.size))
        return self._grouped(terms) if self.groups else terms

    def _grouped(self, terms: Terms) -> GroupTerms:
        table, extra = terms.table, terms.extra
        penalty, blocks = one_group_term(self.groups)
        rows = table if len(table) == 1 else table[blocks.members]
        beside = extra is not None or bool((rows != _NOTHING).any())
        if beside and not self.convex:
            raise ValueError(
                "a group penalty can share its coordinates only if all terms are convex"
            )
        # A ridge that is equal throughout folds into the group's prox; nothing else does.
        ridge = float(rows[0, L2])
        folds = extra is None and bool((rows == [0.0, ridge, -math.inf, math.inf]).all())
        group = np.full(self.size, -1)
        group[blocks.members] = np.repeat(np.arange(blocks.n), np.diff(blocks.starts))
        radii = np.concatenate([
            t.radii(b.n) if folds and self.convex and claims(t, "radii") else -np.ones(b.n)
            for t, b in self.groups
        ], dtype=float)  # fmt: skip
        ridge = ridge if folds else -1.0
        return GroupTerms(terms, penalty, blocks, group, ridge, radii, terms.exact and folds)


Piece = tuple[Expansion, Array | None]
"""Terms, and the coordinates of a longer x that they act on, or None for all."""


def _within(where: Array | None, own: Any) -> Any:
    return own if where is None else where if own is None else where[own]


def _summed_table(size: int, pieces: Sequence[Piece]) -> Array:
    whole = [piece.table for piece, where in pieces if where is None]
    placed = [(piece.table, where) for piece, where in pieces if where is not None]
    if not placed and max(map(len, whole), default=0) == 1:  # Plain floats are faster.
        l1, l2, lower, upper = zip(*[rows[0].tolist() for rows in whole], strict=True)
        if max(lower) <= min(upper):
            return np.array([[sum(l1), sum(l2), max(lower), min(upper)]], float)
    table = _NOTHING.repeat(size if placed else max(map(len, whole), default=1), axis=0)
    for rows in whole:
        table[:, :LOWER] += rows[:, :LOWER]
        np.maximum(table[:, LOWER], rows[:, LOWER], out=table[:, LOWER])
        np.minimum(table[:, UPPER], rows[:, UPPER], out=table[:, UPPER])
    if placed:
        at = np.concatenate([where for _, where in placed])
        rows = np.concatenate([own.repeat(len(where) // len(own), axis=0) for own, where in placed])
        for column, ufunc in ((L1, np.add), (L2, np.add), (LOWER, np.maximum), (UPPER, np.minimum)):
            ufunc.at(table[:, column], at, rows[:, column])
    for i in np.flatnonzero(table[:, LOWER] > table[:, UPPER])[:1]:
        raise ValueError(
            f"the penalties' bounds cross at coordinate {i}: "
            f"lower {table[i, LOWER]:g} is above upper {table[i, UPPER]:g}"
        )
    return table


def view(terms: Terms | GroupTerms, size: int) -> Separable | Grouped:
    """The terms on all of a problem's `size` coordinates, of which any extra are intercepts."""
    if isinstance(terms, Terms):
        return Separable(terms, np.arange(size), size, 1.0)
    units = terms.blocks.completed(size)
    return Grouped(terms, Separable(terms.scalar, np.arange(size), size, 1.0), units, units.n)
