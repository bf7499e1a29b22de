"""Scored CSV files, read back with Python's own reader."""

import csv
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.io.lines import joined_lines
from hedgerow.io.scored import write_tables

PIECES = ["=", "+", "-", "@", "＝", " ", "\xa0", "\t", "\r", "\n", '"', ",", ";", "a", "é"]


def written(tables, path):
    write_tables(tables, path, None)
    with path.open(newline="", encoding="utf-8") as text:
        return list(csv.reader(text))[1:]


@given(st.lists(st.none() | st.lists(st.sampled_from(PIECES), max_size=4).map("".join), min_size=2))
def test_only_text_that_a_spreadsheet_would_run_is_changed(tmp_path_factory, cells):
    def expected(cell):
        runs = cell.lstrip(" \xa0\t\r\n").startswith(tuple("=+-@＝")) or cell.startswith(
            ("\t", "\r")
        )
        return f"'{cell}" if runs and not re.fullmatch(" *[-+] *", cell) else cell

    table = pa.table({"a": pa.array(cells, pa.string()), "b": ["-1.5"] * len(cells)})
    rows = written([table[:1], table[1:]], tmp_path_factory.getbasetemp() / "scored.csv")
    assert rows == [[expected(cell or ""), "-1.5"] for cell in cells]


@given(rows=st.lists(st.tuples(*[st.text(max_size=40)] * 3), min_size=1), width=st.integers(1, 3))
def test_lines_are_joined_as_python_would(rows, width):
    columns = [pa.array(["skipped", *cells])[1:] for cells in zip(*rows, strict=True)][:width]
    found = joined_lines(columns).to_pybytes().decode()
    assert found == "".join(",".join(row[:width]) + "\n" for row in rows)


@pytest.mark.parametrize("n_distinct", [5, 9_000])
def test_floats_keep_their_bits_and_their_order(n_distinct, tmp_path):
    random = np.random.default_rng(0)
    numbers = random.choice([0.0, -0.0, *random.normal(size=n_distinct)], 30_000)
    tables = (pa.table({"p": part}) for part in np.split(numbers, 3))
    assert np.array(written(tables, tmp_path / "a.csv"), float).tobytes() == numbers.tobytes()


def test_a_failure_in_writing_the_last_chunk_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="schema"):
        write_tables([pa.table({"a": [1]}), pa.table({"b": ["x"]})], tmp_path / "a.parquet", None)
    assert not list(tmp_path.iterdir())
