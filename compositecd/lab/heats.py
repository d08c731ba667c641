"""Every method and seed on one objective."""

from collections.abc import Callable, Iterator, Sequence

import attrs
import numpy as np

from compositecd.lab.nested import NestedRecorder
from compositecd.lab.optimum import Optimum, revised
from compositecd.lab.recorder import Budget, Course, Recorder
from compositecd.lab.trace import Trace
from compositecd.methods.base import Method
from compositecd.methods.descent.method import Descent


class Heats:
    """Methods take turns within each seed, so that a drift in the machine's speed hits all."""

    def __init__(
        self, course: Course, methods: dict[str, Method], seeds: Sequence[int], budget: Budget
    ) -> None:
        self.course, self.methods, self.seeds, self.budget = course, methods, seeds, budget
        self.point, self.fun = course.start, course.optimum.first
        """The best end of any run so far, and f there."""
        self.lowest = self.fun
        """The least f at any checkpoint that can be trusted."""

    def run(self, notify: Callable[[float, str], None]) -> Iterator[Trace]:
        """`notify` gets the share of the runs that are done, and the name of the method."""
        remaining, done = dict(self.methods), 0
        for turn, seed in enumerate(self.seeds):
            for name, method in list(remaining.items()):
                share = done / (done + len(remaining) * (len(self.seeds) - turn))

                def tick(share: float = share, name: str = name) -> None:
                    notify(share, name)

                tick()
                rehearsal = self._rehearse(name, method, tick) if turn == 0 else None
                kind = Recorder if _is_plain(method) else NestedRecorder
                recorder = kind(self.course, method, seed, self.budget, tick)
                trace = recorder.record(name)
                if -np.inf < recorder.fun < self.fun:
                    self.point, self.fun = recorder.point, recorder.fun
                trusted = np.inf if trace.message else float(trace.fun.min())
                self.lowest = min(self.lowest, self.fun, trusted)
                if (
                    rehearsal is not None
                    and not recorder.drew
                    and _repeats(method, rehearsal, trace)
                ):
                    trace = attrs.evolve(trace, seed=None)
                    del remaining[name]
                done += 1
                yield trace

    def optimum(self) -> Optimum:
        """f*, in the light of the runs so far."""
        return revised(self.course.optimum, self.lowest, self.course.finest)

    def _rehearse(self, name: str, method: Method, tick: Callable[[], None]) -> Trace:
        """The first few updates, which compile all that a timed run will need."""
        budget = self.budget
        if not _is_plain(method):  # Any step may use new code. Another seed shows any randomness.
            return NestedRecorder(self.course, method, self.seeds[0] + 1, budget, tick).record(name)
        work = min(budget.work, max(256, self.course.problem.oracle.size))
        short = Budget(min(budget.epochs, 1), min(budget.updates, 32), work)
        return Recorder(self.course, method, self.seeds[0], short, tick).record(name)


def _is_plain(method: Method) -> bool:
    """Whether it is one run of the loop, which can be paused anywhere."""
    return isinstance(method, Descent) and method.threads == 1 and not method.newton_steps


def _repeats(method: Method, rehearsal: Trace, trace: Trace) -> bool:
    """Whether they agree, as they do not if the method has randomness of its own."""
    if not _is_plain(method):
        return np.array_equal([rehearsal.updates, rehearsal.fun], [trace.updates, trace.fun])
    shared = min(len(rehearsal.fun), len(trace.fun)) - 1  # The last values are computed afresh.
    return np.array_equal(rehearsal.fun[:shared], trace.fun[:shared])
