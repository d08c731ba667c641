"""Fits on one problem, judged against the best objective values known."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.contestants import OURS

ACCURACY = 1e-6
TIME_LIMIT = 300.0  # Seconds for a fit that is not being cut off for slowness.
REPEAT_FOR = 0.02  # Seconds: a shorter fit is repeated, and its least time counts.


@dataclass(frozen=True)
class Entry:
    """A contestant in one configuration, and how it did.

    With `convert`, the harness converts X for the contestant on the clock. Without `threads`, the
    contestant keeps its default. `seconds` is set only if it was accurate; otherwise `note` says
    what happened.
    """

    contestant: str
    setting: str = "default"
    convert: bool = False
    threads: int | None = None
    tol: float | None = None
    seconds: float | None = None
    suboptimality: float | None = None
    note: str = ""

    @property
    def configuration(self):
        return self.contestant, self.setting, self.convert, self.threads, self.tol


def fastest(entries):
    finishers = [entry for entry in entries if entry.seconds is not None]
    return min(finishers, key=lambda entry: entry.seconds, default=None)


class Heat:
    """Runs entries on the problem saved in `folder`, and remembers their answers.

    `reference` is the least objective value seen at each strength. On a nonconvex problem only
    the peers set it, since the aim there is a value no worse than theirs.
    """

    def __init__(self, workers, folder, reference, convex):
        self.workers, self.folder = workers, str(folder)
        self.reference = np.array(reference)
        self.convex = convex
        self.answers = {}
        self.fits = 0

    def describe(self, contestant):
        return self.workers[contestant].ask(command="describe", folder=self.folder)

    def run(self, entry, limit=TIME_LIMIT, repeat_for=REPEAT_FOR):
        """Fit, and return the entry judged by its least time so far and its latest answer."""
        answer = self.workers[entry.contestant].ask(
            command="fit",
            folder=self.folder,
            setting=entry.setting,
            convert=entry.convert,
            tol=entry.tol,
            threads=entry.threads,
            limit=limit,
            repeat_for=repeat_for,
        )
        self.fits += 1
        earlier = self.answers.get(entry.configuration, {})
        if "values" in answer:
            answer["seconds"] = min(answer["seconds"], earlier.get("seconds", np.inf))
            if self.convex or entry.contestant != OURS:
                self.reference = np.minimum(self.reference, answer["values"])
        if "values" in answer or "values" not in earlier:
            self.answers[entry.configuration] = answer | {"limit": limit}
        return self.judge(entry)

    def recall(self, entry, limit=TIME_LIMIT):
        """Like `run`, but reuse an earlier answer unless a shorter limit cut it off."""
        answer = self.answers.get(entry.configuration)
        if answer is None or ("timed_out" in answer and answer["limit"] < 0.8 * limit):
            return self.run(entry, limit)
        return self.judge(entry)

    def judge(self, entry):
        answer = self.answers[entry.configuration]
        entry = replace(entry, seconds=None, suboptimality=None)
        if "values" not in answer:
            return replace(entry, note=answer.get("error", f"cut off at {answer['limit']:.3g} s"))
        with np.errstate(invalid="ignore"):
            excess = float(np.max((answer["values"] - self.reference) / self.reference))
        if excess <= ACCURACY:
            return replace(entry, seconds=answer["seconds"], suboptimality=excess, note="")
        return replace(entry, suboptimality=excess, note=f"inaccurate ({excess:.1e})")

    def loosest(self, entry, tolerances, limit=TIME_LIMIT):
        """Return the entry at the loosest tolerance that is accurate, or where it gave up."""
        for tol in tolerances:
            result = self.recall(replace(entry, tol=tol), limit)
            if result.seconds is not None or result.suboptimality is None:
                break
            if self.answers[result.configuration]["seconds"] > limit:
                return replace(result, note=f"still inaccurate after {limit:.3g} s")
        return result
