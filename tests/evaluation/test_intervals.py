"""Intervals follow the size of the errors, own up to extrapolation, and know their limits."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import GroupKFold, cross_val_predict, cross_val_score

import hedgerow as hr

REGRESSORS = [hr.TreeRegressor, hr.LinearTreeRegressor, hr.KNNRegressor, hr.ScorecardRegressor]


def is_covered(model, table, coverage=0.9):
    low, high = model.predict_interval(table, coverage).T
    return (low <= table["y"]) & (table["y"] <= high)


def uneven(n_rows, seed):
    random = np.random.default_rng(seed)
    size, site = random.uniform(1, 10, n_rows), random.choice(list("abcde"), n_rows)
    noise = random.normal(size=n_rows) * size * np.where(site == "a", 0.8, 0.1)
    return pd.DataFrame({"size": size, "site": site, "y": 3 * size + noise})


@pytest.mark.parametrize("kind", REGRESSORS)
def test_the_width_follows_the_size_of_the_errors(kind, tmp_path):
    model, new = kind().fit(uneven(3_000, 0), "y"), uneven(10_000, 1)
    model.save(tmp_path / "model")
    loaded = hr.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_interval(new), model.predict_interval(new))
    covered = is_covered(model, new)
    for parts in new["site"], pd.qcut(new["size"], 5, labels=False):
        assert covered.groupby(parts).mean().between(0.82, 0.97).all()


def test_a_column_that_only_the_intervals_need_may_be_absent():
    table = uneven(3_000, 0)
    model = hr.LinearTreeRegressor(max_leaves=1, max_terms=1).fit(table, "y")
    new = uneven(5_000, 1)
    with pytest.warns(hr.Notice, match="depends on 'site', which the table lacks"):
        assert is_covered(model, new.drop(columns="site")).mean() == pytest.approx(0.9, abs=0.03)
    widths = [np.ptp(model.predict_interval({"size": 5.0, "site": site})) for site in "ab"]
    assert widths[0] > 4 * widths[1]


def test_a_linear_tree_owns_up_to_extrapolation():
    random = np.random.default_rng(0)
    area = random.uniform(30, 120, 500)
    model = hr.LinearTreeRegressor().fit({"area": area}, 3 * area + random.normal(0, 7, 500))
    with pytest.warns(hr.Notice, match="'area': 200 is far outside the training range"):
        assert model.predict({"area": 200}) < 380
    with pytest.warns(hr.Notice, match="far outside"):
        ((low, high),) = model.predict_interval({"area": 200})
    assert low < 360 < 600 < high < 630
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert np.ptp(model.predict_interval({"area": 100})) < 30


def visits(n_subjects, seed):
    """Ten rows for each subject, whose features all but name the subject."""
    random = np.random.default_rng(seed)
    own = random.normal(size=(n_subjects, 4)).repeat(10, axis=0)
    table = pd.DataFrame(own[:, :3] + random.normal(0, 0.02, (len(own), 3))).add_prefix("x")
    y = own[:, 0] + own[:, 3] + random.normal(0, 0.2, len(own))
    return table.assign(subject=np.arange(len(own)) // 10, y=y)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_groups_reach_the_tuning_and_the_intervals(kind, tmp_path):
    new, shares, gains = visits(1_000, 99), [], []
    for seed in range(3):
        table = visits(100, seed)
        kind().fit(table, "y", groups="subject").save(tmp_path / "model")
        model, plain = hr.load(tmp_path / "model"), kind().fit(table.drop(columns="subject"), "y")
        shares.append(is_covered(model, new).mean())
        gains.append(model.score(new, "y") - plain.score(new, "y"))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.04)
    assert np.mean(gains) > 0
    assert "by subject (100 groups)" in hr.evaluate(model, table, "y", cv=3).method


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.RuleClassifier, hr.KNNClassifier])
def test_groups_keep_a_classifier_from_learning_its_subjects(kind):
    table, new = (visits(200, seed) for seed in (0, 1))
    X, y = table[["x1", "x2"]], table["y"] > 0
    spread = [
        kind().fit(X, y, groups=groups).predict_proba(new)[:, 1].std()
        for groups in (table["subject"], None)
    ]
    assert spread[0] < spread[1] / 2


@pytest.mark.parametrize("kind", REGRESSORS)
def test_time_reaches_the_intervals(kind):
    random, day = np.random.default_rng(0), np.arange(1_200)
    table = pd.DataFrame({"day": day, "y": 0.05 * day + random.normal(size=1_200)})
    model = kind().fit(table[:1_000], "y", time="day")
    assert is_covered(model, table[1_000:]).mean() > 0.8
    assert "periods of day" in hr.evaluate(model, table, "y", cv=3).method


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_coverage_that_the_rows_cannot_support_is_refused(kind):
    table = uneven(12, 0)
    model = kind().fit(table, "y")
    with pytest.raises(hr.DataError, match=r"at least 199 independent rows.*has 12.*at most 0\.84"):
        model.predict_interval(table, 0.99)
    assert model.predict_interval(table, 0.84).shape == (12, 2)
    with pytest.raises(hr.DataError, match="independent rows"):
        kind().fit(visits(30, 0), "y", groups="subject").predict_interval(visits(1, 1), 0.99)


def test_bad_groups_and_times_are_named():
    table = visits(5, 0)
    for arguments, words in [
        ({"groups": "subject", "time": "x0"}, "only one of"),
        ({"groups": np.ones(50)}, "at least 2 groups"),
        ({"groups": [None, *range(49)]}, "missing value in row 1"),
        ({"groups": "patient"}, "group column"),
        ({"time": ["soon", "later"] * 25}, "dates or numbers"),
    ]:
        with pytest.raises(hr.HedgerowError, match=words):
            hr.TreeRegressor().fit(table, "y", **arguments)


def test_groups_for_a_scikit_learn_splitter_still_route():
    table = visits(20, 0)
    with config_context(enable_metadata_routing=True):
        given = {"cv": GroupKFold(2), "params": {"groups": table["subject"]}}
        assert len(cross_val_score(hr.TreeRegressor(), table[["x0"]], table["y"], **given)) == 2


def test_an_unknown_positive_class_names_scikit_learns_recoding():
    table = visits(10, 0)
    X, y = table[["x0"]], np.where(table["y"] > 0, "bad", "good")
    with pytest.raises(hr.HedgerowError, match=r"cross_val_predict.*recode"):
        cross_val_predict(hr.TreeClassifier(positive="bad"), X, y, method="predict_proba")


def test_new_rows_of_one_subject_count_as_one_draw():
    table, new = (visits(n, seed).eval("y = y > 0") for n, seed in ((100, 0), (20, 1)))
    model = hr.C45Classifier().fit(table, "y", groups="subject")
    grouped, apart = (
        np.ptp(hr.evaluate(model, each, "y", cv=None).interval)
        for each in (new, new.drop(columns="subject"))
    )
    assert grouped > 2 * apart


def test_a_model_of_groups_is_not_cross_validated_without_them(tmp_path):
    table = visits(40, 0)
    subjects = table.pop("subject")
    model = hr.KNNRegressor().fit(table, "y", groups=subjects)
    with pytest.raises(hr.DataError, match="fitted with groups="):
        hr.evaluate(model, table, "y")
    assert "40 groups" in hr.evaluate(model, table, "y", groups=subjects, cv=2).method
    hr.write_report(model, tmp_path / "report.html", table)
    assert "no held-out score" in (tmp_path / "report.html").read_text()
    with pytest.warns(hr.Notice, match="trained with sample weights, but these rows have none"):
        hr.evaluate(hr.TreeRegressor().fit(table, "y", 1 + subjects), table, "y", cv=2)


@pytest.mark.parametrize("kind", [hr.TreeRegressor, hr.ScorecardRegressor, hr.LinearTreeRegressor])
def test_a_bound_does_not_stop_just_short_of_a_value_that_most_rows_share(kind):
    for seed in range(50):
        random = np.random.default_rng(seed)
        X = random.normal(size=(13_000, 3))
        chance = 0.1 + 0.15 * (X[:, 0] > 0) + 0.15 * (X[:, 1] > 1)
        y = 7 + (random.random(len(X)) < chance) * random.lognormal(size=len(X))
        low, high = kind().fit(X[:3_000], y[:3_000]).predict_interval(X[3_000:], 0.9).T
        assert 0.87 < np.mean((low <= y[3_000:]) & (y[3_000:] <= high)) < 0.97
