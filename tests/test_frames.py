import datetime
import decimal
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import compositecd as cd
from compositecd.estimators import Lasso, LassoCV
from compositecd.matrices.frames import frame_values

rng = np.random.default_rng(0)
VALUES = np.column_stack([rng.integers(0, 5, 30), rng.integers(0, 2, 30), rng.integers(0, 9, 30)])
Y = VALUES @ [1.0, -2.0, 0.5] + rng.standard_normal(30)
NAMES = ["count", "flag", "size"]
PANDAS = pd.DataFrame(VALUES, columns=NAMES)
POLARS = pl.DataFrame(dict(zip(NAMES, VALUES.T, strict=True)))


def fit(X, y=Y, **options):
    return cd.solve(cd.LinearModel(X, y, intercept=True, **options) + cd.L1(0.01), tol=1e-10)


def typed(*kinds):
    return PANDAS.astype(dict(zip(NAMES, kinds, strict=True)))


@pytest.mark.parametrize(
    "frame",
    [
        typed("uint8", bool, "float32"),
        typed("Int64", "boolean", "Float32"),
        typed("int32[pyarrow]", "bool[pyarrow]", "double[pyarrow]"),
        typed(*[pd.SparseDtype(float, 0)] * 3),
        typed(pd.SparseDtype(int, 1), pd.SparseDtype(bool), pd.SparseDtype(float)),
        typed(object, object, float).assign(size=[decimal.Decimal(int(v)) for v in VALUES[:, 2]]),
        POLARS.cast({"count": pl.UInt8, "flag": pl.Boolean, "size": pl.Decimal(9, 2)}),
        POLARS.cast(pl.Float32),
    ],
)
def test_every_numeric_dtype_gives_the_same_answer(frame):
    result = fit(frame)
    np.testing.assert_allclose(result.x, fit(VALUES).x, atol=1e-6)
    assert result.names == NAMES
    model = Lasso(0.01).fit(frame, pl.Series(Y))
    np.testing.assert_allclose(
        model.predict(frame), VALUES @ result.x + result.intercept, atol=1e-4
    )
    assert list(model.feature_names_in_) == model.result_.names == NAMES


def test_sparse_columns_stay_sparse():
    frame = PANDAS.astype(pd.SparseDtype(float, 0))
    assert sparse.issparse(frame_values("X", frame))


@pytest.mark.parametrize(
    "frame",
    [
        PANDAS.assign(flag="a"),
        PANDAS.assign(flag=["1", 2] * 15),
        typed(int, "string[pyarrow]", int),
        typed(int, "category", int),
        PANDAS.assign(flag=pd.Timestamp(2020, 1, 1)),
        PANDAS.assign(flag=pd.Timedelta(1)),
        PANDAS.assign(flag=1j),
        POLARS.cast({"flag": pl.String}),
        POLARS.cast({"flag": pl.String}).cast({"flag": pl.Categorical}),
        POLARS.with_columns(flag=datetime.date(2020, 1, 1)),
    ],
)
def test_a_column_that_is_not_numbers_is_named(frame):
    for attempt in (fit, lambda X: Lasso().fit(X, Y), lambda X: Lasso().fit(PANDAS, Y).predict(X)):
        with pytest.raises(ValueError, match=r"column 'flag' holds \w+.* values, not numbers"):
            attempt(frame)


@pytest.mark.parametrize("rows", [30, 40_000])
@pytest.mark.parametrize(
    "kind",
    [float, "Int64", "boolean", "int64[pyarrow]", object, pd.SparseDtype(float, 0), "polars"],
)
def test_a_missing_value_is_named_at_any_size(kind, rows):
    columns = {"a": np.arange(rows) % 2, "b": [1] * 7 + [None] + [0] * (rows - 8)}
    frame = pl.DataFrame(columns) if kind == "polars" else pd.DataFrame(columns).astype(kind)
    y = np.arange(rows) % 3.0
    for attempt in (fit, Lasso().fit, LassoCV().fit):
        with pytest.raises(ValueError, match=r"missing value \(NaN\) at row 7, column 'b'"):
            attempt(frame, y)


@pytest.mark.parametrize("kind", ["Float64", "boolean", "double[pyarrow]", "polars"])
def test_a_missing_target_is_located(kind):
    values = [True, False, None] * 10
    y = pl.Series(values) if kind == "polars" else pd.Series(values, dtype="boolean").astype(kind)
    with pytest.raises(ValueError, match=r"y contains NaN at \[2\]"):
        fit(PANDAS, y)


def test_series_in_another_order_are_refused():
    shuffled = pd.Series(Y).sample(frac=1, random_state=0)
    f = cd.LinearModel(PANDAS, Y) + cd.L1(1.0)
    attempts = {
        "y": lambda: fit(PANDAS, shuffled),
        "weights": lambda: fit(PANDAS, weights=shuffled.abs()),
        "offset": lambda: fit(VALUES, pd.Series(Y), offset=shuffled),
        "sample_weight": lambda: Lasso().fit(PANDAS, Y, shuffled.abs()),
        "groups": lambda: cd.cross_validate(f, groups=shuffled),
    }
    for name, attempt in attempts.items():
        with pytest.raises(ValueError, match=f"{name}'s index differs"):
            attempt()
    np.testing.assert_allclose(fit(PANDAS.loc[shuffled.index], shuffled).x, fit(VALUES).x)


def test_a_lazy_frame_is_refused():
    with pytest.raises(ValueError, match="collect"):
        fit(POLARS.lazy())


@pytest.mark.parametrize(
    "use",
    [
        lambda g, s: g + cd.L1(1.0, weights=s),
        lambda g, s: g + cd.Box(upper=s),
        lambda g, s: g + cd.GroupL2(1.0, s),
        lambda g, s: g + cd.L1(1.0).on(s > 1),
        lambda g, s: cd.Random(s),
        lambda g, s: g(s),
        lambda g, s: cd.Quadratic(g.X.T @ g.X, s),
    ],
)
def test_labels_in_another_order_are_never_matched_by_position(use):
    g = cd.LinearModel(pd.DataFrame(np.eye(3), columns=list("abc")), np.ones(3))
    with pytest.raises(ValueError, match=r"\.loc\["):
        use(g, pd.Series({"c": 1.0, "b": 2.0, "a": 3.0}))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_columns_in_another_order_are_refused_at_predict(interpreted):
    model = Lasso(0.01).fit(POLARS, Y)
    with warnings.catch_warnings(action="error"):
        assert model.score(POLARS, Y) > 0.5
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(POLARS[:, ::-1])
