"""One random problem for each seed: `draw(seed)` rebuilds it."""

from dataclasses import replace

import numpy as np

from benchmarks.fuzz import designs
from benchmarks.fuzz.plain import METHODS, plain, response, strength
from benchmarks.fuzz.problem import COX, Problem

# Short lists, as each new combination of parts compiles for seconds.
LOSSES = ("squared",) * 4 + ("logistic",) * 3 + ("poisson", "huber", "squared_hinge")
FREE = ("none", "none", "none", "ridge", "l1", "nonnegative", "some_l1", "some_ridge")
PENALTIES = (*FREE, "ridge", "elastic", "box", "group")
_AWKWARD = (designs.polynomial, designs.timestamps, designs.dummies, designs.twins)


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _problem(rng, loss, penalty, X, y):
    """With a strength to suit y as one number a row."""
    n, p = X.shape
    lower, upper, shares = np.full(p, -np.inf), np.full(p, np.inf), np.ones(p)
    if penalty == "nonnegative":
        lower = np.zeros(p)
    if "box" in penalty:
        unit = 1 / np.maximum(X.std(axis=0), 1e-2) if n else 1.0
        lower = rng.choice([-np.inf, -1.0, -0.3, 0.0], p) * unit
        upper = rng.choice([np.inf, 0.3, 1.0, 30.0], p) * unit
    if "some" in penalty:
        shares = 1.0 * (rng.random(p) < 0.5)
        shares[rng.integers(p)] = 1.0
    problem = Problem(
        loss, penalty, X, y, np.ones(n), np.zeros(n), bool(n and rng.random() < 0.7),
        bool(n and rng.random() < 0.15), bool(rng.random() < 0.15), 1.0, shares, lower, upper,
        1.0, {},
    )  # fmt: skip
    # People also pick a strength with no regard to the columns' units.
    problem.strength = strength(problem, rng) if n and rng.random() < 0.5 else _unitless(rng)
    return problem


def _unitless(rng):
    return 10 ** rng.uniform(-4, 0)


def _model(rng, design, losses=LOSSES, penalties=PENALTIES, ones=0.0):
    loss, penalty = _pick(rng, losses), _pick(rng, penalties)
    X, z = design(_pick(rng, (12, 30, 30) if loss in COX else (20, 30, 60, 60, 150)), rng)
    n, own = len(X), rng.random() < ones
    X = np.column_stack([np.ones(n), X]) if own else X
    if loss in COX:
        death, censoring = rng.exponential(np.exp(-z)), rng.exponential(_pick(rng, (1, 9)), n)
        time, event = np.minimum(death, censoring), death <= censoring
        event[0] = True
        y = np.column_stack([np.ceil(time * 4) + 1 if rng.random() < 0.5 else time, event])
        problem = replace(_problem(rng, loss, penalty, X, z), y=y, intercept=False)
    elif loss == "multinomial":
        classes = _pick(rng, (3, 3, 4))
        y = (np.outer(z, rng.normal(0, 2, classes)) + rng.gumbel(size=(n, classes))).argmax(axis=1)
        y[:classes] = np.arange(classes)
        problem = replace(_problem(rng, loss, penalty, X, z), y=y, outputs=classes)
    else:
        noisy = loss in ("logistic", "squared_hinge") and rng.random() < 0.7
        y = 1.0 * (z > rng.logistic(size=n)) if noisy else response(loss, z, rng)
        problem = _problem(rng, loss, penalty, X, y)
    problem.intercept &= not own or bool(rng.random() < 0.5)
    if loss != "efron" and rng.random() < 0.15:
        problem.weights = 10 ** rng.uniform(-1, 1, n)
    if loss in ("squared", "logistic") and penalty != "group" and rng.random() < 0.1:
        problem.method, problem.is_sparse = _pick(rng, METHODS), False
    problem.is_sparse &= loss in LOSSES
    return problem


def _spoil(problem, rng):
    n, p = problem.X.shape
    rows = rng.integers(n, size=_pick(rng, (1, 1, 1, 2, 3)))
    code = _pick(rng, (1e20, 1e30, 999_999_999.0)) if rng.random() < 0.2 else None
    for row in rows:
        problem.X[row, rng.integers(p)] = rng.choice([-1, 1]) * (code or 10 ** rng.uniform(4, 12))
    problem.outlying = tuple(sorted(set(rows.tolist())))
    return problem


def outlying(rng):
    losses = (*LOSSES[2:], "squared_hinge", "gamma")
    return _spoil(_model(rng, designs.normal, losses, (*PENALTIES, "mcp")), rng)


def separating(rng):
    """A rare dummy whose rows all have y = 0, or all but one."""

    def design(n, rng):
        X, z = designs.normal(n, rng)
        return np.column_stack([X, np.arange(n) < rng.integers(1, 6)]), z

    problem = _model(rng, design, ("logistic", "logistic", "poisson"), FREE)
    problem.y[problem.X[:, -1] > 0] = 0
    problem.y[0] = rng.random() < 0.3
    return problem


def _mixed(rng, losses, penalties):
    """Half have ordinary columns, and the rest awkward ones or a huge cell."""
    if rng.random() < 0.25:
        return _model(rng, _pick(rng, _AWKWARD), losses, penalties)
    problem = _model(rng, designs.normal, losses, penalties)
    return _spoil(problem, rng) if rng.random() < 0.33 else problem


def multi_task(rng):
    problem = _mixed(rng, ("squared",), ("none", "l1", "ridge", "group", "group"))
    tasks = rng.integers(2, 4)
    noise = problem.y.std() * rng.standard_normal((len(problem.y), tasks))
    y = np.outer(problem.y, rng.standard_normal(tasks)) + _pick(rng, (0, 0.3)) * noise
    return replace(problem, y=y, outputs=int(tasks), method={}, is_sparse=False)


def _short(values):
    return np.round(values * 1024) / 1024


def quadratic(rng, penalties=(*FREE, "box", "elastic", "group")):
    p = _pick(rng, (2, 3, 6, 12, 30))
    if rng.random() < 0.25:
        root = np.diff(np.eye(p + 2), axis=0)[:, 1:-1][rng.integers(2) : p + rng.integers(2)]
    else:
        m = _pick(rng, (max(p // 2, 1), p, 2 * p, 2 * p))
        root = _short(rng.standard_normal((m, p)) + _pick(rng, (0, 0, 100)) * rng.random((m, 1)))
        root *= rng.random((m, p)) < _pick(rng, (1, 1, 0.3))
    root = root * 2.0 ** (rng.integers(-10, 11, p) * (rng.random() < 0.3))
    problem = _problem(rng, "squared", _pick(rng, penalties), np.zeros((0, p)), np.zeros(0))
    problem.root, problem.bounded = root, bool(rng.random() < 0.7)
    problem.linear = rng.standard_normal(p)
    if problem.bounded:
        problem.linear = _short(rng.standard_normal(len(root))) @ root
    problem.strength = (np.abs(problem.linear).max() or 1.0) * 10 ** rng.uniform(-3, 0.3)
    return problem


def flat(rng):
    """g is linear on some groups."""
    problem = quadratic(rng, ("group_ridge", "group_ridge", "group_box", "group", "ridge", "box"))
    groups = np.arange(len(problem.linear)) // problem.group_size
    on = (rng.random(groups[-1] + 1) < 0.4)[groups] | (groups == rng.choice(groups))
    problem.root[:, on], problem.bounded = 0.0, False
    problem.linear[on] = rng.standard_normal(on.sum())
    if "box" in problem.penalty:
        problem.lower, problem.upper = np.maximum(problem.lower, -5), np.minimum(problem.upper, 5)
    return problem


def stiff(rng):
    """A heavy quadratic stands in for constraints on x."""

    def design(n, rng):
        X = rng.standard_normal((min(n, 30), _pick(rng, (4, 12, 40))))
        return X, X[:, 0] - X[:, 1]

    problem = _model(rng, design, ("squared", "squared", "logistic"), ("l1", "l1", "ridge", "none"))
    p = problem.X.shape[1]
    root = _pick(rng, (np.ones((1, p)), np.diff(np.eye(p), axis=0))) * 10.0 ** rng.integers(5)
    plainly = {"method": {}, "is_sparse": False, "standardize": False, "bounded": True}
    return replace(problem, root=root, linear=np.zeros(p), **plainly)


def svm(rng):
    design = _pick(rng, (designs.normal, designs.unscaled, designs.unscaled))
    X, z = design(_pick(rng, (8, 30, 60)), rng)
    y = 1.0 * (_pick(rng, (1, 3, 30)) * z > rng.logistic(size=len(z)))
    y[:2] = 0, 1
    problem = _problem(rng, _pick(rng, ("hinge", "hinge", "squared_hinge")), "ridge", X, y)
    return replace(problem, front="svm", standardize=False, strength=10 ** rng.uniform(-5, 2))


def function(rng):
    design = _pick(rng, (designs.normal, designs.unscaled, designs.twins, designs.dummies))
    problem = _model(rng, design, ("squared", "logistic"), ("none", "l1", "ridge", "box"), 0.5)
    plainly = {"method": {}, "is_sparse": False, "standardize": False, "intercept": False}
    return replace(problem, front="function", **plainly)


def path(rng):
    problem = _mixed(rng, ("squared", "logistic"), ("l1", "elastic", "ridge", "weighted"))
    return replace(problem, front="path", method={})


# Each kind's share of the seeds, in percent, and its generator.
KINDS = {
    "plain": (35, None),
    "outlying": (13, outlying),
    "polynomial": (7, lambda rng: _model(rng, designs.polynomial, ones=0.4)),
    "timestamps": (7, lambda rng: _model(rng, designs.timestamps, ones=0.4)),
    "own ones": (4, lambda rng: _model(rng, designs.shifted, ones=1.0)),
    "twins": (2, lambda rng: _model(rng, designs.twins)),
    "dummy trap": (3, lambda rng: _model(rng, designs.dummies, ones=0.3)),
    "separating": (3, separating),
    "flat": (3, flat),
    "quadratic": (5, quadratic),
    "stiff": (2, stiff),
    "cox": (4, lambda rng: _mixed(rng, COX, ("none", "l1", "ridge", "some_l1"))),
    "multinomial": (4, lambda rng: _mixed(rng, ("multinomial",), ("none", "l1", "ridge", "group"))),
    "multi-task": (2, multi_task),
    "svm": (3, svm),
    "function": (1.5, function),
    "path": (1.5, path),
}


def draw(seed, kinds=tuple(KINDS)):
    rng = np.random.default_rng([seed, 1])
    shares = np.array([KINDS[kind][0] for kind in kinds])
    kind = kinds[rng.choice(len(kinds), p=shares / shares.sum())]
    tol = float(rng.choice([1e-6, 1e-2, 1e-4, 1e-10], p=[0.79, 0.07, 0.07, 0.07]))
    return replace(plain(seed) if kind == "plain" else KINDS[kind][1](rng), kind=kind, tol=tol)
