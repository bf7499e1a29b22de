"""Scores against scikit-learn's, and their honesty."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from tables import CLASSIFIERS, ESTIMATORS, MULTICLASS, mixed, n_classes_for

import hedgerow as hr


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_figures_equal_scikit_learn(kind):
    table, folds = mixed(400, n_classes=n_classes_for(kind)), np.arange(400) % 4
    y = table.pop("y").to_numpy(object)
    result = hr.evaluate(kind(), table, y, cv=folds)
    said, shares = (
        cross_val_predict(kind(), table, y, cv=PredefinedSplit(folds), method=name)
        for name in ("predict", "predict_proba")
    )
    assert result.accuracy == pytest.approx(metrics.accuracy_score(y, said))
    assert result.interval == pytest.approx(
        binomtest(int((said == y).sum()), len(y)).proportion_ci(method="wilson")
    )
    assert result.baseline == np.unique(y, return_counts=True)[1].max() / len(y)
    np.testing.assert_array_equal(result.confusion, metrics.confusion_matrix(y, said))
    np.testing.assert_allclose(
        [list(result.precision.values()), list(result.recall.values())],
        metrics.precision_recall_fscore_support(y, said)[:2],
    )
    scores = shares if kind in MULTICLASS else shares[:, 1]
    assert result.auc == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovr"))
    assert result.log_loss == pytest.approx(
        -np.log(shares[y[:, None] == np.unique(y)].clip(1e-6)).mean()
    )
    assert result.beats_baseline


def test_regression_figures(penguins):
    table = penguins.to_pandas().query("body_mass_g != 'NA'")
    y, folds = table.pop("body_mass_g").astype(float), np.arange(len(table)) % 3
    result = hr.evaluate(hr.KNNRegressor(), table, y, cv=folds)
    said = cross_val_predict(hr.KNNRegressor(), table, y, cv=PredefinedSplit(folds))
    expected = [
        measure(y, said)
        for measure in (
            metrics.mean_absolute_error,
            metrics.root_mean_squared_error,
            metrics.r2_score,
        )
    ]
    assert [result.mae, result.rmse, result.r2] == pytest.approx(expected)
    assert result.beats_baseline


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_shuffled_labels_seldom_show_skill(kind):
    """A shuffle leaves a real pattern about one time in fifty."""
    n_fooled = 0
    for seed in range(8):
        table = mixed(240, seed, n_classes=min(2 + seed % 2, n_classes_for(kind)))
        y = np.random.default_rng(seed).permutation(table.pop("y").str[-1].astype(int))
        result = hr.evaluate(kind(), table, y, cv=5)
        n_fooled += result.beats_baseline
        assert ("no better than the baseline" in str(result)) != result.beats_baseline
    assert n_fooled <= 1


def test_groups_are_held_out_whole():
    people = mixed(120, noise=1).assign(person=[f"p{number}" for number in range(120)])
    visits = people.loc[people.index.repeat(6)]
    visits = visits.assign(size=visits["size"].fillna(0) + np.arange(720) * 1e-6)  # not copies
    assert hr.evaluate(hr.KNNClassifier(1), visits, "y").accuracy > 0.95
    by_person = hr.evaluate(hr.KNNClassifier(1), visits, "y", groups="person")
    assert not by_person.beats_baseline
    assert by_person.interval[1] - by_person.interval[0] > 0.12  # as for 120 rows, not 720


def test_time_never_looks_ahead():
    day = np.random.default_rng(0).permutation(600)
    table = {"day": day, "y": day // 100 % 2}
    assert hr.evaluate(hr.C45Classifier(), table, "y").accuracy > 0.95
    result = hr.evaluate(hr.C45Classifier(), table, "y", time="day", cv=5)
    assert (result.accuracy, result.n_rows) == (0, 500)


def test_a_class_that_a_fold_lacks():
    table = mixed(60)
    table.loc[0, "y"] = "alone"
    result = hr.evaluate(
        hr.TreeClassifier(costs={("alone", "class 0"): 5}, class_weight={"alone": 2}), table, "y"
    )
    assert (result.recall["alone"], result.confusion.sum()) == (0, 60)


def test_a_fitted_model_on_new_rows_and_on_its_own():
    model, new = hr.C45Classifier().fit(mixed(), "y"), mixed(100, 1)
    new.loc[0, "y"] = "brand new"
    result = hr.evaluate(model, new, "y", cv=None)
    assert (result.accuracy, result.classes[-1]) == (
        np.mean(model.predict(new) == new["y"]),
        "(other)",
    )
    with pytest.warns(hr.Notice, match="flatters"):
        hr.evaluate(model, mixed(), "y", cv=None)
