"""Columns from SPSS and Stata, in which a value is both a code and a label, as 1 is for "agree".

The reader gives such a column in one of the two forms. Which one depends on the rows in the file,
so the codebook turns it into the form that the column's kind, or the trained model, calls for.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.codebook.frames.cells import Cells, form_of
from hedgerow.codebook.frames.distinct import distinct_of
from hedgerow.codebook.hints import Hints
from hedgerow.errors import quote
from hedgerow.io.cells import as_column, as_text
from hedgerow.schema import Label

_EXAMPLES = 3


def as_codes(cells: Cells) -> Cells:
    """Replace a column's value labels with their codes."""
    if not cells.value_labels or form_of(cells) != "declared":
        return cells
    codes: dict[Label, Label] = {label: code for code, label in cells.value_labels.items()}
    distinct = distinct_of(cells)
    values = as_column([*(codes.get(label, label) for label in distinct.as_list()), None])
    return replace(cells, data=pa.chunked_array([values.take(distinct.positions)]))


def as_labels(cells: Cells) -> Cells:
    """Replace a column's codes with their value labels, as categories in the order of the codes.

    A code that has no label becomes its own text.
    """
    if not cells.value_labels or form_of(cells) == "declared":
        return cells
    if isinstance(cells.data, np.ndarray):
        data = pa.array(cells.data, from_pandas=True)
    else:
        data = cells.data.combine_chunks()
    codes = data.drop_null().unique().sort()
    labels = [cells.value_labels.get(code, as_text(code)) for code in codes.to_pylist()]
    declared = pa.DictionaryArray.from_arrays(
        pc.index_in(data, codes), pa.array(labels, pa.string())
    )
    return replace(cells, data=pa.chunked_array([declared]))


def as_trained(cells: Cells, trained: Sequence[Label]) -> Cells:
    """Convert a column to codes or to labels, whichever matches more ``trained`` categories."""
    if not cells.value_labels:
        return cells
    texts = set(map(as_text, trained))
    n_codes = sum(as_text(code) in texts for code in cells.value_labels)
    n_labels = sum(label in texts for label in cells.value_labels.values())
    return as_codes(cells) if n_codes > n_labels else as_labels(cells)


def with_both_forms(cells: Cells, hints: Hints) -> Hints:
    """Extend the hints, so that marking a code or its value label as missing marks both."""
    if not cells.value_labels:
        return hints
    pairs = [
        {as_text(code).lower(), label.strip().lower()} for code, label in cells.value_labels.items()
    ]
    marked = [pair for pair in pairs if pair & hints.markers]
    return replace(hints, own_markers=hints.own_markers.union(*marked))


def unused_labels_notice(cells: Cells, hints: Hints) -> str | None:
    """The notice that a column was read as numbers although some have value labels, or None."""
    pairs = [
        f"{as_text(code)} for {quote(label)}"
        for code, label in (cells.value_labels or {}).items()
        if as_text(code) not in hints.markers
    ]
    if not pairs:
        return None
    examples = ", ".join(pairs[:_EXAMPLES])
    return (
        f"read as numbers, as only some of its values have labels, such as {examples}. Name any "
        "that mean a missing value in missing (--missing), or give it the kind 'category'"
    )
