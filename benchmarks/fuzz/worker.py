"""What each process does with a seed. A spawned process cannot import `__main__`."""

import time

from threadpoolctl import threadpool_limits

from benchmarks.fuzz.kinds import draw
from benchmarks.fuzz.trial import verdict


def one_thread():
    threadpool_limits(1)


def run(seed):
    start = time.perf_counter()
    problem = draw(seed)
    try:
        found = verdict(problem)
    except Exception as error:
        error.add_note(f"The judge failed on seed {seed}.")
        raise
    judging = time.perf_counter() - start - found.solving
    return seed, problem.kind, bool(problem.method), str(problem), found, judging
