"""A scorecard's reasons: the lines that add more than their group does on average.

How far a line is above its group's mean is the same for every row, so all the lines are ranked
once. A row's reasons are then the lowest ranks among its own lines.

Not meeting a pair is never a reason, even if the pair lowers the risk. The row may have failed it
by a condition that helped, such as never paying late.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.reasons.base import Ranked, least_rise, rank
from hedgerow.scorecard.binning import bins_of
from hedgerow.scorecard.card.lines import BOTH, Group
from hedgerow.scorecard.card.model import Card
from hedgerow.scorecard.rows import BLOCK_ROWS


class Offset(NamedTuple):
    """A pair that lowers the prediction by as much as some lines of one of its columns raise it.

    Those lines are no reason for a row that meets the pair, since the column has helped that row.
    """

    group: int
    first_rank: int
    """The rank from which the group's lines are offset."""
    pair: int
    pair_rank: int
    """The rank that shows that a row meets the pair."""


class LineRanks(NamedTuple):
    """A card's lines, ranked by how far each is above its group's mean."""

    ranks: list[Ints]
    """For each group: the rank of each bin, from 0."""
    texts: list[str]
    """The text of each rank that is a reason. The later ranks are not above their means."""
    offsets: list[Offset]


def line_ranks(card: Card) -> LineRanks:
    """Rank all the lines of a card. Of equal ones, the first that is printed comes first."""
    effects = [card.effects_of(group.amounts) for group in card.groups]
    rises = [own - card.mean_effect(group) for own, group in zip(effects, card.groups, strict=True)]
    lines = sorted(card.lines, key=lambda line: -rises[line.group][line.bin])
    ranks = [np.full(len(own), len(lines)) for own in rises]
    for position, line in enumerate(lines):
        ranks[line.group][line.bin] = position
    least = least_rise(np.concatenate([[0.0], *effects]))
    ranked_rises = np.array([rises[line.group][line.bin] for line in lines])
    n_reasons = np.count_nonzero(ranked_rises > least)
    offsets = []
    for index, pair in enumerate(card.groups):
        if pair.is_pair:
            first = int(np.count_nonzero(ranked_rises > least - rises[index][BOTH]))
            offsets += [
                Offset(own, first, index, int(ranks[index][BOTH]))
                for own, group in enumerate(card.groups)
                if _is_side_of(group, pair) and any(first <= at < n_reasons for at in ranks[own])
            ]
    return LineRanks(ranks, [line.text.strip() for line in lines[:n_reasons]], offsets)


def _is_side_of(group: Group, pair: Group) -> bool:
    return not group.is_pair and group.term[0].feature in [side.feature for side in pair.term]


@rank.register
def _rank_lines(card: Card, values: Floats, n: int, n_jobs: int | None) -> Ranked:
    lines = line_ranks(card)
    no_reason = len(lines.texts)
    smallest_type = np.min_scalar_type(sum(map(len, lines.ranks)))
    tables = [ranks.astype(smallest_type) for ranks in lines.ranks]
    codes = np.full((n, values.shape[1]), no_reason, smallest_type)

    def rank_block(rows: slice) -> None:
        found = [
            ranks.take(bins_of(term, values[:, rows]))
            for ranks, term in zip(tables, card.terms, strict=True)
        ]
        for group, first_rank, pair, pair_rank in lines.offsets:
            found[group][(found[pair] == pair_rank) & (found[group] >= first_rank)] = no_reason
        # An insertion sort of all the rows at once: each place keeps the lower rank.
        for n_earlier, ranks in enumerate(found):
            for place in codes[: n_earlier + 1, rows]:
                higher = np.maximum(place, ranks)
                np.minimum(place, ranks, out=place)
                ranks[:] = higher

    with ThreadPool(n_jobs, values.shape[1]) as pool:
        pool.map(rank_block, slices(values.shape[1], BLOCK_ROWS))
    return Ranked(codes, lines.texts)
