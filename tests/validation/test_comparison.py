"""Comparing hedgerow's models with each other and with scikit-learn's."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

import hedgerow as hr


def table(n_rows=600, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, n_rows))
    y = np.where(random.random(n_rows) < special.expit(a + b - 1), "bad", "good")
    return pd.DataFrame({"a": a, "b": b, "y": y})


def folds_of(result):
    return PredefinedSplit(result.out_of_fold["fold"].to_numpy())


@pytest.mark.parametrize("folds", [{}, {"groups": np.arange(600) // 3}])
def test_a_challenger_gets_the_same_folds_and_weights(folds):
    rows = table()
    rows["y"] = pd.Categorical(rows.y, ["good", "bad"])
    weights = np.random.default_rng(1).lognormal(size=600)
    weights /= weights.mean()
    logit = make_pipeline(StandardScaler(), LogisticRegression(C=1e9, tol=1e-10))
    models = {"tree": hr.TreeClassifier(), "logit": logit}
    found = hr.compare(models, rows, "y", cv=4, sample_weight=weights, **folds)
    alone = hr.evaluate(models["tree"], rows, "y", cv=4, sample_weight=weights, **folds)
    assert found.results["tree"].out_of_fold.equals(alone.out_of_fold)
    expected = cross_val_predict(
        logit,
        rows[["a", "b"]],
        rows.y.astype(str),
        cv=folds_of(alone),
        method="predict_proba",
        params={"logisticregression__sample_weight": weights},
    )[:, 0]
    np.testing.assert_allclose(found.results["logit"].out_of_fold["p_bad"], expected, atol=1e-6)
    auc = metrics.roc_auc_score(rows.y == "bad", expected, sample_weight=weights)
    assert found.scores["logit"] == pytest.approx(auc, abs=1e-4)
    assert not hasattr(logit[-1], "coef_")


def test_a_raw_table_suits_any_estimator():
    models = {
        "tree": hr.TreeClassifier(),
        "boosting": HistGradientBoostingClassifier(max_iter=20, max_depth=3),
        "logit": make_pipeline(StandardScaler(), LogisticRegression()),
        "guess": DummyClassifier(),
    }
    found = hr.compare(models, hr.load_example("loans"), "status", cv=2)
    assert min(found.scores[name] for name in ("tree", "boosting", "logit")) > 0.65
    assert all(each.is_clear for each in found.differences if each.worse == "guess")
    assert found.verdict in " ".join(str(found).split())


def test_a_pipeline_that_picks_its_columns_gets_the_table_as_it_is():
    rows = table().assign(kind=lambda rows: np.where(rows.b > 0, "high", "low"))
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    models = {"own": make_pipeline(columns, LogisticRegression()), "guess": DummyClassifier()}
    result = hr.compare(models, rows, "y", cv=3).results["own"]
    expected = cross_val_predict(models["own"], rows.drop(columns="y"), rows.y, cv=folds_of(result))
    assert result.out_of_fold["prediction"].to_pylist() == expected.tolist()


def test_a_challenger_lacks_the_columns_that_our_model_ignores():
    rows = table().assign(leak=lambda rows: (rows.y == "bad") + rows.a / 100)
    models = {"logit": LogisticRegression(), "tree": hr.TreeClassifier(kinds={"leak": "ignore"})}
    assert hr.compare(models, rows, "y", cv=2).scores["logit"] < 0.9


def test_rates_are_scored_by_deviance():
    random = np.random.default_rng(0)
    rows = table().assign(years=random.uniform(0.1, 2, 600))
    rows["y"] = random.poisson(rows.years * np.exp(rows.a / 2))
    glm = PoissonRegressor(alpha=0, tol=1e-10)
    tree = hr.TreeRegressor(loss="poisson").fit(rows, "y", exposure="years")
    found = hr.compare({"tree": tree, "glm": glm}, rows, "y", cv=3)
    rates = rows.y / rows.years
    folds = folds_of(found.results["tree"])
    expected = cross_val_predict(
        glm, rows[["a", "b"]], rates, cv=folds, params={"sample_weight": rows.years}
    )
    deviance = metrics.mean_poisson_deviance(rates, expected, sample_weight=rows.years)
    assert found.scores == pytest.approx({"glm": deviance, "tree": found.results["tree"].deviance})
    assert (found.measure, found.best) == ("deviance", "glm")


@pytest.mark.parametrize("seed", range(8))
def test_clear_differences_in_auc_agree_with_delong(seed):
    rows = table(seed=seed)
    one_column = make_column_transformer(("passthrough", ["a"]))
    models = {"both": LogisticRegression(), "one": make_pipeline(one_column, LogisticRegression())}
    found = hr.compare(models, rows[:250], "y", cv=3)
    is_bad = (rows.y[:250] == "bad").to_numpy()
    both, one = (each.out_of_fold["p_bad"].to_numpy() for each in found.results.values())
    gaps = (
        np.sign(both[is_bad, None] - both[~is_bad]) - np.sign(one[is_bad, None] - one[~is_bad])
    ) / 2
    z = abs(gaps.mean()) / np.sqrt(
        sum(gaps.mean(axis).var() / gaps.shape[1 - axis] for axis in (0, 1))
    )
    (difference,) = found.differences
    assert difference.amount == pytest.approx(abs(gaps.mean()))
    assert difference.is_clear == (z / np.sqrt(1 + z**2 / 250) > 3)


def test_equal_models_do_not_differ_clearly():
    rows = table().eval("y = a + b")
    models = {name: hr.TreeRegressor(kinds={name: "ignore"}) for name in "ab"}
    found = hr.compare(
        models | {"same": models["a"], "line": hr.LinearTreeRegressor()}, rows, "y", cv=3
    )
    assert {each.better for each in found.differences if each.is_clear} == {"line"}
    assert found.scores["a"] == found.scores["same"] == pytest.approx(found.results["a"].rmse)


def test_bad_rivals_are_refused_by_name():
    tree = hr.TreeClassifier()
    for rival, arguments, message in [
        (SVC(), {}, "'rival' cannot be scored. SVC has no predict_proba"),
        (LogisticRegression(C=-1), {}, "'rival' cannot be scored. It failed with InvalidParameter"),
        (KNeighborsClassifier(), {"sample_weight": np.arange(600) + 0.5}, "'rival'.*sample_weight"),
        (LogisticRegression, {}, "is not a scikit-learn classifier or regressor"),
        (StandardScaler(), {}, "is not a scikit-learn classifier or regressor"),
        (LinearRegression(), {}, "'tree' predicts classes and 'rival' predicts numbers"),
        (hr.C45Classifier(missing=["bad"]), {}, "cannot share folds"),
        (DummyClassifier(), {"cv": None}, "cv cannot be None"),
    ]:
        with pytest.raises(hr.HedgerowError, match=message):
            hr.compare({"tree": tree, "rival": rival}, table(), "y", **{"cv": 2} | arguments)
    with pytest.raises(hr.HedgerowError, match="a dict of two or more"):
        hr.compare([tree, tree], table(), "y")


def test_the_command_has_a_boosting_reference(cli):
    rows = table().assign(years=0.5)
    rows.to_csv("rows.csv", index=False)
    options = "-t", "y", "--folds", 2, "--jobs", 1, "--json"
    found = json.loads(cli("compare", "rows.csv", *options, "--cost", "bad:good=5").out)
    assert found["boosting"]["score"] == pytest.approx(found["boosting"]["auc"])
    assert found["boosting"]["recall"]["bad"] > 0.7
    assert "id3" in found["scorecard"]["clearly_better_than"]
    rows.assign(y=np.exp(rows.a).round()).to_csv("rows.csv", index=False)
    rates = "--loss", "poisson", "--exposure", "years"
    found = json.loads(cli("compare", "rows.csv", *options, *rates).out)
    assert list(found) == ["tree", "scorecard", "boosting"]
    assert found["boosting"]["deviance"] < found["boosting"]["baseline_deviance"]


def test_boosted_trees_split_a_large_tables_categories_themselves():
    random = np.random.default_rng(0)
    shop, x = random.integers(40, size=44_000), random.normal(size=44_000)
    y = x + np.sin(shop) + random.normal(size=len(x)) > 0
    X = pd.DataFrame({"shop": pd.Categorical(np.char.add("s", shop.astype(str))), "x": x})
    folds = np.arange(len(y)) % 2
    boosting = HistGradientBoostingClassifier(max_iter=3, max_leaf_nodes=4, early_stopping=False)
    found = hr.compare({"boosting": boosting, "tree": hr.TreeClassifier()}, X, y, cv=folds)
    own = cross_val_predict(boosting, X, y, cv=PredefinedSplit(folds), method="predict_proba")
    assert found.results["boosting"].log_loss == pytest.approx(metrics.log_loss(y, own))
