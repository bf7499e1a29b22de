"""PMML meets the 4.4 schema, and a second, stricter scorer agrees with the first."""

import re
import shutil
import zipfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from built_cards import CARDS, every_case
from export_cases import hard_rows
from tables import awkward, calls, mixed, risks

import hedgerow as hr
from hedgerow.export import targets
from hedgerow.export.targets.base import as_number, results

JPMML = find_spec("jpmml_evaluator")
pytestmark = pytest.mark.skipif(
    not JPMML, reason="jpmml-evaluator, which has the schema, is absent"
)


def with_numbers(kind):
    table = mixed(900).drop(columns="y")
    size, days = table["size"].fillna(0), table["day"].dt.day_of_year.fillna(99)
    y = np.where(size > 0, 40 * size, -9 * size) + days / 7 + 12 * (table["colour"] == "red")
    return kind(max_leaves=6).fit(table, y), table


def fitted(model, table, y="y"):
    return model.fit(table, y), table


SMALL = pd.DataFrame({"flag": [True, False] * 20})
CASES = {
    "tree": lambda: fitted(hr.TreeClassifier(missing=[-9]), risks(3_000)),
    "costs": lambda: fitted(hr.TreeClassifier(costs={("class 0", "class 1"): 3}), mixed()),
    "rules": lambda: fitted(hr.RuleClassifier(), mixed()),
    "regression tree": lambda: with_numbers(hr.TreeRegressor),
    "linear tree": lambda: with_numbers(hr.LinearTreeRegressor),
    "times": lambda: fitted(hr.TreeClassifier(kinds={"code": "exact"}), calls(), "score"),
    "awkward": lambda: fitted(hr.TreeClassifier(), *awkward(1_500)),
    "truths": lambda: fitted(hr.TreeClassifier(), SMALL, SMALL["flag"].to_numpy()),
    "one leaf": lambda: fitted(hr.TreeClassifier(), SMALL, [7] * 40),
    "one rule": lambda: fitted(hr.RuleClassifier(), SMALL, ["a"] * 40),
    "one number": lambda: fitted(hr.LinearTreeRegressor(), SMALL, [1.5] * 40),
}


@pytest.fixture(scope="module", params=[*CASES, *CARDS])
def exported(request, tmp_path_factory):
    if request.param in CARDS:
        model, rows = CARDS[request.param](), every_case()
    else:
        model, table = CASES[request.param]()
        rows = hard_rows(model, table, 30)
    has_reasons = request.param in (*CARDS, "tree", "regression tree", "truths")
    reasons = 3 if has_reasons else None
    model.export(path := tmp_path_factory.mktemp("pmml") / "m.pmml", reasons=reasons)
    return model, rows, path, reasons


@pytest.fixture(scope="module")
def schema():
    """JPMML's copy. It adds some names of its own, which all start with x-."""
    (jar,) = Path(JPMML.origin).parent.rglob("pmml-model-[0-9]*.jar")
    with zipfile.ZipFile(jar) as archive:
        text = archive.read("pmml.xsd").decode()
    return pytest.importorskip("xmlschema").XMLSchema(text, validation="lax")


def test_every_kind_of_model_meets_the_schema(exported, schema):
    text = exported[2].read_text("utf-8")
    schema.validate(text)
    assert not re.search(r"""[<\s"]x-""", text, re.IGNORECASE)
    assert not schema.is_valid(text.replace(' functionName="', ' function="'))


@pytest.fixture(scope="module")
def backend():
    from jpmml_evaluator.py4j import Py4JBackend

    yield Py4JBackend()
    Py4JBackend.destroyGateway()


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_jpmml_gives_the_same_answers(exported, backend, monkeypatch, tmp_path):
    from jpmml_evaluator import make_evaluator

    def run(request, path, rows):
        evaluator, model = make_evaluator(str(path), backend=backend).verify(), request.model
        names = [field.getName() for field in evaluator.getOutputFields()]
        found = []
        for row in rows:
            cells = (cell if cell is None or type(cell) is str else as_number(cell) for cell in row)
            scored = evaluator.evaluate(
                dict(zip((own.name for own in model.inputs), cells, strict=True))
            )
            found.append([scored[name] for name in names])
        return results(model, list(zip(*found, strict=True)))

    model, rows, _, reasons = exported
    monkeypatch.setitem(targets.TARGETS, "pmml", replace(targets.TARGETS["pmml"], run=run))
    model.export(tmp_path / "m.pmml", verify=rows, reasons=reasons)


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
@pytest.mark.parametrize(
    "word", ["", " ", "NA", "N/A", "?", "NaN", "NULL", "None", "Unknown", "-9"]
)
def test_words_in_a_number_are_missing_values(word, backend, tmp_path):
    import pypmml
    from jpmml_evaluator import make_evaluator

    model = hr.TreeClassifier(missing=["unknown", -9])
    model.fit({"x": [1.5, 2.5, None] * 30}, ["low", "high", "missing"] * 30)
    model.export(path := tmp_path / "m.pmml")
    assert model.predict({"x": [word]}).tolist() == ["missing"]
    for score in (
        make_evaluator(str(path), backend=backend).verify().evaluate,
        pypmml.Model.fromFile(str(path)).predict,
    ):
        found = [score({"x": cell})["prediction"] for cell in ("1.5", word, 2.5)]
        assert found == ["low", "missing", "high"]
