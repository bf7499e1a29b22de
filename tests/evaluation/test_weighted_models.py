"""A model's sample weights in its edits, its working and its scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import hedgerow as hr


def policies(seed=0, n_rows=3_000):
    random = np.random.default_rng(seed)
    age, years = random.integers(18, 80, n_rows), random.uniform(0.02, 4, n_rows)
    claims = random.poisson(np.where(age < 30, 0.4, 0.05) * years)
    zone = random.choice(["north", "south"], n_rows)
    return pd.DataFrame({"age": age, "zone": zone, "years": years, "rate": claims / years})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "model"
    hr.TreeRegressor(loss="poisson").fit(policies(), "rate", "years").save(path)
    return hr.load(path)


def test_edits_and_working_read_the_weight_column(model):
    table = policies()
    np.testing.assert_allclose(model.refit(table, "rate").predict(table), model.predict(table))
    edited = model.split(1, table, "rate", "zone")
    assert sum(edited.rule_table()["rows"].to_pylist()) == pytest.approx(table["years"].sum())
    assert "wins" in model.working(table).steps[0].reason


def test_they_are_refused_without_the_weights(model):
    table = policies()
    from_array = hr.TreeRegressor().fit(table[["age"]], table["rate"], table["years"])
    for call in (
        lambda: model.refit(table.drop(columns="years"), "rate"),
        lambda: model.working(table.drop(columns="years")),
        lambda: hr.evaluate(model, table.drop(columns="years"), "rate"),
        lambda: from_array.refit(table, "rate"),
    ):
        with pytest.raises(hr.DataError, match="trained with sample weights"):
            call()
    assert from_array.refit(table, "rate", 1).tree_.root.weight == len(table)


@pytest.mark.parametrize("cv", [3, None])
def test_rates_are_scored_by_their_exposure(model, cv):
    table = policies(1)
    result = hr.evaluate(model, table, "rate", cv=cv)
    pair, weights = (table["rate"], result.out_of_fold["prediction"]), table["years"]
    for found, measure in (
        (result.deviance, metrics.mean_poisson_deviance),
        (result.r2, metrics.r2_score),
        (result.mae, metrics.mean_absolute_error),
    ):
        assert found == pytest.approx(measure(*pair, sample_weight=weights))
    assert result.better_by == "deviance"
    assert "weighted by exposure" in str(result)


def test_the_weight_column_is_no_feature_of_the_folds():
    table = policies().assign(rate=lambda table: 1 / table["years"])
    fitted = hr.TreeRegressor().fit(table, "rate", "years")
    assert not hr.evaluate(fitted, table, "rate", cv=3).beats_baseline


def test_rules_are_measured_with_the_weights(model):
    table = policies(1)
    groups = table.assign(claims=table["rate"] * table["years"]).groupby(model.apply(table))
    expected = groups["claims"].sum() / groups["years"].sum()
    np.testing.assert_allclose(model.rule_table(table)["mean"].to_numpy(), expected)


def test_score_takes_only_the_weights_that_it_is_given(model):
    table = policies(1)
    expected = metrics.r2_score(table["rate"], model.predict(table))
    assert model.score(table, "rate") == pytest.approx(expected)
