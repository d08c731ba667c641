"""A named method's statuses, budgets, reports and refusals."""

import contextlib

import attrs
import numpy as np
import pytest

import compositecd as cd
from compositecd.jit import cache
from tests.methods import Descending, OverRelaxed, quadratic
from tests.reference import dataset

G, BEST = quadratic(6, 100)
CYCLIC = cd.Cyclic()


def failed(status, message, f=G, **options):
    with pytest.warns(cd.ConvergenceWarning, match=message):
        result = cd.solve(f, **options)
    assert result.status is status
    assert f(result.x, result.intercept) == pytest.approx(result.fun)
    assert result.fun <= result.history.fun[0]
    return result


@pytest.mark.parametrize(
    ("budget", "nit"),
    [
        ({"max_updates": 7}, 7),
        ({"max_epochs": 2.5}, 15),
        ({"max_updates": 0}, 0),
        ({"max_time": 0}, 0),
    ],
)
def test_budgets_are_exact(interpreted, budget, nit):
    assert failed(cd.Status.OUT_OF_BUDGET, "raise max_", selector=CYCLIC, **budget).nit == nit


def test_an_epoch_of_blocks_visits_each_block_once(interpreted):
    assert cd.solve(G, selector=cd.Blocks(4), tol=0, max_epochs=3).nit == 6


def test_no_tolerance_runs_to_the_budget_and_records_history():
    result = cd.solve(G, selector=CYCLIC, tol=0, max_epochs=5000)
    history = result.history
    assert result.nit == history.nit[-1] == 30000
    assert 50 < len(history) < 200
    assert (np.diff(history.nit) > 0).all()
    assert (np.diff(history.seconds) >= 0).all()
    assert (history.fun[0], history.fun[-1]) == pytest.approx((0, BEST))


def test_a_restart_at_the_solution_needs_no_updates():
    assert cd.solve(G, selector=CYCLIC, x0=cd.solve(G, selector=CYCLIC)).nit == 0


def test_selections_that_rest_at_a_value_of_zero_are_not_divergence(interpreted):
    f = cd.Quadratic(np.eye(4), [0, 0, 0, 2]) + cd.L1(1.0)
    for seed in range(8):
        assert cd.solve(f, selector=cd.Random(), seed=seed).fun == -0.5


def test_separable_classes_have_no_minimiser(interpreted):
    g = cd.LinearModel([[1.0, 0.3], [-1, 0.2], [2, -1]], [1, 0, 1], cd.Logistic())
    failed(cd.Status.NO_MINIMISER, "no minimiser", g, update=cd.Newton())


@pytest.mark.parametrize("method", [{"selector": CYCLIC}, {"acceleration": cd.Nesterov()}], ids=str)
def test_the_callback_sees_each_epoch_and_can_stop(interpreted, method):
    seen = []

    def callback(progress):
        seen.append(progress)
        if len(seen) == 12:
            raise StopIteration

    assert failed(cd.Status.STOPPED, "StopIteration", callback=callback, **method).nit == 72
    assert [each.nit for each in seen] == list(range(6, 73, 6))
    assert [G(each.x) for each in seen] == pytest.approx([each.fun for each in seen])


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (None, False), (False, False)])
def test_the_progress_bar(capsys, progress, shown):
    cd.solve(G, selector=CYCLIC, progress=progress)
    assert ("solve" in capsys.readouterr().err) is shown


def test_seeds(interpreted):
    def x(seed):
        return list(cd.solve(G, selector=cd.Random(), tol=0, max_updates=30, seed=seed).x)

    assert x(1) == x(1) != x(2)
    assert x(None) != x(None)
    with pytest.raises(ValueError, match="seed must be"):
        x(-1)


@pytest.mark.parametrize(
    ("h", "options", "message"),
    [
        (cd.L1(1), {"update": cd.Repeat(cd.Gradient())}, "differentiable.*use Proximal"),
        (cd.MCP(1), {"update": cd.Subgradient()}, "convex penalty; use Proximal"),
        (cd.MCP(1), {"acceleration": cd.Nesterov()}, "convex penalty; use Anderson"),
        (cd.L1(1), {"acceleration": cd.Anderson(), "selector": cd.Random()}, "same sweep"),
        (cd.L1(1), {"acceleration": cd.Nesterov(), "selector": cd.Shuffled()}, "uniform draws"),
        (cd.L1(1), {"acceleration": cd.Nesterov(), "update": cd.Newton()}, "cannot wrap Newton"),
        (cd.L1(1), {"acceleration": cd.Anderson(), "threads": 2}, "leave out threads"),
        (cd.L1(1), {"asynchronous": True, "threads": 2}, "named selector"),
        (cd.L1(1), {"asynchronous": True, "selector": CYCLIC}, "needs threads"),
        (cd.L1(1), {"selector": CYCLIC, "threads": 1000}, "at most 64"),
        (cd.L1(1), {"selector": cd.Cyclic}, "an instance, not a class"),
        (cd.L1(1), {"update": type("Empty", (cd.UpdateRule,), {})()}, "Empty must define apply"),
    ],
)
def test_what_cannot_work_is_refused_before_compiling(monkeypatch, h, options, message):
    monkeypatch.delattr(cache, "entry_point")
    monkeypatch.delattr(cd.Quadratic, "oracle")
    with pytest.raises((ValueError, TypeError), match=message):
        cd.solve(G + h, **options)


@attrs.frozen
class Cosh(cd.Smooth):
    size = 1
    convex = True

    def value(self, x):
        return np.log(np.cosh(x[0] - 1))

    def partial(self, x, i):
        return np.tanh(x[0] - 1)

    def lipschitz(self, i):
        return 1.0


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (cd.LinearModel(*dataset(cd.Poisson()), cd.Poisson()), "bound on g's curvature"),
        (Cosh(), "quadratic, or a linear model"),
        (Cosh() + cd.Quadratic([[1]]), "quadratic, or a linear model"),
        (cd.Quadratic([[1, 2], [2, 1]], [1, 0]) + cd.Box(-1, 1), "known to be convex"),
    ],
)
def test_nesterov_refuses_a_g_that_it_cannot_accelerate(interpreted, f, message):
    with pytest.raises(ValueError, match=message):
        cd.solve(f, acceleration=cd.Nesterov())


@pytest.mark.parametrize(
    "make",
    [
        lambda: cd.Random([1, 0]),
        lambda: cd.Random("size"),
        lambda: cd.Greedy("best"),
        lambda: cd.TopK(0),
        lambda: cd.Blocks(0),
        lambda: cd.Blocks(cd.Random()),
        lambda: cd.Gradient(-1),
        lambda: cd.Proximal(1, backtrack=True),
        lambda: cd.Nesterov(0),
        lambda: cd.solve(G, selector=cd.Random([1, 2])),
        lambda: cd.solve(G, selector=cd.Blocks([[0, 1], [1]])),
    ],
)
def test_bad_parameters_name_their_part(make):
    with pytest.raises(
        (ValueError, TypeError), match=r"^(Random|Greedy|TopK|Blocks|Grad|Prox|Nest)"
    ):
        make()


@attrs.frozen
class Fixed(cd.Selector):
    choice: object

    def select(self, state):
        return self.choice


@attrs.frozen
class Scribble(cd.UpdateRule):
    offset: int = 0
    value: float = 1.0
    slot: int = 0
    own: np.ndarray = attrs.field(factory=lambda: np.zeros(2))

    def apply(self, state, i):
        self.own[self.slot] = 1.0
        if self.value < 0:
            raise RuntimeError("negative", self.value)
        state.set(i + self.offset, self.value)


@pytest.mark.parametrize("mode", [cd.interpreted, contextlib.nullcontext])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"selector": Fixed(6)}, IndexError, "^Fixed: index 6 is outside 0 to 5"),
        ({"selector": Fixed(-1)}, IndexError, "^Fixed: index -1"),
        ({"selector": Fixed(np.array([0, 10**9]))}, IndexError, "^Fixed: index 1000000000"),
        ({"selector": Fixed(np.arange(0))}, IndexError, "(?s)no coordinates.*while Fixed ran"),
        ({"selector": cd.Blocks(2, Fixed(3))}, IndexError, r"^Blocks\(Fixed\): index 3"),
        ({"selector": Fixed(np.nan)}, TypeError, "^Fixed: select must return an integer"),
        ({"selector": Fixed(None)}, TypeError, "^Fixed: select must return an integer"),
        ({"selector": Fixed(np.ones(2))}, TypeError, "^Fixed: select must return an integer"),
        ({"update": Scribble(offset=1)}, IndexError, "^Scribble: index 6"),
        ({"update": Scribble(slot=10**9)}, IndexError, "while Scribble ran"),
        ({"update": Scribble(value=-1.0)}, RuntimeError, "(?s)-1.0.*while Scribble ran"),
    ],
)
def test_a_plug_in_that_breaks_is_named(mode, options, error, message):
    with mode(), pytest.raises(error, match=message):
        cd.solve(G, **options)


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ({"update": Scribble(value=np.nan)}, cd.Status.DIVERGED, "Scribble produced NaN"),
        ({"selector": Fixed(0)}, cd.Status.STALLED, "check that Fixed selects it"),
        ({"update": OverRelaxed(0.0)}, cd.Status.STALLED, "OverRelaxed moves it"),
        ({"update": OverRelaxed(2.5)}, cd.Status.DIVERGED, "OverRelaxed took f from"),
        ({"update": OverRelaxed(2.001)}, cd.Status.DIVERGED, "OverRelaxed keeps f above"),
        (
            {"update": cd.Repeat(Descending(2.1), max_steps=1)},
            cd.Status.DIVERGED,
            "Descending.*rose",
        ),
    ],
)
def test_a_plug_in_that_cannot_converge_is_named(interpreted, options, status, message):
    failed(status, message, **options)
