"""Every target gives a scorecard's predictions and points, and SQL reads like the printed card."""

import re
import runpy
import sqlite3
import xml.etree.ElementTree as ET
from contextlib import closing
from dataclasses import replace
from functools import cache

import engines
import numpy as np
import pandas as pd
import pytest
from built_cards import (
    AGE,
    CARDS,
    GROUPS,
    REGIONS,
    every_case,
    factors,
    group,
    points,
    ranges,
    regions,
)
from export_cases import TARGETS
from tables import AWKWARD, calls, risks

import hedgerow as hr
from hedgerow.export import targets


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", CARDS)
def test_every_target_gives_the_card_s_outputs(name, target, verify):
    verify(CARDS[name](), target, every_case())


@pytest.mark.parametrize("target", [engines.IN_SPARK])
@pytest.mark.parametrize("name", ["a lender's scale", "factors"])
def test_spark_gives_the_card_s_outputs(name, target, verify):
    verify(CARDS[name](), target, every_case())


def _with_special_codes():
    table = risks(4_000)
    is_coded = (table["y"] == "bad") & (table.index % 4 == 0) | (table.index % 50 == 0)
    table.loc[is_coded, "income"] = -9
    options = {"special": {"income": [-9]}, "points_to_double": -20, "anchor": (600, 0.02)}
    return hr.ScorecardClassifier(**options).fit(table, "y"), table


def _with_awkward_names():
    random = np.random.default_rng(0)
    codes, sizes = random.integers(len(AWKWARD), size=2_000), random.integers(9, size=2_000)
    table = pd.DataFrame({'the "kind" */': np.array(AWKWARD, object)[codes], "points": sizes})
    y = np.where(codes % 3 + sizes / 4 + random.normal(size=2_000) > 2, "it's \\N", "<b> & ü")
    return hr.ScorecardClassifier().fit(table, y), table


def _with_times():
    return hr.ScorecardRegressor(kinds={"code": "exact"}).fit(calls(), "score"), calls()


FITTED = [cache(make) for make in (_with_special_codes, _with_awkward_names, _with_times)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("make", FITTED)
def test_fitted_cards_with_dates_ordered_categories_and_awkward_names(make, target, verify):
    card, table = make()
    assert all(card.feature_importances_[:2])
    assert len(card.card_.used) >= min(4, card.n_features_in_)
    verify(card, target, table[:400])


@pytest.mark.parametrize("target", TARGETS)
def test_hundreds_of_groups(target, verify):
    random = np.random.default_rng(0)
    groups = [
        group(random.integers(-3, 4, 2), ranges(AGE, [random.uniform(0, 80)], [0, 1, 0]))
        for _ in range(250)
    ]
    verify(points(groups), target, every_case()[::6])


@pytest.mark.parametrize("target", TARGETS)
def test_random_lines(target, verify):
    """Ranges, special codes, categories and missing values share lines in many ways."""
    random = np.random.default_rng(0)
    places = pd.DataFrame({"region": [*REGIONS, "never seen", None]})
    rows = pd.DataFrame({"age": [*range(9), np.nan], "km": 1.0}).merge(places, how="cross")
    for _ in range(6):
        limits = np.unique(random.integers(8, size=random.integers(5)))
        bins = [*range(len(limits) + 1), *random.integers(len(limits) + 3, size=2)]
        by_age = ranges(AGE, limits, bins, [random.integers(9)])
        by_region = regions(random.integers(3, size=7), *random.integers(4, size=2))
        groups = [group(random.integers(50, size=own.n_bins), own) for own in (by_age, by_region)]
        verify(factors(groups), target, rows)


def test_verify_finds_points_that_are_wrong_although_the_probabilities_are_right(
    tmp_path, monkeypatch
):
    target = targets.TARGETS["python"]

    def render(request):
        return target.render(request).replace(b"int(total)", b"int(total) + (total == 39)")

    monkeypatch.setitem(targets.TARGETS, "python", replace(target, render=render))
    with pytest.raises(hr.MismatchError) as raised:
        points().export(tmp_path / "m.py", verify=every_case())
    assert raised.value.rows == (np.flatnonzero(points().points(every_case()) == 39) + 1).tolist()


def test_outputs_are_as_worked_by_hand(tmp_path):
    row = {"age": -9, "km": 6, "region": "East"}
    factors().export(tmp_path / "m.py")
    module = runpy.run_path(str(tmp_path / "m.py"))
    assert module["predict"](row) == pytest.approx(0.125 * 1.07 * 1.14 * 1.18)
    assert not {"leaf", "points"} & module.keys()

    points(positive="yes").export(tmp_path / "m.sql")
    with closing(sqlite3.connect(":memory:")) as database:
        table = pd.DataFrame([row, row | {"age": "3 1"}])
        table.to_sql("data", database, index=False)
        found = pd.read_sql((tmp_path / "m.sql").read_text(), database)
    assert list(found) == [*table, "prediction", "p_no", "p_yes", "points"]
    assert found["points"][0] == 7 + 14 + 18
    assert found["p_yes"][0] / found["p_no"][0] == pytest.approx(np.exp(-1.5) * 2 ** (39 / 20))
    assert found.iloc[1, -4:].isna().all()


def test_sql_is_a_case_for_each_group_with_the_printed_numbers(tmp_path):
    def query(card):
        card.export(tmp_path / "m.sql", dialect="duckdb")
        return " ".join((tmp_path / "m.sql").read_text().split())

    assert (
        "(540 + CASE WHEN age_ = -9 THEN 7 WHEN age_ = 0 THEN 25 WHEN age_ IS NULL THEN 12 "
        "WHEN age_ <= 25 THEN 0 WHEN age_ <= 30 THEN 25 WHEN age_ <= 40 THEN -30 "
        "WHEN age_ <= 65 THEN 40 ELSE 90 END + CASE"
    ) in query(CARDS["a lender's scale"]())
    tariff = query(factors(GROUPS[2:4]))
    assert re.findall(r"[\d.]+(?=e0)", tariff) == ["0.125", "1", "1.18", "0.55", "1"]
    assert tariff.count("* CASE") == 2


def test_pmml_has_a_scorecard_for_the_columns(tmp_path):
    CARDS["a lender's scale"]().export(tmp_path / "m.pmml")
    (card,) = ET.parse(tmp_path / "m.pmml").findall(".//{*}Scorecard")
    scores = {
        column.get("name"): [float(line.get("partialScore")) for line in column]
        for column in card.findall(".//{*}Characteristic")
    }
    assert float(card.get("initialScore")) == 540
    assert list(scores) == ["age", "region", "km"]
    assert scores["km"] == [0, 18]


@pytest.mark.parametrize("dialect", [engines.IN_POSTGRES, engines.IN_MYSQL])
@pytest.mark.parametrize("name", ["factors", "costs"])
def test_the_checking_query_of_a_card_passes(name, dialect, tmp_path):
    with pytest.raises(hr.MissingToolError):
        CARDS[name]().export(tmp_path / "m.sql", dialect=dialect, verify=every_case(), reasons=3)
    query = (tmp_path / "m.check.sql").read_text()
    run = engines.ENGINES[dialect]
    assert run(query, [("unused", "number")], [(0.0,)]) == []
    faulty = query.replace("ABS(p", "ABS(1 + p")
    assert len(run(faulty, [("unused", "number")], [(0.0,)])) == len(every_case())


def test_a_card_that_could_overflow_is_refused(tmp_path):
    with pytest.raises(hr.HedgerowError, match="overflows beyond 700"):
        points(log_odds=699.5).export(tmp_path / "m.py")
