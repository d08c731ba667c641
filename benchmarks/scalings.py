"""Checks each row of docs/scalings.md by running the peer: `python -m benchmarks.scalings`.

It prints the largest difference between the two fits' coefficients, and fails if one is large.
"""

import itertools
import sys

import numpy as np
import skglm
from liblinear import liblinearutil
from sklearn import linear_model as sk
from sklearn import svm

import compositecd as cd
from benchmarks.contestants.glmnet import _Session
from compositecd.estimators import LinearSVC

AGREEMENT = 1e-5
n, p, s, r, C = 120, 6, 0.04, 0.3, 0.2
rng = np.random.default_rng(0)
X = rng.standard_normal((n, p)) * np.linspace(0.5, 2, p) + 0.2
z = X @ [1, -0.6, 0.3, 0, 0, 0.1] + rng.standard_normal(n)
y, tasks = 3 * z + 1, np.column_stack([z, X[:, 1] - z])
signs, classes = np.sign(z), np.digitize(z, [-0.5, 0.8])
counts, amounts = rng.poisson(np.exp(z / 3)), np.exp(z / 3)
survival = np.column_stack([np.ceil(5 * np.exp(-z / 2)), rng.random(n) < 0.8])
w, v = rng.uniform(0.5, 3, n), rng.uniform(0.5, 3, p)
ONES = np.column_stack([X, np.ones(n)])


def ours(y, loss, h, X=X, **options):
    g = cd.LinearModel(X, y, loss, **{"intercept": True, **options})
    return cd.solve(g + h, tol=1e-12).x


def glmnet_rows():
    session = _Session()
    session.call("hold_dense()", X.shape, X)

    def glmnet(y, options, *vectors):
        call = f"""
            y <- matrix(receive(), nrow(X)); if (ncol(y) == 2) colnames(y) <- c("time", "status")
            b <- glmnet(X, drop(y), lambda = {s}, {options},
                        control = list(thresh = 1e-20, maxit = 1e8))$beta
            if (is.list(b)) sapply(b, as.numeric) else as.numeric(b)"""
        return session.call(call, y, *vectors).reshape(-1, p).T.squeeze()

    raw, net = "standardize = FALSE", cd.ElasticNet(s, r)
    yield "gaussian", glmnet(y, "alpha = 1"), ours(y, cd.Squared(), cd.L1(s), standardize=True)
    h = cd.L1(s * r) + cd.L2(s * (1 - r) / y.std())
    yield "gaussian, alpha", glmnet(y, f"alpha = {r}, {raw}"), ours(y, cd.Squared(), h)
    shift = X[:, 5] - 2
    for weights, intercept, offset in itertools.product((np.ones(n), w), (1, 0), (0 * y, shift)):
        options = f"alpha = {r}, weights = receive(), offset = receive(), intercept = {intercept}"
        left = y - offset - intercept * np.average(y - offset, weights=weights)
        h = cd.L1(s * r) + cd.L2(s * (1 - r) / np.sqrt(np.average(left**2, weights=weights)))
        model = {"weights": weights, "offset": offset, "intercept": bool(intercept)}
        name = f"sigma, {weights is w:d} weights, {intercept} intercept, {offset is shift:d} offset"
        fit = glmnet(y, options, weights, offset)
        yield name, fit, ours(y, cd.Squared(), h, standardize=True, **model)
    for family, target, loss in [
        ("binomial", signs, cd.Logistic()),
        ("poisson", counts, cd.Poisson()),
        ("multinomial", classes, cd.Multinomial()),
    ]:
        yield family, glmnet(target, f'"{family}", alpha = {r}, {raw}'), ours(target, loss, net)
    fit = glmnet(classes, f'"multinomial", type.multinomial = "grouped", {raw}')
    yield "grouped", fit, ours(classes, cd.Multinomial(), cd.GroupL2(s))
    yield (
        "mgaussian",
        glmnet(tasks, f'"mgaussian", {raw}'),
        ours(tasks, cd.Squared(), cd.GroupL2(s)),
    )
    for ties in ("breslow", "efron"):
        fit = glmnet(survival, f'"cox", alpha = {r}, cox.ties = "{ties}", {raw}')
        yield f"cox, {ties}", fit, ours(survival, cd.Cox(ties), net, intercept=False)
    fit = glmnet(y, "weights = receive()", w)
    yield "weights", fit, ours(y, cd.Squared(), cd.L1(s), weights=w, standardize=True)
    fit = glmnet(y, f"penalty.factor = receive(), {raw}", v)
    yield "penalty.factor", fit, ours(y, cd.Squared(), cd.L1(s, v / v.mean()))


def scikit_learn_rows():
    exact = {"tol": 1e-12, "max_iter": 100_000}
    saga = {"C": C, "l1_ratio": r, "solver": "saga", **exact}
    net = cd.ElasticNet(1 / (C * w.sum()), r)
    for model, target, loss, h in [
        (sk.Lasso(s, **exact), y, cd.Squared(), cd.L1(s)),
        (sk.ElasticNet(s, l1_ratio=r, **exact), y, cd.Squared(), cd.ElasticNet(s, r)),
        (sk.Ridge(9.0), y, cd.Squared(), cd.L2(9.0 / w.sum())),
        (sk.MultiTaskLasso(s, **exact), tasks, cd.Squared(), cd.GroupL2(s)),
        (sk.LogisticRegression(**saga), signs, cd.Logistic(), net),
        (sk.LogisticRegression(**saga), classes, cd.Multinomial(), net),
        (sk.PoissonRegressor(alpha=s, **exact), counts, cd.Poisson(), cd.L2(s)),
        (sk.GammaRegressor(alpha=s, **exact), amounts, cd.Gamma(), cd.L2(s)),
        (sk.TweedieRegressor(power=1.4, alpha=s, **exact), counts, cd.Tweedie(1.4), cd.L2(s)),
    ]:
        fit = model.fit(X, target, sample_weight=w).coef_.T.squeeze()
        yield type(model).__name__, fit, ours(target, loss, h, weights=w)
    fit = svm.LinearSVC(C=C, **exact).fit(X, signs).coef_[0]
    h = cd.L2(1 / (C * n))
    yield "LinearSVC", fit, ours(signs, cd.SquaredHinge(), h, ONES, intercept=False)[:p]
    fit = svm.LinearSVC(C=C, **exact).fit(X, signs, sample_weight=w).coef_[0]
    own = ours(signs, cd.SquaredHinge(), cd.L2(1 / (C * w.sum())), ONES, intercept=False, weights=w)
    yield "LinearSVC, weights", fit, own[:p]


def liblinear_rows():
    def train(options, y=signs):
        return np.array(liblinearutil.train(y, X, f"{options} -c {C} -e 1e-9 -q").get_decfun()[0])

    l1, l2 = cd.L1(1 / (C * n)), cd.L2(1 / (C * n))
    for solver, loss, h in [
        (0, cd.Logistic(), l2), (7, cd.Logistic(), l2), (6, cd.Logistic(), l1),
        (1, cd.SquaredHinge(), l2), (2, cd.SquaredHinge(), l2), (5, cd.SquaredHinge(), l1),
    ]:  # fmt: skip
        yield f"-s {solver}", train(f"-s {solver}"), ours(signs, loss, h, intercept=False)
    hinge = LinearSVC(C=C, loss="hinge", fit_intercept=False, tol=1e-12).fit(X, signs)
    yield "-s 3", train("-s 3"), hinge.coef_[0]
    yield "-B 1", train("-s 0 -B 1"), ours(signs, cd.Logistic(), l2, ONES, intercept=False)[:p]
    yield "-B 1 -R", train("-s 0 -B 1 -R"), ours(signs, cd.Logistic(), l2)
    for first, other in [(0, 1), (1, 0), (-1, 1), (1, -1), (2, 1)]:
        labels = np.where(signs == signs[0], first, other)
        positive = 1 if {first, other} == {-1, 1} else first
        own = ours(labels == positive, cd.Logistic(), l2, intercept=False)
        assert liblinearutil.train(labels, X, "-q").get_labels()[0] == positive
        yield f"labels {first}, then {other}", train("-s 0", labels), own


def skglm_rows():
    exact = {"tol": 1e-10, "max_iter": 1000}

    sizes, lists = [1, 3, 2], [[0, 4], [5, 1, 2], [3]]
    labels = np.repeat(range(len(sizes)), sizes)

    def general(datafit, solver=skglm.solvers.AndersonCD):
        return skglm.GeneralizedLinearEstimator(
            datafit, skglm.penalties.L1(s), solver(fit_intercept=True, **exact)
        )

    for model, target, loss, h in [
        (skglm.Lasso(s, **exact), y, cd.Squared(), cd.L1(s)),
        (skglm.WeightedLasso(s, v, **exact), y, cd.Squared(), cd.L1(s, v)),
        (skglm.ElasticNet(s, r, **exact), y, cd.Squared(), cd.ElasticNet(s, r)),
        (skglm.GroupLasso(2, s, **exact), y, cd.Squared(), cd.GroupL2(s, 2)),
        (skglm.GroupLasso(sizes, s, **exact), y, cd.Squared(), cd.GroupL2(s, labels)),
        (skglm.GroupLasso(lists, s, **exact), y, cd.Squared(), cd.GroupL2(s, lists)),
        (skglm.MCPRegression(0.3, 9.0, **exact), y, cd.Squared(), cd.MCP(0.3, 9.0)),
        (skglm.SparseLogisticRegression(s, **exact), signs, cd.Logistic(), cd.L1(s)),
        (general(skglm.datafits.Huber(1.5)), y, cd.Huber(1.5), cd.L1(s)),
        (
            general(skglm.datafits.Poisson(), skglm.solvers.ProxNewton),
            counts,
            cd.Poisson(),
            cd.L1(s),
        ),
    ]:
        fit = model.fit(X, target.astype(float)).coef_.ravel()
        yield f"{type(model).__name__}, {loss}", fit, ours(target, loss, h)


def main():
    agreed = True
    for rows in (glmnet_rows, scikit_learn_rows, liblinear_rows, skglm_rows):
        for name, theirs, own in rows():
            peer, difference = rows.__name__.removesuffix("_rows"), np.abs(theirs - own).max()
            print(f"{peer:13}{name:46}{difference:.0e}", flush=True)
            agreed &= difference <= AGREEMENT
    return 0 if agreed else f"some coefficients differ by over {AGREEMENT:g}"


if __name__ == "__main__":
    sys.exit(main())
