"""The Gauss–Southwell family: how much a coordinate or block deserves the next update."""

import math
from typing import TYPE_CHECKING

import attrs

from compositecd import jit
from compositecd.arrays import Index
from compositecd.blocks import combine, inner, norm, take

if TYPE_CHECKING:
    from compositecd.engine.state import State


@attrs.frozen
class Score(jit.Part):
    def of(self, state: State, i: Index) -> float:
        return norm(state.subgradient(i))


class _Scaled(Score):
    def of(self, state: State, i: Index) -> float:
        return norm(state.subgradient(i)) / math.sqrt(state.estimate(i))


class _Step(Score):
    def of(self, state: State, i: Index) -> float:
        return _step(state, i)


class _Mapping(Score):
    def of(self, state: State, i: Index) -> float:
        return _step(state, i) * state.estimate(i)


class _ScaledMapping(Score):
    def of(self, state: State, i: Index) -> float:
        return _step(state, i) * math.sqrt(state.estimate(i))


class _Decrease(Score):
    def of(self, state: State, i: Index) -> float:
        return _decrease(state, i, state.estimate(i))


class _LocalDecrease(Score):
    def of(self, state: State, i: Index) -> float:
        return _decrease(state, i, max(state.bend(i), 1e-10 * state.estimate(i)))


def _step(state: State, i: Index) -> float:
    here, step = take(state.x, i), 1.0 / state.estimate(i)
    there = state.prox(combine(here, -step, state.partial(i)), step, i)
    return norm(combine(there, -1.0, here))


def _decrease(state: State, i: Index, bend: float) -> float:
    here, partial = take(state.x, i), state.partial(i)
    there = state.prox(combine(here, -1.0 / bend, partial), 1.0 / bend, i)
    move = combine(there, -1.0, here)
    least, level = 0.5 * bend * inner(move, move), state.penalty.value(here, i)
    gain = level - state.penalty.value(there, i) - inner(partial, move) - least
    # Near the answer the difference of h is all rounding; on a smooth piece the gain is `least`.
    return gain if gain > 1e-13 * abs(level) else min(least, 1e-13 * abs(level))


RULES = {
    "subgradient": Score(),
    "lipschitz": _Scaled(),
    "step": _Step(),
    "decrease": _Decrease(),
    "curvature": _LocalDecrease(),
}
# With a nonconvex h, a zero subgradient can hide a jump that pays. The gradient mapping shows it.
_NONCONVEX_RULES = RULES | {"subgradient": _Mapping(), "lipschitz": _ScaledMapping()}


def score_for(rule: str, state: State) -> Score:
    return (RULES if state.whole.penalty_convex else _NONCONVEX_RULES)[rule]


def known_rule(selector: object, field: object, rule: str) -> None:
    if not isinstance(rule, str) or rule not in RULES:
        name = type(selector).__name__
        raise ValueError(f"{name}'s rule must be one of {', '.join(RULES)}, not {rule!r}")
