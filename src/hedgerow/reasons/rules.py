"""A rule list's reasons: how the probability changes as a row goes down the list.

A row that reaches a rule has the mean probability of the training rows that reached it. Meeting the
rule moves that to the rule's own probability, a change that its conditions share evenly. Failing it
moves that to the mean of the later rules, so failing a rule of low risk is a reason too.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow.reasons.base import NO_REASON, Ranked, least_rise, rank, rank_by_leaf
from hedgerow.rules import RuleList


class _Account(NamedTuple):
    """The changes that are put down to one column, or to several that a failed rule tests."""

    total: float = 0.0
    largest: float = 0.0
    key: int = NO_REASON
    """The text of the largest rise."""


@rank.register
def _rank_rules(model: RuleList, values: Floats, n: int, n_jobs: int | None) -> Ranked:
    return _rank_by_rule(model, n).take(model.deciding_rules(values, n_jobs))


@rank_by_leaf.register
def _rank_by_rule(model: RuleList, n: int) -> Ranked:
    probabilities = model.outputs.values[:, model.schema.positive or 0]
    on_reaching = _means_onward(probabilities, model.counts.sum(axis=1))
    least = least_rise(probabilities)
    texts = list[str]()

    def credit(
        accounts: dict[frozenset[str], _Account], columns: set[str], change: float, text: str
    ) -> None:
        account = accounts.get(frozenset(columns), _Account())
        if change > account.largest:
            account = account._replace(largest=change, key=len(texts))
            texts.append(text)
        accounts[frozenset(columns)] = account._replace(total=account.total + change)

    keys = np.full((n, len(model.rules)), NO_REASON)
    failed = dict[frozenset[str], _Account]()
    for index, rule in enumerate(model.rules):
        accounts = failed.copy()
        for part in rule.conditions:
            change = (probabilities[index] - on_reaching[index]) / len(rule.conditions)
            credit(accounts, {part.column}, change, str(part))
        strongest = sorted(accounts.values(), key=lambda account: -account.total)[:n]
        own = [account.key for account in strongest if account.total > least]
        keys[: len(own), index] = own
        if rule.conditions:
            change = on_reaching[index + 1] - on_reaching[index]
            credit(
                failed, {part.column for part in rule.conditions}, change, f"not ({rule.premise})"
            )
    return Ranked.of(keys, texts.__getitem__)


def _means_onward(probabilities: Floats, weights: Floats) -> Floats:
    """The weighted mean probability of each rule and the later ones, or its own without weight."""
    sums, totals = (np.cumsum(each[::-1])[::-1] for each in (probabilities * weights, weights))
    return np.divide(sums, totals, out=probabilities.copy(), where=totals > 0)
