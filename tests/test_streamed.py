"""Memory-mapped arrays, and Dask arrays on the local scheduler."""

import re
import tracemalloc
import uuid

import attrs
import dask
import dask.array as da
import numpy as np
import pytest
from scipy import sparse

import compositecd as cd
from compositecd.matrices import chunks, cluster, tiles
from compositecd.methods import working_set
from compositecd.methods.prox_newton import method as newton
from compositecd.workers import Workers
from tests.reference import cp, dataset, linear_minimum

HEIGHTS = (37, 0, 1, 102, 60)
ROWS, COLUMNS = sum(HEIGHTS), 30


def chunked(X, widths=-1):
    return da.from_array(X, (HEIGHTS, widths))


def unknown(array):
    return array[da.ones(len(array), chunks=(array.chunks[0],), dtype=bool)]


def pieces(X, kind):
    blocks = np.split(X, np.cumsum(HEIGHTS)[:-1])
    name = f"pieces-{uuid.uuid4().hex}"  # Old versions of Dask cannot concatenate sparse arrays.
    graph = {(name, k, 0): (kind, block) for k, block in enumerate(blocks)}
    return da.Array(graph, name, (tuple(map(len, blocks)), X.shape[1:]), meta=kind(X[:0, :0]))


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """Maps an array from a file, with limits so small that it is streamed in many tiles."""
    monkeypatch.setattr(chunks, "LARGEST_COPY", 0)
    monkeypatch.setattr(chunks, "FEW_ROWS", 0)
    monkeypatch.setattr(chunks, "memory", lambda: 0)
    monkeypatch.setattr(tiles, "LONGEST", 50)
    monkeypatch.setattr(tiles, "ENTRIES", 900)
    monkeypatch.setattr(tiles, "TALLEST", 70)

    def write(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    return write


def assert_same(g, X, h, **changes):
    """The streamed model has the optimum of the one in memory, and an honest gap."""
    expected = cd.solve(g + h, tol=1e-10)
    found = cd.solve(attrs.evolve(g, X=X, **changes) + h, tol=1e-9)
    assert found.success
    assert found.fun == pytest.approx(expected.fun, rel=2e-9)
    assert (g + h)(found.x, found.intercept) == pytest.approx(found.fun, rel=1e-9)
    return found


def model(loss=None, **options):
    loss = loss or cd.Logistic()
    X, y = dataset(loss, ROWS, COLUMNS)
    return cd.LinearModel(np.round(8 * X), y, loss, **{"intercept": True} | options)


def unaligned(mapped, X):
    return mapped(np.frombuffer(b"\0" + X.tobytes(), np.uint8))[1:].view(float).reshape(X.shape)


MAPS = {
    "rows": lambda m, X: m(X),
    "columns": lambda m, X: m(np.asfortranarray(X)),
    "int8": lambda m, X: m(X.astype(np.int8)),
    "float16 columns": lambda m, X: m(X.astype(np.float16, order="F")),
    "big-endian": lambda m, X: m(X.astype(">f8")),
    "strided": lambda m, X: m(np.repeat(np.repeat(X, 2, 0), 3, 1))[::2, ::3],
    "reversed": lambda m, X: m(X[::-1])[::-1],
    "asarray": lambda m, X: np.asarray(m(X)),
    "unaligned": unaligned,
}
DASK = {
    "uneven": chunked,
    "fortran": lambda X: pieces(X, np.asfortranarray),
    "int16": lambda X: chunked(X.astype(np.int16)),
    "column chunks": lambda X: chunked(X, 7),
    "unknown sizes": lambda X: unknown(chunked(X)),
    "persisted": lambda X: chunked(X).persist(),
    "csr": lambda X: pieces(X, sparse.csr_array),
    "coo column chunks": lambda X: chunked(X, 11).map_blocks(sparse.coo_matrix),
    "undeclared csr": lambda X: chunked(X).map_blocks(sparse.csr_array, meta=X[:0]),
}


@pytest.mark.parametrize("kind", MAPS)
def test_each_kind_of_map_gives_the_optimum(mapped, kind):
    g = model()
    X = MAPS[kind](mapped, g.X)
    assert chunks.is_streamed(X)
    assert assert_same(g, X, cd.L1(0.1), y=mapped(g.y.astype(np.int8))).round_trips == 0


@pytest.mark.parametrize("share", [0.25, 0.0], ids=["held", "lazy"])
@pytest.mark.parametrize("kind", DASK)
def test_each_kind_of_dask_array_gives_the_optimum(kind, share, monkeypatch):
    monkeypatch.setattr(cluster, "HELD_SHARE", share)
    g = model()
    assert 3 < assert_same(g, DASK[kind](g.X), cd.L1(0.1)).round_trips < 40


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("loss", [cd.Squared(), cd.Logistic()], ids=repr)
def test_weights_and_offsets_chunked_otherwise_match_cvxpy(loss, intercept, standardize):
    rng = np.random.default_rng(1)
    weights, offset = rng.random(ROWS) * (np.arange(ROWS) > 40), rng.normal(size=ROWS)
    g = model(loss, weights=weights, offset=offset, intercept=intercept, standardize=standardize)
    found = assert_same(
        g, chunked(g.X), cd.L1(0.05), y=da.from_array(g.y[:, None], 23),
        weights=unknown(da.from_array(1e300 * weights, 64)), offset=list(offset),
    )  # fmt: skip
    assert found.fun == pytest.approx(linear_minimum(g, lambda x: 0.05 * cp.norm1(x)), rel=1e-7)


@pytest.mark.parametrize("loss", [cd.Squared(), cd.Logistic()], ids=repr)
@pytest.mark.parametrize("kind", ["map", "uneven", "csr"])
def test_paths_match(mapped, kind, loss):
    X, y = dataset(loss, ROWS, 400 if kind == "map" else COLUMNS)
    g = cd.LinearModel(X, y, loss, intercept=True)
    streamed = mapped(np.asfortranarray(X)) if kind == "map" else DASK[kind](X)
    expected, found = (
        cd.path(each + cd.L1(1.0), 12, min_ratio=0.1) for each in (g, attrs.evolve(g, X=streamed))
    )
    assert found.success
    np.testing.assert_allclose(found.strengths, expected.strengths, rtol=1e-6)
    np.testing.assert_allclose(found.fun, expected.fun, rtol=2e-6)
    if kind != "map":  # Least squares needs only its Gram matrix.
        assert 0 < found.round_trips < (7 if loss.quadratic else 80)


@pytest.mark.parametrize("kind", ["rows", "int8", "float16 columns"])
def test_a_working_set_of_a_wide_map(mapped, kind):
    X, y = dataset(cd.Logistic(), 100, 3000)
    g = cd.LinearModel(np.round(8 * X), y, cd.Logistic(), intercept=True)
    assert_same(g, MAPS[kind](mapped, g.X), cd.L1(0.5))


@pytest.mark.parametrize("kind", ["uneven", "csr"])
def test_a_measurement_is_the_one_made_in_memory(kind):
    g = model(standardize=True, weights=np.arange(ROWS) % 3)
    own, other = (each.oracle(Workers()) for each in (attrs.evolve(g, X=DASK[kind](g.X)), g))
    for found in (own.origin(), own.measure(np.linspace(-0.1, 0.9, COLUMNS + 1))):
        expected = other.measure(found.point)
        for field in ("value", "gradient", "squares", "curvature", "energy", "imbalance"):
            np.testing.assert_allclose(getattr(found, field), getattr(expected, field), atol=1e-12)


@pytest.mark.parametrize("loss", [cd.Squared(), cd.Logistic()], ids=repr)
@pytest.mark.parametrize("kind", ["uneven", "csr"])
def test_constant_empty_and_far_columns(kind, loss):
    g = model(loss, standardize=True)
    X = g.X.copy()
    X[:, 0] += 1.7e9
    X[:, 5], X[:, 6] = 0.1, 0.0
    found = cd.solve(attrs.evolve(g, X=DASK[kind](X)) + cd.L1(0.01), tol=1e-9)
    expected = cd.solve(attrs.evolve(g, X=np.delete(g.X, [5, 6], 1)) + cd.L1(0.01), tol=1e-9)
    assert found.fun == pytest.approx(expected.fun, rel=1e-7)
    assert not found.x[5:7].any()


def test_repeated_sparse_entries_are_summed_in_a_copy():
    g = model()

    def halves(block):
        X = sparse.csc_array(block)
        return sparse.csc_array((X.data.repeat(2) / 2, X.indices.repeat(2), 2 * X.indptr), X.shape)

    X = pieces(g.X, halves).persist()
    before = [block.data.copy() for block in X.dask.values()]
    assert_same(g, X, cd.L1(0.1))
    for block, data in zip(X.dask.values(), before, strict=True):
        np.testing.assert_array_equal(block.data, data)


def test_sums_values_and_warm_starts():
    g = model()
    streamed, ridge = attrs.evolve(g, X=chunked(g.X)), cd.Quadratic(np.eye(COLUMNS))
    expected = cd.solve(2 * g + ridge + cd.L1(0.1))
    f = 2 * streamed + ridge + cd.L1(0.1)
    assert f(expected.x, expected.intercept) == pytest.approx(expected.fun, rel=1e-12)
    found = cd.solve(f, x0=expected.x)
    assert found.fun == pytest.approx(expected.fun, rel=1e-6)
    assert found.round_trips > 0


def test_a_dask_frame_keeps_its_names():
    pytest.importorskip("pyarrow")
    import dask.dataframe as dd
    import pandas as pd

    g = model()
    frame = pd.DataFrame(g.X).add_prefix("c").astype({"c0": int, "c1": "Int64"}).assign(y=g.y)
    frame = dd.from_pandas(frame, npartitions=3)
    assert assert_same(g, frame.drop(columns="y"), cd.L1(0.1), y=frame.y).names[:2] == ["c0", "c1"]
    assert "X=<Dask DataFrame>" in repr(cd.LinearModel(frame, frame.y))
    with pytest.raises(ValueError, match="column 'town' holds text"):
        cd.LinearModel(frame.assign(town="Ely"), frame.y)


def changed(array, where, value):
    array = np.array(array, float)
    array[where] = value
    return array


BAD = {
    "NaN in X": lambda g: {"X": changed(g.X, (150, 17), np.nan)},
    "infinity in X": lambda g: {"X": changed(g.X, (37, 29), np.inf)},
    "huge X": lambda g: {"X": g.X * 1e150},
    "complex X": lambda g: {"X": g.X + 0j},
    "tiny y": lambda g: {"y": g.y * 1e-150, "loss": cd.Squared()},
    "NaN in y": lambda g: {"y": changed(g.y, 141, np.nan)},
    "a third label": lambda g: {"y": changed(g.y, 199, 2)},
    "two codings": lambda g: {"y": np.where(np.arange(ROWS) < 140, 2 * g.y - 1, g.y)},
    "short y": lambda g: {"y": g.y[1:]},
    "text y": lambda g: {"y": g.y.astype(str)},
    "negative weight": lambda g: {"weights": changed(np.ones(ROWS), 99, -1)},
    "zero weights": lambda g: {"weights": np.zeros(ROWS)},
    "infinite offset": lambda g: {"offset": changed(np.ones(ROWS), 170, np.inf)},
}


@pytest.mark.parametrize("fault", BAD)
def test_bad_data_gives_the_errors_that_it_gives_in_memory(mapped, fault):
    g = model()
    changes = {"X": g.X} | BAD[fault](g)
    with pytest.raises(ValueError) as expected:
        cd.solve(attrs.evolve(g, **changes))
    for X in (chunked(changes["X"]), mapped(np.asfortranarray(changes["X"]))):
        with pytest.raises(ValueError, match=re.escape(str(expected.value))):
            cd.solve(attrs.evolve(g, **changes | {"X": X}))


def test_chunks_of_another_shape_than_declared_are_refused():
    g = model()
    X = chunked(g.X).map_blocks(lambda block: block[:, 1:], dtype=float)
    with pytest.raises(ValueError, match="lack the shapes"):
        cd.solve(attrs.evolve(g, X=X))


def test_targets_that_depend_on_other_rows_are_refused():
    @attrs.frozen
    class Centred(cd.Squared):
        def targets(self, y, rows):
            return y - y.mean()

    g = model(cd.Squared())
    with pytest.raises(ValueError, match="depends on the other rows"):
        cd.solve(cd.LinearModel(chunked(g.X), g.y, Centred()))


@pytest.mark.parametrize("words", ["one class", "linearly separable", "20 rows can be separated"])
def test_no_minimiser_is_never_a_success(words):
    X, y = dataset(cd.Logistic(), ROWS, 4)
    if words == "one class":
        y[:] = 1
    elif words == "linearly separable":
        y = X[:, 0] > X[:, 1]
    else:
        X[:, 3], y[::10] = np.arange(ROWS) % 10 == 0, 1
    with pytest.warns(cd.ConvergenceWarning, match=words):
        result = cd.solve(cd.LinearModel(chunked(X), y, cd.Logistic(), intercept=True))
    assert result.status is cd.Status.NO_MINIMISER


def test_refusals_come_before_any_reading(mapped):
    g = model()
    unread = da.from_delayed(dask.delayed(pytest.fail)("X was read"), g.X.shape, float)
    for X in (unread, mapped(g.X)):
        f = 2 * attrs.evolve(g, X=X) + cd.L1(0.1)
        for front in (cd.solve, cd.path):
            with pytest.raises(ValueError, match="each step along one column"):
                front(f, selector=cd.Random())
    for y, loss in ((g.y, cd.Multinomial()), (np.ones((ROWS, 2)), cd.Squared())):
        with pytest.raises(ValueError, match="cannot read X in chunks"):
            cd.LinearModel(unread, y, loss)


def test_the_cap_on_the_working_set(monkeypatch):
    for module in (newton, working_set):
        monkeypatch.setattr(module, "DENSE_LIMIT", 60)
    X, y = dataset(cd.Logistic(), ROWS, 600)
    g = cd.LinearModel(X, y, cd.Logistic(), intercept=True)
    assert 30 < np.count_nonzero(assert_same(g, chunked(X), cd.L1(0.04)).x) < 60
    streamed = attrs.evolve(g, X=chunked(X))
    with pytest.raises(ValueError, match="working set has grown"):
        cd.solve(streamed + cd.L1(1e-4))
    with pytest.raises(ValueError, match="working set has grown"):
        cd.solve(streamed + cd.L2(0.1), callback=lambda _: pytest.fail("ridge took a step"))


def test_a_named_method_reads_contiguous_columns_in_place(mapped):
    g = model(standardize=True)
    expected, found = (
        cd.solve(attrs.evolve(g, X=X) + cd.L1(0.05), selector=cd.Cyclic())
        for X in (g.X, mapped(np.asfortranarray(g.X)))
    )
    assert found.fun == pytest.approx(expected.fun, rel=1e-6)


@pytest.mark.parametrize("columns", [5, 12])
def test_a_sampled_hessian_is_near_the_whole_one(columns):
    X, y = dataset(cd.Logistic(), 400_000, columns)
    g = cd.LinearModel(da.from_array(X, (30_001, -1)), y, cd.Logistic(), intercept=True)
    restriction = g.oracle(Workers()).restriction()
    restriction.select(np.array([columns, 4, 2]))
    x = np.array([0.2, -0.5, 0.3])
    restriction.reweigh(restriction.measure(x), 0.0)
    design = np.column_stack([np.ones(len(X)), (X - X.mean(0))[:, [4, 2]]])
    expected = design.T / (4 * np.cosh(design @ x / 2) ** 2) @ design / len(X)
    for roughness, error in enumerate((1e-12, 1e-5, 1e-2)):
        out = np.zeros((3, 3))
        assert restriction.add_hessian(0, out, roughness) == roughness
        np.testing.assert_allclose(out, expected, atol=error)


@pytest.mark.parametrize("dtype, order", [(np.int8, "C"), (np.float32, "F")])
def test_memory_holds_neither_x_nor_a_vector_of_its_rows(tmp_path, dtype, order):
    rows = tiles.LONGEST * 2
    rng = np.random.default_rng(0)
    X = np.memmap(tmp_path / "X", dtype, "w+", shape=(rows, 4), order=order)
    X[:] = rng.integers(-9, 10, X.shape, np.int8)
    y = X[:, 0] + rng.integers(-20, 21, rows, np.int8) > 0
    g = cd.LinearModel(X, y, cd.Logistic(), intercept=True)
    cd.solve(g + cd.L1(0.01), threads=1)  # The compiler's memory is not the solve's.
    tracemalloc.start()
    try:
        assert cd.solve(g + cd.L1(0.01), threads=1).success
        assert tracemalloc.get_traced_memory()[1] < 8 * rows / 2
    finally:
        tracemalloc.stop()
