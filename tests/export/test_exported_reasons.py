"""SQL and PMML return a model's ranked reasons, and ``verify`` checks them."""

import sqlite3
from contextlib import closing
from functools import cache

import engines
import numpy as np
import pandas as pd
import pytest
from built_cards import CARDS, every_case, points
from export_cases import DEPLOYED, hard_rows
from tables import awkward, mixed, risks

import hedgerow as hr
from hedgerow.export import lowering


@pytest.mark.parametrize("target", DEPLOYED)
@pytest.mark.parametrize("name", CARDS)
def test_a_card_s_reasons(name, target, verify):
    verify(CARDS[name](), target, every_case(), reasons=4)


@pytest.mark.parametrize("target", DEPLOYED)
@pytest.mark.parametrize("n", [1, 20])
def test_the_fewest_and_the_most_reasons(n, target, verify):
    verify(points(), target, every_case(), reasons=n)


@pytest.mark.parametrize("target", [engines.IN_SPARK])
def test_reasons_in_spark(target, verify):
    verify(points(), target, every_case(), reasons=3)


def _awkward():
    table, y = awkward(1_500)
    return table.assign(y=pd.factorize(table[y])[0] % 2).drop(columns=y)


MODELS = {
    "tree": (hr.TreeClassifier, risks),
    "rules": (hr.RuleClassifier, lambda: mixed(n_classes=2)),
    "regression tree": (hr.TreeRegressor, lambda: mixed().assign(y=lambda t: t.y == "class 0")),
    "awkward tree": (hr.TreeClassifier, _awkward),
    "awkward card": (hr.ScorecardClassifier, _awkward),
    "one leaf": (
        hr.TreeClassifier,
        lambda: pd.DataFrame({"x": [1, 1, 2, 2] * 9, "y": [0, 1] * 18}),
    ),
}


@cache
def fitted(name):
    kind, make = MODELS[name]
    table = make()
    model = kind().fit(table, "y")
    return model, hard_rows(model, table, 100) if hasattr(model, "rules_") else table[:300]


@pytest.mark.parametrize("target", DEPLOYED)
@pytest.mark.parametrize("name", MODELS)
def test_a_fitted_model_s_reasons(name, target, verify):
    model, rows = fitted(name)
    assert (model.reasons(rows)["reason_1"].null_count == len(rows)) == (name == "one leaf")
    verify(model, target, rows, reasons=3)


def test_the_query_adds_the_reasons_last_and_gives_none_for_an_unreadable_row(tmp_path):
    points().export(tmp_path / "m.sql", reasons=2)
    table = pd.DataFrame({"age": ["80", "8 0"], "km": 1, "region": "zone b"})
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("data", database, index=False)
        found = pd.read_sql((tmp_path / "m.sql").read_text(), database)
    assert list(found)[-3:] == ["points", "reason_1", "reason_2"]
    assert found["reason_1"][0] == "age: over 65"
    assert found.iloc[1, -3:].isna().all()


def test_verify_finds_a_wrong_reason(tmp_path, monkeypatch):
    line_ranks = lowering.line_ranks

    def misnamed(card):
        lines = line_ranks(card)
        return lines._replace(texts=[text.replace("over 65", "old") for text in lines.texts])

    monkeypatch.setattr(lowering, "line_ranks", misnamed)
    with pytest.raises(hr.MismatchError) as raised:
        points().export(tmp_path / "m.sql", verify=every_case(), reasons=4)
    assert raised.value.rows == (np.flatnonzero(every_case()["age"] > 65) + 1).tolist()


@pytest.mark.parametrize("to", ["python", "c", "native", "csharp", "onnx"])
def test_other_targets_refuse_by_name(to, tmp_path):
    with pytest.raises(hr.HedgerowError, match=f"The {to} export cannot return reasons"):
        points().export(tmp_path / "m", to, reasons=2)


def test_reasons_that_cannot_be_exported_are_refused(tmp_path):
    table = mixed(n_classes=2)
    for model, n, words in (
        (hr.C45Classifier().fit(table, "y"), 2, "C4.5 or format 1 tree cannot be exported"),
        (hr.LinearTreeRegressor().fit(table, table["y"] == "class 0"), 2, "of a linear"),
        (hr.TreeClassifier().fit(mixed(), "y"), 2, "has 3 classes"),
        (points(), 21, "from 1 to 20, not 21"),
        (points(), 0, "from 1 to 20, not 0"),
    ):
        with pytest.raises(hr.HedgerowError, match=words):
            model.export(tmp_path / "m.sql", reasons=n)
    assert not list(tmp_path.iterdir())
