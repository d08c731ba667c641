"""`check_smooth`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from compositecd.arrays import Array, read_only, vector
from compositecd.smooth.base import Prepared, Smooth, SmoothSum
from compositecd.smooth.function import Function
from compositecd.testing.compiled import as_solved, require_agreement
from compositecd.testing.slopes import true_slope

_POINTS = 4
_COORDINATES = 60  # At each point; more are sampled.


def check_smooth(g: Smooth, x: Any = None, *, seed: int = 0) -> None:
    """Raise AssertionError, with a counterexample, if a smooth part disagrees with its `value`.

    For a `Function` it checks `gradient` and `partial`; for a `Smooth`, `partial`, `moved`,
    `change`, `curvature`, `lipschitz` and `neighbours`, and that compiled code agrees with Python;
    and for both, `convex` and `lower_bound`. Each such term of a sum is checked. For a linear
    model, use `check_loss`.

    Args:
        g: The smooth part.
        x: A typical point inside its domain, around which to look. By default, random points.
        seed: Seeds the choice of points.
    """
    if isinstance(g, SmoothSum):
        for _, term in g.terms:
            if not isinstance(term, Prepared):
                check_smooth(term, x, seed=seed)
        return
    if not isinstance(g, Smooth) or isinstance(g, Prepared):
        raise TypeError(f"g must be a cd.Function or your own cd.Smooth, not {type(g).__name__}")
    rng = np.random.default_rng(seed)
    centre = np.zeros(g.size) if x is None else vector("x", x, g.size, "coordinates")
    units = np.where(centre == 0, np.abs(centre).max() or 1.0, 0.2 * np.abs(centre))
    points = [] if x is None else [centre.copy()]
    with np.errstate(all="ignore"):
        for attempt in range(40):
            noise = rng.standard_normal(g.size)  # Positive points suit more domains.
            point = centre + units * (np.abs(noise) if attempt % 2 else noise)
            if len(points) < _POINTS and math.isfinite(_value(g, point)):
                points.append(point)
        if not points or not math.isfinite(_value(g, points[0])):
            raise ValueError("g is not finite where it was tried: pass an x inside its domain")
        for point, other in zip(points, points[1:] + points[:1], strict=True):
            _check_claims(g, point, other)
            for method, partial in _partials(g, point).items():
                for i in _suspects(g, point, partial, units, rng):
                    _check_partial(g, method, point, i, partial(i), float(units[i]))
            if not isinstance(g, Function):
                some = rng.permutation(g.size)[:_COORDINATES].tolist()
                _check_cache(g, point, other, some)
                _check_compiled(g, point, other, some)


def _check_compiled(g: Smooth, x: Array, target: Array, some: list[int]) -> None:
    cache, view = _started(g, x), read_only(x)
    moves = [(view, i, 0.1 * float(target[i] - x[i])) for i in some]
    require_agreement(cache, "value", [(view,)])
    require_agreement(cache, "partial", [(view, i) for i in some])
    require_agreement(cache, "change", moves)
    require_agreement(cache, "curvature", [(view, i, j) for i in some for j in (i, some[0])])
    require_agreement(cache, "lipschitz", [(i,) for i in some])
    _, i, delta = moves[0]
    view, fresh = read_only(_with(x, i, x[i] + delta)), _started(g, x)
    if math.isfinite(_value(g, view)):
        as_solved(cache, "moved")(view, i, delta)
        fresh.moved(view, i, delta)
        native, plain = ([each.partial(view, j) for j in (i, *some)] for each in (cache, fresh))
        if not np.allclose(native, plain, 1e-6, 1e-9 * np.abs(plain).max()):
            raise AssertionError(
                f"{type(g).__name__}.moved(x, {i}, {delta!r}) leaves other caches compiled than "
                f"as plain Python, at {_shown(view)}"
            )


def _started(g: Smooth, x: Array) -> Any:
    return g.start(read_only(x.copy()))


def _value(g: Smooth, x: Array) -> float:
    return float(np.ravel(_started(g, x).value(x.copy()))[0])


def _with(x: Array, i: int, value: float) -> Array:
    moved = x.copy()
    moved[i] = value
    return moved


def _partials(g: Smooth, x: Array) -> dict[str, Callable[[int], float]]:
    found: dict[str, Any] = {}
    if isinstance(g, Function) and g.gradient is not None:
        gradient = np.array(g.gradient(x.copy()), dtype=float).ravel()
        if len(gradient) != g.size:
            raise AssertionError(f"gradient returns {len(gradient)} entries, not {g.size}")
        found["gradient"] = gradient.__getitem__
    if getattr(g, "partial", None) is not None:
        found["partial"] = functools.partial(_started(g, x).partial, read_only(x))
    return found


def _suspects(
    g: Smooth, x: Array, partial: Callable[[int], float], units: Array, rng: np.random.Generator
) -> list[int]:
    """All coordinates if there are few; else a sample, and one that halving finds at fault."""
    if g.size <= _COORDINATES:
        return list(range(g.size))
    direction = units * rng.choice([-1.0, 1.0], g.size)
    terms = direction * [partial(i) for i in range(g.size)]

    def error(low: int, high: int) -> float:
        step = np.zeros(g.size)
        step[low:high] = 1e-5 * direction[low:high]
        return abs(
            (_value(g, x + step) - _value(g, x - step)) / 2e-5 - float(terms[low:high].sum())
        )

    low, high = 0, g.size
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if error(low, middle) > error(middle, high) else (middle, high)
    return [low, 0, g.size - 1, *rng.choice(g.size, _COORDINATES, replace=False).tolist()]


def _check_partial(g: Smooth, method: str, x: Array, i: int, claimed: float, unit: float) -> None:
    found = true_slope(lambda t: _value(g, _with(x, i, t)), x[i], claimed, 0.01 * unit)
    if found is not None:
        raise AssertionError(
            f"{type(g).__name__}'s {method} gives {claimed:.8g} for coordinate {i} at {_shown(x)}, "
            f"but the slope of its value there is {found:.8g}"
        )


def _check_claims(g: Smooth, x: Array, other: Array) -> None:
    name = type(g).__name__
    here, middle, there = (_value(g, each) for each in (x, 0.5 * (x + other), other))
    slack = 1e-9 * (abs(here) + abs(there))
    if here < g.lower_bound - slack:
        raise AssertionError(
            f"{name}'s lower_bound is {g.lower_bound:.8g}, but its value at {_shown(x)} "
            f"is {here:.8g}"
        )
    if g.convex and middle > 0.5 * (here + there) + slack:
        raise AssertionError(
            f"{name} says that it is convex, but halfway between {_shown(x)} and {_shown(other)} "
            "its value lies above the chord"
        )


def _check_cache(g: Smooth, x: Array, target: Array, some: list[int]) -> None:
    """Move these coordinates towards `target` in turn, and compare with caches built afresh."""
    name, x = type(g).__name__, x.copy()
    cache, view = _started(g, x), read_only(x)
    value, typical = _value(g, x), max(abs(cache.partial(view, j)) for j in some)

    def require(what: str, claimed: float, found: float, slack: float) -> None:
        if not abs(claimed - found) <= slack + 1e-6 * abs(found):
            raise AssertionError(
                f"{name}.{what} is {claimed:.8g} at {_shown(x)}, but caches built afresh by start "
                f"give {found:.8g}"
            )

    for i in some:
        delta = 0.1 * float(target[i] - x[i])
        then = _with(x, i, x[i] + delta)
        fresh, after = _started(g, then), _value(g, then)
        if not (delta and math.isfinite(after)):
            continue
        watched = [i, *some[:8], *(j for j in (i - 1, i + 1) if 0 <= j < g.size)]
        before = [cache.partial(view, j) for j in watched]
        found = [fresh.partial(read_only(then), j) for j in watched]
        noise = 1e-9 * max(abs(value), abs(after))
        if type(g).change is not Smooth.change:
            require(
                f"change(x, {i}, {delta!r})", cache.change(view, i, delta), after - value, noise
            )
        _check_second_order(g, cache, view, i, delta, abs(found[0] - before[0]) - 1e-9 * typical)
        x[i], value = then[i], after
        cache.moved(view, i, delta)
        require(f"value(x), after moved(x, {i}, {delta!r}),", cache.value(view), after, noise)
        listed = set(np.asarray(cache.neighbours(i)).tolist())
        for j, old, new in zip(watched, before, found, strict=True):
            what = f"partial(x, {j}), after moved(x, {i}, {delta!r}),"
            require(what, cache.partial(view, j), new, 1e-9 * typical)
            if listed and j != i and j not in listed and abs(new - old) > 1e-9 * typical:
                raise AssertionError(
                    f"{name}.neighbours({i}) lacks {j}, whose partial moves with it"
                )


def _check_second_order(g: Smooth, cache: Any, x: Array, i: int, delta: float, rise: float) -> None:
    """`rise` is how much partial i changes when its coordinate moves by `delta`."""
    name = type(g).__name__
    if rise > (1 + 1e-6) * cache.lipschitz(i) * abs(delta):
        raise AssertionError(
            f"{name}.lipschitz({i}) is {cache.lipschitz(i):.8g}, but the curvature near "
            f"{_shown(x)} is {rise / abs(delta):.8g}"
        )
    for j in {i, (i + 1) % g.size}:
        claimed = cache.curvature(x, i, j)

        def partial(t: float, j: int = j) -> float:
            point = read_only(_with(x, i, t))
            return float(_started(g, point).partial(point, j))

        found = None if math.isnan(claimed) else true_slope(partial, x[i], claimed, abs(delta))
        if found is not None:
            raise AssertionError(
                f"{name}.curvature(x, {i}, {j}) is {claimed:.8g} at {_shown(x)}, but the slope of "
                f"partial there is {found:.8g}"
            )


def _shown(x: Array) -> str:
    return "x = " + np.array2string(x, separator=", ", threshold=12, max_line_width=1000)
