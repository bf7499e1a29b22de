"""Building a list from candidate premises, as the penalty of a rule falls.

::

    at each penalty:
        insert the candidate that saves most for its size, while one saves more than it costs
        take out each rule in turn, and put it back where it saves most, if it still pays

A premise drops the conditions that do not pay whenever it goes in. Savings mostly shrink as the
list grows, so only the candidates that were best when last tried are tried again (Minoux 1978).
"""

from collections.abc import Iterator

import numpy as np

from hedgerow._runtime.jit import Floats, Hashes
from hedgerow.core.samples import Samples
from hedgerow.rules.draft import Draft, RuleLimits
from hedgerow.rules.rowsets import Parts, padded

_CONDITION_PRICE = 0.4
"""The share of a rule's penalty that each condition after the first adds, to keep rules short."""
_TRIED_AT_ONCE = 4
"""How many of the best candidates are scored again together, to share the cost of a call."""


def drafts(
    pool: list[Parts], bits: Hashes, samples: Samples, limits: RuleLimits, penalties: Floats
) -> Iterator[Draft]:
    """Build a rule list from the pool, and yield it at each of the falling penalties.

    The same object is yielded each time, and is changed in between.
    """
    premises = padded(pool, max(map(len, pool), default=1))
    draft = Draft(bits, samples, premises.shape[1], limits)
    costs = np.array([_relative_cost(parts) for parts in pool])
    priority = draft.savings(premises)[0] / costs
    for penalty in penalties.tolist():
        before = list(draft.premises)
        while len(draft.premises) < limits.max_rules and priority.max(initial=0) > penalty:
            tried = np.argsort(-priority, kind="stable")[:_TRIED_AT_ONCE]
            priority[tried] = draft.savings(premises[tried])[0] / costs[tried]
            if (best := int(priority.argmax())) in tried and priority[best] > penalty:
                _insert_if_it_pays(draft, pool[best], penalty)
                priority[best] = 0
        if draft.premises != before:
            for parts in draft.premises[::-1]:
                draft.remove(draft.premises.index(parts))
                _insert_if_it_pays(draft, parts, penalty)
            draft.enforce_limits()
            priority = draft.savings(premises)[0] / costs
        yield draft


def _relative_cost(parts: Parts) -> float:
    return 1 + _CONDITION_PRICE * (len(parts) - 1)


def _insert_if_it_pays(draft: Draft, parts: Parts, penalty: float) -> None:
    """Insert a rule if it saves more than its penalty, after dropping conditions that do not."""
    while True:
        shorter = [parts[:index] + parts[index + 1 :] for index in range(len(parts))]
        options = [parts, *shorter] if len(parts) > 1 else [parts]
        savings, positions = draft.savings(padded(options, len(parts)))
        profits = savings - penalty * np.array([_relative_cost(option) for option in options])
        if not (best := int(profits.argmax())):
            break
        parts = options[best]
    if profits[0] > 0:
        draft.insert(int(positions[0]), parts)
