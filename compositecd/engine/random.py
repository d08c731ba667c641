"""A generator that gives the same numbers compiled and interpreted."""

import functools
from typing import Any

import numpy as np

from compositecd import jit
from compositecd.arrays import Array

# SplitMix64 (Steele, Lea and Flood, 2014).
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_11, _27, _30, _31 = (np.uint64(bits) for bits in (11, 27, 30, 31))


def seeds(seed: Any, count: int) -> Array:
    """Independent 64-bit seeds from a user's one."""
    try:
        return np.random.SeedSequence(seed).generate_state(count, np.uint64)
    except TypeError, ValueError:
        raise ValueError(f"seed must be None or an integer from 0 up, not {seed!r}") from None


@functools.lru_cache(maxsize=64)
def _first_seed(seed: int) -> Array:
    """Remembered, since making it would take a fortieth of a tiny solve."""
    return seeds(seed, 1)


@jit.record
class Generator(jit.Record):
    """`state.rng`: the solve's own seeded source of random numbers."""

    counter: Array

    @classmethod
    def seeded(cls, seed: Any) -> Generator:
        return cls(_first_seed(seed).copy() if type(seed) is int else seeds(seed, 1))

    def random(self) -> float:
        """A uniform float in [0, 1)."""
        self.counter[0] += _STEP
        bits = self.counter[0]
        bits = (bits ^ (bits >> _30)) * _FIRST
        bits = (bits ^ (bits >> _27)) * _SECOND
        return np.int64((bits ^ (bits >> _31)) >> _11) * 2.0**-53

    def integers(self, high: int) -> int:
        """A uniform integer in [0, high)."""
        return int(self.random() * high)

    def shuffle(self, array: Array) -> None:
        """Shuffle a one-dimensional array in place."""
        for k in range(len(array) - 1, 0, -1):
            other = self.integers(k + 1)
            array[k], array[other] = array[other], array[k]
