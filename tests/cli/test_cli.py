"""The command line, as a user runs it."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from tables import mixed, risks

import hedgerow as hr
from hedgerow.datasets import example_path

PENGUINS = example_path("penguins")
HEDGEROW = [sys.executable, "-m", "hedgerow"]


@pytest.fixture
def model(cli):
    cli("train", PENGUINS, "--target", "species", "-o", "birds")
    return "birds"


def test_demo_tennis(cli):
    done = cli("demo", "tennis")
    assert "'Day': left out" in done.err
    words = " ".join(done.out.split())
    for expected in (
        "entropy 0.940",
        "Outlook 0.247",
        "Humidity 0.152",
        "Wind 0.048",
        "Temperature 0.029",
        "Strong PlayTennis: No",
    ):
        assert expected in words
    assert "Overcast: Yes (Yes: 4) [1] Outlook = Rain | Wind = Strong: No" in words
    assert "Outlook = Sunny | Humidity = High: No" in words


def test_demo_digits(cli):
    Path("digits.png").write_text("mine")
    out = cli("demo", "digits").out
    for expected in (
        "k = 1: 445 of 450",
        "k = 3: 446 of 450",
        "k = 5: 447 of 450",
        "picks k =",
        "truth",
    ):
        assert expected in out
    assert (Path("digits.png").read_text(), Path("digits-2.png").exists()) == ("mine", True)


@pytest.mark.parametrize("kind", ["tree", "c45", "id3", "rules", "knn", "knn-regressor"])
def test_every_command_on_every_model(kind, cli):
    target = "body_mass_g" if kind == "knn-regressor" else "species"
    trained = cli(
        "train", PENGUINS, "--target", target, "--model", kind, "--folds", 3, "-o", "m"
    ).out
    model, table = hr.load("m"), hr.read_table(PENGUINS)
    assert all(part in trained for part in (str(model), str(model.codebook_), "baseline"))
    assert str(model) in cli("show", "m").out
    assert json.loads(cli("show", "m", "--json").out)["text"] == str(model)
    rows = list(csv.DictReader(io.StringIO(cli("predict", "m", PENGUINS).out)))
    assert [{name: row[name] for name in table.column_names} for row in rows] == table.to_pylist()
    assert [
        type(answer)(row["prediction"])
        for row, answer in zip(rows, model.predict(table).tolist(), strict=True)
    ] == model.predict(table).tolist()
    scored = cli("evaluate", "m", PENGUINS, "--json")
    assert json.loads(scored.out)["beats_baseline"]
    assert "flatters" in scored.err
    assert "by island" in cli("evaluate", "m", PENGUINS, "--group", "island").out
    assert cli("explain", "m", PENGUINS, "--row", 4).out.strip() == str(model.explain(table, 3))
    assert (
        json.loads(cli("explain", "m", PENGUINS, "--row", 4, "--json").out)["prediction"]
        == model.predict(table)[3]
    )
    cli("report", "m", "-o", "r.html")
    assert "3-fold cross-validation" in Path("r.html").read_text()
    assert (
        "344 rows"
        in cli(
            "export", "m", "--to", "sql", "-o", "m.sql", "--verify", PENGUINS, fails="knn" in kind
        ).out
    ) != ("knn" in kind)
    cli("explain", "m", PENGUINS, "--row", 4, "-o", "row.svg", fails=kind == "rules")
    cli("show", "m", "-o", "model.png", fails=kind == "rules")


def test_show_gives_a_large_tree_whole_only_if_asked(cli):
    Path("line.csv").write_text("x,y\n" + "".join(f"{x},{x**2}\n" for x in range(900)))
    train = "train", "line.csv", "-t", "y", "--kind", "x=number", "--no-score", "-o", "m"
    assert "Its top levels" in cli(*train, "--loss", "tweedie").out
    whole = str(hr.load("m").tree_)
    assert whole not in cli("show", "m").out
    assert whole in cli("show", "m", "--all").out
    assert json.loads(cli("show", "m", "--json").out)["text"] == whole
    assert "D²" in cli("show", "m", "--sizes").out
    cli(*train, "--max-depth", 1)
    assert "a stump" in cli("show", "m", "--sizes", fails=True).err


def test_show(cli, model):
    assert "confidence" in cli("show", model, "--rules").out
    assert "chosen" in cli("show", model, "--sizes").out
    assert "read 'NA' as missing values" in cli("show", model, "--columns").out
    assert "split information" in cli("show", model, "--working", PENGUINS).out
    assert "lift" in cli("evaluate", model, PENGUINS, "--rules").out


@pytest.mark.parametrize("kind", ["tree", "c45"])
def test_predict_with_reasons(kind, cli):
    risks(300).to_csv("loans.csv", index=False)
    table = hr.read_table("loans.csv")
    options = ["--model", kind, "--class-weight", "balanced", "--no-score"]
    cli("train", "loans.csv", "--target", "y", *options, "-o", "m")
    model = hr.load("m")
    rows = list(csv.DictReader(io.StringIO(cli("predict", "m", "loans.csv", "--reasons").out)))
    leaves = model.apply(table).tolist()
    assert [int(row["leaf"]) for row in rows] == leaves
    for row, leaf, item in zip(rows, leaves, model.explain(table), strict=True):
        shared_out = len(item.paths) > 1
        assert row["reason"] == "mostly: " * shared_out + model.rules_[leaf - 1].premise


def test_the_positive_class_and_the_least_leaf(cli):
    risks(600).to_csv("loans.csv", index=False)
    train = ["train", "loans.csv", "--target", "y", "--no-score", "-o", "m"]
    for least, rows in ((70, 70), (0.2, 120)):
        assert "% good" in cli(*train, "--positive", "good", "--min-leaf", least).out
        assert min(hr.load("m").rule_table()["rows"].to_pylist()) >= rows
    assert "'awful'" in cli(*train, "--positive", "awful", fails=True).err
    cli(*train, "--model", "knn")
    assert "Only trees" in cli("predict", "m", "loans.csv", "--reasons", fails=True).err


def test_compare_uses_the_same_folds(cli):
    results = json.loads(
        cli("compare", PENGUINS, "--target", "species", "--folds", 3, "--json").out
    )
    assert list(results) == ["tree", "c45", "id3", "rules", "knn", "boosting"]
    assert (
        results["c45"]["accuracy"]
        == hr.evaluate(hr.C45Classifier(), hr.read_table(PENGUINS), "species", cv=3).accuracy
    )
    assert "RMSE" in cli("compare", PENGUINS, "--target", "bill_depth_mm", "--folds", 3).out


def test_settings_reach_the_model(cli):
    options = [
        "--max-leaves",
        3,
        "--kind",
        "year=category",
        "--ignore",
        "sex",
        "--cost",
        "Adelie:Gentoo=4",
        "--class-weight",
        "balanced",
        "--missing",
        "-1",
    ]
    cli("train", PENGUINS, "-t", "species", *options, "-o", "m")
    expected = hr.TreeClassifier(
        3,
        kinds={"year": "category", "sex": "ignore"},
        costs={("Adelie", "Gentoo"): 4},
        class_weight="balanced",
        missing=["-1"],
    )
    assert hr.load("m").get_params() == expected.get_params()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["train", "absent.csv", "--target", "y"], "absent.csv: No such file"),
        (["train", PENGUINS, "--target", "specie"], "no target column 'specie'"),
        (["train", PENGUINS], "--target"),
        (["train", PENGUINS, "--target", "species", "--k", "3"], "--k does not apply"),
        (["train", PENGUINS, "--target", "species", "--model", "forest"], "forest"),
        (["train", PENGUINS, "--target", "species", "--kind", "year"], "NAME=VALUE"),
        (["train", PENGUINS, "--target", "species", "-o", "no/folder"], "folder does not exist"),
        (["show", PENGUINS], "not a hedgerow model"),
        (["predict", "birds", example_path("tennis")], "no column"),
        (["predict", "birds", PENGUINS, "-o", "out.xlsx"], "CSV, Parquet or JSON Lines"),
        (["explain", "birds", PENGUINS, "--row", "0"], "Rows count from 1"),
        (
            ["export", "birds", "-o", "m.sql", "--dialect", "mysql", "--verify", PENGUINS],
            "could not verify",
        ),
    ],
)
def test_a_mistake_gives_one_message(arguments, words, cli, model):
    done = cli(*arguments, fails=True)
    assert (words in done.err, done.err.count("\n"), done.out) == (True, 1, "")


def test_an_output_never_overwrites_an_input(cli, model):
    Path("data.csv").write_bytes(PENGUINS.read_bytes())
    Path("link.csv").symlink_to("data.csv")
    before = Path(model).read_bytes()
    for command in (
        ["predict", model, "data.csv", "-o", "link.csv"],
        ["predict", model, "d*.csv", "-o", "data.csv"],
        ["predict", model, "data.csv", "-o", model],
        ["train", "data.csv", "--target", "species", "-o", "./data.csv"],
        ["report", model, "data.csv", "-o", "data.csv"],
        ["export", model, "--to", "c", "-o", model],
    ):
        assert "also an input" in cli(*command, fails=True).err
    assert (Path("data.csv").read_bytes(), Path(model).read_bytes()) == (
        PENGUINS.read_bytes(),
        before,
    )


def test_scoring_in_chunks(cli, monkeypatch):
    monkeypatch.setattr("hedgerow.io.read.delimited._BLOCK_BYTES", 2_000)
    table, new = mixed(), mixed(500, 1)
    new.loc[[3, 450], "colour"] = "mauve"
    new.to_csv("new.csv", index=False)
    model = hr.C45Classifier().fit(table, "y")
    model.save("m")
    for name in ("out.csv", "out.parquet", "out.jsonl", "out.csv.gz"):
        assert (
            "'colour': unseen categories in 2 rows"
            in cli("predict", "m", "new.csv", "-o", name).err
        )
        out = hr.read_table(name)
        assert out.select(list(new)).to_pylist() == hr.read_table("new.csv").to_pylist()
        assert (
            out["p_class 1"].cast("float64").to_pylist() == model.predict_proba(new)[:, 1].tolist()
        )
    before = Path("out.csv").read_bytes()
    new.drop(3).to_csv("new.csv", index=False)
    assert (
        "row 450: 'mauve'"
        in cli("predict", "m", "new.csv", "--strict", "-o", "out.csv", fails=True).err
    )
    assert Path("out.csv").read_bytes() == before
    assert not list(Path().glob(".*"))


def test_formulas_stay_text(cli):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =cmd|' /C calc'!A0", "\tx", "-1e3+A1"]
    harmless = ["-5", "+1.5e3", "-1.875,25", "-$3", "-12%", "+", "-", "a=b", "x;=1", 'say "a,b"']
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["=head", "x", "prediction"],
                *([cell, place % 2, "old"] for place, cell in enumerate(risky + harmless)),
            ]
        )
    hr.ID3Classifier().fit({"x": [0, 1]}, ["-", "=yes"]).save("m")
    out = cli("predict", "m", "in.csv").out
    header, *rows = csv.reader(io.StringIO(out))
    assert header == ["'=head", "x", "prediction", "prediction_new", "p_-_new", "p_=yes_new"]
    assert [row[0] for row in rows] == [f"'{cell}" for cell in risky] + harmless
    assert [row[2:4] for row in rows[:2]] == [["old", "-"], ["old", "'=yes"]]
    assert '"x;=1"' in out


def test_a_folder_of_files(cli, model):
    Path("parts").mkdir()
    header, *lines = PENGUINS.read_text().splitlines(keepends=True)
    for name, some in (("a", lines[:100]), ("b", []), ("c", lines[100:])):
        Path("parts", f"{name}.csv").write_text(header + "".join(some))
    assert (
        cli("predict", model, "parts").out
        == cli("predict", model, "parts/*.csv").out
        == cli("predict", model, PENGUINS).out
    )


def test_standard_input_and_a_closed_pipe(cli, model):
    header, *lines = PENGUINS.read_bytes().splitlines(keepends=True)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*HEDGEROW, "predict", model, "-"], **pipes) as child:
        child.stdin.write(header + b"".join(lines[:20]) * 200)
        child.stdin.close()
        assert child.stdout.readline().startswith(header.strip() + b",prediction,")
        child.stdout.close()
        assert (child.wait(), child.stderr.read()) == (0, b"")


def test_nothing_heavy_is_imported_early():
    script = """if 1:
        import sys, hedgerow as hr, hedgerow.cli
        hedgerow.cli.run(["--help"])
        assert not {"numba", "numpy", "pyarrow", "sklearn"} & set(sys.modules)
        hr.ID3Classifier().fit([[0], [1]], [0, 1]).predict([[0]])
        assert not {"dask", "distributed", "matplotlib", "onnx"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
