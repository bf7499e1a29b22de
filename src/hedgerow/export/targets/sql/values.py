"""SQL for single values: literals, and reading a raw cell as the codebook would."""

import math
from decimal import Decimal
from fractions import Fraction

from hedgerow.export.inputs import MISSING, Input
from hedgerow.io.cells import as_text
from hedgerow.schema import UNSEEN, Value

DOUBLE = "DOUBLE PRECISION"
NULL_CODE = "1.7976931348623157e308"
"""Stands for a missing value in joins, where NULL would match nothing."""


def name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def number(value: float) -> str:
    """A literal that every database reads as this very float.

    The exponent keeps DuckDB from making it a decimal. SQLite can misread a numeral that lies
    almost halfway between two floats, so such a one gets more digits.
    """
    if math.isinf(value):
        return NULL_CODE if value > 0 else f"-{NULL_CODE}"
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    numeral = repr(value)
    error = abs(Fraction(Decimal(numeral)) - Fraction(value))
    if error > Fraction(math.ulp(value)) * Fraction(15, 32):
        numeral = f"{value:.18g}"
    return numeral if "e" in numeral else f"{numeral}e0"


def label(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return text(value)
    return number(float(value)) if isinstance(value, float) else str(value)


def _key(item: Input, cell: str) -> str:
    key = f"CAST({cell} AS TEXT)"
    key = f"TRIM({key})" if item.trims else key
    return f"LOWER({key})" if item.lowers else key


def unseen_text(item: Input) -> str:
    texts, marker = set(map(as_text, item.column.categories)), "(unseen)"
    while marker in texts:
        marker += "?"
    return text(marker)


def _is_missing_word(item: Input, cell: str) -> str:
    missing = ", ".join(text(spelling) for spelling, code in item.spellings if code == MISSING)
    return f"{cell} IS NULL OR {_key(item, cell)} IN ({missing})" if missing else f"{cell} IS NULL"


def readable(item: Input, cell: str) -> str:
    """Whether a cell is a missing value, or else a plain number or an ISO date or time."""
    plain = f"TRIM(CAST({cell} AS TEXT), '0123456789+-.eE ') = ''"
    if item.column.kind == "date":
        plain = f"({cell} LIKE '____-__-__%' AND STRFTIME('%s', {cell}) IS NOT NULL)"
    elif item.column.kind == "time":
        plain = f"({cell} LIKE '__:__%' AND STRFTIME('%s', {cell}) IS NOT NULL)"
    return f"({plain} OR {_is_missing_word(item, cell)})"


def cleaned(item: Input, cell: str, dialect: str) -> str:
    """A raw cell as a double, or as its category's own spelling. NULL for a missing value."""
    if item.column.categories:
        texts = list(map(as_text, item.column.categories))
        arms = " ".join(
            f"WHEN {text(spelling)} THEN {text(texts[code])}"
            for spelling, code in item.spellings
            if code != MISSING
        )
        unseen = unseen_text(item)
        known = f"CASE {_key(item, cell)} {arms} ELSE {unseen} END" if arms else unseen
    elif item.column.kind == "date":
        known = f"CAST({_microseconds(cell, dialect)} AS {DOUBLE}) / 1000000"
    elif item.column.kind == "time" or (item.column.kind == "duration" and dialect != "sqlite"):
        known = f"CAST({_microseconds_of_length(cell, dialect)} AS {DOUBLE}) / 1000000"
    else:  # SQLite has no type for durations, so there they are seconds
        known = f"CAST({cell} AS {DOUBLE})"
        for marker in item.missing_numbers:
            known = f"NULLIF({known}, {number(marker)})"
    return f"CASE WHEN {_is_missing_word(item, cell)} THEN NULL ELSE {known} END"


def coded(item: Input, clean: str) -> str:
    """A cleaned cell as the number that the lowered form tests."""
    if item.column.categories:
        arms = " ".join(
            f"WHEN {text(as_text(value))} THEN {code}"
            for code, value in enumerate(item.column.categories)
        )
        unseen = f"WHEN {unseen_text(item)} THEN {UNSEEN:.0f}"
        clean = f"CAST(CASE {clean} {arms} {unseen} END AS {DOUBLE})"
    return f"COALESCE({clean}, {NULL_CODE})"


def _epoch(value: str, dialect: str) -> str:
    """A timestamp or an interval in microseconds, in PostgreSQL or DuckDB."""
    if dialect == "postgres":
        return f"EXTRACT(EPOCH FROM {value}) * 1000000"
    return f"EPOCH_US({value})"


def _microseconds_of_length(cell: str, dialect: str) -> str:
    """Since midnight for a time of day, and in all for an interval. Text may stand for either."""
    if dialect == "sqlite":
        return _microseconds(f"('1970-01-01 ' || {cell})", dialect)
    return _epoch(f"CAST(CAST({cell} AS TEXT) AS INTERVAL)", dialect)


def _microseconds(cell: str, dialect: str) -> str:
    """Since 1970, from a date, a timestamp or ISO text. Without a zone it is UTC."""
    if dialect == "sqlite":  # its own reading of fractions stops at milliseconds
        has_fraction = f"SUBSTR({cell}, 20, 1) = '.'"
        rest = f"SUBSTR({cell}, 20)"
        zone = f"CASE WHEN {has_fraction} THEN LTRIM({rest}, '.0123456789') ELSE {rest} END"
        whole = f"SUBSTR({cell}, 1, 19) || {zone}"
        fraction = f"ROUND(CAST(SUBSTR({cell}, 20, 7) AS REAL) * 1000000)"
        part = f"CASE WHEN {has_fraction} THEN {fraction} ELSE 0 END"
        return f"CAST(STRFTIME('%s', {whole}) AS INTEGER) * 1000000 + CAST({part} AS INTEGER)"
    spelled = f"CAST({cell} AS TEXT)"
    zoned = " OR ".join(f"{spelled} LIKE '{pattern}'" for pattern in ("%:%+%", "%:%-%", "%Z"))
    with_zone = _epoch(f"CAST({spelled} AS TIMESTAMPTZ)", dialect)
    without = _epoch(f"CAST({spelled} AS TIMESTAMP)", dialect)
    return f"CASE WHEN {zoned} THEN {with_zone} ELSE {without} END"
