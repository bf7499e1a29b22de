"""A model that the package does not know gets explanations, and is refused under its own name."""

import json
import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest

import hedgerow as hr
from hedgerow import edit
from hedgerow.core.fitted import Fitted
from hedgerow.core.learner import Learner
from hedgerow.core.losses.base import IDENTITY, LOG, Link
from hedgerow.core.model import Predictions
from hedgerow.draw.charts import size_chart
from hedgerow.draw.models import draw_model
from hedgerow.estimators.abilities import WithImportances
from hedgerow.estimators.base import Regressor
from hedgerow.explain import AdditiveExplanation, Contribution, explain_row
from hedgerow.explain.base import Check
from hedgerow.explain.neighbors import explain_columns
from hedgerow.explain.similar import similar_rows
from hedgerow.explain.working import working
from hedgerow.rules.cutoff import with_cutoff
from hedgerow.rules.table import added_columns, rule_table
from hedgerow.schema import Schema
from hedgerow.tree import Condition

TABLE = {"age": [20, 22, 40, 60] * 10, "power": [50, 150, 60, 200] * 10}
CLAIMS = [0.2, 0.3, 0.1, 0.15] * 10


@dataclass(frozen=True)
class TwoStumps:
    """On the scale of the link, it adds to the intercept one amount for each stump."""

    schema: Schema
    link: Link
    intercept: float
    stumps: tuple[tuple[int, float, float, float], ...]
    """Each stump's feature, its threshold, and its amounts up to and above the threshold."""

    used: ClassVar = [0, 1]
    importances: ClassVar = np.array([0.75, 0.25])
    cutoff: ClassVar = None
    sizes: ClassVar = ()
    edits: ClassVar = ()

    def predict(self, values, with_probabilities, n_jobs):
        sums = self.intercept + sum(
            np.where(values[feature] <= at, low, high) for feature, at, low, high in self.stumps
        )
        return Predictions(np.zeros(len(sums), np.int64), self.link.inverse(sums)[:, None])

    def settings(self):
        return {}


@explain_row.register
def _explain(model: TwoStumps, row, n_jobs):
    terms = []
    for feature, at, low, high in model.stumps:
        column = model.schema.features[feature]
        is_low = row.code(column) <= at
        check = Check.of(Condition(column, **{"up_to" if is_low else "above": at}), row)
        amount = low if is_low else high
        terms.append(Contribution(check.column, check.condition, check.value_text, amount))
    return AdditiveExplanation.of(row, model.link, model.intercept, terms)


@dataclass(frozen=True, kw_only=True, eq=False)
class StumpsLearner(Learner):
    name: ClassVar[str] = "StumpsRegressor"
    monotone: dict | None = None
    """Having a tree's setting must not make it pass for a tree."""

    def _learn(self, training, may_have_copies):
        raise AssertionError("The tests give the model its numbers.")


class StumpsRegressor(WithImportances, Regressor):
    _learner_type = StumpsLearner

    def __init__(self, **parameters):
        self._store_parameters(parameters)


def two_stumps(link=LOG):
    schema = hr.TreeRegressor(max_leaves=1).fit(TABLE, CLAIMS).to_fitted().schema
    stumps = ((0, 25.0, math.log(2), 0.0), (1, 100.0, math.log(0.8), math.log(1.5)))
    model = TwoStumps(schema, link, math.log(0.1), stumps)
    return StumpsRegressor.from_fitted(Fitted(StumpsLearner(), model))


def test_factors_multiply_under_the_log_link():
    explanations = two_stumps().explain(TABLE)
    products = [e.base * math.prod(part.amount for part in e.contributions) for e in explanations]
    assert products == pytest.approx([0.16, 0.3, 0.08, 0.15] * 10)
    assert products == pytest.approx([each.prediction for each in explanations])


def test_amounts_add_up_under_the_identity_link():
    for each in two_stumps(IDENTITY).explain(TABLE):
        total = each.base + sum(part.amount for part in each.contributions)
        assert total == pytest.approx(each.prediction)


def test_factors_as_text_html_and_json():
    explanation = two_stumps().explain({"age": 22, "power": 150})
    assert [" ".join(line.split()) for line in str(explanation).split("\n")[1:]] == [
        "0.1 the base value",
        "x 2 age <= 25 this row: 22",
        "x 1.5 power > 100 this row: 150",
    ]
    assert "power &gt; 100" in explanation._repr_html_()
    fields = json.loads(json.dumps(explanation.to_dict()))
    assert (fields["link"], fields["probabilities"]) == ("log", {})
    assert [part["amount"] for part in fields["contributions"]] == pytest.approx([2, 1.5])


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
    model = two_stumps()
    assert model.feature_importances_.tolist() == [0.75, 0.25]
    assert not any(hasattr(model, name) for name in ("rules_", "rule_table", "apply", "export"))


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
        (two_stumps, " ".join(REQUESTS)),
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
