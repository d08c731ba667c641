"""Small symmetric eigenvalue problems inside compiled code."""

import numpy as np

from compositecd import jit
from compositecd.arrays import Array

_DSYEV = jit.Fortran("dsyev")
_NO_VECTORS, _UPPER = ord("N"), ord("U")


def spectral_radius(lower: Array) -> float:
    """The largest absolute eigenvalue, from a lower triangle, which is destroyed."""
    size = len(lower)
    work, failed = np.empty(5 * size), np.empty(1, np.int32)
    _DSYEV(_NO_VECTORS, _UPPER, size, lower, size, work, work[size:], 4 * size, failed)
    return max(-work[0], work[size - 1]) if failed[0] == 0 else np.nan
