"""The selectors, rules and helpers that the tests of named methods share."""

import attrs
import numpy as np

import compositecd as cd
from compositecd.engine.problem import Problem
from compositecd.methods.descent.method import Descent
from compositecd.smooth.base import as_objective
from compositecd.workers import Workers


@attrs.frozen
class Backwards(cd.Selector):
    def select(self, state):
        return state.n - 1 - state.iteration % state.n


@attrs.frozen
class OverRelaxed(cd.UpdateRule):
    omega: float = 1.3

    def apply(self, state, i):
        step = self.omega / state.lipschitz(i)
        state.set(i, state.prox(state.x[i] - step * state.partial(i), step, i))


class Descending(OverRelaxed):
    monotone = True


SELECTORS = [
    cd.Cyclic(),
    cd.Shuffled(),
    cd.Random(),
    cd.Random("lipschitz"),
    *(cd.Greedy(rule) for rule in ("subgradient", "lipschitz", "step", "decrease", "curvature")),
    cd.Adaptive(),
    cd.TopK(2),
    cd.Blocks(2),
    cd.Blocks(2, cd.Random(), shuffle=True),
    cd.Blocks(2, cd.Greedy()),
    cd.Blocks(3, cd.Adaptive()),
    cd.Blocks(2, Backwards()),
]
MONOTONE = [
    cd.Gradient(),
    cd.Proximal(),
    cd.Proximal(backtrack=True),
    cd.Newton(),
    cd.Exact(),
    cd.Repeat(cd.Proximal(), max_steps=3),
]


def begin(f, selector=None, update=None, acceleration=None, seed=0):
    """A run from the default start, to step through."""
    problem = Problem.of(as_objective(f), Workers())
    return Descent(selector, update, acceleration).begin(problem, problem.point(None), seed)


def step(run, updates=1):
    """x and the intercept after so many more updates."""
    goal = run.iteration + updates
    with np.errstate(all="ignore"):
        while not run.advance(goal):
            pass
    return run.problem.decode(run.point())


def quadratic(size, condition, seed=0):
    """A quadratic with these eigenvalues' ratio, and its least value."""
    rng = np.random.default_rng(seed)
    basis = np.linalg.qr(rng.standard_normal((size, size)))[0]
    Q, c = (basis * np.geomspace(1, 1 / condition, size)) @ basis.T, rng.standard_normal(size)
    return cd.Quadratic(Q, c), -0.5 * c @ np.linalg.solve(Q, c)
