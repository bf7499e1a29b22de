"""Whether actual outcomes have moved away from the predicted ones."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import hedgerow as hr
from hedgerow.drift.measure import measure_chunks


def rows_of(sort, n_rows, seed, level=0.0, slope=1.0):
    """Rows whose columns are always alike. ``level`` and ``slope`` change only the target."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": random.normal(size=n_rows), "z": random.normal(size=n_rows)})
    score = level + slope * rows.x
    if sort == "groups":
        rows["clinic"] = np.arange(n_rows) // 25
        score += 2 * random.normal(size=n_rows)[rows.clinic]
    if sort == "numbers":
        return rows.assign(y=1e9 + score + random.normal(size=n_rows))
    if sort == "skewed":
        return rows.assign(y=random.lognormal(score / 2, 2))
    if sort == "counts":
        years = random.uniform(0.1, 1, n_rows)
        return rows.assign(years=years, y=random.poisson(years * np.exp(score / 2)))
    if sort == "three":
        return rows.assign(y=np.digitize(2 * score + random.logistic(size=n_rows), [-1, 1]))
    chance = special.expit(1.5 * score - (5 if sort == "rare" else 1))
    return rows.assign(y=np.where(random.random(n_rows) < chance, "bad", "good"))


def fitted(model, sort, seed=0):
    roles = {"groups": {"groups": "clinic"}, "counts": {"exposure": "years"}}
    return model.fit(rows_of(sort, 1_500, seed), "y", **roles.get(sort, {}))


CASES = [
    ("two", hr.TreeClassifier()),
    ("two", hr.TreeClassifier(class_weight="balanced")),
    ("two", hr.RuleClassifier(class_weight={"bad": 5})),
    ("two", hr.KNNClassifier(k=40, class_weight="balanced")),
    ("two", hr.ScorecardClassifier(class_weight="balanced")),
    ("counts", hr.ScorecardRegressor(loss="poisson")),
    ("three", hr.TreeClassifier()),
    ("numbers", hr.TreeRegressor()),
    ("numbers", hr.LinearTreeRegressor()),
    ("counts", hr.TreeRegressor(loss="poisson")),
]


@pytest.mark.parametrize(("sort", "model"), CASES, ids=repr)
def test_a_new_level_or_slope_is_found_though_no_column_moves(sort, model):
    model = fitted(model, sort)
    assert hr.drift(model, rows_of(sort, 3_000, 1)).outcome_drifted is False
    higher = hr.drift(model, rows_of(sort, 3_000, 1, level=0.6))
    assert (higher.drifted, higher.outcome_drifted, higher.outcome.level_moved) == ([], True, True)
    assert higher.outcome.finding in str(higher)
    assert hr.drift(model, rows_of(sort, 3_000, 1, slope=-1)).outcome.slope_fell


@pytest.mark.parametrize(
    ("sort", "model"),
    [
        ("two", hr.TreeClassifier()),
        ("two", hr.ID3Classifier()),
        ("rare", hr.TreeClassifier()),
        ("groups", hr.TreeClassifier()),
        ("skewed", hr.TreeRegressor()),
        ("skewed", hr.TreeRegressor(loss="poisson")),
        ("counts", hr.TreeRegressor(loss="poisson")),
    ],
    ids=repr,
)
def test_false_alarms_are_rare(sort, model):
    alarms = [
        hr.drift(fitted(model, sort, seed), rows_of(sort, n_rows, 99 + seed)).outcome_drifted
        for seed, n_rows in enumerate([25, 200, 2_000, 20_000] * 15)
    ]
    assert np.mean(alarms) <= 0.05


def test_the_figures_match_a_weighted_regression_in_any_chunks():
    model = fitted(hr.TreeRegressor(loss="poisson"), "counts")
    rows = rows_of("counts", 900, 1)
    predicted = model.predict(rows)
    slope = np.polyfit(predicted, rows.y / rows.years, 1, w=np.sqrt(rows.years))[0]
    expected = rows.y.sum() / rows.years.sum(), np.average(predicted, weights=rows.years), slope
    chunked = measure_chunks(model.to_fitted(), [rows[:1], rows[1:400], rows[400:]])
    for found in hr.drift(model, rows).outcome, chunked.outcome:
        assert (found.actual, found.predicted, found.slope) == pytest.approx(expected)


def test_a_constant_model_agrees_with_a_test_of_two_proportions():
    old = pd.DataFrame({"x": np.arange(2_000), "y": np.arange(2_000) % 5 == 0})
    model = hr.TreeClassifier(max_leaves=1).fit(old, "y")
    for n_true in 120, 140, 180, 200, 230, 260, 290:
        new = pd.DataFrame({"x": np.arange(1_000) + 0.5, "y": np.arange(1_000) < n_true})
        p_value = stats.fisher_exact([[400, 1_600], [n_true, 1_000 - n_true]]).pvalue
        assert hr.drift(model, new).outcome_drifted == (p_value < 0.005)


def test_counts_are_that_many_rows():
    old = {"sky": list("aabb"), "y": ["yes", "no"] * 2, "n": [400, 100, 100, 400]}
    model = hr.TreeClassifier().fit(old, "y", "n")
    assert hr.drift(model, old | {"n": [41, 9, 12, 38]}).outcome_drifted is False
    assert hr.drift(model, old | {"n": [450, 50, 250, 250]}).outcome_drifted is True


def test_without_usable_labels_there_is_no_answer():
    model = fitted(hr.TreeClassifier(), "two")
    rows = rows_of("two", 200, 1)
    for each in rows.drop(columns="y"), rows.assign(y=None), rows.assign(y="unknown"):
        assert hr.drift(model, each).outcome_drifted is None
    tariff = fitted(hr.TreeRegressor(loss="poisson"), "counts")
    assert hr.drift(tariff, rows_of("counts", 200, 1).drop(columns="years")).outcome is None


def test_the_report_counts_it_as_a_worry(tmp_path):
    model = fitted(hr.TreeClassifier(), "two")
    hr.write_report(model, tmp_path / "page.html", rows_of("two", 1_000, 1, level=1))
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "The outcomes have moved away from it" in page
    assert "found nothing" not in page


def test_the_exit_status_follows(cli):
    fitted(hr.TreeClassifier(), "two").save("model")
    for level, status in (0, 0), (1, 3):
        rows_of("two", 1_000, 1, level).to_csv("new.csv", index=False)
        done = cli("drift", "model", "new.csv", "--json", fails=None)
        assert (done.status, json.loads(done.out)["outcome_drifted"]) == (status, bool(level))
