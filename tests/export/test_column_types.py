"""Exports on columns as databases declare them: with types, collations and names of their own."""

import datetime as dt
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import engines
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from export_cases import TARGETS

import hedgerow as hr
from hedgerow.export.targets.sql.databases import DIALECTS

DATABASES = ["sqlite", "duckdb", engines.IN_POSTGRES, engines.IN_MYSQL, engines.IN_SPARK]


@contextmanager
def connected(dialect):
    """Give a function that runs a statement, and returns its rows if it has any."""
    if dialect == "spark":
        yield lambda statement: engines.spark().sql(statement).collect()
        return
    with closing(engines.connect(dialect)) as database:
        cursor = database.cursor()

        def execute(statement):
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

        yield execute


def scored(model, dialect, column_type, literals, folder, setup=()):
    """Score a table whose column ``x`` has this type and these cells."""
    model.export(folder / "m.sql", dialect=dialect)
    with connected(dialect) as execute:
        for statement in setup:
            execute(statement)
        if dialect == "spark":
            literals = [f"CAST({cell} AS {column_type})" for cell in literals]
        rows = ", ".join(f"({place}, {cell})" for place, cell in enumerate(literals))
        if dialect == "spark":
            execute(f"CREATE OR REPLACE TEMPORARY VIEW data (place, x) AS VALUES {rows}")
        else:
            execute(f"CREATE TEMPORARY TABLE data (place INTEGER, x {column_type})")
            execute(f"INSERT INTO data VALUES {rows}")
        return [row[2] for row in sorted(execute((folder / "m.sql").read_text()))]


def one_class_each(categories, learner=hr.TreeClassifier, kind="category", **settings):
    """Fit a class for each category, one for missing values, and a commoner one for the rest."""
    cells = [*categories, None] * 20 + categories[:1] * 5
    labels = [f"c{at}" for at in range(len(categories) + 1)] * 20 + ["c0"] * 5
    return learner(kinds={"x": kind}, **settings).fit({"x": cells}, labels)


@pytest.mark.parametrize("dialect", DATABASES)
@pytest.mark.parametrize(
    ("categories", "kind"),
    [
        ([7, 1, 2, 10, 0, -3], "category"),
        ([7.0, 0.5, 1.0, 2.25], "category"),
        (["7", "01", "2.50", "0.5", "none"], "category"),
        (["7", "1", "10", "0.5"], "exact"),
        ([False, True], "category"),
    ],
    ids=str,
)
def test_categories_stored_as_decimals(categories, kind, dialect, tmp_path):
    model = one_class_each(categories, kind=kind, missing=[-9])
    cells = ["7", "1", "2", "10", "100", "0", "-3", "0.5", "2.25", "2.5", "-9"]
    expected = model.predict({"x": pa.array(map(Decimal, cells), pa.decimal128(10, 2))}).tolist()
    assert len(set(expected)) >= len(categories) - 1
    assert scored(model, dialect, "DECIMAL(10,2)", cells, tmp_path) == expected


@pytest.mark.parametrize("dialect", DATABASES)
def test_trailing_zeros_in_text_count_as_they_do_for_the_model(dialect, tmp_path):
    model = one_class_each(["2.7", "3.1", "4"])
    cells = ["3.1", "3.10", "4.00", "40", "."]
    expected = model.predict({"x": cells}).tolist()
    assert expected[:3] == ["c1", expected[3], "c2"]
    assert scored(model, dialect, "VARCHAR(9)", list(map(repr, cells)), tmp_path) == expected


@pytest.mark.parametrize("dialect", DATABASES)
def test_days_as_categories_stored_as_timestamps(dialect, tmp_path):
    days = [dt.date(2024, 1, day) for day in (1, 10, 20)]
    column_type = "DATETIME(6)" if dialect == "mysql" else "TIMESTAMP"
    cells = [f"'{day} 00:00:00'" for day in days]
    assert scored(one_class_each(days), dialect, column_type, cells, tmp_path) == ["c0", "c1", "c2"]


@pytest.mark.parametrize("dialect", [engines.IN_MYSQL])
@pytest.mark.parametrize(
    ("column_type", "categories", "kind"),
    [
        ("BIT", [False, True], "category"),
        ("BIT", [0, 1], "number"),
        ("BIT(8)", [2, 1, 49, 200], "category"),
        ("BIT(8)", [2, 1, 49, 200], "number"),
        ("INT(5) ZEROFILL", [2, 1, 30], "category"),
        ("VARBINARY(5)", [2, 1, 49], "category"),
        ("FLOAT", [2.0, 0.1, 1.0], "category"),
    ],
)
def test_mysql_s_own_types(column_type, categories, kind, dialect, tmp_path):
    model = one_class_each(categories, kind=kind)
    found = scored(model, dialect, column_type, [*categories, "NULL"], tmp_path)
    assert found == [f"c{at}" for at in range(len(categories) + 1)]


_CASELESS = (
    "CREATE COLLATION pg_temp.caseless "
    "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
)


@pytest.mark.parametrize("learner", [hr.TreeClassifier, hr.RuleClassifier, hr.ID3Classifier])
@pytest.mark.parametrize("categories", [["AA", "Aa", "aa"], ["La Pena", "La Peña", "Sur"]])
@pytest.mark.parametrize(
    ("dialect", "column_type", "setup"),
    [
        ("sqlite", "TEXT COLLATE NOCASE", []),
        ("duckdb", "TEXT COLLATE NOCASE.NOACCENT", []),
        ("duckdb", "TEXT", ["SET default_collation = 'nocase.noaccent'"]),
        pytest.param(
            "postgres",
            "TEXT COLLATE pg_temp.caseless",
            [_CASELESS],
            marks=engines.IN_POSTGRES.marks,
        ),
        pytest.param("spark", "STRING COLLATE UNICODE_CI_AI", [], marks=engines.IN_SPARK.marks),
    ],
)
def test_a_collation_merges_no_categories(
    dialect, column_type, setup, categories, learner, tmp_path
):
    model = one_class_each(categories, learner)
    cells = [*categories, *(f" {cell.upper()}" for cell in categories)]
    expected = model.predict({"x": cells}).tolist()
    assert expected[:3] == ["c0", "c1", "c2"]
    assert scored(model, dialect, column_type, list(map(repr, cells)), tmp_path, setup) == expected


DECIMALS = pa.table({"x": pa.array([Decimal(1), None, Decimal("2.5")], pa.decimal128(10, 2))})


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", ["category", "number"])
def test_every_target_verifies_on_decimals(kind, target, verify):
    verify(one_class_each([7, 1, 2.5], kind=kind), target, DECIMALS)


@pytest.mark.parametrize("target", ["python", "sqlite", "duckdb"])
@pytest.mark.parametrize(
    "cells", [[True, False], [3, 1], [2.5, 1.0], [dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 1)]]
)
def test_typed_categories_verify(cells, target, verify):
    verify(one_class_each(cells), target, pd.DataFrame({"x": [*cells, None]}))


@pytest.mark.parametrize(
    "table", [DECIMALS, DECIMALS.to_pandas(), pl.from_arrow(DECIMALS), DECIMALS.to_pydict()]
)
def test_verify_finds_sql_that_misreads_a_decimal(table, tmp_path, monkeypatch):
    monkeypatch.setitem(DIALECTS, "duckdb", replace(DIALECTS["duckdb"], without_zeros="{0}"))
    with pytest.raises(hr.MismatchError) as raised:
        one_class_each([7, 1, 2.5]).export(tmp_path / "m.sql", dialect="duckdb", verify=table)
    assert raised.value.rows == [1, 3]


@pytest.mark.parametrize("dialect", DATABASES[2:])
@pytest.mark.parametrize("is_faulty", [False, True])
def test_the_checking_query_keeps_decimals(is_faulty, dialect, tmp_path, monkeypatch):
    if is_faulty:
        monkeypatch.setitem(DIALECTS, dialect, replace(DIALECTS[dialect], without_zeros="{0}"))
    with pytest.raises(hr.MissingToolError):
        one_class_each([7, 1, 2.5]).export(tmp_path / "m.sql", dialect=dialect, verify=DECIMALS)
    with connected(dialect) as execute:
        assert bool(execute((tmp_path / "m.check.sql").read_text())) == is_faulty


@pytest.mark.parametrize(
    ("training", "later", "suffix"),
    [
        (["leaf", "y"], [], "_new"),
        (["x", "Prediction"], [], "_new"),
        (["x", "y"], ["p_a", "leaf_new"], "_new_new"),
    ],
)
def test_outputs_are_named_unlike_the_table_s_columns(training, later, suffix, tmp_path):
    data = pd.DataFrame([[1, "a"], [2, "b"]], columns=training)
    model = hr.ID3Classifier().fit(data, training[1])
    data = data.assign(**dict.fromkeys(later, 0))
    with pytest.warns(hr.Notice, match=f"end in {suffix}[.]"):
        model.export(tmp_path / "m.sql", verify=data if later else None)
    with closing(sqlite3.connect(":memory:")) as database:
        data.to_sql("data", database, index=False)
        found = pd.read_sql((tmp_path / "m.sql").read_text(), database)
    assert list(found) == [*data, *(name + suffix for name in ("prediction", "p_a", "p_b", "leaf"))]
    assert found[f"prediction{suffix}"].tolist() == ["a", "b"]


def test_the_command_line_names_outputs_for_a_database_that_it_cannot_run(cli):
    hr.ID3Classifier().fit({"x": [1, 2]}, ["a", "b"]).save("m")
    Path("new.csv").write_text("x,prediction\n1,old\n")
    cli("export", "m", "-o", "m.sql", "--dialect", "postgres", "--verify", "new.csv", fails=True)
    assert 'AS "prediction_new"' in Path("m.sql").read_text()
