"""The fewest changes to a row that would change the class that a scorecard predicts.

::

    until one change is enough, make the change that moves the total furthest
    then pull each change back as near to the row's own value as will still do

Without pairs the columns' points are independent, and so no fewer changes would do.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Ints
from hedgerow.explain.base import Row
from hedgerow.explain.changes import Change, Counterfactual, distance_to, nearest_code
from hedgerow.schema import Column, printable
from hedgerow.scorecard.binning import UNSEEN_SLOT, Binning
from hedgerow.scorecard.card.model import PointsCard
from hedgerow.tree import Condition


class _Move(NamedTuple):
    """A new value for one feature. Moves sort by how far they go."""

    distance: float
    feature: int
    condition: str
    code: float


def fewest_changes(card: PointsCard, row: Row) -> Counterfactual | None:
    """Find few changes to a row that change its predicted class, or None if none are found."""
    is_other = card.predictions_by_total.classes != row.predicted_class
    if not is_other.any():
        return None
    direction = 1 if is_other[-1] else -1

    def positions(made: list[_Move], tried: list[_Move]) -> Ints:
        """The position among the possible totals after the moves ``made`` and each ``tried``."""
        values = np.repeat(row.codes[:, None], len(tried), axis=1)
        for move in made:
            values[move.feature] = move.code
        values[[move.feature for move in tried], range(len(tried))] = [move.code for move in tried]
        return card.points(values) - card.possible_totals[0]

    moves = sorted(move for feature in card.used for move in _moves(card, row, feature))
    made: list[_Move] = []
    is_enough = False
    while not is_enough:
        changed = {move.feature for move in made}
        if not (tried := [move for move in moves if move.feature not in changed]):
            return None
        reached = positions(made, tried)
        is_enough = is_other[reached].any()
        made.append(tried[np.argmax(is_other[reached] if is_enough else direction * reached)])
    for index, far in enumerate(made):
        tried = [move for move in moves if move.feature == far.feature]
        made[index] = tried[np.argmax(is_other[positions(made, tried)])]
    changes = tuple(_change(row, move) for move in made if move.distance >= 0)
    is_fewest = len(changes) <= 2 or not any(group.is_pair for group in card.groups)
    return Counterfactual(changes, row.schema.classes[1 - row.predicted_class], is_fewest)


def _change(row: Row, move: _Move) -> Change:
    column = row.schema.features[move.feature]
    new_value = column.value(move.code)
    return Change(column.name, move.condition, row.value(column), row.text(column), new_value)


def _moves(card: PointsCard, row: Row, feature: int) -> list[_Move]:
    """List a move to each set of values that the card tells apart.

    The first leaves the row as it is, and has a negative distance.
    """
    column = card.schema.features[feature]
    binnings = [side for term in card.terms for side in term if side.feature == feature]
    own = row.code(column)
    special = {code for binning in binnings for code in binning.special.tolist()}
    moves = [_Move(-1.0, feature, "", own)]
    for part in _conditions(column, binnings):
        code = nearest_code(part, own)
        if code in special and not column.categories:
            code = min(part.up_to, column.high or 0.0)
        moves.append(_Move(max(0.0, distance_to(part, own)), feature, str(part), code))
    if not column.categories:
        name = printable(column.name)
        moves += [_Move(math.inf, feature, f"{name} = {column.text(at)}", at) for at in special]
    if column.gaps:
        moves.append(_Move(math.inf, feature, f"{printable(column.name)} is missing", math.nan))
    return moves


def _conditions(column: Column, binnings: list[Binning]) -> list[Condition]:
    """List the ranges, or the sets of categories, that share a bin in every binning."""
    if column.categories:
        bins = np.array([binning.bin_of_slot[:UNSEEN_SLOT] for binning in binnings])
        sets = np.unique(bins, axis=1, return_inverse=True)[1].ravel()
        members = (np.flatnonzero(sets == each).tolist() for each in range(sets.max() + 1))
        return [Condition(column, codes=tuple(codes)) for codes in members]
    thresholds = np.unique(np.concatenate([binning.thresholds for binning in binnings])).tolist()
    return [Condition(column, *ends) for ends in pairwise([-math.inf, *thresholds, math.inf])]
