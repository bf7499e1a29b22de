"""Held-out answers, ranking measures, curves and the verdict."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from tables import awkward, mixed

import hedgerow as hr
from hedgerow.core.weights import weighting_for
from hedgerow.evaluation import ranking
from hedgerow.evaluation.measures import measure_classes, measure_numbers
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.io.text import number_text


def risks(n_rows=2_000, seed=0):
    """A rare class whose rate climbs from 1% to 30% along one column."""
    random = np.random.default_rng(seed)
    grade = random.integers(4, size=n_rows)
    bad = random.random(n_rows) < np.array([0.01, 0.03, 0.1, 0.3])[grade]
    other = random.normal(size=n_rows)
    return pd.DataFrame({"grade": grade, "other": other, "y": np.where(bad, "bad", "good")})


def tied(seed):
    """Scores with anything from one value to no ties, and hits of both kinds."""
    random = np.random.default_rng(seed)
    n_rows = random.integers(2, 300)
    scores = random.choice(random.random(random.choice([1, 2, 5, 1_000])), n_rows)
    return scores, np.append([0.0, 1.0], random.random(n_rows - 2) < scores[2:])


def judged(scores, hits, folds=None, cutoff=0.5, weights=None, **draws):
    """The evaluation of some probabilities of class 1."""
    rows, classes = np.arange(len(hits)), (0, 1)
    outcomes = Outcomes(
        hits.astype(float),
        (scores > cutoff).astype(int),
        np.column_stack([1 - scores, scores]),
        classes,
        "given",
        rows % 5 if folds is None else folds,
        rows,
        len(rows),
        len(rows),
        np.ones(len(rows)) if weights is None else weights,
        np.ones(len(rows)),
        positive=1,
        **draws,
    )
    return measure_classes(outcomes, weighting_for(None, None, classes, np.ones(2)))


def unweighted(scores, hits):
    return ranking.Scored(scores, hits, np.ones(len(hits)))


@pytest.mark.parametrize("spread", [0, 1], ids=["unweighted", "weighted"])
def test_measures_and_curves_equal_scikit_learn_with_ties(spread):
    for scores, hits in map(tied, range(100)):
        weights = np.random.default_rng(0).lognormal(0, spread, len(hits))
        result = judged(scores, hits, weights=weights)
        curves = ranking.curves_of("", result._outcomes.against_rest(1))
        given = {"sample_weight": weights}
        assert [result.auc, result.average_precision, result.brier] == pytest.approx(
            [
                metrics.roc_auc_score(hits, scores, **given),
                metrics.average_precision_score(hits, scores, **given),
                metrics.brier_score_loss(hits, scores, **given),
            ]
        )
        confusion = metrics.confusion_matrix(hits, scores > 0.5, **given)
        np.testing.assert_allclose(result.confusion, confusion / weights.mean())
        assert result.accuracy == pytest.approx(confusion.trace() / confusion.sum())
        rate = np.average(hits, weights=weights)
        assert result.baseline == pytest.approx(max(rate, 1 - rate))
        prior = metrics.log_loss(hits, np.full(len(hits), rate), **given)
        assert result.skill == pytest.approx(1 - metrics.log_loss(hits, scores, **given) / prior)
        roc = metrics.roc_curve(hits, scores, drop_intermediate=False, **given)
        np.testing.assert_allclose(curves.roc, roc[:2], atol=1e-12)
        precision, recall, _ = metrics.precision_recall_curve(hits, scores, **given)
        np.testing.assert_allclose(
            np.array(curves.precision_recall)[:, 1:], [recall[-2::-1], precision[-2::-1]]
        )


def test_gains_share_ties_in_proportion_in_any_row_order():
    for seed in range(100):
        scores, hits = tied(seed)
        gains, order = ranking.gains_table(unweighted(scores, hits)), np.argsort(-scores)
        shuffle = np.random.default_rng(seed).permutation(len(hits))
        assert gains.equals(ranking.gains_table(unweighted(scores[shuffle], hits[shuffle])))
        found = gains.to_pandas()
        assert (len(found), found["rows"].sum()) == (min(10, len(hits)), len(hits))
        assert np.ptp(found["rows"]) <= 1
        shared = pd.Series(hits).groupby(scores).transform("mean").to_numpy()
        tenths = pd.DataFrame({"hits": shared[order], "score": scores[order]}).groupby(
            found["tenth"].repeat(found["rows"]).to_numpy()
        )
        expected = {
            "positives": tenths["hits"].sum(),
            "lift": tenths["hits"].mean() / hits.mean(),
            "gain": tenths["hits"].sum().cumsum() / hits.sum(),
            "min_probability": tenths["score"].min(),
            "mean_probability": tenths["score"].mean(),
        }
        for name, column in expected.items():
            np.testing.assert_allclose(found[name], column, atol=1e-9)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_out_of_fold_is_in_the_tables_order(n_classes):
    table, folds = mixed(300, n_classes=n_classes), np.arange(300) % 3
    table["y"] = pd.Categorical(table["y"], sorted(set(table["y"]), reverse=True))
    table.loc[[0, 7, 299], "y"] = None
    model = hr.KNNClassifier(5, p=2, weights="distance", scale="standard", feature_weights="none")
    result, known = hr.evaluate(model, table, "y", cv=folds), table["y"].notna()
    found, y = result.out_of_fold.to_pandas(), table["y"][known].to_numpy(object)
    names = [f"p_class {code}" for code in range(n_classes)]
    assert list(found) == ["prediction", *names, "fold"]
    assert found[~known].isna().all(axis=None)
    np.testing.assert_array_equal(found["fold"][known], folds[known])
    X, cv = table[known].drop(columns="y"), PredefinedSplit(folds[known])
    shares = cross_val_predict(model, X, y, cv=cv, method="predict_proba")
    np.testing.assert_allclose(found[names][known], shares)
    assert (found["prediction"][known] == y).mean() == result.accuracy
    errors = ((shares - pd.get_dummies(y).to_numpy()) ** 2).sum(axis=1).mean()
    assert result.brier == pytest.approx(errors / (2 if n_classes == 2 else 1))
    assert len(json.dumps(result.to_dict())) < 1_500


def test_out_of_fold_is_null_for_the_first_period_and_for_training_rows():
    table = risks(300).assign(day=np.arange(300)[::-1])
    found = hr.evaluate(hr.KNNRegressor(3), table, "other", time="day", cv=2).out_of_fold
    assert found.column_names == ["prediction", "fold"]
    assert found["fold"].to_pylist() == [2] * 100 + [1] * 100 + [None] * 100
    model = hr.KNNClassifier(3).fit(table[:200], "y")
    with pytest.warns(hr.Notice, match="trained on"):
        found = hr.evaluate(model, table, "y", cv=None).out_of_fold
    assert found["prediction"].to_pylist() == [None] * 200 + list(model.predict(table[200:]))


def test_verdicts():
    random = np.random.default_rng(0)
    rates = random.choice([0.01, 0.03, 0.1, 0.3], 2_000)
    hits, noise = random.random(2_000) < rates, random.permutation(rates)
    sharp = np.where(hits, 0.9, 0.1)
    cases = [
        (judged(sharp, hits), "accuracy", None, "clearly better than the baseline by accuracy."),
        (judged(rates, hits), "AUC", None, "ranks well, but rarely changes the label"),
        (judged(rates, hits, cutoff=0.2), "AUC", "accuracy", "It is clearly worse by accuracy."),
        (judged(rates + 0.4, hits), None, "accuracy", "though it ranks above chance"),
        (judged(rates, hits, np.arange(2_000)), "log-loss", None, "baseline by log-loss"),
        (judged(noise, hits), None, "log-loss", "clearly worse by log-loss"),
        (judged(np.full(2_000, 0.11), hits), None, None, "no skill"),
    ]
    for result, better_by, worse_by, words in cases:
        assert (result.better_by, result.worse_by) == (better_by, worse_by)
        assert result.beats_baseline == bool(better_by)
        assert words in result.verdict


def test_verdicts_on_numbers():
    truth, rows = np.random.default_rng(0).normal(3e5, 5e4, 200), np.arange(200)
    left_out = (truth.sum() - truth) / 199
    for said, words in [
        (truth + 28_013, "clearly better than the baseline by RMSE"),
        (truth[::-1], "clearly worse by RMSE"),
        (left_out, "no skill"),
    ]:
        ones = np.ones(200)
        outcomes = Outcomes(truth, rows, said[:, None], (), "", rows, rows, 200, 200, ones, ones)
        result = measure_numbers(outcomes)
        assert words in result.verdict
        assert "e+" not in str(result)


def test_a_prior_for_each_fold_is_not_skill_at_ranking():
    folds = np.arange(3_000) // 1_000
    rates = np.array([0.02, 0.1, 0.3])[folds]
    result = judged(rates, np.random.default_rng(0).random(3_000) < rates, folds)
    assert result.auc > 0.7
    assert not result.ranks_above_chance


@pytest.mark.parametrize("draws", [None, "groups", "originals"])
def test_scores_that_owe_nothing_to_the_labels_show_no_skill(draws):
    """A small leaf often has no positives by chance, and repeating its rows adds no evidence."""
    n_fooled = 0
    for seed in range(300):
        random = np.random.default_rng(seed)
        rows = np.arange(400).repeat(10 if draws else 1)
        leaf = random.choice([0.001, 0.4])
        scores = np.where(random.random(400) < random.choice([0.01, 0.05, 0.5]), leaf, 0.05)
        hits = random.random(400) < 0.05
        given = {draws: rows} if draws else {}
        n_fooled += judged(scores[rows], hits[rows], rows % 5, **given).beats_baseline
    assert n_fooled <= 3


def test_charts(tmp_path):
    two = hr.evaluate(hr.KNNClassifier(50), risks(), "y", cv=3)
    assert (two.positive, two.better_by) == ("bad", "AUC")
    assert [text.get_text() for text in two.plot().axes[0].get_legend().texts] == [" bad"]
    many = hr.evaluate(hr.C45Classifier(), *awkward(), cv=2)
    assert len(many.plot(tmp_path / "many.svg").axes[0].get_legend().texts) == 7
    numbers = hr.evaluate(hr.KNNRegressor(5), risks(200), "other", cv=2)
    assert len(numbers.plot(tmp_path / "numbers.png").axes[0].collections[0].get_offsets()) == 200
    assert (many.positive, many.average_precision) == (None, None)
    for result in (many, numbers):
        with pytest.raises(hr.HedgerowError, match="two classes"):
            result.gains()


def test_rows_of_one_class_have_no_curves(tmp_path):
    model, good = hr.KNNClassifier(5).fit(risks(300), "y"), risks(100, 1).query("y == 'good'")
    result = hr.evaluate(model, good, "y", cv=None)
    assert (result.auc, result.average_precision, result.skill) == (None, None, None)
    assert not result.beats_baseline
    for method in (result.gains, result.plot):
        with pytest.raises(hr.DataError, match="need"):
            method()
    hr.write_report(model, tmp_path / "page.html", good)
    assert "Gains" not in (tmp_path / "page.html").read_text()


def test_the_command_line_and_the_report(cli, tmp_path):
    risks(600).to_csv("old.csv", index=False)
    risks(600, 1).to_csv("new.csv", index=False)
    cli("train", "old.csv", "-t", "y", "-m", "knn", "-k", 30, "-o", "model")
    assert "Gains and lift for bad" in cli("evaluate", "model", "new.csv", "--gains").out
    record = json.loads(
        cli("evaluate", "model", "new.csv", "--gains", "--json", "-o", "curves.svg").out
    )
    assert record["gains"][-1]["gain"] == 1
    assert "<svg" in (tmp_path / "curves.svg").read_text()
    assert ".svg" in cli("evaluate", "model", "new.csv", "-o", "curves.txt", fails=True).err
    cli("report", "model", "new.csv", "-o", "page.html")
    assert (tmp_path / "page.html").read_text().count("Gains and lift for bad") == 1
    cli("predict", "model", "new.csv", "-o", "scored.parquet")
    held_out = hr.evaluate(hr.load("model"), hr.read_table("new.csv"), "y", cv=None).out_of_fold
    held_out = held_out.drop_columns("fold")
    assert pq.read_table("scored.parquet", columns=held_out.column_names).equals(held_out)
    compared = cli("compare", "old.csv", "-t", "y", "--folds", 2, "--class-weight", "balanced").out
    assert max(map(len, compared.splitlines())) <= 120


def test_number_text():
    values = [28_013.4, -1_234_567.8, 999.96, 12.3456, 100, 0.5, 0.000012346, -0.0, 1e20, np.nan]
    assert list(map(number_text, values)) == [
        "28,013", "-1,234,568", "1,000", "12.35", "100", "0.5", "0.00001235", "0", "1e+20", "nan",
    ]  # fmt: skip
    for value in 10 ** np.random.default_rng(0).uniform(-9, 15, 500):
        assert "e" not in number_text(value)
        assert float(number_text(value).replace(",", "")) == pytest.approx(value, rel=5e-4, abs=0)
