"""Every ```python block of the README and the manual runs: in order, in one namespace a page."""

import linecache
import re
import sys
import types
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import compositecd
from compositecd import estimators, testing

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script(text):
    """The page with everything but its code blanked, so that errors give the page's lines."""
    code = ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType(f"docs_{page.stem.replace('-', '_')}")
    file = tmp_path / f"{module.__name__}.py"
    file.write_text(script(page.read_text("utf-8")), "utf-8")
    module.__file__ = str(file)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    linecache.checkcache()
    try:
        exec(compile(file.read_text("utf-8"), str(file), "exec"), module.__dict__)
    finally:
        plt.close("all")


def test_the_readme_gives_the_test_command_that_ci_runs():
    lines = (ROOT / "README.md").read_text("utf-8").splitlines()
    (command,) = [line for line in lines if "pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text("utf-8").splitlines()


def test_the_readme_links_every_page():
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8"))
    assert set(linked) == {page.name for page in PAGES[1:]}


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    # A function that shares its module's name is written twice, as in compositecd.solve.solve.
    listed = re.findall(r"^::: (\S+)$", re.sub(r"(\.\w+)\1\n", r"\1\n", text), re.MULTILINE)
    modules = (compositecd, estimators, testing)
    assert set(listed) == {f"{each.__name__}.{name}" for each in modules for name in each.__all__}


def test_the_benchmarks_readme_lists_every_script():
    folder = ROOT / "benchmarks"
    scripts = {path.parent.name for path in folder.glob("*/__main__.py")}
    scripts |= {path.stem for path in folder.glob("*.py") if "__main__" in path.read_text("utf-8")}
    assert scripts <= set(re.findall(r"`(\w+)[ `]", (folder / "README.md").read_text("utf-8")))
