"""Compiled exp, log and log1p against NumPy's."""

import math

import numpy as np
import pytest

from compositecd import jit


@jit.kernel
def evaluate(x, out):
    for k in range(len(x)):
        out[0, k], out[1, k], out[2, k] = math.exp(x[k]), np.log(x[k]), math.log1p(x[k])


@pytest.mark.parametrize(("row", "reference"), list(enumerate([np.exp, np.log, np.log1p])))
def test_within_two_ulps_with_the_same_special_values(row, reference):
    rng = np.random.default_rng(0)
    sizes = np.concatenate(
        [
            10.0 ** rng.uniform(-323, 308, 20000),
            rng.uniform(0, 750, 20000),
            rng.uniform(0, 2, 20000),
        ]
    )
    x = np.concatenate([sizes, -sizes, [0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 709.78, 709.79]])
    found = np.empty((3, len(x)))
    evaluate(x, found)
    with np.errstate(all="ignore"):
        expected = reference(x)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[row, ~finite], expected[~finite])
    np.testing.assert_array_max_ulp(found[row, finite], expected[finite], 2)
