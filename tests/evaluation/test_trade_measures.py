"""Gini, KS, specificity, the interval for AUC, and cut-offs by recall."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from sklearn import metrics

import hedgerow as hr


def applicants(n_rows, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, n_rows))
    is_bad = random.random(n_rows) < special.expit(1.2 * x + 0.5 * z - 1.5)
    return pd.DataFrame({"x": x, "z": z, "y": np.where(is_bad, "bad", "good")})


@pytest.fixture(scope="module")
def tree():
    return hr.TreeClassifier(max_leaves=9).fit(applicants(3_000), "y")


@pytest.mark.parametrize("model", [hr.TreeClassifier(), hr.KNNClassifier(k=9, weights="distance")])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_measures_match_scikit_learn_and_scipy(model, is_weighted):
    rows = applicants(500)
    weights = np.random.default_rng(1).lognormal(size=500) if is_weighted else None
    result = hr.evaluate(model, rows, "y", cv=3, sample_weight=weights)
    held_out = result.out_of_fold.to_pandas()
    is_bad = rows.y == "bad"
    auc = metrics.roc_auc_score(is_bad, held_out.p_bad, sample_weight=weights)
    false, true, _ = metrics.roc_curve(is_bad, held_out.p_bad, sample_weight=weights)
    passed = metrics.recall_score(
        rows.y, held_out.prediction, pos_label="good", sample_weight=weights
    )
    assert result.gini == pytest.approx(2 * auc - 1)
    assert result.ks == pytest.approx(np.abs(true - false).max())
    assert result.specificity == pytest.approx(passed)
    if not is_weighted:
        by_scipy = stats.ks_2samp(held_out.p_bad[is_bad], held_out.p_bad[~is_bad])
        assert result.ks == pytest.approx(by_scipy.statistic)


def test_the_interval_has_delongs_variance(tree):
    rows = applicants(300, 1)
    scores = tree.predict_proba(rows)[:, 0]
    wins = (1 + np.sign(scores[rows.y == "bad", None] - scores[rows.y == "good"])) / 2
    auc = wins.mean()
    variance = sum(each.var(ddof=1) / len(each) for each in (wins.mean(0), wins.mean(1)))

    def excess(bound):
        return (auc - bound) ** 2 - 1.959964**2 * variance * bound * (1 - bound) / (auc * (1 - auc))

    expected = optimize.brentq(excess, 0, auc), optimize.brentq(excess, auc, 1)
    assert hr.evaluate(tree, rows, "y", cv=None).auc_interval == pytest.approx(expected)


def test_the_interval_covers_the_true_auc(tree):
    rows = applicants(200_000, 1)
    truth = metrics.roc_auc_score(rows.y == "bad", tree.predict_proba(rows)[:, 0])
    samples = (rows[start : start + 200] for start in range(0, len(rows), 200))
    intervals = np.array([hr.evaluate(tree, each, "y", cv=None).auc_interval for each in samples])
    assert 0.93 <= ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() <= 0.97


def test_copies_do_not_narrow_the_interval(tree):
    rows = applicants(300, 1)
    once, four_times = (
        hr.evaluate(tree, each, "y", cv=None) for each in (rows, pd.concat([rows] * 4))
    )
    assert four_times.auc_interval == pytest.approx(once.auc_interval)


def test_a_perfect_ranking_of_few_rows_is_not_certain():
    rows = pd.DataFrame({"x": np.arange(40.0), "y": np.arange(40) >= 30})
    model = hr.C45Classifier().fit(rows, "y")
    result = hr.evaluate(model, rows.assign(x=rows.x - 0.25), "y", cv=None)
    assert result.auc == result.gini == result.ks == result.auc_interval[1] == 1
    assert 0.6 < result.auc_interval[0] < 0.9


def test_they_need_two_classes(tree, penguins):
    result = hr.evaluate(hr.C45Classifier(), penguins, "species", cv=2)
    assert result.gini is result.ks is result.auc_interval is result.specificity is None
    result = hr.evaluate(tree, applicants(99, 1).assign(y="good"), "y", cv=None)
    assert result.gini is result.ks is result.auc_interval is None
    assert result.specificity == result.accuracy


@pytest.mark.parametrize("model", [hr.TreeClassifier(), hr.RuleClassifier(), hr.KNNClassifier()])
@pytest.mark.parametrize("recall", [0.01, 0.6, 0.9])
def test_the_cutoff_is_the_highest_that_reaches_the_recall(model, recall):
    model.fit(applicants(1_000), "y")
    rows = applicants(800, 1)
    weights = np.random.default_rng(2).lognormal(size=800)
    scores = model.predict_proba(rows)[:, 0]
    _, found, thresholds = metrics.roc_curve(
        rows.y == "bad", scores, sample_weight=weights, drop_intermediate=False
    )
    highest = thresholds[np.argmax(found >= recall)]
    policy = model.with_cutoff(recall=recall, X=rows, sample_weight=weights)
    assert policy.cutoff == pytest.approx(highest, abs=1e-6)
    assert ((policy.predict(rows) == "bad") == (scores >= highest - 1e-12)).all()


@pytest.mark.parametrize("model", [hr.TreeClassifier(), hr.ScorecardClassifier()])
def test_the_training_rows_are_the_default(model):
    rows = applicants(1_000)
    model.fit(rows, "y")
    given = model.with_cutoff(recall=0.6, X=rows[["x", "z"]], y=rows.y)
    assert model.with_cutoff(recall=0.6).cutoff == given.cutoff
    assert (given.predict(rows)[rows.y == "bad"] == "bad").mean() >= 0.6
    assert model.with_cutoff(share=0.2).cutoff == model.with_cutoff(share=0.2, X=rows).cutoff


def test_a_recall_out_of_reach_is_refused(tree):
    rows = applicants(500, 1)
    nearest = hr.KNNClassifier(k=1, weights="uniform").fit(applicants(500), "y")
    for model, arguments, message in [
        (tree, {"recall": 60}, "recall must be a number from 0 to 1"),
        (tree, {"recall": 0}, "above 0"),
        (tree, {"recall": 0.5, "share": 0.1}, "one of share= and recall="),
        (tree, {"recall": 0.5, "y": "y"}, "go with recall= and rows X"),
        (tree, {"recall": 0.5, "X": rows.assign(y="good")}, "None of the rows is 'bad'"),
        (nearest, {"recall": 0.5}, "a recall needs rows"),
        (nearest, {"recall": 0.99, "X": rows}, r"No cut-off reaches .* The most is 0\.\d"),
    ]:
        with pytest.raises(hr.HedgerowError, match=message):
            model.with_cutoff(**arguments)


def test_edit_sets_a_recall(tree, cli):
    tree.save("model")
    rows = applicants(500, 1)
    rows.to_csv("new.csv", index=False)
    cli("edit", "model", "new.csv", "--recall", 0.6, "-o", "policy")
    assert hr.load("policy").cutoff == tree.with_cutoff(recall=0.6, X=rows).cutoff
    assert hr.evaluate(hr.load("policy"), rows, "y", cv=None).recall["bad"] >= 0.6
