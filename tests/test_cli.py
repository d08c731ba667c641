"""The command."""

import csv
import io
import os
import subprocess
import sys

import pytest

import compositecd as cd
from compositecd.cli import main
from compositecd.cli.references import Reader

MINE = """
import attrs
import compositecd as cd
from beside_mine import SIZE

@attrs.frozen
class Backwards(cd.Selector):
    def select(self, state): return state.n - 1 - state.iteration % state.n

@attrs.frozen
class OverRelaxed(cd.UpdateRule):
    omega: float = 1.3
    def apply(self, state, i):
        step = self.omega / state.lipschitz(i)
        state.set(i, state.prox(state.x[i] - step * state.partial(i), step, i))

class Impatient(cd.Selector):
    def select(self, state): raise KeyboardInterrupt

f = cd.problems.quadratic(SIZE, condition=10).smooth
def both(): return {"plain": f, "sparse": f + cd.L1(0.01)}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "beside_mine.py").write_text("SIZE = 4")
    (tmp_path / "broken.py").write_text("x = 1\nraise RuntimeError('one\\ntwo')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def run(line):
    with cd.interpreted():
        return main(["compare", *line.split()])


def test_the_default_is_the_wine_experiment(folder, capsys):
    assert main(["compare", "--plot", "wine.png", "--csv", "wine.csv", "--table", "summary"]) == 0
    out = capsys.readouterr().out
    assert "no minimiser" in out and "converged" not in out.lower()
    assert "Repeat(Gradient(backtrack=True))" in out
    assert (folder / "wine.png").read_bytes().startswith(b"\x89PNG")
    with open("wine.csv", newline="") as file:
        rows = {row["method"]: row for row in csv.DictReader(file) if row["measure"] == "updates"}
    runs = {name: row["reached"] for name, row in rows.items()}
    assert runs == {"Greedy": "1", "Random": "10", "Cyclic": "1", "Blocks(4)": "1"}
    assert 2 * float(rows["Greedy"]["median"]) < float(rows["Random"]["lower"])


def test_problems_and_parts_from_a_file(folder):
    line = (
        "mine.py:both small=graph(5) --selectors random mine.py:Backwards --seeds 2 --updates "
        "proximal SOR=mine.py:OverRelaxed(1.5) --max-updates 2e1 --accuracies 0.1 "
        "--csv out.csv --table curves --plot out.svg --measures work"
    )
    assert run(line) == 0
    with open("out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["problem"] for row in rows} == {"plain", "sparse", "small"}
    assert {(row["method"], row["seed"]) for row in rows} == {
        (f"{selector} + {rule}", seed)
        for selector, seed in [("Random", "0"), ("Random", "1"), ("Backwards", "")]
        for rule in ("Proximal", "SOR")
    }
    assert max(int(row["updates"]) for row in rows) <= 20
    assert "Performance profile" in (folder / "out.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("greedy", cd.Greedy()),
        ("Greedy('step')", cd.Greedy("step")),
        ("topk(2, rule=subgradient)", cd.TopK(2)),
        ("repeat(gradient(step=0.1), max_steps=5)", cd.Repeat(cd.Gradient(0.1), max_steps=5)),
        ("repeat(Subgradient)", cd.Repeat(cd.Subgradient())),
        ("blocks([[0, 1], [2]], order=random)", cd.Blocks([[0, 1], [2]], cd.Random())),
    ],
)
def test_parts_take_arguments(text, part):
    kind = cd.Selector if isinstance(part, cd.Selector) else cd.UpdateRule
    assert repr(Reader().part(text, kind, "part", {})[1]) == repr(part)


def test_a_files_part_goes_inside_a_built_in_one():
    _, part = Reader().part("blocks(2, order='mine.py:Backwards')", cd.Selector, "part", {})
    assert type(part.order).__name__ == "Backwards"


def test_a_refused_method_is_a_row_and_only_all_failing_is_an_error(capsys):
    assert run("mine.py:f --selectors random --seeds 1 --accelerations none anderson") == 0
    assert "Anderson failed: ValueError" in capsys.readouterr().out
    assert run("mine.py:f --selectors random --seeds 1 --accelerations anderson") == 1


def test_files_are_saved_though_the_tables_reader_has_gone(folder, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert run("mine.py:f --selectors cyclic --csv out.csv") == 0
    assert "Cyclic" in (folder / "out.csv").read_text("utf-8")


def test_ctrl_c_prints_what_has_finished(capsys):
    assert run("mine.py:f --selectors cyclic mine.py:Impatient") == 130
    out, err = capsys.readouterr()
    assert "Cyclic" in out and "interrupted" in err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("beer", "unknown problem 'beer': use wine, wine-l1, lasso"),
        ("--selectors proximal", "unknown selector 'proximal'"),
        ("--selectors blocks", "cannot build blocks: TypeError"),
        ("--selectors greedy(best)", "rule must be one of"),
        ("--selectors blocks(1+1)", "neither a literal nor a part"),
        ("--selectors blocks(2,order=nope())", "there is no part nope"),
        ("--selectors blocks(2))", "SyntaxError"),
        ("--updates mine.py:Backwards", "must be a cd.UpdateRule"),
        ("mine.py:SIZE", "must give an objective"),
        ("mine.py:g", "mine.py does not define g"),
        ("absent.py:f", "there is no file absent.py"),
        ("broken.py:f", "cannot run broken.py: line 2: RuntimeError: one two"),
        ("--seeds 0", "seeds must be at least 1"),
        ("--seeds many", "invalid int value"),
        ("--max-updates 0.5", "--max-updates must be a whole number"),
        ("--plot wine.docx", "must end in one of"),
        ("--plot absent/wine.png", "there is no folder absent"),
        ("--csv .", "it is a folder"),
        ("--nope", "unrecognized arguments"),
    ],
)
def test_errors_are_one_line_and_come_before_any_run(line, message, capsys):
    assert run(line) == 2
    out, err = capsys.readouterr()
    assert out == "" and err.count("\n") == 1 and message in err


def test_a_missing_matplotlib_is_found_before_the_run(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setattr(cd, "compare", None)
    assert run("--plot wine.png") == 2
    assert "compositecd[plot]" in capsys.readouterr().err


def test_any_terminal_can_show_the_table(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run("λ=mine.py:f --selectors cyclic") == 0
    assert sys.stdout.buffer.getvalue().startswith(b"?: f* =")


def test_help_and_the_data_import_nothing_heavy():
    script = (
        "import runpy, sys, compositecd\n"
        "compositecd.problems.wine()\n"
        "try: runpy.run_module('compositecd', run_name='__main__')\n"
        "finally: print({'numba', 'matplotlib', 'pandas', 'sklearn'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", script, "compare", "--help"]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "--selectors" in out and out.endswith("set()\n")
