"""Arrays as they really come: each gives the answer of a plain one, and is left as it was."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import compositecd as cd
from compositecd.estimators import Lasso
from tests.routes import LOGISTIC, ROUTES, SQUARED, STORES, Case, by_solve, ordinary

COUNTS = np.random.default_rng(0).poisson(0.8, (40, 6)).clip(0, 3).astype(float)
LABELS = 1.0 * (COUNTS[:, 0] + np.arange(40) % 3 > COUNTS[:, 1] + 1)


def frozen(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def misaligned(array):
    return np.frombuffer(b"." + array.tobytes(), float, offset=1).reshape(array.shape)


def scrambled(X, kind, dtype=float, index=np.int32):
    """Each entry is stored twice, in parts and out of order, and zeros are stored too."""
    lines = X if kind is sparse.csr_array else X.T
    rows, size = lines.shape
    result = kind(X.shape, dtype=dtype)
    parts = [lines[:, ::-1], lines] if dtype is bool else [lines[:, ::-1] - 1, lines * 0 + 1]
    result.data = np.hstack(parts).ravel().astype(dtype)
    result.indices = np.tile(np.r_[np.arange(size)[::-1], :size], rows).astype(index)
    result.indptr = np.arange(rows + 1, dtype=index) * 2 * size
    return result


DENSE = {
    "list": np.ndarray.tolist,
    **{str(t): lambda a, t=t: a.astype(t) for t in ("u1", "i8", "f2", "f4", ">f8", "g", "O")},
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "read-only": frozen,
    "misaligned": misaligned,
    "masked": np.ma.masked_invalid,
}
MATRICES = DENSE | {
    "fortran": np.asfortranarray,
    "matrix": lambda X: X.view(np.matrix),
    "frame": pd.DataFrame,
    **{
        f"{name}_{kind}": getattr(sparse, f"{name}_{kind}")
        for name in ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")
        for kind in ("array", "matrix")
    },
    "scrambled csr": lambda X: scrambled(X, sparse.csr_array),
    "scrambled csc": lambda X: scrambled(X, sparse.csc_array),
    "scrambled coo": lambda X: scrambled(X, sparse.csc_array).tocoo(),
    "scrambled integers": lambda X: scrambled(X, sparse.csc_array, np.int8),
    "64-bit csr": lambda X: scrambled(X, sparse.csr_array, np.float32, np.int64),
    "64-bit csc": lambda X: scrambled(X, sparse.csc_array, float, np.int64),
}
CASE = Case(COUNTS, LABELS, SQUARED, weights=np.arange(40.0) % 4, offset=LABELS[::-1].copy())


def contents(value):
    parts = [getattr(value, name, None) for name in ("data", "indices", "indptr", "coords")]
    return pickle.dumps(parts if hasattr(value, "indptr") or hasattr(value, "coords") else value)


@pytest.mark.parametrize("kind", MATRICES)
def test_each_kind_of_matrix(kind):
    X = MATRICES[kind](COUNTS)
    before = contents(X)
    for route in ROUTES[: -1 if kind == "matrix" else None]:  # scikit-learn refuses np.matrix.
        CASE.check(*route(CASE, lambda _: X))
    assert contents(X) == before


@pytest.mark.parametrize("kind", MATRICES)
def test_each_kind_of_q(kind):
    plain, c = COUNTS[:6] + 12 * np.eye(6), COUNTS[7]
    Q = MATRICES[kind](plain)
    before = contents(Q)
    expected = np.linalg.solve((plain + plain.T) / 2, -c)
    for g in (cd.Quadratic(Q, c), cd.Quadratic(Q, 2 * c) + cd.Quadratic(Q)):
        assert cd.solve(g, tol=1e-14).x == pytest.approx(expected, abs=1e-7)
    assert contents(Q) == before


@pytest.mark.parametrize("kind", ["u1", "f4", ">f8", "strided", "misaligned", "read-only"])
def test_a_matrix_large_enough_to_be_read_in_place(kind):
    X = MATRICES[kind](np.tile(COUNTS, (300, 1)))
    before, case = contents(X), Case(COUNTS, LABELS, SQUARED)
    case.check(*by_solve(case.but(X=X, y=np.tile(LABELS, 300)), lambda X: X))
    assert contents(X) == before


@pytest.mark.parametrize(
    "store", [np.asarray, sparse.csr_array, lambda X: scrambled(X, sparse.csc_array, bool)]
)
def test_booleans(store):
    case = Case(1.0 * (COUNTS > 0), LABELS, LOGISTIC, weights=1.0 * (COUNTS[:, 5] < 2))
    given = case.but(X=case.X > 0, y=LABELS > 0, weights=case.weights > 0)
    for route in ROUTES:
        case.check(*route(given, store))


VECTORS = DENSE | {"column": lambda v: v[:, None], "tuple": tuple, "series": pd.Series}


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("kind", VECTORS)
def test_each_kind_of_vector(kind):
    case = CASE.but(shares=np.arange(6.0))
    given = {n: VECTORS[kind](getattr(case, n)) for n in ("y", "weights", "offset", "shares")}
    x0, bound = VECTORS[kind](np.ones(6)), VECTORS[kind](np.full(6, 9.0))
    before = pickle.dumps([given, x0, bound])
    for route in ROUTES:
        case.check(*route(case.but(**given), np.asarray))
    case.check(cd.solve(case.but(**given).objective() + cd.Box(upper=bound), x0=x0).fun)
    assert pickle.dumps([given, x0, bound]) == before


@pytest.mark.parametrize("store", [*STORES.values(), sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("rows", [60, 10_000])
def test_a_change_between_two_solves_is_seen(store, rows):
    case = ordinary(SQUARED, rows, weights=np.ones(rows), offset=np.zeros(rows), standardize=True)
    X = store(case.X.copy())
    f = case.objective(lambda _: X)
    model = Lasso(0.02, warm_start=True).fit(X, case.y)
    first = cd.solve(f)
    X *= 3
    case.y[::2] += 1
    case.weights[::3] = 5
    case.offset[::5] = -1
    changed = case.but(X=3 * case.X)
    expected = cd.solve(changed.objective(), tol=1e-10).fun
    for result in (cd.solve(f), cd.solve(f, x0=first, selector=cd.Cyclic()), cd.path(f, [0.02])[0]):
        assert changed.value(result.x, result.intercept) == pytest.approx(expected, rel=2e-6)
    assert f(first.x, first.intercept) == pytest.approx(changed.value(first.x, first.intercept))
    fresh = Lasso(0.02, tol=1e-12).fit(changed.X, case.y)
    assert model.fit(X, case.y).coef_ == pytest.approx(fresh.coef_, abs=1e-3)


@pytest.mark.parametrize("store", [*STORES.values(), pd.DataFrame])
def test_a_change_to_a_quadratic_is_seen(store):
    Q, c = store(np.diag([1.0, 2.0])), np.ones(2)
    g = cd.Quadratic(Q, c)
    assert cd.solve(g).x == pytest.approx([-1, -0.5])
    Q *= 4
    c *= 2
    assert cd.solve(g).x == pytest.approx([-0.5, -0.25])


def test_a_column_added_between_two_solves_is_refused():
    X = pd.DataFrame(COUNTS)
    f = cd.LinearModel(X, LABELS) + cd.L1(1.0)
    X["new"] = LABELS
    with pytest.raises(ValueError, match="make a new LinearModel"):
        cd.solve(f)


def test_a_result_shares_no_memory_with_the_start():
    f = CASE.objective()
    first = cd.solve(f)
    for options in ({}, {"selector": cd.Cyclic()}):
        assert not np.shares_memory(cd.solve(f, x0=first, **options).x, first.x)
