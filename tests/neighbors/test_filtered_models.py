"""``where`` on the estimators and on the command line, against filtering a table by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import hedgerow as hr


@pytest.fixture(scope="module")
def sales():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"sale-{n}" for n in range(300)]})
    table["area"] = random.uniform(30, 200, 300)
    table["town"] = random.choice(["Ely", "Rye", "Wem", None], 300)
    table["sold"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300) * 2, "D")
    table["agent"] = random.choice(["Ann", "Bo"], 300)
    table["price"] = (table["area"] * 1000 + random.normal(0, 9000, 300)).round()
    return table


@pytest.fixture(scope="module")
def valuer(sales):
    with pytest.warns(hr.Notice):
        return hr.KNNRegressor(3, kinds={"agent": "ignore"}).fit(sales, "price")


@pytest.mark.filterwarnings("ignore::hedgerow.Notice")
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("share", [0.05, 0.5, 1])
@pytest.mark.parametrize("left_out", ["no label", "no weight"])
def test_kneighbors_finds_the_nearest_allowed_rows(form, share, left_out):
    random = np.random.default_rng(0)
    X, y, weights = random.normal(size=(200, 3)), random.normal(size=200), np.ones(200)
    if left_out == "no label":
        y[[3, 50, 199]] = np.nan
    else:
        weights[[3, 50, 199]] = 0
    is_kept = ~np.isnan(y) & (weights > 0)
    model = hr.KNNRegressor(tune=False).fit(form(X), y, sample_weight=weights)
    where = random.random(200) < share
    distances = np.where(where & is_kept, cdist(X, X), np.inf)
    found = model.kneighbors(form(X), 4, where=where)
    np.testing.assert_array_equal(found[1], distances.argsort()[:, :4])
    np.testing.assert_allclose(found[0], np.sort(distances)[:, :4])
    np.fill_diagonal(distances, np.inf)
    others = model.kneighbors(None, 4, return_distance=False, where=where)
    np.testing.assert_array_equal(others, distances[is_kept].argsort()[:, :4])


def test_too_few_allowed_rows(valuer, sales):
    two = sales.index < 2
    assert valuer.kneighbors(sales[:1], where=two)[1].tolist() == [[0, 1]]
    assert sorted(valuer.similar({"area": 90}, 5, where=two)["row"].to_pylist()) == [1, 2]
    with pytest.raises(hr.HedgerowError, match="k is 3, but where allows only 2 rows"):
        valuer.kneighbors(sales[:1], 3, where=two)
    with pytest.raises(hr.HedgerowError, match="allows none"):
        valuer.similar({"area": 90}, where=sales.index < 0)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ([True] * 299, "299 values, but needs one for each of the 300 rows"),
        ([True] * 301, "301 values"),
        ([0, 1] * 150, "True or False"),
        ([True, None] * 150, "none missing"),
        ("area>3", "True or False"),
    ],
)
def test_a_wrong_mask_is_refused(valuer, sales, where, message):
    with pytest.raises(hr.DataError, match=message):
        valuer.kneighbors(sales[:1], where=where)
    with pytest.raises(hr.DataError, match=message):
        valuer.similar({"area": 90}, where=where)


@pytest.mark.parametrize(
    ("conditions", "query"),
    [
        (["sold>=2025-01-01"], "sold >= '2025-01-01'"),
        (["town = ely", "area<80"], "town == 'Ely' and area < 80"),
        (["town!=Rye"], "town in ['Ely', 'Wem']"),
        (["Price>150000"], "price > 150000"),
        (["id==sale-7"], "id == 'sale-7'"),
    ],
)
def test_conditions_on_the_command_line(cli, valuer, sales, conditions, query):
    valuer.save("m")
    allowed = sales.query(query)
    expected = ((allowed["area"] - 90).abs().nsmallest(5).index + 1).tolist()
    options = [part for text in conditions for part in ("--where", text)]
    listed = json.loads(cli("similar", "m", "area=90", *options, "--json").out)
    assert [row["row"] for row in listed] == expected
    found = valuer.similar({"area": 90}, where=sales.index.isin(allowed.index))
    assert found["row"].to_pylist() == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("area", "A condition is a column"),
        ("size>3", "no column 'size'"),
        ("area>big", "'big' cannot be read as a value of 'area'"),
        ("area>NA", "is a missing value"),
        ("town>Ely", "no order"),
        ("town=Eli", "No training row has 'Eli'"),
        ("agent=Bo", "Training left out 'agent'"),
        ("area>999", "allows none"),
    ],
)
def test_a_wrong_condition_is_refused(cli, valuer, condition, message):
    valuer.save("m")
    assert message in cli("similar", "m", "area=90", "--where", condition, fails=True).err


def test_a_condition_on_the_class(cli, penguins):
    hr.KNNClassifier(3).fit(penguins, "species").save("m")
    command = "similar", "m", "body_mass_g=6000", "--json", "--where"
    assert {row["species"] for row in json.loads(cli(*command, "species=Adelie").out)} == {"Adelie"}
    assert "Emu" in cli(*command, "species=Emu", fails=True).err
