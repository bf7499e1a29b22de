"""Explanations agree with predictions, and with brute force."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from naive_explanations import assert_explanations_agree
from tables import MULTICLASS, TREES, mixed

import hedgerow as hr


@pytest.mark.parametrize("kind", MULTICLASS)
def test_reasons_add_up_to_the_answer(kind):
    new = mixed(60, 1, gaps=0.25)
    new.loc[::5, "colour"] = "mauve"
    for item in assert_explanations_agree(kind(class_weight={"class 0": 2}).fit(mixed(), "y"), new):
        assert (
            json.loads(json.dumps(item.to_dict(), allow_nan=False))["prediction"] == item.prediction
        )


def test_a_tree_explanation_as_text():
    table = {
        "income": [10, 20, 30, 40, 50, 60] * 3,
        "y": ["no", "no", "yes", "yes", "no", "no"] * 3,
    }
    assert str(hr.ID3Classifier().fit(table, "y").explain({"income": 29})) == (
        "y: yes  (yes 100.0%)\nBecause\n  25 < income <= 45  this row: 29\n"
        "  Training rows in leaf 2: yes: 6\n"
        "The answer would change to no if income <= 25 (now 29)."
    )


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_the_changes_are_the_fewest(kind, gaps):
    random = np.random.default_rng(0)
    values = {"a": [0, 1, 2, 3], "b": [0, 1, 2], "c": list("pqrs"), "d": list("uvw")}
    table = pd.DataFrame({name: random.choice(options, 500) for name, options in values.items()})
    y = ((table["a"] > 1) & (table["b"] > 0) & (table["c"] < "r")) ^ (random.random(500) < 0.02)
    model, sizes = kind().fit(table, y), set()
    for row in (
        table[:40].astype(object).mask(random.random((40, 4)) < gaps, None).to_dict("records")
    ):
        options = [
            [row[name], *(value for value in values[name] if value != row[name])] for name in values
        ]
        others = pd.DataFrame(itertools.product(*options), columns=list(values))
        n_changed = np.array(
            [
                sum(map(bool, picks))
                for picks in itertools.product(*(range(len(o)) for o in options))
            ]
        )
        found = model.explain(row).counterfactual
        assert len(found.changes) == n_changed[model.predict(others) != model.predict(row)].min()
        assert (
            model.predict(row | {change.column: change.new_value for change in found.changes})
            == found.prediction
            != model.predict(row)
        )
        sizes.add(len(found.changes))
    assert len(sizes) > 1


def test_neighbours_come_with_their_own_values():
    table = pd.DataFrame(
        {
            "id": range(100, 112),
            "a": [0, 3, *range(50, 60)],
            "b": [0, 8, *[9] * 10],
            "y": ["near", "far", *["far"] * 10],
        }
    )
    found = (
        hr.KNNClassifier(2, 2, "uniform", "none", "none").fit(table, "y").explain({"a": 3, "b": 4})
    )
    assert [(case.row, case.identifiers, case.distance, case.vote) for case in found.neighbors] == [
        (2, {"id": "101"}, 4, 0.5),
        (1, {"id": "100"}, 5, 0.5),
    ]
    assert (found.neighbors[1].values, found.neighbors[1].distance_shares) == (
        {"a": 0, "b": 0},
        pytest.approx({"a": 9 / 25, "b": 16 / 25}),
    )


def test_the_working_of_the_textbook(tennis):
    root, rain, _ = hr.ID3Classifier().fit(tennis, "PlayTennis").working(tennis).steps
    gains = {item.column: round(item.gain, 3) for item in root.candidates}
    assert gains == {"Outlook": 0.247, "Humidity": 0.152, "Wind": 0.048, "Temperature": 0.029}
    assert (
        round(root.candidates[0].split_information, 3),
        round(root.candidates[0].gain_ratio, 3),
    ) == (1.577, 0.156)
    assert (rain.path, round(rain.entropy, 3), rain.winner) == ("Outlook = Rain", 0.971, "Wind")


@pytest.mark.parametrize(
    "model",
    [
        hr.ID3Classifier("gain_ratio", max_depth=3),
        hr.C45Classifier(prune=False, class_weight="balanced"),
    ],
)
def test_the_working_finds_the_grower_s_winners(model):
    steps = model.fit(mixed(), "y").working(mixed()).steps
    assert all(" wins " in step.reason for step in steps)
    for step, node in zip(
        steps, (node for node in model.tree_.depth_first() if not node.is_leaf), strict=True
    ):
        assert step.counts == pytest.approx(node.counts)
    with pytest.raises(hr.DataError, match="trained on"):
        model.working(mixed(seed=1))
