"""One offline HTML page about a model, fit for people who have to approve it.

Each module here works out what one section shows. The templates in ``draw`` lay it out.
"""

import base64
import hashlib
from typing import Any

import numpy as np

from hedgerow._version import __version__
from hedgerow.codebook.report import HEADINGS, report_rows
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.draw.colours import PALETTE
from hedgerow.draw.html import diagram, render
from hedgerow.draw.notes import notes_of
from hedgerow.errors import quietly
from hedgerow.io.atomic import PathLike, replacing
from hedgerow.report.charts import charts_of
from hedgerow.report.drawing import drawing_of
from hedgerow.report.formulas import formulas_of
from hedgerow.report.matrix import matrix_blocks
from hedgerow.report.opening import purpose_text
from hedgerow.report.scoring import gather_scoring
from hedgerow.report.segments import segments_of
from hedgerow.report.sets import Wording
from hedgerow.report.slider import slider_of
from hedgerow.schema import printable

_MOST_IMPORTANCES = 30


def write_page(
    fitted: Fitted, path: PathLike, X: Any = None, y: Any = None, sample_weight: Any = None
) -> None:
    """Write a model's HTML report to ``path``. ``hedgerow.write_report`` explains the arguments."""
    fitted.schema.require_columns("A report")
    model = fitted.model
    scoring = gather_scoring(fitted, X, y, sample_weight)
    held_out = scoring.charted.held_out if scoring.charted else None
    wording = Wording()
    drawing = drawing_of(model, wording, fitted.weight_noun)
    legend = drawing.legend if drawing else ()
    columns = [
        (*cells, "; ".join(map(printable, notes))) for cells, notes in report_rows(model.schema)
    ]
    with quietly():
        page = render(
            "report.html",
            fitted=fitted,
            model=model,
            purpose=purpose_text(fitted),
            notes=notes_of(model),
            evidence=scoring,
            drawing=drawing,
            diagram=diagram(model),
            segments=segments_of(fitted, scoring, wording),
            formulas=formulas_of(model, wording),
            sets=wording.sets,
            matrix_blocks=matrix_blocks,
            held_out=held_out,
            charts=charts_of(held_out, legend, fitted.learner.loss_function) if held_out else [],
            slider=slider_of(held_out, model.cutoff) if held_out else None,
            importances=_importances(model),
            bar_colour=PALETTE[0],
            columns=[(*HEADINGS, "notes"), *columns],
            version=__version__,
            script_digest=base64.b64encode(
                hashlib.sha256(render("report.js").encode()).digest()
            ).decode(),
        )
    with replacing(path) as stream:
        stream.write(page.encode())


def _importances(model: Model) -> list[tuple[str, float]]:
    shares = model.importances
    heaviest = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    return [(model.schema.features[i].name, shares[i]) for i in heaviest[:_MOST_IMPORTANCES]]
