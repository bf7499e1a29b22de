"""Training and scoring on a real cluster of worker processes, on loopback."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from naive_paths import assert_counts_are_the_rows, assert_unlearned_values_take_the_larger_branch
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from tables import additive_risks, calls, mixed, risks

import hedgerow as hr
from hedgerow._runtime import jit, progress
from hedgerow.io.read import pieces
from hedgerow.tree.grow.settings import BY_GUIDE


@pytest.fixture(scope="module")
def client():
    local = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with dask.config.set({"hedgerow.rows-per-task": 250}), Client(**local) as connected:
        connected.run(jit.expect, float("inf"))
        yield connected


@pytest.fixture(scope="module")
def table():
    """Its last rows alone hold one category and one class."""
    rows = mixed(1_500).assign(id=range(1_500))
    rows.loc[1_490:, ["colour", "y"]] = "violet", "last class"
    rows.loc[::50, "y"] = None
    return rows


def parted(table, cuts):
    parts = [
        dask.delayed(table[start:stop])
        for start, stop in zip([0, *cuts], [*cuts, len(table)], strict=True)
    ]
    return dd.from_delayed(parts, table[:0], verify_meta=False)


def assert_same_tree(found, expected):
    assert found.codebook_.schema == expected.codebook_.schema
    for name in ("column", "n_children", "n_members", "threshold"):
        np.testing.assert_array_equal(
            found.tree_.arrays.nodes[name], expected.tree_.arrays.nodes[name]
        )
    np.testing.assert_array_equal(found.tree_.arrays.members, expected.tree_.arrays.members)
    np.testing.assert_allclose(found.tree_.arrays.stats, expected.tree_.arrays.stats, atol=1e-9)


@pytest.mark.parametrize("cuts", [[], [0, 1, 700, 700, 1_490]])
@pytest.mark.parametrize(
    "model",
    [
        hr.ID3Classifier(),
        hr.C45Classifier(prune=False),
        hr.C45Classifier(prune=False, max_depth=4, class_weight="balanced"),
    ],
    ids=repr,
)
def test_unpruned_trees_equal_the_local_ones(client, table, model, cuts):
    local = type(model)(**model.get_params()).fit(table, "y")
    assert_same_tree(model.fit(parted(table, cuts), "y"), local)


@pytest.mark.parametrize("cuts", [[], [1, 900, 900, 2_000]])
def test_a_guided_tree_equals_the_local_one(client, cuts):
    rows, _ = additive_risks(3_000, 0)
    found = hr.TreeClassifier().fit(parted(rows, cuts), "y")
    local = hr.TreeClassifier().fit(rows, "y")
    assert found.tree_.selection == local.tree_.selection == BY_GUIDE
    assert_same_tree(found, local)
    np.testing.assert_allclose(found.predict_proba(rows), local.predict_proba(rows))


def test_series_for_the_target_and_the_weights(client, table):
    weighted = table.assign(w=np.arange(len(table)) % 3)
    spread = parted(weighted, [400, 900])
    found = hr.C45Classifier(prune=False).fit(
        spread.drop(columns=["y", "w"]), spread["y"], spread["w"]
    )
    assert_same_tree(
        found, hr.C45Classifier(prune=False).fit(table.drop(columns="y"), table["y"], weighted["w"])
    )


def test_the_codebook_of_messy_text_equals_the_local_one(client, monkeypatch):
    monkeypatch.setattr("hedgerow.distributed.summaries.CAP", 40)
    rows = np.arange(600)
    table = pd.DataFrame(
        {
            "price": ["1,250"] * 300 + [f"{row},5" for row in rows[:300]],
            "when": [f"{1 + row // 24}/01/2024" for row in rows],
            "sky": ["sunny"] * 200 + ["Sunny", " RAIN", "?", "Sunny"] * 100,
            "zip": [str(10_000 + row % 90) for row in rows[:-1]] + ["02134"],
            "name": [f"n{row}" for row in rows],
            "shop_id": rows % 599,
            "late": [None] * 599 + ["x"],
            "grade": pd.Categorical(rows % 2, [2, 1, 0]),
            "leak": rows % 3 * 1.5,
            "y": rows % 3,
        }
    )
    assert (
        hr.ID3Classifier(max_depth=0).fit(parted(table, [150, 300]), "y").codebook_.schema
        == hr.ID3Classifier(max_depth=0).fit(table, "y").codebook_.schema
    )


@pytest.mark.parametrize(
    "model", [hr.C45Classifier(), hr.TreeClassifier(), hr.TreeClassifier(max_leaves=6)], ids=repr
)
def test_pruned_trees_on_inexact_columns(client, model, tmp_path):
    table, new = (mixed(n_rows, seed, 0.03) for n_rows, seed in ((24_000, 0), (20_000, 1)))
    table["size"] += np.random.default_rng(0).uniform(0, 1e-3, len(table))
    local = type(model)(**model.get_params()).fit(table, "y")
    with dask.config.set({"hedgerow.rows-per-task": 6_000}):
        model.fit(parted(table, [9_000, 15_000]), "y")
    assert model.score(new, "y") > local.score(new, "y") - 0.01
    assert model.n_leaves_ <= (model.get_params().get("max_leaves") or 2 * local.n_leaves_)
    model.save(tmp_path / "m")
    hr.load(tmp_path / "m").export(tmp_path / "m.py", verify=new[:200])


@pytest.mark.parametrize(
    ("seed", "gaps", "settings"),
    [
        (0, 0.1, {}),
        (1, 0.1, {"max_leaves": 5, "class_weight": "balanced"}),
        (2, 0.1, {"max_depth": 1}),
        (3, 0.1, {"max_leaves": 2, "positive": "good", "cutoff": 0.8}),
        (4, 0.1, {"min_leaf": 0.05, "costs": {("bad", "good"): 5}}),
        (6, 0, {"min_leaf": 30}),
    ],
    ids=str,
)
def test_each_row_takes_one_path(client, seed, gaps, settings, tmp_path):
    rows = risks(9_000, seed, gaps)
    table, new = rows[:6_000], rows[6_000:]
    with dask.config.set({"hedgerow.rows-per-task": 1_500}):
        hr.TreeClassifier(**settings).fit(parted(table, [0, 2_000, 4_500]), "y").save(
            tmp_path / "m"
        )
    model, local = hr.load(tmp_path / "m"), hr.TreeClassifier(**settings).fit(table, "y")
    assert_counts_are_the_rows(model, table)
    assert_unlearned_values_take_the_larger_branch(model, table)
    assert 1 < model.n_leaves_ <= settings.get("max_leaves", 2 * local.n_leaves_)
    assert model.depth_ <= settings.get("max_depth", np.inf)
    least = settings.get("min_leaf", 1)
    assert np.bincount(model.apply(table))[1:].min() >= (least * len(table) if least < 1 else least)
    found, expected = (roc_auc_score(new["y"], m.predict_proba(new)[:, 1]) for m in (model, local))
    assert found > expected - 0.03
    assert model.tree_.cutoff == local.tree_.cutoff
    assert model.predict(parted(table, [500])).compute().tolist() == model.predict(table).tolist()


@pytest.mark.parametrize("column", ["income", "opened", "grade", "branch"])
def test_being_missing_is_a_split(client, column):
    table = risks(1_500)[[column]].assign(y=lambda rows: rows[column].isna())
    model = hr.TreeClassifier().fit(parted(table, [700]), "y")
    assert {rule.premise: rule.output for rule in model.rules_} == {
        f"{column} is missing": True,
        f"{column} is not missing": False,
    }


def test_reasons_from_the_command_line(client, cli):
    table, cluster = risks(), ["--scheduler", client.scheduler.address]
    table.to_csv("data.csv", index=False)
    options = ["--target", "y", "--min-leaf", 40, "--positive", "good"]
    assert "% good" in cli("train", "data.csv", *options, *cluster, "-o", "m").out
    predict = ["predict", "m", "data.csv", "--reasons"]
    assert cli(*predict, *cluster).out == cli(*predict).out
    assert cli(*predict, 2, *cluster).out == cli(*predict, 2).out
    cli(*predict, *cluster, "-o", "scored")
    found, model = pd.concat(map(pd.read_parquet, sorted(Path("scored").iterdir()))), hr.load("m")
    assert found["leaf"].tolist() == model.apply(table).tolist()
    assert found["reason"].tolist() == [model.rules_[leaf - 1].premise for leaf in found["leaf"]]
    assert found["leaf"].value_counts().min() >= 40


def test_a_table_that_fits_a_worker_gives_the_local_tree(client, table):
    with dask.config.set({"hedgerow.rows-per-task": None}):
        assert_same_tree(
            hr.TreeClassifier().fit(parted(table, [600]), "y"), hr.TreeClassifier().fit(table, "y")
        )


def test_times_durations_and_exact_labels(client):
    table = calls().assign(y=lambda rows: np.array(["hid", "hId", "NA", "?", "Hid"])[rows["score"]])
    table = table.drop(columns="score").astype({"start": str}).assign(size=np.float32(0.3))
    spread, model = parted(table, [100, 250]), hr.ID3Classifier(kinds={"code": "exact"})
    local = clone(model).fit(table.drop(columns="y"), table["y"])
    assert_same_tree(model.fit(spread.drop(columns="y"), spread["y"]), local)
    assert model.predict(spread).compute().tolist() == table["y"].tolist()


def test_partitions_read_text_as_one_table_does(client):
    trained = pd.DataFrame({"day": ["31/01/2024", "31/05/2024"], "rate": [0, 3], "y": [0, 1]})
    new = pd.DataFrame({"day": ["01/07/2024", "07/01/2024", "01/31/2024"], "rate": "2%"})
    model = hr.ID3Classifier().fit(trained[["day", "y"]], "y")
    assert model.predict(parted(new[:2], [1])).compute().tolist() == [1, 0]
    with pytest.raises(hr.DataError):
        model.predict(new)
    with pytest.raises(hr.DataError, match="partition 1"):
        model.predict(parted(new, [2])).compute()
    with pytest.raises(hr.DataError, match=r"partition 1.*'01/31/2024'"):
        model.predict(parted(new, [1])).compute()
    with pytest.raises(hr.DataError, match="'2%' is ambiguous"):
        model.fit(trained[["rate", "y"]], "y").predict(parted(new, [1])).compute()


def test_parquet_that_dask_reads(client, table, tmp_path):
    parted(table, [300, 600, 900]).to_parquet(tmp_path / "t")
    spread, model = dd.read_parquet(tmp_path / "t"), hr.C45Classifier(prune=False)
    assert_same_tree(
        model.fit(spread[["size", "shop"]], spread["y"]),
        hr.C45Classifier(prune=False).fit(table[["size", "shop"]], table["y"]),
    )
    assert (
        model.fit(spread, "y")
        .predict(spread[["size", "count", "colour", "day", "shop"]])
        .compute()
        .tolist()
        == model.predict(table).tolist()
    )


def test_predictions_are_lazy(client, table):
    model, spread = hr.C45Classifier().fit(table, "y"), parted(table, [0, 600])
    labels, shares = model.predict(spread), model.predict_proba(spread)
    assert (type(labels), type(shares)) == (dd.Series, dd.DataFrame)
    assert labels.compute().tolist() == model.predict(table).tolist()
    pd.testing.assert_frame_equal(
        shares.compute(), pd.DataFrame(model.predict_proba(table), table.index, model.classes_)
    )


@pytest.mark.parametrize(
    "model",
    [
        hr.KNNClassifier(),
        hr.KNNClassifier(400, 1, "uniform", "none", {"size": 0, "day": 0}),
        hr.KNNRegressor(7),
    ],
    ids=repr,
)
def test_neighbours_equal_the_local_ones(client, table, model, tmp_path):
    y, new = "count" if isinstance(model, hr.KNNRegressor) else "y", mixed(120, 1)
    local = type(model)(**model.get_params()).fit(table, y)
    model.fit(parted(table, [0, 3, 400, 800, 1_490]), y).save(tmp_path / "m")
    model.save(tmp_path / "m")
    assert len(list((tmp_path / "m").iterdir())) == 1 + len(model.to_fitted().model.shards) > 3
    answer = "predict_proba" if y == "y" else "predict"
    for found in (model, hr.load(tmp_path / "m")):
        assert str(found) == str(local)
        np.testing.assert_allclose(
            getattr(found, answer)(parted(new, [0, 50])).compute(),
            getattr(local, answer)(new),
            rtol=1e-14,
        )
    assert y != "y" or model.predict(new).tolist() == local.predict(new).tolist()
    np.testing.assert_array_equal(model.kneighbors(new), local.kneighbors(new))
    late = np.arange(len(table)) % 700 > 600  # which leaves some shards with no row
    np.testing.assert_array_equal(
        model.kneighbors(new, 9, where=late), local.kneighbors(new, 9, where=late)
    )
    assert str(model.explain(new, 0)) == str(local.explain(new, 0))
    next((tmp_path / "m").glob("shard*")).unlink()
    with pytest.raises(hr.ModelFileError, match="is missing"):
        hr.load(tmp_path / "m")


def test_adjusted_neighbours_equal_the_local_ones(client, tmp_path):
    table, new = mixed(900).drop(columns="y"), mixed(60, 1)
    table["price"] = 50 + 9 * table["size"].fillna(0) + 2 * table["count"].fillna(0)
    local = hr.KNNRegressor().fit(table, "price")
    model = hr.KNNRegressor().fit(parted(table, [3, 400]), "price")
    model.save(tmp_path / "m")
    for found in model, hr.load(tmp_path / "m"):
        assert found.adjust_ == local.adjust_ > 0
        np.testing.assert_allclose(found.predict(parted(new, [20])).compute(), local.predict(new))
        assert str(found.explain(new, 0)) == str(local.explain(new, 0))


@pytest.mark.filterwarnings("ignore::hedgerow.Notice")
def test_a_filter_on_shards_counts_rows_without_a_label(client, table):
    rows = np.arange(len(table))
    gaps = table.assign(count=table["count"].mask(rows % 3 == 0))
    local = hr.KNNRegressor(tune=False).fit(gaps, "count")
    model = hr.KNNRegressor(tune=False).fit(parted(gaps, [0, 400, 800]), "count")
    found = model.kneighbors(table[:9], where=rows % 500 < 2)
    assert found[1].shape == (9, 4)
    np.testing.assert_array_equal(found, local.kneighbors(table[:9], where=rows % 500 < 2))


@contextmanager
def killing_a_worker(client, during):
    """Kill one of this test's workers once the named pass is under way."""
    victims = list(client.run(os.getpid).values())[:1]

    @contextmanager
    def listener(title, _total):
        def advance(_amount):
            while victims and title == during:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        yield advance

    with progress.reporting_to(listener):
        yield
    assert not victims
    client.wait_for_workers(2)


@pytest.mark.parametrize("during", ["Counting level 2", "Growing the subtrees"])
def test_a_worker_dies_during_a_fit(client, table, during):
    spread = parted(table, list(range(100, 1_500, 100)))
    with killing_a_worker(client, during):
        found = hr.C45Classifier(prune=False).fit(spread, "y")
    assert_same_tree(found, hr.C45Classifier(prune=False).fit(table, "y"))


def test_a_worker_dies_during_a_search(client, table, monkeypatch):
    monkeypatch.setattr("hedgerow.distributed.neighbors.sharded._VOTES_AT_ONCE", 200)
    model = hr.KNNClassifier(5).fit(parted(table, list(range(200, 1_500, 200))), "y")
    new = mixed(300, 1)
    with killing_a_worker(client, "Finding neighbours"):
        found = model.predict_proba(new)
    np.testing.assert_array_equal(found, hr.KNNClassifier(5).fit(table, "y").predict_proba(new))


def test_what_a_cluster_cannot_do_is_refused_by_name(client, table):
    spread = parted(table, [600])
    for refused, words in (
        (lambda: hr.RuleClassifier().fit(spread, "y"), "RuleClassifier"),
        (
            lambda: hr.C45Classifier().fit(spread, table["y"]),
            "y must be a column's name or a Dask Series",
        ),
        (lambda: hr.C45Classifier().fit(spread, "y", np.ones(len(table))), "sample_weight must be"),
        (
            lambda: hr.evaluate(hr.C45Classifier(), spread, "y"),
            "Only fit, predict and predict_proba",
        ),
        (
            lambda: hr.C45Classifier().fit(
                parted(table.assign(size=[1.0] * 1_499 + [np.inf]), [600]), "y"
            ),
            "partition 1.*'size', row 900",
        ),
    ):
        with pytest.raises(hr.HedgerowError, match=words):
            refused()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_line(client, table, cli, suffix, monkeypatch):
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 8_000)
    Path("data").mkdir()
    table = table.replace({"colour": {"grey": 'grey,\n"or not"'}})
    for name, rows in (("a", table[:1_000]), ("b", table[:0]), ("c", table[1_000:])):
        getattr(rows, f"to_{suffix}")(
            f"data/{name}.{suffix}",
            index=False,
            **{"row_group_size": 200} if suffix == "parquet" else {},
        )
    cluster = ["--scheduler", client.scheduler.address]
    train = ["train", "data", "--target", "y", "--model", "c45", "--no-prune"]
    assert cli(*train, *cluster, "-o", "m").out == cli(*train, "--no-score").out
    expected = cli("predict", "m", "data").out
    assert cli("predict", "m", f"data/*.{suffix}", *cluster).out == expected
    cli("predict", "m", "data", *(cluster if suffix == "csv" else ["--workers", 1]), "-o", "scored")
    found = pd.concat(map(pd.read_parquet, sorted(Path("scored").iterdir())))
    assert found["prediction"].tolist() == hr.load("m").predict(table).tolist()
    assert "--folds" in cli(*train, *cluster, "--folds", 3, fails=True).err


def test_a_lazy_prediction_notices_a_changed_unit_but_not_a_sorted_table(client, monkeypatch):
    frame = pd.DataFrame({"income": np.arange(4_000.0)})
    model, heard = hr.TreeClassifier().fit(frame, frame["income"] > 900), []
    monkeypatch.setattr("distributed.warn", lambda message, category: heard.append(message))
    model.predict(dd.from_pandas(frame, 10)).compute(scheduler="sync")
    assert not heard
    model.predict(dd.from_pandas(frame * 60, 10)).compute(scheduler="sync")
    (message,) = set(heard)
    assert "far from the training rows in 'income'" in message


@pytest.mark.parametrize("loss", ["poisson", "gamma", 1.3])
def test_every_node_has_the_deviance_of_its_own_rows(client, loss):
    rows = amounts(3_000, 0)
    rows["y"] = rows.pop("truth") * np.random.default_rng(0).gamma(0.7, size=3_000)
    model = hr.TreeRegressor(loss=loss, max_depth=2)
    model.fit(parted(rows, [0, 900]), "y", exposure="years")
    counted = model.refit(rows, "y").tree_.arrays.stats
    assert model.n_leaves_ > 2
    np.testing.assert_allclose(model.tree_.arrays.stats, counted)


def amounts(n_rows, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"x": random.uniform(0, 9, n_rows), "kind": random.choice([*"abc"], n_rows)}
    )
    rows["years"] = random.uniform(0.1, 1, n_rows)
    rows["truth"] = 1 + rows.x // 3 + np.sin(2 * rows.x) / 2 + 2 * (rows.kind == "b")
    rows.loc[random.random(n_rows) < 0.1, ["x", "truth"]] = np.nan, 7
    rows["y"] = random.poisson(5 * rows.truth * rows.years) / (5 * rows.years)
    return rows


@pytest.mark.parametrize(
    "settings", [{}, {"loss": "poisson"}, {"max_depth": 1}, {"min_leaf": 150, "monotone": {"x": 1}}]
)
def test_a_regression_tree_is_as_good_as_on_one_machine(client, settings):
    rows, new = amounts(3_000, 0).drop(columns="truth"), amounts(3_000, 1)
    weights = "years" if "loss" in settings else None
    found, local = (
        hr.TreeRegressor(**settings).fit(given, "y", weights)
        for given in (parted(rows, [0, 900]), rows)
    )
    errors = [np.mean((model.predict(new) - new.truth) ** 2) for model in (found, local)]
    assert errors[0] < 1.1 * errors[1] + 0.05
    counted = np.bincount(found.apply(rows), weights and rows[weights])[1:]
    np.testing.assert_allclose(found.rule_table()["rows"], counted)
    assert counted.min() >= settings.get("min_leaf", 1)
    low, high = found.predict_interval(new).T
    assert ((low <= new.y) & (new.y <= high)).mean() == pytest.approx(0.9, abs=0.06)
    assert found.predict_interval(new, 0.99).min() == 0
    if "monotone" in settings:
        assert (
            np.diff(found.predict(new.dropna().sort_values("x").assign(kind="a", years=1))).min()
            >= 0
        )


def test_a_linear_tree_scores_on_a_cluster(client):
    rows = amounts(600, 0).drop(columns="truth")
    model = hr.LinearTreeRegressor().fit(rows, "y")
    assert model.predict(parted(rows, [200])).compute().tolist() == model.predict(rows).tolist()
    with pytest.raises(hr.HedgerowError, match=r"LinearTreeRegressor.*not supported on a cluster"):
        model.fit(parted(rows, [200]), "y")
