"""SQL that reads a table's columns as the codebook would, and that asks conditions of them."""

import math
import re
from collections.abc import Iterable

from hedgerow.errors import HedgerowError, quote
from hedgerow.export.inputs import MISSING, Input
from hedgerow.export.targets.base import Request
from hedgerow.export.targets.sql.dialects import SqlDialect
from hedgerow.io.cells import as_text
from hedgerow.tree import Condition

Step = dict[str, str]
"""Expressions by name. They may use the names of earlier steps."""


class Columns:
    """The inputs of one query, and names for its working values that no column has."""

    def __init__(self, request: Request, dialect: SqlDialect) -> None:
        self.dialect, self.inputs = dialect, request.model.inputs
        self._taken = {name.lower() for name in request.columns}
        self.names = {item.name: self.fresh(item.name) for item in self.inputs}
        guarded = any(item.column.kind in dialect.guards for item in self.inputs)
        self.readable = self.fresh("readable") if guarded else None
        """1, or NULL for a row with a cell that cannot be read."""

    def fresh(self, wanted: str) -> str:
        """A name that needs no quotes. Its last underscore keeps it from being a keyword."""
        stem = "_".join(re.findall("[a-z0-9]+", wanted.lower()))[:40]
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        name, number = f"{stem}_", 1
        while name in self._taken:
            name = f"{stem}_{(number := number + 1)}_"
        self._taken.add(name)
        return name

    def step(self) -> Step:
        """Each input as a double or as its category's own spelling, and NULL if it is missing."""
        step, guards = {}, []
        for item in self.inputs:
            cell = f"t.{self.dialect.name(item.name)}"
            read = self._category if item.column.categories else self._number
            step[self.names[item.name]] = read(item, cell)
            if guard := self.dialect.guards.get(item.column.kind):
                missing = self._is_missing_word(item, cell)
                guards.append(f"({cell} IS NULL OR {guard.format(cell)} OR {missing})")
        if self.readable:
            step[self.readable] = "CASE WHEN " + "\n  AND ".join(guards) + " THEN 1 END"
        return step

    def holds(self, condition: Condition) -> str:
        name, column, tests = self.names[condition.column], condition.feature, []
        if condition.codes is not None:
            texts = list(map(as_text, column.categories))
            met = [texts[code] for code in condition.codes]
            if not condition.or_unseen:
                tests = [self._among(name, met)] if met else []
            elif 2 * len(met) + 1 < len(texts):
                tests = [self._among(name, [*met, unseen_text(texts)])]
            elif others := sorted({*texts} - {*met}):
                tests = [self._among(name, others, "<>", "NOT IN")]
            else:
                tests = [f"{name} IS NOT NULL"]
        elif not condition.takes_no_value:
            bounds = [
                f"{name} {operator} {self.dialect.limit(limit)}"
                + (f" /* {column.text(limit)} */" if column.is_temporal else "")
                for operator, limit in ((">", condition.above), ("<=", condition.up_to))
                if math.isfinite(limit)
            ]
            tests = [" AND ".join(bounds) or f"{name} IS NOT NULL"]
        tests += [f"{name} IS NULL"] * condition.or_gap
        return f"({' OR '.join(tests)})" if tests[1:] else "".join(tests) or "1 = 0"

    def _among(self, value: str, texts: Iterable[str], one: str = "=", many: str = "IN") -> str:
        listed = list(map(self.dialect.text, texts))
        if len(listed) > self.dialect.longest_list:
            raise HedgerowError(
                f"{self.dialect.title} cannot list over {self.dialect.longest_list:,} values, "
                f"which {quote(value)} needs. Choose another target."
            )
        return (
            f"{value} {many} ({', '.join(listed)})" if listed[1:] else f"{value} {one} {listed[0]}"
        )

    def _key(self, item: Input, cell: str, lowers: bool = True) -> str:
        key = self.dialect.as_text.format(cell)
        if item.trims:
            key = f"TRIM({key})"
            if any(" " in spelling for spelling, _ in item.spellings):
                for spaces in (" " * 4, " " * 2, " " * 2, " " * 2):
                    key = f"REPLACE({key}, '{spaces}', ' ')"
        return self.dialect.exact.format(f"LOWER({key})" if item.lowers and lowers else key)

    def _is_missing_word(self, item: Input, cell: str) -> str:
        words = [spelling for spelling, code in item.spellings if code == MISSING]
        return self._among(self._key(item, cell), words) if words else "1 = 0"

    def _number(self, item: Input, cell: str) -> str:
        if not (reader := self.dialect.readers.get(kind := item.column.kind)):
            raise HedgerowError(
                f"{self.dialect.title} cannot read {quote(item.name)}, whose kind is {kind}. "
                "Train on it as a number, or choose another dialect."
            )
        value = reader.format(cell)
        for marker in item.missing_numbers:
            value = f"NULLIF({value}, {self.dialect.limit(marker)})"
        return value

    def _category(self, item: Input, cell: str) -> str:
        """A category in its own spelling, the usual case, is settled by the first test.

        Databases differ on the lower case of letters beyond ASCII, so the spellings that have
        such letters are also tried as they are.
        """
        dialect, texts = self.dialect, list(map(as_text, item.column.categories))

        def lookup(key: str, spellings: Iterable[tuple[str, int]], otherwise: str) -> str:
            arms = [
                f"WHEN {dialect.text(spelling)} THEN "
                + ("NULL" if code == MISSING else dialect.text(texts[code]))
                for spelling, code in spellings
            ]
            return f"CASE {key} {' '.join(arms)} ELSE {otherwise} END" if arms else otherwise

        known = [pair for pair in item.spellings if pair[1] != MISSING]
        found = lookup(self._key(item, cell), known, dialect.text(unseen_text(texts)))
        found = lookup(self._key(item, cell, lowers=False), item.beyond_ascii, found)
        raw = dialect.exact.format(dialect.as_text.format(cell))
        own = [text for text in texts if text not in item.missing_categories]
        found = (
            "CASE "
            + (f"WHEN {self._among(raw, own)} THEN {raw}\n  " if own else "")
            + f"WHEN {cell} IS NULL OR {self._is_missing_word(item, cell)} THEN NULL\n"
            + f"  ELSE {found} END"
        )
        return dialect.exact.format(found)


def unseen_text(texts: list[str]) -> str:
    """What stands for a category that training never saw."""
    marker = "(unseen)"
    while marker in texts:
        marker += "?"
    return marker
