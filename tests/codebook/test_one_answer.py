"""A row has one answer, or a refusal, whatever rows come with it."""

import contextlib
import csv
import datetime as dt
import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import CLASSIFIERS

import hedgerow as hr
from hedgerow.codebook.parse.float32 import widened

GROUPED = [f"{1_000.5 + 20 * step:,.2f}" for step in range(400)]
PERCENTS = [f"{step / 10:.1f}%" for step in range(300)]


def book(**columns):
    return hr.Codebook.from_table(columns)


def codes(trained, new):
    return book(x=trained).encode({"x": new})[:, 0].tolist()


def halves(cells):
    return hr.TreeClassifier().fit({"x": cells}, np.arange(len(cells)) >= len(cells) / 2)


def as_file(name, delimiter=",", **columns):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([columns, *zip(*columns.values())])  # noqa: B905
    return name


def test_one_stray_comma_does_not_overrule_training(cli, monkeypatch):
    model, new = halves(GROUPED), ["5,250"] * 1_000
    with pytest.warns(hr.Notice, match="as in training, with a decimal point"):
        assert model.predict({"x": new}).all()
    with pytest.raises(hr.DataError, match=r"'x', row 1001: '12,50'.*--decimal"):
        model.predict({"x": [*new, "12,50"]})
    model.save("m")
    as_file("new.csv", x=[*new, "12,50"], n=range(1_001))
    assert "row 1001: '12,50'" in cli("predict", "m", "new.csv", fails=True).err
    # The stray cell is alone in the last of several chunks.
    monkeypatch.setattr("hedgerow.io.read.delimited._BLOCK_BYTES", 500)
    as_file("new.csv", x=[*new, *["7"] * 1_000, "12,50"], n=range(2_001))
    assert "decimal comma" in cli("predict", "m", "new.csv", "-o", "out.csv", fails=True).err


@pytest.mark.parametrize(
    ("many", "stray"),
    [
        ("5,{}", "12,50"),
        ("5,{}", "12.50"),
        ("5,{}", "1.234,50"),
        ("5.{}", "12,50"),
        ("5.{}", "1.234,50"),
        ("01/02/2{}", "13/01/2024"),
    ],
)
def test_one_cell_cannot_settle_400(many, stray, cli):
    cells = [*map(many.format, range(100, 500)), stray]
    with pytest.raises(hr.DataError, match=f"row 401: '{stray}'.*cannot settle.*400 cells"):
        book(x=cells)
    as_file("a.csv", x=cells, y=[row % 2 for row in range(401)])
    assert f"'x', row 401: '{stray}'" in cli("train", "a.csv", "-t", "y", fails=True).err


def test_one_cell_in_millions_shows_that_commas_separate_thousands():
    assert book(x=["5,260"] * 400 + ["1,250,000"])["x"].low == 5_260


def test_another_column_does_not_overrule_the_order_of_dates():
    both = book(uk=["31/01/2024", "01/02/2024"], us=["01/31/2024", "02/01/2024"])
    (row,) = both.decode(both.encode({"uk": "13/12/2024", "us": "01/07/2024"})).to_pylist()
    assert row == {"uk": dt.datetime(2024, 12, 13), "us": dt.datetime(2024, 1, 7)}
    iso = book(uk=["2024-01-31"], us=["2024-01-31"])
    with pytest.raises(hr.DataError, match=r"'us', row 1.*date_order"):
        iso.encode({"uk": "13/12/2024", "us": "01/07/2024"})


def test_another_column_never_changes_a_plain_decimal(cli):
    columns = {"w": ["8.201", "9.155", "7.004"] * 50, "choices": ["1", "2", "1,2"] * 50}
    assert book(**columns)["w"].high == 9.155
    assert book(w=[8.0, 9.5], choices=[1, 2]).encode(columns)[0, 0] == 8.201
    for delimiter, w in ((";", columns["w"]), (",", ["8,201"] * 150)):
        table = hr.read_table(as_file("a.csv", delimiter, **columns | {"w": w}))
        with pytest.raises(hr.DataError, match=r"'w', row 1.*--decimal"):
            hr.Codebook.from_table(table)


def test_in_training_other_columns_settle_what_is_in_doubt():
    rates = [f"{step},5" for step in range(300)]
    assert book(rate=rates, w=["1,250"] * 300)["w"].high == 1.25
    assert book(start=["31/01/2024"], end=["01/03/2024"])["end"].low == 1_709_251_200


def test_points_beside_columns_with_decimal_commas_may_separate_thousands():
    table = {"length": [f"{step},5" for step in range(30)], "mass": ["3.725", "4.150"] * 15}
    with pytest.raises(hr.DataError, match=r"'mass', row 1: '3\.725' is ambiguous.*--decimal"):
        hr.Codebook.from_table(table)
    assert hr.Codebook.from_table(table, decimal=",")["mass"].high == 4_150
    assert hr.Codebook.from_table(table, decimal=".")["mass"].high == 4.15
    assert book(**table | {"mass": ["3.725", "4.15"] * 15})["mass"].high == 4.15


def test_the_option_comes_first():
    model = halves(["1,5"] * 20 + ["200,5"] * 20)
    new = {"x": ["1.250", "3.5"]}
    with pytest.raises(hr.DataError, match=r"row 2: '3\.5'"):
        model.predict(new)
    assert model.predict({"x": "1.250"}).tolist() == [True]
    assert model.set_params(decimal=".").predict(new).tolist() == [False, False]
    assert hr.Codebook.from_table({"x": ["$1.200"]}, decimal=",")["x"].high == 1_200


def test_a_point_is_in_doubt_where_only_thousands_suit_training():
    assert codes([9_000.5, 90_000], ["52.000", "1.000,5"]) == [52_000, 1_000.5]
    assert codes([0.5, 90_000], ["52.000"]) == [52]
    for trained, new in (([9_000.5, 90_000], ["52.000"]), ([0.5, 90_000], ["52.000", "1.000,5"])):
        with pytest.raises(hr.DataError, match="--decimal"):
            codes(trained, new)


def test_other_cells_do_not_settle_against_the_training_range():
    assert codes([1, 9], ["5,250", "12,50"]) == [5.25, 12.5]
    with pytest.raises(hr.DataError, match="'12,50' is ambiguous"):
        codes([1_000, 9_000], ["5,250", "12,50"])


@pytest.mark.parametrize("new", [["0.25", "0.9", "1.2"], [0.25, 0.9], [0.25]])
def test_fractions_for_percentages_are_refused(new):
    with pytest.raises(hr.DataError, match=r"0\.25'? is ambiguous.*Add the percent signs"):
        codes(PERCENTS, new)


def test_percent_signs_have_one_reading_for_a_model():
    for new in (["2%"], ["2%", "150%"]):
        with pytest.raises(hr.DataError, match="'2%' is ambiguous"):
            codes([0, 1.5, 3], new)
        assert codes([0, 1], new)[0] == 0.02
        assert codes([0, 200], new)[0] == 2
    with pytest.raises(hr.DataError, match="ambiguous"):
        codes([0, 30], ["45%", "80%"])


def test_notes_change_nothing():
    noted = halves([f"{step * 20}.5" for step in range(200)]).codebook_
    assert "possible target leakage" in noted["x"].notes[0]
    for notes in ((), noted["x"].notes, ("read as numbers",), ("an identifier",)):
        other = hr.Codebook(replace(noted.schema, columns=(replace(noted["x"], notes=notes),)))
        with pytest.raises(hr.DataError, match="'1,250' is ambiguous"):
            other.encode({"x": "1,250"})


def float32_tables(values):
    singles = np.float32(values)
    frame = pd.DataFrame({"x": singles})
    return [
        singles[:, None],
        np.ma.array(singles[:, None]),
        frame,
        frame.astype("Float32"),
        pa.table({"x": singles}),
        pl.DataFrame({"x": singles}),
        {"x": list(singles)},
    ]


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_float32_gets_the_answers_of_float64(kind):
    x = np.tile([0.1, 0.2, 0.3, 0.4], 25)
    model = kind().fit({"x": x}, x > 0.3)
    expected = model.predict_proba({"x": x})
    assert model.score({"x": x}, x > 0.3) == 1
    for table in float32_tables(x):
        np.testing.assert_array_equal(model.predict_proba(table), expected)
        again = kind().fit(table, x > 0.3)
        np.testing.assert_array_equal(again.predict_proba(x[:, None]), expected)
    frame = pd.DataFrame({"x": np.float32([0.3]), "name": "a"})
    for row in (*float32_tables([0.3]), frame, frame.iloc[0], {"x": np.float32(0.3)}):
        np.testing.assert_array_equal(model.predict_proba(row), expected[2:3])


def test_every_six_digit_decimal_survives_float32():
    digits = np.random.default_rng(0).integers(-999_999, 10**6, 2_000)
    decimals = np.array([[float(f"{d}e{power}") for d in digits] for power in range(-17, 17)])
    np.testing.assert_array_equal(widened(np.float32(decimals)), decimals)


def test_widening_keeps_every_float32_apart():
    bits = np.random.default_rng(0).integers(2**32, size=200_000, dtype=np.uint32)
    singles = np.append(bits, np.arange(0x3E990000, 0x3E9B0000, dtype=np.uint32)).view(np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(widened(singles).astype(np.float32), singles)


def _swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


NUMBERS = st.builds(
    lambda digits, decimals: digits / 10**decimals,
    st.integers(0, 40) | st.integers(900, 9_999) | st.integers(0, 3_000_000),
    st.sampled_from([0, 0, 1, 2, 3, 3]),
)
DAYS = st.builds(
    dt.date,
    st.sampled_from([2011, 2024]),
    st.integers(1, 12),
    st.integers(1, 12) | st.integers(1, 28),
)
POINT = ["{:.10g}".format, "{:,.10g}".format, "{:,.3f}".format, "${:,.10g}".format]
SPELLINGS = {
    "number": (
        NUMBERS,
        [float, *POINT, *(lambda x, spell=spell: _swapped(spell(x)) for spell in POINT[:3])],
    ),
    "percent": (
        st.integers(0, 300).map(lambda x: x / 10) | st.integers(0, 300).map(float),
        ["{:g}%".format, "{:g}".format, float, lambda x: f"{x / 100:g}", lambda x: x / 100],
    ),
    "date": (
        DAYS,
        [
            lambda day: day,
            *(
                f"{{:{form}}}".format
                for form in ("%F", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%y", "%y-%m-%d", "%d %b %Y")
            ),
        ],
    ),
}


@st.composite
def spelled_tables(draw, kinds, n_rows):
    """Each column has a spelling of its own, and now and then a cell in another."""
    table = {}
    for name, kind in kinds.items():
        values, spellings = SPELLINGS[kind]
        usual = draw(st.sampled_from(spellings))
        spell = st.sampled_from([usual] * 12 + [draw(st.sampled_from(spellings))])
        table[name] = [draw(spell)(draw(values)) for _ in range(n_rows)]
    return table


@pytest.mark.parametrize("kind", SPELLINGS)
def test_no_row_has_two_answers(kind):
    """A cell that is answered alone has that code in every batch that is answered at all.

    One that is refused alone is left open by training. Each batch then has one spelling of it.
    """
    kinds, n_compared = {"a": kind, "b": kind}, []

    @given(
        st.lists(spelled_tables(kinds, 5), min_size=4, max_size=4),
        st.sampled_from([{}, {}, {}, {"decimal": ",", "date_order": "mdy"}, {"decimal": "."}]),
    )
    def check(tables, options):
        model = hr.KNNRegressor(1, 1, "uniform", "none", "none", **options)
        try:
            model.fit(tables[0], np.arange(5.0))
        except hr.DataError:
            return
        rows = [dict(zip(kinds, cells, strict=True)) for t in tables for cells in zip(*t.values())]  # noqa: B905
        outputs = [set() for _ in rows]
        batches = [
            range(start, start + size) for size in (2, 5, 10) for start in range(0, 20, size)
        ]
        alone = {}
        for batch in [*([row] for row in range(20)), *batches]:
            with contextlib.suppress(hr.DataError):
                table = [rows[row] for row in batch] if len(batch) > 1 else rows[batch[0]]
                for row, found in zip(
                    batch, model.to_fitted().encode(table).T.tolist(), strict=True
                ):
                    outputs[row].add(tuple(found))
                    alone |= {row: found} if len(batch) == 1 else {}
                    n_compared.append(row in alone and len(batch) > 1)
        assert [rows[row] for row in alone if len(outputs[row]) > 1] == []
        # The training rows themselves are read as training read them.
        assert model.kneighbors(tables[0])[0].max() == 0

    check()
    assert sum(n_compared) > 300


@pytest.mark.parametrize("kind", ["number", "date"])
def test_a_file_in_chunks_gets_the_answers_of_the_whole(kind, cli, monkeypatch):
    random, (_, spellings) = np.random.default_rng(0), SPELLINGS[kind]
    values = (random.integers(1, 30_000, 600) / 10.0 ** random.choice([0, 1, 3], 600)).tolist()
    if kind == "date":
        values = [dt.date(2024, 1, 1) + dt.timedelta(int(day)) for day in values]
    y, n_answered = np.array(values) > sorted(values)[300], 0
    monkeypatch.setattr("hedgerow.io.read.delimited._BLOCK_BYTES", 400)
    for trained in spellings[1:]:
        with contextlib.suppress(hr.DataError):
            hr.ID3Classifier().fit({"x": list(map(trained, values))}, y).save("m")
        for spell in spellings[1:]:
            as_file("new.csv", ";", x=map(spell, values), n=range(600))
            done = cli("predict", "m", "new.csv", fails=None)
            if not done.status:
                found = [row["prediction"] for row in csv.DictReader(io.StringIO(done.out))]
                assert found == [str(label).lower() for label in y]
                n_answered += 1
    assert n_answered >= 3 * len(spellings[1:])
