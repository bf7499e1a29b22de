"""Reading, sizing and pruning trees, and their rules."""

import itertools

import numpy as np
import pandas as pd
import pytest
from naive_paths import meets
from sklearn.metrics import log_loss, recall_score
from tables import CLASSIFIERS, READABLE, TREES, mixed, n_classes_for

import hedgerow as hr
from hedgerow.tree.prune.cost_complexity import within_budget


def test_nodes(tennis):
    model = hr.ID3Classifier().fit(tennis, "PlayTennis")
    root = model.tree_.root
    overcast, rain, _ = root.branches
    assert (root.is_root, root.is_leaf, root.parent, root.condition) == (True, False, None, None)
    assert (root.counts, round(root.entropy, 3)) == ({"No": 5, "Yes": 9}, 0.940)
    assert (overcast.is_leaf, overcast.output, overcast.parent, overcast.branches) == (
        True,
        "Yes",
        root,
        (),
    )
    assert (rain.condition.column, rain.condition.operator, rain.condition.value) == (
        "Outlook",
        "=",
        "Rain",
    )
    values = [
        [node.condition.value for node in walk() if node.condition]
        for walk in (model.tree_.depth_first, model.tree_.breadth_first)
    ]
    assert values[0] == ["Overcast", "Rain", "Strong", "Weak", "Sunny", "High", "Normal"]
    assert values[1] == ["Overcast", "Rain", "Sunny", "Strong", "Weak", "High", "Normal"]
    assert (model.n_leaves_, model.depth_) == (5, 2)
    np.testing.assert_allclose(
        model.feature_importances_, np.array([0, 0.247, 0, 0.347, 0.347]) / 0.940, atol=1e-3
    )
    with pytest.raises(AttributeError):
        root.output = "No"


@pytest.mark.parametrize("kind", TREES)
def test_max_depth(kind):
    assert [kind(max_depth=depth).fit(mixed(), "y").depth_ for depth in (0, 2)] == [0, 2]


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_reduced_error_pruning_never_adds_errors(kind, gaps):
    for seed in range(4):
        model, held = kind().fit(mixed(800, seed, gaps), "y"), mixed(150, seed + 10, gaps)
        leaves, score = model.n_leaves_, model.score(held, "y")
        assert model.prune_reduced_error(held, "y").n_leaves_ <= leaves / (
            2 if kind is hr.ID3Classifier else 1
        )
        assert model.score(held, "y") >= score


def test_reduced_error_pruning_finds_the_fewest_errors():
    table, held = mixed(500, gaps=0).drop(columns=["colour", "shop"]), mixed(300, 1, 0)
    model = hr.ID3Classifier().fit(table, "y")

    def fewest(node, rows):
        as_leaf = int((rows["y"] != node.output).sum())
        if node.is_leaf:
            return as_leaf
        left = rows[node.column] <= node.branches[0].condition.value
        return min(
            as_leaf, fewest(node.branches[0], rows[left]) + fewest(node.branches[1], rows[~left])
        )

    expected = fewest(model.tree_.root, held)
    assert (model.prune_reduced_error(held, "y").predict(held) != held["y"]).sum() == expected


def test_two_classes_get_the_best_set_of_categories():
    random = np.random.default_rng(0)
    codes = random.integers(7, size=3_000)
    y = random.random(len(codes)) < random.random(7)[codes]

    def information(left):
        return sum(
            -(side == value).sum() * np.log((side == value).mean())
            for side in (y[left], y[~left])
            for value in (0, 1)
        )

    sets = (chosen for size in (1, 2, 3) for chosen in itertools.combinations(range(7), size))
    found = (
        hr.TreeClassifier(max_depth=1)
        .fit({"a": pd.Categorical(codes)}, y)
        .tree_.root.branches[0]
        .condition.value
    )
    assert information(np.isin(codes, found)) == pytest.approx(
        min(information(np.isin(codes, s)) for s in sets)
    )


@pytest.mark.parametrize(
    ("below", "above", "text"),
    [
        (0.137, 0.291, "0.2"),
        (97, 143, "100"),
        (-3.2, 0.4, "0"),
        (5, 6, "5"),
        (1.23e-9, 1.61e-9, "1.4e-09"),
        (2.42, 2.48, "2.45"),
        (3.1e25, 4.2e25, "4e+25"),
    ],
)
def test_thresholds_are_round(below, above, text):
    model = hr.TreeClassifier().fit({"x": [below] * 20 + [above] * 20}, [0] * 20 + [1] * 20)
    assert str(model.tree_.root.branches[0].condition) == f"x <= {text}"


def test_thousands_of_categories():
    random = np.random.default_rng(0)
    codes, x = random.zipf(1.2, 40_000) % 5_000, random.normal(size=40_000)
    table = pd.DataFrame(
        {"shop": [f"s{code}" for code in codes], "x": x, "y": (codes % 2 == 0) | (x > 1)}
    )
    model = hr.TreeClassifier().fit(table[:30_000], "y")
    assert model.n_leaves_ < 30
    common = table["shop"].map(table["shop"][:30_000].value_counts()) >= 30  # the rest are pooled
    assert model.score(table[30_000:][common[30_000:]], "y") > 0.99
    assert model.score(table[30_000:], "y") > 0.8
    assert max(map(len, str(model).splitlines())) < 400


def test_a_budget_gives_the_subtree_with_least_entropy():
    tree = hr.TreeClassifier().fit(mixed(1_500, noise=0.02), "y").tree_

    def bits(node):
        return -sum(rows * np.log2(rows / node.weight) for rows in node.counts.values() if rows)

    def subtrees(node):
        """The least entropy for each number of leaves."""
        best = {1: bits(node)}
        for (m, left), (n, right) in (
            itertools.product(*(subtrees(child).items() for child in node.branches))
            if node.branches
            else ()
        ):
            best[m + n] = min(best.get(m + n, np.inf), left + right)
        return best

    assert tree.n_leaves > 12
    for budget in (1, 2, 5, 12):
        leaves = [node for node in within_budget(tree, budget).breadth_first() if node.is_leaf]
        assert len(leaves) <= budget
        least = min(loss for size, loss in subtrees(tree.root).items() if size <= budget)
        assert sum(map(bits, leaves)) == pytest.approx(least)


def test_the_recommended_tree_is_small_and_smooth():
    table, new = mixed(2_000, noise=0.4), mixed(4_000, 1, noise=0.4)
    model, textbook = hr.TreeClassifier().fit(table, "y"), hr.C45Classifier().fit(table, "y")
    assert model.n_leaves_ < textbook.n_leaves_ * 0.7
    losses = [log_loss(new["y"], tree.predict_proba(new)) for tree in (model, textbook)]
    assert losses[0] < losses[1] - 0.03
    tables = [mixed(2_000, seed, noise=0.4) for seed in range(2, 10)]
    ours, theirs = (
        np.mean([kind().fit(each, "y").score(new, "y") for each in tables])
        for kind in (hr.TreeClassifier, hr.C45Classifier)
    )
    assert ours > theirs
    assert model.predict_proba(new).min() > 0
    sizes = model.size_table().to_pandas()
    assert sizes["leaves"][sizes["chosen"]].tolist() == [model.n_leaves_]
    assert hr.TreeClassifier(max_leaves=4).fit(table, "y").n_leaves_ <= 4


@pytest.mark.parametrize("kind", READABLE)
def test_rules_as_read_give_the_predictions(kind):
    table = mixed(500, gaps=0.15 * (kind is hr.RuleClassifier))
    model = kind().fit(table, "y")
    rules = model.rules_
    first = [
        next(
            place
            for place, rule in enumerate(rules)
            if all(meets(row, part) for part in rule.conditions)
        )
        for row in table.to_dict("records")
    ]
    assert [rules[place].output for place in first] == model.predict(table).tolist()
    assert all(
        len({part.column for part in rule.conditions}) == len(rule.conditions) for rule in rules
    )
    assert len(rules) == getattr(model, "n_leaves_", len(rules))
    right = pd.Series(model.predict(table) == table["y"]).groupby(first)
    for figures in (model.rule_table().to_pandas(), model.rule_table(table).to_pandas()):
        figures = figures.loc[right.size().index]
        np.testing.assert_allclose(figures["support"], right.size() / len(table))
        np.testing.assert_allclose(figures["confidence"], right.mean())
        np.testing.assert_allclose(
            figures["lift"],
            right.mean() / figures["prediction"].map(table["y"].value_counts(normalize=True)),
        )


def test_rules_drop_the_conditions_that_a_tree_repeats():
    X = pd.DataFrame(np.random.default_rng(0).choice(["no", "yes"], (600, 4)), columns=list("abcd"))
    y = (X["a"] + X["b"] == "yesyes") | (X["c"] + X["d"] == "yesyes")
    model = hr.RuleClassifier().fit(X, y)
    assert sorted(len(rule.conditions) for rule in model.rules_) == [0, 2, 2]
    assert model.score(X, y) == 1
    assert len(hr.RuleClassifier(max_rules=1).fit(X, y).rules_) == 2


def rare_class(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(3_000, 3))
    return X, np.where(random.random(3_000) < 0.02 + 0.25 * (X[:, 0] > 0.8), "fraud", "fine")


@pytest.mark.parametrize("kind", CLASSIFIERS[1:])
@pytest.mark.parametrize(
    "weighting",
    [
        {"class_weight": "balanced"},
        {"class_weight": {"fraud": 12}},
        {"costs": {("fraud", "fine"): 12}},
        {"costs": [[0, 1], [12, 0]]},
    ],
)
def test_stakes_move_decisions_and_pruning(kind, weighting):
    (X, y), (new, truth) = rare_class(0), rare_class(1)
    plain, moved = (
        recall_score(truth, kind(**given).fit(X, y).predict(new), pos_label="fraud")
        for given in ({}, weighting)
    )
    assert moved > plain + 0.1


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_costs_give_the_least_expected_cost_and_keep_probabilities(kind):
    n_classes = n_classes_for(kind)
    table = mixed(n_classes=n_classes)
    costs = np.array([[0, 1, 7], [2, 0, 1], [1, 3, 0]])[:n_classes, :n_classes]
    model = kind(costs=costs).fit(table, "y")
    shares = model.predict_proba(table)
    expected = (shares @ costs)[
        np.arange(len(table)), np.searchsorted(model.classes_, model.predict(table))
    ]
    np.testing.assert_allclose(expected, (shares @ costs).min(axis=1), atol=1e-4)
    np.testing.assert_allclose(
        shares.mean(axis=0), table["y"].value_counts(normalize=True).sort_index(), atol=0.04
    )


def test_no_threshold_is_minus_zero():
    model = hr.C45Classifier().fit(np.repeat([-0.0, 1.0], 5)[:, None], np.repeat(["a", "b"], 5))
    assert "-0" not in f"{model}{model.codebook_}"
