"""A model as one SELECT, in steps: read the inputs, find the leaf, give its answers.

A step names some working values. Dialects differ in how the next step can use them without their
showing in the result:

chain
    Each step is a named subquery, and the last SELECT leaves the working values out if it can.
lateral
    The steps, one within another, are joined laterally to the table.
subquery
    SQLite has neither. The steps are a correlated subquery, which ``json_each`` joins to the table.
"""

from dataclasses import dataclass, field

from hedgerow.export.lowered import Lowered
from hedgerow.export.targets.base import Request
from hedgerow.export.targets.sql import levels, one_path, spreading
from hedgerow.export.targets.sql.columns import Columns, Step
from hedgerow.export.targets.sql.dialects import SqlDialect

_MOST_LEAVES, _MOST_LEVELS = 400, 100
"""A tree that shares rows out is walked level by level if it has more leaves, in fewer levels."""


@dataclass
class _QueryPlan:
    steps: dict[str, Step]
    results: list[str]
    """The working values that the outputs use. The last is the leaf's number."""
    outputs: list[str]
    """The prediction and the probabilities, with ``{0}`` for the first result, and so on."""
    answers: dict[str, list[str]] = field(default_factory=dict)
    """The columns of a table that is joined on the leaf's number, which is its first."""


def select(
    request: Request, dialect: SqlDialect, source: str, names: list[str]
) -> tuple[list[str], str]:
    """The named subqueries and the SELECT that score ``source``, with these names for outputs."""
    columns = Columns(request, dialect)
    model = request.model
    is_large = model.spreads and model.n_leaves > _MOST_LEAVES and dialect.compiles
    if is_large and levels.depth_of(model) < _MOST_LEVELS:
        return _by_levels(model, columns, source, names)
    plan = (_spreading if model.spreads else _one_path)(model, columns)
    steps = {"hedgerow_inputs": columns.step()} if columns.inputs else {}
    steps |= plan.steps
    layout = {"chain": _chain, "lateral": _lateral, "subquery": _subquery}[dialect.layout]
    named, kept, tables, results = layout(dialect, source, steps, plan.results)
    outputs = [output.format(*results) for output in plan.outputs] + results[-1:]
    if plan.answers:
        named.append(table_of(dialect, "hedgerow_answers", plan.answers))
        tables += f"\nLEFT JOIN hedgerow_answers a ON a.{next(iter(plan.answers))} = {results[-1]}"
    listed = [f"{output} AS {name}" for output, name in zip(outputs, names, strict=True)]
    return named, f"SELECT {_listed([kept, *listed])}\nFROM {tables}"


def statement(named: list[str], body: str) -> str:
    return ("WITH " + ",\n".join(named) + "\n" if named else "") + body + "\n"


def table_of(dialect: SqlDialect, name: str, columns: dict[str, list[str]], hint: str = "") -> str:
    """A named subquery that holds these literals."""
    lines = [", ".join(row) for row in zip(*columns.values(), strict=True)]
    if dialect.has_values:  # SQLite misjudges the size of one very long list, and builds no index
        size = max(150, len(lines) // 400 + 1) if dialect.layout == "subquery" else len(lines)
        lists = [
            "VALUES\n  " + _listed([f"({line})" for line in lines[at : at + size]])
            for at in range(0, len(lines), size)
        ]
        parts = [f"SELECT * FROM ({part}) v" for part in lists] if lists[1:] else lists
        return f"{name} ({', '.join(columns)}) AS {hint}(" + "\n  UNION ALL ".join(parts) + "\n)"
    lines[0] = ", ".join(f"{cells[0]} AS {column}" for column, cells in columns.items())
    selects = [f"SELECT {line}{dialect.no_table}" for line in lines]
    return f"{name} AS (\n  " + "\n  UNION ALL ".join(selects) + "\n)"


def _one_path(model: Lowered, columns: Columns) -> _QueryPlan:
    dialect, leaf = columns.dialect, columns.fresh("leaf")
    steps = {"hedgerow_leaves": {leaf: one_path.leaf_case(model, columns)}}
    if model.formulas:
        number = columns.fresh("prediction")
        steps["hedgerow_formulas"] = {number: one_path.formula_case(model, columns, leaf)}
        return _QueryPlan(steps, [number, leaf], ["{0}"])
    answers = {columns.fresh("number"): [str(leaf + 1) for leaf in range(model.n_leaves)]}
    if model.classes:
        labels = [dialect.label(model.classes[output]) for output in model.outputs]
        answers[columns.fresh("prediction")] = labels
    for position, values in enumerate(model.answers.T[: len(model.classes) or 1].tolist(), 1):
        name = columns.fresh(f"p{position}" if model.classes else "prediction")
        answers[name] = list(map(dialect.amount, values))
    return _QueryPlan(steps, [leaf], [f"a.{name}" for name in answers][1:], answers)


def _by_levels(
    model: Lowered, columns: Columns, source: str, names: list[str]
) -> tuple[list[str], str]:
    dialect, plan = columns.dialect, _deciding(model, columns)
    named = [
        table_of(dialect, *table, dialect.materialized)
        for table in levels.tables(model, columns).items()
    ]
    walk = levels.walk(model, columns, source, plan.results[1:])
    named += [f"{name} AS {dialect.materialized}({body})" for name, body in walk.items()]
    named += _chain(dialect, "hedgerow_shares", plan.steps, plan.results)[0]
    outputs = [output.format(*plan.results) for output in plan.outputs] + plan.results[-1:]
    listed = [f"{output} AS {name}" for output, name in zip(outputs, names, strict=True)]
    matches = "\n  AND ".join(f"s.v{at} = {key}" for at, key in enumerate(levels.keys(columns)))
    joined = f"{source} t LEFT JOIN hedgerow_choices s\n  ON {matches}"
    return named, f"SELECT {_listed(['t.*', *listed])}\nFROM {joined}"


def _spreading(model: Lowered, columns: Columns) -> _QueryPlan:
    plan = _deciding(model, columns)
    sums = [*spreading.probabilities(model, columns), spreading.largest_leaf(model, columns)]
    if columns.readable:
        sums = [f"{total} * {columns.readable}" for total in sums]
    plan.steps = {"hedgerow_shares": dict(zip(plan.results[1:], sums, strict=True))} | plan.steps
    return plan


def _deciding(model: Lowered, columns: Columns) -> _QueryPlan:
    """The steps from probabilities to a class. Its other results come from an earlier step."""
    dialect, leaf, choice = columns.dialect, columns.fresh("leaf"), columns.fresh("choice")
    scores = shares = [columns.fresh(f"p{position + 1}") for position in range(len(model.classes))]
    steps: dict[str, Step] = {}
    if len(model.payoffs):
        steps["hedgerow_payoffs"] = {
            columns.fresh(f"payoff{position}"): " + ".join(
                map("{} * {}".format, shares, map(dialect.amount, payoffs))
            )
            for position, payoffs in enumerate(model.payoffs.T.tolist(), 1)
        }
        scores = list(steps["hedgerow_payoffs"])
    enough = f"{dialect.greatest(scores)} - {dialect.amount(1e-6)}"
    arms = [f"\n  WHEN {scores[at]} >= {enough} THEN {at}" for at in model.preference]
    steps["hedgerow_choices"] = {choice: f"CASE{''.join(arms)}\nEND"}
    labels = " ".join(
        f"WHEN {position} THEN {dialect.label(label)}".replace("{", "{{").replace("}", "}}")
        for position, label in enumerate(model.classes)
    )
    outputs = [f"CASE {{0}} {labels} END", *(f"{{{at + 1}}}" for at in range(len(shares)))]
    return _QueryPlan(steps, [choice, *shares, leaf], outputs)


_Layout = tuple[list[str], str, str, list[str]]
"""Named subqueries, the table's own columns, the FROM clause, and how to refer to each result."""


def _listed(items: list[str]) -> str:
    return ",\n  ".join(items)


def _step(step: Step, kept: str, rest: str) -> str:
    items = _listed([f"{value} AS {name}" for name, value in step.items()])
    return f"SELECT{kept}\n  {items}\n{rest.strip()}"


def _chain(dialect: SqlDialect, source: str, steps: dict[str, Step], results: list[str]) -> _Layout:
    named = []
    for name, step in steps.items():
        named.append(f"{name} AS ({_step(step, ' t.*,', f'FROM {source} t {dialect.barrier}')})")
        source = name
    working = ", ".join(name for step in steps.values() for name in step)
    kept = f"t.* {dialect.hides} ({working})" if dialect.hides else "t.*"
    return named, kept, f"{source} t", results


def _lateral(
    dialect: SqlDialect, source: str, steps: dict[str, Step], results: list[str]
) -> _Layout:
    kept, rest = "", dialect.no_table
    for name, step in steps.items():
        inner = _step(step, kept, f"{rest} {dialect.barrier}")
        kept, rest = f" {name}.*,", f"FROM ({inner}) {name}"
    return [], "t.*", f"{source} t\n{dialect.lateral.format(inner)} s", results


def _subquery(
    dialect: SqlDialect, source: str, steps: dict[str, Step], results: list[str]
) -> _Layout:
    named, last = [], ""
    for name, step in steps.items():
        body = _step(step, " *,", f"FROM {last} {dialect.barrier}") if last else _step(step, "", "")
        named.append(f"{name} AS ({body})")
        last = name
    packed, unpacked = results[0], ["s.value"]
    if results[1:]:
        packed = f"JSON_ARRAY(JSON_ARRAY({', '.join(results)}))"
        unpacked = [f"JSON_EXTRACT(s.value, '$[{at}]')" for at in range(len(results))]
    inner = statement(named, f"SELECT {packed} FROM {last}")
    return [], "t.*", f"{source} t LEFT JOIN JSON_EACH((\n{inner})) s", unpacked
