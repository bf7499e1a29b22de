"""A scorecard's picture, and its display in a notebook."""

import html
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from tables import AWKWARD, risks, towns

import hedgerow as hr
from hedgerow.draw.steps import steps_of

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice", "ignore:Glyph")


def lender():
    return hr.ScorecardClassifier().fit(hr.load_example("loans")[:3_000], "status")


def tariff():
    table = hr.load_example("policies").drop_columns("cost")
    return hr.ScorecardRegressor(loss="poisson").fit(table, "claims", exposure="years")


def wide():
    """Twenty columns with long names, and a pair."""
    random = np.random.default_rng(0)
    values = random.integers(4, size=(3_000, 20))
    table = pd.DataFrame(values, columns=[f"a_rather_long_name_for_column_{n}" for n in range(20)])
    y = (values > 1) @ np.linspace(-1e6, 2e6, 20) + 3e6 * (values[:, :2] > 1).all(axis=1)
    return hr.ScorecardRegressor().fit(table, y + random.normal(0, 1e4, len(y)))


CARDS = {
    "points": lender,
    "factors": tariff,
    "twenty columns": wide,
    "one column": lambda: hr.ScorecardRegressor().fit({"a": ["S", "L"] * 20}, [5.0, 8.0] * 20),
    "sets and dates": lambda: hr.ScorecardRegressor().fit(towns(), "y"),
    "empty": lambda: hr.ScorecardClassifier().fit({"a": [1, 2] * 20}, list("xxyy") * 10),
}


@pytest.mark.parametrize("case", CARDS)
def test_bars_are_to_one_scale_and_no_texts_collide(case):
    card = CARDS[case]()
    figure = card.draw()
    (axes,) = figure.axes
    amounts = np.array([line.amount for line in card.card_.lines])
    lengths = np.abs(np.log(amounts) if case == "factors" else amounts)
    widths = np.array([bar.get_width() for bar in axes.patches])
    assert len(widths) == card.n_lines_
    assert widths / widths.max(initial=1) == pytest.approx(lengths / lengths.max(initial=1e-9))
    assert ("The card is empty" in axes.texts[0].get_text()) == (case == "empty")
    figure.draw_without_rendering()
    boxes = [text.get_window_extent().padded(-1) for text in axes.texts]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize("highest", [1.02, 1.5, 3.9, 5, 90, 1e4])
def test_the_ticks_of_factors_are_where_such_a_bar_would_end(highest):
    table = {"a": ["low"] * 60 + ["high"] * 40}
    card = hr.ScorecardRegressor(loss="gamma").fit(table, [1.0] * 60 + [highest] * 40)
    factor = max(line.amount for line in card.card_.lines)
    shares, texts = zip(*steps_of(card.card_).ticks, strict=True)
    assert 2 <= len(shares) <= 5
    shown = [float(text.replace(",", "")) for text in texts]
    assert factor ** np.array(shares) == pytest.approx(shown)


def test_special_codes_and_missing_values_are_apart():
    x = np.tile([-9, np.nan, 1, 2, 3, 4], 100)
    y = np.tile([50.0, 90, 0, 0, 20, 20], 100)
    card = hr.ScorecardRegressor(special={"x": [-9]}).fit({"x": x}, y)
    ((_, steps),) = steps_of(card.card_).panels
    assert [step.condition for step in steps if step.kind == "apart"] == ["-9", "missing"]
    colours = [bar.get_facecolor() for bar in card.draw().axes[0].patches]
    assert colours[0] == colours[1] != colours[2] == colours[3]


def test_the_highlighted_points_add_up_to_the_rows_total():
    card, table = lender(), hr.load_example("loans")
    for row in (0, 1, 7):
        texts = card.draw(X=table, row=row).axes[0].texts
        bold = [each for each in texts if each.get_weight() == "bold" and each.get_ha() == "right"]
        assert sum(int(each.get_text()) for each in bold) == card.points(table)[row]


def test_text_stays_text(tmp_path):
    table = pd.DataFrame({"<i>$a$</i>": AWKWARD * 30})
    card = hr.ScorecardRegressor().fit(table, np.tile(np.arange(len(AWKWARD)) // 2, 30) * 1.5)
    figure = card.draw(tmp_path / "card.png")
    assert not any(text.get_parse_math() for text in figure.axes[0].texts)
    page = card._repr_html_()
    assert "&lt;i&gt;$a$" in page
    assert not re.search("<(i|b|/script)>", page)


def test_a_notebook_shows_the_lines_the_scale_and_the_notes():
    table = risks()
    card = hr.ScorecardClassifier(monotone={"income": -1}).fit(table, "y").drop("age", table, "y")
    page = html.unescape(card._repr_html_())
    amounts = re.findall('<td class="figure amount">(.*?)<', page)
    assert list(map(int, amounts)) == card.points_table()["points"].to_pylist()
    for words in ("From the total to the probability", "as income rises", "Edit 1: dropped age"):
        assert words in page


def test_the_commands_draw_a_card(cli, tmp_path):
    risks().to_csv("old.csv", index=False)
    cli("train", "old.csv", "-t", "y", "--model", "scorecard", "-o", "model")
    cli("show", "model", "-o", "card.svg")
    cli("explain", "model", "old.csv", "--row", 1, "-o", "row.svg")
    assert "lines in bold" not in (tmp_path / "card.svg").read_text(encoding="utf-8")
    assert "lines in bold" in (tmp_path / "row.svg").read_text(encoding="utf-8")
    assert ".svg, .png or .pdf" in cli("show", "model", "-o", "card.dot", fails=True).err
