"""Copied rows, survey weights and training rows must not flatter a score or fool a model."""

import json
import zipfile
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from tables import ESTIMATORS, mixed, real_table

import hedgerow as hr
from hedgerow._runtime.hashing import hash_labelled
from hedgerow.codebook import Encoder, Hints, learn
from hedgerow.codebook.sampling import Sampling
from hedgerow.codebook.subset import subset_of
from hedgerow.core.fitted import Fitted
from hedgerow.evaluation import splits
from hedgerow.repeats.copies import find_copies
from hedgerow.repeats.recognition import with_filters
from hedgerow.tree.learners import ID3Learner

SELF_TUNING = (hr.TreeClassifier, hr.RuleClassifier)


def noise(n_rows=200, seed=0, levels=0, n_columns=5, share=0.5):
    """Measurements, or categories of some ``levels``, with labels that owe them nothing."""
    random, shape = np.random.default_rng(seed), (n_rows, n_columns)
    cells = random.choice(list("abcdefgh")[:levels], shape) if levels else random.normal(size=shape)
    table = pd.DataFrame(cells).add_prefix("x")
    return table.assign(y=(random.random(n_rows) < share).astype(int))


def weak_signal(n_rows=2_000):
    table = noise(n_rows, share=0.2)
    return table.assign(y=table["y"] ^ (table["x0"] > 0))


def correlated(n_rows, seed=0, strength=0.7):
    """A few categorical columns that one hidden cause drives, so that rows repeat by chance."""
    random = np.random.default_rng(seed)
    cause = random.integers(3, size=(n_rows, 1))
    shape = (n_rows, 6)
    cells = np.where(random.random(shape) < strength, cause, random.integers(3, size=shape))
    table = pd.DataFrame(np.array(["low", "mid", "high"])[cells[:, 1:]]).add_prefix("x")
    return table.assign(y=cells[:, 0] % 2)


def shuffled(table, seed=0):
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def copied(table, how):
    random, rows = np.random.default_rng(1), np.arange(len(table))
    minority = np.flatnonzero(table["y"] == 1)
    chosen = {
        "thrice": rows.repeat(3),
        "twice or thrice": rows.repeat(random.integers(2, 4, len(rows))),
        "oversampled": np.append(rows, random.choice(minority, abs(len(rows) - 2 * len(minority)))),
        "resampled": random.choice(rows, 3 * len(rows)),
    }
    return shuffled(table.iloc[chosen[how]])


def copies_in(table, weights=None):
    rows = learn(table, "y", "classes", Hints(), weights)
    return find_copies(
        rows.values, rows.schema.n_categories, rows.labels, True, Sampling(rows.weights)
    )


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_copied_noise_shows_no_skill(kind):
    """A verdict is wrong about one time in fifty, so one of these eight may be."""
    n_fooled = 0
    for how, levels in product(["thrice", "twice or thrice", "oversampled", "resampled"], [0, 4]):
        table = copied(noise(levels=levels, n_columns=6, share=0.2), how)
        result = hr.evaluate(kind(), table, "y", cv=5)
        n_fooled += result.beats_baseline
        assert result.n_copies == pytest.approx(table.duplicated().sum(), rel=0.05)
        assert result.to_dict()["n_copies"] == result.n_copies
        assert f"{result.n_copies} rows are copies" in str(result)
    assert n_fooled <= 1


def test_copies_count_once_toward_the_interval():
    table = weak_signal(300)
    once = hr.evaluate(hr.TreeClassifier(), table, "y")
    thrice = hr.evaluate(hr.TreeClassifier(), table.loc[table.index.repeat(3)], "y")
    assert (thrice.n_rows, thrice.n_copies, once.n_copies) == (900, 600, 0)
    assert thrice.interval == pytest.approx(once.interval)
    assert thrice.beats_baseline
    model = hr.TreeClassifier().fit(noise(seed=5), "y")
    once, thrice = (hr.evaluate(model, t, "y", cv=None) for t in (table, copied(table, "thrice")))
    assert thrice.interval == pytest.approx(once.interval)


def test_folds_with_copies_are_stratified_and_change_little():
    for seed in range(30):
        random = np.random.default_rng(seed)
        labels = random.integers(3, size=60).astype(float)
        originals = np.append(np.arange(60), random.integers(60, size=1 + seed**2))
        folds = splits.by_original(labels[originals], True, 5, seed, originals).folds
        assert (folds == folds[originals]).all()
        assert np.ptp(pd.crosstab(folds[:60], labels).to_numpy(), axis=0).max() <= 1
        if seed == 0:
            assert (folds == splits.stratified(labels[originals], True, 5, seed).folds).mean() > 0.9


@pytest.mark.parametrize("folds", ["cv", "groups", "time"])
def test_copies_do_not_straddle_the_users_folds(folds):
    table = copied(noise(), "thrice")
    result = hr.evaluate(hr.KNNClassifier(1), table, "y", **{folds: np.arange(600) % 20})
    assert not result.beats_baseline
    assert "copies of held-out rows left out of training" in str(result)


def test_folds_that_hold_only_copies_of_each_other_are_refused():
    with pytest.raises(hr.DataError, match="is a copy"):
        hr.evaluate(hr.C45Classifier(), pd.concat([noise()] * 2), "y", cv=np.arange(400) // 200)


@pytest.mark.parametrize("strength", [0, 0.6, 0.9])
@pytest.mark.parametrize("n_rows", [200, 5_000])
def test_rows_that_repeat_by_chance_are_not_copies(n_rows, strength):
    for seed in range(3):
        table = correlated(n_rows, seed, strength)
        assert table.duplicated().sum() > 20
        assert copies_in(table) is None
        assert copies_in(pd.get_dummies(table, dtype=float)) is None
        assert copies_in(table.assign(y=table["x0"] == table["x1"], again=table["x2"])) is None


def test_idle_rows_repeat_by_chance_beside_copied_ones():
    idle = pd.DataFrame(0.0, range(150), noise().columns).astype({"y": int})
    assert copies_in(pd.concat([noise(), idle])) is None
    found = copies_in(pd.concat([noise(), idle, noise().iloc[:10]]))
    assert found.n_originals.sum() == 350


def test_common_rows_repeat_by_chance_beside_copied_rare_ones():
    common = correlated(2_000).assign(amount=0.0)
    rare = correlated(100, 1).assign(amount=np.random.default_rng(0).normal(size=100))
    found = copies_in(pd.concat([common, rare, rare, rare]))
    is_rare = found.first_rows >= 2_000
    assert (found.n_originals[is_rare] == 1).all()
    assert found.n_originals[~is_rare].sum() > 1_500


def test_copies_are_found_alike_in_any_order_and_as_weights():
    for seed in range(12):
        table = noise(150, seed, levels=seed % 5, n_columns=3 + seed % 4)
        times = np.random.default_rng(seed).integers(1, 2 + seed, len(table))
        repeated = table.loc[table.index.repeat(times)]
        found = [copies_in(table, times), copies_in(repeated), copies_in(shuffled(repeated))]
        counts = [f and sorted(zip(f.counts, f.n_originals, strict=True)) for f in found]
        assert counts[0] == counts[1] == counts[2]


@pytest.mark.parametrize("kind", SELF_TUNING)
@pytest.mark.parametrize("table", [weak_signal(), correlated(2_000)], ids=["numbers", "categories"])
def test_equal_weights_give_the_unweighted_model(kind, table, tmp_path):
    plain, heavy = kind().fit(table, "y"), kind().fit(table, "y", np.full(len(table), 1_000))
    heavy.save(tmp_path / "model")
    for model in (hr.load(tmp_path / "model"), kind().fit(copied(table, "thrice"), "y")):
        assert len(model.rules_) == len(plain.rules_)
        np.testing.assert_allclose(model.predict_proba(table), plain.predict_proba(table))
    rows = [model.rule_table()["rows"].to_numpy() for model in (plain, heavy)]
    np.testing.assert_array_equal(rows[1], 1_000 * rows[0])


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("levels", [0, 3])
def test_survey_weights_do_not_grow_a_tree_on_noise(levels, whole):
    table, weights = (
        noise(2_000, levels=levels),
        np.random.default_rng(0).uniform(200, 5_000, 2_000),
    )
    weights = weights.round() if whole else weights
    model = hr.TreeClassifier().fit(table, "y", weights)
    assert model.n_leaves_ <= 8
    assert np.abs(model.predict_proba(table) - 0.5).mean() < 0.05
    assert model.tree_.weights[0] == pytest.approx(weights.sum())


@pytest.mark.parametrize("kind", SELF_TUNING)
def test_a_frequency_table_gives_the_expanded_tables_model(kind):
    table = correlated(3_000)
    counted = table.value_counts().reset_index()
    assert copies_in(counted, "count") is None
    model = kind().fit(counted, "y", "count")
    *lines, note = str(model).split("\n")
    assert lines == str(kind().fit(table, "y")).split("\n")
    assert model.weight_kind_ == "counts"
    assert "taken as counts" in note
    truth = pd.DataFrame({"a": list("nnyy"), "b": list("nyny"), "y": [0, 0, 0, 1]})
    model = kind(weight_kind="counts").fit(truth, "y", [50] * 4)
    assert model.predict(truth).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("kind", [hr.KNNClassifier, hr.KNNRegressor])
def test_neighbours_tune_on_originals(kind, tmp_path):
    plain = kind().fit(noise(), "y")
    kind().fit(copied(noise(), "thrice"), "y").save(tmp_path / "model")
    model = hr.load(tmp_path / "model")
    assert model.k_ == 3 * plain.k_ > 3
    assert model.k_scores_[model.k_] == plain.k_scores_[plain.k_]
    assert "leaving out 400 copies" in str(model)


def test_working_takes_the_training_rows_in_any_order_and_no_others():
    table = weak_signal(400)
    plain = hr.TreeClassifier().fit(table, "y").working(shuffled(table))
    thrice = copied(table, "thrice")
    model = hr.TreeClassifier().fit(thrice, "y")
    step = model.working(shuffled(thrice, 1)).steps[0]
    assert step.counts == thrice["y"].value_counts().to_dict()
    gains = [[item.gain for item in each.candidates] for each in (step, plain.steps[0])]
    assert gains[0] == pytest.approx(gains[1])
    with pytest.raises(hr.DataError, match="another"):
        model.working(thrice.assign(x0=-thrice["x0"]))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_training_rows_are_recognised(kind, tmp_path):
    table = noise(500)
    kind().fit(table[:400], "y").save(tmp_path / "model")
    model = hr.load(tmp_path / "model")
    for own in (table[:400].sort_values("x1"), shuffled(table[:400])[:30]):
        with pytest.warns(hr.Notice, match="flatters"):
            result = hr.evaluate(model, own, "y", cv=None)
        assert (result.n_training_rows, result.on_training_rows) == (len(own), True)
        assert "clearly better" not in str(result)
    with pytest.warns(hr.Notice, match="Of the 500 rows given, 400"):
        both = hr.evaluate(model, pd.concat([table[400:], shuffled(table[:400])]), "y", cv=None)
    new = hr.evaluate(model, table[400:], "y", cv=None)
    assert (both.n_rows, both.n_training_rows, new.n_training_rows) == (100, 400, 0)
    assert both.figures() == new.figures()


def test_training_rows_are_recognised_without_the_unused_columns():
    table = weak_signal(500)
    model = hr.TreeClassifier(max_leaves=2).fit(table[:400], "y")
    for given in (table[["x0", "y"]], table.assign(x1="text"), table.assign(x1=0.0)):
        assert hr.evaluate(model, given, "y", cv=None).n_training_rows == 400


def test_copies_of_training_rows_are_not_new():
    table = copied(noise(300), "resampled")
    result = hr.evaluate(hr.ID3Classifier().fit(table[:700], "y"), table[700:], "y", cv=None)
    assert result.n_training_rows > 150
    assert not result.beats_baseline


@pytest.mark.parametrize("n_rows", [30, 300, 5_000])
def test_new_rows_that_match_by_chance_are_new(n_rows):
    for seed in range(6):
        table = correlated(n_rows, seed, strength=0.15 * seed)
        model = hr.C45Classifier().fit(table, "y")
        new = correlated(1_000, seed + 10, strength=0.15 * seed)
        assert hr.evaluate(model, new, "y", cv=None).n_training_rows == 0
        assert hr.evaluate(model, shuffled(table), "y", cv=None).on_training_rows


def test_nearly_all_new_rows_are_told_from_a_large_tables_training_rows(tmp_path):
    table = weak_signal(502_000)
    hr.C45Classifier(max_depth=1).fit(table[:500_000], "y").save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 2.6 * 500_000
    model = hr.load(tmp_path / "model")
    result = hr.evaluate(model, table[490_000:], "y", cv=None)
    assert result.n_training_rows == pytest.approx(10_000, rel=0.01)
    assert 1_950 < result.n_rows <= 2_000
    assert hr.evaluate(model, table[500_000:], "y", cv=None).n_rows == 2_000


def test_a_mixed_table_is_refused_if_the_model_remembers_only_a_sample():
    table = weak_signal(3_000)
    fitted = hr.C45Classifier(max_depth=1).fit(table[:2_000], "y").to_fitted()
    sampled = [replace(each, highest_hash=2**63) for each in fitted.schema.row_filters]
    fitted = replace(fitted, model=with_filters(fitted.model, tuple(sampled)))
    model = hr.C45Classifier.from_fitted(fitted)
    with pytest.raises(hr.DataError, match=r"cannot be told apart.*too many rows"):
        hr.evaluate(model, table, "y", cv=None)
    assert hr.evaluate(model, table[:1_000], "y", cv=None).on_training_rows
    assert hr.evaluate(model, table[2_000:], "y", cv=None).n_rows == 1_000


def test_a_mixed_table_is_refused_if_new_rows_often_equal_training_rows():
    table = shuffled(real_table("stevedata", "voteincome"))
    model = hr.TreeClassifier().fit(table[:1_000], "vote")
    with pytest.raises(hr.DataError, match=r"cannot be told apart.*by chance"):
        hr.evaluate(model, table, "vote", cv=None)
    assert hr.evaluate(model, table[1_000:], "vote", cv=None).n_rows == 500


def test_every_table_of_a_refitted_tree_is_recognised(tmp_path):
    table = weak_signal(1_600)
    model = hr.TreeClassifier(max_leaves=2).fit(table[:500], "y")
    model.refit(table[500:1_000], "y").refit(table[1_000:1_500], "y").save(tmp_path / "model")
    model = hr.load(tmp_path / "model")
    for columns in list(table), ["x0", "y"]:
        assert hr.evaluate(model, table[:1_500][columns], "y", cv=None).on_training_rows
        result = hr.evaluate(model, table[columns], "y", cv=None)
        assert (result.n_rows, result.n_training_rows) == (100, 1_500)


def test_row_hashes_never_change():
    """Saved sketches would no longer recognise their rows."""
    values = np.array([[1.5, -0.0, 0.0], [2.0, np.nan, -np.nan]])
    hashes = hash_labelled(values, np.array([0.0, 1.0, 1.0]), (0, 1), 12).tolist()
    assert hashes == [15502671692894658683, 16733001373961429280, 16733001373961429280]


@pytest.mark.parametrize(
    "change", [{"features": [0, 9]}, {"repeat_rate": 2.0}, {"highest_hash": -1}, {"checksum": "x"}]
)
def test_a_damaged_sketch_is_refused(change, tmp_path):
    hr.C45Classifier().fit(noise(), "y").save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        header = json.loads(good.read("model.json"))
        header["row_sketch"][0] |= change
        for name in good.namelist():
            bad.writestr(name, json.dumps(header) if name == "model.json" else good.read(name))
    with pytest.raises(hr.ModelFileError, match="inconsistent"):
        hr.load(tmp_path / "bad")


def test_a_model_without_a_sketch_knows_its_rows_in_order():
    table = noise()
    tree = hr.ID3Classifier().fit(table, "y").tree_
    model = hr.ID3Classifier.from_fitted(Fitted(ID3Learner(), with_filters(tree, ())))
    assert hr.evaluate(model, table, "y", cv=None).on_training_rows
    assert model.working(table).steps


def test_the_report_never_calls_training_rows_new(tmp_path):
    table, page = noise(500), tmp_path / "report.html"
    model = hr.ID3Classifier().fit(table[:400], "y")
    hr.write_report(model, page, table[:400].sort_values("x0"))
    assert "cross-validation" in page.read_text()
    assert "new rows" not in page.read_text()
    rules = []
    for given in (table[400:], table):
        hr.write_report(model, page, given.drop(columns="y"), given["y"].to_numpy())
        rules.append(page.read_text().partition("<h2>Segments")[2].partition("<h2>")[0])
    assert "new rows" in rules[0]
    assert rules[0] == rules[1]
    assert "leaving out 400 rows" in page.read_text()


def test_the_command_line(cli):
    copied(noise(), "thrice").to_csv("copied.csv", index=False)
    trained = cli("train", "copied.csv", "-t", "y", "-m", "id3", "-o", "model").out
    assert "400 rows are copies" in trained
    assert "no better than the baseline" in trained
    shuffled(pd.concat([noise(), noise(50, 1)])).to_csv("both.csv", index=False)
    scored = json.loads(cli("evaluate", "model", "both.csv", "--rules", "--json").out)
    assert (scored["n_rows"], scored["n_training_rows"]) == (50, 200)
    assert sum(rule["rows"] for rule in scored["rules"]) == 50


@pytest.mark.parametrize("weights", [[1, 2], {0: 0}])
def test_feature_weights_do_not_count_the_target(weights):
    table = weak_signal(200)[["y", "x0", "x1"]]
    model = hr.KNNClassifier(feature_weights=weights)
    apart = hr.evaluate(model, table[["x0", "x1"]], table["y"], cv=3)
    assert hr.evaluate(model, table, "y", cv=3).figures() == apart.figures()
    assert apart.beats_baseline == isinstance(weights, list)


def test_a_target_named_y_may_be_given_a_kind():
    table = weak_signal(200).eval("y = y + 0.5")
    assert hr.evaluate(hr.C45Classifier(kinds={"y": "category"}), table, "y").beats_baseline


@pytest.mark.parametrize("declared", [False, True])
def test_a_subset_equals_what_its_rows_alone_would_give(declared):
    for seed in range(20):
        table = mixed(80, seed, gaps=0.4, n_classes=5)
        table = table.astype({"shop": "category", "y": "category"}) if declared else table
        whole = learn(table, "y", "classes", Hints())
        rows = np.sort(np.random.default_rng(seed).choice(80, 2 + seed, replace=False))
        hints = Hints({column.name: column.kind for column in whole.schema.columns})
        subset, alone = subset_of(whole, rows), learn(table.iloc[rows], "y", "classes", hints)
        found, expected = (
            ([replace(column, notes=()) for column in each.schema.columns], each.schema.target)
            for each in (subset.training, alone)
        )
        assert found == expected
        np.testing.assert_array_equal(subset.training.values, alone.values)
        np.testing.assert_array_equal(subset.training.labels, alone.labels)
        np.testing.assert_array_equal(
            subset.encode(whole, np.arange(80)), Encoder(alone.schema).encode(table, Hints())
        )


def test_a_table_too_large_for_one_worker():
    import dask
    import dask.dataframe as dd

    table = weak_signal(1_500)
    thrice = copied(table, "thrice")
    with dask.config.set({"hedgerow.rows-per-task": 1_000, "scheduler": "synchronous"}):
        models = [
            hr.TreeClassifier().fit(dd.from_pandas(thrice, npartitions=3), "y"),
            hr.TreeClassifier().fit(dd.from_pandas(table.assign(w=900), npartitions=3), "y", "w"),
        ]
        neighbours = hr.KNNClassifier().fit(dd.from_pandas(thrice, npartitions=3), "y")
        assert hr.evaluate(neighbours, table[:100], "y", cv=None).on_training_rows
    assert neighbours.k_ > 3
    for model, total in zip(models, (4_500, 1_350_000), strict=True):
        assert model.n_leaves_ <= 6
        assert model.tree_.weights[0] == pytest.approx(total)
    assert hr.evaluate(models[0], shuffled(thrice), "y", cv=None).on_training_rows
    assert hr.evaluate(models[1], table[:100].assign(w=1), "y", cv=None).on_training_rows
