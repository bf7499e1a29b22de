"""Tuning leaves the plain settings only for a clear gain."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hedgerow as hr


def has_plain_distance(model):
    return (model.p_, model.scale_) == (2, "standard") and set(model.feature_weights_) == {1}


def test_four_rows_keep_both_columns_and_equal_votes():
    model = hr.KNNClassifier(3).fit([[1, 1], [1, 0], [0, 0], [0, 1]], ["a", "a", "b", "b"])
    assert has_plain_distance(model)
    np.testing.assert_allclose(model.predict_proba([[1, 0.4]]), [[2 / 3, 1 / 3]])


@pytest.mark.parametrize("seed", range(20))
def test_a_handful_of_rows_gives_the_textbook_answers(seed):
    random = np.random.default_rng(seed)
    n_rows = 4 + seed % 2
    X, new = random.normal(size=(n_rows, 2)), random.normal(size=(10, 2))
    labels = X[:, 0] > np.median(X[:, 0])
    textbook = make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(X, labels)
    found = hr.KNNClassifier(3).fit(X, labels).predict_proba(new)
    np.testing.assert_allclose(found, textbook.predict_proba(new))
    textbook = make_pipeline(StandardScaler(), KNeighborsRegressor(3)).fit(X, X[:, 0])
    found = hr.KNNRegressor(3).fit(X, X[:, 0]).predict(new)
    np.testing.assert_allclose(found, textbook.predict(new))
    assert has_plain_distance(hr.KNNClassifier().fit(X, labels))


def test_noise_seldom_changes_the_distance():
    tables = np.random.default_rng(0).normal(size=(30, 30, 4))
    models = [hr.KNNClassifier().fit(X, np.arange(30) % 2) for X in tables]
    assert sum(map(has_plain_distance, models)) >= 22


def test_a_clear_gain_changes_the_weights_and_the_votes():
    X = np.random.default_rng(0).normal(size=(100, 5))
    weights = hr.KNNClassifier(3).fit(X, X[:, 0] > 0).feature_weights_
    assert weights[0] > 2 * max(weights[1:])
    assert hr.KNNRegressor(20).fit(X[:, :1], X[:, 0] ** 2).weights_ == "distance"
