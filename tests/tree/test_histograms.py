"""Trees of large tables grow from histograms, and agree with those that grow from sorted rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hedgerow as hr
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.folds import held_out_shares
from hedgerow.scorecard.binning import Binning
from hedgerow.scorecard.quantiles import sampled_rows
from hedgerow.tree.grow.settings import BY_GUIDE
from hedgerow.tree.tuning import objectives, one_path
from hedgerow.tree.tuning.histograms import grower, workspace

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")

LARGE = 60_000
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


def both_ways(monkeypatch, model, *table, **given):
    """Print the trees that grow from histograms and from sorted rows."""
    printed = []
    for most_sorted in 0, np.inf:
        monkeypatch.setattr(one_path, "MOST_SORTED_ROWS", most_sorted)
        printed.append(str(model.fit(*table, **given).tree_))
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


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
@pytest.mark.parametrize("has_exposure", [False, True])
def test_a_tree_of_rates_is_that_of_sorted_rows_too(monkeypatch, loss, has_exposure):
    X, score = survey(3_000, 0)
    random = np.random.default_rng(0)
    years = random.uniform(0.5, 1, len(score)) if has_exposure else np.ones(len(score))
    y = random.poisson(years * np.exp(score / 2)) + (loss == "gamma")
    if loss != "poisson":
        y = y * random.gamma(4, size=len(y))
    binned, exact = both_ways(monkeypatch, hr.TreeRegressor(loss=loss), X, y, exposure=years)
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


@pytest.mark.parametrize("seed", [0, 10, 11, 15])
def test_a_rare_flag_is_kept_though_the_held_out_rows_may_lack_it(seed):
    random = np.random.default_rng(seed)
    x, flag = random.normal(size=50_000), np.zeros(50_000)
    flag[random.choice(len(x), 30, replace=False)] = 1
    X, y = pd.DataFrame({"flag": flag, "x": x}), (x > 0) + random.normal(size=len(x)) + 20 * flag
    assert hr.TreeRegressor().fit(X, y).predict(X[flag == 1]).min() > 18


def test_an_outlier_that_no_held_out_row_is_near_gets_no_leaf():
    random = np.random.default_rng(0)
    X = random.normal(size=(LARGE, 3))
    y = (X[:, 0] > 0) + random.normal(size=LARGE)
    y[:3] += 40
    assert hr.TreeRegressor().fit(X, y).n_leaves_ == 2


def test_a_guided_leaf_believes_its_rows_where_they_clearly_contradict_the_guide():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"x": random.normal(50, 10, 100_000), "z": random.normal(size=100_000)})
    y = random.random(len(X)) < 0.02 + 0.03 * (X["z"].to_numpy() > 0)
    X.loc[:29, "x"], y[:30] = -999, True
    model = hr.TreeClassifier().fit(X, y)
    assert model.tree_.selection == BY_GUIDE
    assert model.predict(X[:30]).all()


def test_one_leaf_has_no_skill_in_the_table_of_sizes():
    for seed in range(20):
        X, score = survey(500, seed)
        first = hr.TreeClassifier().fit(X, score > 2).size_table().to_pylist()[0]
        assert (first["leaves"], first["skill"]) == (1, 0)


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
    for most_sorted in 0, np.inf:
        monkeypatch.setattr(one_path, "MOST_SORTED_ROWS", most_sorted)
        model = kind(max_leaves=16).fit(X[:LARGE], y[:LARGE])
        scores.append(model.score(X[LARGE:], y[LARGE:]))
    assert scores[0] == pytest.approx(scores[1], abs=0.002)


def test_no_guide_is_fitted_for_a_few_leaves_of_many_rows(monkeypatch):
    monkeypatch.delattr(one_path, "guide_of")
    assert hr.TreeRegressor(max_leaves=8).fit(*survey(LARGE, 0)).tree_.n_leaves > 4


@pytest.mark.parametrize("n_distinct", [3, 10**9])
def test_the_folds_of_a_large_table_go_by_the_rows_and_take_a_tenth_of_each_class(n_distinct):
    random = np.random.default_rng(0)
    values = random.integers(n_distinct, size=(1, 22_000)).astype(float)
    labels = (np.arange(22_000) < 200).astype(np.uint32)
    weights = random.integers(1, 3, 22_000).astype(float)

    def held(order):
        rows = values[:, order], labels[order], weights[order]
        folds = held_out_shares(*rows, Sampling())
        assert np.sum(folds, axis=0).max() == 1
        for fold in folds:  # within three standard deviations of a binomial draw
            assert (abs(np.bincount(rows[1], fold) - [2_180, 20]) < [133, 13]).all()
        return [sorted(np.vstack(rows).T[fold > 0].tolist()) for fold in folds]

    assert held(np.arange(22_000)) == held(random.permutation(22_000))


def test_a_fold_holds_out_a_tenth_of_each_class_in_the_guides_sample_too():
    values = np.random.default_rng(0).random((2, 200_000))
    labels = (values[0] < 0.3).astype(np.uint32)
    (fold,) = held_out_shares(values, labels, np.ones(len(labels)), Sampling())
    sample = sampled_rows(values, labels.astype(float))[0]
    shares = np.bincount(labels[sample], fold[sample]) / np.bincount(labels[sample])
    assert shares == pytest.approx([0.1, 0.1], abs=0.015)


@pytest.mark.parametrize(("n_rare", "n_folds"), [(20_000, 1), (1_000, 3), (100, 5)])
def test_a_rare_class_gets_more_folds(monkeypatch, n_rare, n_folds):
    grown = []
    monkeypatch.setattr(
        one_path, "grow_binned", lambda *given: grown.append(1) or grower.grow_binned(*given)
    )
    monkeypatch.setattr(one_path, "guide_of", lambda *_: None)
    x = np.random.default_rng(0).permutation(LARGE)
    hr.TreeClassifier().fit({"x": x}, x < n_rare)
    assert len(grown) == n_folds + 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_leaves", [None, 20])
def test_a_lack_of_room_changes_no_tree(monkeypatch, kind, max_leaves):
    X, score = survey(25_000, 2, digits=5)
    y = score if kind is hr.TreeRegressor else np.digitize(score, [0, 1.5])
    roomy = str(kind(max_leaves=max_leaves).fit(X, y).tree_)
    new_workspace = workspace.new_workspace

    def cramped(*given):
        work = new_workspace(*given)
        work.state["n_free"] = 3
        return work

    monkeypatch.setattr(grower, "new_workspace", cramped)
    monkeypatch.setattr(grower, "_USUALLY_OPENED", 10**9)
    assert str(kind(max_leaves=max_leaves).fit(X, y).tree_) == roomy


def test_a_column_of_thousands_of_categories_is_split_as_from_sorted_rows(monkeypatch):
    random = np.random.default_rng(0)
    shop = random.integers(1_500, size=LARGE)
    X = {"shop": np.char.add("s", shop.astype(str))}
    y = shop % 3 + random.normal(size=LARGE)
    binned, exact = both_ways(monkeypatch, hr.TreeRegressor(max_depth=2), X, y)
    assert binned == exact


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), unique=True), st.lists(st.floats())
)
def test_a_number_falls_in_the_range_that_a_binary_search_finds(thresholds, numbers):
    thresholds = np.unique(np.array(thresholds, float))
    with np.errstate(over="ignore"):
        beside = np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf)
    codes = np.concatenate([numbers, thresholds, *beside])
    slots = np.append(np.arange(1, len(thresholds) + 2), [0, 0]).astype(np.uint16)
    bins = np.zeros(len(codes), np.uint16)
    Binning(0, False, thresholds, np.empty(0), slots).add_to(bins, codes[None])
    assert (
        bins.tolist() == np.where(np.isnan(codes), 0, 1 + thresholds.searchsorted(codes)).tolist()
    )


def test_a_nearly_exact_fit_loses_nothing_by_the_nodes_that_are_skipped(monkeypatch):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 50_000))
    X, y = pd.DataFrame({"x": x, "z": z}), np.exp(x / 2) + z + random.normal(0, 0.05, len(x))
    errors = []
    for share in objectives._NEGLIGIBLE_ROWS, 0:
        monkeypatch.setattr(objectives, "_NEGLIGIBLE_ROWS", share)
        errors.append(
            1 - hr.TreeRegressor().fit(X[:40_000], y[:40_000]).score(X[40_000:], y[40_000:])
        )
    assert errors[0] < 1.1 * errors[1]


def test_a_tree_that_outliers_keep_small_is_still_guided():
    random = np.random.default_rng(14)
    X = pd.DataFrame(random.normal(size=(40_000, 3)), columns=list("abc"))
    truth = X.a + (X.b > 0) * X.c
    model = hr.TreeRegressor().fit(X, truth + random.standard_t(2, len(X)))
    assert np.mean((model.predict(X) - truth) ** 2) < 0.25


def test_the_targets_unit_does_not_change_a_large_guided_tree():
    random = np.random.default_rng(0)
    X = random.normal(size=(24_000, 5))
    y = X.sum(axis=1) + 3 * random.normal(size=len(X))
    one, other = (hr.TreeRegressor().fit(X, each) for each in (y, 32 + 1.8 * y))
    assert one.tree_.selection == BY_GUIDE
    assert one.apply(X).tolist() == other.apply(X).tolist()
