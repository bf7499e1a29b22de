"""Every export, in its real runtime, gives the model's answers."""

import re
import runpy
import shutil
import sqlite3
import subprocess
import sys
from dataclasses import replace

import engines
import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from naive_explanations import assert_explanations_agree
from tables import READABLE, awkward, calls, mixed, risks

import hedgerow as hr
from hedgerow.export import targets
from hedgerow.export.targets.sql.dialects import DIALECTS, numeral

TEXTBOOK = (hr.ID3Classifier, hr.C45Classifier)
NEEDS_GCC = pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not installed")
TARGETS = [
    "python",
    "onnx",
    "sqlite",
    "duckdb",
    engines.IN_POSTGRES,
    pytest.param("c", marks=NEEDS_GCC),
    pytest.param("native", marks=NEEDS_GCC),
    pytest.param(
        "csharp",
        marks=pytest.mark.skipif(not shutil.which("mcs"), reason="Mono's mcs is not installed"),
    ),
]


TARGETS += [engines.IN_MYSQL, engines.IN_PMML]
WITH_SPARK = [*TARGETS, engines.IN_SPARK]
"""Spark takes seconds over each query, so it joins only some tests."""


@pytest.fixture
def verify(tmp_path, monkeypatch):
    def check(model, target, table):
        if target in engines.ENGINES:
            monkeypatch.setitem(
                targets.TARGETS, "sql", replace(targets.TARGETS["sql"], run=engines.run)
            )
        to = "sql" if target in DIALECTS else target
        if to == "pmml" and getattr(model, "n_leaves_", 1) > 1 and type(model) in TEXTBOOK:
            with pytest.raises(hr.HedgerowError, match="PMML cannot give"):
                model.export(tmp_path / "model.pmml")
            return
        model.export(
            path := tmp_path / f"model.{to}",
            to,
            dialect=target if to == "sql" else "sqlite",
            verify=table,
        )
        if to == "c":
            strict = [
                "-std=c99",
                "-Wall",
                "-Wextra",
                "-Wpedantic",
                "-Wshadow",
                "-Wconversion",
                "-Werror",
                "-O2",
            ]
            subprocess.run(["gcc", *strict, "-c", path, "-o", tmp_path / "model.o"], check=True)
        if to == "onnx":
            onnx.checker.check_model(path, full_check=True)

    return check


def parsed(path, dialect):
    """sqlglot does not know the suffix of Oracle's BINARY_DOUBLE literals, so that is left out."""
    (query,) = sqlglot.parse(re.sub(r"(?<=\d)d\b", "", path.read_text()), dialect)
    return query


def hard_rows(model, table, most=400):
    """Rows as they are, with gaps, with unseen categories, and on each side of each threshold."""
    random, book = np.random.default_rng(0), model.codebook_
    every = book.decode(book.encode(table)).to_pandas().astype(object)
    every = every.where(every.notna(), None)
    plain = every.iloc[random.permutation(len(every))[:most]].reset_index(drop=True)
    by_category = np.array([bool(book[name].categories) for name in plain])
    parts = [
        plain,
        plain.mask(random.random(plain.shape) < 0.2, None),
        plain.mask((random.random(plain.shape) < 0.2) & by_category, "never seen"),
    ]
    codes, edges = book.encode(table).T, []
    for rule in model.rules_:
        meeting = np.all(
            [part.holds(codes[book.schema.feature_index[part.column]]) for part in rule.conditions]
            or [[True]],
            axis=0,
        )
        row = every.iloc[meeting.argmax()].to_dict()
        for part in rule.conditions:
            for bound in (bound for bound in (part.above, part.up_to) if np.isfinite(bound)):
                if part.feature.is_temporal:
                    sides = [part.feature.value(bound + step) for step in (-1e-6, 0, 1e-6)]
                else:
                    sides = [np.nextafter(bound, -np.inf), bound, np.nextafter(bound, np.inf)]
                edges.append(((part.column, bound), [row | {part.column: side} for side in sides]))
    return pd.concat(
        [
            *parts,
            pd.DataFrame(
                [row for rows in dict(edges).values() for row in rows],
                columns=plain.columns,
                dtype=object,
            ),
        ]
    )


@pytest.fixture(scope="module")
def uci_models():
    return {}


def models_of(uci, cache):
    if uci not in cache:
        table = hr.read_table(uci / "data.arff.gz")
        models = [kind().fit(table, table.column_names[-1]) for kind in READABLE[1:]]
        cache[uci] = [(model, hard_rows(model, table, 150)) for model in models]
    return cache[uci]


@pytest.mark.parametrize("target", [target for target in TARGETS if target is not TARGETS[6]])
def test_uci_tables(uci, target, verify, uci_models):
    """The C target is verified by building and loading the native library, so it covers both."""
    for model, rows in models_of(uci, uci_models):
        verify(model, target, rows)


def test_uci_explanations(uci, uci_models):
    for model, rows in models_of(uci, uci_models):
        assert_explanations_agree(model, rows.sample(min(25, len(rows)), random_state=0))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", READABLE)
def test_dates_gaps_costs_and_other_spellings(kind, target, verify):
    table = mixed(500)
    table["day"] += pd.to_timedelta(np.arange(500) * 1_234_567, "us")
    model = kind(
        costs={("class 0", "class 1"): 3} if kind is not hr.ID3Classifier else None,
        missing=[-9, "dunno"],
    ).fit(table, "y")
    respelled = table.assign(
        colour=table["colour"].str.upper(), shop=" " + table["shop"].str.title()
    )
    respelled.loc[::3, "colour"], respelled.loc[1::7, "shop"] = "N/A", "Dunno"
    verify(model, target, pd.concat([hard_rows(model, table), respelled]))


@pytest.mark.parametrize("target", WITH_SPARK)
@pytest.mark.parametrize("kind", [hr.ID3Classifier, hr.TreeClassifier, hr.RuleClassifier])
def test_times_durations_and_exact_categories(kind, target, verify):
    table = calls()
    model = kind(kinds={"code": "exact"}).fit(table, pd.cut(table.pop("score"), [-1, 1, 2, 10]))
    assert len(model.to_fitted().model.used) == 4
    others = table[:40].assign(code=["Abc", "ABC ", "", "na"] * 10, plan=table["plan"][:40] + ".")
    verify(model, target, pd.concat([hard_rows(model, table), others]))


@pytest.mark.parametrize("target", WITH_SPARK)
@pytest.mark.parametrize("kind", [hr.ID3Classifier, hr.RuleClassifier])
def test_text_stays_text(kind, target, verify):
    table, y = awkward(3_000 if kind is hr.RuleClassifier else 400)  # rules need more to use all
    if target in ("mysql", "spark"):  # what their names cannot hold, as p_<class> would
        table[y] = table[y].str.replace(r"😀|\$\{", "!", regex=True)
    model = kind().fit(table, y)
    assert len(model.to_fitted().model.used) == 5
    verify(model, target, hard_rows(model, table))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("y", [[7, 7, 7, 7], [True, False, True, False], [1.0, 2.0, 3.0, 1.0]])
def test_small_models_with_other_types(target, y, verify):
    table = pd.DataFrame(
        {
            "flag": [True, False, True, False],
            "code": pd.Categorical([1, 1, 2, 2]),
            "gene": ["AA", "Aa", "aa", "aa"],
        }
    )
    for columns in (["flag", "code"], ["gene"]):
        verify(hr.ID3Classifier().fit(table[columns], y), target, table)


@pytest.mark.parametrize("target", TARGETS)
def test_ten_thousand_leaves(target, verify, large_tree):
    verify(large_tree, target, mixed(300, 1, gaps=0.02))


@pytest.mark.parametrize("target", WITH_SPARK)
@pytest.mark.parametrize("kind", [hr.TreeRegressor, hr.LinearTreeRegressor])
def test_regressors(kind, target, verify):
    table = mixed(900).drop(columns="y")
    size, days = table["size"].fillna(0), table["day"].dt.day_of_year.fillna(99)
    y = np.where(size > 0, 40 * size, -9 * size) + days / 7 + 12 * (table["colour"] == "red")
    model = kind(max_leaves=6).fit(table, y * 1e9)
    assert model.n_leaves_ > 1
    verify(model, target, pd.concat([hard_rows(model, table), table.assign(size=size * 50)]))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("kind", READABLE)
def test_cutoffs_and_splits_on_being_missing(kind, target, verify):
    table = mixed(500, n_classes=2, gaps=0.2)
    table.loc[table["count"].isna() | table["shop"].isna(), "y"] = "class 0"
    model = kind().fit(table, "y").with_cutoff(0.2)
    verify(model, target, hard_rows(model, table))


@pytest.fixture(scope="module")
def large_tree():
    model = hr.ID3Classifier().fit(mixed(22_000, gaps=0, noise=0.8), "y")
    assert model.n_leaves_ >= 10_000
    return model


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


def test_sqlite_reads_every_literal_exactly():
    random = np.random.default_rng(0)
    numbers = [
        *(random.integers(10**7, size=20_000) / 10.0 ** random.integers(9, size=20_000)).tolist(),
        *random.normal(size=5_000).tolist(),
    ]
    database = sqlite3.connect(":memory:")
    assert [
        database.execute(f"SELECT {numeral(number)}").fetchone()[0] for number in numbers
    ] == numbers


@pytest.mark.parametrize(
    "dialect", ["snowflake", "bigquery", "tsql", "oracle", "redshift", "trino"]
)
def test_other_dialects_keep_text_as_text(dialect, tmp_path):
    table, y = awkward()
    hr.ID3Classifier(max_depth=1).fit({"kind": table.iloc[:, 0]}, pd.factorize(table[y])[0]).export(
        tmp_path / "m.sql", dialect=dialect
    )
    query = parsed(tmp_path / "m.sql", dialect)
    assert set(table.iloc[:, 0]) <= {
        literal.this for literal in query.find_all(sqlglot.exp.Literal, sqlglot.exp.National)
    }


def test_the_python_module_stands_alone(tennis, tmp_path):
    hr.ID3Classifier().fit(tennis, "PlayTennis").export(tmp_path / "tennis.py")
    script = (
        "import tennis; row = {'Outlook': None, 'Humidity': 'high', 'Wind': 'Weak'}; "
        "print(tennis.predict(row), round(tennis.predict_proba(row)['No'], 3))"
    )
    assert (
        subprocess.check_output([sys.executable, "-S", "-c", script], cwd=tmp_path, text=True)
        == "Yes 0.357\n"
    )
    with pytest.raises(ValueError, match="no column 'Outlook'"):
        runpy.run_path(str(tmp_path / "tennis.py"))["predict"]({})


@NEEDS_GCC
def test_a_program_links_to_the_library(tennis, tmp_path):
    hr.ID3Classifier().fit(tennis, "PlayTennis").export(tmp_path / "libtennis.so", name="tennis")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "libtennis.h"\nint main(void) {\n'
        'tennis_value row[TENNIS_N_COLUMNS] = {{0, "Sunny"}, {0, "High"}, {0, NULL}};\n'
        "puts(tennis_classes[tennis_predict(row, NULL)]); }"
    )
    subprocess.run(["gcc", "main.c", "./libtennis.so", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["./main"], cwd=tmp_path, text=True) == "No\n"


def test_verify_names_the_rows_that_differ(tennis, tmp_path, monkeypatch):
    model, target = hr.ID3Classifier().fit(tennis, "PlayTennis"), targets.TARGETS["python"]
    faulty = replace(
        target, render=lambda request: target.render(request).replace(b"'overcast'", b"'cloudy'")
    )
    monkeypatch.setitem(targets.TARGETS, "python", faulty)
    with pytest.raises(hr.MismatchError, match="row 3, 7, 12, 13") as raised:
        model.export(tmp_path / "m.py", verify=tennis)
    assert (raised.value.rows, list(tmp_path.iterdir())) == ([3, 7, 12, 13], [])


def test_columns_that_need_converting_are_named_and_do_not_verify(tmp_path):
    model = hr.ID3Classifier().fit({"day": ["31/01/2024", "31/03/2024"]}, [0, 1])
    with pytest.raises(hr.MismatchError, match="cannot read 'day' as spelled"):
        model.export(tmp_path / "m.sql", verify={"day": ["31/01/2024"]})
    with pytest.warns(hr.Notice, match="cannot read 'day' as spelled"):
        model.export(tmp_path / "m.sql", verify={"day": ["2024-01-31"]})


def test_float32_is_verified_as_a_database_would_widen_it(tmp_path):
    model = hr.ID3Classifier().fit({"x": [0.2, 0.4]}, [0, 1])
    model.export(tmp_path / "m.sql", verify={"x": np.float32([0.2, 0.4])})
    with pytest.raises(hr.MismatchError, match="row 1"):
        model.export(tmp_path / "m.sql", verify={"x": np.float32([0.3])})


@pytest.mark.parametrize("target", WITH_SPARK)
def test_categories_that_databases_would_merge_or_lose(target, verify):
    towns = ["İzmir", "ΒΟΛΟΣ", "Peña", "Pena", "Jan  1", "Jan 12"]
    table = pd.DataFrame([(town, gene) for town in towns for gene in ("AA", "Aa", "aa")] * 20)
    table.columns = ["town", "gene"]
    model = hr.TreeClassifier(min_leaf=1).fit(table, [f"c{row % 18}" for row in range(360)])
    assert model.n_leaves_ == 18
    verify(
        model, target, pd.concat([table[:18], table[:18].assign(town=table["town"].str.upper())])
    )


@pytest.mark.parametrize("dialect", [engines.IN_POSTGRES, engines.IN_MYSQL, engines.IN_SPARK])
@pytest.mark.parametrize("kind", [hr.C45Classifier, hr.LinearTreeRegressor])
def test_the_checking_query_returns_the_rows_that_differ(kind, dialect, tmp_path):
    table = calls(120).assign(day=mixed(120)["day"])
    table["score"] += table["day"] > "2024-06-01"
    model = kind(max_depth=3).fit(table, "score")
    with pytest.raises(hr.MissingToolError, match=r"m\.check\.sql"):
        model.export(tmp_path / "m.sql", dialect=dialect, verify=table)
    query = (tmp_path / "m.check.sql").read_text()
    faulty = query.replace("leaf = expected_leaf", "leaf = expected_leaf AND leaf > 1")
    found = engines.ENGINES[dialect](faulty, [("unused", "number")], [(0.0,)])
    assert sorted(row[0] - 1 for row in found) == np.flatnonzero(model.apply(table) == 1).tolist()


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "tsql", "oracle", "redshift"])
@pytest.mark.parametrize("kind", [hr.C45Classifier, hr.TreeClassifier])
def test_dialects_that_were_not_run_say_so_and_parse(kind, dialect, tmp_path):
    model = kind(max_depth=3).fit(mixed(), "y")
    with pytest.warns(hr.Notice, match="has not been run"):
        model.export(tmp_path / "m.sql", dialect=dialect)
    assert parsed(tmp_path / "m.sql", dialect).named_selects[-1].lower() == "leaf"


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres", "spark"])
def test_the_sql_of_a_small_tree_is_short_and_plain(dialect, penguins, tmp_path):
    model = hr.TreeClassifier(max_leaves=8, min_leaf=1).fit(penguins, "species")
    model.export(tmp_path / "m.sql", dialect=dialect)
    query = (tmp_path / "m.sql").read_text()
    assert query.count("\n") < 60
    assert len(query) < 4_000
    assert "RECURSIVE" not in query
    assert "DISTINCT" not in query


@pytest.mark.parametrize("kind", READABLE)
def test_sqlite_gives_no_answer_for_text_that_starts_like_a_number(kind, tmp_path):
    kind().fit({"x": range(60)}, np.arange(60) > 30).export(tmp_path / "m.sql")
    database = sqlite3.connect(":memory:")
    pd.DataFrame({"x": ["52 000", "-", "e", "52", "NA"]}).to_sql("data", database)
    found = pd.read_sql((tmp_path / "m.sql").read_text(), database)
    assert found["prediction"].isna().tolist() == [True, True, True, False, False]


@NEEDS_GCC
def test_c_refuses_fast_math_and_takes_a_compiler_with_backslashes(tennis, tmp_path, monkeypatch):
    (compiler := tmp_path / "tools\\gcc").write_text('#!/bin/sh\nexec gcc "$@"\n')
    compiler.chmod(0o755)
    model = hr.ID3Classifier().fit(tennis, "PlayTennis")
    monkeypatch.setenv("CC", str(compiler))
    model.export(tmp_path / "m.so", verify=tennis)
    monkeypatch.setenv("CC", "gcc -ffast-math")
    with pytest.raises(hr.HedgerowError, match="without -Ofast"):
        model.export(tmp_path / "m.so")


def test_refusals(tennis, tmp_path, monkeypatch):
    model = hr.ID3Classifier().fit(tennis, "PlayTennis")
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setitem(sys.modules, "onnx", None)
    many = hr.ID3Classifier().fit(pa.table({"x": range(201)}), [f"c{row}" for row in range(201)])
    for refused, words in (
        (lambda: model.export(tmp_path / "m.so"), "Install gcc"),
        (lambda: model.export(tmp_path / "m.onnx"), r"pip install.*\[export\]"),
        (lambda: model.export(tmp_path / "m.sql", dialect="oracle9"), "no SQL dialect"),
        (
            lambda: model.export(tmp_path / "m.sql", dialect="postgres", verify=tennis),
            "cannot run postgres",
        ),
        (lambda: model.export(tmp_path / "m.c", name="a; b"), "name must be"),
        (lambda: many.export(tmp_path / "m.sql"), "limited to"),
        (
            lambda: hr.KNNClassifier().fit(tennis, "PlayTennis").export(tmp_path / "m.sql"),
            "its training rows",
        ),
    ):
        with pytest.raises(hr.HedgerowError, match=words):
            refused()
    assert [path.name for path in tmp_path.iterdir()] == ["m.check.sql"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("kind", READABLE[1:])
def test_a_cutoff_at_a_leaf_s_own_probability(kind, positive, target, verify):
    table = risks(700)
    model = kind(positive=positive).fit(table, "y")
    rates = sorted(rule.probabilities[positive] for rule in model.rules_)
    verify(model.with_cutoff(rates[len(rates) // 2]), target, hard_rows(model, table, 150))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("seed", range(5))
def test_missing_ordered_and_pooled_splits(seed, target, verify):
    """The seed chooses the column whose being missing is a risk."""
    table = risks(3_000, seed)
    model = hr.TreeClassifier(class_weight="balanced").fit(table, "y")
    verify(model, target, hard_rows(model, table, 200))
