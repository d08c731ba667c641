"""What cross-validation returns."""

from typing import Any

import attrs
import numpy as np

from compositecd.arrays import Array
from compositecd.engine import tables
from compositecd.engine.result import Result
from compositecd.path import Path


@attrs.frozen(eq=False, repr=False)
class CrossValidation:
    """Held-out scores along a path, and the two usual choices of strength."""

    path: Path
    """Fitted to all the rows."""
    scores: Array
    """One row a fold, and one column a strength."""
    fold_strengths: Array
    """The strength at which each score was found."""
    fold_weights: Array
    """Each fold's weight in `mean`."""
    scoring: str
    greater_is_better: bool
    success: bool
    """Whether every fit converged, in every fold."""

    @property
    def strengths(self) -> Array:
        """Those of `path`."""
        return self.path.strengths

    @property
    def mean(self) -> Array:
        """The weighted mean score over the folds, at each strength."""
        return np.asarray(np.average(self.scores, axis=0, weights=self.fold_weights))

    @property
    def standard_error(self) -> Array:
        """Of `mean`, from the spread of the folds. It is 0 for a single fold."""
        with np.errstate(invalid="ignore"):
            squares = np.average((self.scores - self.mean) ** 2, axis=0, weights=self.fold_weights)
        return np.asarray(np.sqrt(squares / max(len(self.scores) - 1, 1)))

    @property
    def best_index(self) -> int:
        """Where `mean` is best. Ties go to the largest strength."""
        return self._strongest_within(0.0)

    @property
    def one_se_index(self) -> int:
        """The largest strength whose `mean` is within one standard error of the best."""
        return self._strongest_within(float(np.nan_to_num(self.standard_error[self.best_index])))

    def _strongest_within(self, margin: float) -> int:
        loss = -self.mean if self.greater_is_better else self.mean
        return int(np.where(loss <= loss.min() + margin, self.strengths, -1.0).argmax())

    @property
    def best_strength(self) -> float:
        """The strength at `best_index`."""
        return float(self.strengths[self.best_index])

    @property
    def one_se_strength(self) -> float:
        """The strength at `one_se_index`."""
        return float(self.strengths[self.one_se_index])

    @property
    def best(self) -> Result:
        """The fit to all the rows at `best_strength`."""
        return self.path[self.best_index]

    @property
    def one_se(self) -> Result:
        """The fit to all the rows at `one_se_strength`."""
        return self.path[self.one_se_index]

    def summary(self) -> tables.Summary:
        """The two choices, with their scores."""
        folds, strengths = self.scores.shape
        lines = [f"Cross-validation of {strengths} strengths on {folds} folds"]
        if not self.success:
            lines.append("Some fits did not converge")
        if strengths > 1 and self.best_strength == self.strengths.min():
            lines.append("The smallest strength is the best, so a smaller one may be better")
        rows = [
            [name, f"{self.strengths[k]:.4g}", f"{self.mean[k]:.5g}",
             f"{self.standard_error[k]:.2g}", np.count_nonzero(self.path.x[k])]
            for name, k in (("best", self.best_index), ("one_se", self.one_se_index))
        ]  # fmt: skip
        header = ["", "strength", self.scoring, "standard error", "nonzero"]
        return tables.Summary.of(lines, header, rows)

    def plot(self, ax: Any = None) -> Any:
        """Draw the mean score and its standard error against strength. Returns the Axes."""
        from compositecd.plots.validation import plot_validation

        return plot_validation(self, ax)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
