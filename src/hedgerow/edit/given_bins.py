"""The lines of one column of a scorecard, from the thresholds or categories that a user gave."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Hints, Training
from hedgerow.codebook.encode import encode_cells
from hedgerow.codebook.markers import is_one_value
from hedgerow.errors import HedgerowError, quote, quote_some
from hedgerow.schema import UNSEEN, Column, Schema
from hedgerow.scorecard.binning import Binning, bins_of
from hedgerow.scorecard.learners import CardLearner
from hedgerow.scorecard.special import special_codes

_MOST_LINES = 200


def binning_at(learner: CardLearner, table: Training, feature: int, at: Any) -> Binning:
    """Bin a feature as ``at`` says.

    Each special code, and the missing values, have a line of their own if they have enough rows.
    Otherwise they join the largest line, as new categories do.
    """
    schema = table.schema
    column = schema.features[feature]
    items = _listed(at)
    if not 0 < len(items) < _MOST_LINES:
        wanted = "lists of its categories" if column.categories else "thresholds"
        raise HedgerowError(
            f"To rebin {quote(column.name)}, at must be from 1 to {_MOST_LINES - 1} {wanted}."
        )
    special = special_codes(learner.special, schema, learner.hints).get(feature, np.empty(0))
    thresholds = np.empty(0)
    if column.categories:
        lines = _category_lines(schema, column, items, special, learner.hints)
        if (lines < 0).all():
            raise HedgerowError(f"Every category of {quote(column.name)} is a special code.")
        if feature in learner.directions(schema) and (np.diff(lines[lines >= 0]) < 0).any():
            raise HedgerowError(
                f"{quote(column.name)} is monotone, so each line must be a run of its categories."
            )
    else:
        thresholds = np.unique(_codes(schema, column, items, learner.hints))
        lines = np.append(np.arange(len(thresholds) + 1), np.full(len(special), -1))
    n_ordinary = int(lines.max()) + 1
    slots = np.append(lines, [-1, -1])
    slots[slots < 0] = n_ordinary + np.arange(len(special) + 2)
    apart = Binning(feature, bool(column.categories), thresholds, special, slots.astype(np.uint8))
    counts = table.sampling.counts_of(len(table.rows))
    rows = np.bincount(bins_of((apart,), table.values), counts, apart.n_bins)
    has_own_line = rows >= learner.min_rows(float(counts.sum()))
    has_own_line[:n_ordinary] = True
    has_own_line[-2] = False  # unseen categories
    merged = np.where(has_own_line, np.cumsum(has_own_line) - 1, rows[:n_ordinary].argmax())
    is_whole = column.kind == "number" and not has_fractions(table, feature)
    return replace(apart.regrouped(merged), is_whole=is_whole)


def has_fractions(table: Training, feature: int) -> bool:
    return bool((table.values[feature] % 1 > 0).any())


def _listed(given: Any) -> list[Any]:
    return [] if given is None else [given] if is_one_value(given) else list(given)


def _codes(schema: Schema, column: Column, cells: list[Any], hints: Hints) -> Floats:
    if not (cells and all(map(is_one_value, cells))):
        raise HedgerowError(f"{quote(cells)} is not a list of values of {quote(column.name)}.")
    codes = encode_cells(schema, column, cells, hints)
    is_unknown = np.isnan(codes) | ((codes == UNSEEN) & bool(column.categories))
    if is_unknown.any():
        known = f", which has {quote_some(column.categories, 20)}" if column.categories else ""
        unknown = quote(cells[int(is_unknown.argmax())])
        raise HedgerowError(f"{unknown} is not a value of {quote(column.name)}{known}.")
    return codes


def _category_lines(
    schema: Schema, column: Column, items: list[Any], special: Floats, hints: Hints
) -> Ints:
    """Give each category's line, or -1 for a special code. The unlisted ones share a last line."""
    lines = np.full(len(column.categories), len(items))
    for line, item in enumerate(items):
        codes = _codes(schema, column, _listed(item), hints).astype(np.int64)
        if (lines[codes] < line).any():
            twice = column.categories[codes[lines[codes].argmin()]]
            raise HedgerowError(f"The category {quote(twice)} is listed for two lines.")
        lines[codes] = line
    is_ordinary = ~np.isin(np.arange(len(lines)), special)
    _, firsts, numbers = np.unique(lines[is_ordinary], return_index=True, return_inverse=True)
    lines[:] = -1
    lines[is_ordinary] = firsts.argsort().argsort()[numbers] if column.ordered else numbers
    return lines
