"""Finds the optimum of a case, and the loosest accurate tolerance of each setting of each peer."""

import os
from dataclasses import replace

from benchmarks.heat import Entry, fastest

THREADS = min(2, os.cpu_count())
CONTENDER = 1.5  # A peer within this factor of the fastest is timed again in every race.
CUT_OFF = CONTENDER * THREADS  # One thread this much slower cannot contend with more threads.
# Seconds allowed until some peer is accurate. A slow peer tried first should not cost much.
OPENING_LIMITS = (2.0, 10.0, 60.0)
TIGHTER = 3  # Rungs below its own tolerance at which the leader confirms the optimum.


def _entries(peer, description, problem):
    """Return the peer's single-threaded entries."""
    if not problem.layout:
        conversions = [False]
    else:
        conversions = [True, False] if description["converts_input"] else [True]
    return [
        Entry(peer, setting, convert, threads=1)
        for setting in description["settings"]
        for convert in conversions
    ]


def _likely_fast_first(peers, problem):
    """Order the peers to bring the cut-off down early. The order does not change the outcome."""
    if problem.is_wide:
        first = ("liblinear", "glmnet") if problem.is_sparse and not problem.is_path else ()
    elif problem.model.loss == "squared" and not problem.is_sparse:
        first = ("scikit-learn",)
    else:
        first = () if problem.is_path else ("glum",)
    return sorted(peers, key=lambda peer: first.index(peer) if peer in first else len(first))


def _confirmed(heat, entry, tolerances, limit):
    """Search the ladder until a much tighter fit no longer exposes the accepted one."""
    while (result := heat.loosest(entry, tolerances, limit)).seconds is not None:
        rung = min(tolerances.index(result.tol) + TIGHTER, len(tolerances) - 1)
        heat.recall(replace(entry, tol=tolerances[rung]), max(10 * result.seconds, 1.0))
        if heat.judge(result).seconds is not None:
            break
    return result


def _sweep(heat, entries, descriptions, opening_limit, leader):
    """Try every entry, cutting it off far past the fastest so far."""
    results = []
    for entry in entries:
        description = descriptions[entry.contestant]
        limit = CUT_OFF * leader.seconds if leader else opening_limit
        result = heat.loosest(entry, description["tolerances"], limit)
        if result.seconds is not None and (not leader or result.seconds < leader.seconds):
            result = _confirmed(heat, entry, description["tolerances"], limit)
        results.append(result)
        if result.seconds is not None and description["threaded"] and THREADS > 1:
            results.append(heat.recall(replace(result, threads=THREADS), limit))
        leader = fastest([*results, *filter(None, [leader])])
    return results


def calibrate(heat, peers, problem):
    """Return an entry for each configuration of the peers, leaving the optimum in the heat."""
    descriptions = {peer: heat.describe(peer) for peer in _likely_fast_first(peers, problem)}
    entries = [e for peer, about in descriptions.items() for e in _entries(peer, about, problem)]
    results = []
    for opening_limit in OPENING_LIMITS:
        # A later peer may lower the reference, so sweep until that needs no new fit.
        fits = None
        while fits != heat.fits:
            fits, leader = heat.fits, fastest(map(heat.judge, results))
            results = _sweep(heat, entries, descriptions, opening_limit, leader)
        if fastest(results):
            break
    unable = [peer for peer, about in descriptions.items() if not about["settings"]]
    return results + [Entry(peer, note="cannot take this problem") for peer in unable]


def contenders(entries):
    """Return the entries that could be the fastest.

    Single-threaded times are also compared among themselves, and a configuration contends with
    every thread count, because a busy machine during calibration hurts threads the most.
    """
    close = []
    for group in (entries, [entry for entry in entries if entry.threads == 1]):
        if best := fastest(group):
            close += [e for e in group if e.seconds and e.seconds <= CONTENDER * best.seconds]
    kept = {(entry.contestant, entry.setting, entry.convert) for entry in close}
    return [e for e in entries if (e.contestant, e.setting, e.convert) in kept]
