"""A model as one SELECT, in steps: read the inputs, find the leaf, give its answers."""

import math

from hedgerow.export.lowered import Lowered
from hedgerow.export.targets.base import Request
from hedgerow.export.targets.sql import levels, one_path, spreading
from hedgerow.export.targets.sql.columns import Columns, Step
from hedgerow.export.targets.sql.layouts import LAYOUTS, Plan, chain, listed
from hedgerow.export.targets.sql.limits import check_select_list

_MOST_LEAVES, _MOST_LEVELS = 400, 100
"""A tree that shares rows out is walked level by level if it has more leaves, in fewer levels."""


def select(
    request: Request, columns: Columns, source: str, names: list[str]
) -> tuple[list[str], str]:
    """The named subqueries and the SELECT that score ``source``, with these names for outputs."""
    model, dialect = request.model, columns.dialect
    is_large = model.spreads and model.n_leaves > _MOST_LEAVES and dialect.walks_levels
    if is_large and levels.depth_of(model) < _MOST_LEVELS:
        return _by_levels(model, columns, source, names)
    plan = (_spreading if model.spreads else _one_path)(model, columns)
    if columns.inputs:
        plan.steps = {"hedgerow_inputs": columns.step()} | plan.steps
    if math.isfinite(dialect.longest_select_list):
        for step in plan.steps.values():
            check_select_list(dialect, list(step.values()))
    named, tables, outputs, key = LAYOUTS[dialect.layout](columns, source, plan)
    named = [*columns.named(), *named]
    if model.spreads:
        outputs = [_label(model, columns, outputs[0]), *outputs[1:]]
    if plan.key:
        answers = _answers(model, columns)
        named.append(dialect.table("hedgerow_answers", answers))
        number, *others = (f"a.{name}" for name in answers)
        tables += f"\nLEFT JOIN hedgerow_answers a ON {number} = {key}"
        looked_up = [*others, number]
        outputs = list(map("COALESCE({}, {})".format, looked_up, outputs)) or looked_up
    working = ", ".join(name for step in plan.steps.values() for name in step)
    return named, dialect.last_select.format(
        outputs=_named(outputs, names), tables=tables, working=working
    )


def _named(outputs: list[str], names: list[str]) -> str:
    return listed([f"{output} AS {name}" for output, name in zip(outputs, names, strict=True)])


def _answers(model: Lowered, columns: Columns) -> dict[str, list[str]]:
    """Each leaf's number, and then its outputs."""
    dialect, leaves = columns.dialect, range(model.n_leaves)
    cells = [list(map(dialect.amount, values)) for values in model.answers[leaves].T.tolist()]
    if model.classes:
        labels = [dialect.label(model.classes[model.outputs[leaf]]) for leaf in leaves]
        cells = [labels, *cells[: len(model.classes)]]
    names = [columns.fresh(f"leaf {name}") for name in ("number", *model.output_names[:-1])]
    return dict(zip(names, [[str(leaf + 1) for leaf in leaves], *cells], strict=True))


def _one_path(model: Lowered, columns: Columns) -> Plan:
    leaf = columns.fresh("leaf", "INTEGER")
    steps = {"hedgerow_leaves": {leaf: one_path.leaf_case(model, columns)}}
    if not model.formulas:
        return Plan(steps, key=leaf)
    number = columns.fresh("prediction")
    steps["hedgerow_formulas"] = {number: one_path.formula_case(model, columns, leaf)}
    return Plan(steps, [number, leaf])


def _spreading(model: Lowered, columns: Columns) -> Plan:
    """Most rows go whole to one leaf, and need no sums."""
    plan, whole = _deciding(model, columns), columns.fresh("whole", "INTEGER")
    is_shared = f"{whole} IS NULL" + (f" AND {columns.readable} = 1" if columns.readable else "")
    sums = [*spreading.probabilities(model, columns), spreading.largest_leaf(model, columns)]
    steps = {
        "hedgerow_whole_rows": {whole: one_path.whole_row_case(model, columns)},
        "hedgerow_shares": {
            name: f"CASE WHEN {is_shared} THEN\n  {total}\nEND"
            for name, total in zip(plan.results[1:], sums, strict=True)
        },
    }
    return Plan(steps | plan.steps, plan.results, whole)


def _by_levels(
    model: Lowered, columns: Columns, source: str, names: list[str]
) -> tuple[list[str], str]:
    dialect, plan = columns.dialect, _deciding(model, columns)
    named = [
        dialect.table(*table, dialect.materialized)
        for table in levels.tables(model, columns).items()
    ]
    walk = levels.walk(model, columns, source, plan.results[1:])
    named += [f"{name} AS {dialect.materialized}({body})" for name, body in walk.items()]
    named += chain(columns, "hedgerow_shares", plan).named
    outputs = _named([_label(model, columns, plan.results[0]), *plan.results[1:]], names)
    matches = "\n  AND ".join(f"s.v{at} = {key}" for at, key in enumerate(levels.keys(columns)))
    joined = f"{source} t LEFT JOIN hedgerow_choices s\n  ON {matches}"
    return named, f"SELECT t.*,\n  {outputs}\nFROM {joined}"


def _deciding(model: Lowered, columns: Columns) -> Plan:
    """The steps from probabilities to a class. The other results come from an earlier step."""
    dialect = columns.dialect
    leaf, choice = columns.fresh("leaf", "INTEGER"), columns.fresh("choice", "INTEGER")
    scores = shares = list(map(columns.fresh, model.output_names[1:-1]))
    steps: dict[str, Step] = {}
    if len(model.payoffs):
        steps["hedgerow_payoffs"] = {
            columns.fresh(f"payoff{position}"): " + ".join(
                map("{} * {}".format, shares, map(dialect.amount, payoffs))
            )
            for position, payoffs in enumerate(model.payoffs.T.tolist(), 1)
        }
        scores = list(steps["hedgerow_payoffs"])
    best, margin = dialect.greatest(scores), dialect.amount(model.tolerance)
    if len(model.payoffs):
        margin += f" * ABS({best})"
    enough = f"{best} - {margin}"
    arms = [f"\n  WHEN {scores[at]} >= {enough} THEN {at}" for at in model.preference]
    steps["hedgerow_choices"] = {choice: f"CASE{''.join(arms)}\nEND"}
    return Plan(steps, [choice, *shares, leaf])


def _label(model: Lowered, columns: Columns, choice: str) -> str:
    labels = map(columns.dialect.label, model.classes)
    return f"CASE {choice} {' '.join(f'WHEN {at} THEN {own}' for at, own in enumerate(labels))} END"
