"""Labels are taken as given, and times, durations and exact categories are kinds of their own."""

import datetime as dt
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.tree import DecisionTreeClassifier
from tables import CLASSIFIERS, MULTICLASS, READABLE, calls
from test_columns import column, decoded

import hedgerow as hr

VOWELS = ["hid", "hId", "hEd", "hAd", "hYd", "had", "hOd", "hod", "hUd", "hud", "hed"]


def numbered(labels):
    return {"x": list(range(len(labels)))}


@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pa.array, pl.Series])
@pytest.mark.parametrize("labels", [VOWELS, ["NA", "EU", "APAC"], ["yes", "Yes", " yes", "?"]])
def test_labels_given_as_y_are_taken_exactly(labels, holder):
    model = hr.ID3Classifier().fit(numbered(labels), holder(labels))
    assert model.predict(numbered(labels)).tolist() == labels
    assert model.score(numbered(labels), holder(labels)) == 1


def test_only_null_and_empty_labels_are_missing():
    with pytest.warns(hr.Notice, match=r"'n/a' is a class.*missing="):
        model = hr.ID3Classifier().fit(numbered("abcd"), ["a", None, "", "n/a"])
    assert model.classes_.tolist() == ["a", "n/a"]
    assert model.score({"x": [0, 0]}, ["a", "NA"]) == 0.5
    assert len(hr.ID3Classifier(missing="n/a").fit(numbered("ab"), ["a", "n/a"]).classes_) == 1


def test_only_lower_upper_and_title_forms_merge(cli):
    Path("a.csv").write_text("x,y\n" + "".join(f"{n},{y}\n" for n, y in enumerate(VOWELS)))
    cli("train", "a.csv", "-t", "y", "-m", "id3", "--no-score", "-o", "m")
    assert hr.load("m").predict(numbered(VOWELS)).tolist() == VOWELS
    cells = ["New York", "New York", "new york", "NEW YORK", "New york", "mW", "MW", "hid", "hId"]
    assert decoded(cells) == ["New York"] * 5 + cells[5:]


def test_the_exact_kind(cli):
    cells = ["ABC", "abc", "ABC ", "NA", "?", "", None]
    assert decoded(cells, kinds={"a": "exact"}) == [*cells[:5], None, None]
    book = hr.Codebook.from_table({"a": ["ABC", "2"]}, kinds={"a": "exact"})
    assert book.encode({"a": ["abc", "NA", "02", "ABC.", "2"]}).ravel().tolist() == [-1] * 4 + [0]
    Path("a.csv").write_text("code,y\n" + "ABC,yes\nabc,Yes\nnull,?\n" * 5)
    exact = ["--kind", "code=exact", "--kind", "y=exact"]
    assert "code = abc: Yes" in cli("train", "a.csv", "-t", "y", "-m", "id3", *exact, "-o", "m").out
    assert hr.load("m").predict({"code": ["abc", "null"]}).tolist() == ["Yes", "?"]


@pytest.mark.parametrize(
    ("others", "is_code"),
    [
        (["EMEA"], True),
        (["EMEA", "APAC", "LATAM"], True),
        (["YES", "NO"], False),
        (["MALE", "FEMALE"], False),
        (["clerk", "CEO"], False),
    ],
)
def test_na_among_upper_case_codes(others, is_code):
    assert decoded([*others, "NA"]) == [*others, "NA" if is_code else None]


def test_a_last_full_stop_in_new_rows(cli):
    rows = ["job,y", *["clerk,<=50K", "boss,>50K"] * 9]
    Path("train.csv").write_text("\n".join(rows))
    Path("test.csv").write_text("job,y\nclerk,<=50K.\nboss.,>50K.\n")
    cli("train", "train.csv", "-t", "y", "-o", "m")
    done = cli("evaluate", "m", "test.csv", "--json")
    assert json.loads(done.out)["accuracy"] == 1
    assert "'<=50K.' is taken for the class '<=50K'" in done.err
    assert "'boss.' are taken for 'boss'" in done.err
    twins = hr.Codebook.from_table({"a": ["paid", "paid.", "late"]})
    assert twins.encode({"a": ["PAID.", "paid", "late."]}).ravel().tolist() == [2, 1, -1]


def test_versions_are_not_numbers():
    model = hr.ID3Classifier(strict=True, kinds={"v": "category"})
    model.fit({"v": ["3.1", "2", "1"]}, ["new", "old", "first"])
    assert model.predict({"v": ["3,1", "2.0"]}).tolist() == ["new", "old"]
    assert model.predict({"v": 3.1}) == "new"
    for other in ("3.10", "1,000"):
        with pytest.raises(hr.DataError, match="unseen category"):
            model.predict({"v": other})


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            [f"{step / 4}k" for step in range(4, 360)] + ["950"],
            [step * 250 for step in range(4, 360)] + [950],
        ),
        (["$18k", "$1.1M", "$2bn", "-$3K", "$950"], [18e3, 1.1e6, 2e9, -3e3, 950]),
        (["1,5k €", "2 M€"], [1_500, 2e6]),
        (["09", *map(str, range(10, 72))], list(range(9, 72))),
        (["09", "5", "71"], [9, 5, 71]),
        (["01", "02", "12"], ["01", "02", "12"]),
        (["02134", "02139", "2134", "10001"], ["02134", "02139", "2134", "10001"]),
        (
            ["15:27", "9:05:01.5 PM", "12 am", "?"],
            [dt.time(15, 27), dt.time(21, 5, 1, 500_000), dt.time(0), None],
        ),
        (
            ["1998 Q1", "1998Q3", "Q4 1999", "Feb 2001"],
            [dt.datetime(*day, 1) for day in ((1998, 1), (1998, 7), (1999, 10), (2001, 2))],
        ),
    ],
)
def test_values(cells, values):
    assert decoded(cells) == values


@pytest.mark.parametrize("unit", ["K", "M"])
def test_a_letter_that_may_be_a_multiple_needs_every_cell(unit):
    cells = [f"{amount}{unit}" for amount in range(1, 40)]
    assert column(cells).high == 39
    with pytest.raises(hr.DataError, match="may be a unit or a multiple"):
        column([*cells, "950"])


@pytest.mark.parametrize(
    "cells",
    [
        ["02:55:10", "03:10:00.25"],
        ["10h 10m", "45m", "1d 2h 3m 4.5s", "-5m", "90s", "2 hours 5 min"],
        ["-1 days +23:00:00", "2 days 03:00:00", "26:30:00", "-0:05:00"],
        ["PT1H30M", "P2DT3H"],
    ],
)
def test_durations_are_read_as_pandas_reads_them(cells):
    assert column(cells).kind == "duration"
    assert decoded(cells) == pd.to_timedelta(cells).tolist()


def test_two_parts_of_a_duration():
    assert decoded(["59:10", "1:02:33"]) == [dt.timedelta(0, 3_550), dt.timedelta(0, 3_753)]
    with pytest.warns(hr.Notice, match="12:30 for hours and minutes"):
        assert decoded(["37:30", "8:00"]) == [dt.timedelta(hours=37.5), dt.timedelta(hours=8)]
    races = hr.Codebook.from_table({"a": ["59:10", "1:02:33"]})
    assert races.encode({"a": "12:30"}).item() == 750
    for new, words in (("12:30", "ambiguous"), (750, "is not a duration")):
        with pytest.raises(hr.DataError, match=words):
            hr.Codebook.from_table({"a": ["1h 5m"]}).encode({"a": new})


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_times_and_durations_from_every_library_and_file(kind, cli):
    table = calls().drop(columns="code")
    if kind not in MULTICLASS:
        table["score"] = (table["score"] > 1).astype(int)
    model = kind().fit(table, "score")
    assert [model.codebook_[name].kind for name in ("start", "wait")] == ["time", "duration"]
    table.to_csv("a.csv", index=False)
    table.to_parquet("a.parquet")
    model.save("m")
    expected = model.predict_proba(table)
    for name in ("out.csv", "out.jsonl"):
        cli("predict", "m", "a.parquet", "-o", name)
    files = map(hr.read_table, ("a.csv", "a.parquet", "out.csv", "out.jsonl"))
    for other in (*files, pl.from_pandas(table), table.to_dict("records")):
        np.testing.assert_array_equal(model.codebook_.encode(other), model.codebook_.encode(table))
        np.testing.assert_array_equal(hr.load("m").predict_proba(other), expected)
    assert str(kind().fit(hr.read_table("a.csv"), "score")) == str(model)
    row = table.iloc[0].to_dict() | {"start": "3:27 pm", "wait": "1h 30m"}
    assert json.dumps(model.explain(row).to_dict())
    assert "15:27" in str(model.explain(row)) or kind is hr.RuleClassifier  # its rule has no time
    assert "1h 30m" in str(model.explain(row))


def test_thresholds_print_as_times_and_durations():
    y = [0] * 20 + [1] * 20
    times = hr.TreeClassifier().fit({"at": ["09:12"] * 20 + ["15:27"] * 20}, y)
    waits = hr.TreeClassifier().fit({"wait": pd.to_timedelta([80] * 20 + [115] * 20, "h")}, y)
    assert str(times.tree_.root.branches[0].condition) == "at <= 12:00"
    assert str(waits.tree_.root.branches[0].condition) == "wait <= 4d"
    assert waits.tree_.root.branches[0].condition.value == dt.timedelta(4)
    assert "09:12 to 15:27" in str(times.codebook_)
    assert times.explain({"at": "09:12"}).counterfactual.changes[0].new_value == dt.time(12, 1)


@pytest.mark.parametrize("frequency", ["Q", "M", "W", "D", "h"])
def test_periods_are_dates(frequency, cli):
    periods = pd.Series([*pd.period_range("1998-01-05", periods=30, freq=frequency), pd.NaT])
    expected = [*periods[:30].dt.start_time, None]
    table = pd.DataFrame({"a": periods, "y": np.arange(31) > 14})
    assert decoded(periods) == decoded(pa.table(table)["a"]) == expected
    table.to_parquet("a.parquet")  # a new process does not know pandas' types for Arrow
    train = [sys.executable, "-m", "hedgerow", "train", "a.parquet", "-t", "y", "--no-score"]
    assert f"{expected[0]:%F} to" in subprocess.check_output([*train, "-m", "id3"], text=True)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([b"b", b"a\xff", b"a\xfe"]),
        pd.cut([12, 7, 1], [0, 5, 10, np.inf]),
        pd.Series(pd.cut([12, 7, 1], [0, 5, 10, 20], right=False), index=[5, 3, 9]),
        [dt.date(2024, 1, day) for day in (3, 2, 1)],
        np.array(["2024-01-03", "2024-01-02T10", "2024-01-01"], "M8[ns]"),
        pd.Series(pd.to_timedelta([30, 4, 1], "h")),
        pd.period_range("2020Q1", periods=3, freq="Q"),
    ],
    ids=lambda labels: type(list(labels)[0]).__name__,  # noqa: RUF015
)
@pytest.mark.parametrize("kind", [hr.ID3Classifier, hr.KNNClassifier])
def test_labels_come_back_as_given(kind, labels, cli):
    X, model = numbered(labels), kind(**{"k": 1} if kind is hr.KNNClassifier else {})
    model.fit(X, labels).save("m")
    for copy in (model, hr.load("m"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict(X) == np.asarray(labels)).all()
        assert (copy.classes_ == np.sort(np.asarray(labels))).all()
        assert copy.score(X, labels) == 1
        assert json.dumps(copy.explain(X, 0).to_dict())
    assert json.dumps(hr.evaluate(model, X, labels, cv=3).to_dict())
    Path("a.csv").write_text("x\n0\n1\n2\n")
    assert len(set(cli("predict", "m", "a.csv").out.splitlines())) == 4
    assert json.loads(cli("show", "m", "--json").out)
    cli("report", "m", "-o", "r.html")


def test_prices_as_y_are_refused():
    prices = np.random.default_rng(0).choice(900_000, 1_032, replace=False)
    with pytest.raises(hr.DataError, match="continuous, with 1,032 different values"):
        hr.TreeClassifier().fit(numbered(prices), prices)


@pytest.mark.parametrize("kind", READABLE)
def test_a_class_whose_rows_all_weigh_nothing(kind):
    X, y = np.arange(90.0)[:, None], np.repeat([0, 1, 2], 30)
    model, peer = (each.fit(X, y, 1.0 * (y != 1)) for each in (kind(), DecisionTreeClassifier()))
    assert model.classes_.tolist() == peer.classes_.tolist()
    without = kind().fit(X[y != 1], y[y != 1]).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), np.insert(without, 1, 0, axis=1))


@pytest.mark.parametrize("kind", MULTICLASS)
def test_folds_that_lack_a_class(kind):
    y = np.append(np.arange(90) % 2, [2] * 30)
    X = (y + np.random.default_rng(0).normal(0, 0.1, 120))[:, None]
    model = kind(class_weight={0: 1, 1: 2, 2: 5}, costs={(2, 0): 3, (2, 1): 3})
    assert cross_val_score(model, X, y, cv=TimeSeriesSplit(5), error_score="raise")[0] == 1
    if kind in READABLE:
        bagging = BaggingClassifier(kind(), 25, oob_score=True, random_state=0)
        assert bagging.fit(X[:91], y[:91]).oob_score_ > 0.95


def test_a_one_leaf_model_answers_every_row():
    model = hr.TreeClassifier().fit({"c": ["u", "v"] * 5}, ["a"] * 10)
    assert model.predict({"c": ["u", "v", "u"]}).tolist() == ["a"] * 3
    assert model.predict({"c": "u"}).tolist() == ["a"]


@pytest.mark.parametrize("index", [[0, 1] * 20, pd.date_range("2024", periods=40)])
def test_an_unnamed_pandas_index_is_no_feature(index, cli):
    table = pd.DataFrame({"x": np.arange(40) % 7, "y": [0] * 20 + [1] * 20}, pd.Index(list(index)))
    table.to_parquet("a.parquet")
    expected = str(hr.ID3Classifier().fit(pd.read_parquet("a.parquet"), "y"))
    assert str(hr.ID3Classifier().fit(pa.table(table), "y")) == expected
    cli("train", "a.parquet", "-t", "y", "-m", "id3", "--no-score", "-o", "m")
    assert str(hr.load("m")) == expected


def test_one_refusal_lists_every_column(cli):
    rows = [f"{row},{row}.5,2024-01-{row:02},{row % 2}" for row in range(1, 29)]
    Path("clean.csv").write_text("\n".join(["a,b,c,y", *rows]))
    Path("a.csv").write_text("\n".join(["a,b,c,y", *rows, "unknown,-,tbd,1", "other,1,,0"]))
    message = cli("train", "a.csv", "-t", "y", fails=True).err
    with pytest.raises(hr.DataError) as raised:
        hr.KNNClassifier(1, feature_weights="none").fit(hr.read_table("clean.csv"), "y").predict(
            hr.read_table("a.csv")
        )
    for text in (message, str(raised.value)):
        assert all(cell in text for cell in ("'unknown'", "'other'", "'-'", "'tbd'", "3 columns"))
    assert message.index("--missing") < message.index("category")
