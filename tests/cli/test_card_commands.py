"""Scorecards on the command line."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from tables import claims, risks

import hedgerow as hr

TRAIN = "train", "loans.csv", "-t", "y", "--model", "scorecard", "--no-score"


@pytest.fixture
def loans(cli):
    table = risks().rename(columns={"income": "=income"})
    table.loc[::9, ["age", "y"]] = -9, "bad"
    table.to_csv("loans.csv", index=False)
    return hr.read_table("loans.csv")


def test_the_options_are_the_estimators_parameters(cli, loans):
    options = "--max-columns 4 --max-lines 12 --max-pairs 0 --min-leaf 0.02 --monotone age=down"
    options += " --special age=-9 --special age=-8 --points-to-double -20 --anchor 600=0.02"
    printed = cli(*TRAIN, *options.split(), "-o", "card").out
    expected = hr.ScorecardClassifier(
        4,
        12,
        max_pairs=0,
        min_leaf=0.02,
        monotone={"age": -1},
        special={"age": [-9, -8]},
        points_to_double=-20,
        anchor=(600, 0.02),
    ).fit(loans, "y")
    assert "-9" in expected.points_table()["condition"].to_pylist()
    assert str(expected) in printed
    assert str(expected) in cli("show", "card").out


def test_every_command_agrees_with_the_estimator(cli, loans):
    cli(*TRAIN[:-1], "--folds", "2", "-o", "card")
    model = hr.load("card")
    scored = list(csv.DictReader(io.StringIO(cli("predict", "card", "loans.csv").out)))
    assert list(scored[0])[-4:] == ["prediction", "p_bad", "p_good", "points"]
    assert [int(row["points"]) for row in scored] == model.points(loans).tolist()
    explained = json.loads(cli("explain", "card", "loans.csv", "--row", "3", "--json").out)
    assert explained["points"] == model.points(loans)[2]
    risks(seed=2).rename(columns={"income": "=income"}).to_csv("new.csv", index=False)
    new = hr.read_table("new.csv")
    score = json.loads(cli("evaluate", "card", "new.csv", "--json").out)
    assert score["accuracy"] == pytest.approx(np.mean(model.predict(new) == new["y"].to_numpy()))
    assert json.loads(cli("drift", "card", "loans.csv", "--json").out)["drifted"] == []


def test_the_points_table_keeps_text_as_text(cli, loans):
    cli(*TRAIN, "-o", "card")
    lines = hr.load("card").points_table().to_pylist()
    assert json.loads(cli("show", "card", "--points", "--json").out) == lines
    assert json.loads(cli("show", "card", "--json").out)["points_table"] == lines
    text = cli("show", "card", "--points").out
    cli("show", "card", "--points", "-o", "points.csv")
    assert Path("points.csv").read_text() == text
    written = list(csv.DictReader(io.StringIO(text)))
    assert [int(row["points"]) for row in written] == [line["points"] for line in lines]
    assert "'=income" in {row["column"] for row in written}


def test_a_tariff_with_exposure(cli):
    table = claims().assign(n=lambda t: (t["rate"] * t["years"]).round()).drop(columns="rate")
    table.to_csv("claims.csv", index=False)
    options = "-t n -m scorecard --loss poisson --exposure years --folds 2 -o tariff"
    assert "rates per unit of years" in cli("train", "claims.csv", *options.split()).out
    scored = cli("predict", "tariff", "claims.csv", "--interval", "0.9").out
    assert scored.startswith("age,years,n,prediction,lower,upper\n")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--max-leaves 3", "--max-leaves does not apply to --model scorecard"),
        ("--anchor 600", "POINTS=PROBABILITY"),
        ("--special age", "--special takes NAME=VALUE"),
        ("--special height=1", "height"),
        ("--loss gamma --anchor 1=0.5", "--anchor does not apply to --model scorecard for numbers"),
    ],
)
def test_bad_options_are_refused(cli, loans, options, words):
    assert words in cli(*TRAIN, *options.split(), fails=True).err


def test_what_does_not_apply_is_refused_under_the_models_name(cli, loans):
    cli(*TRAIN, "-o", "card")
    for request in (
        "show card --rules",
        "show card --sizes",
        "show card loans.csv --working",
        "similar card age=3",
        "explain card loans.csv --row 1 --column age",
    ):
        assert "ScorecardClassifier" in cli(*request.split(), fails=True).err
    cli("train", "loans.csv", "-t", "y", "-m", "c45", "--no-score", "-o", "tree")
    assert "C45Classifier has no points" in cli("show", "tree", "--points", fails=True).err
