"""Files from Spark, Dask and older programs, and arguments that describe a file."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hedgerow as hr
from hedgerow.io.read import Options, pieces

pytestmark = pytest.mark.usefixtures("cli")


def read(text, **options):
    Path("a.txt").write_text(text)
    return hr.read_table("a.txt", **options).to_pydict()


@pytest.mark.parametrize(("encoding", "target"), [("gbk", "结果"), ("cp1251", "итог")])
def test_a_target_lost_to_a_wrong_encoding_names_the_option(encoding, target, cli):
    Path("a.csv").write_text(f"x,{target}\n" + "1,a\n2,b\n" * 5, encoding)
    assert "--encoding" in cli("train", "a.csv", "-t", target, fails=True).err
    assert (
        "--encoding" not in cli("train", "a.csv", "-t", "y", "--encoding", encoding, fails=True).err
    )
    cli("train", "a.csv", "-t", target, "--encoding", encoding, "--no-score")


@given(st.lists(st.text(" \t", min_size=1, max_size=4), min_size=12, max_size=12))
def test_any_runs_of_tabs_and_spaces_part_cells(runs):
    rows = [["size", "mass", "kind"], ["1.5", "20", "a"], ["2", "31", "b"], ["7", "4", "a"]]
    lines = [f"{a}{runs.pop()}{b}{runs.pop()}{c}{runs.pop()[1:]}\n" for a, b, c in rows]
    expected = {name: cells for name, *cells in zip(*rows, strict=True)}
    assert read("".join(lines), delimiter="whitespace") == expected
    if len({line.count("\t") for line in lines}) > 1:  # otherwise it may be a table of tabs
        assert read("".join(lines)) == expected


def test_tabs_and_spaces_inside_cells_are_kept():
    cars = 'mpg   year\tname\n18.0   70\t"ford\ttorino"\n15.0   71\t"amc  rebel"\n'
    assert read(cars) == {
        "mpg": ["18.0", "15.0"],
        "year": ["70", "71"],
        "name": ["ford\ttorino", "amc  rebel"],
    }
    people = "full name\tage\nAnn Lee\t3\nBo Chan\t4\n"
    assert read(people) == {"full name": ["Ann Lee", "Bo Chan"], "age": ["3", "4"]}
    assert read("a\tb\tc\n1\t\t2\n3\t4\t5\n")["b"] == [None, "4"]


def test_sparks_timestamps_keep_their_year(cli):
    moments = [
        dt.datetime(9999, 12, 31),
        dt.datetime(1, 1, 1),
        dt.datetime(2024, 1, 31, 1, 2, 3, 4),
    ]
    table = pa.table({"end": moments, "y": [1, 0, 0]})
    Path("parts").mkdir()
    path = "parts/a.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    for source in path, "parts":
        assert hr.read_table(source)["end"].to_pylist() == moments
        (piece,) = pieces.pieces_of(source, Options())
        assert pieces.read_piece(piece)["end"].to_pylist() == moments
    cli("train", path, "-t", "y", "--no-score", "-o", "m")
    assert "\n9999-12-31 00:00:00" in cli("predict", "m", path).out
    cli("predict", "m", path, "-o", "scored.parquet")
    assert pq.read_table("scored.parquet")["end"].to_pylist() == moments


def test_the_index_that_dask_writes_is_left_out():
    dd = pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"x": np.random.default_rng(0).random(60), "y": [0] * 30 + [1] * 30})
    dd.from_pandas(table, 3).to_parquet("parts", compute_kwargs={"scheduler": "sync"})
    book = hr.Codebook.from_table(hr.read_table("parts"))
    assert {name: column.kind for name, column in book.items()} == {
        "x": "number",
        "y": "number",
        "__null_dask_index__": "ignore",
    }


@pytest.mark.parametrize("output", ["scored.csv", "scored.jsonl"])
def test_a_time_zone_that_is_not_installed_is_a_clear_error(output, cli):
    moments = pa.array(range(4), pa.timestamp("s", "Mars/Olympus"))
    pq.write_table(pa.table({"seen": moments, "y": [0, 0, 1, 1]}), "a.parquet")
    cli("train", "a.parquet", "-t", "y", "--no-score", "-o", "m")
    error = cli("predict", "m", "a.parquet", "-o", output, fails=True).err
    assert all(part in error for part in ("'seen'", "Mars/Olympus", "tzdata", "--format parquet"))
    assert not Path(output).exists()
    cli("predict", "m", "a.parquet", "-o", "scored.parquet")
    assert pq.read_table("scored.parquet")["seen"].equals(pq.read_table("a.parquet")["seen"])


@pytest.mark.parametrize(
    "options",
    [
        {"skip_rows": 1},
        {"skip_rows": "1"},
        {"skip_rows": [[1]]},
        {"skip_rows": [1.5]},
        {"skip_rows": [True, False]},
        {"header_row": "1"},
        {"header_row": [1, 2]},
        {"header_row": -1},
        {"sheet": 0},
        {"delimiter": [",", ";"]},
        {"encoding": ["utf-8"]},
    ],
    ids=str,
)
def test_an_argument_of_the_wrong_shape_is_refused(options):
    with pytest.raises(hr.HedgerowError, match=f"{next(iter(options))} .*must be"):
        read("a,b\n1,2\n3,4\n", **options)
