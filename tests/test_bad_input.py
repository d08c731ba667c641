"""Bad data gets an error that names the argument and the cause, from every front end."""

import attrs
import numpy as np
import pytest
from scipy import sparse

import compositecd as cd
from tests.routes import LOGISTIC, POISSON, ROUTES, SQUARED, STORES, ordinary

CASE = ordinary(SQUARED)
X, Y = CASE.X, CASE.y


def spoilt(array, value):
    array = array.copy()
    array.flat[3] = value
    return array


BAD = {
    "NaN in X": ({"X": spoilt(X, np.nan)}, "X contains .*NaN.* row 0, column 3"),
    "infinity in X": ({"X": spoilt(X, -np.inf)}, "X contains infinity at row 0, column 3"),
    "NaN in a large X": (
        {"X": spoilt(np.tile(X, (300, 1)), np.nan), "y": np.tile(Y, 300)},
        "X contains .*NaN.* row 0, column 3",
    ),
    "NaN in a dropped row": (
        {"X": spoilt(np.tile(X, (300, 1)), np.nan), "y": np.tile(Y, 300), "weights": range(18000)},
        "X contains .*NaN.* row 0, column 3",
    ),
    "complex X": ({"X": X * 1j}, "X must hold real numbers|Complex data"),
    "no rows": ({"X": X[:0], "y": Y[:0]}, "X is empty|0 sample"),
    "no columns": ({"X": X[:, :0]}, "X is empty|0 feature"),
    "NaN in y": ({"y": spoilt(Y, np.nan)}, r"y contains NaN at \[3\]"),
    "infinity in y": ({"y": spoilt(Y, np.inf)}, r"y contains infinity at \[3\]"),
    "huge y": ({"y": 1e140 * Y}, "y's largest size is .* rescale it"),
    "tiny y": ({"y": 1e-170 * Y}, "y's largest size is .* rescale it"),
    "huge X": ({"X": 1e140 * X}, "X has a column whose scale .* rescale it"),
    "tiny X": ({"X": 1e-170 * X}, "X has a column whose scale .* rescale it"),
    "short y": ({"y": Y[1:]}, r"y has (59 entries|shape \(59,\))"),
    "y as a row": ({"y": Y[None]}, r"y has shape \(1, 60\)"),
    "text y": ({"y": Y.astype(str)}, "y must hold real numbers, not text"),
    "three labels": ({"y": np.arange(60) % 3, "loss": LOGISTIC}, r"labelled .* y\[2\] is 2"),
    "labels 1 and 2": ({"y": np.arange(60) % 2 + 1, "loss": LOGISTIC}, r"y\[1\] is 2"),
    "a negative count": ({"y": spoilt(Y**2, -1), "loss": POISSON}, r"not negative, but y\[3\]"),
    "NaN weight": ({"weights": spoilt(Y**2, np.nan)}, "weights? contains NaN"),
    "infinite weight": ({"weights": spoilt(Y**2, np.inf)}, "weights? contains infinity"),
    "negative weight": ({"weights": spoilt(Y**2, -1)}, "weights? cannot be negative, but row 3"),
    "no weight": ({"weights": 0 * Y}, "weights? (is|are) all zero"),
    "short weights": ({"weights": [1, 2]}, "weights? has 2 entries"),
    "infinite offset": ({"offset": spoilt(Y, -np.inf)}, r"offset contains infinity at \[3\]"),
    "short offset": ({"offset": [1.0]}, "offset has 1 entries"),
    "negative strength": ({"strength": -1}, "strength must be at least 0"),
    "short penalty weights": ({"shares": [1, 2]}, r"weights has shape \(2,\)"),
}


@pytest.mark.parametrize("name", BAD)
def test_every_front_end_names_the_cause(name):
    changes, cause = BAD[name]
    for route in ROUTES:
        for store in STORES.values():
            with pytest.raises(ValueError, match=cause):
                route(CASE.but(**changes), store)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (X[:, 0], Y, "X must be two-dimensional"),
        (sparse.coo_array(X[:, 0]), Y, "X must be two-dimensional"),
        ([[1, 2], [3]], [1, 2], "X is not a rectangular array"),
        ([[10**400]], [1], "X is not a rectangular array of numbers: int too large"),
        ([[1, None]], [1], "X contains a missing value"),
        (np.ma.masked_less(X, 0), Y, "X has masked entries"),
        (X, None, "y must be an array of numbers, not None"),
        (X, 1.0, "y must be one-dimensional"),
        (X, sparse.csr_array(Y[:, None]), "y cannot be sparse"),
        (X, np.arange(60).astype("M8[D]"), "y must hold real numbers, not datetime64"),
    ],
)
def test_what_is_not_a_table_of_numbers(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        cd.LinearModel(X, y)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("index", [-1, 2, 10**9])
def test_a_sparse_index_outside_the_shape(kind, index):
    X = kind(([1.0, 2.0], [0, index], [0, 1, 2]), shape=(2, 2))
    with pytest.raises(ValueError, match=f"X stores the index {index}"):
        cd.solve(cd.LinearModel(X, [1, 2]))


@pytest.mark.parametrize(
    ("x0", "cause"),
    [
        (np.zeros(9), r"x0 has shape \(9,\), but the objective needs \(8,\)"),
        (spoilt(np.zeros(8), np.nan), r"x0 contains NaN at \[3\]"),
        (spoilt(np.zeros(8), np.inf), r"x0 contains infinity at \[3\]"),
        ("zero", "x0 must hold real numbers"),
    ],
)
def test_a_bad_start(x0, cause):
    for front in (cd.solve, cd.compare):
        with pytest.raises(ValueError, match=cause):
            front(CASE.objective(), x0=x0)


def test_a_newcomers_slips_get_a_remedy():
    @attrs.frozen
    class NoStart(cd.UpdateRule):
        memory: np.ndarray = cd.scratch()

        def apply(self, state, i):
            self.memory[i] = 1.0

    g = cd.LinearModel(np.eye(2), np.ones(2))
    for slip, remedy in [
        (lambda: cd.solve(g, update=NoStart()), "define start"),
        (lambda: cd.solve(g, selector=cd.Greedy), "write Greedy"),
        (lambda: 0.1 * cd.L1(1.0), "put the factor in it"),
        (lambda: g + cd.L1(1.0).on(["a"]), "isin"),
        (lambda: cd.LinearModel(np.eye(2), ["yes", "no"], cd.Logistic()), "y == 'yes'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=remedy):
            slip()
