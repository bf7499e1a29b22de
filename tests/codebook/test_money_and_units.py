"""Amounts with a currency or a unit, as features and as the target."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_columns import column, decoded

import hedgerow as hr

PREFIXES = ["R$", "R$ ", "US$", "US $", "A$", "HK$", "Rs. ", "Rs.", "Rs ", "Rp", "CHF ", "EUR "]
PREFIXES += ["USD\xa0", "kr ", "RM ", "R ", "S/ ", "₩", "₽", "CN¥"]
AMOUNTS = np.random.default_rng(0).integers(100, 9_000, 200)


@given(st.sampled_from(PREFIXES), st.lists(st.integers(0, 10**9), min_size=1), st.booleans())
def test_money_with_any_prefix_is_its_amount(prefix, cents, is_whole):
    amounts = cents if is_whole else [amount / 100 for amount in cents]
    cells = [f"{prefix}{amount:,.{0 if is_whole else 2}f}" for amount in amounts]
    assert decoded(cells) == amounts


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["R$1,250", "R$40"], [1250, 40]),
        (["R$ 1.250,50", "R$ 1.250", "-R$ 3,10"], [1250.5, 1250, -3.1]),
        (["Rp15.000", "Rp 1.500.000", "Rp. 500,-"], [15_000, 1_500_000, 500]),
        (["Rs. 900/-", "Rs 1,25,000", "Rs.50"], [900, 125_000, 50]),
        (["CHF 1'250.50", "CHF 40.-", "CHF  (5)", "CHF -"], [1250.5, 40, -5, 0]),
        (["US$ 3.459", "US$2M"], [3.459, 2e6]),
        (["RM12.50", "RM8"], [12.5, 8]),
        (["15.000 ₫", "500 ₫"], [15_000, 500]),
    ],
)
def test_local_ways_of_writing_money(cells, values):
    assert decoded(cells) == values


def test_the_decimal_option_overrules_a_currency():
    assert decoded(["R$ 5,499", "R$ 5,49"], decimal=",") == [5.499, 5.49]
    with pytest.raises(hr.DataError, match=r"cannot be read.*--decimal"):
        column(["R$ 5,499", "R$ 5,49", "R$ 6,10"])
    with pytest.raises(hr.DataError, match="ambiguous"):
        column(["EUR 1.859", "EUR 2"])


@pytest.mark.parametrize("form", ["R{}", "R-{}", "R10.{}", "CAD00{}", "RM10{}", "TOP {}0", "rs{}"])
def test_codes_that_look_like_money_are_categories(form):
    assert column([form.format(number % 4 + 1) for number in range(20)]).kind == "category"


def test_currencies_are_never_mixed(tmp_path):
    with pytest.raises(hr.DataError, match=r"'A\$5' cannot be read.*is in US\$"):
        column(["US$1", "US$2", "A$5"])
    cells = [f"CHF {amount}" for amount in AMOUNTS]
    hr.C45Classifier().fit({"x": cells}, AMOUNTS > 5000).save(tmp_path / "model")
    model = hr.load(tmp_path / "model")
    assert model.predict({"x": ["CHF 200", "8000 CHF", "8000"]}).tolist() == [False, True, True]
    for other in "EUR 200", "$200", "200 EUR":
        with pytest.raises(hr.DataError, match="is in CHF"):
            model.predict({"x": [other]})


@pytest.mark.parametrize("form", ["R${:,}", "Rs. {}", "CHF {}", "{} kg", "{} EUR"])
def test_a_target_is_read_as_a_feature_is(form, cli):
    table = pd.DataFrame({"x": AMOUNTS // 1000, "y": list(map(form.format, AMOUNTS))})
    plain = hr.TreeRegressor().fit(table.assign(y=AMOUNTS), "y")
    assert str(hr.TreeRegressor().fit(table, "y")) == str(plain)
    table.to_csv("a.csv", index=False)
    assert "regression" in cli("train", "a.csv", "-t", "y", "--no-score", "-o", "m").err
    model = hr.load("m")
    assert model.score(table, "y") == plain.score(table, AMOUNTS)
    with pytest.raises(hr.DataError, match=r"'7 lb' cannot be read.*The column is in"):
        model.score(table.assign(y="7 lb"), "y")
    assert "continuous" in cli("train", "a.csv", "-t", "y", "-m", "c45", fails=True).err


@pytest.mark.parametrize(("form", "n_classes"), [("{} months", 3), ("{} kg", 25), ("${}", 25)])
def test_classes_with_a_unit_keep_their_text(form, n_classes, cli):
    codes = np.arange(400) % n_classes
    table = pd.DataFrame({"x": codes, "y": list(map(form.format, codes))})
    table.to_csv("a.csv", index=False)
    model = hr.C45Classifier().fit(hr.read_table("a.csv"), "y")
    assert set(model.classes_) == set(table["y"])
    assert model.score(hr.read_table("a.csv"), "y") == 1
