"""Trees of large tables grow from histograms, and agree with those that grow from sorted rows."""

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import held_out_shares
from hedgerow.tree.tuning import one_path
from hedgerow.tree.tuning.histograms import grower

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")

LARGE = grower.FEWEST_ROWS + 10_000
KINDS = [hr.TreeClassifier, hr.TreeRegressor]


def survey(n_rows, seed, digits=1):
    """Make a table with every kind of column, missing values and rare categories, and a score."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n_rows)).round(digits)
    shop = random.zipf(1.5, n_rows).clip(max=60)
    grade = random.integers(4, size=n_rows)
    is_blank = random.random(n_rows) < 0.1
    score = x + (z > 0.5) * (grade - 1) + np.sin(shop) + is_blank + random.normal(size=n_rows)
    table = {
        "x": x,
        "z": np.where(is_blank, np.nan, z),
        "shop": np.where(random.random(n_rows) < 0.05, None, np.char.add("s", shop.astype(str))),
        "grade": pd.Categorical.from_codes(grade, list("dcba"), ordered=True),
    }
    return pd.DataFrame(table), score


def both_ways(monkeypatch, model, *table):
    """Print the trees that grow from histograms and from sorted rows."""
    printed = []
    for fewest_rows in 0, np.inf:
        monkeypatch.setattr(grower, "FEWEST_ROWS", fewest_rows)
        printed.append(str(model.fit(*table).tree_))
    return printed


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_with_a_bin_for_each_value_the_tree_is_that_of_sorted_rows(monkeypatch, seed, n_classes):
    X, score = survey(1_500, seed)
    y = np.digitize(score, [0.5, 1.5][: n_classes - 1]) if n_classes else score
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(y)) if seed % 2 else None
    model = KINDS[not n_classes](min_leaf=20 if seed > 1 else None)
    binned, exact = both_ways(monkeypatch, model, X, y, weights)
    assert binned.count("\n") > 6
    assert binned == exact


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first", ["number", "category"])
def test_an_interaction_is_split_first_as_from_sorted_rows(monkeypatch, kind, first):
    a, b, c = np.random.default_rng(0).random((3, 2_000))
    X = {"a": a if first == "number" else np.where(a > 0.5, "p", "q"), "b": b, "c": c}
    binned, exact = both_ways(monkeypatch, kind(), X, ((a > 0.5) ^ (b > 0.5)).astype(int))
    assert binned.startswith("a ")
    assert binned == exact


@pytest.mark.parametrize("kind", KINDS)
def test_a_threshold_falls_exactly_on_a_step_inside_a_bin(kind):
    x, noise = np.random.default_rng(0).lognormal(10, 1, (2, LARGE))
    X = {"x": x, "noise": noise}
    model = kind(max_leaves=8).fit(X, (x > 31_234.5).astype(int))
    threshold = model.tree_.arrays.nodes["threshold"][0]
    assert model.tree_.n_leaves == 2
    assert x[x <= 31_234.5].max() <= threshold < x[x > 31_234.5].min()
    assert threshold == round(threshold, 1)


@pytest.mark.parametrize("rare", [-999.0, 0.25, 1e9])
def test_a_rare_but_telling_value_is_not_lost_in_a_bin(rare):
    x, noise = np.random.default_rng(0).normal(size=(2, LARGE))
    x[:40] = rare
    X = {"x": x, "noise": noise}
    model = hr.TreeClassifier().fit(X, x == rare)
    assert (model.predict(X) == (x == rare)).all()


def test_a_tree_can_be_finer_than_the_bins():
    x = np.random.default_rng(0).random(LARGE)
    assert hr.TreeRegressor().fit({"x": x}, np.floor(600 * x)).tree_.n_leaves == 600


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_leaves", [None, 12])
def test_a_large_table_gives_one_tree_in_any_order_and_on_any_threads(kind, max_leaves):
    X, score = survey(LARGE, 0, digits=3)
    y = score if kind is hr.TreeRegressor else score > 1
    order = np.random.default_rng(1).permutation(LARGE)
    model = kind(max_leaves=max_leaves, n_jobs=1).fit(X, y)
    shuffled = kind(max_leaves=max_leaves, n_jobs=3).fit(X.iloc[order], y[order])
    assert str(shuffled.tree_) == str(model.tree_)
    sizes = np.bincount(model.apply(X))
    assert [leaf.weight for leaf, _ in model.tree_.paths()] == sizes[1:].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_tree_scores_as_the_best_part_of_a_full_one(monkeypatch, kind):
    X, score = survey(LARGE + 20_000, 1, digits=6)
    y = score if kind is hr.TreeRegressor else score > 1
    scores = []
    for fewest_rows in 0, np.inf:
        monkeypatch.setattr(grower, "FEWEST_ROWS", fewest_rows)
        model = kind(max_leaves=16).fit(X[:LARGE], y[:LARGE])
        scores.append(model.score(X[LARGE:], y[LARGE:]))
    assert scores[0] == pytest.approx(scores[1], abs=0.002)


def test_no_guide_is_fitted_for_a_few_leaves_of_many_rows(monkeypatch):
    monkeypatch.delattr(one_path, "guide_of")
    assert hr.TreeRegressor(max_leaves=8).fit(*survey(LARGE, 0)).tree_.n_leaves > 4


@pytest.mark.parametrize("n_distinct", [3, 10**9])
def test_the_folds_of_a_large_table_go_by_the_rows_and_keep_the_classes_shares(n_distinct):
    random = np.random.default_rng(0)
    values = random.integers(n_distinct, size=(1, 22_000)).astype(float)
    labels = (np.arange(22_000) < 200).astype(np.uint32)
    weights = random.integers(1, 3, 22_000).astype(float)

    def held(order):
        rows = values[:, order], labels[order], weights[order]
        folds = held_out_shares(*rows, Sampling())
        assert np.sum(folds, axis=0).max() == 1
        assert {tuple(np.bincount(rows[1], fold)) for fold in folds} == {(2_180, 20)}
        return [sorted(np.vstack(rows).T[fold > 0].tolist()) for fold in folds]

    assert held(np.arange(22_000)) == held(random.permutation(22_000))
