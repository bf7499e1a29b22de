"""Small, wild and oddly written tables, and the cards that they are to give."""

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr


def conditions(card):
    return card.points_table()["condition"].to_pylist()


@pytest.mark.parametrize("n_rows", [14, 20])
def test_a_straight_line_through_a_few_rows_is_no_noise(n_rows):
    x = np.arange(n_rows) / 2
    assert hr.ScorecardRegressor().fit({"x": x}, x).score({"x": x}, x) > 0.7


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_one_claim_on_a_tiny_exposure_does_not_empty_a_tariff(loss):
    random = np.random.default_rng(0)
    zone, years = random.integers(4, size=2000), random.random(2000)
    claims = random.poisson(years * np.exp(zone - 2))
    claims[0], years[0] = 1, 1e-7
    card = hr.ScorecardRegressor(loss=loss).fit({"zone": zone}, claims, exposure=years)
    assert card.predict({"zone": [0, 1, 2, 3]}) == pytest.approx(np.exp([-2, -1, 0, 1]), rel=0.3)


@pytest.mark.parametrize("value", [2.0**-30, 1234.5625])
def test_a_constant_target_is_not_rounded_away(value):
    table = {"x": np.arange(64) % 4}
    assert hr.ScorecardRegressor().fit(table, [value] * 64).predict(table) == pytest.approx(
        value, rel=1e-9, abs=0
    )


def test_amounts_that_span_nine_powers_of_ten_each_get_their_factor():
    random = np.random.default_rng(0)
    size = random.integers(4, size=600)
    card = hr.ScorecardRegressor(loss="gamma")
    card.fit({"size": size}, 1000.0**size * random.gamma(20, 1 / 20, 600))
    assert card.predict({"size": [0, 1, 2, 3]}) == pytest.approx([1, 1e3, 1e6, 1e9], rel=0.1)


def test_a_special_code_meets_only_one_printed_line():
    months = np.tile([-9, 0, 1, 2, 5, 6, 99], 100)
    amounts = (months > 2) + 3.0 * (months == -9) + np.random.default_rng(0).normal(0, 0.1, 700)
    card = hr.ScorecardRegressor(special={"months": [-9, 99]}).fit({"months": months}, amounts)
    assert conditions(card) == ["up to 2 except -9 (or missing)", "3 or more except 99", "-9", "99"]


def test_categories_that_read_like_the_card_s_own_words_are_quoted():
    names = ["'new'", "new", "flat (or house)", "new or missing", "boat", "boat", "boat"]
    amounts = np.tile([0, 1, 2, 9, 5, 5, 5], 50) + np.random.default_rng(0).normal(0, 0.1, 350)
    assert conditions(hr.ScorecardRegressor().fit({"home": names * 50}, amounts)) == [
        "\"'new'\"",
        "'new'",
        "'flat (or house)'",
        "boat (or new or missing)",
        "'new or missing'",
    ]


@pytest.mark.parametrize(("step", "end"), [("D", "2019-12-31"), ("7h", "2020-01-01 00:00:00")])
def test_dates_are_cut_at_the_end_of_a_year_and_times_show_their_midnight(step, end):
    days = pd.date_range("2016-03-05", "2022-08-17 12:00", freq=step)
    amounts = (days.year >= 2020) + np.random.default_rng(0).normal(0, 0.3, len(days))
    card = hr.ScorecardRegressor(max_lines=2).fit({"day": days}, amounts)
    assert conditions(card) == [f"up to {end} (or missing)", f"after {end}"]


@pytest.mark.parametrize("limit", [{"max_lines": 6}, {"max_columns": 2}])
def test_a_short_card_of_an_exact_formula_is_not_empty(limit):
    table = np.random.default_rng(0).integers(4, size=(2000, 6))
    amounts = table @ [6.0, 5, 4, 3, 2, 1]
    assert hr.ScorecardRegressor(**limit).fit(table, amounts).score(table, amounts) > 0.6


def test_ten_rows_of_totals_by_age_give_a_tariff():
    """These are Doll and Hill's deaths of British doctors, as Breslow (1985) gives them."""
    doctors = {"age": [40, 50, 60, 70, 80] * 2, "smokes": [False] * 5 + [True] * 5}
    deaths = [2, 12, 28, 28, 31, 32, 104, 206, 186, 102]
    years = [18790, 10673, 5710, 2585, 1462, 52407, 43248, 28612, 12663, 5317]
    card = hr.ScorecardRegressor(loss="poisson", min_leaf=1).fit(doctors, deaths, exposure=years)
    rates = card.predict(doctors)
    assert rates[9] > 10 * rates[5]


def test_a_refit_to_fractions_stops_writing_the_lines_as_whole_numbers():
    visits = np.arange(400) % 4
    amounts = (visits > 1) + np.random.default_rng(0).normal(0, 0.1, 400)
    card = hr.ScorecardRegressor(max_lines=2).fit({"visits": visits}, amounts)
    assert conditions(card)[1].startswith("2 or more")
    assert conditions(card.refit({"visits": visits * 0.75}, amounts))[1].startswith("over 1")


def test_a_column_of_nothing_but_special_codes_cannot_be_rebinned():
    table, amounts = {"code": ["a", "b"] * 20}, np.arange(40.0)
    card = hr.ScorecardRegressor(special={"code": ["a", "b"]}).fit(table, amounts)
    with pytest.raises(hr.HedgerowError, match="Every category of 'code' is a special code"):
        card.rebin("code", table, amounts, at=[["a"]])


def test_a_small_group_without_claims_is_not_insured_for_free():
    random = np.random.default_rng(0)
    groups = np.repeat(["a", "b", "z"], [2000, 2000, 60])
    claims = random.poisson(np.repeat([0.2, 0.4, 0], [2000, 2000, 60]))
    tariff = hr.ScorecardRegressor(loss="poisson").fit({"group": groups}, claims)
    usual, lowest = tariff.predict({"group": ["a", "z"]})
    assert 0.15 < lowest / usual < 0.5
