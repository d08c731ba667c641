"""The table, the summary, the JSON file and the plot of a race."""

import json
import os
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.cases import PATH, Case
from benchmarks.heat import Entry, fastest

HEADER = (
    "| Case | Fastest peer | Its setting | Its ms | Our ms | Our tol | Speed-up | Default ms |\n"
    "| --- | --- | --- | ---: | ---: | ---: | ---: | ---: |"
)
NOT_SAME_RUN = "NOT A SAME-RUN COMPARISON: the peers' times come from the calibration cache."


@dataclass(frozen=True)
class Outcome:
    """How a case went. `peers` set the ratio; `calibrated` also holds those not timed again."""

    case: Case
    peers: list[Entry]
    calibrated: list[Entry]
    ours: Entry | None = None
    default: Entry | None = None

    def speed_up(self, entry):
        peer = fastest(self.peers)
        return peer.seconds / entry.seconds if peer and entry and entry.seconds else None

    @property
    def ratio(self):
        return self.speed_up(self.ours)


def _milliseconds(entry):
    if entry is None:
        return "-"
    if entry.seconds is None:
        return entry.note
    return f"{1e3 * entry.seconds:.{0 if entry.seconds >= 0.1 else 2}f}"


def _setting(entry):
    parts = (
        entry.setting != "default" and entry.setting,
        entry.convert and "converted",
        entry.threads > 1 and f"{entry.threads} threads",
        entry.tol and f"tol {entry.tol:.0e}",
    )
    return ", ".join(filter(None, parts))


def row(outcome):
    peer, ours = fastest(outcome.peers), outcome.ours
    cells = (
        outcome.case.name + ("*" if outcome.case.held_out else ""),
        peer.contestant if peer else "none was accurate",
        _setting(peer) if peer else "-",
        _milliseconds(peer),
        _milliseconds(ours),
        f"{ours.tol:.0e}" if ours else "-",
        f"{outcome.ratio:.2f}x" if outcome.ratio else "-",
        _milliseconds(outcome.default),
    )
    return f"| {' | '.join(cells)} |"


def _groups(outcomes):
    groups = {"all": outcomes}
    for label in (
        lambda case: case.shape,
        lambda case: case.level == PATH and "paths",
        lambda case: case.model,
        lambda case: case.layout,
        lambda case: case.file and "real data",
        lambda case: case.held_out and "held out (*)",
    ):
        for outcome in outcomes:
            if name := label(outcome.case):
                groups.setdefault(name, []).append(outcome)
    return groups


def _means(rated):
    yield "| Cases | Count | Geometric mean | Worst | Mean at our default tol |"
    yield "| --- | ---: | ---: | ---: | ---: |"
    for name, group in _groups(rated).items():
        ratios = [outcome.ratio for outcome in group]
        defaults = [outcome.speed_up(outcome.default) for outcome in group]
        default = f"{geometric_mean(defaults):.2f}x" if all(defaults) else "-"
        mean = geometric_mean(ratios)
        yield f"| {name} | {len(group)} | {mean:.2f}x | {min(ratios):.2f}x | {default} |"


def summary(outcomes, missing):
    """Return the means, the worst case, every loss, and whatever could not be compared."""
    rated = sorted((outcome for outcome in outcomes if outcome.ratio), key=lambda o: o.ratio)
    lines = [*_means([outcome for outcome in outcomes if outcome.ratio]), ""] if rated else []

    def listed(label, chosen):
        names = ", ".join(f"{o.case.name} ({o.ratio:.2f}x)" for o in chosen)
        lines.append(f"- {label}: {names or 'none'}")

    if rated:
        listed("Worst case", rated[:1])
        listed("Losses", [outcome for outcome in rated if outcome.ratio < 1])
        listed("Wins under 1.5x", [outcome for outcome in rated if 1 <= outcome.ratio < 1.5])
    for outcome in outcomes:
        if outcome.ours and outcome.ours.seconds is None:
            lines.append(
                f"- FAILED, left out of the means: {outcome.case.name}: {outcome.ours.note}"
            )
        elif not fastest(outcome.peers):
            lines.append(f"- No peer to compare with: {outcome.case.name}")
    lines += [f"- Missing: {name} ({reason})" for name, reason in missing.items()]
    return "\n".join(lines)


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return f"{next(models, platform.machine())}, {os.cpu_count()} cores, {platform.system()}"


def _plot(outcomes, file, title):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.5 + 0.17 * len(outcomes)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{o.case.name} ({fastest(o.peers).contestant})" for o in outcomes]
    ratios = [outcome.ratio for outcome in outcomes]
    colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
    axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set(xlabel="Speed-up over the fastest peer", ylim=(len(outcomes), -1))
    axes.tick_params(axis="y", labelsize=7)
    axes.grid(axis="x", alpha=0.3)
    figure.suptitle(title, fontsize=9)
    figure.savefig(file, dpi=130)


def write(stem, outcomes, versions, missing, same_run):
    """Write the table, the JSON and the plot to `stem` plus .md, .json and .png."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    title = hardware() if same_run else NOT_SAME_RUN
    software = ", ".join(f"{name} {version}" for name, version in versions.items())
    table = "\n".join([HEADER, *map(row, outcomes)])
    Path(f"{stem}.md").write_text(
        f"{title}\n{software}\n\n{summary(outcomes, missing)}\n\n{table}\n"
    )
    record = {
        "hardware": hardware(),
        "same_run": same_run,
        "versions": versions,
        "missing": missing,
        "cases": [{"name": o.case.name, "ratio": o.ratio, **asdict(o)} for o in outcomes],
    }
    Path(f"{stem}.json").write_text(json.dumps(record, indent=1, default=lambda file: file.name))
    if rated := [outcome for outcome in outcomes if outcome.ratio]:
        _plot(rated, f"{stem}.png", title)
