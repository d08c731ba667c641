"""What all models of an X in memory share: z and its derivative, kept for one point at a time."""

from typing import Any

from compositecd.arrays import Array
from compositecd.matrices.design import Design
from compositecd.smooth.linear.chart import TableOracle
from compositecd.smooth.oracle import Measurement, Restriction

Snapshot = tuple[Array, Measurement, Array]
"""A point, its measurement on any coordinates, and its dual point."""
_WORTH_SINGLE = 3e5  # The cost of a Hessian, in matrix entries.


class ResidentOracle(TableOracle):
    latest: Measurement | None = None
    """The measurement of that point."""

    def dual(self) -> Array:
        """The latest derivative in z, made a feasible dual point. Each output has a row."""
        raise NotImplementedError

    def full_gradients(self, snapshots: list[Snapshot]) -> list[Measurement]:
        raise NotImplementedError


class ResidentRestriction(Restriction):
    oracle: ResidentOracle
    has_hessian = has_cache = True

    def narrowed(self, whole: Measurement, error: float = 0.0) -> Measurement:
        if not whole.imbalance <= error:
            return super().narrowed(whole)
        own = self.part_of(whole)
        if self.oracle.latest is whole:
            self.oracle.latest = own
        return own

    def visit(self, measurement: Measurement) -> None:
        """Make the oracle's rows describe this measurement again."""
        if measurement is not self.oracle.latest:
            self.measure(measurement.point)
            self.oracle.latest = measurement

    def snapshot(self, measurement: Measurement) -> Snapshot:
        self.visit(measurement)
        return self.spread(measurement.point), measurement, self.oracle.dual()

    def full_gradients(self, snapshots: list[Any]) -> list[Measurement]:
        return self.oracle.full_gradients(snapshots)

    def single(self, design: Design, roughness: int) -> bool:
        """Whether a Hessian that may be this rough is worth taking in single precision."""
        return design.matrix.dense and roughness > 0 and self.hessian_cost() > _WORTH_SINGLE

    def sampling(self, first: int, roughness: int) -> int:
        """The stride for `add_hessian`. New columns must come from the same rows as old ones."""
        if first == 0:
            self._sampled = self.stride if roughness > 1 else 1
        return self._sampled
