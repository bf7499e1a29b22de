"""One offline HTML page about a model, fit for people who have to approve it."""

import base64
import hashlib
from html import escape
from typing import Any

import numpy as np

from hedgerow._version import __version__
from hedgerow.codebook.report import HEADINGS, report_rows
from hedgerow.draw import html
from hedgerow.draw.colours import PALETTE
from hedgerow.errors import count, quietly
from hedgerow.estimators import Estimator
from hedgerow.estimators.readable import WithRules
from hedgerow.evaluation import evaluate
from hedgerow.evaluation.overlap import read_given
from hedgerow.evaluation.run import score_fitted
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.neighbors.model import Neighbors
from hedgerow.schema import printable
from hedgerow.tasks.scorecard import Scorecard
from hedgerow.tree import Tree
from hedgerow.tree.text import figures_text

__all__ = ["write_report"]

_MOST_RULES, _MOST_IMPORTANCES = 500, 30
_SCRIPT = """
const fold = open => document.querySelectorAll(".tree details").forEach((node, place) => {
  node.open = open || place === 0;
});
document.querySelectorAll("button").forEach(button => {
  button.addEventListener("click", () => fold(button.value === "open"));
});
addEventListener("beforeprint", () => fold(true));
"""


def write_report(model: Estimator, path: PathLike, X: Any = None, y: Any = None) -> None:
    """Write a page with the scores, the model, its rules, the importances and the columns.

    Parameters
    ----------
    model
        A fitted estimator.
    path
        The HTML file to write. It loads nothing from anywhere.
    X, y
        Labelled rows to score it on. If they are its training rows, it is cross-validated on them
        instead; if only some are, those are left out. ``y`` defaults to the column with the
        target's name.
    """
    fitted, cards, adjective = model._fitted, [model.scorecard_], "new"
    if X is not None:
        y = fitted.schema.target.name if y is None else y
        given = read_given(model, X, y)
        with quietly():
            if given.are_all_training:
                cards, X = [model.scorecard_ or evaluate(model, X, y).scorecard()], None
            else:
                cards.insert(0, score_fitted(model, given, y).scorecard())
                X, y = given.scored_table(y)
                adjective = "new" if given.overlap or given.are_recognisable else "given"
    with quietly():
        sections = {
            "Scores": "".join(_scores(card) for card in cards if card)
            or "<p>This model has not been scored. Give the report some labelled rows.</p>",
            "The tree": _tree(fitted) if isinstance(fitted, Tree) else "",
            "Settings": f"<pre>{escape(str(fitted))}</pre>"
            if isinstance(fitted, Neighbors)
            else "",
            "Rules": _rules(model, X, y, adjective) if isinstance(model, WithRules) else "",
            "Column importances": _importances(model),
            "Columns": _columns(model),
        }
    with replacing(path) as stream:
        stream.write(_page(model, sections).encode())


def _page(model: Estimator, sections: dict[str, str]) -> str:
    schema, (size, unit) = model._model.schema, model._size()
    title = escape(f"Predicting {printable(schema.target.name)}")
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    body = "\n".join(
        f"<section><h2>{name}</h2>\n{content}</section>"
        for name, content in sections.items()
        if content
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>body {{ margin: 2rem auto; padding: 0 1rem; color: #222; }}
{html.style()}</style>
</head>
<body class="hedgerow">
<h1>{title}</h1>
<p class="note">{escape(type(model).__name__)}, {unit}: {size:,}.
Trained on {count(schema.n_rows, "row")}. Made with hedgerow {__version__}.</p>
{body}
<script>{_SCRIPT}</script>
</body>
</html>
"""


def _scores(card: Scorecard) -> str:
    matrix = f"<h3>Confusion matrix</h3>{html.table(card.classes, '<')}" if card.classes else ""
    figures = html.table(card.figures, "<<", headed=False)
    verdict = f'<p class="verdict">{escape(card.verdict)}</p>'
    return f"<h3>{escape(card.heading)}</h3>{verdict}{figures}{matrix}"


def _tree(tree: Tree) -> str:
    return (
        "<p>Start at the top and follow the lines that a case meets. Bars and counts show the "
        "training rows. A missing value follows every branch, in proportion.</p>"
        '<p><button value="open">Unfold all</button> <button value="closed">Fold all</button></p>'
    ) + html.tree_html(tree)


def _rules(model: WithRules, X: Any, y: Any, adjective: str) -> str:
    table, sides = model.rule_table(), "><<"
    rows = figures_text(table[:_MOST_RULES])
    if X is not None:
        new = figures_text(model.rule_table(X, y).select(["rows", "confidence"])[:_MOST_RULES])
        new[0] = [f"{adjective} rows", f"{adjective} confidence"]
        rows = [old + cells for old, cells in zip(rows, new, strict=True)]
    order = (
        "There is one for each leaf."
        if isinstance(model._model, Tree)
        else "The first that a case meets decides."
    )
    rest = f"<p>{len(table) - _MOST_RULES:,} more rules are not shown.</p>" * (
        len(table) > _MOST_RULES
    )
    return (
        f"<p>{order} Support is the share of the training rows that a rule decides, "
        "confidence is how many of those it gets right, "
        "and lift is that confidence over the class's usual share.</p>"
        f"{html.table(rows, sides)}{rest}"
    )


def _importances(model: Estimator) -> str:
    fitted = model._model
    if isinstance(fitted, Neighbors):
        amounts = fitted.choices.feature_weights * (fitted.choices.space.factors > 0)
        meaning = "weight in the distance"
    elif isinstance(fitted, Tree):
        amounts, meaning = fitted.importances, "information that the tree's tests gain"
    else:
        amounts, meaning = fitted.importances, "use in rules, by the rows that each rule decides"
    lines = [
        line
        for line in np.argsort(-amounts, kind="stable")[:_MOST_IMPORTANCES]
        if amounts[line] > 0
    ]
    rows = ""
    for line in lines:
        name = escape(printable(fitted.schema.features[line].name))
        bar = html.bar([(PALETTE[0], amounts[line] / amounts.max())])
        share = amounts[line] / amounts.sum()
        rows += f'<tr><td>{name}</td><td>{bar}</td><td class="figure">{share:.1%}</td></tr>'
    return f"<p>Each column's share of the {meaning}.</p><table>{rows}</table>" if rows else ""


def _columns(model: Estimator) -> str:
    rows = [
        (*cells, "; ".join(map(printable, notes)))
        for cells, notes in report_rows(model._model.schema)
    ]
    return html.table([(*HEADINGS, "notes"), *rows], "<<><<")
