"""A short list of rules from a tree, after Quinlan's C4.5rules.

1. Each path of a pruned two-way tree is a candidate.
2. A candidate drops conditions while its pessimistic error rate does not rise.
3. Candidates are ranked by that rate, and a rule is kept if it saves more errors than it costs
   to read.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import ClassVar

import numpy as np

from hedgerow._runtime.jit import Flags, Floats, plain
from hedgerow._runtime.progress import task
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Training
from hedgerow.rules.model import Premise, RuleList, smoothed
from hedgerow.rules.rowsets import Bits, RowSets
from hedgerow.rules.rule import paths
from hedgerow.schema import Schema
from hedgerow.tasks.decisions import EPSILON, Answers
from hedgerow.tasks.learner import ClassLearner, check_whole
from hedgerow.tasks.weights import Weighting, rescaled
from hedgerow.tasks.wilson import wilson_bound
from hedgerow.tree.evidence import Evidence, evidence_in
from hedgerow.tree.fit import fit_nodes, samples_of, two_way
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.model import textbook_tree
from hedgerow.tree.prune.cost_complexity import within_budget

_Z = 0.6744897501960817
"""The normal quantile of C4.5's usual confidence, 0.25."""
_RULE_PRICE, _CONDITION_PRICE = 0.5, 0.25
"""In training errors. Beyond ``_LARGE_TABLE`` rows they grow with the root of the size."""
_LARGE_TABLE = 20_000
_MOST_PATHS = 2_000
_SWEEPS = 8


@dataclass(frozen=True)
class _RankedRule:
    premise: Premise
    label: int
    rows: Bits
    rate: float


@dataclass(frozen=True, kw_only=True, eq=False)
class RuleLearner(ClassLearner):
    name: ClassVar[str] = "RuleClassifier"
    model_kind: ClassVar[str] = "rules"

    max_rules: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("max_rules", self.max_rules, 0)

    def _learn(self, training: Training, may_have_copies: bool) -> RuleList:
        evidence = evidence_in(samples_of(training), may_have_copies)
        weighting = self.weighting(training.schema.classes, training.totals)
        with ThreadPool(self.n_jobs, training.values.size) as pool:
            return _learn_rules(training.schema, evidence, weighting, self.max_rules, pool)


def _learn_rules(
    schema: Schema,
    evidence: Evidence,
    weighting: Weighting,
    max_rules: int | None,
    pool: ThreadPool,
) -> RuleList:
    samples, row_weight, _ = evidence
    pressed = samples._replace(weights=samples.weights * weighting.training_weights[samples.labels])
    sets = RowSets(schema, pressed)
    found: dict[tuple[frozenset[object], int], _RankedRule] = {}
    starts = _paths(schema, samples, weighting, pool)
    with task("Simplifying rules", len(starts)) as advance:
        for premise, label in starts:
            candidate = _simplify(premise, label, sets)
            found.setdefault((frozenset(candidate.premise), label), candidate)
            advance(1)
    ranked = sorted(found.values(), key=lambda rule: (round(rule.rate, 9), len(rule.premise)))
    kept = _select(ranked, sets, float(pressed.weights.sum()), max_rules)
    counts, waiting = [], sets.everything
    for rows in [*(rule.rows for rule in kept), sets.everything]:
        counts.append(sets.counts(rows & waiting) / weighting.cost_weights)
        waiting = waiting & ~rows
    premises = (*(rule.premise for rule in kept), ())
    weights = rescaled(np.array(counts), row_weight)
    return RuleList(
        schema, premises, weights, Answers(smoothed(weights / row_weight), weighting.costs)
    )


def _paths(
    schema: Schema, samples: Samples, weighting: Weighting, pool: ThreadPool
) -> list[tuple[Premise, int]]:
    nodes = fit_nodes(two_way(schema), schema, samples, weighting, pool)
    tree = within_budget(
        textbook_tree(schema, nodes._replace(stats=nodes.stats * weighting.cost_weights)),
        _MOST_PATHS,
    )
    return [
        (premise, int(tree.answers.classes[leaf.index])) for leaf, premise in paths(tree) if premise
    ]


def _error_rates(counts: Floats, label: int) -> Floats:
    """Wilson's upper bound, with a continuity correction."""
    weight = np.maximum(counts.sum(axis=-1), EPSILON)
    rate = np.minimum((weight - counts[..., label] + 0.5) / weight, 1)
    return plain(wilson_bound)(rate, weight, _Z)


def _simplify(premise: Premise, label: int, sets: RowSets) -> _RankedRule:
    """Drop a condition, or let it take missing values, for as long as that does no harm."""
    parts = list(premise)
    while True:
        met = np.array([sets.everything, *map(sets.meeting, parts), sets.everything])
        before, after = np.bitwise_and.accumulate(met), np.bitwise_and.accumulate(met[::-1])[::-1]
        without = before[:-2] & after[2:]
        closed = [
            position for position, part in enumerate(parts) if part.feature.gaps and not part.or_gap
        ]
        opened = [
            without[position] & sets.meeting(replace(parts[position], or_gap=True, or_unseen=True))
            for position in closed
        ]
        rates = _error_rates(sets.counts(np.array([before[-1], *without, *opened])), label).round(9)
        drops, opens = rates[1 : 1 + len(parts)], rates[1 + len(parts) :]
        if len(parts) > 1 and drops.min() <= min(rates[0], opens.min(initial=1)):
            del parts[int(drops.argmin())]
        elif closed and opens.min() < rates[0]:
            position = closed[int(opens.argmin())]
            parts[position] = replace(parts[position], or_gap=True, or_unseen=True)
        else:
            return _RankedRule(tuple(parts), label, before[-1].copy(), float(rates[0]))


def _select(
    ranked: list[_RankedRule], sets: RowSets, weight: float, max_rules: int | None
) -> list[_RankedRule]:
    """Sweep down the ranking, switching each rule on or off, until nothing changes."""
    scale = max(1.0, (weight / _LARGE_TABLE) ** 0.5)
    penalties = np.array(
        [scale * (_RULE_PRICE + _CONDITION_PRICE * len(rule.premise)) for rule in ranked]
    )
    on, default = np.ones(len(ranked), np.bool_), int(sets.counts(sets.everything).argmax())
    for _ in range(_SWEEPS):
        before = on.tolist(), default
        _, on, default = _sweep(ranked, on, penalties, default, sets)
        if (on.tolist(), default) == before:
            break
    kept = list(compress(ranked, on))
    while max_rules is not None and len(kept) > max_rules:
        on = np.ones(len(kept), np.bool_)
        default = _sweep(kept, on, np.full(len(kept), -np.inf), default, sets)[2]
        savings = _sweep(kept, on, np.full(len(kept), -np.inf), default, sets)[0]
        on[np.argsort(savings, kind="stable")[: 1 + (len(kept) - max_rules) // 16]] = False
        kept = list(compress(kept, on))
    return kept


def _sweep(
    ranked: list[_RankedRule], on: Flags, penalties: Floats, default: int, sets: RowSets
) -> tuple[Floats, Flags, int]:
    """The errors that each rule saves, whether that exceeds its penalty, and the best default."""
    right = [sets.of_class(default)]  # from the end: the rows that the rest of the list gets right
    for rule, used in zip(reversed(ranked), reversed(on), strict=True):
        right.append(
            rule.rows & sets.of_class(rule.label) | ~rule.rows & right[-1] if used else right[-1]
        )
    waiting, savings = sets.everything, np.empty(len(ranked))
    for position, rule in enumerate(ranked):
        rows = rule.rows & waiting
        mine, theirs = sets.counts(np.array([rows, rows & right[-2 - position]]))
        savings[position] = mine[rule.label] - theirs.sum()
        if savings[position] - penalties[position] > EPSILON:
            waiting = waiting & ~rule.rows
    left = sets.counts(waiting)
    return (
        savings,
        savings - penalties > EPSILON,
        default if left[default] == left.max() else int(left.argmax()),
    )
