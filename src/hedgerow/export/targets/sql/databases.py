"""The dialect of each database. In the templates, ``{0}`` is the value at hand."""

import re
from collections.abc import Callable

from hedgerow.export.targets.sql.dialect import SqlDialect, doubling
from hedgerow.schema import TEMPORAL_KINDS

_NUMERAL = "'^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$'"
_ISO_DATE = "'^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([ T][0-9:.]+)?$'"
_ISO_TIME = "'^[0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}([.][0-9]+)?$'"


def _escaping(mark: str) -> Callable[[str], str]:
    escapes = str.maketrans({"\\": "\\\\", mark: f"\\{mark}", "\n": "\\n", "\r": "\\r"})
    return lambda text: mark + text.translate(escapes) + mark


def _upper_case_name(name: str) -> str:
    """Quote a name, in upper case if it was probably created unquoted, as SQLAlchemy assumes."""
    return doubling('"')(name.upper() if re.fullmatch("[a-z][a-z0-9_]*", name) else name)


def _mysql_text(text: str) -> str:
    """Write a MySQL string: in hexadecimal if it has a backslash, which ``sql_mode`` affects."""
    return f"_utf8mb4 X'{text.encode().hex()}'" if "\\" in text else doubling("'")(text)


def _leaving_out(keyword: str) -> str:
    """Make a final SELECT that drops the working columns with EXCLUDE or EXCEPT."""
    return f"SELECT t.* {keyword} ({{working}}),\n  {{outputs}}\nFROM {{tables}}"


def _oracle_seconds(interval: str) -> str:
    units = {"DAY": " * 86400", "HOUR": " * 3600", "MINUTE": " * 60", "SECOND": ""}
    parts = (f"EXTRACT({unit} FROM {interval}){size}" for unit, size in units.items())
    return "CAST(" + "\n    + ".join(parts) + " AS BINARY_DOUBLE)"


def _sqlite_seconds(cell: str) -> str:
    """Read ISO text as seconds since 1970, with the microseconds that SQLite would drop."""
    has_fraction = f"SUBSTR({cell}, 20, 1) = '.'"
    rest = f"SUBSTR({cell}, 20)"
    zone = f"CASE WHEN {has_fraction} THEN LTRIM({rest}, '.0123456789') ELSE {rest} END"
    part = f"CASE WHEN {has_fraction} THEN ROUND(SUBSTR({cell}, 20, 7) * 1e6) ELSE 0 END"
    whole = f"STRFTIME('%s', SUBSTR({cell}, 1, 19) || {zone})"
    return f"({whole} * 1000000 + CAST({part} AS INTEGER)) / 1e6"


_SQLITE_NUMBER = "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL) END"
_SPARK_SECONDS = "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST({} AS TIMESTAMP_NTZ))"
_TRIM_ZEROS = "TRIM(TRAILING '0' FROM {0})"
_COLLATED_TEXT = 'CAST({0} AS TEXT) COLLATE "C"'
_MYSQL_IS_NUMBER = "CHARSET({0}) = 'binary' AND HEX({0}) = HEX({0} + 0)"
"""A test for a numeric type or BIT. Another binary string differs from its number in HEX."""
_MYSQL_CODE = (
    f"IF({_MYSQL_IS_NUMBER} AND {{0}} = FLOOR({{0}}), "
    "CONVERT(FLOOR({0} + 0) USING utf8mb4), CONVERT({0} USING utf8mb4))"
)
"""A numeric category as text. A plain cast gives a BIT's bytes, and ZEROFILL's leading zeros."""
_ORACLE_EXACT = "NLSSORT({0}, 'NLS_SORT=BINARY')"
"""An exact comparison. COLLATE BINARY is refused (ORA-43929) unless MAX_STRING_SIZE is EXTENDED."""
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
        reads_words=True,
        layout="json_each",
        barrier="LIMIT 1 OFFSET 0",
        is_number="TYPEOF({0}) <> 'text'",
        exact="{0} COLLATE BINARY",
        double="REAL",
        misreads_numerals=True,
        extremes=("MIN", "MAX"),
        remainder="{0} % {1}",
        rows="short values",
        nesting=3,
        types={"date": "TEXT", "time": "TEXT"},
        is_tested=True,
    ),
    "duckdb": SqlDialect(
        "DuckDB",
        {"number": "NULLIF(CAST({0} AS DOUBLE), 'NaN')"}
        | dict.fromkeys(TEMPORAL_KINDS, "EPOCH_US({0}) / 1e6"),
        last_select=_leaving_out("EXCLUDE"),
        materialized="MATERIALIZED ",
        as_text=_COLLATED_TEXT,
        is_number="REGEXP_MATCHES(TYPEOF({0}), '^(DECIMAL|DOUBLE|FLOAT)')",
        rows="values",
        walks_levels=True,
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
        as_text=_COLLATED_TEXT,
        is_number="JSONB_TYPEOF(TO_JSONB({0})) = 'number'",
        double="FLOAT8",
        suffix="::FLOAT8",
        rows="values",
        walks_levels=True,
        types=_WITH_INTERVALS,
        is_tested=True,
    ),
    "mysql": SqlDialect(
        "MySQL",
        {
            "number": "{0} + 0e0",
            "duration": "{0} + 0e0",
            "date": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {0}) / 1e6",
            "time": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', CONCAT('1970-01-01 ', {0})) / 1e6",
        },
        {
            "number": f"CONVERT({{0}} USING utf8mb4) REGEXP {_NUMERAL} OR {_MYSQL_IS_NUMBER}",
            "duration": f"{{0}} REGEXP {_NUMERAL}",
            "date": f"{{0}} REGEXP {_ISO_DATE} AND TO_DAYS({{0}}) IS NOT NULL",
            "time": f"{{0}} REGEXP {_ISO_TIME} AND HOUR({{0}}) < 24",
        },
        layout="json_table",
        quoted=doubling("`"),
        bad_name="^$| $|[\U00010000-\U0010ffff]",
        text=_mysql_text,
        as_text="CONVERT({0} USING utf8mb4)",
        code_as_text=_MYSQL_CODE,
        without_zeros=_TRIM_ZEROS,
        is_number=_MYSQL_IS_NUMBER,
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
        last_select=_leaving_out("EXCEPT"),
        quoted=doubling("`"),
        bad_name=r"^$|\$\{",  # Spark substitutes variables, even within quotes
        text=lambda text: _escaping("'")(text).replace("${", "$\\u007B"),
        as_text="CAST({0} AS STRING)",
        without_zeros=_TRIM_ZEROS,
        is_number="TYPEOF({0}) NOT LIKE 'string%'",
        rows="values",
        nesting=3,  # its parser takes minutes and gigabytes over deep brackets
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
        last_select=_leaving_out("EXCEPT"),
        quoted=_escaping("`"),
        bad_name=r'^$|[!"$()*,./;?@[\\\]^`{}~\0-\x1f]',
        longest_name=300,
        needs_distinct_names=True,
        text=_escaping("'"),
        as_text="CAST({0} AS STRING)",
        exact="COLLATE({0}, '')",
        double="FLOAT64",
        decimal="BIGNUMERIC",  # a cast takes no precision or scale
        rows="structs",
        longest_query=1_024_000,
    ),
    "snowflake": SqlDialect(
        "Snowflake",
        {
            "number": "NULLIF(CAST({0} AS DOUBLE), 'NaN'::DOUBLE)",
            # A DATE has no EPOCH_MICROSECOND, and a cast to a timestamp would drop a zone.
            "date": "CAST(DATE_PART(EPOCH_SECOND, {0}) * 1000000 "
            "+ FLOOR(DATE_PART(NANOSECOND, {0}) / 1000) AS DOUBLE) / 1e6",
            "time": "CAST(DATEDIFF(MICROSECOND, '00:00:00'::TIME, {0}) AS DOUBLE) / 1e6",
            "duration": "CAST({0} AS DOUBLE)",
        },
        last_select=_leaving_out("EXCLUDE"),
        quoted=_upper_case_name,
        text=_escaping("'"),
        longest_name=255,
        exact="COLLATE({0}, 'utf8')",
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
        {"date": "CAST({0} AS VARCHAR) LIKE '____-__-__%'"},  # it would guess at 01/03/2024
        last_select="SELECT * EXCLUDE ({working}) FROM (\nSELECT t.*,\n  {outputs}\n"
        "FROM {tables}\n) hedgerow_outputs",
        bad_name=r"^$|[\0-\x1f]",
        longest_name=127,
        needs_distinct_names=True,
        text=lambda text: doubling("'")(text.replace("\\", "\\\\")),
        as_text="CAST({0} AS VARCHAR)",
        exact="COLLATE({0}, 'case_sensitive')",
        concatenation="||",
        casts_booleans=False,
        longest_query=16_000_000,
        double="FLOAT8",
        suffix="::FLOAT8",
        remainder="{0} % {1}",
    ),
    "tsql": SqlDialect(
        "SQL Server",
        {
            "number": "CAST({0} AS FLOAT)",
            "date": "DATEDIFF_BIG(MICROSECOND, CAST('1970-01-01' AS DATETIME2), "
            "SWITCHOFFSET(CAST({0} AS DATETIMEOFFSET), 0)) / 1e6",
            "time": "DATEDIFF_BIG(MICROSECOND, CAST('00:00' AS TIME), CAST({0} AS TIME)) / 1e6",
            "duration": "CAST({0} AS FLOAT)",
        },
        {  # it reads '' as 0, 1900 or midnight, and would guess at 01/03/2024
            "number": "{0} LIKE '%[0-9]%'",
            "duration": "{0} LIKE '%[0-9]%'",
            "date": "CONVERT(VARCHAR(40), {0}, 126) LIKE '____-__-__%'",
            "time": "CAST({0} AS VARCHAR(40)) LIKE '%:%'",
        },
        layout="apply",
        longest_name=128,
        quoted=lambda name: "[" + name.replace("]", "]]") + "]",
        text=lambda text: "N" + re.sub(r"\\(?=\r?\n)", r"\\' + N'", doubling("'")(text)),
        as_text="CAST({0} AS NVARCHAR(MAX))",
        # RTRIM takes other characters than spaces only from compatibility level 160.
        without_zeros="REPLACE(RTRIM(REPLACE({0}, '0', ' ')), ' ', '0')",
        exact="{0} COLLATE Latin1_General_100_BIN2",
        concatenation="+",
        double="FLOAT",
        marks_limits=True,
        rows="derived values",
        booleans=("0", "1"),
        remainder="{0} % {1}",
        nesting=7,
        longest_select_list=65_535,
        types={"date": "DATETIME2", "time": "TIME"},
    ),
    "oracle": SqlDialect(
        "Oracle",
        {
            "number": "NULLIF(CAST({0} AS BINARY_DOUBLE), BINARY_DOUBLE_NAN)",
            "date": _oracle_seconds("({0} - TIMESTAMP '1970-01-01 00:00:00')"),
            "duration": "CAST({0} AS BINARY_DOUBLE)",
        },
        layout="apply",
        longest_name=128,
        quoted=_upper_case_name,
        bad_name='^$|"',
        as_text="TO_CHAR({0})",
        without_zeros=r"REGEXP_REPLACE(RTRIM({0}, '0'), '^(-?)[.]', '\10.')",  # it prints 0.5 as .5
        exact=_ORACLE_EXACT,
        exact_literal=_ORACLE_EXACT,
        double="BINARY_DOUBLE",
        empty_is_null=True,
        suffix="d",
        marks_limits=True,
        booleans=("0", "1"),
        no_table=" FROM DUAL",
        longest_list=1000,
    ),
}

PORTABLE = SqlDialect("This dialect", {"number": "CAST({0} AS DOUBLE)"})
"""The SQL from which sqlglot translates into an unlisted dialect. It cannot translate dates."""
