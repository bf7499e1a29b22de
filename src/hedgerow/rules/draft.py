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

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes, Indices, Ints, expect, helper, inline, run
from hedgerow.core.decisions import EPSILON
from hedgerow.core.samples import Samples
from hedgerow.rules.rowsets import (
    NO_ROWS,
    ONE,
    Parts,
    count_bits,
    equal_rows_of,
    find_rows_meeting,
    first_row,
    meeting,
)
from hedgerow.tree.arrays import clear
from hedgerow.tree.criteria.entropy.information import fill_xlogx_table, xlogx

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


class Draft(NamedTuple):
    """The arrays of a rule list, which ``insert`` and ``remove`` change in place."""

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
    n_rules: Ints
    """One cell: the number of rules before the default."""
    order: Ints
    """The slots of the rules in order, then that of the default, and then the free ones."""
    positions: Ints
    """The place of each slot in ``order``."""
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
    xlogx_table: Floats
    """The table for ``xlogx``, which is empty unless every row weighs 0 or 1."""
    min_weight: float
    rest: int

    @classmethod
    def empty(cls, bits: Hashes, samples: Samples, width: int, limits: RuleLimits) -> "Draft":
        """Start a list with only the default rule. ``width`` is the most conditions in a rule."""
        n_slots = limits.max_rules + 1
        n_classes = samples.n_classes
        counts = np.zeros((n_slots, n_classes))
        counts[0] = np.bincount(samples.labels, samples.weights, n_classes)
        are_whole = ((samples.weights == 0) | (samples.weights == 1)).all()
        xlogx_table = np.zeros(len(samples.weights) + 1 if are_whole else 0)
        expect(len(xlogx_table))
        run(fill_xlogx_table, xlogx_table)
        return cls(
            bits=bits,
            labels=samples.labels,
            weights=samples.weights,
            owners=np.zeros(len(samples.labels), np.uint32),
            equal_rows=equal_rows_of(samples),
            co_owned=np.full(len(samples.labels), ~NO_ROWS),
            n_rules=np.zeros(1, np.int64),
            order=np.arange(n_slots),
            positions=np.arange(n_slots),
            premises=np.zeros((n_slots, width), np.int64),
            counts=counts,
            taken=np.zeros((n_slots, n_classes + 1)),
            met=np.empty(bits.shape[1], np.uint64),
            moved=np.zeros(n_classes),
            xlogx_table=xlogx_table,
            min_weight=max(limits.min_weight - EPSILON, EPSILON),
            rest=limits.rest,
        )

    @property
    def slots(self) -> Ints:
        """The slots of the rules in order, without the default."""
        return self.order[: self.n_rules[0]].copy()

    @property
    def rules(self) -> list[Parts]:
        """The rules' premises in order, without the default."""
        return [tuple(filter(None, parts)) for parts in self.premises[self.slots].tolist()]

    def unfit_slots(self) -> Ints:
        """Find the rules that decide too few rows, or that do not differ from the default."""
        counts = self.counts[self.order[: self.n_rules[0] + 1]]
        weights = counts.sum(axis=1)
        unfit = weights < self.min_weight
        if self.rest != NO_CLASS:
            shares = counts[:, self.rest] / np.maximum(weights, EPSILON)
            unfit |= shares >= shares[-1]
        return self.slots[unfit[:-1]]

    def counted(self, weights: Floats) -> Floats:
        """Sum these row weights by deciding rule, with the default last, and by class."""
        size = self.n_rules[0] + 1
        width = self.counts.shape[1]
        cells = self.positions[self.owners] * width + self.labels
        return np.bincount(cells, weights, size * width).reshape(size, width).astype(float)


@helper
def best_saving(draft: Draft, parts: Ints) -> tuple[float, int]:
    """Give the loss that inserting a padded premise would save at best, and where."""
    find_rows_meeting(draft.bits, parts, draft.met)
    for word in range(len(draft.met)):
        met = draft.met[word]
        while met != NO_ROWS:
            row = first_row(word, met)
            alike = met & draft.equal_rows[row] & draft.co_owned[row]
            taken = draft.taken[draft.owners[row]]
            taken[draft.labels[row]] += draft.weights[row] * np.int64(count_bits(alike))
            taken[-1] = 1.0
            met ^= alike
    saving, position = _best_position(draft)
    return np.rint(saving * 1e6) / 1e6, position  # the last bits depend on the order of the rows


@inline
def _hand_over(
    counts: Floats, taken: Floats, moved: Floats, lookup: Floats
) -> tuple[float, float, float, float]:
    """Add the rows ``taken`` from one rule to those ``moved`` to the new rule, and clear ``taken``.

    Give the loss that this saves, but for the new rule's own weight and commonest class, and then
    the weight that is taken, the weight that is left, and the new rule's largest count.
    """
    saved = n_taken = n_left = heaviest = heaviest_left = heaviest_moved = 0.0
    for label in range(len(counts)):
        count = counts[label]
        left = count - taken[label]
        if taken[label]:
            saved += xlogx(left, lookup) - xlogx(count, lookup) - xlogx(moved[label], lookup)
            moved[label] += taken[label]
            saved += xlogx(moved[label], lookup)
            n_taken += taken[label]
            taken[label] = 0.0
        n_left += left
        heaviest = max(heaviest, count)
        heaviest_left = max(heaviest_left, left)
        heaviest_moved = max(heaviest_moved, moved[label])
    taken[-1] = 0.0
    saved += xlogx(n_left + n_taken, lookup) - xlogx(n_left, lookup)
    return saved - _BITS_PER_ERROR * (heaviest - heaviest_left), n_taken, n_left, heaviest_moved


@helper
def _best_position(draft: Draft) -> tuple[float, int]:
    """Find the most loss that a new rule can save, and the position in the list that saves it.

    The rule's rows are in ``draft.taken``, which is cleared. Positions are tried from the default
    upward. The new rule may take all of another rule's rows, but may not leave it too few.
    """
    moved = draft.moved
    lookup = draft.xlogx_table
    rest = draft.rest
    is_allowed = True
    best = saved = weight = default_share = 0.0
    best_position = 0
    clear(moved)
    for position in range(draft.n_rules[0], -1, -1):
        slot = draft.order[position]
        if slot and not draft.taken[slot, -1]:
            continue
        counts = draft.counts[slot]
        gain, n_taken, n_left, heaviest = _hand_over(counts, draft.taken[slot], moved, lookup)
        saved += gain
        weight += n_taken
        if not slot:
            default_share = (counts[rest] - moved[rest]) / max(n_left, EPSILON) - EPSILON
        saving = saved - xlogx(weight, lookup) + _BITS_PER_ERROR * heaviest
        is_allowed = is_allowed and (n_left >= draft.min_weight or (slot > 0 and n_left < EPSILON))
        stands_out = rest == NO_CLASS or moved[rest] < default_share * weight
        if is_allowed and stands_out and weight >= draft.min_weight and saving > best + EPSILON:
            best, best_position = saving, position
    return best, best_position


@helper
def insert(draft: Draft, parts: Ints, position: int) -> None:
    """Insert a rule with this padded premise."""
    draft.n_rules[0] += 1
    slot = draft.order[draft.n_rules[0]]
    for part in range(len(parts)):
        draft.premises[slot, part] = parts[part]
    _shift(draft, slot, position)
    _reassign(draft, slot, position)


@helper
def remove(draft: Draft, slot: int) -> None:
    position = draft.positions[slot]
    _shift(draft, slot, draft.n_rules[0])
    draft.n_rules[0] -= 1
    _reassign(draft, slot, position)
    clear(draft.counts[slot])


@helper
def _shift(draft: Draft, slot: int, end: int) -> None:
    """Move a slot to the position ``end``, and the slots in between by one place."""
    start = draft.positions[slot]
    step = 1 if start < end else -1
    for position in range(start, end, step):
        draft.order[position] = draft.order[position + step]
        draft.positions[draft.order[position]] = position
    draft.order[end] = slot
    draft.positions[slot] = end


@helper
def _reassign(draft: Draft, slot: int, start: int) -> None:
    """Find the deciding rule again for the rows that meet the rule in ``slot``.

    That rule was just inserted or removed at position ``start``, so earlier rules keep their rows.
    """
    find_rows_meeting(draft.bits, draft.premises[slot], draft.met)
    for word in range(len(draft.met)):
        met = draft.met[word]
        waiting = NO_ROWS
        position = start
        while met != NO_ROWS:
            row = first_row(word, met)
            alike = met & draft.co_owned[row]
            waiting |= alike * np.uint64(draft.positions[draft.owners[row]] >= start)
            met ^= alike
        while waiting != NO_ROWS:
            owner = draft.order[position]
            position += 1
            met = waiting & meeting(draft.bits, draft.premises, owner, word)
            if met != NO_ROWS:
                _move(draft, word, met, owner)
                waiting ^= met


@helper
def _move(draft: Draft, word: int, rows: np.uint64, owner: int) -> None:
    """Give some rows of one 64-bit word to the rule in slot ``owner``, and update the counts."""
    left = rows
    while left != NO_ROWS:
        row = first_row(word, left)
        alike = left & draft.equal_rows[row] & draft.co_owned[row]
        weight = draft.weights[row] * np.int64(count_bits(alike))
        draft.counts[draft.owners[row], draft.labels[row]] -= weight
        draft.counts[owner, draft.labels[row]] += weight
        left ^= alike
    own = slice(64 * word, 64 * word + 64)
    owners = draft.owners[own]
    co_owned = draft.co_owned[own]
    owned = rows
    for i in range(len(owners)):
        owned |= np.uint64(owners[i] == owner) << np.uint64(i)
    for i in range(len(owners)):
        is_owned = owned >> np.uint64(i) & ONE
        owners[i] = owner if is_owned else owners[i]
        co_owned[i] = owned if is_owned else co_owned[i] & ~owned
