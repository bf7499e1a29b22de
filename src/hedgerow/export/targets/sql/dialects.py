"""How each database spells names and literals, and reads a column.

In the templates, ``{0}`` is the value at hand. ``SqlDialect`` has what most databases share.
"""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Literal

from hedgerow.errors import HedgerowError, quote
from hedgerow.schema import TEMPORAL_KINDS, Value

_MOST_ARGUMENTS = 100
_NUMERAL = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'"
_ISO_DATE = "'^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([ T][0-9:.]+)?$'"
_ISO_TIME = "'^[0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}([.][0-9]+)?$'"


def _doubling(mark: str) -> Callable[[str], str]:
    return lambda text: mark + text.replace(mark, 2 * mark) + mark


def _escaping(mark: str) -> Callable[[str], str]:
    escapes = str.maketrans({"\\": "\\\\", mark: f"\\{mark}", "\n": "\\n", "\r": "\\r"})
    return lambda text: mark + text.translate(escapes) + mark


_STANDARD_NAME, _STANDARD_TEXT = _doubling('"'), _doubling("'")


def _upper_case_name(name: str) -> str:
    """A lower-case name is taken to have been created without quotes, as SQLAlchemy takes it."""
    return _doubling('"')(name.upper() if re.fullmatch("[a-z][a-z0-9_]*", name) else name)


def _mysql_text(text: str) -> str:
    """What a backslash means there depends on ``sql_mode``, so text with one is in hexadecimal."""
    return f"_utf8mb4 X'{text.encode().hex()}'" if "\\" in text else _doubling("'")(text)


def numeral(value: float) -> str:
    """Digits that every database reads as this very float.

    SQLite can misread a numeral that lies almost halfway between two floats, so such a one gets
    more digits. A long one gets an exponent, which keeps it from being read as a decimal.
    """
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    digits = repr(value)
    if abs(Fraction(Decimal(digits)) - Fraction(value)) > Fraction(math.ulp(value)) * 15 / 32:
        digits = f"{value:.18g}"
    return digits if "e" in digits or len(digits) < 15 else f"{digits}e0"


@dataclass(frozen=True)
class SqlDialect:
    """One database's way to write what an export needs."""

    title: str
    readers: Mapping[str, str]
    """For each ordered kind that it can read: a cell as a double, in seconds if it is temporal."""
    guards: Mapping[str, str] = field(default_factory=dict)
    """Where a bad cell would be read as 0 or NULL, with no error: whether a cell is sound."""
    layout: Literal["chain", "lateral", "subquery"] = "chain"
    """How one step of the query uses the last one's results. See ``query.py``."""
    hides: str = ""
    """The keyword that leaves columns out of ``*``."""
    lateral: str = "CROSS JOIN LATERAL ({0})"
    barrier: str = ""
    """What keeps the planner from copying a step's expressions into each of their uses."""
    materialized: str = ""
    """What has a named subquery computed once, and planned apart from the rest."""
    quoted: Callable[[str], str] = _STANDARD_NAME
    bad_name: str = "^$"
    """A pattern for names that it cannot have."""
    text: Callable[[str], str] = _STANDARD_TEXT
    as_text: str = "CAST({0} AS TEXT)"
    exact: str = "{0}"
    """Text that is compared letter for letter."""
    double: str = "DOUBLE"
    suffix: str = ""
    """What makes a numeral a double, where an exponent does not."""
    truths: tuple[str, str] = ("FALSE", "TRUE")
    extremes: tuple[str, str] = ("LEAST", "GREATEST")
    remainder: str = "MOD({0}, {1})"
    has_values: bool = False
    """Whether a named subquery can be a ``VALUES`` list."""
    no_table: str = ""
    nesting: int = 16
    """How many splits may lie one within another in an expression."""
    longest_list: float = math.inf
    types: Mapping[str, str] = field(default_factory=lambda: {"date": "TIMESTAMP", "time": "TIME"})
    """The types of temporal columns. A duration with none is a number of seconds."""
    compiles: bool = True
    """Whether a very large expression costs it much time or memory before the first row."""
    is_tested: bool = False

    def name(self, name: str) -> str:
        if re.search(self.bad_name, name):
            raise HedgerowError(f"{self.title} cannot have the name {quote(name)}. Rename it.")
        return self.quoted(name)

    def limit(self, value: float) -> str:
        """A number to compare a double with."""
        return numeral(value) + "d" * (self.suffix == "d")

    def amount(self, value: float) -> str:
        """A double to compute with."""
        digits = repr(float(value))
        return digits + (self.suffix or "e0" * ("e" not in digits))

    def label(self, value: Value) -> str:
        if isinstance(value, bool):
            return self.truths[value]
        if isinstance(value, str):
            return self.text(value)
        return self.amount(value) if isinstance(value, float) else str(value)

    def least(self, items: list[str]) -> str:
        return grouped(items, self.extremes[0], ", ")

    def greatest(self, items: list[str]) -> str:
        return grouped(items, self.extremes[1], ", ")


def grouped(items: list[str], function: str, separator: str) -> str:
    """An associative operation on any number of items, in groups that a parser can take."""
    while len(items) > 1:
        groups = (items[at : at + _MOST_ARGUMENTS] for at in range(0, len(items), _MOST_ARGUMENTS))
        items = [f"{function}({separator.join(own)})" if own[1:] else own[0] for own in groups]
    return items[0]


def _sqlite_seconds(cell: str) -> str:
    """SQLite's own reading of fractions stops at milliseconds."""
    has_fraction, rest = f"SUBSTR({cell}, 20, 1) = '.'", f"SUBSTR({cell}, 20)"
    zone = f"CASE WHEN {has_fraction} THEN LTRIM({rest}, '.0123456789') ELSE {rest} END"
    part = f"CASE WHEN {has_fraction} THEN ROUND(SUBSTR({cell}, 20, 7) * 1e6) ELSE 0 END"
    whole = f"STRFTIME('%s', SUBSTR({cell}, 1, 19) || {zone})"
    return f"({whole} * 1000000 + CAST({part} AS INTEGER)) / 1e6"


_SQLITE_NUMBER = "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) END"
_MYSQL_NUMBER = f"CASE WHEN {{0}} REGEXP {_NUMERAL} THEN {{0}} + 0e0 END"
_SPARK_SECONDS = "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST({} AS TIMESTAMP_NTZ))"
_WITH_INTERVALS = {"date": "TIMESTAMP", "time": "TIME", "duration": "INTERVAL"}

DIALECTS = {
    "sqlite": SqlDialect(
        "SQLite",
        {
            "number": _SQLITE_NUMBER,
            "duration": _SQLITE_NUMBER,
            "date": _sqlite_seconds("{0}"),
            "time": _sqlite_seconds("'1970-01-01 ' || {0}"),
        },
        {
            "number": "CAST({0} AS NUMERIC) = {0}",
            "duration": "CAST({0} AS NUMERIC) = {0}",
            "date": "{0} LIKE '____-__-__%' AND STRFTIME('%s', {0}) IS NOT NULL",
            "time": "{0} LIKE '__:__%' AND STRFTIME('%s', {0}) IS NOT NULL",
        },
        layout="subquery",
        barrier="LIMIT 1 OFFSET 0",
        exact="{0} COLLATE BINARY",
        double="REAL",
        extremes=("MIN", "MAX"),
        remainder="{0} % {1}",
        has_values=True,
        nesting=3,
        compiles=False,
        types={"date": "TEXT", "time": "TEXT"},
        is_tested=True,
    ),
    "duckdb": SqlDialect(
        "DuckDB",
        {"number": "NULLIF(CAST({0} AS DOUBLE), 'NaN')"}
        | dict.fromkeys(TEMPORAL_KINDS, "EPOCH_US({0}) / 1e6"),
        hides="EXCLUDE",
        materialized="MATERIALIZED ",
        has_values=True,
        types=_WITH_INTERVALS,
        is_tested=True,
    ),
    "postgres": SqlDialect(
        "PostgreSQL",
        {"number": "NULLIF(CAST({0} AS FLOAT8), 'NaN')"}
        | dict.fromkeys(TEMPORAL_KINDS, "CAST(EXTRACT(EPOCH FROM {0}) * 1e6 AS FLOAT8) / 1e6"),
        layout="lateral",
        barrier="OFFSET 0",
        materialized="MATERIALIZED ",
        double="FLOAT8",
        suffix="::FLOAT8",
        has_values=True,
        types=_WITH_INTERVALS,
        is_tested=True,
    ),
    "mysql": SqlDialect(
        "MySQL",
        {
            "number": _MYSQL_NUMBER,
            "duration": _MYSQL_NUMBER,
            "date": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) / 1e6",
            "time": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', CONCAT('1970-01-01 ', {0})) / 1e6",
        },
        {
            "number": f"{{0}} REGEXP {_NUMERAL}",
            "duration": f"{{0}} REGEXP {_NUMERAL}",
            "date": f"{{0}} REGEXP {_ISO_DATE} AND TO_DAYS({{0}}) IS NOT NULL",
            "time": f"{{0}} REGEXP {_ISO_TIME} AND HOUR({{0}}) < 24",
        },
        barrier="LIMIT 18446744073709551615",
        quoted=_doubling("`"),
        bad_name="^$| $|[\U00010000-\U0010ffff]",
        text=_mysql_text,
        compiles=False,
        as_text="CONVERT({0} USING utf8mb4)",
        exact="CAST({0} AS BINARY)",
        types={"date": "DATETIME(6)", "time": "TIME(6)"},
        is_tested=True,
    ),
    "spark": SqlDialect(
        "Spark",
        {
            "number": "NANVL(TRY_CAST({0} AS DOUBLE), NULL)",
            "date": "IF(TYPEOF({0}) = 'timestamp', UNIX_MICROS(CAST({0} AS TIMESTAMP)), "
            + _SPARK_SECONDS.format("{0}")
            + ") / 1e6",
            "time": _SPARK_SECONDS.format("'1970-01-01 ' || {0}") + " / 1e6",
            "duration": "CAST(CAST({0} + INTERVAL '0' SECOND AS DECIMAL(24, 6)) AS DOUBLE)",
        },
        {"number": "TRY_CAST({0} AS DOUBLE) IS NOT NULL"},
        hides="EXCEPT",
        quoted=_doubling("`"),
        bad_name=r"^$|\$\{",  # Spark substitutes variables, even within quotes
        text=lambda text: _escaping("'")(text).replace("${", "$\\u007B"),
        as_text="CAST({0} AS STRING)",
        has_values=True,
        types={"date": "TIMESTAMP_NTZ", "time": "STRING", "duration": "INTERVAL SECOND"},
        is_tested=True,
    ),
    "bigquery": SqlDialect(
        "BigQuery",
        {
            "number": "IF(IS_NAN(CAST({0} AS FLOAT64)), NULL, CAST({0} AS FLOAT64))",
            "date": "UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 1e6",
            "time": "TIME_DIFF({0}, TIME '00:00:00', MICROSECOND) / 1e6",
            "duration": "CAST({0} AS FLOAT64)",
        },
        hides="EXCEPT",
        quoted=_escaping("`"),
        bad_name=r'^$|[!"$()*,./;?@[\\\]^`{}~]',
        text=_escaping("'"),
        as_text="CAST({0} AS STRING)",
        double="FLOAT64",
    ),
    "snowflake": SqlDialect(
        "Snowflake",
        {
            "number": "NULLIF(CAST({0} AS DOUBLE), 'NaN'::DOUBLE)",
            "date": "CAST(DATE_PART(EPOCH_MICROSECOND, TO_TIMESTAMP_NTZ({0})) AS DOUBLE) / 1e6",
            "time": "CAST(DATEDIFF(MICROSECOND, '00:00:00'::TIME, {0}) AS DOUBLE) / 1e6",
            "duration": "CAST({0} AS DOUBLE)",
        },
        hides="EXCLUDE",
        quoted=_upper_case_name,
        text=_escaping("'"),
        suffix="::DOUBLE",
    ),
    "redshift": SqlDialect(
        "Redshift",
        {
            "number": "NULLIF(CAST({0} AS FLOAT8), 'NaN'::FLOAT8)",
            "date": "CAST(DATEDIFF(MICROSECOND, '1970-01-01'::TIMESTAMP, CAST({0} AS TIMESTAMP)) "
            "AS FLOAT8) / 1e6",
            "time": "CAST(DATEDIFF(MICROSECOND, '00:00:00'::TIME, {0}) AS FLOAT8) / 1e6",
            "duration": "CAST({0} AS FLOAT8)",
        },
        text=lambda text: _doubling("'")(text.replace("\\", "\\\\")),
        as_text="CAST({0} AS VARCHAR(65535))",
        double="FLOAT8",
        suffix="::FLOAT8",
        remainder="{0} % {1}",
    ),
    "tsql": SqlDialect(
        "SQL Server",
        {
            "number": "CAST(CASE WHEN {0} LIKE '%[0-9]%' THEN {0} END AS FLOAT)",
            "date": "DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIME2), "
            "CAST({0} AS DATETIMEOFFSET)) / 1e6",
            "time": "DATEDIFF_BIG(MICROSECOND, CAST('00:00' AS TIME), CAST({0} AS TIME)) / 1e6",
            "duration": "CAST({0} AS FLOAT)",
        },
        {"number": "{0} LIKE '%[0-9]%'"},  # it reads '' as 0
        layout="lateral",
        lateral="CROSS APPLY ({0})",
        quoted=lambda name: "[" + name.replace("]", "]]") + "]",
        text=lambda text: "N" + re.sub(r"\\(?=\r?\n)", r"\\' + N'", _doubling("'")(text)),
        as_text="CAST({0} AS NVARCHAR(MAX))",
        exact="{0} COLLATE Latin1_General_100_BIN2",
        double="FLOAT",
        truths=("0", "1"),
        remainder="{0} % {1}",
        nesting=7,
        types={"date": "DATETIME2", "time": "TIME"},
    ),
    "oracle": SqlDialect(
        "Oracle",
        {
            "number": "NANVL(CAST({0} AS BINARY_DOUBLE), NULL)",
            "date": "CAST((TRUNC({0}) - DATE '1970-01-01') * 86400 "
            "+ TO_NUMBER(TO_CHAR({0}, 'SSSSS')) "
            "+ TO_NUMBER(TO_CHAR(CAST({0} AS TIMESTAMP), 'FF6')) / 1e6 AS BINARY_DOUBLE)",
            "duration": "CAST({0} AS BINARY_DOUBLE)",
        },
        layout="lateral",
        lateral="CROSS APPLY ({0})",
        quoted=_upper_case_name,
        bad_name='^$|"',
        as_text="TO_CHAR({0})",
        double="BINARY_DOUBLE",
        suffix="d",
        truths=("0", "1"),
        no_table=" FROM DUAL",
        longest_list=1000,
    ),
}

PORTABLE = SqlDialect("This dialect", {"number": "CAST({0} AS DOUBLE)"})
"""What sqlglot translates into a dialect that is not listed. It cannot translate dates."""
