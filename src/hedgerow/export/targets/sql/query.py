"""A model as one SELECT.

Each different combination of inputs is scored once and joined back to the table. A CASE, which a
person can read against the printed model, takes it as far as it can go without a missing value.
From there a recursive walk over a table of the tree's steps shares it out among the leaves.
"""

import csv
import math

from hedgerow.errors import HedgerowError, needs, quote
from hedgerow.export.inputs import Input
from hedgerow.export.lowered import FORK, GraphNode, Lowered
from hedgerow.export.targets.sql import values as sql
from hedgerow.export.targets.sql.values import DOUBLE, NULL_CODE
from hedgerow.io.cells import as_text
from hedgerow.schema import printable
from hedgerow.tree import Condition

OWN_DIALECTS = ("sqlite", "duckdb", "postgres")
"""Written directly, and tested. sqlglot translates the DuckDB form into any other."""

MOST_COLUMNS, MOST_CLASSES = 400, 200
"""Beyond these, SQLite's and PostgreSQL's own limits on expressions and columns come near."""

_CASE_DEPTH, _CASE_TESTS = 12, 400
"""SQLite cannot parse a much deeper CASE, and PostgreSQL is slow to compile a much larger one."""


def sql_source(model: Lowered, table: str, dialect: str) -> str:
    if len(model.inputs) > MOST_COLUMNS or len(model.classes) > MOST_CLASSES:
        raise HedgerowError(
            f"SQL is limited to {MOST_COLUMNS} columns and {MOST_CLASSES} classes, and this model "
            f"uses {len(model.inputs)} and {len(model.classes)}. Choose another target."
        )
    dialect = {"postgresql": "postgres"}.get(dialect.lower(), dialect.lower())
    if dialect in OWN_DIALECTS:
        return _query(model, table, dialect)
    sqlglot = needs("sqlglot", "export")
    if sqlglot.Dialect.get(dialect) is None:
        raise HedgerowError(f"sqlglot knows no SQL dialect called {quote(dialect)}.")
    try:
        query, level = _query(model, table, "duckdb"), sqlglot.ErrorLevel.RAISE
        return (
            sqlglot.transpile(query, read="duckdb", write=dialect, unsupported_level=level)[0]
            + "\n"
        )
    except sqlglot.errors.SqlglotError as error:
        raise HedgerowError(f"This model cannot be written in {dialect}: {error}") from None


def _query(model: Lowered, table: str, dialect: str) -> str:
    source = ".".join(map(sql.name, next(csv.reader([table or "."], delimiter="."))))
    cleaned = [sql.cleaned(item, f"t.{sql.name(item.name)}", dialect) for item in model.inputs]
    keys = [f"v{position}" for position in range(len(model.inputs))] or ["v0"]
    codes = [sql.coded(item, f"i.{sql.name(item.name)}") for item in model.inputs] or ["0"]
    selected = [
        f"{value} AS {sql.name(item.name)}"
        for value, item in zip(cleaned, model.inputs, strict=True)
    ]
    case = _rules_case(model) if model.premises else _tree_case(model)
    sums = [f"s{position}" for position in range(model.answers.shape[1])]
    answers = [
        (sql.text(_node_name(model, ~answer)), *map(_amount, line))
        for answer, line in enumerate(model.answers.tolist())
    ]
    distinct = _listed(selected or ["0 AS nothing"])
    starts = [f"{case} AS node", *map("{} AS {}".format, codes, keys)]
    walked = [f"w.{key}" for key in keys]
    totals = [f"SUM(w.weight * CAST(a.{part} AS {DOUBLE})) AS {part}" for part in sums]
    parts = {
        "hedgerow_inputs": f"SELECT DISTINCT\n{distinct}\n  FROM {source} AS t",
        "hedgerow_start": f"SELECT\n{_listed(starts)}\n  FROM hedgerow_inputs AS i",
        f"hedgerow_answers (node, {', '.join(sums)})": _values(answers, dialect),
        **_walk(model, keys, dialect),
        "hedgerow_sums": (
            f"SELECT\n{_listed(walked + totals)}\n"
            "  FROM hedgerow_walk AS w JOIN hedgerow_answers AS a ON a.node = w.node\n"
            f"  GROUP BY {', '.join(walked)}"
        ),
    }
    outputs = ["t.*", f"{_decision(model)} AS prediction"]
    outputs += [
        f"s.s{position} AS {sql.name(f'p_{as_text(label)}')}"
        for position, label in enumerate(model.classes)
    ]
    matches = [
        f"s.{key} = {sql.coded(item, value)}"
        for key, item, value in zip(keys, model.inputs, cleaned, strict=False)
    ]
    if dialect == "sqlite":  # it would read a bad cell as 0 or NULL, where others stop
        matches += [
            sql.readable(item, f"t.{sql.name(item.name)}")
            for item in model.inputs
            if not item.column.categories
        ]
    return (
        f"WITH{' RECURSIVE' * _walks(model)}\n"
        + ",\n".join(f"{name} AS (\n  {body}\n)" for name, body in parts.items())
        + f"\nSELECT\n{_listed(outputs, 2)}\nFROM {source} AS t\n"
        + "LEFT JOIN hedgerow_sums AS s\n  ON "
        + "\n  AND ".join(matches or ["s.v0 = 0"])
        + "\n"
    )


def _listed(items: list[str], indent: int = 4) -> str:
    return ",\n".join(" " * indent + item for item in items)


def _values(rows: list[tuple[str, ...]], dialect: str) -> str:
    """SQLite misjudges the size of one very long list, and then builds no index on it."""
    lines, size = [f"({', '.join(row)})" for row in rows], max(150, len(rows) // 400 + 1)
    lists = [
        "VALUES\n" + _listed(lines[start : start + size]) for start in range(0, len(lines), size)
    ]
    if dialect == "duckdb":  # other dialects are translated from it, and some need the names
        names = ", ".join(f"c{position}" for position in range(len(rows[0])))
        return "\n  UNION ALL ".join(
            f"SELECT {names} FROM ({part}) AS v ({names})" for part in lists
        )
    return (
        lists[0]
        if len(lists) == 1
        else "\n  UNION ALL ".join(f"SELECT * FROM ({part}) AS v" for part in lists)
    )


def _amount(value: float) -> str:
    """A share or probability, whose last bit does not matter."""
    return repr(value) if "e" in repr(value) else f"{value!r}e0"


def _node_name(model: Lowered, target: int) -> str:
    if target >= 0:
        return f"{'fork' if model.nodes[target].input == FORK else 'split'} {target // 2 + 1}"
    answer = printable(as_text(model.classes[model.outputs[~target]]))[:40]
    return f"{'rule' if model.premises else 'leaf'} {~target + 1}: {answer}"


def _walks(model: Lowered) -> bool:
    return bool(model.nodes) and not model.premises


def _walk(model: Lowered, keys: list[str], dialect: str) -> dict[str, str]:
    heading = f"hedgerow_walk (node, weight, {', '.join(keys)})"
    first = f"SELECT node, CAST(1 AS {DOUBLE}), {', '.join(keys)} FROM hedgerow_start"
    if not _walks(model):
        return {heading: first}
    steps: list[tuple[str, ...]] = []
    for index, node in enumerate(model.nodes):
        # An infinite limit is written as a missing value's code, so `on_missing` tells them apart.
        ranges = [(-math.inf, math.inf, share, to, 0) for share, to in node.steps]
        if node.input != FORK:
            lows = [-math.inf, *(limit for limit, _ in node.steps)]
            ranges = [
                (low, high, 1.0, to, 0) for low, (high, to) in zip(lows, node.steps, strict=False)
            ]
            ranges.append((-math.inf, math.inf, 1.0, node.on_missing, 1))
        for low, high, share, to, missing in ranges:
            positions = (sql.text(_node_name(model, index)), sql.text(_node_name(model, to)))
            steps.append(
                (
                    *positions,
                    str(node.input),
                    str(missing),
                    sql.number(low),
                    sql.number(high),
                    _amount(share),
                )
            )
    arms = " ".join(f"WHEN {position} THEN w.{key}" for position, key in enumerate(keys))
    value = f"CASE s.input {arms} ELSE 0 END"
    walked = ", ".join(f"w.{key}" for key in keys)
    return {
        "hedgerow_steps (node, target, input, on_missing, above, up_to, part)": _values(
            steps, dialect
        ),
        heading: (
            f"{first}\n  UNION ALL\n"
            f"  SELECT s.target, w.weight * CAST(s.part AS {DOUBLE}), {walked}\n"
            "  FROM hedgerow_walk AS w JOIN hedgerow_steps AS s ON s.node = w.node\n"
            f"  WHERE CASE\n    WHEN {value} = {NULL_CODE} THEN s.on_missing\n"
            f"    WHEN {value} <= CAST(s.above AS {DOUBLE}) THEN 0\n"
            f"    WHEN {value} <= CAST(s.up_to AS {DOUBLE}) THEN 1 - s.on_missing\n  END = 1"
        ),
    }


def _decision(model: Lowered) -> str:
    """The first preferred class that no later one beats by more than rounding."""
    first = model.answers.shape[1] - len(model.classes)
    arms = ["\n    WHEN s.s0 IS NULL THEN NULL"]
    for turn, position in enumerate(model.preference[:-1]):
        holds = " AND ".join(
            f"s.s{first + position} >= s.s{first + other} - 1e-6"
            for other in model.preference[turn + 1 :]
        )
        arms.append(f"\n    WHEN {holds} THEN {sql.label(model.classes[position])}")
    last = sql.label(model.classes[model.preference[-1]])
    return f"CASE{''.join(arms)}\n    ELSE {last}\n  END"


def _among(item: Input, codes: list[int]) -> str:
    texts = [sql.text(as_text(item.column.categories[code])) for code in codes]
    return f"= {texts[0]}" if len(texts) == 1 else f"IN ({', '.join(texts)})"


def _bound(item: Input, operator: str, limit: float) -> str:
    remark = f" /* {item.column.text(limit)} */" if item.column.is_temporal else ""
    return f"i.{sql.name(item.name)} {operator} {sql.number(limit)}{remark}"


def _arms(item: Input, node: GraphNode) -> list[tuple[str, int]]:
    """Each condition of a split and where it leads. The last has none: it is the ELSE."""
    cell = f"i.{sql.name(item.name)}"
    if not item.column.categories and len(node.steps) == 2:
        (limit, left), (_, right) = node.steps
        return [
            (_bound(item, "<=", limit), left),
            (_bound(item, ">", limit), right),
            ("", node.on_missing),
        ]
    otherwise, low, codes = node.steps[-1][1], 0, dict[int, list[int]]()
    for limit, to in node.steps[:-1]:
        if to != otherwise:
            codes.setdefault(to, []).extend(range(low, int(limit) + 1))
        low = int(limit) + 1
    arms = [(f"{cell} {_among(item, listed)}", to) for to, listed in codes.items()]
    return [
        *arms,
        *[(f"{cell} IS NOT NULL", otherwise)] * (otherwise != node.on_missing),
        ("", node.on_missing),
    ]


def _tree_case(model: Lowered) -> str:
    def case(target: int, depth: int) -> str:
        # Splits are in breadth-first order, so the first of them are the top of the tree.
        if (
            not 0 <= target < 2 * _CASE_TESTS
            or model.nodes[target].input == FORK
            or depth == _CASE_DEPTH
        ):
            return sql.text(_node_name(model, target))
        node, margin = model.nodes[target], "\n" + "  " * (depth + 2)
        arms = (
            f"{margin}  {f'WHEN {condition} THEN' if condition else 'ELSE'} {case(to, depth + 1)}"
            for condition, to in _arms(model.inputs[node.input], node)
        )
        return f"CASE{''.join(arms)}{margin}END"

    return case(model.start, 0)


def _rules_case(model: Lowered) -> str:
    inputs = {item.name: item for item in model.inputs}

    def holds(part: Condition) -> str:
        item, cell = inputs[part.column], f"i.{sql.name(part.column)}"
        if part.takes_no_value:
            return f"{cell} IS NULL"
        if part.operator == "is not missing" and (part.codes is None or part.or_unseen):
            return f"{cell} IS NOT NULL"
        if part.codes is not None:
            options = [f"{cell} {_among(item, list(part.codes))}"]
            options += [f"{cell} = {sql.unseen_text(item)}"] * part.or_unseen
        else:
            bounds = ((">", part.above), ("<=", part.up_to))
            options = [
                " AND ".join(_bound(item, *bound) for bound in bounds if math.isfinite(bound[1]))
            ]
        options += [f"{cell} IS NULL"] * part.or_gap
        return f"({' OR '.join(options)})" if len(options) > 1 else options[0]

    positions = [sql.text(_node_name(model, ~number)) for number in range(len(model.premises))]
    arms = [
        f"\n      WHEN {' AND '.join(map(holds, premise))} THEN {position}"
        for premise, position in zip(model.premises[:-1], positions, strict=False)
    ]
    return f"CASE{''.join(arms)}\n      ELSE {positions[-1]}\n    END" if arms else positions[-1]
