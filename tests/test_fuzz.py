"""A slice of the random run, and proof that its judge can catch a wrong answer."""

import numpy as np
import pytest

import compositecd as cd
from benchmarks.fuzz.judge import Judge
from benchmarks.fuzz.problems import draw
from benchmarks.fuzz.trial import FAULTS, verdict

LOSSES = ("squared", "logistic", "poisson", "huber")


def test_no_claim_is_false_and_well_posed_problems_converge():
    for seed in range(600):
        problem = draw(seed, LOSSES, methods=[{"selector": cd.Cyclic()}])
        problem.method = problem.method if problem.penalty == "l1" else {}
        outcome, note = verdict(problem, seconds=120)
        assert outcome not in FAULTS, (seed, note)
        assert outcome == "converged" or problem.method or not problem.well_posed, (seed, note)


def test_the_judge_beats_an_answer_that_is_slightly_off():
    caught = 0
    for seed in range(20):
        problem = draw(seed, ("squared",), ("l1",))
        result = cd.solve(problem.objective())
        with np.errstate(all="ignore"):
            judge = Judge(problem, 1.02 * result.x, result.intercept)
            caught += judge.gain() >= 0.9 * (judge.fun - result.fun) > 0
    assert caught >= 15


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
    problem = draw(seed)
    with cd.interpreted():
        outcome, note = verdict(problem, seconds=120)
    assert outcome == "converged" or (problem.method and outcome == "out of budget"), note
