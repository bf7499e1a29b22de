"""A scorecard to and from JSON and arrays. Its groups of lines are all in the JSON."""

from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.schema import Schema
from hedgerow.scorecard.binning import MOST_BINS, Binning, n_bins_of
from hedgerow.scorecard.card.lines import BOTH, Figures, Group
from hedgerow.scorecard.card.model import Card, NumberCard, PointsCard, Totals
from hedgerow.store.archive import Archive, Packed
from hedgerow.store.checks import field, items, require
from hedgerow.store.models import bands, regression, tree
from hedgerow.store.schema import check_codes, read_class_weights, read_costs

_MOST_POINTS = 1e10
"""The most points in a line, so that any sum of lines is exact in a float."""
_MOST_TOTALS = 10_000_000
"""The widest range of totals. A card holds a table with the probability at each."""


def pack(card: PointsCard | NumberCard) -> Packed:
    details = {
        "base": float(card.base),
        "groups": list(map(_packed_group, card.groups)),
        **{name: float(figure) for name, figure in card.figures._asdict().items()},
        **tree.pack_steering(card.monotone, card.edits),
    }
    if isinstance(card, NumberCard):
        band_details, arrays = bands.pack(card.bands)
        return details | band_details | {"loss": card.loss.setting}, arrays
    details["points_to_double"] = float(card.points_to_double)
    details["log_odds_at_zero"] = float(card.log_odds_at_zero)
    arrays = {f"total_{name}": array for name, array in card.totals._asdict().items()}
    return details, arrays | {"costs": card.costs, "class_weights": card.class_weights}


def _packed_group(group: Group) -> dict[str, Any]:
    binnings = [
        {
            "column": int(binning.feature),
            "thresholds": binning.thresholds.tolist(),
            "special": binning.special.tolist(),
            "bin_of_slot": binning.bin_of_slot.tolist(),
            "is_whole": binning.is_whole,
        }
        for binning in group.term
    ]
    by_bin = {"amounts": group.amounts, **group.figures._asdict()}
    return {"binnings": binnings} | {
        name: numbers.astype(float).tolist() for name, numbers in by_bin.items()
    }


def unpack(schema: Schema, details: dict[str, Any], archive: Archive) -> Card:
    figures = Figures(*(field(details, name, float) for name in Figures._fields))
    _check_figures(schema, Figures(*np.array(figures)[:, None]))
    groups = tuple(_group(schema, record) for record in items(details, "groups", dict))
    alone = [group.term[0].feature for group in groups if not group.is_pair]
    require(len(set(alone)) == len(alone), "a column has two groups of lines")
    parts = {
        "schema": schema,
        "groups": groups,
        "base": field(details, "base", float),
        "figures": figures,
        **tree.unpack_steering(schema, details),
    }
    amounts = np.concatenate([[parts["base"]], *(group.amounts for group in groups)])
    card = (_points_card if schema.classes else _number_card)(parts, amounts, details, archive)
    for group in groups:
        is_neutral = not group.is_pair or not card.effects_of(group.amounts[:BOTH]).any()
        require(is_neutral, "a pair has a number that its line does not show")
    return card


def _points_card(
    parts: dict[str, Any], amounts: Floats, details: dict[str, Any], archive: Archive
) -> Card:
    schema = parts["schema"]
    require(schema.positive is not None, "it has no positive class of two")
    are_whole = (amounts % 1 == 0) & (np.abs(amounts) <= _MOST_POINTS)
    require(are_whole.all(), "its points are not whole numbers within the limit")
    n_totals = 1 + sum(np.ptp(group.amounts) for group in parts["groups"])
    require(n_totals <= _MOST_TOTALS, f"its totals span over {_MOST_TOTALS:,} points, the limit")
    points = archive.array("total_points", np.int64, None)
    weights = archive.finite("total_weights", len(points))
    positive_weights = archive.finite("total_positive_weights", len(points))
    card = PointsCard(
        **parts,
        points_to_double=field(details, "points_to_double", float),
        log_odds_at_zero=field(details, "log_odds_at_zero", float),
        totals=Totals(points, weights, positive_weights),
        costs=read_costs(schema, archive),
        class_weights=read_class_weights(schema, archive),
    )
    require(
        1 <= abs(card.points_to_double) <= _MOST_POINTS
        and abs(card.log_odds_at_zero) <= _MOST_POINTS,
        "the scale of its points is invalid",
    )
    lowest, highest = card.possible_totals[[0, -1]]
    are_possible = (points >= lowest) & (points <= highest)
    are_weights = (weights > 0) & (weights < 1e100)
    are_shares = (positive_weights >= 0) & (positive_weights <= weights)
    require(
        len(points)
        and (are_possible & are_weights & are_shares).all()
        and (np.diff(points) > 0).all(),
        "the totals of its training rows are invalid",
    )
    return card


def _number_card(
    parts: dict[str, Any], amounts: Floats, details: dict[str, Any], archive: Archive
) -> Card:
    card = NumberCard(**parts, loss=regression.read_loss(details))
    are_positive = (amounts > 0).all() and card.figures.totals >= 0
    require(card.amount_name != "factor" or are_positive, "a factor or a rate is not above 0")
    with np.errstate(over="ignore"):
        farthest = abs(card.intercept) + sum(
            np.abs(card.effects_of(group.amounts)).max() for group in card.groups
        )
        require(np.isfinite(farthest), "its numbers are too large to add up")
    if field(details, "n_errors", float) == 0:  # there were too few rows to hold any out
        return card
    return replace(card, bands=bands.unpack(card.schema, details, archive, 1))


def _numbers(record: dict[str, Any], name: str) -> Floats:
    return np.array(items(record, name, float), np.float64)


def _check_figures(schema: Schema, figures: Figures) -> None:
    sizes = np.array([figures.rows, figures.weights, *([figures.totals] if schema.classes else [])])
    require(
        ((sizes >= 0) & (sizes < 1e100)).all()
        and figures.rows.any()
        and figures.weights.any()
        and figures.rows.max() < 2**63,
        "the figures of its training rows are invalid",
    )


def _group(schema: Schema, record: dict[str, Any]) -> Group:
    term = tuple(_binning(schema, part) for part in items(record, "binnings", dict))
    require(len(term) in (1, 2), "a group does not have one column or two")
    if len(term) == 2:
        require(
            all(side.n_bins == 2 and side.n_ranges in (0, 2) for side in term),
            "a side of a pair is not one condition",
        )
    amounts, *by_bin = arrays = [_numbers(record, name) for name in ("amounts", *Figures._fields)]
    require(
        all(len(array) == n_bins_of(term) for array in arrays),
        "a group's numbers do not fit its lines",
    )
    _check_figures(schema, figures := Figures(*by_bin))
    return Group(term, amounts, figures)


def _binning(schema: Schema, record: dict[str, Any]) -> Binning:
    feature = field(record, "column", int)
    require(0 <= feature < len(schema.features), "a line is on a column that does not exist")
    column = schema.features[feature]
    thresholds = _numbers(record, "thresholds")
    special = _numbers(record, "special")
    for codes in thresholds, special:
        check_codes(column, codes, "a threshold or special code")
        require((codes[1:] > codes[:-1]).all(), "its thresholds or special codes are out of order")
    n_slots = len(thresholds) + 1 + len(special)
    if column.categories:
        n_slots = len(column.categories)
        require(
            not len(thresholds) and np.isin(special, np.arange(n_slots)).all(),
            "a threshold or special code does not fit its column",
        )
    bins = items(record, "bin_of_slot", int)
    require(len(bins) == n_slots + 2, "a table of slots does not fit its column")
    require(0 <= min(bins) <= max(bins) < MOST_BINS, "a slot's line is out of range")
    binning = Binning(
        feature,
        bool(column.categories),
        thresholds,
        special,
        np.array(bins, np.uint8),
        field(record, "is_whole", bool),
    )
    require(len(set(bins[: binning.n_ranges])) == binning.n_ranges, "two ranges share a line")
    return binning
