"""A scorecard in the report: the table to use by hand, its figures on new rows, and its slider."""

import re

import numpy as np
import pandas as pd
import pytest
from reading import opening, rows_of, section, stops, text_of
from tables import risks

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")

SCALES = [{}, {"points_to_double": -20, "anchor": (600, 0.02)}, {"points_to_double": 2}]


def number(text):
    return float(text.replace(",", "").replace("−", "-").replace(" ", "").removesuffix("%"))


def flags(seed, n_rows=4_000):
    """Counts over an exposure, with a much higher rate where ``a`` and ``b`` are both yes."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.choice(["no", "yes"], n_rows) for name in "ab"})
    a, b = (table[name] == "yes" for name in "ab")
    years = random.uniform(0.5, 3, n_rows)
    return table.assign(years=years, y=random.poisson(years * 0.2 * 2**a * 1.5**b * 4 ** (a & b)))


def test_a_tariffs_lines_have_their_exposures_and_rates_then_and_now(report):
    old, new = flags(0), flags(1)
    model = hr.ScorecardRegressor(loss="poisson").fit(old, "y", exposure="years")
    page = report(model, new)
    rows = rows_of(section(page, "card"))
    assert len(rows) == model.n_lines_
    assert any(len(line.columns) == 2 for line in model.card_.lines)
    for line, (condition, factor, *cells) in zip(model.card_.lines, rows, strict=True):
        assert (condition, number(factor)) == (line.condition, line.amount)
        wanted = dict(zip(line.columns, re.findall("yes|no", condition), strict=True))
        then, now = (each[(each[list(wanted)] == wanted).all(axis=1)] for each in (old, new))
        expected = [
            *(then["years"].sum(), then["y"].sum() / then["years"].sum()),
            *(now["years"].sum(), now["y"].sum() / now["years"].sum()),
            np.average(model.predict(now), weights=now["years"]),
        ]
        assert list(map(number, cells)) == pytest.approx(expected, rel=3e-3)
    assert ["years", "exposure", "", "not a feature", ""] in rows_of(section(page, "columns"))


@pytest.mark.parametrize("scale", SCALES)
def test_the_scale_and_its_formula_give_the_models_probabilities(scale, report):
    table = risks()
    model = hr.ScorecardClassifier(positive="bad", **scale).fit(table, "y")
    card = section(report(model), "card")
    offset, divisor = map(number, re.search(r"\(total (.*?)\) / (\S+),", text_of(card)).groups())

    def probability(total):
        return 1 / (1 + 2 ** (-(total + offset) / divisor))

    expected = model.predict_proba(table)[:, 0]
    assert probability(model.points(table)) == pytest.approx(expected, abs=1e-4)
    pairs = re.findall('<dt>([^<]*)</dt><dd class="figure">(.*?)<', card)
    assert len(pairs) > 3
    for total, shown in pairs:
        assert number(shown) == pytest.approx(100 * probability(number(total)), abs=0.06)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("cutoff", [None, 0.2, 1.0])
def test_each_stop_flags_the_training_rows_with_those_totals(scale, cutoff, report):
    table = risks()
    model = hr.ScorecardClassifier(positive="bad", cutoff=cutoff, **scale).fit(table, "y")
    points, is_bad = model.points(table), table["y"] == "bad"
    found = stops(report(model))
    assert len(found) > len(set(points)) / 2
    for stop in found:
        total, side = stop["total"].split(" or ")
        flagged = points >= int(total) if side == "more" else points <= int(total)
        assert number(stop["flagged"]) == flagged.sum()
        assert number(stop["found"]) == (flagged & is_bad).sum()


def test_labels_reach_a_cards_constraints_and_edits(report):
    table = risks()
    model = hr.ScorecardClassifier(monotone={"income": -1}).fit(table, "y")
    model = model.rebin("age", table, "y", at=[30, 50]).drop("region", table, "y")
    page = report(model, training=table, labels={"income": "Pay", "age": "Age", "region": "Area"})
    for words in ("adding up points", "as Pay rises", "rebinned Age as up to 30", "dropped Area."):
        assert words in opening(page)[0]
    assert "would not repeat its edits" in section(page, "absent")


def test_an_empty_card_says_so(report):
    table = pd.DataFrame({"a": [1, 2] * 20, "y": list("xxyy") * 10})
    page = report(hr.ScorecardClassifier().fit(table, "y"), training=table)
    assert text_of(section(page, "card")).startswith("The card The card is empty")
    assert not section(page, "steps")
    assert "depends much" not in opening(page)[2]
