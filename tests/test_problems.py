"""The shipped data, the named problems, and the reference method on wine."""

import numpy as np
import pytest
from scipy import optimize, special
from sklearn.datasets import load_wine

import compositecd as cd

REFERENCE = cd.Repeat(cd.Gradient(backtrack=True))


def exact_descent(choose, selections):
    """Exact coordinate minimisation on scikit-learn's wine. Returns the picks and the losses."""
    X, y = load_wine(return_X_y=True)
    X, signs = X[y < 2], 2 * y[y < 2] - 1
    A = signs[:, None] * (X - X.mean(axis=0)) / X.std(axis=0)
    margins, picks, losses = np.zeros(len(A)), [], [np.log(2)]

    def slope(step, column):
        return -column @ special.expit(-margins - step * column)

    for k in range(selections):
        picks.append(choose(k, -A.T @ special.expit(-margins)))
        column = A[:, picks[-1]]
        margins = margins + optimize.brentq(slope, -50, 50, (column,), xtol=1e-14) * column
        losses.append(np.logaddexp(0, -margins).mean())
    return picks, np.array(losses)


def largest(k, gradient):
    return int(np.abs(gradient).argmax())


def test_wine_equals_scikit_learns_copy():
    X, y, names = cd.datasets.load_wine()
    theirs = load_wine()
    np.testing.assert_array_equal(X, theirs.data)
    np.testing.assert_array_equal(y, theirs.target + 1)
    assert len(names) == 13 and (names[0], names[-1]) == ("alcohol", "proline")


def test_the_reference_method_makes_the_known_picks():
    expected, _ = exact_descent(largest, 8)
    assert expected == [12, 1, 0, 3, 2, 4, 11, 3]
    f, picks, before = cd.problems.wine(), [], np.zeros(13)
    for updates in range(1, 9):
        with pytest.warns(cd.ConvergenceWarning):
            x = cd.solve(f, selector=cd.Greedy(), update=REFERENCE, max_updates=updates).x
        picks.append(int(np.abs(x - before).argmax()))
        before = x
    assert picks == expected


def test_the_reference_experiment_gives_the_known_losses():
    report = cd.compare(
        cd.problems.wine(), updates=REFERENCE, max_updates=100, resolution=0.001,
        selectors=[cd.Greedy(), cd.Cyclic(), cd.Random()],
    )  # fmt: skip
    for name, choose in [("Greedy", largest), ("Cyclic", lambda k, gradient: k % 13)]:
        (trace,) = report.runs(name)
        np.testing.assert_allclose(trace.fun, exact_descent(choose, 100)[1], rtol=1e-4)
    greedy, random = (report.errors(name, [10, 50, 100]) for name in ("Greedy", "Random"))
    np.testing.assert_allclose(greedy[0], [9.3e-3, 7.2e-5, 2.4e-7], rtol=0.02)
    np.testing.assert_allclose(np.log(random.mean(axis=0) / [9e-2, 3e-3, 7e-4]), 0, atol=np.log(2))
    assert (greedy < random).all()


@pytest.mark.parametrize("budget", [{"max_updates": 1}, {"accuracies": 0.1}, {}])
def test_wine_has_no_minimiser_whatever_the_runs_do(budget):
    report = cd.compare(cd.problems.wine(), selectors=cd.Greedy(), updates=REFERENCE, **budget)
    optimum = report.optima["f"]
    assert optimum.no_minimiser and optimum.value == 0 and str(optimum.source) == "the infimum"
    assert "no minimiser" in str(report) and "converged" not in str(report).lower()


def test_the_quadratic_has_its_stated_condition():
    Q = cd.problems.quadratic(30, condition=1e5).smooth.Q
    assert np.linalg.cond(Q) == pytest.approx(1e5)


@pytest.mark.parametrize("nodes", [3, 200])
def test_the_graph_is_a_laplacian_plus_its_labels(nodes):
    g = cd.problems.graph(nodes, labelled=0.1).smooth
    Q = g.Q.toarray()
    np.testing.assert_array_equal(Q, Q.T)
    np.testing.assert_allclose(Q.sum(axis=1), np.abs(g.c))
    assert np.count_nonzero(g.c) == max(1, nodes // 10) and np.linalg.eigvalsh(Q)[0] > 0


def test_the_lassos_fraction_is_of_the_strength_that_gives_zeros():
    def nonzeros(fraction):
        return np.count_nonzero(cd.solve(cd.problems.lasso(30, 40, fraction=fraction)).x)

    with cd.interpreted():
        assert (nonzeros(1.001), nonzeros(0.99)) == (0, 1)


def test_nnls_agrees_with_scipy():
    f = cd.problems.nnls(30, 20)
    x, length = optimize.nnls(f.smooth.X, f.smooth.y)
    with cd.interpreted():
        assert f(x) == pytest.approx(length**2 / 60) and f(-np.ones(20)) == np.inf
    assert 0 < np.count_nonzero(x) < 20


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cd.problems.lasso(0), "rows"),
        (lambda: cd.problems.quadratic(condition=0.5), "condition"),
        (lambda: cd.problems.graph(labelled=2), "labelled"),
    ],
)
def test_bad_sizes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_repeat_does_not_spin_on_a_coordinate_that_is_drawn_again():
    report = cd.compare(
        cd.problems.wine(), selectors=cd.Random(), updates=REFERENCE, seeds=30, optimum=0
    )
    assert max(trace.work[-1] / trace.updates[-1] for trace in report.traces) < 16
