"""What the report says, and what a model file keeps for it."""

import json
import re
from dataclasses import asdict, replace

import numpy as np
import pytest
from reading import rows_of, section, text_of
from tables import claims, mixed, towns

import hedgerow as hr
from hedgerow.core.score_summary import SCATTER_BINS
from hedgerow.errors import ModelFileError
from hedgerow.store.score_summary import unpack
from hedgerow.tree import Tree


def test_a_trained_file_has_charts_with_or_without_its_table(cli, tmp_path):
    mixed(n_classes=2).to_csv("old.csv", index=False)
    cli("train", "old.csv", "-t", "y", "-o", "model")
    cli("report", "model", "-o", "alone.html")
    cli("report", "model", "old.csv", "-o", "with.html")
    page = (tmp_path / "alone.html").read_text(encoding="utf-8")
    with_table = (tmp_path / "with.html").read_text(encoding="utf-8")
    assert page == re.sub('<section id="reasons">.*?</section>\n', "", with_table, flags=re.DOTALL)
    assert (page.count("<svg"), page.count('type="range"')) == (3, 1)
    assert "That score is from cross-validation on the training rows." in page


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.RuleClassifier])
def test_segments_are_sorted_by_rate_with_held_out_rates_beside(kind, report):
    old, new = mixed(1_500, n_classes=2), mixed(900, 1, n_classes=2)
    model = kind(positive="class 1").fit(old, "y")
    rows = rows_of(section(report(model, new), "segments"))
    for table, column in ((old, 4), (new, 7)):
        rates = (table["y"] == "class 1").groupby(model.apply(table)).mean()
        shown = {int(row[0]): row[column] for row in rows if row[column] != "-"}
        assert shown == {leaf: f"{rate:.1%}" for leaf, rate in rates.items()}
    rates = [float(row[4][:-1]) for row in rows if row[4] != "-"]
    assert rates == sorted(rates, reverse=True)


def test_formulas_can_be_worked_by_hand(report):
    a, b = np.random.default_rng(0).uniform(0, 10, (2, 500)).round(1)
    model = hr.LinearTreeRegressor(max_leaves=1).fit({"a": a, "b": b}, 3 * a - 2 * b + 7)
    (start, *_), *terms = rows_of(section(report(model), "formulas"))
    total, row = float(start), {"a": 25.0, "b": None}
    for amount, name, limits, fill in terms:
        value = row[name.removeprefix("× ")] or float(fill)
        clipped = np.clip(value, *map(float, limits.split(" to ")))
        total += float(amount.replace("−", "-").replace(" ", "")) * clipped
    assert total == pytest.approx(model.predict(row)[0])


def test_rows_without_labels_show_drift_and_no_score(report):
    model, new = hr.TreeClassifier().fit(mixed(), "y"), mixed(seed=1)
    new["size"] *= 60
    for table in (new.drop(columns="y"), new.assign(y=None)):
        page = report(model, table)
        assert re.search("size has drifted", text_of(page.partition("<section")[0]))
        assert "size" in [row[0] for row in rows_of(section(page, "drift"))]
        assert "size: outside the training range in" in text_of(section(page, "drift"))
        assert "Scored on" not in page
    assert "Scored on 600 rows" in report(model, new)
    assert not section(report(model, mixed()), "drift")
    with pytest.raises(hr.DataError, match="no target column"):
        report(model, new, "label")


def test_an_edited_tree_never_borrows_a_score(report, monkeypatch):
    monkeypatch.setattr(Tree, "notes", lambda tree: list(tree.edits))
    fitted = hr.TreeClassifier().fit(mixed(), "y").to_fitted()
    edited = replace(fitted, model=replace(fitted.model, edits=("Leaf <2> was split by hand.",)))
    old_score = hr.evaluate(hr.TreeClassifier(), mixed(), "y", cv=2).scorecard()
    for card in (None, old_score):
        model = hr.TreeClassifier.from_fitted(replace(edited, scorecard=card))
        page = report(model, mixed())
        assert "has no held-out score yet" in page
        assert "Leaf &lt;2&gt; was split by hand." in page.partition("<section")[0]
        assert "Scored on" not in page
        assert report(model, mixed(seed=1)).count("<h3>Scored on") == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_summary_is_small_and_its_counts_exact(seed):
    table = mixed(3_000, seed, n_classes=2)
    result = hr.evaluate(hr.KNNClassifier(25, weights="distance"), table, "y", cv=2)
    card = result.scorecard()
    (ranking,) = card.held_out.rankings
    scores = result.out_of_fold[f"p_{ranking.name}"].to_numpy()
    reached = scores >= np.array(ranking.cutoffs)[:, None] - 1e-12
    assert reached.sum(axis=1).tolist() == list(ranking.rows)
    assert (reached @ (table["y"] == ranking.name).to_numpy(int)).tolist() == list(ranking.hits)
    assert ranking.rows[-1] == len(table)
    assert len(saved := json.dumps(asdict(card))) < 8_000
    assert unpack(json.loads(saved)) == card


def test_the_scatter_counts_every_row():
    table = mixed(2_000, gaps=0).drop(columns="y")
    result = hr.evaluate(hr.KNNRegressor(5), table, "size", cv=2)
    scatter = result.scorecard().held_out.scatter
    assert sum(scatter.counts) + scatter.n_outside == len(table)
    step = (scatter.high - scatter.low) / SCATTER_BINS
    truths = table["size"], result.out_of_fold["prediction"].to_numpy()
    for bins, truth in zip(np.divmod(scatter.cells, SCATTER_BINS), truths, strict=True):
        squares = (scatter.low + step * (bins + 0.5)) ** 2
        assert np.average(squares, weights=scatter.counts) == pytest.approx(
            np.mean(truth**2), rel=0.08
        )


@pytest.mark.parametrize(
    "damage", [{"rows": []}, {"hits": ["1"]}, {"answered": [1, 2]}, {"name": "a\nb"}]
)
def test_a_damaged_summary_is_refused(damage):
    card = hr.evaluate(hr.C45Classifier(), mixed(200, n_classes=2), "y", cv=2).scorecard()
    record = json.loads(json.dumps(asdict(card)))
    record["held_out"]["rankings"][0] |= damage
    with pytest.raises(ModelFileError, match="damaged"):
        unpack(record)


@pytest.mark.parametrize("scale", [0, 1e-200, 1e-9, 1e100])
def test_targets_of_any_size_give_a_page(scale, report):
    table = mixed(200, gaps=0).drop(columns="y")
    table["size"] *= scale
    page = report(hr.TreeRegressor().fit(table, "size"), table)
    assert page.count("<svg") == (2 if scale else 0)
    assert not re.search(r"\b(nan|inf)\b", section(page, "charts"))


def test_a_long_set_of_categories_is_named_and_spelled_out(report):
    table = towns()
    model = hr.LinearTreeRegressor(max_leaves=2).fit(table, "y")
    page = report(model)
    assert not re.search(r"and \d+ more", text_of(page))
    (members,) = re.findall("set 1, of town: (.*)", text_of(section(page, "sets")))
    is_member = table["town"].isin(members.split(", "))
    leaves = {row[1]: int(row[0]) for row in rows_of(section(page, "segments"))}
    by_hand = np.where(is_member, leaves["town in set 1"], leaves["town not in set 1"])
    np.testing.assert_array_equal(by_hand, model.apply(table))
    assert "Metal<wbr>" not in page


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-7, 0), (1e4, -3e9), (0.1, 1e7)])
def test_an_axis_of_numbers_has_several_true_labels(scale, offset, report):
    table = towns(400)
    table["y"] = table["y"] * scale + offset
    model = hr.TreeRegressor(max_leaves=4).fit(table[::2], "y")
    scatter = hr.evaluate(model, table[1::2], "y", cv=None).scorecard().held_out.scatter
    chart = report(model, table[1::2]).partition('id="scatter"')[2].partition("</svg>")[0]
    labels = re.findall('<text x="([^"]*)" y="215"[^>]*>([^<]*)', chart)
    assert len(labels) >= 2
    for across, text in labels:
        value = float(text.translate(str.maketrans({",": "", "k": "e3", "M": "e6", "B": "e9"})))
        share = (value - scatter.low) / (scatter.high - scatter.low)
        assert float(across) == pytest.approx(200 * share, abs=0.1)


def test_two_verdicts_that_differ_are_explained(report):
    model = hr.C45Classifier().fit(mixed(), "y")
    saved = hr.evaluate(hr.C45Classifier(), mixed(), "y", cv=2).scorecard()
    model = hr.C45Classifier.from_fitted(replace(model.to_fitted(), scorecard=saved))
    new = mixed(seed=1)
    assert "verdicts differ" not in report(model, new)
    assert "verdicts differ" in report(model, new.assign(y=new["y"].to_numpy()[::-1]))


def test_a_rare_class_leads_with_how_well_it_is_ranked(report):
    table = mixed(3_000, n_classes=12, noise=0.1)
    table["y"] = np.where(table["y"] == "class 11", "bad", "good")
    model, new = hr.TreeClassifier().fit(table[::2], "y"), table[1::2]
    gain = hr.evaluate(model, new, "y", cv=None).gains()["gain"][0].as_py()
    opening = text_of(report(model, new).partition("<section")[0])
    assert f"That is {gain:.0%} of the cases." in opening
    assert "was right for" not in opening


def test_rates_are_shown_over_their_exposure(report):
    old, new = claims(), claims(seed=1)
    model = hr.TreeRegressor(loss="poisson", max_leaves=2).fit(old, "rate", sample_weight="years")
    page = report(model, new)
    rows = sorted(rows_of(section(page, "segments")))
    for table, column in ((old, 3), (new, 6)):
        sums = table.assign(events=table.rate * table.years).groupby(model.apply(table)).sum()
        rates = sums.events / sums.years
        lifts = rates / (sums.events.sum() / sums.years.sum())
        shown = [[cell.split()[0].replace(",", "") for cell in row[column:][:3]] for row in rows]
        np.testing.assert_allclose(np.array(shown, float).T, [sums.years, rates, lifts], rtol=0.02)
    assert re.search("training exposure.*new exposure", text_of(section(page, "segments")))
    across = np.array(re.findall('<circle cx="([^"]*)"', section(page, "charts")), float)
    assert np.ptp(across) > 100
    bare = new.drop(columns="years")
    assert report(model, bare, sample_weight=new.years) == page
    with pytest.raises(hr.DataError, match="years"):
        report(model, bare)


def test_weighted_classes_are_set_beside_weighted_classes(report):
    old, new = (mixed(900, seed, n_classes=2) for seed in (0, 1))
    old, new = (table.assign(w=np.where(table.y == "class 1", 5, 1)) for table in (old, new))
    model = hr.TreeClassifier(max_leaves=3, positive="class 1").fit(old, "y", sample_weight="w")
    sums = new.assign(hits=new.w * (new.y == "class 1"))[["w", "hits"]]
    sums = sums.groupby(model.apply(new)).sum()
    page = report(model, new)
    shown = [row[7] for row in sorted(rows_of(section(page, "segments")))]
    assert shown == [f"{rate:.1%}" for rate in sums.hits / sums.w]
    assert f"weight {old.w.sum():,}" in text_of(section(page, "tree"))
    bare = text_of(section(report(model, new.drop(columns="w")), "segments"))
    assert re.search("in training only.*training weight.*new rows", bare)
