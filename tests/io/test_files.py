"""Files as people save them give the clean file's model, or a message that names the cause."""

import csv
import gzip
import io
import json
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from tables import loans

import hedgerow as hr
from hedgerow import limits
from hedgerow.io.read import Options, read_files

HEADER, ROWS = loans()


def text(delimiter=",", header=HEADER, missing="", rows=ROWS, **spellings):
    """The loans as CSV. A keyword gives the function that spells that column's values."""
    out = io.StringIO()
    body = [
        [
            missing if cell is None else spellings.get(name, str)(cell)
            for name, cell in zip(HEADER, row, strict=True)
        ]
        for row in rows
    ]
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows([header, *body])
    return out.getvalue()


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Sheet{number + 1}")
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def parquet():
    pyarrow.parquet.write_table(
        pa.table(list(map(list, zip(*ROWS, strict=True))), HEADER), out := io.BytesIO()
    )
    return out.getvalue()


def swapped(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def now_and_then(spell):
    """Respell some values, so that the clean spelling stays the commonest."""
    turns = iter(range(10**6))
    return lambda cell: cell if next(turns) % 5 else spell(cell)


CLEAN = text()
JSON_LINES = "".join(
    json.dumps({n: c for n, c in zip(HEADER, row, strict=True) if c is not None}, default=str)
    + "\n"
    for row in ROWS
)
ARFF = (
    "% loans\n@relation r\n@attribute income real\n@ATTRIBUTE rate integer [1,30]\n"
    "@attribute day date 'yyyy-MM-dd'\n@attribute sky string\n"
    "@attribute status {bad, good}\n@data\n"
)

FORMS = {
    "semicolon.csv": text(";"),
    "tab.csv": text("\t"),
    "tab.tsv": text("\t"),
    "bar.txt": text("|"),
    "sep.csv": "sep=;\n" + text(";"),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.encode("utf-16"),
    "utf16be.csv": b"\xfe\xff" + text("\t").encode("utf-16-be"),
    "cp1252.csv": CLEAN.encode("cp1252"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "unended.csv": CLEAN.rstrip(),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "blank.csv": "\n"
    + CLEAN.replace("good\n", "good\n\n", 3).replace("bad\n", "bad\n   \n,,,,\n,,\n", 2)
    + ",,,,\n\n",
    "margin.csv": CLEAN.replace("\n", ",\n"),
    "title.csv": "Loans 2024,,,,\n\n" + CLEAN,
    "bare-title.csv": "Loans 2024\nFrom: the bank, London\n\n" + text(";", income=swapped),
    "spaced.csv": text(header=[f" {name} " for name in HEADER]),
    "after-comma.csv": CLEAN.replace(",", ", "),
    "spaced-quotes.csv": CLEAN.replace(",Rain", ', "Rain"').replace(",status", ', "status"'),
    "capitals.csv": text(header=[name.upper() for name in HEADER]),
    "comma.csv": text(";", income=lambda number: str(number).replace(".", ",")),
    "thousands.csv": text(income="{:,}".format),
    "dots.csv": text(";", income=swapped),
    "spaces.csv": text(";", income=lambda number: swapped(number).replace(".", "\xa0")),
    "exponent.csv": text(income="{:.8e}".format),
    "dollars.csv": text(income="${:,.2f}".format),
    "percent.csv": text(rate="{}%".format),
    "dmy.csv": text(day="{:%d/%m/%Y}".format),
    "mdy.csv": text(day=lambda day: f"{day.month}/{day.day}/{day.year}"),
    "dotted.csv": text(day="{:%d.%m.%Y}".format),
    "named.csv": text(day="{:%d %b %Y}".format),
    "long.csv": text(day="{:%B %d, %Y}".format),
    "short.csv": text(day="{:%d-%b-%y}".format),
    "midnight.csv": text(day="{:%Y-%m-%d}T01:00:00+01:00".format),
    "lower.csv": text(sky=now_and_then(str.lower), status=now_and_then(str.upper)),
    "padded.csv": text(sky=now_and_then(" {} ".format)),
    "no-break.csv": text(sky=lambda word: word.replace(" ", "\xa0") + "\xa0"),
    "decomposed.csv": text(sky=lambda word: unicodedata.normalize("NFD", word)),
    **{
        f"missing{number}.csv": text(missing=missing)
        for number, missing in enumerate(["?", "NA", "n/a", "NaN", "null", "#N/A", "#DIV/0!"])
    },
    "book.xlsx": workbook([HEADER, *ROWS]),
    "titled.xlsx": workbook(
        [["Read me"]],
        [[], [None, "Loans 2024"], [], *([None, *row] for row in [HEADER, *ROWS]), []],
    ),
    "errors.xlsx": workbook(
        [HEADER, *(["#DIV/0!" if cell is None else cell for cell in row] for row in ROWS)]
    ),
    "lines.jsonl": JSON_LINES,
    "lines.jsonl.gz": gzip.compress(JSON_LINES.replace("\n", "\r\n\n").encode("utf-8-sig")),
    "typed.parquet": parquet(),
    "typed.parquet.gz": gzip.compress(parquet()),
    "weka.arff": ARFF + text(missing="?", sky="'{}'".format).partition("\n")[2],
}


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def answers(output):
    return [row[-3:] for row in csv.reader(io.StringIO(output))]


@pytest.mark.parametrize("name", FORMS)
def test_same_model_and_predictions(name, cli):
    clean = hr.read_table(written("clean.csv", CLEAN))
    other = hr.read_table(written(name, FORMS[name]))
    expected, model = (hr.ID3Classifier().fit(table, "status") for table in (clean, other))
    assert len(expected.tree_.used) == 4
    assert str(model).lower() == str(expected).lower()
    for trained, scored in ((model, clean), (expected, other), (model, other)):
        np.testing.assert_array_equal(trained.predict_proba(scored), expected.predict_proba(clean))
    cli("train", name, "--target", " Status ", "--model", "id3", "--no-score", "-o", "other")
    expected.save("clean")
    outputs = [
        answers(cli("predict", *files).out)
        for files in (("clean", "clean.csv"), ("clean", name), ("other", "clean.csv"))
    ]
    assert len(outputs[0]) == 1 + len(ROWS)
    assert outputs[0] == outputs[1] == outputs[2]


EARLY = [row for row in ROWS if row[2].day <= 12]
LINES = CLEAN.splitlines(keepends=True)

AMBIGUOUS = {
    "dates.csv": (
        text(rows=EARLY, day="{:%d/%m/%Y}".format),
        "'day', row 1.*--date-order",
        ["--date-order", "dmy"],
    ),
    "commas.csv": (text(rate="{},250".format), "'rate', row 1.*--decimal", ["--decimal", "."]),
    "points.csv": (text(";", rate="{}.250".format), "'rate', row 1.*--decimal", ["--decimal", ","]),
    "word.csv": (
        CLEAN + "unknown,3,2024-01-01,Rain,bad\n",
        "'income', row 121: 'unknown'.*--missing.*--kind",
        ["--missing", "unknown"],
    ),
    "day.csv": (
        CLEAN + "5,3,2024-02-30,Rain,bad\n",
        "'day', row 121: '2024-02-30'",
        ["--skip-row", "121"],
    ),
    "short.csv": ("".join([*LINES[:4], "1,2,3\n", *LINES[4:]]), "line 5 is ragged", None),
    "long.csv": ("".join([*LINES[:4], "1,2,3,4,5,6\n", *LINES[4:]]), "line 5 is ragged", None),
    "quote.csv": (
        "".join([*LINES[:4], '5,3,2024-01-01,Rain,"bad\n', *LINES[4:]]),
        "line 5 has a quote",
        None,
    ),
    "totals.csv": (
        CLEAN + "99999,5,,Total,\n",
        "row 121.*totals.*--skip-row 121",
        ["--skip-row", "121"],
    ),
    "units.csv": (
        LINES[0] + "EUR,%,date,kind,kind\n" + "".join(LINES[1:]),
        "row 1: 'EUR'.*--skip-row 1",
        ["--skip-row", "1"],
    ),
    "footer.csv": (CLEAN + "99999,5,,Total,\n,,,Source: us,\n", "row 121.*totals", None),
    "again.csv": (CLEAN + CLEAN, "row 121 repeats the header", None),
    "headless.csv": (
        "".join(LINES[1:]).replace(",2024-", ",1.").replace("-", ""),
        "header_row",
        None,
    ),
    "twice.csv": (
        CLEAN.replace("rate", "income", 1),
        "columns 1 and 2 are both named 'income'",
        None,
    ),
    "sheets.xlsx": (
        workbook([HEADER, *ROWS], [HEADER, *ROWS[:9]]),
        "'Sheet1', 'Sheet2'.*--sheet",
        ["--sheet", "Sheet1"],
    ),
    "header.csv": (LINES[0], "no data rows", None),
    "empty.csv": ("", "no data rows", None),
    "blank.xlsx": (workbook([]), "no data rows", None),
    "line.jsonl": (JSON_LINES + "[1]\n", "line 121 is not one JSON object", None),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-30], "damaged or cut-off", None),
    "cut.parquet": (parquet()[:-30], "cannot be read", None),
    "cut.xlsx": (workbook([HEADER, *ROWS])[:-30], "cannot be read", None),
    "picture.csv": (b"\x89PNG\r\n\x1a\n\0\0\0\x81\x8d" * 9, "not text|not a text", None),
    "infinite.csv": (
        CLEAN + "inf,3,2024-01-01,Rain,bad\n",
        "'income', row 121: 'inf' is infinity",
        ["--missing", "inf"],
    ),
    "units2.csv": (text(income="${}".format) + "€5,3,2024-01-01,Rain,bad\n", "row 121: '€5'", None),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_a_message_names_the_cause(name, cli):
    content, words, _ = AMBIGUOUS[name]
    with pytest.raises(hr.DataError, match=words) as raised:
        hr.C45Classifier().fit(hr.read_table(written(name, content)), "status")
    train = ["train", name, "--target", "status", "--model", "c45"]
    assert cli(*train, fails=True).err.endswith(f"error: {raised.value}\n")


@pytest.mark.parametrize("name", [name for name, (*_, options) in AMBIGUOUS.items() if options])
def test_the_option_that_a_message_names_settles_it(name, cli):
    content, _, options = AMBIGUOUS[name]
    train = ["train", written(name, content), "--target", "status", "--model", "c45"]
    assert "accuracy" in cli(*train, *options).out


def test_nothing_is_guessed_in_a_text_file(cli):
    table = hr.read_table(written("a.csv", 'zip,job,sex,note\n02134,None,F,"a,\n""b"""\n'))
    assert table.to_pylist() == [{"zip": "02134", "job": "None", "sex": "F", "note": 'a,\n"b"'}]


def test_a_quoted_empty_cell_in_a_single_column_is_a_row(cli):
    assert hr.read_table(written("a.csv", 'a\n1\n""\n\n3\n'))["a"].to_pylist() == ["1", None, "3"]


def test_only_columns_without_a_name_or_values_are_dropped(cli, monkeypatch):
    monkeypatch.setattr("hedgerow.io.read.delimited._BLOCK_BYTES", 100)
    path = written("a.csv", "a,b,c,d,,\n" + "p,q,r,, ,\n" * 2_000 + "p,q,r,,,late\n")
    for whole in (True, False):
        table = pa.concat_tables(read_files(path, Options(whole=whole)))
        assert table.column_names == ["a", "b", "c", "d", "Unnamed: 5"]


def test_a_tsv_file_is_split_at_tabs_whatever_else_it_holds(cli):
    assert hr.read_table(written("a.tsv", "a,b\n1,2\n3,4\n")).column_names == ["a,b"]


def test_layout_options(cli):
    assert hr.read_table(
        written("a.csv", "1:2\n3:4\n"), delimiter=":", header_row=0
    ).to_pydict() == {"x0": ["1", "3"], "x1": ["2", "4"]}
    assert hr.read_table(written("b.csv", "p,q\na,b\n1,2\n"), header_row=2).to_pydict() == {
        "a": ["1"],
        "b": ["2"],
    }
    assert hr.read_table(
        written("c.csv", "a\nЖ\n".encode("cp1251")), encoding="cp1251"
    ).to_pydict() == {"a": ["Ж"]}
    assert hr.read_table(written("d.csv", ",a\n0,x\n1,y\n")).column_names == ["Unnamed: 0", "a"]


def test_an_accent_far_down_a_file_settles_its_encoding(cli):
    content = "a,b\n" + "plain,text\n" * 300_000 + "café,€\n"
    assert hr.read_table(written("a.csv", content.encode("cp1252")))[-1:].to_pylist() == [
        {"a": "café", "b": "€"}
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["Ñ", "É", "\x1b[32mDrëam\x1b[0m", "½ ± €"])
def test_odd_text_does_not_decide_the_encoding(word, encoding, tmp_path):
    content = "a,b\n" + f"{word},#N/A\n{word},<5\nKöln,A1_b\n" * 100
    path = written(tmp_path / "a.csv", content.encode(encoding))
    assert hr.read_table(path)["a"][0].as_py() == word


def test_arff(cli):
    header = (
        "@relation r\n@attribute 'a b' {'?', \"x,y\", café}\n@attribute n integer\n"
        "@attribute s string\n@data\n"
    )
    table = hr.read_table(
        written(
            "a.arff",
            header + "'?',1.7,'it\\'s' % remark\n?,?,?\n{1 5, 2 'p q'}\n{0 \"x,y\"}\ncafé 2 w\n",
        )
    )
    assert table.to_pydict() == {
        "a b": ["?", None, "?", "x,y", "café"],
        "n": [1.7, None, 5, 0, 2],
        "s": ["it's", None, "p q", None, "w"],
    }
    with pytest.raises(hr.DataError, match="line 6 has 'z' for 'a b'"):
        hr.read_table(written("b.arff", header + "z,1,a\n"))


def test_limits(cli, monkeypatch):
    with pytest.raises(hr.DataError, match="100,001 columns; the limit"):
        hr.read_table(written("wide.csv", (",".join(["c"] * 100_001) + "\n") * 2))
    with pytest.raises(hr.DataError, match="10,001 classes; the limit"):
        hr.C45Classifier().fit(np.zeros((10_001, 1)), [f"c{row}" for row in range(10_001)])
    for name, small in (("CATEGORIES", 3), ("GZIP_BYTES", 10), ("WORKBOOK_BYTES", 10)):
        monkeypatch.setattr(limits, name, small)
    with pytest.raises(hr.DataError, match="4 categories; the limit"):
        hr.Codebook.from_table({"a": list("wxyz")})
    with pytest.raises(hr.DataError, match="unpacks to over"):
        hr.read_table(written("bomb.csv.gz", gzip.compress(b"0" * 10**7)))
    with pytest.raises(hr.DataError, match="unpacks to over"):
        hr.read_table(written("big.xlsx", FORMS["book.xlsx"]))


def test_formulas_that_were_never_calculated_are_not_missing_values(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["=1+1"])
    sheet = book.create_sheet("loans")
    for row in (["income", "debt"], [1, 2], [3, None]):
        sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")
    assert hr.read_table(path)["debt"].to_pylist() == [2, None]
    sheet["B3"] = "=A3*2"
    book.save(path)
    with pytest.raises(hr.DataError, match="B3 holds a formula that was never calculated"):
        hr.read_table(path)
