"""Data that ships with the package. NOTICE, beside this file, gives its makers and licence."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from compositecd.arrays import Array


class Dataset(NamedTuple):
    X: Array
    y: Array
    names: tuple[str, ...]
    """One for each column of X."""


def load_wine() -> Dataset:
    """13 unscaled chemical measurements of 178 wines, and each one's cultivar: 1, 2 or 3.

    By M. Forina et al., from the UCI Machine Learning Repository, under CC BY 4.0.
    """
    header, *lines = Path(__file__).with_name("wine.csv").read_text("ascii").splitlines()
    table = np.loadtxt(lines, delimiter=",")
    return Dataset(table[:, 1:].copy(), table[:, 0].astype(int), tuple(header.split(",")[1:]))
