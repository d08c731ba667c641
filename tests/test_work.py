"""Bounds on the automatic method's work, which unlike its time is the same on every machine."""

import collections

import pytest

import compositecd as cd
from compositecd.smooth.linear.restriction import LinearRestriction
from tests.reference import dataset

SHAPES = {"tall": (2000, 300, 1.0), "wide": (60, 1000, 1.0), "sparse": (600, 2000, 0.01)}
LOSSES = {"squared": cd.Squared(), "logistic": cd.Logistic()}
# KKT checks, passes over the working set, calls for the Hessian, and updates. Each is about half as
# much again as the method needs, so only a lost shortcut fails.
MOST = {
    ("tall", "squared", 0.1): (4, 4, 3, 320),
    ("tall", "squared", 0.01): (6, 6, 6, 5900),
    ("tall", "logistic", 0.1): (6, 13, 7, 1000),
    ("tall", "logistic", 0.01): (10, 51, 16, 110000),
    ("wide", "squared", 0.1): (7, 7, 7, 1700),
    ("wide", "squared", 0.01): (9, 10, 9, 6300),
    ("wide", "logistic", 0.1): (7, 15, 12, 3400),
    ("wide", "logistic", 0.01): (9, 21, 19, 7500),
    ("sparse", "squared", 0.1): (6, 6, 6, 450),
    ("sparse", "squared", 0.01): (10, 12, 4, 31000),
    ("sparse", "logistic", 0.1): (7, 21, 4, 49000),
    ("sparse", "logistic", 0.01): (9, 28, 6, 110000),
}


@pytest.mark.parametrize(("shape", "loss", "share"), MOST)
def test_work_stays_bounded(monkeypatch, shape, loss, share):
    rows, columns, density = SHAPES[shape]
    X, y = dataset(LOSSES[loss], rows, columns, density=density)
    g, calls = cd.LinearModel(X, y, LOSSES[loss], intercept=True), collections.Counter()
    strength = share * cd.path(g + cd.L1(1.0), 1).strengths[0]
    names = ("full_gradients", "measure", "add_hessian")

    def counted(name, original):
        return lambda *arguments: calls.update([name]) or original(*arguments)

    for name in names:
        monkeypatch.setattr(
            LinearRestriction, name, counted(name, getattr(LinearRestriction, name))
        )
    result = cd.solve(g + cd.L1(strength), threads=1)
    spent = *(calls[name] for name in names), result.nit
    assert result.success and all(spent)
    assert all(map(int.__le__, spent, MOST[shape, loss, share], strict=True)), spent
