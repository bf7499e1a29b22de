"""Building a list from candidate premises, as the penalty of a rule falls.

::

    at each penalty:
        insert the candidate that saves most for its size, while one saves more than it costs
        take out each rule in turn, and put it back where it saves most, if it still pays

A premise drops the conditions that do not pay whenever it goes in. Savings mostly shrink as the
list grows, so only the candidate that was best when last tried is tried again (Minoux 1978).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes, Ints, expect, helper, inline, kernel, run
from hedgerow._runtime.threads import slices
from hedgerow.core.samples import Samples
from hedgerow.rules.draft import Draft, RuleLimits, best_saving, insert, remove
from hedgerow.rules.rowsets import ROWS_PER_CALL, Parts, padded

_CONDITION_PRICE = 0.4
"""The share of a rule's penalty that each condition after the first adds, to keep rules short."""
_PREMISES_PER_STEP = 8
"""About how many premises are scored in inserting one rule."""


class _Pool(NamedTuple):
    premises: Ints
    priorities: Floats
    """What each candidate saved for its size, when it was last tried."""
    scratch: Ints
    """Two rows: the premise that is going in, and that premise without one condition."""


def drafts(
    candidates: list[Parts], bits: Hashes, samples: Samples, limits: RuleLimits, penalties: Floats
) -> Iterator[Draft]:
    """Build a rule list from the candidates, and yield it at each of the falling penalties.

    The same object is yielded each time, and is changed in between.
    """
    width = max(map(len, candidates), default=1)
    draft = Draft.empty(bits, samples, width, limits)
    pool = _Pool(
        padded(candidates, width),
        np.zeros(len(candidates)),
        np.empty((2, width), np.int64),
    )
    n_rows = len(samples.labels)
    n_steps = 1 + ROWS_PER_CALL // (_PREMISES_PER_STEP * n_rows)
    has_changed = True
    for penalty in penalties.tolist():
        expect(len(candidates) * n_rows)
        if has_changed:
            for some in slices(len(candidates), _PREMISES_PER_STEP * n_steps):
                run(_score, draft, pool.premises[some], pool.priorities[some])
        n_before = len(draft.slots)
        while len(draft.slots) < limits.max_rules and pool.priorities.max(initial=0) > penalty:
            run(_insert_best, draft, pool, penalty, n_steps)
        slots = draft.slots[::-1].copy()
        has_changed = len(slots) > n_before
        if has_changed:
            expect(len(slots) * _PREMISES_PER_STEP * n_rows)
            for some in slices(len(slots), n_steps):
                run(_reinsert, draft, pool, slots[some], penalty)
            while len(unfit := draft.unfit_slots()):
                run(_reinsert, draft, pool, unfit[:1], math.inf)  # no rule pays that much
        yield draft


@inline
def _size(parts: Ints) -> int:
    size = 0
    for number in parts:
        size += int(number > 0)
    return size


@inline
def _relative_cost(parts: Ints) -> float:
    return 1 + _CONDITION_PRICE * (_size(parts) - 1)


@helper
def _priority(draft: Draft, parts: Ints) -> float:
    return best_saving(draft, parts)[0] / _relative_cost(parts)


@helper
def _profit(draft: Draft, parts: Ints, penalty: float) -> tuple[float, int]:
    """Give what a rule would save beyond its penalty, and its best position."""
    saving, position = best_saving(draft, parts)
    return saving - penalty * _relative_cost(parts), position


@helper
def _highest(priorities: Floats) -> int:
    best, most = 0, -math.inf
    for index in range(len(priorities)):
        if priorities[index] > most:
            best, most = index, priorities[index]
    return best


@kernel
def _score(draft: Draft, premises: Ints, priorities: Floats) -> None:
    for index in range(len(premises)):
        priorities[index] = _priority(draft, premises[index])


@kernel
def _insert_best(draft: Draft, pool: _Pool, penalty: float, n_steps: int) -> None:
    """Score the best candidate again and insert it if it is still best, up to ``n_steps`` times."""
    priorities = pool.priorities
    for _ in range(n_steps):
        best = _highest(priorities)
        if draft.n_rules[0] + 1 == len(draft.order) or priorities[best] <= penalty:
            return
        priorities[best] = _priority(draft, pool.premises[best])
        if priorities[best] > penalty and _highest(priorities) == best:
            _insert_if_it_pays(draft, pool, pool.premises[best], penalty)
            priorities[best] = 0


@kernel
def _reinsert(draft: Draft, pool: _Pool, slots: Ints, penalty: float) -> None:
    """Take out each of these rules, and put it back where it saves most, if it still pays."""
    for slot in slots:
        remove(draft, slot)
        _insert_if_it_pays(draft, pool, draft.premises[slot], penalty)


@helper
def _insert_if_it_pays(draft: Draft, pool: _Pool, premise: Ints, penalty: float) -> None:
    """Insert a rule if it saves more than its penalty, after dropping conditions that do not."""
    parts, shorter = pool.scratch[0], pool.scratch[1]
    _copy_without(premise, len(premise), parts)
    profit, position = _profit(draft, parts, penalty)
    dropped = 0
    while dropped >= 0 and _size(parts) > 1:
        dropped = -1
        for part in range(_size(parts)):
            _copy_without(parts, part, shorter)
            other_profit, other_position = _profit(draft, shorter, penalty)
            if other_profit > profit:
                profit, position, dropped = other_profit, other_position, part
        if dropped >= 0:
            _copy_without(parts, dropped, parts)
    if profit > 0:
        insert(draft, parts, position)


@inline
def _copy_without(parts: Ints, dropped: int, copy: Ints) -> None:
    """Copy a padded premise, but for the condition at the index ``dropped``."""
    for part in range(len(parts)):
        source = part + int(part >= dropped)
        copy[part] = parts[source] if source < len(parts) else 0
