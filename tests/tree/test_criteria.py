"""The grower with a criterion that it has never heard of: variance, for numeric features."""

from typing import NamedTuple

import numpy as np
import pytest
from sklearn.tree import DecisionTreeRegressor

from hedgerow._runtime import jit
from hedgerow._runtime.jit import helper, inline
from hedgerow._runtime.threads import ThreadPool
from hedgerow.tree.arrays import LEAF, compact
from hedgerow.tree.criteria.entries import MISSING_ENTRY, ROW_MASK, values_differ
from hedgerow.tree.criteria.interface import add_row, set_candidate
from hedgerow.tree.grow.grower import candidates_at_root, grow
from hedgerow.tree.grow.settings import BY_GAIN, GrowSettings
from hedgerow.tree.grow.workspace import Samples


@inline
def squared_error(stats):
    return stats[2] - stats[1] ** 2 / stats[0]


class Variance(NamedTuple):
    """The statistics are the sums of w, w*y and w*y*y."""

    def root_stats(self, targets, weights, n_classes):
        return np.array([weights.sum(), weights @ targets, weights @ targets**2])

    def row_tags(self, targets):
        return np.zeros(len(targets), np.uint8)

    def precompute(self, n_rows, unit_weights):
        return None

    def new_scratch(self, features, max_rows, n_stats):
        return np.empty((2, n_stats))

    @inline
    def add_row(self, stats, target, weight):
        stats[0] += weight
        stats[1] += weight * target
        stats[2] += weight * target * target

    @inline
    def weight_of(self, stats):
        return stats[0]

    @inline
    def is_impure(self, stats, tolerance):
        return squared_error(stats) > tolerance + 1e-12 * stats[2]

    @helper
    def score_features(self, node, scratch, thread, n_threads):
        """The gain is the share of the node's squared error that a split removes."""
        left, known, rows = scratch[0], scratch[1], node.rows
        for i in range(thread, len(node.features.numeric), n_threads):
            entries, n_known = node.entries[i][node.start : node.stop], 0
            for k in range(3):
                left[k] = known[k] = 0.0
            while n_known < len(entries) and entries[n_known] < MISSING_ENTRY:
                row = entries[n_known] & ROW_MASK
                add_row(self, known, rows.targets[row], rows.weights[row])
                n_known += 1
            candidate, best = node.candidates[node.features.numeric[i]], 0.0
            candidate.is_valid = False
            for pos in range(1, n_known):
                row = entries[pos - 1] & ROW_MASK
                add_row(self, left, rows.targets[row], rows.weights[row])
                right = known[0] - left[0]
                heavy = min(left[0], right) >= node.rules.min_branch_weight
                if heavy and values_differ(entries, pos - 1, pos):
                    difference = left[1] / left[0] - (known[1] - left[1]) / right
                    removed = difference**2 * left[0] * right / known[0]
                    if removed > best:
                        best, candidate.split_pos, weight = removed, pos, node.stats[0]
                        gain = weight * removed / squared_error(node.stats)
                        set_candidate(candidate, gain, 0.0, weight)


SETTINGS = GrowSettings(BY_GAIN, min_branch_weight=20.0, max_depth=6, criterion=Variance())


def regression_samples(n_rows, weighted=False, missing_rate=0.0):
    random = np.random.default_rng(0)
    values = random.normal(size=(4, n_rows)).round(2)
    targets = np.sin(2 * values[0]) + values[1] * values[2] + random.normal(0, 0.3, n_rows)
    values[random.random(values.shape) < missing_rate] = np.nan
    weights = random.uniform(0.5, 3, n_rows) if weighted else np.ones(n_rows)
    return Samples(values, np.zeros(4, np.int64), np.isnan(values).any(axis=1), targets, weights, 0)


def grown(samples, n_jobs=1):
    with ThreadPool(n_jobs) as pool:
        return compact(grow(samples, SETTINGS, pool).tree)


def predict(tree, row):
    index = 0
    while (node := tree.nodes[index]).column != LEAF:
        index = node.first_child + (row[node.column] > node.threshold)
    return tree.stats[index, 1] / tree.stats[index, 0]


@pytest.mark.parametrize("weighted", [False, True])
def test_variance_grows_the_tree_that_scikit_learn_does(weighted):
    samples = regression_samples(3_000, weighted)
    X, tree = samples.values.T, grown(samples)
    expected = DecisionTreeRegressor(
        max_depth=6, min_weight_fraction_leaf=(20 - 1e-9) / samples.weights.sum(), random_state=0
    ).fit(X, samples.labels, samples.weights)
    assert len(tree.nodes) == expected.tree_.node_count > 50
    np.testing.assert_allclose([predict(tree, row) for row in X], expected.predict(X), atol=1e-9)
    assert candidates_at_root(samples, SETTINGS)[1] == expected.tree_.feature[0]


def test_rows_with_missing_values_are_shared_among_the_children():
    samples = regression_samples(1_000, weighted=True, missing_rate=0.2)
    tree = grown(samples)
    waiting, n_leaves = [(0, samples.weights)], 0
    while waiting:
        index, weights = waiting.pop()
        expected = Variance().root_stats(samples.labels, weights, 0)
        np.testing.assert_allclose(tree.stats[index], expected, atol=1e-9)
        node = tree.nodes[index]
        n_leaves += node.column == LEAF
        values = samples.values[node.column]
        sides = values <= node.threshold, values > node.threshold
        for branch in range(node.n_children):
            share = weights[sides[branch]].sum() / weights[~np.isnan(values)].sum()
            shares = np.where(np.isnan(values), share, sides[branch])
            waiting.append((node.first_child + branch, weights * shares))
    assert n_leaves > 20


def test_threads_and_plain_python_change_no_bit(monkeypatch):
    samples = regression_samples(400, weighted=True, missing_rate=0.1)
    compiled, threaded = grown(samples), grown(samples, n_jobs=3)
    monkeypatch.setattr(jit, "_plain_steps_left", 1e18)
    assert len(compiled.nodes) > 20
    for other in threaded, grown(samples):
        assert other.nodes.tolist() == compiled.nodes.tolist()
        assert other.stats.tolist() == compiled.stats.tolist()
