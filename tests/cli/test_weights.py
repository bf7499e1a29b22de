"""``--weight``."""

import json

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr


@pytest.fixture
def claims(cli):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": random.integers(18, 80, 600), "years": random.uniform(0.1, 9, 600)}
    )
    table["rate"] = random.poisson(table["years"] * (1 + 2 * (table["age"] < 30))) / table["years"]
    (table := table.round(4)).to_csv("claims.csv", index=False)
    return table


def test_an_exposure_gives_the_model_that_python_does(cli, claims):
    options = "--loss", "poisson", "--weight", "years", "-o", "model"
    assert "weighted by exposure" in cli("train", "claims.csv", "-t", "rate", *options).out
    expected = hr.TreeRegressor(loss="poisson").fit(
        claims[["age"]], claims["rate"], claims["years"]
    )
    model = hr.load("model")
    assert model.codebook_["years"].kind == "ignore"
    assert model.predict(claims[["age"]]).tolist() == expected.predict(claims).tolist()
    again = cli("evaluate", "model", "claims.csv", "--folds", 10, "--weight", "years", "--json")
    assert f"{json.loads(again.out)['deviance']:.4g}" in model.scorecard_.summary()


@pytest.mark.parametrize("command", ["train", "compare"])
def test_a_frequency_table_scores_as_its_rows_do(cli, command):
    counted = pd.DataFrame(
        {"sky": list("aabbcc"), "y": ["yes", "no"] * 3, "n": [40, 9, 7, 50, 3, 1]}
    )
    counted.to_csv("counted.csv", index=False)
    counted.loc[counted.index.repeat(counted["n"]), ["sky", "y"]].to_csv("rows.csv", index=False)
    found, expected = (
        json.loads(cli(command, *data, "-t", "y", "--json").out)[
            "score" if command == "train" else "tree"
        ]
        for data in (["counted.csv", "--weight", "n"], ["rows.csv"])
    )
    assert found["accuracy"] == expected["accuracy"] > 0.8
    assert found["n_rows"] == 110


@pytest.mark.parametrize(
    ("cells", "column", "message"),
    [
        (["1", "-2", "1"], "w", "Column 'w', row 2: '-2' is not a weight from 0"),
        (["1", "", "1"], "w", "Column 'w', row 2: the weight is missing"),
        (["1", "2", "lots"], "w", "Column 'w', row 3: 'lots' cannot be read as a number"),
        (["1", "inf", "1"], "w", "Column 'w', row 2: 'inf' is infinity"),
        (["a", "b", "c"], "w", "Column 'w' holds no numbers. Weights must be numbers."),
        (["0", "0", "0"], "w", "Every sample weight is zero"),
        (["1", "2", "3"], "v", "no weight column 'v'"),
        (["1", "2", "3"], "Y", "The target 'y' cannot also be the --weight"),
    ],
)
def test_bad_weights_are_named(cli, cells, column, message):
    pd.DataFrame({"x": [1, 2, 3], "w": cells, "y": [0, 1, 1]}).to_csv("t.csv", index=False)
    assert message in cli("train", "t.csv", "-t", "y", "--weight", column, fails=True).err


def test_totals_need_their_exposure(cli, claims):
    claims.assign(rate=(claims["rate"] * claims["years"]).round()).to_csv("totals.csv", index=False)
    train = "train", "totals.csv", "-t", "rate", "--loss", "poisson"
    assert "--exposure" in cli(*train, "--weight", "years", fails=True).err
    assert "per unit of years" in cli(*train, "--exposure", "years", "-o", "model").out
    assert hr.load("model").predict({"age": [20, 60]}) == pytest.approx([3, 1], rel=0.1)
    assert "weighted by exposure" in cli("evaluate", "model", "totals.csv", "--folds", 3).out
    assert "--loss poisson" in cli(*train[:4], "--exposure", "years", fails=True).err


@pytest.mark.parametrize("loss", ["gamma", "tweedie", 1.25])
def test_a_loss_is_a_name_or_a_power(cli, claims, loss):
    claims.assign(rate=claims["rate"] + 0.1).to_csv("costs.csv", index=False)
    train = "train", "costs.csv", "-t", "rate", "--exposure", "years", "--loss"
    assert "D²" in cli(*train, loss, "-o", "model").out
    assert hr.load("model").loss == loss
    assert "a Tweedie power above 1" in cli(*train, 3, fails=True).err


def test_a_few_whole_numbers_as_the_target_get_a_notice(cli, claims):
    claims.assign(rate=claims["rate"].round().clip(0, 4)).to_csv("counts.csv", index=False)
    train = "train", "counts.csv", "-t", "rate", "--no-score"
    assert "add --loss poisson" in cli(*train).err
    assert "poisson" not in cli(*train, "--kind", "rate=category").err


def test_the_kind_of_weight_can_be_declared(cli):
    pd.DataFrame({"sky": ["sun", "rain"], "y": ["yes", "no"], "n": [40, 30]}).to_csv(
        "counted.csv", index=False
    )
    train = "train", "counted.csv", "-t", "y", "--weight", "n", "--json"
    guessed = json.loads(cli(*train).out)
    declared = json.loads(cli(*train, "--weight-kind", "counts").out)
    assert (guessed["weight_kind"], guessed["score"]["n_rows"]) == ("importance", 2)
    assert (declared["weight_kind"], declared["score"]["n_rows"]) == ("counts", 70)


@pytest.mark.parametrize(("option", "argument"), [("--group", "groups"), ("--time", "time")])
def test_groups_and_times_reach_the_saved_models_intervals(cli, claims, option, argument):
    table = claims.assign(batch=100 + np.arange(600) // 10)
    table.to_csv("batches.csv", index=False)
    cli("train", "batches.csv", "-t", "rate", option, "batch", "-o", "model")
    expected = hr.TreeRegressor().fit(table, "rate", **{argument: "batch"}).predict_interval(table)
    cli("predict", "model", "batches.csv", "--interval", 0.9, "-o", "scored.csv")
    np.testing.assert_allclose(pd.read_csv("scored.csv")[["lower", "upper"]], expected)
