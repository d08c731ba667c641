"""Any nesting of methods reaches the optimum, or is refused with the remedy."""

import functools
import itertools
import pickle

import attrs
import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import compositecd as cd
from compositecd.estimators import CompositeRegressor, CompositeRegressorCV
from tests.reference import minimum

RNG = np.random.default_rng(0)
X = RNG.standard_normal((12, 30))
Y = X[:, :3].sum(axis=1) + 0.3 * RNG.standard_normal(12) + 1
LABELS = np.where(Y > 1, 1.0, -1.0)
TALL = RNG.standard_normal((40, 6))
COUNTS = RNG.poisson(np.exp(0.5 * TALL[:, 0]))


@functools.cache
def case(name):
    """An objective, and its minimum from CVXPY."""
    x, b = cp.Variable(6 if name in ("tall", "free") else 30), cp.Variable()
    if name == "tall":
        f = cd.LinearModel(TALL, COUNTS, intercept=True) + cd.L1(0.05)
        return f, minimum(cp.sum_squares(TALL @ x + b - COUNTS) / 80 + 0.05 * cp.norm1(x))
    if name == "free":
        f, z = cd.LinearModel(TALL, COUNTS, cd.Poisson(), intercept=True), TALL @ x + b
        return f, minimum(cp.sum(cp.exp(z) - cp.multiply(COUNTS, z)) / 40)
    if name == "logistic":
        f = cd.LinearModel(sparse.csc_array(X), LABELS, cd.Logistic(), intercept=True) + cd.L1(0.05)
        losses = cp.logistic(cp.multiply(-LABELS, X @ x + b))
        return f, minimum(cp.sum(losses) / 12 + 0.05 * cp.norm1(x))
    squares = cp.sum_squares(X @ x - Y) / 24
    if name == "groups":
        norms = sum(cp.norm(x[k : k + 3]) for k in range(0, 30, 3))
        return cd.LinearModel(X, Y) + cd.GroupL2(0.3, 3), minimum(squares + 0.3 * norms)
    g = cd.Function(
        lambda x: np.sum((X @ x - Y) ** 2) / 24, 30, gradient=lambda x: X.T @ (X @ x - Y) / 12,
        convex=True, lower_bound=0.0,
    )  # fmt: skip
    return g + cd.L1(0.3), minimum(squares + 0.3 * cp.norm1(x))


NAMES = ("tall", "free", "logistic", "groups", "function")
LAYERS = (cd.Refinement, cd.Precompute, cd.Continuation, cd.WorkingSet, cd.ProxNewton)
NESTINGS = [chosen for k in range(6) for chosen in itertools.combinations(LAYERS, k)]


def nested(layers, inner):
    return functools.reduce(lambda method, layer: layer(method), reversed(layers), inner)


def assert_optimal(f, best, method):
    result = cd.solve(f, method=method)
    assert result.success
    assert result.fun == pytest.approx(best, rel=2e-6)
    assert f(result.x, result.intercept) == pytest.approx(result.fun)
    return result


@attrs.frozen
class Backwards(cd.Selector):
    def select(self, state):
        assert len(state.x) == state.n
        return state.n - 1 - state.iteration % state.n


@attrs.frozen
class Counting(cd.UpdateRule):
    calls: np.ndarray = attrs.field(factory=lambda: np.zeros(1, int))

    def apply(self, state, i):
        self.calls[0] += 1
        step = 1 / state.lipschitz(i)
        state.set(i, state.prox(state.x[i] - step * state.partial(i), step, i))


@attrs.frozen
class ProximalGradient(cd.Method):
    def advance(self, problem, x, goal):
        step = 1 / problem.curvatures(x).max()
        for _ in range(10):
            value, gradient = problem.value(x), problem.gradient(x)
            while problem.value(new := problem.prox(x - step * gradient, step)) > value + 1e-15:
                step /= 2
            x[:] = new
        return x


@attrs.frozen
class Twice(cd.Method):
    inner: cd.Method

    def advance(self, problem, x, goal):
        return self.inner.advance(problem, self.inner.advance(problem, x, goal), goal)


@pytest.mark.parametrize("name", NAMES)
def test_every_order_of_layers_reaches_the_optimum(interpreted, name):
    for layers in NESTINGS:
        assert_optimal(*case(name), nested(layers, cd.Descent(Backwards(), None, cd.Anderson())))


def test_every_other_order_is_refused():
    for outer, inner in itertools.combinations(reversed(LAYERS), 2):
        with pytest.raises(ValueError, match=f"{inner.__name__} cannot go inside"):
            cd.solve(case("tall")[0], method=outer(inner(cd.Descent())))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("layers", [(), LAYERS[2:3], LAYERS[3:4], LAYERS[3:]], ids=len)
def test_a_users_method_goes_wherever_descent_does(interpreted, name, layers):
    assert_optimal(*case(name), nested(layers, ProximalGradient()))


@pytest.mark.parametrize("depth", range(3))
def test_a_users_method_can_wrap_any_layer(interpreted, depth):
    layers = [cd.WorkingSet, cd.ProxNewton]
    layers.insert(depth, Twice)
    assert_optimal(*case("logistic"), nested(layers, cd.Descent()))


@attrs.frozen
class Chain(cd.Method):
    methods: tuple

    def advance(self, problem, x, goal):
        return functools.reduce(lambda x, m: m.advance(problem, x, goal), self.methods, x)


def test_a_start_does_not_stand_in_for_select():
    class Misspelt(cd.Selector):
        def start(self, state):
            return self

    with pytest.raises(TypeError, match="Misspelt must define select"):
        cd.Descent(Misspelt())


def test_methods_in_a_tuple_are_started(interpreted):
    assert_optimal(*case("logistic"), cd.WorkingSet(Chain((ProximalGradient(), cd.Descent()))))


@pytest.mark.parametrize("layers", [LAYERS[3:4], LAYERS[3:]], ids=len)
def test_a_budget_keeps_a_users_progress(interpreted, layers):
    with pytest.warns(cd.ConvergenceWarning):
        result = cd.solve(
            case("logistic")[0], method=nested(layers, ProximalGradient()), max_epochs=2
        )
    assert result.fun < 0.9 * result.history.fun[0]


@attrs.frozen
class Planned(cd.Selector):
    """It reads the whole state as it starts, and plans each sweep as that begins."""

    order: np.ndarray = cd.scratch()

    resizable = True

    def start(self, state):
        assert state.capacity >= state.n == len(state.x)
        return attrs.evolve(self, order=np.zeros(state.capacity, int))

    def begin_sweep(self, state, full):
        self.order[: state.n] = np.arange(state.n)
        return state.n

    def select(self, state):
        return self.order[state.iteration % state.n]


PARTS = [
    (cd.Shrinking(Planned()),),
    (cd.Greedy(), cd.Newton()),
    (cd.Random("lipschitz"), cd.Proximal(backtrack=True)),
    (cd.Adaptive(), cd.Exact()),
    (cd.TopK(2), cd.Repeat(cd.Proximal())),
    (cd.Blocks(2, order=cd.Shrinking()), cd.Gershgorin()),
    (cd.Shrinking(cd.Greedy(), 3), cd.Proximal(), cd.Anderson(3)),
    (cd.Shrinking(cd.Shrinking(cd.Shuffled())), cd.Gershgorin()),
]


@pytest.mark.parametrize("parts", PARTS, ids=repr)
@pytest.mark.parametrize("name", ["logistic", "groups", "function"])
def test_built_in_parts_work_alone_and_nested(interpreted, parts, name):
    for layers in (LAYERS[3:], LAYERS[3:4], ())[: 1 if name == "function" else 3]:
        assert_optimal(*case(name), nested(layers, cd.Descent(*parts)))


@pytest.mark.parametrize("name", ["logistic", "groups", "function"])
def test_nit_counts_the_calls_of_the_rule(interpreted, name):
    rule = Counting()
    method = cd.WorkingSet(cd.ProxNewton(cd.Descent(Backwards(), rule)))
    assert assert_optimal(*case(name), method).nit == rule.calls[0] > 0
    with pytest.warns(cd.ConvergenceWarning):
        assert cd.solve(case(name)[0], method=method, max_updates=17).nit == 17


@pytest.mark.parametrize("name", NAMES)
def test_the_recipe_gives_the_same_bits_and_prints_as_its_code(name):
    f, best = case(name)
    recipe, default = cd.Auto().choose(f), assert_optimal(f, best, None)
    assert default.method == repr(recipe)
    assert eval(repr(recipe), vars(cd)) == recipe == pickle.loads(pickle.dumps(recipe))
    named = cd.solve(f, method=eval(default.method, vars(cd)))
    assert named.x.tobytes() == default.x.tobytes()
    assert (named.nit, named.gap) == (default.nit, default.gap)


def test_naming_parts_means_descent(interpreted):
    f = case("logistic")[0]
    short = cd.solve(f, selector=cd.Random(), update=cd.Newton())
    assert list(short.x) == list(cd.solve(f, method=cd.Descent(cd.Random(), cd.Newton())).x)


def test_shrinking_skips_what_rests_and_a_newton_step_ends_a_crawl(interpreted):
    f, best = case("logistic")
    plain, shrunk = (assert_optimal(f, best, cd.Descent(s)) for s in (None, cd.Shrinking()))
    assert shrunk.nit < 0.7 * plain.nit
    Q = np.ones((6, 6)) + 0.01 * np.eye(6)
    f = cd.Quadratic(Q, -Q @ np.arange(1.0, 7)) + cd.Box(0, 10)
    best = f(np.arange(1.0, 7))
    plain = assert_optimal(f, best, cd.Descent())
    assert assert_optimal(f, best, cd.Descent(acceleration=cd.SubspaceNewton())).nit < plain.nit / 5


@pytest.mark.parametrize("layers", [LAYERS[3:], LAYERS[3:4], LAYERS[1:2], (Twice,)], ids=len)
def test_paths_take_a_method(interpreted, layers):
    f, best = case("tall")
    method = nested(layers, cd.Descent(Backwards()))
    fits = cd.path(f, [0.5, 0.2, 0.1, 0.07, 0.05], method=method)
    assert fits.success and fits.method.startswith(layers[0].__name__)
    assert fits.fun[-1] == pytest.approx(best, rel=2e-6)


def test_cross_validation_and_estimators_take_a_method(interpreted):
    rule, (f, best) = Counting(), case("tall")
    method = cd.WorkingSet(cd.ProxNewton(cd.Descent(update=rule)))
    cd.cross_validate(f, [0.1, 0.05], cv=2, method=method, threads=1)
    assert rule.calls[0] > 0
    model = CompositeRegressor(penalty=cd.L1(0.05), method=method)
    model.set_params(method__inner__inner__selector=Backwards()).fit(TALL, COUNTS)
    assert "Backwards" in model.result_.method
    assert model.result_.fun == pytest.approx(best, rel=2e-6)
    tuned = CompositeRegressorCV(strengths=3, cv=2, method=method).fit(TALL, COUNTS)
    assert "Counting" in tuned.result_.method


def test_a_users_rule_runs_on_streamed_data_inside_prox_newton(interpreted):
    f = cd.LinearModel(da.from_array(TALL, (15, -1)), COUNTS, intercept=True) + cd.L1(0.05)
    result = cd.solve(f, method=cd.ProxNewton(cd.Descent(Backwards())))
    assert result.fun == pytest.approx(case("tall")[1], rel=2e-6)
    with pytest.raises(ValueError, match="ProxNewton"):
        cd.solve(f, method=cd.WorkingSet(cd.Descent()))


def test_compare_races_nested_methods(interpreted):
    f, best = case("logistic")
    mine = cd.WorkingSet(cd.ProxNewton(cd.Descent()))
    methods = {"auto": cd.Auto(), "mine": mine, "plain": cd.Descent(), "bad": cd.ProxNewton(mine)}
    report = cd.compare(f, methods=methods, seeds=2, accuracies=1e-6)
    assert len(report.runs("mine")) == 1
    for name in ("auto", "mine", "plain"):
        assert report.runs(name)[0].fun[-1] == pytest.approx(best, rel=5e-6)
    assert report.cost("mine", 1e-6)[0] < report.cost("plain", 1e-6)[0]
    shuffled = cd.ProxNewton(cd.Descent(cd.Shuffled()))
    assert len(cd.compare(case("tall")[0], methods=[shuffled], seeds=3).traces) == 3
    assert "cannot go inside" in report.runs("bad")[0].message
    short = cd.compare(f, methods=[mine], max_updates=20).traces[0]
    assert (str(short.ending), short.updates[-1]) == ("out of budget", 20)


def test_compare_and_solve_take_the_same_steps_without_a_bound_on_curvature(interpreted):
    f = case("free")[0]
    trace = cd.compare(f, selectors=cd.Cyclic(), max_updates=60, accuracies=1e-15).traces[0]
    result = cd.solve(f, selector=cd.Cyclic(), tol=0, max_updates=60)
    assert trace.fun[-1] == pytest.approx(result.fun, rel=1e-15)


@attrs.frozen
class Returning(cd.Method):
    change: object

    def advance(self, problem, x, goal):
        return self.change(x)


@pytest.mark.parametrize("layers", [(), LAYERS[3:4], LAYERS[3:]], ids=len)
def test_a_method_that_does_not_descend_is_no_success(interpreted, layers):
    f = case("logistic")[0]
    for change in (lambda x: x, lambda x: np.add(x, 1, out=x), lambda x: x * np.nan):
        with pytest.warns(cd.ConvergenceWarning):
            result = cd.solve(f, method=nested(layers, Returning(change)))
        assert f(result.x, result.intercept) == pytest.approx(result.fun)
    with pytest.raises(TypeError, match="advance must return an array"):
        cd.solve(f, method=nested(layers, Returning(lambda x: None)))


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"method": cd.Descent(), "selector": cd.Cyclic()}, "either method or its parts"),
        ({"method": cd.Greedy()}, r"inside cd\.Descent"),
        ({"method": cd.Descent}, "an instance"),
        ({"method": cd.WorkingSet(cd.Auto())}, "choose"),
        ({"method": cd.WorkingSet(cd.Descent(threads=2))}, "leave out its threads"),
        ({"method": cd.ProxNewton(cd.Descent(acceleration=cd.Nesterov()))}, "use Anderson"),
        ({"method": cd.ProxNewton(cd.Descent(update=cd.Subgradient()))}, "cannot be nested"),
        ({"method": cd.ProxNewton(cd.Descent(update=cd.Gradient()))}, "use Proximal"),
        ({"method": cd.ProxNewton(cd.Descent(cd.Blocks(np.arange(30) // 3)))}, "renumbered"),
        ({"method": cd.WorkingSet(cd.Descent(cd.Random(np.ones(31))))}, "renumbered"),
        ({"acceleration": [cd.Nesterov(), cd.SubspaceNewton()]}, "the only acceleration"),
        ({"acceleration": cd.SubspaceNewton()}, "in ProxNewton"),
        ({"selector": cd.Shrinking(cd.Blocks(2))}, "order=Shrinking"),
    ],
)
def test_refusals_name_the_remedy(interpreted, options, remedy):
    with pytest.raises((TypeError, ValueError), match=remedy):
        cd.solve(case("logistic")[0], **options)


@attrs.frozen
class MyGroups(cd.GroupPenalty):
    strength: float
    groups: object = 3
    power: float = 1.0
    reach: float = 1.0

    proportional = nonnegative = True

    def value(self, x, i):
        return self.strength**self.power * np.linalg.norm(x)

    def prox(self, v, step, i):
        return cd.GroupL2(self.strength**self.power).prox(v, step, i)

    def radii(self, count):
        return np.full(count, self.reach * self.strength**self.power)


@attrs.frozen
class Capped(cd.L1):
    """It inherits L1's declarations, which no longer hold."""

    def value(self, x, i):
        return self.strength**2 * abs(x)

    def prox(self, v, step, i):
        return np.sign(v) * max(abs(v) - step * self.strength**2, 0.0)


def test_a_penaltys_declarations_are_used_and_checked(interpreted):
    g = cd.LinearModel(X, Y)
    assert cd.path(g + MyGroups(1.0), [1.0, 0.3]).fun[1] == pytest.approx(case("groups")[1])
    assert cd.path(g + Capped(1.0), [0.3**0.5]).fun[0] == pytest.approx(case("function")[1])
    for claim, wrong in {"proportional": {"power": 2.0}, "radii": {"reach": 2.0}}.items():
        with pytest.raises(ValueError, match=f"declares `{claim}`"):
            cd.solve(g + MyGroups(0.5, **wrong))
