"""The recommended tree ranks risk, and each row takes one path that its print tells in full."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from naive_paths import (
    assert_counts_are_the_rows,
    assert_unlearned_values_take_the_larger_branch,
    meets,
    paths_of,
)
from sklearn.ensemble import AdaBoostClassifier
from tables import GRADES, TREES, mixed, risks

import hedgerow as hr
from hedgerow.tree.tuning.objectives import ClassObjective

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")
SEEDS = range(12)


@cache
def fitted(seed):
    table = mixed(900, seed, noise=0.05) if seed % 6 == 5 else risks(2_500, seed, seed % 4 / 20)
    return hr.TreeClassifier().fit(table, "y"), table


def strange_rows(table, n_rows):
    """With missing values in every column, and new categories."""
    random, rows = np.random.default_rng(0), table[:n_rows].drop(columns="y").astype(object)
    for name in {"grade", "branch", "region", "colour", "shop"} & set(rows):
        rows.loc[random.random(n_rows) < 0.2, name] = "never seen"
    return rows.mask(rows.isna() | (random.random(rows.shape) < 0.2), None)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_conditions_give_the_counts(seed):
    model, table = fitted(seed)
    assert model.n_leaves_ > 5
    assert_counts_are_the_rows(model, table)
    assert_unlearned_values_take_the_larger_branch(model, table)


@pytest.mark.parametrize("seed", SEEDS)
def test_conditions_and_rules_give_each_new_row_its_one_leaf(seed, tmp_path):
    model, table = fitted(seed)
    rows = strange_rows(table, 300)
    leaves = [path[-1] for path in paths_of(model, rows)]
    model.save(tmp_path / "m")
    for copy in (model, hr.load(tmp_path / "m")):
        assert copy.apply(rows).tolist() == [leaf.number for leaf in leaves]
        assert copy.predict(rows).tolist() == [leaf.output for leaf in leaves]
        assert copy.predict_proba(rows).tolist() == [
            [leaf.probabilities[label] for label in model.classes_] for leaf in leaves
        ]
    rules = list(enumerate(model.rules_, 1))
    for row, leaf in zip(rows.to_dict("records"), leaves, strict=True):
        met = [n for n, rule in rules if all(meets(row, part) for part in rule.conditions)]
        assert met == [leaf.number]
    model.export(tmp_path / "m.py", verify=rows)
    model.export(tmp_path / "m.sql", verify=rows)


@pytest.mark.parametrize("seed", range(60))
def test_small_tables_with_any_settings(seed, tmp_path):
    random = np.random.default_rng(seed)
    table = risks(int(random.choice([12, 40, 150, 400])), seed, random.choice([0, 0.05, 0.4]))
    table = table[[*random.permutation(table.columns[:-1])[: random.integers(1, 4)], "y"]]
    table.loc[table.iloc[:, 0].isna() & (seed % 2 == 0), "y"] = "bad"
    budget, depth = [None, 2, 4][seed % 3], [None, 1, 3, None][seed % 4]
    least = [None, 1, 5, None, 0.2][seed % 5]
    model = hr.TreeClassifier(budget, depth, min_leaf=least).fit(table, "y")
    assert model.n_leaves_ <= (budget or np.inf)
    assert model.depth_ <= (depth or np.inf)
    assert min(model.rule_table()["rows"].to_pylist()) >= (least or 1)
    assert_counts_are_the_rows(model, table)
    assert_unlearned_values_take_the_larger_branch(model, table)
    rows = strange_rows(table, 12)
    model.save(tmp_path / "m")
    assert hr.load(tmp_path / "m").apply(rows).tolist() == [
        path[-1].number for path in paths_of(model, rows)
    ]
    model.export(tmp_path / "m.py", verify=rows)
    assert len(model.working(table).steps) == model.n_leaves_ - 1


@pytest.mark.parametrize("seed", SEEDS)
def test_explanations_name_the_leaf_and_changes_that_work(seed):
    model, table = fitted(seed)
    rows = strange_rows(table, 30)
    for row, leaf, item in zip(
        rows.to_dict("records"), model.apply(rows), model.explain(rows), strict=True
    ):
        (path,), found = item.paths, item.counterfactual
        assert (path.leaf, path.share) == (leaf, 1)
        changed = row | {change.column: change.new_value for change in found.changes}
        assert model.predict(changed)[0] == found.prediction != item.prediction
        assert "e+308" not in str(item)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_working_finds_the_tree_s_splits(seed):
    model, table = fitted(seed)
    working = model.working(table)
    inner = [node for node in model.tree_.depth_first() if not node.is_leaf]
    assert [(step.winner, step.counts) for step in working.steps] == [
        (node.column, node.counts) for node in inner
    ]
    assert all(" wins " in step.reason for step in working.steps)
    assert "e+308" not in f"{working}{model}{model.rules_}{model.draw().dot}"


def test_a_split_stays_though_no_label_changes():
    random = np.random.default_rng(0)
    X = random.random((3_000, 4))
    model = hr.TreeClassifier().fit(X, random.random(3_000) < np.where(X[:, 2] > 0.8, 0.35, 0.01))
    assert (model.n_leaves_, model.predict(X).any()) == (2, False)
    np.testing.assert_allclose(
        model.predict_proba([[0, 0, 0.1, 0], [0, 0, 0.9, 0]])[:, 1], [0.01, 0.35], rtol=0.25
    )


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(np.arange(400.0) - 200),
        pd.Series(pd.date_range("2024-01-01", periods=400)),
        pd.Series(list("abcd") * 100),
        pd.Series(pd.Categorical(GRADES * 80, GRADES, ordered=True)),
    ],
    ids=["number", "date", "category", "ordered"],
)
def test_being_missing_is_a_split(values):
    absent = np.random.default_rng(0).random(400) < 0.7
    model = hr.TreeClassifier().fit(pd.DataFrame({"x": values.mask(absent)}), absent)
    assert {rule.premise: rule.output for rule in model.rules_} == {
        "x is missing": True,
        "x is not missing": False,
    }
    beyond = {"f": [-1e300, 1e300], "M": ["1900-01-01", "2200-01-01"]}
    assert not model.predict({"x": beyond.get(values.dtype.kind, ["new"])}).any()


@pytest.mark.parametrize(("high", "premise"), [(True, "x > 7"), (False, "x <= 1")])
def test_a_missing_value_learns_the_smaller_branch(high, premise):
    random = np.random.default_rng(0)
    x = random.integers(10, size=600)
    y = x > 7 if high else x <= 1
    model = hr.TreeClassifier().fit({"x": np.where(y & (random.random(600) < 0.3), np.nan, x)}, y)
    assert [rule.premise for rule in model.rules_ if rule.output] == [f"{premise} or missing"]


@pytest.mark.parametrize("larger", [0, 1])
@pytest.mark.parametrize(
    ("values", "new"), [([1.0, 2.0], [None]), (["a", "b"], [None, "c"])], ids=["number", "category"]
)
def test_what_training_never_saw_takes_the_larger_branch(values, new, larger):
    y = np.repeat([larger, 1 - larger], [70, 30])
    model = hr.TreeClassifier(class_weight={1 - larger: 9}).fit({"x": np.take(values, y)}, y)
    assert model.predict({"x": new}).tolist() == [larger] * len(new)
    assert "larger branch" in str(model.explain({"x": None}))


def test_ordered_categories_split_by_their_order():
    codes = np.random.default_rng(0).integers(5, size=500)
    grades = pd.Categorical.from_codes(codes, GRADES, ordered=True)
    model = hr.TreeClassifier().fit({"grade": grades}, codes % 2)
    assert [rule.premise for rule in model.rules_] == [f"grade = {grade}" for grade in GRADES]
    assert hr.TreeClassifier().fit({"grade": grades.as_unordered()}, codes % 2).n_leaves_ == 2


def test_rare_categories_go_together():
    random = np.random.default_rng(0)
    codes = np.where(random.random(4_000) < 0.5, *random.integers([[6], [900]], size=(2, 4_000)))
    y = random.random(4_000) < np.where(codes % 2 & (codes < 6), 0.7, 0.1)
    table = pd.DataFrame({"ticket": [f"t{code}" for code in codes], "y": y})
    model = hr.TreeClassifier().fit(table, "y")
    assert len({*model.apply(table)[codes >= 6], *model.apply({"ticket": "new"})}) == 1
    assert "ticket in {t1, t3, t5}" in str(model)
    assert set(re.findall(r"\bt\d+|more", str(model))) <= {f"t{code}" for code in range(6)}


@pytest.mark.parametrize("kind", ["numbers", "categories", "missing"])
@pytest.mark.parametrize("seed", range(4))
def test_xor_among_noise(kind, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (2_000, 7))
    table = pd.DataFrame(np.where(X > 0, "yes", "no") if kind == "categories" else X)
    table = table.add_prefix("x").mask(random.random(X.shape) < 0.02 * (kind == "missing"))
    table["y"] = (X[:, 2] > 0) ^ (X[:, 5] > 0)
    model = hr.TreeClassifier().fit(table[:1_000], "y")
    assert model.score(table[1_000:], "y") > 0.93
    assert model.n_leaves_ <= (12 if kind == "missing" else 6)
    assert_counts_are_the_rows(model, table[:1_000])


@pytest.mark.parametrize("stump", [{"max_depth": 1}, {"max_leaves": 2}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_never_stops_early(stump, n_classes):
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 4))
    distance = (X**2).sum(axis=1) + random.normal(size=300)
    y = pd.qcut(distance, n_classes, labels=False)
    boosted = AdaBoostClassifier(hr.TreeClassifier(**stump), n_estimators=60).fit(X, y)
    assert [tree.n_leaves_ for tree in boosted.estimators_] == [2] * 60
    assert boosted.score(X, y) > boosted.estimators_[0].score(X, y) + 0.1


@pytest.mark.parametrize("table", [risks(800), mixed(300)], ids=["rare", "even"])
def test_shuffled_labels_give_one_leaf(table):
    random, X = np.random.default_rng(0), table.drop(columns="y")
    sizes = [
        hr.TreeClassifier().fit(X, random.permutation(table["y"])).n_leaves_ for _ in range(40)
    ]
    assert sizes.count(1) >= 36


@pytest.mark.parametrize("settings", [{}, {"max_depth": 1}, {"max_leaves": 4}], ids=str)
@pytest.mark.parametrize(("min_leaf", "rows"), [(1, 1), (40, 40), (300, 300), (0.1, 150)])
@pytest.mark.parametrize("copies", [1, 3])
def test_min_leaf(min_leaf, rows, settings, copies):
    table = pd.concat([risks()] * copies)
    model = hr.TreeClassifier(min_leaf=min_leaf, **settings).fit(table, "y")
    assert model.n_leaves_ > 1
    assert np.bincount(model.apply(table))[1:].min() >= rows * (copies if min_leaf < 1 else 1)


@pytest.mark.parametrize("min_leaf", [0, -1, True, "5", np.nan, np.inf])
def test_a_min_leaf_that_means_nothing(min_leaf):
    with pytest.raises(hr.HedgerowError, match="min_leaf must be"):
        hr.TreeClassifier(min_leaf=min_leaf).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(("positive", "shown"), [(None, "bad"), ("good", "good")])
def test_leaves_print_their_number_rows_and_rate(positive, shown):
    table = risks()
    model = hr.TreeClassifier(positive=positive, class_weight="balanced").fit(table, "y")
    printed = re.findall(r"\(([\d,]+) rows?, ([\d.]+%) (\w+).*\)  \[(\d+)\]", str(model.tree_))
    assert printed == [
        (f"{len(labels):,}", f"{(labels == shown).mean():.1%}", shown, str(leaf))
        for leaf, labels in table["y"].groupby(model.apply(table))
    ]


def test_more_classes_print_in_one_order():
    model, _ = fitted(5)
    orders = {
        tuple(re.findall(r"% (class \d)", line)) for line in str(model).splitlines() if "[" in line
    }
    assert [len(order) for order in orders] == [3]


WEIGHTINGS = [
    {"class_weight": "balanced"},
    {"class_weight": {"bad": 7.3}},
    {"costs": {("bad", "good"): 9}},
    {"class_weight": {"good": 0.3}, "costs": {("bad", "good"): 2.5}},
    {"class_weight": {"good": 0}},
]


@pytest.mark.parametrize("weighting", WEIGHTINGS, ids=str)
@pytest.mark.parametrize("kind", TREES)
def test_weights_and_costs_leave_the_counts_true(kind, weighting, tmp_path):
    table = risks(600, gaps=0)
    kind(max_depth=3, **weighting).fit(table, "y").save(tmp_path / "m")
    model = hr.load(tmp_path / "m")
    assert model.tree_.root.counts == table["y"].value_counts().to_dict()
    assert_counts_are_the_rows(model, table)
    pd.testing.assert_frame_equal(
        model.rule_table().to_pandas(), model.rule_table(table).to_pandas()
    )


@pytest.mark.parametrize("weighting", WEIGHTINGS[:4], ids=str)
@pytest.mark.parametrize("kind", TREES[:2])
def test_rows_that_are_shared_out_add_up_to_the_true_counts(kind, weighting):
    table = risks(600)
    model = kind(max_depth=3, **weighting).fit(table, "y")
    assert model.tree_.root.counts == table["y"].value_counts().to_dict()
    assert sum(rule.counts["bad"] for rule in model.rules_) == pytest.approx(
        (table["y"] == "bad").sum()
    )


@pytest.mark.parametrize(
    ("weighting", "cause"), [(WEIGHTINGS[0], "the class weights"), (WEIGHTINGS[2], "the costs")]
)
def test_an_answer_that_is_not_the_commonest_class_says_why(weighting, cause):
    plain, table = fitted(1)
    model = hr.TreeClassifier(**weighting).fit(table, "y")
    assert model.apply(table).tolist() == plain.apply(table).tolist()
    moved = [
        number
        for number, rule in enumerate(model.rules_, 1)
        if rule.counts[rule.output] < max(rule.counts.values())
    ]
    assert moved
    named = re.findall(rf"by {cause}(?:, to \S+%)?\)  \[(\d+)\]", str(model.tree_))
    # Class weights move the probability of every leaf, and costs only some answers.
    expected = moved if cause == "the costs" else range(1, model.n_leaves_ + 1)
    assert named == list(map(str, expected))
    assert cause in str(model.explain(table, int(np.argmax(model.apply(table) == moved[0]))))


@pytest.mark.parametrize("seed", range(40))
def test_huge_weights_on_separable_classes(seed):
    random = np.random.default_rng(seed)
    X = random.integers(3, size=(300, 2))
    y = X.sum(axis=1) > 2
    assert hr.TreeClassifier().fit(X, y, random.integers(1, 10**9, 300)).score(X, y) == 1


def test_splits_that_tell_a_rare_class_s_rates_apart_are_worth_their_leaves():
    """The largest tree saves about 35 more nats, but its Brier score is hardly better."""
    rates, n_rows = np.tile([0.001, 0.005], 20), 100_000

    def losses(predicted):
        brier = 2 * (rates * (1 - predicted) ** 2 + (1 - rates) * predicted**2)
        log_loss = -rates * np.log(predicted) - (1 - rates) * np.log1p(-predicted)
        return n_rows * np.mean([brier, log_loss, rates], axis=1)

    halfway = np.where(np.arange(40) < 20, rates, rates.mean())
    by_alpha = np.array([losses(rates), losses(halfway), losses(rates.mean())])
    objective = ClassObjective(None, np.ones(2))
    alphas, n_leaves = np.array([6.0, 16.0, 64.0]), np.array([80, 21, 1])
    assert objective.choose(by_alpha, alphas, n_leaves, n_rows) == 0
