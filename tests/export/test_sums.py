"""A sum of small trees exports to every target, once it has registered its parts."""

import math
import runpy
import sqlite3
from contextlib import closing

import engines
import numpy as np
import pandas as pd
import pytest
from additive import REGIONS, STUMPS, SUMS, Bins, Estimator, Groups, every_case
from export_cases import TARGETS, WITH_SPARK

import hedgerow as hr
from hedgerow.core.losses import LOG, LOGIT


@pytest.mark.parametrize("target", WITH_SPARK)
@pytest.mark.parametrize("name", SUMS)
def test_every_target_gives_the_sum_s_predictions(name, target, verify):
    verify(SUMS[name](), target, every_case())


@pytest.mark.parametrize("target", TARGETS)
def test_hundreds_of_parts(target, verify):
    random = np.random.default_rng(0)
    terms = [
        Bins("age", (random.uniform(0, 80),), tuple(random.normal(0, 0.1, 2)), 0.01)
        for _ in range(250)
    ]
    verify(Estimator(tuple(terms), 0.1, LOGIT), target, every_case()[::6])


@pytest.mark.parametrize("target", TARGETS)
def test_random_parts_whose_leaves_are_shared(target, verify):
    """Ranges, categories, unseen ones and missing values share leaves in many combinations."""
    random = np.random.default_rng(0)
    regions = pd.DataFrame({"region": [*REGIONS, "never seen", None]})
    rows = pd.DataFrame({"age": [*range(9), np.nan], "km": 1.0}).merge(regions, how="cross")

    def amounts(size):
        return tuple(random.choice([0.0, 0.5, -1.0], size).tolist())

    for _ in range(6):
        limits = tuple(
            np.unique(random.integers(8, size=random.integers(8))).astype(float).tolist()
        )
        codes = tuple(random.choice(len(REGIONS), random.integers(1, 9)).tolist())
        bins = Bins("age", limits, amounts(len(limits) + 1), *amounts(1))
        verify(Estimator((bins, Groups("region", codes, amounts(4))), 0.25, LOG), target, rows)


@pytest.mark.parametrize("target", TARGETS)
def test_verify_finds_a_wrong_part(target, verify, monkeypatch):
    lower_bins = Bins.part
    wrong = Bins("age", (30.0,), (0.4, -0.2), 0.1000001)
    monkeypatch.setattr(Bins, "part", lambda _, *arguments: lower_bins(wrong, *arguments))
    with pytest.raises(hr.MismatchError) as raised:
        verify(SUMS["two stumps, log"](), target, every_case())
    assert raised.value.rows == (np.flatnonzero(every_case()["age"].isna()) + 1).tolist()


def test_a_sum_s_outputs_are_as_worked_by_hand_and_have_no_leaf(tmp_path):
    SUMS["two stumps, log"]().export(tmp_path / "m.py")
    module = runpy.run_path(str(tmp_path / "m.py"))
    row = {"age": None, "km": 1, "region": "Atlantis"}
    assert module["predict"](row) == pytest.approx(math.exp(-2 + 0.1 + 0.05))
    assert "leaf" not in module

    model = SUMS["two stumps, logit"]()
    model.export(tmp_path / "m.sql")
    with closing(sqlite3.connect(":memory:")) as database:
        table = pd.DataFrame({"age": ["31", "3 1"], "km": 1, "region": None})
        table.to_sql("data", database, index=False)
        found = pd.read_sql((tmp_path / "m.sql").read_text(), database)
    assert list(found) == [*table, "prediction", "p_no", "p_yes"]
    assert found["p_yes"][0] == pytest.approx(1 / (1 + math.exp(0.5 + 0.2 + 0.6)))
    assert found.iloc[1, -3:].isna().all()


@pytest.mark.parametrize("dialect", [engines.IN_POSTGRES, engines.IN_MYSQL])
@pytest.mark.parametrize("name", ["two stumps, log", "costs"])
def test_the_checking_query_of_a_sum_passes(name, dialect, tmp_path):
    with pytest.raises(hr.MissingToolError):
        SUMS[name]().export(tmp_path / "m.sql", dialect=dialect, verify=every_case())
    query = (tmp_path / "m.check.sql").read_text()
    run = engines.ENGINES[dialect]
    assert run(query, [("unused", "number")], [(0.0,)]) == []
    faulty = query.replace("EXP(", "EXP(1 + ")
    assert len(run(faulty, [("unused", "number")], [(0.0,)])) == len(every_case())


def test_a_sum_that_could_overflow_is_refused(tmp_path):
    with pytest.raises(hr.HedgerowError, match="overflows beyond 700"):
        Estimator(STUMPS, 699.5, LOG).export(tmp_path / "m.py")
