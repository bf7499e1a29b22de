"""The report's first screen, its slider, and the owner's title, notes and labels."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from model_parts import SAMPLES
from reading import opening, stops, text_of
from sklearn.metrics import precision_score, recall_score
from tables import AWKWARD, ESTIMATORS, REGRESSORS, mixed, n_classes_for

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")


def risks(n_rows=3_000, seed=0):
    """About a fifth of the rows are bad. ``opened`` has nothing to do with it."""
    random = np.random.default_rng(seed)
    debt = random.integers(100, size=n_rows)
    region = random.choice(["north", "south", "west"], n_rows)
    chance = 0.08 + 0.25 * (debt > 70) + 0.15 * (region == "west")
    return pd.DataFrame(
        {
            "debt": debt,
            "region": region,
            "opened": pd.Timestamp(2020 + seed, 1, 1)
            + pd.to_timedelta(random.integers(365, size=n_rows), "D"),
            "y": np.where(random.random(n_rows) < chance, "bad", "good"),
        }
    )


@pytest.fixture
def trained(cli):
    """Train on the command line, which saves a cross-validated score with the model."""

    def train(*options):
        risks().to_csv("old.csv", index=False)
        cli("train", "old.csv", "-t", "y", "-o", "model", *options)
        return hr.load("model")

    return train


def test_a_risk_model_leads_with_its_ranking_and_its_cut_off(report):
    model = hr.TreeClassifier(max_leaves=3).fit(risks(), "y").with_cutoff(0.2)
    new = risks(seed=1)
    is_bad, flagged = new["y"] == "bad", model.predict(new) == "bad"
    assert (flagged == is_bad).mean() < (~is_bad).mean()
    _, how_well, worries = opening(report(model, new))
    assert how_well.startswith("In the tenth of the rows that it ranked highest")
    assert f"cut-off of 20% it flags {flagged.mean():.1%} of" in how_well
    assert f"finds {recall_score(is_bad, flagged):.1%} of" in how_well
    assert f"flags, {precision_score(is_bad, flagged):.1%} are" in how_well
    assert "3,000 new rows" in how_well
    assert "found nothing" in worries


def test_a_saved_score_says_where_it_is_from(report, trained):
    _, how_well, worries = opening(report(trained(), risks(seed=1).drop(columns="y")))
    assert "cross-validation on the training rows, and not from the rows given" in how_well
    assert "held-out rows" not in how_well
    assert "no labels" in worries


def test_a_model_that_flags_nothing_or_shows_no_skill_is_a_worry(report):
    model = hr.TreeClassifier(max_leaves=2).fit(risks(), "y")
    new = risks(seed=1)
    worries = opening(report(model, new.assign(y=new["y"].to_numpy()[::-1])))[2]
    assert "than using no model" in worries
    assert "“bad” for no row" in worries


def test_the_top_names_unknown_labels_and_the_drift_that_matters(report):
    old, new = risks(), risks(seed=1)
    model = hr.TreeClassifier(max_leaves=3).fit(old, "y").with_cutoff(0.2)
    page = report(model, new)
    assert hr.drift(model, new).drifted == ["opened"]
    assert "opened" not in opening(page)[2]
    assert "warning" not in page.partition("<body")[2]
    new = new.assign(debt=new["debt"] + 40, region=new["region"].replace("north", "west"))
    new.loc[:199, "y"] = "written off"
    worries = opening(report(model, new))[2]
    assert worries.startswith("200 rows have labels that the model does not know: 'written off'")
    then, now = map(
        float, re.search(r"about (\S+) in training, and is (\S+) now", worries).groups()
    )
    assert (then, now) == pytest.approx((old["debt"].median(), new["debt"].median()), abs=1)
    name, *shares = re.search(r"“(\w+)” was (\S+) of its .*? is (\S+) now", worries).groups()
    assert shares == [f"{(table['region'] == name).mean():.1%}" for table in (old, new)]


@pytest.mark.parametrize(
    "values", [[0] * 7 + [3, 80, 900], [1] * 6 + [0] * 4, [5] + [500] * 8 + [1e4]]
)
def test_a_common_value_is_the_typical_one(values, report):
    table = pd.DataFrame({"x": np.tile(values, 50).astype(float)})
    model = hr.KNNRegressor(3).fit(table, table["x"].to_numpy() + 0.5)
    worries = opening(report(model, table + 2e6))[2]
    assert f"median was about {np.median(values):g} in" in worries


def test_unknown_labels_among_repeated_rows_are_scored():
    model = hr.TreeClassifier(max_leaves=2).fit(risks(), "y")
    new = risks(300, 1)
    new.loc[:19, "y"] = "written off"
    new = pd.concat([new, new[10:40]])
    result = hr.evaluate(model, new, "y", cv=None)
    assert result.accuracy == pytest.approx((model.predict(new) == new["y"]).mean())


@pytest.mark.parametrize("kind", ["tree", "rules", "c45"])
def test_without_new_labels_every_stop_is_this_models_own(kind, report, trained):
    model, old = trained("--model", kind), risks()
    is_bad = old["y"] == "bad"
    found = stops(report(model))
    assert len(found) == len(set(model.predict_proba(old)[:, 0].round(3)))
    for stop in found:
        flagged = model.with_cutoff(float(stop["typed"])).predict(old) == "bad"
        assert (stop["flagged"], stop["found"]) == (
            f"{flagged.sum():,}",
            f"{(flagged & is_bad).sum():,}",
        )


def test_neighbours_have_a_slider_only_on_new_labelled_rows(report, trained):
    model = trained("--model", "knn")
    assert 'type="range"' not in report(model)
    assert 'type="range"' in report(model, risks(500, 1))


def test_a_printed_cut_off_gives_the_same_answers_when_typed(report):
    table = pd.DataFrame({"x": list("aaabbbccc"), "y": list("nnynyynnn")})
    model = hr.ID3Classifier().fit(table, "y").with_cutoff(2 / 3)
    for text in (str(model), opening(report(model))[0]):
        typed = float(re.search(r"probability of (\S+)% up", text)[1]) / 100
        assert "".join(model.with_cutoff(typed).predict(table)) == "nnnyyynnn"


def test_a_cut_off_keeps_the_scores_that_it_cannot_change(report, trained, cli):
    before = dict(trained().scorecard_.figures)
    cli("edit", "model", "--cutoff", 0.2, "-o", "policy")
    policy = hr.load("policy")
    after = dict(policy.scorecard_.figures)
    assert after["AUC"] == before["AUC"]
    assert "accuracy" not in after
    page = report(policy)
    assert "not been scored" not in page
    assert "Confusion matrix" not in page
    assert page.count("<svg") == 3
    flagged = (policy.predict(risks()) == "bad").mean()
    assert f"flags {flagged:.1%} of its training rows" in opening(page)[1]


@pytest.mark.parametrize("path", sorted(SAMPLES.glob("v*/*.hedgerow")), ids=lambda path: path.stem)
def test_a_file_of_any_format_has_an_opening(path, report):
    model = hr.load(path)
    assert opening(report(model))[0].startswith("This model predicts")
    rows = hr.read_table(path.with_name("rows.csv"))
    assert len(opening(report(model, rows))) == 3


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_labels_replace_the_names_throughout(kind, report):
    tables = (mixed(400, seed, n_classes=n_classes_for(kind)) for seed in (0, 1))
    old, new = (table.rename(columns=lambda name: f"raw_{name}") for table in tables)
    new["raw_count"] += 4
    target = "raw_size" if kind in REGRESSORS else "raw_y"
    labels = {name: f"<b>{name[4:].title()}</b>" for name in old.columns}
    model = kind().fit(old, target)
    printed = str(model)
    page = report(model, new, labels=labels)
    assert "<b>Count</b>" in text_of(page)
    assert "raw_" not in text_of(page.partition('<section id="columns">')[0])
    assert "raw_count in the table" in text_of(page)
    assert str(model) == printed


def test_labels_reach_constraints_and_edits(report):
    model = hr.TreeClassifier(max_leaves=2, monotone={"debt": 1}).fit(risks(), "y")
    model = model.split(1, risks(), "y", "region")
    does = opening(report(model, labels={"debt": "Debt ratio", "region": "Area"}))[0]
    assert "as Debt ratio rises" in does
    assert "split leaf 1 at Area" in does


def test_the_owners_text_stays_text(report):
    text = " ".join(AWKWARD) + " {{ 7 * 7 }} </title>"
    page = report(hr.ID3Classifier().fit(risks(50), "y"), title=text, notes=f"{text}\n\nSecond.")
    assert html.unescape(re.search("<h1>(.*)</h1>", page, re.DOTALL)[1]) == text
    notes = re.search('id="notes">(.*?)</section>', page, re.DOTALL)[1]
    paragraphs = re.findall("<p>(.*?)</p>", notes, re.DOTALL)
    assert list(map(html.unescape, paragraphs)) == [text, "Second."]
    assert (page.count("</script>"), page.count("</title>")) == (1, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"labels": {"dept": "Debt"}}, "'dept', which is not a column"),
        ({"labels": {"debt": "region"}}, "2 columns the one name"),
        ({"labels": {"debt": " "}}, "must be text"),
        ({"labels": ["debt"]}, "must be a dict"),
        ({"notes": 3}, "notes must be text"),
    ],
)
def test_bad_options_are_refused(options, words, report):
    with pytest.raises(hr.HedgerowError, match=words):
        report(hr.ID3Classifier().fit(risks(50), "y"), **options)


def test_the_command_takes_the_same_options(report, trained, cli, tmp_path):
    page = report(trained(), title="Loans", notes="Draft.", labels={"debt": "a=b", "y": "Status"})
    options = "--title", "Loans", "--notes", "Draft.", "--label", "debt=a=b", "--label", "y=Status"
    cli("report", "model", "-o", "cli.html", *options)
    assert (tmp_path / "cli.html").read_text(encoding="utf-8") == page
    assert "COLUMN=NAME" in cli("report", "model", "-o", "x.html", "--label", "y", fails=True).err
    assert "print it" in cli("report", "model", "-o", "x.pdf", fails=True).err
    assert not (tmp_path / "x.pdf").exists()
