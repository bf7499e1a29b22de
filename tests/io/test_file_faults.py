"""Files that other programs write: each is read as it was meant, or refused by its cause."""

import bz2
import csv
import datetime as dt
import gzip
import io
import json
import lzma
import zipfile
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from test_files import CLEAN, FORMS, HEADER, JSON_LINES, ROWS, text, written

import hedgerow as hr
from hedgerow import limits
from hedgerow.io.read import Options, pieces

pytestmark = pytest.mark.usefixtures("cli")


def read(content, name="a.csv", **options):
    return hr.read_table(written(name, content), **options).to_pydict()


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def as_r_writes(delimiter, row_names):
    def cell(value):
        return "NA" if value is None else f'"{value}"' if isinstance(value, str) else str(value)

    rows = [[str(number), *row] if row_names else row for number, row in enumerate(ROWS, 1)]
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in [HEADER, *rows])


def padded():
    rows = csv.reader(io.StringIO(text(missing="?")))
    quoted = ([f'"{cell}"' if " " in cell else cell for cell in row] for row in rows)
    return "".join("".join(f"{cell:>15}" for cell in row) + " \n" for row in quoted)


RECORDS = list(map(json.loads, JSON_LINES.splitlines()))
SAME = {
    "a.csv.bz2": bz2.compress(CLEAN.encode()),
    "a.csv.xz": lzma.compress(CLEAN.encode()),
    "a.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "a.csv.zip": zipped({"a.csv": CLEAN}),
    "mac.zip": zipped({"d/": "", "d/a.jsonl": JSON_LINES, "__MACOSX/d/._a.jsonl": "\0"}),
    "book.zip": zipped({"a.xlsx": FORMS["book.xlsx"]}),
    "array.json": json.dumps(RECORDS),
    "indented.txt": json.dumps(RECORDS, indent=2),
    "spaces.txt": text(" "),
    "padded.txt": padded(),
    "r.csv": as_r_writes(",", False),
    "r.txt": as_r_writes(" ", True),
    "r.tsv": as_r_writes("\t", True),
    "r16.csv": as_r_writes(",", True).encode("utf-16"),
}


@pytest.mark.parametrize("name", SAME)
def test_same_model_as_the_clean_file(name, cli):
    expected = hr.ID3Classifier().fit(hr.read_table(written("clean.csv", CLEAN)), "status")
    table = hr.read_table(written(name, SAME[name]))
    assert str(hr.ID3Classifier().fit(table, "status")) == str(expected)
    cli("train", name, "--target", "status", "--model", "id3", "--no-score", "-o", "m")
    assert str(hr.load("m")) == str(expected)
    (piece,) = pieces.pieces_of(name, Options())
    assert pieces.read_piece(piece).equals(table)


FILLER = b"plain,text\n" * 60_000
OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(1024, b"\0")
LOCKED = bytearray(zipped({"a.csv": CLEAN}))
LOCKED[LOCKED.rindex(b"PK\x01\x02") + 8] |= 1
FRAME = pd.DataFrame({"x": [1, 2], "status": ["a", "b"]})
ARFF_DATES = "@relation r\n@attribute d date 'dd/MM/yy'\n@data\n01/02/44\n01/02/69\n"
REFUSED = {
    "two.zip": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "archive of 'a.csv', 'b.csv'"),
    "locked.zip": (bytes(LOCKED), "protected by a password"),
    "cut.csv.bz2": (SAME["a.csv.bz2"][:-30], "damaged or cut-off"),
    "cut.csv.xz": (SAME["a.csv.xz"][:-30], "damaged or cut-off"),
    "cut.csv.zst": (SAME["a.csv.zst"][:-30], "damaged or cut-off"),
    "cut.csv.zip": (SAME["a.csv.zip"][:-30], "damaged or cut-off"),
    "locked.xlsx": (OLE + "EncryptedPackage".encode("utf-16-le"), "protected by a password"),
    "columns.json": (FRAME.to_json(), 'orient="records"'),
    "split.json": (FRAME.to_json(orient="split"), 'orient="records"'),
    "values.json": (FRAME.to_json(orient="values"), "item 1 of the array"),
    "century.arff": (ARFF_DATES + "01/02/55\n", "line 6 has '01/02/55'.*1955 or 2055"),
    "utf8-first.csv": (b"a,b\ncaf\xc3\xa9,x\n" + FILLER + b"caf\xe9,x\n", "mixes encodings"),
    "after.csv": ('a,b\n1,x\n2,"Big" Al\n', "line 3 has a quote"),
    "opening.csv": ('a,b,c\n1,"5,x\n2,"6,y\n', "line 2 has a quote"),
    "commas.csv": ("price,label\n1,5,x\n7,5,y\n3,25,x\n4,5,y\n9,5,y\n", "line 2 is ragged"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_cause(name, cli):
    content, words = REFUSED[name]
    with pytest.raises(hr.DataError, match=words) as raised:
        hr.read_table(written(name, content))
    assert str(raised.value) in cli("train", name, "--target", "status", fails=True).err


@pytest.mark.parametrize("pack", [bz2.compress, lzma.compress, lambda data: zipped({"a": data})])
def test_every_compression_has_the_limit(pack, monkeypatch):
    monkeypatch.setattr(limits, "GZIP_BYTES", 10)
    with pytest.raises(hr.DataError, match="unpacks to over"):
        read(pack(b"0" * 10**7))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["€", "£5", "°", "×", "é", "„Gruß“", "« café\xa0»"])
@pytest.mark.parametrize("name", ["a", "BMI", "ID3", "MZ", "OTTO"])
def test_the_encoding_of_a_tiny_file(name, word, encoding):
    assert read(f"{name},b\n{word},1\n".encode(encoding)) == {name: [word], "b": ["1"]}


@pytest.mark.parametrize(
    ("content", "cells"),
    [
        ('n\tsize\tk\n1\t"5\tx\n2\t6"\ty\n', ['"5', '6"']),
        ('n\tsize\n1\t"5\n2\t6"\n', ['"5', '6"']),
        ('n|size\n1|"5\n2|6"\n', ['"5', '6"']),
        ('n\tsize\n1\t"Big" Al\n2\t"6\n', ['"Big" Al', '"6']),
        ('n\tsize\n1\t"two\nlines"\n2\t"a ""b"""\n', ["two\nlines", 'a "b"']),
        ('n,size\n1,"12 High St\nLeeds, UK"\n2,x\n', ["12 High St\nLeeds, UK", "x"]),
        ('n,size\n1,"5\\" pipe"\n2,"C:\\data, \\"x\\""\n', ['5" pipe', 'C:\\data, "x"']),
        ('n,size\n1,"C:\\data\\"\n2,"x"\n', ["C:\\data\\", "x"]),
        ('n,size\n1,5" pipe\n2,"a,b" \n', ['5" pipe', "a,b "]),
    ],
)
def test_quotes(content, cells):
    assert read(content, delimiter=content[1])["size"] == read(content)["size"] == cells


def test_a_quoted_line_break_far_down_a_file():
    rows = "a,b\n" + '"p","q"\n' * 400_000
    cells = read(rows + '"c\nd","e"\n' * 400_000)["a"]
    assert Counter(cells) == {"p": 400_000, "c\nd": 400_000}


@pytest.mark.parametrize(
    "content", ["home town\nNew York\nLos Angeles\n", "petal length\n1.5\n2.5\n"]
)
def test_one_column_with_spaces_stays_one(content):
    name, *cells = content.splitlines()
    assert read(content) == {name: cells}


def test_unquoted_na_is_missing_only_where_all_text_is_quoted(cli):
    assert read('"x","g"\n1,"WW"\n2,NA\nNA,NA\n,\n3,"NA"\n4,""\n') == {
        "x": ["1", "2", None, "3", "4"],
        "g": ["WW", None, None, "NA", None],
    }
    assert read('x,g\n"a,b",NA\nc,DE\n')["g"] == ["NA", "DE"]
    assert read('"x","g"\n1,NA\n2,DE\n')["g"] == ["NA", "DE"]
    assert read('"x, y","g, h"\n1,NA\n')["g, h"] == ["NA"]
    written("r.csv", '"x","g"\n' + '1,"WW"\n2,"WM"\n3,NA\n' * 5)
    cli("train", "r.csv", "--target", "g", "--model", "id3", "--no-score", "-o", "m")
    assert hr.load("m").classes_.tolist() == ["WM", "WW"]


def test_arff_as_weka_splits_it():
    header = "@relation r\n@attribute c {red green blue}\n@attribute m real\n@attribute n real\n"
    assert read(header + "@data\nred 1,2\nblue 3 4 % a note, too\n", "a.arff") == {
        "c": ["red", "blue"],
        "m": [1, 3],
        "n": [2, 4],
    }
    assert [day.year for day in read(ARFF_DATES, "b.arff")["d"]] == [2044, 1969]


def folder(parts):
    for name, columns in parts.items():
        Path("t", name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), Path("t", name), row_group_size=1)
    return "t"


def assert_reads_as(path, expected, cli):
    """In Python, as a cluster's workers read it, and on the command line."""
    assert hr.read_table(Path(path)).to_pydict() == expected
    parts = map(pieces.read_piece, pieces.pieces_of(path, Options()))
    assert pa.concat_tables(parts).to_pydict() == expected
    hr.ID3Classifier().fit({"x": [1, 2], "y": ["a", "b"]}, "y").save("m")
    cli("predict", "m", path, "-o", "out.parquet")
    assert pq.read_table("out.parquet", columns=list(expected)).to_pydict() == expected


def test_parquet_parts_with_other_types(cli, monkeypatch):
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 1)
    day, declared = dt.datetime(2024, 1, 2), pa.array(["p"]).dictionary_encode()
    nothing = pa.array([None, None], pa.float64())
    path = folder(
        {
            "0.parquet": {
                "x": [1, 2],
                "s": nothing,
                "d": [None] * 2,
                "c": [None] * 2,
                "e": nothing,
            },
            "1.parquet": {name: pa.array([], pa.null()) for name in "xsdce"},
            "2.parquet": {"s": ["u"], "x": [2.5], "d": [day], "c": declared, "e": [day]},
        }
    )
    last = {"s": "u", "d": day, "c": "p", "e": day}
    expected = {"x": [1, 2, 2.5]} | {name: [None, None, cell] for name, cell in last.items()}
    assert_reads_as(path, expected, cli)
    names = [Path(str(piece)).name for piece in pieces.pieces_of(path, Options())]
    assert names == ["0.parquet", "0.parquet from row group 1", "1.parquet", "2.parquet"]


def test_hive_keys_lose_nothing(cli):
    path = folder(
        {
            "zip=02134/city=New%20York/0.parquet": {"x": [1]},
            "zip=10001/city=a%2Fb/0.parquet": {"x": [2]},
            "zip=__HIVE_DEFAULT_PARTITION__/city=NA/0.parquet": {"x": [3]},
            "_temporary/0.parquet": {"x": [4]},
        }
    )
    expected = {"x": [1, 2, 3], "zip": ["02134", "10001", None], "city": ["New York", "a/b", "NA"]}
    assert_reads_as(path, expected, cli)


def test_a_hive_key_that_the_files_also_hold_keeps_its_type(cli):
    path = folder(
        {"x=1/0.parquet": {"x": [1], "z": ["a"]}, "x=2/0.parquet": {"x": [2], "z": ["b"]}}
    )
    assert_reads_as(path, {"x": [1, 2], "z": ["a", "b"]}, cli)


def test_a_hive_key_as_the_target_on_a_cluster(cli):
    path = folder({f"y={y}/0.parquet": {"x": [y + 0.1, y + 0.2, y + 0.3]} for y in (0, 1)})
    cli("train", path, "--target", "y", "--model", "c45", "--workers", 1, "-o", "m")
    assert hr.load("m").predict({"x": [0.1, 1.3]}).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_versioned_tables_are_refused(log, kind, cli):
    folder({"data/0.parquet": {"x": [1]}})
    Path("t", log).parent.mkdir()
    Path("t", log).touch()
    for path in ("t", "t/data", "t/data/*.parquet"):
        with pytest.raises(hr.DataError, match=kind):
            hr.read_table(path)
    assert kind in cli("train", "t", "--target", "x", "--workers", 1, fails=True).err


def test_folders_that_are_not_one_table():
    with pytest.raises(hr.DataError, match=r"1\.parquet has other columns"):
        hr.read_table(folder({"0.parquet": {"x": [1]}, "1.parquet": {"z": [1]}}))
    Path("u/year=1").mkdir(parents=True)
    written("u/year=1/a.csv", CLEAN)
    with pytest.raises(hr.DataError, match="keeps 'year' in its folders' names"):
        hr.read_table("u")
    assert len(hr.read_table("u/year=1")) == len(ROWS)
    written("u/year=1/a.csv.gz", gzip.compress(CLEAN.encode()))
    with pytest.raises(hr.DataError, match="read twice"):
        hr.read_table("u/year=1")


def test_a_folder_loses_nothing_in_silence():
    Path("t").mkdir()
    written("t/a.jsonl", '{"zip": 10001}')
    written("t/c.xlsx", FORMS["book.xlsx"])
    with pytest.warns(hr.Notice, match=r"Passed over 'c\.xlsx'"):
        hr.read_table("t")
    written("t/b.jsonl", '{"zip": "02134"}')
    with pytest.raises(hr.DataError, match="leading zero in 'zip'"):
        hr.read_table("t")


def test_a_folder_that_pandas_partitions():
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(["b", "a"], ["b", "a", "c"], ordered=True),
            "quarter": pd.period_range("1998Q1", periods=2, freq="Q"),
            "at": pd.date_range("2024-01-01", periods=2, tz="Europe/Paris"),
            "key": ["p", "q"],
        }
    )
    frame.to_parquet("t", partition_cols=["key"], index=False)
    pd.testing.assert_frame_equal(hr.read_table("t").to_pandas(), frame)


@pytest.fixture
def scored(cli):
    """The cells that ``predict`` writes for a column of a Parquet file, as CSV and JSON Lines."""
    hr.ID3Classifier().fit({"x": [1, 2], "y": ["a", "b"]}, "y").save("m")

    def outputs(cells):
        table = cells if isinstance(cells, pa.Table) else pa.table({"v": cells})
        pq.write_table(table.append_column("x", pa.array([1] * len(table))), "in.parquet")
        rows = csv.DictReader(io.StringIO(cli("predict", "m", "in.parquet").out))
        lines = cli("predict", "m", "in.parquet", "--format", "jsonl").out.splitlines()
        return [row["v"] or None for row in rows], [json.loads(line)["v"] for line in lines]

    return outputs


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_read_back_the_same(unit, scored):
    cells = pa.array([3_600, -300, 0, 10, None, 95_405_250, -1], pa.duration(unit))
    for texts in scored(cells):
        assert [text and pd.Timedelta(text) for text in texts] == cells.to_pylist()


def test_a_negative_duration_is_no_formula(scored):
    assert scored(pa.array([dt.timedelta(seconds=-5405.25)]))[0] == ["-1h 30m 5.25s"]
    assert scored(["-1h 30m 5s+A1"])[0] == ["'-1h 30m 5s+A1"]


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        ([dt.time(15, 27), dt.time(0, 0, 10, 250_000)], ["15:27:00", "00:00:10.25"]),
        (pd.period_range("1998Q1", periods=1, freq="Q"), ["1998Q1"]),
        (pd.interval_range(0.5, 1.5, closed="left"), ["[0.5, 1.5)"]),
        (pd.Categorical(["b", "a"]), ["b", "a"]),
        ([Decimal("-1.50"), Decimal("12345678901234567890.01")], None),
        ([b"a\xff"], ["a\\xff"]),
    ],
)
def test_typed_cells_are_not_garbled(cells, texts, scored):
    texts = [*(texts or map(str, cells)), None]
    table = pa.table(pd.DataFrame({"v": cells}).reindex(range(len(texts))))
    assert scored(table) == (texts, texts)


def test_a_period_before_pandas_is_imported():
    from hedgerow.io.scored import write_tables

    marks = {"ARROW:extension:name": "pandas.period", "ARROW:extension:metadata": '{"freq": "M"}'}
    schema = pa.schema([pa.field("v", pa.int64(), metadata=marks)])
    write_tables([pa.table([[648]], schema=schema)], Path("out.csv"), None)
    assert Path("out.csv").read_text() == "v\n2024-01\n"


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_a_time_with_a_zone_keeps_its_instant(unit, scored):
    moment = pd.Timestamp("2024-07-01", tz="America/New_York")
    for texts in scored(pa.array([moment], pa.timestamp(unit, "America/New_York"))):
        assert pd.Timestamp(texts[0]) == moment
        assert "2024-07-01 04:00" in str(hr.Codebook.from_table({"v": texts}))
