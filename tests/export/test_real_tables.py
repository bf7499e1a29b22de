"""Exports of models of real tables give the models' answers."""

import os
from pathlib import Path

import engines
import pytest
from export_cases import (
    DEPLOYED,
    NATIVE,
    TARGETS,
    disguised,
    hard_rows,
)
from naive_explanations import assert_explanations_agree
from tables import READABLE

import hedgerow as hr


@pytest.fixture(scope="module")
def uci_models():
    return {}


def models_of(uci, cache):
    if uci not in cache:
        table = hr.read_table(uci / "data.arff.gz")
        models = [kind().fit(table, table.column_names[-1]) for kind in READABLE[1:]]
        cache[uci] = [(model, hard_rows(model, table, 150)) for model in models]
    return cache[uci]


@pytest.mark.parametrize("target", [target for target in TARGETS if target is not NATIVE])
def test_uci_tables(uci, target, verify, uci_models):
    """The C target is verified by building and loading the native library, so it covers both."""
    for model, rows in models_of(uci, uci_models):
        verify(model, target, rows)


def test_uci_explanations(uci, uci_models):
    for model, rows in models_of(uci, uci_models):
        assert_explanations_agree(model, rows.sample(min(25, len(rows)), random_state=0))


@pytest.mark.skipif("HEDGEROW_TABLES" not in os.environ, reason="HEDGEROW_TABLES is not set")
@pytest.mark.parametrize("target", [*DEPLOYED, engines.IN_SPARK])
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("rare/arrests", hr.TreeClassifier),
        ("rare/phone-churn", hr.RuleClassifier),
        ("rare/gunnels", hr.C45Classifier),
        ("numeric/rice-farms", hr.TreeRegressor),
        ("numeric/auto-mpg", hr.LinearTreeRegressor),
    ],
)
def test_real_tables_with_dates_and_awkward_names(name, kind, target, verify):
    path = Path(os.environ["HEDGEROW_TABLES"], f"{name}.parquet")
    table = disguised(hr.read_table(path).drop_columns("fold"))
    model = kind().fit(table, table.columns[-1])
    verify(model, target, hard_rows(model, table, 100))
