"""SQL that reads a table's columns as the codebook would, and that tests conditions on them."""

import math
import re
from collections.abc import Iterable

from hedgerow.errors import HedgerowError, quote
from hedgerow.export.branches import distinguished_codes
from hedgerow.export.cards import is_one_number
from hedgerow.export.inputs import MISSING, Input
from hedgerow.export.targets.base import Request
from hedgerow.export.targets.sql.dialect import SqlDialect
from hedgerow.io.cells import as_text
from hedgerow.schema import UNSEEN, Column
from hedgerow.tree import Condition

Step = dict[str, str]
"""Expressions by name. They may use the names of earlier steps."""

_UNSEEN = int(UNSEEN)
_FEW_CATEGORIES = 12
"""A column with up to this many categories lists them all, which saves lookups."""
_LONGEST_LINE = 240


class Columns:
    """The inputs of one query, and names for its working values that no column has."""

    def __init__(self, request: Request, dialect: SqlDialect) -> None:
        self.dialect = dialect
        self.inputs = request.model.inputs
        self._taken = {name.lower() for name in request.columns}
        self.types: dict[str, str] = {}
        """The SQL type of each working value that is not a double."""
        self.names = {item.name: self.fresh(item.name, _text_type(item)) for item in self.inputs}
        self._guarded = [item for item in self.inputs if item.column.kind in dialect.guards]
        self.readable = self.fresh("readable", "INTEGER") if self._guarded else None
        """The name of a working value that is 1, or NULL if a row has an unreadable cell."""
        self._distinguished = dict(zip(self.names, distinguished_codes(request.model), strict=True))
        self._stems = dict(zip(self.names, request.model.stems, strict=True))
        self.categories = {
            item.name: self._literals(item) for item in self.inputs if item.column.categories
        }
        """For each column of categories: the literal of each code that its working value can have.

        Categories that the model treats as it does unseen ones may be read as unseen. An unseen
        one is read as NULL, unless the model treats it otherwise than a missing value.
        """

    def fresh(self, wanted: str, sql_type: str = "") -> str:
        """Reserve a working value's name. It ends in an underscore, so it is never a keyword."""
        stem = "_".join(re.findall("[a-z0-9]+", wanted.lower()))[:40]
        stem = stem if stem[:1].isalpha() else f"x{stem}"
        name = f"{stem}_"
        number = 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}_"
        self._taken.add(name)
        if sql_type:
            self.types[name] = sql_type
        return name

    def named(self) -> list[str]:
        """Write the named subquery of words for a missing value, if ``step`` needs it."""
        if not (self.dialect.reads_words and self._guarded):
            return []
        words = ", ".join(f"({word})" for word in self._missing_words(self._guarded[0]))
        return [f"hedgerow_missing (word) AS (VALUES {words})"]

    def step(self) -> Step:
        """Write the step that reads each input as a double or a category, or NULL if missing."""
        step = {}
        for item in self.inputs:
            read = self._category if item.column.categories else self._number
            step[self.names[item.name]] = read(item, f"t.{self.dialect.name(item.name)}")
        if self.readable:
            guards = "\n    AND ".join(map(self._is_valid, self._guarded))
            step[self.readable] = f"CASE WHEN {guards} THEN 1 END"
        return step

    def if_readable(self, value: str) -> str:
        """Write a value that is NULL for a row with an unreadable cell."""
        return f"CASE WHEN {self.readable} = 1 THEN\n  {value}\nEND" if self.readable else value

    def holds(self, condition: Condition) -> str:
        """Write the test of whether a row meets a condition."""
        name = self.names[condition.column]
        column = condition.feature
        tests = []
        if condition.codes is not None:
            literals = self.categories[condition.column]
            codes = {*condition.codes, _UNSEEN} if condition.or_unseen else {*condition.codes}
            met = [literal for code, literal in literals.items() if code in codes]
            others = [literal for code, literal in literals.items() if code not in codes]
            if not condition.or_unseen or len({*met, literals.get(_UNSEEN)}) < len(others):
                tests = [self._among(name, met)] if met else []
            elif others:
                tests = [self._among(name, others, "<>", "NOT IN")]
            else:
                tests = [f"{name} IS NOT NULL"]
        elif not condition.takes_no_value:
            limits = [(">", condition.above), ("<=", condition.up_to)]
            if is_one_number(condition):
                limits = [("=", condition.up_to)]
            bounds = [
                f"{name} {operator} {self.dialect.limit(limit)}"
                + (f" /* {column.text(limit)} */" if column.is_temporal else "")
                for operator, limit in limits
                if math.isfinite(limit)
            ]
            tests = [" AND ".join(bounds) or f"{name} IS NOT NULL"]
        if condition.or_gap:
            tests.append(f"{name} IS NULL")
        return f"({' OR '.join(tests)})" if tests[1:] else "".join(tests) or "1 = 0"

    def _among(self, value: str, literals: list[str], one: str = "=", many: str = "IN") -> str:
        """Compare a value with literals, by the operator for one literal or the one for many."""
        if len(literals) > self.dialect.longest_list:
            raise HedgerowError(
                f"{self.dialect.title} cannot list over {self.dialect.longest_list:,} values, "
                f"which {quote(value)} needs. Choose another target."
            )
        if literals[1:]:
            return f"{value} {many} ({wrapped(literals, ',')})"
        return f"{value} {one} {literals[0]}"

    def _is_marked(self, item: Input) -> bool:
        """Whether text gets a mark at its end, because trailing spaces must count."""
        return bool(self.dialect.concatenation) and not item.trims

    def _literal(self, item: Input, text: str) -> str:
        return self._exact_literal(f"{text}|" if self._is_marked(item) else text)

    def _exact_literal(self, text: str) -> str:
        return self.dialect.exact_literal.format(self.dialect.text(text))

    def _literals(self, item: Input) -> dict[int, str]:
        """Map each code that an input's working value can stand for to its literal."""
        texts = dict(enumerate(map(as_text, item.column.categories)))
        distinguished = self._distinguished[item.name]
        other = _other_text(texts.values())
        if len(texts) > _FEW_CATEGORIES and distinguished - {MISSING}:
            texts = {code: text for code, text in texts.items() if code in distinguished}
        if MISSING in distinguished:
            texts[_UNSEEN] = other
        return {code: self._literal(item, text) for code, text in texts.items()}

    def _text(self, item: Input, cell: str) -> str:
        if is_boolean(item.column) and not self.dialect.casts_booleans:
            return f"CASE WHEN {cell} IS TRUE THEN 'True' WHEN {cell} IS FALSE THEN 'False' END"
        text = self.dialect.as_text.format(cell)
        if self._stems[item.name] and self.dialect.code_as_text:
            text = self.dialect.code_as_text.format(cell)
        if self._is_marked(item):
            return f"({text} {self.dialect.concatenation} {self.dialect.text('|')})"
        return text

    def _key(self, item: Input, cell: str, lowers: bool = True) -> str:
        """Write a cell's text, trimmed and lowered as the input's listed spellings are."""
        key = self._text(item, cell)
        if item.trims:
            key = f"TRIM({key})"
            if any(" " in spelling for spelling, _ in item.spellings):
                for spaces in (" " * 4, " " * 2, " " * 2, " " * 2):
                    key = f"REPLACE({key}, '{spaces}', ' ')"
        return self.dialect.exact.format(f"LOWER({key})" if item.lowers and lowers else key)

    def _missing_words(self, item: Input) -> list[str]:
        return [self._literal(item, text) for text, code in item.spellings if code == MISSING]

    def _is_valid(self, item: Input) -> str:
        cell = f"t.{self.dialect.name(item.name)}"
        tests = [f"{cell} IS NULL", self.dialect.guards[item.column.kind].format(cell)]
        if self.dialect.reads_words:
            tests.append(f"{self._key(item, cell)} IN hedgerow_missing")
        return f"({' OR '.join(tests)})"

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
        """Write the CASE that maps a cell, in any known spelling, to its category.

        The first arm settles the usual case: a category in its own spelling. Databases differ on
        the lower case of letters beyond ASCII, so spellings with those are also tried unlowered.
        """
        dialect = self.dialect
        literals = self.categories[item.name]
        unseen = literals.get(_UNSEEN)
        key = self._key(item, cell)

        def lookup(key: str, spellings: Iterable[tuple[str, int]], otherwise: str | None) -> str:
            codes = {self._literal(item, spelling): code for spelling, code in spellings}
            return self._lookup(item, key, codes, otherwise)

        distinguished = self._distinguished[item.name] - {MISSING}
        spellings = [pair for pair in item.spellings if pair[1] in distinguished]
        found = lookup(key, spellings, self._padded(item, cell, unseen))
        if found:
            found = lookup(self._key(item, cell, lowers=False), item.beyond_ascii, found)
        text = self._text(item, cell)
        arms = []
        gone = {self._literal(item, category) for category in item.missing_categories}
        if own := [literal for literal in literals.values() if literal not in {unseen, *gone}]:
            exact = dialect.exact.format(text)
            kept = text if dialect.layout == "json_table" else exact  # JSON cannot hold bytes
            arms.append(f"WHEN {self._among(exact, own)} THEN {kept}")
        if unseen:
            tests = [f"{key if dialect.empty_is_null else cell} IS NULL"]
            if words := self._missing_words(item):
                tests.append(self._among(key, words))
            arms.append(f"WHEN {' OR '.join(tests)} THEN NULL")
        if found:
            arms.append(f"ELSE {found}")
        return "CASE " + "\n    ".join(arms) + " END" if own or unseen else found or "NULL"

    def _padded(self, item: Input, cell: str, otherwise: str | None) -> str | None:
        """Find the category of a number or date that its type prints with trailing zeros."""
        dialect = self.dialect
        if is_boolean(item.column) and not dialect.casts_booleans:
            return otherwise
        stem = dialect.without_zeros.format(f"TRIM({dialect.as_text.format(cell)})")
        of_a_number = f"CASE WHEN {dialect.is_number.format(cell)} THEN {stem} END"
        for needs_number, key in (True, of_a_number), (False, stem):
            codes = {
                self._exact_literal(own.text): own.code
                for own in self._stems[item.name]
                if own.needs_number == needs_number and own.code in self._distinguished[item.name]
            }
            otherwise = self._lookup(item, dialect.exact.format(key), codes, otherwise)
        return otherwise

    def _lookup(self, item: Input, key: str, codes: dict[str, int], otherwise: str | None) -> str:
        """Map the literals that a key may equal to the working values of their categories."""
        literals = self.categories[item.name]
        unseen = literals.get(_UNSEEN, "NULL")
        arms = [
            f"WHEN {literal} THEN {'NULL' if code == MISSING else literals.get(code, unseen)}"
            for literal, code in codes.items()
        ]
        if not arms:
            return otherwise or ""
        if otherwise:
            arms.append(f"ELSE {otherwise}")
        return f"CASE {key} {wrapped(arms)} END"


def is_boolean(column: Column) -> bool:
    return bool(column.categories) and all(type(value) is bool for value in column.categories)


def _other_text(texts: Iterable[str]) -> str:
    """Choose a text unlike any of ``texts``, to stand for every category that is not listed."""
    marker = "(other)"
    taken = set(texts)
    while marker in taken:
        marker += "?"
    return marker


def _text_type(item: Input) -> str:
    """The SQL type of an input's working value: BLOB for a category, as bytes compare exactly."""
    return "BLOB" if item.column.categories else ""


def wrapped(items: list[str], separator: str = "") -> str:
    """Join items into long lines. No line breaks within an item, which may be the user's text."""
    lines = [items[0]]
    for item in items[1:]:
        if len(lines[-1]) + len(item) < _LONGEST_LINE:
            lines[-1] += f"{separator} {item}"
        else:
            lines.append(item)
    return f"{separator}\n      ".join(lines)
