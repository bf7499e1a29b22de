"""SQL for ranked reasons. The query finds each reason's number, and looks its text up in a table.

A leaf's numbers are among its outputs. A scorecard's are the lowest ranks of a row's lines.
"""

from hedgerow.export.lowered import Lowered
from hedgerow.export.targets.sql.columns import Columns, Step
from hedgerow.export.targets.sql.layouts import Plan
from hedgerow.export.targets.sql.one_path import rule_case


def ranking(model: Lowered, columns: Columns) -> Plan:
    """Plan the numbers of a scorecard's reasons, with one step for each."""
    reasons = model.reasons
    if not reasons.texts:
        return Plan({})
    no_reason = len(reasons.texts)
    ranks = [columns.fresh(f"rank {at + 1}", "INTEGER") for at in range(len(model.parts))]
    cases = [
        rule_case(part, columns, list(map(str, own)))
        for part, own in zip(model.parts, reasons.ranks, strict=True)
    ]
    steps = {"hedgerow_ranks": dict(zip(ranks, cases, strict=True))}
    kept: Step = {}
    for group in dict.fromkeys(offset.group for offset in reasons.offsets):
        arms = [
            f"WHEN {ranks[pair]} = {pair_rank} AND {ranks[group]} >= {first_rank} THEN {no_reason}"
            for own, first_rank, pair, pair_rank in reasons.offsets
            if own == group
        ]
        name = columns.fresh(f"kept rank {group + 1}", "INTEGER")
        kept[name] = f"CASE {' '.join(arms)} ELSE {ranks[group]} END"
        ranks[group] = name
    if kept:
        steps["hedgerow_offsets"] = kept
    numbers = [columns.fresh(name, "INTEGER") for name in reasons.names]
    least = columns.if_readable(columns.dialect.least(ranks))
    for place, name in enumerate(numbers, 1):
        steps[f"hedgerow_reason_{place}"] = {name: least}
        later = [f"\n    CASE WHEN {own} > {name} THEN {own} ELSE {no_reason} END" for own in ranks]
        least = columns.dialect.least(later).replace(", \n", ",\n")
    return Plan(steps, numbers)


def looked_up(
    model: Lowered, columns: Columns, numbers: list[str]
) -> tuple[list[str], str, list[str]]:
    """Write the named table of texts, the joins to it, and the outputs for reasons' ``numbers``."""
    dialect = columns.dialect
    texts = model.reasons.texts
    if not texts:
        return [], "", [dialect.as_text.format("NULL")] * model.reasons.n
    number, text = columns.fresh("reason number"), columns.fresh("reason text")
    cells = {number: list(map(str, range(len(texts)))), text: list(map(dialect.text, texts))}
    joins = "".join(
        f"\nLEFT JOIN hedgerow_reasons r{place} ON r{place}.{number} = {own}"
        for place, own in enumerate(numbers, 1)
    )
    outputs = [f"r{place}.{text}" for place in range(1, len(numbers) + 1)]
    return [dialect.table("hedgerow_reasons", cells)], joins, outputs
