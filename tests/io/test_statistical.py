"""SPSS, SAS and Stata files. pandas writes those of Stata, and pyreadstat the others."""

import datetime as dt
import gzip
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.io.sas.sas_constants import magic as SAS_SIGNATURE

import hedgerow as hr

pyreadstat = pytest.importorskip("pyreadstat")
pytestmark = pytest.mark.usefixtures("cli")

VIEWS = {1: "low", 2: "middle", 3: "high"}
RANDOM = np.random.default_rng(0)
SURVEY = pd.DataFrame(
    {
        "VIEW": RANDOM.integers(1, 4, 200),
        "AGE": RANDOM.choice([*range(20, 60), 99], 200),
        "SHARE": RANDOM.integers(0, 10, 200) / 4,
        "TOWN": RANDOM.choice(["Leeds", "York", ""], 200),
    }
)
SURVEY["Y"] = ((SURVEY["VIEW"] == 3) | (SURVEY["AGE"] < 30)).astype(int)
LABELS = {"VIEW": VIEWS, "AGE": {99: "refused"}, "Y": {0: "no", 1: "yes"}}


def write(name, table=SURVEY, labels=LABELS):
    suffix = Path(name).suffix
    if suffix == ".dta":
        table.to_stata(name, write_index=False, value_labels=labels)
    elif suffix == ".sav":
        pyreadstat.write_sav(table, name, variable_value_labels=labels)
    else:
        {".xpt": pyreadstat.write_xport, ".por": pyreadstat.write_por}[suffix](table, name)
    return name


@pytest.mark.parametrize("name", ["a.sav", "a.dta", "a.xpt", "a.por"])
def test_a_file_gives_its_values(name):
    expected = SURVEY.to_dict("list")
    expected["TOWN"] = [town or None for town in expected["TOWN"]]
    assert hr.read_table(write(name, labels=None)).to_pydict() == expected
    if name != "a.por":  # only its name marks a portable file
        Path("packed").write_bytes(gzip.compress(Path(name).read_bytes()))
        assert hr.read_table("packed").to_pydict() == expected


@pytest.mark.parametrize("name", ["a.sav", "a.dta"])
def test_value_labels_are_categories_in_the_order_of_their_codes(name, cli):
    trained = cli("train", write(name), "-t", "y", "-m", "c45", "--no-score", "-o", "m")
    assert "'AGE': read as numbers, as only some" in trained.err
    model = hr.load("m")
    assert model.codebook_["VIEW"].categories == ("low", "middle", "high")
    assert (model.codebook_["AGE"].kind, model.classes_.tolist()) == ("number", ["no", "yes"])
    scored = [line.split(",") for line in cli("predict", "m", name).out.splitlines()[1:]]
    assert [row[0] for row in scored] == SURVEY["VIEW"].map(VIEWS).tolist()
    assert [row[5] for row in scored] == SURVEY["Y"].map(LABELS["Y"]).tolist()


@pytest.mark.parametrize("kinds", [None, {"VIEW": "number", "AGE": "category"}])
def test_a_row_has_one_answer_whatever_else_its_file_holds(kinds):
    model = hr.C45Classifier(kinds=kinds).fit(hr.read_table(write("a.sav")), "Y")
    rows = SURVEY[:2].assign(VIEW=[3, 7], AGE=[99, 25])
    together = model.predict_proba(hr.read_table(write("both.sav", rows)))
    alone = [model.predict_proba(hr.read_table(write("one.sav", rows[i : i + 1]))) for i in (0, 1)]
    assert np.array_equal(together, np.vstack(alone))
    assert together[0].tolist() == pytest.approx([0, 1], abs=0.1)


def test_a_kind_chooses_codes_or_labels_and_a_marker_may_be_either():
    table = hr.read_table(write("a.sav"))
    book = hr.Codebook.from_table(table, kinds={"VIEW": "number", "AGE": "category"})
    assert (book["VIEW"].low, book["VIEW"].high) == (1, 3)
    assert book["AGE"].categories[-2:] == ("59", "refused")
    book = hr.Codebook.from_table(table, missing={"VIEW": 2, "AGE": "Refused"})
    assert (book["VIEW"].categories, book["AGE"].high) == (("low", "high"), 59)


def test_what_spss_declares_is_kept():
    pyreadstat.write_sav(
        pd.DataFrame({"a": [1, 2, 3, 9]}),
        "a.sav",
        variable_value_labels={"a": {1: "some", 2: "other", 3: "other", 9: "refused"}},
        missing_ranges={"a": [9]},
        variable_measure={"a": "ordinal"},
    )
    table = hr.read_table("a.sav")
    assert table["a"].to_pylist() == ["some", "other (2)", "other (3)", None]
    assert hr.Codebook.from_table(table)["a"].ordered


def test_dates_times_and_single_precision():
    table = pd.DataFrame({"day": [366.0], "clock": [3600.0], "taken": [90_000.0]})
    formats = {"day": "DATE9.", "clock": "TIME8.", "taken": "TIME8."}
    pyreadstat.write_xport(table, "a.xpt", variable_format=formats)
    assert hr.read_table("a.xpt").to_pylist() == [
        {"day": dt.date(1961, 1, 1), "clock": dt.time(1), "taken": dt.timedelta(hours=25)}
    ]
    pyreadstat.write_dta(table[["day"]], "a.dta", variable_format={"day": "%tdDD/NN/CCYY"})
    assert hr.read_table("a.dta")["day"].to_pylist() == [dt.date(1961, 1, 1)]
    pd.DataFrame({"a": np.float32([0.3])}).to_stata("b.dta", write_index=False)
    assert hr.Codebook.from_table(hr.read_table("b.dta"))["a"].high == 0.3


@pytest.mark.parametrize(("name", "program"), [("a.sav", "SPSS"), ("a.dta", "Stata")])
def test_a_damaged_file_is_refused(name, program):
    Path(name).write_bytes(Path(write(name)).read_bytes()[:1500])
    with pytest.raises(hr.DataError, match=f"{name}: cannot be read as an? {program} file"):
        hr.read_table(name)


def test_a_sas_file_is_known_by_its_first_bytes():
    Path("table").write_bytes(SAS_SIGNATURE)
    with pytest.raises(hr.DataError, match="cannot be read as a SAS file"):
        hr.read_table("table")


def test_without_the_extra_the_error_names_it(cli, monkeypatch):
    write("a.sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert (
        "pyreadstat, from hedgerow's stats extra"
        in cli("train", "a.sav", "-t", "Y", fails=True).err
    )
