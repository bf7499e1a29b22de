"""A rule list's reasons: how the probability changes as a row goes down the list.

A row that reaches a rule has the mean probability of the training rows that reached it. Meeting the
rule moves that to the rule's own probability, a change that its conditions share evenly. Failing it
moves that to the mean of the later rules, so failing a rule of low risk is a reason too. That goes
to a column whose condition the row is known to fail, or else to the rule as a whole.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.core.condition import Condition, merged
from hedgerow.reasons.base import NO_REASON, Ranked, least_rise, rank, rank_by_leaf, reached
from hedgerow.rules import RuleList
from hedgerow.schema import printable


@rank.register
def _rank_rules(model: RuleList, values: Floats, n: int, n_jobs: int | None) -> Ranked:
    rules, positions = reached(model.deciding_rules(values, n_jobs))
    return _ranked(model, rules, n).take(positions)


@rank_by_leaf.register
def _rank_by_rule(model: RuleList, n: int) -> Ranked:
    return _ranked(model, np.arange(len(model.premises)), n)


def _ranked(model: RuleList, rules: Ints, n: int) -> Ranked:
    """Rank the reasons of the rows that each of these rules decides."""
    probabilities = model.outputs.values[:, model.schema.positive or 0]
    on_reaching = _means_onward(probabilities, model.counts.sum(axis=1))
    least = least_rise(probabilities)
    keys = np.full((n, len(rules)), NO_REASON)
    reasons = list[Condition | int]()
    for position, rule in enumerate(rules.tolist()):
        totals = defaultdict[Condition | int, float](float)
        for reason, change in _changes(model, rule, probabilities[rule], on_reaching):
            totals[reason] += change
        rising = [reason for reason, total in totals.items() if total > least]
        strongest = sorted(rising, key=lambda reason: -totals[reason])[:n]
        keys[: len(strongest), position] = len(reasons) + np.arange(len(strongest))
        reasons += strongest
    return Ranked.of(keys, lambda key: _text(model, reasons[key]))


def _means_onward(probabilities: Floats, weights: Floats) -> Floats:
    """The weighted mean probability of each rule and the later ones, or its own without weight."""
    sums, totals = (np.cumsum(each[::-1])[::-1] for each in (probabilities * weights, weights))
    return np.divide(sums, totals, out=probabilities.copy(), where=totals > 0)


def _changes(
    model: RuleList, rule: int, probability: float, on_reaching: Floats
) -> Iterator[tuple[Condition | int, float]]:
    """Yield each change on the way to a rule, after a condition or the index of a failed rule."""
    premise = model.premises[rule]
    known = premise
    for earlier in model.premises[:rule]:
        if len(earlier) == 1:
            known = merged(known, _opposite(earlier[0]))
    by_column = {condition.column: condition for condition in known}
    for part in premise:
        yield by_column[part.column], (probability - on_reaching[rule]) / len(premise)
    for index, earlier in enumerate(model.premises[:rule]):
        excluding = (
            own for part in earlier if (own := by_column.get(part.column)) and _exclude(own, part)
        )
        yield next(excluding, index), on_reaching[index + 1] - on_reaching[index]


def _opposite(condition: Condition) -> Condition | None:
    """The condition that all other values meet, or None for a range that has two ends."""
    opposite = replace(condition, or_gap=not condition.or_gap, is_smaller=True)
    if condition.codes is not None:
        others = np.delete(np.arange(len(condition.feature.categories)), condition.codes)
        return replace(opposite, codes=tuple(others.tolist()), or_unseen=not condition.or_unseen)
    if condition.above == -math.inf:
        return replace(opposite, above=condition.up_to, up_to=math.inf)
    if condition.up_to == math.inf:
        return replace(opposite, above=-math.inf, up_to=condition.above)
    return None


def _exclude(first: Condition, second: Condition) -> bool:
    """Whether no value meets both of two conditions on one column."""
    (both,) = merged((first,), second)
    return both.takes_no_value and not (both.or_gap or both.or_unseen)


def _text(model: RuleList, reason: Condition | int) -> str:
    if isinstance(reason, int):
        return f"not ({model.rules[reason].premise})"
    if reason.takes_no_value and reason.or_unseen:
        return f"{printable(reason.column)} is {'new or missing' if reason.or_gap else 'new'}"
    return str(reason)
