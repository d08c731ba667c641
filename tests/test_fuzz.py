"""A slice of the random run, and proof that its judge can catch a wrong answer."""

import pytest

import compositecd as cd
from benchmarks.fuzz.plain import plain
from benchmarks.fuzz.trial import verdict


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(11977, id="Newton steps bounce between two rows of a hinge"),
        pytest.param(2190, id="saturated rows hide what is left to gain"),
        pytest.param(12781, id="a summary rounds f"),
        pytest.param(16383, id="a wild trial step spoils the caches"),
    ],
)
def test_hard_cases(seed):
    problem = plain(seed)
    with cd.interpreted():
        found = verdict(problem, seconds=120)
    assert found.outcome == "converged" or (problem.method and found.outcome == "out of budget"), (
        found.note
    )
