"""The dialects whose databases the tests cannot run."""

import re
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from built_cards import CARDS, every_case
from tables import awkward, calls, mixed

import hedgerow as hr
from hedgerow.export.targets.sql.databases import DIALECTS

NOT_RUN = ["bigquery", "snowflake", "tsql", "oracle", "redshift"]


def parsed(path, dialect):
    """sqlglot does not know the suffix of Oracle's BINARY_DOUBLE literals: an exponent will do."""
    text = re.sub(r"(e[-+]\d+)d\b|(?<=\d)d\b", lambda found: found[1] or "e0", path.read_text())
    (query,) = sqlglot.parse(text, dialect)
    return query


@pytest.mark.parametrize("dialect", [*NOT_RUN, "trino"])
def test_other_dialects_keep_text_as_text(dialect, tmp_path):
    table, y = awkward()
    hr.ID3Classifier(max_depth=1).fit({"kind": table.iloc[:, 0]}, pd.factorize(table[y])[0]).export(
        tmp_path / "m.sql", dialect=dialect
    )
    query = parsed(tmp_path / "m.sql", dialect)
    assert set(table.iloc[:, 0]) <= {
        literal.this for literal in query.find_all(sqlglot.exp.Literal, sqlglot.exp.National)
    }


@pytest.mark.parametrize("dialect", NOT_RUN)
@pytest.mark.parametrize("kind", [hr.C45Classifier, hr.TreeClassifier, hr.RuleClassifier])
def test_dialects_that_were_not_run_say_so_and_parse(kind, dialect, tmp_path):
    model = kind().fit(mixed(), "y")
    with pytest.warns(hr.Notice, match="has not been run"):
        model.export(tmp_path / "m.sql", dialect=dialect)
    query = parsed(tmp_path / "m.sql", dialect)
    assert "leaf" in {alias.alias.lower() for alias in query.find_all(sqlglot.exp.Alias)}
    assert not list(query.find_all(sqlglot.exp.Command))


@pytest.mark.parametrize("dialect", NOT_RUN)
@pytest.mark.parametrize("kind", [hr.C45Classifier, hr.TreeClassifier, hr.LinearTreeRegressor])
def test_the_checking_query_finds_no_fault_when_translated_for_duckdb(kind, dialect, tmp_path):
    """This checks the logic, though not that the dialect's own database agrees with sqlglot."""
    table = calls().assign(size=mixed(400)["size"], flag=np.arange(400) % 3 == 0)
    table = table.drop(columns=["start", "wait"])
    table["score"] = 2 * table["code"].eq("abc") + table["flag"] + (table["size"] > 0)
    model = kind(kinds={"code": "exact"}).fit(table, "score")
    rows = pd.concat([table[:60], table[:60].assign(code=["abc ", "", None] * 20)])
    with pytest.raises(hr.MissingToolError):
        model.export(tmp_path / "m.sql", dialect=dialect, verify=rows)
    query = parsed(tmp_path / "m.check.sql", dialect).transform(as_duckdb_has_it).sql("duckdb")
    query = query.replace("INNER JOIN LATERAL", "CROSS JOIN LATERAL").replace(" FROM DUAL", "")
    assert duckdb.sql(query).fetchall() == []
    assert len(duckdb.sql(query.replace("leaf = expected_leaf", "FALSE")).fetchall()) == len(rows)


@pytest.mark.parametrize("dialect", [*NOT_RUN, "trino"])
@pytest.mark.parametrize("name", ["amounts", "factors", "costs"])
def test_a_card_s_checking_query_finds_no_fault_when_translated(name, dialect, tmp_path):
    with pytest.raises(hr.MissingToolError):
        CARDS[name]().export(tmp_path / "m.sql", dialect=dialect, verify=every_case(), reasons=3)
    query = parsed(tmp_path / "m.check.sql", dialect).transform(as_duckdb_has_it).sql("duckdb")
    query = query.replace("INNER JOIN LATERAL", "CROSS JOIN LATERAL").replace(" FROM DUAL", "")
    assert duckdb.sql(query).fetchall() == []
    assert len(duckdb.sql(query.replace("ABS(p", "ABS(1 + p")).fetchall()) == len(every_case())


def as_duckdb_has_it(node):
    """DuckDB lacks the collations, Oracle's NaN, and SQL Server's LIKE and its + for text."""
    exp = sqlglot.exp
    if isinstance(node, exp.DataType) and node.is_type("float"):  # a double in SQL Server
        return exp.DataType.build("double")
    if isinstance(node, exp.Collate):
        return node.this.transform(as_duckdb_has_it)
    if isinstance(node, exp.Add) and isinstance(node.expression, exp.National):
        return exp.DPipe(this=node.this, expression=node.expression)
    if isinstance(node, exp.Like):
        pattern = exp.Literal.string(node.expression.this.strip("%"))
        return exp.RegexpLike(this=exp.cast(node.this, "TEXT"), expression=pattern)
    if isinstance(node, exp.Anonymous) and node.name == "NLSSORT":
        return node.expressions[0].transform(as_duckdb_has_it)
    if isinstance(node, exp.Column) and node.name == "BINARY_DOUBLE_NAN":
        return exp.cast(exp.Literal.string("NaN"), "DOUBLE")
    return node


def test_sql_server_gets_no_more_than_ten_levels_of_case(tmp_path):
    model = hr.ID3Classifier().fit(mixed(1_500, noise=0.5), "y")
    assert model.depth_ > 14
    model.export(tmp_path / "m.sql", dialect="tsql")
    words = re.findall(r"\b(?:CASE|END)\b", (tmp_path / "m.sql").read_text())
    assert np.cumsum([1 if word == "CASE" else -1 for word in words]).max() <= 10


@pytest.mark.parametrize(
    ("dialect", "column", "classes", "words"),
    [
        ("bigquery", "x", ["a/b", "c"], "BigQuery cannot have the name 'p_a/b'"),
        ("bigquery", "x", ["AA", "Aa"], "both 'p_AA' and 'p_Aa'"),
        ("redshift", "x", ["a", "A"], "both 'p_A' and 'p_a'"),
        ("redshift", "é" * 64, ["a", "b"], "Redshift cannot have the name"),
        ("oracle", 'a"b', ["a", "b"], "Oracle cannot have the name"),
        ("tsql", "x" * 129, ["a", "b"], "SQL Server cannot have the name"),
        ("snowflake", "x" * 256, ["a", "b"], "Snowflake cannot have the name"),
    ],
)
def test_names_that_a_database_cannot_have_are_refused(dialect, column, classes, words, tmp_path):
    model = hr.ID3Classifier().fit({column: [1, 2]}, classes)
    with pytest.raises(hr.HedgerowError, match=words):
        model.export(tmp_path / "m.sql", dialect=dialect)


def test_what_a_database_cannot_do_is_refused(tmp_path):
    timed = hr.ID3Classifier().fit(calls()[["start", "score"]], "score")
    with pytest.raises(hr.HedgerowError, match="Oracle cannot read 'start', whose kind is time"):
        timed.export(tmp_path / "m.sql", dialect="oracle")
    large = hr.ID3Classifier().fit(mixed(3_000, gaps=0, noise=0.8), "y")
    with pytest.raises(hr.HedgerowError, match="BigQuery takes a query of up to 1,024,000"):
        large.export(tmp_path / "m.sql", dialect="bigquery")


def largest_select_list(path):
    """Count identifiers and constants with sqlglot's parser."""
    kinds = sqlglot.exp.Column, sqlglot.exp.Literal, sqlglot.exp.National
    return max(
        sum(len(list(item.find_all(*kinds))) for item in select.expressions)
        for select in parsed(path, "tsql").find_all(sqlglot.exp.Select)
    )


def test_a_select_list_beyond_sql_server_s_limit_is_refused(tmp_path, monkeypatch):
    large = hr.ID3Classifier().fit(mixed(6_000, gaps=0, noise=0.8), "y")
    with pytest.raises(hr.HedgerowError, match="SQL Server takes up to 65,535 identifiers"):
        large.export(tmp_path / "m.sql", dialect="tsql")
    small = hr.ID3Classifier(max_depth=4).fit(mixed(), "y")
    small.export(tmp_path / "m.sql", dialect="tsql")
    size = largest_select_list(tmp_path / "m.sql")
    monkeypatch.setitem(DIALECTS, "tsql", replace(DIALECTS["tsql"], longest_select_list=size - 1))
    with pytest.raises(hr.HedgerowError, match=f"this model needs {size:,}"):
        small.export(tmp_path / "m.sql", dialect="tsql")


def test_oracle_needs_neither_nanvl_nor_the_session_s_collation(tmp_path):
    table = {"gene": ["AA", "Aa", "aa"] * 2, "x": [1.5] * 3 + [2.5] * 3}
    hr.ID3Classifier().fit(table, list("abcabd")).export(tmp_path / "m.sql", dialect="oracle")
    query = (tmp_path / "m.sql").read_text()
    assert 'NULLIF(CAST(t."X" AS BINARY_DOUBLE), BINARY_DOUBLE_NAN)' in query
    assert query.count("'Aa'") == query.count("NLSSORT('Aa', 'NLS_SORT=BINARY')") > 0
