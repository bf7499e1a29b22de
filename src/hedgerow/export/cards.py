"""A scorecard's groups as short lists of rules, of which a row takes the first that it meets."""

import math

import numpy as np

from hedgerow.core.condition import Condition
from hedgerow.rules.model import Premise, only_missing
from hedgerow.schema import Column, Schema
from hedgerow.scorecard.binning import MISSING_SLOT, UNSEEN_SLOT, Binning
from hedgerow.scorecard.card.lines import BOTH, Group

BinRule = tuple[Premise, int]
"""Some conditions, and the bin of the rows that meet them."""


def rules_of_group(group: Group, schema: Schema) -> list[BinRule]:
    """List the rules that find a row's bin. The last has no conditions."""
    sides = [(schema.features[binning.feature], binning) for binning in group.term]
    if group.is_pair:
        return _pair_rules(sides)
    ((column, binning),) = sides
    write = _category_rules if binning.is_categorical else _range_rules
    *earlier, (_, last) = write(column, binning)
    return [*earlier, ((), last)]


def is_one_number(condition: Condition) -> bool:
    """Whether a condition's range holds a single number, as that of a special code does."""
    return math.isfinite(condition.up_to) and condition.above == _just_below(condition.up_to)


def _just_below(number: float) -> float:
    return math.nextafter(number, -math.inf)


def _equal_to(column: Column, code: float) -> Condition:
    return Condition(column, _just_below(code), code)


def _categories_in(column: Column, binning: Binning, line: int) -> Condition:
    is_met = binning.bin_of_slot == line
    return Condition(
        column,
        codes=tuple(np.flatnonzero(is_met[:UNSEEN_SLOT]).tolist()),
        or_gap=bool(is_met[MISSING_SLOT]),
        or_unseen=bool(is_met[UNSEEN_SLOT]),
    )


def _category_rules(column: Column, binning: Binning) -> list[BinRule]:
    """Give a rule for each line, ending with the line that takes unseen categories."""
    unseen = int(binning.bin_of_slot[UNSEEN_SLOT])
    lines = [line for line in range(binning.n_bins) if line != unseen]
    return [((_categories_in(column, binning, line),), line) for line in [*lines, unseen]]


def _range_rules(column: Column, binning: Binning) -> list[BinRule]:
    """Give rules for the special codes, and then for the ranges, each by its upper end alone."""
    bins = binning.bin_of_slot.tolist()
    missing = bins[MISSING_SLOT]
    rules: list[BinRule] = [
        ((_equal_to(column, code),), bins[slot])
        for code, slot in zip(binning.special.tolist(), binning.special_slots, strict=True)
    ]
    if missing not in bins[: binning.n_ranges]:
        rules.append(((only_missing(column),), missing))
    for up_to, line in zip([*binning.thresholds.tolist(), math.inf], bins, strict=False):
        rules.append(((Condition(column, up_to=up_to, or_gap=line == missing),), line))
    return rules


def _pair_rules(sides: list[tuple[Column, Binning]]) -> list[BinRule]:
    """Give the rule of a pair, after one for each special code that its ranges would take in."""
    exceptions: list[BinRule] = []
    premise = []
    for column, side in sides:
        if side.is_categorical:
            premise.append(_categories_in(column, side, 1))
            continue
        (threshold,) = side.thresholds.tolist()
        bounds = (-math.inf, threshold) if side.bin_of_slot[0] else (threshold, math.inf)
        premise.append(Condition(column, *bounds))
        within = side.special[premise[-1].holds(side.special)]
        exceptions += [((_equal_to(column, code),), 0) for code in within.tolist()]
    return [*exceptions, (tuple(premise), BOTH), ((), 0)]
