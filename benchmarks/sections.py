"""What the scripts that time one thing against another share: a clock, a table and a command."""

import argparse
import time

import numpy as np

MOST_ROUNDS = 30


def seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def least_times(*calls, rounds=3, fill=0.3):
    """Each call's least time, over rounds that alternate between them. Warm them up first.

    Short calls get further rounds, until `fill` seconds have passed.
    """
    laps = []
    while len(laps) < rounds or (np.sum(laps) < fill and len(laps) < MOST_ROUNDS):
        laps.append([seconds(call) for call in calls])
    return np.min(laps, axis=0)


def header(title, first, second):
    print(f"\n| {title} | {first} | {second} | Ratio |\n| --- | ---: | ---: | ---: |")


def row(what, first, second):
    """Print the two figures, and return the first over the second."""
    print(f"| {what} | {_short(first)} | {_short(second)} | {first / second:.2f} |", flush=True)
    return first / second


def _short(figure):
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:#.3g}"


def summarise(ratios):
    print(f"| Geometric mean | | | {np.exp(np.mean(np.log(ratios))):.2f} |")


def main(description, *sections):
    """Run the functions that the command line names, or all of them."""
    known = {each.__name__: each for each in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(known)}; all by default")
    names = parser.parse_args().sections or known
    if not set(names) <= set(known):
        parser.error(f"sections must be among {', '.join(known)}")
    for name in names:
        known[name]()
