"""What differs between databases in an export, and how names and literals are written.

In the templates, ``{0}`` is the value at hand. The defaults are what most databases share.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from hedgerow.errors import HedgerowError, quote
from hedgerow.schema import Value

_MOST_ARGUMENTS = 100
"""SQLite takes 127 arguments in a call, and 1,000 levels in a chain of operators."""


def doubling(mark: str) -> Callable[[str], str]:
    """Make a function that quotes text with ``mark``, and doubles that mark within the text."""
    return lambda text: mark + text.replace(mark, 2 * mark) + mark


_STANDARD_NAME, _STANDARD_TEXT = doubling('"'), doubling("'")


@dataclass(frozen=True)
class SqlDialect:
    """One database's way to write what an export needs."""

    title: str
    readers: Mapping[str, str]
    """For each ordered kind of column: SQL that reads a cell as a double, or as seconds."""
    guards: Mapping[str, str] = field(default_factory=dict)
    """For each kind whose bad cells would silently be read as 0 or NULL: a test of validity."""
    reads_words: bool = False
    """Whether words such as NA may stand for a missing number or date."""
    layout: Literal["chain", "apply", "lateral", "json_table", "json_each"] = "chain"
    """How one step of the query uses the last one's results. See ``layouts.py``."""
    last_select: str = "SELECT t.*,\n  {outputs}\nFROM {tables}"
    """The final SELECT. In the chain layout, it should leave out the columns ``{working}``."""
    barrier: str = ""
    """The clause that keeps the planner from copying a step's expressions into their uses."""
    materialized: str = ""
    """The keyword that has a named subquery computed once, and planned apart from the rest."""
    quoted: Callable[[str], str] = _STANDARD_NAME
    bad_name: str = "^$"
    """A pattern for names that the database does not allow."""
    longest_name: float = math.inf
    """The most bytes in a name."""
    needs_distinct_names: bool = False
    """Whether two columns of a result cannot have one name, in any case."""
    text: Callable[[str], str] = _STANDARD_TEXT
    as_text: str = "CAST({0} AS TEXT)"
    code_as_text: str = ""
    """The cast to text for numeric categories, if ``as_text`` would misspell some numeric type."""
    without_zeros: str = "RTRIM({0}, '0')"
    """SQL that strips the trailing zeros from text."""
    is_number: str = "1 = 1"
    """A test of whether a cell's type is numeric, where the database can tell."""
    exact: str = "{0}"
    """SQL that makes text compare letter for letter, whatever its collation."""
    exact_literal: str = "{0}"
    """A literal to compare with ``exact``."""
    concatenation: str = ""
    """The operator that joins text, if comparisons ignore trailing spaces unless a mark follows."""
    empty_is_null: bool = False
    casts_booleans: bool = True
    """Whether a Boolean can be cast to text."""
    double: str = "DOUBLE"
    decimal: str = "DECIMAL({0}, {1})"
    """The type of decimals with a precision and a scale."""
    suffix: str = ""
    """The suffix that makes a numeral a double, where an exponent does not."""
    marks_limits: bool = False
    """Whether a threshold is written as a double too, and not as a plain decimal."""
    misreads_numerals: bool = False
    """Whether a numeral that lies almost halfway between two floats needs more digits."""
    booleans: tuple[str, str] = ("FALSE", "TRUE")
    extremes: tuple[str, str] = ("LEAST", "GREATEST")
    remainder: str = "MOD({0}, {1})"
    rows: Literal["union", "values", "short values", "derived values", "structs"] = "union"
    """How a table of literals is written."""
    no_table: str = ""
    nesting: int = 16
    """How many splits may lie one within another in an expression."""
    longest_list: float = math.inf
    longest_select_list: float = math.inf
    """The most identifiers and constants in a select list."""
    longest_query: float = math.inf
    types: Mapping[str, str] = field(default_factory=lambda: {"date": "TIMESTAMP", "time": "TIME"})
    """The types of temporal columns. A duration that has no type is a number of seconds."""
    walks_levels: bool = False
    """Whether a very large expression would take long to compile. See ``levels.py``."""
    is_tested: bool = False

    def name(self, name: str) -> str:
        """Quote the name of a column or table, or refuse one that the database does not allow."""
        if re.search(self.bad_name, name) or len(name.encode()) > self.longest_name:
            raise HedgerowError(
                f"{self.title} cannot have the name {quote(name)}. "
                "Rename that column, class or table."
            )
        return self.quoted(name)

    def limit(self, value: float) -> str:
        """Write a threshold as a literal that compares exactly with a double."""
        return self.amount(value) if self.marks_limits else self._numeral(value)

    def amount(self, value: float) -> str:
        """Write a number as a literal of type double, for use in arithmetic."""
        digits = repr(float(value)).removesuffix(".0")
        if self.suffix or "e" in digits:
            return digits + self.suffix
        return f"{digits}e0"

    def _numeral(self, value: float) -> str:
        """Write a plain numeral. A long one gets an exponent, so that it is read as a double."""
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        digits = repr(value)
        error = abs(Fraction(Decimal(digits)) - Fraction(value))
        if self.misreads_numerals and error > Fraction(math.ulp(value)) * 15 / 32:
            digits = f"{value:.18g}"
        return digits if "e" in digits or len(digits) < 15 else f"{digits}e0"

    def label(self, value: Value) -> str:
        """Write a class's label as a literal of the label's own type."""
        if isinstance(value, bool):
            return self.booleans[value]
        if isinstance(value, str):
            return self.text(value)
        return self.amount(value) if isinstance(value, float) else str(value)

    def table(self, name: str, columns: dict[str, list[str]], hint: str = "") -> str:
        """Write a named subquery that holds these columns of literals."""
        lines = [", ".join(row) for row in zip(*columns.values(), strict=True)]
        names = ", ".join(columns)
        first = ", ".join(f"{cells[0]} AS {column}" for column, cells in columns.items())
        if self.rows == "union":
            selects = [f"SELECT {line}{self.no_table}" for line in (first, *lines[1:])]
            return f"{name} AS (\n  " + "\n  UNION ALL ".join(selects) + "\n)"
        if self.rows == "structs":
            structs = ",\n  ".join(f"STRUCT({line})" for line in (first, *lines[1:]))
            return f"{name} AS (SELECT * FROM UNNEST([\n  {structs}\n]))"
        # SQLite misjudges the size of one very long list, and builds no index.
        size = max(150, len(lines) // 400 + 1) if self.rows == "short values" else len(lines)
        lists = [
            "VALUES\n  " + ",\n  ".join(f"({line})" for line in lines[at : at + size])
            for at in range(0, len(lines), size)
        ]
        if self.rows == "derived values":
            return f"{name} AS (SELECT * FROM ({lists[0]}\n) v ({names}))"
        parts = [f"SELECT * FROM ({part}) v" for part in lists] if lists[1:] else lists
        return f"{name} ({names}) AS {hint}(" + "\n  UNION ALL ".join(parts) + "\n)"

    def least(self, items: list[str]) -> str:
        return grouped(items, self.extremes[0], ", ")

    def greatest(self, items: list[str]) -> str:
        return grouped(items, self.extremes[1], ", ")


def grouped(items: list[str], function: str, separator: str) -> str:
    """Write an associative function or operator over any number of items, in bracketed groups."""
    while len(items) > 1:
        groups = (items[at : at + _MOST_ARGUMENTS] for at in range(0, len(items), _MOST_ARGUMENTS))
        items = [f"{function}({separator.join(own)})" if own[1:] else own[0] for own in groups]
    return items[0]
