"""The validator's sections of the report, and their findings on the first screen."""

import re

import numpy as np
import pandas as pd
import pytest
from reading import opening, rows_of, section, text_of
from sklearn.metrics import roc_auc_score

import hedgerow as hr
from hedgerow.codebook import Hints
from hedgerow.evaluation.grouping import read_grouping
from hedgerow.report.groups import groups_of

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")


def loans(seed, n_rows=3_000, in_west=0.0, everywhere=0.0):
    """Risk rises with debt and with lateness, and by the amounts given."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "debt": random.uniform(0, 100, n_rows).round(3),
            "late": random.integers(2, size=n_rows),
            "region": random.choice(["north", "south", "west"], n_rows),
        }
    )
    chance = 0.05 + 0.3 * (table["debt"] > 70) + 0.15 * table["late"]
    chance += everywhere + in_west * (table["region"] == "west")
    return table.assign(y=np.where(random.random(n_rows) < chance, "bad", "good"))


@pytest.fixture(scope="module")
def card():
    model = hr.ScorecardClassifier(kinds={"region": "ignore"}, cutoff=0.3)
    return model.fit(loans(0), "y")


def test_groups_are_scored_and_a_mispredicted_one_is_on_the_first_screen(card, report):
    new = loans(1, in_west=0.15)
    page = report(card, new, by="region", labels={"region": "Area"})
    new["p"] = card.predict_proba(new)[:, 0]
    rows = rows_of(section(page, "groups"))
    for row, (name, own) in zip(rows, new.groupby("region"), strict=True):
        is_bad = own["y"] == "bad"
        figures = [f"{len(own):,}", f"{is_bad.mean():.1%}", f"{own['p'].mean():.1%}"]
        assert row[:5] == [name, *figures, f"{roc_auc_score(is_bad, own['p']):.3f}"]
        assert row[-1] == ("predicted too low" if name == "west" else "")
    assert f"clearly off where Area is west: it predicts {rows[2][3]}" in opening(page)[2]
    assert "found nothing" in opening(report(card, loans(1), by="region"))[2]


@pytest.mark.parametrize("loss", ["classes", "squared", "poisson", "gamma"])
def test_groups_of_a_right_model_seldom_raise_an_alarm(loss):
    def table(seed, n_rows):
        random = np.random.default_rng(seed)
        x = random.integers(2, size=n_rows)
        mean = 0.1 + 0.1 * x
        draws = {
            "classes": random.random(n_rows) < mean,
            "squared": random.normal(mean),
            "poisson": random.poisson(mean),
            "gamma": random.gamma(0.5, mean),
        }
        return pd.DataFrame({"x": x + random.random(n_rows) / 2, "y": draws[loss]})

    model = hr.ScorecardClassifier() if loss == "classes" else hr.ScorecardRegressor(loss=loss)
    model.fit(table(0, 40_000), "y")
    alarms = 0
    for seed in range(1, 41):
        new = table(seed, 2_400)
        grouping = read_grouping(new, np.arange(len(new)) % 20, None, Hints())
        result = hr.evaluate(model, new, "y", cv=None)
        alarms += bool(groups_of(model.card_, result, grouping).mispredicted)
    assert alarms <= 2


def test_class_weights_do_not_make_groups_look_mispredicted(report):
    model = hr.ScorecardClassifier(class_weight="balanced").fit(loans(0), "y")
    page = report(model, loans(1), by="region")
    assert "clearly off" not in opening(page)[2]
    assert "are not tested" in section(page, "groups")


def test_a_later_cut_off_does_not_make_the_two_verdicts_differ(report):
    model = hr.ScorecardClassifier().fit(loans(0), "y")
    model.scorecard_ = hr.evaluate(model, loans(0), "y", cv=2).scorecard()
    policy, new = model.with_cutoff(0.2), loans(1)
    assert "verdicts differ" not in report(policy, new)
    assert "verdicts differ" in report(policy, new.assign(y=new["y"].to_numpy()[::-1]))


def test_groups_of_the_training_rows_are_cross_validated(card, report):
    scores = hr.evaluate(card, loans(0), "y", by="region").group_scores
    rows = rows_of(section(report(card, loans(0), by="region"), "groups"))
    assert rows == [row[:-1] for row in scores.text_rows()[1:]]


def test_the_training_rows_add_boosting_and_stability(card, report):
    page = report(card, loans(1), training=loans(0), by="region", labels={"debt": "Debt"})
    _, how_well, worries = opening(page)
    assert f"model's {hr.evaluate(card, loans(0), 'y').auc:.3f}." in how_well
    assert "found nothing" in worries
    assert hr.stability(card, loans(0), "y").verdict in section(page, "stability")
    assert ["Debt", "yes", "100%"] in rows_of(section(page, "stability"))
    assert not section(page, "absent")
    absent = text_of(section(report(card), "absent"))
    assert all(words in absent for words in ("Drift", "--by", "--training"))


def test_a_clear_loss_to_boosting_and_an_unstable_model_are_worries(report):
    old = loans(0, 600)
    rows = old.drop(columns="y"), old["y"].to_numpy()
    page = report(hr.KNNClassifier(1).fit(*rows), training=rows)
    assert "Boosting is clearly better" in opening(page)[2]
    assert "It depends much on which rows trained it" in opening(page)[2]


def test_drifted_outcomes_are_a_warning_though_no_column_has_moved(card, report):
    page = report(card, loans(1, everywhere=0.15))
    assert "outcomes have moved away" in opening(page)[2]
    assert 'class="verdict warning">No column has drifted' in section(page, "drift")
    assert "have not clearly moved" in section(report(card, loans(1)), "drift")


def test_a_saved_model_warns_of_a_leak_that_it_uses(report, tmp_path):
    table = loans(0).assign(collected=lambda table: table["y"] == "bad")
    hr.TreeClassifier().fit(table, "y").save(tmp_path / "model")
    model = hr.load(tmp_path / "model")
    assert [name for name in table.columns[:3] if model.codebook_[name].may_leak] == []
    assert opening(report(model))[2].startswith("'collected' alone predicts the target")
    assert "leak" not in opening(report(model.merge(model.tree_.root)))[2]


def test_the_commonest_reasons_are_those_of_the_flagged_rows(card, report):
    new = loans(1).drop(columns="y")
    reasons = card.reasons(new[card.predict(new) == "bad"]).to_pandas().astype(object)
    rows = rows_of(section(report(card, new), "reasons"))
    assert {row[0] for row in rows} == set(reasons.stack().dropna())
    for text, first, anywhere in rows:
        assert anywhere == f"{(reasons == text).any(axis=1).mean():.1%}"
        assert first == f"{(reasons['reason_1'] == text).mean():.1%}"


def test_a_cut_off_keeps_exactly_the_figures_that_it_does_not_change(card):
    before, after = (
        hr.evaluate(card.with_cutoff(p), loans(1), "y", cv=None).scorecard() for p in (0.1, 0.4)
    )
    kept = dict(before.with_cutoff(card.card_.cutoff).figures)
    assert {"AUC", "Gini", "KS"} <= set(kept)
    assert set(kept) == set(dict(set(before.figures) & set(after.figures))) - {"baseline"}


def test_checks_without_the_rows_that_they_need_are_refused(card, report):
    old = loans(0)
    for model, table, options, words in [
        (card, [], {"by": "region"}, "rows with labels"),
        (card, [old.drop(columns="y")], {"by": "region"}, "rows with labels"),
        (card, [old], {"period": "year"}, "needs a column of dates"),
        (card.drop("late", old, "y"), [old], {"by": "region"}, "edited by hand"),
        (card, [], {"training": loans(1)}, "none of the rows"),
        (card, [], {"training": (old,)}, "a pair"),
    ]:
        with pytest.raises(hr.HedgerowError, match=words):
            report(model, *table, **options)


def test_the_command_takes_groups_and_training_rows(cli, tmp_path):
    dates = pd.date_range("2024-01-01", periods=600)
    for seed, name in enumerate(["old.csv", "new.csv"]):
        loans(seed, 600).assign(opened=dates).to_csv(name, index=False)
    cli("train", "old.csv", "-t", "y", "--model", "scorecard", "-o", "model")
    options = "--by", "opened", "--period", "year", "--training", "old.csv"
    cli("report", "model", "new.csv", "-o", "page.html", *options)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert [row[0] for row in rows_of(section(page, "groups"))] == ["2024", "2025"]
    assert re.search("Boosting is .* AUC", section(page, "challenger"))
