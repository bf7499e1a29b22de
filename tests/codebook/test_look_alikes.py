"""Text that only looks like a time, a label or a known category is not taken for one."""

import datetime as dt
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_columns import decoded

import hedgerow as hr

X = {"x": [0, 1] * 40}


@pytest.mark.parametrize("repeats", [1, 100])
def test_one_cell_with_seconds_does_not_rescale_the_others(repeats):
    cells = ["07:30", "08:15", "05:45", "09:00"] * repeats + ["05:45:30"]
    with pytest.raises(hr.DataError, match=r"'05:45:30' is ambiguous.*kind 'time'"):
        decoded(cells)
    assert decoded(cells, kinds={"a": "time"})[0] == dt.time(7, 30)


@pytest.mark.parametrize("stray", ["02:30:00", "00:03:00"])
def test_one_new_cell_with_seconds_does_not_settle_the_others(stray):
    book = hr.Codebook.from_table({"a": ["00:00:00", "03:19:00"]})
    with pytest.raises(hr.DataError, match="cannot settle how to read 400 cells"):
        book.encode({"a": ["02:30"] * 400 + [stray]})


@pytest.mark.parametrize(
    "cells",
    [
        ["1W", "2W", "1M", "3M", "6M"],
        ["1w", "2w", "1m", "3m", "6m"],
        ["1D", "1W", "1M"],
        ["20M", "21W", "35M"],
        ["1D", "3H", "7S"],
        ["1W", "2S"],
        ["50:50", "60:40", "70:30", "80:20", "90:10"],
        [f"{left}:{left + 9}" for left in range(1, 21)] + ["3:5"],
        [f"{left}:{right}" for left in range(1, 21) for right in range(10, 60)] + ["3:5"],
    ],
)
def test_terms_codes_ratios_and_scores_are_categories(cells):
    assert decoded([*cells * 3, None]) == [*cells * 3, None]


@pytest.mark.parametrize(
    "cells", [["1d", "30m", "2h"], ["1 day", "30 min"], ["1H 30M", "2H"], ["P1D", "PT30M"]]
)
def test_durations_with_minutes_stay_durations(cells):
    assert hr.Codebook.from_table({"a": cells})["a"].kind == "duration"


def test_a_slip_among_padded_times_is_refused():
    with pytest.raises(hr.DataError, match="'12:75' cannot be read as a time"):
        decoded([f"{hour:02}:15" for hour in range(24)] + ["12:75"])


@pytest.mark.parametrize(
    ("trained", "given"), [(["AA", "bb"], ["aa", "BB"]), (["hid", "had"], ["hId", "had."])]
)
def test_exact_labels_match_only_themselves(trained, given, tmp_path):
    with pytest.warns(hr.Notice, match="is not the class"):
        assert hr.TreeClassifier().fit(X, trained * 40).score(X, given * 40) == 0
    hr.TreeClassifier(kinds={"c": "exact"}).fit(X | {"c": trained * 40}, "c").save(tmp_path / "m")
    with pytest.warns(hr.Notice, match="is not the class"):
        assert hr.load(tmp_path / "m").score(X | {"c": given * 40}, "c") == 0


@pytest.mark.parametrize(("trained", "given"), [([1, 2], ["1", "2.0"]), (["01", "2.0"], [1, 2])])
def test_exact_numbers_match_their_text(trained, given):
    assert hr.TreeClassifier().fit(X, trained * 40).score(X, given * 40) == 1


@pytest.mark.parametrize("holder", [list, pd.Series])
def test_a_number_and_its_text_are_not_one_class(holder):
    with pytest.raises(hr.DataError, match="both 1 as int and '1' as text"):
        hr.TreeClassifier().fit(X, holder([1, "1"] * 40))
    assert len(hr.TreeClassifier().fit(X, holder([1, "None", None, "a"] * 20)).classes_) == 3


@pytest.mark.parametrize("options", [[], ["--kind", "took=duration"]])
def test_a_duration_target_in_a_text_file(options, cli):
    table = pd.DataFrame({"x": range(40), "took": pd.to_timedelta(np.arange(40) * 967, "s")})
    table.to_csv("a.csv", index=False)
    cli("train", "a.csv", "-t", "took", "-m", "knn-regressor", "-o", "m", *options)
    expected = hr.KNNRegressor().fit(table, "took").predict(table)
    np.testing.assert_array_equal(hr.load("m").predict(table), expected)
    cli("evaluate", "m", "a.csv")
    Path("b.csv").write_text("x,took\n1,12:30\n2,45:10\n")
    assert "ambiguous" in cli("evaluate", "m", "b.csv", fails=True).err


def test_new_cells_make_thousands_only_where_training_suits_them():
    new = {"a": ["1.250", "52.000,5"]}
    large, small = (hr.Codebook.from_table({"a": [low, 60_000.5]}) for low in (900.5, 0.5))
    assert large.encode(new).ravel().tolist() == [1_250, 52_000.5]
    with pytest.raises(hr.DataError):
        small.encode(new)


def test_format_1_models_match_categories_as_their_release_did():
    schema = hr.Codebook.from_table({"a": ["1.25", "3.1", "a", "b", "c"]}).schema
    old = hr.Codebook(replace(schema, stored_numbers=True))
    assert old.encode({"a": ["1,250", "3.10", "a.", " B"]}).ravel().tolist() == [0, 1, -1, 3]
