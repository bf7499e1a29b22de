"""Tables and types from DuckDB, polars, pandas and Arrow: each is read, or refused by name."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from test_columns import column, decoded

import hedgerow as hr

CODES = [0, 1, 2, 3] * 10
TABLE = pa.table({"a": CODES, "w": [1.0, 2.0] * 20, "y": [code > 1 for code in CODES]})
WORDS = ["ant", "bee", None, "ant"]


class Stream:
    """A table that offers nothing but the stream interface, and gives its rows only once."""

    def __init__(self, table):
        self._reader = table.to_reader()

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__(requested_schema)


def sql(query):
    return pytest.importorskip("duckdb").sql(query)


def relation(table):
    return pytest.importorskip("duckdb").from_arrow(table)


@pytest.mark.parametrize("stream", [Stream, pa.Table.to_reader, relation])
def test_anything_with_the_stream_interface_is_a_table(stream):
    model = hr.TreeClassifier().fit(TABLE, "y", sample_weight="w")
    assert str(hr.TreeClassifier().fit(stream(TABLE), "y", sample_weight="w")) == str(model)
    assert model.predict(stream(TABLE)).tolist() == TABLE["y"].to_pylist()
    assert model.score(stream(TABLE), stream(TABLE.select(["y"]))) == 1
    assert hr.evaluate(model, stream(TABLE), "y", cv=2).accuracy == 1
    assert str(model.refit(stream(TABLE), "y")) == str(model.refit(TABLE, "y"))


def test_an_interval_is_a_duration_unless_it_counts_months():
    rows = sql("SELECT unnest([INTERVAL 36 HOUR, NULL, INTERVAL '-2 days 1.5 seconds']) AS a")
    expected = [dt.timedelta(hours=36), None, dt.timedelta(days=-2, seconds=1.5)]
    assert decoded(pa.table(rows)["a"]) == expected
    assert decoded(pa.table(rows)["a"][1:]) == expected[1:]
    with pytest.raises(hr.DataError, match=r"'age', of the type month_day_nano_interval.*months"):
        hr.Codebook.from_table(sql("SELECT INTERVAL 1 YEAR AS age"))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string_view())), WORDS),
        (
            pa.DictionaryArray.from_arrays([0, 1, None, 0], pa.array(WORDS[:2], "string_view")),
            WORDS,
        ),
        (pa.array(WORDS, pa.binary()).dictionary_encode(), WORDS),
        (pa.array([Decimal("1.5"), None]).dictionary_encode(), ["1.5", None]),
        (pc.run_end_encode(pa.array([1.5, 1.5, None])), [1.5, 1.5, None]),
        (pl.Series([1, None, -5], dtype=pl.Int128), [1, None, -5]),
        (pl.Series([2**100, 1], dtype=pl.Int128), [2.0**100, 1]),
        (pl.Series(WORDS, dtype=pl.Object), WORDS),
        (pl.Series([1.5, 2], dtype=pl.Object), [1.5, 2]),
    ],
)
def test_rarer_types_are_read(cells, values):
    assert decoded(cells) == values


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (pl.Series([object(), object()], dtype=pl.Object), "Object.*address"),
        (pd.Series([object(), lambda: 0]), "object.*address"),
        (pd.Categorical([object(), object()]), "category.*address"),
        (pl.Series([[1], [2]], dtype=pl.List(pl.Int128)), r"List\(Int128\)"),
        (pa.array([b"1", b"2"]).cast(pa.opaque(pa.binary(), "geometry", "postgis")), "geometry"),
    ],
)
def test_other_types_are_refused_by_name_unless_left_out(cells, cause):
    with pytest.raises(hr.DataError, match=f"Column 'a', of the type .*{cause}.*--ignore"):
        column(cells)
    assert column(cells, kinds={"a": "ignore"}).kind == "ignore"


@pytest.mark.parametrize(
    "last",
    [
        "9999-12-31 23:59:59.997",
        "9999-12-31T23:59:59.9999999",
        "31/12/9999 23:59:59.999",
        "9999-12-31 23:59:59-05:00",
        dt.datetime.max,
    ],
)
def test_the_calendars_last_moment_is_a_date(last, tmp_path):
    first = "2024-01-31 12:00:00" if isinstance(last, str) else dt.datetime(2024, 1, 31, 12)
    assert dt.datetime.max - decoded([first, last])[1] < dt.timedelta(milliseconds=4)
    hr.C45Classifier().fit({"a": [first, last] * 3}, [0, 1] * 3).save(tmp_path / "model")
    assert hr.load(tmp_path / "model").predict({"a": [last, first]}).tolist() == [1, 0]


def test_the_first_moment_is_a_date_too_but_none_beyond():
    assert decoded(["0001-01-01T00:00:00+01:00", "2024-01-31"])[0] == dt.datetime.min
    with pytest.raises(hr.DataError, match="row 2: the year is not from 1 to 9999"):
        column(np.array(["2024-01-31", "10000-01-01"], "M8[s]"))


@pytest.mark.parametrize("first", [1, 10**18])
def test_an_identifier_may_repeat_a_few_times(first):
    numbers = first + np.arange(1000)
    numbers[-10:] = numbers[:10]
    assert column(numbers, "id").identifier
    assert column(list(map(str, numbers)), "loan_id").identifier
    assert not column(numbers - first, "income").identifier
    assert not column(first + np.arange(1000) % 500, "branch_id").identifier
