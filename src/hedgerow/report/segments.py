"""The table of leaves or rules, sorted by rate or mean, with training beside held-out figures."""

from functools import singledispatch
from typing import Any, NamedTuple, cast

import numpy as np

from hedgerow.core.figures import adjustments, class_text, weight_text
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.evaluation.overlap import GivenRows
from hedgerow.io.text import number_text
from hedgerow.report.drawing import short_prediction
from hedgerow.report.scoring import Scoring
from hedgerow.report.sets import Wording
from hedgerow.rules import RuleList
from hedgerow.rules.numbers import NumberRule
from hedgerow.rules.rule import Rule
from hedgerow.rules.table import rule_counts, rule_table_on, rules_of
from hedgerow.schema import printable
from hedgerow.tree import Tree

_MOST_SEGMENTS = 500
"""The most rows in the table, so that a huge tree's page stays usable. The largest are kept."""


class Measured(NamedTuple):
    """One segment's figures on one set of rows."""

    rows: str
    support: float
    value: str
    bar: float
    """The value as a share of the range that the bars span."""
    detail: str


class Segment(NamedTuple):
    number: int
    conditions: list[str]
    answer: str
    adjustments: list[str]
    """How and why the prediction differs from the training figures."""
    measured: list[Measured]


class Segments(NamedTuple):
    listed: list[Segment]
    n_hidden: int
    sources: list[str]
    """The heading of each set of rows, such as "training rows"."""
    measure: str
    detail: str


def segments_of(fitted: Fitted, scoring: Scoring, wording: Wording) -> Segments | None:
    rules = rules_of(fitted.model)
    schema = fitted.schema
    if not rules:
        return None
    noun = fitted.weight_noun
    training = _figures(fitted, None)
    tables = {f"training {noun}": training}
    if given := scoring.labelled:
        source = "new" if given.overlap or given.are_recognisable else "given"
        weight_noun = "weight" if noun == "rows" else noun
        summed = weight_noun if scoring.has_weights else "rows"
        tables[f"{source} {summed}"] = _figures(fitted, given)
    has_lift = bool(schema.classes) or fitted.learner.predicts_rates
    values = [[row["value"] for row in table] for table in tables.values()]
    by_class = schema.classes and schema.positive is None
    largest = sorted(range(len(rules)), key=lambda index: -training[index]["rows"])
    order = sorted(
        largest[:_MOST_SEGMENTS],
        key=lambda index: (
            rules[index].output if by_class else 0,
            values[0][index] is None,
            -(values[0][index] or 0),
        ),
    )
    known = [0.0, *(each[index] or 0.0 for each in values for index in order)]
    span = min(known), max(known)
    columns = [
        [_measured(table[index], bool(schema.classes), has_lift, *span) for index in order]
        for table in tables.values()
    ]
    listed = [
        Segment(
            index + 1,
            wording.conditions(rules[index].conditions)
            or ["otherwise" if len(rules) > 1 else "every row"],
            _prediction(fitted, rules[index]),
            _adjustments(fitted.model, index),
            measured,
        )
        for index, *measured in zip(order, *columns, strict=True)
    ]
    if schema.positive is not None:
        measure = f"“{class_text(schema.classes[schema.positive], schema.target_name)}”"
    elif schema.classes:
        measure = "right"
    else:
        measure = "rate" if has_lift else "mean"
    detail = "lift" if has_lift else "rmse"
    return Segments(listed, len(rules) - len(order), list(tables), measure, detail)


def _prediction(fitted: Fitted, rule: Rule) -> str:
    if fitted.schema.classes:
        return printable(rule.output)
    return short_prediction(cast(NumberRule, rule).leaf)


@singledispatch
def _adjustments(model: Model, index: int) -> list[str]:
    raise NotImplementedError


@_adjustments.register
def _leaf_adjustments(tree: Tree, index: int) -> list[str]:
    return tree.node(int(np.argmax(tree.leaf_numbers == index + 1))).adjustments


@_adjustments.register
def _rule_adjustments(model: RuleList, index: int) -> list[str]:
    return adjustments(model.outputs, index, model.rules[index].counts, model.schema)


def _figures(fitted: Fitted, given: GivenRows | None) -> list[dict[str, Any]]:
    """Measure each rule on the rows given, or else on the training rows.

    A rule's ``value`` is its mean, its rate of the positive class, or its accuracy.
    """
    rules = rules_of(fitted.model)
    if not fitted.schema.classes:
        table = rule_table_on(fitted, given.scored_table()) if given else rules.table()
        rows = [row | {"value": row["mean"], "detail": row["rmse"]} for row in table.to_pylist()]
        if fitted.learner.predicts_rates:
            return _with_lift(rows, sum(row["support"] * (row["value"] or 0) for row in rows))
        return rows
    counts = totals = None
    if given:
        scored = given.scored_table()
        counts, totals = rule_counts(fitted, scored.values, scored.labels, scored.weights)
    measure = "confidence" if fitted.schema.positive is None else "rate"
    rows = rules.table(counts, totals).to_pylist()
    return [row | {"value": row[measure], "detail": row["lift"]} for row in rows]


def _with_lift(rows: list[dict[str, Any]], usual: float) -> list[dict[str, Any]]:
    return [
        row | {"detail": row["value"] / usual if row["rows"] and usual else None} for row in rows
    ]


def _measured(
    row: dict[str, Any], are_classes: bool, has_lift: bool, low: float, high: float
) -> Measured:
    value, detail, rows = row["value"], row["detail"], row["rows"]
    value_text = "{:.1%}".format if are_classes else number_text
    detail_text = "{:.2f}".format if has_lift else number_text
    return Measured(
        f"{rows:,.0f}" if rows >= 100 else weight_text(rows),
        row["support"],
        "-" if value is None else value_text(value),
        0 if value is None else (value - low) / (high - low or 1),
        "-" if detail is None else detail_text(detail),
    )
