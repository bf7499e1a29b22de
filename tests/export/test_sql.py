"""The SQL itself: its form, and what it makes of the tables that databases really hold."""

import re
import sqlite3

import engines
import numpy as np
import pandas as pd
import pytest
from export_cases import hard_rows
from tables import READABLE, mixed, risks

import hedgerow as hr
from hedgerow.export.targets.sql.databases import DIALECTS


@pytest.fixture(scope="module")
def eight_leaves():
    table = risks(6_000)
    model = hr.TreeClassifier(max_leaves=8).fit(table, "y")
    assert model.n_leaves_ == 8
    return model


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_sql_of_a_small_tree_is_short_and_plain(dialect, eight_leaves, tmp_path):
    eight_leaves.export(tmp_path / "m.sql", dialect=dialect)
    query = (tmp_path / "m.sql").read_text()
    assert query.count("\n") < 60
    # Oracle must name its collation beside every category.
    assert len(query) < (4_500 if dialect == "oracle" else 4_000)
    assert "RECURSIVE" not in query
    assert "DISTINCT" not in query


def test_sqlite_on_a_table_of_text_as_imported(penguins, tmp_path):
    model = hr.TreeClassifier().fit(penguins, "species")
    model.export(tmp_path / "m.sql", table='my "birds"')
    database = sqlite3.connect(":memory:")
    columns = ", ".join(f"{name} TEXT" for name in penguins.column_names)
    database.execute(f'CREATE TABLE "my ""birds""" (place INTEGER, {columns})')
    database.executemany(
        f'INSERT INTO "my ""birds""" VALUES (?{", ?" * 8})',
        [(place, *row.values()) for place, row in enumerate(penguins.to_pylist())],
    )
    cursor = database.execute((tmp_path / "m.sql").read_text())
    found = pd.DataFrame(
        cursor.fetchall(), columns=[item[0] for item in cursor.description]
    ).sort_values("place")
    assert list(found) == [
        "place",
        *penguins.column_names,
        "prediction",
        "p_Adelie",
        "p_Chinstrap",
        "p_Gentoo",
        "leaf",
    ]
    assert found["prediction"].tolist() == model.predict(penguins).tolist()
    np.testing.assert_allclose(found.iloc[:, -4:-1], model.predict_proba(penguins), atol=1e-9)


def test_sqlite_gives_no_answer_for_a_cell_that_it_cannot_read(tmp_path):
    hr.ID3Classifier().fit(mixed()[["size", "day", "y"]], "y").export(tmp_path / "m.sql")
    database = sqlite3.connect(":memory:")
    pd.DataFrame(
        {"size": ["1.5", "1,5", "1.5"], "day": ["2024-03-01", "2024-03-01", "01/03/2024"]}
    ).to_sql("data", database)
    assert pd.read_sql((tmp_path / "m.sql").read_text(), database)[
        "prediction"
    ].notna().tolist() == [True, False, False]


@pytest.mark.parametrize("kind", READABLE)
def test_sqlite_gives_no_answer_for_text_that_starts_like_a_number(kind, tmp_path):
    kind().fit({"x": range(60)}, np.arange(60) > 30).export(tmp_path / "m.sql")
    database = sqlite3.connect(":memory:")
    pd.DataFrame({"x": ["52 000", "-", "e", "52", "NA"]}).to_sql("data", database)
    found = pd.read_sql((tmp_path / "m.sql").read_text(), database)
    assert found["prediction"].isna().tolist() == [True, True, True, False, False]


def test_sqlite_reads_every_literal_exactly():
    random = np.random.default_rng(0)
    numbers = [
        *(random.integers(10**7, size=20_000) / 10.0 ** random.integers(9, size=20_000)).tolist(),
        *random.normal(size=5_000).tolist(),
    ]
    database, numeral = sqlite3.connect(":memory:"), DIALECTS["sqlite"].limit
    assert [
        database.execute(f"SELECT {numeral(number)}").fetchone()[0] for number in numbers
    ] == numbers


@pytest.mark.parametrize("dialect", [engines.IN_MYSQL, engines.IN_SPARK])
@pytest.mark.parametrize("kind", [hr.C45Classifier, hr.TreeClassifier])
def test_text_in_a_number_column_gets_no_answer_where_it_raises_no_error(kind, dialect, tmp_path):
    kind().fit({"x": range(60)}, np.arange(60) > 30).export(tmp_path / "m.sql", dialect=dialect)
    rows = [(cell,) for cell in ("52 000", "-", "", "1,5", "52", None)]
    found = engines.ENGINES[dialect]((tmp_path / "m.sql").read_text(), [("x", "text")], rows)
    assert {row[0] for row in found if row[1] is not None} == {"52", None}


def test_only_the_categories_that_matter_are_listed(verify, tmp_path):
    towns = np.random.default_rng(0).choice([f"town{code}" for code in range(40)], 4_000)
    table = pd.DataFrame({"town": towns})
    model = hr.TreeClassifier().fit(table, np.isin(towns, ["town3", "town7"]))
    verify(
        model, "sqlite", pd.concat([hard_rows(model, table), table["town"].str.upper().to_frame()])
    )
    assert set(re.findall(r"town\d+", (tmp_path / "model.sql").read_text())) == {"town3", "town7"}
