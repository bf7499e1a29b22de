"""What ``verify`` catches, and what ``export`` refuses."""

import sys
import warnings
from dataclasses import replace

import engines
import numpy as np
import pyarrow as pa
import pytest
from tables import calls, mixed

import hedgerow as hr
from hedgerow.export import targets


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


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_one_wrong_row_among_many_is_found(dialect, tmp_path):
    model = hr.C45Classifier().fit({"x": [0.2, 0.4] * 5}, [0, 1] * 5)
    (threshold,) = {part.up_to for part in model.rules_[0].conditions}
    cells = np.random.default_rng(0).choice(np.float32([0.1, 0.5, np.nan]), 150_000)
    cells[131_313] = threshold
    assert float(cells[131_313]) > threshold
    with pytest.raises(hr.MismatchError) as raised:
        model.export(tmp_path / "m.sql", dialect=dialect, verify={"x": cells})
    assert raised.value.rows == [131_314]


def test_words_among_numbers_are_named_where_the_sql_cannot_read_them(tmp_path):
    model, table = hr.ID3Classifier().fit({"x": [1, 2]}, [0, 1]), {"x": ["1", "", "NA"]}
    with pytest.warns(hr.Notice, match="such as 'NA' in 'x' as NULL"):
        model.export(tmp_path / "m.sql", dialect="duckdb", verify=table)
    with warnings.catch_warnings(action="error"):
        model.export(tmp_path / "m.sql", dialect="sqlite", verify=table)
        model.export(tmp_path / "m.sql", dialect="duckdb", verify={"x": ["1", ""]})
