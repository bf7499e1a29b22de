"""Refusing a model whose SQL a database would not take."""

import re

from hedgerow.errors import HedgerowError, quote
from hedgerow.export.targets.sql.dialect import SqlDialect

_TERM = re.compile(
    r"""
    (?P<comment> /\*.*?\*/ )
    | '(?:[^']|'')*'                      # text
    | \[(?:[^\]]|\]\])*\]                 # a column of the table, as SQL Server quotes it
    | \b[a-z]\w*_\b                       # a working value
    | \b[0-9][0-9.]*(?:e[-+]?[0-9]+)?     # a number
    | (?<!IS\ )(?<!NOT\ )\bNULL\b
    """,
    re.VERBOSE,
)


def check_select_list(dialect: SqlDialect, expressions: list[str]) -> None:
    """Refuse a select list with more identifiers and constants than the database allows."""
    size = sum(not term["comment"] for text in expressions for term in _TERM.finditer(text))
    if size > dialect.longest_select_list:
        raise HedgerowError(
            f"{dialect.title} takes up to {dialect.longest_select_list:,} identifiers and "
            f"constants in a select list, and this model needs {size:,}. Train a smaller model, "
            "with max_leaves or max_depth, or choose another target."
        )


def check_length(dialect: SqlDialect, query: str) -> None:
    """Refuse a query with more characters than the database allows."""
    if len(query) > dialect.longest_query:
        raise HedgerowError(
            f"{dialect.title} takes a query of up to {dialect.longest_query:,} characters, and "
            f"this model's has {len(query):,}. Train a smaller model, or choose another target."
        )


def check_distinct(dialect: SqlDialect, names: list[str]) -> None:
    """Refuse two names that differ only in case, where a result cannot have both."""
    if not dialect.needs_distinct_names:
        return
    seen = dict[str, str]()
    for name in names:
        if name.lower() in seen:
            raise HedgerowError(
                f"{dialect.title} cannot have both {quote(seen[name.lower()])} and {quote(name)} "
                "among the columns of one result. Rename that column or class."
            )
        seen[name.lower()] = name
