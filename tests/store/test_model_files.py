"""Saving and loading. tests/models holds a sample of every format version, which must stay."""

import io
import json
import re
import zipfile

import numpy as np
import pytest
from model_parts import SAMPLES, parts_of, repacked
from tables import ESTIMATORS, mixed, n_classes_for

import hedgerow as hr
from hedgerow import limits


@pytest.mark.parametrize(
    "path",
    sorted(SAMPLES.glob("v*/*.hedgerow")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_every_format_version_opens_whole(path):
    expected, model = json.loads(path.with_suffix(".json").read_text()), hr.load(path)
    rows = hr.read_table(path.with_name("rows.csv"))
    text = str(model)
    if path.parent.name == "v1":  # its leaves were printed without their numbers
        text = re.sub(r"  \[\d+\]$", "", text, flags=re.MULTILINE)
    if isinstance(model, hr.LinearTreeRegressor):  # its formulas were printed in their leaves
        formulas = model.rule_table()["prediction"].to_pylist()
        ranges = re.findall(r"(\S+ to \S+) \(if missing, (\S+)\)", expected["text"])
        assert all(f"{bounds} ({fill})" in text for bounds, fill in ranges)
        branches = text.partition("\n\n")[0]
        text = re.sub(r"formula (\d+)", lambda found: formulas[int(found[1]) - 1], branches)
        expected["text"] = re.split(r"\n(?:A number before|Each formula)", expected["text"])[0]
    assert (text, str(model.codebook_), str(model.scorecard_)) == (
        expected["text"],
        expected["columns"],
        expected["scorecard"],
    )
    np.testing.assert_allclose(
        getattr(model, "predict_proba", model.predict)(rows), expected["answers"], atol=1e-12
    )


@pytest.mark.parametrize("name", ["TreeClassifier", "KNNClassifier"])
def test_format_1_reads_typed_columns_as_it_did(name, tmp_path):
    """It took float32 values, durations and periods for the numbers that store them."""
    folder = SAMPLES / "v1" / "typed"
    expected = json.loads((folder / f"{name}.json").read_text())
    model, rows = hr.load(folder / f"{name}.hedgerow"), hr.read_table(folder / "rows.parquet")
    model.save(tmp_path / "again")
    for copy in (model, hr.load(tmp_path / "again")):
        np.testing.assert_allclose(copy.predict_proba(rows), expected, atol=1e-12)
        assert [column.converted for column in copy.codebook_.columns][-2:] == [True, False]
        assert copy.codebook_["name"].identifier


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_round_trip(kind, tmp_path):
    table, y = mixed(), np.arange(600) % n_classes_for(kind)
    given = {
        "kinds": {1: "category"},
        "missing": ["x", -9],
        "costs": {(0, 1): 4},
        "class_weight": {1: 3},
        "p": np.inf,
        "feature_weights": {"size": 2},
    }
    given = {name: value for name, value in given.items() if name in kind().get_params()}
    model = kind(**given).fit(table, y)
    model.save(tmp_path / "a")
    loaded = hr.load(tmp_path / "a")
    assert (type(loaded), loaded.get_params(), str(loaded), loaded.codebook_) == (
        kind,
        model.get_params(),
        str(model),
        model.codebook_,
    )
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    loaded.save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def with_array(name, change):
    parts = parts_of("ID3Classifier")
    array = np.load(io.BytesIO(parts[f"{name}.npy"]))
    np.save(out := io.BytesIO(), change(array))
    return parts | {f"{name}.npy": out.getvalue()}


def with_header(**fields):
    parts = parts_of("C45Classifier")
    return parts | {"model.json": json.dumps(json.loads(parts["model.json"]) | fields)}


def reversed_nodes():
    names = ("column", "n_children", "n_members")
    return parts_of("ID3Classifier") | {
        f"{name}.npy": with_array(name, np.flip)[f"{name}.npy"] for name in names
    }


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (lambda: with_header(version=4), "newer.*Upgrade"),
        (lambda: with_header(estimator="os.system"), "does not hold"),
        (
            lambda: with_array("branch", lambda branches: branches + np.int32(40)),
            "child is out of range",
        ),
        (
            lambda: with_array("column", lambda columns: columns + np.int32(40)),
            "column that does not exist",
        ),
        (lambda: with_array("counts", lambda counts: counts.astype(object)), "wrong shape or type"),
        (reversed_nodes, "cycle"),
        (lambda: {"model.json": "[" * 10**5}, "damaged"),
        (dict, "no model.json"),
    ],
)
def test_inconsistent_files_are_refused(parts, words, tmp_path):
    with pytest.raises(hr.ModelFileError, match=words):
        hr.load(repacked(tmp_path / "m", parts()))


def test_oversized_files_are_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "bomb", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", b" " * (70 << 20))
    with pytest.raises(hr.ModelFileError, match="over the limit"):
        hr.load(tmp_path / "bomb")
    monkeypatch.setattr(limits, "MODEL_BYTES", 100)
    with pytest.raises(hr.ModelFileError, match="the limit"):
        hr.load(SAMPLES / "v1" / "C45Classifier.hedgerow")


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_save_leaves_the_earlier_file(failure, tmp_path, monkeypatch):
    def fail(*_arguments, **_options):
        raise failure

    (tmp_path / "m").write_text("earlier")
    monkeypatch.setattr("numpy.lib.format.write_array", fail)
    with pytest.raises(failure):
        hr.ID3Classifier().fit([[0]], [0]).save(tmp_path / "m")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m", "earlier")]


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (path.parent.name, name)
        for path in sorted(SAMPLES.glob("v*/intervals.json"))
        for name in json.loads(path.read_text())
    ],
)
def test_saved_regressors_keep_their_intervals(version, name, tmp_path):
    """Format 2 gave a range at any coverage, however few its rows."""
    folder, coverage = SAMPLES / version, 0.999 if version == "v2" else 0.9
    expected = json.loads((folder / "intervals.json").read_text())[name]
    model, rows = hr.load(folder / f"{name}.hedgerow"), hr.read_table(folder / "rows.csv")
    model.save(tmp_path / "again")
    for copy in model, hr.load(tmp_path / "again"):
        np.testing.assert_allclose(copy.predict_interval(rows, coverage), expected, atol=1e-12)
