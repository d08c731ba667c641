"""Compensated products, the rank-revealing factorisation, and each model's Taylor expansion."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import compositecd as cd
from compositecd.factorization import ConjugateGradients, factorised
from compositecd.matrices import compensated
from compositecd.matrices.dense import RowMajor
from compositecd.matrices.ingest import as_matrix
from compositecd.workers import Workers

RNG = np.random.default_rng(0)
X = RNG.standard_normal((30, 4)) * (RNG.random((30, 4)) < 0.7)
LAYOUTS = {
    "columns": as_matrix,
    "rows": lambda A: RowMajor(*A.shape, np.ascontiguousarray(A)),
    "sparse": lambda A: as_matrix(sparse.csc_array(A)),
}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_compensated_product_keeps_the_digits_that_cancel(layout, transposed):
    A, v = RNG.standard_normal((3, 300)) * 1e8, RNG.standard_normal(300)
    A[:, -1] = -(A[:, :-1] @ v[:-1]) / v[-1]
    exact = (np.vectorize(Fraction)(A) @ np.vectorize(Fraction)(v)).astype(float)
    matrix = LAYOUTS[layout](A.T if transposed else A)
    found = compensated.product(matrix, v, Workers(), transposed=transposed, c=v**2)
    np.testing.assert_allclose(found[compensated.HIGH], exact, rtol=1e-12)
    assert not np.allclose(A @ v, exact, rtol=1e-3, atol=0)
    np.testing.assert_allclose(found[compensated.SIZE :], [abs(A) @ abs(v), A**2 @ v**2])


@pytest.mark.parametrize("least", [1e-2, 1e-6, 1e-12])
def test_the_factorisation_resolves_what_the_gram_matrix_cannot(least):
    left, right = (np.linalg.qr(RNG.standard_normal((size, 6)))[0] for size in (40, 8))
    A, y = left * np.geomspace(1, least, 6) @ right.T, RNG.standard_normal(40)
    solver = factorised(A.T @ A)
    solver.resolve(lambda V: A.T @ (A @ V), 1e-28 * (A * A).sum(axis=0))
    assert solver.null.shape == (8, 2) and np.abs(A @ solver.null).max() < 1e-13
    assert solver.norm(A.T @ y) == pytest.approx(np.linalg.norm(left.T @ y), rel=1e-3)


def test_conjugate_gradients_solve_a_singular_system():
    A = np.column_stack([X, X[:, 0]])
    K = A.T @ A
    solver = ConjugateGradients(K.__matmul__, K.diagonal(), np.zeros(5), rough=False)
    np.testing.assert_allclose(K @ solver.solve(K[0]), K[0], rtol=1e-7)
    assert solver.converged


TIMES = np.column_stack([RNG.integers(1, 12, 30), RNG.random(30) < 0.7])
COUNTS, WEIGHTS = RNG.poisson(2, (30, 2)), RNG.integers(0, 3, 30)
MODELS = {
    "Poisson": (COUNTS[:, 0], cd.Poisson()),
    "tasks": (COUNTS, cd.Poisson()),
    "multinomial": (COUNTS[:, 0] % 3, cd.Multinomial()),
    "Efron": (TIMES, cd.Cox("efron", np.arange(30) % 2)),
    "Breslow": (TIMES, cd.Cox("breslow")),
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("name", MODELS)
def test_the_expansion_has_the_derivatives_of_the_value(interpreted, name, store, summed):
    y, loss = MODELS[name]
    intercept = not isinstance(loss, cd.Cox)
    g = cd.LinearModel(store(X), y, loss, weights=WEIGHTS, intercept=intercept, standardize=True)
    g = g + 0.3 * cd.Quadratic(np.eye(g.size) + 1) if summed else g
    oracle = g.oracle(Workers())
    point, steps = 0.3 * np.cos(np.arange(oracle.size)), 1e-5 * np.eye(oracle.size)
    taylor, every = oracle.taylor(point), np.arange(oracle.size)

    def differences(function):
        return np.array([function(point + step) - function(point - step) for step in steps]) / 2e-5

    assert taylor.value == pytest.approx(oracle.value(oracle.centred(point)), rel=1e-13)
    slopes = differences(lambda x: oracle.value(oracle.centred(x)))
    np.testing.assert_allclose(taylor.gradient, slopes, atol=1e-8)
    hessian, some = differences(lambda x: oracle.taylor(x).gradient), every[every % 3 != 1]
    gram = sparse.csr_array(taylor.gram(some)).toarray()
    np.testing.assert_allclose(gram, hessian[np.ix_(some, some)], atol=1e-8)
    np.testing.assert_allclose(
        taylor.times(some, np.eye(len(some)), every), hessian[:, some], atol=1e-8
    )
    assert (2 * taylor.diagonal >= hessian.diagonal()).all()
    for length in (1e-3, 0.1, 10.0):  # An admitted step gives a lower bound everywhere.
        step = length * np.sin(every)
        assert taylor.admits(every, step) or length > 1e-3
        if taylor.admits(every, step):
            slope, depth = taylor.gradient + hessian @ step, 3 * step @ hessian @ step
            for u in np.outer([-5, 0.5, 1, 2, 5, 100], step):
                assert oracle.taylor(point + u).value >= taylor.value - depth + slope @ u - 1e-9
    assert not taylor.admits(every, 100 * np.sin(every))
