"""One offline HTML page about a model, fit for people who have to approve it.

Each module here works out what one section shows, and a template in ``draw/templates/report``
lays it out. To add a section, write its template, list it in ``_SECTIONS``, and give it its values
in ``_page``. A section that renders as nothing is left out of the page.
"""

import base64
import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._version import __version__
from hedgerow.codebook import as_frame
from hedgerow.codebook.report import HEADINGS, report_rows
from hedgerow.core.figures import class_text
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.draw.cards import sheet_of
from hedgerow.draw.colours import PALETTE
from hedgerow.draw.html import diagram, render
from hedgerow.draw.notes import notes_of
from hedgerow.draw.steps import steps_of
from hedgerow.errors import HedgerowError, quietly, quote
from hedgerow.evaluation.grouping import Period
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.report.card import held_out_lines
from hedgerow.report.charts import charts_of
from hedgerow.report.drawing import drawing_of
from hedgerow.report.formulas import formulas_of
from hedgerow.report.labels import Labels, check_labels, relabelled
from hedgerow.report.matrix import matrix_blocks
from hedgerow.report.opening import opening_of
from hedgerow.report.reasons import flagged_values, reasons_of
from hedgerow.report.refits import Refits, refits_of
from hedgerow.report.scoring import Scoring, gather_scoring
from hedgerow.report.segments import segments_of
from hedgerow.report.sets import Wording
from hedgerow.report.slider import slider_of
from hedgerow.schema import printable

_SECTIONS = {
    "notes": "Notes",
    "card": "The card",
    "steps": "Each column's steps",
    "tree": "The tree",
    "rules": "The rules",
    "sets": "Sets of categories",
    "settings": "Settings",
    "segments": "Segments",
    "formulas": "Formulas",
    "scores": "Scores",
    "groups": "Scores by group",
    "charts": "Charts",
    "slider": "Choosing a cut-off",
    "reasons": "Why rows are flagged",
    "challenger": "Against boosting",
    "stability": "Stability",
    "drift": "Drift",
    "columns": "Columns",
    "absent": "Checks that were not made",
}
"""The template and the heading of each section, in the order of the page."""
_MOST_IMPORTANCES = 30


def write_page(
    fitted: Fitted,
    path: PathLike,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    by: Any = None,
    period: Period | None = None,
    training: Any = None,
    title: str | None = None,
    notes: str | None = None,
    labels: Labels | None = None,
) -> None:
    """Write a model's HTML report to ``path``. ``hedgerow.write_report`` explains the arguments."""
    fitted.schema.require_columns("A report")
    if (suffix := Path(path).suffix).lower() not in ("", ".html", ".htm"):
        raise HedgerowError(
            f"A report is written as .html, not as {quote(suffix)}. "
            "For a PDF, open the page in a browser and print it."
        )
    for name, text in ("title", title), ("notes", notes):
        if not isinstance(text, str | None):
            raise HedgerowError(f"The report's {name} must be text, not {quote(text)}.")
    labels = {} if labels is None else labels
    check_labels(labels, fitted.schema)
    if isinstance(training, tuple) and len(training) != 2:
        raise HedgerowError("training must be a table, or a pair of a table and its targets.")
    training, training_y = training if isinstance(training, tuple) else (training, None)
    if X is None:
        X, y = training, training_y
    frame = None if X is None else as_frame(X)
    scoring = gather_scoring(fitted, frame, y, sample_weight, by, period)
    with quietly():
        flagged = flagged_values(fitted, frame)
    refits = refits_of(fitted, training, training_y)
    if labels:
        fitted = replace(fitted, model=relabelled(fitted.model, labels))
        scoring = scoring.relabelled(labels)
        refits = refits and refits.relabelled(labels)
    with quietly():
        page = _page(fitted, scoring, refits, flagged, title or "", notes or "", labels)
    with replacing(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))


def _page(
    fitted: Fitted,
    scoring: Scoring,
    refits: Refits | None,
    flagged: Floats | None,
    title: str,
    notes: str,
    labels: Labels,
) -> str:
    model = fitted.model
    held_out = scoring.charted.held_out if scoring.charted else None
    wording = Wording()
    drawing = drawing_of(model, wording)
    legend = drawing.legend if drawing else ()
    slider = slider_of(model, scoring)
    return render(
        "report.html",
        sections=_SECTIONS,
        title=title.strip() or f"Predicting {printable(fitted.target.name)}",
        paragraphs=re.split(r"\n\s*\n", notes.strip()) if notes.strip() else [],
        fitted=fitted,
        model=model,
        class_text=lambda label: class_text(label, model.schema.target_name),
        opening=opening_of(fitted, scoring, slider, refits),
        model_notes=notes_of(model),
        scoring=scoring,
        refits=refits,
        reasons=reasons_of(fitted, flagged),
        sheet=sheet_of(model, held_out_lines(model, scoring)),
        steps=steps_of(model),
        drawing=drawing,
        diagram=diagram(model),
        segments=segments_of(fitted, scoring, wording),
        formulas=formulas_of(model, wording),
        sets=wording.sets,
        matrix_blocks=matrix_blocks,
        held_out=held_out,
        charts=charts_of(held_out, legend, fitted.learner.loss_function) if held_out else [],
        slider=slider,
        importances=_importances(model),
        bar_colour=PALETTE[0],
        columns=_column_rows(model, labels),
        version=__version__,
        script_digest=base64.b64encode(
            hashlib.sha256(render("report.js").encode()).digest()
        ).decode(),
    )


def _column_rows(model: Model, labels: Labels) -> list[tuple[str, ...]]:
    """Say how each column was read, and what the table calls any that has a label."""
    originals = {printable(label): name for name, label in labels.items()}
    rows: list[tuple[str, ...]] = [(*HEADINGS, "notes")]
    for cells, notes in report_rows(model.schema):
        if cells[0] in originals:
            notes = (f"{originals[cells[0]]} in the table", *notes)
        rows.append((*cells, "; ".join(map(printable, notes))))
    return rows


def _importances(model: Model) -> list[tuple[str, float]]:
    shares = model.importances
    heaviest = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return [(model.schema.features[i].name, shares[i]) for i in heaviest[:_MOST_IMPORTANCES]]
