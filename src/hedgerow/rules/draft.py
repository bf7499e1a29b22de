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
from hedgerow.core.samples import Samples
from hedgerow.rules.rowsets import (
    NO_ROWS,
    ONE,
    ROWS_PER_CALL,
    Parts,
    count_bits,
    equal_rows_of,
    find_rows_meeting,
    first_row,
    meeting,
    padded,
)
from hedgerow.tree.arrays import clear

MOST_RULES = 2_000
"""The longest list, which bounds the time of the search."""
NO_CLASS = -1
_BITS_PER_ERROR = 4.0
"""The charge for a misclassified row. With entropy alone, accuracy would count for nothing."""


class RuleLimits(NamedTuple):
    max_rules: int
    min_weight: float
    """The least total weight of the rows that a rule decides."""
    rest: int
    """A class that must be commoner under the default than under any rule, or ``NO_CLASS``."""


class _State(NamedTuple):
    bits: Hashes
    """For each condition, the rows that meet it."""
    labels: Indices
    weights: Floats
    owners: Indices
    """The slot of the rule that decides each row."""
    equal_rows: Hashes
    """For each row, the rows of its 64-bit word that have its class and weight."""
    co_owned: Hashes
    """For each row, the rows of its 64-bit word that the same rule decides."""
    premises: Ints
    """The condition numbers of each slot's rule, padded with zeros."""
    counts: Floats
    """For each slot, the weight of each class among the rows that its rule decides."""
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
        """Start a list with only the default rule. ``width`` is the most conditions in a rule."""
        n_slots = limits.max_rules + 1
        n_classes = samples.n_classes
        self._state = _State(
            bits,
            samples.labels,
            samples.weights,
            np.zeros(len(samples.labels), np.uint32),
            equal_rows_of(samples),
            np.full(len(samples.labels), ~NO_ROWS),
            np.zeros((n_slots, width), np.int64),
            np.zeros((n_slots, n_classes)),
            np.zeros((n_slots, n_classes + 1)),
            np.empty(bits.shape[1], np.uint64),
            np.zeros(n_classes),
            max(limits.min_weight - EPSILON, EPSILON),
            limits.rest,
        )
        self._state.counts[0] = np.bincount(samples.labels, samples.weights, n_classes)
        self._order = np.zeros(1, np.int64)
        self._ranks = np.zeros(n_slots, np.int64)
        self._free = list(range(limits.max_rules, 0, -1))
        self.premises: list[Parts] = []
        """The rules' premises in order, without the default."""

    def savings(self, premises: Ints) -> tuple[Floats, Ints]:
        """Give the loss that inserting each padded premise would save at best, and where."""
        savings = np.empty(len(premises))
        positions = np.empty(len(premises), np.int64)
        jit.expect(len(premises) * len(self._state.labels))
        for some in slices(len(premises), 1 + ROWS_PER_CALL // len(self._state.labels)):
            run(_savings, self._state, self._order, premises[some], savings[some], positions[some])
        return savings.round(6), positions

    def insert(self, position: int, parts: Parts) -> None:
        slot = self._free.pop()
        self._state.premises[slot] = padded([parts], self._state.premises.shape[1])
        self.premises.insert(position, parts)
        self._order = np.concatenate((self._order[:position], [slot], self._order[position:]))
        self._reassign(slot, position)

    def remove(self, position: int) -> None:
        slot = int(self._order[position])
        self._free.append(slot)
        self._order = np.concatenate((self._order[:position], self._order[position + 1 :]))
        self._reassign(slot, position)
        self._state.counts[slot] = 0
        del self.premises[position]

    def enforce_limits(self) -> None:
        """Remove each rule that now decides too few rows, or no longer differs from the default."""
        state = self._state
        while True:
            counts = state.counts[self._order]
            weights = counts.sum(axis=1)
            shares = counts[:, state.rest] / np.maximum(weights, EPSILON)
            unfit = (weights < state.min_weight) | (state.rest != NO_CLASS) & (shares >= shares[-1])
            if not unfit[:-1].any():
                return
            self.remove(int(unfit.argmax()))

    def _reassign(self, slot: int, position: int) -> None:
        self._ranks[self._order] = np.arange(len(self._order))
        jit.expect(len(self._state.labels))
        run(_reassign, self._state, self._order, self._ranks, slot, position)

    def counts(self, weights: Floats) -> Floats:
        """Sum these row weights by deciding rule, with the default last, and by class."""
        state = self._state
        size = len(self._order)
        width = state.counts.shape[1]
        cells = self._ranks[state.owners] * width + state.labels
        return np.bincount(cells, weights, size * width).reshape(size, width).astype(float)


@inline
def _x_log_x(weight: float) -> float:
    return weight * math.log2(weight) if weight > 1e-9 else 0.0


@kernel
def _savings(state: _State, order: Ints, premises: Ints, savings: Floats, positions: Ints) -> None:
    for index in range(len(premises)):
        find_rows_meeting(state.bits, premises[index], state.met)
        for word in range(len(state.met)):
            met = state.met[word]
            while met != NO_ROWS:
                row = first_row(word, met)
                alike = met & state.equal_rows[row] & state.co_owned[row]
                taken = state.taken[state.owners[row]]
                taken[state.labels[row]] += state.weights[row] * np.int64(count_bits(alike))
                taken[-1] = 1.0
                met ^= alike
        savings[index], positions[index] = _best_position(state, order)


@inline
def _loss(counts: Floats, without: Floats, share: float) -> tuple[float, float]:
    """Give the loss in bits, and the total weight, of the counts ``counts - share * without``."""
    weight = heaviest = terms = 0.0
    for label in range(len(counts)):
        count = counts[label] - share * without[label]
        weight += count
        heaviest = max(heaviest, count)
        terms += _x_log_x(count)
    return _x_log_x(weight) - terms + _BITS_PER_ERROR * (weight - heaviest), weight


@helper
def _best_position(state: _State, order: Ints) -> tuple[float, int]:
    """Find the most loss that a new rule can save, and the position in the list that saves it.

    The rule's rows are in ``state.taken``, which is cleared. Positions are tried from the default
    upward. The new rule may take all of another rule's rows, but may not leave it too few.
    """
    moved = state.moved
    rest = state.rest
    is_allowed = True
    best = saved = default_share = 0.0
    best_position = 0
    clear(moved)
    for position in range(len(order) - 1, -1, -1):
        slot = order[position]
        if slot and not state.taken[slot, -1]:
            continue
        counts, taken = state.counts[slot], state.taken[slot]
        loss_left, n_left = _loss(counts, taken, 1.0)
        saved += _loss(counts, taken, 0.0)[0] - loss_left
        if not slot:
            default_share = (counts[rest] - taken[rest]) / max(n_left, EPSILON) - EPSILON
        for label in range(len(moved)):
            moved[label] += taken[label]
        clear(taken)
        loss, weight = _loss(moved, moved, 0.0)
        is_allowed = is_allowed and (n_left >= state.min_weight or (slot > 0 and n_left < EPSILON))
        stands_out = rest == NO_CLASS or moved[rest] < default_share * weight
        if (
            is_allowed
            and stands_out
            and weight >= state.min_weight
            and saved - loss > best + EPSILON
        ):
            best, best_position = saved - loss, position
    return best, best_position


@kernel
def _reassign(state: _State, order: Ints, ranks: Ints, slot: int, start: int) -> None:
    """Find the deciding rule again for the rows that meet the rule in ``slot``.

    That rule was just inserted or removed at position ``start``, so earlier rules keep their rows.
    """
    find_rows_meeting(state.bits, state.premises[slot], state.met)
    for word in range(len(state.met)):
        met = state.met[word]
        waiting = NO_ROWS
        position = start
        while met != NO_ROWS:
            row = first_row(word, met)
            alike = met & state.co_owned[row]
            waiting |= alike * np.uint64(ranks[state.owners[row]] >= start)
            met ^= alike
        while waiting != NO_ROWS:
            owner = order[position]
            position += 1
            met = waiting & meeting(state.bits, state.premises, owner, word)
            if met != NO_ROWS:
                _move(state, word, met, owner)
                waiting ^= met


@helper
def _move(state: _State, word: int, rows: np.uint64, owner: int) -> None:
    """Give some rows of one 64-bit word to the rule in slot ``owner``, and update the counts."""
    left = rows
    while left != NO_ROWS:
        row = first_row(word, left)
        state.counts[state.owners[row], state.labels[row]] -= state.weights[row]
        state.counts[owner, state.labels[row]] += state.weights[row]
        state.owners[row] = owner
        left &= left - ONE
    own = slice(64 * word, 64 * word + 64)
    owners = state.owners[own]
    co_owned = state.co_owned[own]
    owned = NO_ROWS
    for i in range(len(owners)):
        owned |= np.uint64(owners[i] == owner) << np.uint64(i)
    for i in range(len(owners)):
        co_owned[i] = owned if owners[i] == owner else co_owned[i] & ~owned
