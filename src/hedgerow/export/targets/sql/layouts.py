"""The ways to join a query's steps so that their working values do not show in the result.

chain
    Each step is a named subquery, and the last SELECT leaves the working values out if it can.
apply
    Each step is a subquery of one row, which ``CROSS APPLY`` joins to the table.
lateral
    The chain of steps is one lateral subquery. PostgreSQL would count each use of a value from
    another such subquery toward its limit on columns.
json_table
    MariaDB has no lateral subqueries. Each step is a JSON object that ``JSON_TABLE`` joins.
json_each
    SQLite has neither. The steps are a correlated subquery, which ``JSON_EACH`` joins to the table.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from hedgerow.export.targets.sql.columns import Columns, Step, wrapped

_COMMENTS = {
    "hedgerow_inputs": "Each input as the model reads it. NULL is a missing value.",
    "hedgerow_leaves": "The first arm that a row meets gives its leaf or rule.",
    "hedgerow_formulas": "Each leaf's formula, with inputs and answer kept in the training range.",
    "hedgerow_card": "The card's base, and from each group the first line that a row meets.",
    "hedgerow_ranks": "The rank of each group's line: 0 is the furthest above its group's mean.",
    "hedgerow_offsets": "A line is no reason if a pair with its column takes back what it adds.",
    "hedgerow_reason": "The lowest rank that is left. Its text, if any, is in hedgerow_reasons.",
    "hedgerow_whole_rows": "The leaf of a row that has every value on its way down.",
    "hedgerow_shares": "Any other row is shared among branches. Its leaf has the largest share, "
    "found as the\n-- least sum of scaled negative logarithms, whose last digits are the leaf.",
    "hedgerow_payoffs": "The expected payoff of answering each class.",
    "hedgerow_choices": "The best class. The first arm wins a tie.",
}


@dataclass
class Plan:
    """What a query computes, in steps."""

    steps: dict[str, Step]
    results: list[str] = field(default_factory=list)
    """The working values that the outputs use."""
    key: str = ""
    """The working value that holds a leaf's number, if outputs are looked up by that number."""


class Layout(NamedTuple):
    """A plan as the clauses of a query."""

    named: list[str]
    """The named subqueries."""
    tables: str
    """The FROM clause, in which the table's own columns are among those of ``t``."""
    results: list[str]
    """The expression that refers to each of the plan's results."""
    key: str


def listed(items: list[str]) -> str:
    return ",\n  ".join(items)


def statement(named: list[str], body: str) -> str:
    return ("WITH\n" + ",\n".join(named) + "\n" if named else "") + body + "\n"


def _commented(step_name: str, text: str) -> str:
    """Put a step's comment above its text. Steps that differ only by a number share one."""
    return f"-- {_COMMENTS[step_name.rstrip('_0123456789')]}\n{text}"


def _select(step: Step, kept: str, rest: str) -> str:
    items = listed([f"{value} AS {name}" for name, value in step.items()])
    return f"SELECT{kept}\n  {items}\n{rest.strip()}"


def chain(columns: Columns, source: str, plan: Plan) -> Layout:
    named = []
    for name, step in plan.steps.items():
        body = _select(step, " t.*,", f"FROM {source} t {columns.dialect.barrier}")
        named.append(_commented(name, f"{name} AS ({body})"))
        source = name
    return Layout(named, f"{source} t", plan.results, plan.key)


def _apply(columns: Columns, source: str, plan: Plan) -> Layout:
    tables = [f"{source} t"]
    for name, step in plan.steps.items():
        body = _select(step, "", columns.dialect.no_table)
        tables.append(_commented(name, f"CROSS APPLY ({body}) {name}"))
    return Layout([], "\n".join(tables), plan.results, plan.key)


def _for_one_row(columns: Columns, plan: Plan, wanted: str) -> str:
    """Write the chain of steps as a correlated subquery, which selects ``wanted`` for one row."""
    named = []
    kept = source = ""
    for name, step in plan.steps.items():
        body = _select(step, kept, f"{source} {columns.dialect.barrier}")
        named.append(_commented(name, f"{name} AS ({body})"))
        kept = " *,"
        source = f"FROM {name}"
    return statement(named, f"SELECT {wanted} {source}")


def _lateral(columns: Columns, source: str, plan: Plan) -> Layout:
    inner = _for_one_row(columns, plan, "*")
    return Layout([], f"{source} t CROSS JOIN LATERAL ({inner}) s", plan.results, plan.key)


def _json_table(columns: Columns, source: str, plan: Plan) -> Layout:
    tables = [f"{source} t"]
    for name, step in plan.steps.items():
        values = listed([f"'{working}', {value}" for working, value in step.items()])
        paths = [f"{own} {columns.types.get(own, 'DOUBLE')} PATH '$.{own}'" for own in step]
        table = f"JSON_TABLE(JSON_OBJECT(\n  {values}\n), '$' COLUMNS ({wrapped(paths, ',')}))"
        tables.append(_commented(name, f"CROSS JOIN {table} {name}"))
    return Layout([], "\n".join(tables), plan.results, plan.key)


def _json_each(columns: Columns, source: str, plan: Plan) -> Layout:
    packed = plan.key
    if plan.results:
        packed = f"JSON_ARRAY(JSON_ARRAY({', '.join(plan.results)}))"
        packed = f"COALESCE({plan.key}, {packed})" if plan.key else packed
    inner = _for_one_row(columns, plan, packed)
    unpacked = [f"JSON_EXTRACT(s.value, '$[{at}]')" for at in range(len(plan.results))]
    return Layout([], f"{source} t LEFT JOIN JSON_EACH(({inner})) s", unpacked, "s.value")


LAYOUTS = {
    "chain": chain,
    "apply": _apply,
    "lateral": _lateral,
    "json_table": _json_table,
    "json_each": _json_each,
}
