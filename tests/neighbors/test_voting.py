"""Neighbours models against a naive vote."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import mixed

import hedgerow as hr

PLAIN = {"scale": "none", "feature_weights": "none"}


def naive_votes(distances, k, weights):
    last = np.sort(distances)[k - 1]
    votes = (distances < last) + (distances == last) * (k - (distances < last).sum()) / (
        distances == last
    ).sum()
    if weights == "distance":
        votes = votes * (distances == 0) if (distances == 0).any() else votes / distances
    return votes / votes.sum()


def naive_class(distances, y, k, weights):
    votes = naive_votes(distances, k, weights)
    shares = np.array([votes[y == label].sum() for label in np.unique(y)])
    tied = np.unique(y)[shares >= shares.max() - 1e-12]
    return min(tied, key=lambda label: distances[y == label].min()), shares


CASES = {
    "seed": st.integers(0, 10**6),
    "n_rows": st.integers(2, 70),
    "p": st.sampled_from([1, 2, np.inf]),
    "weights": st.sampled_from(["uniform", "distance"]),
}


def small_grid(seed, n_rows):
    random = np.random.default_rng(seed)
    return (
        1.7e9 + random.integers(4, size=(n_rows + 8, random.integers(1, 4))),
        random.integers(3, size=n_rows),
        random,
    )


@given(**CASES)
def test_predictions_equal_naive_in_any_row_order(seed, n_rows, p, weights):
    rows, y, random = small_grid(seed, n_rows)
    X = rows[:n_rows]
    Q = rows[n_rows:]
    k = int(random.integers(1, n_rows + 1))
    numbers = random.normal(size=n_rows)
    order, distances = random.permutation(n_rows), np.linalg.norm(Q[:, None] - X, p, axis=2)
    model, shuffled = (
        hr.KNNClassifier(k, p, weights, **PLAIN).fit(X[rows], y[rows])
        for rows in (slice(None), order)
    )
    labels, shares = zip(
        *(naive_class(row_distances, y, k, weights) for row_distances in distances), strict=True
    )
    assert model.predict(Q).tolist() == shuffled.predict(Q).tolist() == list(labels)
    np.testing.assert_allclose(model.predict_proba(Q), shares, atol=1e-12)
    np.testing.assert_array_equal(model.predict_proba(Q), shuffled.predict_proba(Q))
    means, again = (
        hr.KNNRegressor(k, p, weights, **PLAIN).fit(X[rows], numbers[rows]).predict(Q)
        for rows in (slice(None), order)
    )
    np.testing.assert_allclose(
        means,
        [naive_votes(row_distances, k, weights) @ numbers for row_distances in distances],
        atol=1e-12,
    )
    np.testing.assert_array_equal(means, again)


@given(**CASES)
def test_the_curve_is_leave_one_out(seed, n_rows, p, weights):
    rows, y, _ = small_grid(seed, n_rows)
    X = rows[:n_rows]
    others = [
        (np.delete(np.linalg.norm(X - X[row], p, axis=1), row), np.delete(y, row))
        for row in range(n_rows)
    ]
    classes, numbers = (
        kind("auto", p, weights, **PLAIN).fit(X, y).k_scores_
        for kind in (hr.KNNClassifier, hr.KNNRegressor)
    )
    assert list(classes) == list(range(1, min(n_rows, 41)))
    for k in {1, min(3, len(classes)), len(classes)}:
        assert classes[k] == pytest.approx(
            np.mean([naive_class(*other, k, weights)[0] for other in others] == y)
        )
        means = [
            naive_votes(row_distances, k, weights) @ labels for row_distances, labels in others
        ]
        assert numbers[k] == pytest.approx(np.sqrt(np.mean((means - y) ** 2)), abs=1e-12)


@pytest.mark.parametrize(
    ("scale", "category_distance"), [("standard", 1.5), ("range", 1), ("none", 1)]
)
@pytest.mark.parametrize("p", [1, 2, 3])
def test_mixed_columns_and_missing_values(scale, category_distance, p):
    table, new = mixed(200).drop(columns="day"), mixed(30, 1)
    new.loc[0, "colour"] = "never seen"
    total = np.zeros((len(new), len(table)))
    for name, weight in (("size", 4), ("count", 1), ("colour", 0.5)):
        if name == "colour":
            steps = category_distance * (
                new[name].fillna("missing").to_numpy()[:, None]
                != table[name].fillna("missing").to_numpy()
            )
        else:
            unit = {
                "standard": table[name].std(ddof=0),
                "range": table[name].max() - table[name].min(),
                "none": 1,
            }[scale]
            steps = (
                np.abs(
                    np.subtract.outer(
                        *(
                            rows[name].fillna(table[name].median()).to_numpy()
                            for rows in (new, table)
                        )
                    )
                )
                / unit
            )
        total += weight * steps**p
    model = hr.KNNClassifier(5, p, "uniform", scale, {"size": 4, "colour": 0.5, "shop": 0}).fit(
        table, "y"
    )
    distances, rows = model.kneighbors(new.drop(columns="shop"))
    np.testing.assert_allclose(distances, np.sort(total ** (1 / p))[:, :5], rtol=1e-10)
    np.testing.assert_allclose(np.take_along_axis(total, rows, 1), distances**p, rtol=1e-10)


def test_row_numbers_count_rows_without_a_label():
    model = hr.KNNClassifier(1).fit([[0], [1], [2]], [None, "a", "b"])
    assert model.kneighbors([[2]], 2)[1].tolist() == [[2, 1]]


@pytest.mark.parametrize("n_rows", [300, 4_000])
def test_tuning_ignores_row_order_and_threads(n_rows):
    table = mixed(n_rows)
    one = hr.KNNClassifier(n_jobs=1).fit(table, "y")
    other = hr.KNNClassifier(n_jobs=3).fit(table.sample(frac=1, random_state=0), "y")
    assert str(one) == str(other)
    np.testing.assert_array_equal(
        one.predict_proba(mixed(99, 1)), other.predict_proba(mixed(99, 1))
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [("k", 3), ("p", 1.5), ("weights", "uniform"), ("weights", "distance"), ("scale", "none")],
)
def test_a_given_setting_is_obeyed(name, value):
    model = hr.KNNClassifier(**{name: value}).fit(mixed(), "y")
    assert getattr(model, f"{name}_") == value
    assert str(model).count("[auto]") == 4


@pytest.mark.parametrize("kind", [hr.KNNClassifier, hr.KNNRegressor])
def test_irrelevant_columns_are_weighed_down(kind):
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (1_200, 14)))
    y = X[0] + X[1] > 0 if kind is hr.KNNClassifier else X[0] + np.sin(3 * X[1])
    plain = {"adjust": False} if kind is hr.KNNRegressor else {}
    tuned, even = (
        kind(feature_weights=weights, **plain).fit(X[:700], y[:700]) for weights in ("auto", "none")
    )
    assert tuned.score(X[700:], y[700:]) > even.score(X[700:], y[700:]) + 0.04
    assert tuned.feature_weights_[2:].max() < tuned.feature_weights_[:2].min()


def test_ties_beyond_one_chunk_of_results(monkeypatch):
    monkeypatch.setattr("hedgerow.neighbors.search.exact._VALUES_PER_CHUNK", 50)
    table = pd.DataFrame({"a": pd.Categorical(np.arange(300) // 2), "y": np.arange(300) % 4 == 0})
    model = hr.KNNClassifier(5, 2, "uniform", **PLAIN).fit(table, "y")
    np.testing.assert_allclose(model.predict_proba({"a": [-1] * 40}), [[0.75, 0.25]] * 40)
