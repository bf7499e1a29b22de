"""A scorecard's file gives the same card again, and one that is inconsistent is refused."""

import datetime as dt
import io
import json

import numpy as np
import pandas as pd
import pytest
from model_parts import parts_of, repacked
from tables import risks

import hedgerow as hr

NEVER = dt.date(1900, 1, 1)


def reopened(model, path):
    model.save(path)
    return hr.load(path)


@pytest.fixture(scope="module")
def table():
    rows = risks()
    rows.loc[::9, "age"] = -9
    rows.loc[::11, "opened"] = pd.Timestamp(NEVER)
    return rows


def test_a_card_of_points_comes_back_whole(table, tmp_path):
    model = hr.ScorecardClassifier(
        special={"age": [-9], "region": "isles", "opened": [NEVER]},
        monotone={"income": -1},
        points_to_double=-20,
        anchor=(600, 0.02),
        costs={("bad", "good"): 4},
        class_weight={"bad": 2},
    ).fit(table, "y")
    loaded = reopened(model, tmp_path / "m")
    assert (loaded.get_params(), str(loaded)) == (model.get_params(), str(model))
    assert loaded.points_table().equals(model.points_table())
    for method in "points", "predict", "predict_proba":
        np.testing.assert_array_equal(getattr(loaded, method)(table), getattr(model, method)(table))
    np.testing.assert_array_equal(loaded.card_.totals, model.card_.totals)


@pytest.mark.parametrize("never", [pd.Timestamp(NEVER), np.datetime64(NEVER, "ns"), "1900-01-01"])
def test_a_special_date_still_applies_after_loading(table, never, tmp_path):
    late = table.assign(y=np.where(table["opened"] < "1950", "bad", table["y"]))
    model = hr.ScorecardClassifier(special={"opened": [never]}).fit(late, "y")
    assert "1900-01-01" in model.points_table()["condition"].to_pylist()
    assert str(reopened(model, tmp_path / "m").fit(late, "y")) == str(model)


@pytest.mark.parametrize("loss", ["squared", "gamma", 1.3])
def test_a_card_of_numbers_keeps_its_intervals(table, loss, tmp_path):
    rows = table.dropna(subset="income").assign(cost=lambda t: t["income"].abs() + 9 * (t.y < "c"))
    model = hr.ScorecardRegressor(max_lines=8, loss=loss).fit(rows, "cost")
    loaded = reopened(model, tmp_path / "m")
    assert (loaded.get_params(), str(loaded)) == (model.get_params(), str(model))
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows))
    np.testing.assert_array_equal(loaded.predict_interval(rows), model.predict_interval(rows))


def test_a_card_of_one_row_has_no_intervals_after_loading(tmp_path):
    loaded = reopened(hr.ScorecardRegressor().fit([[1.0]], [5.0]), tmp_path / "m")
    assert loaded.predict([[2.0]]).tolist() == [5.0]
    with pytest.raises(hr.DataError, match="independent rows"):
        loaded.predict_interval([[2.0]])


def binning_of(details, is_categorical):
    binnings = (group["binnings"][0] for group in details["groups"])
    return next(each for each in binnings if is_categorical != bool(each["thresholds"]))


def with_first(numbers, value):
    numbers[0] = value


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda card: binning_of(card, False).update(column=5), "column that does not exist"),
        (lambda card: binning_of(card, False).update(column=-1), "column that does not exist"),
        (lambda card: binning_of(card, True)["bin_of_slot"].pop(), "slots does not fit"),
        (lambda card: binning_of(card, False)["special"].append(1e9), "slots does not fit"),
        (lambda card: binning_of(card, True)["special"].append(99.0), "does not fit its column"),
        (lambda card: with_first(binning_of(card, True)["bin_of_slot"], 256), "out of range"),
        (lambda card: with_first(binning_of(card, True)["bin_of_slot"], 99), "fit its lines"),
        (lambda card: binning_of(card, False)["thresholds"].append(-1e9), "out of order"),
        (lambda card: card["groups"][0]["amounts"].pop(), "fit its lines"),
        (lambda card: with_first(card["groups"][0]["amounts"], 0.5), "not whole"),
        (lambda card: with_first(card["groups"][0]["amounts"], 1e9), "totals span"),
        (lambda card: with_first(card["groups"][0]["weights"], -1.0), "figures"),
        (lambda card: card["groups"].append(card["groups"][0]), "two groups"),
        (lambda card: card.update(points_to_double=0.0), "scale"),
        (lambda card: card.update(base=1e6), "totals of its training rows"),
    ],
)
def test_inconsistent_cards_are_refused(change, words, tmp_path):
    parts = parts_of("ScorecardClassifier", "v3")
    header = json.loads(parts["model.json"])
    change(header["model"])
    with pytest.raises(hr.ModelFileError, match=words):
        hr.load(repacked(tmp_path / "m", parts | {"model.json": json.dumps(header)}))


def test_totals_out_of_order_are_refused(tmp_path):
    parts = parts_of("ScorecardClassifier", "v3")
    np.save(out := io.BytesIO(), np.load(io.BytesIO(parts["total_points.npy"]))[::-1])
    with pytest.raises(hr.ModelFileError, match="totals of its training rows"):
        hr.load(repacked(tmp_path / "m", parts | {"total_points.npy": out.getvalue()}))


@pytest.mark.parametrize(("group", "factor", "words"), [(0, 0.0, "factor"), (-1, 2.0, "not show")])
def test_a_factor_of_zero_or_a_hidden_one_is_refused(group, factor, words, tmp_path):
    parts = parts_of("ScorecardRegressor", "v3")
    header = json.loads(parts["model.json"])
    header["model"]["groups"][group]["amounts"][0] = factor
    with pytest.raises(hr.ModelFileError, match=words):
        hr.load(repacked(tmp_path / "m", parts | {"model.json": json.dumps(header)}))


def test_an_edited_card_comes_back_whole(table, tmp_path):
    model = hr.ScorecardClassifier(special={"age": -9}).fit(table, "y")
    model = model.rebin("age", table, "y", at=[25, 40, 65]).drop("opened", table, "y")
    model = model.rebin("region", table, "y", at=[["north", "south"], ["isles"]])
    loaded = reopened(model, tmp_path / "m")
    assert str(loaded) == str(model)
    assert "Edit 3" in str(loaded)
    np.testing.assert_array_equal(loaded.points(table), model.points(table))
