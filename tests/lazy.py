"""Dask sources whose rows come in any order."""

import dask
import dask.array as da
import numpy as np
import pandas as pd

TRUTH = np.array([3.0, -2.0])
_rng = np.random.default_rng(0)
_X, _OFFSET = _rng.normal(size=(400, 2)), _rng.normal(size=400)
_GOOD = np.arange(400) % 4 > 0
TABLE = np.column_stack([_X, _X @ TRUTH, np.where(_GOOD, _X @ TRUTH + _OFFSET, 9), _GOOD, _OFFSET])
"""Its columns: two of X, an exact y, and a y that is exact with the next weights and offset."""


def unordered():
    def load(k):
        return np.random.default_rng().permutation(TABLE[100 * k : 100 * (k + 1)])

    return da.concatenate(
        [da.from_delayed(dask.delayed(load)(k), (100, 6), float) for k in range(4)]
    )


def merged():
    import dask.dataframe as dd

    def load(k, columns):
        frame = pd.DataFrame(TABLE, columns=["a", "b", "y", "shifted", "w", "o"])
        return frame.assign(key=frame.index)[["key", *columns]][k::3].sample(frac=1)

    def side(*names):
        return dd.from_delayed([dask.delayed(load)(k, names) for k in range(3)], load(0, names)[:0])

    return side("a", "b", "o").merge(side("y", "shifted", "w"), on="key")
