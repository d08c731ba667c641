"""Summaries, notebook reprs and plots."""

import subprocess
import sys

import attrs
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import compositecd as cd
from tests.reference import dataset

matplotlib.use("agg")
NAMES = ["<script>", r"$\oops$", "_under", "two\nlines", "plain"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def validated():
    X, y = dataset(cd.Squared(), 60, 5)
    f = cd.LinearModel(pd.DataFrame(X, columns=NAMES), y, intercept=True) + cd.L1(1.0)
    return cd.cross_validate(f, 20)


def test_a_summary_lists_the_largest_coefficients_by_name(validated):
    result = attrs.evolve(validated.best, x=np.array([0, 0, 0.5, 1, -3.0]), intercept=2.0)
    lines = repr(result.summary(top=2)).splitlines()
    assert [line.split() for line in lines[-4:]] == [
        ["(intercept)", "2"], ["plain", "-3"], ["two", "lines", "1"], ["and", "1", "smaller"],
    ]  # fmt: skip
    assert "3 of 5" in lines[2]


def test_names_stay_text_in_a_notebook(validated):
    for each in (validated.path[-1], validated.path):
        assert "&lt;script&gt;" in each._repr_html_()
        assert "<script>" not in each._repr_html_()
    assert f"{validated.one_se_strength:.4g}" in validated._repr_html_()


def test_bars_are_the_coefficients(validated):
    result = validated.path[-1]
    ax = result.plot()
    ax.figure.canvas.draw()  # Unescaped, the second name would be bad mathematics.
    order = np.argsort(-np.abs(result.x))
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], result.x[order])
    assert ax.get_yticklabels()[list(order).index(4)].get_text() == "plain"


def test_lines_are_the_path(validated):
    ax = plt.subplots()[1]
    assert validated.path.plot(ax) is ax
    ax.figure.canvas.draw()
    (line,) = (line for line in ax.lines if line.get_label() == "plain")
    np.testing.assert_array_equal(
        line.get_xydata().T, [validated.strengths, validated.path.x[:, 4]]
    )
    assert {"_under", "plain"} < {text.get_text() for text in ax.texts}


def test_the_curve_is_the_mean_score(validated):
    ax = validated.plot()
    ax.figure.canvas.draw()
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), validated.mean[::-1])


@pytest.mark.parametrize("strengths", [[50.0], [0.0], [0.1, 0.0, 50.0]])
@pytest.mark.parametrize("outputs", [1, 2])
def test_odd_paths_still_draw(strengths, outputs):
    X, y = dataset(cd.Squared(), 30, 3)
    g = cd.LinearModel(X, np.column_stack([y, -y])[:, :outputs], intercept=True)
    found = cd.cross_validate(g + cd.L1(1.0), strengths, cv=2)
    for each in (found, found.path, found.best):
        each.plot().figure.canvas.draw()
        assert "nonzero" in each.summary()


def test_the_history_plot_falls():
    X, y = dataset(cd.Squared())
    result = cd.solve(cd.LinearModel(X, y) + cd.L1(0.1), selector=cd.Cyclic())
    heights = result.history.plot().lines[0].get_ydata()
    assert heights[-1] < heights[0]


def test_the_core_needs_no_extra_and_each_missing_one_is_named():
    script = """
import sys
sys.modules.update(sklearn=None, matplotlib=None, pandas=None, polars=None)
import compositecd as cd
f = cd.LinearModel([[1, 0], [0, 1], [1, 1], [2, 1]], [1, 2, 3, 4]) + cd.L1(1.0)
with cd.interpreted():
    found = cd.cross_validate(f, 3, cv=2)
for attempt in (found.plot, found.path.plot, lambda: cd.cross_validate(f, scoring="r2")):
    try:
        attempt()
    except ImportError as error:
        print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    extras = [line.split()[-1] for line in done.stdout.splitlines()]
    assert extras == ['"compositecd[plot]"'] * 2 + ['"compositecd[sklearn]"']
