"""The classes of values that the library hands out, and that you do not construct.

| Class | Comes from |
| --- | --- |
| `Sum`, `On`, `NoPenalty` | `h + h`, `h.on(indices)`, and an objective with no penalty |
| `SmoothSum` | `g + g` and `2 * g` |
| `Summary` | Any `summary()` |
| `Trace`, with its `Ending` | `report.runs(method)` |
| `Optimum`, with its `Source` | `report.optima` |
| `Subproblem`, `Goal` | The arguments of `Method.advance` |
"""

from compositecd.engine.tables import Summary
from compositecd.lab.optimum import Optimum, Source
from compositecd.lab.trace import Ending, Trace
from compositecd.methods.base import Goal
from compositecd.methods.subproblems import Subproblem
from compositecd.penalties.base import NoPenalty, On, Sum
from compositecd.smooth.base import SmoothSum

__all__ = [
    "Ending",
    "Goal",
    "NoPenalty",
    "On",
    "Optimum",
    "SmoothSum",
    "Source",
    "Subproblem",
    "Sum",
    "Summary",
    "Trace",
]
