"""Parts as a user would write them, with nothing that is optional."""

import math

import attrs
import numpy as np

import compositecd as cd


@attrs.frozen
class MyCyclic(cd.Selector):
    def select(self, state):
        return state.iteration % state.n


@attrs.frozen
class MyProximal(cd.UpdateRule):
    def apply(self, state, i):
        step = 1.0 / state.lipschitz(i)
        state.set(i, state.prox(state.x[i] - step * state.partial(i), step, i))


@attrs.frozen
class MyLogistic(cd.Loss):
    def value(self, z, y):
        return max(-y * z, 0.0) + math.log1p(math.exp(-abs(z)))

    def derivative(self, z, y):
        return -y / (1.0 + math.exp(y * z))


@attrs.frozen
class MyBoundedLogistic(MyLogistic):
    """With the bound that makes a named method take the same steps as on the built-in loss."""

    def max_curvature(self):
        return 0.25


@attrs.frozen
class L1ByValue(cd.Penalty):
    strength: float

    def value(self, x, i):
        return self.strength * abs(x)


@attrs.frozen
class MyL1(L1ByValue):
    def prox(self, v, step, i):
        return v - min(max(v, -step * self.strength), step * self.strength)


@attrs.frozen
class BerhuByValue(cd.Penalty):
    """|x| up to 1, and a parabola beyond."""

    strength: float

    def value(self, x, i):
        return self.strength * (abs(x) if abs(x) <= 1.0 else 0.5 * (x * x + 1.0))


@attrs.frozen
class Berhu(BerhuByValue):
    def prox(self, v, step, i):
        cut = step * self.strength
        return v - min(max(v, -cut), cut) if abs(v) <= 1.0 + cut else v / (1.0 + cut)


@attrs.frozen
class MyGroupL2(cd.GroupPenalty):
    """Unlike the others, it declares what the built-in one does."""

    strength: float
    groups: object

    proportional = nonnegative = True

    def value(self, x, i):
        return self.strength * math.sqrt(np.dot(x, x))

    def prox(self, v, step, i):
        length, cut = math.sqrt(np.dot(v, v)), step * self.strength
        return v * (1.0 - cut / length if length > cut else 0.0)

    def radii(self, count):
        return np.full(count, self.strength)


@attrs.frozen
class MyBackwards(cd.Selector):
    def select(self, state):
        return state.n - 1 - state.iteration % state.n
