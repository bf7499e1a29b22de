"""The commonest reasons among the rows that a model of two classes flags."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Frame
from hedgerow.core.fitted import Fitted
from hedgerow.io.text import percent
from hedgerow.reasons import has_reasons, reason_columns

_N_RANKS = 4
_MOST_REASONS = 10


class Reasons(NamedTuple):
    n_flagged: int
    rows: list[list[str]]
    """The headings, and then each reason with the shares of the flagged rows that have it."""
    n_hidden: int


def flagged_values(fitted: Fitted, frame: Frame | None) -> Floats | None:
    """Encode the rows that the model flags, if it can give reasons for them."""
    if frame is None or fitted.schema.positive is None or not has_reasons(fitted.model):
        return None
    values = fitted.with_settings(strict=False).encode(frame)
    return values.compress(fitted.predict(values, False).classes == fitted.schema.positive, axis=1)


def reasons_of(fitted: Fitted, flagged: Floats | None) -> Reasons | None:
    if flagged is None or not (n_flagged := flagged.shape[1]):
        return None
    first, *later = map(_counted, reason_columns(fitted, flagged, _N_RANKS).values())
    anywhere = sum(later, first)
    if not anywhere:
        return None
    commonest = sorted(anywhere, key=lambda text: (-first[text], -anywhere[text], text))
    rows = [
        [text, percent(first[text] / n_flagged), percent(anywhere[text] / n_flagged)]
        for text in commonest[:_MOST_REASONS]
    ]
    headings = ["reason", "strongest", f"among the {_N_RANKS} strongest"]
    return Reasons(n_flagged, [headings, *rows], len(commonest) - len(rows))


def _counted(reasons: pa.Array) -> Counter[str]:
    counts = reasons.drop_null().value_counts().to_pylist()
    return Counter({each["values"]: each["counts"] for each in counts})
