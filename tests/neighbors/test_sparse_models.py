"""Neighbours models of sparse matrices, against a naive vote, dense models and scikit-learn."""

import json
import pickle
import tracemalloc
import zipfile
from io import BytesIO

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from test_voting import naive_class, naive_votes

import hedgerow as hr
from hedgerow.cli import run

PLAIN = {"scale": "none", "feature_weights": "none"}
KINDS = [hr.KNNClassifier, hr.KNNRegressor]


def texts(n_rows, n_words=2_000, seed=0):
    """The TF-IDF of texts in which a few of the words depend on the topic."""
    random = np.random.default_rng(seed)
    topics = random.integers(3, size=n_rows)
    words = (n_words ** random.random((n_rows, 12))).astype(int)
    words[:, :2] = 50 + 10 * topics[:, None] + random.integers(14, size=(n_rows, 2))
    cells = random.uniform(1, 2, words.size), (np.arange(n_rows).repeat(12), words.ravel())
    return TfidfTransformer().fit_transform(sparse.csr_matrix(cells, (n_rows, n_words))), topics


@given(
    seed=st.integers(0, 10**6),
    p=st.sampled_from([1, 2]),
    weights=st.sampled_from(["uniform", "distance"]),
)
def test_answers_and_the_curve_equal_naive_with_ties_and_empty_rows(seed, p, weights):
    random = np.random.default_rng(seed)
    n_rows, n_columns = random.integers([2, 1], [50, 9])
    rows = random.integers(-1, 3, (n_rows + 6, n_columns)) * (random.random((1, n_columns)) < 0.8)
    rows *= random.random(rows.shape) < 0.4
    y, k = random.integers(3, size=n_rows), int(random.integers(1, n_rows + 1))
    X, Q = sparse.coo_array(rows[:n_rows]), sparse.csc_matrix(rows)
    distances = np.linalg.norm(rows[:, None] - rows[:n_rows], p, axis=2)
    model = hr.KNNClassifier(k, p, weights, **PLAIN).fit(X, y)
    labels, shares = zip(*(naive_class(each, y, k, weights) for each in distances), strict=True)
    assert model.predict(Q).tolist() == model.predict(rows).tolist() == list(labels)
    np.testing.assert_allclose(model.predict_proba(Q), shares, atol=1e-12)
    nearest = np.argsort(distances, kind="stable")[:, :k]
    np.testing.assert_array_equal(model.kneighbors(Q)[1], nearest)
    votes = {case.row - 1: case.vote for case in model.explain(Q, len(rows) - 1).neighbors}
    expected = naive_votes(distances[-1], k, weights)
    np.testing.assert_allclose([votes.get(row, 0) for row in range(n_rows)], expected, atol=1e-12)

    tuned = hr.KNNRegressor("auto", p, weights, **PLAIN).fit(X, y)
    if "leaving out" not in str(tuned):
        means = [
            naive_votes(np.delete(distances[row], row), tuned.k_, weights) @ np.delete(y, row)
            for row in range(n_rows)
        ]
        assert tuned.k_scores_[tuned.k_] == pytest.approx(np.mean((means - y) ** 2) ** 0.5)


@pytest.mark.parametrize(("metric", "p"), [("minkowski", 1), ("minkowski", 2), ("cosine", 2)])
def test_answers_are_scikit_learns(metric, p):
    X, y = texts(650)
    X, y, Q = X[:600], y[:600], X[600:]
    shared = {"metric": metric, "p": p, "weights": "distance"}
    ours, theirs = hr.KNNClassifier(7, **shared, **PLAIN), KNeighborsClassifier(7, **shared)
    np.testing.assert_allclose(ours.fit(X, y).predict_proba(Q), theirs.fit(X, y).predict_proba(Q))
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors())
    ours, theirs = hr.KNNRegressor(7, **shared, **PLAIN), KNeighborsRegressor(7, **shared)
    np.testing.assert_allclose(ours.fit(X, y).predict(Q), theirs.fit(X, y).predict(Q))
    ours = hr.NeighborsTransformer(7, p, metric).fit(X).transform(Q)
    theirs = KNeighborsTransformer(n_neighbors=7, p=p, metric=metric).fit(X).transform(Q)
    np.testing.assert_allclose(ours.toarray(), theirs.toarray())


@pytest.mark.parametrize("scale", ["standard", "range"])
@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@pytest.mark.parametrize("weights", [np.arange(200) % 3, np.linspace(0.1, 2, 200)])
def test_scaling_and_weights_are_those_of_the_dense_model(scale, metric, weights):
    random = np.random.default_rng(0)
    X = random.normal(size=(230, 9)) * (random.random((230, 9)) < 0.7) * np.arange(1, 10)
    X[:, 0] += 50
    y = np.where(np.arange(200) == 4, np.nan, X[:200, 3])
    settings = 5, 2, "distance", scale, {"x1": 3, 2: 0}
    ours, dense = (
        hr.KNNRegressor(*settings, metric=metric).fit(rows, y, weights)
        for rows in (sparse.csr_array(X[:200]), X[:200])
    )
    Q = sparse.csr_array(X[200:])
    np.testing.assert_allclose(ours.predict(Q), dense.predict(X[200:]))
    np.testing.assert_allclose(ours.kneighbors(Q), dense.kneighbors(X[200:]))
    shares = {name: part for name, part in dense.explain(Q, 0).distance_shares.items() if part}
    assert ours.explain(Q, 0).distance_shares == pytest.approx(shares)


def test_tuning_beats_plain_neighbours_in_any_row_order():
    X, y = texts(2_500)
    order = np.random.default_rng(0).permutation(2_000)
    model, other = (
        hr.KNNClassifier(n_jobs=n_jobs).fit(X[rows], y[rows])
        for rows, n_jobs in ((slice(2_000), 1), (order, 3))
    )
    plain = KNeighborsClassifier().fit(X[:2_000], y[:2_000])
    assert model.score(X[2_000:], y[2_000:]) > plain.score(X[2_000:], y[2_000:]) + 0.05
    assert str(model) == str(other)
    np.testing.assert_array_equal(model.predict_proba(X), other.predict_proba(X))


def test_copies_do_not_answer_for_each_other():
    X, _ = texts(300)
    y, rows = np.random.default_rng(1).integers(2, size=300), np.arange(700) % 300
    model = hr.KNNClassifier().fit(X[rows], y[rows])
    assert "leaving out 400 copies" in str(model)
    assert model.k_scores_[model.k_] < 0.7


def test_a_one_hot_pipeline_finds_the_columns_that_matter():
    X = np.random.default_rng(0).integers(5, size=(1_300, 10))
    y = (X[:, 0] < 2) & (X[:, 1] < 3)
    model = make_pipeline(OneHotEncoder(), hr.KNNClassifier()).fit(X[:1_000], y[:1_000])
    assert model.score(X[1_000:], y[1_000:]) > 0.98
    assert model[-1].n_features_in_ == len(model[-1].feature_weights_) == 50


def test_intervals_cover():
    X, topics = texts(2_500)
    y = topics + np.random.default_rng(0).normal(0, 0.5, 2_500)
    low, high = hr.KNNRegressor().fit(X[:1_500], y[:1_500]).predict_interval(X[1_500:]).T
    assert 0.86 < ((low <= y[1_500:]) & (y[1_500:] <= high)).mean() < 0.94


@pytest.mark.parametrize("kind", KINDS)
def test_a_wide_matrix_is_never_made_dense(kind, tmp_path):
    X, y = texts(3_000, 300_000)
    tracemalloc.start()
    try:
        model = kind(metric="cosine").fit(X, y)
        model.save(tmp_path / "model")
        for again in hr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            np.testing.assert_array_equal(again.predict(X), model.predict(X))
            assert (str(again), again.n_features_in_) == (str(model), 300_000)
        assert len(model.explain(X[:200])) == 200
        assert tracemalloc.get_traced_memory()[1] < 300e6
    finally:
        tracemalloc.stop()


def test_the_explanation_prints_the_shared_or_the_chosen_columns():
    X = sparse.csr_array([[0, 3, 0, 1, 0], [9, 0, 0, 0, 9]])
    model, row = hr.KNNClassifier(1, 1, **PLAIN).fit(X, ["a", "b"]), [[0, 2, 5, 0, 0]]
    lines = [line.split() for line in str(model.explain(row)).splitlines()[2:]]
    assert [line[-3:] for line in lines] == [
        ["x1", "x2", "x3"],
        ["2", "5", "0"],
        ["3", "0", "1"],
        ["14%", "71%", "14%"],
    ]
    found = json.loads(json.dumps(model.explain(row, columns=[4, "x1"]).to_dict()))
    assert (found["columns"], found["values"]) == (["x4", "x1"], {"x1": 2, "x2": 5})
    with pytest.raises(hr.HedgerowError, match="no column 'x5'"):
        model.explain(row, columns=["x5"])


def test_what_cannot_work_is_refused_by_name(tmp_path, capsys):
    X, y = texts(60)
    model = hr.KNNClassifier(3).fit(X, y)
    for message, call in {
        "not p=3": lambda: hr.KNNClassifier(p=3).fit(X, y),
        "kinds is not supported": lambda: hr.KNNClassifier(kinds={0: "category"}).fit(X, y),
        "missing is not supported": lambda: hr.KNNClassifier(missing=[-1]).fit(X, y),
        "y must be an array": lambda: hr.KNNClassifier().fit(X, "x0"),
        "NaN": lambda: hr.KNNClassifier().fit(X * np.nan, y),
        "limit is 5,000,000": lambda: hr.KNNClassifier().fit(sparse.eye(60, 10**9), y),
        "X has 5 features": lambda: model.predict(X[:, :5]),
        "named columns": lambda: model.predict({"x0": 1}),
        "similar is not supported": lambda: model.similar({"x0": 1}),
        "plot_neighbors is not supported": lambda: model.plot_neighbors(X),
        "cross_val_score": lambda: hr.evaluate(hr.KNNClassifier(), X, y),
        "evaluate is not supported": lambda: hr.evaluate(model, X, y, cv=None),
        "drift is not supported": lambda: hr.drift(model, X),
        "report is not supported": lambda: hr.write_report(model, tmp_path / "page.html"),
    }.items():
        with pytest.raises(hr.HedgerowError, match=message):
            call()
    model.save(path := str(tmp_path / "model"))
    (data := tmp_path / "rows.csv").write_text("x0,y\n1,1\n2,0\n3,1\n4,0\n")
    assert run(["show", path]) == run(["show", path, "--json"]) == 0
    for command, *options in ["predict"], ["explain", "--row", "1"], ["evaluate", "--folds", "2"]:
        capsys.readouterr()
        assert run([command, path, str(data), *options]) == 1
        assert "sparse matrix" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("cell_columns", 3, 2_000),
        ("cell_columns", 0, -1),
        ("cell_columns", 3, 0),
        ("cell_starts", 1, 10**9),
        ("cell_starts", -1, 10**9),
        ("cell_values", 0, np.nan),
        ("cell_values", 0, 0),
    ],
)
def test_damaged_rows_in_a_model_file_are_refused(name, position, value, tmp_path):
    hr.KNNClassifier(3, 2, "uniform", **PLAIN).fit(*texts(20)).save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for part in good.namelist():
            content = good.read(part)
            if part == f"{name}.npy":
                array = np.load(BytesIO(content))
                array[position] = value
                np.save(stream := BytesIO(), array)
                content = stream.getvalue()
            bad.writestr(part, content)
    with pytest.raises(hr.ModelFileError, match="sparse rows"):
        hr.load(tmp_path / "bad")
