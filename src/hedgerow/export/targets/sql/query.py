"""A model as one SELECT, in steps: read the inputs, find the leaf or total, give the outputs."""

import math

from hedgerow.export.lowered import Lowered
from hedgerow.export.targets.base import Request
from hedgerow.export.targets.sql import cards, levels, one_path, reasons, spreading
from hedgerow.export.targets.sql.columns import Columns, Step
from hedgerow.export.targets.sql.layouts import LAYOUTS, Plan, chain, listed
from hedgerow.export.targets.sql.limits import check_select_list

_MOST_LEAVES = 400
"""A larger tree that shares rows out is walked by levels, as its expressions compile slowly."""
_MOST_LEVELS = 100
"""A deeper tree is not walked by levels, as each level is one more join to plan."""


def select(
    request: Request, columns: Columns, source: str, names: list[str]
) -> tuple[list[str], str]:
    """Write the named subqueries and the SELECT that score ``source``, with outputs ``names``."""
    model = request.model
    dialect = columns.dialect
    is_large = model.spreads and model.graph.n_leaves > _MOST_LEAVES and dialect.walks_levels
    if is_large and levels.depth_of(model.graph) < _MOST_LEVELS:
        return _by_levels(model, columns, source, names)
    if model.base is not None:
        plan = cards.plan(model, columns, model.base)
    elif model.spreads:
        plan = _spreading(model, columns)
    else:
        plan = _one_path(model, columns)
    if columns.inputs:
        plan.steps = {"hedgerow_inputs": columns.step()} | plan.steps
    if math.isfinite(dialect.longest_select_list):
        for step in plan.steps.values():
            check_select_list(dialect, list(step.values()))
    named, tables, outputs, key = LAYOUTS[dialect.layout](columns, source, plan)
    named = [*columns.named(), *named]
    reason_numbers = list[str]()
    if not model.has_leaf:
        total, *reason_numbers = outputs
        outputs = cards.outputs(model, columns, total)
    if "hedgerow_choices" in plan.steps:
        outputs = [_label(model, columns, outputs[0]), *outputs[1:]]
    if plan.key:
        by_leaf = _leaf_outputs(model, columns)
        named.append(dialect.table("hedgerow_answers", by_leaf))
        number, *others = (f"a.{name}" for name in by_leaf)
        tables += f"\nLEFT JOIN hedgerow_answers a ON {number} = {key}"
        n_outputs = 1 + len(model.classes)
        reason_numbers = others[n_outputs:]
        looked_up = [*others[:n_outputs], number]
        outputs = list(map("COALESCE({}, {})".format, looked_up, outputs)) or looked_up
    texts, joins, reason_outputs = reasons.looked_up(model, columns, reason_numbers)
    working = ", ".join(name for step in plan.steps.values() for name in step)
    return named + texts, dialect.last_select.format(
        outputs=_named(outputs + reason_outputs, names), tables=tables + joins, working=working
    )


def _named(outputs: list[str], names: list[str]) -> str:
    return listed([f"{output} AS {name}" for output, name in zip(outputs, names, strict=True)])


def _leaf_outputs(model: Lowered, columns: Columns) -> dict[str, list[str]]:
    """Make the table of literals that holds each leaf's number and outputs, column by column."""
    dialect = columns.dialect
    leaves = range(model.graph.n_leaves)
    cells = [list(map(dialect.amount, values)) for values in model.graph.values[leaves].T.tolist()]
    if model.classes:
        labels = [dialect.label(model.classes[model.graph.leaf_classes[leaf]]) for leaf in leaves]
        cells = [labels, *cells[: len(model.classes)]]
    cells += [list(map(str, numbers)) for numbers in model.reasons.by_leaf]
    wanted = ["number", "prediction", *model.probability_names, *model.reasons.names]
    names = [columns.fresh(f"leaf {name}") for name in wanted]
    return dict(zip(names, [[str(leaf + 1) for leaf in leaves], *cells], strict=True))


def _one_path(model: Lowered, columns: Columns) -> Plan:
    """Plan a tree or rule list in which every row reaches exactly one leaf."""
    leaf = columns.fresh("leaf", "INTEGER")
    steps = {"hedgerow_leaves": {leaf: one_path.leaf_case(model.graph, columns)}}
    if not model.graph.formulas:
        return Plan(steps, key=leaf)
    number = columns.fresh("prediction")
    steps["hedgerow_formulas"] = {number: one_path.formula_case(model.graph, columns, leaf)}
    return Plan(steps, [number, leaf])


def _spreading(model: Lowered, columns: Columns) -> Plan:
    """Plan a tree that shares rows out. A row that goes whole to one leaf skips the sums."""
    plan = _deciding(model, columns)
    whole = columns.fresh("whole", "INTEGER")
    is_shared = f"{whole} IS NULL" + (f" AND {columns.readable} = 1" if columns.readable else "")
    sums = [*spreading.probabilities(model, columns), spreading.largest_leaf(model, columns)]
    steps = {
        "hedgerow_whole_rows": {whole: one_path.whole_row_case(model.graph, columns)},
        "hedgerow_shares": {
            name: f"CASE WHEN {is_shared} THEN\n  {total}\nEND"
            for name, total in zip(plan.results[1:], sums, strict=True)
        },
    }
    return Plan(steps | plan.steps, plan.results, whole)


def _by_levels(
    model: Lowered, columns: Columns, source: str, names: list[str]
) -> tuple[list[str], str]:
    """Do as ``select`` does for a large tree that shares rows out, with a join for each level."""
    dialect = columns.dialect
    plan = _deciding(model, columns)
    named = [
        dialect.table(*table, dialect.materialized)
        for table in levels.tables(model, columns).items()
    ]
    walk = levels.walk(model.graph, columns, source, plan.results[1:])
    named += [f"{name} AS {dialect.materialized}({body})" for name, body in walk.items()]
    named += chain(columns, "hedgerow_shares", plan).named
    outputs = _named([_label(model, columns, plan.results[0]), *plan.results[1:]], names)
    matches = "\n  AND ".join(f"s.v{at} = {key}" for at, key in enumerate(levels.keys(columns)))
    joined = f"{source} t LEFT JOIN hedgerow_choices s\n  ON {matches}"
    return named, f"SELECT t.*,\n  {outputs}\nFROM {joined}"


def _deciding(model: Lowered, columns: Columns) -> Plan:
    """Plan the steps from probabilities to a class.

    The results are the class's position, the probabilities and the leaf. The caller must compute
    all but the first in an earlier step.
    """
    dialect = columns.dialect
    decision = model.decision
    leaf = columns.fresh("leaf", "INTEGER")
    choice = columns.fresh("choice", "INTEGER")
    scores = shares = list(map(columns.fresh, model.probability_names))
    steps: dict[str, Step] = {}
    payoffs = [
        " + ".join(map("{} * {}".format, shares, map(dialect.amount, own)))
        for own in decision.payoffs.T.tolist()
    ]
    if payoffs:
        scores = [columns.fresh(f"payoff{position + 1}") for position in range(len(payoffs))]
        steps["hedgerow_payoffs"] = dict(zip(scores, payoffs, strict=True))
    best = dialect.greatest(scores)
    margin = dialect.amount(decision.tolerance)
    if payoffs:
        margin += f" * ABS({best})"
    enough = f"{best} - {margin}"
    arms = [f"\n  WHEN {scores[at]} >= {enough} THEN {at}" for at in decision.preference]
    steps["hedgerow_choices"] = {choice: f"CASE{''.join(arms)}\nEND"}
    return Plan(steps, [choice, *shares, leaf])


def _label(model: Lowered, columns: Columns, choice: str) -> str:
    """Write the CASE that turns a class's position, ``choice``, into its label."""
    labels = map(columns.dialect.label, model.classes)
    return f"CASE {choice} {' '.join(f'WHEN {at} THEN {own}' for at, own in enumerate(labels))} END"
