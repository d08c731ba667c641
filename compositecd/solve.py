"""`solve`: one objective, one answer, one certificate."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from compositecd import jit
from compositecd.accelerations.base import Acceleration
from compositecd.arrays import count, number
from compositecd.engine.loop import FOREVER
from compositecd.engine.monitor import Bar, Monitor, Stop
from compositecd.engine.problem import Problem
from compositecd.engine.result import Interrupted, Progress, Result, Status, warn_unconverged
from compositecd.methods.auto import Auto, context_for
from compositecd.methods.base import Method, Place, require_method
from compositecd.methods.descent.method import Descent
from compositecd.methods.driver import Outcome, conclude, solver_for
from compositecd.objective import Objective
from compositecd.selectors.base import Selector
from compositecd.smooth.base import Smooth, as_objective
from compositecd.updates.base import UpdateRule
from compositecd.workers import Workers, available, serial_blas

WITHOUT_TOLERANCE = (Status.OUT_OF_BUDGET, Status.STALLED)
"""How a solve with tol=0 is expected to end, so that neither is worth a warning."""


def solve(
    f: Objective | Smooth,
    *,
    method: Method | None = None,
    selector: Selector | None = None,
    update: UpdateRule | None = None,
    acceleration: Acceleration | list[Acceleration] | None = None,
    x0: Any = None,
    tol: float = 1e-6,
    max_epochs: float | None = None,
    max_updates: int | None = None,
    max_time: float | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    asynchronous: bool = False,
    callback: Callable[[Progress], Any] | None = None,
    progress: bool | None = None,
) -> Result:
    """Minimise f, and check the answer on all coordinates.

    Args:
        f: A smooth part, alone or plus penalties.
        method: By default `Auto()`, the fastest recipe that fits f.
        selector: Naming this, or either of the next two, means `method=Descent(...)` with them.
        update: As for `Descent`.
        acceleration: As for `Descent`.
        x0: The start: an array or an earlier `Result`, and zero by default. It is moved inside
            any bounds. With an array, an intercept starts at its best value.
        tol: The relative duality gap to prove or, without a dual, the unit-free residual to
            reach. 0 runs to the budget.
        max_epochs: A budget, in selections of as many coordinates as there are. A named method
            with no budget gets 100,000.
        max_updates: A budget in selections.
        max_time: A budget in seconds.
        seed: Seeds `state.rng`. None takes fresh entropy.
        threads: How many threads share the passes over the data; by default, up to 8 cores.
            If the method is a `Descent`, they also share its updates, with repeatable results.
        asynchronous: Lets those threads update without waiting for one another.
        callback: Gets a `Progress` after each epoch or Newton step, and may raise StopIteration.
        progress: Whether to show a bar. By default, only on a terminal and after two seconds.

    Returns:
        The best point found. Unless `success` is true, a `ConvergenceWarning` says what to do.

    Raises:
        Interrupted: On Ctrl-C. It is a KeyboardInterrupt, and its `result` is the best so far.
    """
    objective = as_objective(f)
    method = named_method(
        objective, method, (selector, update, acceleration), threads, asynchronous
    )
    monitor = budgeted(tol, max_epochs, max_updates, max_time, Bar(progress, "solve"))
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be callable, not {callback!r}")
    monitor.callback = callback
    with solving(objective), contextlib.closing(monitor.bar):
        problem = Problem.of(objective, workers_for(threads, monitor.began + monitor.max_time))
        start = (x0.x, x0.intercept) if isinstance(x0, Result) else (x0, None)
        point = None if x0 is None else problem.point(*start)
        method = method.resolved(problem)
        solver = solver_for(method, problem, point, context_for(monitor, seed))
        try:
            result = _result(conclude(solver, monitor), monitor, method)
        except KeyboardInterrupt:
            stopped = Outcome.of(solver, solver.best(), monitor, Stop(Status.STOPPED, "Ctrl-C"))
            raise Interrupted(_result(stopped, monitor, method)) from None
    if blame := suspects(objective, result.status):
        result = attrs.evolve(result, message=result.message + blame)
    if not (result.success or (tol == 0 and result.status in WITHOUT_TOLERANCE)):
        warn_unconverged(result.message)
    return result


def named_method(
    f: Objective, method: Any, parts: tuple[Any, Any, Any], threads: Any, asynchronous: bool
) -> Method:
    """The method that these name. One that cannot work is refused before any compiling."""
    if any(part is not None for part in parts):
        if method is not None:
            raise ValueError("pass either method or its parts: they go inside cd.Descent(...)")
        method = Descent(*parts)
    method = Auto() if method is None else method
    require_method("method", method)
    if threads is not None and isinstance(method, Descent) and not method.newton_steps:
        lanes, asynchronous = count("threads", threads), asynchronous or method.asynchronous
        method = attrs.evolve(method, threads=lanes, asynchronous=bool(asynchronous))
    elif asynchronous:
        raise ValueError("asynchronous=True needs threads, and a named selector or update rule")
    method.check(f, Place.OUTERMOST)
    return method  # type: ignore[no-any-return]


def budgeted(tol: Any, max_epochs: Any, max_updates: Any, max_time: Any, bar: Bar) -> Monitor:
    return Monitor(
        number("tol", tol, 0),
        bar,
        math.inf if max_epochs is None else number("max_epochs", max_epochs, 0),
        FOREVER if max_updates is None else count("max_updates", max_updates, 0),
        math.inf if max_time is None else number("max_time", max_time, 0),
    )


def workers_for(threads: Any, deadline: float = math.inf) -> Workers:
    return Workers(available() if threads is None else count("threads", threads), deadline)


@contextlib.contextmanager
def solving(f: Objective) -> Iterator[None]:
    """Trial points may overflow, and only a user's own Python code is left its BLAS threads."""
    with (
        np.errstate(all="ignore"),
        serial_blas() if f.smooth.threaded else contextlib.nullcontext(),
    ):
        try:
            yield
        except Exception as error:
            jit.name_plug_ins(error, f)
            raise


def suspects(f: Objective, status: Status) -> str:
    """A sentence to end a message with, if the user's own parts of f may have caused `status`."""
    names = jit.plug_ins(f) if status in (Status.STALLED, Status.DIVERGED) else ""
    return names and f" NaN or a wrong value from {names} can cause this; see compositecd.testing."


def _result(outcome: Outcome, monitor: Monitor, method: Method) -> Result:
    monitor.record(outcome.certificate.fun)
    return outcome.result(monitor.history(), method._code)
