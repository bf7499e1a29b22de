"""Pictures, notebook displays and the report."""

import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from tables import AWKWARD, ESTIMATORS, REGRESSORS, awkward, mixed, towns

import hedgerow as hr
from hedgerow.schema import printable


def svg_text(svg):
    return "".join(
        element.text or "" for element in ElementTree.fromstring(svg).findall(".//{*}text")
    )


def squeezed(text):
    return re.sub(r"\s", "", printable(text))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_in_a_drawn_tree(tmp_path):
    table, y = awkward()
    picture = hr.ID3Classifier(max_depth=1).fit(table, y).draw(tmp_path / "t.png")
    shown = squeezed(svg_text(picture.render("svg")))
    assert [text for text in (*AWKWARD, table.columns[0], y) if squeezed(text) not in shown] == []
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


def test_a_path_is_highlighted_and_a_large_tree_folded(tennis):
    model = hr.ID3Classifier().fit(tennis, "PlayTennis")
    dot = model.draw(X={"Outlook": "Rain", "Wind": "Weak", "Humidity": None}).dot
    assert re.findall(r"^  (n\d+) \[.*penwidth", dot, re.MULTILINE) == ["n0", "n2", "n5"]
    large = hr.ID3Classifier().fit(mixed(3_000), "y")
    text = svg_text(large.draw(max_leaves=20).render("svg"))
    folded = [
        int(number.replace(",", "")) for number in re.findall(r"rows([\d,]+) leaves folded", text)
    ]
    assert text.count("% of") <= 20
    assert sum(folded) + text.count("% of") - len(folded) == large.n_leaves_


@pytest.mark.filterwarnings("ignore:Glyph")
def test_charts(tmp_path):
    table, y = awkward()
    model = hr.KNNClassifier(feature_weights="none").fit(table, y)
    tree = hr.TreeClassifier().fit(mixed(), "y")
    assert model.plot_scores(tmp_path / "k.svg").axes[0].lines[0].get_ydata().tolist() == list(
        model.k_scores_.values()
    )
    assert (
        list(tree.plot_sizes(tmp_path / "s.png").axes[0].lines[0].get_xdata())
        == tree.size_table()["leaves"].to_pylist()
    )
    axes = model.plot_neighbors(table, tmp_path / "n.png", columns=table.columns[:2]).axes[0]
    assert axes.get_xlabel() == printable(table.columns[0])
    assert not any(label.get_parse_math() for label in axes.get_xticklabels())
    regressor = hr.KNNRegressor().fit(mixed().drop(columns="y"), "size")
    assert (
        regressor.plot_neighbors(mixed(), tmp_path / "r.png", columns=["day", "count"])
        .axes[0]
        .get_ylabel()
        == "count"
    )


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_report_and_notebook(kind, tmp_path):
    table, y = awkward()
    y = "order" if kind in REGRESSORS else y
    if kind is hr.ScorecardClassifier:
        table[y] = np.where(table["order"] > 4, "</script><b>", "*/ /* --")
    model = kind().fit(table[:300], y)
    hr.write_report(model, tmp_path / "r.html", table[300:])
    report = Page((tmp_path / "r.html").read_text())
    notebook = Page(model._repr_mimebundle_()["text/html"])
    assert printable(table.columns[0]) in report.text
    assert "Scored on 100 rows" in report.text
    for page, n_scripts in ((report, 1), (notebook, 0)):
        assert [tag for tag, _ in page.tags].count("script") == n_scripts
        assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    assert kind.__name__ in kind()._repr_html_()


def test_the_report_never_scores_a_model_on_its_training_rows(tmp_path):
    hr.write_report(hr.ID3Classifier().fit(mixed(), "y"), tmp_path / "r.html", mixed())
    assert re.findall("<h3>Scored on .*?: (.*?)\\.", (tmp_path / "r.html").read_text()) == [
        "stratified 10-fold cross-validation"
    ]


def twelve_classes():
    """The last class is the rarest, and has the longest name."""
    codes = np.repeat(np.arange(12), np.arange(32, 20, -1))
    names = np.array([*(f"class{code:02}" for code in range(11)), "the_rarest-and_longest_" * 2])
    name = "number_of_customer_service_calls-last_year"
    return pd.DataFrame({name: codes, "z": codes * 2, "y": names[codes]}), name


def svg_lines(picture):
    return [
        each.text for each in ElementTree.fromstring(picture.render("svg")).findall(".//{*}text")
    ]


def test_pictures_keep_names_whole_and_answers_in_the_legend():
    table, name = twelve_classes()
    model, rarest = hr.C45Classifier().fit(table.drop(columns="z"), "y"), table["y"].iloc[-1]
    assert {name, rarest} <= set(svg_lines(model.draw()))
    legend = model.draw().dot.split("\n")[2]
    assert [label for label in model.classes_ if label not in legend] == []
    legend = model.draw(X=table, row=len(table) - 1, max_leaves=2).dot.split("\n")[2]
    assert "#999999" not in legend.partition(rarest)[0]
    figure = hr.KNNClassifier(3).fit(table, "y").plot_neighbors(table[-1:], columns=[name, "z"])
    assert rarest in [text.get_text().strip() for text in figure.legends[0].get_texts()]


def test_a_swatch_stays_square_beside_wrapped_text(tennis):
    table = tennis.to_pandas().replace({"Yes": "a class whose name takes up several lines " * 2})
    svg = ElementTree.fromstring(hr.ID3Classifier().fit(table, "PlayTennis").draw().render("svg"))
    swatches = [each for each in svg.findall("{*}g/{*}polygon") if each.get("fill")[0] == "#"]
    assert len(swatches) == 2
    for swatch in swatches:
        corners = np.array([point.split(",") for point in swatch.get("points").split()], float)
        assert np.ptp(corners, axis=0) == pytest.approx([11, 11])


def test_displays_of_a_tree_give_its_constraints_edits_and_cut_off():
    table = mixed(n_classes=2).rename(columns={"size": "<size>"})
    model = hr.TreeClassifier(max_leaves=3, monotone={"<size>": 1}).fit(table, "y")
    model = model.split(1, table, "y", "colour").with_cutoff(0.25)
    for shown in Page(model._repr_html_()).text, svg_text(model.draw().render("svg")):
        for words in "never falls as <size> rises", "Edit 1: split", "probability of 25% up":
            assert squeezed(words) in squeezed(shown.replace("\n", ""))


def test_a_drawn_formula_has_every_term_on_its_own_line():
    model = hr.LinearTreeRegressor(max_leaves=2).fit(towns(), "y")
    texts = ElementTree.fromstring(model.draw().render("svg")).findall(".//{*}text")
    formulas = model.rule_table()["prediction"].to_pylist()
    terms = [term for formula in formulas for term in re.split(" (?=[+-] )", formula)]
    assert len(terms) > 40
    assert set(terms) <= {text.text for text in texts}


def test_the_plot_of_numbers_has_predictions_across_as_the_report_does():
    result = hr.evaluate(hr.TreeRegressor(max_leaves=2), towns(), "y", cv=2)
    (axes,) = result.plot().axes
    across = np.asarray(axes.collections[0].get_offsets())[:, 0]
    assert axes.get_xlabel() == "predicted"
    assert set(across) == set(result.out_of_fold["prediction"].to_pylist())


@pytest.mark.parametrize("grades", [0, 4])
def test_neighbours_can_be_seen_in_a_table_with_a_repeated_column(grades):
    minutes, calls = np.random.default_rng(0).normal(size=(2, 3_000))
    if grades:
        minutes, calls = (minutes * grades).round(), (calls * grades).round()
    table = pd.DataFrame({"minutes": minutes, "charge": 0.17 * minutes, "calls": calls})
    model = hr.KNNClassifier(7, feature_weights={"calls": 0.5})
    axes = model.fit(table, minutes + calls > 0).plot_neighbors(table[:1]).axes[-1]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("minutes", "calls")
    rings = next(each for each in axes.collections[1:] if each.get_zorder() == 4)
    on_paper = (axes.transData + axes.transAxes.inverted()).transform(rings.get_offsets())
    assert np.ptp(on_paper, axis=0).min() > 0.3
