"""The figures and categories that printed models, pictures and tables show are the ones in use."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from tables import READABLE, mixed

import hedgerow as hr


def displays(model, folder):
    """The text of each display of a model, by its name, without any white space."""
    hr.write_report(model, folder / "page.html")
    page = (folder / "page.html").read_text(encoding="utf-8")
    shown = dict(re.findall('<section id="(tree|segments)">(.*?)</section>', page, re.DOTALL))
    if hasattr(model, "draw"):
        shown["outline"] = model._repr_html_()
        shown["picture"] = "".join(ElementTree.fromstring(model.draw().render("svg")).itertext())
    return {name: re.sub(r"<[^=].*?>|\s", "", text) for name, text in shown.items()}


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (hr.TreeClassifier(max_leaves=4), "smoothing"),
        (hr.TreeClassifier(max_leaves=4, class_weight={"class 0": 4}), "the class weights"),
        (hr.C45Classifier(min_cases=60, class_weight={"class 0": 4}), "the class weights"),
        (hr.RuleClassifier(class_weight={"class 0": 4}), "the class weights"),
    ],
)
def test_the_probability_in_use_is_shown_with_its_reason(model, reason, tmp_path):
    table = mixed(400, gaps=0, n_classes=2)
    model.set_params(positive="class 1").fit(table, "y")
    rows = pd.DataFrame({"used": model.predict_proba(table)[:, 1], "rate": table["y"] == "class 1"})
    leaves = rows.groupby(model.apply(table)).mean().map("{:.1%}".format)
    moved = leaves["used"][leaves["used"] != leaves["rate"]]
    assert len(moved)
    for text in displays(model, tmp_path).values():
        assert [p for p in moved if f"probability{p}by{reason.replace(' ', '')}" not in text] == []
    assert reason == "smoothing" or all(f"by {reason}, to {p}" in str(model) for p in moved)


def test_constraints_and_costs_are_named_in_every_display(tmp_path):
    x = np.repeat([0, 1, 2], 200)
    y = np.where(np.tile(np.arange(200), 3) < np.array([20, 80, 160])[x], "yes", "no")
    tree = hr.TreeClassifier(positive="yes", monotone={"x": 1}).fit({"x": x}, y)
    y[x == 0] = np.where(np.arange(200) < 110, "yes", "no")
    held = tree.refit({"x": x}, y)
    probability = held.predict_proba({"x": 0})[0, 1]
    assert probability < 0.5
    for text in displays(held, tmp_path).values():
        assert f"probability{probability:.1%}bytheconstraints" in text
    costly = hr.TreeClassifier(costs={("no", "yes"): 9}).fit({"x": x}, y)
    for text in displays(costly, tmp_path).values():
        assert "answerbythecosts" in text


@pytest.mark.parametrize("kind", READABLE)
@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("0", "1")])
def test_a_label_that_is_no_word_follows_the_targets_name(kind, labels, tmp_path):
    table = pd.DataFrame({"x": list("aaab") * 30})
    table["churn"] = [labels[x == "b"] for x in table["x"]]
    model = kind().fit(table, "churn")
    assert f"churn = {labels[1]}" in str(model)
    assert f"churn={labels[1]}" in displays(model, tmp_path)["segments"]


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.RuleClassifier])
def test_the_lift_of_two_classes_is_the_positive_ones(kind):
    old, new = mixed(n_classes=2), mixed(seed=1, n_classes=2)
    model = kind(positive="class 1").fit(old, "y")
    for table, given in (old, None), (new, new):
        is_positive = table["y"] == "class 1"
        rates = is_positive.groupby(model.apply(table)).mean()
        shown = model.rule_table(given).to_pandas().set_index("rule").loc[rates.index]
        np.testing.assert_allclose(shown["rate"], rates)
        np.testing.assert_allclose(shown["lift"], rates / is_positive.mean())


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("n_grades", [7, 40])
def test_a_branch_names_only_categories_that_can_arrive(n_grades, ordered, tmp_path):
    random = np.random.default_rng(0)
    codes = random.integers(n_grades, size=3_000)
    names = [f"G{code:02}" for code in range(n_grades)]
    table = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, names, ordered)})
    table["y"] = codes**2 + random.normal(size=len(codes))
    model = hr.TreeRegressor(max_leaves=6).fit(table, "y")
    leaves = model.apply(table)
    shown = displays(model, tmp_path)
    nodes = list(model.tree_.depth_first())[1:]
    for node, line in zip(nodes, str(model).split("\n"), strict=False):
        below = [each.number for each in node.parent.depth_first() if each.is_leaf]
        arriving = set(table["grade"][np.isin(leaves, below)])
        assert set(re.findall(r"G\d\d", line)) <= arriving
        assert str(node.shown_condition) in line
        assert node.shown_condition.text(100).replace(" ", "") in shown["outline"]


@pytest.mark.parametrize("seed", range(3))
def test_the_working_names_both_sets_of_a_split(seed):
    table = mixed(800, seed, gaps=0.1 * seed)[["colour", "size", "shop", "y"]]
    step = hr.TreeClassifier().fit(table, "y").working(table).steps[0]
    tests = {each.column: each for each in step.candidates if " against " in each.test}
    assert tests
    for name, candidate in tests.items():
        values = table[name].fillna("(missing)")
        sets = [members.split(", ") for members in re.findall("{(.*?)}", candidate.test)]
        share = values.isin(min(sets, key=len)).mean()
        assert candidate.split_information == pytest.approx(entropy([share, 1 - share], base=2))


@pytest.mark.parametrize("n_rows", [300, 40_000])
@pytest.mark.parametrize("seed", range(3))
def test_leaves_of_equal_values_have_no_spread(n_rows, seed):
    random = np.random.default_rng(seed)
    x = random.integers(4, size=n_rows)
    y = np.append(0, random.uniform(0, 1e5, 3).round(1))[x]
    x = x + random.uniform(0, 0.5, n_rows)
    model = hr.TreeRegressor().fit({"x": x}, y)
    assert re.findall(r"sd (\S+)\)", str(model)) == ["0"] * 4
    assert model.rule_table()["mean"][0].as_py() == 0
    noisy = hr.TreeRegressor(max_leaves=4).fit({"x": x}, y + random.normal(size=n_rows))
    spreads = [rule.leaf.deviation for rule in noisy.rules_]
    assert spreads == pytest.approx([1] * 4, rel=0.3)


@pytest.mark.parametrize(
    "kind", [hr.TreeClassifier, hr.RuleClassifier, hr.TreeRegressor, hr.LinearTreeRegressor]
)
def test_sums_of_weights_are_not_called_rows(kind, tmp_path):
    table = mixed(300, gaps=0)
    target = "y" if "Classifier" in kind.__name__ else "size"
    weights = 1 + np.arange(300) % 3
    model = kind(weight_kind="importance").fit(table, target, sample_weight=weights)
    assert "(weight " in str(model)
    for text in (str(model).replace(" ", ""), *displays(model, tmp_path).values()):
        assert not re.search(r"\drows", text)
    counted = kind(weight_kind="counts").fit(table, target, sample_weight=weights)
    assert re.search(r"\d rows", str(counted))
