"""What the codebook makes of columns and values, and how new rows are read."""

import datetime as dt
import pickle
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import AWKWARD, CLASSIFIERS, READABLE, TREES, mixed, n_classes_for

import hedgerow as hr
from hedgerow.codebook import Hints, learn
from hedgerow.codebook.parse.strings import dictionary_encode_strings


def column(cells, name="a", **options):
    return hr.Codebook.from_table({name: cells}, **options)[name]


def decoded(cells, **options):
    book = hr.Codebook.from_table({"a": cells}, **options)
    return book.decode(book.encode({"a": cells}))["a"].to_pylist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1875,25", "3"], [1875.25, 3]),
        (["52,000.5", "1,250"], [52000.5, 1250]),
        (["52.000,5", "1.250"], [52000.5, 1250]),
        (["52 000,5", "1'000"], [52000.5, 1000]),
        (["1e3", "−2", "(4)", "+.5"], [1000, -2, -4, 0.5]),
        (["$1,200", "-$3", "7"], [1200, -3, 7]),
        ([" $ 1,200.00 ", " $   (5.00)", " $ -   ", "$(2)"], [1200, -5, 0, -2]),
        ([str(10**17 + code) for code in (1, 2, 1)], [str(10**17 + code) for code in (1, 2, 1)]),
        ([10**17 + 1, 10**17 + 2], [10**17 + 1, 10**17 + 2]),
        (["1e17", "200000000000000001"], [1e17, 2e17]),
        (["12%", "0", "7.5 %"], [12, 0, 7.5]),
        (["1.250", "2.500"], [1.25, 2.5]),
        ([1, "2,5", None, "NA", np.nan], [1, 2.5, None, None, None]),
        (["02134", "10001"], ["02134", "10001"]),
        (["NA", "NO", "DE", ""], ["NA", "NO", "DE", None]),
        (["Y", "N", "NA"], ["Y", "N", None]),
        (["clerk", "NA", "?", "None"], ["clerk", None, None, "None"]),
        (["Sunny", "Sunny", "sunny", " SUNNY\xa0"], ["Sunny"] * 4),
        (["0", "1", "2", "3+", "3+"], ["0", "1", "2", "3+", "3+"]),
        ([True, None, False], [True, None, False]),
        (
            ["31/01/2024 1:05 PM", "?", "1/2/24"],
            [dt.datetime(2024, 1, 31, 13, 5), None, dt.datetime(2024, 2, 1)],
        ),
        (
            [dt.date(1066, 10, 14), dt.datetime(2024, 1, 1, 0, 0, 0, 7)],
            [dt.datetime(1066, 10, 14), dt.datetime(2024, 1, 1, 0, 0, 0, 7)],
        ),
    ],
)
def test_values(cells, values):
    assert decoded(cells) == values


def test_short_codes_keep_their_case():
    with pytest.warns(hr.Notice, match="kept apart"):
        assert column(["AA", "Aa", "aa"]).categories == ("AA", "Aa", "aa")


@pytest.mark.parametrize("twin", ["paid.", "ｐａｉｄ"])
def test_words_that_only_look_alike_are_pointed_out(twin):
    with pytest.warns(hr.Notice, match="look alike"):
        assert column(["paid", twin, "late"]).categories == ("late", "paid", twin)


def test_declared_categories_are_taken_exactly():
    declared = ["low", "NA", "Low", "unused", "?"]
    assert column(pd.Categorical(["?", "Low", "NA", "low"], declared)).categories == tuple(declared)
    assert column(pd.Categorical([f"D{day}" for day in range(14)])).kind == "ignore"
    chunks = pa.chunked_array(
        [pa.array(cells).dictionary_encode() for cells in (["b", None], ["a", "b"])]
    )
    assert decoded(chunks) == ["b", None, "a", "b"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Day", [f"D{day}" for day in range(14)]),
        *(
            (name, range(7, 21))
            for name in ("id", "loan_id", "CustomerID", "PASSENGERID", "Unnamed: 0", "")
        ),
    ],
)
def test_identifiers_are_left_out(name, cells):
    with pytest.warns(hr.Notice, match="identifier"):
        assert column(list(cells), name).kind == "ignore"
    assert column(list(cells)[:9], name).kind != "ignore"
    assert column(list(cells), name, kinds={name: "category"}).kind == "category"


@pytest.mark.parametrize(
    ("name", "cells"), [("paid", range(14)), ("shop_id", [1, 2] * 7), ("id", np.arange(14) / 3)]
)
def test_other_numbers_are_kept(name, cells):
    assert column(list(cells), name).kind == "number"


def test_thresholds_print_as_dates():
    days = [dt.date(2024, 1, day) for day in range(1, 29)]
    assert "day <= 2024-01-14: early" in str(
        hr.TreeClassifier().fit({"day": days}, ["early"] * 14 + ["late"] * 14)
    )


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_constant_and_empty_columns_are_harmless(kind):
    table = mixed(200, n_classes=n_classes_for(kind))
    padded = table.assign(one=1, word="same", none=None, nan=np.nan)
    np.testing.assert_array_equal(
        kind().fit(padded, "y").predict_proba(padded), kind().fit(table, "y").predict_proba(table)
    )


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize(
    "pair",
    [
        (16777216, 16777217),
        (1e-9, 1.0000001e-9),
        (0.1 + 0.2, np.nextafter(0.1 + 0.2, 1)),
        (1.7e308, 1.79e308),
        (-1.7e308, 1.7e308),
        (0, 5e-324),
    ],
)
def test_a_printed_threshold_parts_the_values(kind, pair):
    model = kind().fit({"x": [pair[0]] * 12 + [pair[1]] * 12}, ["low"] * 12 + ["high"] * 12)
    assert model.predict({"x": list(pair)}).tolist() == ["low", "high"]
    assert pair[0] <= float(re.match(r"x <= (\S+):", str(model))[1]) < pair[1]


def test_infinity_is_refused_by_name():
    model = hr.ID3Classifier().fit({"x": [1.0, 2.0]}, [0, 1])
    for use in (lambda X: hr.ID3Classifier().fit(X, [0, 1]), model.predict):
        with pytest.raises(hr.DataError, match="'x', row 2: -inf"):
            use(pd.DataFrame({"x": [1, -np.inf]}))


def test_labels(cli, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,0\n2,\n3,1\n4,?\n")
    with pytest.warns(hr.Notice, match="Left out 2 rows"):
        model = hr.ID3Classifier().fit(hr.read_table("a.csv"), "y")
    assert model.predict({"x": [1, 3]}).tolist() == [0, 1]
    assert "Left out 2 rows" in cli("train", "a.csv", "--target", "y").err
    (tmp_path / "b.csv").write_text("x,y\n1,0.5\n2,1.25\n")
    assert "regression" in cli("train", "b.csv", "--target", "y").err
    assert "--model tree" in cli("train", "b.csv", "-t", "y", "-m", "c45", fails=True).err
    with pytest.raises(ValueError, match=r"continuous.*TreeRegressor"):
        hr.TreeClassifier().fit(hr.load_example("penguins"), "body_mass_g")


def test_awkward_values_survive_saving(tmp_path):
    hr.ID3Classifier().fit({"a": AWKWARD * 2}, AWKWARD * 2).save(tmp_path / "m")
    model = hr.load(tmp_path / "m")
    assert model.predict({"a": AWKWARD}).tolist() == AWKWARD
    assert len(str(model).splitlines()) == len(AWKWARD)


def test_the_report_points_out_target_leakage():
    table = mixed().assign(outcome=lambda rows: rows["y"].str.upper() + "!")
    book = hr.C45Classifier().fit(table, "y").codebook_
    assert [name for name in book if "possible target leakage" in str(book[name].notes)] == [
        "outcome"
    ]
    with pytest.warns(hr.Notice, match="is the target itself"):
        assert hr.C45Classifier().fit(table, table["y"]).codebook_["y"].kind == "ignore"


@pytest.mark.parametrize("n_rows", [300, 2_000, 6_000])
@pytest.mark.parametrize("period", [2, 3, 100, 150])
def test_the_order_of_the_rows_causes_no_leakage_note(n_rows, period):
    y = np.arange(n_rows) % period < period / 2
    noise = np.random.default_rng(0).random(n_rows)
    table = {"coin": noise.round(), "noise": noise, "same": np.ones(n_rows), "leak": y + noise}
    for rows in np.arange(n_rows), np.argsort(y):
        model = hr.C45Classifier().fit({name: x[rows] for name, x in table.items()}, y[rows])
        assert [name for name, column in model.codebook_.items() if column.notes] == ["leak"]


def test_a_constant_does_not_give_a_daily_cycle_away():
    for n_days in range(3, 100):
        hours = np.arange(24 * n_days)
        training = learn(
            {"site": np.ones(len(hours))}, np.sin(hours * np.pi / 12), "numbers", Hints()
        )
        assert not training.schema.columns[0].notes


def test_an_arrow_dictionary_may_hold_the_missing_value():
    chunks = [["a", None, "b"], ["b", None, "c"]]
    column = pa.chunked_array([pa.array(each).dictionary_encode("encode") for each in chunks])
    book = hr.Codebook.from_table(pa.table({"x": column}))
    assert (book["x"].categories, book["x"].gaps) == (("a", "b", "c"), 2)
    np.testing.assert_array_equal(
        book.encode(pa.table({"x": column})).T, [[0, np.nan, 1, 1, np.nan, 2]]
    )


def test_columns_match_by_name(tennis):
    model = hr.ID3Classifier().fit(tennis, "PlayTennis")
    assert (
        model.predict({"extra": 1, "WIND ": "Strong", "Humidity": "High", "outlook": "Rain"})
        == "No"
    )
    with pytest.raises(hr.DataError, match="no column 'Wind'"):
        model.predict({"Humidity": "High", "Outlook": "Rain"})


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_unseen_categories(kind):
    table = pd.DataFrame({"sky": ["sun", "rain", "sun"] * 9, "y": [1, 0, 1] * 9})
    model, new = kind().fit(table, "y"), {"sky": ["fog", "SUN", "fog", "hail", None]}
    with pytest.warns(hr.Notice, match="'sky': unseen categories in 3 rows, such as 'fog', 'hail'"):
        assert np.allclose(model.predict_proba(new).sum(axis=1), 1)
    assert "fog" in str(model.explain(new, 0))
    assert model.explain(new, 0).unseen == {"sky": "fog"}
    with pytest.raises(hr.DataError, match="'sky', row 1: 'fog'"):
        model.set_params(strict=True).predict(new)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_column_that_is_now_empty(kind):
    model = kind().fit(mixed(gaps=0, n_classes=n_classes_for(kind)), "y")
    outputs = [
        model.predict_proba(mixed(9).assign(size=gap, colour=gap, day=gap))
        for gap in (None, np.nan, "")
    ]
    assert np.allclose(outputs[0].sum(axis=1), 1)
    assert np.array_equal(outputs[0], outputs[1]) and np.array_equal(outputs[0], outputs[2])  # noqa: PT018


def test_a_category_with_no_branch_takes_its_node():
    model = hr.ID3Classifier().fit({"p": list("AAABBB"), "q": list("xxyzxx")}, [1, 1, 0, 0, 0, 0])
    np.testing.assert_allclose(model.predict_proba({"p": "A", "q": "z"}), [[1 / 3, 2 / 3]])
    assert hr.ID3Classifier().fit({"p": list("AABB"), "q": list("xyzx")}, [1, 0, 0, 0]).predict(
        {"p": "A", "q": "z"}
    )[0] in (0, 1)


@pytest.mark.parametrize("kind", READABLE)
def test_equal_rows_with_different_labels(kind):
    model = kind().fit([[1, "a"]] * 4, [0, 1, 0, 1])
    assert (len(model.rules_), model.predict_proba([[1, "a"]]).tolist()) == (1, [[0.5, 0.5]])


def test_a_tree_3000_levels_deep(tmp_path):
    X, y = np.arange(3_001.0)[:, None], np.arange(3_001) % 2
    model = hr.ID3Classifier().fit(X, y)
    assert (model.depth_, len(str(model).splitlines()), len(model.rules_)) == (3_000, 6_000, 3_001)
    model.save(tmp_path / "m")
    for copy in (hr.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert copy.score(X, y) == 1
    rows = np.array([[0], [2_999], [np.nan]])
    for target in ("sql", "python", "onnx"):
        model.export(tmp_path / "out", target, verify=rows)
    assert model.explain(rows, 1).prediction == 1
    model.draw(tmp_path / "t.svg", X=rows, row=1)
    hr.write_report(model, tmp_path / "r.html")
    assert model.prune_reduced_error(X, y).n_leaves_ == 3_001


def test_votes():
    plain = {"weights": "uniform", "scale": "none"}
    assert hr.KNNClassifier(2, **plain).fit([[0], [3]], ["zebra", "ant"]).predict([[1]]) == "zebra"
    assert (
        hr.KNNClassifier(5, **plain).fit([[1]] * 50, ["no"] * 5 + ["yes"] * 45).predict([[1]])
        == "yes"
    )
    assert (
        hr.KNNRegressor(3, weights="distance").fit([[4], [4], [9]], [1, 2, 99]).predict([[4]])
        == 1.5
    )
    with pytest.raises(ValueError, match="k is 4, but there are only 3 rows"):
        hr.KNNClassifier(4).fit([[4], [4], [9]], [0, 1, 0])


def test_doubtful_new_values_are_read_as_in_training_or_refused():
    y = ["early", "late"]
    day_first, iso = (
        hr.ID3Classifier().fit({"day": days}, y)
        for days in (["31/01/2024", "31/03/2024"], ["2024-01-31", "2024-03-31"])
    )
    with pytest.warns(hr.Notice, match="day first"):
        assert day_first.predict({"day": "01/12/2024"}) == "late"
    with pytest.raises(hr.DataError, match=r"'01/31/2024' cannot be read.*day first.*date_order"):
        day_first.predict({"day": ["01/12/2024", "01/31/2024"]})
    assert iso.predict({"day": ["01/12/2024", "01/31/2024"]}).tolist() == ["early", "early"]
    with pytest.raises(hr.DataError, match="date_order"):
        iso.predict({"day": "01/12/2024"})
    with pytest.raises(hr.DataError, match="decimal"):
        hr.ID3Classifier().fit({"x": ["0.5", "2000.5"]}, y).predict({"x": "1,250"})


def test_percent_signs_on_a_column_of_fractions():
    model = hr.C45Classifier(min_cases=1, prune=False).fit(
        {"rate": [0.01, 0.123, 0.2, 0.3]}, [0, 0, 1, 1]
    )
    with pytest.warns(hr.Notice, match="12% is read as 0.12"):
        assert model.predict({"rate": ["12.3%", "12.4%"]}).tolist() == [0, 1]


@pytest.mark.parametrize("spelling", ["{} kg", "{}°C", " {}\xa0km/h ", "-{} m²"])
def test_measurements_with_a_unit_are_numbers(spelling, tmp_path):
    values = np.arange(1, 41) / 4
    cells, y = [*map(spelling.format, values), "n/a"], [*(values > 3), True]
    hr.C45Classifier().fit({"x": cells}, y).save(tmp_path / "model")
    model, sign = hr.load(tmp_path / "model"), -1 if "-" in spelling else 1
    assert str(model) == str(hr.C45Classifier().fit({"x": [*(sign * values), None]}, y))
    for new in ([spelling.format(2), spelling.format(700)], [sign * 2, sign * 700]):
        assert model.predict({"x": new}).tolist() == [False, True]


@pytest.mark.parametrize(("n_values", "others"), [(11, ["1 kg"] * 21), (30, ["3", "4", "5"])])
def test_folds_read_a_unit_as_the_whole_table_does(n_values, others):
    cells = [f"{value} kg" for value in range(n_values)] + others
    numbers = [float(cell.removesuffix(" kg")) for cell in cells]
    with_unit, plain = (
        hr.evaluate(hr.C45Classifier(), {"x": x}, np.array(numbers) > 3) for x in (cells, numbers)
    )
    assert with_unit.accuracy == plain.accuracy


def test_one_stray_unit_is_refused_in_a_column_of_numbers():
    with pytest.raises(hr.DataError, match="'3 kg' cannot be read"):
        hr.ID3Classifier(kinds={"x": "number"}).fit({"x": ["1", "2", "3 kg"]}, [0, 1, 1])


def test_a_unit_may_be_singular():
    cells = ["1 year", *(f"{years} years" for years in range(2, 30))]
    column = hr.ID3Classifier().fit({"x": cells}, np.arange(29) > 9).tree_.schema.columns[0]
    assert (column.low, column.high, column.notes[0]) == (1, 29, "read as numbers in years")


@pytest.mark.parametrize(("trained", "other"), [("{} kg", "5 lb"), ("{} g", "5 kg"), ("${}", "€5")])
def test_another_unit_is_refused(trained, other):
    cells, y = [trained.format(value) for value in range(40)], np.arange(40) > 9
    with pytest.raises(hr.DataError, match=f"row 40: '{other}' cannot be read as a number. The"):
        hr.C45Classifier().fit({"x": [*cells[1:], other]}, y)
    with pytest.raises(hr.DataError, match=f"in {re.escape(trained.strip('{} '))}[.]"):
        hr.C45Classifier().fit({"x": cells}, y).predict({"x": [other]})


@pytest.mark.parametrize(
    "words",
    [
        ["36 months", "60 months"],
        [f"{row}{seat}" for row in range(1, 13) for seat in "AB"],
        [f"{low}-{low + 4} years" for low in range(0, 80, 5)],
        [f"{code:03}X" for code in range(20)],
        ["401k", "IRA", "Roth"],
        ["1:10", "1:20", "1:100", "1:200"],
    ],
)
def test_other_text_with_numbers_stays_categories(words):
    model = hr.ID3Classifier().fit({"x": words * 3}, np.arange(3 * len(words)) % 2)
    assert set(model.tree_.schema.columns[0].categories) == set(words)


def test_codes_that_a_spreadsheet_made_numbers():
    model = hr.ID3Classifier(strict=True).fit({"zip": ["02134", "10001"]}, ["a", "b"])
    assert model.predict({"zip": [2134.0, 10001.0]}).tolist() == ["a", "b"]


def test_fractions_for_a_column_of_percentages_are_refused():
    model = hr.ID3Classifier().fit({"rate": ["5%", "35%"]}, ["low", "high"])
    assert model.predict({"rate": [5, 35, 0.5]}).tolist() == ["low", "high", "low"]
    with pytest.raises(hr.DataError, match=r"0\.35 is ambiguous"):
        model.predict({"rate": 0.35})


@pytest.mark.parametrize(
    ("cells", "options", "words"),
    [
        (["1.125", "2.125", "3.125", "2,5"], {}, "'2,5' is ambiguous"),
        (["1.125", "2.125", "3.125", "2,5"], {"decimal": "."}, "row 4: '2,5' cannot be read"),
        (["900 €", "1.050 €"], {}, "ambiguous"),
        (["950", "1.050"], {}, "ambiguous"),
        (["13/01/2024", "01/02/2024", "02/02/2024"], {"date_order": "mdy"}, "row 1: '13/01/2024'"),
        ([f"15/03/{year}" for year in range(50, 90)], {}, "four digits"),
        (["24-12-01", "24-01-05"], {}, "'ymd'"),
    ],
)
def test_what_could_be_misread_is_refused(cells, options, words):
    with pytest.raises(hr.DataError, match=words):
        column(cells, **options)


def test_typed_numbers_are_never_read_as_thousands():
    assert decoded([1.125, "NA", 2.125], decimal=",") == [1.125, None, 2.125]


def test_more_dates():
    assert decoded(["24-12-01", "24-01-05"], date_order="ymd") == [
        dt.datetime(2024, 12, 1),
        dt.datetime(2024, 1, 5),
    ]
    assert decoded(["2020-01", "Tue, 16 Jan 2024 10:00:00 GMT"]) == [
        dt.datetime(2020, 1, 1),
        dt.datetime(2024, 1, 16, 10),
    ]


def test_float32_and_the_same_decimals_go_one_way():
    model = hr.C45Classifier().fit({"a": np.float32([0.7] * 9 + [0.8] * 9)}, [0] * 9 + [1] * 9)
    assert model.predict({"a": [0.7, 0.8, np.float32(0.7).item()]}).tolist() == [0, 1, 0]


def test_booleans_match_ones_and_zeros():
    model = hr.ID3Classifier(strict=True).fit({"a": ["True", "False"]}, ["yes", "no"])
    assert model.predict({"a": ["0", "1"]}).tolist() == ["no", "yes"]


@given(
    words=st.lists(
        st.none()
        | st.text("ab\0é", max_size=9)
        | st.text("ab", max_size=2).map(lambda middle: f"{'x' * 9}{middle}{'y' * 9}"),
        min_size=1,
        max_size=40,
    ),
    cuts=st.lists(st.integers(0, 20_050), max_size=3).map(sorted),
    kind=st.sampled_from([pa.string(), pa.large_string()]),
    size=st.sampled_from([1_000, 20_050]),
)
def test_long_columns_of_strings_are_numbered_as_python_would(words, cuts, kind, size):
    cuts = [cut * size // 20_050 for cut in cuts]
    cells = [words[place] for place in np.random.default_rng(0).integers(len(words), size=size)]
    whole = pa.array(cells, kind)
    chunks = [whole[start:stop] for start, stop in pairwise([0, *cuts, len(cells)])]
    strings, places, counts = dictionary_encode_strings(pa.chunked_array(chunks))
    assert np.array([*strings.to_pylist(), None], object)[places].tolist() == cells
    assert list(zip(strings.to_pylist(), counts, strict=True)) == list(
        Counter(cell for cell in cells if cell is not None).items()
    )


def test_too_many_long_or_alike_strings_are_left_to_arrow():
    for words in (
        [f"w{place}" for place in range(1_025)],
        ["a" * 200_000, "b" * 200_000],
        [f"same head {place:02} same tail" for place in range(40)],
    ):
        assert dictionary_encode_strings(pa.chunked_array([words + ["x"] * 20_000])) is None
