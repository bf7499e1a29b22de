"""Smoothing, sample weights, the cosine, ordered categories, intervals and comparables."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from tables import ESTIMATORS

import hedgerow as hr
from hedgerow.cli import run

PLAIN = {"p": 2, "scale": "none", "feature_weights": "none"}
SIZES = ["small", "medium", "large", "huge"]


def rare(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return X, random.random(n_rows) < 1 / (1 + np.exp(3.3 - X[:, 0]))


def houses(n_rows=300):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(n_rows, 10)).round(2)).add_prefix("noise")
    table["area"] = random.integers(40, 200, n_rows)
    table["town"] = random.choice(["Ely", "Rye", "Wem"], n_rows)
    table["plot"] = pd.Categorical(random.choice(SIZES, n_rows), SIZES, ordered=True)
    return table.assign(price=table["area"] * 3 + (table["town"] == "Rye") * 200 + table["noise0"])


def test_probabilities_of_a_rare_class_beat_the_class_shares():
    (X, y), (new, truth) = rare(1_500, 0), rare(3_000, 1)
    model = hr.KNNClassifier().fit(X, y)
    found, share = model.predict_proba(new), model.smoothing_
    assert found.min() > 0
    assert log_loss(truth, found) < 0.95 * log_loss(truth, np.full(len(truth), y.mean()))
    same = model.k_, model.p_, model.weights_, model.scale_, model.feature_weights_
    votes = hr.KNNClassifier(*same).fit(X, y).predict_proba(new)
    np.testing.assert_allclose(found[:, 1], (1 - share) * votes[:, 1] + share * y.mean())
    assert "the class shares" in str(model.explain(new, 0))


@pytest.mark.parametrize("given", [{"k": 5}, {"weights": "uniform"}])
def test_given_settings_give_plain_shares(given):
    X, y = rare(300, 0)
    model = hr.KNNClassifier(**given).fit(X, y)
    assert model.smoothing_ == model.predict_proba(X).min() == 0


@given(seed=st.integers(0, 10**6), weights=st.sampled_from(["uniform", "distance"]))
def test_counts_are_repeats(seed, weights):
    random = np.random.default_rng(seed)
    X, y = random.integers(4, size=(25, 2)), random.integers(3, size=25)
    counts = np.append(1, random.integers(5, size=24))
    k, Q = int(random.integers(1, counts.sum() + 1)), random.integers(5, size=(9, 2))
    weighted = hr.KNNRegressor(k, weights=weights, weight_kind="counts", **PLAIN).fit(X, y, counts)
    repeated = hr.KNNRegressor(k, weights=weights, **PLAIN).fit(
        X.repeat(counts, 0), y.repeat(counts)
    )
    np.testing.assert_allclose(weighted.predict(Q), repeated.predict(Q))
    cases = weighted.explain(Q, 0).neighbors
    assert sum(case.vote * case.target for case in cases) == pytest.approx(repeated.predict(Q)[0])


def test_other_weights_multiply_the_votes():
    random = np.random.default_rng(0)
    (X, y), weights, Q = rare(200, 0), random.uniform(0.1, 3, 200), random.normal(size=(50, 3))
    rows = KNeighborsRegressor(9).fit(X, y).kneighbors(Q)[1]
    expected = np.average(y[rows], 1, weights[rows])
    classes, numbers = (
        kind(9, weights="uniform", **PLAIN).fit(X, 1 * y, weights)
        for kind in (hr.KNNClassifier, hr.KNNRegressor)
    )
    np.testing.assert_allclose(classes.predict_proba(Q)[:, 1], expected)
    np.testing.assert_allclose(numbers.predict(Q), expected)

    rows = KNeighborsRegressor(9).fit(X, y).kneighbors()[1]
    errors = np.average(X[rows, 0], 1, weights[rows]) - X[:, 0]
    tuned = hr.KNNRegressor(weights="uniform", adjust=False, **PLAIN).fit(X, X[:, 0], weights)
    assert tuned.k_scores_[9] == pytest.approx(np.average(errors**2, weights=weights) ** 0.5)


def test_counts_may_be_far_too_many_to_write_out(tmp_path):
    model = hr.KNNClassifier(3, weight_kind="counts").fit(
        [[0], [1], [5]], list("abc"), [1, 1e11, 9]
    )
    model.save(tmp_path / "model")
    assert hr.load(tmp_path / "model").predict([[1.1], [4]]).tolist() == ["b", "c"]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_answers_are_scikit_learns(metric, weights):
    (X, _), (Q, _) = rare(200, 0), rare(30, 1)
    y = X[:, 0] > X[:, 1] ** 2
    ours = hr.KNNClassifier(6, weights=weights, metric=metric, **PLAIN).fit(X, y)
    theirs = KNeighborsClassifier(6, weights=weights, metric=metric).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q), atol=1e-9)
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors(), atol=1e-9)
    np.testing.assert_array_equal(
        ours.kneighbors(Q, return_distance=False), theirs.kneighbors(Q)[1]
    )
    assert sum(ours.explain(Q, 0).distance_shares.values()) == pytest.approx(1)


def test_cosine_shares_ties_and_refuses_categories():
    X, y = rare(90, 0)
    model = hr.KNNClassifier(3, weights="uniform", metric="cosine").fit(X, y)
    assert model.predict_proba([[0, 0, 0]])[0, 1] == pytest.approx(y.mean())
    with pytest.raises(hr.DataError, match="categories in 'town'"):
        hr.KNNRegressor(metric="cosine").fit(houses(), "price")


def test_ordered_categories_are_apart_by_their_order():
    table = pd.DataFrame({"size": pd.Categorical(SIZES, SIZES, ordered=True), "y": range(4)})
    model = hr.KNNRegressor(4, **PLAIN).fit(table, "y")
    distances, rows = model.kneighbors({"size": ["huge", None, "vast"]})
    assert (distances[0].tolist(), rows[0].tolist()) == ([0, 1, 2, 3], [3, 2, 1, 0])
    assert distances[1].tolist() == distances[2].tolist() == [0.5, 0.5, 1.5, 1.5]


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if "KNN" not in kind.__name__])
def test_a_one_hot_pipeline_gives_the_dense_answers(kind):
    table = houses(80)
    X, y = table[["town", "plot"]], 1 * (table["town"] == "Rye")
    stock, dense = (
        make_pipeline(OneHotEncoder(sparse_output=output), kind()).fit(X, y).predict(X)
        for output in (True, False)
    )
    np.testing.assert_array_equal(stock, dense)
    with pytest.raises(hr.DataError, match="the limit is 250,000,000"):
        kind().fit(sparse.eye(20_000), np.arange(20_000) % 2)


def test_intervals_follow_the_noise():
    random = np.random.default_rng(0)
    x = random.random((4_000, 1))
    y = 5 * x[:, 0] + random.normal(size=4_000) * np.where(x[:, 0] < 0.5, 0.2, 2)
    low, high = hr.KNNRegressor().fit(x[:2_000], y[:2_000]).predict_interval(x[2_000:]).T
    covered, is_quiet = (low <= y[2_000:]) & (y[2_000:] <= high), x[2_000:, 0] < 0.5
    assert 0.87 < covered.mean() < 0.93
    assert covered[~is_quiet].mean() > 0.83
    assert (high - low)[is_quiet].mean() < (high - low)[~is_quiet].mean() / 3


@pytest.mark.parametrize("weights", [None, np.arange(300) % 3 + 1, np.linspace(0.1, 2, 300)])
@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_model_files_keep_the_answers(metric, weights, tmp_path):
    table = houses().drop(columns=["town", "plot"] * (metric == "cosine"))
    y = table.pop("price") > 500
    model = hr.KNNClassifier(metric=metric).fit(table, y, weights)
    model.save(tmp_path / "model")
    again = hr.load(tmp_path / "model")
    np.testing.assert_array_equal(again.predict_proba(table), model.predict_proba(table))
    assert str(again) == str(model)


def test_the_explanation_prints_the_weightiest_or_the_chosen_columns():
    table = houses()
    model = hr.KNNRegressor(3, feature_weights={"area": 900, "town": 500}).fit(table, "price")
    assert str(model.explain(table, 0)).splitlines()[2].split()[4:6] == ["area", "town"]
    assert str(model.explain(table, 0, columns=["plot"])).splitlines()[2].split()[4:] == ["plot"]
    with pytest.raises(hr.HedgerowError, match="no column 'rooms'"):
        model.explain(table, 0, columns=["rooms"])


def test_a_chosen_column_needs_no_weight_and_long_fractions_are_cut():
    table = pd.DataFrame({"area": [50 / 3, 80, 120], "town": ["Ely", "Rye", "Ely"], "price": 1.0})
    model = hr.KNNRegressor(1, feature_weights={"town": 0}).fit(table, "price")
    found = model.explain({"area": 20, "town": "Rye"}, columns=["TOWN", "area"])
    assert [line.split()[-2:] for line in str(found).splitlines()[2:6]] == [
        ["town", "area"],
        ["Rye", "20"],
        ["Ely", "16.6667"],
        ["0%", "100%"],
    ]
    assert str(found).splitlines()[4].split()[:2] == ["1", "1"]
    assert found.neighbors[0].values == {"area": 50 / 3, "town": "Ely"}


def test_a_notice_from_similar_points_at_the_callers_line():
    with pytest.warns(hr.Notice, match="Paris") as caught:
        hr.KNNRegressor(3).fit(houses(), "price").similar({"town": "Paris"})
    assert caught[0].filename == __file__


@pytest.mark.parametrize("kind", ["knn", "tree", "linear-tree"])
def test_the_command_line_gives_intervals(kind, tmp_path, capsys):
    data, model, scored = (str(tmp_path / name) for name in ("houses.csv", "model", "scored.csv"))
    houses().to_csv(data, index=False)
    assert run(["train", data, "-t", "price", "-m", kind, "--no-score", "-o", model]) == 0
    assert run(["predict", model, data, "--interval", "0.8", "-o", scored]) == 0
    expected = hr.load(model).predict_interval(houses(), 0.8)
    np.testing.assert_allclose(pd.read_csv(scored)[["lower", "upper"]], expected)
    assert run(["predict", model, data, "--interval", "80"]) == 1
    assert run(["predict", model, data, "--interval", "0.8", "--workers", "1"]) == 1
    assert run(["train", data, "-t", "town", "--no-score", "-o", model]) == 0
    capsys.readouterr()
    assert run(["predict", model, data, "--interval", "0.8"]) == 1
    assert "--interval is not supported for a model of classes" in capsys.readouterr().err


@pytest.mark.parametrize("weights", ["none", {"area": 0}])
def test_similar_compares_only_the_given_fields(weights):
    table = houses()
    model = hr.KNNRegressor(3, 1, scale="none", feature_weights=weights).fit(table, "price")
    found = model.similar({"town": "Rye", "area": 101, "noise3": None}, k=7).to_pandas()
    expected = ((table["area"] - 101).abs() + (table["town"] != "Rye")).nsmallest(7)
    assert found["distance"].tolist() == expected.tolist()
    assert (found["row"] - 1).tolist() == expected.index.tolist()
    assert set(found.columns[2:5]) == {"price", "area", "town"}
    assert found["price"].tolist() == table["price"][expected.index].tolist()
    for row, message in ({"aera": 1}, "no column 'aera'"), ({"area": None}, "no value"):
        with pytest.raises(hr.DataError, match=message):
            model.similar(row)


def test_the_command_line(tmp_path, capsys):
    data, model = str(tmp_path / "houses.csv"), str(tmp_path / "model")
    houses().to_csv(data, index=False)
    train = ["train", data, "-t", "price", "-m", "knn", "--no-score", "-o", model]
    assert run([*train, "--metric", "cosine", "--ignore", "town", "--ignore", "plot"]) == 0
    assert "metric = cosine" in capsys.readouterr().out
    assert run(train) == 0
    capsys.readouterr()
    assert run(["similar", model, "area=101", "town=Rye", "-k", "2", "--json"]) == 0
    expected = hr.load(model).similar({"area": 101, "town": "Rye"}, 2).to_pylist()
    assert json.loads(capsys.readouterr().out) == expected
    assert run(["similar", model, "area=101"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 6
    assert run(["similar", model, "area"]) == 1
    assert run(["explain", model, data, "--row", "1", "--column", "town"]) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[4:] == ["town"]


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_on_dask_each_setting_works_or_is_refused_by_name(metric, tmp_path):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    table = houses().drop(columns=["town", "plot"] * (metric == "cosine"))
    table["price"] = table["price"] > 500
    parts, local = frames.from_pandas(table, 3), hr.KNNClassifier(metric=metric).fit(table, "price")
    with dask.config.set(scheduler="synchronous"):
        hr.KNNClassifier(metric=metric).fit(parts, "price").save(tmp_path / "model")
        model = hr.load(tmp_path / "model")
        assert model.smoothing_ == local.smoothing_ > 0
        np.testing.assert_allclose(model.predict_proba(table), local.predict_proba(table))
        chosen = [str(each.explain(table, 0, columns=["noise7"])) for each in (model, local)]
        assert chosen[0] == chosen[1]
        numbers = hr.KNNRegressor(metric=metric).fit(parts.drop(columns="price"), "area")
        for name, call in {
            "sample_weight": lambda: hr.KNNClassifier().fit(parts, "price", "area"),
            "kneighbors without X": model.kneighbors,
            "predict_interval": lambda: numbers.predict_interval(table),
            "similar": lambda: model.similar({"area": 1}),
        }.items():
            with pytest.raises(hr.HedgerowError, match=f"{name} is not supported"):
                call()
