"""When each rule wins: `python -m benchmarks.selection`.

It prints the tables of docs/choosing.md: the median cost to a millionth of the first f − f*.
"""

import numpy as np

import compositecd as cd
from compositecd.lab.tables import rounded

ACCURACY = 1e-6
SETTINGS = {"seeds": 3, "accuracies": ACCURACY, "max_time": 1.0}

SELECTION = {
    "Cyclic": cd.Cyclic(),
    "Shuffled": cd.Shuffled(),
    "Random": cd.Random(),
    "Random, Lipschitz": cd.Random("lipschitz"),
    "Adaptive": cd.Adaptive(),
    "Greedy": cd.Greedy(),
    "Greedy, Lipschitz": cd.Greedy("lipschitz"),
    "TopK(8)": cd.TopK(8),
    "Blocks(8)": cd.Blocks(8),
    "Cyclic + Anderson": (cd.Cyclic(), cd.Anderson()),
    "Random + Nesterov": (cd.Random(), cd.Nesterov()),
}
UPDATES = {
    "Proximal": cd.Proximal(),
    "Proximal, backtracking": cd.Proximal(backtrack=True),
    "Repeat(Proximal)": cd.Repeat(cd.Proximal()),
    "Newton": cd.Newton(),
    "Exact": cd.Exact(),
    "Subgradient": cd.Subgradient(),
    "Blocks(8) + Proximal": cd.Blocks(8),
    "Blocks(8) + Newton": (cd.Blocks(8), cd.Newton()),
}


def clustered(blocks=25, size=8):
    """A quadratic whose coordinates are tightly coupled within each block, and loosely between."""
    rng, n = np.random.default_rng(0), blocks * size
    A = np.repeat(rng.standard_normal((4 * n, blocks)), size, axis=1)
    A += 0.1 * rng.standard_normal(A.shape)
    Q = A.T @ A / len(A)
    return cd.Quadratic(Q, -Q @ rng.standard_normal(n))


def poisson(rows=500, columns=40):
    """An L1 Poisson regression, whose curvature has no bound."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    y = rng.poisson(np.exp(X[:, :5] @ np.full(5, 0.4)))
    return cd.LinearModel(X, y, cd.Poisson(), intercept=True) + cd.L1(0.02)


def show(report, measure):
    """A Markdown table with each problem's winner in bold, and a dash for the unfinished."""
    costs = {
        method: [np.median(report.cost(method, ACCURACY, measure, each)) for each in report.optima]
        for method in report.methods
    }
    least = np.min(list(costs.values()), axis=0)
    print(f"\n| {measure.capitalize()} | {' | '.join(report.optima)} |")
    print("| --- |" + " ---: |" * len(least))
    for method, row in costs.items():
        cells = ["–" if cost == np.inf else rounded(cost, measure) for cost in row]
        cells = [f"**{c}**" if won else c for c, won in zip(cells, row == least, strict=True)]
        print(f"| {method} | {' | '.join(cells)} |")


def main():
    named = {name: build() for name, build in cd.problems.NAMED.items() if name != "wine"}
    problems = named | {"clustered": clustered()}
    selection = cd.compare(problems, methods=SELECTION, **SETTINGS)
    for measure in ("updates", "work", "seconds"):
        show(selection, measure)
    problems = {name: problems[name] for name in ("wine-l1", "lasso", "clustered")}
    updates = cd.compare(problems | {"poisson": poisson()}, methods=UPDATES, **SETTINGS)
    for measure in ("updates", "seconds"):
        show(updates, measure)


if __name__ == "__main__":
    main()
