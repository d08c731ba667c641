"""The small objectives that selectors and update rules are tried on, smallest first."""

import functools
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from compositecd.objective import Objective
from compositecd.penalties.elastic import L1, L2, Box, ElasticNet
from compositecd.penalties.groups import GroupL2
from compositecd.smooth.base import as_objective
from compositecd.smooth.losses.classification import Logistic
from compositecd.smooth.losses.log_link import Poisson
from compositecd.smooth.model import LinearModel
from compositecd.smooth.quadratic import Quadratic
from compositecd.solve import solve

Written = tuple[Any, str]
"""A part, and the code that makes it."""


@attrs.frozen(eq=False, slots=False)
class Case:
    f: Objective
    text: str

    @functools.cached_property
    def minimum(self) -> float:
        return solve(self.f, tol=1e-9).fun


@functools.cache
def standard() -> tuple[Case, ...]:
    """Each has a minimiser and curvatures near 1, so that any sensible fixed step works."""
    return tuple(
        Case(as_objective(g if h is None else g + h), g_text + (h_text and f" + {h_text}"))
        for size in (1, 2, 5)
        for (g, g_text), (h, h_text) in _pairs(size, np.random.default_rng(size))
    )


def _pairs(size: int, rng: np.random.Generator) -> Iterator[tuple[Written, Written]]:
    def rounded(array: Any) -> Any:
        return np.round(array, 2).tolist()

    X = rng.standard_normal((size + 3, size)) + 0.4 * rng.standard_normal((size + 3, 1))
    X *= rng.uniform(0.7, 1.2, size) / np.sqrt(np.mean(X**2, axis=0))
    z = X @ np.resize([0.7, -0.5], size) + 0.3 * rng.standard_normal(len(X))
    Q = 0.6 * X.T @ X / len(X) + 0.4 * np.eye(size)
    quadratic = _write(Quadratic, rounded(Q), rounded(np.resize([-1.0, 0.8, 0.1], size)))
    squares = _write(LinearModel, rounded(X), rounded(z), intercept=True)
    logistic = _write(LinearModel, rounded(X), (z > np.median(z)).astype(int).tolist(), Logistic())
    poisson = _write(LinearModel, rounded(X), np.round(np.exp(z)).astype(int).tolist(), Poisson())
    yield quadratic, (None, "")
    yield quadratic, _write(L1, 0.3)
    if size > 1:
        yield quadratic, _write(Box, -0.25, 2.0)
        yield squares, _write(ElasticNet, 0.2, 0.5)
        yield logistic, _write(L2, 0.2)
        yield poisson, _write(L2, 0.3)
    if size > 2:
        yield quadratic, _write(GroupL2, 0.3, 2)


def _write(cls: type, *arguments: Any, **options: Any) -> Written:
    words = [
        repr(each) if isinstance(each, list | float | int) else f"cd.{each!r}" for each in arguments
    ]
    words += [f"{name}={value!r}" for name, value in options.items()]
    return cls(*arguments, **options), f"cd.{cls.__name__}({', '.join(words)})"
