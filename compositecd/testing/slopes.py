"""What the checks of objectives share: a claimed derivative against differences."""

import math
from collections.abc import Callable

from compositecd.smooth.opaque import contradiction


def true_slope(
    function: Callable[[float], float], at: float, claimed: float, reach: float
) -> float | None:
    """The slope of `function`, if differences on both sides agree that it is not `claimed`.

    A side outside the domain has no say. `reach` is a distance that is short in these units.
    """
    level = function(at)
    found = []
    for step in (reach, -reach):
        if not math.isfinite(function(at + 0.02 * step) - level):
            continue

        def rise(share: float, step: float = step) -> float:
            return function(at + share * step) - level

        if not math.isfinite(claimed):
            found.append(100.0 * rise(0.01) / step)
            continue
        slope = contradiction(rise, claimed * step, 1e-5 * abs(claimed * step), abs(level))
        if slope is None and not (claimed and level == 0.0 == rise(0.02)):
            return None
        found.append((slope or 0.0) / step)
    is_kink = len(found) == 2 and min(found) <= claimed <= max(found)
    return None if is_kink or not found else found[0]
