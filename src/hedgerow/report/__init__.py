"""One offline HTML page about a model, fit for people who have to approve it."""

import base64
import hashlib
from typing import Any

import numpy as np

from hedgerow._version import __version__
from hedgerow.codebook.report import HEADINGS, report_rows
from hedgerow.draw.colours import PALETTE
from hedgerow.draw.html import diagram, render
from hedgerow.errors import quietly
from hedgerow.evaluation import ClassEvaluation, Evaluation, cross_validate, score_fitted
from hedgerow.evaluation.overlap import GivenRows, read_given
from hedgerow.evaluation.ranking import gains_text
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.rules.table import rule_table, rules_of
from hedgerow.schema import printable
from hedgerow.tasks.fitted import Fitted
from hedgerow.tree.text import figures_text

_MOST_RULES, _MOST_IMPORTANCES = 500, 30


def write_page(fitted: Fitted, path: PathLike, X: Any = None, y: Any = None) -> None:
    """The arguments are those of ``hedgerow.write_report``."""
    model, given = fitted.model, None if X is None else read_given(fitted, X, y)
    shares, n_rules = model.importances, len(rules_of(model))
    heaviest = np.argsort(-shares, kind="stable")[
        : min(_MOST_IMPORTANCES, np.count_nonzero(shares))
    ]
    columns = [
        (*cells, "; ".join(map(printable, notes))) for cells, notes in report_rows(model.schema)
    ]
    with quietly():
        result = _evaluate(fitted, given)
        page = render(
            "report.html",
            fitted=fitted,
            model=model,
            cards=[card for card in (result and result.scorecard(), fitted.scorecard) if card],
            gains=_gains(result),
            diagram=diagram(model),
            rules=_rule_rows(fitted, given) if n_rules else [],
            n_hidden_rules=n_rules - _MOST_RULES,
            importances=[(model.schema.features[index].name, shares[index]) for index in heaviest],
            bar_colour=PALETTE[0],
            columns=[(*HEADINGS, "notes"), *columns],
            version=__version__,
            script_digest=base64.b64encode(
                hashlib.sha256(render("report.js").encode()).digest()
            ).decode(),
        )
    with replacing(path) as stream:
        stream.write(page.encode())


def _evaluate(fitted: Fitted, given: GivenRows | None) -> Evaluation | None:
    """Score the model on held-out rows. A saved score, with the user's own folds, is not redone."""
    if given is None:
        return None
    if given.are_all_training:
        return None if fitted.scorecard else cross_validate(fitted.learner, given.frame, given.y)
    return score_fitted(fitted, given)


def _gains(result: Evaluation | None) -> dict[str, Any] | None:
    if not isinstance(result, ClassEvaluation) or result.average_precision is None:
        return None
    return {"positive": result.positive, "rows": gains_text(result.gains())}


def _rule_rows(fitted: Fitted, given: GivenRows | None) -> list[list[str]]:
    rows = figures_text(rule_table(fitted)[:_MOST_RULES])
    if given is None or given.are_all_training:
        return rows
    adjective = "new" if given.overlap or given.are_recognisable else "given"
    names = ["rows", "confidence"] if fitted.schema.classes else ["rows", "mean", "rmse"]
    table = rule_table(fitted, *given.scored_table())
    new = figures_text(table.select(names)[:_MOST_RULES])
    new[0] = [f"{adjective} {name}" for name in names]
    return [old + cells for old, cells in zip(rows, new, strict=True)]
