"""`check_loss`."""

import functools
import math
from typing import Any

import numpy as np

from compositecd.smooth.losses.base import Loss
from compositecd.testing.compiled import as_solved, require_agreement
from compositecd.testing.slopes import true_slope

_FAR = (-1e100, -1e6, 1e6, 1e100)


def check_loss(loss: Loss, y: Any = None, *, seed: int = 0) -> None:
    """Raise AssertionError, with a counterexample, if a loss's methods disagree with `value`.

    It checks `derivative`, `curvature`, `max_curvature`, `minimum`, `convex` and `quadratic`;
    that compiled code agrees with Python; and that `value` survives a trial step far out.

    Args:
        loss: The loss.
        y: Targets of the kind that it will get. By default, those of -1, 0, 1 and 2.5 that its
            `targets` method accepts.
        seed: Seeds the choice of predictions z.
    """
    if not isinstance(loss, Loss):
        raise TypeError(f"loss must be an instance of a cd.Loss subclass, not {loss!r}")
    rng = np.random.default_rng(seed)
    targets = _accepted(loss) if y is None else np.unique(loss.targets(y, len(y)))
    curvatures, tried, value = [], [], as_solved(loss, "value")
    with np.errstate(all="ignore"):
        for target in rng.permutation(targets)[:8].tolist():
            for k in range(120):
                centre, unit = target * (k % 2), (abs(target) or 1.0) if k % 3 == 2 else 1.0
                distance = unit * rng.standard_normal() * 10 ** rng.uniform(-2, 1)
                if math.isfinite(loss.value(centre + distance, target)):
                    curvatures.append(_check_at(loss, centre + distance, target, abs(distance)))
                    tried.append((centre + distance, target))
            for z in _FAR:
                value(z, target)
    for method in ("value", "derivative", "curvature"):
        require_agreement(loss, method, tried)
    require_agreement(loss, "minimum", {(y,) for _, y in tried})
    name = type(loss).__name__
    if not curvatures:
        raise AssertionError(f"{name}.value is not finite at any z that was tried")
    if loss.quadratic and np.ptp(curvatures) > 1e-3 * max(curvatures):
        raise AssertionError(
            f"{name} says that it is quadratic, but its curvature ranges from "
            f"{min(curvatures):.6g} to {max(curvatures):.6g}"
        )


def _accepted(loss: Loss) -> list[float]:
    accepted, refusal = [], None
    for target in (-1.0, 0.0, 1.0, 2.5):
        try:
            accepted.append(float(loss.targets([target], 1)[0]))
        except ValueError as error:
            refusal = error
    if not accepted:
        raise ValueError(f"pass y, because the loss refuses the default targets: {refusal}")
    return accepted


def _check_at(loss: Loss, z: float, y: float, distance: float) -> float:
    """Check one point, and return the curvature there."""
    name, place = type(loss).__name__, f"({z!r}, {y!r})"
    for method, parent in (("derivative", "value"), ("curvature", "derivative")):
        if getattr(type(loss), method) is not getattr(Loss, method):
            claimed = getattr(loss, method)(z, y)
            found = true_slope(functools.partial(_at, loss, parent, y), z, claimed, 0.01 * distance)
            if found is not None:
                raise AssertionError(
                    f"{name}.{method}{place} returns {claimed:.8g}, but the slope of "
                    f"{name}.{parent} there is {found:.8g}"
                )
    value, width = loss.value(z, y), 0.25 * distance
    if loss.minimum(y) > value + 1e-9 * abs(value):
        raise AssertionError(
            f"{name}.minimum({y!r}) returns {loss.minimum(y):.8g}, but value{place} is {value:.8g}"
        )
    below, above = loss.value(z - width, y), loss.value(z + width, y)
    bend, noise = below + above - 2.0 * value, 1e-9 * (abs(below) + abs(above)) + 1e-13
    if loss.convex and bend < -noise:
        raise AssertionError(
            f"{name} is not convex: value{place} lies above the chord between z ± {width:.6g}; "
            "set convex = False on the class"
        )
    if math.inf > abs(bend) > loss.max_curvature() * width**2 + noise:
        raise AssertionError(
            f"{name}.max_curvature() returns {loss.max_curvature():.8g}, but the curvature near "
            f"{place} is {bend / width**2:.8g}"
        )
    return loss.curvature(z, y)


def _at(loss: Loss, method: str, y: float, z: float) -> float:
    return float(getattr(loss, method)(z, y))
