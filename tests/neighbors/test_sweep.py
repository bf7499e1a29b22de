"""The brute-force lists that votes and tuning use, against every distance computed naively."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import mixed

import hedgerow as hr
from hedgerow.neighbors.search.metric import Metric
from hedgerow.neighbors.search.sweep import Sweep

SHAPES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "ties": lambda random, shape: 1.7e9 + random.integers(3, size=shape),
    "far clusters": lambda random, shape: (
        1e9 * random.integers(2, size=(shape[0], 1)) + random.normal(size=shape)
    ),
    "all magnitudes": lambda random, shape: (
        10.0 ** random.uniform(-40, 40, (shape[0], 1)) * random.normal(size=shape)
    ),
    "nearly equal": lambda random, shape: (
        random.integers(2, size=shape) + 1e-9 * random.normal(size=shape)
    ),
}


@given(
    seed=st.integers(0, 10**6), shape=st.sampled_from(list(SHAPES)), p=st.sampled_from([1.0, 2.0])
)
def test_a_list_has_the_k_nearest_and_their_ties_in_order(seed, shape, p):
    random = np.random.default_rng(seed)
    n_points, n_numeric, n_categorical = random.integers([1, 1, 0], [700, 12, 4]).tolist()
    numbers = SHAPES[shape](random, (n_points + 9, n_numeric))
    rows = np.hstack([numbers, random.integers(-1, 3, (len(numbers), n_categorical)) + 999_990])
    rows[-1, 0] = 1e60
    points, queries, k = rows[:n_points], rows[-12:], int(random.integers(1, n_points + 1))
    factors = random.choice([0.1, 1, 3], rows.shape[1])
    differences = np.abs(queries[:, None] - points)
    differences[..., n_numeric:] = differences[..., n_numeric:] > 0
    expected = np.linalg.norm(differences * factors, p, axis=2)
    sweep, seen = Sweep(points, Metric(p, factors, n_numeric), np.median(points, 0) - 1), []
    for ids, lists in sweep.lists(queries, k, rough=False):
        for query, start, stop in zip(ids, lists.starts, lists.starts[1:], strict=False):
            found, distances = lists.points[start:stop], lists.distances[start:stop]
            np.testing.assert_allclose(distances, expected[query, found], rtol=1e-13)
            assert (np.diff(distances) >= 0).all()
            assert set(np.flatnonzero(expected[query] <= distances[k - 1])) <= set(found)
            seen.append(query)
    assert seen == list(range(len(queries)))


@pytest.mark.parametrize("p", [1.0, 2.0])
@pytest.mark.parametrize("k", [1, 7, 150])
def test_skipping_far_blocks_loses_no_neighbour(p, k):
    """Clusters of very unequal density, so that one query's limit is a poor guess at the next."""
    random = np.random.default_rng(k)
    clusters = random.integers(6, size=(5_300, 1))
    numbers = 9 * clusters + (random.normal(size=(5_300, 2)) * 0.3**clusters).round(3)
    rows = np.hstack([numbers, random.integers(40, size=(5_300, 1)), clusters % 3])
    points, queries, factors = rows[300:], rows[:300], np.array([1, 2, 0.01, 0.5])
    differences = np.abs(queries[:, None] - points)
    differences[..., 2:] = differences[..., 2:] > 0
    expected = np.sort(np.linalg.norm(differences * factors, p, axis=2))[:, :k]
    sweep = Sweep(points, Metric(p, factors, 2), points[0])
    found = sweep.nearest(queries, k, 1)
    np.testing.assert_allclose(found.distances.reshape(-1, k), expected, rtol=1e-13)
    np.testing.assert_array_equal(
        sweep.nearest(queries[::-1].copy(), k, 2).points[-k:], found.points[:k]
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("settings", [{}, {"p": 1}, {"metric": "cosine"}], ids=str)
@pytest.mark.parametrize("n_distinct", [9, 900])
def test_an_index_sweeps_a_batch_to_the_answers_of_its_tree(
    dtype, settings, n_distinct, monkeypatch
):
    random = np.random.default_rng(0)
    X = random.integers(3, size=(n_distinct, 7))[random.integers(n_distinct, size=900)]
    Q = random.integers(3, size=(200, 7))
    index = hr.NeighborIndex(X.astype(dtype), **settings)
    few_at_a_time = [index.query(part, 12) for part in np.split(Q, 2)]
    monkeypatch.delattr("hedgerow.neighbors.search.kdtree.KDTree.search")
    np.testing.assert_array_equal(index.query(Q, 12), np.hstack(few_at_a_time))


@pytest.mark.parametrize("p", [1, 2])
def test_answers_are_the_same_bits_as_from_an_index(p, monkeypatch):
    model, new = hr.KNNClassifier(25, p, "distance").fit(mixed(900), "y"), mixed(200, 1)
    swept = model.predict_proba(new)
    monkeypatch.setattr("hedgerow.neighbors.search.sweep._CELLS_PER_NEIGHBOUR", 0)
    np.testing.assert_array_equal(model.predict_proba(new), swept)


@pytest.mark.parametrize("size", [2.0**-700, 2.0**700])
def test_values_beyond_its_range_go_to_an_index(size):
    X = np.arange(60.0)[:, None] * size
    model = hr.KNNRegressor(weights="uniform", scale="none").fit(X, np.arange(60))
    assert (model.k_, model.predict(X[[7, 30]]).tolist()) == (1, [7, 30])  # the two nearest tie
