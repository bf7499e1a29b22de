"""SQL for a scorecard: its base and a CASE for each group, with the numbers that it prints."""

from hedgerow.export.lowered import Lowered
from hedgerow.export.targets.arithmetic import probabilities
from hedgerow.export.targets.sql.columns import Columns
from hedgerow.export.targets.sql.dialect import grouped
from hedgerow.export.targets.sql.layouts import Plan
from hedgerow.export.targets.sql.one_path import rule_case
from hedgerow.export.targets.sql.reasons import ranking


def plan(model: Lowered, columns: Columns, base: float) -> Plan:
    """Plan a card's points, sum of amounts or product of factors, and then any reasons' numbers."""

    def numeral(number: float) -> str:
        return str(int(number)) if model.scale else columns.dialect.amount(number)

    cases = [
        rule_case(part, columns, list(map(numeral, part.values[:, 0].tolist())))
        for part in model.parts
    ]
    combined = grouped([numeral(base), *cases], "", "\n  * " if model.multiplies else "\n  + ")
    total = columns.fresh("points", "BIGINT") if model.scale else columns.fresh("prediction")
    reasons = ranking(model, columns)
    steps = {"hedgerow_card": {total: columns.if_readable(combined)}}
    return Plan(steps | reasons.steps, [total, *reasons.results])


def outputs(model: Lowered, columns: Columns, total: str) -> list[str]:
    """Write a card's outputs in terms of its total."""
    if not (scale := model.scale):
        return [total]
    dialect = columns.dialect
    low, high = (dialect.label(model.classes[at]) for at in (1 - scale.high, scale.high))
    label = (
        f"CASE WHEN {total} >= {scale.threshold} THEN {high} "
        f"WHEN {total} < {scale.threshold} THEN {low} END"
    )
    return [label, *probabilities(scale, total, "EXP", dialect.amount), total]
