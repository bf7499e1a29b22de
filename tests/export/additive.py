"""A throwaway model that sums small trees. No export target knows of it."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import hedgerow as hr
from hedgerow.core.decisions import Cutoff, decide_all, no_costs, payoffs_of
from hedgerow.core.fitted import Fitted
from hedgerow.core.losses import IDENTITY, LOG, LOGIT, Link
from hedgerow.core.model import Predictions
from hedgerow.export import export
from hedgerow.export.lowered import GraphNode, Part
from hedgerow.export.lowering import ModelParts, category_steps, parts_of
from hedgerow.schema import Schema

REGIONS = ["North", "East", *(f"zone {letter}" for letter in "abcdefghijklmn")]


@dataclass(frozen=True)
class Bins:
    """An amount for each range of a number. Ranges with equal amounts share a leaf."""

    column: str
    limits: tuple[float, ...]
    amounts: tuple[float, ...]
    if_missing: float

    def of(self, cells):
        values = cells[self.column]
        found = np.take(self.amounts, (values[:, None] > self.limits).sum(axis=1))
        return np.where(np.isnan(values), self.if_missing, found)

    def part(self, inputs, schema):
        leaves = list(dict.fromkeys([*self.amounts, self.if_missing]))
        targets = [~leaves.index(amount) for amount in self.amounts]
        steps = tuple(zip([*self.limits, math.inf], targets, strict=True))
        split = GraphNode(inputs[self.column], ~leaves.index(self.if_missing), steps)
        return Part(0, (split,), np.array(leaves)[:, None])


@dataclass(frozen=True)
class Groups:
    """An amount for the categories with these codes, the others, unseen ones and missing values."""

    column: str
    codes: tuple[int, ...]
    amounts: tuple[float, float, float, float]

    def of(self, cells):
        values = cells[self.column]
        cases = [np.isin(values, self.codes), values >= 0, values < 0, np.isnan(values)]
        return np.select(cases, self.amounts)

    def part(self, inputs, schema):
        codes = range(len(schema.features[schema.feature_index[self.column]].categories))
        leaves = list(dict.fromkeys(self.amounts))
        listed, other, unseen, missing = (~leaves.index(amount) for amount in self.amounts)
        targets = {code: listed if code in self.codes else other for code in codes}
        split = GraphNode(inputs[self.column], missing, category_steps(targets, unseen))
        return Part(0, (split,), np.array(leaves)[:, None])


@dataclass(frozen=True)
class Pair:
    """An amount for the rows in which both numbers are above their limits."""

    columns: tuple[str, str]
    limits: tuple[float, float]
    amount: float

    def of(self, cells):
        first, second = (cells[column] for column in self.columns)
        return self.amount * ((first > self.limits[0]) & (second > self.limits[1]))

    def part(self, inputs, schema):
        nodes = tuple(
            GraphNode(inputs[column], ~0, ((limit, ~0), (math.inf, above)))
            for column, limit, above in zip(self.columns, self.limits, (1, ~1), strict=True)
        )
        return Part(0, nodes, np.array([[0.0], [self.amount]]))


@dataclass(frozen=True)
class Additive:
    schema: Schema
    used: list[int]
    terms: tuple[Bins | Groups | Pair, ...]
    intercept: float
    link: Link
    payoffs: np.ndarray
    positive: int

    def predict(self, values, with_probabilities, n_jobs):
        cells = {name: values[feature] for name, feature in self.schema.feature_index.items()}
        total = sum((term.of(cells) for term in self.terms), np.zeros(values.shape[1]))
        numbers = self.link.inverse(self.intercept + total)[:, None]
        if not self.schema.classes:
            return Predictions(np.zeros(len(numbers), np.int64), numbers)
        probabilities = np.where(np.arange(2) == self.positive, numbers, 1 - numbers)
        return Predictions(decide_all(probabilities, self.payoffs), probabilities)


@parts_of.register
def _parts_of_additive(model: Additive, positions: dict[int, int]) -> ModelParts:
    inputs = {model.schema.features[feature].name: at for feature, at in positions.items()}
    parts = tuple(term.part(inputs, model.schema) for term in model.terms)
    return ModelParts(parts, model.intercept, model.link, model.payoffs, model.positive)


class Estimator:
    """Stands in for an estimator. A tree's fit supplies the schema and the settings for reading."""

    def __init__(self, terms, intercept, link, labels=("yes", "no"), positive=0, payoffs=None):
        table = pd.DataFrame({"age": [20.5, 70] * 32, "km": [1.5, 9] * 32, "region": REGIONS * 4})
        if link is LOGIT:
            tree = hr.TreeClassifier().fit(table, list(labels) * 32).to_fitted()
            schema = replace(tree.schema, target=replace(tree.target, classes=labels))  # not sorted
        else:
            tree = hr.TreeRegressor().fit(table, [0.5, 1.5] * 32).to_fitted()
            schema = tree.schema
        payoffs = no_costs() if payoffs is None else payoffs
        used = [0, 1, 2] if terms else []
        model = Additive(schema, used, terms, intercept, link, payoffs, positive)
        self.fitted = Fitted(tree.learner, model)

    def export(self, path, to=None, **options):
        export(self.fitted, path, to, **options)


STUMPS = Bins("age", (30.0,), (0.4, -0.2), 0.1), Groups("region", (0, 2), (0.7, -0.3, 0.05, -0.6))
CARD = (
    Bins("age", (-9.5, -9.0, 25.0, 30.0, 40.0, 55.0, 65.0), (1, 9, 1, 2.5, -3, 4, 5, -6), 2.5),
    STUMPS[1],
    Pair(("age", "km"), (40.0, 5.0), -1.25),
)
AT_A_ROW_S_PROBABILITY = Cutoff(1, float(LOGIT.inverse(np.array(-0.5 + 0.4 - 0.3))))
SUMS = {
    "two stumps, log": lambda: Estimator(STUMPS, -2.0, LOG),
    "two stumps, logit": lambda: Estimator(STUMPS, -0.5, LOGIT),
    "cut-off": lambda: Estimator(
        STUMPS, -0.5, LOGIT, (True, False), 1, payoffs_of(no_costs(), AT_A_ROW_S_PROBABILITY)
    ),
    "costs": lambda: Estimator(
        CARD, 0.3, LOGIT, (7, 3), 1, payoffs_of(np.array([[0, 1.0], [4, 0]]))
    ),
    "bins and a pair": lambda: Estimator(CARD, 0.0, IDENTITY),
    "one part": lambda: Estimator(STUMPS[:1], 0.0, IDENTITY),
    "no parts, a tie": lambda: Estimator((), 0.0, LOGIT),
}


def every_case():
    """Each combination of values on and between the limits, missing values and other spellings."""
    ages = [-10, -9, 20, 25, 30, np.nextafter(30, 31), 40, 50, 65, 80, np.nan]
    regions = ["North", " EAST", "zone a", "zone n", "never seen", None]
    rows = [(age, km, region) for age in ages for km in (5, 6, np.nan) for region in regions]
    return pd.DataFrame(rows, columns=["age", "km", "region"])
