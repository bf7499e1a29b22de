"""A verdict tests the measure that it names, in both directions, for every loss."""

import numpy as np
import pandas as pd
import pytest
from tables import real_table

import hedgerow as hr


def test_amounts_that_are_mostly_zero_are_judged_by_their_squared_errors():
    random = np.random.default_rng(0)
    x = random.random(50_000)
    y = (random.random(50_000) < 0.45 * x**3) * random.gamma(4, 250, 50_000)
    result = hr.evaluate(hr.TreeRegressor(), {"x": x}, y, cv=3)
    assert 0.08 < result.r2 < 0.2
    assert result.better_by == "RMSE"


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_model_that_fails_on_a_few_new_rows_is_clearly_worse(loss, tmp_path):
    random = np.random.default_rng(0)
    x = random.random(20_000)
    y = random.poisson(1 + 3 * x + 60 * (x > 0.98) * (np.arange(20_000) < 10_000))
    table = pd.DataFrame({"x": x, "y": y})
    model = hr.TreeRegressor(loss=loss).fit(table[:10_000], "y")
    result = hr.evaluate(model, table[10_000:], "y", cv=None)
    assert result.r2 < -3
    assert (result.better_by, result.worse_by) == (
        None,
        "RMSE" if loss == "squared" else "deviance",
    )
    hr.write_report(model, tmp_path / "report.html", table[10_000:])
    page = (tmp_path / "report.html").read_text()
    assert "clearly worse than using no model" in page
    assert "not clearly better" not in page


@pytest.mark.parametrize("seed", range(3))
def test_a_slight_gain_on_skewed_medical_costs_is_not_shown(seed):
    result = hr.evaluate(hr.TreeRegressor(), real_table("Ecdat", "MedExp"), "med", seed=seed)
    assert result.r2 < 0.025
    assert not result.beats_baseline


def test_claim_rates_that_differ_are_found_about_as_often_as_by_a_likelihood_ratio():
    n_found = 0
    for seed in range(30):
        random = np.random.default_rng(seed)
        is_urban, years = random.random(5_000) < 0.5, random.uniform(0.1, 1, 5_000)
        claims = random.poisson(np.where(is_urban, 0.102, 0.06) * years)
        model = hr.TreeRegressor(loss="poisson")
        n_found += hr.evaluate(model, {"urban": is_urban}, claims, exposure=years).beats_baseline
    assert n_found >= 25


def test_a_strong_signal_in_a_tiny_table_is_found():
    x = np.arange(16.0)
    y = x + np.random.default_rng(0).normal(size=16)
    assert hr.evaluate(hr.KNNRegressor(2), {"x": x}, y, cv=16).better_by == "RMSE"


def test_predictions_that_follow_the_target_but_overshoot_are_no_better():
    random = np.random.default_rng(0)
    x = random.normal(size=8_000)
    slopes = np.where(np.arange(8_000) < 4_000, 2, 1)
    table = pd.DataFrame({"x": x, "y": slopes * x + random.normal(size=8_000)})
    model = hr.LinearTreeRegressor().fit(table[:4_000], "y")
    result = hr.evaluate(model, table[4_000:], "y", cv=None)
    assert abs(result.r2) < 0.05
    assert not result.beats_baseline
