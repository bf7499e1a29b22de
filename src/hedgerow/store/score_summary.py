"""Reading and checking a model's saved score, with the data for its charts."""

from itertools import pairwise
from typing import Any

from hedgerow.core.score_summary import SCATTER_BINS, HeldOut, Ranking, Scatter, ScoreSummary
from hedgerow.store.checks import field, items, require

_MALFORMED = "the scorecard is malformed"


def unpack(record: dict[str, Any] | None) -> ScoreSummary | None:
    if record is None:
        return None
    figures = _rows(record, "figures")
    require(figures and len(figures[0]) == 2, _MALFORMED)
    held_out = field(record, "held_out", dict, None) if "held_out" in record else None
    return ScoreSummary(
        _text(record, "heading"),
        figures,
        _text(record, "verdict"),
        _rows(record, "classes"),
        None if held_out is None else _held_out(held_out),
    )


def _text(record: dict[str, Any], name: str) -> str:
    require(field(record, name, str).isprintable(), _MALFORMED)
    return record[name]


def _rows(record: dict[str, Any], name: str) -> tuple[tuple[str, ...], ...]:
    rows = tuple(map(tuple, items(record, name, list)))
    are_text = all(isinstance(cell, str) and cell.isprintable() for row in rows for cell in row)
    require(are_text and all(rows) and len(set(map(len, rows))) <= 1, _MALFORMED)
    return rows


def _held_out(record: dict[str, Any]) -> HeldOut:
    scatter = field(record, "scatter", dict, None)
    return HeldOut(
        _text(record, "headline"),
        tuple(map(_ranking, items(record, "rankings", dict))),
        _rows(record, "gains"),
        None if scatter is None else _scatter(scatter),
        None if record.get("caveat") is None else _text(record, "caveat"),
    )


def _ranking(record: dict[str, Any]) -> Ranking:
    cutoffs, predicted, actual = (
        items(record, name, float) for name in ("cutoffs", "predicted", "actual")
    )
    rows, hits, answered = (
        items(record, name, int, float) for name in ("rows", "hits", "answered")
    )
    require(
        len(cutoffs) == len(rows) == len(hits) > 0
        and len(predicted) == len(actual) > 0
        and len(answered) == 2
        and all(0 <= share <= 1 for share in cutoffs + predicted + actual)
        and all(fewer < more for fewer, more in pairwise((0, *rows)))
        and all(0 <= found <= n for n, found in (*zip(rows, hits, strict=True), answered))
        and 0 < hits[-1] < rows[-1] < 1e100,
        _MALFORMED,
    )
    return Ranking(_text(record, "name"), cutoffs, rows, hits, answered, predicted, actual)


def _scatter(record: dict[str, Any]) -> Scatter:
    low, high = field(record, "low", float), field(record, "high", float)
    cells, counts = items(record, "cells", int), items(record, "counts", int)
    predicted, actual = items(record, "predicted", float), items(record, "actual", float)
    require(
        1e-300 < high - low < 1e300
        and len(cells) == len(counts) > 0
        and len(predicted) == len(actual)
        and all(0 <= cell < SCATTER_BINS**2 for cell in cells)
        and min(counts) > 0,
        _MALFORMED,
    )
    return Scatter(low, high, cells, counts, field(record, "n_outside", int), predicted, actual)
