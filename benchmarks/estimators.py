"""What `fit` costs beyond `solve` on the same objective: `python -m benchmarks.estimators`."""

import time

import compositecd as cd
from benchmarks.cases import Case
from compositecd import estimators

CASES = [
    Case("lasso", "wide", (500, 20000), 0.05),
    Case("lasso", "tall", (200000, 50), 0.01),
    Case("lasso", "tall", (50000, 200), 0.01, layout="dataframe"),
    Case("lasso", "wide", (500, 20000), 0.05, layout="dataframe"),
    Case("lasso", "text", (10000, 30000), 0.05, layout="csr"),
    Case("logistic", "tall", (500000, 20), 0.01, layout="c_order"),
    Case("logistic", "wide", (500, 20000), 0.05, layout="float32"),
]


def least_times(*calls, seconds=0.6):
    """Alternates the calls, so that a slow spell falls on all of them."""
    times = [[] for _ in calls]
    while len(times[0]) < 4 or sum(times[0][1:]) < seconds / len(calls):
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def solve_and_fit(case):
    problem = case.problem()
    X, y, strength = problem.given(), problem.y, problem.strengths[0]
    loss, model = cd.Squared(), estimators.Lasso(strength)
    if case.model == "logistic":
        C = problem.inverse_strength(strength)
        loss, model = cd.Logistic(), estimators.LogisticRegression(C=C, l1_ratio=1.0)
    return least_times(
        lambda: cd.solve(cd.LinearModel(X, y, loss, intercept=True) + cd.L1(strength)),
        lambda: model.fit(X, y),
    )


def main():
    print("| Case | `solve` ms | `fit` ms | Extra |\n| --- | ---: | ---: | ---: |")
    for case in CASES:
        solve, fit = solve_and_fit(case)
        print(f"| {case.name} | {1e3 * solve:.1f} | {1e3 * fit:.1f} | {fit / solve - 1:.0%} |")


if __name__ == "__main__":
    main()
