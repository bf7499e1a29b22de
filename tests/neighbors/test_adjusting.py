"""Adjusted neighbours, against a valuer's sums done by hand and against known truths."""

import json
from html import escape

import numpy as np
import pandas as pd
import pytest
from model_parts import parts_of, repacked
from scipy import sparse

import hedgerow as hr

_TOWNS = {"Ely": 0.0, "<b>Rye</b>": 40.0, "Wem": -25.0}


def sales(n_rows, seed=0, noise=5.0):
    """Prices that are a sum over the columns, of which there are too many for plain neighbours."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(0, 10, (n_rows, 4)), columns=["area", "age", "a", "b"])
    table["town"] = random.choice(list(_TOWNS), n_rows)
    table["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n_rows), "D")
    worth = 200 + 20 * table.area - 8 * table.age + 6 * table.a + (table.b - 5) ** 2
    table["price"] = worth + table.town.map(_TOWNS) + random.normal(0, noise, n_rows)
    table.loc[::29, "b"] = np.nan
    return table


@pytest.fixture(scope="module")
def valuer():
    return hr.KNNRegressor().fit(sales(400), "price")


def error_of(model, table):
    return np.sqrt(np.mean((model.predict(table) - table.price) ** 2))


def test_adjusting_finds_what_the_differences_are_worth(valuer):
    new = sales(300, 1)
    plain = hr.KNNRegressor(adjust=False).fit(sales(400), "price")
    assert (valuer.adjust_, plain.adjust_) == (1, 0)
    assert error_of(valuer, new) < 7 < 14 < error_of(plain, new)
    lines = valuer.adjustment_table().to_pandas().set_index("column")
    area = lines.loc["area"].dropna()
    assert np.polyfit(area.number, area.amount, 1)[0] == pytest.approx(20, abs=0.5)
    towns = lines.loc["town"].set_index("value").amount
    assert towns["<b>Rye</b>"] - towns["Wem"] == pytest.approx(65, abs=3)
    assert not len(plain.adjustment_table())
    np.testing.assert_array_equal(valuer.kneighbors(new, 5), plain.kneighbors(new, 5))


def test_predictions_follow_from_the_neighbours_and_the_listed_amounts():
    table = sales(300).drop(columns="sold")
    new = sales(60, 1).drop(columns="sold")
    new.loc[:3, ["area", "town"]] = 99.0, "Bath"
    new.loc[4:6, "town"] = None
    weights = np.random.default_rng(0).uniform(1, 3, len(table))
    model = hr.KNNRegressor(6, weights="distance", adjust=True)
    model.fit(table, "price", sample_weight=weights)

    def worth(rows):
        total = np.zeros(len(rows))
        for name, lines in model.adjustment_table().to_pandas().groupby("column"):
            by_text = dict(zip(lines.value, lines.amount, strict=True))
            if name == "town":
                own = [by_text.get(town, by_text["(unseen)"]) for town in rows.town]
            else:
                own = np.interp(rows[name], lines.number[:-1], lines.amount[:-1])
            total += np.where(rows[name].isna(), by_text["(missing)"], own)
        return total

    distances, rows = model.kneighbors(new)
    adjusted = table.price.to_numpy()[rows] + worth(new)[:, None] - worth(table)[rows]
    expected = np.average(adjusted, axis=1, weights=weights[rows] / distances)
    np.testing.assert_allclose(model.predict(new), expected, rtol=1e-12)


@pytest.mark.parametrize("columns", [None, ["area"]])
def test_the_grid_adds_up(columns):
    model = hr.KNNRegressor(20, weights="distance").fit(sales(300), "price")
    for reason in model.explain(sales(5, 1), columns=columns):
        fields = json.loads(json.dumps(reason.to_dict()))
        cases = fields["neighbors"]
        for case in cases:
            total = case["target"] + sum(case["adjustments"].values())
            assert case["adjusted"] == pytest.approx(total)
        mean = sum(case["vote"] * case["adjusted"] for case in cases)
        assert mean == pytest.approx(fields["prediction"]) == fields["adjusted"]
        heading, *lines = str(reason).partition("are worth:\n")[2].splitlines()[:18]
        assert ("other columns" in heading) == bool(columns)
        assert lines[-2].startswith("  5 more")
        votes = np.array([float(line.partition("%")[0].split()[-1]) for line in lines]) / 100
        grid = np.array([line.partition("%")[2].split() for line in lines], float)
        np.testing.assert_allclose(grid[:, :-1].sum(axis=1), grid[:, -1], atol=0.04)
        np.testing.assert_allclose(votes[:-1] @ grid[:-1], grid[-1], rtol=0.005, atol=0.1)
        assert grid[-1, -1] == pytest.approx(reason.prediction, abs=0.006)


def test_a_notebook_shows_the_grid_with_the_users_text_as_text(valuer):
    page = valuer.explain(sales(1, 1).assign(town="<b>Rye</b>"), 0)._repr_html_()
    assert page.count("<table") == 2
    assert escape("<b>Rye</b>") in page


def test_a_target_that_is_never_negative_is_not_adjusted_below_zero():
    table = sales(300)
    table = table[table.price > 200].assign(price=lambda rows: rows.price - 200)
    model = hr.KNNRegressor().fit(table, "price")
    ruin = table[:1].assign(area=0.0, age=10.0, a=0.0, b=5.0, town="Wem")
    reason = model.explain(ruin, 0)
    assert reason.adjusted < reason.prediction == model.predict(ruin)[0] == 0
    assert "raised to 0" in str(reason)
    assert model.predict_interval(ruin).min() == 0
    assert hr.KNNRegressor().fit(table.assign(price=table.price - 9), "price").predict(ruin) < -9


def test_auto_leaves_alone_what_the_user_has_settled():
    table = sales(200).dropna()
    X, y = table[["area", "age", "a", "b"]].to_numpy(), table.price.to_numpy()
    textbook = hr.KNNRegressor(5, 2, "uniform", "none", "none")
    for model in hr.KNNRegressor(tune=False), textbook, hr.KNNRegressor(metric="cosine"):
        assert not model.fit(X, y).adjust_
        assert model.set_params(adjust=True).fit(X, y).adjust_ == 1
    assert not hr.KNNRegressor().fit(sparse.csr_array(X), y).adjust_
    with pytest.raises(hr.HedgerowError, match="not a sparse matrix"):
        hr.KNNRegressor(adjust=True).fit(sparse.csr_array(X), y)
    with pytest.raises(hr.HedgerowError, match="adjust must be one of"):
        hr.KNNRegressor(adjust="yes").fit(X, y)
    weightless = hr.KNNRegressor(feature_weights={"age": 0}).fit(table, "price")
    assert {"area", "age"} & {*weightless.adjustment_table()["column"].to_pylist()} == {"area"}


@pytest.mark.parametrize("seed", range(5))
def test_no_adjustment_is_made_where_none_helps(seed):
    """Noise, and a target that depends only on two columns together."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (300, 2))
    for y in random.normal(size=300), X[:, 0] * X[:, 1] + random.normal(0, 0.1, 300):
        plain = hr.KNNRegressor(adjust=False).fit(X, y)
        np.testing.assert_array_equal(hr.KNNRegressor().fit(X, y).predict(X), plain.predict(X))


def shops(n_rows, seed):
    """So many categories that an additive fit follows the noise of its own rows."""
    random = np.random.default_rng(seed)
    codes = random.integers(25, size=(6, n_rows))
    effects = np.random.default_rng(0).normal(size=(6, 25))
    table = pd.DataFrame({f"c{at}": [f"v{code}" for code in own] for at, own in enumerate(codes)})
    worth = np.take_along_axis(effects, codes, 1).sum(axis=0)
    return table.assign(price=worth + random.normal(size=n_rows))


def test_neither_scores_nor_intervals_are_flattered_by_the_additive_fit():
    new = shops(2_000, 9)
    ratios, covered = [], []
    for seed in range(1, 4):
        model = hr.KNNRegressor().fit(shops(300, seed), "price")
        assert model.adjust_
        ratios.append(model.k_scores_[model.k_] / error_of(model, new))
        low, high = model.predict_interval(new).T
        covered.append(np.mean((low <= new.price) & (new.price <= high)))
    assert 0.95 < np.mean(ratios) < 1.15
    assert 0.88 < np.mean(covered) < 0.95


def test_with_groups_the_adjustment_is_judged_on_new_groups():
    random = np.random.default_rng(0)
    groups = np.arange(600) % 60
    table = pd.DataFrame({"x": random.normal(size=600), "shop": [f"s{each}" for each in groups]})
    table["price"] = table.x + 3 * random.normal(size=60)[groups] + random.normal(0, 0.1, 600)
    model = hr.KNNRegressor(adjust=True)
    assert min(model.fit(table, "price").k_scores_.values()) < 0.5
    assert min(model.fit(table, "price", groups=groups).k_scores_.values()) > 2


def test_with_times_later_rows_are_adjusted_and_covered():
    table = sales(900)
    model = hr.KNNRegressor().fit(table[:500], "price", time="sold")
    low, high = model.predict_interval(table[500:]).T
    assert error_of(model, table[500:]) < 7
    assert 0.85 < np.mean((low <= table.price[500:]) & (table.price[500:] <= high)) < 0.96


def test_row_order_threads_and_saving_change_nothing(valuer, tmp_path):
    new = sales(50, 1)
    valuer.save(tmp_path / "m")
    shuffled = hr.KNNRegressor(n_jobs=1).fit(sales(400).sample(frac=1, random_state=0), "price")
    for model in shuffled, hr.load(tmp_path / "m"):
        assert str(model) == str(valuer)
        np.testing.assert_array_equal(model.predict(new), valuer.predict(new))
        np.testing.assert_allclose(model.predict_interval(new), valuer.predict_interval(new))


def test_counts_equal_repeated_rows():
    table, new = sales(200), sales(50, 1)
    counts = np.random.default_rng(0).integers(1, 4, len(table))
    counted = hr.KNNRegressor(weight_kind="counts").fit(table, "price", sample_weight=counts)
    repeated = hr.KNNRegressor().fit(table.loc[table.index.repeat(counts)], "price")
    assert counted.adjust_
    np.testing.assert_allclose(counted.predict(new), repeated.predict(new))


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_the_unit_of_the_target_changes_nothing(valuer, unit):
    table, new = sales(400), sales(50, 1)
    model = hr.KNNRegressor().fit(table.assign(price=table.price * unit), "price")
    np.testing.assert_allclose(model.predict(new) / unit, valuer.predict(new))
    assert max(map(len, str(model.explain(new, 0)).splitlines())) < 150


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"column": 99}, "does not exist"),
        ({"column": 1}, "do not fit the columns|categories"),
        ({"amounts": [1.0]}, "do not fit its values"),
        ({"codes": [], "amounts": []}, "do not fit its values"),
        ({"codes": [2.0, 1.0], "amounts": [0.0, 0.0]}, "out of order"),
        ({"if_missing": 1e308}, "out of range"),
        ({"if_missing": "0"}, "wrong type"),
    ],
)
def test_a_damaged_schedule_is_refused(change, words, tmp_path):
    parts = parts_of("AdjustedKNNRegressor", "v3")
    header = json.loads(parts["model.json"])
    header["model"]["adjustment"]["schedules"][0] |= change
    with pytest.raises(hr.ModelFileError, match=words):
        hr.load(repacked(tmp_path / "m", parts | {"model.json": json.dumps(header)}))


def test_a_model_of_an_earlier_format_is_refitted_without_adjusting(tmp_path):
    assert hr.load(repacked(tmp_path / "m", parts_of("KNNRegressor", "v2"))).adjust is False


def test_adjusting_from_the_command_line(cli):
    sales(200).to_csv("sales.csv", index=False)
    train = "train", "sales.csv", "-t", "price", "-m", "knn", "--no-score", "-o", "m"
    assert "adjust =" not in cli(*train, "--no-adjust").out
    assert "by 100% of an additive fit\n" in cli(*train, "--no-tune", "--adjust").out
    assert "mean by vote" in cli("explain", "m", "sales.csv", "--row", 1).out
    refused = cli("train", "sales.csv", "-t", "town", "-m", "knn", "--no-adjust", fails=True)
    assert "--no-adjust does not apply" in refused.err
