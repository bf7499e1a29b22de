"""The index's metrics, radius queries, added rows and sparse input, against a naive search."""

import pickle
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import DBSCAN, SpectralClustering
from sklearn.datasets import make_blobs
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_distances
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import hedgerow as hr
from hedgerow import limits
from hedgerow.neighbors.search import exact


def naive_distances(X, Q, p, metric):
    if metric == "minkowski":
        return np.linalg.norm(Q[:, None] - X, p, axis=2)
    return np.where(~Q.any(axis=1)[:, None] & ~X.any(axis=1), 0, cosine_distances(Q, X))


def whole_rows(random, n_rows, width, offset):
    """Small whole numbers, so that there are ties, duplicates and zero vectors."""
    rows = random.integers(-2, 4, (n_rows, width)) * (random.random((n_rows, width)) < 0.4)
    return np.where(rows != 0, rows + offset, 0.0)


def grown(X, random, form, **settings):
    """An index that got its rows in parts, with queries and pickling in between."""
    cuts = np.unique([0, *random.integers(1, len(X), random.integers(5)), len(X)])
    index = hr.NeighborIndex(form(X[: cuts[1]]), **settings)
    for start, stop in pairwise(cuts[1:]):
        if random.random() < 0.8:
            index.query(X[:1])
        index = pickle.loads(pickle.dumps(index)) if random.random() < 0.2 else index
        index.add(form(X[start:stop]))
    return index


def assert_sorted(distances, rows):
    assert np.lexsort((rows, distances)).tolist() == list(range(len(rows)))
    assert len(set(rows)) == len(rows)


@given(
    seed=st.integers(0, 10**6),
    n_rows=st.integers(2, 120),
    width=st.sampled_from([1, 2, 4, 9, 40]),
    offset=st.sampled_from([0, 1.7e9]),
    distance=st.sampled_from([(1, "minkowski"), (2, "minkowski"), (2, "cosine")]),
    form=st.sampled_from([np.array, sparse.csr_matrix, sparse.coo_array]),
    own=st.booleans(),
)
def test_queries_equal_a_naive_search(seed, n_rows, width, offset, distance, form, own):
    random, (p, metric) = np.random.default_rng(seed), distance
    X = whole_rows(random, n_rows, width, offset)
    Q = X if own else whole_rows(random, 70, width, offset)
    index, queries = grown(X, random, form, p=p, metric=metric), None if own else form(Q)
    assert (len(index), index.shape) == (n_rows, X.shape)
    naive = naive_distances(X, Q, p, metric)
    if own:
        np.fill_diagonal(naive, np.inf)
    all_distances, all_rows = index.query(queries, n_rows - own)
    np.testing.assert_allclose(all_distances, np.take_along_axis(naive, all_rows, 1), 1e-11, 1e-14)
    for found in zip(all_distances, all_rows, strict=True):
        assert_sorted(*found)

    k, radius = int(random.integers(1, n_rows)), random.choice(all_distances.ravel())
    distances, rows = index.query(queries, k)
    np.testing.assert_array_equal(distances, all_distances[:, :k])
    np.testing.assert_array_equal(rows, all_rows[:, :k])
    for found, every in zip(
        index.query_radius(queries, radius), (all_distances, all_rows), strict=True
    ):
        expected = [
            row[kept].tolist() for row, kept in zip(every, all_distances <= radius, strict=True)
        ]
        assert [each.tolist() for each in found] == expected


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_equal_angles_tie_and_go_by_row(form):
    X = whole_rows(np.random.default_rng(0), 200, 4, 0).astype(int)
    X = X[X.any(axis=1)]
    rows = hr.NeighborIndex(form(X), metric="cosine").query(X[:40], len(X))[1]
    for query, found in zip(X[:40], rows, strict=True):
        squares = [Fraction(-int(x @ query) * abs(int(x @ query)), int(x @ x)) for x in X]
        assert found.tolist() == sorted(range(len(X)), key=squares.__getitem__)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_zero_vectors_and_extreme_sizes(form, size):
    X = np.array([[3, 4], [0, 0], [-6, -8]]) * size
    distances, rows = hr.NeighborIndex(form(X), metric="cosine").query(X[:2], 3)
    assert (distances.tolist(), rows.tolist()) == ([[0, 1, 2], [0, 1, 1]], [[0, 1, 2], [1, 0, 2]])
    np.testing.assert_allclose(hr.NeighborIndex(form(X)).query(X[:1], 2)[0] / size, [[0, 5]])


@pytest.mark.parametrize("settings", [{"p": 1}, {"p": 3}, {"p": np.inf}, {"metric": "cosine"}])
@pytest.mark.parametrize("width", [3, 60])
def test_large_answers_from_the_tree_and_the_scan(settings, width, monkeypatch):
    monkeypatch.setattr(exact, "_MIN_WORK_TO_COMPILE", 0)
    monkeypatch.setattr(exact, "_MIN_WORK_TO_QUANTIZE", 0)
    X, Q = np.split(np.random.default_rng(0).normal(size=(1_600, width)), [1_500])
    naive = naive_distances(X, Q, settings.get("p"), settings.get("metric", "minkowski"))
    index, order = hr.NeighborIndex(X, **settings), naive.argsort(axis=1)
    np.testing.assert_array_equal(index.query(Q, 7)[1], order[:, :7])
    for radius in np.quantile(naive, [0.002, 0.4]):
        expected = [
            row[:n].tolist() for row, n in zip(order, (naive <= radius).sum(axis=1), strict=True)
        ]
        assert [rows.tolist() for rows in index.query_radius(Q, radius)[1]] == expected


@pytest.mark.parametrize("settings", [{"p": 1}, {"p": 2}, {"metric": "cosine"}])
@pytest.mark.parametrize("k", [3, 120])
def test_sparse_rows_that_seldom_share_a_column(settings, k):
    random = np.random.default_rng(k)
    rows = random.integers(-2, 4, (430, 150)) * (random.random((430, 150)) < 0.015)
    rows[::3, 7] = random.integers(-2, 4, 144)  # and one column that many share
    X, Q = rows[30:], rows[:30]
    dense, index = (
        hr.NeighborIndex(X, **settings),
        hr.NeighborIndex(sparse.csr_array(X), **settings),
    )
    np.testing.assert_array_equal(index.query(Q, k), dense.query(Q, k))
    for radius in 0.9, 1, 3:
        found, expected = (each.query_radius(Q, radius)[1] for each in (index, dense))
        assert list(map(list, found)) == list(map(list, expected))


@pytest.mark.parametrize("settings", [{"p": 1}, {"p": 2}, {"metric": "cosine"}])
@pytest.mark.parametrize("seed", range(6))
def test_sparse_rows_with_common_and_rare_columns_as_in_text(settings, seed):
    random = np.random.default_rng(seed)
    occurs = random.random((1_540, 200)) < [0.1, 0.4, 0.8][seed % 3] / np.arange(1, 201) ** 1.3
    rows = occurs * random.integers(-2 if seed % 2 else 1, 4, occurs.shape)
    X, Q = rows[40:], rows[:40]
    dense, index = (hr.NeighborIndex(each, **settings) for each in (X, sparse.csr_array(X)))
    for k in 1, 10, 55:
        np.testing.assert_array_equal(index.query(Q, k), dense.query(Q, k))


def test_a_huge_value_in_a_common_column_hides_no_neighbour():
    index = hr.NeighborIndex(sparse.csr_array([[1e17, 0]] + [[1, 0]] * 5 + [[0.5, 0.001]]), p=1)
    assert index.query([[1, 0.001]])[1].tolist() == [[1]]
    assert index.query_radius([[1, 0]], 0)[1][0].tolist() == [1, 2, 3, 4, 5]


def test_sparse_rows_stay_sparse():
    X = sparse.csr_array(([1.0, 2.0, 2.0], ([0, 1, 2], [5, 5, 2**40])), (3, 2**41))
    assert hr.NeighborIndex(X, p=1).query(None, 1)[0].tolist() == [[1], [1], [3]]
    assert hr.NeighborIndex(X, metric="cosine").query(None, 1)[0].tolist() == [[0], [0], [1]]


def test_the_index_keeps_a_copy_and_takes_no_queries():
    X, more = np.array([[0.0], [9.0]]), np.array([[4.0]])
    index = hr.NeighborIndex(X)
    index.add(more)
    X[:], more[:] = 100, 100
    assert index.query([[3]], 3)[0].tolist() == [[1, 3, 6]]
    assert [len(each) for each in index.query_radius(np.empty((0, 1)), 1)] == [0, 0]


@pytest.mark.parametrize("X", [np.arange(40.0)[:, None], np.ones((40, 1)), sparse.eye(40)])
def test_too_large_an_answer_is_refused(X, monkeypatch):
    monkeypatch.setattr(limits, "RADIUS_PAIRS", 1_000)
    with pytest.raises(hr.HedgerowError, match="1,600 neighbours"):
        hr.NeighborIndex(X).query_radius(X, np.inf)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hr.NeighborIndex([[1]], metric="euclidean"), "p=2 Euclidean"),
        (lambda: hr.NeighborIndex([[1]], 1, metric="cosine"), "p=1 does not apply"),
        (lambda: hr.NeighborIndex(sparse.eye(2), 3), "Sparse rows take"),
        (lambda: hr.NeighborIndex(sparse.eye(2) * np.nan), "finite"),
        (lambda: hr.NeighborIndex([[1], [2]]).query(None, 2), "only 1 other row"),
        (lambda: hr.NeighborIndex([[1]]).query_radius([[1]], np.nan), "r must be"),
        (lambda: hr.NeighborIndex([[1]]).add([[1, 2]]), "2 columns"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(hr.HedgerowError, match=message):
        call()


@parametrize_with_checks([hr.NeighborsTransformer()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_the_graph_is_scikit_learns(metric):
    X = np.random.default_rng(0).normal(size=(80, 6))
    ours = hr.NeighborsTransformer(4, metric=metric).fit_transform(X)
    theirs = KNeighborsTransformer(n_neighbors=4, metric=metric).fit_transform(X)
    np.testing.assert_array_equal(ours.indices, theirs.indices)
    np.testing.assert_allclose(ours.data, theirs.data, atol=1e-7)


def test_scikit_learn_runs_on_the_graph():
    X, y = make_blobs(60, centers=[[0, 0], [9, 9]], random_state=0)
    graph = hr.NeighborsTransformer(40)
    spectral = SpectralClustering(2, affinity="precomputed_nearest_neighbors", n_neighbors=32)
    for clusters in DBSCAN(3, metric="precomputed"), spectral:
        assert adjusted_rand_score(y, make_pipeline(graph, clusters).fit_predict(X)) == 1
    tsne = TSNE(metric="precomputed", init="random", perplexity=10, random_state=0)
    for embedding in Isomap(n_neighbors=35, metric="precomputed"), tsne:
        nearest = hr.NeighborIndex(make_pipeline(graph, embedding).fit_transform(X)).query(None)[1]
        assert (y[nearest[:, 0]] == y).all()
