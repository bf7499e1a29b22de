"""Readable names for columns, put into the copy of a model from which a page is written."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import singledispatch

from hedgerow.core.model import Model
from hedgerow.drift.measure import Drift
from hedgerow.errors import HedgerowError, quote, quote_some
from hedgerow.rules import RuleList
from hedgerow.schema import Schema, printable
from hedgerow.scorecard.card.model import Card
from hedgerow.tree import Tree
from hedgerow.validation.stability import Stability

Labels = Mapping[str, str]


def column_names(schema: Schema) -> list[str]:
    """List the columns that a page can name: the table's, the target, the weight and exposure."""
    names = [column.name for column in schema.columns]
    others = [schema.target_name, schema.weight_column, schema.exposure_column]
    return list(dict.fromkeys([*names, *filter(None, others)]))


def check_labels(labels: Labels, schema: Schema) -> None:
    """Refuse labels that name no column, or that would leave two columns with one name."""
    if not isinstance(labels, Mapping):
        raise HedgerowError("labels must be a dict from a column's name to the name to show.")
    names = column_names(schema)
    for name, label in labels.items():
        if name not in names:
            raise HedgerowError(
                f"There is a label for {quote(name)}, which is not a column of this model. "
                f"Its columns are {quote_some(names, 20)}."
            )
        if not isinstance(label, str) or not label.strip():
            raise HedgerowError(f"The label for {quote(name)} must be text, not {quote(label)}.")
    ((commonest, n_uses),) = Counter(labels.get(name, name) for name in names).most_common(1)
    if n_uses > 1:
        raise HedgerowError(f"The labels give {n_uses} columns the one name {quote(commonest)}.")


@singledispatch
def relabelled(model: Model, labels: Labels) -> Model:
    """Copy a model with its columns renamed. It predicts encoded rows, but cannot read a table."""
    return replace(model, schema=_relabelled_schema(model.schema, labels))


@relabelled.register
def _relabelled_with_edits(model: Tree | Card, labels: Labels) -> Tree | Card:
    edits = tuple(_relabelled_edit(edit, model.schema, labels) for edit in model.edits)
    return replace(model, schema=_relabelled_schema(model.schema, labels), edits=edits)


@relabelled.register
def _relabelled_rules(model: RuleList, labels: Labels) -> RuleList:
    schema = _relabelled_schema(model.schema, labels)
    features = dict(zip(model.schema.feature_index, schema.features, strict=True))
    premises = tuple(
        tuple(replace(part, feature=features[part.column]) for part in premise)
        for premise in model.premises
    )
    return replace(model, schema=schema, premises=premises)


def relabelled_drift(drift: Drift, labels: Labels) -> Drift:
    columns = (replace(each, name=labels.get(each.name, each.name)) for each in drift.columns)
    not_compared = (labels.get(name, name) for name in drift.not_compared)
    return replace(drift, columns=tuple(columns), not_compared=tuple(not_compared))


def relabelled_stability(stability: Stability, labels: Labels) -> Stability:
    return replace(
        stability,
        columns={labels.get(name, name): share for name, share in stability.columns.items()},
        used=tuple(labels.get(name, name) for name in stability.used),
        thresholds=tuple(
            replace(each, column=labels.get(each.column, each.column))
            for each in stability.thresholds
        ),
    )


def _relabelled_schema(schema: Schema, labels: Labels) -> Schema:
    def label(name: str) -> str:
        return labels.get(name, name)

    assert schema.target
    return replace(
        schema,
        columns=tuple(replace(column, name=label(column.name)) for column in schema.columns),
        target=replace(schema.target, name=label(schema.target.name)),
        weight_column=schema.weight_column and label(schema.weight_column),
        exposure_column=schema.exposure_column and label(schema.exposure_column),
    )


def _relabelled_edit(edit: str, schema: Schema, labels: Labels) -> str:
    """Rename the column in the record of an edit, where it follows "at" or the opening verb."""
    shown = {printable(name): printable(labels.get(name, name)) for name in column_names(schema)}
    names = "|".join(map(re.escape, sorted(shown, key=len, reverse=True)))
    pattern = f"( at |^rebinned |^dropped )({names})(?= |$)"
    return re.sub(pattern, lambda found: found[1] + shown[found[2]], edit, count=1)
