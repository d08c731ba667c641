"""The timed run: compositecd and the calibrated contenders, in alternating rounds."""

from dataclasses import replace

from benchmarks.calibration import CONTENDER
from benchmarks.contestants import OURS
from benchmarks.heat import Entry, fastest

ROUNDS = 3  # After the fit that checks accuracy, which is also the warm-up.
LONG_FIT = 0.5  # Seconds. Longer fits vary little, and get one round.


def _verified(heat, entry):
    """Check the entry's accuracy again, and tighten its tolerance if it has to."""
    tolerances = heat.describe(entry.contestant)["tolerances"]
    return heat.loosest(entry, tolerances[tolerances.index(entry.tol) if entry.tol else 0 :])


def time_entries(heat, contenders, with_ours):
    """Return the timed contenders, our entry, and our entry at the default tolerance."""
    ours = []
    if with_ours:  # First, because a lower optimum raises the bar for the peers.
        default = heat.run(Entry(OURS))
        ours = [_verified(heat, Entry(OURS)), default]
    peers = [_verified(heat, entry) for entry in contenders]

    def again(entry, lap, best=None):
        if entry.seconds is None:
            return entry
        trailing = best is not None and entry.seconds > CONTENDER * best.seconds
        return (
            heat.judge(entry) if lap and (trailing or entry.seconds > LONG_FIT) else heat.run(entry)
        )

    for lap in range(ROUNDS):
        ours = [again(entry, lap) for entry in ours]
        peers = [again(entry, lap, fastest(peers)) for entry in peers]
    return peers, *(ours or [None, None])


def with_better_times(calibrated, timed):
    """Return the calibrated entries, with any lower time that the timed run has seen."""
    seen = {entry.configuration: entry for entry in timed}

    def better(entry):
        best = fastest([entry, seen.get(entry.configuration, entry)])
        return replace(entry, seconds=best.seconds, note="") if best else entry

    return [better(entry) for entry in calibrated]
