"""A report's tables, exports and figures, from traces whose answers are known."""

import csv
import io
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import compositecd as cd
from compositecd.lab.figures.profile import ratios
from compositecd.lab.optimum import Optimum, Source
from compositecd.lab.trace import Ending, Trace
from compositecd.methods.descent.method import Descent


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def trace(problem, method, seed, pace, budget=1000):
    """f − f* falls tenfold every `pace` updates, each of which costs 2 partials and 1 ms."""
    updates = np.arange(0, min(7 * pace, budget) + 1, 5)
    ending = Ending.REACHED if 6 * pace < budget else Ending.OUT_OF_BUDGET
    fun = 1 + 0.1 ** (updates / pace)
    return Trace(problem, method, seed, updates, 2 * updates, updates / 1000, fun, ending)


def report_of(**problems):
    """Each problem is a dict of each method's paces."""
    traces = tuple(
        trace(problem, method, seed if len(paces) > 1 else None, pace)
        for problem, methods in problems.items()
        for method, paces in methods.items()
        for seed, pace in enumerate(paces)
    )
    methods = {each.method: Descent(None, None, None) for each in traces}
    optima = dict.fromkeys(problems, Optimum(1.0, 2.0, Source.CERTIFIED))
    return cd.Report(optima, methods, traces, (1.001e-3, 1.001e-6))


REPORT = report_of(
    p={"fixed": [11], "most": [10, 20, 30, 200, 400], "few": [100, 200, 300], "none": [900]}
)
SEVERAL = report_of(
    p={"a": [10], "b": [20]}, q={"a": [80], "b": [10, 20, 90]}, r={"a": [10], "b": [900]},
    s={"a": [900], "b": [900]},
)  # fmt: skip


def cells(text, method):
    line = next(line for line in text.splitlines() if line.startswith(method))
    return [cell.strip() for cell in line.split("  ") if cell][1:]


def test_unfinished_runs_count_against_a_method_and_are_marked():
    text = REPORT.table("updates")
    assert cells(text, "fixed") == ["33", "66"]
    assert cells(text, "most") == ["90 (60-600) [4/5]", "180 (120-?) [3/5]"]
    assert cells(text, "few") == ["600 (300-900)", ">1k [1/3]"]
    assert cells(text, "none") == [">1k [0/1]", ">1k [0/1]"]
    assert cells(REPORT.table("seconds"), "fixed") == ["33ms", "66ms"]
    assert str(REPORT).isascii() and max(map(len, str(REPORT).splitlines())) <= 100


def test_frames_and_files_agree(tmp_path):
    for table in ("costs", "summary", "curves"):
        REPORT.to_csv(tmp_path / "out.csv", table)
        frame, read = REPORT.to_frame(table), pd.read_csv(tmp_path / "out.csv")
        assert list(frame) == list(read)
        numbers = list(frame.select_dtypes("number"))
        np.testing.assert_allclose(frame[numbers].astype(float), read[numbers])
    costs = REPORT.to_frame().query("method == 'few' and accuracy < 1e-5")
    assert costs["work"].tolist() == [1200, math.inf, math.inf]
    assert costs["reached"].tolist() == [True, False, False]


def test_names_stay_text(tmp_path):
    names = ["=1+1", "<b>x</b>", r"$\bad{$", "_hidden", "two\nlines\x1b[2J"]
    report = report_of(**{r"$\bad{$": dict.fromkeys(names, (10,))})
    assert "<b>" not in report._repr_html_() and "&lt;b&gt;x" in report._repr_html_()
    assert "\x1b" not in str(report) and "two lines" in str(report)
    report.to_csv(tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="") as file:
        assert {row["method"] for row in csv.DictReader(file)} == {"'=1+1", *names[1:]}
    report = report_of(**{r"$\bad{$": dict.fromkeys(names[:-1], (10,))})
    for ax in (report.plot(), report.profile()):
        assert [text.get_text() for text in ax.get_legend().get_texts()] == names[:-1]
        ax.figure.savefig(io.BytesIO(), format="svg")


@pytest.mark.parametrize("band", ["quartiles", "range", "std"])
def test_bands_are_valid_on_a_log_axis(band):
    paces = np.array([10, 20, 30, 40, 100])
    ax = report_of(p={"m": paces}).plot(band=band, measure="work")
    assert ax.get_yscale() == "log" and ax.get_xlabel().startswith("Work")
    edges = ax.collections[0].get_paths()[0].vertices
    assert (edges[:, 1] > 0).all()
    errors = 0.1 ** (60 / paces)
    mean, deviation = errors.mean(), errors.std(ddof=1)
    assert mean < deviation
    centre, *limits = {
        "quartiles": errors[[2, 1, 3]],
        "range": errors[[2, 0, 4]],
        "std": (mean, errors[0], mean + deviation),
    }[band]
    assert dict(ax.get_lines()[0].get_xydata())[120] == pytest.approx(centre)
    np.testing.assert_allclose(np.unique(edges[edges[:, 0] == 120, 1]), limits)


def test_a_curve_stops_where_a_run_was_cut_short():
    traces = (trace("p", "m", 0, 100, budget=200), trace("p", "m", 1, 100, budget=500))
    report = cd.Report(REPORT.optima, {"m": Descent(None, None, None)}, traces, (1e-6,))
    assert report.plot().get_lines()[0].get_xdata().max() == 200
    np.testing.assert_allclose(report.errors("m", [100, 300]), [[0.1, np.nan], [0.1, 1e-3]])


def test_the_profile():
    expected = [[1, 4, 1, math.inf], [2, 1, math.inf, math.inf]]
    np.testing.assert_allclose(ratios(SEVERAL, "work", 1.001e-6), expected)
    a, b = (dict(line.get_xydata()) for line in SEVERAL.plot().get_lines())
    assert (a[1], a[4], b[1], b[2], max(b.values())) == (0.5, 0.75, 0.25, 0.5, 0.5)
    assert len(SEVERAL.figure(["work", "seconds"]).axes) == 2 * 5


def test_it_draws_on_the_axes_that_it_is_given():
    ax = SEVERAL.profile()
    ax.clear()
    assert SEVERAL.plot(ax, problem="q", logx=True) is ax
    assert (ax.get_title(), ax.get_xscale()) == ("q", "log")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: REPORT.cost("nobody", 1e-3), "method must be one of"),
        (lambda: REPORT.cost("few", 2), "accuracy"),
        (lambda: SEVERAL.runs("a"), "problem must be one of"),
        (lambda: REPORT.table("epochs"), "measure must be one of"),
        (lambda: REPORT.figure([]), "measures is empty"),
        (lambda: REPORT.plot(band="sd"), "band must be one of"),
        (lambda: REPORT.to_frame("all"), "table must be one of"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
