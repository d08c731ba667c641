"""Parts as a user would write them, with nothing that is optional."""

import math

import attrs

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
