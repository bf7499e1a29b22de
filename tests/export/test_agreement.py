"""Every export, in its real runtime, gives the model's answers."""

import numpy as np
import pandas as pd
import pytest
from export_cases import TARGETS, WITH_SPARK, hard_rows
from tables import READABLE, awkward, calls, mixed, risks

import hedgerow as hr


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", READABLE)
def test_dates_gaps_costs_and_other_spellings(kind, target, verify):
    table = mixed(500)
    table["day"] += pd.to_timedelta(np.arange(500) * 1_234_567, "us")
    model = kind(
        costs={("class 0", "class 1"): 3} if kind is not hr.ID3Classifier else None,
        missing=[-9, "dunno"],
    ).fit(table, "y")
    respelled = table.assign(
        colour=table["colour"].str.upper(), shop=" " + table["shop"].str.title()
    )
    respelled.loc[::3, "colour"], respelled.loc[1::7, "shop"] = "N/A", "Dunno"
    verify(model, target, pd.concat([hard_rows(model, table), respelled]))


@pytest.mark.parametrize("target", WITH_SPARK)
@pytest.mark.parametrize("kind", [hr.ID3Classifier, hr.TreeClassifier, hr.RuleClassifier])
def test_times_durations_and_exact_categories(kind, target, verify):
    table = calls()
    model = kind(kinds={"code": "exact"}).fit(table, pd.cut(table.pop("score"), [-1, 1, 2, 10]))
    assert len(model.to_fitted().model.used) == 4
    others = table[:40].assign(code=["Abc", "ABC ", "", "na"] * 10, plan=table["plan"][:40] + ".")
    verify(model, target, pd.concat([hard_rows(model, table), others]))


@pytest.mark.parametrize("target", WITH_SPARK)
@pytest.mark.parametrize("kind", [hr.ID3Classifier, hr.RuleClassifier])
def test_text_stays_text(kind, target, verify):
    table, y = awkward(3_000 if kind is hr.RuleClassifier else 400)  # rules need more to use all
    if target in ("mysql", "spark"):  # what their names cannot hold, as p_<class> would
        table[y] = table[y].str.replace(r"😀|\$\{", "!", regex=True)
    model = kind().fit(table, y)
    assert len(model.to_fitted().model.used) == 5
    verify(model, target, hard_rows(model, table))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("y", [[7, 7, 7, 7], [True, False, True, False], [1.0, 2.0, 3.0, 1.0]])
def test_small_models_with_other_types(target, y, verify):
    table = pd.DataFrame(
        {
            "flag": [True, False, True, False],
            "code": pd.Categorical([1, 1, 2, 2]),
            "gene": ["AA", "Aa", "aa", "aa"],
        }
    )
    for columns in (["flag", "code"], ["gene"]):
        verify(hr.ID3Classifier().fit(table[columns], y), target, table)


@pytest.mark.parametrize("target", TARGETS)
def test_ten_thousand_leaves(target, verify, large_tree):
    verify(large_tree, target, mixed(300, 1, gaps=0.02))


@pytest.mark.parametrize("target", WITH_SPARK)
@pytest.mark.parametrize("kind", [hr.TreeRegressor, hr.LinearTreeRegressor])
def test_regressors(kind, target, verify):
    table = mixed(900).drop(columns="y")
    size, days = table["size"].fillna(0), table["day"].dt.day_of_year.fillna(99)
    y = np.where(size > 0, 40 * size, -9 * size) + days / 7 + 12 * (table["colour"] == "red")
    model = kind(max_leaves=6).fit(table, y * 1e9)
    assert model.n_leaves_ > 1
    verify(model, target, pd.concat([hard_rows(model, table), table.assign(size=size * 50)]))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", READABLE)
def test_cutoffs_and_splits_on_being_missing(kind, target, verify):
    table = mixed(500, n_classes=2, gaps=0.2)
    table.loc[table["count"].isna() | table["shop"].isna(), "y"] = "class 0"
    model = kind().fit(table, "y").with_cutoff(0.2)
    verify(model, target, hard_rows(model, table))


@pytest.fixture(scope="module")
def large_tree():
    model = hr.ID3Classifier().fit(mixed(22_000, gaps=0, noise=0.8), "y")
    assert model.n_leaves_ >= 10_000
    return model


@pytest.mark.parametrize("target", WITH_SPARK)
def test_categories_that_databases_would_merge_or_lose(target, verify):
    towns = ["İzmir", "ΒΟΛΟΣ", "Peña", "Pena", "Jan  1", "Jan 12"]
    table = pd.DataFrame([(town, gene) for town in towns for gene in ("AA", "Aa", "aa")] * 20)
    table.columns = ["town", "gene"]
    model = hr.TreeClassifier(min_leaf=1).fit(table, [f"c{row % 18}" for row in range(360)])
    assert model.n_leaves_ == 18
    verify(
        model, target, pd.concat([table[:18], table[:18].assign(town=table["town"].str.upper())])
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("kind", READABLE[1:])
def test_a_cutoff_at_a_leaf_s_own_probability(kind, positive, target, verify):
    table = risks(700)
    model = kind(positive=positive).fit(table, "y")
    rates = sorted(rule.probabilities[positive] for rule in model.rules_)
    verify(model.with_cutoff(rates[len(rates) // 2]), target, hard_rows(model, table, 150))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(5))
def test_missing_ordered_and_pooled_splits(seed, target, verify):
    """The seed chooses the column whose being missing is a risk."""
    table = risks(3_000, seed)
    model = hr.TreeClassifier(class_weight="balanced").fit(table, "y")
    verify(model, target, hard_rows(model, table, 200))
