"""Counts over a time at risk: the model gives the rate, and every later use reads the exposure."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

import hedgerow as hr


def policies(n_rows=20_000, seed=0):
    random = np.random.default_rng(seed)
    is_young, years = random.random(n_rows) < 0.3, random.uniform(0.05, 1, n_rows)
    claims = random.poisson(np.where(is_young, 0.3, 0.1) * years)
    other = random.normal(size=n_rows)
    return pd.DataFrame({"young": is_young, "other": other, "years": years, "claims": claims})


def tariff(**settings):
    return hr.TreeRegressor(loss="poisson", **settings)


@pytest.fixture(scope="module")
def model():
    return tariff().fit(policies(), "claims", exposure="years")


def test_the_prediction_is_the_rate_per_unit_of_exposure(model):
    table = policies()
    sums = table.groupby("young")[["claims", "years"]].sum()
    assert model.predict({"young": [False, True]}) == pytest.approx(
        (sums["claims"] / sums["years"]).to_numpy(), rel=0.02
    )
    assert "per unit of years" in str(model)
    assert "years" not in model.to_fitted().schema.feature_index
    in_days = tariff().fit(
        table[["young", "other"]], table["claims"], exposure=365 * table["years"]
    )
    np.testing.assert_allclose(365 * in_days.predict(table), model.predict(table))


def test_whole_targets_with_unequal_weights_are_refused_until_explained():
    table = policies(2_000)
    with pytest.raises(hr.DataError, match=r"exposure=.*weight_kind"):
        tariff().fit(table, "claims", "years")
    with pytest.raises(hr.DataError, match=r"exposure=.*weight_kind"):
        hr.evaluate(tariff(), table, "claims", sample_weight="years")
    declared = tariff(weight_kind="importance", max_leaves=1).fit(table, "claims", "years")
    assert declared.predict(table)[0] == pytest.approx(
        np.average(table["claims"], None, table["years"])
    )
    rates = tariff().fit(table.assign(claims=table["claims"] / table["years"]), "claims", "years")
    totals = tariff().fit(table, "claims", exposure="years")
    np.testing.assert_allclose(rates.predict(table), totals.predict(table))


def test_a_saved_model_reads_its_exposure_column_again(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, new = hr.load(tmp_path / "model"), policies(5_000, 1)
    result = hr.evaluate(loaded, new, "claims", cv=None)
    rates, years = new["claims"] / new["years"], new["years"]
    expected = mean_poisson_deviance(rates, model.predict(new), sample_weight=years)
    assert result.deviance == pytest.approx(expected)
    assert result.beats_baseline
    assert "weighted by exposure" in result.method
    assert hr.evaluate(loaded, new, "claims", cv=3).deviance == pytest.approx(expected, rel=0.02)
    rate = new["claims"].sum() / years.sum()
    rules = loaded.rule_table(new).to_pandas()
    assert rules["support"] @ rules["mean"] == pytest.approx(rate)
    assert loaded.refit(new, "claims").tree_.root.mean == pytest.approx(rate)
    leaves = hr.drift(loaded, new).leaves
    assert sum(leaf.share_now * leaf.rate_now for leaf in leaves) == pytest.approx(rate)
    assert loaded.score(new, "claims") == pytest.approx(result.r2)
    assert loaded.working(policies()).steps[0].candidates
    hr.write_report(loaded, tmp_path / "report.html", new)
    assert "new exposure" in (tmp_path / "report.html").read_text()


def test_totals_are_never_scored_as_rates(model):
    new = policies(500, 1)
    without = new.drop(columns="years")
    for use in (
        lambda: hr.evaluate(model, without, "claims", cv=None),
        lambda: hr.evaluate(model, without, "claims"),
        lambda: model.score(without, "claims"),
        lambda: model.rule_table(without),
        lambda: model.refit(without, "claims"),
    ):
        with pytest.raises(hr.DataError, match=r"exposures too.*'years'"):
            use()
    given = hr.evaluate(model, without, "claims", cv=None, exposure=new["years"])
    assert given.deviance == hr.evaluate(model, new, "claims", cv=None).deviance


def test_counts_and_an_exposure_equal_the_rows_written_out():
    table = policies(1_000).drop(columns="other").round(1).query("years > 0")
    counted = table.value_counts(sort=False).reset_index()
    model = tariff(weight_kind="counts").fit(counted, "claims", "count", exposure="years")
    assert str(model) == str(tariff().fit(table, "claims", exposure="years"))


def test_bad_exposures_are_named():
    table = policies(100).assign(claims=[0] * 5 + [1] * 95)
    assert tariff().fit(table, "claims", exposure=[0] * 5 + [1] * 95).tree_.root.mean == 1
    for exposure, words in [
        ([1] * 99 + [0], "Row 100 has a target of 1 but an exposure of 0"),
        ([1] * 99 + [-1], "exposure, row 100"),
        ([1, 2], "exposure should have shape"),
        ("months", "exposure column"),
    ]:
        with pytest.raises(hr.DataError, match=words):
            tariff().fit(table, "claims", exposure=exposure)
    for model in hr.TreeRegressor(), hr.KNNRegressor(), hr.TreeClassifier():
        with pytest.raises(hr.HedgerowError, match="loss='poisson'"):
            model.fit(table, "claims", exposure="years")


@pytest.mark.parametrize("exposure", ["years", None])
def test_the_scale_of_importance_weights_does_not_move_min_leaf(exposure):
    table, weights = policies(3_000), np.random.default_rng(0).lognormal(size=3_000)
    model = tariff(min_leaf=200, weight_kind="importance")
    found = [
        model.fit(table, "claims", weights * k, exposure=exposure).apply(table) for k in (1e-3, 1e3)
    ]
    assert found[0].max() > 1
    np.testing.assert_array_equal(*found)
