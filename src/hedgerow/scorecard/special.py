"""Reading the ``special`` parameter: codes such as -9, which are no part of a column's order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.codebook import Hints
from hedgerow.codebook.encode import encode_cells
from hedgerow.codebook.frames.frame import column_positions
from hedgerow.codebook.markers import is_one_value
from hedgerow.errors import HedgerowError, notify, quote
from hedgerow.schema import UNSEEN, Schema

_MOST_CODES = 50


def check_special(special: Any) -> None:
    if special is not None and not isinstance(special, Mapping):
        raise HedgerowError(
            f"special must be a dict from columns to codes, as in {{'months': [-9, -8]}}, "
            f"not {quote(special)}."
        )


def special_codes(
    special: Mapping[Any, Any] | None, schema: Schema, hints: Hints
) -> dict[int, Floats]:
    """Encode the user's special codes, by feature. Ignored columns are skipped."""
    special = special or {}
    names = [column.name for column in schema.columns]
    found = {}
    for position, given in zip(column_positions(names, special), special.values(), strict=True):
        column = schema.columns[position]
        cells = [given] if is_one_value(given) else list(given)
        if column.kind == "ignore" or not cells:
            continue
        if len(cells) > _MOST_CODES:
            raise HedgerowError(
                f"special has {len(cells):,} codes for {quote(column.name)}. "
                f"The limit is {_MOST_CODES}."
            )
        codes = encode_cells(schema, column, cells, hints)
        if np.isnan(codes).any():
            raise HedgerowError(
                f"The special code {quote(cells[np.isnan(codes).argmax()])} of "
                f"{quote(column.name)} is read as a missing value. Leave it out of special."
            )
        if column.categories and UNSEEN in codes:
            absent = cells[int(np.argmax(codes == UNSEEN))]
            notify(f"No row of {quote(column.name)} has the special code {quote(absent)}.")
            codes = codes[codes != UNSEEN]
        found[schema.feature_index[column.name]] = np.unique(codes)
    return found
