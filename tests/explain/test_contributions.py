"""Explanations that add up, and the refusal of what a model lacks under its own name."""

import itertools
import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from tables import risks

import hedgerow as hr
from hedgerow import edit
from hedgerow.draw.charts import size_chart
from hedgerow.draw.models import draw_model
from hedgerow.explain import AdditiveExplanation
from hedgerow.explain.neighbors import explain_columns
from hedgerow.explain.similar import similar_rows
from hedgerow.explain.working import working
from hedgerow.rules.cutoff import with_cutoff
from hedgerow.rules.table import added_columns, rule_table

TABLE = {"age": [20, 22, 40, 60] * 10, "power": [50, 150, 60, 200] * 10}
CLAIMS = [0.2, 0.3, 0.1, 0.15] * 10


def tariff():
    return hr.ScorecardRegressor(loss="gamma").fit(TABLE, CLAIMS)


def words(explanation):
    return [" ".join(line.split()) for line in str(explanation).split("\n")]


def printed_numbers(explanation):
    """The numbers at the start of an explanation's lines, with their signs."""
    found = re.findall(r"^ +([-+x=]?) ?(-?[\d,.]+)  ", str(explanation), re.MULTILINE)
    return [float(text.replace(",", "")) * (-1 if sign == "-" else 1) for sign, text in found]


@pytest.mark.parametrize(("loss", "combine"), [("squared", sum), ("gamma", math.prod)])
def test_a_cards_printed_numbers_give_its_prediction(loss, combine):
    table = risks().assign(y=lambda t: np.exp(t["age"] / 40 + (t["y"] == "bad")))
    model = hr.ScorecardRegressor(max_lines=14, loss=loss).fit(table, "y")
    for each, predicted in zip(model.explain(table[:40]), model.predict(table), strict=False):
        *numbers, result = printed_numbers(each)
        assert numbers == [each.base, *(part.amount for part in each.contributions)]
        assert combine(numbers) == pytest.approx(predicted, 1e-12)
        assert result == pytest.approx(predicted, 1e-3)


def test_factors_as_text_html_and_json():
    ages = {"age": [20, 60] * 20, "<b>": ["$1,500"] * 20 + ["$9,000"] * 20}
    model = hr.ScorecardRegressor(loss="gamma").fit(ages, [2.0, 1.0] * 10 + [6.0, 3.0] * 10)
    explanation = model.explain({"age": 61, "<b>": "$8,000"})
    assert words(explanation)[1:] == [
        "2 to start from",
        "x 3 <b>: over $5,000 this row: $8,000",
        "x 0.5 age: 21 or more (or missing) this row: 61",
        "= 3 y",
    ]
    assert "&lt;b&gt;: over" in explanation._repr_html_()
    fields = json.loads(json.dumps(explanation.to_dict()))
    assert (fields["link"], fields["probabilities"]) == ("log", {})
    assert [part["amount"] for part in fields["contributions"]] == [3, 0.5]


@pytest.mark.parametrize(
    "scale", [{}, {"points_to_double": -20, "anchor": (600, 0.02)}, {"points_to_double": 2}]
)
def test_printed_points_give_the_total_and_then_the_probability(scale):
    table = risks()
    model = hr.ScorecardClassifier(**scale).fit(table, "y")
    rows = table[:40].assign(region=["atlantis", *table["region"][1:40]])
    with pytest.warns(hr.Notice, match="atlantis"):
        expected = model.points(rows), model.predict_proba(rows)[:, 0]
    for each, points, probability in zip(model.explain(rows), *expected, strict=True):
        *numbers, total = printed_numbers(each)
        assert sum(numbers) == total == points == each.to_dict()["points"]
        sign, even, unit = re.search(r"\(\(\S+ ([-+]) (\S+)\) / (\S+)\)", str(each)).groups()
        odds = 2 ** ((total + float(sign + even)) / float(unit))
        assert odds / (1 + odds) == pytest.approx(probability, 1e-3)
    assert "this row: atlantis (unseen category)" in str(model.explain(rows, 0))


@pytest.mark.parametrize("settings", [{"max_pairs": 0}, {"points_to_double": -20, "cutoff": 0.9}])
def test_no_fewer_changes_would_alter_a_cards_decision(settings):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(3, size=(4_000, 4)), columns=list("abcd"))
    log_odds = table @ [1.0, -0.8, 0.6, 0.5] + 2 * ((table["a"] > 0) & (table["b"] > 1)) - 2
    model = hr.ScorecardClassifier(**settings).fit(table, random.logistic(size=4_000) < log_odds)
    every = pd.DataFrame(itertools.product(range(3), repeat=4), columns=table.columns)
    decisions = model.predict(every)
    sizes = set()
    for row, each in zip(every.to_dict("records"), model.explain(every), strict=True):
        found = each.counterfactual
        changed = row | {change.column: change.new_value for change in found.changes}
        assert model.predict(changed)[0] == found.prediction != each.prediction
        fewest = (every[decisions != each.prediction] != pd.Series(row)).sum(axis=1).min()
        assert len(found.changes) == fewest or not found.proven_fewest
        sizes.add(len(found.changes))
    assert len(sizes) > 1


def test_an_empty_card_explains_itself():
    model = hr.ScorecardClassifier().fit({"x": [1, 2, 3, 4] * 6}, ["a"] * 20 + ["b"] * 4)
    explanation = model.explain({"x": 1})
    assert (explanation.contributions, explanation.counterfactual) == ((), None)
    assert "16.7%" in str(explanation)


@pytest.mark.parametrize("kind", [hr.TreeRegressor, hr.LinearTreeRegressor])
def test_regression_trees_keep_their_released_fields(kind):
    explanation = kind().fit(TABLE, CLAIMS).explain(TABLE, 0)
    assert isinstance(explanation, AdditiveExplanation)
    fields = explanation.to_dict()
    assert fields["average"] == explanation.average == pytest.approx(np.mean(CLAIMS))
    assert " ".join(fields) == (
        "target prediction probabilities unseen overruled_by "
        "average contributions leaf figures formula formula_parts"
    )


def test_an_estimator_has_only_the_abilities_that_it_takes():
    assert not any(hasattr(tariff(), name) for name in ("rules_", "rule_table", "apply", "points"))


def _reasons(fitted):
    values = fitted.encode(TABLE)
    return added_columns(fitted, fitted.predict(values), values)


REQUESTS = {
    "rules": rule_table,
    "reasons": _reasons,
    "working": lambda fitted: working(fitted, TABLE, CLAIMS),
    "edit": lambda fitted: edit.merge(fitted, 1),
    "sizes": size_chart,
    "draw": lambda fitted: draw_model(fitted.model, fitted, "never.svg", None, 40, None),
    "columns": lambda fitted: explain_columns(fitted.model, fitted, TABLE, 0, ["age"]),
    "similar": lambda fitted: similar_rows(fitted.model, fitted, {"age": 30}, 1),
    "cutoff": lambda fitted: with_cutoff(fitted, None, 0.1, None),
}


@pytest.mark.parametrize(
    ("make", "refused"),
    [
        (tariff, "rules working sizes columns similar cutoff"),
        (lambda: hr.KNNRegressor().fit(TABLE, CLAIMS), "rules reasons working edit sizes cutoff"),
        (lambda: hr.KNNClassifier().fit(TABLE, list("abab") * 10), "rules reasons cutoff"),
        (lambda: hr.LinearTreeRegressor().fit(TABLE, CLAIMS), "edit columns similar cutoff"),
        (lambda: hr.RuleClassifier().fit(TABLE, list("abab") * 10), "working edit sizes draw"),
        (lambda: hr.C45Classifier().fit(TABLE, list("abab") * 10), "edit sizes columns similar"),
    ],
)
def test_what_a_model_lacks_is_refused_under_its_own_name(make, refused):
    model = make()
    for request in refused.split():
        with pytest.raises(hr.HedgerowError, match=type(model).__name__):
            REQUESTS[request](model.to_fitted())
