"""Trees of many classes are packed while they choose their size, which changes no result."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from tables import mixed

import hedgerow as hr
from hedgerow.tree.grow import grower
from hedgerow.tree.tuning import packed, plan


def crossed():
    """The first split pays only after a second, so the tree is grown in two parts."""
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 4))
    return X, (X[:, 0] * X[:, 1] > 0) * random.integers(1, 4, 900)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("table", [(mixed(900, n_classes=7), "y"), crossed()], ids=["mixed", "xor"])
@pytest.mark.parametrize(
    "model",
    [
        hr.TreeClassifier(),
        hr.TreeClassifier(max_leaves=5, class_weight="balanced"),
        hr.RuleClassifier(),
    ],
    ids=repr,
)
def test_packing_changes_nothing(model, table, weighted, monkeypatch):
    weights = np.random.default_rng(0).uniform(0.5, 2, 900) if weighted else None
    dense = clone(model).fit(*table, weights)
    monkeypatch.setattr(plan, "COUNTS_AT_ONCE", 50)
    monkeypatch.setattr(packed, "COUNTS_AT_ONCE", 50)
    monkeypatch.setattr(grower, "_MOST_COUNTS_SIDE_BY_SIDE", 50)
    found = clone(model).fit(*table, weights)
    assert len(found.rules_) >= 3
    assert str(found.to_fitted().model) == str(dense.to_fitted().model)
    np.testing.assert_array_equal(found.predict_proba(table[0]), dense.predict_proba(table[0]))
    np.testing.assert_allclose(found.to_fitted().model.sizes, dense.to_fitted().model.sizes)


@pytest.mark.parametrize("as_table", [np.asarray, sparse.csr_array])
def test_neighbours_give_the_same_labels_in_batches(as_table, monkeypatch):
    X, y = crossed()
    model = hr.KNNClassifier(k=5).fit(as_table(X), y)
    expected = model.predict(as_table(X))
    monkeypatch.setattr("hedgerow.neighbors.model._VOTES_AT_ONCE", 1_000)
    np.testing.assert_array_equal(model.predict(as_table(X)), expected)


def test_the_inner_trees_are_not_all_kept_with_a_count_of_every_class():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(5_000, 4)), random.integers(500, size=5_000)
    model = hr.TreeClassifier(n_jobs=1)
    model.fit(X[:300], y[:300] % 5)  # loads the kernels
    tracemalloc.start()
    try:
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    all_counts = 11 * 3_500 * 500 * 8  # each of the eleven trees has over 3,500 nodes
    assert peak < all_counts
