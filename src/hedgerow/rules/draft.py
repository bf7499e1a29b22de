"""A list of rules in the making, which knows the rule that decides each training row.

Its loss, in bits, is the entropy of the classes among each rule's rows, which rewards ranking, plus
a charge for each row outside its rule's commonest class. One pass over the rows that a premise
meets tells what it would save at every position in the list::

    position   rule       rows that the premise meets
    0          a and b    .....                            stay
    1          c          ...          <- inserted here    move to the new rule
    2          default    ........                         move to the new rule

Rules live in slots, which stay put while the order changes. Slot 0 is the default.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Hashes, Indices, Ints, helper, inline, kernel, run
from hedgerow._runtime.threads import slices
from hedgerow.core.decisions import EPSILON
from hedgerow.rules.rowsets import (
    NO_ROWS,
    ONE,
    Parts,
    all_meeting,
    count_bits,
    first_row,
    meeting,
    padded,
    twins_of,
)
from hedgerow.tree.arrays import clear
from hedgerow.tree.grow.workspace import Samples

MOST_RULES = 2_000
NO_CLASS = -1
_BITS_PER_ERROR = 4.0
_ROWS_PER_CALL = 1 << 26


class RuleLimits(NamedTuple):
    max_rules: int
    min_weight: float
    """Of the rows that a rule decides."""
    rest: int
    """A class that must be commoner under the default than under any rule, or ``NO_CLASS``."""


class _Board(NamedTuple):
    bits: Hashes
    """For each condition, the rows that meet it."""
    labels: Indices
    weights: Floats
    owners: Indices
    """The slot of the rule that decides each row."""
    twins: Hashes
    """As ``twins_of`` gives them."""
    co_owned: Hashes
    """For each row, the rows of its word that have its owner. Its twins there count together."""
    premises: Ints
    """By slot, filled up with zeros."""
    counts: Floats
    """By slot."""
    taken: Floats
    """Scratch, by slot: the counts of the rows that a premise meets, and whether there are any."""
    met: Hashes
    """Scratch: the rows that a premise meets."""
    moved: Floats
    """Scratch: the counts of the rule that is being tried."""
    min_weight: float
    rest: int


class Draft:
    def __init__(self, bits: Hashes, samples: Samples, width: int, limits: RuleLimits) -> None:
        """``width`` is the most conditions in a premise. Rows may weigh nothing."""
        n_slots, n_classes = limits.max_rules + 1, samples.n_classes
        self._board = _Board(
            bits,
            samples.labels,
            samples.weights,
            np.zeros(len(samples.labels), np.uint32),
            twins_of(samples),
            np.full(len(samples.labels), ~NO_ROWS),
            np.zeros((n_slots, width), np.int64),
            np.zeros((n_slots, n_classes)),
            np.zeros((n_slots, n_classes + 1)),
            np.empty(bits.shape[1], np.uint64),
            np.zeros(n_classes),
            max(limits.min_weight - EPSILON, EPSILON),
            limits.rest,
        )
        self._board.counts[0] = np.bincount(samples.labels, samples.weights, n_classes)
        self._order, self._ranks = np.zeros(1, np.int64), np.zeros(n_slots, np.int64)
        self._free = list(range(limits.max_rules, 0, -1))
        self.premises: list[Parts] = []
        """In order, without the default."""

    def savings(self, premises: Ints) -> tuple[Floats, Ints]:
        """What each padded premise would save at its best position, and that position."""
        savings, positions = np.empty(len(premises)), np.empty(len(premises), np.int64)
        jit.expect(len(premises) * len(self._board.labels))
        for some in slices(len(premises), 1 + _ROWS_PER_CALL // len(self._board.labels)):
            run(_savings, self._board, self._order, premises[some], savings[some], positions[some])
        return savings.round(6), positions

    def insert(self, position: int, parts: Parts) -> None:
        slot, order = self._free.pop(), self._order
        self._board.premises[slot] = padded([parts], self._board.premises.shape[1])
        self.premises.insert(position, parts)
        self._order = np.concatenate((order[:position], [slot], order[position:]))
        self._hand_over(slot, position)

    def remove(self, position: int) -> None:
        slot, order = int(self._order[position]), self._order
        self._free.append(slot)
        self._order = np.concatenate((order[:position], order[position + 1 :]))
        self._hand_over(slot, position)
        self._board.counts[slot] = 0
        del self.premises[position]

    def enforce_limits(self) -> None:
        """Remove the rules that others have since left too light, or too like the default."""
        board = self._board
        while True:
            counts = board.counts[self._order]
            weights = counts.sum(axis=1)
            shares = counts[:, board.rest] / np.maximum(weights, EPSILON)
            unfit = (weights < board.min_weight) | (board.rest != NO_CLASS) & (shares >= shares[-1])
            if not unfit[:-1].any():
                return
            self.remove(int(unfit.argmax()))

    def _hand_over(self, slot: int, position: int) -> None:
        self._ranks[self._order] = np.arange(len(self._order))
        jit.expect(len(self._board.labels))
        run(_hand_over, self._board, self._order, self._ranks, slot, position)

    def counts(self, weights: Floats) -> Floats:
        """By rule, with the default last: the classes of the rows that it decides."""
        board, size = self._board, len(self._order)
        width = board.counts.shape[1]
        cells = self._ranks[board.owners] * width + board.labels
        return np.bincount(cells, weights, size * width).reshape(size, width).astype(float)


@inline
def _x_log_x(weight: float) -> float:
    return weight * math.log2(weight) if weight > 1e-9 else 0.0


@kernel
def _savings(board: _Board, order: Ints, premises: Ints, savings: Floats, positions: Ints) -> None:
    for index in range(len(premises)):
        all_meeting(board.bits, premises[index], board.met)
        for word in range(len(board.met)):
            met = board.met[word]
            while met != NO_ROWS:
                row = first_row(word, met)
                alike, taken = (
                    met & board.twins[row] & board.co_owned[row],
                    board.taken[board.owners[row]],
                )
                taken[board.labels[row]] += board.weights[row] * np.int64(count_bits(alike))
                taken[-1], met = 1.0, met ^ alike
        savings[index], positions[index] = _best_position(board, order)


@inline
def _loss(counts: Floats, without: Floats, share: float) -> tuple[float, float]:
    """The loss and the weight of ``counts - share * without``."""
    weight, heaviest, terms = 0.0, 0.0, 0.0
    for label in range(len(counts)):
        count = counts[label] - share * without[label]
        weight, heaviest, terms = weight + count, max(heaviest, count), terms + _x_log_x(count)
    return _x_log_x(weight) - terms + _BITS_PER_ERROR * (weight - heaviest), weight


@helper
def _best_position(board: _Board, order: Ints) -> tuple[float, int]:
    """From the default upward, as the new rule takes the rows of ever more rules.

    It may leave a rule nothing, but not too little. This also clears ``taken``.
    """
    moved, rest, is_allowed = board.moved, board.rest, True
    best, best_position, saved, default_share = 0.0, 0, 0.0, 0.0
    clear(moved)
    for position in range(len(order) - 1, -1, -1):
        slot = order[position]
        if slot and not board.taken[slot, -1]:
            continue
        counts, taken = board.counts[slot], board.taken[slot]
        loss_left, n_left = _loss(counts, taken, 1.0)
        saved += _loss(counts, taken, 0.0)[0] - loss_left
        if not slot:
            default_share = (counts[rest] - taken[rest]) / max(n_left, EPSILON) - EPSILON
        for label in range(len(moved)):
            moved[label] += taken[label]
        clear(taken)
        loss, weight = _loss(moved, moved, 0.0)
        is_allowed = is_allowed and (n_left >= board.min_weight or (slot > 0 and n_left < EPSILON))
        stands_out = rest == NO_CLASS or moved[rest] < default_share * weight
        if (
            is_allowed
            and stands_out
            and weight >= board.min_weight
            and saved - loss > best + EPSILON
        ):
            best, best_position = saved - loss, position
    return best, best_position


@kernel
def _hand_over(board: _Board, order: Ints, ranks: Ints, slot: int, start: int) -> None:
    """Give the rows that a slot's rule meets, and none before ``start``, to their first rule."""
    all_meeting(board.bits, board.premises[slot], board.met)
    for word in range(len(board.met)):
        met, waiting, position = board.met[word], NO_ROWS, start
        while met != NO_ROWS:
            row = first_row(word, met)
            alike = met & board.co_owned[row]
            waiting, met = (
                waiting | alike * np.uint64(ranks[board.owners[row]] >= start),
                met ^ alike,
            )
        while waiting != NO_ROWS:
            owner, position = order[position], position + 1
            met = waiting & meeting(board.bits, board.premises, owner, word)
            if met != NO_ROWS:
                _move(board, word, met, owner)
                waiting ^= met


@helper
def _move(board: _Board, word: int, rows: np.uint64, owner: int) -> None:
    """Give some rows of a word to another rule."""
    left = rows
    while left != NO_ROWS:
        row = first_row(word, left)
        board.counts[board.owners[row], board.labels[row]] -= board.weights[row]
        board.counts[owner, board.labels[row]] += board.weights[row]
        board.owners[row] = owner
        left &= left - ONE
    own = slice(64 * word, 64 * word + 64)
    owners, co_owned, owned = board.owners[own], board.co_owned[own], NO_ROWS
    for i in range(len(owners)):
        owned |= np.uint64(owners[i] == owner) << np.uint64(i)
    for i in range(len(owners)):
        co_owned[i] = owned if owners[i] == owner else co_owned[i] & ~owned
