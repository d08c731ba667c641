"""Parts as users write them, for the tests of objectives."""

import math

import attrs
import numpy as np

import compositecd as cd


def part(base, **members):
    """An instance of a new subclass. Functions become methods that ignore `self`."""

    def method(function):
        return lambda self, *arguments: function(*arguments)

    body = {name: method(each) if callable(each) else each for name, each in members.items()}
    return attrs.frozen(type("Mine", (base,), body))()


def by_value(function):
    return part(cd.Penalty, value=lambda x, i: function(x))


def regression(rows=30, columns=6, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.standard_normal((rows, columns)) + 0.7 * rng.standard_normal((rows, 1))
    return A, A[:, :3] @ [2.0, -1.5, 0.7] + 0.5 * rng.standard_normal(rows)


@attrs.frozen
class Chain(cd.Smooth):
    """weight·Σ √(1 + (xᵢ₊₁ − xᵢ)²), which keeps the differences."""

    size: int
    weight: float
    jumps: np.ndarray = None

    def start(self, x):
        return attrs.evolve(self, jumps=np.diff(x, prepend=x[0], append=x[-1]))

    def value(self, x):
        total = 0.0
        for k in range(1, self.size):
            total += math.hypot(1.0, self.jumps[k])
        return self.weight * total

    def partial(self, x, i):
        left, right = self.jumps[i], self.jumps[i + 1]
        return self.weight * (left / math.hypot(1.0, left) - right / math.hypot(1.0, right))

    def moved(self, x, i, delta):
        if i > 0:
            self.jumps[i] += delta
        if i < self.size - 1:
            self.jumps[i + 1] -= delta


@attrs.frozen
class ConvexChain(Chain):
    convex = True
    lower_bound = 0.0

    def lipschitz(self, i):
        return 2.0 * self.weight
