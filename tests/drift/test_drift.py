"""Drift: its figures against pandas, its false alarms, and the notice that predict gives."""

import json
import os
import warnings
import zipfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from model_parts import SAMPLES, repacked
from scipy.stats import chi2_contingency, norm
from tables import claims, mixed

import hedgerow as hr
from hedgerow.drift.measure import measure_chunks
from hedgerow.drift.shift import _differ

MODELS = [
    (hr.TreeClassifier(), "status"),
    (hr.C45Classifier(), "status"),
    (hr.RuleClassifier(), "status"),
    (hr.KNNClassifier(), "status"),
    (hr.TreeRegressor(), "loss"),
    (hr.LinearTreeRegressor(), "loss"),
    (hr.KNNRegressor(), "loss"),
]


def loans(n_rows, seed=0, target="status"):
    """The target follows from income, debt and region, and owes nothing to ``noise``."""
    rng = np.random.default_rng(seed)
    income, debt = rng.normal(50, 10, n_rows), rng.exponential(5, n_rows)
    region = rng.choice(["north", "south", "east"], n_rows)
    loss = 10.0 * (income < 45) + 10 * (debt > 5) + 10 * (region == "east")
    outcome = np.where(loss > 15, "bad", "good") if target == "status" else loss
    columns = {"income": income, "debt": debt, "region": region, "noise": rng.random(n_rows)}
    return pd.DataFrame(columns | {target: outcome})


def far_notices(predict, rows):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        predict(rows)
    return [str(each.message) for each in caught if "far from" in str(each.message)]


def by_name(result):
    return {column.name: column for column in result.columns}


@pytest.fixture(scope="module")
def tree():
    return hr.TreeClassifier().fit(loans(2_000), "status")


@pytest.mark.parametrize(("model", "target"), MODELS, ids=repr)
def test_every_model_catches_changes_after_saving(model, target, tmp_path):
    model.fit(loans(800, 0, target), target).save(tmp_path / "model")
    loaded, new = hr.load(tmp_path / "model"), loans(400, 1, target)
    assert hr.drift(loaded, new).drifted == far_notices(loaded.predict, new) == []
    for name, changed, words in [
        ("income", new.income * 60, "outside the training range in 100%"),
        ("income", new.income - 12, "PSI"),
        ("debt", None, "missing in 100%"),
        ("region", new.region + " zone", "unseen categories in 100%"),
    ]:
        batch = new.assign(**{name: changed})
        result = hr.drift(loaded, batch)
        assert result.drifted == result.drifted_in_use == [name]
        assert words in str(result)
        assert json.loads(json.dumps(result.to_dict())) == hr.drift(model, batch).to_dict()
        (notice,) = far_notices(loaded.predict, batch)
        assert repr(name) in notice
    assert bool(result.leaf_rows()) != ("KNN" in repr(model))


def test_figures_match_pandas(tree):
    old, new = loans(2_000), loans(3_000, 1)
    new["income"] = (new.income + 4).clip(old.income.min(), old.income.max())
    new.loc[:299, "region"] = "east"
    new.loc[:29, "noise"], new.loc[30:89, "noise"] = np.nan, 7.0
    found = by_name(hr.drift(tree, new))

    def psi(then, now):
        p, q = then.value_counts(normalize=True), now.value_counts(normalize=True)
        return ((q - p) * np.log(q / p)).sum()

    deciles = [-np.inf, *old.income.quantile(np.arange(1, 10) / 10), np.inf]
    expected = psi(pd.cut(old.income, deciles), pd.cut(new.income, deciles))
    assert found["income"].psi == pytest.approx(expected, abs=0.005)
    assert found["region"].psi == pytest.approx(psi(old.region, new.region))
    outside = (new.noise < old.noise.min()) | (new.noise > old.noise.max())
    assert found["noise"].out_of_range == pytest.approx(outside.mean())
    assert (found["noise"].missing_then, found["noise"].missing_now) == (0, 0.01)


@pytest.mark.parametrize("seed", range(20))
def test_the_g_test_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(50, (2, rng.integers(2, 20))).astype(float)
    counts[0, 0] += 60
    p = chi2_contingency(counts, correction=False, lambda_="log-likelihood").pvalue
    assert _differ(counts, norm.isf(p) - 0.4)
    assert not _differ(counts, norm.isf(p) + 0.1)


@pytest.mark.parametrize(
    ("model", "target"),
    [(hr.TreeClassifier(max_leaves=3), "status"), (hr.TreeRegressor(max_leaves=3), "loss")],
    ids=repr,
)
def test_leaves_match_a_group_by(model, target):
    old, new = loans(900, 0, target), loans(700, 1, target)
    new.loc[::7, target] = None
    leaves = pd.DataFrame(hr.drift(model.fit(old, target), new).to_dict()["leaves"])
    for when, rows in ("then", old), ("now", new):
        outcome = rows[target] if target == "loss" else rows[target].map({"bad": 1, "good": 0})
        groups = outcome.groupby(model.apply(rows))
        np.testing.assert_allclose(leaves[f"share_{when}"], groups.size() / len(rows))
        np.testing.assert_allclose(leaves[f"rate_{when}"], groups.mean(), atol=1e-9)
    unlabelled = new.drop(columns=target)
    assert len(hr.drift(model, unlabelled).leaf_rows()[0]) == 4
    assert str(hr.drift(model, unlabelled, new[target])) == str(hr.drift(model, new))


def test_leaves_are_weighted_now_as_they_were_then(tmp_path):
    model = hr.TreeRegressor(loss="poisson", max_leaves=2)
    model.fit(claims(), "rate", sample_weight="years")
    new = claims(seed=1)
    sums = new.assign(events=new.rate * new.years).groupby(model.apply(new)).sum()
    new.to_parquet(tmp_path / "new.parquet")
    for result in (
        hr.drift(model, tmp_path / "new.parquet"),
        hr.drift(model, new.drop(columns="years"), sample_weight=new.years),
        measure_chunks(model.to_fitted(), [new[:10], new[10:]]),
    ):
        leaves = pd.DataFrame(result.to_dict()["leaves"])
        np.testing.assert_allclose(leaves.weight_now, sums.years)
        np.testing.assert_allclose(leaves.share_now, sums.years / new.years.sum())
        np.testing.assert_allclose(leaves.rate_now, sums.events / sums.years)
        assert "The share of the exposure in each leaf" in str(result)
    for rows in new.drop(columns="years"), new.assign(years=np.nan):
        result = hr.drift(model, rows)
        assert {(leaf.share_now, leaf.rate_now) for leaf in result.leaves} == {(None, None)}
        assert "exposure, which these rows lack" in str(result)


def test_chunks_and_files_give_the_whole_tables_figures(tree, tmp_path):
    new = loans(900, 1).sort_values("income")
    new.to_csv(tmp_path / "new.csv", index=False)
    whole = hr.drift(tree, new).to_dict()
    assert hr.drift(tree, tmp_path / "new.csv").to_dict() == whole
    assert measure_chunks(tree.to_fitted(), [new[:1], new[1:500], new[500:]]).to_dict() == whole


def test_only_unused_columns_may_be_absent_or_unreadable(tree):
    new = loans(300, 1)
    for rows in new.drop(columns="noise"), new.assign(noise="loud"):
        assert hr.drift(tree, rows).not_compared == ("noise",)
    for rows in new.drop(columns="debt"), new.assign(debt="much"):
        with pytest.raises(hr.DataError, match="debt"):
            hr.drift(tree, rows)
    with pytest.raises(hr.DataError, match="no rows"):
        hr.drift(tree, new[:0])


def test_a_strict_model_reports_unseen_categories():
    model = hr.TreeClassifier(strict=True).fit(loans(500), "status")
    result = hr.drift(model, loans(200, 1).assign(region="west"))
    assert by_name(result)["region"].unseen_examples == ("west",)


def test_a_change_must_be_both_large_and_beyond_chance(tree):
    few, many = hr.drift(tree, loans(15, 1)), loans(100_000, 1)
    assert by_name(few)["income"].psi > 0.25
    assert few.drifted == hr.drift(tree, many.assign(income=many.income + 1.5)).drifted == []


def test_ties_and_rare_categories():
    def rows(seed):
        rng = np.random.default_rng(seed)
        shops = [f"shop {number}" for number in rng.integers(0, 700, 1_000)]
        return loans(1_000, seed).assign(flag=0.1 * (rng.random(1_000) < 0.95), shop=shops)

    model, new = hr.C45Classifier(kinds={"shop": "category"}).fit(rows(0), "status"), rows(1)
    assert by_name(hr.drift(model, new))["shop"].unseen > 0.2
    assert hr.drift(model, new.assign(flag=new.flag + 1e-12)).drifted == []
    changed = new.assign(flag=0.1 - new.flag, shop=new.shop + "b")
    assert sorted(hr.drift(model, changed).drifted) == ["flag", "shop"]


def partly_labelled(n_rows, seed):
    """The unlabelled rows lack a debt, earn more than any others, and live somewhere else."""
    rows = loans(n_rows, seed)
    rows.loc[::3, ["status", "debt", "region"]] = None, np.nan, "abroad"
    rows.loc[::3, "income"] += 100
    return rows


@pytest.mark.parametrize("n_rows", [900, 30_000])
def test_rows_that_training_left_out_are_no_drift(n_rows, tmp_path):
    old, new = partly_labelled(n_rows, 0), partly_labelled(900, 1)
    model = hr.TreeClassifier(max_leaves=4, strict=True).fit(old, "status")
    model.set_params(strict=False).save(tmp_path / "model")
    refitted = hr.TreeClassifier(max_leaves=4).fit(loans(500, 2), "status").refit(old, "status")
    for each in hr.load(tmp_path / "model"), refitted:
        for rows in old, new, new.drop(columns="status"), new.dropna(subset="status"):
            assert hr.drift(each, rows).drifted == far_notices(each.predict, rows) == []
        assert by_name(hr.drift(each, new))["debt"].missing_then == pytest.approx(1 / 3, abs=1e-3)
        assert hr.drift(each, new.assign(debt=None)).drifted == ["debt"]
        assert hr.drift(each, new.assign(income=new.income * 60)).drifted == ["income"]


def test_rows_left_out_of_an_array_or_with_unreadable_cells():
    rows = partly_labelled(900, 0)
    array = rows[["income", "debt"]].to_numpy()
    assert hr.drift(hr.C45Classifier().fit(array, rows.status), array).drifted == []
    junk = rows.assign(noise=rows.noise.astype(str).where(rows.status.notna(), "loud"))
    assert hr.drift(hr.C45Classifier().fit(junk, "status"), rows).drifted == []


@pytest.mark.parametrize(("n_categories", "size"), [(15, 12), (30, 12), (142, 12), (400, 3)])
def test_categories_that_were_common_by_luck_are_no_drift(n_categories, size):
    n_rows = n_categories * size
    shops = [f"shop {number % n_categories}" for number in range(n_rows)]
    table, alarms = loans(n_rows)[["status"]].assign(shop=shops), []
    for seed, share in enumerate([0.2, 0.5, 0.7, 0.9] * 10):
        rows, cut = table.sample(frac=1, random_state=seed), int(share * n_rows)
        model = hr.C45Classifier(kinds={"shop": "category"}).fit(rows[:cut], "status")
        alarms += hr.drift(model, rows[cut:]).drifted
    assert len(alarms) <= 2
    assert hr.drift(model, table.assign(shop="shop 7")).drifted == ["shop"]


def postcodes(codes):
    return pd.DataFrame({"postcode": [f"P{code}" for code in codes], "y": np.asarray(codes) % 2})


def postcode_model(rows):
    return hr.ID3Classifier(kinds={"postcode": "category"}).fit(rows, "y")


def test_unseen_categories_are_judged_by_the_whole_training_table(tmp_path):
    rng = np.random.default_rng(0)
    postcode_model(postcodes(rng.integers(20_000, size=200_000))).save(tmp_path / "model")
    model = hr.load(tmp_path / "model")
    assert hr.drift(model, postcodes(rng.integers(20_000, size=5_000))).drifted == []
    for n_codes, words in (50_000, "in 6"), (22_200, "in 10%"):
        (column,) = hr.drift(model, postcodes(rng.integers(n_codes, size=20_000))).columns
        assert f"unseen categories {words}" in column.finding
    assert far_notices(model.predict, postcodes(rng.integers(50_000, size=5_000)))


def test_a_file_without_the_sizes_of_categories_finds_unseen_ones_too(tmp_path):
    rng = np.random.default_rng(0)
    postcode_model(postcodes(rng.integers(20_000, size=200_000))).save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    (part,) = (part for part in parts if part.endswith(".json"))
    header = json.loads(parts[part])
    del header["summary"][0]["sizes"]
    model = hr.load(repacked(tmp_path / "older", parts | {part: json.dumps(header)}))
    assert hr.drift(model, postcodes(rng.integers(50_000, size=5_000))).drifted == ["postcode"]


@pytest.mark.parametrize("n_old", [9_000, 100_000])
@pytest.mark.parametrize("n_new", [300, 2_000, 50_000])
def test_many_categories_that_shrink_to_fewer(n_old, n_new):
    rng = np.random.default_rng(0)
    model = postcode_model(postcodes(rng.integers(3_000, size=n_old)))
    few, every = rng.integers(500, size=n_new), rng.integers(3_000, size=n_new)
    assert hr.drift(model, postcodes(every)).drifted == []
    mostly_few = np.where(rng.random(n_new) < 0.9, few, every)
    for codes in few, rng.permutation(3_000)[few], mostly_few:
        rows = postcodes(codes)
        result = hr.drift(model, rows)
        assert result.drifted == ["postcode"]
    chunks = measure_chunks(model.to_fitted(), [rows[:100], rows[100:]])
    assert chunks.to_dict() == result.to_dict()


@pytest.mark.parametrize("exponent", [0, 1])
@pytest.mark.parametrize(("n_codes", "n_old"), [(40, 300), (3_000, 2_000), (3_000, 30_000)])
def test_many_categories_seldom_drift_by_chance(n_codes, n_old, exponent):
    rng, shares = np.random.default_rng(0), 1.0 / np.arange(1, n_codes + 1) ** exponent
    alarms = []
    for _ in range(5):
        model = postcode_model(postcodes(rng.choice(n_codes, n_old, p=shares / shares.sum())))
        for n_new in 20, 60, 200, 1_000, 10_000:
            rows = postcodes(rng.choice(n_codes, n_new, p=shares / shares.sum()))
            alarms += hr.drift(model, rows).drifted
    assert len(alarms) <= 1


def test_rows_left_out_of_a_few_of_many_categories_are_no_drift():
    rng = np.random.default_rng(0)
    unlabelled = postcodes(rng.integers(100, size=3_000)).assign(y=None)
    rows = pd.concat([postcodes(rng.integers(1_000, size=10_000)), unlabelled])
    assert hr.drift(postcode_model(rows), rows).drifted == []


def test_categories_that_a_refit_did_not_know_are_not_counted_as_missing():
    rows = loans(900, 1)
    rows.loc[::3, "region"] = "west"
    model = hr.TreeClassifier(max_leaves=3).fit(loans(900), "status").refit(rows, "status")
    assert by_name(hr.drift(model, rows))["region"].missing_then == 0
    assert hr.drift(model, rows).drifted == []


def test_labels_that_the_model_does_not_know_are_named_and_give_no_rates(tree):
    new = loans(300, 1)
    result = hr.drift(tree, new.assign(status=new.status.map({"good": 0, "bad": 1})))
    assert {leaf.rate_now for leaf in result.leaves} == {None}
    assert "300 rows have labels that the model does not know; so no rates" in str(result)
    assert "rate now" not in str(result)
    some = hr.drift(tree, new.replace("bad", "default"))
    assert some.n_unknown_labels == (new.status == "bad").sum()
    assert "lowers the rates" in str(some)


def test_an_outlier_does_not_hide_a_changed_unit():
    rows = loans(500).assign(code=[666] + [1] * 450 + [0] * 49)
    model = hr.C45Classifier().fit(rows, "status")
    assert hr.drift(model, rows.assign(code=rows.code * 60)).drifted == ["code"]


def test_predict_is_silent_on_samples_few_rows_and_unused_columns():
    rows = loans(30_000).sort_values("income")
    model = hr.TreeClassifier(max_leaves=8).fit(rows, "status")
    for seed, size in enumerate([100, 101, 300, 5_000] * 25):
        assert not far_notices(model.predict, rows.sample(size, random_state=seed))
    assert not far_notices(model.predict, rows.assign(noise=None))
    assert not far_notices(model.predict, rows[:99])
    assert far_notices(model.predict_proba, rows[:100])


def test_a_format_1_file_uses_its_ranges_and_missing_values():
    model = hr.load(SAMPLES / "v1" / "C45Classifier.hedgerow")
    rows = mixed(300)
    assert hr.drift(model, rows).drifted == []
    rows = rows.assign(size=rows["size"] * 60, count=None, colour="mauve")
    result = hr.drift(model, rows)
    assert sorted(result.drifted) == ["colour", "count", "size"]
    assert {column.psi for column in result.columns} == {None}
    assert far_notices(model.predict, rows)


@pytest.mark.parametrize(
    ("feature", "name", "value"),
    [
        (0, "edges", [9.0, 8.0, 7.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.0]),
        (0, "edges", ["1"]),
        (0, "counts", [2_000]),
        (0, "counts", [0] * 14),
        (0, "counts", [1] * 14),
        (0, "counts", [-1, 2_001] + [0] * 12),
        (0, "left_out", [1]),
        (0, "left_out", [-1] * 14),
        (0, "n_singletons", 1),
        (2, "n_singletons", -1),
        (2, "sizes", [1, 2]),
        (2, "sizes", [1, 2, -1]),
        (2, "edges", [0.0, 1.0, 3.0]),
        (2, "edges", [0.0, 0.5, 1.0]),
    ],
)
def test_a_damaged_summary_is_refused(tree, tmp_path, feature, name, value):
    tree.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        parts = {part: archive.read(part) for part in archive.namelist()}
    (part,) = (part for part in parts if part.endswith(".json"))
    header = json.loads(parts[part])
    header["summary"][feature][name] = value
    with pytest.raises(hr.ModelFileError, match=r"summary|edges"):
        hr.load(repacked(tmp_path / "damaged", parts | {part: json.dumps(header)}))


def test_the_command_line(tree, cli):
    tree.save("model")
    new = loans(3_000, 1).sort_values("income")

    def write(rows):
        Path("new").mkdir(exist_ok=True)
        for number, part in enumerate([rows[:150], rows[150:2_800], rows[2_800:]]):
            part.to_csv(f"new/{number}.csv", index=False)

    write(new.assign(noise=new.noise + 5))
    assert "does not use has drifted: 'noise'" in cli("drift", "model", "new").out
    assert "far from" not in cli("predict", "model", "new").err
    write(new.assign(income=new.income * 60))
    done = cli("drift", "model", "new", "--json", fails=True)
    assert (done.status, json.loads(done.out)["drifted"]) == (3, ["income"])
    assert cli("predict", "model", "new").err.count("far from the training rows in 'income'") == 1


@pytest.mark.skipif("HEDGEROW_TABLES" not in os.environ, reason="HEDGEROW_TABLES is not set")
def test_random_splits_of_real_tables():
    alarms = []
    for path in sorted(Path(os.environ["HEDGEROW_TABLES"]).glob("*/*.parquet")):
        table = pq.read_table(path).drop_columns("fold")
        kind = hr.TreeClassifier if path.parent.name == "rare" else hr.TreeRegressor
        for seed, share in enumerate([0.1, 0.5, 0.7, 0.95]):
            order = np.random.default_rng(seed).permutation(len(table))
            old, new = map(table.take, np.split(order, [int(share * len(table))]))
            model = kind(max_leaves=4).fit(old, table.column_names[-1])
            alarms.append(bool(hr.drift(model, new).drifted))
            assert not far_notices(model.predict, new), path.name
    assert alarms
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("seed", range(12))
def test_a_histogram_counts_the_rows_between_its_edges(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=700).round(seed % 3) * (random.random(700) < [1, 0.6][seed % 2])
    x[: 30 * (seed % 4)] = np.nan
    (found,) = hr.C45Classifier().fit({"x": x}, np.arange(700) % 2).tree_.schema.summary
    known, edges = x[~np.isnan(x)], [-np.inf, *found.edges, np.inf]
    assert found.counts == (np.isnan(x).sum(), 0, 0, 0, *np.histogram(known, edges)[0])
    for low, high in pairwise(edges):  # no bin is over a tenth, but for the rows of its last value
        inside = known[(known > low) & (known <= high)]
        assert (inside < inside.max(initial=low)).sum() <= len(known) / 10 + 1
