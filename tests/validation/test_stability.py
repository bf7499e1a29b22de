"""Refitting a model on halves of its rows."""

import json
from itertools import islice

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow.core.metadata import Metadata
from hedgerow.evaluation.run import read_observations
from hedgerow.validation.stability import _halves


def table(n_rows=800):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, n_rows))
    kind = random.choice(list("pq"), n_rows)
    y = np.where((x > 0.5) ^ (random.random(n_rows) < 0.1), "bad", "good")
    return pd.DataFrame({"noise": noise, "x": x, "kind": kind, "y": y})


def halves(model, rows, n_halves, **metadata):
    observed = read_observations(model.to_learner(), rows, "y", Metadata(**metadata))
    return [whole.rows[half] for whole, half in islice(_halves(observed, 0), n_halves)]


@pytest.mark.parametrize(
    "model", [hr.TreeClassifier(max_leaves=6), hr.RuleClassifier(), hr.KNNClassifier(k=3)], ids=repr
)
def test_the_figures_match_refits_by_hand(model):
    rows = table()
    weights = np.random.default_rng(1).uniform(1, 3, len(rows))
    found = hr.stability(model, rows, "y", n_refits=4, sample_weight=weights)
    model.fit(rows, "y", weights)
    decisions = model.predict(rows)
    probabilities = model.predict_proba(rows)[:, 0]
    flipped, moved, used = [], [], []
    for half in halves(model, rows, 4):
        model.fit(rows.iloc[half], "y", weights[half])
        flipped.append(np.average(model.predict(rows) != decisions, weights=weights))
        moved.append(
            np.average(abs(model.predict_proba(rows)[:, 0] - probabilities), weights=weights)
        )
        used.append(np.isin(range(3), model.to_fitted().model.used))
    assert (found.flipped, found.movement) == pytest.approx((np.mean(flipped), np.mean(moved)))
    assert found.columns == dict(zip(["noise", "x", "kind"], np.mean(used, axis=0), strict=True))


@pytest.mark.parametrize("model", [hr.TreeClassifier(), hr.ScorecardClassifier()], ids=repr)
def test_a_real_threshold_recurs_and_a_chance_one_does_not(model):
    rows = table()
    model.fit(rows, "y")
    found = hr.stability(model, rows, "y")
    assert found.columns["x"] == 1 > 0.3 > found.columns["kind"]
    assert found.flipped < 0.02
    real = min(found.thresholds, key=lambda each: abs(each.threshold - 0.5))
    assert (real.column, real.share) == ("x", 1)
    noisy = hr.stability(hr.ID3Classifier(max_depth=2), rows.drop(columns="x"), "y")
    assert min(each.share for each in noisy.thresholds) < 0.7
    assert (
        noisy.to_dict()
        == hr.stability(hr.ID3Classifier(max_depth=2), rows.drop(columns="x"), "y").to_dict()
    )


def test_halves_keep_groups_and_copies_whole():
    rows = table()
    model = hr.TreeClassifier()
    first, second, third = halves(model, rows, 3)
    assert sorted([*first, *second]) == list(range(800))
    assert set(first) != set(third)
    assert abs((rows.y[first] == "bad").sum() - (rows.y[second] == "bad").sum()) <= 1
    groups = np.arange(800) // 4
    for half in halves(model, rows, 3, groups=groups) + halves(model, rows.iloc[groups], 3):
        assert set(np.bincount(groups[half])) == {0, 4}


def test_numbers_with_exposures_and_times():
    random = np.random.default_rng(0)
    rows = table().assign(years=random.uniform(0.5, 2, 800), day=np.arange(800) // 8)
    rows["y"] = random.poisson(rows.years * np.where(rows.x > 0, 4, 1))
    model = hr.TreeRegressor(loss="poisson").fit(rows, "y", exposure="years", time="day")
    found = hr.stability(model, rows, "y", n_refits=4)
    assert (found.flipped, found.columns["x"], "years" in found.columns) == (None, 1, False)
    assert 0 < found.movement < 0.4


def test_huge_counts_are_halved_within_each_row():
    rows = {"sky": list("aabb"), "y": ["yes", "no"] * 2, "n": [4e7, 1e7, 1e7, 3e7]}
    found = hr.stability(hr.TreeClassifier(), rows, "y", sample_weight="n", n_refits=2)
    assert (found.columns, found.flipped, found.n_rows) == ({"sky": 1}, 0, 90_000_000)


def test_bad_input_is_refused():
    rows = table()
    model = hr.TreeClassifier(max_leaves=3).fit(rows, "y")
    for given, data, arguments, message in [
        ("tree", rows, {}, "takes a hedgerow estimator"),
        (model, rows, {"n_refits": 1}, "at least 2"),
        (model, rows.replace("bad", "awful"), {}, "'awful'|positive is 'bad'"),
        (model.merge((1, model.n_leaves_)), rows, {}, "edited by hand"),
    ]:
        with pytest.raises(hr.HedgerowError, match=message):
            hr.stability(given, data, "y", **arguments)


def test_the_command(cli):
    table().to_csv("rows.csv", index=False)
    cli("train", "rows.csv", "-t", "y", "-o", "model", "--no-score")
    expected = hr.stability(hr.load("model"), hr.read_table("rows.csv"), "y", n_refits=4, seed=3)
    arguments = "stability", "model", "rows.csv", "--refits", 4, "--seed", 3
    assert json.loads(cli(*arguments, "--json").out) == expected.to_dict()
    assert cli(*arguments).out == f"{expected}\n"
