"""The report in headless Chromium, offline: at three widths, with the slider moved, and printed."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score
from tables import awkward, mixed, towns

import hedgerow as hr

playwright, pdfium = pytest.importorskip("playwright.sync_api"), pytest.importorskip("pypdfium2")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

_PRINTED_WIDTH = 680
"""A4 less its margins, in CSS pixels."""
_CUT_OFF = """scrolling => [...document.querySelectorAll("body *")].filter(each => {
  if (!each.checkVisibility() || (scrolling && each.closest("#scores .dense"))) return false;
  const own = each.getBoundingClientRect(), frame = each.closest("svg")?.getBoundingClientRect();
  const spills = each.matches("td, th, .box > *, .long") && each.scrollWidth > each.clientWidth + 1;
  const [left, right] = frame ? [frame.left, frame.right] : [0, innerWidth];
  return spills || (own.width && (own.left < left - 1 || own.right > right + 1));
}).map(each => each.outerHTML.slice(0, 100))"""

_BROKEN_DATES = """[...document.querySelectorAll(".date")].filter(
  each => each.getClientRects().length > 1).length"""


def rare(n_rows=2_000):
    table = mixed(n_rows, n_classes=8, noise=0.1)
    table["y"] = np.where(table["y"] == "class 7", "bad", "good")
    return table.rename(columns={"size": "number_of_customer_service_calls_last_year"})


def prices():
    table = mixed(1_200).drop(columns="y")
    slope = np.where(table["colour"] == "red", 9e4, -4e4)
    noise = np.random.default_rng(0).normal(0, 2e4, len(table))
    return table.assign(y=1e6 + slope * table["size"].fillna(0) + noise)


CASES = {
    "rare class": (hr.TreeClassifier(), rare),
    "rules": (hr.RuleClassifier(), rare),
    "neighbours": (hr.KNNClassifier(15), rare),
    "many classes": (hr.C45Classifier(min_cases=15), lambda: mixed(1_500, n_classes=25)),
    "regression": (hr.TreeRegressor(), prices),
    "formulas": (hr.LinearTreeRegressor(), prices),
    "sets and dates": (hr.LinearTreeRegressor(max_leaves=3), towns),
    "points": (hr.ScorecardClassifier(), rare),
    "lender's points": (hr.ScorecardClassifier(points_to_double=-20, anchor=(600, 0.02)), rare),
    "amounts": (hr.ScorecardRegressor(), prices),
    "card of sets and dates": (hr.ScorecardRegressor(), towns),
}


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def opened(browser, tmp_path):
    """Open a model's report, which must load nothing and raise no error."""
    context, events = browser.new_context(offline=True), []
    page, path = context.new_page(), tmp_path / "report.html"
    for event in ("console", "pageerror"):
        page.on(event, lambda message: events.append(message))
    page.on("request", lambda request: request.url == path.as_uri() or events.append(request))

    def open_report(model, *table, **options):
        hr.write_report(model, path, *table, **options)
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert events == []


@pytest.mark.parametrize("case", CASES)
def test_nothing_is_cut_off_on_screen_or_paper(case, opened):
    model, table = CASES[case][0], CASES[case][1]()
    page = opened(model.fit(table[::2], "y"), table[1::2])
    assert page.locator("svg").count() == (2 if table["y"].dtype.kind == "f" else 3)
    check_layout(page)


def test_a_tariff_with_every_check_is_not_cut_off(opened):
    table = hr.load_example("policies").to_pandas().drop(columns="cost")
    model = hr.ScorecardRegressor(loss="poisson").fit(table[::2], "claims", exposure="years")
    page = opened(model, table[1::2], by="area", training=table[::2])
    assert page.locator("#card, #steps, #groups, #challenger, #stability").count() == 5
    check_layout(page)


def check_layout(page):
    for width in (400, 800, 1_600):
        page.set_viewport_size({"width": width, "height": 900})
        # Only a matrix of many classes may scroll sideways, and only on a phone.
        assert page.evaluate(_CUT_OFF, width == 400) == []
        assert page.evaluate(_BROKEN_DATES) == 0
    page.emulate_media(media="print")
    page.set_viewport_size({"width": _PRINTED_WIDTH, "height": 900})
    assert page.evaluate(_CUT_OFF, False) == []
    sheets = list(pdfium.PdfDocument(page.pdf(prefer_css_page_size=True)))
    assert sheets[0].get_size() == pytest.approx((595, 842), abs=1.5)
    first = "".join(sheets[0].get_textpage().get_text_range().split())
    assert "Whattoworryabout" in first
    assert f"Page1of{len(sheets)}" in first
    printed = "".join("".join(sheet.get_textpage().get_text_range() for sheet in sheets).split())
    cells = page.locator("td.figure, h2, output").all_text_contents()
    assert [word for cell in cells for word in cell.split() if word not in printed] == []


@pytest.mark.parametrize("case", ["rare class", "rules", "neighbours", "points", "lender's points"])
def test_the_slider_shows_what_that_cut_off_would_do(case, opened):
    table = rare()
    model, new = CASES[case][0].fit(table[::2], "y").with_cutoff(0.2345), table[1::2]
    page, is_bad = opened(model, new), new["y"] == "bad"
    slider, seen = page.locator("#cutoff"), []
    last = int(slider.get_attribute("max"))
    for position in (slider.input_value(), 0, last // 2, last):
        slider.fill(str(position))
        shown = page.locator("output").evaluate_all(
            "all => Object.fromEntries(all.map(each => [each.name, each.value]))"
        )
        flagged = model.with_cutoff(float(shown["cutoff"][:-1]) / 100).predict(new) == "bad"
        assert shown["flagged"] == f"{flagged.sum():,}"
        assert shown["precision"] == f"{precision_score(is_bad, flagged):.1%}"
        assert shown["recall"] == f"{recall_score(is_bad, flagged):.1%}"
        if "points" in case:
            total, side = shown["total"].split(" or ")
            sign = 1 if side == "more" else -1
            assert (flagged == (sign * model.points(new) >= sign * int(total))).all()
        marker = float(page.get_attribute("#gains .marker", "cx"))
        assert marker == pytest.approx(200 * flagged.mean(), abs=0.1)
        seen.append(shown)
    assert (seen[0]["cutoff"], seen[1]["share"]) == ("23.45%", "100.0%")
    assert seen[1] != seen[3]


def test_the_outline_folds_and_text_stays_text(opened):
    table, y = awkward()
    model = hr.ID3Classifier().fit(table, y)
    page, leaves = opened(model), ".tree .leaf:visible"
    page.click(".outline > summary")
    page.click("button[value=open]")
    assert page.locator(leaves).count() == model.n_leaves_
    page.click("button[value=closed]")
    assert page.locator(leaves).count() == sum(node.is_leaf for node in model.tree_.root.branches)
    assert page.inner_text("h1") == "Predicting <y> & \\G"
    two = table.assign(**{y: np.where(table["order"] > 7, "</script>'\"<b>", "no")})
    page = opened(hr.ID3Classifier().fit(two[:300], y), two[300:])
    assert re.search("“</script>'\"<b>” is at least", page.inner_text(".slider label"))
    assert page.locator("script").count() == 1


def test_a_deep_outline_keeps_its_nesting_and_a_long_name_fits(opened):
    x = np.repeat(np.arange(16), 2 ** np.arange(16) // 40 + 3)
    table = pd.DataFrame({"w" * 60: x, "t" * 60: x % 2})
    model = hr.C45Classifier(min_cases=1).fit(table, "t" * 60)
    assert model.depth_ > 12
    page = opened(model, table.assign(**{"w" * 60: x + 0.5}))
    page.click(".outline > summary")
    page.click("button[value=open]")
    for width in (400, 800):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(_CUT_OFF, False) == []
        lefts = page.locator(".test").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().left)"
        )
        for node, left, below in zip(model.tree_.depth_first(), lefts, lefts[1:], strict=False):
            # A branch is indented, or else starts again at the left in a frame of its own.
            assert node.is_leaf or below > left + 10 or node.depth in (6, 12)
    assert page.locator(".continued > small").first.inner_text().startswith("Level 7, below")


def test_the_opening_fits_the_first_screen_and_the_slider_works_without_new_rows(opened):
    model = hr.TreeClassifier().fit(rare(), "y")
    page = opened(model, rare())
    page.set_viewport_size({"width": 400, "height": 800})
    box = page.locator("header").bounding_box()
    assert box["y"] + box["height"] < 800
    page.locator("#cutoff").fill("0")
    assert page.locator("output[name=flagged]").text_content() == "2,000"
