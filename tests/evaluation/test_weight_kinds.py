"""One rule says what sample weights mean, and fitting, tuning and scoring all follow it."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tables import real_table

import hedgerow as hr
from hedgerow.repeats import counting

CLASSIFIERS = [
    hr.ScorecardClassifier,
    hr.TreeClassifier,
    hr.RuleClassifier,
    hr.KNNClassifier,
    hr.C45Classifier,
    hr.ID3Classifier,
]
EVERY_KIND = [
    *CLASSIFIERS,
    hr.TreeRegressor,
    hr.LinearTreeRegressor,
    hr.KNNRegressor,
    hr.ScorecardRegressor,
]


def table_for(kind, seed, n_rows=80):
    """Some tables have only a few distinct rows, and some have measurements."""
    random = np.random.default_rng(seed)
    size = random.normal(size=n_rows).round(seed % 3)
    colour = random.choice(["red", "green", "blue"], n_rows)
    y = size + (colour == "red") + random.normal(size=n_rows)
    y = np.where(y > 0.5, "yes", "no") if kind in CLASSIFIERS else y.round(seed % 3)
    return pd.DataFrame({"size": size, "colour": colour, "y": y})


def outputs(model, table):
    if type(model) in CLASSIFIERS:
        return model.predict_proba(table)
    return np.column_stack([model.predict(table), model.predict_interval(table, 0.6)])


def figures(result):
    """Floats are rounded, since a sum's last bits depend on the order of its terms."""
    found = result.to_dict() | {"seconds": 0}
    return {
        name: round(each, 9) if isinstance(each, float) else each for name, each in found.items()
    }


@pytest.mark.parametrize("kind", EVERY_KIND)
@settings(max_examples=8)
@given(st.integers(0, 1_000), st.sampled_from([1e-6, 0.3, 2, 7, 1e6]), st.booleans())
def test_under_importance_scaling_every_weight_changes_nothing(kind, seed, factor, are_whole):
    table, random = table_for(kind, seed), np.random.default_rng(seed)
    weights = random.integers(1, 9, len(table)) if are_whole else random.lognormal(size=len(table))
    model = kind(weight_kind="importance")
    if "min_leaf" in model.get_params() and seed % 2:
        model.set_params(min_leaf=8)
    before = outputs(model.fit(table, "y", weights), table)
    after = outputs(model.fit(table, "y", factor * weights), table)
    np.testing.assert_allclose(after, before, atol=1e-7)
    scores = [hr.evaluate(model, table, "y", cv=3, sample_weight=weights * f) for f in (1, factor)]
    assert str(scores[0]) == str(scores[1])


@pytest.mark.parametrize("kind", EVERY_KIND)
@settings(max_examples=8)
@given(st.integers(0, 1_000), st.sampled_from([2, 4, 30]))
def test_under_counts_a_table_equals_its_rows_written_out(kind, seed, most):
    table = table_for(kind, seed)
    counts = np.random.default_rng(seed).integers(0, most + 1, len(table))
    written = table.loc[table.index.repeat(counts)]
    counted, plain = kind(weight_kind="counts").fit(table, "y", counts), kind().fit(written, "y")
    np.testing.assert_allclose(outputs(counted, table), outputs(plain, table), atol=1e-7)
    if not kind.__name__.startswith("KNN"):  # neighbours say how many rows they keep
        assert str(counted) == str(plain)
    for cv in 3, None:
        weighted = hr.evaluate(counted, table, "y", cv=cv, sample_weight=counts)
        expected = figures(hr.evaluate(plain, written, "y", cv=cv))
        assert figures(weighted) | {"n_training_rows": 0} == expected | {"n_training_rows": 0}


def frequency_table(n_rows=20_000):
    """128 cells: six columns of two values, under two classes."""
    random = np.random.default_rng(0)
    cells = random.integers(2, size=(n_rows, 6))
    odds = np.exp(cells @ [0.9, 0.6, 0.4, 0, 0, 0] - 1)
    table = pd.DataFrame(np.array(["a", "b"])[cells]).add_prefix("x")
    return table.assign(y=random.random(n_rows) < odds / (1 + odds)).value_counts().reset_index()


def test_auto_takes_counts_only_for_a_frequency_table():
    table = frequency_table()
    twice = pd.concat([table, table[:1]])
    one_class_each = table.drop_duplicates(list(table.columns[:6]))
    fractions = table.assign(count=table["count"] + 0.5)
    tables = [(table, "counts")] + [
        (each, "importance") for each in (twice, one_class_each, fractions)
    ]
    for each, expected in tables:
        model = hr.TreeClassifier().fit(each, "y", "count")
        assert model.weight_kind_ == expected
        assert f"taken as {expected}" in str(model)
    assert hr.TreeClassifier().fit(table, "y").weight_kind_ is None
    with pytest.raises(hr.DataError, match=r"whole numbers.*importance"):
        hr.TreeClassifier(weight_kind="counts").fit(fractions, "y", "count")
    with pytest.raises(hr.HedgerowError, match="weight_kind must be"):
        hr.TreeClassifier(weight_kind="rows").fit(table, "y")


def test_cells_with_a_count_of_zero_show_a_frequency_table_too():
    table = frequency_table()
    table.loc[table["y"] & ((table["x0"] == "a") | (table["x1"] == "a")), "count"] = 0
    assert hr.TreeClassifier().fit(table, "y", "count").weight_kind_ == "counts"


def test_counts_rounded_to_ten_give_nearly_the_true_tree():
    table = frequency_table(5_000)
    true = hr.TreeClassifier().fit(table, "y", "count")
    rounded = hr.TreeClassifier().fit(table.round(-1), "y", "count")
    assert true.n_leaves_ >= 5
    assert abs(rounded.n_leaves_ - true.n_leaves_) <= 3
    assert np.abs(rounded.predict_proba(table) - true.predict_proba(table)).mean() < 0.03


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.C45Classifier, hr.RuleClassifier])
@pytest.mark.parametrize("factor", [1, 500, 1_000, 10**8])
def test_titanic_scores_alike_whatever_its_total(kind, factor):
    table = real_table("datasets", "Titanic")
    result = hr.evaluate(kind(), table, "Survived", cv=5, sample_weight=factor * table.pop("Freq"))
    assert result.accuracy == pytest.approx(0.79, abs=0.012)
    assert (result.n_rows, result.n_copies) == (2_201 * factor, 0)
    assert result.beats_baseline


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.KNNClassifier])
def test_counts_that_are_too_large_to_write_out_score_as_if_they_were(kind, monkeypatch):
    table = frequency_table(4_000)
    noise = table_for(kind, 2, 100).assign(y=np.arange(100) % 2, count=np.arange(100) % 7 + 20)
    model = kind(weight_kind="counts")
    written = [hr.evaluate(model, each, "y", sample_weight="count") for each in (table, noise)]
    monkeypatch.setattr(counting, "_CELLS_TO_WRITE_OUT", 1_000)
    for each, expected in zip((table, noise), written, strict=True):
        result = hr.evaluate(model, each, "y", sample_weight="count")
        assert result.n_rows == expected.n_rows
        assert result.n_copies == pytest.approx(expected.n_copies, rel=0.01)
        assert result.beats_baseline == expected.beats_baseline
        assert np.ptp(result.interval) == pytest.approx(np.ptp(expected.interval), rel=0.1)
        assert abs(result.accuracy - expected.accuracy) < np.ptp(expected.interval)


def test_random_survey_weights_neither_flatter_a_score_nor_grow_the_tree():
    table = real_table("carData", "WVS")
    weights = np.random.default_rng(0).integers(2, 50, len(table))
    result = hr.evaluate(hr.TreeClassifier(), table, "poverty", sample_weight=weights)
    assert result.accuracy == pytest.approx(0.515, abs=0.015)
    assert "weighted by the sample weights" in result.method
    before = hr.TreeClassifier().fit(table, "poverty", weights)
    after = hr.TreeClassifier().fit(table, "poverty", np.append(1, weights[1:]))
    assert after.n_leaves_ == before.n_leaves_ < 20
    assert np.abs(after.predict_proba(table) - before.predict_proba(table)).mean() < 0.005


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_weight_on_the_rare_class_of_noise_shows_no_skill(kind):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.choice(list("abcde"), (1_000, 4))).add_prefix("x")
    y = random.random(1_000) < 0.1
    result = hr.evaluate(kind(), table, y, sample_weight=np.where(y, 9, 1))
    assert not result.beats_baseline
    assert result.auc < 0.57


@pytest.mark.parametrize("k", ["auto", 4])
def test_neighbours_ignore_the_digits_of_their_weights(k):
    table, new = (table_for(hr.KNNClassifier, seed, 600) for seed in (2, 5))
    weights = np.random.default_rng(0).integers(1, 9, 600)
    nudged = [weights + 1e-9 * (np.arange(600) == row) for row in range(4)]
    expected = hr.KNNClassifier(k).fit(table, "y", weights).predict(new)
    for changed in 2 * weights, *nudged:
        assert (hr.KNNClassifier(k).fit(table, "y", changed).predict(new) == expected).all()


def test_a_half_more_in_a_weight_changes_no_verdict():
    loans = hr.load_example("loans").to_pandas()
    target = loans.columns[-1]
    results = [
        hr.evaluate(
            hr.TreeClassifier(),
            loans,
            target,
            sample_weight=np.where(loans[target] == "good", w, 1),
        )
        for w in (19.5, 20)
    ]
    assert len({(result.better_by, result.worse_by) for result in results}) == 1
    assert results[0].worse_by is None
    assert results[0].baseline > 0.97


def test_a_survey_described_by_place_and_year_has_no_copies():
    table = real_table("stevedata", "wvs_justifbribe").dropna(subset=["f117"])
    y, X = table["f117"] == 1, table[["country", "s020"]]
    both, alone = (hr.evaluate(hr.TreeClassifier(), each, y, cv=3) for each in (X, X[["country"]]))
    assert both.n_copies == 0
    assert both.auc > alone.auc > 0.65
    assert hr.TreeClassifier().fit(X, y).n_leaves_ > 30


@pytest.mark.parametrize("how", ["as it is", "twice", "oversampled"])
def test_a_real_table_has_copies_only_if_it_was_copied(how):
    table = real_table("carData", "Arrests")
    rare = table[table["released"] == "No"]
    added = {
        "as it is": table[:0],
        "twice": table,
        "oversampled": rare.sample(2 * len(rare), replace=True, random_state=0),
    }[how]
    result = hr.evaluate(hr.C45Classifier(), pd.concat([table, added]), "released", cv=3)
    assert result.n_copies == pytest.approx(len(added), rel=0.05)


@pytest.mark.parametrize(("n_people", "n_classes"), list(itertools.product([3, 40], [2, 5])))
def test_people_who_share_a_place_and_a_year_are_not_copies(n_people, n_classes):
    random = np.random.default_rng(0)
    places = pd.DataFrame(
        {"place": random.integers(200, size=400), "year": random.integers(30, size=400)}
    )
    table = places.loc[places.index.repeat(1 + random.poisson(n_people, 400))].astype(str)
    shares = random.dirichlet(np.full(n_classes, 1.5), 400)[table.index]
    y = (random.random((len(table), 1)) > shares.cumsum(axis=1)).sum(axis=1)
    assert hr.evaluate(hr.C45Classifier(), table, y, cv=2).n_copies == 0


def test_a_table_whose_only_column_is_left_out_is_refused():
    table = pd.DataFrame({"id": [f"row {number}" for number in range(60)], "y": [0, 1] * 30})
    with pytest.raises(hr.DataError, match=r"no feature.*id .an identifier.*kinds="):
        hr.TreeClassifier().fit(table, "y")
    with pytest.raises(hr.DataError, match="no feature"):
        hr.evaluate(hr.KNNClassifier(), table, "y")


@pytest.mark.parametrize(
    "model",
    [
        hr.TreeClassifier(),
        hr.RuleClassifier(),
        hr.TreeRegressor(),
        hr.TreeRegressor(loss="poisson"),
        hr.LinearTreeRegressor(),
    ],
    ids=repr,
)
def test_merging_equal_rows_loses_nothing(model, monkeypatch):
    random = np.random.default_rng(0)
    cells = random.integers(6, size=(15_000, 3))
    X = pd.DataFrame({"a": cells[:, 0], "b": cells[:, 1].astype(str), "c": cells[:, 2]})
    y = random.poisson(0.3 * np.exp(0.16 * cells.sum(axis=1)))
    y = y > 0 if type(model) in CLASSIFIERS else y
    merged = outputs(model.fit(X, y), X)
    monkeypatch.setattr(counting, "_WORTH_MERGING", 1e-9)
    assert np.abs(outputs(model.fit(X, y), X) - merged)[:, 0].mean() < 0.02 * merged[:, 0].mean()


def test_flights_at_the_same_hour_are_not_copies():
    table = real_table("nycflights13", "flights")[["carrier", "dest", "hour"]]
    result = hr.evaluate(hr.TreeRegressor(), table.sample(30_000, random_state=0), "hour", cv=3)
    assert result.n_copies == 0
    assert result.r2 > 0.08


def test_measurements_that_repeat_are_copies_even_where_the_features_are_coarse():
    random = np.random.default_rng(0)
    places = pd.DataFrame(random.integers(99, size=(300, 2)).astype(str), columns=["place", "year"])
    table = places.loc[places.index.repeat(4)].assign(y=random.normal(size=1_200))
    result = hr.evaluate(hr.TreeRegressor(), pd.concat([table, table[::3]]), "y", cv=3)
    assert result.n_copies == 400


@pytest.mark.parametrize("heaviest", [100, 10_000])
def test_one_heavy_row_settles_no_verdict(heaviest):
    weights, n_fooled = np.append(heaviest, np.ones(199)), 0
    for random in map(np.random.default_rng, range(40)):
        X, y = random.normal(size=(200, 2)), random.random(200) < 0.4
        model = hr.KNNClassifier(9, p=2, weights="uniform", scale="none", feature_weights="none")
        n_fooled += hr.evaluate(model, X, y, sample_weight=weights).beats_baseline
    assert n_fooled <= 2
