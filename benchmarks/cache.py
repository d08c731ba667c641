"""Calibrations on disk, keyed by the case, its data and the versions of its peers."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from benchmarks.heat import Entry

FOLDER = Path(__file__).parent / ".cache"


@dataclass(frozen=True)
class Calibration:
    versions: dict[str, str]
    reference: list[float]
    entries: list[Entry]


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _stem(case, problem):
    # Rounded, because the last digits depend on the BLAS.
    summary = [problem.largest, problem.strengths.sum(), np.abs(problem.y).sum()]
    return f"{case.name}.{_digest([f'{value:.9g}' for value in summary])}"


def _read(file):
    fields = json.loads(file.read_text())
    return Calibration(**fields | {"entries": [Entry(**entry) for entry in fields["entries"]]})


def load(case, problem, versions):
    file = FOLDER / f"{_stem(case, problem)}.{_digest(versions)}.json"
    return _read(file) if file.exists() else None


def load_fullest(case, problem):
    """Return the latest calibration with the most peers, whatever is installed now."""
    files = sorted(FOLDER.glob(f"{_stem(case, problem)}.*.json"), key=lambda f: -f.stat().st_mtime)
    return max(map(_read, files), key=lambda found: len(found.versions), default=None)


def save(case, problem, calibration):
    file = FOLDER / f"{_stem(case, problem)}.{_digest(calibration.versions)}.json"
    partial = file.with_suffix(".partial")  # Another run may be reading.
    partial.write_text(json.dumps(asdict(calibration)))
    partial.replace(file)
