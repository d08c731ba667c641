"""Budgets, history, the callback and the progress bar of one solve."""

import math
import sys
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.arrays import Array
from compositecd.engine.loop import FOREVER
from compositecd.engine.result import History, Progress, Status

_LONGEST_HISTORY = 1000
_QUIET_SECONDS = 2.0


class Stop(Exception):
    """Ends a solve short of its certificate."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status, self.reason = status, reason


class Bar:
    """A progress bar. By default it appears only on a terminal, and only once a job proves long."""

    def __init__(self, wanted: bool | None, title: str) -> None:
        self.title = title
        self.due = jit.clock() + {True: 0.0, False: math.inf, None: _QUIET_SECONDS}[wanted]
        self.forced = bool(wanted)
        self.bar: Any = None

    def show(self, share: float, note: Callable[[], str] = str) -> None:
        if self.due == math.inf or (now := jit.clock()) < self.due:
            return
        self.due = now + 0.1
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(
                desc=self.title, total=1.0, leave=False, file=sys.stderr,
                disable=False if self.forced else None,
                bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}",
            )  # fmt: skip
        self.bar.n = max(self.bar.n, min(share, 1.0))
        self.bar.set_postfix_str(note())

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()


@attrs.define(eq=False)
class Monitor:
    tol: float
    bar: Bar
    max_epochs: float = math.inf
    max_updates: int = FOREVER
    max_time: float = math.inf
    callback: Callable[[Progress], Any] | None = None
    nit: int = 0
    work: int = 0
    """As `State.work` counts it, where methods nest."""
    notified: int = 0
    began: float = attrs.field(factory=jit.clock)
    _records: list[tuple[int, float, float]] = attrs.field(factory=list, init=False)
    _first_distance: float = attrs.field(default=0.0, init=False)
    _share: float = attrs.field(default=0.0, init=False)

    @property
    def seconds(self) -> float:
        return jit.clock() - self.began

    def restart_clock(self) -> None:
        """Leave a method's start out of the budget and the history."""
        self.began = jit.clock()
        self._records = [(nit, fun, 0.0) for nit, fun, _ in self._records]

    def begin_again(self, nit: int = 0) -> None:
        """Give another solve the same budgets."""
        self.nit, self.began, self._records = nit, jit.clock(), []

    def count_epochs(self, epoch: int, default: float = math.inf) -> None:
        """Turn the budget in epochs, or `default` if there is no budget, into one in selections."""
        unlimited = self.max_updates == FOREVER and self.max_time == self.max_epochs == math.inf
        epochs = default if unlimited else self.max_epochs
        self.max_updates = math.ceil(min(self.max_updates, epochs * epoch))

    def spent(self) -> bool:
        return self.nit >= self.max_updates or self.seconds >= self.max_time

    def poll(self) -> None:
        """Raise Stop if a budget is spent."""
        jit.check_signals()
        if self.nit >= self.max_updates:
            reason = f"after {self.nit} updates; raise max_epochs or max_updates, or loosen tol"
            raise Stop(Status.OUT_OF_BUDGET, reason)
        seconds = self.seconds
        if seconds >= self.max_time:
            raise Stop(
                Status.OUT_OF_BUDGET, f"after {seconds:.3g} s; raise max_time, or loosen tol"
            )
        if seconds + self.began >= self.bar.due:
            share = max(self._share, self.nit / self.max_updates, seconds / self.max_time)
            self.bar.show(share, lambda: f"f = {self._records[-1][1]:.8g}" if self._records else "")

    def record(self, fun: float, distance: float = math.inf) -> None:
        records = self._records
        if records and records[-1][0] == self.nit:
            records.pop()
        if len(records) >= _LONGEST_HISTORY:
            del records[1::2]
        records.append((self.nit, fun, self.seconds))
        if 1 < distance < 1e100:  # The share of the digits gained, out of those needed.
            self._first_distance = max(self._first_distance, distance)
            self._share = 1 - math.log(distance) / math.log(self._first_distance)

    def notify(self, x: Array, intercept: Any, fun: float) -> None:
        assert self.callback is not None
        self.notified += 1
        try:
            self.callback(Progress(x, intercept, fun, self.nit, self.seconds))
        except StopIteration:
            raise Stop(Status.STOPPED, "the callback raised StopIteration") from None

    def history(self) -> History:
        nit, fun, seconds = np.array(self._records).reshape(-1, 3).T
        return History(nit.astype(int), fun, seconds)
