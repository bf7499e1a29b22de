"""The option ``missing``: markers for one column, and unreadable cells."""

import datetime as dt
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from test_columns import column, decoded

import hedgerow as hr

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "months": RANDOM.choice([-9, -7, 1, 5, 9, 20], 300),
        "change": RANDOM.choice([-9, -7, 3], 300),
        "job": RANDOM.choice(["clerk", "cook", "other"], 300),
        "home": RANDOM.choice(["own", "other"], 300),
    }
)
TABLE["y"] = (TABLE["months"] > 4) & ((TABLE["change"] == -9) | (TABLE["job"] == "cook"))
MARKERS = {"months": [-7, -9], "JOB": "other"}
CLEANED = TABLE.replace({"months": {-7: np.nan, -9: np.nan}, "job": {"other": None}})


@pytest.mark.parametrize("estimator", [hr.C45Classifier, hr.KNNClassifier, hr.RuleClassifier])
def test_markers_hold_in_their_own_column_only(estimator, tmp_path):
    plain = estimator().fit(CLEANED, "y")
    estimator(missing=MARKERS).fit(TABLE, "y").save(tmp_path / "model")
    model, expected = hr.load(tmp_path / "model"), plain.predict_proba(CLEANED)
    assert str(model) == str(plain)
    assert model.missing == MARKERS
    assert np.array_equal(model.predict_proba(TABLE), expected)
    assert np.array_equal(model.predict_proba(TABLE.drop(columns="y").to_numpy()), expected)
    singly = [model.predict_proba(row)[0] for row in TABLE[:20].to_dict("records")]
    assert np.array_equal(singly, expected[:20])


def test_the_columns_of_an_array_go_by_position():
    X = TABLE[["months", "change"]].to_numpy(float)
    book = hr.C45Classifier(missing={0: [-7, -9], None: 3}).fit(X, TABLE["y"]).codebook_
    assert [(item.low, item.high) for item in book.values()] == [(1, 20), (-9, -7)]


def test_a_target_has_markers_too():
    for y in "months", TABLE["months"]:
        X = TABLE if isinstance(y, str) else TABLE[["change"]]
        model = hr.C45Classifier(missing={"months": [-7, -9]}).fit(X, y)
        assert model.classes_.tolist() == [1, 5, 9, 20]
        regressor = hr.TreeRegressor(missing={"months": [-7, -9]}).fit(X, y)
        assert regressor.codebook_.target.gaps == (TABLE["months"] < 0).sum()


def test_the_command_line_takes_markers_for_one_column_and_for_all(cli):
    TABLE.replace({"home": {"other": "<=0"}}).to_csv("a.csv", index=False)
    CLEANED.replace({"home": {"other": None}}).to_csv("clean.csv", index=False)
    train = "train", "-t", "y", "-m", "c45", "--no-score", "-o"
    cli(*train, "plain", "clean.csv")
    markers = "months=-7", "months=-9", "job=other", "<=0"
    cli(*train, "m", "a.csv", *(f"--missing={marker}" for marker in markers))

    def probabilities(*arguments):
        return [line.split(",")[-1] for line in cli("predict", *arguments).out.splitlines()]

    assert probabilities("m", "a.csv") == probabilities("plain", "clean.csv")
    more = probabilities("m", "a.csv", "--missing", "Months=20")
    assert more == probabilities("plain", "clean.csv", "--missing", "20")
    assert more != probabilities("m", "a.csv")
    for command in (*train, "m", "a.csv"), ("predict", "m", "a.csv"):
        assert "'monts', but no column" in cli(*command, "--missing", "monts=1", fails=True).err


@pytest.mark.parametrize("to", ["python", "sql", "onnx"])
def test_exports_know_each_columns_markers(to, tmp_path):
    pytest.importorskip({"python": "math", "sql": "duckdb", "onnx": "onnxruntime"}[to])
    model = hr.C45Classifier(missing=MARKERS).fit(TABLE, "y")
    plain = hr.C45Classifier().fit(CLEANED, "y")
    assert not np.array_equal(plain.predict_proba(TABLE), model.predict_proba(TABLE))
    model.export(tmp_path / "model", to=to, verify=TABLE)  # raises if any row differs


def test_a_marker_matches_typed_dates(tmp_path):
    days = [dt.date(2024, 1, day) for day in range(1, 11)] + [dt.date(9999, 12, 31)] * 2
    y = [0] * 7 + [1] * 5
    model = hr.C45Classifier(missing={"end": "9999-12-31"}).fit({"end": days}, y)
    assert model.codebook_["end"].gaps == 2
    model.export(tmp_path / "model.py")
    exec((tmp_path / "model.py").read_text(), exported := {})
    expected = model.predict_proba({"end": [None]})[0].tolist()
    assert model.predict_proba({"end": days})[-1].tolist() == expected
    found = exported["predict_proba"]({"end": dt.datetime(9999, 12, 31)})
    assert list(found.values()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"missing": [[-7, -9]]}, "missing must be a list"),
        ({"missing": [("months", -7)]}, "missing must be a list"),
        ({"missing": [{"months": -7}]}, "missing must be a list"),
        ({"missing": {"months": {-7: "never"}}}, "missing must be a list"),
        ({"missing": {("months", "job"): -7}}, "not the name of a column"),
        ({"missing": iter([-7])}, "missing must be a list"),
        ({"missing": np.zeros((2, 2))}, "missing must be a list"),
        ({"missing": np.isnan}, "missing must be a list"),
        ({"missing": {"monts": -7}}, "'monts', but no column"),
        ({"missing": {0: -7}}, "0, but no column"),
        ({"missing": {"job": "other"}, "kinds": {"job": "exact"}}, "'exact'"),
        ({"kinds": ["category"]}, "kinds must map"),
        ({"kinds": {"job": np.array(["category", "number"])}}, "kind of 'job'"),
        ({"decimal": {"months": ","}}, "decimal must be"),
        ({"date_order": ["dmy"]}, "date_order must be"),
        ({"strict": ["job"]}, "strict must be"),
        ({"strict": "no"}, "strict must be"),
    ],
)
def test_an_argument_of_the_wrong_shape_is_refused(options, message):
    with pytest.raises(hr.HedgerowError, match=message):
        hr.C45Classifier(**options).fit(TABLE, "y")


@pytest.mark.parametrize("missing", [-9, {-9}, np.array([-9]), pd.Series([-9]), range(-9, -8)])
def test_any_flat_collection_is_a_list_of_markers(missing, tmp_path):
    model = hr.C45Classifier(missing=missing).fit(TABLE, "y")
    model.save(tmp_path / "model")
    assert model.codebook_["months"].low == -7
    assert np.array_equal(
        hr.load(tmp_path / "model").predict_proba(TABLE), model.predict_proba(TABLE)
    )


@pytest.mark.parametrize("saved", [{"pairs": [["months", [-7, -9]]]}, [[-7, -9]]])
def test_markers_that_an_earlier_release_ignored_stay_ignored(saved, tmp_path):
    model = hr.C45Classifier().fit(TABLE, "y")
    model.save(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        header = json.loads(new.read("model.json"))
        header["parameters"]["missing"] = saved
        for name in new.namelist():
            old.writestr(name, json.dumps(header) if name == "model.json" else new.read(name))
    assert np.array_equal(
        hr.load(tmp_path / "old").predict_proba(TABLE), model.predict_proba(TABLE)
    )


@pytest.mark.parametrize(
    ("form", "strays"),
    [
        ("{} kmpl", [f"{value}.5 km/kg" for value in range(8)]),
        ("{} bhp", ["null bhp", " bhp"]),
        ("${}", ["€5", "on request"]),
        ("{}", ["twelve", "1.2.3"]),
    ],
)
def test_unreadable_cells_are_refused_or_on_request_missing(form, strays):
    values = np.arange(400) % 40
    cells, y = [*map(form.format, values), *strays], [*(values > 9), *[True] * len(strays)]
    with pytest.raises(hr.DataError, match="--missing 'a=unreadable'"):
        column(cells)
    with pytest.warns(hr.Notice, match="unreadable cells such as"):
        model = hr.C45Classifier(missing={"a": "unreadable"}).fit({"a": cells}, y)
    plain = hr.C45Classifier().fit({"a": [*values, *[None] * len(strays)]}, y)
    assert str(model) == str(plain)
    for stray in strays:
        with pytest.warns(hr.Notice, match="unreadable cells such as"):
            found = model.predict_proba({"a": [stray]})
        assert np.array_equal(found, plain.predict_proba({"a": [None]}))


def test_unreadable_dates_and_targets_are_missing():
    options = {"missing": {"a": "unreadable"}}
    cells = ["2024-01-31", "2024-02-30", "soon"]
    assert decoded(cells, **options) == [dt.datetime(2024, 1, 31), None, None]
    model = hr.TreeRegressor(**options).fit({"x": [1, 2, 3], "a": ["1 kg", "3 kg", "9 lb"]}, "a")
    assert model.predict({"x": [1]}).tolist() == [2]


def test_a_number_in_another_style_is_not_unreadable():
    with pytest.raises(hr.DataError, match="'2,5' cannot be read"):
        column(["1.5", "3.5", "2,5", "x"], missing={"a": "unreadable"})
