"""Every search method against a naive search."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hedgerow as hr
from hedgerow._runtime.threads import ThreadPool
from hedgerow.neighbors.search import exact
from hedgerow.neighbors.search.exact import Search
from hedgerow.neighbors.search.kdtree import KDTree
from hedgerow.neighbors.search.metric import Metric
from hedgerow.neighbors.search.quantized import cost_model
from hedgerow.neighbors.search.quantized.quantizer import train_quantizer
from hedgerow.neighbors.search.quantized.scan import QuantizedScan
from hedgerow.neighbors.search.simd import tiles

POWERS = [1, 1.5, 2, 2, 3, 60, np.inf]


def naive_distances(X, Q, metric):
    total = np.zeros((len(Q), len(X)))
    for column, factor in enumerate(metric.factors):
        step = np.abs(X[:, column].astype(float) - Q[:, column, None].astype(float))
        step = (step if column < metric.n_numeric else step > 0) * factor
        total = np.maximum(total, step) if metric.p == np.inf else total + step**metric.p
    return total if metric.p == np.inf else total ** (1 / metric.p)


def assert_exact(found, X, Q, metric, k):
    distances = naive_distances(X, Q, metric)
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    expected = np.take_along_axis(distances, order, 1)
    if metric.p == np.inf or (
        metric.p in (1, 2)
        and (
            metric.n_numeric < 32 or (np.array_equal(X, X.round()) and (metric.factors == 1).all())
        )
    ):
        np.testing.assert_array_equal(found[0], expected)
        np.testing.assert_array_equal(found[1], order)
    else:  # powers, and long sums in another order, may differ in the last bit
        np.testing.assert_allclose(found[0], expected, rtol=1e-12)
        np.testing.assert_allclose(np.take_along_axis(distances, found[1], 1), expected, rtol=1e-12)
        assert all(len(set(rows)) == k for rows in found[1].tolist())


def search_with(method, X, metric):
    search = Search(X.copy(), metric, 2)
    search.use(method(search.points, metric, ThreadPool()))
    return search


def awkward_rows(shape, random, n_rows, width):
    normal = random.normal(size=(n_rows, width))
    return {
        "plain": lambda: normal,
        "ties": lambda: random.integers(3, size=normal.shape).astype(float),
        "duplicates": lambda: normal[random.integers(1 + n_rows // 20, size=n_rows)],
        "offset": lambda: 1.7e9 + random.integers(5, size=normal.shape),
        "timestamps": lambda: np.column_stack(
            [1.7e9 + random.integers(10**7, size=n_rows), normal[:, 1:]]
        ),
        "outliers": lambda: np.where(random.random(normal.shape) < 0.02, normal * 1e4, normal),
        "clusters": lambda: normal * 1e-2 + 1e4 * random.integers(2, size=(n_rows, 1)),
        "flat": lambda: normal[:, :2] @ random.normal(size=(min(2, width), width)) + 1e-3 * normal,
    }[shape]()


@given(
    method=st.sampled_from([KDTree, QuantizedScan, QuantizedScan]),
    shape=st.sampled_from(
        ["plain", "ties", "duplicates", "offset", "timestamps", "outliers", "clusters", "flat"]
    ),
    n_rows=st.sampled_from([1, 2, 17, 33, 129, 700, 2_000]),
    width=st.sampled_from([1, 2, 3, 7, 16, 33, 70, 300]),
    p=st.sampled_from(POWERS),
    k=st.sampled_from([1, 2, 10, 60, 10**6]),
    n_categorical=st.sampled_from([0, 0, 0, 1, 3]),
    seed=st.integers(0, 10**6),
)
@pytest.mark.parametrize("repeat", range(3))
def test_equals_naive(repeat, method, shape, n_rows, width, p, k, n_categorical, seed):
    random = np.random.default_rng([seed, repeat])
    rows = awkward_rows(shape, random, n_rows + 21, width)
    rows = np.hstack(
        [rows, random.integers(random.choice([2, 40]), size=(len(rows), n_categorical))]
    )
    X, Q = rows[:n_rows], np.vstack([rows[n_rows:], rows[:2]])
    Q[0, :width] += 1e3
    Q[1, width:] = -1
    factors = random.uniform(0.1, 3, rows.shape[1]) if n_categorical else np.ones(width)
    metric = Metric(float(3 if p == 60 and shape == "timestamps" else p), factors, width)
    k = min(k, n_rows)
    search = search_with(method, X, metric)
    together = search.nearest_rows(Q, k, 2)
    assert_exact(together, X, Q, metric, k)
    singly = [search.nearest_rows(query[None], k, 2) for query in Q]
    np.testing.assert_array_equal(np.concatenate(singly, axis=1), together)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("width", [3, 40])
def test_large_searches_on_any_number_of_threads(dtype, width, monkeypatch):
    """Few columns take the kd-tree and many take the scan, whatever ran before."""
    monkeypatch.setattr("hedgerow.neighbors.search.exact._announced_work", 0)
    scans = []
    build = QuantizedScan.__init__
    monkeypatch.setattr(QuantizedScan, "__init__", lambda *given: scans.append(build(*given)))
    rows = np.random.default_rng(0).integers(200, size=(70_000, width)).astype(dtype)
    X, Q = rows[300:], rows[:300]
    one, many = (hr.NeighborIndex(X, n_jobs=n_jobs).query(Q, 5) for n_jobs in (1, 3))
    assert len(scans) == (2 if width == 40 else 0)
    np.testing.assert_array_equal(one, many)
    assert_exact([part[:20] for part in one], X, Q[:20], Metric(2, np.ones(width), width), 5)


@pytest.mark.parametrize("shape", ["plain", "ties", "timestamps", "outliers", "clusters", "flat"])
@pytest.mark.parametrize("width", [49, 130, 1_999])
@pytest.mark.parametrize("kind", tiles.EIGHT_BIT)
def test_the_8_bit_tiles(shape, width, kind, monkeypatch):
    """They are used here even for tables that they do not suit, if the CPU has them."""
    plan, p = cost_model.byte_plan, 1.0 if kind == tiles.BYTE_SUM else 2.0
    monkeypatch.setattr(cost_model, "_BYTE_KINDS", {tiles.DOT: [kind], tiles.SUM: [kind]})
    monkeypatch.setattr(
        cost_model,
        "byte_plan",
        lambda *given: (found := plan(*given)) and found._replace(cycles=-1),
    )
    rows = awkward_rows(shape, np.random.default_rng(width), 720, width)
    rows[700] = -(rows[0] * 50)
    X, Q, metric = rows[:700], rows[695:], Metric(p, np.ones(width), width)
    assert (train_quantizer(X, metric, 10).tile_kind == kind) == tiles.is_available(kind)
    assert_exact(search_with(QuantizedScan, X, metric).nearest_rows(Q, 7, 2), X, Q, metric, 7)


@pytest.mark.parametrize("method", [KDTree, QuantizedScan])
@pytest.mark.parametrize("k", [3, 49, 300])
@pytest.mark.parametrize("p", [1.0, 2.0])
def test_every_point_tied_with_the_kth_is_found(method, k, p):
    X = np.unique(np.random.default_rng(k).integers(3, size=(2_000, 9)), axis=0).astype(float)
    Q, metric, found = X[::50] + 0.5, Metric(p, np.ones(9), 9), {}
    for queries, lists in search_with(method, X, metric).nearest_points(Q, k, 2):
        found |= zip(queries.tolist(), np.split(lists.points, lists.starts[1:-1]), strict=True)
    for query, distances in enumerate(naive_distances(X, Q, metric)):
        n_within = (distances <= np.sort(distances)[k - 1]).sum()
        np.testing.assert_array_equal(found[query], distances.argsort(kind="stable")[:n_within])


def test_single_queries_from_many_threads_while_the_method_changes(monkeypatch):
    """The kd-tree gives way to a scan, and that to one with principal components."""
    monkeypatch.setattr(exact, "_MIN_WORK_TO_COMPILE", 0)
    monkeypatch.setattr(exact, "_MIN_WORK_TO_QUANTIZE", 50 * 900 * 40)
    monkeypatch.setattr(exact, "queries_to_repay_rotation", lambda *_: 100)
    built, build = [], QuantizedScan.__init__
    monkeypatch.setattr(
        QuantizedScan, "__init__", lambda *given: built.append(given[-1]) or build(*given)
    )
    X, Q = np.split(awkward_rows("flat", np.random.default_rng(0), 1_200, 40), [900])
    index, ks = hr.NeighborIndex(X), 1 + np.arange(len(Q)) // 10 % 20
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(index.query, Q[:, None], ks))
    assert built == [False, True]
    for query, k, answer in zip(Q[:, None], ks, outputs, strict=True):
        assert_exact(answer, X, query, Metric(2, np.ones(40), 40), k)


@pytest.mark.parametrize(("n_copies", "merged"), [(3, False), (2_000, True)])
def test_only_a_mass_of_duplicates_is_merged_if_merging_is_optional(n_copies, merged):
    X, metric = np.random.default_rng(0).normal(size=(5_000, 4)), Metric(2, np.ones(4), 4)
    X[-n_copies:] = X[0]
    search = Search(X, metric, 1, merges_all=False)
    assert (len(search.points) < len(X)) == merged
    assert_exact(search.nearest_rows(X[:5], 6, 1), X, X[:5], metric, 6)


def test_a_missing_value_is_found_in_a_large_array():
    X = np.zeros((300_000, 8), np.float32, order="F")
    X[299_000, 5] = np.nan
    with pytest.raises(hr.DataError, match=r"X\[299000, 5\] is nan"):
        hr.NeighborIndex(X, n_jobs=2)


def test_an_offset_loses_nothing():
    X = 1.7e9 + np.arange(4.0)[:, None]
    distances, rows = hr.NeighborIndex(X).query(X[3:], 2)
    assert (distances.tolist(), rows.tolist()) == ([[0, 1]], [[3, 2]])


@pytest.mark.parametrize("method", [KDTree, QuantizedScan])
@pytest.mark.parametrize("unit", [2.0**-1000, 2.0**-600, 2.0**600, 2.0**1000])
@pytest.mark.parametrize("p", [1.0, 2.0, 3.0])
def test_huge_and_tiny_numbers(method, unit, p):
    X = np.random.default_rng(0).normal(size=(300, 8))
    metric = Metric(p, np.ones(8), 8)
    distances, rows = search_with(method, X * unit, metric).nearest_rows(X[:9] * unit, 4, 1)
    expected = naive_distances(X, X[:9], metric)
    np.testing.assert_array_equal(rows, expected.argsort()[:, :4])
    np.testing.assert_allclose(distances / unit, np.sort(expected)[:, :4], rtol=1e-12)


def test_the_index_keeps_its_own_copy_and_pickles():
    X = np.array([[0.0], [5.0], [5.0]])
    index = hr.NeighborIndex(X)
    X[:] = 9
    assert index.query([[4]], 3)[0].tolist() == [[1, 1, 4]]
    assert pickle.loads(pickle.dumps(index)).query([[4]], 3)[1].tolist() == [[1, 2, 0]]
    assert index.query(np.empty((0, 1)), 2)[0].shape == (0, 2)


@pytest.mark.parametrize(
    ("X", "p", "Q", "k", "words"),
    [
        ([[0, np.nan]], 2, [[0, 0]], 1, r"X\[0, 1\] is nan"),
        ([[0]], 2, [[np.inf]], 1, r"Q\[0, 0\] is inf"),
        ([[0]], 0.5, [[0]], 1, "p must be"),
        ([[0]], 2, [[0]], 2, "only 1 row"),
        ([[0]], 2, [[0]], 0, "k must be"),
        ([[0]], 2, [[0, 0]], 1, "2 columns"),
        ([["a"]], 2, [[0]], 1, "only numbers"),
        ([0, 1], 2, [[0]], 1, "2D"),
    ],
)
def test_bad_input(X, p, Q, k, words):
    with pytest.raises(hr.HedgerowError, match=words):
        hr.NeighborIndex(X, p).query(Q, k)
