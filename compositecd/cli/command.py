"""The command's options, and what it does with them."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import compositecd as cd
from compositecd.cli.references import Reader, UsageError, builtin_parts
from compositecd.extras import require
from compositecd.lab.export import TABLES
from compositecd.lab.figures.convergence import BANDS
from compositecd.lab.lineup import SELECTORS, label, numbered
from compositecd.lab.trace import MEASURES, Ending
from compositecd.problems import NAMED

_PARTS: dict[str, tuple[type, str, dict[str, Any]]] = {
    "selectors": (cd.Selector, "selector", {}),
    "updates": (cd.UpdateRule, "update rule", {}),
    "accelerations": (cd.Acceleration, "acceleration", {"none": None}),
}
_PASSED_ON = (
    "seeds",
    "accuracies",
    "resolution",
    "max_epochs",
    "max_updates",
    "max_work",
    "max_time",
)
_EXAMPLES = """\
A problem or part is written [LABEL=][FILE.py:]NAME[(ARGUMENTS)]. Problems come first.

examples:
  compositecd compare --plot wine.png
  compositecd compare lasso nnls --selectors cyclic 'greedy(lipschitz)' mine.py:Backwards
  compositecd compare quadratic --accelerations none anderson --max-epochs 5000
  compositecd compare mine.py:f --updates proximal 'SOR=mine.py:OverRelaxed(1.5)' --csv costs.csv
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="compositecd", description="Coordinate descent for f = g + h.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {cd.__version__}")
    command = parser.add_subparsers(dest="command", required=True, metavar="compare").add_parser(
        "compare",
        help="race coordinate methods, and print what each accuracy costs",
        description="Race coordinate methods, and print what each accuracy costs. With no "
        "arguments, race\ngreedy, random, cyclic and block selection on the UCI wine data.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    command.add_argument("problems", nargs="*", metavar="PROBLEM", help=", ".join(NAMED))
    add = command.add_argument_group("methods (every combination runs)").add_argument
    for option, (kind, _, extra) in _PARTS.items():
        names = ", ".join(extra | builtin_parts(kind))
        add(f"--{option}", nargs="+", action="extend", metavar="PART", help=names)
    add = command.add_argument_group("each run (by default, 100,000 epochs or 5 s)").add_argument
    add("--seeds", type=int, metavar="N", help="runs of each random method (default: 10)")
    add(
        "--accuracies", nargs="+", type=float, metavar="SHARE",
        help="shares of the first f - f* to reach (default: 1e-3 1e-6 1e-9)",
    )  # fmt: skip
    add(
        "--resolution", type=float, metavar="SHARE",
        help="the gap between checkpoints, as a share of the updates so far (default: 0.25)",
    )  # fmt: skip
    add("--max-epochs", type=float, metavar="N", help="a budget in passes over the coordinates")
    add("--max-updates", type=float, metavar="N", help="a budget in selections")
    add("--max-work", type=float, metavar="N", help="a budget in partials read")
    add("--max-time", type=float, metavar="SECONDS", help="a budget in seconds")
    add = command.add_argument_group("output").add_argument
    add("--measures", nargs="+", choices=MEASURES, default=MEASURES, help="default: all")
    add("--plot", type=Path, metavar="FILE", help="save a figure, such as a .png, .pdf or .svg")
    add("--band", choices=BANDS, help="the spread to draw (default: quartiles; for wine, std)")
    add("--csv", type=Path, metavar="FILE", help="save a table")
    add("--table", choices=TABLES, default="costs", help="which one (default: costs)")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0; 1 if every run failed; 2 for bad usage; 130 after Ctrl-C."""
    try:
        return _compare(_parser().parse_args(arguments))
    except UsageError as error:
        _say(f"compositecd: error: {' '.join(str(error).split())}", sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        if isinstance(stop, cd.Interrupted) and stop.result.traces:
            _say(str(stop.result), sys.stdout)
        _say("compositecd: interrupted", sys.stderr)
        return 130


def _compare(options: argparse.Namespace) -> int:
    _check_outputs(options.plot, options.csv)
    reader = Reader()
    problems = options.problems or ["wine"]
    settings = {name: value for name in _PASSED_ON if (value := getattr(options, name)) is not None}
    for option, description in _PARTS.items():
        if texts := getattr(options, option):
            settings[option] = _named([reader.part(text, *description) for text in texts])
    band = options.band or ("std" if problems == ["wine"] else "quartiles")
    if problems == ["wine"] and not (options.updates or options.accelerations):
        if settings.keys() <= {"seeds"}:
            settings["optimum"] = 0.0  # These runs prove it, and a solve for it would compile.
        settings = {"selectors": SELECTORS, "resolution": 0.005} | settings
        settings["updates"] = cd.Repeat(cd.Gradient(backtrack=True))
    try:
        objectives = numbered(pair for text in problems for pair in reader.objectives(text))
        report = cd.compare(objectives, **settings)
    except (TypeError, ValueError) as error:
        message = str(error).replace("max_", "--max-")
        raise UsageError(" ".join([message, *getattr(error, "__notes__", ())])) from error
    _say(report.table(options.measures), sys.stdout)
    try:
        if options.csv:
            report.to_csv(options.csv, options.table)
        if options.plot:
            report.figure(options.measures, band=band).savefig(options.plot, dpi=130)
    except OSError as error:
        raise UsageError(f"cannot save: {error}") from error
    return int(all(trace.ending is Ending.FAILED for trace in report.traces))


def _named(pairs: list[tuple[str, Any]]) -> Any:
    if not any(name for name, _ in pairs):
        return [part for _, part in pairs]
    return numbered((name or (label(part) if part else ""), part) for name, part in pairs)


def _check_outputs(plot: Path | None, table: Path | None) -> None:
    """Refuse now what would otherwise fail once the runs are over."""
    for path in filter(None, (plot, table)):
        if not path.parent.is_dir():
            raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise UsageError(f"cannot write {path}: it is a folder, or is read-only")
    if plot is not None:
        try:
            require("matplotlib", "plot").use("agg")
        except ImportError as error:
            raise UsageError(f"--plot: {error}") from error
        canvas = require("matplotlib.backend_bases", "plot").FigureCanvasBase
        formats = sorted(canvas.get_supported_filetypes())
        if plot.suffix[1:].lower() not in formats:
            raise UsageError(f"--plot {plot} must end in one of .{' .'.join(formats)}")


def _say(text: str, stream: Any) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # A reader such as `head` has had enough, but files are still to come.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
